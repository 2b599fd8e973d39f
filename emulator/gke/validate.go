package gke

import (
	"cmp"
	"maps"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	pb "cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/windlass/windlass/emulator/rest"
)

const maxNodesPerZone = 1000

var (
	namePattern        = regexp.MustCompile(`^[a-z]([-a-z0-9]*[a-z0-9])?$`)
	labelKeyPattern    = regexp.MustCompile(`^[\p{Ll}\p{Lo}][\p{Ll}\p{Lo}\p{N}_-]*$`)
	labelValuePattern  = regexp.MustCompile(`^[\p{Ll}\p{Lo}\p{N}_-]*$`)
	metadataKeyPattern = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,127}$`)
	kubernetesPrefix   = regexp.MustCompile(`^([^/]*\.)?(kubernetes|k8s)\.io/`)
	reservedMetadata   = strings.Fields(`cluster-location cluster-name cluster-uid configure-sh containerd-configure-sh
		enable-os-login gci-ensure-gke-docker gci-metrics-enabled gci-update-strategy instance-template kube-env
		startup-script user-data disable-address-manager windows-startup-script-ps1 common-psm1 k8s-node-setup-psm1
		install-ssh-psm1 user-profile-psm1`)
)

func checkName(field, name string, longest int) error {
	if len(name) > longest {
		return rest.Invalid("%s must be less than %d characters.", field, longest+1)
	}
	if !namePattern.MatchString(name) {
		return rest.Invalid("%s %q must consist of lowercase letters, numbers and hyphens, start with a letter, and end with a number or a letter.", field, name)
	}
	return nil
}

func checkSize(perZone int32) error {
	if perZone < 0 || perZone > maxNodesPerZone {
		return rest.Invalid("Node count must be between 0 and %d in each zone, but is %d.", maxNodesPerZone, perZone)
	}
	return nil
}

// checkQuota refuses more CPUs than the region has left.
func (c *cluster) checkQuota(more int) error {
	p := c.project
	region := regionOf(c.state.Location)
	limit, limited := p.faults().CPUQuota[region]
	available := max(limit-p.cpus[region], 0)
	if !limited || more <= available {
		return nil
	}
	return rest.Errorf(http.StatusForbidden, `Insufficient regional quota to satisfy request: resource "CPUS": request requires '%d.0' and is short '%d.0'. `+
		"project has a quota of '%d.0' with '%d.0' available.", more, more-available, limit, available)
}

// check validates a filled-in state for the cluster.
func (c *cluster) check(state *pb.Cluster) error {
	if isZone(state.Location) && !slices.Contains(state.Locations, state.Location) {
		return rest.Invalid("Cluster.locations must include the cluster's primary zone %q.", state.Location)
	}
	if pool := state.WorkloadIdentityConfig.GetWorkloadPool(); pool != "" && pool != c.project.id+".svc.id.goog" {
		return rest.Invalid("Currently, the only supported workload pool is %q.", c.project.id+".svc.id.goog")
	}
	if daily := state.MaintenancePolicy.GetWindow().GetDailyMaintenanceWindow(); daily != nil {
		if _, err := time.Parse("15:04", daily.StartTime); err != nil {
			return rest.Invalid("daily_maintenance_window.start_time %q must have the form HH:MM.", daily.StartTime)
		}
	}
	for _, block := range state.MasterAuthorizedNetworksConfig.GetCidrBlocks() {
		if _, err := netip.ParsePrefix(block.CidrBlock); err != nil {
			return rest.Invalid("%q is not a valid CIDR block.", block.CidrBlock)
		}
	}
	for _, np := range c.pools {
		if err := c.checkManagement(state, np.state); err != nil && state.ReleaseChannel.GetChannel() != c.state.ReleaseChannel.GetChannel() {
			return err
		}
	}
	return cmp.Or(checkAutopilot(state), checkFeatures(state), checkPrivateEndpoint(state), checkZones(state.Location, state.Locations), checkResourceLabels(state.ResourceLabels))
}

func checkPrivateEndpoint(state *pb.Cluster) error {
	switch networks := state.MasterAuthorizedNetworksConfig; {
	case !state.PrivateClusterConfig.GetEnablePrivateEndpoint():
		return nil
	case !networks.GetEnabled():
		return rest.Invalid("'enable_master_authorized_networks' should be enabled if private endpoint is enabled.")
	case networks.GetGcpPublicCidrsAccessEnabled():
		return rest.Invalid(`Invalid value for "cluster.master_authorized_networks_config": ` +
			`"cluster.master_authorized_networks_config.gcp_public_cidrs_access_enabled" cannot be enabled if private endpoint is enabled.`)
	}
	return nil
}

func checkZones(location string, zones []string) error {
	if len(zones) == 0 {
		return rest.Invalid("At least one location must be specified.")
	}
	for i, zone := range zones {
		if !locationPattern.MatchString(zone) || !isZone(zone) || regionOf(zone) != regionOf(location) {
			return rest.Invalid("Specified location %q is not a valid zone in the cluster's region %q.", zone, regionOf(location))
		}
		if slices.Contains(zones[:i], zone) {
			return rest.Invalid("Location %q is specified more than once.", zone)
		}
	}
	return nil
}

func checkResourceLabels(labels map[string]string) error {
	if len(labels) > 64 {
		return rest.Invalid("A resource can have at most 64 labels, but has %d.", len(labels))
	}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		// In the patterns, a counted repeat of Unicode classes would take megabytes to compile.
		tooLong := max(utf8.RuneCountInString(key), utf8.RuneCountInString(labels[key])) > 63
		if tooLong || !labelKeyPattern.MatchString(key) || !labelValuePattern.MatchString(labels[key]) {
			return rest.Invalid("Invalid field 'resource_labels': %q=%q. Keys and values may hold up to 63 lowercase letters, "+
				"numbers, underscores and dashes, and a key must start with a letter.", key, labels[key])
		}
	}
	return nil
}

// checkPool validates a filled-in pool.
func (c *cluster) checkPool(np *pb.NodePool) error {
	config := np.Config
	settings := np.UpgradeSettings
	swap := config.LinuxNodeConfig.GetSwapConfig()
	_, known := findMachine(config.MachineType)
	switch {
	case !known:
		return rest.Invalid("Invalid machine type %q in zone %q.", config.MachineType, c.state.Locations[0])
	case !slices.Contains(imageTypes, config.ImageType) && config.ImageType != "CUSTOM" && config.ImageType != "CUSTOM_CONTAINERD":
		return rest.Invalid("Image type %q is unsupported.", config.ImageType)
	case config.DiskSizeGb < 10:
		return rest.Invalid("Boot disk size must be at least 10 GB, but is %d.", config.DiskSizeGb)
	case config.Spot && config.Preemptible:
		return rest.Invalid("A node pool cannot be both spot and preemptible.")
	case config.WorkloadMetadataConfig.GetMode() == pb.WorkloadMetadataConfig_GKE_METADATA && c.state.WorkloadIdentityConfig.GetWorkloadPool() == "":
		return rest.Invalid("Workload Identity must be enabled on the cluster to use the GKE_METADATA mode.")
	case !swap.GetEnabled() && (swap.GetPerformanceProfile() != nil || swap.GetEncryptionConfig() != nil):
		return rest.Invalid("Swap is disabled, no other swapConfig fields can be set.")
	case settings.MaxSurge < 0 || settings.MaxUnavailable < 0,
		settings.GetStrategy() == pb.NodePoolUpdateStrategy_SURGE && settings.MaxSurge+settings.MaxUnavailable == 0:
		return rest.Invalid("max_surge and max_unavailable must not be negative, and at least one of them must be greater than zero.")
	}
	return cmp.Or(
		checkZones(c.state.Location, np.Locations), checkResourceLabels(config.ResourceLabels), checkNodeMarks(config),
		checkAutoscaling(np.Autoscaling, c.state.CurrentMasterVersion), c.checkManagement(c.state, np), checkProvisioning(np),
	)
}

// checkNodeMarks validates the labels, taints, tags and metadata that go on nodes.
func checkNodeMarks(config *pb.NodeConfig) error {
	for _, key := range slices.Sorted(maps.Keys(config.Labels)) {
		if faults := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(config.Labels[key])...); len(faults) > 0 {
			return rest.Invalid("Invalid node label %q: %s.", key, faults[0])
		}
		if kubernetesPrefix.MatchString(key) || key == "cloud.google.com/gke-nodepool" {
			return rest.Invalid("Node label %q is managed by GKE or Kubernetes and must not be manually specified.", key)
		}
	}
	seen := map[[2]string]bool{}
	for _, taint := range config.Taints {
		if len(validation.IsQualifiedName(taint.Key)) > 0 || taintEffects[taint.Effect] == "" {
			return rest.Invalid("Taint %q must have a valid key and an effect.", taint.Key)
		}
		id := [2]string{taint.Key, taint.Effect.String()}
		if seen[id] {
			return rest.Invalid("Found more than one taint with key %s and effect %s.", taint.Key, taint.Effect)
		}
		seen[id] = true
	}
	for _, tag := range config.Tags {
		if err := checkName("Network tag", tag, 63); err != nil {
			return err
		}
	}
	for _, key := range slices.Sorted(maps.Keys(config.Metadata)) {
		if !metadataKeyPattern.MatchString(key) || slices.Contains(reservedMetadata, key) {
			return rest.Invalid("Metadata key %q is invalid or reserved.", key)
		}
	}
	return nil
}

func checkAutoscaling(a *pb.NodePoolAutoscaling, master string) error {
	if proto.Size(a) == 0 {
		return nil
	}
	total := a.TotalMinNodeCount != 0 || a.TotalMaxNodeCount != 0
	least := a.MinNodeCount + a.TotalMinNodeCount
	most := a.MaxNodeCount + a.TotalMaxNodeCount
	switch {
	case a.LocationPolicy != pb.NodePoolAutoscaling_LOCATION_POLICY_UNSPECIFIED && !atLeast(master, autoscalingGate):
		return rest.Invalid("Location policy cannot be set for nodepools in clusters that does not support the feature.")
	case total && !atLeast(master, autoscalingGate):
		return rest.Invalid("Total node counts cannot be set for nodepools in clusters that does not support the feature.")
	case total && (a.MinNodeCount != 0 || a.MaxNodeCount != 0):
		return rest.Invalid("total_min_node_count and total_max_node_count are mutually exclusive with min_node_count and max_node_count.")
	case a.Enabled && (least < 0 || least > most):
		return rest.Invalid("The autoscaling minimum (%d) must be between 0 and the maximum (%d).", least, most)
	}
	return nil
}

func (c *cluster) checkManagement(state *pb.Cluster, np *pb.NodePool) error {
	channel := state.ReleaseChannel.GetChannel()
	management := np.Management
	switch {
	case !c.project.faults().RequireAutoUpgrade || channel == pb.ReleaseChannel_UNSPECIFIED:
		return nil
	case !management.GetAutoRepair():
		return rest.Invalid("Auto_upgrade and auto_repair cannot be false when release_channel %s is set.", channel)
	case !management.GetAutoUpgrade():
		return rest.Invalid("Auto_upgrade cannot be false when release_channel %s is set.", channel)
	}
	return nil
}
