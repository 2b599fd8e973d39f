package traffic

import (
	"math"
	"slices"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/routing"
	"github.com/windlass/windlass/workers/plan/words"
)

// A shift moves a cluster's backends through these levels, one at a time. Each pass writes the level
// that is in memory, and moves on only when the backend services have been seen to hold it for a while.
const (
	Full     = 0
	Empty    = 4
	Detached = Empty + 1
)

// leastCapacity is the lowest scaler above zero that Compute takes.
const leastCapacity = 0.1

func percentAt(level int) int { return max(0, 100-100*level/Empty) }

func (t *Traffic) beforeSpan(name string) (from, to int) {
	all := t.memory.Shift.Before
	return span(len(all), func(i int) string { return all[i].BackendService }, name)
}

func (t *Traffic) beforeOn(name string) []record.BackendBefore {
	if t.memory.Shift == nil {
		return nil
	}
	from, to := t.beforeSpan(name)
	return t.memory.Shift.Before[from:to]
}

// fullCapacity is what a backend has when it is not shifted. One that came during the shift is
// remembered as it was first seen.
func (t *Traffic) fullCapacity(backend record.Backend, unshifted *computepb.Backend) float32 {
	full := capacity(unshifted)
	found := false
	// A new cluster has new NEGs, and may have new zones.
	for _, before := range t.beforeOn(backend.BackendService) {
		if routing.Key(before.Backend) != routing.Key(backend) {
			continue
		}
		if pass.Zone(before.Group) == pass.Zone(backend.Group) {
			return before.Capacity
		}
		if !found || before.Capacity > full {
			full = before.Capacity
			found = true
		}
	}
	if shift := t.memory.Shift; shift != nil && !found {
		_, at := t.beforeSpan(backend.BackendService)
		shift.Before = slices.Insert(shift.Before, at, record.BackendBefore{Backend: backend, Capacity: full})
	}
	return full
}

// shifted returns a backend at the capacity that the shift under way gives it.
func (t *Traffic) shifted(backend record.Backend, unshifted *computepb.Backend) *computepb.Backend {
	shift := t.memory.Shift
	if shift == nil || unshifted == nil {
		return unshifted
	}
	scaler := t.fullCapacity(backend, unshifted)
	percent := percentAt(shift.Level)
	switch {
	case percent == 0:
		scaler = 0
	case percent < 100 && scaler > 0:
		scaler = max(leastCapacity, float32(math.Round(float64(scaler)*float64(percent))/100))
	}
	return atCapacity(unshifted, scaler)
}

// writeLevel is Done when the backends are at the level in memory. Any write begins the hold anew.
func (t *Traffic) writeLevel(s *pass.Subject) pass.Outcome {
	steps := len(s.Out.Steps)
	outcome := t.Sync(s)
	if len(s.Out.Steps) > steps {
		t.memory.Shift.SettledAt = time.Time{}
	}
	return outcome
}

func (t *Traffic) setLevel(s *pass.Subject, level int, why string) pass.Outcome {
	t.memory.Shift.Level = level
	t.memory.Shift.SettledAt = time.Time{}
	if level != Detached {
		s.Event(reason.ShiftTraffic, "%s: going to %d%% of the cluster's capacity", why, percentAt(level))
	}
	return s.Again()
}

// holdLevel waits until the backends have been at their level for long enough.
func (t *Traffic) holdLevel(s *pass.Subject, delay time.Duration) pass.Outcome {
	shift := t.memory.Shift
	if shift.SettledAt.IsZero() {
		shift.SettledAt = s.Now
	}
	until := shift.SettledAt.Add(delay)
	if !s.Now.Before(until) {
		return pass.Done
	}
	s.RetryAt(until)
	s.RetryIn(LongestPoll)
	return s.Wait(reason.TrafficStep, "holding at %d%% of the cluster's capacity until %s", percentAt(shift.Level), words.Time(until))
}
