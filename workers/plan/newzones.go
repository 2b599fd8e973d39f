package plan

import (
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"

	"github.com/windlass/windlass/spec"
)

// unroutedTaint keeps pods off a successor until its zones' NEGs are attached. GKE makes a zone's NEG
// only after nodes arrive, and calls a pod there Ready although no traffic can reach it. Windlass's own
// drain waits for the NEG, but a deployment or GKE's upgrade would not.
const unroutedTaint = "windlass/unrouted"

func isUnrouted(taint *containerpb.NodeTaint) bool { return taint.GetKey() == unroutedTaint }

// guardNewZones taints a successor that reaches a zone where some Service has no NEG yet. It reports
// whether it could tell.
func (p *pool) guardNewZones(request *containerpb.NodePool) bool {
	zones := p.zonesFor(request)
	beyond := func(known []string) bool {
		return slices.ContainsFunc(zones, func(zone string) bool { return !slices.Contains(known, zone) })
	}
	if !beyond(p.members[0].live.GetLocations()) || slices.ContainsFunc(request.GetConfig().GetTaints(), isUnrouted) {
		return true
	}
	all, ok := p.bindings()
	if ok && slices.ContainsFunc(all.all, func(b *binding) bool { return b.neg != "" && beyond(b.zones) }) {
		taint := &containerpb.NodeTaint{Key: unroutedTaint, Value: "true", Effect: containerpb.NodeTaint_NO_SCHEDULE}
		request.Config.Taints = append(request.Config.Taints, taint)
	}
	return ok
}

// open lifts that taint, and reports whether the member and its nodes are free of it.
func (p *pool) open(m *member, nodes []*corev1.Node) bool {
	if slices.ContainsFunc(m.live.GetConfig().GetTaints(), isUnrouted) {
		rest := slices.DeleteFunc(spec.Sendable(m.live).GetConfig().GetTaints(), isUnrouted)
		request := &containerpb.UpdateNodePoolRequest{Name: p.poolName(m.Name), Etag: m.live.GetEtag(), Taints: &containerpb.NodeTaints{Taints: rest}}
		p.call(m.Name, "open", "OPEN_POOL", "letting pods onto "+m.Name+", now that traffic can reach its zones", request)
		return false
	}
	for _, node := range nodes {
		if slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == unroutedTaint }) {
			p.wait("NODES_NOT_READY", "waiting for GKE to lift the taint %s from node %s", unroutedTaint, node.Name)
			return false
		}
	}
	return true
}
