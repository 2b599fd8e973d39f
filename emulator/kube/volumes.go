package kube

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"

	"github.com/windlass/windlass/emulator/kube/apiserver"
)

// storage is what a pod's claims ask of a node.
type storage struct {
	missing    string // why no node will do
	affinities []*corev1.NodeSelector
	unbound    []*corev1.PersistentVolumeClaim
}

func (c *Cluster) storageOf(p *pod) (s storage) {
	for _, volume := range p.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		name := volume.PersistentVolumeClaim.ClaimName
		claim := apiserver.Get[*corev1.PersistentVolumeClaim](c.store, key{Namespace: p.Namespace, Name: name})
		if claim == nil {
			return storage{missing: fmt.Sprintf("persistentvolumeclaim %q not found", name)}
		}
		switch disk := apiserver.Get[*corev1.PersistentVolume](c.store, key{Name: claim.Spec.VolumeName}); {
		case claim.Spec.VolumeName == "":
			s.unbound = append(s.unbound, claim)
		case disk == nil:
			return storage{missing: "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"}
		case disk.Spec.NodeAffinity != nil && disk.Spec.NodeAffinity.Required != nil:
			s.affinities = append(s.affinities, disk.Spec.NodeAffinity.Required)
		}
	}
	return s
}

func (s storage) reachableFrom(n *node) bool {
	for _, affinity := range s.affinities {
		if matches, _ := scheduling.MatchNodeSelectorTerms(n.Node, affinity); !matches { // A malformed term matches nothing.
			return false
		}
	}
	return true
}

// provision gives each unbound claim a disk in the zone of its first pod, as GKE's default class does.
func (c *Cluster) provision(s storage, n *node) {
	for _, claim := range s.unbound {
		disk := &corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: "pvc-" + string(claim.UID)},
			Spec: corev1.PersistentVolumeSpec{
				Capacity: claim.Spec.Resources.Requests, AccessModes: claim.Spec.AccessModes,
				PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
				ClaimRef:                      &corev1.ObjectReference{Kind: claim.Kind, Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
				PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{
					Driver: "pd.csi.storage.gke.io", VolumeHandle: fmt.Sprintf("projects/%s/zones/%s/disks/pvc-%s", c.id.Project, n.zone(), claim.UID),
				}},
				NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
					MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{n.zone()}}},
				}}}},
			},
			Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound},
		}
		c.create(disk)
		bound := apiserver.Edit(claim)
		bound.Spec.VolumeName, bound.Status.Phase = disk.Name, corev1.ClaimBound
		c.store.Put(bound)
	}
}
