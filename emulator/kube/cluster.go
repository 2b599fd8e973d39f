package kube

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windlass/windlass/emulator/compute"
	"github.com/windlass/windlass/emulator/controlplane"
	"github.com/windlass/windlass/emulator/internal/timers"
	"github.com/windlass/windlass/emulator/kube/apiserver"
)

type (
	key    = apiserver.Key
	object = apiserver.Object
)

// Cluster is one cluster's Kubernetes. It is a controlplane.ControlPlane.
//
// Every write to its store updates the counts below and queues tasks. Releasing its lock runs them,
// so controllers need no goroutines, and whoever takes the lock finds them settled.
type Cluster struct {
	fleet   *Fleet
	compute *compute.API
	id      controlplane.Cluster
	lock    settlingLock
	timers  *timers.Set
	store   *apiserver.Store
	closed  bool

	endpoint endpoint
	queue    []task
	queued   map[task]bool

	pods      map[key]*pod
	families  map[types.UID]*family
	nodes     map[string]*node
	scheduler scheduler
	daemons   map[key]map[string]bool // the nodes that each DaemonSet should run on
	budgets   selectorIndex[*budget]
	services  selectorIndex[*service]
	negZones  map[string]int // how many nodes count for NEGs, by zone
	autoneg   autoneg

	replicaSets selectorIndex[key]
	forwarders  selectorIndex[*forwarder]
	quotas      quotas
	// switching holds the Databases whose operator is about to choose another primary.
	switching map[key]bool

	workloads        map[key]*workload
	awaitingDelivery bool
	evictions        map[key]int
}

func newCluster(f *Fleet, id controlplane.Cluster) *Cluster {
	c := &Cluster{
		fleet: f, compute: f.options.Compute, id: id, queued: map[task]bool{},
		pods: map[key]*pod{}, families: map[types.UID]*family{}, nodes: map[string]*node{},
		scheduler: newScheduler(), daemons: map[key]map[string]bool{},
		budgets: newSelectorIndex[*budget](), services: newSelectorIndex[*service](), negZones: map[string]int{},
		autoneg:   autoneg{running: map[key]bool{}, services: map[key]*registration{}},
		workloads: map[key]*workload{}, evictions: map[key]int{},
		replicaSets: newSelectorIndex[key](), forwarders: newSelectorIndex[*forwarder](), switching: map[key]bool{}, quotas: quotas{},
	}
	c.lock.settle = c.settle
	c.timers = timers.New(&c.lock)
	c.store = apiserver.NewStore(id.Name+"/"+id.ID, apiserver.Hooks{Creating: c.creating, Changed: c.changed})
	return c
}

type settlingLock struct {
	mu     sync.Mutex
	settle func()
}

func (l *settlingLock) Lock() { l.mu.Lock() }

func (l *settlingLock) Unlock() {
	defer l.mu.Unlock()
	l.settle()
}

func (c *Cluster) populate() error {
	objects := storageClasses()
	for _, name := range []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease} {
		objects = append(objects, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	if c.fleet.options.Autoneg {
		objects = append(objects, autonegObjects()...)
	}
	if c.fleet.options.SystemPods {
		objects = append(objects, SystemObjects()...)
	}
	return c.apply(objects)
}

// Close destroys the cluster without draining anything. Its NEGs stay behind.
func (c *Cluster) Close() {
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.closed {
		return
	}
	c.closed = true
	c.fleet.forget(c)
	c.timers.Close()
	c.setReachable(false)
	_ = c.endpoint.listener.Close() // Nothing more can be done with it.
	for _, p := range c.pods {
		p.kill()
	}
	for _, n := range c.nodes {
		n.finishDrains()
	}
	for _, entry := range c.forwarders.entries {
		entry.value.stopNodes()
		c.compute.CloseForwarding(entry.value.group.path)
	}
}

type taskKind int

const (
	namespaceTask taskKind = iota
	nodeTask
	podTask
	ownerTask
	deploymentTask
	replicaSetTask
	statefulSetTask
	daemonSetTask
	daemonPodTask
	jobTask
	databaseTask
	budgetTask
	quotaTask
	exposureTask
	forwarderTask
	ingressTask
	systemTask
	autonegTask
	deliveryTask
)

// task is a controller's next look at one object.
type task struct {
	kind taskKind
	key  key
	node string // for daemonPodTask
}

func (c *Cluster) enqueue(t task) {
	if !c.queued[t] {
		c.queued[t] = true
		c.queue = append(c.queue, t)
	}
}

func (c *Cluster) settle() {
	for len(c.queue) > 0 && !c.closed {
		t := c.queue[0]
		c.queue = c.queue[1:]
		delete(c.queued, t)
		c.run(t)
	}
	c.queue = nil
}

func (c *Cluster) run(t task) {
	switch t.kind {
	case namespaceTask:
		c.create(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: t.key.Name, Name: "default"}})
	case nodeTask:
		c.syncNode(t.key.Name)
	case podTask:
		c.syncPod(t.key)
	case ownerTask:
		c.syncOwner(t.key)
	case deploymentTask:
		c.syncDeployment(t.key)
	case replicaSetTask:
		c.syncReplicaSet(t.key)
	case statefulSetTask:
		c.syncStatefulSet(t.key)
	case daemonSetTask:
		c.syncDaemonSet(t.key)
	case daemonPodTask:
		c.syncDaemonPod(t.key, t.node)
	case jobTask:
		c.syncJob(t.key)
	case databaseTask:
		c.syncDatabase(t.key)
	case budgetTask:
		c.syncBudget(t.key)
	case quotaTask:
		c.syncQuotas(t.key.Namespace)
	case exposureTask:
		c.syncExposure(t.key)
	case forwarderTask:
		c.syncForwardingNodes(t.key)
	case ingressTask:
		c.syncIngress(t.key)
	case systemTask:
		c.scaleSystemPods()
	case autonegTask:
		c.syncAutoneg(t.key)
	case deliveryTask:
		c.redeliver()
	}
}

// create makes an object for a controller, which carries on if it exists or its namespace is going.
func (c *Cluster) create(o object) bool { return c.store.Create(o) == nil }

func (c *Cluster) creating(o object) error {
	switch o := o.(type) {
	case *corev1.Pod:
		c.injectReadinessGate(o)
		return c.checkQuotas(o)
	case *corev1.PersistentVolumeClaim:
		o.Spec.StorageClassName = cmp.Or(o.Spec.StorageClassName, new(defaultStorageClass))
	}
	return nil
}

func (c *Cluster) changed(before, after object) {
	subject := after
	if after == nil {
		subject = before
	}
	k := apiserver.KeyOf(subject)
	switch subject.(type) {
	case *corev1.Namespace:
		c.enqueue(task{kind: namespaceTask, key: k})
	case *corev1.Node:
		c.nodeChanged(k.Name, as[*corev1.Node](after))
	case *corev1.Pod:
		c.podChanged(k, as[*corev1.Pod](after))
	case *corev1.Service:
		c.serviceChanged(k, as[*corev1.Service](after))
		c.enqueue(task{kind: exposureTask, key: k})
	case *networkingv1.Ingress:
		c.ingressChanged(as[*networkingv1.Ingress](before), as[*networkingv1.Ingress](after))
	case *corev1.ResourceQuota:
		c.quotaChanged(k)
	case *corev1.PersistentVolume, *corev1.PersistentVolumeClaim:
		c.scheduler.storageChanged = true
		c.retryPendingSoon()
	case *policyv1.PodDisruptionBudget:
		c.budgetChanged(k, as[*policyv1.PodDisruptionBudget](before), as[*policyv1.PodDisruptionBudget](after))
	case *appsv1.Deployment:
		c.enqueue(task{kind: deploymentTask, key: k})
		c.addonChanged(subject, before == nil)
	case *appsv1.ReplicaSet:
		c.replicaSetChanged(k, as[*appsv1.ReplicaSet](before), as[*appsv1.ReplicaSet](after))
		c.enqueueController(subject, "")
	case *appsv1.StatefulSet:
		c.enqueue(task{kind: statefulSetTask, key: k})
	case *appsv1.DaemonSet:
		c.enqueue(task{kind: daemonSetTask, key: k})
	case *batchv1.Job:
		c.enqueue(task{kind: jobTask, key: k})
	case *apiserver.Database:
		c.enqueue(task{kind: databaseTask, key: k})
	}
}

// enqueueController queues the controller of a changed object, which is on node if it is a pod.
func (c *Cluster) enqueueController(o object, node string) {
	owner := metav1.GetControllerOfNoCopy(o)
	if owner == nil {
		return
	}
	k := key{Namespace: o.GetNamespace(), Name: owner.Name}
	switch owner.Kind {
	case "Deployment":
		c.enqueue(task{kind: deploymentTask, key: k})
	case "ReplicaSet":
		c.enqueue(task{kind: replicaSetTask, key: k})
	case "StatefulSet":
		c.enqueue(task{kind: statefulSetTask, key: k})
	case "DaemonSet":
		c.enqueue(task{kind: daemonPodTask, key: k, node: node})
	case "Job":
		c.enqueue(task{kind: jobTask, key: k})
	case apiserver.Databases.Kind:
		c.enqueue(task{kind: databaseTask, key: k})
	}
}

func as[T object](o object) T {
	typed, _ := o.(T)
	return typed
}

func sortedKeys[V any](m map[key]V) []key {
	return slices.SortedFunc(maps.Keys(m), apiserver.CompareKeys)
}

func ownedBy(owner object) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, apiserver.ResourceOf(owner).GroupVersionKind)}
}

// with returns a copy of labels or annotations that has one more entry.
func with(entries map[string]string, name, value string) map[string]string {
	copied := make(map[string]string, len(entries)+1)
	maps.Copy(copied, entries)
	copied[name] = value
	return copied
}

// record writes an Event about an object, or counts it again.
func (c *Cluster) record(about object, eventType, reason, message string) {
	k := key{Namespace: about.GetNamespace(), Name: fmt.Sprintf("%s.%08x", about.GetName(), crc32.ChecksumIEEE([]byte(reason+message)))}
	if earlier := apiserver.Get[*corev1.Event](c.store, k); earlier != nil {
		again := apiserver.Edit(earlier)
		again.Count = again.Count + 1
		again.LastTimestamp = apiserver.Now()
		c.store.Put(again)
		return
	}
	c.create(&corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: k.Namespace, Name: k.Name},
		InvolvedObject: corev1.ObjectReference{Kind: apiserver.ResourceOf(about).Kind, Namespace: k.Namespace, Name: about.GetName(), UID: about.GetUID()},
		Type:           eventType, Reason: reason, Message: message,
		Count: 1, FirstTimestamp: apiserver.Now(), LastTimestamp: apiserver.Now(),
	})
}
