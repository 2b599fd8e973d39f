package gke

import (
	"slices"
	"strconv"
	"strings"

	pb "cloud.google.com/go/container/apiv1/containerpb"

	"github.com/windlass/windlass/emulator/rest"
)

// This file refuses settings that cannot go together. It shares nothing with Windlass's own rules,
// so that each checks the other.

// checkNewCluster judges what only a create request shows, before anything is filled in.
func checkNewCluster(c *pb.Cluster) error {
	policy := c.IpAllocationPolicy
	network := c.NetworkConfig
	private := network.GetDefaultEnablePrivateNodes() || c.PrivateClusterConfig.GetEnablePrivateNodes()
	named := policy.GetClusterSecondaryRangeName() != "" || policy.GetServicesSecondaryRangeName() != ""
	switch {
	case c.GetAutopilot().GetEnabled() && c.NodePoolDefaults.GetNodeConfigDefaults().GetNodeKubeletConfig() != nil:
		return rest.Invalid("Setting node_pool_defaults.node_config_defaults.node_kubelet_config is not allowed on GKE Autopilot clusters.")
	case c.PrivateClusterConfig != nil && network != nil && network.DefaultEnablePrivateNodes != nil &&
		c.PrivateClusterConfig.EnablePrivateNodes != network.GetDefaultEnablePrivateNodes():
		return rest.Invalid("private_cluster_config.enable_private_nodes must match network_config.default_enable_private_nodes.")
	case policy.GetUseRoutes() && (policy.UseIpAliases || c.GetAutopilot().GetEnabled()):
		return rest.Invalid("use_routes cannot be true in a cluster that uses IP aliases.")
	case policy.GetUseRoutes() && (private || named || policy.CreateSubnetwork || c.DefaultMaxPodsConstraint != nil):
		return rest.Invalid("Private nodes, secondary ranges, create_subnetwork and a max pods constraint require IP aliases.")
	case policy.GetClusterSecondaryRangeName() != "" && policy.ClusterIpv4CidrBlock != "",
		policy.GetServicesSecondaryRangeName() != "" && policy.ServicesIpv4CidrBlock != "":
		return rest.Invalid("A secondary range name and a CIDR block cannot both be specified for one range.")
	case policy.GetCreateSubnetwork() && c.Subnetwork != "":
		return rest.Invalid("subnetwork cannot be specified together with create_subnetwork.")
	case !c.GetAutopilot().GetEnabled() && !c.Autoscaling.GetEnableNodeAutoprovisioning() && len(c.NodePoolAutoConfig.GetNetworkTags().GetTags()) > 0:
		return rest.Invalid("node_pool_auto_config.network_tags require Autopilot or node autoprovisioning.")
	case len(c.AlphaClusterFeatureGates) > 0 && !c.EnableKubernetesAlpha:
		return rest.Invalid("alpha_cluster_feature_gates require enable_kubernetes_alpha.")
	}
	return nil
}

// checkFeatures judges a filled-in cluster.
func checkFeatures(c *pb.Cluster) error {
	dataplaneV2 := c.NetworkConfig.DatapathProvider == pb.DatapathProvider_ADVANCED_DATAPATH
	connector := c.AddonsConfig.GetConfigConnectorConfig().GetEnabled()
	provisions := c.Autoscaling.GetEnableNodeAutoprovisioning()
	export := c.ResourceUsageExportConfig
	limits := func(resource string) bool {
		return slices.ContainsFunc(c.Autoscaling.ResourceLimits, func(limit *pb.ResourceLimit) bool { return limit.ResourceType == resource })
	}
	switch {
	case dataplaneV2 && c.NetworkPolicy.GetEnabled():
		return rest.Invalid("Enabling NetworkPolicy for clusters with DatapathProvider=ADVANCED_DATAPATH is not allowed.")
	case !dataplaneV2 && c.IpAllocationPolicy.StackType == pb.StackType_IPV4_IPV6:
		return rest.Invalid("Dual-stack clusters require Dataplane V2.")
	case c.WorkloadIdentityConfig.GetWorkloadPool() == "" && (connector || c.MeshCertificates.GetEnableCertificates().GetValue()):
		return rest.Invalid("Config Connector and mesh certificates require Workload Identity.")
	case c.ReleaseChannel.GetChannel() == pb.ReleaseChannel_EXTENDED && (connector || c.EnableKubernetesAlpha || len(c.EnableK8SBetaApis.GetEnabledApis()) > 0):
		return rest.Invalid("The EXTENDED release channel does not support Config Connector, alpha clusters or beta APIs.")
	case provisions && !c.GetAutopilot().GetEnabled() && (!limits("cpu") || !limits("memory")):
		return rest.Invalid("Resource limits for cpu and memory must be specified to enable node autoprovisioning.")
	case c.NodeCreationConfig.GetNodeCreationMode() == pb.NodeCreationConfig_VIA_CONTROL_PLANE && !c.ShieldedNodes.GetEnabled():
		return rest.Invalid("Node creation via the control plane requires Shielded Nodes.")
	case surgesInBlueGreen(c.Autoscaling.AutoprovisioningNodePoolDefaults.UpgradeSettings):
		return errSurgeInBlueGreen()
	case export.GetBigqueryDestination().GetDatasetId() == "" && (export.GetEnableNetworkEgressMetering() || export.GetConsumptionMeteringConfig().GetEnabled()):
		return rest.Invalid("Usage metering requires a BigQuery dataset.")
	}
	return nil
}

// checkNewPool judges what only a create request shows, before anything is filled in.
func (c *cluster) checkNewPool(np *pb.NodePool) error {
	hosts := sliceHosts(np)
	size := np.InitialNodeCount
	switch {
	case surgesInBlueGreen(np.UpgradeSettings):
		return errSurgeInBlueGreen()
	case np.Config.GetNodeImageConfig() != nil && !strings.HasPrefix(strings.ToUpper(np.Config.ImageType), "CUSTOM"):
		return rest.Invalid("node_image_config is only applicable to node pools with a custom image type.")
	case c.state.IpAllocationPolicy.UseRoutes && (np.MaxPodsConstraint != nil || np.NetworkConfig.GetPodRange() != "" || np.NetworkConfig.GetCreatePodRange()):
		return rest.Invalid("A max pods constraint and a pod range require IP aliases.")
	case startsOnRequest(np) && size != 0:
		return rest.Invalid("Node pools with queued provisioning or flex start must have an initial node count of 0.")
	case hosts > 1 && size != hosts && (size != 0 || !np.Autoscaling.GetEnabled()):
		return rest.Invalid("TPU topology %s requires %d nodes, but the node pool has %d.", np.PlacementPolicy.TpuTopology, hosts, size)
	}
	return nil
}

func surgesInBlueGreen(settings *pb.NodePool_UpgradeSettings) bool {
	return settings.GetStrategy() == pb.NodePoolUpdateStrategy_BLUE_GREEN && (settings.MaxSurge != 0 || settings.MaxUnavailable != 0)
}

func errSurgeInBlueGreen() error {
	return rest.Invalid("max_surge and max_unavailable can only be used with the SURGE strategy.")
}

func startsOnRequest(np *pb.NodePool) bool {
	return np.QueuedProvisioning.GetEnabled() || np.Config.GetFlexStart()
}

// checkProvisioning judges how a filled-in pool gets its machines.
func checkProvisioning(np *pb.NodePool) error {
	scaling := np.Autoscaling
	reservation := np.Config.ReservationAffinity
	consumes := reservation.GetConsumeReservationType()
	switch {
	case consumes == pb.ReservationAffinity_SPECIFIC_RESERVATION && len(reservation.Values) == 0:
		return rest.Invalid("A specific reservation must be named.")
	case (consumes == pb.ReservationAffinity_NO_RESERVATION || consumes == pb.ReservationAffinity_ANY_RESERVATION) && len(reservation.Values) > 0:
		return rest.Invalid("A reservation cannot be named with reservation affinity %s.", consumes)
	case np.PlacementPolicy.GetType() == pb.NodePool_PlacementPolicy_COMPACT && np.UpgradeSettings.GetStrategy() == pb.NodePoolUpdateStrategy_BLUE_GREEN:
		return rest.Invalid("Compact placement does not support blue-green upgrades.")
	case !startsOnRequest(np):
		return nil
	case !scaling.GetEnabled() || scaling.MinNodeCount != 0 || scaling.TotalMinNodeCount != 0:
		return rest.Invalid("Node pools with queued provisioning or flex start must have autoscaling enabled, with a minimum of 0.")
	case np.Config.Spot:
		return rest.Invalid("Node pools with queued provisioning or flex start cannot use Spot VMs.")
	case consumes != pb.ReservationAffinity_NO_RESERVATION:
		return rest.Invalid("Node pools with queued provisioning or flex start must have reservation affinity NO_RESERVATION.")
	case np.Config.GetFlexStart() && np.Management.GetAutoRepair():
		return rest.Invalid("Node pools with flex start must have auto repair disabled.")
	}
	return nil
}

// checkResizable refuses to set the size of a pool whose machines come only by request, or all together.
func checkResizable(np *pb.NodePool, size int32) error {
	if hosts := sliceHosts(np); hosts > 1 && size != hosts && size != 0 {
		return rest.Invalid("A multi-host TPU node pool can have only 0 or %d nodes.", hosts)
	}
	if np.QueuedProvisioning.GetEnabled() && size != 0 {
		return rest.Invalid("A node pool with queued provisioning gets nodes only through a ProvisioningRequest.")
	}
	return nil
}

// sliceHosts is how many machines make up a pool's TPU slice, or 0 if it has none.
func sliceHosts(np *pb.NodePool) int32 {
	machine, _ := findMachine(np.Config.GetMachineType()) // checkPool refuses an unknown type
	if machine.tpuChips == 0 {
		return 0
	}
	chips := 1
	for side := range strings.SplitSeq(np.PlacementPolicy.GetTpuTopology(), "x") {
		length, _ := strconv.Atoi(side) // no topology has no chips
		chips *= length
	}
	return int32(chips / machine.tpuChips)
}
