package routing

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/workload"
)

// A LoadBalancer Service, or an Ingress on instance groups, sends requests to nodes, which pass them on
// To pods. It does so to cordoned and empty nodes too.

// Entrance is a way into the cluster whose traffic Windlass cannot shift.
type Entrance struct {
	// Service is namespace/name. It is empty for a NEG whose description names none.
	Service string
	// Kind is "load balancer", "Ingress NAME" or "backend service NAME".
	Kind string
	// Address is empty for a backend service, whose frontends Windlass does not read.
	Address string
}

func (e Entrance) String() string {
	text := e.Kind
	if e.Address != "" {
		text += " at " + e.Address
	}
	if e.Service != "" {
		text = "Service " + e.Service + " behind " + text
	}
	return text
}

// mayBeForwarded reports whether a balancer may reach a Service through nodes. Every cluster has a
// NodePort Service of GKE's own, which is only the Ingresses' page for "not found".
func mayBeForwarded(service *corev1.Service) bool {
	nodePort := service.Spec.Type == corev1.ServiceTypeNodePort && !workload.ManagedByGKE(service.Namespace)
	return nodePort || service.Spec.Type == corev1.ServiceTypeLoadBalancer
}

// Forwards reports whether the cluster's nodes may be passing requests on.
func (routes *Table) Forwards() bool { return len(routes.forwarded) > 0 }

// Reaches reports whether any balancer's requests reach a pod.
func (routes *Table) Reaches(pod *corev1.Pod) bool {
	return routes.BehindNEG(pod) || slices.ContainsFunc(routes.forwarded, func(service *corev1.Service) bool {
		selector := service.Spec.Selector
		return service.Namespace == pod.Namespace && len(selector) > 0 && labels.SelectorFromValidatedSet(selector).Matches(labels.Set(pod.Labels))
	})
}

// ForwardedEntrances returns the balancers that reach the cluster through its nodes.
func (routes *Table) ForwardedEntrances(s *pass.Subject) ([]Entrance, bool) {
	var found []Entrance
	nodePorts := map[string]bool{}
	for _, service := range routes.forwarded {
		if service.Spec.Type == corev1.ServiceTypeNodePort {
			nodePorts[workload.Name(service)] = true
		}
		for _, at := range service.Status.LoadBalancer.Ingress {
			found = append(found, Entrance{Service: workload.Name(service), Kind: "load balancer", Address: cmp.Or(at.IP, at.Hostname)})
		}
	}
	if len(nodePorts) == 0 {
		return found, true
	}
	ingresses, ok := pass.Need[[]networkingv1.Ingress](s, pass.AskIngresses{})
	for _, ingress := range ingresses {
		for _, service := range servicesOf(ingress) {
			for _, at := range ingress.Status.LoadBalancer.Ingress {
				if nodePorts[service] {
					found = append(found, Entrance{Service: service, Kind: "Ingress " + ingress.Name, Address: cmp.Or(at.IP, at.Hostname)})
				}
			}
		}
	}
	return found, ok
}

// servicesOf returns the Services that an Ingress sends to, as namespace/name.
func servicesOf(ingress networkingv1.Ingress) []string {
	var names []string
	add := func(backend *networkingv1.IngressBackend) {
		if backend != nil && backend.Service != nil {
			names = append(names, ingress.Namespace+"/"+backend.Service.Name)
		}
	}
	add(ingress.Spec.DefaultBackend)
	for _, rule := range ingress.Spec.Rules {
		if rule.HTTP == nil {
			continue
		}
		for _, path := range rule.HTTP.Paths {
			add(&path.Backend)
		}
	}
	return names
}
