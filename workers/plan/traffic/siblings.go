package traffic

import (
	"cmp"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/workers/plan/pass"
)

const defaultRemainingPercent = 50

// LongestPoll bounds how long a shift goes without reading the load balancer.
const LongestPoll = 5 * time.Second

// cover says how well the other clusters could carry this one's traffic.
type cover int

const (
	covered cover = iota
	coverShort
	coverNone
)

func (t *Traffic) poll() {
	t.pass.RetryIn(min(LongestPoll, max(t.pass.Settings.TrafficStep, balancerPoll)))
}

// checkSiblings returns the worst cover among the backend services on which the cluster has, or had,
// traffic. One that cannot be read counts as short.
func (t *Traffic) checkSiblings(s *pass.Subject) cover {
	percent := cmp.Or(s.Cluster.Resource.GetMinRemainingCapacityPercent(), defaultRemainingPercent)
	cure := "undrain this one"
	if s.Cluster.LiveRemoval() != nil {
		cure = "repeat the request with allowDowntime"
	}
	worst := covered
	t.expectAll()
	for _, name := range t.BackendServices() {
		if t.crowded() && t.resting() && !t.inTurn(name) {
			continue
		}
		ours, theirs, known := t.healthyCapacity(s, name, percent)
		switch {
		case !known:
			worst = max(worst, coverShort)
		case ours == 0:
		case theirs == 0:
			worst = coverNone
			s.Block(reason.LastHealthyCluster, "no other healthy cluster serves backend service %s; add one, or %s", path.Base(name), cure)
		case !enough(ours, theirs, percent):
			worst = max(worst, coverShort)
			s.Block(reason.NotEnoughCapacity, "other clusters hold %.0f%% of the healthy capacity of backend service %s, and %d%% is required; "+
				"scale them up, or lower minRemainingCapacityPercent", math.Floor(theirs*100/(ours+theirs)), path.Base(name), percent)
		}
	}
	return worst
}

// healthyCapacity sums a backend service's healthy endpoints, weighed as the load balancer weighs
// them. It stops reading the others' once they are enough.
func (t *Traffic) healthyCapacity(s *pass.Subject, name string, percent int32) (ours, theirs float64, known bool) {
	service, known := t.needBackendService(s, name)
	if service == nil {
		return 0, 0, known
	}
	own := t.backendsOn(name)
	ours, known = t.ownCapacity(s, name)
	// Other kinds of backend have no endpoints to compare, and some have no health at all.
	siblings := slices.DeleteFunc(slices.Clone(service.GetBackends()), func(backend *computepb.Backend) bool {
		return owns(own, backend) || !hasCapacity(backend) || !isZonalNEG(pass.Path(backend.GetGroup()))
	})
	// As many backends as the cluster has are often enough, and then the rest are read together.
	first := min(len(own), len(siblings))
	for _, round := range [][]*computepb.Backend{siblings[:first], siblings[first:]} {
		for _, backend := range round {
			endpoints, ok := pass.Need[[]*computepb.HealthStatus](s, pass.AskHealth{BackendService: name, Group: pass.Path(backend.GetGroup())})
			theirs += weight(backend, countHealthy(endpoints)) * float64(capacity(backend))
			known = known && ok
		}
		if !known || enough(ours, theirs, percent) {
			break
		}
	}
	return ours, theirs, known
}

func enough(ours, theirs float64, percent int32) bool {
	return theirs*100 >= (ours+theirs)*float64(percent)
}

// ownCapacity counts the cluster's backends as they were before any drain, unless they carry more now.
// A crowded cluster's are not read again for that.
func (t *Traffic) ownCapacity(s *pass.Subject, name string) (float64, bool) {
	var before, now float64
	for _, backend := range t.beforeOn(name) {
		before += share(backend)
	}
	if before > 0 && t.crowded() {
		return before, true
	}
	known := true
	for _, backend := range t.backendsOn(name) {
		current, ok := t.standing(s, backend)
		now += share(current)
		known = known && ok
	}
	return max(now, before), known
}

func isZonalNEG(group string) bool {
	return strings.Contains(group, "/zones/") && path.Base(path.Dir(group)) == "networkEndpointGroups"
}

func share(backend record.BackendBefore) float64 { return backend.Weight * float64(backend.Capacity) }

// weight is the traffic that some of a backend's endpoints can take at capacity 1.
func weight(backend *computepb.Backend, endpoints int32) float64 {
	if whole := cmp.Or(backend.GetMaxRate(), backend.GetMaxConnections()); whole > 0 && endpoints > 0 {
		return float64(whole)
	}
	return float64(endpoints) * cmp.Or(float64(backend.GetMaxRatePerEndpoint()), float64(backend.GetMaxConnectionsPerEndpoint()), 1)
}

// standing reads one of the cluster's own backends. Where its health is not known, as after a wipe
// or before the first health check, it is taken to serve.
func (t *Traffic) standing(s *pass.Subject, backend record.Backend) (record.BackendBefore, bool) {
	now := record.BackendBefore{Backend: backend, Capacity: 1}
	service, ok := t.needBackendService(s, backend.BackendService)
	current := entry(service, backend.Group)
	if current == nil {
		if route := t.stated[backend]; route != nil {
			now.Capacity = capacity(route.Template)
			if service != nil && t.memory.Shift == nil {
				now.Weight = weight(route.Template, 1)
			}
		}
		return now, ok
	}
	endpoints, ok := pass.Need[[]*computepb.HealthStatus](s, healthOf(backend))
	var serving int32
	for _, endpoint := range endpoints {
		if isHealthy(endpoint) || healthState(endpoint) == "" {
			serving++
		}
	}
	now.Capacity = capacity(current)
	now.Weight = weight(current, serving)
	return now, ok
}
