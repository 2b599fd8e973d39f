package workers

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"

	"github.com/windlass/windlass/store"
	"github.com/windlass/windlass/workers/google"
)

// project is the work on one project, under one lease. Once stopped, it never starts again.
type project struct {
	*Workers
	lease   store.Lease
	cloud   *cloud
	ctx     context.Context
	stop    context.CancelCauseFunc
	trusted atomic.Pointer[time.Time]
	expiry  *time.Timer
	running sync.WaitGroup
	// checkPulse is the drift check's.
	checkPulse pulse

	mu       sync.Mutex
	runners  map[string]*runner
	summary  map[string]clusterSummary
	checking *check
	// driftChecks counts those that were made.
	driftChecks uint64
}

func (w *Workers) newProject(ctx context.Context, lease store.Lease, trusted time.Time) (*project, error) {
	cloud, err := w.cloud(lease.Project)
	if err != nil {
		return nil, err
	}
	p := &project{Workers: w, lease: lease, cloud: cloud, runners: map[string]*runner{}, summary: map[string]clusterSummary{}}
	p.trusted.Store(&trusted)
	// Without a logger of its own, client-go writes each cancelled request to standard error.
	ctx = logr.NewContext(ctx, logr.Discard())
	p.ctx, p.stop = context.WithCancelCause(google.WithGuard(ctx, p.guard))
	p.expiry = time.AfterFunc(time.Until(trusted), func() { p.stop(errLeaseOver) })
	return p, nil
}

// guard refuses once the lease may be over. It asks the wall clock too, as the monotonic one stands
// still while a machine is suspended.
func (p *project) guard() error {
	if now, trusted := time.Now(), *p.trusted.Load(); p.ctx.Err() != nil || now.After(trusted) || now.Round(0).After(trusted) {
		return errLeaseOver
	}
	return nil
}

// renew extends the lease, and reports whether it had held without a lapse.
func (p *project) renew(trusted time.Time) bool {
	if p.guard() != nil {
		return false
	}
	p.trusted.Store(&trusted)
	p.expiry.Reset(time.Until(trusted))
	return true
}

// stopIfIdle stops a project that has no work, and reports whether it did.
func (p *project) stopIfIdle() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := p.checking == nil
	for _, r := range p.runners {
		idle = idle && r.dormant.Load()
	}
	if idle {
		p.stop(errLeaseOver)
	}
	return idle
}

// run checks the project for drift until the lease ends.
func (p *project) run() {
	// The first wait varies, so that projects which were taken together are not checked together.
	for wait := p.config.Resync - p.jitter(p.lease.Project, p.config.Resync/2); p.ctx.Err() == nil; wait = p.config.Resync {
		if err := p.checkForDrift(); err != nil && p.ctx.Err() == nil {
			p.config.Logger.Warn("cannot check a project", "project", p.lease.Project, "error", err)
			wait = min(wait, beatInterval)
		}
		sleep(p.ctx, wait)
	}
	// Taking the lock lets any wake that saw the lease alive finish starting its runner.
	p.mu.Lock()
	p.expiry.Stop()
	p.mu.Unlock()
	p.running.Wait()
}

// wake gives a cluster a pass over its latest record.
func (p *project) wake(cluster string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r := p.runners[cluster]; r != nil {
		r.notices.Add(1)
		r.wake(reload)
	} else if p.ctx.Err() == nil {
		p.start(&runner{name: cluster, wokenAt: time.Now()})
	}
}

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
	r.project = p
	r.woken = make(chan struct{}, 1)
	p.runners[r.name] = r
	if p.checking != nil {
		p.checking.outdated[r.name] = true
	}
	p.running.Go(r.run)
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
