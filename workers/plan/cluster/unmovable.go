package cluster

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/routing"
	"github.com/windlass/windlass/workers/plan/words"
)

// Volumes, and traffic that autoneg does not manage, get from a cluster to its successor only by a person's hand.

// showNewAddresses says, for each way into the old cluster that Windlass cannot shift, where the successor has it.
func (c *Cluster) showNewAddresses() {
	if c.LiveRemoval().AllowDowntime {
		return
	}
	old, oldKnown := c.needEntrances()
	if !oldKnown || len(old) == 0 {
		return
	}
	next, known := c.second.needEntrances()
	if !known {
		return
	}
	for _, entrance := range old {
		where := "the successor does not have it yet"
		if at := indexOfEntrance(next, entrance); at >= 0 {
			where = "the successor has it at " + cmp.Or(next[at].Address, "the same "+entrance.Kind)
		}
		c.Block(reason.UnmanagedTraffic, "%s is yours to move: %s", entrance, where)
	}
}

func (c *Cluster) needEntrances() ([]routing.Entrance, bool) {
	if c.traffic.Discover(c.Subject) != pass.Done {
		return nil, false
	}
	return c.traffic.Unshiftable(c.Subject)
}

func indexOfEntrance(entrances []routing.Entrance, like routing.Entrance) int {
	return slices.IndexFunc(entrances, func(e routing.Entrance) bool { return e.Service == like.Service && e.Kind == like.Kind })
}

// needUnmovable names the cluster's volumes and unshiftable traffic, in words that its successor would share.
func (c *Cluster) needUnmovable() ([]string, bool) {
	volumes, volumesKnown := pass.Need[[]*corev1.PersistentVolume](c.Subject, pass.AskVolumes{})
	entrances, entrancesKnown := c.needEntrances()
	var names []string
	for _, claim := range claimsOf(volumes) {
		names = append(names, "volume "+claim)
	}
	for _, entrance := range entrances {
		entrance.Address = ""
		names = append(names, entrance.String())
	}
	return names, volumesKnown && entrancesKnown
}

// checkNothingMoved blocks the deletion of a successor that has what the old cluster no longer has. A
// person has moved that, and the successor may hold the only copy.
func (c *Cluster) checkNothingMoved() pass.Outcome {
	next := c.second
	if c.Forced() || !isUp(next.Observed) || next.Memory.Sent != nil {
		return pass.Done
	}
	c.RetryIn(pass.ReadRetry)
	if next.blind() {
		return c.Block(reason.ConsentNeeded, "what runs in the successor cannot be read; to delete it blind, resume with force")
	}
	theirs, known := next.needUnmovable()
	if !known {
		return pass.Waiting
	}
	if len(theirs) == 0 {
		return pass.Done
	}
	ours, known := c.needUnmovable()
	if !known {
		return pass.Waiting
	}
	moved := slices.DeleteFunc(theirs, func(name string) bool { return slices.Contains(ours, name) })
	if len(moved) == 0 {
		return pass.Done
	}
	return c.Block(reason.ConsentNeeded, "the successor has what the old cluster has not (%s); move that back, or resume with force", words.List(moved))
}
