package kube

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// conflictSleep is how long the API server sleeps, with the eviction unanswered, when its write to a
	// budget's status has met another. Of evictions sent together under one budget, nearly all do.
	conflictSleep = 500 * time.Millisecond
	// longestTurn does not divide conflictSleep, so that an eviction is not sent just as another wakes.
	longestTurn = 200 * time.Millisecond
	// mostOverdue keeps evictions from piling up on a server that is slow for all.
	mostOverdue     = 8
	evictionTimeout = time.Minute
)

// pace sends the evictions under a budget one after another, but does not wait out one that has met
// the disruption controller's write.
type pace struct {
	// usual is a moving average of how long the evictions took that did not sleep, or 0 before the first.
	usual atomic.Int64
	// failedLate is set from when an eviction fails after its step, until a step has none fail.
	failedLate atomic.Bool
}

// eviction is one that has been sent.
type eviction struct {
	answer  chan error
	overdue bool
	cancel  context.CancelFunc
	// release keeps the end of its step from cancelling it, and reports whether that was in time.
	release func() bool
}

// send waits for the turn, and holds it until the call is answered or well overdue.
func (p *pace) send(step context.Context, turn chan struct{}, call func(context.Context) error) eviction {
	turn <- struct{}{}
	defer func() { <-turn }()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(step), evictionTimeout)
	if step.Err() != nil {
		cancel()
	}
	sent := eviction{answer: make(chan error, 1), cancel: cancel, release: context.AfterFunc(step, cancel)}
	began := time.Now()
	usual := time.Duration(p.usual.Load())
	go func() {
		defer cancel()
		err := call(ctx)
		if took := time.Since(began); took < conflictSleep {
			p.usual.Store(int64((3*cmp.Or(usual, took) + took) / 4))
		}
		sent.answer <- err
	}()
	select {
	case <-ctx.Done():
	case <-time.After(min(cmp.Or(usual*5/2, longestTurn), longestTurn)):
		sent.overdue = true
	}
	return sent
}

// leave has the watcher see an overdue eviction through, so that the next pass need not wait for it.
// After one has failed unseen it leaves none, and the next failure reaches the planner.
func (p *pace) leave(w *watcher, pod *corev1.Pod, sent eviction) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !sent.overdue || p.failedLate.Load() || len(w.evicting) >= mostOverdue || w.ctx.Err() != nil || !sent.release() {
		return false
	}
	w.evicting[pod.UID] = true
	go func() {
		defer context.AfterFunc(w.ctx, sent.cancel)()
		err := <-sent.answer
		if err == nil {
			awaitEcho(w, []*corev1.Pod{pod}, (*watcher).showsRemoved)
		} else if p.failedLate.Store(true); inDoubt(err) {
			w.fail(err)
		}
		w.mu.Lock()
		delete(w.evicting, pod.UID)
		w.mu.Unlock()
		w.changed()
	}()
	return true
}

// podItems shows a pod as terminating while its eviction is overdue, so that nothing counts on it.
func (w *watcher) podItems() []*corev1.Pod {
	pods := w.pods.items()
	for i, pod := range pods {
		if w.evicting[pod.UID] && pod.DeletionTimestamp == nil {
			leaving := *pod
			leaving.DeletionTimestamp = new(metav1.Now())
			pods[i] = &leaving
		}
	}
	return pods
}
