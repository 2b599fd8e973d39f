package spec

import (
	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"

	gkev1 "github.com/windlass/windlass/api/windlass/gke/v1"
)

type ipEndpointsConfig = gkev1.ControlPlaneEndpointsConfig_IPEndpointsConfig

var errPrivateYetOpen = refuse(googleAccess, "cannot be true without a public endpoint: leave it out")

// ipEndpointsOf returns what a spec says of the IP endpoints, by either name. It is nil if they are off.
func ipEndpointsOf(cluster *gkev1.Cluster) *ipEndpointsConfig {
	cluster = proto.CloneOf(cluster)
	modernise(cluster)
	ip := cluster.GetControlPlaneEndpointsConfig().GetIpEndpointsConfig()
	if ip != nil && ip.Enabled != nil && !ip.GetEnabled() {
		return nil
	}
	return ip
}

func privateOnly(ip *ipEndpointsConfig) bool {
	return ip != nil && ip.EnablePublicEndpoint != nil && !ip.GetEnablePublicEndpoint()
}

// privateYetOpen reports whether Google's public addresses are let in to no public endpoint.
func privateYetOpen(ip *ipEndpointsConfig) bool {
	return privateOnly(ip) && ip.GetAuthorizedNetworksConfig().GetGcpPublicCidrsAccessEnabled()
}

// ValidateCreation returns a *FieldError for what GKE refuses in a whole cluster, though a spec may
// say it, as the rest may be set by others. A replacement must know before the old cluster is deleted.
func ValidateCreation(request *containerpb.Cluster) error {
	switch ip := ipEndpointsOf(converted(request, &gkev1.Cluster{})); {
	case privateYetOpen(ip):
		return errPrivateYetOpen
	case privateOnly(ip) && !ip.GetAuthorizedNetworksConfig().GetEnabled():
		return refuse(authorized+"enabled", "must be true in a cluster without a public endpoint; its cidrBlocks may be empty")
	}
	return nil
}
