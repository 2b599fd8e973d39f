package spec

import (
	"cmp"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"

	gkev1 "github.com/windlass/windlass/api/windlass/gke/v1"
)

// A setting that GKE leaves out of its answer still has a value, and a new resource may default to
// another. A setting that GKE reports may be its own choice, which a request would make permanent.
// This file tells the two apart, so that a successor runs as its predecessor did.

// statePool makes explicit, in what a pool hands down, the settings that a new pool would take from
// the cluster as it is today.
func statePool(pool *gkev1.NodePool, cluster *containerpb.Cluster) {
	pool.Config = cmp.Or(pool.Config, &gkev1.NodeConfig{})
	config := pool.Config
	// Otherwise, once the cluster has Workload Identity, pods would lose the node's service account.
	if config.GetWorkloadMetadataConfig().GetMode() == 0 {
		config.WorkloadMetadataConfig = &gkev1.WorkloadMetadataConfig{Mode: gkev1.WorkloadMetadataConfig_GCE_METADATA.Enum()}
	}
	usualLogging := cluster.GetNodePoolDefaults().GetNodeConfigDefaults().GetLoggingConfig().GetVariantConfig().GetVariant()
	if usualLogging == containerpb.LoggingVariantConfig_MAX_THROUGHPUT && config.GetLoggingConfig().GetVariantConfig().GetVariant() == 0 {
		config.LoggingConfig = &gkev1.NodePoolLoggingConfig{VariantConfig: &gkev1.LoggingVariantConfig{Variant: gkev1.LoggingVariantConfig_DEFAULT.Enum()}}
	}
	// A cluster with a peered control plane was private from its start, whatever its pools leave unsaid.
	if cluster.GetNetworkConfig().GetDefaultEnablePrivateNodes() && cluster.GetPrivateClusterConfig().GetPeeringName() == "" {
		pool.NetworkConfig = cmp.Or(pool.NetworkConfig, &gkev1.NodeNetworkConfig{})
		pool.NetworkConfig.EnablePrivateNodes = cmp.Or(pool.NetworkConfig.EnablePrivateNodes, new(false))
	}
	if isRoutesBased(cluster) {
		pool.MaxPodsConstraint = nil
	}
}

// stateCluster makes explicit what a Standard cluster has off, or open, and a new one would not.
func stateCluster(cluster *gkev1.Cluster, old *containerpb.Cluster) {
	cluster.ReleaseChannel = cmp.Or(cluster.ReleaseChannel, &gkev1.ReleaseChannel{})
	cluster.ShieldedNodes = cmp.Or(cluster.ShieldedNodes, &gkev1.ShieldedNodes{})
	cluster.AddonsConfig = cmp.Or(cluster.AddonsConfig, &gkev1.AddonsConfig{})
	addons := cluster.AddonsConfig
	addons.DnsCacheConfig = cmp.Or(addons.DnsCacheConfig, &gkev1.DnsCacheConfig{})
	addons.GcePersistentDiskCsiDriverConfig = cmp.Or(addons.GcePersistentDiskCsiDriverConfig, &gkev1.GcePersistentDiskCsiDriverConfig{})
	if monitoring := cluster.GetMonitoringConfig(); monitoring != nil {
		monitoring.ManagedPrometheusConfig = cmp.Or(monitoring.ManagedPrometheusConfig, &gkev1.ManagedPrometheusConfig{})
	}
	if cluster.GetAnonymousAuthenticationConfig().GetMode() == 0 {
		cluster.AnonymousAuthenticationConfig = &gkev1.AnonymousAuthenticationConfig{Mode: gkev1.AnonymousAuthenticationConfig_ENABLED.Enum()}
	}
	// A cluster that reports no policy at all is from before VPC-native ones.
	if isRoutesBased(old) || old.GetIpAllocationPolicy() == nil {
		cluster.IpAllocationPolicy = cmp.Or(cluster.IpAllocationPolicy, &gkev1.IPAllocationPolicy{})
		cluster.IpAllocationPolicy.UseRoutes = new(true)
		cluster.DefaultMaxPodsConstraint = nil
	}
}

// isRoutesBased takes a live cluster. The older ones do not say useRoutes.
func isRoutesBased(cluster *containerpb.Cluster) bool {
	policy := cluster.GetIpAllocationPolicy()
	return policy != nil && !policy.GetUseIpAliases()
}

// unpinNetwork leaves to GKE the subnet and the pod range that it picked for the old pool from the
// cluster's own. Named, they would shut the successor out of the cluster's other ranges.
func unpinNetwork(pool, want *gkev1.NodePool, cluster *containerpb.Cluster) {
	network := pool.GetNetworkConfig()
	wanted := want.GetNetworkConfig()
	if network == nil {
		return
	}
	if wanted.GetPodRange() == "" && slices.Contains(clusterPodRanges(cluster), network.GetPodRange()) {
		network.PodRange = nil
	}
	// A range that stays is in its subnet.
	if wanted.GetSubnetwork() == "" && (network.GetPodRange() == "" || isDefaultSubnetwork(cluster, network.GetSubnetwork())) {
		network.Subnetwork = nil
	}
}

// clusterPodRanges names the ranges among which GKE picks for a new pool.
func clusterPodRanges(cluster *containerpb.Cluster) []string {
	policy := cluster.GetIpAllocationPolicy()
	names := append([]string{policy.GetClusterSecondaryRangeName()}, policy.GetAdditionalPodRangesConfig().GetPodRangeNames()...)
	for _, more := range policy.GetAdditionalIpRangesConfigs() {
		names = append(names, more.GetPodIpv4RangeNames()...)
	}
	return names
}

func isDefaultSubnetwork(cluster *containerpb.Cluster, name string) bool {
	own := unquote(effective(cluster, "subnetwork"))
	// Unless it is told, GKE takes the subnet that has the network's name.
	own = cmp.Or(own, cluster.GetIpAllocationPolicy().GetSubnetworkName(), lastSegment(unquote(effective(cluster, "network"))), "default")
	return sameSubnetwork(quote(name), quote(own), "")
}

func hasSubnetwork(cluster *containerpb.Cluster, name string) bool {
	policy := cluster.GetIpAllocationPolicy()
	return isDefaultSubnetwork(cluster, name) || policy.GetAutoIpamConfig().GetEnabled() ||
		slices.ContainsFunc(policy.GetAdditionalIpRangesConfigs(), func(more *containerpb.AdditionalIPRangesConfig) bool {
			return sameSubnetwork(quote(name), quote(more.GetSubnetwork()), "")
		})
}

// monitorIntegrity keeps GKE's default in a block of shielding options that is new, in which GKE
// would read an omission as false.
func monitorIntegrity(block *gkev1.ShieldedInstanceConfig, before *containerpb.ShieldedInstanceConfig) {
	if block != nil && before == nil && block.EnableIntegrityMonitoring == nil {
		block.EnableIntegrityMonitoring = proto.Bool(true)
	}
}

func monitorProvisionedIntegrity(cluster *gkev1.Cluster, before *containerpb.Cluster) {
	monitorIntegrity(cluster.GetAutoscaling().GetAutoprovisioningNodePoolDefaults().GetShieldedInstanceConfig(),
		before.GetAutoscaling().GetAutoprovisioningNodePoolDefaults().GetShieldedInstanceConfig())
}

// agreeOnPrivateNodes repeats the setting in the older block, where leaving it out would contradict it.
func agreeOnPrivateNodes(cluster *gkev1.Cluster) {
	if proto.Size(cluster.GetPrivateClusterConfig()) == 0 {
		cluster.PrivateClusterConfig = nil
	} else if cluster.GetNetworkConfig().GetDefaultEnablePrivateNodes() {
		cluster.PrivateClusterConfig.EnablePrivateNodes = proto.Bool(true)
	}
}
