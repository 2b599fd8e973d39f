package gke

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	pb "cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
)

const (
	scopePrefix      = "https://www.googleapis.com/auth/"
	defaultImageType = "COS_CONTAINERD"
	sandboxKey       = "sandbox.gke.io/runtime"
	gpuKey           = "nvidia.com/gpu"
	tpuKey           = "google.com/tpu"
	queuedKey        = "cloud.google.com/gke-queued"
	archKey          = "kubernetes.io/arch"
)

var imageProjects = map[string]string{"ubuntu": "ubuntu-os-gke-cloud", "windows": "gke-windows-node-images"}

func scopes(names ...string) []string {
	for i, name := range names {
		names[i] = scopePrefix + name
	}
	return names
}

func fillScopes(given []string) []string {
	if len(given) > 0 {
		return given
	}
	return scopes("devstorage.read_only", "logging.write", "monitoring", "service.management.readonly", "servicecontrol", "trace.append")
}

func put(m *map[string]string, key, value string) {
	if *m == nil {
		*m = map[string]string{}
	}
	(*m)[key] = value
}

// fillNewPool sets what is decided once, at creation.
func (c *cluster) fillNewPool(np *pb.NodePool, siblings []*pb.NodePool) {
	np.SelfLink = c.state.SelfLink + "/nodePools/" + np.Name
	np.Status = pb.NodePool_PROVISIONING
	np.InstanceGroupUrls = nil
	np.Conditions = nil
	np.StatusMessage = ""
	if len(np.Locations) == 0 {
		np.Locations = slices.Clone(c.state.Locations)
	}
	fill(&np.Management, &pb.NodeManagement{AutoRepair: !np.Config.GetFlexStart(), AutoUpgrade: true})
	if startsOnRequest(np) {
		fill(&np.UpgradeSettings, &pb.NodePool_UpgradeSettings{Strategy: pb.NodePoolUpdateStrategy_SHORT_LIVED.Enum()})
	}
	fill(&np.UpgradeSettings, &pb.NodePool_UpgradeSettings{MaxSurge: 1})
	fill(&np.MaxPodsConstraint, proto.CloneOf(c.state.DefaultMaxPodsConstraint))
	// A node's range holds at least twice as many addresses as it may have pods.
	np.PodIpv4CidrSize = int32(32 - bits.Len64(uint64(2*np.MaxPodsConstraint.MaxPodsPerNode-1)))
	c.fillPoolNetwork(ensure(&np.NetworkConfig))

	config := ensure(&np.Config)
	fill(&config.MachineType, "e2-medium")
	fill(&config.ServiceAccount, "default")
	fill(&config.ShieldedInstanceConfig, &pb.ShieldedInstanceConfig{EnableIntegrityMonitoring: true})
	if config.DiskType != "pd-ssd" {
		fill(&ensure(&config.KubeletConfig).MaxParallelImagePulls, 2)
	}
	if usual := c.state.NodePoolDefaults.NodeConfigDefaults.LoggingConfig; usual.VariantConfig.Variant != pb.LoggingVariantConfig_DEFAULT {
		fill(&config.LoggingConfig, proto.CloneOf(usual))
	}
	config.OauthScopes = fillScopes(config.OauthScopes)
	put(&config.Metadata, "disable-legacy-endpoints", cmp.Or(config.Metadata["disable-legacy-endpoints"], "true"))
	if c.state.WorkloadIdentityConfig.GetWorkloadPool() != "" {
		fill(&ensure(&config.WorkloadMetadataConfig).Mode, pb.WorkloadMetadataConfig_GKE_METADATA)
	}
	if strings.EqualFold(config.MinCpuPlatform, "automatic") {
		config.MinCpuPlatform = ""
	}
	config.Accelerators = gpusOf(config)
	// These are added even if they were sent, and the duplicate is then refused.
	hasNoGPU := func(other *pb.NodePool) bool { return len(gpusOf(other.Config)) == 0 }
	if !hasNoGPU(np) && slices.ContainsFunc(siblings, hasNoGPU) {
		config.Taints = append(config.Taints, noSchedule(gpuKey, "present"))
	}
	if config.SandboxConfig.GetType() == pb.SandboxConfig_GVISOR {
		config.Taints = append(config.Taints, noSchedule(sandboxKey, "gvisor"))
	}
	if np.QueuedProvisioning.GetEnabled() {
		config.Taints = append(config.Taints, noSchedule(queuedKey, "true"))
	}
	if machine, _ := findMachine(config.MachineType); machine.tpuChips > 0 {
		config.Taints = append(config.Taints, noSchedule(tpuKey, "present"))
	}
	c.fillPool(np, nil)
}

func noSchedule(key, value string) *pb.NodeTaint {
	return &pb.NodeTaint{Key: key, Value: value, Effect: pb.NodeTaint_NO_SCHEDULE}
}

func (c *cluster) fillPoolNetwork(network *pb.NodeNetworkConfig) {
	fill(&network.NetworkTierConfig, proto.CloneOf(c.state.IpAllocationPolicy.NetworkTierConfig))
	if c.state.NetworkConfig.GetDefaultEnablePrivateNodes() {
		fill(&network.EnablePrivateNodes, new(true))
	}
}

// fillPool sets the defaults, respellings and mirrors that follow every write. GKE's own labels
// and taints in the earlier configuration, if there is one, come back.
func (c *cluster) fillPool(np *pb.NodePool, earlier *pb.NodeConfig) {
	np.Etag = uuid.NewString()
	config := ensure(&np.Config)
	fill(&config.MachineType, "e2-medium")
	machine, _ := findMachine(config.MachineType) // checkPool refuses an unknown type
	disk := ensure(&config.BootDisk)
	config.DiskSizeGb = cmp.Or(config.DiskSizeGb, int32(disk.SizeGb), 100)
	config.DiskType = cmp.Or(config.DiskType, disk.DiskType, machine.defaultDisk())
	disk.SizeGb = int64(config.DiskSizeGb)
	disk.DiskType = config.DiskType
	config.ImageType = strings.ToUpper(cmp.Or(config.ImageType, defaultImageType))
	if system := strings.ToLower(strings.Split(config.ImageType, "_")[0]); system != "custom" {
		name := fmt.Sprintf("gke-%s-%s", strings.ReplaceAll(np.Version, ".", ""), system)
		config.NodeImageConfig = &pb.CustomImageConfig{Image: name, ImageProject: cmp.Or(imageProjects[system], "gke-node-images")}
	}
	ensure(&config.NodeImageConfig)
	config.EffectiveCgroupMode = pb.NodeConfig_EFFECTIVE_CGROUP_MODE_V2
	if config.LinuxNodeConfig.GetCgroupMode() == pb.LinuxNodeConfig_CGROUP_MODE_V1 {
		config.EffectiveCgroupMode = pb.NodeConfig_EFFECTIVE_CGROUP_MODE_V1
	}
	ensure(&config.WindowsNodeConfig)
	kubelet := ensure(&config.KubeletConfig)
	ensure(&kubelet.InsecureKubeletReadonlyPortEnabled)
	fill(&kubelet.MaxParallelImagePulls, 3) // after an update, and on a fast disk
	fillStrategy(ensure(&np.UpgradeSettings))
	if scaling := np.Autoscaling; scaling.GetEnabled() && atLeast(c.state.CurrentMasterVersion, autoscalingGate) {
		if config.Spot || startsOnRequest(np) {
			fill(&scaling.LocationPolicy, pb.NodePoolAutoscaling_ANY)
		}
		fill(&scaling.LocationPolicy, pb.NodePoolAutoscaling_BALANCED)
	}
	fillReservedLabels(config, earlier.GetResourceLabels())
	fillReservedTaints(config, machine, earlier.GetTaints())
}

func fillStrategy(settings *pb.NodePool_UpgradeSettings) {
	if settings.GetStrategy() == pb.NodePoolUpdateStrategy_NODE_POOL_UPDATE_STRATEGY_UNSPECIFIED {
		settings.Strategy = pb.NodePoolUpdateStrategy_SURGE.Enum()
	}
	if proto.Size(settings.BlueGreenSettings) == 0 {
		settings.BlueGreenSettings = nil
	}
}

func provisioningModel(config *pb.NodeConfig) string {
	switch {
	case config.Spot:
		return "spot"
	case config.Preemptible:
		return "preemptible"
	}
	return "on-demand"
}

func fillReservedLabels(config *pb.NodeConfig, earlier map[string]string) {
	for key, value := range earlier {
		if strings.HasPrefix(key, "goog-gke-") {
			put(&config.ResourceLabels, key, value)
		}
	}
	put(&config.ResourceLabels, "goog-gke-node-pool-provisioning-model", provisioningModel(config))
	if len(config.Accelerators) > 0 {
		put(&config.ResourceLabels, "goog-gke-accelerator-type", config.Accelerators[0].AcceleratorType)
	}
	if config.SandboxConfig.GetType() == pb.SandboxConfig_GVISOR {
		put(&config.Labels, sandboxKey, "gvisor")
	}
}

func fillReservedTaints(config *pb.NodeConfig, machine machine, earlier []*pb.NodeTaint) {
	add := func(taint *pb.NodeTaint) {
		if !slices.ContainsFunc(config.Taints, func(other *pb.NodeTaint) bool { return other.Key == taint.Key }) {
			config.Taints = append(config.Taints, taint)
		}
	}
	for _, taint := range earlier {
		if taint.Key == gpuKey && len(config.Accelerators) > 0 || slices.Contains([]string{sandboxKey, queuedKey, tpuKey}, taint.Key) {
			add(taint)
		}
	}
	arm := noSchedule(archKey, "arm64")
	if machine.arch() == "arm64" && config.TaintConfig.GetArchitectureTaintBehavior() != pb.TaintConfig_NONE {
		add(arm)
	} else {
		config.Taints = slices.DeleteFunc(config.Taints, func(taint *pb.NodeTaint) bool { return proto.Equal(taint, arm) })
	}
}
