package workers

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/workers/gke"
	"github.com/windlass/windlass/workers/google"
	planned "github.com/windlass/windlass/workers/plan/cluster"
)

const (
	parallelChecks = 4
	// checkTurn is the longest that one project's drift check holds up another's.
	checkTurn = 2 * time.Second
)

// check is one reading of a project's records and of each list, from which every cluster gets a pass.
type check struct {
	listing *gke.Listing
	// outdated holds the clusters that have had a runner since the check began, and so may have moved
	// on from what it read. The project's lock guards it.
	outdated map[string]bool
	// passes counts the clusters that have yet to have theirs.
	passes sync.WaitGroup
}

// checkForDrift gives every cluster a pass. It also resumes the work of a project that was just taken.
func (p *project) checkForDrift() error {
	endTurn := p.takeTurn()
	p.checkPulse.progress()
	defer p.checkPulse.idle()
	c := &check{outdated: map[string]bool{}}
	began := time.Now()
	p.mu.Lock()
	p.checking = c
	for name := range p.runners {
		c.outdated[name] = true
	}
	p.mu.Unlock()

	stored, err := p.config.Store.LoadProject(p.ctx, p.lease.Project)
	if err == nil {
		c.listing = p.cloud.gke.List(p.ctx)
		err = p.holdIfRestored(c, stored)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.checking = nil
	if err != nil || p.ctx.Err() != nil {
		endTurn()
		return err
	}
	p.driftChecks++
	listed := maps.Clone(c.outdated)
	for _, cluster := range stored {
		name := cluster.Resource.GetName()
		listed[name] = true
		if !c.outdated[name] {
			c.passes.Add(1)
			r := &runner{name: name, stored: cluster, check: c, wokenAt: began}
			r.driftCheck.Store(p.driftChecks)
			p.start(r)
		} else if r := p.runners[name]; r != nil {
			r.driftCheck.Store(p.driftChecks)
			r.wake(reread)
		}
	}
	maps.DeleteFunc(p.summary, func(name string, _ clusterSummary) bool { return !listed[name] })
	p.running.Go(func() {
		c.passes.Wait()
		endTurn()
		p.metrics.checkSeconds.Observe(time.Since(began).Seconds())
		p.cloud.forgetOldReads()
	})
	return nil
}

// holdIfRestored pauses the fleet if the cloud holds work of Windlass's that the database knows nothing of.
func (p *project) holdIfRestored(c *check, stored []*record.Cluster) error {
	made := c.listing.ByOwner()
	for _, cluster := range stored {
		name := cluster.Resource.GetName()
		gkeName := cluster.GKEName()
		for _, other := range made[cluster.Resource.GetUid()] {
			if other != cluster.GKEName() && other != cluster.SecondName() {
				gkeName = other
			}
		}
		evidence := planned.Ahead(cluster, c.listing.Cluster(gkeName))
		p.mu.Lock()
		outdated := c.outdated[name]
		p.mu.Unlock()
		if evidence == "" || outdated {
			continue
		}
		// A list that lags shows a cluster from before its replacement, which looks the same.
		p.checkPulse.progress()
		live, err := p.cloud.gke.Cluster(p.ctx, gkeName)
		if err != nil && !google.IsNotFound(err) {
			return err
		}
		if planned.Ahead(cluster, live) == "" {
			continue
		}
		fleet, err := p.config.Store.HoldRestored(p.ctx, fmt.Sprintf("%s, in %s", evidence, name))
		if err == nil {
			p.setFleet(fleet)
		}
		return err
	}
	return nil
}

// takeTurn waits for one of the places among the drift checks. The place is given up by the function
// returned, or after checkTurn, so that a project whose API hangs delays no other.
func (p *project) takeTurn() (end context.CancelFunc) {
	turn, end := context.WithCancel(p.ctx)
	select {
	case p.checks <- struct{}{}:
		p.running.Go(func() {
			sleep(turn, checkTurn)
			<-p.checks
		})
	case <-turn.Done():
	}
	return end
}
