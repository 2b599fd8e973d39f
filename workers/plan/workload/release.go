package workload

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// A Deployment's pod is moved by releasing it: without its pod-template-hash label, its ReplicaSet lets
// it go and starts a successor, while it stays Ready and in its Services. All that is needed to give it
// back is on the pod itself, so a crash loses nothing.
const (
	// ReleasedLabel marks a released pod, and holds the pod-template-hash that it had.
	ReleasedLabel = "windlass/released"
	// UnlistedAnnotation holds an Unlisting, on a released pod that has been taken out of its Services.
	UnlistedAnnotation = "windlass/unlisted"
	// SuccessorFirstAnnotation, if "false" on a Deployment or its pods, has them evicted instead.
	SuccessorFirstAnnotation = "windlass/successor-first"
)

// Unlisting is when a pod was taken out of its Services, and the labels that it lost for that.
type Unlisting struct {
	Time   time.Time         `json:"time"`
	Labels map[string]string `json:"labels"`
}

// Released reports whether Windlass has taken a pod from its ReplicaSet.
func Released(pod *corev1.Pod) bool {
	// A pass asks this of every pod several times, and owners are quicker to reach than labels.
	if metav1.GetControllerOfNoCopy(pod) != nil {
		return false
	}
	_, marked := pod.Labels[ReleasedLabel]
	return marked
}

// Unlisted returns a released pod as it was while in its Services, and when it left them. It returns nil
// for a pod that is still in them.
func Unlisted(pod *corev1.Pod) (*corev1.Pod, time.Time) {
	if !Released(pod) || pod.Annotations[UnlistedAnnotation] == "" {
		return nil, time.Time{}
	}
	var unlisting Unlisting
	if json.Unmarshal([]byte(pod.Annotations[UnlistedAnnotation]), &unlisting) != nil {
		return nil, time.Time{}
	}
	listed := *pod
	listed.Labels = maps.Clone(pod.Labels)
	maps.Copy(listed.Labels, unlisting.Labels)
	return &listed, unlisting.Time
}

// ReplicaSetOf returns the ReplicaSet that controls a pod, or that it was released from. It may be nil.
func (index *Index) ReplicaSetOf(pod *corev1.Pod) *appsv1.ReplicaSet {
	for _, owner := range pod.OwnerReferences {
		if set := index.replicaSets[owner.UID]; set != nil {
			return set
		}
	}
	return nil
}

// Surge returns how many pods a Deployment's own strategy lets it have beyond its replicas.
func (w *Workload) Surge() int32 {
	d := w.Deployment
	if d == nil || d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType || d.Annotations[SuccessorFirstAnnotation] == "false" {
		return 0
	}
	rolling := cmp.Or(d.Spec.Strategy.RollingUpdate, &appsv1.RollingUpdateDeployment{})
	limit := intstr.ValueOrDefault(rolling.MaxSurge, intstr.FromString("25%"))
	// A limit that cannot be read gives 0, and so no surge.
	surge, _ := intstr.GetScaledValueFromIntOrPercent(limit, int(w.Desired()), true)
	return int32(surge)
}

// MayRelease reports whether a pod's successor may be started while it runs.
func (index *Index) MayRelease(pod *corev1.Pod) bool {
	set := index.ReplicaSetOf(pod)
	if set == nil || index.Of[pod].Surge() == 0 || pod.Annotations[SuccessorFirstAnnotation] == "false" {
		return false
	}
	// Only a ReplicaSet that selects by the hash lets go of a pod that loses it.
	if set.Spec.Selector == nil || set.Spec.Selector.MatchLabels[appsv1.DefaultDeploymentUniqueLabelKey] == "" {
		return false
	}
	// A disk that attaches to one node at a time would leave the new pod waiting for the old one.
	return !slices.ContainsFunc(index.VolumesOf(pod), func(volume *corev1.PersistentVolume) bool {
		return !slices.Contains(volume.Spec.AccessModes, corev1.ReadWriteMany) && !slices.Contains(volume.Spec.AccessModes, corev1.ReadOnlyMany)
	})
}
