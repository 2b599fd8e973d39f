package workers

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/windlass/windlass/store"
	"github.com/windlass/windlass/workers/gke"
	"github.com/windlass/windlass/workers/google"
)

const (
	parallelChecks = 4
	// checkTurn is the longest that one project's drift check holds up another's.
	checkTurn = 2 * time.Second
)

// project is the work on one leased project.
type project struct {
	*Workers
	lease store.Lease
	cloud *cloud
	ctx   context.Context
	stop  context.CancelCauseFunc
	// passes counts the runners, which run waits for.
	passes sync.WaitGroup

	mu       sync.Mutex
	trusted  time.Time
	expiry   *time.Timer
	runners  map[string]*runner
	summary  map[string]clusterSummary
	checking map[string]bool
}

func (w *Workers) newProject(ctx context.Context, lease store.Lease, trusted time.Time) (*project, error) {
	cloud, err := w.cloud(lease.Project)
	if err != nil {
		return nil, err
	}
	p := &project{Workers: w, lease: lease, cloud: cloud, trusted: trusted, runners: map[string]*runner{}, summary: map[string]clusterSummary{}}
	p.ctx, p.stop = context.WithCancelCause(google.WithGuard(ctx, p.guard))
	p.expiry = time.AfterFunc(time.Until(trusted), func() { p.stop(errLeaseOver) })
	return p, nil
}

func (p *project) guard() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Now().After(p.trusted) {
		return errLeaseOver
	}
	return nil
}

// renew extends the lease, and reports whether it had held without a lapse.
func (p *project) renew(trusted time.Time) bool {
	if p.guard() != nil || p.ctx.Err() != nil {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trusted = trusted
	p.expiry.Reset(time.Until(trusted))
	return true
}

func (p *project) idle() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.runners) == 0 && p.checking == nil
}

// run checks the project for drift until the lease ends.
func (p *project) run() {
	// The first wait is random, so that projects which were taken together are not checked together.
	for wait := p.config.Resync/2 + rand.N(p.config.Resync/2+1); ; wait = p.config.Resync {
		if err := p.check(); err != nil && p.ctx.Err() == nil {
			p.config.Logger.Warn("cannot check a project", "project", p.lease.Project, "error", err)
			wait = min(wait, beatInterval)
		}
		if !sleep(p.ctx, wait) {
			break
		}
	}
	// Taking the lock lets any wake that saw the lease alive finish starting its runner.
	p.mu.Lock()
	p.expiry.Stop()
	p.mu.Unlock()
	p.passes.Wait()
}

// check gives every cluster a pass, from one reading of the database and of each list.
func (p *project) check() error {
	began := time.Now()
	p.mu.Lock()
	// What is read for a cluster that has a runner at any time from now on may be older than its work.
	p.checking = map[string]bool{}
	for name := range p.runners {
		p.checking[name] = true
	}
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		p.checking = nil
		p.mu.Unlock()
	}()
	endTurn := p.takeTurn()
	defer endTurn()

	stored, err := p.config.Store.LoadProject(p.ctx, p.lease.Project)
	if err != nil {
		return err
	}
	queries := make([]gke.Query, len(stored))
	for i, cluster := range stored {
		queries[i] = gke.QueryFor(cluster)
	}
	readAt := time.Now()
	readings := p.cloud.gke.ReadAll(p.ctx, queries)

	var first sync.WaitGroup
	p.mu.Lock()
	listed := make(map[string]clusterSummary, len(stored))
	for i, query := range queries {
		listed[query.Name] = p.summary[query.Name]
		if r := p.runners[query.Name]; r != nil {
			r.wake(recheck)
		} else if !p.checking[query.Name] && p.ctx.Err() == nil {
			first.Add(1)
			p.start(&runner{name: query.Name, stored: stored[i], reading: &readings[i], readAt: readAt, wokenAt: readAt, firstPass: first.Done})
		}
	}
	for name := range p.checking {
		listed[name] = p.summary[name]
	}
	p.summary = listed
	p.mu.Unlock()

	// The check is timed, and holds its turn, until each cluster has had its pass.
	p.passes.Go(func() {
		first.Wait()
		p.metrics.checkSeconds.Observe(time.Since(began).Seconds())
	})
	p.cloud.forgetOldReads()
	waitAtMost(p.ctx, &first, checkTurn)
	return nil
}

// takeTurn waits for one of the places among the drift checks. The place is given up by the function
// returned, or after checkTurn, so that a project whose API hangs delays no other.
func (p *project) takeTurn() (end func()) {
	select {
	case p.checks <- struct{}{}:
	case <-p.ctx.Done():
		return func() {}
	}
	free := sync.OnceFunc(func() { <-p.checks })
	timer := time.AfterFunc(checkTurn, free)
	return func() {
		timer.Stop()
		free()
	}
}

func waitAtMost(ctx context.Context, group *sync.WaitGroup, limit time.Duration) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		group.Wait()
		cancel()
	}()
	sleep(ctx, limit)
}

// wake gives a cluster a pass.
func (p *project) wake(cluster string, why cause) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r := p.runners[cluster]; r != nil {
		r.wake(why)
	} else if p.ctx.Err() == nil {
		p.start(&runner{name: cluster, wokenAt: time.Now()})
	}
}

func anyRunner(*runner) bool { return true }

// wakeAll gives a pass to each waiting cluster that matches.
func (p *project) wakeAll(matches func(*runner) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.runners {
		if matches(r) {
			r.wake(replan)
		}
	}
}

// start is called with the lock held.
func (p *project) start(r *runner) {
	r.project, r.woken = p, make(chan struct{}, 1)
	p.runners[r.name] = r
	if p.checking != nil {
		p.checking[r.name] = true
	}
	p.passes.Go(r.run)
}

// retire ends a runner, unless something has woken it meanwhile.
func (p *project) retire(r *runner) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r.causes.Load() != 0 && p.ctx.Err() == nil {
		return false
	}
	delete(p.runners, r.name)
	return true
}
