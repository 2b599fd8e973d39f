package kube

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/windlass/windlass/emulator/kube/apiserver"
)

// selectorIndex finds the budgets or Services that select a pod, without trying them all.
type selectorIndex[T any] struct {
	entries map[key]selecting[T]
	// buckets files each entry under its namespace and one label that it requires, or "".
	buckets map[key][]key
}

type selecting[T any] struct {
	value    T
	selector labels.Selector
	bucket   key
}

func newSelectorIndex[T any]() selectorIndex[T] {
	return selectorIndex[T]{entries: map[key]selecting[T]{}, buckets: map[key][]key{}}
}

func (x selectorIndex[T]) get(k key) T { return x.entries[k].value }

func (x selectorIndex[T]) put(k key, value T, selector labels.Selector) {
	x.remove(k)
	bucket := key{Namespace: k.Namespace}
	if exact := apiserver.ExactLabels(selector); len(exact) > 0 {
		bucket.Name = exact[0]
	}
	x.entries[k] = selecting[T]{value, selector, bucket}
	x.buckets[bucket] = append(x.buckets[bucket], k)
}

func (x selectorIndex[T]) remove(k key) {
	if entry, ok := x.entries[k]; ok {
		x.buckets[entry.bucket] = slices.DeleteFunc(x.buckets[entry.bucket], func(other key) bool { return other == k })
		delete(x.entries, k)
	}
}

func (x selectorIndex[T]) matching(p *corev1.Pod) []T {
	var found []T
	try := func(label string) {
		for _, k := range x.buckets[key{Namespace: p.Namespace, Name: label}] {
			if entry := x.entries[k]; entry.selector.Matches(labels.Set(p.Labels)) {
				found = append(found, entry.value)
			}
		}
	}
	try("")
	for name, value := range p.Labels {
		try(name + "=" + value)
	}
	return found
}

// reselect files a changed selector, or drops it if nil, and revisits the pods it held or holds.
func reselect[T any](c *Cluster, x selectorIndex[T], k key, value T, selector labels.Selector) {
	affected := c.selected(k.Namespace, x.entries[k].selector)
	x.remove(k)
	if selector != nil {
		x.put(k, value, selector)
	}
	for _, p := range append(affected, c.selected(k.Namespace, selector)...) {
		c.count(p, -1)
		c.match(p)
		c.count(p, 1)
		c.enqueuePod(p)
	}
}

func (c *Cluster) selected(namespace string, selector labels.Selector) []*pod {
	if selector == nil {
		return nil
	}
	return c.track(apiserver.List[*corev1.Pod](c.store, namespace, selector))
}

// track returns the state that goes with each of some stored pods.
func (c *Cluster) track(stored []*corev1.Pod) []*pod {
	pods := make([]*pod, len(stored))
	for i, p := range stored {
		pods[i] = c.pods[apiserver.KeyOf(p)]
	}
	return pods
}
