package pool

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/windlass/windlass/spec"
	"github.com/windlass/windlass/workers/plan/drain"
	"github.com/windlass/windlass/workers/plan/fit"
	"github.com/windlass/windlass/workers/plan/members"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/routing"
	"github.com/windlass/windlass/workers/plan/workload"
)

// preflightRotation is made for a pool with no nodes too, as a workload may select its name all the same.
func (p *Pool) preflightRotation(next members.Successor) pass.Outcome {
	if _, required := spec.RequiredSize(next.Request); required && p.MayHaveNodes() {
		return p.AwaitIdle()
	}
	return p.preflight(p.AllNodes, forPreflight(next))
}

func forPreflight(next members.Successor) *fit.Successor {
	held := &members.Member{Member: next.Member, InGKE: next.Request}
	return &fit.Successor{Request: next.Request, Autoscaling: held.View().GetAutoscaling(), Size: next.Size, OriginSize: next.OriginSize}
}

// preflight names whatever would stall or strand a pod on the leaving nodes. next is nil when no pool
// takes their place.
func (p *Pool) preflight(pickLeaving func(*workload.Index) []*corev1.Node, next *fit.Successor) pass.Outcome {
	if p.Forced() {
		return pass.Done
	}
	workloads, ok := p.NeedWorkloads()
	if !ok {
		return pass.Waiting
	}
	leaving := pickLeaving(workloads)
	if move := p.Memory.Move; move != nil {
		p.countMoved(workloads, leaving, nil)
		if len(p.Members) == 1 {
			move.SystemReplicas = drain.SystemReplicas(workloads)
		}
	}
	routes, ok := p.Traffic.Routes(p.Subject)
	if !ok {
		return pass.Waiting
	}
	services, _ := pass.Need[*pass.Services](p.Subject, pass.AskServices{})
	move := fit.Move{
		Workloads:     workloads,
		Cluster:       p.Observed,
		PoolID:        p.ID(),
		FixedSize:     p.FixedSize(),
		Leaving:       leaving,
		Successor:     next,
		Machines:      p.NeedMachineOf,
		BehindNEG:     routes.BehindNEG,
		BehindService: routing.BehindService(services.Items),
	}
	for _, m := range p.Members {
		move.Members = append(move.Members, m.InGKE)
	}
	findings, ok := fit.Check(move)
	if !ok {
		return p.NotDone()
	}
	findings = append(findings, unstoppableDaemons(workloads, routes, leaving)...)
	return p.report(findings, p.Traffic.AwaitRoutes(p.Subject, workloads, leaving, nil))
}

// report gives findings as conditions. When the move goes ahead, it gives the warnings as events too,
// which outlast them.
func (p *Pool) report(findings []fit.Finding, outcome pass.Outcome) pass.Outcome {
	for _, finding := range findings {
		if finding.Blocks {
			outcome = p.Block(finding.Reason, "%s", finding.Message)
			continue
		}
		p.Warn(finding.Reason, "%s", finding.Message)
		if outcome == pass.Done {
			p.Event(finding.Reason, "%s", finding.Message)
		}
	}
	return outcome
}
