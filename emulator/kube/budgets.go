package kube

import (
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/windlass/windlass/emulator/kube/apiserver"
)

const (
	// budgetLag is how long a budget's status stays behind an edit of its spec.
	budgetLag = 50 * time.Millisecond
	// disruptionTimeout is how long a pod that was to be evicted, but stayed, counts as disrupted.
	disruptionTimeout = 2 * time.Minute
)

// budget counts the pods that one PodDisruptionBudget selects.
type budget struct {
	key           key
	pods, healthy int32
	owners        map[controllerName]int
	lagging       bool
	disrupted     map[*pod]metav1.Time
	// waiting and waitingUnready hold the pods that GKE's own drain could not evict.
	waiting, waitingUnready []*pod
	isWaiting               map[*pod]bool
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
	if !p.healthy() {
		b.waitingUnready = append(b.waitingUnready, p)
	} else if !b.isWaiting[p] {
		b.waiting = append(b.waiting, p)
		b.isWaiting[p] = true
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
	b := &budget{key: k, owners: map[controllerName]int{}, isWaiting: map[*pod]bool{},
		disrupted: map[*pod]metav1.Time{}, lagging: before != nil}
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
	b := c.budgets.get(k)
	stored := apiserver.Get[*policyv1.PodDisruptionBudget](c.store, k)
	if b == nil || b.lagging {
		return
	}
	status := policyv1.PodDisruptionBudgetStatus{ObservedGeneration: stored.Generation, Conditions: slices.Clone(stored.Status.Conditions)}
	condition := metav1.Condition{Type: policyv1.DisruptionAllowedCondition, Status: metav1.ConditionFalse,
		Reason: policyv1.InsufficientPodsReason, ObservedGeneration: stored.Generation, LastTransitionTime: apiserver.Now()}
	healthy := b.healthy - c.listDisrupted(b, &status)
	if expected, desired, err := c.expectations(b, stored.Spec); err != nil {
		condition.Reason = policyv1.SyncFailedReason
		condition.Message = err.Error()
	} else {
		status.ExpectedPods = expected
		status.DesiredHealthy = desired
		status.CurrentHealthy = healthy
		if expected > 0 && healthy > desired {
			status.DisruptionsAllowed = healthy - desired
			condition.Status = metav1.ConditionTrue
			condition.Reason = policyv1.SufficientPodsReason
		}
	}
	meta.SetStatusCondition(&status.Conditions, condition)
	if !equality.Semantic.DeepEqual(status, stored.Status) {
		next := apiserver.Edit(stored)
		next.Status = status
		c.store.Put(next)
	}
	c.wakeWaiting(b, status)
}

func (c *Cluster) holdDisruption(b *budget, p *pod) {
	b.disrupted[p] = apiserver.Now()
	c.enqueue(task{kind: budgetTask, key: b.key})
	c.timers.After(disruptionTimeout, func() { c.enqueue(task{kind: budgetTask, key: b.key}) })
}

// listDisrupted fills in disruptedPods, and returns how many of them would otherwise count as healthy.
func (c *Cluster) listDisrupted(b *budget, status *policyv1.PodDisruptionBudgetStatus) (healthy int32) {
	for p, since := range b.disrupted {
		if c.pods[p.key()] != p || !p.active() || time.Since(since.Time) >= disruptionTimeout {
			delete(b.disrupted, p)
			continue
		}
		if status.DisruptedPods == nil {
			status.DisruptedPods = map[string]metav1.Time{}
		}
		status.DisruptedPods[p.Name] = since
		if p.healthy() {
			healthy++
		}
	}
	return healthy
}

// wakeWaiting calls on only as many pods as can go, which keeps a long drain linear.
func (c *Cluster) wakeWaiting(b *budget, status policyv1.PodDisruptionBudgetStatus) {
	if status.CurrentHealthy >= status.DesiredHealthy {
		for _, p := range b.waitingUnready {
			c.enqueuePod(p)
		}
		b.waitingUnready = nil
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
		expected = b.pods
		desired = spec.MinAvailable.IntVal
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
			total = total + *deployment.Spec.Replicas
			counted[k] = true
		}
	}
	return total, nil
}
