package kube

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/windlass/windlass/emulator/kube/apiserver"
)

func (c *Cluster) syncStatefulSet(k key) {
	set := apiserver.Get[*appsv1.StatefulSet](c.store, k)
	if set == nil || set.DeletionTimestamp != nil {
		return
	}
	latest := set.Name + "-" + templateHash(&set.Spec.Template)
	ordered := set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
	status := appsv1.StatefulSetStatus{ObservedGeneration: set.Generation, CurrentRevision: set.Status.CurrentRevision, UpdateRevision: latest}
	settled := true
	wanted := map[*pod]bool{}
	var outdated *pod
	for ordinal := range *set.Spec.Replicas {
		name := fmt.Sprint(set.Name, "-", ordinal)
		p := c.pods[key{Namespace: k.Namespace, Name: name}]
		switch {
		case p == nil && (settled || !ordered):
			c.createMember(set, name, latest)
		case p == nil:
		case p.Labels[appsv1.StatefulSetRevisionLabel] == latest:
			status.UpdatedReplicas++
		case p.owner().UID == set.UID:
			outdated = p
		}
		wanted[p] = true
		settled = settled && p != nil && p.healthy()
	}
	surplus := slices.DeleteFunc(c.podsOf(set), func(p *pod) bool { return wanted[p] })
	slices.SortStableFunc(surplus, func(a, b *pod) int { return len(a.Name) - len(b.Name) })
	for i, p := range slices.Backward(surplus) {
		if !ordered || settled && i == len(surplus)-1 {
			c.store.Discard(p.Pod, nil)
		}
	}
	if outdated == nil {
		status.CurrentRevision = latest
		status.CurrentReplicas = status.UpdatedReplicas
	} else if settled && set.Spec.UpdateStrategy.Type == appsv1.RollingUpdateStatefulSetStrategyType {
		c.store.Discard(outdated.Pod, nil)
	}
	f := c.family(set.UID)
	next := apiserver.Edit(set)
	status.Replicas = f.total
	status.ReadyReplicas = f.ready
	status.AvailableReplicas = f.ready
	putStatus(c, next, &next.Status, status)
}

func (c *Cluster) createMember(set *appsv1.StatefulSet, name, revision string) {
	member := newPod(set, &set.Spec.Template)
	member.Name = name
	member.Labels = with(with(member.Labels, appsv1.StatefulSetRevisionLabel, revision), appsv1.StatefulSetPodNameLabel, name)
	for _, template := range set.Spec.VolumeClaimTemplates {
		claim := template.DeepCopy()
		claim.Namespace = set.Namespace
		claim.Name = template.Name + "-" + name
		c.create(claim)
		member.Spec.Volumes = append(slices.Clip(member.Spec.Volumes), corev1.Volume{Name: template.Name,
			VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}}})
	}
	c.createPod(set, member, task{kind: statefulSetTask, key: apiserver.KeyOf(set)})
}
