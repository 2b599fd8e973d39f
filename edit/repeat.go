package edit

import (
	"reflect"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/record"
)

// joined returns the generation of the work under way that a write only asks for again, or 0. Such a
// write starts no generation of its own: its operation ends with that work. A controller that repeats
// its request every second would otherwise keep its resource from ever being seen to converge.
func (d *draft) joined() int64 {
	// A worker ends a pause's operation only in a pass that the write has made due.
	if len(d.Revised) > 0 || d.Verb == "pause" || d.Verb == "approve" {
		return 0
	}
	before := d.before
	after := d.After
	if before == nil || after == nil || after == before || len(after.Pools) != len(before.Pools) {
		return 0
	}
	for i, pool := range after.Pools {
		if pool != before.Pools[i] && !samePool(before, before.Pools[i], pool) {
			return 0
		}
	}
	if !sameCluster(before, after) {
		return 0
	}
	if pool := record.PoolIn(before, d.target); pool != nil {
		return pool.Changed
	}
	return before.Changed
}

func sameCluster(before, after *record.Cluster) bool {
	finished := before.Memory.Finished
	if after.Changed != before.Changed && !underWay(before.Changed, finished, before.Resource.GetStatus().GetConditions()) {
		return false
	}
	rest := *after
	rest.Resource = before.Resource
	rest.Generation = before.Generation
	rest.Changed = before.Changed
	rest.Pools = before.Pools
	keepLive(&rest.Requests.Rollback, before.Requests.Rollback, finished)
	keepLiveConsents(&rest.Requests.Controls, before.Requests.Controls, finished)
	return reflect.DeepEqual(&rest, before) && sameButForStamps(before.Resource, after.Resource)
}

func samePool(cluster *record.Cluster, before, after *record.Pool) bool {
	finished := before.Memory.Finished
	asked := before.Requests
	if !underWay(before.Changed, finished, before.Resource.GetStatus().GetConditions()) {
		return false
	}
	rest := *after
	rest.Resource = before.Resource
	rest.Changed = before.Changed
	// A consent from before a second rotation was asked for ends with the first.
	keepLiveConsents(&rest.Requests.Controls, asked.Controls, max(finished, asked.RotateAgain-1))
	keepLive(&rest.Requests.Label, asked.Label, finished)
	keepLive(&rest.Requests.WithCluster, asked.WithCluster, cluster.Memory.Finished)
	return reflect.DeepEqual(&rest, before) && sameButForStamps(before.Resource, after.Resource)
}

// underWay leaves out work that is blocked or has failed, since asking for that again retries it at once.
func underWay(changed, finished int64, conditions []*pb.Condition) bool {
	return changed > finished && !slices.ContainsFunc(conditions, func(c *pb.Condition) bool {
		return c.GetType() == pb.Condition_BLOCKED || c.GetType() == pb.Condition_FAILED
	})
}

// askToRotate asks for nodes that are newer than this write. A rotation that was asked for earlier is left
// to finish first, or a caller who keeps asking would have it start over for ever.
func (d *draft) askToRotate(pool *record.Pool) {
	requests := &pool.Requests
	last := requests.LastRotate()
	switch {
	case last <= max(pool.Memory.Finished, requests.Rollback):
		requests.Rotate = d.After.Generation
		requests.RotateAgain = 0
		requests.Force = 0
	case hasNodesFor(last, pool) || hasNodesFor(last, record.PoolIn(d.before.SecondView(), pool.Resource.GetName())):
		requests.RotateAgain = d.After.Generation
	}
}

// hasNodesFor reports whether a pool, which may be nil, has a GKE pool that was made after a request.
func hasNodesFor(request int64, pool *record.Pool) bool {
	return pool != nil && slices.ContainsFunc(pool.Memory.Members, func(m *record.Member) bool { return m.Born >= request })
}

// rollingBack reports whether a pool's last rollback is still to be made or under way, with no new work to undo.
func rollingBack(pool *record.Pool) bool {
	requested := pool.Requests.Rollback
	begun := pool.Memory.Undone != nil && pool.Memory.Undone.Generation >= requested
	// The move turns round in the pass after the one that restores the declaration.
	turning := begun && pool.Memory.Move != nil && (pool.Memory.Move.Back || pool.Memory.Move.Generation < requested)
	return requested > max(pool.Memory.Finished, pool.Requests.LastRotate()) && (!begun || turning)
}

func keepLiveConsents(controls *record.Controls, earlier record.Controls, finished int64) {
	keepLive(&controls.IgnoreWindow, earlier.IgnoreWindow, finished)
	keepLive(&controls.Force, earlier.Force, finished)
}

// keepLive takes a request that was made again, while the first is still to be carried out, for that first one.
func keepLive(request *int64, earlier, finished int64) {
	if *request > earlier && earlier > finished {
		*request = earlier
	}
}

func sameButForStamps[M proto.Message](before, after M) bool {
	return proto.Equal(record.Without(before, "etag", "update_time", "status"), record.Without(after, "etag", "update_time", "status"))
}
