package realkube

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// kubelets stand in for those of all nodes. They run no container: a pod is running after its start
// time, Ready once its gates are open too, and gone after its preStop sleep.
type kubelets struct {
	*ControlPlane
	startTime time.Duration
	// stages are by UID, and belong to the watch's goroutine.
	stages map[string]stage
}

type stage int

const (
	unseen stage = iota
	started
	stopping
)

func (k *kubelets) run() error {
	return Watch(k.ctx, k.Admin, "/api/v1/pods", func(pod *corev1.Pod, gone bool) {
		switch uid := string(pod.UID); {
		case gone:
			delete(k.stages, uid)
		case pod.Spec.NodeName == "" || k.stages[uid] == stopping:
		case pod.DeletionTimestamp != nil:
			k.stages[uid] = stopping
			k.after(shutdownDelay(pod), func() error { return k.remove(pod) })
		case k.stages[uid] == unseen:
			k.stages[uid] = started
			k.after(k.startTime, func() error { return k.report(pod) })
		case pod.Status.Phase == corev1.PodRunning && holds(pod, corev1.PodReady) != gatesOpen(pod):
			k.after(0, func() error { return k.report(pod) })
		}
	})
}

func (k *kubelets) after(delay time.Duration, work func() error) {
	k.background(func() error {
		if !k.sleep(delay) {
			return nil
		}
		return work()
	})
}

func (k *kubelets) report(pod *corev1.Pod) error {
	ready := corev1.ConditionFalse
	if gatesOpen(pod) {
		ready = corev1.ConditionTrue
	}
	return unlessGone(k.Admin.Write(k.ctx, http.MethodPatch, podPath(pod)+"/status", fmt.Sprintf(`{"metadata": {"uid": %q},
		"status": {"phase": "Running", "conditions": [{"type": "Initialized", "status": "True"}, {"type": "ContainersReady", "status": "True"},
		{"type": "Ready", "status": %q, "lastTransitionTime": %q}]}}`, pod.UID, ready, time.Now().UTC().Format(time.RFC3339))))
}

func holds(pod *corev1.Pod, condition corev1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == condition && c.Status == corev1.ConditionTrue
	})
}

func gatesOpen(pod *corev1.Pod) bool {
	return !slices.ContainsFunc(pod.Spec.ReadinessGates, func(gate corev1.PodReadinessGate) bool { return !holds(pod, gate.ConditionType) })
}

func shutdownDelay(pod *corev1.Pod) time.Duration {
	if hooks := pod.Spec.Containers[0].Lifecycle; hooks != nil && hooks.PreStop != nil && hooks.PreStop.Sleep != nil {
		return time.Duration(hooks.PreStop.Sleep.Seconds) * time.Second
	}
	return 0
}
