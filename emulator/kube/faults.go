package kube

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
)

// Faults are what is wrong with the fleet. The zero value is none.
type Faults struct {
	// NeverReady picks pods that start but do not become ready.
	NeverReady []PodFault `json:"neverReady,omitempty"`
	// EvictionWebhooks refuse the eviction of some pods.
	EvictionWebhooks []EvictionWebhook `json:"evictionWebhooks,omitempty"`
	// Unreachable names clusters whose control planes drop every call, or "*" for all. Their pods run on.
	Unreachable []string `json:"unreachable,omitempty"`
	// NoRedelivery holds back the workloads of recreated clusters, and of successors.
	NoRedelivery bool `json:"noRedelivery,omitempty"`
}

// PodFault picks the pods that match every field given. With none, it is all pods from now on.
type PodFault struct {
	Cluster string `json:"cluster,omitempty"`
	// Workload is the value of the pod's "app" label.
	Workload   string            `json:"workload,omitempty"`
	NodeLabels map[string]string `json:"nodeLabels,omitempty"`
	// Running also breaks pods that already work.
	Running bool `json:"running,omitempty"`
	// BalancerOnly fails the load balancer's requests and health checks, but not the kubelet's probes.
	BalancerOnly bool `json:"balancerOnly,omitempty"`
}

// SetFaults replaces the fleet's faults. What a dropped fault broke or held back recovers.
func (f *Fleet) SetFaults(faults Faults) {
	faults.NeverReady = slices.Clone(faults.NeverReady)
	faults.Unreachable = slices.Clone(faults.Unreachable)
	faults.EvictionWebhooks = slices.Clone(faults.EvictionWebhooks)
	for i, fault := range faults.NeverReady {
		faults.NeverReady[i].NodeLabels = maps.Clone(fault.NodeLabels)
	}
	before := f.faults.Swap(&faults)
	for _, c := range f.running() {
		c.applyFaults(len(before.NeverReady)+len(faults.NeverReady)+len(before.EvictionWebhooks) > 0, before.NoRedelivery)
	}
}

func (c *Cluster) applyFaults(revisitPods, deliveryWasHeld bool) {
	c.lock.Lock()
	defer c.lock.Unlock()
	c.setReachable(!c.closed && c.fleet.faults.Load().reachable(c.id.Name))
	if deliveryWasHeld {
		c.enqueue(task{kind: deliveryTask})
	}
	if revisitPods {
		for _, k := range sortedKeys(c.pods) {
			c.enqueue(task{kind: podTask, key: k})
		}
	}
}

func (f *Faults) reachable(cluster string) bool {
	return !slices.Contains(f.Unreachable, cluster) && !slices.Contains(f.Unreachable, "*")
}

func (f *Faults) podHealth(cluster string, p *pod, n *node) (probesPass, serves bool) {
	probesPass = true
	serves = true
	for _, fault := range f.NeverReady {
		if (fault.Running || !p.proven) && (fault.Cluster == "" || fault.Cluster == cluster) &&
			(fault.Workload == "" || fault.Workload == p.workload().Name) &&
			labels.ValidatedSetSelector(fault.NodeLabels).Matches(labels.Set(n.Labels)) {
			probesPass = probesPass && fault.BalancerOnly
			serves = false
		}
	}
	return probesPass, serves
}
