package drain

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/workload"
)

const (
	// idlePatience is how long pods stay released while something else holds their drain up.
	idlePatience = time.Minute
	// startPatience is how long a pod with no preStop hook waits for its successor, before it is given back.
	startPatience = time.Minute
)

// NoteIdle says that a pass has ended without running the drain of a move that has released pods.
func NoteIdle(s *pass.Subject, move *record.Move) {
	if move.IdleSince.IsZero() {
		move.IdleSince = s.Now
	}
	if deadline := move.IdleSince.Add(idlePatience); s.Now.Before(deadline) {
		s.RetryAt(deadline)
	}
}

// GiveBack returns released pods to their ReplicaSets, unless the drain is still moving them. It goes on
// during a pause, as it only undoes what Windlass began. It is Done when it has nothing to give back.
func (d *Drain) GiveBack(nodes []*corev1.Node) pass.Outcome {
	// A pod that seems to be terminating may yet have its eviction refused.
	released := d.workloads.PodsOn(nodes, workload.Released)
	if len(released) == 0 {
		d.move.ReturningSince = time.Time{}
		return d.unmark()
	}
	d.move.Released = true
	unwanted := workload.Filter(released, func(pod *corev1.Pod) bool { return !workload.Terminating(pod) && !d.stillMoves(pod) })
	if len(unwanted) == 0 {
		d.move.ReturningSince = time.Time{}
		return pass.Done
	}
	if d.move.ReturningSince.IsZero() {
		d.move.ReturningSince = d.subject.Now
	}
	back := d.finishOrReturn(unwanted)
	unproven := d.unprovenSuccessors(back)
	s := d.subject
	if d.health.Unknown() {
		return s.KeepOpen()
	}
	if len(d.evict) > 0 {
		s.TakeEvenIfPaused(d.evictStep())
	}
	switch {
	case len(d.unlist) > 0:
		s.TakeEvenIfPaused(d.unlistStep())
	case len(unproven) > 0:
		message := "marking successors that get no traffic to be scaled down first: " + workload.Describe(unproven)
		s.TakeEvenIfPaused(pass.Step{Key: markKey, Reason: reason.GiveBack, Message: message, Action: patchesFor(unproven, firstToGoPatch)})
	case len(back) > 0:
		message := "giving back to their ReplicaSets " + workload.Describe(back)
		s.TakeEvenIfPaused(pass.Step{Key: giveBackKey, Reason: reason.GiveBack, Message: message, Action: patchesFor(back, giveBackPatch)})
	}
	return s.KeepOpen()
}

// finishOrReturn returns the pods to give back. The ReplicaSet then stops as many at once, so a pod with
// no preStop hook finishes its move instead, unless its successor shows no sign of turning healthy.
func (d *Drain) finishOrReturn(released []*corev1.Pod) (back []*corev1.Pod) {
	lastChance := d.move.ReturningSince.Add(startPatience)
	surplus := map[*workload.Workload]int32{}
	for _, pod := range released {
		owner := d.workloads.Of[pod]
		if _, counted := surplus[owner]; !counted {
			surplus[owner] = d.countServing(owner) - owner.Desired()
		}
		listed, since := workload.Unlisted(pod)
		mayFinish := owner.Desired() > 0 && !d.forbidden(evictKey, pod) && !d.forbidden(unlistKey, pod)
		abrupt := mayFinish && listed == nil && d.labelsToUnlist(pod) != nil
		switch {
		case mayFinish && listed != nil && !d.lostSuccessor(owner):
			d.finishUnlisted(pod, listed, since)
		case abrupt && surplus[owner] > 0:
			surplus[owner]--
			if d.mayTry(unlistKey, pod) {
				d.unlist = append(d.unlist, pod)
			}
		case abrupt && d.subject.Now.Before(lastChance) && !d.move.Workloads[owner.Key].EvictFirst:
			// A successor that is starting could be serving by the time that the pod is back.
			d.holdForSuccessor(owner)
			d.subject.RetryAt(lastChance)
		case d.mayTry(giveBackKey, pod):
			back = append(back, pod)
		}
	}
	return back
}

// stillMoves reports whether the drain is working on a released pod.
func (d *Drain) stillMoves(pod *corev1.Pod) bool {
	idle := !d.move.IdleSince.IsZero() && d.subject.Now.Sub(d.move.IdleSince) >= idlePatience
	draining := d.subject.MayWrite() && d.move.Stalled == "" && !d.move.CordonedAt.IsZero() && !idle
	owner := d.workloads.Of[pod]
	if listed, _ := workload.Unlisted(pod); listed != nil && d.lostSuccessor(owner) {
		return false
	}
	// A budget allows no eviction from a Deployment at zero, but its ReplicaSet can scale the pod down.
	wanted := owner.Desired() > 0 && !d.move.Workloads[owner.Key].EvictFirst
	return draining && wanted && d.workloads.Node[pod.Spec.NodeName].Spec.Unschedulable
}

// unprovenSuccessors returns the pods that a ReplicaSet could keep in place of those it gets back, though
// they get no traffic. It scales down unready pods first, but knows nothing of load balancers.
func (d *Drain) unprovenSuccessors(back []*corev1.Pod) []*corev1.Pod {
	var unproven []*corev1.Pod
	seen := map[*workload.Workload]bool{}
	for _, pod := range back {
		owner := d.workloads.Of[pod]
		if seen[owner] {
			continue
		}
		seen[owner] = true
		unproven = append(unproven, workload.Filter(owner.Pods, func(other *corev1.Pod) bool {
			_, hasCost := other.Annotations[corev1.PodDeletionCost]
			return workload.Ready(other) && !workload.Released(other) && !hasCost && !d.refusedBefore(markKey, other) && !d.health.Serving(other)
		})...)
	}
	return unproven
}

// markedPods returns the running pods that were marked to be scaled down first.
func (d *Drain) markedPods() []*corev1.Pod {
	var marked []*corev1.Pod
	for _, key := range slices.Sorted(maps.Keys(d.move.Workloads)) {
		if owner := d.workloads.ByKey[key]; owner != nil {
			marked = append(marked, workload.Filter(owner.Pods, func(pod *corev1.Pod) bool {
				return pod.Annotations[corev1.PodDeletionCost] == firstToGo && !workload.Terminating(pod) && !d.refusedBefore(markKey, pod)
			})...)
		}
	}
	return marked
}

// unmark takes the mark off the pods that their ReplicaSets have kept.
func (d *Drain) unmark() pass.Outcome {
	marked := d.markedPods()
	d.move.Released = len(marked) > 0
	if len(marked) == 0 {
		return pass.Done
	}
	kept := workload.Filter(marked, func(pod *corev1.Pod) bool { return !d.hasSurplus(pod) })
	if len(kept) > 0 {
		message := "restoring the deletion cost of " + workload.Describe(kept)
		d.subject.TakeEvenIfPaused(pass.Step{Key: markKey, Reason: reason.GiveBack, Message: message, Action: patchesFor(kept, unmarkPatch)})
	}
	return d.subject.KeepOpen()
}

// hasSurplus reports whether a pod's ReplicaSet has yet to scale down.
func (d *Drain) hasSurplus(pod *corev1.Pod) bool {
	set := d.workloads.ReplicaSetOf(pod)
	if set == nil || set.Spec.Replicas == nil {
		return false
	}
	running := workload.Count(d.workloads.Of[pod].Pods, func(other *corev1.Pod) bool {
		return !workload.Terminating(other) && d.workloads.ReplicaSetOf(other) == set
	})
	return running > *set.Spec.Replicas
}
