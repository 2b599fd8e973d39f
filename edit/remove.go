package edit

import (
	"cmp"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/spec"
)

// unlessMissing makes an edit succeed, doing nothing, when its target does not exist.
func unlessMissing(e Edit, allowMissing bool) Edit {
	apply := e.apply
	e.apply = func(d *draft) error {
		if allowMissing && !d.exists() {
			return nil
		}
		return apply(d)
	}
	return e
}

// DeleteNodePool drains a pool, unless forced, and deletes it.
func DeleteNodePool(request *pb.DeleteNodePoolRequest) Edit {
	return unlessMissing(on(PoolName, request, "delete", func(d *draft) error {
		if err := cmp.Or(d.notDeleting(record.ClusterOf(d.target)), d.mayWriteToCloud()); err != nil {
			return err
		}
		requests := &d.touchPool(d.target).Requests
		// Consent to force an earlier drain is not consent to force this one.
		requests.Delete = true
		requests.Rollback = 0
		requests.Force = 0
		d.stamp(&requests.Force, request.GetForce())
		return nil
	}), request.GetAllowMissing())
}

// DeleteCluster takes a cluster out of traffic and deletes it.
func DeleteCluster(request *pb.DeleteClusterRequest) Edit {
	return unlessMissing(on(ClusterName, request, "delete", func(d *draft) error {
		// A worker would first read the cloud, which it never can if the project or location is misspelt.
		if neverReachedCloud(d.before) {
			d.After = nil
			d.Dropped = []string{d.target}
			return d.unprotected()
		}
		if err := cmp.Or(d.mayWriteToCloud(), d.unprotected()); err != nil {
			return err
		}
		d.remove(record.Removal{AllowDowntime: request.GetAllowDowntime(), AllowVolumeLoss: request.GetAllowVolumeLoss()}, false)
		return nil
	}), request.GetAllowMissing())
}

// ReplaceCluster gives a cluster a new GKE cluster, perhaps with a new spec.
func ReplaceCluster(request *pb.ReplaceClusterRequest) Edit {
	return inCloud(ClusterName, request, "replace", func(d *draft) error {
		if err := d.unprotectedOrPreviewed(); err != nil {
			return err
		}
		wanted := record.Declaration(d.before.Resource)
		wanted.Spec = cmp.Or(request.GetSpec(), wanted.GetSpec())
		differences, err := d.declareCluster(wanted)
		if err != nil {
			return err
		}
		// A replacement that has already made its cluster cannot take a spec that needs another.
		teardown := d.before.Memory.Teardown
		tooLate := teardown != nil && (teardown.Phase == record.Recreating || teardown.Phase == record.Returning) && d.checkNoReplacement(differences) != nil
		removal := record.Removal{
			Replace: true, BuildFirst: !request.GetKeepName(), AllowDowntime: request.GetAllowDowntime(), AllowVolumeLoss: request.GetAllowVolumeLoss(),
		}
		d.remove(removal, tooLate || outlivesSuccessor(d.before, removal, differences))
		d.stamp(&d.After.Requests.IgnoreWindow, request.GetIgnoreWindow())
		return nil
	})
}

// outlivesSuccessor reports whether a repeated replacement asks for what the successor under way cannot give.
func outlivesSuccessor(c *record.Cluster, removal record.Removal, edits []spec.Difference) bool {
	succession := c.Memory.Succession
	if succession == nil {
		return false
	}
	needsAnother := slices.ContainsFunc(edits, func(edit spec.Difference) bool { return edit.Class == spec.Replace })
	return needsAnother || succession.Phase.Undoing() || !removal.BuildFirst && succession.Phase != record.Retiring
}

func (d *draft) unprotected() error {
	if !d.before.Resource.GetDeletionProtection() {
		return nil
	}
	cure := "first set deletionProtection: false in its declaration, and apply that"
	if neverReachedCloud(d.before) {
		cure += "; or, as it was never made in the cloud, forget it with `windlass release` (:release)"
	}
	return notNow("DELETION_PROTECTED", "deletionProtection", "%s is protected; %s", d.target, cure)
}

// remove asks for a removal. Unless again is set, repeating a live one only changes its consents.
func (d *draft) remove(removal record.Removal, again bool) {
	c := d.touchCluster()
	removal.Generation = c.Generation
	live := d.before.LiveRemoval()
	if live != nil && live.Replace == removal.Replace && !d.before.RollingBackRemoval() && !again {
		removal.Generation = live.Generation
	} else {
		c.Requests.Force = 0
		c.Requests.IgnoreWindow = 0
	}
	c.Requests.Removal = &removal
	c.Requests.Rollback = 0
}

// Release forgets a cluster or a pool, and leaves it running.
func Release(request *pb.ReleaseRequest) Edit {
	return on("", request, "release", func(d *draft) error {
		if request.GetIfUnused() && !unused(d.before) {
			return nil
		}
		memory := d.before.Memory
		busy := memory.Teardown != nil || d.before.SecondName() != "" || d.before.InPhase(record.Retiring) || memory.Call != nil
		d.Dropped = []string{d.target}
		if record.IsPool(d.target) {
			index, _ := record.PoolIndex(d.before, d.target)
			busy = busy || d.poolBusy(d.before.Pools[index])
			c := d.open()
			c.Pools = slices.Delete(c.Pools, index, index+1)
		} else {
			busy = busy || memory.Traffic.Shift != nil || slices.ContainsFunc(d.before.Pools, d.poolBusy)
			d.After = nil
		}
		if busy {
			return notNow("WORK_UNDER_WAY", "", "releasing %s now would leave a change half made; wait for it, roll it back, or undrain the cluster first", d.target)
		}
		return nil
	})
}

// poolBusy reports whether a pool has a call, cordons, a second GKE pool or a taint that Windlass has yet to see to.
func (d *draft) poolBusy(p *record.Pool) bool {
	if move := p.Memory.Move; p.Memory.Call != nil || move != nil && (move.Admitted || move.Cordoned || len(p.Memory.Members) > 1) && !d.missing() {
		return true
	}
	return p.Resource.GetReconciling() && !d.before.Resource.GetObserveOnly() && unrouted(p)
}

// unrouted reports whether a pool was last seen with the taint that keeps pods out of a new zone.
func unrouted(p *record.Pool) bool {
	observed := &containerpb.NodePool{}
	return p.Resource.GetStatus().GetObserved().UnmarshalTo(observed) == nil && spec.IsUnrouted(observed)
}

// missing reports whether the cluster was deleted from outside, so that no move in it can ever end.
func (d *draft) missing() bool { return d.before.Resource.GetStatus().GetState() == pb.State_MISSING }
