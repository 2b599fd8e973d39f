package gke

import (
	"net/http"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/windlass/windlass/emulator/rest"
)

// Routes returns the methods of GKE v1.
func (a *API) Routes() rest.Routes {
	const (
		location = "v1/projects/*/locations/*"
		cluster  = location + "/clusters/*"
		pool     = cluster + "/nodePools/*"
	)
	routes := rest.Routes{}
	add := func(shape, name string, handle handler) {
		routes[shape] = rest.Route{Name: name, Write: !strings.HasPrefix(shape, "GET"), Handle: a.inProject(checkLocation(handle))}
	}
	add("GET "+location+"/serverConfig", "GetServerConfig", getServerConfig)
	add("GET "+location+"/operations", "ListOperations", listOperations)
	add("GET "+location+"/operations/*", "GetOperation", getOperation)
	add("GET "+location+"/clusters", "ListClusters", listClusters)
	add("POST "+location+"/clusters", "CreateCluster", createCluster)
	add("GET "+cluster, "GetCluster", getCluster)
	add("PUT "+cluster, "UpdateCluster", onCluster(updateCluster))
	add("DELETE "+cluster, "DeleteCluster", onCluster(deleteCluster))
	add("POST "+cluster+":setLogging", "SetLoggingService", onCluster(setLoggingService))
	add("POST "+cluster+":setMonitoring", "SetMonitoringService", onCluster(setMonitoringService))
	add("POST "+cluster+":setAddons", "SetAddonsConfig", onCluster(setAddonsConfig))
	add("POST "+cluster+":setLocations", "SetLocations", onCluster(setLocations))
	add("POST "+cluster+":updateMaster", "UpdateMaster", onCluster(updateMaster))
	add("POST "+cluster+":setMasterAuth", "SetMasterAuth", onCluster(setMasterAuth))
	add("POST "+cluster+":setResourceLabels", "SetLabels", onCluster(setLabels))
	add("POST "+cluster+":setLegacyAbac", "SetLegacyAbac", onCluster(setLegacyAbac))
	add("POST "+cluster+":setNetworkPolicy", "SetNetworkPolicy", onCluster(setNetworkPolicy))
	add("POST "+cluster+":setMaintenancePolicy", "SetMaintenancePolicy", onCluster(setMaintenancePolicy))
	add("GET "+cluster+"/nodePools", "ListNodePools", listNodePools)
	add("POST "+cluster+"/nodePools", "CreateNodePool", onCluster(createNodePool))
	add("GET "+pool, "GetNodePool", getNodePool)
	add("PUT "+pool, "UpdateNodePool", onPool(updateNodePool))
	add("DELETE "+pool, "DeleteNodePool", onPool(deleteNodePool))
	add("POST "+pool+":setSize", "SetNodePoolSize", onPool(setNodePoolSize))
	add("POST "+pool+":setAutoscaling", "SetNodePoolAutoscaling", onPool(setNodePoolAutoscaling))
	add("POST "+pool+":setManagement", "SetNodePoolManagement", onPool(setNodePoolManagement))
	return routes
}

// handler serves a request under its project's lock.
type handler func(*project, *rest.Request) (any, error)

func (a *API) inProject(handle handler) func(*rest.Request) (any, error) {
	return func(r *rest.Request) (any, error) {
		p := a.project(r.Project)
		p.mu.Lock()
		defer p.mu.Unlock()
		if a.closed.Load() {
			return nil, rest.Errorf(http.StatusServiceUnavailable, "The service is currently unavailable.")
		}
		answer, err := handle(p, r)
		if message, ok := answer.(proto.Message); ok && err == nil {
			return r.Marshal(message) // while nothing can change it
		}
		return answer, err
	}
}

func checkLocation(handle handler) handler {
	return func(p *project, r *rest.Request) (any, error) {
		location := r.ID("locations")
		listsAll := location == "-" && r.HTTP.Method == http.MethodGet && !strings.HasSuffix(r.Shape, "serverConfig")
		if !listsAll && !locationPattern.MatchString(location) {
			return nil, rest.Invalid("Location %q does not exist.", location)
		}
		return handle(p, r)
	}
}

// onCluster adapts a call that changes an existing cluster.
func onCluster[Request any](change func(*cluster, *Request) (*operation, error)) handler {
	return func(p *project, r *rest.Request) (any, error) {
		c, err := p.cluster(r.ID("locations"), r.ID("clusters"))
		if err != nil {
			return nil, err
		}
		return mutate(r, c, change)
	}
}

// onPool adapts a call that changes an existing node pool.
func onPool[Request any](change func(*pool, *Request) (*operation, error)) handler {
	return func(p *project, r *rest.Request) (any, error) {
		np, err := p.requestedPool(r)
		if err != nil {
			return nil, err
		}
		return mutate(r, np, change)
	}
}

func mutate[Target, Request any](r *rest.Request, target Target, change func(Target, *Request) (*operation, error)) (any, error) {
	request := new(Request)
	if err := r.Decode(request); err != nil {
		return nil, err
	}
	op, err := change(target, request)
	if err != nil {
		return nil, err
	}
	return op.firstAnswer(), nil
}

// jsonCache holds a resource's JSON, with enums as names and as numbers, until it changes.
type jsonCache [2][]byte

func (c *jsonCache) get(r *rest.Request, view func() proto.Message) (body []byte, err error) {
	slot := &c[0]
	if r.EnumNumbers() {
		slot = &c[1]
	}
	if *slot == nil {
		*slot, err = r.Marshal(view())
	}
	return *slot, err
}
