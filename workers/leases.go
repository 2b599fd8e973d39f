package workers

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/windlass/windlass/store"
	"github.com/windlass/windlass/store/record"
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
	name := record.Project(cluster)
	w.mu.Lock()
	p, known := w.projects[name], w.elsewhere[name]
	if p == nil {
		w.elsewhere[name] = true
	}
	w.mu.Unlock()
	switch {
	case p != nil:
		p.wake(cluster, reload)
	case !known || cluster == "":
		// It may be a new project, which nobody holds.
		signal(w.beatNow)
	}
}

func (w *Workers) keepLeases(ctx context.Context, running *sync.WaitGroup) {
	ticker := time.NewTicker(beatInterval)
	defer ticker.Stop()
	for failing := false; ctx.Err() == nil; {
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
	fleetChanged := !proto.Equal(w.fleet.Swap(beat.Fleet), beat.Fleet)

	w.mu.Lock()
	before := maps.Clone(w.projects)
	w.mu.Unlock()
	held := map[string]*project{}
	var taken []*project
	var release []store.Lease
	for _, lease := range beat.Leases {
		switch p := before[lease.Project]; {
		case p == nil || p.lease != lease:
			if p, err = w.newProject(ctx, lease, asked.Add(leaseTrust)); err != nil {
				w.config.Logger.Error("cannot work on a project", "project", lease.Project, "error", err)
				continue
			}
			held[lease.Project], taken = p, append(taken, p)
		case !p.renew(asked.Add(leaseTrust)) || len(release) < beat.Surplus && p.idle():
			// After a lapse, work starts again only under a new epoch, which fences what was in flight.
			release = append(release, lease)
		default:
			held[lease.Project] = p
		}
	}
	w.mu.Lock()
	w.projects = held
	w.mu.Unlock()
	for name, p := range before {
		if held[name] != p {
			p.stop(errLeaseOver)
		} else if fleetChanged {
			p.wakeAll(anyRunner)
		}
	}
	for _, p := range taken {
		running.Go(p.run)
	}
	for _, cluster := range beat.Due {
		// A project that was just taken is about to check all its clusters anyway.
		if p := held[record.Project(cluster)]; p != nil && !slices.Contains(taken, p) {
			p.wake(cluster, reload)
		}
	}
	if len(release) > 0 {
		return w.config.Store.ReleaseLeases(query, w.replica, release...)
	}
	return nil
}

func (w *Workers) heldProjects() []*project {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Values(w.projects))
}
