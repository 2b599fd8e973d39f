package kube

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/resource"

	"github.com/windlass/windlass/emulator/compute"
	"github.com/windlass/windlass/emulator/internal/timers"
	"github.com/windlass/windlass/emulator/kube/apiserver"
)

// pod is a stored Pod, what selects it, and the state of its process.
type pod struct {
	*corev1.Pod
	requests amounts
	budgets  []*budget
	services []*service
	// forwarders are the Services that send it traffic through nodes.
	forwarders []*forwarder
	zone       string
	// origin is the workload that it was made for, which its labels may no longer show.
	origin key

	stage stage
	// proven is set once it has worked, after which only a fault on running pods breaks it.
	proven  bool
	serving bool
	// rolling is set once its operator means to move it.
	rolling bool
	// endpoints are kept while it terminates, as they may still be draining.
	endpoints map[*zonalGroup]*compute.Endpoint
	// left holds its places in groups that no longer select it, which may still be draining too.
	left      []*compute.Endpoint
	next      *timers.Timer // its start or its exit
	gateCheck *timers.Timer
}

type stage int

const (
	unstarted stage = iota
	starting
	running
	stopping
	gone
)

// amounts are resources in thousandths.
type amounts map[corev1.ResourceName]int64

func amountsOf(list corev1.ResourceList) amounts {
	result := make(amounts, len(list))
	for name, quantity := range list {
		result[name] = quantity.MilliValue()
	}
	return result
}

// family counts the pods of one controller.
type family struct {
	total, active, ready int32
	inZone               map[string]int
	onNode               map[string]int
}

func (c *Cluster) family(owner types.UID) family {
	if f := c.families[owner]; f != nil {
		return *f
	}
	return family{}
}

func (p *pod) key() key     { return apiserver.KeyOf(p.Pod) }
func (p *pod) active() bool { return p.DeletionTimestamp == nil && !apiserver.Finished(p.Pod) }

// healthy is Ready and not on its way out, which is what budgets and controllers count.
func (p *pod) healthy() bool { return p.active() && hasCondition(p.Pod, corev1.PodReady) }

func (p *pod) owner() metav1.OwnerReference { return controllerOf(p.Pod) }

func controllerOf(p *corev1.Pod) metav1.OwnerReference {
	if owner := metav1.GetControllerOfNoCopy(p); owner != nil {
		return *owner
	}
	return metav1.OwnerReference{}
}

// staysOnNode reports whether a drain leaves the pod where it is.
func (p *pod) staysOnNode() bool {
	return p.owner().Kind == "DaemonSet" || p.Annotations[corev1.MirrorPodAnnotationKey] != ""
}

func (c *Cluster) enqueuePod(p *pod) { c.enqueue(task{kind: podTask, key: p.key()}) }

func (c *Cluster) podChanged(k key, stored *corev1.Pod) {
	p := c.pods[k]
	if p == nil {
		p = &pod{requests: amountsOf(resource.PodRequests(stored, resource.PodResourcesOptions{}))}
		p.origin = key{Namespace: k.Namespace, Name: stored.Labels[workloadLabel]}
		c.pods[k] = p
	} else {
		c.count(p, -1)
		c.enqueueController(p.Pod, p.Spec.NodeName)
	}
	defer c.noteReadiness(p)
	c.enqueueQuotas(k.Namespace)
	if stored == nil {
		p.kill()
		delete(c.pods, k)
		c.roomFreed(p.Spec.NodeName)
		return
	}
	relabelled := p.Pod == nil || !maps.Equal(p.Labels, stored.Labels)
	if relabelled || p.owner().UID != controllerOf(stored).UID {
		c.enqueue(task{kind: ownerTask, key: k})
	}
	if relabelled && p.Pod != nil {
		c.roomFreed(p.Spec.NodeName) // It may have kept others away by anti-affinity.
	}
	p.Pod = stored
	if relabelled {
		c.match(p)
	}
	if n := c.nodes[p.Spec.NodeName]; n != nil {
		p.zone = n.zone()
	}
	c.count(p, 1)
	c.enqueuePod(p)
	c.enqueueController(stored, stored.Spec.NodeName)
}

func (c *Cluster) noteReadiness(p *pod) {
	if w := c.workloads[p.origin]; w != nil {
		c.syncWorkload(w)
	}
}

func (c *Cluster) match(p *pod) {
	p.budgets = c.budgets.matching(p.Pod)
	p.services = c.services.matching(p.Pod)
	p.forwarders = c.forwarders.matching(p.Pod)
}

// count adds a pod to every tally that it belongs in, or takes it out with a delta of -1.
func (c *Cluster) count(p *pod, delta int32) {
	healthy := int32(0)
	if p.healthy() {
		healthy = delta
	}
	if owner := p.owner().UID; owner != "" {
		c.countInFamily(owner, p, delta, healthy)
	}
	for _, b := range p.budgets {
		b.count(p, delta, healthy)
		c.enqueue(task{kind: budgetTask, key: b.key})
	}
	for _, f := range p.forwarders {
		if hasCondition(p.Pod, corev1.PodReady) {
			f.readyPods += delta
			c.enqueue(task{kind: forwarderTask, key: f.key})
		}
	}
	if n := c.nodes[p.Spec.NodeName]; n != nil {
		n.count(p, delta)
	}
	if w := c.workloads[p.workload()]; w != nil {
		w.ready += healthy
	}
}

func (c *Cluster) countInFamily(owner types.UID, p *pod, delta, healthy int32) {
	f := c.families[owner]
	if f == nil {
		f = &family{inZone: map[string]int{}, onNode: map[string]int{}}
		c.families[owner] = f
	}
	f.total += delta
	f.ready += healthy
	if p.active() {
		f.active += delta
		tally(f.inZone, p.zone, int(delta))
		tally(f.onNode, p.Spec.NodeName, int(delta))
	}
	if f.total == 0 {
		delete(c.families, owner)
	}
}

func tally[K comparable](counts map[K]int, k K, delta int) {
	counts[k] += delta
	if counts[k] == 0 {
		delete(counts, k)
	}
}

func (c *Cluster) syncPod(k key) {
	p := c.pods[k]
	if p == nil {
		return
	}
	n := c.nodes[p.Spec.NodeName]
	switch {
	case p.Spec.NodeName == "":
		if p.active() {
			c.schedule(p)
		}
	case n == nil:
		p.kill()
		c.store.Discard(p.Pod, new(int64(0)))
	case p.DeletionTimestamp != nil:
		c.terminate(p)
	case n.expels(p):
		c.store.Discard(p.Pod, nil)
	case len(n.drains) > 0 && !p.staysOnNode() && c.evictForDrain(p):
	case apiserver.Finished(p.Pod):
		p.kill()
	default:
		c.runPod(p, n)
	}
}
