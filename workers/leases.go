package workers

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/store"
)

const (
	beatInterval = time.Second
	beatTimeout  = 3 * time.Second
	// leaseTerm is what the database grants. The holder trusts it for leaseTrust, counted from before
	// it asked, so it has stopped calling the cloud before anyone else can start.
	leaseTerm  = 7 * time.Second
	leaseTrust = 6 * time.Second
)

var errLeaseOver = errors.New("the project's lease is over")

// written is told of every accepted write, by any replica.
func (w *Workers) written(cluster string) {
	if cluster == "" {
		w.fleetNotices.Add(1)
	}
	name := record.Project(cluster)
	w.mu.Lock()
	p := w.projects[name]
	known := w.elsewhere[name]
	if p == nil {
		w.elsewhere[name] = true
	}
	w.mu.Unlock()
	switch {
	case p != nil:
		p.wake(cluster)
	case !known || cluster == "":
		// It may be a new project, which nobody holds.
		signal(w.beatNow)
	}
}

func (w *Workers) keepLeases(ctx context.Context, running *sync.WaitGroup) {
	ticker := time.NewTicker(beatInterval)
	defer ticker.Stop()
	for failing := false; ctx.Err() == nil; {
		w.beatPulse.progress()
		for _, p := range w.projects {
			p.giveUpIfStuck()
		}
		err := w.beat(ctx, running)
		if err != nil && !failing && ctx.Err() == nil {
			w.config.Logger.Error("cannot reach the database; work stops until it is back", "error", err)
		}
		failing = err != nil
		select {
		case <-ticker.C:
			w.mu.Lock()
			clear(w.elsewhere)
			w.mu.Unlock()
		case <-w.beatNow:
		case <-ctx.Done():
		}
	}
}

// beat renews the leases, and starts and stops projects to match.
func (w *Workers) beat(ctx context.Context, running *sync.WaitGroup) error {
	asked := time.Now()
	query, cancel := context.WithTimeout(ctx, beatTimeout)
	defer cancel()
	beat, err := w.config.Store.Heartbeat(query, w.replica, leaseTerm)
	if err != nil {
		return err
	}
	w.metrics.lastBeat.Store(&asked)
	w.setFleet(beat.Fleet)
	taken, release := w.matchLeases(ctx, beat, asked.Add(leaseTrust))
	for _, p := range taken {
		running.Go(p.run)
	}
	for _, cluster := range beat.Due {
		// A project that was just taken is about to check all its clusters anyway.
		if project := record.Project(cluster); w.projects[project] != nil && taken[project] == nil {
			w.projects[project].wake(cluster)
		}
	}
	if len(release) == 0 {
		return nil
	}
	if err := w.config.Store.ReleaseLeases(query, w.replica, release...); err != nil {
		return err
	}
	signal(w.beatNow)
	return nil
}

// matchLeases makes the projects those of the leases held. One that has stopped stays until its lease
// is released, so that work starts again only under a new epoch, which fences what was in flight.
func (w *Workers) matchLeases(ctx context.Context, beat store.Beat, trusted time.Time) (taken map[string]*project, release []store.Lease) {
	before := w.projects
	held := map[string]*project{}
	taken = map[string]*project{}
	for _, lease := range beat.Leases {
		p := before[lease.Project]
		if p == nil || p.lease != lease {
			var err error
			p, err = w.newProject(ctx, lease, trusted)
			if err != nil {
				w.config.Logger.Error("cannot work on a project", "project", lease.Project, "error", err)
				continue
			}
			taken[lease.Project] = p
		} else if !p.renew(trusted) || len(release) < beat.Surplus && p.stopIfIdle() {
			p.stop(errLeaseOver)
			release = append(release, lease)
		}
		held[lease.Project] = p
	}
	for name, p := range before {
		if held[name] != p {
			p.stop(errLeaseOver)
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.projects = held
	return taken, release
}

func (w *Workers) setFleet(fleet *pb.Fleet) {
	before := w.fleet.Swap(fleet)
	if proto.Equal(before, fleet) {
		return
	}
	if fleet.GetPaused() {
		w.config.Logger.Warn("the fleet is paused", "reason", fleet.GetPauseReason())
	}
	for _, p := range w.heldProjects() {
		p.wakeAll(func(*runner) bool { return true })
	}
}

func (w *Workers) heldProjects() []*project {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(w.projects)), func(p *project) bool { return p.ctx.Err() != nil })
}
