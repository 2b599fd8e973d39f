package drain

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/workers/plan/traffic"
	"github.com/windlass/windlass/workers/plan/workload"
)

// consider decides what happens to one pod in this pass.
func (d *Drain) consider(pod *corev1.Pod) {
	if workload.Terminating(pod) || d.picked() >= MostPods {
		return
	}
	owner := d.workloads.Of[pod]
	var budget *workload.Budget
	if budgets := d.workloads.BudgetsOf[pod]; len(budgets) > 0 {
		budget = budgets[0]
	}
	ready := workload.Ready(pod)
	forced := d.subject.Forced()
	successorFirst := ready && d.getsSuccessorFirst(pod)
	obstacle, message := d.obstacle(pod, successorFirst)
	listed, unlistedAt := workload.Unlisted(pod)
	switch {
	case forced && (d.overdue() || !ready):
		d.noteMoving(owner)
		d.remove = append(d.remove, pod)
	case workload.Released(pod) && !d.stillMoves(pod):
		// GiveBack sees to it.
	case listed != nil:
		d.finishUnlisted(pod, listed, unlistedAt)
	case obstacle != "" && !forced:
		d.hold(owner, pb.Condition_BLOCKED, obstacle, message)
	case !ready && (budget == nil || budget.LetsUnreadyGo(pod)):
		d.noteMoving(owner)
		if d.mayTry(evictKey, pod) {
			d.evict = append(d.evict, pod)
		}
	case successorFirst && !workload.Released(pod) && !d.isSurplus(pod):
		d.startSuccessor(pod)
	case successorFirst && obstacle != "":
		d.retire(pod, nil, &d.remove)
	case successorFirst:
		d.retire(pod, budget, &d.evict)
	case obstacle != "":
		d.spend(pod, d.workloadAllowance(owner, false), nil, &d.remove)
	case d.workloads.HeldByOperator(pod):
		// The budget will refuse, but some operators take the attempt as their cue to move the pod.
		d.spend(pod, d.workloadAllowance(owner, true), nil, &d.evict)
	case !ready && d.move.Back && budget.Status.CurrentHealthy < budget.Status.DesiredHealthy:
		d.hold(owner, pb.Condition_BLOCKED, reason.BudgetHoldsUnready, fmt.Sprintf("pod %s is not Ready, and budget %s keeps it in place until %d are; "+
			"set the budget's unhealthyPodEvictionPolicy to AlwaysAllow, or resume with force", workload.Name(pod), workload.Name(budget), budget.Status.DesiredHealthy))
	default:
		d.spend(pod, d.workloadAllowance(owner, budget != nil), budget, &d.evict)
	}
}

// obstacle says why a pod cannot be moved by the rules. It returns no reason if it can.
func (d *Drain) obstacle(pod *corev1.Pod, successorFirst bool) (reason.Reason, string) {
	if workload.MarkedUnsafeToEvict(pod) {
		return reason.NotSafeToEvict, fmt.Sprintf("pod %s is marked safe-to-evict: \"false\"; let it finish, or remove the mark", workload.Name(pod))
	}
	if d.cameBack(pod) {
		return reason.ToleratesCordon, fmt.Sprintf("pod %s came back to a cordoned node, as it tolerates %s; narrow its tolerations", workload.Name(pod), corev1.TaintNodeUnschedulable)
	}
	return d.workloads.Unevictable(pod, successorFirst)
}

// cameBack reports whether a pod is the replacement of a moved one, on a node that was cordoned.
func (d *Drain) cameBack(pod *corev1.Pod) bool {
	// Kubernetes gives times in whole seconds.
	if pod.CreationTimestamp.Time.Before(d.move.CordonedAt.Truncate(time.Second)) {
		return false
	}
	_, moved := d.move.Workloads[d.workloads.Of[pod].Key]
	return moved && workload.ToleratesCordon(pod)
}

// allowance is how many more pods may go, counting those that are Ready, and those that a load
// balancer also finds healthy.
type allowance struct{ ready, serving int32 }

func (a *allowance) allows(serving bool) bool { return a.ready > 0 && (!serving || a.serving > 0) }

func (a *allowance) spend(serving bool) {
	a.ready--
	if serving {
		a.serving--
	}
}

// countsAsServing reports whether a pod's going is a loss to its load balancers. One that they reject is
// not, and may be the reason for the move. Going forward that has to be known, so a pod with no state counts.
func (d *Drain) countsAsServing(pod *corev1.Pod) bool {
	verdict := d.health.Of(pod)
	return verdict == traffic.Passing || verdict == traffic.Unproven && !d.move.Back
}

// ready and serving leave out the pods that have been taken out of their Services.
func (d *Drain) ready(pod *corev1.Pod) bool {
	listed, _ := workload.Unlisted(pod)
	return listed == nil && workload.Ready(pod)
}

func (d *Drain) serving(pod *corev1.Pod) bool { return d.ready(pod) && d.health.Serving(pod) }

func (d *Drain) countServing(owner *workload.Workload) int32 {
	count, known := d.servingCounts[owner]
	if !known {
		count = workload.Count(owner.Pods, d.serving)
		d.servingCounts[owner] = count
	}
	return count
}

// spend adds a pod to those that go, if both its workload's spare pods and its budget allow that.
func (d *Drain) spend(pod *corev1.Pod, spare *allowance, budget *workload.Budget, going *[]*corev1.Pod) {
	owner := d.workloads.Of[pod]
	serving := d.countsAsServing(pod)
	switch {
	case budget != nil && !d.budgetAllowance(budget).allows(serving):
		if !d.held[owner] {
			message := fmt.Sprintf("pod %s waits for budget %s, which needs %d healthy", workload.Name(pod), workload.Name(budget), budget.Status.DesiredHealthy)
			d.hold(owner, pb.Condition_WAITING, reason.BudgetSpent, message)
		}
	case workload.Ready(pod) && !spare.allows(serving):
		if !d.held[owner] {
			d.hold(owner, pb.Condition_WAITING, reason.ReplacementsNotReady, fmt.Sprintf("pod %s waits for more of %s to be Ready and healthy", workload.Name(pod), owner))
		}
	case d.mayTry(evictKey, pod) && d.mayTry(unlistKey, pod) && d.mayTry(forceKey, pod):
		spare.spend(serving)
		if budget != nil {
			d.budgetAllowance(budget).spend(serving)
		}
		d.noteMoving(owner)
		*going = append(*going, pod)
	}
}

// workloadAllowance lets a workload with no budget lose a quarter, and never the last of several.
func (d *Drain) workloadAllowance(owner *workload.Workload, hasBudget bool) *allowance {
	if spare := d.workloadSpare[owner]; spare != nil {
		return spare
	}
	desired := owner.Desired()
	if owner.Replicas == nil {
		// Its controller may be slow to replace a pod, which must not pass for a smaller workload.
		desired = max(desired, d.move.Workloads[owner.Key].Healthy)
	}
	keep := desired - max(1, desired/4)
	if hasBudget {
		keep = min(keep, 1)
	}
	spare := &allowance{
		ready:   min(desired, workload.Count(owner.Pods, d.ready)) - keep,
		serving: min(desired, d.countServing(owner)) - keep,
	}
	d.workloadSpare[owner] = spare
	return spare
}

// budgetAllowance counts the pods itself, since the budget's status lags them and knows no load balancer.
func (d *Drain) budgetAllowance(budget *workload.Budget) *allowance {
	if spare := d.budgetSpare[budget]; spare != nil {
		return spare
	}
	allowed := budget.Status.DisruptionsAllowed
	if budget.Status.ObservedGeneration < budget.Generation {
		allowed = 0
	}
	keep := budget.Status.DesiredHealthy
	spare := &allowance{
		ready:   min(allowed, workload.Count(budget.Pods, d.ready)-keep),
		serving: workload.Count(budget.Pods, d.serving) - keep,
	}
	d.budgetSpare[budget] = spare
	return spare
}
