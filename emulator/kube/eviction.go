package kube

import (
	"errors"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windlass/windlass/emulator/kube/apiserver"
)

// evict answers the Eviction API.
func (c *Cluster) evict(k key, options metav1.DeleteOptions) error {
	p := c.pods[k]
	if p == nil {
		return apierrors.NewNotFound(apiserver.Pods.GroupResource(), k.Name)
	}
	if err := c.askWebhooks(p, len(options.DryRun) > 0); err != nil {
		return err
	}
	spent, err := c.budgetToSpend(p)
	if err != nil {
		return err
	}
	trial := options
	dryRun := len(options.DryRun) > 0
	trial.DryRun = []string{metav1.DryRunAll}
	err = c.store.Delete(apiserver.Pods, k, trial)
	if spent != nil && !dryRun {
		next := apiserver.Edit(spent)
		next.Status.DisruptionsAllowed--
		next.Status.DisruptedPods = map[string]metav1.Time{k.Name: apiserver.Now()}
		c.store.Put(next)
		if err != nil {
			c.holdDisruption(p.budgets[0], p) // The real server spends the budget before it checks preconditions.
		}
	}
	if err != nil || dryRun {
		return err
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
	status := stored.Status
	policy := stored.Spec.UnhealthyPodEvictionPolicy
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
	err := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", retrySeconds)
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: cause}}
	return err
}
