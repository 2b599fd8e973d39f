package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/store/record"
)

const (
	defaultDrainTimeout  = time.Hour
	defaultHealthTimeout = 15 * time.Minute
	// mostEvictions bounds a step, so that a pause or a closing window is noticed soon.
	mostEvictions = 1000
)

func (p *pool) drainTimeout() time.Duration {
	return cmp.Or(p.Resource.GetDrainTimeout().AsDuration(), defaultDrainTimeout)
}

// drain moves pods off cordoned nodes as fast as budgets and health allow. It reports whether the
// nodes are empty and the moved workloads healthy.
func (p *pool) drain(move *record.Move, kube *Kube, nodes []*corev1.Node) bool {
	w := p.workloads(kube)
	move.LastNodes = move.Kind != record.Rotate && len(p.refuges(kube, nodes)) == 0
	pods := w.podsOn(nodes, move.LastNodes)
	if left := int32(len(pods)); move.ProgressAt.IsZero() || left < move.PodsLeft {
		move.ProgressAt = p.Now
	}
	move.PodsLeft = int32(len(pods))
	if p.live(p.Requests.Force) {
		return p.force(pods)
	}

	health, ok := p.health(w)
	if !ok {
		return false
	}
	d := &drainer{pool: p, move: move, workloads: w, health: health, spare: map[any]*allowance{}, noted: map[*workload]bool{}}
	open := len(pods) == 0 || move.Back || p.inWindow(nodeDisruption)
	if open {
		for _, pod := range pods {
			d.consider(pod)
		}
	}
	if health.unknown {
		return false
	}
	d.act()
	healthy := d.recovered(pods)
	switch {
	case health.unknown || slices.Contains(p.out.Restored, p.name):
		return false
	case len(pods) == 0 && healthy:
		move.ProgressAt = time.Time{}
		return true
	case !open:
		move.ProgressAt = time.Time{}
	default:
		d.checkDeadline(pods)
	}
	p.unfinished = true
	return false
}

func (p *pool) force(pods []*corev1.Pod) bool {
	running := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	if running = running[:min(len(running), mostEvictions)]; len(running) > 0 {
		p.take(Step{Key: "evict", Reason: "FORCE_DELETE", Message: "deleting, as forced, " + describePods(running), Action: Evict{Pods: running, Force: true}})
	} else if len(pods) > 0 {
		p.wait("PODS_TERMINATING", "waiting for %s to stop", describePods(pods))
		p.retryIn(overdue)
	}
	return len(pods) == 0
}

func describePods(pods []*corev1.Pod) string {
	names := make([]string, len(pods))
	for i, pod := range pods {
		names[i] = nameOf(pod)
	}
	return count(len(pods), "pod") + ": " + some(names)
}

// restartClocks stops the deadlines from running while the drain itself is not.
func (p *pool) restartClocks(move *record.Move) {
	move.ProgressAt = time.Time{}
	for key, moved := range move.Workloads {
		move.Workloads[key] = record.Workload{Healthy: moved.Healthy}
	}
}

// drainer picks the pods that may go in one pass.
type drainer struct {
	*pool
	move      *record.Move
	workloads *workloads
	health    *health
	// spare is what is left to spend, by *workload or *budget.
	spare map[any]*allowance

	evict   []*corev1.Pod
	restart []string
	// holds says what keeps each workload's pods in place.
	holds []string
	noted map[*workload]bool
}

// allowance is how many more pods may go, counting those that are Ready, and those that a load
// balancer also finds healthy.
type allowance struct{ ready, serving int32 }

func (d *drainer) consider(pod *corev1.Pod) {
	owner := d.workloads.of[pod]
	if pod.DeletionTimestamp != nil || len(d.evict) >= mostEvictions {
		return
	}
	if reason, message := d.obstacle(pod); reason != "" {
		d.hold(owner, pb.Condition_BLOCKED, reason, message)
		return
	}
	var pdb *budget
	if budgets := d.workloads.budgetsOf[pod]; len(budgets) > 0 {
		pdb = budgets[0]
	}
	switch {
	case !podReady(pod) && (pdb == nil || pdb.letsUnreadyGo(pod)):
		d.moving(owner)
		d.evict = append(d.evict, pod)
	case podReady(pod) && d.workloads.surges(owner, pod):
		d.surge(owner)
	default:
		d.evictWithin(pod, owner, pdb)
	}
}

func (d *drainer) obstacle(pod *corev1.Pod) (reason, message string) {
	if pod.Annotations[safeToEvictAnnotation] == "false" {
		return "NOT_SAFE_TO_EVICT", fmt.Sprintf("pod %s is marked safe-to-evict: \"false\"; let it finish, or remove the mark", nameOf(pod))
	}
	cordon := corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	if _, moved := d.move.Workloads[d.workloads.of[pod].key]; moved && pod.CreationTimestamp.After(d.move.CordonedAt) && tolerates(pod, cordon) {
		return "TOLERATES_CORDON", fmt.Sprintf("pod %s came back to a cordoned node, as it tolerates %s; narrow its tolerations", nameOf(pod), cordon.Key)
	}
	return d.workloads.unevictable(pod)
}

// unevictable says why no wait would let a pod be evicted safely, if that is so.
func (w *workloads) unevictable(pod *corev1.Pod) (reason, message string) {
	switch budgets := w.budgetsOf[pod]; {
	case strings.HasPrefix(w.of[pod].key, "Pod/") && pod.Annotations[safeToEvictAnnotation] != "true":
		return "BARE_POD", fmt.Sprintf("pod %s has no controller, so nothing would start it again; delete it, or annotate it %s=true", nameOf(pod), safeToEvictAnnotation)
	case pod.Status.Phase == corev1.PodPending:
		// Budgets do not count it.
	case len(budgets) > 1:
		var names []string
		for _, b := range budgets {
			names = append(names, b.Name)
		}
		return "TWO_BUDGETS", fmt.Sprintf("pod %s is under the budgets %s, and Kubernetes evicts no such pod; keep one", nameOf(pod), some(names))
	case len(budgets) == 1 && budgets[0].neverAllows() && (podReady(pod) || !budgets[0].letsUnreadyGo(pod)):
		return "BUDGET_NEVER_ALLOWS", fmt.Sprintf("budget %s can never allow pod %s to be evicted; raise its maxUnavailable, lower its minAvailable, or add a replica", nameOf(budgets[0]), nameOf(pod))
	}
	return "", ""
}

// letsUnreadyGo follows the Eviction API's rule for pods that are not Ready.
func (b *budget) letsUnreadyGo(pod *corev1.Pod) bool {
	policy := b.Spec.UnhealthyPodEvictionPolicy
	return pod.Status.Phase == corev1.PodPending || policy != nil && *policy == policyv1.AlwaysAllow ||
		b.Status.DesiredHealthy > 0 && b.Status.CurrentHealthy >= b.Status.DesiredHealthy
}

func (d *drainer) surge(owner *workload) {
	d.moving(owner)
	if owner.deployment.Spec.Template.Annotations[RestartAnnotation] == d.restartStamp() {
		d.hold(owner, pb.Condition_WAITING, "REPLACEMENT_STARTING", fmt.Sprintf("%s is starting its new pod before the old one goes", owner))
	} else if name := nameOf(owner.deployment); !slices.Contains(d.restart, name) {
		d.restart = append(d.restart, name)
	}
}

func (d *drainer) restartStamp() string { return d.move.CordonedAt.UTC().Format(time.RFC3339Nano) }

// evictWithin evicts a pod if both its workload and its budget can spare it.
func (d *drainer) evictWithin(pod *corev1.Pod, owner *workload, pdb *budget) {
	// On the way back, the pods that the load balancer rejects are the reason for going.
	serving := !d.move.Back || d.health.serving(pod)
	allows := func(a *allowance) bool { return a.ready > 0 && (!serving || a.serving > 0) }
	shares := []*allowance{d.workloadAllowance(owner, pdb != nil)}
	if pdb != nil {
		if shares = append(shares, d.budgetAllowance(pdb)); !allows(shares[1]) {
			d.hold(owner, pb.Condition_WAITING, "BUDGET_SPENT", fmt.Sprintf("pod %s waits for budget %s, which needs %d healthy", nameOf(pod), nameOf(pdb), pdb.Status.DesiredHealthy))
			return
		}
	}
	if podReady(pod) && !allows(shares[0]) {
		d.hold(owner, pb.Condition_WAITING, "REPLACEMENTS_NOT_READY", fmt.Sprintf("pod %s waits for more of %s to be Ready and healthy", nameOf(pod), owner))
		return
	}
	for _, share := range shares {
		share.ready--
		if serving {
			share.serving--
		}
	}
	d.moving(owner)
	d.evict = append(d.evict, pod)
}

// workloadAllowance lets a workload with no budget lose a quarter, and never the last of several.
func (d *drainer) workloadAllowance(owner *workload, hasBudget bool) *allowance {
	if d.spare[owner] == nil {
		desired := owner.desired()
		keep := desired - max(1, desired/4)
		if hasBudget {
			keep = min(keep, 1)
		}
		d.spare[owner] = &allowance{min(desired, countPods(owner.pods, podReady)) - keep, min(desired, countPods(owner.pods, d.health.serving)) - keep}
		if desired == 0 {
			d.spare[owner] = &allowance{1, 1}
		}
	}
	return d.spare[owner]
}

// budgetAllowance counts the pods itself, since the budget's status lags them and knows no load balancer.
func (d *drainer) budgetAllowance(pdb *budget) *allowance {
	if d.spare[pdb] == nil {
		allowed, keep := pdb.Status.DisruptionsAllowed, pdb.Status.DesiredHealthy
		if pdb.Status.ObservedGeneration < pdb.Generation {
			allowed = 0
		}
		d.spare[pdb] = &allowance{min(allowed, countPods(pdb.pods, podReady)-keep), countPods(pdb.pods, d.health.serving) - keep}
	}
	return d.spare[pdb]
}

// moving notes the health that a workload has to come back to.
func (d *drainer) moving(owner *workload) {
	if _, known := d.move.Workloads[owner.key]; !known && owner.replicas != nil {
		d.move.Workloads = with(d.move.Workloads, owner.key, record.Workload{Healthy: countPods(owner.pods, podReady)})
	}
}

func (d *drainer) hold(owner *workload, kind pb.Condition_Type, reason, message string) {
	if !d.noted[owner] {
		d.noted[owner], d.holds = true, append(d.holds, message)
		d.note(kind, reason, message)
	}
}

func (d *drainer) act() {
	if len(d.evict) > 0 {
		d.take(Step{Key: "evict", Reason: "EVICT", Message: "evicting " + describePods(d.evict), Action: Evict{Pods: d.evict}})
	}
	if len(d.restart) > 0 {
		message := "restarting single replicas, so that the new pod comes first: " + some(d.restart)
		d.take(Step{Key: "restart", Reason: "RESTART", Message: message, Action: Restart{Deployments: d.restart, Stamp: d.restartStamp()}})
	}
}

// recovered reports whether every moved workload is as healthy as it was. If one stays short for too
// long, it rolls the rotation back.
func (d *drainer) recovered(remaining []*corev1.Pod) bool {
	// A workload is expected to be short while its pods are on their way.
	underWay := map[*workload]bool{}
	for _, pod := range remaining {
		underWay[d.workloads.of[pod]] = underWay[d.workloads.of[pod]] || pod.DeletionTimestamp != nil
	}
	for _, pod := range d.evict {
		underWay[d.workloads.of[pod]] = true
	}
	timeout := cmp.Or(d.Resource.GetHealthTimeout().AsDuration(), defaultHealthTimeout)
	recovered := true
	for _, key := range slices.Sorted(maps.Keys(d.move.Workloads)) {
		moved, owner := d.move.Workloads[key], d.workloads.byKey[key]
		if owner == nil {
			continue
		}
		serving, expected := countPods(owner.pods, d.health.serving), min(moved.Healthy, owner.desired())
		// A restarted single replica is at full strength even while its new pod fails to start.
		_, unmoved := underWay[owner]
		restarting := unmoved && owner.deployment != nil && owner.deployment.Spec.Template.Annotations[RestartAnnotation] == d.restartStamp()
		short := serving < expected || restarting
		if !short || underWay[owner] {
			moved.ShortSince = time.Time{}
		} else if moved.ShortSince.IsZero() {
			moved.ShortSince = d.Now
		}
		d.move.Workloads[key] = moved
		if !short {
			continue
		}
		recovered = false
		message := fmt.Sprintf("%s has %d healthy of %s", owner, serving, count(expected, "pod"))
		if restarting {
			message = fmt.Sprintf("the new pod of %s is not Ready", owner)
		}
		d.hold(owner, pb.Condition_WAITING, "REPLACEMENTS_NOT_READY", message)
		if moved.ShortSince.IsZero() || d.move.Kind != record.Rotate || d.move.Back || d.health.unknown || !d.canRollBack() {
			continue
		}
		if deadline := moved.ShortSince.Add(timeout); d.Now.Before(deadline) {
			d.retryAt(deadline)
		} else {
			d.rollBack(d.changed, fmt.Sprintf("%s, %s after its pods were moved", message, timeout))
			return false
		}
	}
	return recovered
}

// checkDeadline pauses a drain that has stopped moving. It never forces.
func (d *drainer) checkDeadline(remaining []*corev1.Pod) {
	if terminating := slices.DeleteFunc(slices.Clone(remaining), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil }); len(terminating) > 0 {
		// Their grace period is theirs to use, however long it is.
		d.wait("PODS_TERMINATING", "waiting for %s to stop", describePods(terminating))
		d.retryIn(overdue)
		return
	}
	if deadline := d.move.ProgressAt.Add(d.drainTimeout()); d.Now.Before(deadline) {
		d.retryAt(deadline)
		return
	}
	if last, failed := d.progress.Setbacks["evict"]; failed {
		d.holds = append(d.holds, last.Message)
	}
	d.move.Stalled = cmp.Or(strings.Join(d.holds[:min(len(d.holds), 3)], "; "), describePods(remaining))
	d.move.StalledAt = d.changed
	d.event("DRAIN_STALLED", "pausing, as no pod moved for %s: %s", d.drainTimeout(), d.move.Stalled)
	d.again()
}

// confirmEmpty reads afresh that a GKE pool's nodes, or the named ones, hold no pod that has to move.
func (p *pool) confirmEmpty(gkeName string, names []string) bool {
	fresh, ok := need[*Kube](&p.subject, AskOccupants{Pool: gkeName})
	if !ok {
		return false
	}
	nodes := fresh.Nodes
	if names != nil {
		nodes = only(nodes, names)
	}
	pods := indexWorkloads(fresh, p.Now).podsOn(nodes, p.Memory.Move != nil && p.Memory.Move.LastNodes)
	if open := slices.IndexFunc(nodes, func(node *corev1.Node) bool { return !node.Spec.Unschedulable }); open >= 0 {
		p.wait("NOT_EMPTY", "node %s is not cordoned yet", nodes[open].Name)
	} else if len(pods) > 0 {
		p.wait("NOT_EMPTY", "%s still runs %s", gkeName, describePods(pods))
	} else {
		return true
	}
	p.retryIn(time.Second)
	return false
}
