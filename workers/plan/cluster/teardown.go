package cluster

import (
	"cloud.google.com/go/container/apiv1/containerpb"

	gkev1 "github.com/windlass/windlass/api/windlass/gke/v1"
	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/workers/plan/autoneg"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/traffic"
)

// enter is the one place where the phase of a deletion or a replacement changes.
func (c *Cluster) enter(phase record.TeardownPhase) {
	if c.Memory.Teardown.Phase != phase {
		c.Memory.Teardown.Phase = phase
		c.Event(reason.Phase, "%s", phase)
	}
}

// removalBegun reports whether the teardown in memory carries out the request that stands.
func (c *Cluster) removalBegun() bool {
	removal := c.LiveRemoval()
	return removal != nil && c.Memory.Teardown != nil && c.Memory.Teardown.Generation == removal.Generation
}

// updateTeardown brings the teardown in memory up to date with the requests and the cloud.
func (c *Cluster) updateTeardown() {
	removal := c.LiveRemoval()
	if c.RollingBackRemoval() {
		return
	}
	if removal != nil && c.Requests.Rollback >= removal.Generation {
		c.Warn(reason.TooLate, "only pools are rolled back: the old cluster is gone, so its replacement goes on")
	}
	teardown := c.Memory.Teardown
	if teardown == nil {
		return
	}
	if removal != nil && !c.removalBegun() {
		if removal.BuildFirst && teardown.Phase == record.Draining {
			c.callOffTeardown()
			return
		}
		c.joinRepeated(removal)
	}
	switch {
	case removal != nil && !c.removalBegun():
	case teardown.Phase.Rebuilding():
		if c.Observed != nil && c.Memory.Sent == nil {
			c.enter(record.Returning)
			teardown.Cluster = nil
			teardown.Sizes = nil
		}
	case removal == nil:
		// A check failed or GKE refused the deletion, so the cluster goes back into traffic.
		c.callOffTeardown()
	}
}

// joinRepeated lets the teardown under way serve a later request too, where it can.
func (c *Cluster) joinRepeated(removal *record.Removal) {
	teardown := c.Memory.Teardown
	if teardown.Phase == record.Returning || c.Memory.Sent != nil || removal.Replace && !teardown.Replace {
		return
	}
	teardown.Generation = removal.Generation
	teardown.Replace = removal.Replace
	if teardown.Phase == record.Recreating && !removal.Replace {
		c.enter(record.Deleting)
	}
}

// rollBack calls off a deletion or replacement.
func (c *Cluster) rollBack() pass.Outcome {
	replacing := c.Requests.Removal.Replace
	c.Memory.Finished = c.Requests.Rollback - 1
	c.Requests.Removal = nil
	c.callOffTeardown()
	if replacing && c.Memory.Applied != nil {
		c.Resource.Spec = pass.Unmarshal(c.Memory.Applied, &gkev1.Cluster{})
	}
	c.Out.Restored = append(c.Out.Restored, c.Name)
	c.Event(reason.Rollback, "rolling back: the cluster stays")
	return c.Again()
}

// callOffTeardown lets the cluster stay. A new one goes back to waiting for its workloads.
func (c *Cluster) callOffTeardown() {
	if !c.unproven() {
		c.Memory.Teardown = nil
		return
	}
	c.Memory.Teardown = &record.Teardown{Replace: true, Workloads: c.Memory.Teardown.Workloads}
	c.enter(record.Returning)
}

// unproven reports whether the cluster is a replacement's, and has yet to be seen serving.
func (c *Cluster) unproven() bool {
	teardown := c.Memory.Teardown
	return teardown != nil && (teardown.Unproven || teardown.Phase.Rebuilding())
}

// remove carries a deletion or replacement up to the point where the cluster and its NEGs are gone.
func (c *Cluster) remove(removal *record.Removal) pass.Outcome {
	outcome := pass.Done
	if !c.removalBegun() {
		outcome = c.beginTeardown(removal)
	}
	switch {
	case outcome != pass.Done:
		c.keepServing(removal)
	case c.Observed != nil:
		outcome = c.drainAndDelete(removal)
	default:
		outcome = c.clearAway()
	}
	c.state = pb.State_DELETING
	if removal.Replace {
		c.state = pb.State_REPLACING
	}
	return outcome
}

// beginTeardown makes every check, and begins the teardown if they all pass.
func (c *Cluster) beginTeardown(removal *record.Removal) pass.Outcome {
	if c.Memory.Call != nil || c.AwaitUnanswered(pass.DeleteKey) != pass.Done {
		return pass.Waiting
	}
	teardown := &record.Teardown{Generation: removal.Generation, Replace: removal.Replace, Unproven: c.unproven()}
	// What needs a person is shown before the cluster waits for its turn.
	outcome := c.checkLosses(removal)
	if outcome == pass.Done {
		c.AskForApprovals(c.removalWork())
	}
	if removal.Replace {
		outcome = pass.All(outcome, pass.InOrder(func() pass.Outcome { return c.rememberModel(teardown) }, c.awaitTimeToReplace))
	}
	if outcome == pass.Done {
		outcome = c.PassGates(c.removalWork(), pb.Gate_START)
	}
	if outcome == pass.Done {
		outcome = c.noteWorkloads(removal, teardown)
	}
	switch {
	case outcome != pass.Done:
	case c.Observed != nil:
		outcome = c.traffic.BeginShift(c.Subject, removal.AllowDowntime)
	case removal.Replace:
		outcome = c.traffic.AssumeShift(c.Subject)
	}
	if outcome != pass.Done {
		return outcome
	}
	c.Memory.Teardown = teardown
	c.Event(reason.Teardown, "all checks passed")
	c.enter(record.Draining)
	return pass.Done
}

// keepServing keeps a cluster that waits to be torn down in working order. Its spec is not applied:
// that is for the new cluster, and may be what keeps a sibling from coming back.
func (c *Cluster) keepServing(removal *record.Removal) {
	teardown := c.Memory.Teardown
	if c.Observed == nil || !isUp(c.Observed) || c.Memory.Sent != nil || teardown != nil && teardown.Phase != record.Returning {
		return
	}
	c.updates().KeepPoolsUpgrading()
	for _, p := range c.pools {
		// A deletion may wait for good, so it too lets a move that has begun end.
		if removal.Replace || p.HasTurn() {
			p.Plan()
		}
	}
	c.tendTraffic()
	c.endReplacement()
}

// drainAndDelete takes the cluster out of traffic and deletes it. Each pass makes the checks and reads
// the backends again, so the last reading comes just before the call.
func (c *Cluster) drainAndDelete(removal *record.Removal) pass.Outcome {
	if c.Memory.Call != nil {
		return pass.Waiting
	}
	if c.Observed.GetStatus() == containerpb.Cluster_STOPPING {
		c.enter(record.Deleting)
		return c.awaitRunning()
	}
	safe := c.checkLosses(removal)
	if outcome := c.traffic.BeginShift(c.Subject, removal.AllowDowntime); outcome != pass.Done {
		return outcome
	}
	safe = pass.All(safe, c.checkStillRemovable(removal))
	if safe == pass.Done {
		safe = c.PassGates(c.removalWork(), pb.Gate_START, pb.Gate_DRAIN)
	}
	drained := c.traffic.ShiftOut(c.Subject, traffic.Detached, safe == pass.Done)
	if pass.All(safe, drained) == pass.Done && c.PassGates(c.removalWork(), pb.Gate_DELETE) == pass.Done {
		call := c.Call("", pass.DeleteKey, reason.DeleteCluster, "deleting the cluster", &containerpb.DeleteClusterRequest{Name: c.GKEName()})
		if call != nil && !c.Demolished() {
			call.Undo = &record.Undo{}
			c.enter(record.Deleting)
		}
	}
	switch {
	case c.HasFailed():
		// The request ends with this pass, and the next one brings the traffic back.
		c.RetryNow()
	case len(c.Memory.Traffic.Backends) > 0 && c.Memory.Call == nil:
		c.RetryIn(traffic.LongestPoll)
	}
	return c.NotDone()
}

// undoUnsentDeletion opens the way back again, after the first try at deleting the cluster was withheld.
func (c *Cluster) undoUnsentDeletion() {
	if c.Unsent != nil && c.Unsent.Undo != nil && c.Memory.Teardown != nil {
		c.enter(record.Draining)
	}
}

// checkStillRemovable checks what may have changed since the drain began.
func (c *Cluster) checkStillRemovable(removal *record.Removal) pass.Outcome {
	outcome := c.checkUnprotected()
	if removal.Replace && isUp(c.Observed) {
		outcome = pass.All(outcome, pass.InOrder(
			func() pass.Outcome { return c.AwaitWindow(pass.NodeDisruption) },
			func() pass.Outcome { return c.rememberModel(c.Memory.Teardown) },
		))
	}
	if !removal.AllowDowntime {
		outcome = pass.All(outcome, c.traffic.GuardShift(c.Subject))
	}
	return outcome
}

func (c *Cluster) checkUnprotected() pass.Outcome {
	if c.Resource.GetDeletionProtection() && c.Memory.Sent == nil {
		return c.Block(reason.DeletionProtection, "deletionProtection was turned on again; turn it off, or roll back")
	}
	return pass.Done
}

// clearAway removes what the cluster left behind, then forgets it or has it made again.
func (c *Cluster) clearAway() pass.Outcome {
	c.enter(record.Deleting)
	if c.Memory.Call != nil {
		return pass.Waiting
	}
	if outcome := c.traffic.RemoveLeftovers(c.Subject); outcome != pass.Done {
		return outcome
	}
	if !c.Memory.Teardown.Replace {
		if outcome := autoneg.RevokeGrants(c.Subject); outcome != pass.Done {
			return outcome
		}
		c.Memory.Teardown = nil
		c.Memory.Traffic = record.Traffic{}
		return c.Forget("the cluster")
	}
	// A delete that went unanswered could still hit the new cluster, which has the same name.
	if outcome := c.AwaitUnanswered(pass.CreateKey); outcome != pass.Done {
		return outcome
	}
	c.traffic.StartOver()
	c.Memory.Autoneg = nil
	c.Memory.Upgrading = false
	c.Memory.Roll = nil
	c.Memory.CloudID = ""
	c.Memory.Sent = nil
	c.enter(record.Recreating)
	return c.Again()
}
