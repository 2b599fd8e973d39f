package spec

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"

	gkev1 "github.com/windlass/windlass/api/windlass/gke/v1"
)

// madeUp matches the names that GKE gives to the ranges and subnetworks that it makes for a
// cluster, and deletes with it.
var madeUp = regexp.MustCompile(`(^|/)gke-[a-z0-9-]+-((pods|services|subnet)-[0-9a-f]{8}|[0-9a-f]{8}-pe-subnet)$`)

// Successor returns the pool to create in place of a live one in a cluster: the spec, over what others
// set on the old pool. It has no name, and is as large as the spec's initialNodeCount. The machine is
// the spec's, and is read only if NeedsMachine.
func Successor(cluster *containerpb.Cluster, old *containerpb.NodePool, want *gkev1.NodePool, base Baseline, machine Machine) *containerpb.NodePool {
	return converted(successor(cluster, old, want, base, machine), &containerpb.NodePool{})
}

func successor(cluster *containerpb.Cluster, old *containerpb.NodePool, want *gkev1.NodePool, base Baseline, machine Machine) *gkev1.NodePool {
	pool := inheritedPool(old)
	statePool(pool, cluster)
	if changesMachine(old, want) {
		refitDisk(pool, MachineFamily(want.GetConfig().GetMachineType()))
		refitSSDs(pool, want.GetConfig().GetMachineType(), machine)
	}
	refitGPUs(pool, want.GetConfig(), machine)
	newOverlay(want, pool).rebuild(old, base)
	dropMirrors(pool)
	dropGKEMarks(pool, nil)
	// The old pool's range exists, so only another one can be created.
	if name := pool.GetNetworkConfig().GetPodRange(); name != "" && name == old.GetNetworkConfig().GetPodRange() && !rangeChanged(old, want) {
		drop(pool, "networkConfig.podIpv4CidrBlock")
	} else if want.GetNetworkConfig().GetCreatePodRange() {
		proto.Merge(pool, &gkev1.NodePool{NetworkConfig: &gkev1.NodeNetworkConfig{CreatePodRange: proto.Bool(true)}})
	}
	unpinNetwork(pool, want, cluster)
	monitorIntegrity(pool.GetConfig().GetShieldedInstanceConfig(), old.GetConfig().GetShieldedInstanceConfig())
	if pool.Management == nil {
		pool.Management = &gkev1.NodeManagement{}
		managedByDefault(pool.Management)
	}
	fitProvisioning(pool, want, old)
	pool.InitialNodeCount = proto.Int32(want.GetInitialNodeCount())
	if want.GetBestEffortProvisioning() != nil {
		pool.BestEffortProvisioning = want.GetBestEffortProvisioning()
	}
	tidy(pool)
	return pool
}

func rangeChanged(old *containerpb.NodePool, want *gkev1.NodePool) bool {
	block := want.GetNetworkConfig().GetPodIpv4CidrBlock()
	return block != "" && !meetsRange(quote(block), quote(old.GetNetworkConfig().GetPodIpv4CidrBlock()), "")
}

// inheritedPool is what a live pool can hand down.
func inheritedPool(old *containerpb.NodePool) *gkev1.NodePool {
	pool := converted(old, &gkev1.NodePool{})
	modernise(pool)
	dropGKEMarks(pool, nil)
	if config := pool.GetConfig(); config != nil {
		config.Taints = slices.DeleteFunc(config.Taints, func(t *gkev1.NodeTaint) bool { return t.GetKey() == UnroutedTaint })
	}
	deleteKeys(pool.GetConfig().GetResourceLabels(), isGoogleLabel)
	// GKE reports its own image too, which would pin new nodes to the old version's.
	if !strings.HasPrefix(strings.ToUpper(pool.GetConfig().GetImageType()), "CUSTOM") {
		drop(pool, "config.nodeImageConfig")
	}
	drop(pool, "initialNodeCount networkConfig.createPodRange networkConfig.podIpv4CidrBlock")
	return pool
}

// RecreatedPool is Successor for a pool whose cluster is replaced too. What it had from the old
// cluster, it takes from the new one; that includes its version, unless the caller sets one.
func RecreatedPool(oldCluster *containerpb.Cluster, old *containerpb.NodePool, want *gkev1.NodePool, base Baseline, machine Machine) *containerpb.NodePool {
	pool := successor(oldCluster, old, want, base, machine)
	pool.Version = nil
	if len(want.GetLocations()) == 0 && inClusterZones(oldCluster, old) {
		pool.Locations = nil
	}
	if want.GetMaxPodsConstraint() == nil && proto.Equal(old.GetMaxPodsConstraint(), oldCluster.GetDefaultMaxPodsConstraint()) {
		pool.MaxPodsConstraint = nil
	}
	network := pool.GetNetworkConfig()
	wanted := want.GetNetworkConfig()
	if network == nil {
		return converted(pool, &containerpb.NodePool{})
	}
	switch name := network.GetPodRange(); {
	case wanted.GetCreatePodRange():
		network.CreatePodRange = wanted.CreatePodRange
		network.PodRange = wanted.PodRange
		network.PodIpv4CidrBlock = wanted.PodIpv4CidrBlock
	case madeUp.MatchString(name):
		network.PodRange = nil
	}
	return converted(pool, &containerpb.NodePool{})
}

func inClusterZones(cluster *containerpb.Cluster, pool *containerpb.NodePool) bool {
	return slices.Equal(slices.Sorted(slices.Values(pool.GetLocations())), slices.Sorted(slices.Values(cluster.GetLocations())))
}

// Recreated returns the cluster to create once a live one is deleted: the spec, over what others
// set on the old cluster. It has no name and no pools.
func Recreated(old *containerpb.Cluster, want *gkev1.Cluster, base Baseline) *containerpb.Cluster {
	cluster := inheritedCluster(old)
	if IsAutopilot(want) {
		drop(cluster, autopilotsOwn)
	} else if !IsAutopilot(old) {
		stateCluster(cluster, old)
	}
	newOverlay(want, cluster).rebuild(old, base)
	if want.GetIpAllocationPolicy().GetCreateSubnetwork() {
		drop(cluster, "subnetwork")
		proto.Merge(cluster, &gkev1.Cluster{IpAllocationPolicy: &gkev1.IPAllocationPolicy{
			CreateSubnetwork: proto.Bool(true), SubnetworkName: want.GetIpAllocationPolicy().SubnetworkName,
		}})
	}
	monitorProvisionedIntegrity(cluster, old)
	dropMadeUp(cluster)
	keepNamedRanges(cluster, want, old)
	dropMirrors(cluster)
	chooseTelemetryFields(cluster, want)
	drop(cluster, notAtCreation)
	tidy(cluster)
	return converted(cluster, &containerpb.Cluster{})
}

// keepNamedRanges puts back a range that the spec names and that is not the old cluster's, even if GKE
// made it. The request is then refused, where it would silently have got another range.
func keepNamedRanges(cluster, want *gkev1.Cluster, old *containerpb.Cluster) {
	wanted := want.GetIpAllocationPolicy()
	had := old.GetIpAllocationPolicy()
	if name := wanted.GetClusterSecondaryRangeName(); name != "" && name != had.GetClusterSecondaryRangeName() {
		cluster.IpAllocationPolicy.ClusterSecondaryRangeName = &name
	}
	if name := wanted.GetServicesSecondaryRangeName(); name != "" && name != had.GetServicesSecondaryRangeName() {
		cluster.IpAllocationPolicy.ServicesSecondaryRangeName = &name
	}
}

// InheritedLater returns what others set on a replaced cluster, but no create request can carry. Each
// spec takes one call.
func InheritedLater(old *containerpb.Cluster, want *gkev1.Cluster, base Baseline) []*gkev1.Cluster {
	later := inheritedRanges(old, want, base)
	standard := !IsAutopilot(old) && !want.GetAutopilot().GetEnabled()
	wasOff := !old.GetAddonsConfig().GetGcePersistentDiskCsiDriverConfig().GetEnabled()
	if standard && wasOff && want.GetAddonsConfig().GetGcePersistentDiskCsiDriverConfig() == nil {
		// GKE creates every cluster with this driver on.
		off := &gkev1.GcePersistentDiskCsiDriverConfig{Enabled: new(false)}
		later = append(later, &gkev1.Cluster{AddonsConfig: &gkev1.AddonsConfig{GcePersistentDiskCsiDriverConfig: off}})
	}
	return later
}

// inheritedRanges returns the additional ranges. They belong to a subnetwork, so none moves to another.
func inheritedRanges(old *containerpb.Cluster, want *gkev1.Cluster, base Baseline) []*gkev1.Cluster {
	inherited := converted(old, &gkev1.Cluster{})
	diffs := Compare(want, old, base)
	if slices.ContainsFunc(diffs, func(d Difference) bool {
		return d.Cause != Released && (d.Path == "network" || d.Path == "subnetwork")
	}) || want.GetIpAllocationPolicy().GetCreateSubnetwork() {
		return nil
	}
	newOverlay(want, inherited).apply(diffs)
	policy := inherited.GetIpAllocationPolicy()
	var later []*gkev1.Cluster
	if names := policy.GetAdditionalPodRangesConfig().GetPodRangeNames(); len(names) > 0 {
		ranges := &gkev1.AdditionalPodRangesConfig{PodRangeNames: names}
		later = append(later, &gkev1.Cluster{IpAllocationPolicy: &gkev1.IPAllocationPolicy{AdditionalPodRangesConfig: ranges}})
	}
	if configs := policy.GetAdditionalIpRangesConfigs(); len(configs) > 0 && len(want.GetIpAllocationPolicy().GetAdditionalIpRangesConfigs()) == 0 {
		later = append(later, &gkev1.Cluster{IpAllocationPolicy: &gkev1.IPAllocationPolicy{AdditionalIpRangesConfigs: configs}})
	}
	return later
}

// autopilotsOwn are the fields that Autopilot reports, but decides itself.
const autopilotsOwn = `networkPolicy shieldedNodes defaultMaxPodsConstraint workloadIdentityConfig verticalPodAutoscaling
	networkConfig.enableIntraNodeVisibility networkConfig.datapathProvider
	addonsConfig.networkPolicyConfig addonsConfig.dnsCacheConfig addonsConfig.gcePersistentDiskCsiDriverConfig
	addonsConfig.gcpFilestoreCsiDriverConfig addonsConfig.gcsFuseCsiDriverConfig addonsConfig.statefulHaConfig
	autoscaling.enableNodeAutoprovisioning autoscaling.resourceLimits autoscaling.autoscalingProfile ` + defaultKubelet + " " +
	napDefaults + "management " + napDefaults + "upgradeSettings " + napDefaults + "imageType"

// inheritedCluster is what a live cluster can hand down.
func inheritedCluster(old *containerpb.Cluster) *gkev1.Cluster {
	cluster := converted(old, &gkev1.Cluster{})
	cluster.InitialClusterVersion = proto.String(controlPlaneVersion(old))
	cluster.Network = proto.String(unquote(effective(old, "network")))
	cluster.Subnetwork = proto.String(unquote(effective(old, "subnetwork")))
	modernise(cluster)
	deleteKeys(cluster.GetResourceLabels(), isGoogleLabel)
	drop(cluster, "initialNodeCount nodeConfig addonsConfig.kubernetesDashboard")
	// Asked for ENCRYPTED, GKE answers with this.
	if cluster.GetDatabaseEncryption().GetState() == gkev1.DatabaseEncryption_ALL_OBJECTS_ENCRYPTION_ENABLED {
		cluster.DatabaseEncryption.State = gkev1.DatabaseEncryption_ENCRYPTED.Enum()
	}
	if IsAutopilot(old) {
		drop(cluster, autopilotsOwn)
	}
	dropMadeUp(cluster)
	dropMirrors(cluster)
	return cluster
}

// managedServices is the range that GKE uses for Services when it is given none.
var managedServices = netip.MustParsePrefix("34.118.224.0/20")

// dropMadeUp leaves each range either an existing name or an address block, never both.
func dropMadeUp(cluster *gkev1.Cluster) {
	policy := cluster.GetIpAllocationPolicy()
	endpoint := cluster.GetControlPlaneEndpointsConfig().GetIpEndpointsConfig().GetPrivateEndpointSubnetwork()
	for _, r := range []struct{ name, namePaths, blockPaths string }{
		{policy.GetClusterSecondaryRangeName(), ipPolicy + "clusterSecondaryRangeName",
			"clusterIpv4Cidr " + ipPolicy + "clusterIpv4Cidr " + ipPolicy + "clusterIpv4CidrBlock"},
		{policy.GetServicesSecondaryRangeName(), ipPolicy + "servicesSecondaryRangeName",
			ipPolicy + "servicesIpv4Cidr " + ipPolicy + "servicesIpv4CidrBlock"},
		{endpoint, ipEndpoints + "privateEndpointSubnetwork privateClusterConfig.privateEndpointSubnetwork",
			"privateClusterConfig.masterIpv4CidrBlock"},
	} {
		if madeUp.MatchString(r.name) {
			drop(cluster, r.namePaths)
		} else if r.name != "" {
			drop(cluster, r.blockPaths)
		}
	}
	if policy.GetServicesIpv4CidrBlock() == managedServices.String() {
		drop(cluster, ipPolicy+"servicesIpv4Cidr "+ipPolicy+"servicesIpv4CidrBlock")
	}
	if policy.GetCreateSubnetwork() {
		drop(cluster, "subnetwork")
	} else {
		drop(cluster, ipPolicy+"nodeIpv4Cidr "+ipPolicy+"nodeIpv4CidrBlock "+ipPolicy+"subnetworkName")
	}
}

// modernise gives each setting that has only its older name its present one too.
func modernise(m proto.Message) {
	k := kindOf(m)
	root := m.ProtoReflect()
	for _, pair := range twins[k.name] {
		if older := k.must(pair[0]); older.has(root) && !older.twin.has(root) {
			older.copyToTwin(root)
		}
	}
	if cluster, ok := m.(*gkev1.Cluster); ok {
		if relay := cluster.GetMonitoringConfig().GetAdvancedDatapathObservabilityConfig(); relay != nil && relay.EnableRelay != nil {
			relay.RelayMode = nil
		}
	}
}

// dropMirrors leaves each setting under one name, as GKE refuses some pairs.
func dropMirrors(m proto.Message) {
	modernise(m)
	for _, pair := range twins[kindOf(m).name] {
		drop(m, pair[0])
	}
	switch m := m.(type) {
	case *gkev1.NodePool:
		if disk := m.GetConfig().GetBootDisk(); proto.Size(disk) == 0 {
			drop(m, "config.bootDisk")
		} else {
			disk.DiskType = m.GetConfig().DiskType // which its performance settings need
		}
	case *gkev1.Cluster:
		drop(m, "masterAuthorizedNetworksConfig privateClusterConfig.masterGlobalAccessConfig")
		agreeOnPrivateNodes(m)
		// A routes-based cluster has only the oldest name for its pod range.
		if policy := m.GetIpAllocationPolicy(); policy != nil && !policy.GetUseIpAliases() {
			m.ClusterIpv4Cidr = policy.ClusterIpv4CidrBlock
			policy.ClusterIpv4CidrBlock = nil
		}
	}
}

// chooseTelemetryFields says with components what the older service names say, as GKE takes only
// one of the two forms.
func chooseTelemetryFields(cluster, want *gkev1.Cluster) {
	if cluster.GetLoggingConfig() == nil && cluster.GetMonitoringConfig() == nil {
		return
	}
	k := kindOf(cluster)
	root := cluster.ProtoReflect()
	for _, name := range []string{"logging", "monitoring"} {
		service := k.must(name + "Service")
		list := k.must(name + "Config.componentConfig.enableComponents")
		switch value, _ := service.get(root); {
		case list.parent.has(want.ProtoReflect()):
		case value.String() == "none":
			list.open(root).Clear(list.desc)
		case service.has(want.ProtoReflect()) && !list.has(root):
			list.parent.clear(root)
		}
		service.clear(root)
	}
}
