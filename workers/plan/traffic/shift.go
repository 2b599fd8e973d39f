package traffic

import (
	"path"
	"slices"
	"time"

	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/workers/plan/autoneg"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/routing"
)

// AwaitTurn waits until the cluster may leave traffic: no sibling is out of it, and unless downtime is
// allowed, the siblings can carry the cluster's share.
func (t *Traffic) AwaitTurn(s *pass.Subject, allowDowntime bool) pass.Outcome {
	if outcome := s.AwaitClaims(t.BackendServices()...); outcome != pass.Done || allowDowntime {
		return outcome
	}
	if t.checkSiblings(s) != covered {
		t.poll()
		return pass.Waiting
	}
	return pass.Done
}

// BeginShift takes the cluster's turn to be out of traffic, and notes what its backends go back to.
func (t *Traffic) BeginShift(s *pass.Subject, allowDowntime bool) pass.Outcome {
	if t.memory.Shift != nil {
		return pass.Done
	}
	if s.AwaitResume() != pass.Done || t.AwaitTurn(s, allowDowntime) != pass.Done {
		return pass.Waiting
	}
	// With no traffic to hand over, there is nothing to step.
	shift := &record.Shift{Level: Empty}
	allKnown := true
	for _, backend := range t.memory.Backends {
		before, known := t.standing(s, backend)
		allKnown = allKnown && known
		shift.Before = append(shift.Before, before)
		if share(before) > 0 {
			shift.Level = Full
		}
	}
	if !allKnown {
		return pass.Waiting
	}
	t.memory.Shift = shift
	return t.claim(s)
}

// claim takes the claims that keep the cluster's siblings in traffic, all or none. They last as long
// as its shift.
func (t *Traffic) claim(s *pass.Subject) pass.Outcome {
	names := t.BackendServices()
	outcome := s.AwaitClaims(names...)
	if outcome == pass.Done {
		s.Cluster.Memory.Claims = append(s.Cluster.Memory.Claims, names...)
	}
	return outcome
}

// AssumeShift stands in for the drain of a cluster that was deleted from outside, so that the new one
// comes back like any other. Being out of traffic already, it does not wait for its turn.
func (t *Traffic) AssumeShift(s *pass.Subject) pass.Outcome {
	if t.memory.Shift != nil {
		return pass.Done
	}
	claims, ok := pass.Need[record.Claims](s, pass.AskClaims{})
	if !ok {
		return pass.Waiting
	}
	shift := &record.Shift{Level: Empty}
	for _, last := range s.Cluster.Resource.GetStatus().GetBackends() {
		if !last.GetAttached() || last.GetForeign() {
			continue
		}
		healthy := last.GetHealthyEndpoints()
		if last.GetHealthUnknown() {
			healthy = 1
		}
		route := routing.Route{Project: record.Project(s.Name), Service: last.GetService(), Port: last.GetPort(), BackendService: last.GetBackendService(), NEG: last.GetNeg()}
		shift.Before = append(shift.Before, record.BackendBefore{
			Backend:  route.Backend(last.GetZone()),
			Capacity: last.GetCapacity(),
			Weight:   float64(healthy),
		})
		if len(claims[route.BackendService]) == 0 {
			s.Cluster.Memory.Claims = append(s.Cluster.Memory.Claims, route.BackendService)
		}
	}
	t.memory.Shift = shift
	return pass.Done
}

// GuardShift is Done while the siblings can do without the cluster. If a backend service has no other
// cluster left, it takes the traffic back at once.
func (t *Traffic) GuardShift(s *pass.Subject) pass.Outcome {
	if t.crowded() && !t.resting() && !t.stepIsDue(s) {
		// Reading so many siblings takes longer than a step is held.
		t.poll()
		return s.KeepOpen()
	}
	cover := t.checkSiblings(s)
	if cover == covered {
		return pass.Done
	}
	if cover == coverNone && t.memory.Shift.Level != Full {
		t.setLevel(s, Full, "taking traffic back, as no other cluster can serve it")
	}
	return pass.Waiting
}

// resting reports whether a drain has ended, and nothing more is asked for.
func (t *Traffic) resting() bool {
	shift := t.memory.Shift
	return shift != nil && shift.Level == Empty && t.memory.Drained && !t.memory.Unmet && t.pass.Cluster.LiveRemoval() == nil
}

// stepIsDue reports whether the present level has been held for long enough.
func (t *Traffic) stepIsDue(s *pass.Subject) bool {
	settledAt := t.memory.Shift.SettledAt
	return !settledAt.IsZero() && !s.Now.Before(settledAt.Add(t.holdOnTheWayOut(s)))
}

// FollowBackends has a pass made as soon as anyone changes one of the cluster's backend services. When
// autoneg v2.0.1 removes a Service from one, it turns every other backend's capacity from 0 to 1.
func (t *Traffic) FollowBackends(s *pass.Subject) {
	for _, name := range t.BackendServices() {
		if service, _ := t.needBackendService(s, name); service != nil {
			pass.Put(&s.Out.Fingerprints, name, service.GetFingerprint())
		}
	}
}

// ShiftOut holds the backends at their level and, if it may, moves them towards a goal. It is Done when
// they are there, with their connections drained.
func (t *Traffic) ShiftOut(s *pass.Subject, goal int, mayStep bool) pass.Outcome {
	shift := t.memory.Shift
	shift.Level = min(shift.Level, goal)
	shift.Releasing = false
	if len(t.memory.Backends) == 0 {
		return pass.Done
	}
	if shift.Level == Detached && t.backInTraffic(s) {
		t.setLevel(s, Empty, "draining a backend that someone attached again")
	}
	if outcome := pass.All(t.claim(s), t.pauseAutoneg(s), t.writeLevel(s)); outcome != pass.Done {
		return outcome
	}
	if outcome := t.holdLevel(s, t.holdOnTheWayOut(s)); outcome != pass.Done || shift.Level == goal {
		return outcome
	}
	if !mayStep {
		t.poll()
		return s.NotDone()
	}
	if outcome := s.AwaitResume(); outcome != pass.Done {
		return outcome
	}
	return t.setLevel(s, shift.Level+1, "taking traffic away")
}

// backInTraffic reports whether a backend has capacity that Compute would let it give up.
func (t *Traffic) backInTraffic(s *pass.Subject) bool {
	for _, name := range t.BackendServices() {
		service, _ := t.needBackendService(s, name)
		var ours, theirs bool
		for _, backend := range service.GetBackends() {
			own := owns(t.backendsOn(name), backend)
			ours = ours || own && hasCapacity(backend)
			theirs = theirs || !own && hasCapacity(backend)
		}
		if ours && theirs {
			return true
		}
	}
	return false
}

// holdOnTheWayOut is how long the present level is held. Detaching a NEG does not wait for open
// connections, so Windlass has to, once the last step has taken effect.
func (t *Traffic) holdOnTheWayOut(s *pass.Subject) time.Duration {
	switch t.memory.Shift.Level {
	case Full, Detached:
		return 0
	case Empty:
		var seconds int32
		for _, name := range t.BackendServices() {
			service, _ := t.needBackendService(s, name)
			seconds = max(seconds, service.GetConnectionDraining().GetDrainingTimeoutSec())
		}
		return s.Settings.TrafficStep + time.Duration(seconds)*time.Second
	}
	return s.Settings.TrafficStep
}

// ShiftIn brings traffic back, then lets autoneg go. From then on the backends are no longer Windlass's
// to hold. Each step waits for awaitReady.
func (t *Traffic) ShiftIn(s *pass.Subject, awaitReady func() pass.Outcome) pass.Outcome {
	shift := t.memory.Shift
	outcome := pass.Done
	switch {
	case shift.Releasing:
	case len(shift.Before) == 0:
		outcome = awaitReady()
	default:
		outcome = t.stepIn(s, awaitReady)
	}
	if outcome != pass.Done {
		return outcome
	}
	shift.Releasing = true
	if outcome := autoneg.Resume(s); outcome != pass.Done {
		return outcome
	}
	t.memory.Shift = nil
	s.Event(reason.InTraffic, "the cluster has its full share of traffic")
	return s.Again()
}

// stepIn moves the backends towards their full capacity. It is Done when they have it.
func (t *Traffic) stepIn(s *pass.Subject, awaitReady func() pass.Outcome) pass.Outcome {
	shift := t.memory.Shift
	shift.Level = min(shift.Level, Empty)
	discovered := t.Discover(s)
	if shift.Level != Full {
		t.pauseAutoneg(s)
	}
	if outcome := pass.All(t.writeLevel(s), awaitReady()); outcome != pass.Done {
		return outcome
	}
	if shift.Level == Full || len(t.memory.Backends) == 0 {
		if s.Forced() {
			return pass.Done
		}
		return discovered
	}
	if shift.Level != Empty && t.holdLevel(s, s.Settings.TrafficStep) != pass.Done {
		return pass.Waiting
	}
	if outcome := s.AwaitResume(); outcome != pass.Done {
		return outcome
	}
	return t.setLevel(s, shift.Level-1, "bringing traffic back")
}

// AwaitServices waits until a new cluster has each Service that served before the shift, healthy and
// at full strength.
func (t *Traffic) AwaitServices(s *pass.Subject) pass.Outcome {
	var awaited []record.Backend
	for _, before := range t.memory.Shift.Before {
		if before.Weight > 0 {
			awaited = append(awaited, routing.Key(before.Backend))
		}
	}
	if len(awaited) == 0 {
		return pass.Done
	}
	var strengths map[record.Backend]Strength
	outcome := pass.Waiting
	if health, ok := t.Health(s); ok {
		strengths = health.strengths()
		if !health.Unknown() {
			outcome = pass.Done
		}
	}
	for _, backend := range slices.Compact(awaited) {
		if pods := strengths[backend]; pods.Serving == 0 || pods.Serving < pods.Desired {
			outcome = s.Wait(reason.AwaitingWorkloads, "waiting for Service %s port %d to be deployed to the new cluster at %s, and healthy on backend service %s (%d of %d pods are); "+
				"resume with force if it is not coming back", backend.Service, backend.Port, s.Observed.GetEndpoint(), path.Base(backend.BackendService), pods.Serving, pods.Desired)
		}
	}
	if outcome != pass.Done {
		t.poll()
	}
	return outcome
}

// StartOver readies the memory for a new cluster, whose backends come in at no capacity.
func (t *Traffic) StartOver() {
	if shift := t.memory.Shift; shift != nil {
		shift.Level = Empty
		shift.SettledAt = time.Time{}
		shift.Paused = nil
	}
	t.memory.Backends = nil
	t.memory.Others = nil
	t.memory.KubeUID = ""
}

// pauseAutoneg has nothing to wait for where the cluster cannot be read.
func (t *Traffic) pauseAutoneg(s *pass.Subject) pass.Outcome {
	if !t.Discovered() {
		return pass.Done
	}
	return autoneg.Pause(s)
}
