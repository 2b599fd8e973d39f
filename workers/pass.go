package workers

import (
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/windlass/windlass/attention"
	"github.com/windlass/windlass/store"
	"github.com/windlass/windlass/workers/plan/pass"
)

const (
	// mostTries bounds how often a pass is decided again on what it has already read.
	mostTries = 6
	// longestGathering leaves time for a rollback to be acted on within a second.
	longestGathering = 500 * time.Millisecond
)

// pass plans, and saves the decision. Its steps are left to the caller.
//
// Reading the cloud takes seconds, and deciding takes milliseconds. So a pass that a write overtakes
// decides again on the same reading. If it read again, a caller who writes every second would overtake
// every pass.
func (r *runner) pass() (pass.Decision, error) {
	if err := r.refresh(); err != nil {
		return pass.Decision{}, err
	}
	input := pass.Input{Settings: r.settings(), Cloud: *r.reading, Results: r.results, DriftCheck: r.driftCheck.Swap(0)}
	read := r.stored.Generation
	for try := 1; ; try++ {
		decision, err := r.decide(&input)
		if err != nil {
			return decision, err
		}
		err = r.save(input, decision)
		if try == 1 {
			r.countOvertaking(errors.Is(err, store.ErrStale))
		}
		if !errors.Is(err, store.ErrStale) || try == mostTries {
			return decision, err
		}
		r.metrics.countPass(err)
		input.ReadAt = read
		if err := r.catchUp(); err != nil {
			return decision, err
		}
	}
}

func (r *runner) countOvertaking(overtaken bool) {
	if overtaken {
		r.overtaken++
	} else {
		r.overtaken = 0
	}
}

// letWritesGather rests after a pass that a write overtook, and for longer as that goes on. Each pass reads
// the cloud, so without this a stream of writes would use up the project's quota.
func (r *runner) letWritesGather() {
	if r.overtaken > 0 {
		sleep(r.ctx, min(shortestGap<<min(r.overtaken, 10), longestGathering))
	}
}

// catchUp takes in the write that overtook a pass.
func (r *runner) catchUp() error {
	latest, err := r.config.Store.Load(r.ctx, r.name)
	if err != nil {
		return err
	}
	if latest.Resource.GetUid() != r.stored.Resource.GetUid() {
		return store.ErrStale
	}
	r.stored = latest
	r.repeats = nil
	// An operation ends on a reading from after its write, which the next pass has to make.
	r.wake(reread)
	return nil
}

// decide leaves the answers that it gathered in input.
func (r *runner) decide(input *pass.Input) (pass.Decision, error) {
	input.Fleet = r.fleet.Load()
	input.Gates = r.gates.Keeper()
	input.Record = r.stored
	input.Queue.Resources = r.tickets.waiting()
	began := time.Now()
	decision, err := r.plan(input)
	r.planning = time.Since(began)
	if err == nil || r.ctx.Err() != nil {
		return decision, err
	}
	// The planner's own fault is shown like one of the cloud's, so that no write hangs unexplained.
	r.config.Logger.Error("cannot plan", "cluster", r.name, "error", err)
	r.reading = &pass.Cloud{Err: &pass.Failure{Kind: pass.Internal, Code: codes.Internal, Message: "Windlass failed on what it read; its log has the cause"}}
	input.Cloud = *r.reading
	input.Facts = nil
	return r.plan(input)
}

// plan asks the planner until every call that it wants has either its turn or a place in the queue.
func (r *runner) plan(input *pass.Input) (decision pass.Decision, err error) {
	defer func() {
		// One cluster's odd data must not take down the work on all the others.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	planner, err := r.plannerOf(r.stored)
	if err != nil {
		return decision, err
	}
	for {
		input.Queue.Behind = r.cloud.gke.Writes.Longest()
		err = r.consult(r.ctx, &r.inside, input, r.wokenAt, func() []pass.Question {
			decision = planner.Next(*input)
			return decision.Questions
		})
		if err != nil {
			return decision, err
		}
		r.inside.remember(input.Facts, decision.Consulted)
		waiting := r.queue(decision)
		if len(waiting) == 0 {
			return decision, nil
		}
		input.Queue.Resources = append(input.Queue.Resources, waiting...)
	}
}

// save commits a decision, and sets the brakes for its steps.
func (r *runner) save(input pass.Input, decision pass.Decision) error {
	before := r.stored
	wasDue := before.Due
	notices := r.notices.Load()
	visits := input.Gates.Settle(&decision.Pass, decision.Visits, r.config.Now())
	attention.Update(&decision.Pass, r.config.Now())
	if err := r.config.Store.Commit(r.ctx, r.lease, before, decision.Pass); err != nil {
		return err
	}
	r.gates.Follow(r.ctx, visits)
	r.stored = decision.After
	r.results = nil
	r.tickets.keep(decision.Queued)
	r.brakes = &brakes{runner: r, planned: r.stored, plannedFleet: input.Fleet}
	r.brakes.cluster.set(r.stored, notices)
	r.record(before, decision, wasDue)
	return nil
}
