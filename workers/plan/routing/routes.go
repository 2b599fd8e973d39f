// Package routing reads from a cluster's Services how requests reach its pods: through NEGs, or through nodes.
package routing

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"

	"cloud.google.com/go/compute/apiv1/computepb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/workers/plan/workload"
)

// Route is one port of a Service on one backend service.
type Route struct {
	Project, Service string
	Port             int32
	TargetPort       intstr.IntOrString
	BackendService   string
	// Template is the backend that autoneg would write, without its group.
	Template *computepb.Backend
	// NEG and Zones are empty until GKE has made the NEGs.
	NEG   string
	Zones []string
	// Foreign is set when no annotation states it, so that it is not Windlass's to write.
	Foreign bool
	// Fault is set, in place of the rest, when the Service's annotations cannot be used.
	Fault string
}

// Group returns the path of the route's NEG in a zone.
func (r *Route) Group(zone string) string {
	return "projects/" + r.Project + "/zones/" + zone + "/networkEndpointGroups/" + r.NEG
}

// Backend returns the route's backend in a zone.
func (r *Route) Backend(zone string) record.Backend {
	return record.Backend{BackendService: r.BackendService, Group: r.Group(zone), Service: r.Service, Port: r.Port}
}

// Has reports whether a backend is the route's NEG in some zone.
func (r *Route) Has(backend *computepb.Backend) bool { return path.Base(backend.GetGroup()) == r.NEG }

// EndedOn reports whether others have taken their route off a backend service, which is nil if it is gone.
func (r *Route) EndedOn(service *computepb.BackendService) bool {
	return r.Foreign && !slices.ContainsFunc(service.GetBackends(), r.Has)
}

// RouteOf returns as much of a route as one of its backends tells.
func RouteOf(backend record.Backend) *Route {
	return &Route{
		Project:        record.Project(backend.Group),
		Service:        backend.Service,
		Port:           backend.Port,
		BackendService: backend.BackendService,
		NEG:            path.Base(backend.Group),
	}
}

// Key is what a backend keeps when its cluster is made again, with other NEGs.
func (r *Route) Key() record.Backend { return Key(r.Backend("")) }

// Key returns the key of a backend's route.
func Key(backend record.Backend) record.Backend {
	backend.Group = ""
	return backend
}

// MissingService is the message for a route whose backend service does not exist.
func (r *Route) MissingService() string {
	return fmt.Sprintf("Service %s names backend service %s, which does not exist; create it, or correct the annotation %s", r.Service, r.BackendService, AutonegAnnotation)
}

// Table holds the routes of a whole cluster.
type Table struct {
	All []*Route
	// ByKey holds those that autoneg's annotations state.
	ByKey map[record.Backend]*Route
	index workload.Selectors[[]*Route]
	// forwarded holds the Services that a balancer may reach through nodes.
	forwarded []*corev1.Service
}

// Stated returns the routes that autoneg's annotations state. The table is ready for use once it is arranged.
func Stated(project string, services []*corev1.Service) *Table {
	found := &Table{ByKey: map[record.Backend]*Route{}}
	for _, service := range services {
		for _, route := range parseRoutes(project, service) {
			found.All = append(found.All, route)
			found.ByKey[route.Key()] = route
		}
	}
	return found
}

// Arrange readies the routes for finding those of a pod.
func (routes *Table) Arrange(services []*corev1.Service) {
	slices.SortFunc(routes.All, compareRoutes)
	byService := map[string][]*Route{}
	for _, route := range routes.All {
		byService[route.Service] = append(byService[route.Service], route)
	}
	var selections []workload.Selection[[]*Route]
	for _, service := range services {
		if own := byService[workload.Name(service)]; len(own) > 0 && len(service.Spec.Selector) > 0 {
			selections = append(selections, selectionOf(service, own))
		}
		if mayBeForwarded(service) {
			routes.forwarded = append(routes.forwarded, service)
		}
	}
	routes.index = workload.NewSelectors(selections)
}

func selectionOf[T any](service *corev1.Service, value T) workload.Selection[T] {
	required := service.Spec.Selector
	return workload.Selection[T]{Namespace: service.Namespace, Selector: labels.SelectorFromValidatedSet(required), Required: required, Value: value}
}

func compareRoutes(a, b *Route) int {
	return cmp.Or(cmp.Compare(a.Service, b.Service), cmp.Compare(a.Port, b.Port), cmp.Compare(a.BackendService, b.BackendService))
}

// To returns the routes that have the pod as an endpoint.
func (routes *Table) To(pod *corev1.Pod) []*Route {
	var found []*Route
	for _, own := range routes.index.Selecting(pod) {
		for _, route := range own {
			if route.TargetPort.Type == intstr.Int || hasPort(pod, route.TargetPort.StrVal) {
				found = append(found, route)
			}
		}
	}
	return found
}

// BehindNEG reports whether a load balancer sends straight to a pod.
func (routes *Table) BehindNEG(pod *corev1.Pod) bool { return len(routes.To(pod)) > 0 }

func hasPort(pod *corev1.Pod, name string) bool {
	return slices.ContainsFunc(slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool { return port.Name == name })
	})
}

// ToNodes returns the routes of the pods on some nodes, DaemonSets' included.
func (routes *Table) ToNodes(workloads *workload.Index, nodes []*corev1.Node) []*Route {
	found := map[*Route]bool{}
	for _, node := range nodes {
		for _, pod := range slices.Concat(workloads.Movable[node.Name], workloads.Resident[node.Name]) {
			for _, route := range routes.To(pod) {
				found[route] = true
			}
		}
	}
	return slices.SortedFunc(maps.Keys(found), compareRoutes)
}

// BehindService returns a test of whether some Service has a pod as an endpoint.
func BehindService(services []*corev1.Service) func(*corev1.Pod) bool {
	var selections []workload.Selection[bool]
	for _, service := range services {
		// A headless Service on a DaemonSet is mostly there for metrics to be scraped.
		if len(service.Spec.Selector) > 0 && service.Spec.ClusterIP != corev1.ClusterIPNone {
			selections = append(selections, selectionOf(service, true))
		}
	}
	index := workload.NewSelectors(selections)
	return func(pod *corev1.Pod) bool { return len(index.Selecting(pod)) > 0 }
}

// LacksNEG reports whether some Service that has NEGs has none in one of the zones.
func (routes *Table) LacksNEG(zones []string) bool {
	return slices.ContainsFunc(routes.All, func(route *Route) bool {
		return route.NEG != "" && slices.ContainsFunc(zones, func(zone string) bool { return !slices.Contains(route.Zones, zone) })
	})
}
