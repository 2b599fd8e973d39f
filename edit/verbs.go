package edit

import (
	"cmp"
	"slices"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/record/reason"
)

// named is a request about one cluster or pool that exists.
type named interface {
	GetName() string
	GetEtag() string
}

// on makes an edit of a resource that exists. Its name has the form given or, with none, either form.
func on(form Form, request named, verb string, change func(*draft) error) Edit {
	e := Edit{Target: request.GetName(), verb: verb, apply: func(d *draft) error {
		if err := d.find(request.GetEtag()); err != nil {
			return err
		}
		return change(d)
	}}
	if form == "" {
		e.Err = CheckResource("name", e.Target)
	} else {
		e.Err = form.Check("name", e.Target, "")
	}
	return e
}

// inCloud is on for a verb that starts work in the cloud.
func inCloud(form Form, request named, verb string, change func(*draft) error) Edit {
	return on(form, request, verb, func(d *draft) error {
		if err := cmp.Or(d.notDeleting(d.target), d.mayWriteToCloud()); err != nil {
			return err
		}
		return change(d)
	})
}

// controls marks the target as written, and returns its controls.
func (d *draft) controls() *record.Controls {
	if record.IsPool(d.target) {
		return &d.touchPool(d.target).Requests.Controls
	}
	return &d.touchCluster().Requests.Controls
}

// stamp makes a request live, if it was asked for.
func (d *draft) stamp(request *int64, asked bool) {
	if asked {
		*request = d.After.Generation
	}
}

// overtake aborts the target's open operations of some verbs.
func (d *draft) overtake(why string, verbs ...string) {
	d.Overtaken = append(d.Overtaken, record.Abort(d.target, d.before.Generation, why, verbs...))
}

// touchPools marks as written, and returns, the target pool or those of the target cluster that qualify.
func (d *draft) touchPools(qualifies func(*record.Pool) bool) (touched []*record.Pool) {
	if record.IsPool(d.target) {
		return []*record.Pool{d.touchPool(d.target)}
	}
	d.touchCluster()
	for _, p := range d.before.Pools {
		if qualifies(p) {
			touched = append(touched, d.touchPool(p.Resource.GetName()))
		}
	}
	return touched
}

// Rotate gives a pool, or each pool of a cluster, fresh nodes.
func Rotate(request *pb.RotateRequest) Edit {
	return inCloud("", request, "rotate", func(d *draft) error {
		pools := d.touchPools(func(p *record.Pool) bool { return !p.Requests.Delete })
		if len(pools) == 0 {
			return notNow("NO_POOLS", "", "%s has no declared pool to rotate", d.target)
		}
		for _, p := range pools {
			if p.Resource.GetStrategy() == pb.NodePool_IN_PLACE {
				return notNow("NEEDS_ROTATION", "strategy", "pool %s is IN_PLACE, and a rotation makes a successor pool; set its strategy to ROTATE first", p.ID())
			}
			d.askToRotate(p)
			d.stamp(&p.Requests.IgnoreWindow, request.GetIgnoreWindow())
		}
		return nil
	})
}

// Pause stops work on a pool or a cluster.
func Pause(request *pb.PauseRequest) Edit {
	return on("", request, "pause", func(d *draft) error {
		d.controls().Paused = true
		return nil
	})
}

// Resume goes on after a pause, a deadline or a failure. A pool's own pause outlasts its cluster's.
func Resume(request *pb.ResumeRequest) Edit {
	return on("", request, "resume", func(d *draft) error {
		if err := d.mayWriteToCloud(); err != nil && request.GetForce() {
			return err
		}
		resume := func(controls *record.Controls) {
			controls.Paused = false
			d.stamp(&controls.Resume, true)
			d.stamp(&controls.IgnoreWindow, request.GetIgnoreWindow())
		}
		controls := d.controls()
		resume(controls)
		d.stamp(&controls.Force, request.GetForce() && !record.IsPool(d.target) && hasWaitToForce(d.before))
		unfinished := func(p *record.Pool) bool { return !p.Requests.Paused && (p.Memory.Move != nil || !poolConverged(p)) }
		for _, p := range d.touchPools(unfinished) {
			resume(&p.Requests.Controls)
			d.stamp(&p.Requests.Force, request.GetForce() && (p.Memory.Move != nil || unrouted(p)))
		}
		return nil
	})
}

// hasWaitToForce reports whether a cluster waits for its workloads, or for a NEG. Earlier in a
// replacement, force would send traffic to a new cluster that nobody has looked at.
func hasWaitToForce(c *record.Cluster) bool {
	if c.SecondName() != "" && !c.InPhase(record.Retiring) {
		return !c.InPhase(record.Building)
	}
	if teardown := c.Memory.Teardown; teardown != nil || c.LiveRemoval() != nil {
		return teardown != nil && teardown.Phase == record.Returning
	}
	awaitsNEG := func(condition *pb.Condition) bool { return reason.Of(condition) == reason.NEGNotRegistered }
	return c.Memory.Roll != nil || slices.ContainsFunc(c.Resource.GetStatus().GetConditions(), awaitsNEG)
}

// Rollback undoes what can still be undone on a pool, or on a cluster and its pools.
func Rollback(request *pb.RollbackRequest) Edit {
	return on("", request, "rollback", func(d *draft) error {
		if err := d.mayWriteToCloud(); err != nil {
			return err
		}
		if d.before.Demolished() {
			return notNow("NOTHING_TO_ROLL_BACK", "", "GKE has already been told to delete %s, and that cannot be undone", record.ClusterOf(d.target))
		}
		// Consent to force a drain is not consent to force the way back.
		rollBack := func(controls *record.Controls) {
			controls.Paused = false
			controls.Force = 0
			controls.Rollback = d.After.Generation
		}
		rollBack(d.controls())
		possible := !record.IsPool(d.target) && d.before.CanRollBackRemoval()
		if possible {
			d.overtake("rolled back on request", "delete", "replace")
		}
		if possible && d.before.Requests.Removal.Replace {
			// The spec goes back too.
			d.overtake("rolled back on request", "update", "restore")
		}
		for _, p := range d.touchPools((*record.Pool).CanRollBack) {
			rollBack(&p.Requests.Controls)
			// A new request would abort the operation of the one under way.
			if earlier := record.PoolIn(d.before, p.Resource.GetName()); rollingBack(earlier) {
				p.Requests.Rollback = earlier.Requests.Rollback
			}
			possible = possible || p.CanRollBack()
		}
		if !possible && !record.IsPool(d.target) && d.before.Requests.Drained {
			return notNow("NOTHING_TO_ROLL_BACK", "", "a drain is not rolled back; to bring the traffic of %s back, use `windlass undrain` (:undrain)", d.target)
		}
		if !possible {
			return notNow("NOTHING_TO_ROLL_BACK", "", "%s has nothing under way that can still be undone; to go back to an earlier declaration, use `windlass restore` (:restore)", d.target)
		}
		return nil
	})
}

// LabelNodePool gives an adopted pool's nodes our label.
func LabelNodePool(request *pb.LabelNodePoolRequest) Edit {
	return inCloud(PoolName, request, "label", func(d *draft) error {
		d.stamp(&d.touchPool(d.target).Requests.Label, true)
		return nil
	})
}

// DrainCluster takes a cluster out of traffic.
func DrainCluster(request *pb.DrainClusterRequest) Edit {
	return setDrained(request, "drain", "undrain")
}

// UndrainCluster brings a cluster's traffic back.
func UndrainCluster(request *pb.UndrainClusterRequest) Edit {
	return setDrained(request, "undrain", "drain")
}

func setDrained(request named, verb, opposite string) Edit {
	return inCloud(ClusterName, request, verb, func(d *draft) error {
		d.touchCluster().Requests.Drained = verb == "drain"
		d.overtake("the cluster's traffic was asked to go the other way before this ended", opposite)
		return nil
	})
}
