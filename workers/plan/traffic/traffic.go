// Package traffic is the planner's one view of how requests reach a cluster's pods, and the edits
// that Windlass makes to autoneg's backends.
//
// Routes says which Service ports are on which backend services, and Health says which pods get
// traffic. Both only read. The rest of Traffic attaches the cluster's NEGs, and shifts their capacity.
package traffic

import (
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/routing"
)

// balancerPoll is how often Compute is read while work waits on it. It has no watch.
const balancerPoll = 300 * time.Millisecond

// Traffic is one GKE cluster's traffic during one pass. Each method notes what holds it up on the
// subject that it is given.
type Traffic struct {
	pass *pass.Pass
	// memory is in the pass's copy of the record.
	memory *record.Traffic
	routes *routing.Table

	// stated holds the backends that the Services ask for, and faulty the Services whose annotations
	// cannot be read. Both are nil until Discover has read the Services.
	stated map[record.Backend]*routing.Route
	faulty map[string]bool

	// consulted holds the backend services that this pass has read. Once narrowed is set, it reads no
	// others. Once listing is set, it reads them from one list, which listed then holds.
	consulted map[string]bool
	narrowed  bool
	listing   bool
	listed    map[string]*computepb.BackendService

	// status is complete once synced is set, and last is the one before it.
	status []*pb.Backend
	synced bool
	last   map[pass.AskHealth]*pb.Backend
}

// New returns the traffic of the cluster that a pass works on.
func New(p *pass.Pass) *Traffic {
	return &Traffic{pass: p, memory: &p.Cluster.Memory.Traffic, consulted: map[string]bool{}}
}

// entry returns a backend service's entry for a NEG, or nil if that is not attached.
func entry(service *computepb.BackendService, group string) *computepb.Backend {
	for _, backend := range service.GetBackends() {
		if pass.Path(backend.GetGroup()) == group {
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

func hasCapacity(backend *computepb.Backend) bool { return capacity(backend) > 0 }
