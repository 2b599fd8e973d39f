package drain

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/traffic"
	"github.com/windlass/windlass/workers/plan/workload"
)

// noteMoving notes the health that a workload has to come back to.
func (d *Drain) noteMoving(owner *workload.Workload) {
	if _, known := d.move.Workloads[owner.Key]; known {
		return
	}
	standing := d.health.Standing(owner)
	standing.Replicas = owner.Desired()
	if before, ofGKE := d.move.SystemReplicas[owner.Key]; ofGKE {
		standing.Healthy = min(standing.Healthy, before)
		standing.Ready = min(standing.Ready, before)
	}
	pass.Put(&d.move.Workloads, owner.Key, standing)
}

// followScaleUp raises the health that a workload has to keep, as the pods that its owner has added turn healthy.
func (d *Drain) followScaleUp(owner *workload.Workload) {
	moved := d.move.Workloads[owner.Key]
	if _, ofGKE := d.move.SystemReplicas[owner.Key]; ofGKE || owner.Desired() <= moved.Replicas {
		return
	}
	counted := slices.DeleteFunc(slices.Clone(owner.Pods), workload.Released)
	moved.Healthy = max(moved.Healthy, workload.Count(counted, d.serving))
	moved.Ready = max(moved.Ready, workload.Count(counted, d.ready))
	d.move.Workloads[owner.Key] = moved
}

// HealthTimeout is how long a workload that a pool has moved may stay short.
func HealthTimeout(pool *record.Pool) time.Duration {
	return cmp.Or(pool.Resource.GetHealthTimeout().AsDuration(), traffic.DefaultHealthTimeout)
}

// awaitRecovery is Done when every moved workload is as healthy as it was. A released pod does not count,
// as it is its successor that has to work. If a workload stays short for too long, the drain gives up.
func (d *Drain) awaitRecovery(remaining []*corev1.Pod) pass.Outcome {
	// A workload is expected to be short while its pods are on their way.
	underWay := map[string]bool{}
	for _, pod := range slices.Concat(workload.Filter(remaining, workload.Terminating), d.unlist, d.evict) {
		if !d.refusedBefore(evictKey, pod) {
			underWay[d.workloads.Of[pod].Key] = true
		}
	}
	shortfalls := d.health.Shortfalls(d.move.Workloads, traffic.Deleted)
	if d.health.Unknown() {
		return pass.Waiting
	}
	short := make(map[string]bool, len(shortfalls))
	for _, shortfall := range shortfalls {
		short[shortfall.Key] = true
	}
	for key, moved := range d.move.Workloads {
		if !short[key] || underWay[key] {
			moved.ShortSince = time.Time{}
		} else if moved.ShortSince.IsZero() {
			moved.ShortSince = d.subject.Now
		}
		d.move.Workloads[key] = moved
	}
	if len(shortfalls) == 0 {
		return pass.Done
	}
	for _, shortfall := range shortfalls {
		owner := cmp.Or(d.workloads.ByKey[shortfall.Key], &workload.Workload{})
		message := shortfall.String()
		if slices.ContainsFunc(owner.Pods, workload.Released) {
			message = "the new pods of " + owner.String() + " are not Ready and healthy"
		}
		d.hold(owner, pb.Condition_WAITING, reason.ReplacementsNotReady, message)
		d.checkHealthTimeout(d.move.Workloads[shortfall.Key].ShortSince, message)
	}
	return pass.Waiting
}

// checkHealthTimeout gives up on a rotation once a workload has been short for too long.
func (d *Drain) checkHealthTimeout(shortSince time.Time, why string) {
	mayRollBack := d.move.Kind == record.Rotate && !d.move.Back && !d.subject.Forced() && d.pool.CanRollBack()
	if shortSince.IsZero() || !mayRollBack || d.GaveUp != "" {
		return
	}
	timeout := HealthTimeout(d.pool)
	if deadline := shortSince.Add(timeout); d.subject.Now.Before(deadline) {
		d.subject.RetryAt(deadline)
		return
	}
	d.GaveUp = fmt.Sprintf("%s, %s after its pods were moved", why, timeout)
}
