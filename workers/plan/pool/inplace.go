package pool

import (
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/workers/plan/drain"
	"github.com/windlass/windlass/workers/plan/members"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/words"
	"github.com/windlass/windlass/workers/plan/workload"
)

// checkInPlace returns the version to roll a member to, if GKE can make all of its changes in place.
func (p *Pool) checkInPlace(m *members.Member) (string, bool) {
	for _, d := range m.NeedsNewNodes() {
		if !d.InPlace {
			p.Fail(codes.FailedPrecondition, reason.NotInPlace, "GKE cannot change spec.%s in place: use strategy ROTATE", d.Path)
			return "", false
		}
	}
	if p.CheckRolled(m) != pass.Done {
		return "", false
	}
	return p.ResolveVersion(p.Subject, p.Observed)
}

// preflightInPlace checks the nodes that GKE would make, as those of a successor with the same name.
func (p *Pool) preflightInPlace(m *members.Member) pass.Outcome {
	if !p.MayHaveNodes() || p.Forced() {
		return pass.Done
	}
	next, ok := p.DesignSuccessor()
	sizes, known := p.NeedSizes(m.InGKE)
	if !ok || !known {
		return p.NotDone()
	}
	// GKE keeps the number of nodes in each zone, whatever their size.
	zones := int32(len(next.Request.GetLocations()))
	rolled := forPreflight(next)
	rolled.InPlace = true
	rolled.Request.Name = m.Name
	rolled.Size = max(sizes.Total(), sizes.Largest()*zones)
	if zones > 0 && int(zones) < len(sizes) {
		rolled.Size = sizes.Largest() * zones
	}
	return p.preflight(p.AllNodes, rolled)
}

// rollInPlace has GKE replace the nodes itself.
func (p *Pool) rollInPlace(m *members.Member) pass.Outcome {
	version, ok := p.checkInPlace(m)
	if !ok {
		return p.NotDone()
	}
	work := m.NeedsNewNodes()
	move := p.beginMove(record.InPlace, words.List(pass.PathsOf(work))+" changed", nil)
	p.state = pb.State_UPDATING
	if outcome := p.admit(func() pass.Outcome { return p.preflightInPlace(m) }); outcome != pass.Done {
		return outcome
	}
	// GKE may bring nodes to a new zone, whose NEG has to be registered while it works.
	_, _, _ = pass.Ask[*pass.Kube](p.Pass, pass.AskKube{})
	if p.Memory.Call != nil {
		return pass.Waiting
	}
	move.SoakFrom = time.Time{}
	sent := proto.CloneOf(p.Want())
	sent.Version = &version
	outcome := p.runPhases(
		phase{record.MoveWaiting, func() pass.Outcome { return p.AwaitWindow(pass.NodeDisruption) }},
		phase{record.MoveWaiting, func() pass.Outcome { return p.Traffic.AwaitZonesOfPools(p.Subject, p.Want().GetLocations(), m.InGKE) }},
		phase{record.MoveWaiting, p.gates(pb.Gate_DRAIN, pb.Gate_DELETE)},
		phase{record.MoveWaiting, p.noteWhatRuns},
		phase{record.MoveDraining, func() pass.Outcome { return p.sendUpdate(m, sent, work) }},
	)
	if !p.Unfinished() {
		move.Admitted = false
	}
	return outcome
}

// noteWhatRuns notes the health that the pool's workloads have to come back to, once GKE has rolled it.
func (p *Pool) noteWhatRuns() pass.Outcome {
	if !p.MayHaveNodes() || p.Forced() {
		return pass.Done
	}
	health, ok := p.Traffic.Health(p.Subject)
	if !ok {
		return pass.Waiting
	}
	nodes := workload.NameSet(p.AllNodes(health.Workloads))
	health.NoteBeforeRoll(&p.Memory.Move.Workloads, func(owner *workload.Workload) bool {
		return slices.ContainsFunc(owner.Pods, func(pod *corev1.Pod) bool { return nodes[pod.Spec.NodeName] })
	})
	return pass.Done
}

// verifyRoll waits until what ran on the pool before GKE rolled it is healthy again.
func (p *Pool) verifyRoll() pass.Outcome {
	move := p.Memory.Move
	if move == nil || move.Kind != record.InPlace || p.Memory.Call != nil {
		return pass.Done
	}
	outcome := p.runPhases(phase{record.MoveSoaking, func() pass.Outcome {
		return p.Traffic.AwaitRecovery(p.Subject, move.Workloads, &move.SoakFrom, drain.HealthTimeout(p.Pool))
	}})
	if outcome == pass.Failed {
		p.GiveUpTurn()
	}
	return outcome
}
