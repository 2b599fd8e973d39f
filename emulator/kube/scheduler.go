package kube

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/windlass/windlass/emulator/internal/timers"
	"github.com/windlass/windlass/emulator/kube/apiserver"
)

const (
	// candidates is how many fitting nodes of a zone are compared, as the real scheduler samples too.
	candidates = 8
	// retryDelay lets nodes that arrive together all be there when pending pods are tried again.
	retryDelay = 10 * time.Millisecond
	noNodes    = "no nodes available to schedule pods"
)

type scheduler struct {
	rings map[string]*ring // by zone
	// cordoned holds the nodes that take only pods which tolerate a cordon.
	cordoned *ring
	// pending holds pods that fit nowhere, in classes that fit the same nodes.
	pending map[string]*pendingClass
	// freed and storageChanged say what has changed since pending pods were last tried.
	freed          map[string]bool
	storageChanged bool
	retry          *timers.Timer
}

type pendingClass struct {
	pods    []*pod
	member  map[*pod]bool
	message string
}

// ring is the nodes of a zone that may have room, visited in turn.
type ring struct {
	nodes  []*node
	cursor int
}

func newScheduler() scheduler {
	return scheduler{rings: map[string]*ring{}, cordoned: &ring{}, pending: map[string]*pendingClass{}, freed: map[string]bool{}}
}

func (n *node) full() bool { return int64(n.podCount)*1000 >= n.allocatable[corev1.ResourcePods] }

func (n *node) leaveRing() {
	if r := n.ring; r != nil {
		last := r.nodes[len(r.nodes)-1]
		r.nodes[n.slot] = last
		last.slot = n.slot
		r.nodes = r.nodes[:len(r.nodes)-1]
		n.ring = nil
	}
}

// roomFreed notes that a node is new, has changed or has lost a pod.
func (c *Cluster) roomFreed(name string) {
	s := &c.scheduler
	n := c.nodes[name]
	if n == nil {
		return
	}
	if len(n.drains) > 0 {
		c.enqueue(task{kind: nodeTask, key: key{Name: name}})
	}
	if !n.ready() {
		return
	}
	if n.ring == nil {
		if s.rings[n.zone()] == nil {
			s.rings[n.zone()] = &ring{}
		}
		n.ring = s.rings[n.zone()]
		if n.Spec.Unschedulable {
			n.ring = s.cordoned
		}
		n.slot = len(n.ring.nodes)
		n.ring.nodes = append(n.ring.nodes, n)
	}
	if len(s.pending) > 0 {
		s.freed[name] = true
		c.retryPendingSoon()
	}
}

// placement is what a pod asks of a node.
type placement struct {
	*pod
	affinity nodeaffinity.RequiredNodeAffinity
	storage  storage
	// avoided holds the nodes' labels, by topology key, that its required anti-affinity rules out.
	avoided map[string]map[string]bool
}

func (c *Cluster) placement(p *pod) placement {
	return placement{p, nodeaffinity.GetRequiredNodeAffinity(p.Pod), c.storageOf(p), c.avoidedBy(p)}
}

// avoidedBy counts terminating pods too, as the real scheduler does.
func (c *Cluster) avoidedBy(p *pod) map[string]map[string]bool {
	if p.Spec.Affinity == nil || p.Spec.Affinity.PodAntiAffinity == nil {
		return nil
	}
	avoided := map[string]map[string]bool{}
	for _, term := range p.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		if avoided[term.TopologyKey] == nil {
			avoided[term.TopologyKey] = map[string]bool{}
		}
		selector, _ := metav1.LabelSelectorAsSelector(term.LabelSelector) // A malformed term matches nothing.
		for _, other := range c.selected(p.Namespace, selector) {
			if n := c.nodes[other.Spec.NodeName]; n != nil && !apiserver.Finished(other.Pod) {
				avoided[term.TopologyKey][n.Labels[term.TopologyKey]] = true
			}
		}
	}
	return avoided
}

// obstacle says, in the real scheduler's words, why the pod does not fit a node, or is empty.
func (p placement) obstacle(n *node) string {
	if p.storage.missing != "" {
		return p.storage.missing
	}
	// Under GKE's own drain, a pod that came back would be evicted again with no time passing.
	if n.Spec.Unschedulable && (len(n.drains) > 0 || !tolerates(p.Spec.Tolerations, &cordonTaint)) {
		return "node(s) were unschedulable"
	}
	if !n.ready() || n.untolerated(p.Spec.Tolerations, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute) != nil {
		return "node(s) had untolerated taint(s)"
	}
	if matches, _ := p.affinity.Match(n.Node); !matches { // A malformed term matches nothing.
		return "node(s) didn't match Pod's node affinity/selector"
	}
	if n.full() {
		return "Too many pods"
	}
	short := ""
	for name, amount := range p.requests {
		if amount > 0 && n.used[name]+amount > n.allocatable[name] && (short == "" || string(name) < short) {
			short = string(name)
		}
	}
	if short != "" {
		return "Insufficient " + short
	}
	if !p.storage.reachableFrom(n) {
		return "node(s) had volume node affinity conflict"
	}
	for topology, taken := range p.avoided {
		if domain, ok := n.Labels[topology]; ok && taken[domain] {
			return "node(s) didn't match pod anti-affinity rules"
		}
	}
	return ""
}

// class is the same for pods that fit the same nodes.
func (p placement) class() string {
	if p.owner().Kind == "ReplicaSet" {
		return string(p.owner().UID)
	}
	return string(p.UID)
}

func (c *Cluster) schedule(p *pod) {
	wanted := c.placement(p)
	class := c.scheduler.pending[wanted.class()]
	if class == nil {
		if c.place(wanted) {
			return
		}
		class = &pendingClass{member: map[*pod]bool{}, message: c.explain(wanted)}
		c.scheduler.pending[wanted.class()] = class
	}
	if !class.member[p] {
		class.pods = append(class.pods, p)
		class.member[p] = true
	}
	if next := apiserver.Edit(p.Pod); setCondition(next, corev1.PodScheduled, false, corev1.PodReasonUnschedulable, class.message) {
		c.store.Put(next)
	}
}

// place binds a pod to a node, spreading its family over zones first and nodes second.
func (c *Cluster) place(p placement) bool {
	siblings := c.family(p.owner().UID)
	zones := slices.SortedFunc(maps.Keys(c.scheduler.rings), func(a, b string) int {
		return cmp.Or(siblings.inZone[a]-siblings.inZone[b], strings.Compare(a, b))
	})
	var best *node
	compare := func(nodes *ring) {
		for _, n := range nodes.sample(p) {
			if best == nil || cmp.Or(siblings.onNode[n.Name]-siblings.onNode[best.Name], int(n.podCount-best.podCount)) < 0 {
				best = n
			}
		}
	}
	for _, zone := range zones {
		if best != nil && siblings.inZone[zone] > siblings.inZone[best.zone()] {
			break
		}
		compare(c.scheduler.rings[zone])
	}
	if tolerates(p.Spec.Tolerations, &cordonTaint) {
		compare(c.scheduler.cordoned)
	}
	if best == nil {
		return false
	}
	c.provision(p.storage, best)
	bound := apiserver.Edit(p.Pod)
	bound.Spec.NodeName = best.Name
	setCondition(bound, corev1.PodScheduled, true, "", "")
	c.store.Put(bound)
	if best.full() {
		best.leaveRing()
	}
	return true
}

func (r *ring) sample(p placement) []*node {
	var fitting []*node
	for range r.nodes {
		r.cursor = (r.cursor + 1) % len(r.nodes)
		if n := r.nodes[r.cursor]; p.obstacle(n) == "" {
			fitting = append(fitting, n)
			if len(fitting) == candidates {
				break
			}
		}
	}
	return fitting
}

func (c *Cluster) explain(p placement) string {
	if len(c.nodes) == 0 {
		return noNodes
	}
	counts := map[string]int{}
	for _, n := range c.nodes {
		counts[p.obstacle(n)]++
	}
	var reasons []string
	for reason, count := range counts {
		reasons = append(reasons, fmt.Sprint(count, " ", reason))
	}
	slices.Sort(reasons)
	return fmt.Sprintf("0/%d nodes are available: %s.", len(c.nodes), strings.Join(reasons, ", "))
}

func (c *Cluster) retryPendingSoon() {
	if s := &c.scheduler; s.retry == nil && len(s.pending) > 0 {
		s.retry = c.timers.After(retryDelay, c.retryPending)
	}
}

// retryPending tries a class again only if one of the nodes that changed could take it.
func (c *Cluster) retryPending() {
	s := &c.scheduler
	freed := s.freed
	everything := s.storageChanged
	s.freed = map[string]bool{}
	s.storageChanged = false
	s.retry = nil
	for _, name := range slices.Sorted(maps.Keys(s.pending)) {
		class := s.pending[name]
		for ; len(class.pods) > 0; class.pods = class.pods[1:] {
			if p := class.pods[0]; c.pods[p.key()] == p && p.active() {
				wanted := c.placement(p)
				// A pod that leaves one node can free a whole zone of anti-affinity.
				mayFit := everything || len(wanted.avoided) > 0 || c.fitsAny(wanted, freed)
				if !mayFit || !c.place(wanted) {
					c.explainAgain(class, wanted)
					break
				}
			}
			delete(class.member, class.pods[0])
		}
		if len(class.pods) == 0 {
			delete(s.pending, name)
		}
	}
}

// fitsAny stops at the first node that fits, so placing a whole class costs little more than its size.
func (c *Cluster) fitsAny(p placement, names map[string]bool) bool {
	for name := range names {
		if n := c.nodes[name]; n != nil && p.obstacle(n) == "" {
			return true
		}
	}
	return false
}

// explainAgain gives a real reason to pods that were first tried before the cluster had nodes.
func (c *Cluster) explainAgain(class *pendingClass, p placement) {
	if class.message != noNodes {
		return
	}
	class.message = c.explain(p)
	for _, waiting := range class.pods {
		c.enqueuePod(waiting)
	}
}
