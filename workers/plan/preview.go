package plan

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"strconv"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/spec"
	"github.com/windlass/windlass/store/record"
)

// Preview says what Next would set out to do for a record, from the same comparisons, sizes and
// checks. Where Next stops at the first wait, it goes on to show all of the work. As with Next, the
// plan counts only when there are no questions.
func Preview(in Input) (*pb.Plan, []Question) {
	v := &preview{cluster: newPass(in), plan: &pb.Plan{}}
	v.identify()
	v.settle(nil)
	for _, p := range v.pools {
		p.loadMembers()
	}
	for _, live := range v.observed.GetNodePools() {
		nodes, _ := v.nodeCount(live)
		v.steady.add(nodes, live, v.observed)
	}
	v.plan.CurrentNodes = v.steady.nodes
	v.peak = v.steady

	switch removal := v.removal(); {
	case removal != nil:
		v.removing(removal)
	case v.observed == nil:
		v.creating()
	default:
		v.changing()
	}
	if len(v.plan.Actions) > 0 {
		v.held()
	}
	v.plan.PeakNodes, v.plan.PeakPodAddresses = v.peak.nodes, v.peak.addresses
	v.plan.Conditions = v.dated(nil)
	for _, p := range v.pools {
		if p.live(p.changed) {
			for _, warning := range spec.Warnings(p.want(), v.Resource.GetSpec()) {
				p.warn("SPEC_WARNING", "pool %s: %s", p.ID(), warning)
			}
		}
		v.plan.Conditions = append(v.plan.Conditions, p.dated(nil)...)
	}
	return v.plan, v.out.Questions
}

type preview struct {
	*cluster
	plan *pb.Plan
	// steady is the cluster's size after the work so far, and peak the most it has been.
	steady, peak footprint
	// surges are the nodes that each rotation adds for a while.
	surges []footprint
}

type footprint struct {
	nodes     int32
	addresses int64
}

// add counts nodes of a pool. GKE gives each a range of at least twice its pods, rounded up to a power of two.
func (f *footprint) add(nodes int32, pool *containerpb.NodePool, cluster *containerpb.Cluster) {
	f.nodes += nodes
	f.addresses += int64(nodes) << bits.Len64(uint64(2*podsPerNode(pool, cluster)-1))
}

func (v *preview) action(format string, args ...any) {
	v.plan.Actions = append(v.plan.Actions, fmt.Sprintf(format, args...))
}

func (v *preview) disruption(format string, args ...any) {
	v.plan.Disruptions = append(v.plan.Disruptions, fmt.Sprintf(format, args...))
}

var classes = map[spec.Class]pb.Change_Class{
	spec.Update: pb.Change_UPDATE, spec.Rotate: pb.Change_ROTATE, spec.Replace: pb.Change_REPLACE, spec.Initial: pb.Change_INITIAL,
}

// list adds a subject's differences to the plan, and returns those that would be acted on.
func (v *preview) list(s *subject, differences []spec.Difference, mendAll bool) []spec.Difference {
	work := s.sift(differences)
	for _, d := range differences {
		change := &pb.Change{Resource: s.name, Field: "spec." + d.Path, OldValue: orEmpty(d.Found), NewValue: orEmpty(d.Wanted), Class: classes[d.Class]}
		switch {
		case d.Cause == spec.Unsettled:
			continue
		case d.Cause == spec.Released:
			change.Action = pb.Change_RELEASE
		case !slices.Contains(work, d) && !mendAll:
			change.Action = pb.Change_REPORT
		case d.Removal:
			change.Action = pb.Change_REMOVE
		default:
			change.Action = pb.Change_SET
		}
		v.plan.Changes = append(v.plan.Changes, change)
	}
	return work
}

func orEmpty(value string) string {
	if value == "null" {
		return ""
	}
	return value
}

// listNew adds every field of a resource that does not exist yet.
func (v *preview) listNew(name string, want proto.Message) {
	for _, d := range spec.Changes(want.ProtoReflect().New().Interface(), want) {
		v.plan.Changes = append(v.plan.Changes, &pb.Change{Resource: name, Field: "spec." + d.Path, NewValue: d.Wanted, Class: classes[d.Class], Action: pb.Change_SET})
	}
}

func (v *preview) creating() {
	if v.Memory.CloudID != "" && v.Memory.Teardown == nil || v.Cloud.Cluster != nil {
		v.absent()
		return
	}
	v.action("create cluster %s", v.name)
	v.listNew(v.name, v.Resource.GetSpec())
	for _, p := range v.pools {
		v.listNew(p.name, p.want())
	}
	for _, warning := range spec.Warnings(v.Resource.GetSpec(), v.Resource.GetSpec()) {
		v.warn("SPEC_WARNING", "%s", warning)
	}
	v.build(v.Memory.Teardown)
}

// build counts the nodes of the cluster that would be created.
func (v *preview) build(teardown *record.Teardown) {
	request, members, ok := v.creation(teardown)
	if !ok {
		return
	}
	request.Location = record.Location(v.name)
	var built footprint
	for _, pool := range request.GetNodePools() {
		built.add(pool.GetInitialNodeCount()*zonesOf(pool, request), pool, request)
	}
	for _, p := range v.pools {
		if members[p] != nil {
			v.action("create pool %s with it", p.ID())
		}
	}
	v.peak = footprint{max(v.peak.nodes, built.nodes), max(v.peak.addresses, built.addresses)}
}

func (v *preview) removing(removal *record.Removal) {
	if v.observed != nil {
		v.list(&v.subject, spec.Compare(v.Resource.GetSpec(), v.observed, v.Memory.Baseline), removal.Replace)
		if v.mayLose(removal); !removal.AllowDowntime && v.claimsFree(v.backendServices()...) {
			v.siblings(v.downtimeCure())
		}
		if names := v.backendServices(); len(names) > 0 {
			v.action("take the cluster out of traffic on %s", some(names))
		}
		v.disruption("everything in the cluster is deleted, with its %s", count(v.steady.nodes, "node"))
	}
	v.action("delete cluster %s", v.name)
	if teardown := (&record.Teardown{}); removal.Replace {
		v.mayReplace()
		v.action("create it again, and wait for its Services")
		if v.remember(teardown) {
			v.build(teardown)
		}
	}
}

func (v *preview) changing() {
	want := v.Resource.GetSpec()
	work := v.list(&v.subject, spec.Compare(want, v.observed, v.Memory.Baseline), false)
	v.refuseReplacement(work)
	for _, warning := range spec.Warnings(want, want) {
		v.warn("SPEC_WARNING", "%s", warning)
	}
	work = ofClass(work, spec.Update)
	if slices.ContainsFunc(work, isClusterVersion) {
		v.upgrading()
	}
	v.spreadPools(work)
	for _, call := range spec.ClusterCalls(v.name, want, v.observed, slices.DeleteFunc(work, isClusterVersion)) {
		v.action("update %s of the cluster", some(call.Paths))
		switch call.Disruption {
		case spec.RecreatesNodes:
			v.disruption("GKE recreates or moves nodes to change %s", some(call.Paths))
		case spec.ControlPlaneDown:
			v.disruption("GKE restarts the control plane to change %s", some(call.Paths))
		case spec.NoDisruption:
		}
	}
	v.tending()
	for _, p := range v.pools {
		v.pool(p)
	}
	if len(v.plan.Disruptions) > 0 {
		v.inWindow(nodeDisruption)
	}

	// The worst order: every lasting addition first, then the largest rotations together.
	slices.SortFunc(v.surges, func(a, b footprint) int { return cmp.Compare(b.nodes, a.nodes) })
	for _, surge := range v.surges[:min(len(v.surges), int(max(1, v.Resource.GetMaxConcurrentRotations())))] {
		v.peak.nodes, v.peak.addresses = v.peak.nodes+surge.nodes, v.peak.addresses+surge.addresses
	}
}

// upgrading lists each step of the control plane, and has the pools follow.
func (v *preview) upgrading() {
	config, ok := need[*containerpb.ServerConfig](&v.subject, AskServerConfig{})
	if !ok {
		return
	}
	v.observed = proto.CloneOf(v.observed)
	from := v.observed.GetCurrentMasterVersion()
	for {
		next, err := spec.NextControlPlaneVersion(config, v.observed, v.Resource.GetSpec().GetInitialClusterVersion())
		if err != nil {
			v.badVersion("spec."+clusterVersionPath, err)
		}
		if next == "" {
			break
		}
		v.action("upgrade the control plane to %s", next)
		v.poolsWithinSkew(next)
		v.observed.CurrentMasterVersion = next
	}
	if v.observed.GetCurrentMasterVersion() == from {
		return
	}
	if location := v.observed.GetLocation(); region(location) != location {
		v.disruption("the control plane of a zonal cluster is down for some minutes at each upgrade")
	}
	v.Memory.Upgrading, v.Memory.Call = true, nil
	v.leadPools()
}

func (v *preview) tending() {
	switch wanted, installed := autonegOf(v.Resource.GetAutoneg()), v.Memory.Autoneg; {
	case wanted != nil && (installed == nil || *wanted != *installed):
		v.action("install autoneg %s", wanted.Image)
	case wanted == nil && installed != nil:
		v.action("remove autoneg")
	}
	switch drained := v.Memory.Traffic.Shift != nil; {
	case v.Requests.Drained && !drained:
		v.action("take the cluster out of traffic")
		if v.survey(&v.subject) && v.claimsFree(v.backendServices()...) {
			v.siblings(v.downtimeCure())
		}
	case !v.Requests.Drained && drained:
		v.action("bring the cluster's traffic back")
	}
}

func (v *preview) pool(p *pool) {
	switch {
	case p.live(p.Requests.Rollback) && p.CanRollBack():
		v.action("roll pool %s back to %s", p.ID(), p.members[0].Name)
		v.disruption("pods on the new nodes of pool %s are moved back", p.ID())
	case p.Requests.Delete:
		v.action("delete pool %s", p.ID())
		v.evicting(p, func(kube *Kube) []*corev1.Node { return p.nodesOf(kube, p.members...) })
	case len(p.members) == 0:
		v.action("create pool %s", p.ID())
		v.listNew(p.name, p.want())
		if request, _, ok := p.design(nil, nil); ok {
			zones := zonesOf(request, v.observed)
			v.peak.add(p.startingSize(request, zones)*zones, request, v.observed)
		}
	case !slices.ContainsFunc(p.members, func(m *member) bool { return m.Sent != nil }):
		v.runningPool(p)
	default:
		v.action("finish creating the nodes of pool %s", p.ID())
	}
}

func (v *preview) runningPool(p *pool) {
	target, ok := p.target()
	if !ok {
		return
	}
	if target == nil {
		v.list(&p.subject, p.members[0].differences, true)
		v.rotating(p)
		return
	}
	work := v.list(&p.subject, target.differences, false)
	if updates := ofClass(work, spec.Update); len(updates) > 0 {
		v.action("update %s of pool %s", some(pathsOf(updates)), p.ID())
	}
	if rolling := ofClass(work, spec.Rotate); len(rolling) > 0 {
		v.action("have GKE roll the nodes of pool %s, for %s", p.ID(), some(pathsOf(rolling)))
		v.disruption("GKE drains pool %s itself, and overrides budgets after an hour", p.ID())
	}
	if len(p.members) > 1 {
		v.action("finish moving pool %s to %s", p.ID(), target.Name)
		return
	}
	v.resizing(p, target)
}

func (v *preview) rotating(p *pool) {
	v.action("rotate pool %s, as %s", p.ID(), p.unfit(p.members[0]))
	next, ok := p.designSuccessor(0)
	if !ok {
		return
	}
	v.disruption("the pods on the %s of pool %s are moved, within their budgets", count(next.originSize, "node"), p.ID())
	p.preflightRotation(next)
	var surge footprint
	first := next.request.GetInitialNodeCount() * zonesOf(next.request, v.observed)
	lasting := max(0, next.size-next.originSize)
	v.peak.add(lasting, next.request, v.observed)
	if first == next.size {
		surge.add(first-lasting, next.request, v.observed)
	} else {
		surge.add(first, next.request, v.observed)
	}
	v.surges = append(v.surges, surge)
}

func (v *preview) resizing(p *pool, m *member) {
	sizes, known := p.sizes(m.live)
	want := p.Resource.GetNodeCount()
	if !p.fixedSize() || !known || atSize(sizes, want) {
		return
	}
	found := describeSizes(sizes)
	change := &pb.Change{Resource: p.name, Field: nodeCountField, OldValue: found, NewValue: strconv.Itoa(int(want)), Class: pb.Change_UPDATE, Action: pb.Change_SET}
	v.plan.Changes = append(v.plan.Changes, change)
	if !p.countEdited() && !p.drifted(nodeCountField, change.NewValue, found, true) {
		change.Action = pb.Change_REPORT
		return
	}
	v.action("resize pool %s to %s in each zone", p.ID(), count(want, "node"))
	v.peak.add(max(0, want*int32(len(sizes))-total(sizes)), m.live, v.observed)
	if largest(sizes) > want {
		v.evicting(p, func(kube *Kube) []*corev1.Node { return p.surplus(kube, m, sizes, want) })
	}
}

// evicting adds a drain with no successor.
func (v *preview) evicting(p *pool, pick func(*Kube) []*corev1.Node) {
	if !slices.ContainsFunc(p.members, func(m *member) bool { return !p.nodeless(m) }) {
		return
	}
	if p.live(p.Requests.Force) {
		v.disruption("the pods of pool %s are deleted with their nodes, without a drain", p.ID())
		return
	}
	v.disruption("pods are moved off nodes of pool %s, within their budgets", p.ID())
	if kube, ok := need[*Kube](&p.subject, AskKube{}); ok {
		p.preflight(kube, pick(kube), nil)
	}
}
