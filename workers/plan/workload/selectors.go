package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Selection is something that selects pods in a namespace by their labels.
type Selection[T any] struct {
	Namespace string
	Selector  labels.Selector
	// Required are labels that every selected pod has.
	Required map[string]string
	Value    T
}

type label struct{ key, value string }

// Selectors finds what selects a pod without trying every selector, which with thousands of pods
// and budgets would be quadratic. It holds the selections by namespace.
type Selectors[T any] map[string]*filed[T]

// filed holds each selection under its rarest required label, or under the empty one if it requires none.
type filed[T any] struct {
	byLabel map[label][]Selection[T]
	// keys are those of the labels in byLabel. Most namespaces have one or two.
	keys []string
}

// NewSelectors files the selections.
func NewSelectors[T any](selections []Selection[T]) Selectors[T] {
	uses := map[label]int{}
	for _, s := range selections {
		for key, value := range s.Required {
			uses[label{key, value}]++
		}
	}
	index := Selectors[T]{}
	for _, s := range selections {
		var rarest label
		for key, value := range s.Required {
			if rarest.key == "" || uses[label{key, value}] < uses[rarest] {
				rarest = label{key, value}
			}
		}
		in := index[s.Namespace]
		if in == nil {
			in = &filed[T]{byLabel: map[label][]Selection[T]{}}
			index[s.Namespace] = in
		}
		in.byLabel[rarest] = append(in.byLabel[rarest], s)
		if !slices.Contains(in.keys, rarest.key) {
			in.keys = append(in.keys, rarest.key)
		}
	}
	return index
}

// Selecting returns what selects the pod, in no particular order.
func (index Selectors[T]) Selecting(pod *corev1.Pod) []T {
	in := index[pod.Namespace]
	if in == nil {
		return nil
	}
	var found []T
	try := func(key, value string) {
		for _, s := range in.byLabel[label{key, value}] {
			if s.Selector.Matches(labels.Set(pod.Labels)) {
				found = append(found, s.Value)
			}
		}
	}
	if len(in.keys) <= len(pod.Labels) {
		for _, key := range in.keys {
			try(key, pod.Labels[key])
		}
		return found
	}
	try("", "")
	for key, value := range pod.Labels {
		try(key, value)
	}
	return found
}
