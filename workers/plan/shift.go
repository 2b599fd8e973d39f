package plan

import (
	"cmp"
	"math"
	"path"
	"slices"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/store/record"
)

const (
	// shiftSteps is how many steps take a cluster from its full capacity to none.
	shiftSteps = 4
	// leastCapacity is the lowest scaler above zero that Compute takes.
	leastCapacity = 0.1

	defaultRemainingPercent = 50
	// siblingPoll is how often the other clusters' health is read while this one relies on them.
	siblingPoll = 5 * time.Second
)

// shifted returns a backend at the capacity that the shift under way gives it.
func (c *cluster) shifted(backend record.Backend, current *computepb.Backend) *computepb.Backend {
	shift := c.Memory.Traffic.Shift
	if shift == nil {
		return current
	}
	full, found := float32(1), false
	if b := c.stated[backend]; b != nil {
		full = capacity(b.template)
	}
	// A new cluster has new NEGs, and may have new zones.
	for _, before := range shift.Before {
		if sameBinding(before.Backend, backend) && (!found || Zone(before.Group) == Zone(backend.Group)) {
			full, found = before.Capacity, true
		}
	}
	scaled := proto.CloneOf(current)
	switch {
	case shift.Level == 0:
		scaled.CapacityScaler = &full
	case shift.Level == shiftSteps || full == 0:
		scaled.CapacityScaler = new(float32(0))
	default:
		hundredths := math.Round(float64(full) * float64(shiftSteps-shift.Level) / shiftSteps * 100)
		scaled.CapacityScaler = new(max(leastCapacity, float32(hundredths/100)))
	}
	return scaled
}

func sameBinding(a, b record.Backend) bool {
	return a.BackendService == b.BackendService && a.Service == b.Service && a.Port == b.Port
}

// cover says how well the other clusters could carry this one's traffic.
type cover int

const (
	covered cover = iota
	coverShort
	coverNone
)

// siblings checks every backend service on which the cluster has, or had, traffic.
func (c *cluster) siblings(cure string) (worst cover, ok bool) {
	percent := cmp.Or(c.Resource.GetMinRemainingCapacityPercent(), defaultRemainingPercent)
	for _, name := range c.backendServices() {
		ours, theirs, ok := c.healthyCapacity(name)
		switch {
		case !ok:
			return coverShort, false
		case ours == 0:
			continue
		case theirs == 0:
			worst = coverNone
			c.block("LAST_HEALTHY_CLUSTER", "no other healthy cluster serves backend service %s; add one%s", path.Base(name), cure)
		case theirs*100 < (ours+theirs)*float64(percent):
			worst = max(worst, coverShort)
			c.block("NOT_ENOUGH_CAPACITY", "other clusters hold %.0f%% of the healthy capacity of backend service %s, and %d%% is required; "+
				"scale them up, or lower minRemainingCapacityPercent", math.Floor(theirs*100/(ours+theirs)), path.Base(name), percent)
		default:
			continue
		}
		c.retryIn(min(siblingPoll, max(c.Settings.TrafficStep, balancerPoll)))
	}
	return worst, true
}

// healthyCapacity sums a backend service's healthy endpoints, weighed as the load balancer weighs
// them. The cluster's own are counted as they were before any drain.
func (c *cluster) healthyCapacity(name string) (ours, theirs float64, ok bool) {
	service, ok := c.backendService(name)
	own, shift := c.backendsOn(name), c.Memory.Traffic.Shift
	for _, backend := range service.GetBackends() {
		if shift != nil && owns(own, backend) || capacity(backend) == 0 {
			continue
		}
		weight, known := c.weight(name, backend)
		if ok = ok && known; owns(own, backend) {
			ours += weight
		} else {
			theirs += weight
		}
	}
	if shift != nil {
		for _, before := range shift.Before {
			if before.BackendService == name {
				ours += before.Weight
			}
		}
	}
	return ours, theirs, ok
}

func (c *cluster) weight(backendService string, backend *computepb.Backend) (float64, bool) {
	endpoints, ok := need[[]*computepb.HealthStatus](&c.subject, AskHealth{backendService, Path(backend.GetGroup())})
	each := cmp.Or(float64(backend.GetMaxRatePerEndpoint()), float64(backend.GetMaxConnectionsPerEndpoint()), 1)
	return float64(countHealthy(endpoints)) * each * float64(capacity(backend)), ok
}

// beginShift takes the claims that keep the cluster's siblings in traffic, if they can carry its share.
func (c *cluster) beginShift(allowDowntime bool) bool {
	if c.Memory.Traffic.Shift != nil {
		return true
	}
	if c.held() || !c.claimsFree(c.backendServices()...) {
		return false
	}
	if !allowDowntime {
		if cover, ok := c.siblings(c.downtimeCure()); !ok || cover != covered {
			return false
		}
	}
	shift := &record.Shift{}
	for _, backend := range c.Memory.Traffic.Backends {
		service, ok := c.backendService(backend.BackendService)
		if !ok {
			return false
		}
		before := record.BackendBefore{Backend: backend, Capacity: 1}
		if current := entry(service, backend.Group); current != nil {
			before.Capacity = capacity(current)
			if before.Weight, ok = c.weight(backend.BackendService, current); !ok {
				return false
			}
		}
		shift.Before = append(shift.Before, before)
	}
	// With no traffic to hand over, there is nothing to step.
	if !slices.ContainsFunc(shift.Before, func(b record.BackendBefore) bool { return b.Weight > 0 }) {
		shift.Level = shiftSteps
	}
	c.Memory.Traffic.Shift = shift
	return true
}

func (c *cluster) downtimeCure() string {
	if c.removal() != nil {
		return ", or repeat the request with allowDowntime"
	}
	return ", or undrain this one"
}

// shiftOut takes the cluster's traffic away, and reports whether it has none and its connections have drained.
func (c *cluster) shiftOut(allowDowntime bool) bool {
	if !c.beginShift(allowDowntime) {
		return false
	}
	shift := c.Memory.Traffic.Shift
	if shift.Releasing = false; len(c.Memory.Traffic.Backends) == 0 {
		return true
	}
	mayStep := true
	if !allowDowntime {
		cover, ok := c.siblings(c.downtimeCure())
		mayStep = ok && cover == covered
		if ok && cover == coverNone && shift.Level > 0 {
			c.setLevel(0, "taking traffic back, as no other cluster can serve it")
		}
	}
	if c.stated != nil && !c.pauseAutoneg() || !c.syncBackends(&c.subject, false) || !mayStep {
		return false
	}
	if shift.Level == shiftSteps {
		c.retryIn(max(siblingPoll, c.Settings.TrafficStep))
		return c.dwelt(max(c.Settings.TrafficStep, c.drainingTimeout()))
	}
	if (shift.Level == 0 || c.dwelt(c.Settings.TrafficStep)) && !c.held() {
		c.setLevel(shift.Level+1, "taking traffic away")
		c.syncBackends(&c.subject, false)
		c.again()
	}
	return false
}

func (c *cluster) setLevel(level int, why string) {
	shift := c.Memory.Traffic.Shift
	shift.Level, shift.SettledAt = level, time.Time{}
	c.event("SHIFT_TRAFFIC", "%s: going to %d%% of the cluster's capacity", why, 100-100*level/shiftSteps)
}

// dwelt reports whether the backends have been at their level for long enough.
func (c *cluster) dwelt(delay time.Duration) bool {
	shift := c.Memory.Traffic.Shift
	if shift.SettledAt.IsZero() {
		shift.SettledAt = c.Now
	}
	until := shift.SettledAt.Add(delay)
	if !c.Now.Before(until) {
		return true
	}
	c.wait("TRAFFIC_STEP", "holding at %d%% of the cluster's capacity until %s", 100-100*shift.Level/shiftSteps, stamp(until))
	c.retryAt(until)
	return false
}

// drainingTimeout is the longest that a backend service lets open connections run. Detaching a NEG
// does not wait for them, so Windlass has to.
func (c *cluster) drainingTimeout() (longest time.Duration) {
	for _, name := range c.backendServices() {
		service, _ := c.backendService(name)
		longest = max(longest, time.Duration(service.GetConnectionDraining().GetDrainingTimeoutSec())*time.Second)
	}
	return longest
}

// shiftIn brings traffic back. A new cluster first has to serve all that the old one served.
func (c *cluster) shiftIn() {
	shift := c.Memory.Traffic.Shift
	returning := c.Memory.Teardown != nil && c.Memory.Teardown.Phase == record.Returning
	if returning && shift.Level == shiftSteps {
		c.state = pb.State_AWAITING_WORKLOADS
	}
	if !c.survey(&c.subject) {
		return
	}
	// Once autoneg is being let go, the backends are no longer Windlass's to hold.
	if !shift.Releasing {
		settled := c.pauseAutoneg() && c.syncBackends(&c.subject, false)
		if returning && !c.live(c.Requests.Force) && !c.servesAgain() || !settled {
			return
		}
		if shift.Level > 0 {
			if (shift.Level == shiftSteps || c.dwelt(c.Settings.TrafficStep)) && !c.held() {
				c.setLevel(shift.Level-1, "bringing traffic back")
				c.syncBackends(&c.subject, false)
				c.again()
			}
			return
		}
	}
	if shift.Releasing = true; c.resumeAutoneg() {
		c.Memory.Traffic.Shift = nil
		c.syncBackends(&c.subject, false)
		c.event("IN_TRAFFIC", "the cluster has its full share of traffic")
	}
}

// servesAgain reports whether each Service that served before is healthy and at full strength.
func (c *cluster) servesAgain() bool {
	var awaited []record.Backend
	for _, before := range c.Memory.Traffic.Shift.Before {
		if before.Weight > 0 && !slices.ContainsFunc(awaited, func(b record.Backend) bool { return sameBinding(b, before.Backend) }) {
			awaited = append(awaited, before.Backend)
		}
	}
	if len(awaited) == 0 {
		return true
	}
	kube, ok := need[*Kube](&c.subject, AskKube{})
	if !ok {
		return false
	}
	w := c.workloads(kube)
	health, _ := c.health(w)
	owners := map[*binding]map[*workload]bool{}
	for pod, owner := range w.of {
		for _, b := range c.bindingIndex.of(pod) {
			if owners[b] == nil {
				owners[b] = map[*workload]bool{}
			}
			owners[b][owner] = true
		}
	}
	all := true
	for _, backend := range awaited {
		var serving, desired int32
		for b, behind := range owners {
			if sameBinding(b.backend(""), backend) {
				for owner := range behind {
					desired += owner.desired()
					serving += min(owner.desired(), countPods(owner.pods, health.serving))
				}
			}
		}
		if serving == 0 || serving < desired {
			all = false
			c.wait("AWAITING_WORKLOADS", "waiting for Service %s port %d to be deployed to the new cluster at %s, and healthy on backend service %s (%d of %d pods are); "+
				"resume with force if it is not coming back", backend.Service, backend.Port, c.observed.GetEndpoint(), path.Base(backend.BackendService), serving, desired)
			c.retryIn(time.Second)
		}
	}
	return all && !health.unknown
}
