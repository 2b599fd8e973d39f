package workers

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"github.com/windlass/windlass/hooks/remote"
	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/store"
	"github.com/windlass/windlass/workers/gke"
	"github.com/windlass/windlass/workers/plan/pass"
)

// cause is why a runner was woken, which says what it has to read again.
type cause uint32

const (
	replan cause = 1 << iota
	reload
	reread
)

const (
	// longestWait bounds any wait, and the age of a reading, whatever the planner expects to wake it.
	longestWait = 30 * time.Second
	// unsettledAge is how long a reading holds while the cloud changes with no operation to wait on.
	unsettledAge = time.Second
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
	dormant    atomic.Bool
	pulse      pulse
	// notices counts those of writes to the cluster.
	notices atomic.Int64
	// driftCheck is the number of one that has yet to have its pass, or 0.
	driftCheck atomic.Uint64

	// stored and reading are nil when they have to be read.
	stored  *record.Cluster
	reading *pass.Cloud
	readAt  time.Time
	// readOf names the GKE clusters that the reading is of, which change in a replacement.
	readOf  [2]string
	wokenAt time.Time
	// planning is how long the last pass took to decide.
	planning time.Duration
	results  []pass.Result
	// brakes are those of the last saved pass.
	brakes  *brakes
	tickets tickets
	inside  inside
	repeats repeats
	gates   *remote.Asker
	// setbacks counts the passes in a row that were not saved, or could not read the cloud.
	setbacks int
	// overtaken counts the passes in a row that a write overtook.
	overtaken int
	// check is the drift check that started the runner, until the first pass is made.
	check *check
}

// rest is the time between two passes.
type rest struct {
	// least is cut short only by a caller's write, and most by anything that wakes the runner.
	least, most time.Duration
	// idle means that there is nothing to wait for.
	idle bool
	// dormant means that there is no work, but a watch to keep.
	dormant bool
	// fingerprints are those of the backend services whose change ends the rest.
	fingerprints map[string]string
}

func (r *runner) wake(why cause) {
	r.causes.Or(uint32(why))
	signal(r.woken)
}

func (r *runner) run() {
	r.inside = inside{cloud: r.cloud, changed: func() { r.wake(replan) }, progress: r.pulse.progress}
	r.gates = remote.NewAsker(r.config.Store.Hooks(), func() { r.wake(replan) })
	defer r.gates.Close()
	r.tickets = tickets{}
	defer r.tickets.keep(nil)
	defer r.pulse.idle()
	defer r.inside.close()
	defer r.cloud.gke.Await(r, r.name, nil, nil)
	for {
		r.pulse.progress()
		next := r.work()
		if (next.idle || r.ctx.Err() != nil) && r.retire(r) {
			return
		}
		r.dormant.Store(next.dormant)
		r.pulse.idle()
		stopFollowing := r.followBackends(next.fingerprints)
		r.letWritesGather()
		r.pause(next)
		stopFollowing()
		r.dormant.Store(false)
	}
}

// work makes a pass, and takes its steps.
func (r *runner) work() rest {
	decision, err := r.pass()
	r.metrics.countPass(err)
	if r.check != nil {
		r.check.passes.Done()
		r.check = nil
	}
	if err != nil {
		return r.recoverFrom(err)
	}
	if r.reading.Err != nil {
		next := r.await(decision)
		r.reading = nil
		next.most = max(next.most, r.backOff(time.Second/2))
		return next
	}
	r.setbacks = 0
	if len(decision.Steps) > 0 {
		r.takeSteps(decision.Steps)
		return rest{least: r.repeats.delay(r.results)}
	}
	next := r.await(decision)
	next.fingerprints = decision.Fingerprints
	if decision.Watching || decision.WatchingSecond {
		next.least = min(max(shortestGap, 2*r.planning), time.Second, max(next.most, shortestGap))
	}
	return next
}

func (r *runner) recoverFrom(err error) rest {
	r.stored = nil
	r.overtaken = 0
	switch {
	case errors.Is(err, store.ErrNotFound):
		r.results = nil
		return rest{idle: true}
	case errors.Is(err, store.ErrStale), errors.Is(err, store.ErrClaimTaken):
		r.claims.Forget(everything)
		// A write does not cut this short, or a stream of them would keep the runner reading the cloud.
		sleep(r.ctx, min(r.backOff(shortestGap), longestGathering))
		return rest{}
	case r.ctx.Err() != nil || errors.Is(err, store.ErrLeaseLost) || errors.Is(err, store.ErrUnavailable):
		// A commit that went unanswered may yet arrive, and only a new epoch keeps it out.
		r.stop(err)
		return rest{}
	}
	r.config.Logger.Error("a pass failed", "cluster", r.name, "error", err)
	// The beat wakes a due cluster every second, so this wait is one that nothing cuts short.
	r.results = nil
	sleep(r.ctx, r.backOff(time.Second))
	return rest{}
}

// backOff doubles with each setback, and spreads out the clusters that failed together.
func (r *runner) backOff(first time.Duration) time.Duration {
	delay := min(first<<min(r.setbacks, 20), longestWait)
	r.setbacks++
	return delay/2 + r.jitter(r.name, delay/2)
}

func everything[K any](K, time.Time) bool { return true }

// await sets up what wakes the runner.
func (r *runner) await(decision pass.Decision) rest {
	r.wantsClaim.Store(decision.WantsClaim)
	r.cloud.gke.Await(r, decision.After.GKEName(), decision.Operations, func() { r.wake(reread) })
	r.inside.keepWatches(decision)
	switch {
	case slices.Contains(decision.Gone, r.name):
		r.stored = nil
	case !decision.RetryAt.IsZero():
		return rest{most: min(decision.RetryAt.Sub(r.config.Now()), longestWait)}
	case decision.After.Resource.GetReconciling() || decision.Watching || len(decision.Operations)+len(decision.Queued) > 0 || r.gates.Busy():
		return rest{most: longestWait}
	case decision.Following || len(decision.Fingerprints) > 0:
		// The drift check comes sooner.
		return rest{most: 2 * r.config.Resync, dormant: true}
	}
	return rest{idle: true}
}

func (r *runner) pause(next rest) {
	began := time.Now()
	for r.ctx.Err() == nil {
		why := cause(r.causes.Load())
		limit := max(next.least, next.most)
		if why != 0 {
			limit = next.least
		}
		limit -= time.Since(began)
		if limit <= 0 || why&reload != 0 {
			break
		}
		select {
		case <-r.woken:
		case <-time.After(limit):
		case <-r.ctx.Done():
		}
	}
	r.wokenAt = time.Now()
}

// refresh reads again whatever is missing, or outdated by the reasons for waking.
func (r *runner) refresh() error {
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
	if names := [2]string{r.stored.GKEName(), r.stored.SecondName()}; names != r.readOf {
		r.readOf = names
		r.reading = nil
	}
	query := gke.QueryFor(r.stored)
	query.AddStarted(r.results)
	switch {
	case !record.OnGKE(r.stored.Resource):
		r.reading = &pass.Cloud{}
	case r.check != nil && why&reread == 0:
		r.readAt = r.wokenAt
		r.reading = new(r.check.listing.Reading(r.ctx, query))
	case r.reading == nil || why&reread != 0 || time.Since(r.readAt) >= r.readingLife():
		r.readAt = time.Now()
		r.reading = new(r.cloud.gke.Read(r.ctx, query))
	}
	return r.ctx.Err()
}

func (r *runner) readingLife() time.Duration {
	second := r.stored.SecondView()
	if unsettled(*r.reading, r.stored) || second != nil && unsettled(secondIn(*r.reading), second) {
		return unsettledAge
	}
	return longestWait
}

func unsettled(reading pass.Cloud, stored *record.Cluster) bool {
	running := func(o *containerpb.Operation) bool { return o.GetStatus() != containerpb.Operation_DONE }
	return reading.Err != nil || reading.SizesErr != nil || changing(reading.Cluster, stored) && !slices.ContainsFunc(reading.Operations, running)
}

// changing reports whether the cluster or a pool is on its way somewhere, or a lost call may yet land.
func changing(cluster *containerpb.Cluster, stored *record.Cluster) bool {
	status := cluster.GetStatus()
	return status == containerpb.Cluster_PROVISIONING || status == containerpb.Cluster_STOPPING || stored.Memory.Doubt != nil ||
		slices.ContainsFunc(cluster.GetNodePools(), func(p *containerpb.NodePool) bool { return p.GetStatus() != containerpb.NodePool_RUNNING }) ||
		slices.ContainsFunc(stored.Pools, func(p *record.Pool) bool { return p.Memory.Doubt != nil })
}

// record tells the log, the metrics and the other runners of a saved pass.
func (r *runner) record(before *record.Cluster, decision pass.Decision, wasDue bool) {
	for _, event := range decision.Events {
		r.config.Logger.Info(event.GetMessage(), "resource", event.GetResource(), "reason", event.GetReason())
	}
	if wasDue {
		r.metrics.observeLag(before, r.config.Now())
	}
	for _, other := range decision.Wake {
		r.project.wake(other)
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
