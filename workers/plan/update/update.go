// Package update changes the settings and the version of a running cluster, and tells its pools what
// those changes need of them.
package update

import (
	"slices"

	"google.golang.org/grpc/codes"

	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/spec"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/pool"
	"github.com/windlass/windlass/workers/plan/traffic"
	"github.com/windlass/windlass/workers/plan/words"
)

// Updates is the work on a running cluster's own fields, during one pass.
type Updates struct {
	*pass.Subject
	*record.Cluster

	pools   []*pool.Pool
	traffic *traffic.Traffic
	// changeWithdrawn is set if a rollback of the cluster has undone what its spec needs of a pool.
	changeWithdrawn bool
}

// New returns the updates of a subject, which is a cluster.
func New(s *pass.Subject, pools []*pool.Pool, t *traffic.Traffic) *Updates {
	return &Updates{Subject: s, Cluster: s.Cluster, pools: pools, traffic: t}
}

// CheckPossible fails if any of the work needs a new cluster, which no difference may cause.
func (u *Updates) CheckPossible(work []spec.Difference) pass.Outcome {
	fixed := pass.PathsOf(pass.OfClass(work, spec.Replace))
	if len(fixed) == 0 {
		return pass.Done
	}
	return u.Fail(codes.FailedPrecondition, reason.NeedsReplacement,
		"spec.%s cannot change on a running cluster: use `windlass replace` (ReplaceCluster), or put the old value back", words.List(fixed))
}

// Make makes the cluster's own changes, and tells the pools what those need of them.
func (u *Updates) Make(work []spec.Difference) pass.Outcome {
	upgrading := slices.ContainsFunc(work, isClusterVersion)
	inChannel := u.inWantedChannel(work)
	work = slices.DeleteFunc(work, isClusterVersion)
	poolsMoved := u.movePoolsFirst(work)
	if poolsMoved != pass.Done {
		work = slices.DeleteFunc(work, isLocations)
	}
	updated := u.sendUpdate(work)
	var upgraded pass.Outcome
	if upgrading {
		upgraded = u.upgrade(inChannel)
	} else {
		upgraded = u.upgradePools()
	}
	if u.changeWithdrawn {
		// The operations that asked for it are aborted, and the rollback's own has nothing to wait for.
		return updated
	}
	return pass.All(poolsMoved, updated, upgraded)
}

// sendUpdate takes the first call that can be made. One that is refused, or waits for the window, does
// not hold up those after it.
func (u *Updates) sendUpdate(work []spec.Difference) pass.Outcome {
	u.recordRollCall()
	want := u.Resource.GetSpec()
	updates := spec.ClusterCalls(u.GKEName(), want, u.Observed, work)
	if len(updates) == 0 {
		return u.verifyRoll()
	}
	var keptZones []string
	if slices.ContainsFunc(work, isLocations) {
		keptZones = want.GetLocations()
	}
	for _, update := range updates {
		if update.Disruption != spec.NoDisruption && u.AwaitCalm(pass.NodeDisruption) != pass.Done {
			continue
		}
		if update.Disruption == spec.RecreatesNodes && u.prepareRoll(update, keptZones) != pass.Done {
			continue
		}
		call := u.Call("", update.Key, reason.Update, "updating "+words.List(update.Paths), update.Request)
		if call == nil {
			continue
		}
		u.Memory.Baseline = u.RecordUpdate(call, u.Memory.Baseline, want, update.Paths)
		if update.Disruption == spec.RecreatesNodes && u.Memory.Roll != nil {
			u.Memory.Roll.Calling = update.Key
		}
		break
	}
	return u.NotDone()
}

// AwaitCalm waits for the maintenance window, and until no pool is moving pods, which needs the control
// plane and the nodes left alone.
func (u *Updates) AwaitCalm(kind pass.Disruption) pass.Outcome {
	for _, p := range u.pools {
		if p.HasTurn() {
			return u.Wait(reason.PoolRotating, "waiting for pool %s to finish moving its pods", p.ID())
		}
	}
	return u.AwaitWindow(kind)
}
