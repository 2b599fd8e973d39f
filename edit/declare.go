package edit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	gkev1 "github.com/windlass/windlass/api/windlass/gke/v1"
	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/spec"
)

// CreateCluster declares a cluster, with any pools.
func CreateCluster(request *pb.CreateClusterRequest) Edit {
	return Edit{
		Target: request.GetParent() + "/clusters/" + request.GetClusterId(), verb: "create",
		Err: cmp.Or(LocationName.Check("parent", request.GetParent(), ""), checkID("clusterId", "C", request.GetClusterId())),
		apply: func(d *draft) error {
			if d.exists() {
				return duplicate("clusterId", d.target)
			}
			return d.createCluster(request.GetCluster())
		},
	}
}

func (d *draft) createCluster(cluster *pb.Cluster) error {
	if cluster.GetObserveOnly() {
		return Invalid("observeOnly", "a cluster that is only observed cannot be created; adopt it with observeOnly instead")
	}
	d.Verb = "create"
	d.newCluster()
	if _, err := d.declareCluster(cluster); err != nil {
		return err
	}
	return d.declarePools(cluster.GetNodePools())
}

// UpdateCluster writes the masked fields of a cluster, and declares any pools among them.
func UpdateCluster(cluster *pb.Cluster, mask Mask, allowMissing bool) Edit {
	return Edit{Target: cluster.GetName(), verb: "update", Err: ClusterName.Check("name", cluster.GetName(), ""), apply: func(d *draft) error {
		if !d.exists() && allowMissing && cluster.GetEtag() == "" {
			return d.createCluster(cluster)
		}
		if err := d.find(cluster.GetEtag()); err != nil {
			return err
		}
		if err := d.notDeleting(d.target); err != nil {
			return err
		}
		stored := d.before.Resource
		wanted, err := apply(mask, record.Declaration(stored), cluster)
		if err != nil {
			return err
		}
		pools, err := d.maskedPools(mask, cluster.GetNodePools())
		if err != nil {
			return err
		}
		differences, err := d.declareCluster(wanted)
		if err != nil {
			return err
		}
		if err := cmp.Or(d.checkNoReplacement(differences), d.declarePools(pools)); err != nil {
			return err
		}
		if d.After != d.before || !converged(stored.GetReconciling(), stored.GetStatus().GetState()) || d.before.Requests.Undeclared {
			d.touchCluster().Requests.Undeclared = false
		}
		return nil
	}}
}

// declareCluster makes a declaration the cluster's, if it differs, and returns how its spec does.
func (d *draft) declareCluster(cluster *pb.Cluster) ([]spec.Difference, error) {
	stored := d.After.Resource
	old := record.Declaration(stored)
	wanted := record.Declaration(cluster)
	wanted.Name = d.target
	if record.OnGKE(wanted) {
		wanted.Spec = cmp.Or(wanted.Spec, &gkev1.Cluster{})
	}
	wanted.DeletionProtection = cmp.Or(wanted.DeletionProtection, new(true))
	if proto.Equal(old, wanted) {
		return nil, nil
	}
	if err := validateCluster(wanted); err != nil {
		return nil, err
	}
	differences := spec.Changes(cmp.Or(old.Spec, &gkev1.Cluster{}), wanted.Spec)
	d.revise(d.target, old, wanted, differences)
	wanted.Uid = stored.GetUid()
	wanted.CreateTime = stored.GetCreateTime()
	wanted.Status = stored.GetStatus()
	d.open().Resource = wanted
	c := d.touchCluster()
	c.Requests.Force = 0
	c.Requests.IgnoreWindow = 0
	// Dropping the rollback of a replacement would let that go ahead, and keeping it would overwrite a new spec.
	if !c.RollingBackRemoval() {
		c.Requests.Rollback = 0
	} else if len(differences) > 0 && d.Verb != "replace" {
		return nil, notNow("WORK_UNDER_WAY", "spec", "a rollback is about to restore the spec of %s; try again once it has", d.target)
	}
	// Pools serve until a replacement by Autopilot has ended, and are then forgotten.
	if len(differences) > 0 && (d.Verb != "replace" || !spec.IsAutopilot(wanted.Spec)) {
		for _, p := range c.Pools {
			if err := d.checkPoolFits("nodePools."+p.ID()+".", p.Resource); err != nil {
				return nil, err
			}
		}
	}
	return differences, d.checkAutoneg()
}

// FirstUnmet returns the first edit that the cloud does not have already, of those that matter. current
// compares the new spec with the cloud, and reports false if nothing is known of that.
func FirstUnmet(edits []spec.Difference, matters func(spec.Difference) bool, current func() ([]spec.Difference, bool)) *spec.Difference {
	edits = slices.DeleteFunc(slices.Clone(edits), func(e spec.Difference) bool { return e.Cause == spec.Released || !matters(e) })
	if len(edits) == 0 {
		return nil
	}
	differences, known := current()
	differs := map[string]bool{}
	for _, difference := range differences {
		differs[difference.Path] = difference.Cause != spec.Released
	}
	for _, e := range edits {
		if !known || differs[e.Path] {
			return &e
		}
	}
	return nil
}

// checkNoReplacement refuses an edit that only a new cluster could meet.
func (d *draft) checkNoReplacement(edits []spec.Difference) error {
	c := d.After
	needsCluster := func(e spec.Difference) bool { return e.Class == spec.Replace && !unsent(c) && record.OnGKE(c.Resource) }
	blocked := FirstUnmet(edits, needsCluster, func() ([]spec.Difference, bool) {
		if observed := d.observed(); observed != nil {
			return spec.Compare(c.Resource.GetSpec(), observed, c.Memory.Baseline), true
		}
		return nil, false
	})
	if blocked == nil {
		return nil
	}
	return &Error{Code: codes.InvalidArgument, Reason: "FIELD_NEEDS_REPLACEMENT", Field: "spec." + blocked.Path, Message: fmt.Sprintf(
		"GKE cannot change this to %.200s in a running cluster; keep its value, or call ReplaceCluster (:replace) with the new spec", blocked.Wanted)}
}

// declarePools declares, or wholly replaces, the pools that came with a cluster.
func (d *draft) declarePools(pools map[string]*pb.NodePool) error {
	for _, id := range slices.Sorted(maps.Keys(pools)) {
		if err := checkID("nodePools", "N", id); err != nil {
			return err
		}
		name := d.target + "/nodePools/" + id
		at := "nodePools." + id + "."
		if p := d.pool(name); p != nil {
			if err := checkEtag(at+"etag", pools[id].GetEtag(), p.Resource.GetEtag()); err != nil {
				return err
			}
		}
		if err := d.declarePool(at, name, pools[id]); err != nil {
			return err
		}
	}
	return nil
}

// CreateNodePool declares a pool.
func CreateNodePool(request *pb.CreateNodePoolRequest) Edit {
	return Edit{
		Target: request.GetParent() + "/nodePools/" + request.GetNodePoolId(), verb: "create",
		Err: cmp.Or(ClusterName.Check("parent", request.GetParent(), ""), checkID("nodePoolId", "N", request.GetNodePoolId())),
		apply: func(d *draft) error {
			if d.exists() {
				return duplicate("nodePoolId", d.target)
			}
			return d.declarePool("", d.target, request.GetNodePool())
		},
	}
}

// UpdateNodePool writes the masked fields of a pool.
func UpdateNodePool(pool *pb.NodePool, mask Mask, allowMissing bool) Edit {
	return Edit{Target: pool.GetName(), verb: "update", Err: PoolName.Check("name", pool.GetName(), ""), apply: func(d *draft) error {
		if !d.exists() && allowMissing && pool.GetEtag() == "" {
			d.Verb = "create"
			return d.declarePool("", d.target, pool)
		}
		if err := d.find(pool.GetEtag()); err != nil {
			return err
		}
		wanted, err := apply(mask, record.Declaration(d.pool(d.target).Resource), pool)
		if err != nil {
			return err
		}
		return d.declarePool("", d.target, wanted)
	}}
}

// declarePool makes a declaration a pool's. at is where the pool is in the request.
func (d *draft) declarePool(at, name string, pool *pb.NodePool) error {
	if d.After == nil {
		return NotFound(record.ClusterOf(name))
	}
	if err := d.notDeleting(name); err != nil {
		return err
	}
	wanted := record.Declaration(pool)
	wanted.Name = name
	if record.OnGKE(d.After.Resource) {
		wanted.Spec = cmp.Or(wanted.Spec, &gkev1.NodePool{})
	}
	stored := d.pool(name)
	if stored != nil && proto.Equal(record.Declaration(stored.Resource), wanted) {
		if !poolConverged(stored) || stored.Requests.Undeclared {
			d.touchPool(name).Requests.Undeclared = false
		}
		return nil
	}
	if err := cmp.Or(validatePool(at, wanted), d.checkPoolFits(at, wanted)); err != nil {
		return err
	}
	if stored == nil {
		if err := d.checkNewPool(at); err != nil {
			return err
		}
	}
	p, differences := d.setPool(wanted)
	p.Requests.Undeclared = false
	return checkInPlace(at, p, differences)
}

// setPool stores a pool's declaration unchecked, and returns how its spec differs.
func (d *draft) setPool(wanted *pb.NodePool) (*record.Pool, []spec.Difference) {
	p := d.touchPool(wanted.GetName())
	stored := p.Resource
	differences := spec.Changes(cmp.Or(stored.GetSpec(), &gkev1.NodePool{}), wanted.GetSpec())
	d.revise(wanted.GetName(), record.Declaration(stored), wanted, differences)
	wanted.Uid = stored.GetUid()
	wanted.Etag = stored.GetEtag()
	wanted.CreateTime = stored.GetCreateTime()
	wanted.UpdateTime = stored.GetUpdateTime()
	wanted.Status = stored.GetStatus()
	wanted.Reconciling = true
	p.Resource = wanted
	p.Requests.Force = 0
	p.Requests.IgnoreWindow = 0
	d.stamp(&p.Requests.DeclaredWithCluster, !record.IsPool(d.target))
	// Only an edit of what a rollback restores supersedes it.
	if len(differences) > 0 || stored.GetNodeCount() != wanted.GetNodeCount() || !p.CanRollBack() {
		p.Requests.Rollback = 0
	}
	return p, differences
}

func (d *draft) checkNewPool(at string) error {
	if len(d.After.Pools) >= maxPools {
		return notNow("TOO_MANY_POOLS", "", "a cluster holds at most %d pools; delete one first", maxPools)
	}
	// An Autopilot cluster has no pools, so one that has any need not be decoded.
	if len(d.After.Pools) == 0 && d.observed().GetAutopilot().GetEnabled() {
		return errAutopilot(at)
	}
	return d.mayWriteToCloud()
}

// checkInPlace refuses an edit that needs a successor, in a pool that must keep its GKE name.
func checkInPlace(at string, p *record.Pool, edits []spec.Difference) error {
	members := p.Memory.Members
	if p.Resource.GetStrategy() != pb.NodePool_IN_PLACE || len(members) == 0 {
		return nil
	}
	// The rotation would be dropped, and its operation succeed.
	if p.Requests.LastRotate() > p.Memory.Finished {
		return notNow("WORK_UNDER_WAY", at+"strategy", "pool %s has been asked to rotate, which IN_PLACE cannot do; wait for that, or roll it back", p.ID())
	}
	needsSuccessor := func(e spec.Difference) bool { return e.Class == spec.Rotate && !e.InPlace }
	blocked := FirstUnmet(edits, needsSuccessor, func() ([]spec.Difference, bool) {
		observed := &containerpb.NodePool{}
		if p.Resource.GetStatus().GetObserved().UnmarshalTo(observed) != nil {
			return nil, false
		}
		return spec.Compare(p.Resource.GetSpec(), observed, members[0].Baseline), true
	})
	if blocked == nil {
		return nil
	}
	return notNow("NEEDS_ROTATION", at+"spec."+blocked.Path, "GKE cannot change this in place; set strategy to ROTATE, which makes a successor pool")
}

// Restore declares an earlier revision again, as an update of everything would.
func Restore(revision *pb.Revision, etag string) (e Edit) {
	everything := Mask{Paths: []string{"*"}}
	if revision.GetNodePool() != nil {
		pool := record.Without(revision.GetNodePool())
		pool.Etag = etag
		e = UpdateNodePool(pool, everything, false)
	} else {
		cluster := record.Without(revision.GetCluster())
		cluster.Etag = etag
		e = UpdateCluster(cluster, everything, false)
	}
	e.verb = "restore"
	return e
}
