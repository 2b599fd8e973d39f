package pool

import (
	"strconv"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/spec"
	"github.com/windlass/windlass/workers/plan/members"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/words"
)

// Previewed reports whether the previewed write is to the pool, declares it, or makes it follow the cluster.
func (p *Pool) Previewed() bool {
	return p.PreviewsPool(p.Pool) || p.PreviewsCluster() && p.FollowsCluster()
}

// Describe adds to a plan what Advance would do. Where Advance stops at the first wait, it goes on to
// show all of the work.
func (p *Pool) Describe(intent Intent, v *pass.Preview) {
	p.describeSuperseded(intent, v)
	switch intent.Kind {
	case RollBack:
		v.Action("roll pool %s back to %s", p.ID(), p.Memory.Members[0].Name)
		v.Disruption("pods on the new nodes of pool %s are moved back", p.ID())
	case AwaitCreation:
		p.describeAfterCreation(v)
	case Delete:
		p.describeDeletion(v)
	case Forget:
		v.Action("forget pool %s, as Autopilot manages its own nodes", p.ID())
	case Create:
		p.describeCreation(v)
	case StartRotation:
		p.describeRotation(v)
	case FinishRotation:
		p.describeUpdates(intent.Target, v)
		v.Action("finish moving pool %s to %s", p.ID(), intent.Target.Name)
		if intent.Target != p.Members[0] {
			v.AddGates(p.Subject, p.action(record.Rotate), pass.MakeBeforeBreak...)
		}
		if move := p.Memory.Move; move == nil || move.To != intent.Target.Name {
			v.Disruption("the pods of pool %s are moved to %s, within their budgets", p.ID(), intent.Target.Name)
		}
	case RollInPlace:
		p.describeUpdates(intent.Target, v)
		p.describeRoll(intent.Target, v)
		p.describeResize(intent.Target, v)
	case Keep:
		p.describeUpdates(intent.Target, v)
		p.describeResize(intent.Target, v)
	case Undecided:
	}
	if intent.Kind != RollBack && intent.Kind != Delete && intent.Kind != AwaitCreation {
		p.describeRotatingAgain(v)
	}
}

// describeAfterCreation takes the creation in flight as ended, since the write is carried out after that.
func (p *Pool) describeAfterCreation(v *pass.Preview) {
	v.Action("finish creating the nodes of pool %s", p.ID())
	if len(p.Members) == 0 && !p.Requests.Delete {
		return
	}
	p.Memory.Call = nil
	p.Memory.Doubt = nil
	for _, m := range p.Members {
		if m.Sent != nil {
			p.RecordCreation(m)
		}
	}
	p.Describe(p.Decide(), v)
}

func (p *Pool) describeCreation(v *pass.Preview) {
	first, ok := p.designFirst()
	if !ok {
		return
	}
	v.Action("create pool %s", p.ID())
	v.ListNew(p.Name, p.Want())
	p.CheckRequest(first.Request, nil)
	p.NoteVersion(first.Request.GetVersion())
	nodes := first.Request.GetInitialNodeCount() * spec.ZoneCount(first.Request, p.Observed)
	v.Peak.Add(nodes, first.Request, p.Observed)
	v.Becomes(first.Request.GetName(), first.Request, nodes)
}

func (p *Pool) describeDeletion(v *pass.Preview) {
	v.Action("delete pool %s", p.ID())
	v.AddGates(p.Subject, p.action(record.Delete), pass.TakeAway...)
	for _, m := range p.Members {
		v.Becomes(m.Name, m.InGKE, 0)
	}
	switch {
	case !p.MayHaveNodes():
	case p.Forced():
		v.Disruption("the pods of pool %s are deleted with their nodes, without a drain", p.ID())
	default:
		v.Disruption("pods are moved off nodes of pool %s, within their budgets", p.ID())
		p.preflight(p.AllNodes, nil)
	}
}

func (p *Pool) describeRotation(v *pass.Preview) {
	v.List(p.Subject, p.Members[0].Differences, true)
	v.Action("rotate pool %s, as %s", p.ID(), p.whyReplace(p.Members[0]))
	v.AddGates(p.Subject, p.action(record.Rotate), pass.MakeBeforeBreak...)
	next, ok := p.DesignSuccessor()
	if !ok {
		return
	}
	v.Disruption("the pods on the %s of pool %s are moved, within their budgets", words.Count(next.OriginSize, "node"), p.ID())
	if p.CheckRequest(next.Request, p.Members[0].View()) == pass.Done {
		p.preflightRotation(next)
		p.PreviewQuota(next.Request)
	}
	p.NoteVersion(next.Request.GetVersion())
	v.Becomes(p.Members[0].Name, next.Request, next.Size)
	lasting := max(0, next.Size-next.OriginSize)
	v.Peak.Add(lasting, next.Request, p.Observed)
	passing := next.Request.GetInitialNodeCount() * spec.ZoneCount(next.Request, p.Observed)
	if passing == next.Size {
		passing -= lasting
	}
	var surge pass.Footprint
	surge.Add(passing, next.Request, p.Observed)
	v.Surges[p.Name] = surge
}

func (p *Pool) describeUpdates(target *members.Member, v *pass.Preview) {
	work := v.List(p.Subject, target.Differences, false)
	if updates := pass.OfClass(work, spec.Update); len(updates) > 0 {
		v.Action("update %s of pool %s", words.List(pass.PathsOf(updates)), p.ID())
	}
}

func (p *Pool) describeRoll(m *members.Member, v *pass.Preview) {
	v.Action("have GKE roll the nodes of pool %s, for %s", p.ID(), words.List(pass.PathsOf(m.NeedsNewNodes())))
	v.AddGates(p.Subject, p.action(record.InPlace), pass.TakeAway...)
	v.Disruption("GKE drains pool %s itself, and overrides budgets after an hour", p.ID())
	nodes, _ := p.NodeCount(m.InGKE)
	v.Becomes(m.Name, p.afterRoll(m), nodes)
	if _, ok := p.checkInPlace(m); ok {
		p.preflightInPlace(m)
	}
}

func (p *Pool) describeResize(m *members.Member, v *pass.Preview) {
	sizes, known := p.SizesOf(m.InGKE)
	want := p.Resource.GetNodeCount()
	if p.FixedSize() && !known && p.CountEdited() {
		// The pass waits for the sizes, and may then find that it has to shrink the pool.
		p.NeedSizes(m.InGKE)
		v.Action("resize pool %s to %s in each zone", p.ID(), words.Count(want, "node"))
		v.Disruption("pods are moved off nodes of pool %s, if it has more than that", p.ID())
	}
	if !p.FixedSize() || !known || sizes.AllAt(want) {
		return
	}
	change := &pb.Change{Resource: p.Name, Field: nodeCountField, OldValue: sizes.String(), NewValue: strconv.Itoa(int(want)), Class: pb.Change_UPDATE, Action: pb.Change_SET}
	v.Plan.Changes = append(v.Plan.Changes, change)
	resize := p.chooseResize(sizes)
	if !resize {
		change.Action = pb.Change_REPORT
		return
	}
	v.Action("resize pool %s to %s in each zone", p.ID(), words.Count(want, "node"))
	v.Becomes(m.Name, p.afterRoll(m), want*spec.ZoneCount(m.InGKE, p.Observed))
	v.Peak.Add(max(0, want*int32(len(sizes))-sizes.Total()), m.InGKE, p.Observed)
	if sizes.Largest() > want {
		v.Disruption("pods are moved off nodes of pool %s, within their budgets", p.ID())
		v.AddGates(p.Subject, p.action(record.Shrink), pass.TakeAway...)
		p.preflightShrink(m, sizes)
	}
}
