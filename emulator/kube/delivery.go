package kube

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/windlass/windlass/emulator/compute"
	"github.com/windlass/windlass/emulator/kube/apiserver"
)

const (
	// redeliveryDelay is how long the delivery system takes to find a recreated cluster.
	redeliveryDelay = 500 * time.Millisecond
	// attachLag is how long a Gateway or Ingress controller takes to attach a new NEG.
	attachLag = 3 * time.Second
)

// release is a checked workload, as the delivery system remembers it. It is never edited.
type release struct {
	Workload
	objects []object
	// protocols holds the backend services that it puts under load, by path.
	protocols map[string]string
	// routes says how its NEGs go on those.
	routes autonegStatus
}

// workload is a release in one cluster.
type workload struct {
	*release
	// unattached holds the backend services that are owed its NEGs.
	unattached map[string]bool
	ready      int32
	loaded     bool // its full load is on
	stats      Stats
}

func (w Workload) key() key       { return key{Namespace: w.Namespace, Name: w.Name} }
func (w Workload) source() string { return w.Cluster + "/" + w.key().String() }
func (p *pod) workload() key      { return key{Namespace: p.Namespace, Name: p.Labels[workloadLabel]} }

// Deploy runs a workload, or updates the one of that name. It does not wait: in a cluster with no
// nodes yet, pods stay Pending. Any error but ErrNoCluster means that the workload is invalid.
func (f *Fleet) Deploy(w Workload) error {
	c := f.Serving(w.Cluster)
	if c == nil {
		return fmt.Errorf("cluster: %q: %w", w.Cluster, ErrNoCluster)
	}
	w.Cluster = c.id.DeliveredAs
	r, err := newRelease(w, c.id.Project)
	if err != nil {
		return err
	}
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.closed {
		return fmt.Errorf("cluster: %q: %w", w.Cluster, ErrNoCluster)
	}
	for _, path := range slices.Sorted(maps.Keys(r.protocols)) {
		if err := c.compute.EnsureBackendService(path, r.protocols[path]); err != nil {
			return fmt.Errorf("backendService: %w", err)
		}
	}
	if err := c.deliver(r); err != nil {
		return err
	}
	c.changeLoad(f.remember(r), r)
	return nil
}

// Serving returns the running cluster of a name or, if there is none, one that is delivered to under that name.
func (f *Fleet) Serving(name string) *Cluster {
	if c := f.Cluster(name); c != nil {
		return c
	}
	running := f.running()
	at := slices.IndexFunc(running, func(c *Cluster) bool { return c.id.DeliveredAs == name })
	if at < 0 {
		return nil
	}
	return running[at]
}

func newRelease(w Workload, project string) (*release, error) {
	w.Namespace = cmp.Or(w.Namespace, metav1.NamespaceDefault)
	w.Replicas = cmp.Or(w.Replicas, 1)
	objects, err := w.manifests()
	if err := cmp.Or(err, w.checkRegion()); err != nil {
		return nil, err
	}
	r := &release{Workload: w, protocols: map[string]string{}}
	for _, o := range objects {
		r.objects = append(r.objects, o.DeepCopyObject().(object)) // The caller keeps its maps.
	}
	if w.BackendService == "" {
		return r, nil
	}
	r.routes, err = readConfig(w.autonegService())
	if err != nil {
		return nil, fmt.Errorf("serviceAnnotations: %w", err)
	}
	for _, configs := range r.routes.BackendServices {
		for _, backend := range configs {
			protocol := "HTTP"
			if backend.Connections > 0 {
				protocol = "TCP"
			}
			r.protocols[compute.BackendServicePath(project, backend.Region, backend.Name)] = protocol
		}
	}
	return r, nil
}

// remember returns the release that r replaces, or an empty one. Nameless releases add up.
func (f *Fleet) remember(r *release) *release {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.workloads[r.Cluster] == nil {
		f.workloads[r.Cluster] = map[key]*release{}
	}
	previous := cmp.Or(f.workloads[r.Cluster][r.key()], &release{})
	if r.Name == "" {
		r = &release{Workload: r.Workload, objects: slices.Concat(previous.objects, r.objects)}
	}
	f.workloads[r.Cluster][r.key()] = r
	return previous
}

// changeLoad asks little of a new release at first. The full load comes once it is all ready.
func (c *Cluster) changeLoad(previous, r *release) {
	w := c.workloads[r.key()]
	if w == nil {
		return
	}
	for path := range previous.protocols {
		if r.protocols[path] == "" {
			c.compute.SetDemand(path, r.source(), 0)
		}
	}
	for path := range r.protocols {
		c.compute.SetDemand(path, r.source(), 1)
		if previous.protocols[path] == "" {
			w.unattached[path] = true
		}
	}
	w.loaded = false
	c.syncWorkload(w)
}

func (c *Cluster) redeliver() {
	if !c.awaitingDelivery || c.fleet.faults.Load().NoRedelivery {
		return
	}
	c.awaitingDelivery = false
	c.fleet.mu.Lock()
	releases := maps.Clone(c.fleet.workloads[c.id.DeliveredAs])
	c.fleet.mu.Unlock()
	for _, k := range sortedKeys(releases) {
		if err := c.deliver(releases[k]); err != nil {
			c.record(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "default"}},
				corev1.EventTypeWarning, "DeliveryFailed", err.Error())
		}
	}
}

func (c *Cluster) deliver(r *release) error {
	if err := c.apply(r.objects); err != nil || r.Name == "" {
		return err
	}
	w := c.workloads[r.key()]
	if w == nil {
		w = &workload{release: r, unattached: map[string]bool{}}
		c.workloads[r.key()] = w
		for _, p := range c.selected(r.Namespace, labels.SelectorFromSet(r.meta().Labels)) {
			if p.healthy() {
				w.ready++
			}
		}
	}
	c.prune(w.objects, r.objects)
	if w.Replicas != r.Replicas {
		w.stats.WasFullyReady = false
	}
	w.release = r
	c.syncWorkload(w)
	return nil
}

// apply creates objects or updates them, keeping the annotations and finalizers that others added.
func (c *Cluster) apply(objects []object) error {
	for _, o := range objects {
		o = o.DeepCopyObject().(object)
		stored := c.store.Lookup(apiserver.ResourceOf(o), apiserver.KeyOf(o))
		var err error
		switch o.(type) {
		case *corev1.Namespace, *corev1.Pod:
			if stored != nil {
				continue
			}
		}
		if stored == nil {
			err = c.store.Create(o)
		} else {
			annotations := map[string]string{}
			maps.Copy(annotations, stored.GetAnnotations())
			delete(annotations, autonegSyncAnnotation)
			maps.Copy(annotations, o.GetAnnotations())
			o.SetAnnotations(annotations)
			o.SetFinalizers(stored.GetFinalizers())
			err = c.store.Update(o)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// prune deletes the pods, Services and budgets that a new release has dropped.
func (c *Cluster) prune(before, after []object) {
	for _, old := range before {
		if old.GetLabels()[addonLabel] != "" {
			continue
		}
		switch old := old.(type) {
		case *corev1.Service, *policyv1.PodDisruptionBudget, *corev1.Pod, *appsv1.StatefulSet, *appsv1.DaemonSet, *networkingv1.Ingress, *apiserver.Database:
		case *appsv1.Deployment:
			if isAutoneg(old) {
				continue // Other workloads may rely on it.
			}
		default:
			continue
		}
		if !slices.ContainsFunc(after, func(o object) bool {
			return apiserver.ResourceOf(o) == apiserver.ResourceOf(old) && apiserver.KeyOf(o) == apiserver.KeyOf(old)
		}) {
			c.store.Discard(old, nil)
		}
	}
}

// AttachGroups puts all of a workload's NEGs on its backend services, as a person would by hand.
func (c *Cluster) AttachGroups(namespace, name string) {
	c.lock.Lock()
	defer c.lock.Unlock()
	c.attachGroups(key{Namespace: namespace, Name: name})
}

// followGroupsSoon stands for the Gateway or Ingress controller, which attaches each NEG that appears.
func (c *Cluster) followGroupsSoon(k key) {
	if w := c.workloads[k]; w != nil && (w.AttachedBy == byGateway || w.AttachedBy == byIngress) {
		c.timers.After(attachLag, func() { c.attachGroups(k) })
	}
}

func (c *Cluster) attachGroups(k key) {
	w := c.workloads[k]
	if w == nil {
		return
	}
	for path := range w.protocols {
		w.unattached[path] = true
	}
	c.attachOwedGroups(k)
}

// attachOwedGroups also does for a new workload what its owner would, in the moment that its NEGs appear.
func (c *Cluster) attachOwedGroups(k key) {
	w := c.workloads[k]
	s := apiserver.Get[*corev1.Service](c.store, k)
	if w == nil || s == nil || len(w.unattached) == 0 {
		return
	}
	intent, err := c.withGroups(s, w.routes)
	if err != nil {
		return
	}
	for path, backends := range intent.backends(c.id.Project) {
		if !w.unattached[path] {
			continue
		}
		err := c.compute.AttachBackends(path, backends)
		if refusal, ok := errors.AsType[*compute.Error](err); ok && refusal.Reason == "resourceNotReady" {
			c.timers.After(negDelay, func() { c.attachOwedGroups(k) })
			continue
		}
		delete(w.unattached, path)
		if err != nil {
			c.record(s, corev1.EventTypeWarning, "BackendError", err.Error())
		}
	}
}

func (c *Cluster) syncWorkload(w *workload) {
	if w.stats.WasFullyReady {
		w.stats.LowestReady = min(w.stats.LowestReady, w.ready)
	}
	if w.ready < w.Replicas || w.stats.WasFullyReady && w.loaded {
		return
	}
	w.loaded = true
	if !w.stats.WasFullyReady {
		w.stats.WasFullyReady = true
		w.stats.LowestReady = w.Replicas
	}
	for path := range w.protocols {
		c.compute.SetDemand(path, w.source(), w.promised())
	}
}
