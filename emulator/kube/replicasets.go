package kube

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"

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

func (c *Cluster) syncReplicaSet(k key) {
	set := apiserver.Get[*appsv1.ReplicaSet](c.store, k)
	if set == nil || set.DeletionTimestamp != nil {
		return
	}
	missing := *set.Spec.Replicas - c.family(set.UID).active
	for range missing {
		c.create(newPod(set, &set.Spec.Template))
	}
	if missing < 0 {
		pods := slices.DeleteFunc(c.podsOf(set), func(p *pod) bool { return !p.active() })
		slices.SortStableFunc(pods, func(a, b *pod) int {
			return cmp.Or(a.progress()-b.progress(), a.deletionCost()-b.deletionCost(), b.CreationTimestamp.Compare(a.CreationTimestamp.Time))
		})
		for _, p := range pods[:min(len(pods), int(-missing))] {
			c.store.Discard(p.Pod, nil)
		}
	}
	f, next := c.family(set.UID), apiserver.Edit(set)
	if f.total == 0 {
		c.enqueueController(set, "") // Recreate waits for the last pod to exit, which status does not show.
	}
	putStatus(c, next, &next.Status, appsv1.ReplicaSetStatus{ObservedGeneration: set.Generation,
		Replicas: f.active, FullyLabeledReplicas: f.active, ReadyReplicas: f.ready, AvailableReplicas: f.ready})
}

// progress ranks a pod by how far it has come. Scaling down takes the least advanced first.
func (p *pod) progress() int {
	if p.healthy() {
		return int(gone)
	}
	return int(p.stage)
}

func (p *pod) deletionCost() int {
	cost, _ := strconv.Atoi(p.Annotations[corev1.PodDeletionCost])
	return cost
}
