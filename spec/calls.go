package spec

import (
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	gkev1 "github.com/windlass/windlass/api/windlass/gke/v1"
	"github.com/windlass/windlass/spec/rules"
)

// Call is one request to GKE.
type Call struct {
	// Key names the group of fields that are updated together. It is stable.
	Key string
	// Paths are those of the differences that the call acts on; there is at least one.
	Paths []string
	// Request is one of containerpb's UpdateCluster, SetLabels, SetLegacyAbac, SetMaintenancePolicy,
	// SetNetworkPolicy, UpdateNodePool, SetNodePoolAutoscaling and SetNodePoolManagement requests.
	Request    proto.Message
	Disruption Disruption
}

var requests = map[string]proto.Message{
	rules.UpdateCluster:          &containerpb.UpdateClusterRequest{},
	rules.SetLabels:              &containerpb.SetLabelsRequest{},
	rules.SetLegacyAbac:          &containerpb.SetLegacyAbacRequest{},
	rules.SetMaintenancePolicy:   &containerpb.SetMaintenancePolicyRequest{},
	rules.SetNetworkPolicy:       &containerpb.SetNetworkPolicyRequest{},
	rules.UpdateNodePool:         &containerpb.UpdateNodePoolRequest{},
	rules.SetNodePoolAutoscaling: &containerpb.SetNodePoolAutoscalingRequest{},
	rules.SetNodePoolManagement:  &containerpb.SetNodePoolManagementRequest{},
}

// group is the differences that one call can make.
type group struct {
	kind  *kind
	key   string
	diffs []Difference
}

// groups sorts the differences that a call can act on into the order of the rules table.
func groups(want proto.Message, diffs []Difference) []group {
	k := kindOf(want)
	byKey := map[string][]Difference{}
	for _, d := range diffs {
		f, _ := k.locate(d.Path)
		if f != nil && (d.Cause == Edited || d.Cause == Drifted) && (d.Class == Update || d.InPlace) {
			byKey[f.rule.Group] = append(byKey[f.rule.Group], d)
		}
	}
	var all []group
	for _, rule := range k.table {
		if found := byKey[rule.Group]; found != nil && rule.Group != "" {
			all = append(all, group{k, rule.Group, found})
			delete(byKey, rule.Group)
		}
	}
	return all
}

func (g group) touches(path string) bool {
	return slices.ContainsFunc(g.diffs, func(d Difference) bool { return rules.Within(d.Path, path) })
}

// omits reports whether a field of the group is left to GKE, which derives the disk from the
// machine and the image from the image type.
func (g group) omits(rule rules.Rule) bool {
	const image = "config.nodeImageConfig"
	return g.key == "config.machineType" && !g.touches(rule.Path) || rules.Within(rule.Path, image) && !g.touches(image)
}

// call builds the request from the cloud's message as it is to become.
func (g group) call(name string, target proto.Message) Call {
	c := Call{Key: g.key}
	for _, d := range g.diffs {
		c.Paths = append(c.Paths, d.Path)
		c.Disruption = worse(c.Disruption, d.Disruption)
	}
	var request protoreflect.Message
	for _, rule := range g.kind.table {
		if rule.Group != g.key || rule.Field == "" || g.omits(rule) {
			continue
		}
		if request == nil {
			request = requests[rule.Method].ProtoReflect().New()
			setNamed(request, "name", protoreflect.ValueOfString(name))
		}
		value, _ := g.kind.must(rule.Path).get(target.ProtoReflect())
		setNamed(request, rule.Field, value)
	}
	c.Request = request.Interface()
	return c
}

// worse ranks recreating nodes highest, as it disturbs regional clusters too.
func worse(a, b Disruption) Disruption {
	if a == RecreatesNodes || b == NoDisruption {
		return a
	}
	return b
}

// setNamed sets the field at a dotted path. The blocks on the way, and an empty block at its end,
// are made even for an empty value, as that is how GKE is told to clear something.
func setNamed(m protoreflect.Message, path string, value protoreflect.Value) {
	name, rest, deeper := strings.Cut(path, ".")
	desc := m.Descriptor().Fields().ByName(protoreflect.Name(name))
	switch {
	case deeper:
		setNamed(m.Mutable(desc).Message(), rest, value)
	case desc.IsMap() && value.Map().Len() == 0, desc.IsList() && value.List().Len() == 0:
	case desc.Cardinality() != protoreflect.Repeated && desc.Message() != nil && !value.Message().IsValid():
		m.Mutable(desc)
	case desc.Kind() == protoreflect.Int64Kind:
		m.Set(desc, protoreflect.ValueOfInt64(value.Int()))
	default:
		m.Set(desc, value)
	}
}

// PoolCalls returns the calls that make the update-class and InPlace differences, in a valid order.
// Each is built on observed, so take the first, observe, and ask again. Name is the GKE pool's full
// name, and want's version must be resolved.
func PoolCalls(name string, want *gkev1.NodePool, observed *containerpb.NodePool, diffs []Difference) []Call {
	var calls []Call
	for _, g := range groups(want, diffs) {
		live := converted(observed, &gkev1.NodePool{})
		newOverlay(want, live).apply(g.diffs)
		dropGKEMarks(live, want.GetConfig().GetTaints())
		tidy(live)
		c := g.call(name, converted(live, &containerpb.NodePool{}))
		if request, ok := c.Request.(*containerpb.UpdateNodePoolRequest); ok {
			request.Etag = observed.GetEtag()
		}
		if g.key == "locations" {
			calls = append(calls, addZonesFirst(c, observed.GetLocations())...)
		} else {
			calls = append(calls, c)
		}
	}
	return calls
}

// Sendable returns what of a live pool may be sent back in an update: nothing read-only, and none
// of the node labels and taints that GKE adds itself.
func Sendable(observed *containerpb.NodePool) *containerpb.NodePool {
	pool := converted(observed, &gkev1.NodePool{})
	dropGKEMarks(pool, nil)
	return converted(pool, &containerpb.NodePool{})
}

// ClusterCalls is PoolCalls for a cluster. The control plane's version is left to
// NextControlPlaneVersion.
func ClusterCalls(name string, want *gkev1.Cluster, observed *containerpb.Cluster, diffs []Difference) []Call {
	var first, middle, last []Call
	for _, g := range groups(want, diffs) {
		if g.key == "initialClusterVersion" {
			continue
		}
		target := clusterTarget(want, observed, g)
		calls := []Call{g.call(name, target)}
		switch g.key {
		case "locations":
			calls = addZonesFirst(calls[0], observed.GetLocations())
		case podRanges:
			calls = podRangeCalls(name, g)
		}
		for _, c := range calls {
			guard(c.Request, observed)
		}
		// Switching off goes in the opposite order to switching on.
		switch {
		case g.key == "networkPolicy" && !target.GetNetworkPolicy().GetEnabled():
			first = append(first, calls...)
		case g.key == "workloadIdentityConfig" && target.GetWorkloadIdentityConfig().GetWorkloadPool() == "":
			last = append(last, calls...)
		default:
			middle = append(middle, calls...)
		}
	}
	return slices.Concat(first, middle, last)
}

// UpgradeRequest returns the call that takes a control plane to its next version. A rollback-safe
// upgrade is asked for in that same call, and only a new minor version can have one.
func UpgradeRequest(name string, want *gkev1.Cluster, observed *containerpb.Cluster, next string) *containerpb.UpdateClusterRequest {
	update := &containerpb.ClusterUpdate{DesiredMasterVersion: next}
	from, errFrom := ParseVersion(controlPlaneVersion(observed))
	to, errTo := ParseVersion(next)
	if safe := want.GetRollbackSafeUpgrade(); proto.Size(safe) > 0 && errFrom == nil && errTo == nil && !from.sameMinor(to) {
		update.DesiredRollbackSafeUpgrade = converted(safe, &containerpb.RollbackSafeUpgrade{})
	}
	return &containerpb.UpdateClusterRequest{Name: name, Update: update}
}

// clusterTarget returns the cluster with one group's changes made, less what GKE will not take back.
func clusterTarget(want *gkev1.Cluster, observed *containerpb.Cluster, g group) *containerpb.Cluster {
	live := converted(observed, &gkev1.Cluster{})
	modernise(live)
	// Every cluster reports this retired add-on, which is off unless a request says otherwise.
	if live.GetAddonsConfig().GetKubernetesDashboard().GetDisabled() {
		live.AddonsConfig.KubernetesDashboard = nil
	}
	if g.key == "addonsConfig" && IsAutopilot(observed) {
		// Autopilot refuses to hear of the add-ons that it runs itself.
		for _, addon := range g.kind.must(g.key).children {
			if !g.touches(addon.path) {
				addon.clear(live.ProtoReflect())
			}
		}
	}
	newOverlay(want, live).apply(g.diffs)
	monitorProvisionedIntegrity(live, observed)
	if apis := live.GetEnableK8SBetaApis(); apis != nil {
		// To name one that is enabled already is an error.
		apis.EnabledApis = slices.DeleteFunc(apis.EnabledApis, func(api string) bool {
			return slices.Contains(observed.GetEnableK8SBetaApis().GetEnabledApis(), api)
		})
	}
	tidy(live)
	if IsAutopilot(observed) && !g.touches("autoscaling.resourceLimits") {
		drop(live, "autoscaling.resourceLimits")
	}
	return converted(live, &containerpb.Cluster{})
}

// guard makes a request fail if the cluster has changed since it was observed.
func guard(request proto.Message, observed *containerpb.Cluster) {
	switch request := request.(type) {
	case *containerpb.UpdateClusterRequest:
		request.Update.Etag = observed.GetEtag()
	case *containerpb.SetLabelsRequest:
		request.LabelFingerprint = observed.GetLabelFingerprint()
	case *containerpb.SetMaintenancePolicyRequest:
		request.MaintenancePolicy.ResourceVersion = observed.GetMaintenancePolicy().GetResourceVersion()
	}
}

// addZonesFirst splits a move in two. For a cluster, GKE does not add and remove zones in one call.
// For a pool it would drain the old zone before traffic can reach the new one.
func addZonesFirst(move Call, current []string) []Call {
	wanted := *zonesIn(move.Request)
	both := slices.Compact(slices.Sorted(slices.Values(slices.Concat(current, wanted))))
	if len(both) == len(current) || len(both) <= len(wanted) {
		return []Call{move}
	}
	add := move
	add.Request = proto.Clone(move.Request)
	*zonesIn(add.Request) = both
	return []Call{add, move}
}

func zonesIn(request proto.Message) *[]string {
	if pool, ok := request.(*containerpb.UpdateNodePoolRequest); ok {
		return &pool.Locations
	}
	return &request.(*containerpb.UpdateClusterRequest).Update.DesiredLocations
}

// podRangeCalls sends only the ranges that come or go, each way in its own field.
func podRangeCalls(name string, g group) []Call {
	var calls []Call
	for _, removal := range []bool{false, true} {
		ranges := &containerpb.AdditionalPodRangesConfig{}
		update := &containerpb.ClusterUpdate{}
		c := Call{Key: g.key, Request: &containerpb.UpdateClusterRequest{Name: name, Update: update}}
		for _, d := range g.diffs {
			if _, key := g.kind.locate(d.Path); d.Removal == removal {
				c.Paths = append(c.Paths, d.Path)
				ranges.PodRangeNames = append(ranges.PodRangeNames, key)
			}
		}
		if removal {
			update.RemovedAdditionalPodRangesConfig = ranges
		} else {
			update.AdditionalPodRangesConfig = ranges
		}
		if c.Paths != nil {
			calls = append(calls, c)
		}
	}
	return calls
}
