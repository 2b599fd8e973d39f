package traffic

import (
	"cloud.google.com/go/compute/apiv1/computepb"
	corev1 "k8s.io/api/core/v1"

	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/routing"
	"github.com/windlass/windlass/workers/plan/workload"
)

// Health tells which pods really get traffic. Readiness is no proof: GKE opens a pod's readiness
// gate even when its NEG is on no backend service.
//
// It asks Compute only about the pods that it is asked about.
type Health struct {
	Workloads *workload.Index

	traffic   *Traffic
	subject   *pass.Subject
	routes    *routing.Table
	endpoints map[pass.AskHealth]map[string]Verdict
	verdicts  map[*corev1.Pod]Verdict
	unknown   bool
}

// Health returns the health of the cluster's pods.
func (t *Traffic) Health(s *pass.Subject) (*Health, bool) {
	workloads, ok := s.NeedWorkloads()
	if !ok {
		return nil, false
	}
	return t.HealthOf(s, workloads)
}

// HealthOf is Health for workloads that the caller has read.
func (t *Traffic) HealthOf(s *pass.Subject, workloads *workload.Index) (*Health, bool) {
	routes, ok := t.Routes(s)
	if !ok {
		return nil, false
	}
	return &Health{
		Workloads: workloads,
		traffic:   t,
		subject:   s,
		routes:    routes,
		endpoints: map[pass.AskHealth]map[string]Verdict{},
		verdicts:  map[*corev1.Pod]Verdict{},
	}, true
}

// Verdict is what is known of a pod's health.
type Verdict int

const (
	// Unproven pods are not Ready, or have no state on a backend service.
	Unproven Verdict = iota
	// Failing pods are Ready, and a load balancer finds them unhealthy.
	Failing
	// Passing pods are Ready, and healthy on every backend service that they are behind.
	Passing
)

// Unknown reports whether an answer was missing, which voids all that was worked out.
func (h *Health) Unknown() bool { return h.unknown }

// Serving reports whether a pod is Passing.
func (h *Health) Serving(pod *corev1.Pod) bool { return h.Of(pod) == Passing }

// Of returns the verdict on a pod.
func (h *Health) Of(pod *corev1.Pod) Verdict {
	if known, ok := h.verdicts[pod]; ok {
		return known
	}
	node := h.Workloads.Node[pod.Spec.NodeName]
	if !workload.Ready(pod) || node == nil {
		return Unproven
	}
	if len(h.routes.All) == 0 {
		return Passing
	}
	verdict := Passing
	servesOne := false
	for _, route := range h.routes.To(pod) {
		if route.Fault != "" {
			// Nobody can say which balancers send to the pod.
			outcome := blockUnlessForced(h.subject, reason.BadAnnotation, "%s", route.Fault)
			h.unknown = h.unknown || outcome != pass.Done
		} else if !h.ended(route) {
			one := h.addresses(route.Backend(workload.ZoneOf(node)))[pod.Status.PodIP]
			verdict = min(verdict, one)
			servesOne = servesOne || one == Passing
		}
	}
	if verdict != Passing {
		h.subject.RetryIn(balancerPoll)
		// A pod counts as failing only if every one of its backend services says so.
		if servesOne {
			verdict = Unproven
		}
	}
	h.verdicts[pod] = verdict
	return verdict
}

func (h *Health) ended(route *routing.Route) bool {
	if !route.Foreign {
		return false
	}
	service, ok := h.traffic.needBackendService(h.subject, route.BackendService)
	return ok && route.EndedOn(service)
}

// addresses returns the verdicts on one backend's endpoints.
func (h *Health) addresses(backend record.Backend) map[string]Verdict {
	question := healthOf(backend)
	if addresses, known := h.endpoints[question]; known {
		return addresses
	}
	addresses := map[string]Verdict{}
	h.endpoints[question] = addresses
	service, ok := h.traffic.needBackendService(h.subject, backend.BackendService)
	var endpoints []*computepb.HealthStatus
	if ok && entry(service, backend.Group) != nil {
		endpoints, ok = pass.Need[[]*computepb.HealthStatus](h.subject, question)
	}
	h.unknown = h.unknown || !ok
	for _, endpoint := range endpoints {
		address := endpoint.GetIpAddress()
		if isHealthy(endpoint) {
			addresses[address] = Passing
		} else if healthState(endpoint) == computepb.HealthStatus_UNHEALTHY.String() {
			addresses[address] = max(addresses[address], Failing)
		}
	}
	return addresses
}

func healthOf(backend record.Backend) pass.AskHealth {
	return pass.AskHealth{BackendService: backend.BackendService, Group: backend.Group}
}

// healthState is empty until an endpoint is checked. A load balancer may check a dual-stack one by either
// address, and GKE's readiness gate takes either too.
func healthState(endpoint *computepb.HealthStatus) string {
	ipv6 := endpoint.GetIpv6HealthState()
	if ipv6 == computepb.HealthStatus_HEALTHY.String() || endpoint.GetHealthState() == "" {
		return ipv6
	}
	return endpoint.GetHealthState()
}

func isHealthy(endpoint *computepb.HealthStatus) bool {
	return healthState(endpoint) == computepb.HealthStatus_HEALTHY.String()
}

func countHealthy(endpoints []*computepb.HealthStatus) int32 {
	var healthy int32
	for _, endpoint := range endpoints {
		if isHealthy(endpoint) {
			healthy++
		}
	}
	return healthy
}

// Strength counts the pods behind one route.
type Strength struct{ Serving, Desired int32 }

// strengths counts the pods behind each route, by its key.
func (h *Health) strengths() map[record.Backend]Strength {
	type behind struct {
		route *routing.Route
		owner *workload.Workload
	}
	counted := map[behind]bool{}
	found := map[record.Backend]Strength{}
	for pod, owner := range h.Workloads.Of {
		for _, route := range h.routes.To(pod) {
			if route.Fault != "" || counted[behind{route, owner}] {
				continue
			}
			counted[behind{route, owner}] = true
			sum := found[route.Key()]
			sum.Serving += min(owner.Desired(), workload.Count(owner.Pods, h.Serving))
			sum.Desired += owner.Desired()
			found[route.Key()] = sum
		}
	}
	return found
}
