package kube

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/windlass/windlass/emulator/kube/apiserver"
)

func (c *Cluster) syncDaemonSet(k key) {
	set := apiserver.Get[*appsv1.DaemonSet](c.store, k)
	if set == nil {
		delete(c.daemons, k)
		return
	}
	if c.daemons[k] == nil {
		c.daemons[k] = map[string]bool{}
	}
	if set.Status.ObservedGeneration != set.Generation {
		for _, name := range slices.Sorted(maps.Keys(c.nodes)) {
			c.enqueue(task{kind: daemonPodTask, key: k, node: name})
		}
	}
	f := c.family(set.UID)
	desired := int32(len(c.daemons[k]))
	next := apiserver.Edit(set)
	putStatus(c, next, &next.Status, appsv1.DaemonSetStatus{ObservedGeneration: set.Generation,
		DesiredNumberScheduled: desired, CurrentNumberScheduled: f.active, UpdatedNumberScheduled: f.active,
		NumberReady: f.ready, NumberAvailable: f.ready, NumberUnavailable: max(0, desired-f.ready)})
}

// syncDaemonPod gives one node the DaemonSet's pod, or takes it away.
func (c *Cluster) syncDaemonPod(k key, nodeName string) {
	set := apiserver.Get[*appsv1.DaemonSet](c.store, k)
	n := c.nodes[nodeName]
	if set == nil || c.daemons[k] == nil {
		return
	}
	c.enqueue(task{kind: daemonSetTask, key: k})
	delete(c.daemons[k], nodeName)
	if n == nil {
		return
	}
	wanted := newPod(set, &set.Spec.Template)
	wanted.Spec.NodeName = nodeName
	wanted.Spec.Tolerations = append(slices.Clip(wanted.Spec.Tolerations),
		corev1.Toleration{Key: cordonTaint.Key, Operator: corev1.TolerationOpExists, Effect: cordonTaint.Effect})
	selected, _ := nodeaffinity.GetRequiredNodeAffinity(wanted).Match(n.Node) // A malformed term matches nothing.
	belongs := selected && n.untolerated(wanted.Spec.Tolerations, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute) == nil
	if belongs {
		c.daemons[k][nodeName] = true
	}
	for _, p := range c.track(c.store.PodsOn(nodeName)) {
		if p.owner().UID == set.UID {
			if !selected {
				c.store.Discard(p.Pod, nil)
			}
			return
		}
	}
	if belongs {
		setCondition(wanted, corev1.PodScheduled, true, "", "")
		c.createPod(set, wanted, task{kind: daemonPodTask, key: k, node: nodeName})
	}
}
