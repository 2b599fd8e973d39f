package traffic

import (
	"maps"
	"path"
	"slices"

	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/routing"
)

// Routes returns the cluster's routes.
func (t *Traffic) Routes(s *pass.Subject) (*routing.Table, bool) {
	services, ok := pass.Need[*pass.Services](s, pass.AskServices{})
	if !ok || t.routes != nil {
		return t.routes, ok
	}
	t.memory.KubeUID = services.KubeUID
	project := record.Project(s.Name)
	routes := routing.Stated(project, services.Items)
	ports := routing.NEGPorts(project, services.Items)
	if !t.findOthers(s, routes, ports) {
		return nil, false
	}
	routes.All = append(routes.All, t.othersRoutes(ports)...)
	routes.Arrange(services.Items)
	t.routes = routes
	return routes, true
}

// An Ingress, a Gateway, Terraform or autoneg v1 attaches NEGs with no annotation that Windlass could
// follow. Only the project's backend services show them. They become routes like any other, except that
// Windlass never writes them.

// findOthers brings the others' backends in memory up to date, at each drift check and after each write.
func (t *Traffic) findOthers(s *pass.Subject, stated *routing.Table, ports map[string]routing.Route) bool {
	if len(ports) == 0 {
		t.memory.Others = nil
		return true
	}
	if !t.surveying() && t.memory.OthersAsOf == s.Cluster.Generation {
		return true
	}
	services, ok := t.needBackendServices(s)
	if !ok {
		return false
	}
	var found []record.Backend
	for name, service := range services {
		for _, backend := range service.GetBackends() {
			group := pass.Path(backend.GetGroup())
			route, ours := ports[path.Base(group)]
			route.BackendService = name
			if ours && stated.ByKey[route.Key()] == nil && !owns(t.backendsOn(name), backend) && group == route.Group(pass.Zone(group)) {
				found = append(found, route.Backend(pass.Zone(group)))
			}
		}
	}
	if len(found) > 0 {
		// Another cluster's NEG may have the same custom name.
		negs, ok := pass.Need[map[string]pass.NEG](s, pass.AskNEGs{})
		if !ok {
			return false
		}
		found = slices.DeleteFunc(found, func(b record.Backend) bool { return negs[b.Group].KubeUID != t.memory.KubeUID })
	}
	slices.SortFunc(found, compareBackends)
	t.memory.Others = found
	t.memory.OthersAsOf = s.Cluster.Generation
	return true
}

// othersRoutes returns the routes of the others' backends in memory.
func (t *Traffic) othersRoutes(ports map[string]routing.Route) []*routing.Route {
	found := map[record.Backend]*routing.Route{}
	for _, backend := range t.memory.Others {
		route, exists := ports[path.Base(backend.Group)]
		if !exists {
			continue
		}
		route.BackendService = backend.BackendService
		if found[route.Key()] == nil {
			found[route.Key()] = &route
		}
		found[route.Key()].Zones = append(found[route.Key()].Zones, pass.Zone(backend.Group))
	}
	return slices.Collect(maps.Values(found))
}
