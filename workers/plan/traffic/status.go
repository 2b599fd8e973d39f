package traffic

import (
	"path"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/routing"
)

// Status returns the backends for the cluster's status. Where this pass did not read them, they stay
// as they last were.
func (t *Traffic) Status(last []*pb.Backend) []*pb.Backend {
	switch {
	case t.backendCount() == 0:
		return nil
	case t.synced:
		return t.status
	case t.pass.Observed != nil:
		return last
	}
	// The cluster is gone. Its backends still tell which Services a new one has to bring back.
	var gone []*pb.Backend
	for _, backend := range last {
		if backend.GetHealthyEndpoints() > 0 {
			backend = withHealthUnknown(backend)
		}
		gone = append(gone, backend)
	}
	return gone
}

func withHealthUnknown(backend *pb.Backend) *pb.Backend {
	unknown := proto.CloneOf(backend)
	unknown.HealthUnknown = true
	unknown.Endpoints = 0
	unknown.HealthyEndpoints = 0
	return unknown
}

func blankStatus(backend record.Backend, foreign bool) *pb.Backend {
	return &pb.Backend{
		BackendService: backend.BackendService,
		Service:        backend.Service,
		Port:           backend.Port,
		Neg:            path.Base(backend.Group),
		Zone:           pass.Zone(backend.Group),
		Foreign:        foreign,
	}
}

// lastStatus returns a backend as the status last showed it, or else with its health unknown.
func (t *Traffic) lastStatus(backend record.Backend, foreign bool) *pb.Backend {
	if t.last == nil {
		t.last = map[pass.AskHealth]*pb.Backend{}
		for _, last := range t.pass.Cluster.Resource.GetStatus().GetBackends() {
			route := routing.Route{Project: record.Project(backend.Group), BackendService: last.GetBackendService(), NEG: last.GetNeg()}
			t.last[healthOf(route.Backend(last.GetZone()))] = last
		}
	}
	if last := t.last[healthOf(backend)]; last != nil {
		return last
	}
	return withHealthUnknown(blankStatus(backend, foreign))
}

// reportUnread adds backends to the status whose backend service was passed over, or could not be read.
func (t *Traffic) reportUnread(backends []record.Backend, foreign bool) {
	for _, backend := range backends {
		status := t.lastStatus(backend, foreign)
		if t.inScope(backend.BackendService) {
			status = withHealthUnknown(status)
		}
		t.status = append(t.status, status)
	}
}

// report adds some of a backend service's backends to the status.
func (t *Traffic) report(service *computepb.BackendService, backends []record.Backend, foreign bool) {
	for _, backend := range backends {
		status := blankStatus(backend, foreign)
		if current := entry(service, backend.Group); current != nil {
			status.Attached = true
			status.Capacity = capacity(current)
			t.reportHealth(backend, status)
		}
		t.status = append(t.status, status)
	}
}

func (t *Traffic) reportHealth(backend record.Backend, status *pb.Backend) {
	question := healthOf(backend)
	if !t.crowded() || t.judged() || t.inTurn(backend.Group) {
		_, _, _ = pass.Ask[[]*computepb.HealthStatus](t.pass, question)
	}
	// What the pass's own work has read costs nothing more.
	switch answer, read := t.pass.Facts[question]; {
	case !read:
		last := t.lastStatus(backend, status.GetForeign())
		status.HealthUnknown = last.GetHealthUnknown() || !last.GetAttached()
		status.Endpoints = last.GetEndpoints()
		status.HealthyEndpoints = last.GetHealthyEndpoints()
	case answer.Err != nil:
		status.HealthUnknown = true
	default:
		endpoints := answer.Value.([]*computepb.HealthStatus)
		status.Endpoints = int32(len(endpoints))
		status.HealthyEndpoints = countHealthy(endpoints)
	}
}

// reportOthers adds the backends that Windlass only watches.
func (t *Traffic) reportOthers(s *pass.Subject) {
	for _, backend := range t.memory.Others {
		var service *computepb.BackendService
		read := t.inScope(backend.BackendService)
		if read {
			s.InBackground(func(background *pass.Subject) {
				service, read = t.needBackendService(background, backend.BackendService)
			})
		}
		if read {
			t.report(service, []record.Backend{backend}, true)
		} else {
			t.reportUnread([]record.Backend{backend}, true)
		}
	}
}
