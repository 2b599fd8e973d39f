package plan

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/store/record"
)

// backendService returns nil for one that does not exist.
func (s *subject) backendService(name string) (*computepb.BackendService, bool) {
	question := AskBackendService{Name: name}
	if _, failure, _ := ask[*computepb.BackendService](s.pass, question); failure != nil && failure.Kind == NotFound {
		return nil, true
	}
	return need[*computepb.BackendService](s, question)
}

func entry(service *computepb.BackendService, group string) *computepb.Backend {
	for _, backend := range service.GetBackends() {
		if Path(backend.GetGroup()) == group {
			return backend
		}
	}
	return nil
}

// capacity is a backend's scaler. One that is left out means 1, not 0.
func capacity(backend *computepb.Backend) float32 {
	if backend.CapacityScaler == nil {
		return 1
	}
	return backend.GetCapacityScaler()
}

// tendTraffic keeps the cluster's NEGs on their backend services, at the capacity that they should have.
func (c *cluster) tendTraffic() {
	if c.Requests.Drained {
		c.state = pb.State_DRAINING
		if c.survey(&c.subject) && c.shiftOut(false) {
			c.state = pb.State_DRAINED
		}
		return
	}
	if c.Memory.Traffic.Shift != nil {
		c.shiftIn()
		return
	}
	aside, done := c.aside()
	defer done()
	// An update's own reads come first; NEGs are looked at when it ends.
	quiet := c.unfinished && !c.out.Watching
	if !quiet && c.mayHaveNEGs(aside) && c.survey(aside) {
		c.syncBackends(aside, false)
	}
}

// mayHaveNEGs saves connecting to every idle cluster: one list shows which of them have NEGs.
func (c *cluster) mayHaveNEGs(s *subject) bool {
	traffic := c.Memory.Traffic
	if c.out.Watching || len(traffic.Backends) > 0 {
		return true
	}
	negs, _ := need[map[string]NEG](s, AskNEGs{})
	for _, neg := range negs {
		if neg.KubeUID != "" && (traffic.KubeUID == "" || neg.KubeUID == traffic.KubeUID) {
			return true
		}
	}
	return false
}

// survey adds the backends that the cluster's Services state to those in memory.
func (c *cluster) survey(s *subject) bool {
	all, ok := s.bindings()
	if !ok {
		return false
	}
	traffic := &c.Memory.Traffic
	c.stated, c.faulty = map[record.Backend]*binding{}, map[string]bool{}
	known := map[record.Backend]bool{}
	for _, backend := range traffic.Backends {
		known[backend] = true
	}
	for _, b := range all.all {
		if b.fault != "" {
			c.faulty[b.service] = true
			s.warn("BAD_ANNOTATION", "%s", b.fault)
		}
		for _, zone := range b.zones {
			backend := b.backend(zone)
			if c.stated[backend] = b; known[backend] {
				continue
			}
			// The annotation can come before the NEG, and anyone can write one that names another cluster's.
			negs, ok := need[map[string]NEG](s, AskNEGs{})
			if !ok {
				return false
			}
			if neg, exists := negs[backend.Group]; exists && neg.KubeUID == traffic.KubeUID {
				traffic.Backends = append(traffic.Backends, backend)
			}
		}
	}
	slices.SortFunc(traffic.Backends, func(a, b record.Backend) int {
		return cmp.Or(cmp.Compare(a.BackendService, b.BackendService), cmp.Compare(a.Group, b.Group))
	})
	return true
}

// backendServices returns those that the cluster has backends on, in order.
func (c *cluster) backendServices() (names []string) {
	for _, backend := range c.Memory.Traffic.Backends {
		names = append(names, backend.BackendService)
	}
	return slices.Compact(names)
}

func (c *cluster) backendsOn(name string) []record.Backend {
	return slices.DeleteFunc(slices.Clone(c.Memory.Traffic.Backends), func(b record.Backend) bool { return b.BackendService != name })
}

func owns(own []record.Backend, backend *computepb.Backend) bool {
	return slices.ContainsFunc(own, func(b record.Backend) bool { return b.Group == Path(backend.GetGroup()) })
}

// syncBackends writes the cluster's own backends, or takes them off, and reports whether every
// backend service is as it should be.
func (c *cluster) syncBackends(s *subject, detach bool) bool {
	settled := true
	c.backends, c.backendsKnown = nil, true
	for _, name := range c.backendServices() {
		service, ok := s.backendService(name)
		if !ok {
			settled, c.backendsKnown = false, false
			continue
		}
		own := c.backendsOn(name)
		c.report(service, own)
		edit := backendEdit{list: slices.Clone(service.GetBackends())}
		for _, backend := range own {
			settled = c.syncBackend(s, &edit, service, backend, detach) && settled
		}
		if edit.keepOneAboveZero(service, own); len(edit.notes) == 0 {
			continue
		}
		settled = false
		s.take(Step{
			Key: "backends/" + name, Reason: "SET_BACKENDS", Message: fmt.Sprintf("on backend service %s: %s", service.GetName(), some(edit.notes)),
			Action: SetBackends{BackendService: name, Fingerprint: service.GetFingerprint(), Backends: edit.list},
		})
	}
	return settled
}

// backendEdit is a backend service's list, on its way to being written. Entries of other clusters
// pass through as they were read.
type backendEdit struct {
	list  []*computepb.Backend
	notes []string
}

func (e *backendEdit) put(group string, backend *computepb.Backend) {
	at := slices.IndexFunc(e.list, func(b *computepb.Backend) bool { return Path(b.GetGroup()) == group })
	switch {
	case at < 0:
		e.list = append(e.list, backend)
	case backend == nil:
		e.list = slices.Delete(e.list, at, at+1)
	default:
		e.list[at] = backend
	}
}

// keepOneAboveZero leaves the cluster in traffic where it serves alone, as Compute refuses a list
// with no capacity. It then says how the list differs from the one that was read.
func (e *backendEdit) keepOneAboveZero(service *computepb.BackendService, own []record.Backend) {
	empty := !slices.ContainsFunc(e.list, func(b *computepb.Backend) bool { return capacity(b) > 0 })
	after := &computepb.BackendService{Backends: e.list}
	for _, backend := range own {
		was, now := entry(service, backend.Group), entry(after, backend.Group)
		if empty && now != nil {
			now = proto.CloneOf(now)
			now.CapacityScaler = new(float32(1))
			if was != nil && capacity(was) > 0 {
				now = was
			}
			e.put(backend.Group, now)
		}
		name := path.Base(backend.Group) + " in " + Zone(backend.Group)
		switch {
		case was != nil && now == nil:
			e.notes = append(e.notes, "detaching "+name)
		case was == nil && now != nil:
			e.notes = append(e.notes, fmt.Sprintf("attaching %s at capacity %.2g", name, capacity(now)))
		case was != nil && capacity(was) != capacity(now):
			e.notes = append(e.notes, fmt.Sprintf("setting %s to capacity %.2g", name, capacity(now)))
		}
	}
}

// syncBackend edits one backend. It returns false if it cannot tell what that should be.
func (c *cluster) syncBackend(s *subject, edit *backendEdit, service *computepb.BackendService, backend record.Backend, detach bool) bool {
	current, b := entry(service, backend.Group), c.stated[backend]
	switch {
	case detach && current != nil:
		edit.put(backend.Group, nil)
	case detach:
	case current == nil && b == nil:
		if c.stated != nil && !c.faulty[backend.Service] {
			c.Memory.Traffic.Backends = slices.DeleteFunc(c.Memory.Traffic.Backends, func(other record.Backend) bool { return other == backend })
		}
	case service == nil:
		s.warn("NO_BACKEND_SERVICE", "%s", b.missingService())
	case current == nil:
		if added := c.newBackend(s, service, b, backend); added != nil {
			edit.put(backend.Group, c.shifted(backend, added))
		}
	case b == nil && c.unstated(backend):
		// With nothing healthy behind it, there is no traffic to drain.
		endpoints, ok := need[[]*computepb.HealthStatus](s, AskHealth{backend.BackendService, backend.Group})
		if ok && countHealthy(endpoints) == 0 {
			edit.put(backend.Group, nil)
			return true
		}
		if ok {
			s.warn("BACKEND_NOT_STATED", "NEG %s still serves on %s, but Service %s no longer says so; detach it, or restore the annotation", backend.Group, service.GetName(), backend.Service)
		}
		fallthrough
	default:
		edit.put(backend.Group, c.shifted(backend, current))
	}
	return true
}

// unstated reports whether the Service has stopped asking for a backend. A zone that has merely lost
// its nodes keeps its NEG, and autoneg keeps that attached.
func (c *cluster) unstated(backend record.Backend) bool {
	return c.stated != nil && !c.faulty[backend.Service] && !slices.ContainsFunc(c.bindingIndex.all, func(b *binding) bool {
		return b.backendService == backend.BackendService && b.service == backend.Service && b.port == backend.Port &&
			(b.neg == "" || b.neg == path.Base(backend.Group))
	})
}

// newBackend returns the entry that autoneg would write. An annotation with no rate relies on
// autoneg's flags, whose effect shows in the backends that it has already written.
func (c *cluster) newBackend(s *subject, service *computepb.BackendService, b *binding, backend record.Backend) *computepb.Backend {
	added := proto.CloneOf(b.template)
	added.Group = new(ComputeLinkPrefix + backend.Group)
	if added.BalancingMode != nil {
		return added
	}
	if len(service.GetBackends()) == 0 {
		s.warn("BAD_ANNOTATION", "Service %s: give max_rate_per_endpoint or max_connections_per_endpoint in the annotation %s", b.service, autonegAnnotation)
		return nil
	}
	like := cmp.Or(entry(service, b.group(b.zones[0])), service.GetBackends()[0])
	added.BalancingMode, added.MaxRatePerEndpoint, added.MaxConnectionsPerEndpoint = like.BalancingMode, like.MaxRatePerEndpoint, like.MaxConnectionsPerEndpoint
	return added
}

// report adds a backend service's own backends to the status.
func (c *cluster) report(service *computepb.BackendService, own []record.Backend) {
	for _, backend := range own {
		status := &pb.Backend{
			BackendService: backend.BackendService, Service: backend.Service, Port: backend.Port,
			Neg: path.Base(backend.Group), Zone: Zone(backend.Group),
		}
		if current := entry(service, backend.Group); current != nil {
			endpoints, _, _ := ask[[]*computepb.HealthStatus](c.pass, AskHealth{backend.BackendService, backend.Group})
			status.Attached, status.Capacity = true, capacity(current)
			status.Endpoints, status.HealthyEndpoints = int32(len(endpoints)), countHealthy(endpoints)
		}
		c.backends = append(c.backends, status)
	}
}
