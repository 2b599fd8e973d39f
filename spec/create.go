package spec

import (
	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"

	gkev1 "github.com/windlass/windlass/api/windlass/gke/v1"
)

// notAtCreation are the cluster fields that a create request never carries.
const notAtCreation = "initialNodeCount nodeConfig rollbackSafeUpgrade " + podRanges + " " + ipPolicy + "additionalIpRangesConfigs"

// NewCluster returns the cluster to create for a spec. The caller adds its name, the ownership
// labels and the pools.
func NewCluster(want *gkev1.Cluster) *containerpb.Cluster {
	cluster := respelled(want)
	drop(cluster, notAtCreation)
	if management := cluster.GetAutoscaling().GetAutoprovisioningNodePoolDefaults().GetManagement(); management != nil {
		managedByDefault(management)
	}
	monitorProvisionedIntegrity(cluster, nil)
	agreeOnPrivateNodes(cluster)
	chooseTelemetryFields(cluster, want)
	tidy(cluster)
	return converted(cluster, &containerpb.Cluster{})
}

// NewPool returns the pool to create for a spec, without a name or our labels.
func NewPool(want *gkev1.NodePool) *containerpb.NodePool {
	pool := respelled(want)
	if pool.Management == nil {
		pool.Management = &gkev1.NodeManagement{}
	}
	managedByDefault(pool.Management)
	monitorIntegrity(pool.GetConfig().GetShieldedInstanceConfig(), nil)
	fitProvisioning(pool, want, nil)
	dropGKEMarks(pool, nil)
	tidy(pool)
	return converted(pool, &containerpb.NodePool{})
}

// managedByDefault fills a management block, in which GKE would read an omission as false.
func managedByDefault(management *gkev1.NodeManagement) {
	if management.AutoUpgrade == nil {
		management.AutoUpgrade = proto.Bool(true)
	}
	if management.AutoRepair == nil {
		management.AutoRepair = proto.Bool(true)
	}
}

// TemporaryPool returns a pool of no nodes, as GKE cannot create a Standard cluster without one.
func TemporaryPool(want *gkev1.Cluster) *containerpb.NodePool {
	return NewPool(&gkev1.NodePool{Config: want.GetNodeConfig()})
}

// IsAutopilot reports whether a cluster, or a cluster's spec, is in Autopilot mode.
func IsAutopilot(cluster proto.Message) bool {
	switch cluster := cluster.(type) {
	case *gkev1.Cluster:
		return cluster.GetAutopilot().GetEnabled()
	case *containerpb.Cluster:
		return cluster.GetAutopilot().GetEnabled()
	}
	return false
}

// WithoutCredentials returns a cluster as it is safe to store and show, which may be the one given. The
// certificate authority's public certificate stays.
func WithoutCredentials(observed *containerpb.Cluster) *containerpb.Cluster {
	auth := observed.GetMasterAuth()
	public := &containerpb.MasterAuth{ClusterCaCertificate: auth.GetClusterCaCertificate(), ClientCertificateConfig: auth.GetClientCertificateConfig()}
	if proto.Size(auth) == proto.Size(public) {
		return observed
	}
	cluster := proto.CloneOf(observed)
	cluster.MasterAuth = public
	return cluster
}
