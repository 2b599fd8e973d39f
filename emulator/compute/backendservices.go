package compute

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

const maxBackends = 50

// BackendServicePath returns the path of a backend service, which is global if region is empty.
func BackendServicePath(project, region, name string) string {
	scope := "global"
	if region != "" {
		scope = "regions/" + region
	}
	return address{project: project, scope: scope, collection: backendServices, name: name}.path()
}

// BackendService returns a copy of the backend service at path, or nil.
func (a *API) BackendService(path string) *computepb.BackendService {
	return lookUp[*computepb.BackendService](a, path)
}

func lookUp[M proto.Message](a *API, path string) M {
	a.mu.Lock()
	defer a.mu.Unlock()
	value, _ := a.get(Path(path))
	typed, _ := value.(M)
	return typed
}

// EnsureBackendService creates a health-checked backend service at once, unless it exists.
func (a *API) EnsureBackendService(path, protocol string) error {
	at, ok := parseAddress(path)
	if !ok || at.collection != backendServices || kindAt(at) == nil || at.verb != "" {
		return Invalid("'%s' is not the path of a backend service.", path)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.resources[path] != nil {
		return nil
	}
	check := at
	check.collection = healthChecks
	if a.resources[check.path()] == nil {
		if _, err := a.insert(check, &computepb.HealthCheck{Type: new("TCP")}); err != nil {
			return err
		}
	}
	_, err := a.insert(at, &computepb.BackendService{
		Protocol:            &protocol,
		LoadBalancingScheme: new("EXTERNAL_MANAGED"),
		HealthChecks:        []string{Link(check.path())},
		ConnectionDraining:  &computepb.ConnectionDraining{DrainingTimeoutSec: new(int32(longestRequest.Seconds()))},
	})
	return err
}

// AttachBackends adds, at once, those of backends that the service lacks. It is refused while an
// operation on the service is in flight.
func (a *API) AttachBackends(path string, backends []*computepb.Backend) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	r, err := a.idle(path)
	if err != nil {
		return err
	}
	next := proto.Clone(r.value).(*computepb.BackendService)
	for _, backend := range backends {
		if FindBackend(next, backend.GetGroup()) == nil {
			next.Backends = append(next.Backends, proto.CloneOf(backend))
		}
	}
	if err := a.admit(r, next); err != nil {
		return err
	}
	a.store(r, next)
	return nil
}

// UpdateBackendService starts the operation that stores an edited copy from BackendService, under
// the same rules as a call over REST.
func (a *API) UpdateBackendService(edited *computepb.BackendService) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	r, err := a.idle(Path(edited.GetSelfLink()))
	if err != nil {
		return err
	}
	next := proto.CloneOf(edited)
	if err := a.admitChange(r, next); err != nil {
		return err
	}
	a.begin(r, next, "patch", "")
	return nil
}

// FindBackend returns the service's backend for a NEG, given by link or path, or nil.
func FindBackend(service *computepb.BackendService, group string) *computepb.Backend {
	for _, backend := range service.GetBackends() {
		if Path(backend.GetGroup()) == Path(group) {
			return backend
		}
	}
	return nil
}

func defaultService(at address, s *computepb.BackendService) {
	s.UsedBy = nil
	s.AffinityCookieTtlSec = new(s.GetAffinityCookieTtlSec())
	s.Description = new(s.GetDescription())
	s.ConnectionDraining = &computepb.ConnectionDraining{DrainingTimeoutSec: new(s.GetConnectionDraining().GetDrainingTimeoutSec())}
	s.LoadBalancingScheme = cmp.Or(s.LoadBalancingScheme, new("EXTERNAL"))
	s.Port = cmp.Or(s.Port, new(int32(80)))
	s.PortName = cmp.Or(s.PortName, new("http"))
	s.Protocol = cmp.Or(s.Protocol, new("HTTP"))
	s.SessionAffinity = cmp.Or(s.SessionAffinity, new("NONE"))
	s.TimeoutSec = cmp.Or(s.TimeoutSec, new(int32(30)))
	if at.scope == "global" {
		s.EnableCDN = new(s.GetEnableCDN())
	}
	if iap := s.GetIap(); iap != nil && iap.Oauth2ClientSecret != nil {
		iap.Oauth2ClientSecretSha256 = new(fmt.Sprintf("%x", sha256.Sum256([]byte(iap.GetOauth2ClientSecret()))))
		iap.Oauth2ClientSecret = nil
	}
	for i, link := range s.HealthChecks {
		s.HealthChecks[i] = Link(Path(link))
	}
	for _, backend := range s.Backends {
		if s.GetLoadBalancingScheme() != "INTERNAL" {
			backend.CapacityScaler = cmp.Or(backend.CapacityScaler, new(float32(1)))
		}
		if strings.HasPrefix(backend.GetGroup(), "https://") {
			backend.Group = new(Link(Path(backend.GetGroup())))
		}
	}
}

func checkBackends(at address, s *computepb.BackendService) error {
	if len(s.Backends) > maxBackends {
		return invalidField("resource.backends", len(s.Backends), fmt.Sprintf("A backend service can have at most %d backends.", maxBackends))
	}
	if len(s.Backends) > 0 && len(s.HealthChecks) == 0 {
		return invalidField("resource.healthChecks", "", "At least one health check needs to be specified.")
	}
	hasCapacity := len(s.Backends) == 0
	for i, backend := range s.Backends {
		name := fmt.Sprintf("resource.backends[%d]", i)
		if FindBackend(s, backend.GetGroup()) != backend {
			return invalidField(name+".group", backend.GetGroup(), "Duplicate network endpoint groups in backend service.")
		}
		if err := cmp.Or(checkGroup(at, name, backend), checkCapacity(s, name, backend)); err != nil {
			return err
		}
		hasCapacity = hasCapacity || capacity(backend) > 0
	}
	if !hasCapacity {
		return invalidField("resource.backends", "", "None of the backends have a valid capacity.")
	}
	return nil
}

func checkGroup(service address, name string, backend *computepb.Backend) error {
	group, ok := parseAddress(Path(backend.GetGroup()))
	if !ok || group.collection != endpointGroups || !strings.HasPrefix(backend.GetGroup(), linkPrefix) {
		return invalidField(name+".group", backend.GetGroup(), "The URL is malformed.")
	}
	_, region := service.level()
	if _, zone := group.level(); region != "" && !strings.HasPrefix(zone, region+"-") {
		return invalidField(name+".group", backend.GetGroup(), "The group must be in the same region as the backend service.")
	}
	return nil
}

func checkCapacity(s *computepb.BackendService, name string, b *computepb.Backend) error {
	switch scaler := b.GetCapacityScaler(); {
	case s.GetLoadBalancingScheme() == "INTERNAL":
		if b.CapacityScaler != nil {
			return invalidField(name+".capacityScaler", scaler, "Capacity scaler must not be set for an INTERNAL backend service.")
		}
		return nil
	case scaler != 0 && !(scaler >= 0.1 && scaler <= 1):
		return invalidField(name+".capacityScaler", scaler, "Must be 0, or from 0.1 to 1.0.")
	case scaler == 0 && len(s.Backends) == 1:
		return invalidField(name+".capacityScaler", scaler, "Capacity scaler cannot be 0 on the only backend.")
	}
	if mode := b.GetBalancingMode(); !slices.Contains([]string{"RATE", "CONNECTION", "CUSTOM_METRICS"}, mode) {
		return invalidField(name+".balancingMode", mode, "A network endpoint group takes RATE, CONNECTION or CUSTOM_METRICS.")
	}
	return nil
}

// capacity is the weight of each of a backend's endpoints.
func capacity(b *computepb.Backend) float64 {
	if b.CapacityScaler == nil {
		return 1 // Passthrough services have no scaler.
	}
	target := 1.0
	switch b.GetBalancingMode() {
	case "RATE":
		target = cmp.Or(float64(b.GetMaxRatePerEndpoint()), float64(b.GetMaxRate()))
	case "CONNECTION":
		target = float64(cmp.Or(b.GetMaxConnectionsPerEndpoint(), b.GetMaxConnections()))
	}
	return target * float64(b.GetCapacityScaler())
}

func (a *API) getHealth(at address, body []byte) (proto.Message, error) {
	var request computepb.ResourceGroupReference
	if err := decode(body, &request); err != nil {
		return nil, err
	}
	if a.resources[at.path()] == nil {
		return nil, NotFound(at.path())
	}
	attached := a.balancer(at.path()).backends[Path(request.GetGroup())]
	if attached == nil {
		return nil, invalidField("resource.group", request.GetGroup(), "The group is not a backend of this backend service.")
	}
	reply := &computepb.BackendServiceGroupHealth{Kind: new("compute#backendServiceGroupHealth")}
	for _, key := range slices.Sorted(maps.Keys(attached.group.endpoints)) {
		e := attached.group.endpoints[key]
		status := &computepb.HealthStatus{Instance: new(Link(e.spec.Instance)), IpAddress: &e.spec.IP, Port: &e.spec.Port}
		if state := attached.members[e].health; state != unprobed {
			status.HealthState = new(string(state))
		}
		reply.HealthStatus = append(reply.HealthStatus, status)
	}
	return reply, nil
}
