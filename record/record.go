// Package record is what Windlass stores about a cluster and its pools, as plain values.
//
// Each part has one writer. The server writes the declaration and Requests. Workers write the
// status and Memory. Requests and Memory are stored as JSON, so their keys are a storage format.
//
// Every accepted write raises the cluster's Generation. A request that is carried out once, such as
// a rotation, is stored as the generation that made it, and is live until Finished reaches that.
package record

import (
	"path"
	"strings"

	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"

	pb "github.com/windlass/windlass/api/windlass/v1"
)

// Cluster is a cluster with its pools: the unit of locking and of work.
type Cluster struct {
	// Resource is the declaration with its status. Its NodePools is empty.
	Resource *pb.Cluster
	// Generation counts writes to the cluster and its pools.
	Generation int64
	// Due is true until a pass at this generation is saved. The store keeps it.
	Due bool
	// Changed is the generation of the last write to the cluster itself.
	Changed  int64
	Requests ClusterRequests
	Memory   ClusterMemory
	// Pools is sorted by name.
	Pools []*Pool
	// Previewed names the cluster or pool whose write is being previewed, which keeps other work out of
	// the plan. It is never stored.
	Previewed string
	// OutsideWrites is read only for the write of a manifest, and is not stored with the record.
	OutsideWrites OutsideWrites
}

// LiveRemoval returns the deletion or replacement that is still to be carried out, or nil.
func (c *Cluster) LiveRemoval() *Removal {
	if removal := c.Requests.Removal; removal != nil && removal.Generation > c.Memory.Finished {
		return removal
	}
	return nil
}

// Demolished reports whether the cluster's deletion has begun, and its replacement has yet to end.
func (c *Cluster) Demolished() bool {
	if c.InPhase(Retiring) {
		removal := c.LiveRemoval()
		return removal != nil && removal.Generation == c.Memory.Succession.Generation
	}
	teardown := c.Memory.Teardown
	return teardown != nil && (teardown.Phase == Deleting || teardown.Phase == Recreating)
}

// CanRollBackRemoval reports whether a deletion or replacement stands, and the cluster that it would
// delete is still whole. That may be the new cluster of an earlier replacement. A replacement that could
// make no successor still has its spec to take back.
func (c *Cluster) CanRollBackRemoval() bool {
	if c.InPhase(Abandoned) {
		return c.Requests.Removal != nil
	}
	removal := c.LiveRemoval()
	teardown := c.Memory.Teardown
	return removal != nil && !c.Demolished() && (teardown == nil || teardown.Phase == Draining || teardown.Generation != removal.Generation)
}

// RollingBackRemoval reports whether such a rollback has been asked for, and is still to be made.
func (c *Cluster) RollingBackRemoval() bool {
	return c.CanRollBackRemoval() && c.Requests.Rollback > c.Requests.Removal.Generation
}

// ConcurrentRotations is how many of the cluster's pools may move at a time.
func (c *Cluster) ConcurrentRotations() int {
	return int(max(1, c.Resource.GetMaxConcurrentRotations()))
}

// Pool is one declared node pool.
type Pool struct {
	// Resource is the declaration with its status.
	Resource *pb.NodePool
	// Changed is the generation of the last write to the pool.
	Changed  int64
	Requests PoolRequests
	Memory   PoolMemory
}

// ID is the last part of the pool's name.
func (p *Pool) ID() string { return path.Base(p.Resource.GetName()) }

// CanRollBack reports whether a move still has old nodes, and a declaration, to go back to. GKE's own
// roll does not.
func (p *Pool) CanRollBack() bool {
	move := p.Memory.Move
	members := p.Memory.Members
	return move != nil && p.Memory.Applied != nil && len(members) > 0 && !members[0].Deleting &&
		(move.To != members[0].Name || move.Back) && (move.Kind != InPlace || !move.Checked)
}

// Controls are the requests that clusters and pools share.
type Controls struct {
	Paused bool `json:"paused,omitempty"`
	// Undeclared lasts from an adoption with a scope until the first update. Its owner may still be
	// another tool, so drift is only reported.
	Undeclared bool `json:"undeclared,omitempty"`
	// The rest are generations.
	Resume       int64 `json:"resume,omitempty"`
	Rollback     int64 `json:"rollback,omitempty"`
	IgnoreWindow int64 `json:"ignoreWindow,omitempty"`
	// Force lifts a pool's drain guards, and ends a replaced cluster's wait for its Services.
	Force int64 `json:"force,omitempty"`
}

// ClusterRequests is what callers asked of a cluster, beyond its declaration.
type ClusterRequests struct {
	Controls
	// Drained holds the cluster out of traffic.
	Drained bool `json:"drained,omitempty"`
	// Removal is the last request to delete or replace the cluster. Nothing else deletes one.
	Removal *Removal `json:"removal,omitempty"`
	// Health is a rollout's last request for a health check.
	Health *HealthRequest `json:"health,omitempty"`
	// Asked and Leaving are kept for gates.
	Asked   Asked   `json:"asked,omitzero"`
	Leaving Leaving `json:"leaving,omitzero"`
}

// Removal is a request to delete or replace a cluster.
type Removal struct {
	Generation      int64 `json:"generation"`
	Replace         bool  `json:"replace,omitempty"`
	AllowDowntime   bool  `json:"allowDowntime,omitempty"`
	AllowVolumeLoss bool  `json:"allowVolumeLoss,omitempty"`
	// BuildFirst asks for a successor under a new GKE name. Without it, a replacement deletes first.
	BuildFirst bool `json:"buildFirst,omitempty"`
}

// PoolRequests is what callers asked of a pool, beyond its declaration.
type PoolRequests struct {
	Controls
	Delete bool `json:"delete,omitempty"`
	// The rest are generations.
	Rotate int64 `json:"rotate,omitempty"`
	// RotateAgain asks for a rotation to follow the one that Rotate asked for.
	RotateAgain int64 `json:"rotateAgain,omitempty"`
	Label       int64 `json:"label,omitempty"`
	// WithCluster is the last write made through the cluster, whose operation waits for this pool.
	WithCluster int64 `json:"withCluster,omitempty"`
	// DeclaredWithCluster is the last of those that changed the pool's declaration.
	DeclaredWithCluster int64 `json:"declaredWithCluster,omitempty"`
	// Asked is kept for gates.
	Asked Asked `json:"asked,omitzero"`
}

// LastRotate is the generation of the latest request to rotate.
func (r PoolRequests) LastRotate() int64 { return max(r.Rotate, r.RotateAgain) }

// Pass is what one pass of a worker decided. The store saves it whole or not at all.
type Pass struct {
	// After is the record with its new status, Reconciling and Memory.
	After  *Cluster
	Events []*pb.Event
	// Outcomes end operations, in order.
	Outcomes []Outcome
	// Gone names the pools, or the cluster, to forget.
	Gone []string
	// Restored names the resources whose declaration and Requests a rollback rewrote in After.
	// Saving them is a write like any other, with a new generation, etag and revision.
	Restored []string
}

// Outcome ends the open operations on Target up to a generation.
type Outcome struct {
	Target  string
	Through int64
	// Verbs, if there are any, are those of the only operations to end.
	Verbs []string
	// Error is nil for success.
	Error *statuspb.Status
}

// Abort is the outcome of operations that will now never be carried out.
func Abort(target string, through int64, why string, verbs ...string) Outcome {
	return Outcome{Target: target, Through: through, Verbs: verbs, Error: &statuspb.Status{Code: int32(codes.Aborted), Message: strings.ToValidUTF8(why, "?")}}
}

// RotationClaim is held by each cluster that is rotating or being replaced, up to the fleet's cap.
// Any other claim is the name of a backend service, and has one holder: the cluster that is out of
// its traffic.
const RotationClaim = "rotation"

// Claims lists the clusters that hold each claim.
type Claims map[string][]string
