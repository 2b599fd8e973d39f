package traffic

import (
	"cmp"
	"slices"
	"sort"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/spec"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/routing"
)

// Register attaches the backends that are missing. It is the everyday work on a cluster that is in traffic.
func (t *Traffic) Register(s *pass.Subject) {
	// Other work comes first, but a long wait must not leave a wiped backend off.
	busy := len(s.Out.Steps) > 0 || len(s.Out.Operations) > 0 && len(t.memory.Backends) == 0
	if !s.Out.Watching && (busy || !t.mayHaveNEGs(s)) {
		return
	}
	t.narrow()
	if t.followNewZones(s) != pass.Done {
		return
	}
	t.Discover(s)
	t.Sync(s)
	t.expectStatedNEGs()
}

// mayHaveNEGs saves connecting to every idle cluster: one list shows which of them have NEGs.
func (t *Traffic) mayHaveNEGs(s *pass.Subject) bool {
	if t.backendCount() > 0 {
		return true
	}
	negs, _ := pass.Need[map[string]pass.NEG](s, pass.AskNEGs{})
	for _, neg := range negs {
		if neg.KubeUID != "" && (t.memory.KubeUID == "" || neg.KubeUID == t.memory.KubeUID) {
			return true
		}
	}
	return false
}

// Discover adds the backends that the cluster's Services state to those in memory.
func (t *Traffic) Discover(s *pass.Subject) pass.Outcome {
	routes, ok := t.Routes(s)
	if !ok {
		return pass.Waiting
	}
	t.stated = map[record.Backend]*routing.Route{}
	t.faulty = map[string]bool{}
	outcome := pass.Done
	t.expectAll()
	unlisted := t.unlistedZones()
	var candidates []record.Backend
	for _, route := range routes.All {
		if route.Foreign {
			continue
		}
		if route.Fault != "" {
			t.faulty[route.Service] = true
			s.Warn(reason.BadAnnotation, "%s", route.Fault)
		}
		if route.NEG == "" {
			continue
		}
		for _, zone := range slices.Concat(route.Zones, unlisted) {
			backend := route.Backend(zone)
			t.stated[backend] = route
			candidates = append(candidates, backend)
		}
		if !t.inScope(route.BackendService) {
			continue
		}
		attached, ok := t.needAttached(s, route)
		if !ok {
			outcome = pass.Waiting
		}
		candidates = append(candidates, attached...)
	}
	return pass.All(outcome, t.remember(s, candidates))
}

// Discovered reports whether this pass has read the cluster's Services for its backends.
func (t *Traffic) Discovered() bool { return t.stated != nil }

// needAttached returns a route's NEGs on its backend service. A zone that has lost its nodes keeps its
// NEG, and autoneg keeps that attached, though GKE's annotation no longer lists the zone.
func (t *Traffic) needAttached(s *pass.Subject, route *routing.Route) ([]record.Backend, bool) {
	if route.NEG == "" {
		return nil, true
	}
	service, ok := t.needBackendService(s, route.BackendService)
	region := spec.Region(record.Location(s.Name))
	var found []record.Backend
	for _, backend := range service.GetBackends() {
		group := pass.Path(backend.GetGroup())
		zone := pass.Zone(group)
		if group == route.Group(zone) && spec.Region(zone) == region {
			found = append(found, route.Backend(zone))
		}
	}
	return found, ok
}

// remember keeps the candidates whose NEG is the cluster's own. An annotation can come before the
// NEG, and anyone can write one that names another cluster's.
func (t *Traffic) remember(s *pass.Subject, candidates []record.Backend) pass.Outcome {
	known := map[pass.AskHealth]int{}
	for at, backend := range t.memory.Backends {
		known[healthOf(backend)] = at
	}
	for _, backend := range candidates {
		if at, found := known[healthOf(backend)]; found {
			// A NEG with a custom name can pass from one Service to another.
			t.memory.Backends[at] = backend
			continue
		}
		negs, ok := pass.Need[map[string]pass.NEG](s, pass.AskNEGs{})
		if !ok {
			return pass.Waiting
		}
		if neg, exists := negs[backend.Group]; exists && neg.KubeUID == t.memory.KubeUID {
			known[healthOf(backend)] = len(t.memory.Backends)
			t.memory.Backends = append(t.memory.Backends, backend)
			t.consulted[backend.BackendService] = true
		}
	}
	slices.SortFunc(t.memory.Backends, compareBackends)
	return pass.Done
}

func compareBackends(a, b record.Backend) int {
	return cmp.Or(cmp.Compare(a.BackendService, b.BackendService), cmp.Compare(a.Group, b.Group))
}

// BackendServices returns those that the cluster has backends on, in order.
func (t *Traffic) BackendServices() []string {
	var names []string
	for _, backend := range t.memory.Backends {
		names = append(names, backend.BackendService)
	}
	return slices.Compact(names)
}

// span finds one backend service's part of a list that is sorted by backend service. Compute keeps
// that part short, at 50 backends.
func span(length int, nameAt func(int) string, name string) (from, to int) {
	from = sort.Search(length, func(i int) bool { return nameAt(i) >= name })
	to = sort.Search(length, func(i int) bool { return nameAt(i) > name })
	return from, to
}

func (t *Traffic) backendsOn(name string) []record.Backend {
	all := t.memory.Backends
	from, to := span(len(all), func(i int) string { return all[i].BackendService }, name)
	return all[from:to]
}

func owns(own []record.Backend, backend *computepb.Backend) bool {
	return slices.ContainsFunc(own, func(b record.Backend) bool { return b.Group == pass.Path(backend.GetGroup()) })
}
