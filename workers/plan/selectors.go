package plan

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// selection is something that selects pods in a namespace by their labels.
type selection[T any] struct {
	namespace string
	selector  labels.Selector
	// required are labels that every selected pod has.
	required map[string]string
	value    T
}

type labelKey struct{ namespace, key, value string }

// selectorIndex finds what selects a pod without trying every selector, which with thousands of pods
// and budgets would be quadratic. Each selection is filed under its rarest required label.
type selectorIndex[T any] map[labelKey][]selection[T]

func newSelectorIndex[T any](selections []selection[T]) selectorIndex[T] {
	uses := map[labelKey]int{}
	for _, s := range selections {
		for key, value := range s.required {
			uses[labelKey{s.namespace, key, value}]++
		}
	}
	index := selectorIndex[T]{}
	for _, s := range selections {
		rarest := labelKey{namespace: s.namespace}
		for key, value := range s.required {
			if candidate := (labelKey{s.namespace, key, value}); rarest.key == "" || uses[candidate] < uses[rarest] {
				rarest = candidate
			}
		}
		index[rarest] = append(index[rarest], s)
	}
	return index
}

// selecting returns what selects the pod, in no particular order.
func (index selectorIndex[T]) selecting(pod *corev1.Pod) (found []T) {
	if len(index) == 0 {
		return nil
	}
	try := func(key labelKey) {
		for _, s := range index[key] {
			if s.selector.Matches(labels.Set(pod.Labels)) {
				found = append(found, s.value)
			}
		}
	}
	try(labelKey{namespace: pod.Namespace})
	for key, value := range pod.Labels {
		try(labelKey{pod.Namespace, key, value})
	}
	return found
}
