package kube

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/windlass/windlass/emulator/internal/timers"
	"github.com/windlass/windlass/emulator/kube/apiserver"
)

const (
	defaultPodsPerNode = 110
	// drainPatience is how long GKE honours budgets before it removes pods regardless.
	drainPatience   = time.Hour
	autoscalerTaint = "ToBeDeletedByClusterAutoscaler"
)

var cordonTaint = corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}

// node is a stored Node and what is on it.
type node struct {
	*corev1.Node
	allocatable, used amounts
	podCount          int32
	movable           int32 // pods that a drain must move
	drains            []*drain
	// poolLabels are those that GKE last gave it.
	poolLabels map[string]string
	// ring is the scheduler's list of open nodes that this one is in, if any, and slot its place.
	ring *ring
	slot int
}

// drain is one call of DrainNodes.
type drain struct {
	remaining int
	deadline  *timers.Timer
	done      func()
}

func (n *node) zone() string { return n.Labels[corev1.LabelTopologyZone] }

func (n *node) ready() bool {
	return slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// countsForBalancers is true of cordoned nodes too.
func (n *node) countsForBalancers() bool {
	_, excluded := n.Labels[corev1.LabelNodeExcludeBalancers]
	return n.zone() != "" && n.ready() && !excluded &&
		!slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == autoscalerTaint })
}

func (n *node) count(p *pod, delta int32) {
	if !p.staysOnNode() {
		n.movable += delta
	}
	if apiserver.Finished(p.Pod) {
		return
	}
	n.podCount += delta
	for name, amount := range p.requests {
		n.used[name] += amount * int64(delta)
	}
}

// untolerated returns the first of the node's taints, of those effects, that keeps a pod away.
func (n *node) untolerated(tolerations []corev1.Toleration, effects ...corev1.TaintEffect) *corev1.Taint {
	for i, taint := range n.Spec.Taints {
		if slices.Contains(effects, taint.Effect) && !tolerates(tolerations, &n.Spec.Taints[i]) {
			return &n.Spec.Taints[i]
		}
	}
	return nil
}

func tolerates(tolerations []corev1.Toleration, taint *corev1.Taint) bool {
	return slices.ContainsFunc(tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(klog.Background(), taint, false) })
}

func (n *node) expels(p *pod) bool {
	return n.untolerated(p.Spec.Tolerations, corev1.TaintEffectNoExecute) != nil
}

// PutNode registers a Ready node, or replaces the taints of a known one, and the labels that it was last given.
func (c *Cluster) PutNode(given *corev1.Node) {
	given = given.DeepCopy()
	c.lock.Lock()
	defer c.lock.Unlock()
	if n := c.nodes[given.Name]; n != nil {
		next := apiserver.Edit(n.Node)
		next.Labels = map[string]string{}
		for name, value := range n.Labels {
			if _, fromPool := n.poolLabels[name]; !fromPool {
				next.Labels[name] = value
			}
		}
		maps.Copy(next.Labels, given.Labels)
		next.Spec.Taints = given.Spec.Taints
		n.poolLabels = given.Labels
		c.store.Put(next)
		return
	}
	status := &given.Status
	if !slices.ContainsFunc(status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady }) {
		status.Conditions = append(status.Conditions, corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue,
			Reason: "KubeletReady", LastHeartbeatTime: apiserver.Now(), LastTransitionTime: apiserver.Now()})
	}
	if status.Allocatable == nil {
		status.Allocatable = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourceMemory: resource.MustParse("16Gi")}
	}
	if _, ok := status.Allocatable[corev1.ResourcePods]; !ok {
		status.Allocatable[corev1.ResourcePods] = *resource.NewQuantity(defaultPodsPerNode, resource.DecimalSI)
	}
	if c.create(given) {
		c.nodes[given.Name].poolLabels = given.Labels
	}
}

// RemoveNodes takes machines away at once, whatever still runs on them.
func (c *Cluster) RemoveNodes(names []string) {
	c.lock.Lock()
	defer c.lock.Unlock()
	for _, name := range names {
		if n := c.nodes[name]; n != nil {
			unheld := apiserver.Edit(n.Node)
			if unheld.Finalizers != nil {
				unheld.Finalizers = nil
				c.store.Put(unheld)
			}
			c.store.Discard(unheld, nil)
		}
	}
}

// DrainNodes cordons nodes and evicts their pods within budgets, for an hour at most. It calls done,
// from another goroutine, once they are empty or gone.
func (c *Cluster) DrainNodes(names []string, done func()) {
	c.lock.Lock()
	defer c.lock.Unlock()
	d := &drain{remaining: 1, done: done} // The 1 holds it open until every node has joined.
	for _, name := range names {
		if n := c.nodes[name]; n != nil && !c.closed {
			d.remaining++
			n.drains = append(n.drains, d)
			cordoned := apiserver.Edit(n.Node)
			cordoned.Spec.Unschedulable = true
			c.store.Put(cordoned)
			c.enqueuePodsOn(name)
		}
	}
	d.deadline = c.timers.After(drainPatience, func() {
		for _, name := range names {
			for _, p := range c.track(c.store.PodsOn(name)) {
				if !p.staysOnNode() {
					c.store.Discard(p.Pod, new(int64(0)))
				}
			}
		}
	})
	d.nodeDone()
}

func (d *drain) nodeDone() {
	d.remaining--
	if d.remaining == 0 {
		d.deadline.Stop()
		go d.done()
	}
}

func (n *node) finishDrains() {
	for _, d := range n.drains {
		d.nodeDone()
	}
	n.drains = nil
}

func (c *Cluster) enqueuePodsOn(name string) {
	for _, p := range c.track(c.store.PodsOn(name)) {
		c.enqueuePod(p)
	}
}

func (c *Cluster) nodeChanged(name string, stored *corev1.Node) {
	zonesBefore := maps.Clone(c.negZones)
	n := c.nodes[name]
	if n == nil {
		n = &node{used: amounts{}}
		c.nodes[name] = n
		for _, p := range c.track(c.store.PodsOn(name)) { // Finalizers may have kept some from its last life.
			n.count(p, 1)
		}
	} else if n.countsForBalancers() {
		tally(c.negZones, n.zone(), -1)
	}
	n.leaveRing()
	if stored == nil {
		delete(c.nodes, name)
		n.finishDrains()
	} else {
		n.Node = stored
		n.allocatable = amountsOf(stored.Status.Allocatable)
		if n.countsForBalancers() {
			tally(c.negZones, n.zone(), 1)
		}
		c.roomFreed(name)
		c.enqueue(task{kind: nodeTask, key: key{Name: name}})
	}
	c.enqueuePodsOn(name)
	for _, set := range sortedKeys(c.daemons) {
		c.enqueue(task{kind: daemonPodTask, key: set, node: name})
	}
	for _, k := range sortedKeys(c.forwarders.entries) {
		c.enqueue(task{kind: forwarderTask, key: k})
	}
	for _, p := range c.track(c.store.PodsOn(name)) {
		if p.owner().Kind == apiserver.Databases.Kind {
			c.enqueueController(p.Pod, name)
		}
	}
	c.enqueue(task{kind: systemTask})
	if !maps.EqualFunc(zonesBefore, c.negZones, func(int, int) bool { return true }) {
		for _, entry := range c.services.entries {
			c.syncGroupsSoon(entry.value)
		}
	}
}

// syncNode ends the drains of an empty node, and mirrors a cordon as a taint.
func (c *Cluster) syncNode(name string) {
	n := c.nodes[name]
	if n == nil {
		return
	}
	c.runKubeProxy(n)
	if n.movable == 0 {
		n.finishDrains()
	}
	isCordon := func(t corev1.Taint) bool { return t.MatchTaint(&cordonTaint) }
	if n.Spec.Unschedulable == slices.ContainsFunc(n.Spec.Taints, isCordon) {
		return
	}
	next := apiserver.Edit(n.Node)
	next.Spec.Taints = slices.DeleteFunc(slices.Clone(n.Spec.Taints), isCordon)
	if n.Spec.Unschedulable {
		next.Spec.Taints = append(next.Spec.Taints, corev1.Taint{Key: cordonTaint.Key, Effect: cordonTaint.Effect, TimeAdded: new(apiserver.Now())})
	}
	c.store.Put(next)
}

// evictForDrain reports whether the pod is going. If a budget refuses, it will call on the pod again.
func (c *Cluster) evictForDrain(p *pod) bool {
	if c.evict(p.key(), metav1.DeleteOptions{}) == nil {
		return true
	}
	if len(p.budgets) == 1 {
		p.budgets[0].wait(p)
	}
	return false
}
