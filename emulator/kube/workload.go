package kube

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/windlass/windlass/emulator/kube/apiserver"
)

const (
	workloadLabel = "app"
	// defaultShutdownDelay outlasts the balancer's lag and connection draining.
	defaultShutdownDelay = "1.2s"
	perEndpoint          = 100
)

// Workload is an application to run in a cluster, and the body of POST /emulator/workloads.
type Workload struct {
	// Cluster is projects/P/locations/L/clusters/C.
	Cluster   string `json:"cluster"`
	Namespace string `json:"namespace,omitempty"`
	// Name names its objects, and is its pods' "app" label. Without one, only Objects are applied.
	Name string `json:"name,omitempty"`
	// Kind is Deployment (the default), StatefulSet, DaemonSet, Pod or Database. The last is run by
	// an operator, which gives it budgets and switches over when the primary's node is cordoned.
	Kind string `json:"kind,omitempty"`
	// Replicas is 1 if zero. To stop a workload, scale it through the Kubernetes API.
	Replicas int32 `json:"replicas,omitempty"`
	// MaxUnavailable or MinAvailable gives it a PodDisruptionBudget.
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
	MinAvailable   *intstr.IntOrString `json:"minAvailable,omitempty"`

	// BackendService gives it an annotated Service, and puts that backend service under load.
	// With several ports, each has its own, named NAME-PORT.
	BackendService string  `json:"backendService,omitempty"`
	Ports          []int32 `json:"ports,omitempty"`
	// AttachedBy says who attaches its NEGs in place of autoneg: "gateway" or "ingress", which follow
	// new zones after a lag, or "hand", which never does and leaves autoneg v1's annotation.
	AttachedBy string `json:"attachedBy,omitempty"`
	// Forwarded sends it requests through nodes, by a Service NAME-lb: "Cluster" or "Local" for a
	// LoadBalancer Service with that traffic policy, or "Ingress" for an Ingress on instance groups.
	Forwarded string `json:"forwarded,omitempty"`
	// Region makes the backend service regional.
	Region string `json:"region,omitempty"`
	// ConnectionMode balances by connections instead of by rate.
	ConnectionMode bool `json:"connectionMode,omitempty"`
	// CapacitySync adds autoneg's annotation that resets capacity at each reconcile.
	CapacitySync bool `json:"capacitySync,omitempty"`
	// Autoneg installs autoneg in the cluster, as someone other than Windlass would.
	Autoneg bool `json:"autoneg,omitempty"`
	// SystemPods runs GKE's own pods in the cluster.
	SystemPods bool `json:"systemPods,omitempty"`
	// ServiceAnnotations are laid over those made from the fields above.
	ServiceAnnotations map[string]string `json:"serviceAnnotations,omitempty"`

	// CPU, Memory and EphemeralStorage are each pod's requests, such as "500m" and "1Gi".
	CPU              string              `json:"cpu,omitempty"`
	Memory           string              `json:"memory,omitempty"`
	EphemeralStorage string              `json:"ephemeralStorage,omitempty"`
	NodeSelector     map[string]string   `json:"nodeSelector,omitempty"`
	Tolerations      []corev1.Toleration `json:"tolerations,omitempty"`
	// Annotations go on its pods.
	Annotations map[string]string `json:"annotations,omitempty"`
	// EmptyDir gives each pod scratch space. Disk gives each of a StatefulSet's a zonal disk.
	EmptyDir bool `json:"emptyDir,omitempty"`
	Disk     bool `json:"disk,omitempty"`
	// DiskType is that disk's type, such as "hyperdisk-balanced". The default class gives pd-balanced.
	DiskType string `json:"diskType,omitempty"`
	// RemovesTaint is the key of a taint that its pods tolerate, and take off their nodes once they work.
	RemovesTaint string `json:"removesTaint,omitempty"`
	// RevertsRestarts gives a Deployment an operator that undoes `kubectl rollout restart`.
	RevertsRestarts bool `json:"revertsRestarts,omitempty"`
	// ShutdownDelay is how long a pod serves on after it is told to stop: "1.2s" if empty, "0s" for none.
	ShutdownDelay string `json:"shutdownDelay,omitempty"`

	// Objects are further Kubernetes objects, applied first.
	Objects []json.RawMessage `json:"objects,omitempty"`
}

func (w Workload) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name, Labels: map[string]string{workloadLabel: w.Name}}
}

// manifests returns everything that the workload consists of, checked, in the order to apply it.
func (w Workload) manifests() ([]object, error) {
	objects := []object{&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.Namespace}}}
	if w.Autoneg {
		objects = append(objects, autonegObjects()...)
	}
	if w.SystemPods {
		objects = append(objects, SystemObjects()...)
	}
	for i, raw := range w.Objects {
		o, err := apiserver.Decode(raw, w.Namespace)
		if err != nil {
			return nil, fmt.Errorf("objects[%d]: %w", i, err)
		}
		objects = append(objects, o)
	}
	if w.Name != "" {
		own, err := w.ownObjects()
		if err != nil {
			return nil, err
		}
		objects = append(objects, own...)
	} else if len(objects) == 1 || w.BackendService != "" || w.Forwarded != "" {
		return nil, errors.New("name: give the workload a name")
	}
	for _, o := range objects {
		if err := apiserver.Admit(o); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

func (w Workload) ownObjects() (objects []object, err error) {
	template, err := w.template()
	if err != nil {
		return nil, err
	}
	selector := &metav1.LabelSelector{MatchLabels: template.Labels}
	objects, err = w.trafficObjects() // First, so that pods get their readiness gate.
	if err != nil {
		return nil, err
	}
	if w.MaxUnavailable != nil || w.MinAvailable != nil {
		objects = append(objects, &policyv1.PodDisruptionBudget{ObjectMeta: w.meta(),
			Spec: policyv1.PodDisruptionBudgetSpec{Selector: selector, MaxUnavailable: w.MaxUnavailable, MinAvailable: w.MinAvailable}})
	}
	if w.Disk && w.Kind != "StatefulSet" {
		return nil, errors.New(`disk: only a StatefulSet can have one; set "kind"`)
	}
	if w.DiskType != "" {
		if !w.Disk {
			return nil, errors.New(`diskType: the workload has no disk; set "disk"`)
		}
		objects = append(objects, storageClass(w.DiskType, w.DiskType))
	}
	runner, err := w.runner(selector, template)
	return append(objects, runner), err
}

// runner returns the object that runs the workload's pods.
func (w Workload) runner(selector *metav1.LabelSelector, template corev1.PodTemplateSpec) (runner object, err error) {
	switch w.Kind {
	case "", "Deployment":
		runner = &appsv1.Deployment{ObjectMeta: w.meta(), Spec: appsv1.DeploymentSpec{Replicas: &w.Replicas, Selector: selector, Template: template}}
		if w.RevertsRestarts {
			runner.SetAnnotations(map[string]string{revertsRestartsAnnotation: "true"})
		}
	case apiserver.Databases.Kind:
		runner = &apiserver.Database{ObjectMeta: w.meta(), Spec: apiserver.DatabaseSpec{Instances: w.Replicas, Template: template}}
	case "StatefulSet":
		set := &appsv1.StatefulSet{ObjectMeta: w.meta(), Spec: appsv1.StatefulSetSpec{Replicas: &w.Replicas, Selector: selector, Template: template}}
		if w.Disk {
			set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: corev1.PersistentVolumeClaimSpec{
				AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, StorageClassName: new(cmp.Or(w.DiskType, defaultStorageClass)),
			}}}
		}
		runner = set
	case "DaemonSet":
		runner = &appsv1.DaemonSet{ObjectMeta: w.meta(), Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template}}
	case "Pod":
		runner = &corev1.Pod{ObjectMeta: w.meta(), Spec: template.Spec}
		runner.SetAnnotations(template.Annotations)
	default:
		return nil, fmt.Errorf("kind: %q is not Deployment, StatefulSet, DaemonSet, Pod or Database", w.Kind)
	}
	if w.Replicas != 1 && (w.Kind == "Pod" || w.Kind == "DaemonSet") {
		return nil, fmt.Errorf("replicas: a %s has none; leave it out", w.Kind)
	}
	return runner, nil
}

func (w Workload) template() (template corev1.PodTemplateSpec, err error) {
	container := corev1.Container{Name: "app", Image: w.Name}
	container.Resources.Requests = corev1.ResourceList{}
	requests := map[corev1.ResourceName]string{corev1.ResourceCPU: w.CPU, corev1.ResourceMemory: w.Memory, corev1.ResourceEphemeralStorage: w.EphemeralStorage}
	for name, amount := range requests {
		if amount == "" {
			continue
		}
		quantity, err := resource.ParseQuantity(amount)
		if err != nil || quantity.Sign() < 0 {
			return template, fmt.Errorf(`%s: %q is not a quantity such as "500m" or "1Gi"`, name, amount)
		}
		container.Resources.Requests[name] = quantity
	}
	delay, err := time.ParseDuration(cmp.Or(w.ShutdownDelay, defaultShutdownDelay))
	if err != nil || delay < 0 {
		return template, fmt.Errorf(`shutdownDelay: %q is not a duration such as "5s"`, w.ShutdownDelay)
	}
	if delay > 0 {
		sleep := []string{"sleep", strconv.FormatFloat(delay.Seconds(), 'f', -1, 64)}
		container.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: sleep}}}
	}
	template.Labels = w.meta().Labels
	template.Annotations = w.Annotations
	template.Spec = corev1.PodSpec{Containers: []corev1.Container{container}, NodeSelector: w.NodeSelector, Tolerations: w.Tolerations,
		TerminationGracePeriodSeconds: new(max(corev1.DefaultTerminationGracePeriodSeconds, int64(delay.Seconds())+1))}
	if w.RemovesTaint != "" {
		template.Annotations = with(template.Annotations, removesTaintAnnotation, w.RemovesTaint)
		template.Spec.Tolerations = append(slices.Clip(w.Tolerations), corev1.Toleration{Key: w.RemovesTaint, Operator: corev1.TolerationOpExists})
	}
	if w.EmptyDir {
		template.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	}
	return template, nil
}

// promised is how many replicas stay up through a rotation that keeps to the workload's budget.
func (w Workload) promised() int {
	up := w.Replicas - max(1, w.Replicas/4)
	if w.MaxUnavailable != nil {
		up = min(up, w.Replicas-scaled(w.MaxUnavailable, w.Replicas, true))
	} else if w.MinAvailable != nil {
		up = min(up, scaled(w.MinAvailable, w.Replicas, true))
	}
	return int(max(1, up))
}

func (w Workload) checkRegion() error {
	if w.Region != "" && !strings.Contains(w.Cluster, "/locations/"+w.Region+"/") && !strings.Contains(w.Cluster, "/locations/"+w.Region+"-") {
		return fmt.Errorf("region: %q is not the region of %s", w.Region, w.Cluster)
	}
	return nil
}
