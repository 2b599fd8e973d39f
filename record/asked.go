package record

import (
	"reflect"
	"slices"

	pb "github.com/windlass/windlass/api/windlass/v1"
)

// Asked is the request that stands for a cluster or a pool, as gates see it. It is replaced whole, and
// never changed.
type Asked struct {
	// Generation is that of the last write that changed what is asked. A pause or a resume does not.
	Generation int64 `json:"generation"`
	// Authors are all who have had a hand in it since the resource was last as declared.
	Authors   []string   `json:"authors,omitempty"`
	Approvals []Approval `json:"approvals,omitempty"`
}

// Approval is someone's word that a request may pass one gate at one point.
type Approval struct {
	PlanID string `json:"planId"`
	By     string `json:"by"`
}

// Leaving is the request to take a cluster out of some gates' match. They apply until each has passed it.
type Leaving struct {
	Asked
	Gates []string `json:"gates"`
}

// LiveLeaving returns the request to leave gates that has yet to pass them, or the zero value.
func (c *Cluster) LiveLeaving() Leaving {
	if c.Requests.Leaving.Generation > c.Memory.Left {
		return c.Requests.Leaving
	}
	return Leaving{}
}

// Renewed returns the request after a change by an author. All approvals lapse with that.
func (a Asked) Renewed(generation int64, author string, unfinished bool) Asked {
	renewed := Asked{Generation: generation, Authors: []string{author}}
	if unfinished {
		renewed.Authors = append(renewed.Authors, a.Authors...)
		slices.Sort(renewed.Authors)
		renewed.Authors = slices.Compact(renewed.Authors)
	}
	return renewed
}

// Attribute notes in the result of a write whose request it is, for each resource of which it asks
// something new. before is nil for a new cluster.
func Attribute(author string, before *Cluster, result WriteResult) {
	after := result.After
	if before == nil {
		before = &Cluster{}
	}
	poolChanged := false
	for _, pool := range after.Pools {
		old := PoolIn(before, pool.Resource.GetName())
		if old == pool {
			continue
		}
		if old == nil {
			old = &Pool{}
		}
		failed := old.Resource.GetStatus().GetState() == pb.State_FAILED
		revised := slices.Contains(result.Revised, pool.Resource.GetName())
		if revised || failed && old.Changed != pool.Changed || !reflect.DeepEqual(old.Requests.work(), pool.Requests.work()) {
			asked := old.Requests.Asked
			pool.Requests.Asked = asked.Renewed(after.Generation, author, failed || asked.Generation > old.Memory.Finished)
			poolChanged = true
		} else if old.Requests.RotateAgain != pool.Requests.RotateAgain {
			// The rotation under way keeps its approvals, and the next gets an author.
			pool.Requests.Asked.Authors = old.Requests.Asked.Renewed(after.Generation, author, true).Authors
		}
	}
	failed := before.Resource.GetStatus().GetState() == pb.State_FAILED
	// A new cluster is made with the pools as they are then declared.
	revised := slices.Contains(result.Revised, after.Resource.GetName()) || poolChanged && after.LiveRemoval() != nil
	if revised || failed && before.Changed != after.Changed || !reflect.DeepEqual(before.Requests.work(), after.Requests.work()) {
		asked := before.Requests.Asked
		after.Requests.Asked = asked.Renewed(after.Generation, author, failed || asked.Generation > before.Memory.Finished)
	}
}

// work leaves out what says nothing of the work to be done.
func (r ClusterRequests) work() ClusterRequests {
	r.Controls = r.Controls.work()
	r.Asked = Asked{}
	r.Leaving = Leaving{}
	return r
}

func (r PoolRequests) work() PoolRequests {
	r.Controls = r.Controls.work()
	r.Asked = Asked{}
	r.RotateAgain = 0
	r.WithCluster = 0
	r.DeclaredWithCluster = 0
	return r
}

func (c Controls) work() Controls {
	c.Paused = false
	c.Resume = 0
	return c
}

// AuthorsOf returns those who may not approve the work on a cluster or one of its pools.
func (c *Cluster) AuthorsOf(name string) []string {
	pool := PoolIn(c, name)
	switch {
	case pool == nil:
		return c.Requests.Asked.Authors
	case c.Requests.Asked.Generation <= c.Memory.Finished:
		return pool.Requests.Asked.Authors
	case pool.Requests.Asked.Generation <= pool.Memory.Finished:
		// The pool moves because its cluster does, as in an upgrade.
		return c.Requests.Asked.Authors
	}
	return slices.Concat(c.Requests.Asked.Authors, pool.Requests.Asked.Authors)
}
