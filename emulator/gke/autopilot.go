package gke

import (
	pb "cloud.google.com/go/container/apiv1/containerpb"

	"github.com/windlass/windlass/emulator/rest"
)

func errAutopilotPools() error {
	return rest.Invalid("Autopilot node pools cannot be accessed or modified.")
}

// checkStandard refuses the pool calls, reads included, that Autopilot does not offer.
func (c *cluster) checkStandard() error {
	if c.state.GetAutopilot().GetEnabled() {
		return errAutopilotPools()
	}
	return nil
}

// autopilotPool is the pool that GKE keeps for itself, and shows in GetCluster only.
func autopilotPool() *pb.NodePool {
	return &pb.NodePool{
		Name: "default-pool", InitialNodeCount: 1,
		Config:      &pb.NodeConfig{MachineType: "e2-standard-8"},
		Autoscaling: &pb.NodePoolAutoscaling{Enabled: true, MaxNodeCount: 1000, Autoprovisioned: true},
	}
}

func (p *project) fillAutopilot(c *pb.Cluster) {
	network := ensure(&c.NetworkConfig)
	addons := ensure(&c.AddonsConfig)
	network.DatapathProvider = pb.DatapathProvider_ADVANCED_DATAPATH
	network.EnableIntraNodeVisibility = true
	fill(&network.GatewayApiConfig, &pb.GatewayAPIConfig{Channel: pb.GatewayAPIConfig_CHANNEL_STANDARD})
	if !p.faults().LateDNSConfig {
		fillCloudDNS(c)
	}
	addons.DnsCacheConfig = &pb.DnsCacheConfig{Enabled: true}
	fill(&addons.GcpFilestoreCsiDriverConfig, &pb.GcpFilestoreCsiDriverConfig{Enabled: true})
	fill(&addons.GcsFuseCsiDriverConfig, &pb.GcsFuseCsiDriverConfig{Enabled: true})
	ensure(&c.Autoscaling).EnableNodeAutoprovisioning = true
	fill(&c.Autoscaling.AutoscalingProfile, pb.ClusterAutoscaling_OPTIMIZE_UTILIZATION)
	fill(&c.VerticalPodAutoscaling, &pb.VerticalPodAutoscaling{Enabled: true})
	fill(&ensure(&c.WorkloadIdentityConfig).WorkloadPool, p.id+".svc.id.goog")
}

func fillCloudDNS(c *pb.Cluster) {
	dns := ensure(&c.NetworkConfig.DnsConfig)
	fill(&dns.ClusterDns, pb.DNSConfig_CLOUD_DNS)
	fill(&dns.ClusterDnsScope, pb.DNSConfig_CLUSTER_SCOPE)
	fill(&dns.ClusterDnsDomain, "cluster.local")
}

func checkAutopilot(c *pb.Cluster) error {
	channel := c.ReleaseChannel.GetChannel()
	switch {
	case !c.GetAutopilot().GetEnabled():
		return nil
	case isZone(c.Location):
		return rest.Invalid("Autopilot clusters must be regional clusters.")
	case channel == pb.ReleaseChannel_UNSPECIFIED || channel == pb.ReleaseChannel_EXTENDED:
		return rest.Invalid("Autopilot clusters must be in the RAPID, REGULAR or STABLE release channel.")
	case c.NetworkPolicy.GetEnabled():
		return rest.Invalid("Network policy cannot be set for Autopilot clusters.")
	case !c.ShieldedNodes.GetEnabled():
		return rest.Invalid("Shielded nodes cannot be disabled for Autopilot clusters.")
	}
	return nil
}
