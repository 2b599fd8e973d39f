package apiserver

import (
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// historyLength is how many changes of each resource a watch can resume across.
const historyLength = 5000

// Hooks let the store's owner follow it. They must not write to the store.
type Hooks struct {
	// Creating may amend or refuse an object that is about to be created.
	Creating func(Object) error
	// Changed is told of every write. before is nil on creation, and after on removal.
	Changed func(before, after Object)
}

// Store holds one cluster's objects. It has no lock of its own. Stored objects are never edited,
// so they may be read after the lock is released.
type Store struct {
	hooks      Hooks
	seed       string
	version    uint64
	serial     uint64
	tables     map[*Resource]*table
	podIndex   map[string]map[Key]bool
	dependents map[types.UID]map[reference]bool
	population map[string]int // objects in each namespace
}

type reference struct {
	resource *Resource
	key      Key
}

type table struct {
	objects map[Key]Object
	// History is a linked list, so that a watcher that lags keeps alive what it has yet to send.
	// oldest is the last change that can no longer be replayed.
	oldest, newest *change
	length         int
	wake           chan struct{} // closed at the next change
}

type change struct {
	version       uint64
	before, after Object
	next          *change
}

// NewStore returns an empty store. Its UIDs and generated names follow from seed.
func NewStore(seed string, hooks Hooks) *Store {
	return &Store{
		hooks: hooks, seed: seed, tables: map[*Resource]*table{}, podIndex: map[string]map[Key]bool{},
		dependents: map[types.UID]map[reference]bool{}, population: map[string]int{},
	}
}

func (s *Store) table(r *Resource) *table {
	if s.tables[r] == nil {
		start := &change{}
		s.tables[r] = &table{objects: map[Key]Object{}, oldest: start, newest: start}
	}
	return s.tables[r]
}

// Lookup returns a stored object, or nil.
func (s *Store) Lookup(r *Resource, key Key) Object { return s.table(r).objects[key] }

// Get returns the stored object of type T, or nil.
func Get[T Object](s *Store, key Key) T {
	var found T
	found, _ = s.Lookup(ResourceOf(found), key).(T)
	return found
}

// List returns, in order, the objects of type T that match. An empty namespace means all.
func List[T Object](s *Store, namespace string, selector labels.Selector) []T {
	var none T
	return typed[T](s.find(filter{ResourceOf(none), namespace, selector, fields.Everything()}))
}

// Dependents returns, in order, the objects of type T that name an owner.
func Dependents[T Object](s *Store, owner types.UID) []T { return typed[T](s.dependentsOf(owner)) }

func typed[T Object](objects []Object) []T {
	var result []T
	for _, o := range objects {
		if o, ok := o.(T); ok {
			result = append(result, o)
		}
	}
	return result
}

func (s *Store) dependentsOf(owner types.UID) []Object {
	var found []Object
	for ref := range s.dependents[owner] {
		found = append(found, s.Lookup(ref.resource, ref.key))
	}
	return sorted(found)
}

func sorted(objects []Object) []Object {
	slices.SortFunc(objects, func(a, b Object) int { return CompareKeys(KeyOf(a), KeyOf(b)) })
	return objects
}

// Put stores a changed copy of an object with no checks, as a controller writes status.
func (s *Store) Put(o Object) { s.write(s.Lookup(ResourceOf(o), KeyOf(o)), o) }

func (s *Store) write(before, after Object) {
	s.version++
	version := strconv.FormatUint(s.version, 10)
	subject := after
	if after == nil {
		before = Edit(before)
		subject = before
	}
	subject.SetResourceVersion(version)
	r := ResourceOf(subject)
	key := KeyOf(subject)
	t := s.table(r)
	switch {
	case after == nil:
		delete(t.objects, key)
		s.population[key.Namespace]--
	case before == nil:
		s.population[key.Namespace]++
		fallthrough
	default:
		t.objects[key] = after
	}
	if before == nil || after == nil || !sameIndexes(before, after) {
		s.index(before, false)
		s.index(after, true)
	}
	t.record(&change{version: s.version, before: before, after: after})
	s.hooks.Changed(before, after)
}

func (t *table) record(c *change) {
	t.newest.next = c
	t.newest = c
	t.length++
	if t.length > historyLength {
		t.oldest = t.oldest.next
		t.length = historyLength
	}
	if t.wake != nil {
		close(t.wake)
		t.wake = nil
	}
}

func sameIndexes(a, b Object) bool {
	if pod, ok := a.(*corev1.Pod); ok && pod.Spec.NodeName != b.(*corev1.Pod).Spec.NodeName {
		return false
	}
	return maps.Equal(a.GetLabels(), b.GetLabels()) && slices.Equal(a.GetOwnerReferences(), b.GetOwnerReferences())
}

func (s *Store) index(o Object, present bool) {
	if o == nil {
		return
	}
	key := KeyOf(o)
	for _, owner := range o.GetOwnerReferences() {
		mark(s.dependents, owner.UID, reference{ResourceOf(o), key}, present)
	}
	if pod, ok := o.(*corev1.Pod); ok {
		mark(s.podIndex, pod.Spec.NodeName, key, present)
		for name, value := range pod.Labels {
			mark(s.podIndex, name+"="+value, key, present)
		}
	}
}

func mark[K, V comparable](sets map[K]map[V]bool, set K, member V, present bool) {
	if !present {
		delete(sets[set], member)
		if len(sets[set]) == 0 {
			delete(sets, set)
		}
		return
	}
	if sets[set] == nil {
		sets[set] = map[V]bool{}
	}
	sets[set][member] = true
}

// PodsOn returns the pods bound to a node, in order.
func (s *Store) PodsOn(node string) []*corev1.Pod {
	return typed[*corev1.Pod](s.find(filter{Pods, "", labels.Everything(), fields.OneTermEqualSelector(nodeNameField, node)}))
}
