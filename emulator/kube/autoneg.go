package kube

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/windlass/windlass/emulator/compute"
	"github.com/windlass/windlass/emulator/internal/timers"
	"github.com/windlass/windlass/emulator/kube/apiserver"
)

const (
	autonegImage = "gke-autoneg-controller"
	firstBackoff = 50 * time.Millisecond
)

// autoneg stands in for the controller's process, and works while one of its Deployments has a ready pod.
type autoneg struct {
	running  map[key]bool
	services map[key]*registration
}

// registration is autoneg's work on one Service.
type registration struct {
	next    *timers.Timer
	backoff time.Duration
	// busy is set while it waits for operations, and again if the Service changes meanwhile.
	busy, again bool
}

func autonegObjects() []object {
	const namespace, name = "autoneg-system", "autoneg-controller-manager"
	own := map[string]string{"app": "autoneg", "control-plane": "controller-manager"}
	return []object{
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}},
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}},
		&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: own}, Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(2)), Selector: &metav1.LabelSelector{MatchLabels: own},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: own}, Spec: corev1.PodSpec{
				ServiceAccountName: name,
				Containers: []corev1.Container{{Name: "manager", Command: []string{"/manager"},
					Image: "googlecloudplatform/" + autonegImage + "/" + autonegImage + ":v2.0.1"}},
			}},
		}},
	}
}

func isAutoneg(d *appsv1.Deployment) bool {
	return slices.ContainsFunc(d.Spec.Template.Spec.Containers, func(c corev1.Container) bool { return strings.Contains(c.Image, autonegImage) })
}

func (c *Cluster) setAutonegRunning(deployment key, running bool) {
	if !running {
		delete(c.autoneg.running, deployment)
		return
	}
	if len(c.autoneg.running) == 0 {
		for _, s := range apiserver.List[*corev1.Service](c.store, "", labels.Everything()) {
			c.enqueue(task{kind: autonegTask, key: apiserver.KeyOf(s)})
		}
	}
	c.autoneg.running[deployment] = true
}

func (c *Cluster) syncAutoneg(k key) {
	r := cmp.Or(c.autoneg.services[k], &registration{})
	if r.busy {
		r.again = true
		return
	}
	r.next.Stop()
	s := apiserver.Get[*corev1.Service](c.store, k)
	if len(c.autoneg.running) == 0 || s == nil || s.Annotations[autonegAnnotation]+s.Annotations[autonegStatusAnnotation] == "" {
		delete(c.autoneg.services, k)
		return
	}
	c.autoneg.services[k] = r
	var done autonegStatus
	intent, err := c.autonegIntent(s)
	if err := cmp.Or(err, readAnnotation(s, autonegStatusAnnotation, &done)); err != nil {
		c.record(s, corev1.EventTypeWarning, "ConfigError", err.Error())
		return
	}
	if s.DeletionTimestamp != nil {
		intent.BackendServices = nil
	}
	wrote, err := c.register(done, intent)
	if !wrote {
		c.finishAutoneg(s, r, intent, err)
		return
	}
	r.busy = true
	c.timers.After(c.compute.OperationTime()+time.Millisecond, func() {
		r.busy = false
		c.finishAutoneg(s, r, intent, err)
	})
}

// register starts the patches that take the backend services from one status to another.
func (c *Cluster) register(done, intent autonegStatus) (wrote bool, failure error) {
	before := done.backends(c.id.Project)
	after := intent.backends(c.id.Project)
	paths := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		service := c.compute.BackendService(path)
		if service == nil && len(after[path]) > 0 {
			return wrote, compute.NotFound(path)
		}
		if service == nil || !editBackends(service, before[path], after[path], intent.Sync != nil && intent.Sync.CapacityScaler) {
			continue
		}
		if err := c.compute.UpdateBackendService(service); err != nil {
			return wrote, err
		}
		wrote = true
	}
	return wrote, nil
}

// editBackends reports whether autoneg would send the service, which it does while a capacity
// differs from its own even if it then leaves that as it is.
func editBackends(service *computepb.BackendService, before, after []*computepb.Backend, syncCapacity bool) bool {
	had := &computepb.BackendService{Backends: before}
	wants := &computepb.BackendService{Backends: after}
	count := len(service.Backends)
	service.Backends = slices.DeleteFunc(service.Backends, func(b *computepb.Backend) bool {
		return compute.FindBackend(had, b.GetGroup()) != nil && compute.FindBackend(wants, b.GetGroup()) == nil
	})
	differs := len(service.Backends) != count
	if differs && len(after) == 0 {
		omitZeroCapacities(service)
	}
	for _, wanted := range after {
		found := compute.FindBackend(service, wanted.GetGroup())
		if found == nil {
			service.Backends = append(service.Backends, wanted)
			differs = true
			continue
		}
		original := proto.CloneOf(found)
		found.BalancingMode = wanted.BalancingMode
		found.CustomMetrics = wanted.CustomMetrics
		found.MaxRatePerEndpoint = wanted.MaxRatePerEndpoint
		found.MaxConnectionsPerEndpoint = wanted.MaxConnectionsPerEndpoint
		differs = differs || !proto.Equal(original, found) || found.GetCapacityScaler() != wanted.GetCapacityScaler()
		if syncCapacity {
			found.CapacityScaler = wanted.CapacityScaler
		}
	}
	return differs
}

// omitZeroCapacities does what autoneg v2.0.1 does by mistake in a patch that only removes backends.
// Compute takes an omitted capacity for 1, so other clusters' drained backends get traffic again.
func omitZeroCapacities(service *computepb.BackendService) {
	for _, backend := range service.Backends {
		if backend.GetCapacityScaler() == 0 {
			backend.CapacityScaler = nil
		}
	}
}

func (c *Cluster) finishAutoneg(s *corev1.Service, r *registration, intent autonegStatus, err error) {
	again := task{kind: autonegTask, key: apiserver.KeyOf(s)}
	wait := c.fleet.options.AutonegPeriod
	if err != nil {
		c.record(s, corev1.EventTypeWarning, "BackendError", err.Error())
		r.backoff = min(wait, max(firstBackoff, 2*r.backoff))
		wait = r.backoff
	} else if len(c.autoneg.running) > 0 {
		r.backoff = 0
		c.writeAutonegStatus(s, intent)
	}
	r.next = c.timers.After(wait, func() { c.enqueue(again) })
	if r.again {
		r.again = false
		c.enqueue(again)
	}
}

func (c *Cluster) writeAutonegStatus(reconciled *corev1.Service, intent autonegStatus) {
	stored := apiserver.Get[*corev1.Service](c.store, apiserver.KeyOf(reconciled))
	if stored == nil || stored.UID != reconciled.UID {
		return
	}
	next := stored.DeepCopy()
	reason := "Sync"
	message := "Synced NEGs as backends of their backend services"
	next.Annotations = with(next.Annotations, autonegStatusAnnotation, encode(intent))
	if reconciled.DeletionTimestamp != nil {
		reason = "Delete"
		message = "Deregistered NEGs from their backend services"
		delete(next.Annotations, autonegStatusAnnotation)
		next.Finalizers = slices.DeleteFunc(next.Finalizers, func(f string) bool { return f == autonegFinalizer })
	} else if !slices.Contains(next.Finalizers, autonegFinalizer) {
		next.Finalizers = append(next.Finalizers, autonegFinalizer)
	}
	if c.store.Update(next) == nil {
		c.record(stored, corev1.EventTypeNormal, reason, message)
	}
}
