package pool

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/workers/plan/fit"
	"github.com/windlass/windlass/workers/plan/members"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/routing"
	"github.com/windlass/windlass/workers/plan/words"
	"github.com/windlass/windlass/workers/plan/workload"
)

// A drained node may still serve. Balancers forward through it although it is cordoned, and its
// DaemonSets' pods stay in their NEGs. Retiring it ends both, just before it is deleted.

// leastRetirement is the shortest time that a node's connections get to end.
const leastRetirement = 2 * time.Second

// retireMember retires all of a member's nodes. Force needs no control plane, and no move.
func (p *Pool) retireMember(m *members.Member) pass.Outcome {
	if p.Memory.Move == nil {
		return pass.Done
	}
	if _, failure, _ := pass.Ask[*pass.Kube](p.Pass, pass.AskKube{}); failure != nil && p.Forced() {
		return pass.Done
	}
	workloads, ok := p.NeedWorkloads()
	if !ok {
		return pass.Waiting
	}
	return p.retire(workloads, p.NodesOf(workloads, m))
}

// retire is Done when no request reaches some drained nodes any more.
func (p *Pool) retire(workloads *workload.Index, nodes []*corev1.Node) pass.Outcome {
	routes, ok := p.Traffic.Routes(p.Subject)
	if !ok {
		return pass.Waiting
	}
	reached := workload.Filter(residentsOf(workloads, nodes), routes.Reaches)
	stoppable := workload.Filter(reached, func(pod *corev1.Pod) bool { return routes.BehindNEG(pod) && canStop(pod) })
	wanted := pass.Retire{Exclude: routes.Forwards(), Taint: len(stoppable) > 0 || slices.ContainsFunc(nodes, isTainted)}
	if !wanted.Exclude && !wanted.Taint {
		return pass.Done
	}
	return pass.InOrder(
		func() pass.Outcome { return p.awaitDaemonsElsewhere(workloads, nodes, reached) },
		func() pass.Outcome {
			return p.markNodes(wanted, nodes, reason.RetireNodes, "taking drained nodes out of traffic")
		},
		func() pass.Outcome { return p.stopDaemons(stoppable) },
		func() pass.Outcome { return p.awaitConnections(wanted.Exclude) },
	)
}

func residentsOf(workloads *workload.Index, nodes []*corev1.Node) []*corev1.Pod {
	var pods []*corev1.Pod
	for _, node := range nodes {
		pods = append(pods, workloads.Resident[node.Name]...)
	}
	return pods
}

// canStop reports whether a pod that belongs to its node would stay away once it is evicted.
func canStop(pod *corev1.Pod) bool {
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return !static && !workload.Tolerates(pod, pass.RetiredTaint)
}

func isTainted(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, pass.IsRetiredTaint)
}

// awaitDaemonsElsewhere waits until each DaemonSet that serves on the leaving nodes, and has pods on
// others, serves there too.
func (p *Pool) awaitDaemonsElsewhere(workloads *workload.Index, leaving []*corev1.Node, reached []*corev1.Pod) pass.Outcome {
	if len(reached) == 0 || p.Forced() {
		return pass.Done
	}
	health, ok := p.Traffic.Health(p.Subject)
	if !ok {
		return pass.Waiting
	}
	elsewhere := map[types.UID][]*corev1.Pod{}
	for _, pod := range residentsOf(workloads, workloads.Remaining(leaving)) {
		owner := workload.ControllerOf(pod)
		elsewhere[owner] = append(elsewhere[owner], pod)
	}
	for _, pod := range reached {
		others := elsewhere[workload.ControllerOf(pod)]
		if len(others) > 0 && !slices.ContainsFunc(others, health.Serving) && health.Serving(pod) {
			return p.Wait(reason.ReplacementsNotReady, "pod %s serves, and none of its DaemonSet's pods on the nodes that stay does", workload.Name(pod))
		}
	}
	if health.Unknown() {
		return pass.Waiting
	}
	return pass.Done
}

// markNodes brings nodes to the wanted marks.
func (p *Pool) markNodes(wanted pass.Retire, nodes []*corev1.Node, why reason.Reason, verb string) pass.Outcome {
	wanted.Nodes = slices.DeleteFunc(slices.Clone(nodes), wanted.Met)
	if len(wanted.Nodes) == 0 {
		return pass.Done
	}
	move := p.Memory.Move
	move.Cordoned = true
	move.RetiredAt = time.Time{}
	message := verb + ": " + words.List(workload.Names(wanted.Nodes))
	p.Take(pass.Step{Key: "retire", Reason: why, Message: message, Action: wanted})
	return p.NotDone()
}

// reinstate undoes the retirement of the pool's nodes that are no longer leaving.
func (p *Pool) reinstate(workloads *workload.Index, leaving map[string]bool) pass.Outcome {
	staying := slices.DeleteFunc(p.AllNodes(workloads), func(node *corev1.Node) bool { return leaving[node.Name] })
	return p.markNodes(pass.Retire{}, staying, reason.ReinstateNodes, "putting nodes back into traffic")
}

// stopDaemons evicts pods, which leave their NEGs as any pod does that is told to stop.
func (p *Pool) stopDaemons(pods []*corev1.Pod) pass.Outcome {
	if len(pods) == 0 {
		return pass.Done
	}
	running := slices.DeleteFunc(slices.Clone(pods), workload.Terminating)
	if len(running) == 0 {
		p.RetryIn(workload.Overdue)
		return p.Wait(reason.PodsTerminating, "waiting for the shutdown of %s", workload.Describe(pods))
	}
	message := "evicting, to take them out of their NEGs, " + workload.Describe(running)
	p.Take(pass.Step{Key: "daemons", Reason: reason.Evict, Message: message, Action: pass.Evict{Pods: running, Force: p.Forced()}})
	return p.NotDone()
}

// awaitConnections gives balancers the time to notice excluded nodes, which nothing in the cluster shows.
func (p *Pool) awaitConnections(excluded bool) pass.Outcome {
	if !excluded {
		return pass.Done
	}
	move := p.Memory.Move
	if move.RetiredAt.IsZero() {
		move.RetiredAt = p.Now
	}
	until := move.RetiredAt.Add(max(leastRetirement, p.Settings.TrafficStep))
	if !p.Now.Before(until) {
		return pass.Done
	}
	p.RetryAt(until)
	return p.Wait(reason.TrafficStep, "letting the connections through the drained nodes end, until %s", words.Time(until))
}

// unstoppableDaemons blocks a move for pods that would still be in their NEGs when their nodes are deleted.
func unstoppableDaemons(workloads *workload.Index, routes *routing.Table, leaving []*corev1.Node) []fit.Finding {
	pods := workload.Filter(residentsOf(workloads, leaving), func(pod *corev1.Pod) bool { return routes.BehindNEG(pod) && !canStop(pod) })
	if len(pods) == 0 {
		return nil
	}
	message := workload.Describe(pods) + " tolerate every taint, so they would serve their NEGs until their nodes are deleted, " +
		"and requests would fail; narrow the DaemonSet's tolerations, or resume with force"
	return []fit.Finding{{Reason: reason.ServesUntilDeleted, Message: message, Blocks: true}}
}
