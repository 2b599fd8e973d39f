package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"

	"github.com/windlass/windlass/emulator/kube/apiserver"
)

const (
	diskDriver          = "pd.csi.storage.gke.io"
	defaultStorageClass = "standard-rwo"
	machineFamilyLabel  = "cloud.google.com/machine-family"
)

// storageClasses returns those that every GKE cluster has.
func storageClasses() []object {
	usual := storageClass(defaultStorageClass, "pd-balanced")
	usual.Annotations = map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}
	inTree := storageClass("standard", "pd-standard")
	inTree.Provisioner = "kubernetes.io/gce-pd"
	inTree.VolumeBindingMode = new(storagev1.VolumeBindingImmediate)
	return []object{usual, storageClass("premium-rwo", "pd-ssd"), inTree}
}

func storageClass(name, diskType string) *storagev1.StorageClass {
	return &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: diskDriver, Parameters: map[string]string{"type": diskType},
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}
}

// attachRefusal says why a node cannot attach one of a pod's disks, or is empty. The scheduler does
// not know, so such a pod is bound and never starts.
func (c *Cluster) attachRefusal(p *pod, n *node) string {
	for _, disk := range c.storageOf(p).disks {
		class := apiserver.Get[*storagev1.StorageClass](c.store, key{Name: disk.Spec.StorageClassName})
		if class != nil && !attaches(n.Labels[machineFamilyLabel], class.Parameters["type"]) {
			return fmt.Sprintf("AttachVolume.Attach failed for volume %q : [%s, %s] features are not compatible for creating instance.",
				disk.Name, class.Parameters["type"], n.Labels[corev1.LabelInstanceTypeStable])
		}
	}
	return ""
}

// attaches holds the two rules that rotations meet: the fourth generation of machines takes only
// Hyperdisk, and the older general ones take no Hyperdisk Balanced.
func attaches(family, diskType string) bool {
	if strings.HasPrefix(diskType, "pd-") {
		return !strings.Contains(family, "4")
	}
	return diskType != "hyperdisk-balanced" || !slices.Contains([]string{"e2", "n1", "n2", "n2d", "t2a", "t2d", "c2", "c2d"}, family)
}

// storage is what a pod's claims ask of a node.
type storage struct {
	missing string // why no node will do
	disks   []*corev1.PersistentVolume
	unbound []*corev1.PersistentVolumeClaim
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
		default:
			s.disks = append(s.disks, disk)
		}
	}
	return s
}

func (s storage) reachableFrom(n *node) bool {
	for _, disk := range s.disks {
		affinity := disk.Spec.NodeAffinity
		if affinity == nil || affinity.Required == nil {
			continue
		}
		if matches, _ := scheduling.MatchNodeSelectorTerms(n.Node, affinity.Required); !matches { // A malformed term matches nothing.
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
				Capacity: claim.Spec.Resources.Requests, AccessModes: claim.Spec.AccessModes, StorageClassName: *cmp.Or(claim.Spec.StorageClassName, new("")),
				PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
				ClaimRef:                      &corev1.ObjectReference{Kind: claim.Kind, Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
				PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{
					Driver: diskDriver, VolumeHandle: fmt.Sprintf("projects/%s/zones/%s/disks/pvc-%s", c.id.Project, n.zone(), claim.UID),
				}},
				NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
					MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{n.zone()}}},
				}}}},
			},
			Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound},
		}
		c.create(disk)
		bound := apiserver.Edit(claim)
		bound.Spec.VolumeName = disk.Name
		bound.Status.Phase = corev1.ClaimBound
		c.store.Put(bound)
	}
}
