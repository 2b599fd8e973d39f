package kube

import (
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windlass/windlass/emulator/kube/apiserver"
)

const revisionAnnotation = "deployment.kubernetes.io/revision"

// rollout is a Deployment and its ReplicaSets.
type rollout struct {
	*appsv1.Deployment
	current *appsv1.ReplicaSet // nil until the template has one
	old     []*appsv1.ReplicaSet
	// asked is the replicas of every set's spec; the others count pods.
	asked, active, ready, oldPods int32
}

func revision(set *appsv1.ReplicaSet) int {
	n, _ := strconv.Atoi(set.Annotations[revisionAnnotation])
	return n
}

func (c *Cluster) rollout(d *appsv1.Deployment) rollout {
	r := rollout{Deployment: d}
	hash := templateHash(&d.Spec.Template)
	for _, set := range apiserver.Dependents[*appsv1.ReplicaSet](c.store, d.UID) {
		f := c.family(set.UID)
		r.asked = r.asked + *set.Spec.Replicas
		r.active = r.active + f.active
		r.ready = r.ready + f.ready
		if set.Labels[appsv1.DefaultDeploymentUniqueLabelKey] == hash {
			r.current = set
		} else {
			r.old = append(r.old, set)
			r.oldPods = r.oldPods + f.total
		}
	}
	slices.SortFunc(r.old, func(a, b *appsv1.ReplicaSet) int { return revision(a) - revision(b) })
	return r
}

// limits returns how many pods may be added to, and be missing from, the wanted number.
func (r rollout) limits() (surge, unavailable int32) {
	rolling := r.Spec.Strategy.RollingUpdate
	if r.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return 0, 0
	}
	surge = scaled(rolling.MaxSurge, *r.Spec.Replicas, true)
	unavailable = scaled(rolling.MaxUnavailable, *r.Spec.Replicas, false)
	if surge == 0 && unavailable == 0 {
		unavailable = 1
	}
	return surge, min(unavailable, *r.Spec.Replicas)
}

// syncDeployment takes one step. Each change to a ReplicaSet brings it back for the next.
func (c *Cluster) syncDeployment(k key) {
	d := apiserver.Get[*appsv1.Deployment](c.store, k)
	if d == nil || d.DeletionTimestamp != nil {
		c.setAutonegRunning(k, false)
		return
	}
	c.revertRestartSoon(d)
	r := c.rollout(d)
	switch {
	case d.Spec.Paused:
		c.scalePaused(r)
	case r.current == nil:
		c.create(newReplicaSet(r))
	case d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType:
		for _, set := range r.old {
			c.scale(set, 0)
		}
		if r.oldPods == 0 {
			c.scale(r.current, *d.Spec.Replicas)
		}
	default:
		c.roll(r)
	}
	c.setAutonegRunning(k, r.ready > 0 && isAutoneg(d))
	next := apiserver.Edit(d)
	putStatus(c, next, &next.Status, c.deploymentStatus(r))
}

func newReplicaSet(r rollout) *appsv1.ReplicaSet {
	const hashLabel = appsv1.DefaultDeploymentUniqueLabelKey
	hash := templateHash(&r.Spec.Template)
	template := r.Spec.Template
	selector := *r.Spec.Selector
	template.Labels = with(template.Labels, hashLabel, hash)
	selector.MatchLabels = with(selector.MatchLabels, hashLabel, hash)
	latest := 0
	if len(r.old) > 0 {
		latest = revision(r.old[len(r.old)-1])
	}
	return &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: r.Name + "-" + hash, Labels: template.Labels,
			Annotations: map[string]string{revisionAnnotation: strconv.Itoa(latest + 1)}, OwnerReferences: ownedBy(r.Deployment)},
		Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(0)), Selector: &selector, Template: template},
	}
}

func (c *Cluster) scale(set *appsv1.ReplicaSet, replicas int32) {
	if *set.Spec.Replicas != replicas {
		next := apiserver.Edit(set)
		next.Spec.Replicas = &replicas
		next.Generation = set.Generation + 1
		c.store.Put(next)
	}
}

// scalePaused follows the replica count, unless the pause came in the middle of a rollout.
func (c *Cluster) scalePaused(r rollout) {
	sets := r.old
	if r.current != nil {
		sets = append(sets, r.current)
	}
	for _, set := range slices.Backward(sets) {
		if *set.Spec.Replicas == r.asked {
			c.scale(set, *r.Spec.Replicas)
			return
		}
	}
}

func (c *Cluster) roll(r rollout) {
	wanted := *r.Spec.Replicas
	have := *r.current.Spec.Replicas
	surge, unavailable := r.limits()
	if target := min(wanted, have+max(0, wanted+surge-r.asked)); target != have {
		c.scale(r.current, target)
		return
	}
	// An old pod may go if enough would be left even were every unready new pod to stay so.
	available := func(set *appsv1.ReplicaSet) int32 { return min(*set.Spec.Replicas, c.family(set.UID).ready) }
	spare := r.asked - (wanted - unavailable) - (have - available(r.current))
	for _, unreadyOnly := range []bool{true, false} {
		for _, set := range r.old {
			removable := *set.Spec.Replicas
			if unreadyOnly {
				removable -= available(set)
			}
			if n := min(spare, removable); n > 0 {
				c.scale(set, *set.Spec.Replicas-n)
				return
			}
		}
	}
}

func (c *Cluster) deploymentStatus(r rollout) appsv1.DeploymentStatus {
	wanted := *r.Spec.Replicas
	status := appsv1.DeploymentStatus{ObservedGeneration: r.Generation, Replicas: r.active,
		ReadyReplicas: r.ready, AvailableReplicas: r.ready, UnavailableReplicas: max(0, r.asked-r.ready)}
	if r.current != nil {
		status.UpdatedReplicas = c.family(r.current.UID).active
	}
	available := r.condition(appsv1.DeploymentAvailable, corev1.ConditionTrue, "MinimumReplicasAvailable")
	if _, unavailable := r.limits(); r.ready < wanted-unavailable {
		available = r.condition(appsv1.DeploymentAvailable, corev1.ConditionFalse, "MinimumReplicasUnavailable")
	}
	const complete = "NewReplicaSetAvailable"
	progressing := r.condition(appsv1.DeploymentProgressing, corev1.ConditionTrue, "ReplicaSetUpdated")
	wasComplete := slices.ContainsFunc(r.Status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Reason == complete })
	if r.Spec.Paused {
		progressing = r.condition(appsv1.DeploymentProgressing, corev1.ConditionUnknown, "DeploymentPaused")
	} else if status.UpdatedReplicas == r.active && (wasComplete || r.active == wanted && r.ready == wanted) {
		progressing = r.condition(appsv1.DeploymentProgressing, corev1.ConditionTrue, complete)
	}
	status.Conditions = []appsv1.DeploymentCondition{available, progressing}
	if r.current != nil && len(r.current.Status.Conditions) > 0 {
		failure := r.condition(appsv1.DeploymentReplicaFailure, corev1.ConditionTrue, failedCreate)
		failure.Message = r.current.Status.Conditions[0].Message
		status.Conditions = append(status.Conditions, failure)
	}
	return status
}

// condition keeps the times of one that has not changed.
func (r rollout) condition(kind appsv1.DeploymentConditionType, status corev1.ConditionStatus, reason string) appsv1.DeploymentCondition {
	for _, earlier := range r.Status.Conditions {
		if earlier.Type == kind && earlier.Reason == reason {
			return earlier
		}
	}
	return appsv1.DeploymentCondition{Type: kind, Status: status, Reason: reason, LastUpdateTime: apiserver.Now(), LastTransitionTime: apiserver.Now()}
}
