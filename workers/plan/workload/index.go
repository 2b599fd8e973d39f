// Package workload indexes what runs in a cluster: which pods belong together, where they run, and
// which budgets and volumes they have.
package workload

import (
	"cmp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// Objects is what runs in a cluster. The order of each list means nothing.
type Objects struct {
	Nodes           []*corev1.Node
	Pods            []*corev1.Pod
	Budgets         []*policyv1.PodDisruptionBudget
	Deployments     []*appsv1.Deployment
	ReplicaSets     []*appsv1.ReplicaSet
	StatefulSets    []*appsv1.StatefulSet
	DaemonSets      []*appsv1.DaemonSet
	CronJobs        []*batchv1.CronJob
	Volumes         []*corev1.PersistentVolume
	StorageClasses  []*storagev1.StorageClass
	NetworkPolicies []*networkingv1.NetworkPolicy
}

// Index is a cluster's Objects, arranged for the planner's questions. It leaves finished pods out.
type Index struct {
	*Objects
	// Node holds the nodes by name.
	Node map[string]*corev1.Node
	// Movable holds, by node, the pods that have to leave before the node can go.
	Movable map[string][]*corev1.Pod
	// Resident holds, by node, the pods that go with it.
	Resident map[string][]*corev1.Pod
	// ByKey holds the workloads by their Key.
	ByKey map[string]*Workload
	// Of holds the workload of each pod, other than those that a node runs by itself.
	Of map[*corev1.Pod]*Workload
	// BudgetsOf holds the budgets that select each pod.
	BudgetsOf map[*corev1.Pod][]*Budget

	volumeByClaim map[string]*corev1.PersistentVolume
	replicaSets   map[types.UID]*appsv1.ReplicaSet
	// policySelectors is nil until it is needed.
	policySelectors []labels.Selector
}

// NewIndex indexes a cluster as it is at one moment.
func NewIndex(objects *Objects, now time.Time) *Index {
	index := &Index{
		Objects:       objects,
		Node:          make(map[string]*corev1.Node, len(objects.Nodes)),
		Movable:       map[string][]*corev1.Pod{},
		Resident:      map[string][]*corev1.Pod{},
		ByKey:         map[string]*Workload{},
		Of:            make(map[*corev1.Pod]*Workload, len(objects.Pods)),
		BudgetsOf:     make(map[*corev1.Pod][]*Budget, len(objects.Pods)),
		volumeByClaim: map[string]*corev1.PersistentVolume{},
		replicaSets:   make(map[types.UID]*appsv1.ReplicaSet, len(objects.ReplicaSets)),
	}
	for _, node := range objects.Nodes {
		index.Node[node.Name] = node
	}
	for _, volume := range objects.Volumes {
		if claim := volume.Spec.ClaimRef; claim != nil {
			index.volumeByClaim[claim.Namespace+"/"+claim.Name] = volume
		}
	}
	byController := index.addControllers()
	budgets := indexBudgets(objects.Budgets)
	for _, pod := range objects.Pods {
		if !finished(pod, now) {
			index.addPod(pod, byController, budgets)
		}
	}
	return index
}

func (index *Index) addPod(pod *corev1.Pod, byController map[types.UID]*Workload, budgets Selectors[*Budget]) {
	if selecting := budgets.Selecting(pod); len(selecting) > 0 {
		index.BudgetsOf[pod] = selecting
		for _, budget := range selecting {
			budget.Pods = append(budget.Pods, pod)
		}
	}
	node := pod.Spec.NodeName
	if _, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; mirror {
		index.Resident[node] = append(index.Resident[node], pod)
		return
	}
	owner := index.ownerOf(pod, byController)
	owner.Pods = append(owner.Pods, pod)
	index.Of[pod] = owner
	if owner.Kind == KindDaemonSet {
		index.Resident[node] = append(index.Resident[node], pod)
	} else {
		index.Movable[node] = append(index.Movable[node], pod)
	}
}

func (index *Index) ownerOf(pod *corev1.Pod, byController map[types.UID]*Workload) *Workload {
	controller := metav1.GetControllerOfNoCopy(pod)
	if controller == nil {
		if set := index.ReplicaSetOf(pod); set != nil && Released(pod) {
			return byController[set.UID]
		}
		return index.add(barePod, pod.Namespace, pod.Name)
	}
	owner := byController[controller.UID]
	if owner == nil {
		owner = index.add(controller.Kind, pod.Namespace, controller.Name)
		byController[controller.UID] = owner
	}
	return owner
}

func (index *Index) add(kind, namespace, name string) *Workload {
	key := kind + "/" + namespace + "/" + name
	if index.ByKey[key] == nil {
		index.ByKey[key] = &Workload{Key: key, Kind: kind, Namespace: namespace}
	}
	return index.ByKey[key]
}

// addControllers returns the workload of each controller that Windlass reads, by its UID.
func (index *Index) addControllers() map[types.UID]*Workload {
	byController := map[types.UID]*Workload{}
	add := func(kind string, object *metav1.ObjectMeta, replicas *int32, template *corev1.PodTemplateSpec) *Workload {
		added := index.add(kind, object.Namespace, object.Name)
		added.Replicas = cmp.Or(replicas, new(int32(1)))
		added.Template = template
		byController[object.UID] = added
		return added
	}
	for _, deployment := range index.Deployments {
		add(kindDeployment, &deployment.ObjectMeta, deployment.Spec.Replicas, &deployment.Spec.Template).Deployment = deployment
	}
	for _, set := range index.StatefulSets {
		add(kindStatefulSet, &set.ObjectMeta, set.Spec.Replicas, &set.Spec.Template)
	}
	for _, set := range index.DaemonSets {
		add(KindDaemonSet, &set.ObjectMeta, &set.Status.DesiredNumberScheduled, &set.Spec.Template)
	}
	for _, job := range index.CronJobs {
		add(kindCronJob, &job.ObjectMeta, new(int32(0)), &job.Spec.JobTemplate.Spec.Template)
	}
	for _, set := range index.ReplicaSets {
		index.replicaSets[set.UID] = set
		if deployment := byController[ControllerOf(set)]; deployment != nil {
			byController[set.UID] = deployment
		} else {
			add(kindReplicaSet, &set.ObjectMeta, set.Spec.Replicas, nil)
		}
	}
	return byController
}

// DiskType returns the type of the Compute disk behind a volume, or "" if that cannot be told.
func (index *Index) DiskType(volume *corev1.PersistentVolume) string {
	for _, class := range index.StorageClasses {
		ofCompute := class.Provisioner == "pd.csi.storage.gke.io" || class.Provisioner == "kubernetes.io/gce-pd"
		if class.Name == volume.Spec.StorageClassName && ofCompute {
			return cmp.Or(class.Parameters["type"], "pd-standard")
		}
	}
	return ""
}

// VolumesOf returns the persistent volumes that a pod's claims are bound to.
func (index *Index) VolumesOf(pod *corev1.Pod) []*corev1.PersistentVolume {
	var volumes []*corev1.PersistentVolume
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		if bound := index.volumeByClaim[pod.Namespace+"/"+volume.PersistentVolumeClaim.ClaimName]; bound != nil {
			volumes = append(volumes, bound)
		}
	}
	return volumes
}

// PodsToMove returns the pods that have to leave some nodes, in order of name. GKE's own pods have
// nowhere to go from a cluster's last nodes, and are then left out.
func (index *Index) PodsToMove(nodes []*corev1.Node, lastNodes bool) []*corev1.Pod {
	return index.PodsOn(nodes, func(pod *corev1.Pod) bool { return !lastNodes || !ManagedByGKE(pod.Namespace) })
}

// PodsOn returns the movable pods on some nodes that match, in order of name.
func (index *Index) PodsOn(nodes []*corev1.Node, matches func(*corev1.Pod) bool) []*corev1.Pod {
	var pods []*corev1.Pod
	for _, node := range nodes {
		for _, pod := range index.Movable[node.Name] {
			if matches(pod) {
				pods = append(pods, pod)
			}
		}
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
	return pods
}

// Remaining returns the nodes that take pods, other than the leaving ones.
func (index *Index) Remaining(leaving []*corev1.Node) []*corev1.Node {
	left := NameSet(leaving)
	return slices.DeleteFunc(slices.Clone(index.Nodes), func(node *corev1.Node) bool {
		return left[node.Name] || node.Spec.Unschedulable || !NodeReady(node)
	})
}
