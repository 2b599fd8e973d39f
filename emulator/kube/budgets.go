package kube

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/windlass/windlass/emulator/kube/apiserver"
)

const (
	// budgetLag is how long a budget's status stays behind an edit of its spec.
	budgetLag        = 50 * time.Millisecond
	violationMessage = "Cannot evict pod as it would violate the pod's disruption budget."
)

// budget counts the pods that one PodDisruptionBudget selects.
type budget struct {
	key           key
	pods, healthy int32
	owners        map[controllerName]int
	lagging       bool
	// waiting holds the pods that GKE's own drain could not evict.
	waiting   []*pod
	isWaiting map[*pod]bool
}

type controllerName struct{ kind, name string }

func (b *budget) count(p *pod, delta, healthy int32) {
	b.pods += delta
	b.healthy += healthy
	if owner := p.owner(); owner.Kind != "" {
		tally(b.owners, controllerName{owner.Kind, owner.Name}, int(delta))
	}
}

func (b *budget) wait(p *pod) {
	if !b.isWaiting[p] {
		b.waiting, b.isWaiting[p] = append(b.waiting, p), true
	}
}

func (c *Cluster) budgetChanged(k key, before, after *policyv1.PodDisruptionBudget) {
	if after == nil {
		reselect(c, c.budgets, k, nil, nil)
		return
	}
	if before != nil && before.Generation == after.Generation {
		return
	}
	b := &budget{key: k, owners: map[controllerName]int{}, isWaiting: map[*pod]bool{}, lagging: before != nil}
	selector, _ := metav1.LabelSelectorAsSelector(after.Spec.Selector) // Admission has checked it.
	reselect(c, c.budgets, k, b, selector)
	c.enqueue(task{kind: budgetTask, key: k})
	if b.lagging {
		c.timers.After(budgetLag, func() {
			b.lagging = false
			c.enqueue(task{kind: budgetTask, key: k})
		})
	}
}

func (c *Cluster) syncBudget(k key) {
	b, stored := c.budgets.get(k), apiserver.Get[*policyv1.PodDisruptionBudget](c.store, k)
	if b == nil || b.lagging {
		return
	}
	status := policyv1.PodDisruptionBudgetStatus{ObservedGeneration: stored.Generation, Conditions: slices.Clone(stored.Status.Conditions)}
	condition := metav1.Condition{Type: policyv1.DisruptionAllowedCondition, Status: metav1.ConditionFalse,
		Reason: policyv1.InsufficientPodsReason, ObservedGeneration: stored.Generation, LastTransitionTime: apiserver.Now()}
	if expected, desired, err := c.expectations(b, stored.Spec); err != nil {
		condition.Reason, condition.Message = policyv1.SyncFailedReason, err.Error()
	} else {
		status.ExpectedPods, status.DesiredHealthy, status.CurrentHealthy = expected, desired, b.healthy
		if expected > 0 && b.healthy > desired {
			status.DisruptionsAllowed = b.healthy - desired
			condition.Status, condition.Reason = metav1.ConditionTrue, policyv1.SufficientPodsReason
		}
	}
	meta.SetStatusCondition(&status.Conditions, condition)
	if !equality.Semantic.DeepEqual(status, stored.Status) {
		next := apiserver.Edit(stored)
		next.Status = status
		c.store.Put(next)
	}
	for allowed := status.DisruptionsAllowed; allowed > 0 && len(b.waiting) > 0; b.waiting = b.waiting[1:] {
		p := b.waiting[0]
		delete(b.isWaiting, p)
		if c.pods[p.key()] == p && p.active() {
			c.enqueuePod(p)
			allowed--
		}
	}
}

func (c *Cluster) expectations(b *budget, spec policyv1.PodDisruptionBudgetSpec) (expected, desired int32, err error) {
	switch {
	case spec.MaxUnavailable != nil:
		expected, err = c.expectedScale(b)
		desired = max(0, expected-scaled(spec.MaxUnavailable, expected, true))
	case spec.MinAvailable == nil:
	case spec.MinAvailable.Type == intstr.Int:
		expected, desired = b.pods, spec.MinAvailable.IntVal
	default:
		expected, err = c.expectedScale(b)
		desired = scaled(spec.MinAvailable, expected, true)
	}
	return expected, desired, err
}

// scaled resolves a number or percentage that admission has checked.
func scaled(amount *intstr.IntOrString, total int32, roundUp bool) int32 {
	n, _ := intstr.GetScaledValueFromIntOrPercent(amount, int(total), roundUp)
	return int32(n)
}

// expectedScale adds up the replicas of the pods' controllers, each Deployment once.
func (c *Cluster) expectedScale(b *budget) (total int32, err error) {
	counted := map[key]bool{}
	for owner := range b.owners {
		k := key{Namespace: b.key.Namespace, Name: owner.name}
		if set := apiserver.Get[*appsv1.StatefulSet](c.store, k); owner.kind == "StatefulSet" && set != nil {
			total += *set.Spec.Replicas
			continue
		}
		set := apiserver.Get[*appsv1.ReplicaSet](c.store, k)
		if owner.kind != "ReplicaSet" || set == nil {
			return 0, errors.New("found no controller with a scale subresource for some pods")
		}
		k.Name = ""
		if parent := metav1.GetControllerOfNoCopy(set); parent != nil {
			k.Name = parent.Name
		}
		if deployment := apiserver.Get[*appsv1.Deployment](c.store, k); deployment == nil {
			total += *set.Spec.Replicas
		} else if !counted[k] {
			total, counted[k] = total+*deployment.Spec.Replicas, true
		}
	}
	return total, nil
}

// evict answers the Eviction API.
func (c *Cluster) evict(k key, options metav1.DeleteOptions) error {
	p := c.pods[k]
	if p == nil {
		return apierrors.NewNotFound(apiserver.Pods.GroupResource(), k.Name)
	}
	spent, err := c.budgetToSpend(p)
	if err != nil {
		return err
	}
	trial := options
	trial.DryRun = []string{metav1.DryRunAll}
	if err := c.store.Delete(apiserver.Pods, k, trial); err != nil || len(options.DryRun) > 0 {
		return err
	}
	if spent != nil {
		next := apiserver.Edit(spent)
		next.Status.DisruptionsAllowed--
		next.Status.DisruptedPods = map[string]metav1.Time{k.Name: apiserver.Now()} // Earlier ones are terminating.
		c.store.Put(next)
	}
	if p.DeletionTimestamp == nil {
		c.countEviction(p)
		target := apiserver.Edit(p.Pod)
		setCondition(target, corev1.DisruptionTarget, true, "EvictionByEvictionAPI", "Eviction API: evicting")
		c.store.Put(target)
	}
	c.store.Discard(p.Pod, options.GracePeriodSeconds)
	return nil
}

// budgetToSpend returns the budget that evicting a pod draws on, if any, or the refusal.
func (c *Cluster) budgetToSpend(p *pod) (*policyv1.PodDisruptionBudget, error) {
	if len(p.budgets) == 0 || !p.active() || p.Status.Phase == corev1.PodPending {
		return nil, nil
	}
	if len(p.budgets) > 1 {
		return nil, &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: http.StatusInternalServerError,
			Message: "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support."}}
	}
	stored := apiserver.Get[*policyv1.PodDisruptionBudget](c.store, p.budgets[0].key)
	status, policy := stored.Status, stored.Spec.UnhealthyPodEvictionPolicy
	switch {
	case !p.healthy() && policy != nil && *policy == policyv1.AlwaysAllow,
		!p.healthy() && status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy:
		return nil, nil
	case status.ObservedGeneration < stored.Generation:
		return nil, violation(10, fmt.Sprintf("The disruption budget %s is still being processed by the server.", stored.Name))
	case status.DisruptionsAllowed < 0:
		return nil, apierrors.NewForbidden(apiserver.Budgets.GroupResource(), stored.Name, errors.New("pdb disruptions allowed is negative"))
	case status.DisruptionsAllowed == 0:
		return nil, violation(0, fmt.Sprintf("The disruption budget %s needs %d healthy pods and has %d currently",
			stored.Name, status.DesiredHealthy, status.CurrentHealthy))
	}
	return stored, nil
}

func violation(retrySeconds int, cause string) error {
	err := apierrors.NewTooManyRequests(violationMessage, retrySeconds)
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: cause}}
	return err
}
