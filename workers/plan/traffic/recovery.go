package traffic

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/workers/plan/words"
	"github.com/windlass/windlass/workers/plan/workload"
)

// Rotations, rolls in place, replacements and rollouts share one meaning of healthy: what was Ready
// before is Ready again, under any controller, and healthy at every balancer that sends to it.

// Stands reports whether a pod counts as healthy in a baseline. A Ready pod does unless a balancer is known
// to reject it, so a reading that failed can only make the mark higher.
func (h *Health) Stands(pod *corev1.Pod) bool { return workload.Ready(pod) && h.Of(pod) != Failing }

// Standing returns what a workload has to come back to.
func (h *Health) Standing(owner *workload.Workload) record.Workload {
	return record.Workload{Healthy: workload.Count(owner.Pods, h.Stands), Ready: workload.Count(owner.Pods, workload.Ready), Ends: owner.Ends()}
}

// Baseline returns the standing of the chosen workloads that have healthy pods and are meant to keep them.
func (h *Health) Baseline(chosen func(*workload.Workload) bool) map[string]record.Workload {
	baseline := map[string]record.Workload{}
	for key, owner := range h.Workloads.ByKey {
		if owner.Ends() || !chosen(owner) {
			continue
		}
		if standing := h.Standing(owner); standing.Healthy > 0 {
			baseline[key] = standing
		}
	}
	return baseline
}

// FullStrength stands in for a baseline that could not be read: every workload is held to its replicas.
func (h *Health) FullStrength() map[string]record.Workload {
	baseline := map[string]record.Workload{}
	for key, owner := range h.Workloads.ByKey {
		baseline[key] = record.Workload{Healthy: owner.Desired(), Ends: owner.Ends()}
	}
	return baseline
}

// Shortfall is a workload that has fewer healthy pods than it should.
type Shortfall struct {
	Key               string
	Serving, Expected int32
}

func (s Shortfall) String() string {
	return fmt.Sprintf("%s has %d healthy of %s", workload.Title(s.Key), s.Serving, words.Count(s.Expected, "pod"))
}

// Describe names the first few shortfalls for a message.
func Describe(short []Shortfall) string {
	messages := make([]string, len(short))
	for i, one := range short {
		messages[i] = one.String()
	}
	return words.List(messages)
}

// Absence says what it means that a workload of a baseline is not in the cluster.
type Absence int

const (
	// Deleted means that its owner has removed it, as is so in the cluster that the baseline is from.
	Deleted Absence = iota
	// NotDeployed means that it has yet to come, as is so in a new cluster.
	NotDeployed
)

// Shortfalls returns the workloads that are below a baseline, in order. It counts only if the health
// is not Unknown afterwards. A workload that its owner has scaled down is held to its new size.
func (h *Health) Shortfalls(baseline map[string]record.Workload, absence Absence) []Shortfall {
	var short []Shortfall
	for _, key := range slices.Sorted(maps.Keys(baseline)) {
		before := baseline[key]
		owner := h.Workloads.ByKey[key]
		// An operator's workload is known only by its pods, so having none is no proof of its deletion.
		deleted := owner == nil && absence == Deleted && workload.ControllerIsRead(key)
		if before.Ends || workload.KindEnds(key) || deleted {
			continue
		}
		found := Shortfall{Key: key, Expected: before.Healthy}
		if owner != nil {
			found.Serving = workload.Count(owner.Pods, func(pod *corev1.Pod) bool { return !workload.Released(pod) && h.Serving(pod) })
		}
		if owner != nil && owner.Replicas != nil {
			found.Expected = min(found.Expected, *owner.Replicas)
		}
		if found.Serving < found.Expected {
			short = append(short, found)
		}
	}
	return short
}

// Lists reports whether some balancer has a pod among its endpoints, healthy or not.
func (h *Health) Lists(pod *corev1.Pod) bool {
	node := h.Workloads.Node[pod.Spec.NodeName]
	for _, route := range h.routes.To(pod) {
		if node != nil && route.Fault == "" && h.addresses(route.Backend(workload.ZoneOf(node)))[pod.Status.PodIP] != Unproven {
			h.subject.RetryIn(balancerPoll)
			return true
		}
	}
	return false
}

// BehindNEG reports whether a load balancer sends straight to a pod.
func (h *Health) BehindNEG(pod *corev1.Pod) bool { return h.routes.BehindNEG(pod) }
