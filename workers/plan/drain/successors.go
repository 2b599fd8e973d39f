package drain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/workers/plan/workload"
)

// A Deployment's pod gets its successor first. With 8 replicas and a surge of 2, two pods are released,
// and their ReplicaSet starts two more. As each of those turns healthy there are 9, so one released
// pod is evicted and the next is released. There are never fewer than 8, nor more than 10.

const (
	// noRoomPatience lets a quota's count, or the scheduler, catch up with a pod that has just gone.
	noRoomPatience = 10 * time.Second
	// rolloutPatience is how long a Deployment's own rollout may keep all of its surge.
	rolloutPatience = time.Minute
	// refusalsBeforeEviction is how often the cluster may refuse a pod's release.
	refusalsBeforeEviction = 3
	// leastUnlisted is the least time between a pod's leaving its Services and its eviction.
	leastUnlisted = 2 * time.Second
)

// surge is a Deployment's pods beyond its replicas, during one pass.
type surge struct {
	// room is how many more pods may be released.
	room int32
	// spare is how many released pods have a healthy successor.
	spare allowance
}

// getsSuccessorFirst reports whether a pod goes only once its workload has one to spare.
func (d *Drain) getsSuccessorFirst(pod *corev1.Pod) bool {
	if workload.Released(pod) {
		return true
	}
	owner := d.workloads.Of[pod]
	// The pass that turns to evictions only gives the released pods back.
	evictFirst := d.move.Workloads[owner.Key].EvictFirst && d.surges[owner] == nil
	return !evictFirst && d.workloads.MayRelease(pod)
}

func (d *Drain) surgeOf(owner *workload.Workload) *surge {
	if known := d.surges[owner]; known != nil {
		return known
	}
	d.noteMoving(owner)
	d.followScaleUp(owner)
	desired := owner.Desired()
	running := workload.Filter(owner.Pods, func(pod *corev1.Pod) bool { return !workload.Terminating(pod) })
	released := workload.Count(running, workload.Released)
	before := d.move.Workloads[owner.Key]
	found := &surge{
		room: owner.Surge() - max(released, int32(len(running))-desired),
		spare: allowance{
			ready:   workload.Count(running, d.ready) - min(desired, max(before.Ready, before.Healthy)),
			serving: d.countServing(owner) - min(desired, before.Healthy),
		},
	}
	d.surges[owner] = found
	switch {
	case released == 0 && found.room <= 0 && desired > 1:
		d.evictFirstAfter(owner, rolloutPatience, "its own rollout uses all of its surge")
	case released > 0 && len(running) == len(owner.Pods):
		d.evictFirstAfter(owner, noRoomPatience, d.whyNoRoom(owner, running))
	default:
		d.evictFirstAfter(owner, 0, "")
	}
	return found
}

// whyNoRoom says why no successor can run until an old pod has gone. It is empty if one can, and also if
// it cannot run at all: evicting the old pod would then only lose it.
func (d *Drain) whyNoRoom(owner *workload.Workload, running []*corev1.Pod) string {
	if workload.Count(running, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }) > owner.Desired() {
		return ""
	}
	for _, pod := range running {
		if keptApart(pod, owner) {
			return "its pods must keep apart, and there is no place for one more"
		}
		if set := d.workloads.ReplicaSetOf(pod); set != nil && slices.ContainsFunc(set.Status.Conditions, exceedsQuota) {
			return "a ResourceQuota has no room for one more"
		}
	}
	return ""
}

func exceedsQuota(condition appsv1.ReplicaSetCondition) bool {
	return condition.Type == appsv1.ReplicaSetReplicaFailure && strings.Contains(condition.Message, "exceeded quota")
}

// keptApart reports whether the scheduler bars a pod from some node by a rule that a pod on a cordoned
// node can trip. A rule by hostname is not such a one.
func keptApart(pod *corev1.Pod, owner *workload.Workload) bool {
	var said string
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable {
			said = condition.Message
		}
	}
	if owner.Desired() == 1 && strings.Contains(said, "Insufficient") {
		// The autoscaler may yet add a node, and that is worth the wait where eviction means an outage.
		return false
	}
	shuns := slices.ContainsFunc(workload.AntiAffinity(pod), func(term corev1.PodAffinityTerm) bool { return term.TopologyKey != corev1.LabelHostname })
	spreads := slices.ContainsFunc(workload.HardSpreads(pod), func(c corev1.TopologySpreadConstraint) bool { return c.TopologyKey != corev1.LabelHostname })
	return shuns && strings.Contains(said, "anti-affinity rules") || spreads && strings.Contains(said, "topology spread constraints")
}

// evictFirstAfter has a workload's pods evicted like any others, once a cause has stood for long enough.
// An empty cause says that there is none.
func (d *Drain) evictFirstAfter(owner *workload.Workload, patience time.Duration, cause string) {
	s := d.subject
	moved := d.move.Workloads[owner.Key]
	if cause == "" {
		moved.NoRoomSince = time.Time{}
	} else if moved.NoRoomSince.IsZero() {
		moved.NoRoomSince = s.Now
	}
	deadline := moved.NoRoomSince.Add(patience)
	switch {
	case cause == "" || moved.EvictFirst:
	case s.Now.Before(deadline):
		s.RetryAt(deadline)
	default:
		moved.EvictFirst = true
		s.Event(reason.EvictFirst, "the pods of %s are evicted before their successors start, as %s", owner, cause)
		s.RetryNow()
	}
	d.move.Workloads[owner.Key] = moved
}

// startSuccessor releases a pod, if its Deployment's surge has room.
func (d *Drain) startSuccessor(pod *corev1.Pod) {
	owner := d.workloads.Of[pod]
	surge := d.surgeOf(owner)
	if surge.room <= 0 || d.move.Workloads[owner.Key].EvictFirst {
		d.holdForSuccessor(owner)
		return
	}
	last := d.subject.Progress.Setbacks[podKey(releaseKey, pod)]
	if d.forbidden(releaseKey, pod) && last.Count >= refusalsBeforeEviction && owner.Desired() > 1 {
		d.evictFirstAfter(owner, 0, "the cluster refuses their release: "+last.Message)
		return
	}
	if d.mayTry(releaseKey, pod) {
		surge.room--
		d.release = append(d.release, pod)
	}
}

func (d *Drain) holdForSuccessor(owner *workload.Workload) {
	if !d.held[owner] {
		d.hold(owner, pb.Condition_WAITING, reason.ReplacementStarting, fmt.Sprintf("%s is starting new pods, and the old ones stay until those are healthy", owner))
	}
}

// retire adds a pod to those that go, once a successor is healthy in its place and its budget can spare it.
func (d *Drain) retire(pod *corev1.Pod, budget *workload.Budget, going *[]*corev1.Pod) {
	owner := d.workloads.Of[pod]
	spare := &d.surgeOf(owner).spare
	if !spare.allows(d.countsAsServing(pod)) {
		d.holdForSuccessor(owner)
		return
	}
	if going == &d.evict && d.labelsToUnlist(pod) != nil {
		going = &d.unlist
	}
	d.spend(pod, spare, budget, going)
}

// labelsToUnlist returns the labels that a released pod has to lose before it stops, or nil if it need not or cannot.
func (d *Drain) labelsToUnlist(pod *corev1.Pod) map[string]string {
	if !workload.Released(pod) || workload.DelaysShutdown(pod) || !d.health.BehindNEG(pod) {
		return nil
	}
	return d.workloads.LabelsToUnlist(pod, d.health.BehindNEG)
}

// lostSuccessor reports whether a workload is short without the pods that have left its Services.
func (d *Drain) lostSuccessor(owner *workload.Workload) bool {
	return d.countServing(owner) < min(owner.Desired(), d.move.Workloads[owner.Key].Healthy)
}

// finishUnlisted evicts a pod that has left its Services, once its balancers have dropped it and its
// open requests have had time to end.
func (d *Drain) finishUnlisted(pod, listed *corev1.Pod, since time.Time) {
	s := d.subject
	until := since.Add(max(leastUnlisted, s.Settings.TrafficStep))
	if s.Now.Before(until) || d.health.Lists(listed) {
		s.RetryAt(until)
		d.hold(d.workloads.Of[pod], pb.Condition_WAITING, reason.LeavingBalancer, fmt.Sprintf("pod %s has no preStop hook, and runs on until its balancers have dropped it", workload.Name(pod)))
		return
	}
	if d.mayTry(evictKey, pod) {
		d.evict = append(d.evict, pod)
	}
}
