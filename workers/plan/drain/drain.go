// Package drain decides which pods leave a pool's cordoned nodes in one pass, and judges whether the
// workloads that have moved are healthy again.
package drain

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/traffic"
	"github.com/windlass/windlass/workers/plan/workload"
)

const (
	defaultTimeout = time.Hour
	// forcedTimeout is the longest that a forced drain waits for a pod to move by the rules.
	forcedTimeout = 5 * time.Minute
	// MostPods bounds a step, so that a pause or a closing window is noticed soon.
	MostPods = 1000
)

// Drain is one pass over the pods of a pool's move.
type Drain struct {
	// GaveUp says why the move has to be rolled back, once a moved workload has been short for too long.
	GaveUp string

	subject   *pass.Subject
	pool      *record.Pool
	move      *record.Move
	workloads *workload.Index
	health    *traffic.Health

	workloadSpare map[*workload.Workload]*allowance
	budgetSpare   map[*workload.Budget]*allowance

	surges        map[*workload.Workload]*surge
	servingCounts map[*workload.Workload]int32

	// These are the pods that each of the pass's steps is for.
	evict, remove, release, unlist []*corev1.Pod
	// holds says what keeps each workload's pods in place.
	holds []string
	held  map[*workload.Workload]bool
}

// New returns the drain of a pool that has a move.
func New(s *pass.Subject, pool *record.Pool, health *traffic.Health) *Drain {
	return &Drain{
		subject:       s,
		pool:          pool,
		move:          pool.Memory.Move,
		workloads:     health.Workloads,
		health:        health,
		workloadSpare: map[*workload.Workload]*allowance{},
		budgetSpare:   map[*workload.Budget]*allowance{},
		surges:        map[*workload.Workload]*surge{},
		servingCounts: map[*workload.Workload]int32{},
		held:          map[*workload.Workload]bool{},
	}
}

// Timeout is how long a pool's drain may go without moving a pod.
func Timeout(s *pass.Subject, pool *record.Pool) time.Duration {
	timeout := cmp.Or(pool.Resource.GetDrainTimeout().AsDuration(), defaultTimeout)
	if s.Forced() {
		return min(timeout, forcedTimeout)
	}
	return timeout
}

// RestartClocks stops a move's deadlines from running while its drain is not.
func RestartClocks(move *record.Move) {
	move.ProgressAt = time.Time{}
	for key, moved := range move.Workloads {
		moved.ShortSince = time.Time{}
		move.Workloads[key] = moved
	}
}

// Empty moves pods off cordoned nodes as fast as budgets and health allow. It is Done when the nodes
// are empty and the moved workloads healthy.
func (d *Drain) Empty(nodes []*corev1.Node) pass.Outcome {
	s := d.subject
	pods := d.podsOn(nodes)
	open := len(pods) == 0 || d.move.Back || s.AwaitWindow(pass.NodeDisruption) == pass.Done
	d.forgetGonePods(pods)
	d.move.IdleSince = time.Time{}
	takenElsewhere := d.takenByOtherPools()
	for _, pod := range d.standbysFirst(d.movingNow(pods)) {
		// When the window closes, the pods that have a successor on its way finish moving.
		if (open || workload.Released(pod)) && !takenElsewhere(pod) {
			d.consider(pod)
		}
	}
	recovery := d.awaitRecovery(pods)
	if d.health.Unknown() || d.GaveUp != "" {
		return s.KeepOpen()
	}
	d.takeSteps()
	switch {
	case len(pods) == 0 && recovery == pass.Done:
		d.move.ProgressAt = time.Time{}
		return pass.Done
	case len(pods) == 0 && s.Forced() && d.overdue():
		// The deadline stays passed, so that a forced drain does not wait for health again.
		return pass.Done
	case !open:
		d.move.ProgressAt = time.Time{}
	default:
		d.checkDeadline(pods)
	}
	return s.KeepOpen()
}

// Watch stands in for Empty while that waits for nodes, as moved workloads can still fail.
func (d *Drain) Watch(nodes []*corev1.Node) {
	d.awaitRecovery(d.workloads.PodsToMove(nodes, false))
}

// podsOn returns the pods that are left to move, and notes any progress.
func (d *Drain) podsOn(nodes []*corev1.Node) []*corev1.Pod {
	d.move.LastNodes = d.move.Kind != record.Rotate && len(d.workloads.Remaining(nodes)) == 0
	pods := d.workloads.PodsToMove(nodes, d.move.LastNodes)
	if d.subject.Forced() {
		// These would only come back again, so they go with their nodes.
		pods = slices.DeleteFunc(pods, d.cameBack)
	}
	left := int32(len(pods))
	if d.move.ProgressAt.IsZero() || left < d.move.PodsLeft {
		d.move.ProgressAt = d.subject.Now
	}
	d.move.PodsLeft = left
	return pods
}

// hold says what keeps a workload's pods in place, once for each workload.
func (d *Drain) hold(owner *workload.Workload, kind pb.Condition_Type, why reason.Reason, message string) {
	if !d.held[owner] {
		d.held[owner] = true
		d.holds = append(d.holds, message)
		d.subject.Note(kind, why, message)
	}
}

func (d *Drain) deadline() time.Time { return d.move.ProgressAt.Add(Timeout(d.subject, d.pool)) }

func (d *Drain) overdue() bool { return !d.subject.Now.Before(d.deadline()) }

// checkDeadline pauses a drain that has stopped moving. It never forces.
func (d *Drain) checkDeadline(remaining []*corev1.Pod) {
	s := d.subject
	if terminating := workload.Filter(remaining, workload.Terminating); len(terminating) > 0 {
		// Their grace period is theirs to use, however long it is.
		s.Wait(reason.PodsTerminating, "waiting for the shutdown of %s", workload.Describe(terminating))
		s.RetryIn(workload.Overdue)
		return
	}
	s.RetryAt(d.deadline())
	if !d.overdue() || s.Forced() || d.makesProgress() {
		return
	}
	if last, failed := s.Progress.Setbacks[evictKey]; failed {
		d.holds = append(d.holds, last.Message)
	}
	d.move.Stalled = cmp.Or(strings.Join(d.holds[:min(len(d.holds), 3)], "; "), workload.Describe(remaining))
	d.move.StalledAt = s.LastWrite
	s.Event(reason.DrainStalled, "pausing, as no pod moved for %s: %s", Timeout(s, d.pool), d.move.Stalled)
	s.Again()
}
