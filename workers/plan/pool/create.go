package pool

import (
	"fmt"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/grpc/codes"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/spec"
	"github.com/windlass/windlass/workers/plan/members"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/words"
)

// create makes the pool's first member, unless the pool once ran and nobody has asked for it again.
func (p *Pool) create() pass.Outcome {
	first, ok := p.designFirst()
	if !ok || p.CheckRequest(first.Request, nil) != pass.Done {
		return p.NotDone()
	}
	sent := p.sendCreation(first)
	if sent {
		p.Memory.Members = []*record.Member{first.Member}
		p.RecordCount()
	}
	return p.NotDone()
}

// RecordCount notes that the pool's nodeCount has been applied.
func (p *Pool) RecordCount() {
	p.Memory.Count = p.Resource.NodeCount
	p.Memory.CountFloats = false
}

// designFirst returns the GKE pool to make for a pool that has none.
func (p *Pool) designFirst() (members.Design, bool) {
	model, outcome := p.checkCreation()
	if outcome != pass.Done {
		return members.Design{}, false
	}
	p.state = pb.State_CREATING
	first, ok := p.Design(p.FirstName(), model, nil)
	if !ok {
		return members.Design{}, false
	}
	request := first.Request
	zones := spec.ZoneCount(request, p.Observed)
	request.InitialNodeCount = p.StartingSize(request, zones)
	if model != nil && !p.FixedSize() {
		request.InitialNodeCount = max(request.InitialNodeCount, pass.CeilDiv(p.Resource.GetStatus().GetNodeCount(), zones))
	}
	p.RequireSize(request)
	if request.InitialNodeCount > 0 && p.BringsZone(request) {
		request.Config.Taints = members.WithUnrouted(request.Config.Taints)
	}
	return first, true
}

// checkCreation is Done if a pool that GKE lacks is to be made. It returns how the pool last ran, if it did.
func (p *Pool) checkCreation() (*containerpb.NodePool, pass.Outcome) {
	stored := p.Memory.Members
	stranger := p.Stranger()
	if len(stored) == 0 || stored[0].Sent != nil {
		if stranger != "" && stranger != p.NextName() && (stranger != p.FirstName() || !p.Made(stranger)) {
			return nil, p.Fail(codes.AlreadyExists, reason.NotOurs, "the cluster already has a pool %s, which this declaration did not create: "+
				"delete the declaration and adopt that pool, or choose another name", stranger)
		}
		return nil, pass.Done
	}
	if stranger != "" || !p.Pending(p.Requests.LastRotate()) {
		cure := "rotate it to make it again, or delete it here"
		if stranger != "" {
			cure = "GKE pool " + stranger + " has taken its place; release this pool, then adopt that one"
		}
		p.state = pb.State_MISSING
		p.Memory.Move = nil
		return nil, p.Fail(codes.NotFound, reason.DeletedOutside, "GKE pool %s was deleted outside Windlass: %s", stored[0].Name, cure)
	}
	model := &containerpb.NodePool{}
	if err := p.Resource.GetStatus().GetObserved().UnmarshalTo(model); err != nil {
		// The pool was never read, so the spec is all there is to go by.
		return nil, pass.Done
	}
	return model, pass.Done
}

// sendCreation sends a new member to GKE, and reports whether it now belongs in memory.
func (p *Pool) sendCreation(next members.Design) bool {
	name := next.Member.Name
	request := next.Request
	if p.Made(name) {
		// An earlier call landed after all.
		p.Again()
		return true
	}
	if request.GetVersion() == p.Observed.GetCurrentMasterVersion() {
		// This is GKE's default. Named, it could be refused as withdrawn.
		request.Version = ""
	}
	nodes := words.Count(request.GetInitialNodeCount(), "node")
	zones := words.Count(spec.ZoneCount(request, p.Observed), "zone")
	message := fmt.Sprintf("creating GKE pool %s, with %s in each of %s", name, nodes, zones)
	return p.Call(name, pass.CreateKey, reason.CreatePool, message, &containerpb.CreateNodePoolRequest{Parent: p.GKEName(), NodePool: request}) != nil
}

func (p *Pool) awaitCreation() pass.Outcome {
	if !p.creating() {
		return p.AwaitUnanswered(pass.CreateKey)
	}
	return p.runPhases(phase{record.MoveCreating, func() pass.Outcome {
		newest := p.Memory.Members[len(p.Memory.Members)-1]
		if outcome := p.AwaitOperations(newest.Name); outcome != pass.Done {
			return outcome
		}
		p.RetryIn(pass.ReadRetry)
		return p.Wait(reason.PoolNotReady, "GKE is still creating %s", newest.Name)
	}})
}
