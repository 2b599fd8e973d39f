package workload

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/workers/plan/words"
)

// Budget is a PodDisruptionBudget with its pods.
type Budget struct {
	*policyv1.PodDisruptionBudget
	Pods []*corev1.Pod
}

func indexBudgets(all []*policyv1.PodDisruptionBudget) Selectors[*Budget] {
	var selections []Selection[*Budget]
	for _, budget := range all {
		selector := selectorOf(budget.Spec.Selector)
		if selector == nil {
			continue
		}
		selections = append(selections, Selection[*Budget]{
			Namespace: budget.Namespace,
			Selector:  selector,
			Required:  budget.Spec.Selector.MatchLabels,
			Value:     &Budget{PodDisruptionBudget: budget},
		})
	}
	return NewSelectors(selections)
}

// selectorOf returns nil for a null or invalid selector, which selects nothing, for the Eviction API too.
func selectorOf(given *metav1.LabelSelector) labels.Selector {
	if given == nil {
		return nil
	}
	if len(given.MatchExpressions) == 0 {
		// The API server has checked these labels, and doing so again in each pass is slow.
		return labels.SelectorFromValidatedSet(given.MatchLabels)
	}
	selector, err := metav1.LabelSelectorAsSelector(given)
	if err != nil {
		return nil
	}
	return selector
}

// forbidsEviction reports whether a budget allows no eviction however many pods there are. The API
// reference gives maxUnavailable 0 and minAvailable 100% as the ways to say so.
func (b *Budget) forbidsEviction() bool {
	if limit := b.Spec.MaxUnavailable; limit != nil {
		allowed, _ := intstr.GetScaledValueFromIntOrPercent(limit, 100, true)
		return allowed == 0
	}
	// One that gives neither limit expects no pods, and for that Kubernetes allows no disruption.
	return b.Spec.MinAvailable == nil || b.Spec.MinAvailable.StrVal == "100%"
}

// needsAll reports whether a budget would refuse an eviction even with all its pods healthy.
func (b *Budget) needsAll() bool {
	status := b.Status
	return b.forbidsEviction() || status.DisruptionsAllowed == 0 && status.ExpectedPods > 0 && status.DesiredHealthy >= status.ExpectedPods
}

// HeldByOperator reports whether a pod's budget allows no eviction now, but an operator may change that
// once the pod's node is cordoned, as when it hands a primary's role to a standby. The signs are a
// budget that has an owner, or that covers only some of a workload's pods.
func (index *Index) HeldByOperator(pod *corev1.Pod) bool {
	budgets := index.BudgetsOf[pod]
	owner := index.Of[pod]
	if len(budgets) != 1 || !budgets[0].needsAll() || owner.Deployment != nil || owner.Ends() {
		return false
	}
	budget := budgets[0]
	partial := slices.ContainsFunc(owner.Pods, func(other *corev1.Pod) bool { return !slices.Contains(index.BudgetsOf[other], budget) })
	return partial || len(budget.OwnerReferences) > 0 && len(owner.Pods) > 1
}

// LetsUnreadyGo follows the Eviction API's rule for pods that are not Ready.
func (b *Budget) LetsUnreadyGo(pod *corev1.Pod) bool {
	policy := b.Spec.UnhealthyPodEvictionPolicy
	if pod.Status.Phase == corev1.PodPending || policy != nil && *policy == policyv1.AlwaysAllow {
		return true
	}
	return b.Status.DesiredHealthy > 0 && b.Status.CurrentHealthy >= b.Status.DesiredHealthy
}

// Unevictable says why no wait would let a pod be evicted safely. It returns no reason if one would.
// With successorFirst, the pod is evicted only when its workload has one to spare.
func (index *Index) Unevictable(pod *corev1.Pod, successorFirst bool) (reason.Reason, string) {
	budgets := index.BudgetsOf[pod]
	switch {
	case index.Of[pod].Kind == barePod && !Released(pod) && pod.Annotations[SafeToEvictAnnotation] != "true":
		return reason.BarePod, fmt.Sprintf("pod %s has no controller, so nothing would start it again; delete it, or annotate it %s=true", Name(pod), SafeToEvictAnnotation)
	case pod.Status.Phase == corev1.PodPending:
		// Budgets do not count it.
	case len(budgets) > 1:
		var names []string
		for _, budget := range budgets {
			names = append(names, budget.Name)
		}
		return reason.TwoBudgets, fmt.Sprintf("pod %s is under the budgets %s, and Kubernetes evicts no such pod; keep one", Name(pod), words.List(names))
	case len(budgets) == 0 || index.HeldByOperator(pod) || !Ready(pod) && budgets[0].LetsUnreadyGo(pod):
	case budgets[0].forbidsEviction() || !successorFirst && budgets[0].needsAll():
		return reason.BudgetNeverAllows, fmt.Sprintf("budget %s can never allow pod %s to be evicted; raise its maxUnavailable, lower its minAvailable, or add a replica", Name(budgets[0]), Name(pod))
	}
	return "", ""
}
