package pool

import (
	"slices"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/workers/plan/pass"
)

// rotateAgain is for a pool that has no other work left. If it was asked to rotate in the middle of a
// rotation, it ends the earlier operations, and begins on that request.
func (p *Pool) rotateAgain() pass.Outcome {
	again := p.Requests.RotateAgain
	if !p.Pending(again) {
		return pass.Done
	}
	if p.ReadAt > 0 && p.ReadAt < again {
		// An operation ends on a reading from after its write.
		return p.Again()
	}
	if p.Pending(again - 1) {
		p.Memory.Finished = again - 1
		p.Requests.Asked = record.Asked{Generation: max(again, p.Requests.Asked.Generation), Authors: p.Requests.Asked.Authors}
		p.Out.Outcomes = append(p.Out.Outcomes, record.Outcome{Target: p.Name, Through: again - 1})
	}
	allFinished := again - 1
	for _, other := range p.Cluster.Pools {
		if other.Requests.LastRotate() <= other.Memory.Finished {
			continue
		}
		earlier := other.Requests.Rotate > other.Memory.Finished && other.Requests.Rotate < again
		if earlier && !heldUp(other) {
			return p.Wait(reason.ClusterLimit, "waiting for pool %s, which was asked to rotate earlier", other.ID())
		}
		allFinished = min(allFinished, other.Memory.Finished)
	}
	p.Out.Outcomes = append(p.Out.Outcomes, record.Outcome{Target: p.Cluster.Resource.GetName(), Through: allFinished, Verbs: []string{"rotate"}})
	p.Requests.Rotate = again
	p.Requests.RotateAgain = 0
	// Consent to force one drain is not consent to force the next.
	p.Requests.Force = 0
	return p.Again()
}

// heldUp reports whether a pool waits for a person, and so must not hold up another.
func heldUp(pool *record.Pool) bool {
	return slices.ContainsFunc(pool.Resource.GetStatus().GetConditions(), func(c *pb.Condition) bool { return c.GetType() == pb.Condition_BLOCKED })
}

func (p *Pool) describeRotatingAgain(v *pass.Preview) {
	if p.Pending(p.Requests.RotateAgain) {
		v.Action("rotate pool %s again, once the rotation under way has ended", p.ID())
		v.AddGates(p.Subject, p.action(record.Rotate), pass.MakeBeforeBreak...)
		v.Disruption("the pods of pool %s are moved once more, within their budgets", p.ID())
	}
}
