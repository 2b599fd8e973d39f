package kube

import (
	"context"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/workload"
)

// Evict removes pods through the Eviction API, which keeps to their budgets, or with Force deletes them.
func (c *Client) Evict(ctx context.Context, action pass.Evict) error {
	var budgets []*policyv1.PodDisruptionBudget
	w := c.watcher()
	patient := c.evictions.failedLate.Load()
	if w != nil && !action.Force {
		w.mu.Lock()
		budgets = w.budgets.items()
		w.mu.Unlock()
	}
	var mu sync.Mutex
	var removed []*corev1.Pod
	var failures podFailures
	settle := func(pod *corev1.Pod, err error) error {
		if err != nil {
			return failures.add(pod, err)
		}
		mu.Lock()
		defer mu.Unlock()
		removed = append(removed, pod)
		return nil
	}
	_, _ = each(byBudget(action.Pods, budgets), func(rivals []*corev1.Pod) error {
		turn := make(chan struct{}, 1)
		wave := !action.Force && isWave(rivals)
		_, err := each(rivals, func(pod *corev1.Pod) error {
			if wave {
				return settle(pod, podFailure("evict", pod, c.removeSurplus(ctx, pod)))
			}
			sent := c.evictions.send(ctx, turn, func(ctx context.Context) error { return podFailure("evict", pod, c.remove(ctx, pod, action.Force)) })
			if w != nil && !action.Force && c.evictions.leave(w, pod, sent) {
				return nil
			}
			return settle(pod, <-sent.answer)
		})
		return err
	})
	err := failures.err()
	if patient && err == nil {
		c.evictions.failedLate.Store(false)
	}
	if failures.inDoubt {
		// It may have gone through, and nothing says when the watch has caught up.
		c.StopWatching()
	}
	awaitEcho(w, removed, (*watcher).showsRemoved)
	return err
}

func (w *watcher) showsRemoved(pod *corev1.Pod) bool {
	shown := w.pods[keyOf(pod)]
	return shown == nil || shown.UID != pod.UID || shown.DeletionTimestamp != nil
}

func (c *Client) remove(ctx context.Context, pod *corev1.Pod, force bool) error {
	// A StatefulSet's next pod has the same name.
	options := metav1.NewPreconditionDeleteOptions(string(pod.UID))
	if force {
		return send(ctx, c.core.Delete().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SetHeader("Content-Type", "application/json"), options)
	}
	return c.evict(ctx, pod, options)
}

// mostPacedSurplus is how many released pods of one budget are still evicted one after another.
const mostPacedSurplus = 4

// isWave reports whether pods are too many to evict in turn, and have all been released for successors.
func isWave(pods []*corev1.Pod) bool {
	return len(pods) > mostPacedSurplus && !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return !workload.Released(pod) })
}

// removeSurplus deletes a pod whose successor serves, as a rolling update would, once a dry run has shown
// that its budget and any webhook allow its eviction. Unlike evictions, these do not queue for the budget's status.
func (c *Client) removeSurplus(ctx context.Context, pod *corev1.Pod) error {
	trial := metav1.NewPreconditionDeleteOptions(string(pod.UID))
	trial.DryRun = []string{metav1.DryRunAll}
	if err := c.evict(ctx, pod, trial); err != nil {
		return err
	}
	return c.remove(ctx, pod, true)
}

func (c *Client) evict(ctx context.Context, pod *corev1.Pod, options *metav1.DeleteOptions) error {
	request := c.core.Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction")
	return send(ctx, request.SetHeader("Content-Type", "application/json"), &policyv1.Eviction{
		TypeMeta:   metav1.TypeMeta{APIVersion: policyv1.SchemeGroupVersion.String(), Kind: "Eviction"},
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: options,
	})
}

// byBudget groups the pods that draw on one budget. Any other pod is a group of its own.
func byBudget(pods []*corev1.Pod, budgets []*policyv1.PodDisruptionBudget) (groups [][]*corev1.Pod) {
	selectors := map[string][]*labels.Selector{}
	for _, budget := range budgets {
		if selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err == nil {
			selectors[budget.Namespace] = append(selectors[budget.Namespace], &selector)
		}
	}
	selected := map[*labels.Selector][]*corev1.Pod{}
	for _, pod := range pods {
		nearby := selectors[pod.Namespace]
		if i := slices.IndexFunc(nearby, func(s *labels.Selector) bool { return (*s).Matches(labels.Set(pod.Labels)) }); i >= 0 {
			selected[nearby[i]] = append(selected[nearby[i]], pod)
		} else {
			groups = append(groups, []*corev1.Pod{pod})
		}
	}
	return slices.AppendSeq(groups, maps.Values(selected))
}
