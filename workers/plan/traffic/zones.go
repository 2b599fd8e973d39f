package traffic

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"

	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/spec"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/routing"
	"github.com/windlass/windlass/workers/plan/workload"
)

// GKE makes a zone's NEG only after nodes arrive, and calls a pod there Ready although no traffic can
// reach it. So nothing sends pods to a zone until its NEGs are attached.

// AwaitRoutes waits until pods that move from some nodes to others will get traffic there. Each of
// their Services must have a NEG with capacity on its backend services, in every zone they may land in.
func (t *Traffic) AwaitRoutes(s *pass.Subject, workloads *workload.Index, from, to []*corev1.Node) pass.Outcome {
	routes, ok := t.Routes(s)
	if !ok {
		return pass.Waiting
	}
	var zones []string
	for zone, nodes := range workload.ByZone(to) {
		if slices.ContainsFunc(nodes, workload.NodeReady) {
			zones = append(zones, zone)
		}
	}
	slices.Sort(zones)
	outcome := pass.Done
	for _, route := range routes.ToNodes(workloads, from) {
		outcome = pass.All(outcome, t.awaitRoute(s, route, zones))
	}
	return outcome
}

func (t *Traffic) awaitRoute(s *pass.Subject, route *routing.Route, zones []string) pass.Outcome {
	if route.Fault != "" {
		return blockUnlessForced(s, reason.BadAnnotation, "%s", route.Fault)
	}
	service, ok := t.needBackendService(s, route.BackendService)
	if !ok {
		return pass.Waiting
	}
	if route.EndedOn(service) {
		return pass.Done
	}
	if service == nil {
		return blockUnlessForced(s, reason.NoBackendService, "%s", route.MissingService())
	}
	// A Service that is at zero in every zone was drained on purpose.
	inTraffic := slices.ContainsFunc(service.GetBackends(), func(backend *computepb.Backend) bool {
		return route.Has(backend) && hasCapacity(backend)
	})
	for _, zone := range zones {
		backend := entry(service, route.Group(zone))
		if backend == nil {
			return awaitNEG(s, route, zone)
		}
		if inTraffic && !hasCapacity(backend) {
			return blockUnlessForced(s, reason.BackendAtZero, "NEG %s in %s has capacity 0 on backend service %s, "+
				"so pods there would get no traffic; raise its capacityScaler", route.NEG, zone, service.GetName())
		}
	}
	return pass.Done
}

func awaitNEG(s *pass.Subject, route *routing.Route, zone string) pass.Outcome {
	cure := ""
	if route.Foreign {
		if s.Forced() {
			return pass.Done
		}
		cure = fmt.Sprintf("; no autoneg annotation states it, so unless a controller attaches NEG %s there, do so yourself", route.NEG)
	}
	s.RetryIn(balancerPoll)
	return s.Wait(reason.NEGNotRegistered, "waiting for the NEG of Service %s port %d in %s to be on backend service %s%s",
		route.Service, route.Port, zone, path.Base(route.BackendService), cure)
}

// blockUnlessForced is for a fault that only a person can cure.
func blockUnlessForced(s *pass.Subject, why reason.Reason, format string, args ...any) pass.Outcome {
	if s.Forced() {
		return pass.Done
	}
	s.RetryIn(pass.ReadRetry)
	return s.Block(why, format, args...)
}

// AwaitZones waits until each Service that has a backend has one in all of the zones. Any Service's
// pods could land there.
func (t *Traffic) AwaitZones(s *pass.Subject, zones []string) pass.Outcome {
	routes, ok := t.Routes(s)
	if !ok {
		return pass.Waiting
	}
	t.expectAll()
	for _, route := range routes.All {
		attached, ok := t.needAttached(s, route)
		if !ok {
			return pass.Waiting
		}
		for _, zone := range zones {
			if len(attached) > 0 && !slices.Contains(attached, route.Backend(zone)) && awaitNEG(s, route, zone) != pass.Done {
				return pass.Waiting
			}
		}
	}
	return pass.Done
}

// AwaitZonesOfPools waits until GKE may drain nodes of some pools: each Service that is attached anywhere
// has to be so wherever they have nodes. If the change names the zones to keep, only those count. It
// needs no control plane, as a NEG has one name in all zones.
func (t *Traffic) AwaitZonesOfPools(s *pass.Subject, kept []string, pools ...*containerpb.NodePool) pass.Outcome {
	// Autopilot's sizes cannot be read, and its empty zones would be waited for without end.
	if s.Forced() || spec.IsAutopilot(s.Observed) {
		return pass.Done
	}
	var zones []string
	for _, pool := range pools {
		zones = append(zones, t.zonesWithNodes(pool)...)
	}
	slices.Sort(zones)
	zones = slices.Compact(zones)
	if len(kept) > 0 {
		zones = slices.DeleteFunc(zones, func(zone string) bool { return !slices.Contains(kept, zone) })
	}
	t.expectAll()
	for at, backend := range t.watched() {
		service, ok := t.needBackendService(s, backend.BackendService)
		if !ok {
			return pass.Waiting
		}
		route := routing.RouteOf(backend)
		route.Foreign = at >= len(t.memory.Backends)
		for _, zone := range zones {
			if entry(service, backend.Group) != nil && entry(service, route.Group(zone)) == nil {
				return awaitNEG(s, route, zone)
			}
		}
	}
	return pass.Done
}

// LacksBackend reports whether some Service has no backend in one of the zones. It goes by memory, so
// that a cluster with no backends can get nodes while its control plane is out of reach.
func (t *Traffic) LacksBackend(zones []string) bool {
	for _, served := range t.servedZones() {
		if beyond(zones, served) {
			return true
		}
	}
	return false
}

// beyond reports whether any of the zones is not among the known ones.
func beyond(zones, known []string) bool {
	return slices.ContainsFunc(zones, func(zone string) bool { return !slices.Contains(known, zone) })
}

// servedZones returns the zones of the backends in memory, by the key of their route.
func (t *Traffic) servedZones() map[record.Backend][]string {
	served := map[record.Backend][]string{}
	for _, backend := range t.watched() {
		key := routing.Key(backend)
		served[key] = append(served[key], pass.Zone(backend.Group))
	}
	return served
}

// followNewZones watches the Services while nodes could come to a zone that lacks a backend, since a pool
// that has pods cannot be tainted. Reading them has to wait for the watch, or a change could fall
// between the two.
func (t *Traffic) followNewZones(s *pass.Subject) pass.Outcome {
	if !s.MayWrite() || s.Out.Watching || !t.LacksBackend(t.possibleZones()) {
		return pass.Done
	}
	_, failure, ok := pass.Ask[*pass.Services](s.Pass, pass.FollowServices{})
	if !ok && failure == nil {
		return pass.Waiting
	}
	return pass.Done
}

// possibleZones are those that have nodes, or where GKE may start some unasked.
func (t *Traffic) possibleZones() []string {
	cluster := t.pass.Observed
	var zones []string
	if spec.IsAutopilot(cluster) || cluster.GetAutoscaling().GetEnableNodeAutoprovisioning() {
		zones = append(zones, cluster.GetAutoscaling().GetAutoprovisioningLocations()...)
		if len(zones) == 0 {
			zones = append(zones, cluster.GetLocations()...)
		}
	}
	for _, pool := range cluster.GetNodePools() {
		if pool.GetAutoscaling().GetEnabled() {
			zones = append(zones, spec.PoolZones(pool, cluster)...)
		} else {
			zones = append(zones, t.zonesWithNodes(pool)...)
		}
	}
	slices.Sort(zones)
	return slices.Compact(zones)
}

// unlistedZones are those that may have NEGs although a Service's neg-status does not say so. GKE
// rewrites that only when the Service changes, or every ten minutes.
func (t *Traffic) unlistedZones() []string {
	zones := t.zonesKnownToHaveNodes()
	if t.surveying() {
		zones = append(zones, t.possibleZones()...)
	}
	return zones
}

func (t *Traffic) zonesKnownToHaveNodes() []string {
	var zones []string
	if followed, ok := t.pass.Facts[pass.FollowServices{}].Value.(*pass.Services); ok && followed != nil {
		zones = slices.Clone(followed.NodeZones)
	}
	for _, pool := range t.pass.Observed.GetNodePools() {
		if _, known := t.pass.SizesOf(pool); known {
			zones = append(zones, t.zonesWithNodes(pool)...)
		}
	}
	slices.Sort(zones)
	return slices.Compact(zones)
}

// zonesWithNodes counts a zone whose size cannot be read as having some.
func (t *Traffic) zonesWithNodes(pool *containerpb.NodePool) []string {
	sizes, known := t.pass.SizesOf(pool)
	maps.DeleteFunc(sizes, func(_ string, size int32) bool { return known && size == 0 })
	return slices.Sorted(maps.Keys(sizes))
}

// negPoll is how often the project's NEGs are listed while one is expected.
const negPoll = 2 * time.Second

// expectStatedNEGs looks again soon if a new zone has nodes or is named for a Service, and GKE has yet to make the NEG.
func (t *Traffic) expectStatedNEGs() {
	if !t.pass.Out.Following {
		return
	}
	served := t.servedZones()
	withNodes := t.zonesKnownToHaveNodes()
	for _, route := range t.stated {
		zones := served[route.Key()]
		if zones != nil && (beyond(route.Zones, zones) || beyond(withNodes, zones)) {
			t.pass.RetryIn(negPoll)
		}
	}
}
