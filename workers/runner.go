package workers

import (
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"github.com/windlass/windlass/store"
	"github.com/windlass/windlass/store/record"
	"github.com/windlass/windlass/workers/gke"
	"github.com/windlass/windlass/workers/plan"
)

// cause is why a runner was woken, which says what it has to read again.
type cause uint32

const (
	replan cause = 1 << iota
	reload
	reread
	// recheck is the drift check's wake. It reads the cloud again unless that was just done.
	recheck
)

const (
	// longestWait bounds any wait, and the age of a reading, whatever the planner expects to wake it.
	longestWait = 30 * time.Second
	// failedPassWait follows a pass that could not be made or saved.
	failedPassWait = time.Second
	// shortestGap, or a multiple of the last pass's planning, lies between passes for changes inside a
	// cluster, of which a drain makes thousands.
	shortestGap = 5 * time.Millisecond
)

// runner makes the passes of one cluster, for as long as it has work.
type runner struct {
	*project
	name       string
	woken      chan struct{}
	causes     atomic.Uint32
	wantsClaim atomic.Bool

	stored  *record.Cluster
	reading *plan.Cloud
	readAt  time.Time
	wokenAt time.Time
	results []plan.Result
	inside  inside
	repeats repeats
	// firstPass tells the drift check that started the runner that its pass is made.
	firstPass func()
}

func (r *runner) wake(why cause) {
	r.causes.Or(uint32(why))
	signal(r.woken)
}

func (r *runner) run() {
	r.inside = inside{cloud: r.cloud, changed: func() { r.wake(replan) }}
	defer r.inside.close()
	for {
		began := time.Now()
		decision, err := r.pass()
		if r.firstPass != nil {
			r.firstPass()
			r.firstPass = nil
		}
		wait, gap := time.Duration(0), time.Duration(0)
		switch {
		case r.ctx.Err() != nil || errors.Is(err, store.ErrLeaseLost):
			r.stop(errLeaseOver)
			r.cloud.gke.Await(r.name, nil, nil)
			r.retire(r)
			return
		case errors.Is(err, store.ErrStale), errors.Is(err, store.ErrClaimTaken):
			r.stored, gap = nil, shortestGap
			r.claims.Forget(everything)
		case errors.Is(err, store.ErrNotFound):
			r.stored, r.results, wait = nil, nil, forever
		case err != nil:
			// The pass may have been saved, so its results must not be recorded twice. This is a crash, in effect.
			r.stored, r.reading, r.results, gap = nil, nil, nil, failedPassWait
			r.config.Logger.Error("a pass failed", "cluster", r.name, "error", err)
		case len(decision.Steps) > 0:
			r.takeSteps(decision.Steps)
			wait = r.repeats.delay(r.results)
		default:
			wait = r.rest(decision)
			if decision.Watching {
				gap = min(max(shortestGap, 2*time.Since(began)), failedPassWait)
			}
		}
		if wait == forever {
			r.cloud.gke.Await(r.name, nil, nil)
			if r.retire(r) {
				return
			}
			wait = 0
		}
		r.pause(min(gap, max(wait, shortestGap)), wait)
	}
}

// forever is the wait of a cluster that has nothing to wait for.
const forever time.Duration = -1

func everything[K any](K, time.Time) bool { return true }

// rest sets up what wakes the runner, and returns how long it may sleep.
func (r *runner) rest(decision plan.Decision) time.Duration {
	r.wantsClaim.Store(decision.WantsClaim)
	r.cloud.gke.Await(r.name, decision.Operations, func() { r.wake(reread) })
	if !decision.Watching {
		r.inside.stopWatching()
	}
	switch {
	case slices.Contains(decision.Gone, r.name):
		r.stored = nil
		return forever
	case !decision.RetryAt.IsZero():
		return min(max(0, decision.RetryAt.Sub(r.config.Now())), longestWait)
	case decision.After.Resource.GetReconciling() || decision.Watching || len(decision.Operations) > 0:
		return longestWait
	}
	return forever
}

// pause sleeps for gap, and then until woken or until wait has passed in all.
func (r *runner) pause(gap, wait time.Duration) {
	timer := time.NewTimer(wait)
	defer timer.Stop()
	if gap > 0 {
		sleep(r.ctx, gap)
	}
	select {
	case <-r.woken:
	case <-timer.C:
	case <-r.ctx.Done():
	}
	r.wokenAt = time.Now()
}

// pass plans, and saves the decision. Its steps are left to the caller.
func (r *runner) pass() (decision plan.Decision, err error) {
	defer func() {
		// One cluster's odd data must not take down the work on all the others.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
		r.metrics.countPass(err)
	}()
	if err := r.refresh(); err != nil {
		return decision, err
	}
	input := plan.Input{Settings: r.settings(), Fleet: r.fleet.Load(), Record: r.stored, Cloud: *r.reading, Results: r.results}
	err = r.consult(r.ctx, &r.inside, &input, r.wokenAt, func() []plan.Question {
		decision = plan.Next(input)
		return decision.Questions
	})
	if err != nil {
		return decision, err
	}
	before := r.stored
	wasDue := before.Due
	if err := r.config.Store.Commit(r.ctx, r.lease, before, decision.Pass); err != nil {
		return decision, err
	}
	r.stored, r.results = decision.After, nil
	r.record(before, decision, wasDue)
	return decision, nil
}

// refresh reads again whatever the reasons for waking have outdated.
func (r *runner) refresh() error {
	select {
	case <-r.woken:
	default:
	}
	why := cause(r.causes.Swap(0))
	if r.stored == nil || why&reload != 0 {
		stored, err := r.config.Store.Load(r.ctx, r.name)
		if err != nil {
			return err
		}
		if r.stored == nil || stored.Generation != r.stored.Generation || stored.Resource.GetUid() != r.stored.Resource.GetUid() {
			// An operation ends on a reading from after its write.
			why |= reread
			r.repeats = nil
		}
		r.stored = stored
	}
	age := time.Since(r.readAt)
	failed := r.reading != nil && r.firstPass == nil && (r.reading.Err != nil || r.reading.SizesErr != nil && age > failedPassWait)
	if r.reading == nil || failed || why&reread != 0 || age > longestWait || age > r.config.Resync/2 && why&recheck != 0 || r.unsettled() && age > failedPassWait {
		query := gke.QueryFor(r.stored)
		for _, result := range r.results {
			if result.Operation != nil {
				query.Operations = append(query.Operations, result.Operation.GetName())
			}
		}
		r.readAt = time.Now()
		r.reading = new(r.cloud.gke.Read(r.ctx, query))
	}
	return r.ctx.Err()
}

// unsettled reports whether the cloud is changing with no operation to wait on.
func (r *runner) unsettled() bool {
	if slices.ContainsFunc(r.reading.Operations, func(o *containerpb.Operation) bool { return o.GetStatus() != containerpb.Operation_DONE }) {
		return false
	}
	cluster := r.reading.Cluster
	changing := cluster.GetStatus() == containerpb.Cluster_PROVISIONING || cluster.GetStatus() == containerpb.Cluster_STOPPING || r.stored.Memory.Doubt != nil
	for _, pool := range cluster.GetNodePools() {
		changing = changing || pool.GetStatus() != containerpb.NodePool_RUNNING
	}
	return changing || slices.ContainsFunc(r.stored.Pools, func(pool *record.Pool) bool { return pool.Memory.Doubt != nil })
}

// record tells the log, the metrics and the other runners of a saved pass.
func (r *runner) record(before *record.Cluster, decision plan.Decision, wasDue bool) {
	for _, event := range decision.Events {
		r.config.Logger.Info(event.GetMessage(), "resource", event.GetResource(), "reason", event.GetReason())
	}
	if wasDue {
		r.metrics.observeLag(before, r.config.Now())
	}
	summary := summarize(decision)
	r.mu.Lock()
	r.summary[r.name] = summary
	r.mu.Unlock()

	held := decision.After.Memory.Claims
	if slices.Equal(before.Memory.Claims, held) {
		return
	}
	r.claims.Forget(everything)
	if slices.ContainsFunc(before.Memory.Claims, func(claim string) bool { return !slices.Contains(held, claim) }) {
		for _, p := range r.heldProjects() {
			p.wakeAll(func(other *runner) bool { return other.wantsClaim.Load() })
		}
	}
}
