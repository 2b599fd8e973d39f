package pool

import (
	"cmp"
	"slices"
	"time"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/workers/plan/drain"
	"github.com/windlass/windlass/workers/plan/members"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/words"
)

var moveVerbs = map[record.MoveKind]string{
	record.Rotate:  "rotating",
	record.InPlace: "rolling nodes in place",
	record.Shrink:  "shrinking",
	record.Delete:  "deleting",
}

// beginMove returns the move in hand, which it starts anew if the kind or the destination has changed.
func (p *Pool) beginMove(kind record.MoveKind, cause string, target *members.Member) *record.Move {
	old := p.Memory.Move
	if old != nil && old.Kind == kind && !p.redirected(old, target) {
		if old.Generation != p.LastWrite && target == nil && kind.MakesNodes() && (kind == record.Rotate || !old.Admitted) {
			old.Checked = false
			old.Cause = cause
		}
		if target == nil {
			old.SoakFrom = time.Time{}
		}
		old.Generation = p.LastWrite
		p.requeueWithoutSlot()
		return old
	}
	move := &record.Move{Kind: kind, Generation: p.LastWrite, StartedAt: p.Now, Cause: cause}
	move.Back = target != nil && target == p.Members[0]
	if old != nil {
		p.supersede(old, move)
	}
	if target != nil {
		move.To = target.Name
		move.Cause = "going back to " + target.Name
	} else if len(p.Members) == 1 {
		p.Members[0].Size = 0
	}
	p.Memory.Move = move
	p.requeueWithoutSlot()
	p.Event(reason.MoveStarted, "%s: %s", moveVerbs[kind], move.Cause)
	p.enter(record.MovePreflight, len(p.Out.Events))
	return move
}

// redirected reports whether a rotation's destination is no longer the one to go to.
func (p *Pool) redirected(move *record.Move, target *members.Member) bool {
	if target != nil {
		return move.To != target.Name
	}
	return slices.ContainsFunc(p.Members, func(m *members.Member) bool { return m.Name == move.To })
}

// supersede hands what an old move has done in the cluster on to the next.
func (p *Pool) supersede(old, next *record.Move) {
	next.Cordoned = old.Cordoned
	next.Removed = old.Removed
	next.Workloads = old.Workloads
	next.Released = old.Released
	next.SystemReplicas = old.SystemReplicas
	next.Admitted = old.Admitted && old.Kind.MakesNodes() == next.Kind.MakesNodes()
	drain.RestartClocks(next)
	arrived := len(p.Members) == 1 && p.Members[0].Name == old.To
	// Any write may come between a rollback and the pass that turns the move round.
	turnsRound := next.Back && p.Memory.Undone != nil && p.Memory.Undone.Generation > old.Generation
	if old.Kind == record.Rotate && !arrived && !p.RolledBack() && !turnsRound {
		message := "a later request superseded the rotation to " + cmp.Or(old.To, "a new pool")
		p.Abort(p.LastWrite-1, message)
		p.Event(reason.Superseded, "%s", message)
	}
}

// admit is Done when the move may go on. A new one needs its turn, the window, a clean preflight and the gates.
func (p *Pool) admit(preflight func() pass.Outcome) pass.Outcome {
	move := p.Memory.Move
	if outcome := p.AwaitResume(); outcome != pass.Done {
		drain.RestartClocks(move)
		return outcome
	}
	p.askForApprovals()
	if outcome := pass.InOrder(p.awaitStallCured, p.awaitTurn); outcome != pass.Done {
		return outcome
	}
	if !move.Checked && !move.Back {
		outcome := p.AwaitWindow(pass.NodeDisruption)
		if outcome == pass.Done && preflight != nil {
			outcome = preflight()
		}
		if outcome != pass.Done {
			return outcome
		}
	}
	if outcome := p.passGates(pb.Gate_START); outcome != pass.Done {
		return outcome
	}
	move.Admitted = true
	move.Checked = true
	return pass.Done
}

// awaitStallCured keeps a drain that reached its deadline paused until the next write.
func (p *Pool) awaitStallCured() pass.Outcome {
	move := p.Memory.Move
	if move.Stalled == "" {
		return pass.Done
	}
	if p.LastWrite <= move.StalledAt {
		p.state = pb.State_PAUSED
		return p.Block(reason.DrainStalled, "the drain is paused, as no pod moved for %s: %s. Resume once that is cured, "+
			"roll back, or resume with force", drain.Timeout(p.Subject, p.Pool), move.Stalled)
	}
	move.Stalled = ""
	move.StalledAt = 0
	if !p.Forced() {
		// With force, the deadline stays passed: what stalled the drain goes at once.
		drain.RestartClocks(move)
	}
	return pass.Done
}

func (p *Pool) awaitTurn() pass.Outcome {
	if p.HasTurn() {
		return pass.Done
	}
	if teardown := p.Cluster.Memory.Teardown; teardown != nil && teardown.Phase != record.Returning {
		return p.Wait(reason.ClusterBusy, "waiting for the cluster's replacement")
	}
	if p.ClusterCalling() {
		return p.Wait(reason.ClusterBusy, "waiting for the cluster's own update")
	}
	var moving []string
	for _, other := range p.Cluster.Pools {
		if other.HasTurn() {
			moving = append(moving, other.ID())
		}
	}
	if len(moving) >= p.Cluster.ConcurrentRotations() {
		return p.Wait(reason.ClusterLimit, "waiting for pool %s to finish", words.List(moving))
	}
	if !p.Memory.Move.NeedsSlot() {
		return pass.Done
	}
	return p.AwaitClaims(record.RotationClaim)
}

// requeueWithoutSlot makes a move wait for its turn again, if it follows one that gave the fleet's slot up.
func (p *Pool) requeueWithoutSlot() {
	if p.Memory.Move.NeedsSlot() && !slices.Contains(p.Cluster.Memory.Claims, record.RotationClaim) {
		p.GiveUpTurn()
	}
}

// failedUntouched reports whether the move has failed before it changed anything.
func (p *Pool) failedUntouched() bool {
	return p.HasFailed() && len(p.Members) == 1 && !p.Memory.Move.Cordoned
}

// endMove undoes what a move left on the last member.
func (p *Pool) endMove(m *members.Member) pass.Outcome {
	outcome := pass.InOrder(
		p.uncordonAll,
		func() pass.Outcome { return p.LiftUnrouted(m, nil) },
		func() pass.Outcome { return p.RestoreAutoscaler(m) },
	)
	move := p.Memory.Move
	if outcome != pass.Done || move == nil {
		return outcome
	}
	if p.Memory.Call != nil {
		return pass.Waiting
	}
	if move.Released {
		// giveBackPods comes next in this pass, and clears the mark once no such pod is left.
		return p.KeepOpen()
	}
	p.Memory.Move = nil
	p.FreedTurn = true
	m.Size = 0
	verb := moveVerbs[move.Kind]
	if p.RolledBack() {
		verb = "rolling back"
	}
	p.Event(reason.MoveFinished, "finished %s; the GKE pool is %s", verb, m.Name)
	return pass.Done
}

// rollBack restores the declaration. The oldest member then meets the spec again, so the next pass
// moves the pods back by the usual rule.
func (p *Pool) rollBack(through int64, why string) pass.Outcome {
	p.Abort(through, "rolled back: "+why)
	forCluster := "pool " + p.ID() + " was rolled back: " + why
	if p.Pending(p.Requests.LastRotate()) {
		p.AbortOnCluster(p.Cluster.Changed, forCluster, "rotate")
	}
	if p.Pending(p.Requests.DeclaredWithCluster) {
		p.AbortOnCluster(p.Requests.DeclaredWithCluster, forCluster, "update")
	}
	p.Memory.Finished = max(p.Memory.Finished, through)
	applied := pass.Unmarshal(p.Memory.Applied, &pb.NodePool{})
	p.Resource.Spec = applied.GetSpec()
	p.Resource.NodeCount = applied.NodeCount
	p.Requests.Delete = false
	p.Out.Restored = append(p.Out.Restored, p.Name)
	// Restoring is a write, which takes the next generation.
	p.Memory.Undone = &record.Undone{Generation: p.Cluster.Generation + 1, Reason: why}
	p.Event(reason.Rollback, "rolling back: %s", why)
	return p.Again()
}
