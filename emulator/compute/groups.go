package compute

import (
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

// group is the live side of a NEG.
type group struct {
	endpoints map[string]*Endpoint // by address
	backends  map[*backend]bool
}

func newGroup() *group {
	return &group{endpoints: map[string]*Endpoint{}, backends: map[*backend]bool{}}
}

// GroupPath returns the path of a zonal NEG.
func GroupPath(project, zone, name string) string {
	return address{project: project, scope: "zones/" + zone, collection: endpointGroups, name: name}.path()
}

// Group returns a copy of the NEG at path, or nil.
func (a *API) Group(path string) *computepb.NetworkEndpointGroup {
	return lookUp[*computepb.NetworkEndpointGroup](a, path)
}

// Groups returns the paths of a project's NEGs, sorted.
func (a *API) Groups(project string) []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Sorted(maps.Keys(a.byProject[projectKind{project, endpointGroups}]))
}

// EnsureGroup creates a NEG at once, and reports whether it had to. One that exists with another
// description belongs to someone else, and is an error.
func (a *API) EnsureGroup(path, description string) (created bool, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if r := a.resources[path]; r != nil && text(r.value, "description") == description {
		return false, nil
	}
	at, _ := parseAddress(path)
	_, err = a.insert(at, &computepb.NetworkEndpointGroup{
		Description:         &description,
		NetworkEndpointType: new("GCE_VM_IP_PORT"),
		Network:             new(Link("projects/" + at.project + "/global/networks/default")),
	})
	return err == nil, err
}

// CollectGroup deletes a NEG at once unless it is in use, and reports whether it is gone.
func (a *API) CollectGroup(path string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if r := a.resources[path]; r != nil && !r.busy && a.checkUnused(r) == nil {
		a.store(r, nil)
	}
	return a.resources[path] == nil
}

// EndpointSpec says where an endpoint listens.
type EndpointSpec struct {
	IP   string
	Port int32
	// Instance is the path of its machine.
	Instance string
}

func (s EndpointSpec) key() string { return fmt.Sprintf("%s:%d", s.IP, s.Port) }

// Endpoint is one process's place in one NEG.
type Endpoint struct {
	api     *API
	group   *group
	spec    EndpointSpec
	serving bool
	members map[*backend]*member // outlives Remove, while requests are in flight
}

// AddEndpoint puts an endpoint, not yet serving, into the NEG at path.
func (a *API) AddEndpoint(path string, spec EndpointSpec) *Endpoint {
	a.mu.Lock()
	defer a.mu.Unlock()
	e := &Endpoint{api: a, group: a.groups[path], spec: spec, members: map[*backend]*member{}}
	if e.group == nil {
		e.group = newGroup() // It was deleted, so nothing can reach this endpoint.
	}
	e.group.endpoints[spec.key()] = e
	for b := range e.group.backends {
		b.add(e)
	}
	return e
}

// SetServing says whether the process answers. The balancer learns of it only by health checks.
func (e *Endpoint) SetServing(serving bool) {
	e.api.mu.Lock()
	defer e.api.mu.Unlock()
	if e.serving == serving {
		return
	}
	e.serving = serving
	for _, m := range e.members {
		m.processChanged()
	}
}

// Remove takes the endpoint out of its NEG. The balancer sends to it a little longer, and then
// drains its connections.
func (e *Endpoint) Remove() {
	e.api.mu.Lock()
	defer e.api.mu.Unlock()
	if e.group.endpoints[e.spec.key()] != e {
		return
	}
	delete(e.group.endpoints, e.spec.key())
	for _, m := range e.members {
		m.leave()
	}
}

// Health reports whether any backend service checks the endpoint, and whether one finds it healthy.
func (e *Endpoint) Health() (checked, passing bool) {
	e.api.mu.Lock()
	defer e.api.mu.Unlock()
	for _, m := range e.members {
		passing = passing || m.health == healthy
	}
	return len(e.members) > 0, passing
}

func (a *API) listEndpoints(at address, query url.Values) (proto.Message, error) {
	g := a.groups[at.path()]
	if g == nil {
		return nil, NotFound(at.path())
	}
	keys, token, err := page(slices.Collect(maps.Keys(g.endpoints)), query)
	if err != nil {
		return nil, err
	}
	reply := &computepb.NetworkEndpointGroupsListNetworkEndpoints{}
	setKind(reply)
	if token != "" {
		reply.NextPageToken = &token
	}
	for _, key := range keys {
		spec := g.endpoints[key].spec
		reply.Items = append(reply.Items, &computepb.NetworkEndpointWithHealthStatus{
			NetworkEndpoint: &computepb.NetworkEndpoint{Instance: new(path.Base(spec.Instance)), IpAddress: &spec.IP, Port: &spec.Port},
		})
	}
	return reply, nil
}
