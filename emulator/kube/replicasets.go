package kube

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"math/bits"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/windlass/windlass/emulator/kube/apiserver"
)

// newPod shares the template's maps and slices, which nothing edits once stored.
func newPod(owner object, template *corev1.PodTemplateSpec) *corev1.Pod {
	return &corev1.Pod{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: owner.GetNamespace(), GenerateName: owner.GetName() + "-",
		Labels: template.Labels, Annotations: template.Annotations, OwnerReferences: ownedBy(owner),
	}}
}

func templateHash(template *corev1.PodTemplateSpec) string {
	encoded, _ := template.Marshal() // Generated code that cannot fail; it sorts maps.
	return rand.SafeEncodeString(fmt.Sprint(crc32.ChecksumIEEE(encoded)))
}

func (c *Cluster) podsOf(owner object) []*pod {
	return c.track(apiserver.Dependents[*corev1.Pod](c.store, owner.GetUID()))
}

// putStatus stores an edited copy whose status may have changed.
func putStatus[S any](c *Cluster, edited object, target *S, status S) {
	if !equality.Semantic.DeepEqual(*target, status) {
		*target = status
		c.store.Put(edited)
	}
}

func (c *Cluster) replicaSetChanged(k key, before, after *appsv1.ReplicaSet) {
	if after == nil {
		c.replicaSets.remove(k)
		return
	}
	if before == nil {
		selector, _ := metav1.LabelSelectorAsSelector(after.Spec.Selector) // Admission has checked it.
		c.replicaSets.put(k, k, selector)
		for _, p := range c.selected(k.Namespace, selector) {
			c.enqueue(task{kind: ownerTask, key: p.key()})
		}
	}
	c.enqueue(task{kind: replicaSetTask, key: k})
}

func (c *Cluster) syncReplicaSet(k key) {
	set := apiserver.Get[*appsv1.ReplicaSet](c.store, k)
	if set == nil || set.DeletionTimestamp != nil {
		return
	}
	missing := *set.Spec.Replicas - c.family(set.UID).active
	refusal := ""
	for i := int32(0); i < missing && refusal == ""; i++ {
		refusal = c.createPod(set, newPod(set, &set.Spec.Template), task{kind: replicaSetTask, key: k})
	}
	if missing < 0 {
		pods := c.inScaleDownOrder(set)
		for _, p := range pods[:min(len(pods), int(-missing))] {
			c.store.Discard(p.Pod, nil)
		}
	}
	f := c.family(set.UID)
	next := apiserver.Edit(set)
	if f.total == 0 {
		c.enqueueController(set, "") // Recreate waits for the last pod to exit, which status does not show.
	}
	putStatus(c, next, &next.Status, appsv1.ReplicaSetStatus{ObservedGeneration: set.Generation, Conditions: replicaFailure(set, refusal),
		Replicas: f.active, FullyLabeledReplicas: f.active, ReadyReplicas: f.ready, AvailableReplicas: f.ready})
}

// replicaFailure returns the set's conditions. Like the real one, it keeps the first refusal's words.
func replicaFailure(set *appsv1.ReplicaSet, refusal string) []appsv1.ReplicaSetCondition {
	switch {
	case refusal == "":
		return nil
	case len(set.Status.Conditions) > 0:
		return set.Status.Conditions
	}
	return []appsv1.ReplicaSetCondition{{Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue,
		Reason: failedCreate, Message: refusal, LastTransitionTime: apiserver.Now()}}
}

// inScaleDownOrder returns the set's active pods in the order that Kubernetes deletes them: the least
// advanced first, then the cheapest, those that share a node with most siblings, and the newest.
func (c *Cluster) inScaleDownOrder(set *appsv1.ReplicaSet) []*pod {
	related := []*appsv1.ReplicaSet{set}
	if parent := metav1.GetControllerOfNoCopy(set); parent != nil {
		related = apiserver.Dependents[*appsv1.ReplicaSet](c.store, parent.UID)
	}
	siblings := func(p *pod) (count int) {
		for _, other := range related {
			count += c.family(other.UID).onNode[p.Spec.NodeName]
		}
		return count
	}
	pods := slices.DeleteFunc(c.podsOf(set), func(p *pod) bool { return !p.active() })
	now := time.Now()
	slices.SortFunc(pods, func(a, b *pod) int {
		return cmp.Or(
			a.progress()-b.progress(),
			a.deletionCost()-b.deletionCost(),
			siblings(b)-siblings(a),
			a.ageRank(now)-b.ageRank(now),
			cmp.Compare(a.UID, b.UID),
		)
	})
	return pods
}

// progress ranks a pod by how far it has come: unscheduled, pending, running or ready.
func (p *pod) progress() int {
	switch {
	case p.Spec.NodeName == "":
		return 0
	case p.Status.Phase == corev1.PodPending:
		return 1
	case !p.healthy():
		return 2
	}
	return 3
}

// ageRank is the logarithm of how long a pod has been ready, or else has existed. Kubernetes takes
// pods of one rank for equally old.
func (p *pod) ageRank(now time.Time) int {
	since := p.CreationTimestamp
	for _, condition := range p.Status.Conditions {
		if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue {
			since = condition.LastTransitionTime
		}
	}
	return bits.Len64(uint64(max(0, now.Sub(since.Time))))
}

func (p *pod) deletionCost() int {
	cost, _ := strconv.Atoi(p.Annotations[corev1.PodDeletionCost])
	return cost
}
