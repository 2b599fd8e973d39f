package plan

import (
	"path"
	"slices"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	corev1 "k8s.io/api/core/v1"
)

// balancerPoll is how often Compute is read while work waits on it. It has no watch.
const balancerPoll = 300 * time.Millisecond

// health tells which pods really get traffic. Readiness is no proof: GKE opens a pod's readiness
// gate even when its NEG is on no backend service.
type health struct {
	*subject
	workloads *workloads
	bindings  *bindings
	healthy   map[AskHealth]map[string]bool
	// unknown is set once an answer was missing, which voids what was worked out.
	unknown bool
}

func (s *subject) health(w *workloads) (*health, bool) {
	b, ok := s.bindings()
	return &health{subject: s, workloads: w, bindings: b, healthy: map[AskHealth]map[string]bool{}}, ok
}

// serving reports whether a pod is Ready, and healthy on every backend service that it is behind.
func (h *health) serving(pod *corev1.Pod) bool {
	node := h.workloads.nodes[pod.Spec.NodeName]
	if !podReady(pod) || node == nil {
		return false
	}
	serving := true
	for _, b := range h.bindings.of(pod) {
		if !h.addresses(b.backendService, b.group(node.Labels[corev1.LabelTopologyZone]))[pod.Status.PodIP] {
			serving = false
			h.retryIn(balancerPoll)
		}
	}
	return serving
}

func (h *health) addresses(backendService, group string) map[string]bool {
	question := AskHealth{backendService, group}
	if addresses, known := h.healthy[question]; known {
		return addresses
	}
	addresses := map[string]bool{}
	h.healthy[question] = addresses
	service, ok := h.backendService(backendService)
	if ok && entry(service, group) != nil {
		var endpoints []*computepb.HealthStatus
		endpoints, ok = need[[]*computepb.HealthStatus](h.subject, question)
		for _, endpoint := range endpoints {
			addresses[endpoint.GetIpAddress()] = addresses[endpoint.GetIpAddress()] || isHealthy(endpoint)
		}
	}
	h.unknown = h.unknown || !ok
	return addresses
}

func isHealthy(endpoint *computepb.HealthStatus) bool {
	return endpoint.GetHealthState() == computepb.HealthStatus_HEALTHY.String()
}

func countHealthy(endpoints []*computepb.HealthStatus) (healthy int32) {
	for _, endpoint := range endpoints {
		if isHealthy(endpoint) {
			healthy++
		}
	}
	return healthy
}

// routed reports whether pods that move from some nodes to others will get traffic there: each of
// their Services must have a NEG with capacity on its backend services in every zone they may land in.
func (p *pool) routed(kube *Kube, from, to []*corev1.Node) bool {
	if p.live(p.Requests.Force) {
		return true
	}
	all, ok := p.bindings()
	if !ok {
		return false
	}
	var zones []string
	for zone, nodes := range groupByZone(to) {
		if slices.ContainsFunc(nodes, nodeReady) {
			zones = append(zones, zone)
		}
	}
	slices.Sort(zones)
	routed := true
	for _, b := range all.behind(p.workloads(kube), from) {
		routed = p.bindingRouted(b, zones) && routed
	}
	return routed
}

func (p *pool) bindingRouted(b *binding, zones []string) bool {
	if b.fault != "" {
		p.block("BAD_ANNOTATION", "%s", b.fault)
		p.retryIn(unreadableRetry)
		return false
	}
	service, ok := p.backendService(b.backendService)
	if !ok {
		return false
	}
	if service == nil {
		p.block("NO_BACKEND_SERVICE", "%s", b.missingService())
		p.retryIn(unreadableRetry)
		return false
	}
	// A Service that is at zero in every zone was drained on purpose.
	inTraffic := slices.ContainsFunc(service.GetBackends(), func(backend *computepb.Backend) bool {
		return path.Base(backend.GetGroup()) == b.neg && capacity(backend) > 0
	})
	for _, zone := range zones {
		switch backend := entry(service, b.group(zone)); {
		case backend == nil:
			p.wait("NEG_NOT_REGISTERED", "waiting for the NEG of Service %s port %d in %s to be on backend service %s", b.service, b.port, zone, service.GetName())
			p.retryIn(balancerPoll)
		case capacity(backend) == 0 && inTraffic:
			p.block("BACKEND_AT_ZERO", "NEG %s in %s has capacity 0 on backend service %s, so pods there would get no traffic; raise its capacityScaler", b.neg, zone, service.GetName())
			p.retryIn(unreadableRetry)
		default:
			continue
		}
		return false
	}
	return true
}
