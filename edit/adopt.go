package edit

import (
	"cmp"
	"path"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/spec"
)

// Discover returns the declaration that adoption would give a live cluster, with its pools.
func Discover(project string, observed *containerpb.Cluster) *pb.Cluster {
	name := "projects/" + project + "/locations/" + observed.GetLocation() + "/clusters/" + DeclaredID(observed)
	cluster := &pb.Cluster{Name: name, Spec: spec.AdoptCluster(observed), DeletionProtection: new(true), NodePools: map[string]*pb.NodePool{}}
	cluster.Labels = adoptedLabels(observed, nil)
	for _, pool := range observed.GetNodePools() {
		if !adoptable(observed, pool) {
			continue
		}
		id := poolID(pool, func(id string) bool { return cluster.NodePools[id] == nil })
		cluster.NodePools[id] = &pb.NodePool{Name: name + "/nodePools/" + id, Spec: spec.AdoptPool(observed, pool)}
	}
	return cluster
}

// DeclaredID is the ID that a live cluster is declared under. A replacement's successor has another in GKE.
func DeclaredID(observed *containerpb.Cluster) string {
	id := observed.GetResourceLabels()[spec.NameLabel]
	// A label that was copied to an unrelated cluster counts for nothing.
	if checkID("", "C", id) == nil && spec.IsSuccessorID(observed.GetName(), id) {
		return id
	}
	return observed.GetName()
}

func adoptable(cluster *containerpb.Cluster, pool *containerpb.NodePool) bool {
	return !spec.IsAutopilot(cluster) && !pool.GetAutoscaling().GetAutoprovisioned() && pool.GetStatus() != containerpb.NodePool_STOPPING
}

// poolID is the name that workloads select a pool's nodes by, if that is free, or else its GKE name.
func poolID(pool *containerpb.NodePool, free func(id string) bool) string {
	if id := pool.GetConfig().GetLabels()[spec.PoolLabel]; checkID("", "N", id) == nil && free(id) {
		return id
	}
	return pool.GetName()
}

// AdoptCluster takes over a live cluster and its pools, or more pools of a cluster that is ours.
func AdoptCluster(request *pb.AdoptClusterRequest, observed *containerpb.Cluster) Edit {
	return Edit{Target: request.GetName(), verb: "adopt", Err: ClusterName.Check("name", request.GetName(), ""), apply: func(d *draft) error {
		switch observed.GetStatus() {
		case containerpb.Cluster_RUNNING, containerpb.Cluster_RECONCILING, containerpb.Cluster_DEGRADED:
		default:
			return notNow("CLUSTER_NOT_RUNNING", "", "%s is %s in GKE; adopt it once it runs", d.target, observed.GetStatus())
		}
		// Under its GKE name, a successor could come to be managed twice.
		if id := DeclaredID(observed); id != observed.GetName() && id != path.Base(d.target) {
			return notNow("DIFFERENT_CLUSTER", "", "%s is the successor of cluster %s; adopt it under that name", observed.GetName(), id)
		}
		observed := spec.WithoutCredentials(observed)
		pools, err := poolsInScope(request, observed)
		if err != nil {
			return err
		}
		if d.before == nil || neverReachedCloud(d.before) || madeAgainByOwner(d.before, observed) {
			err = d.adoptCluster(observed, request)
		} else {
			err = d.adoptAgain(observed, request)
		}
		if err != nil {
			return err
		}
		return d.adoptPools(observed, pools, request.GetScope())
	}}
}

func choosePools(cluster *containerpb.Cluster, names []string) ([]*containerpb.NodePool, error) {
	pools := slices.DeleteFunc(slices.Clone(cluster.GetNodePools()), func(pool *containerpb.NodePool) bool {
		return !adoptable(cluster, pool) || len(names) > 0 && !slices.Contains(names, pool.GetName())
	})
	for _, name := range names {
		if !slices.ContainsFunc(pools, func(pool *containerpb.NodePool) bool { return pool.GetName() == name }) {
			return nil, Invalid("nodePools", "%.80q is not a pool of this cluster, or is one that GKE provisions itself or is deleting; leave it out", name)
		}
	}
	return pools, nil
}

func pack(message proto.Message) (*anypb.Any, error) {
	packed := &anypb.Any{}
	return packed, anypb.MarshalFrom(packed, message, proto.MarshalOptions{Deterministic: true})
}

// adoptCluster starts the record afresh. Of a declaration that never reached the cloud, only the
// labels stay: anything else in it could cause a write.
func (d *draft) adoptCluster(observed *containerpb.Cluster, request *pb.AdoptClusterRequest) error {
	packed, err := pack(observed)
	if err != nil {
		return err
	}
	if d.before == nil {
		d.newCluster()
	}
	c := d.open()
	for _, p := range c.Pools {
		d.Dropped = append(d.Dropped, p.Resource.GetName())
	}
	stored := c.Resource
	wanted := &pb.Cluster{Name: d.target, DeletionProtection: new(true), ObserveOnly: request.GetObserveOnly() || stored.GetObserveOnly()}
	wanted.Spec, wanted.Labels = adoptedPart(request.GetScope(), observed, stored.GetLabels())
	d.revise(d.target, record.Declaration(stored), wanted, nil)
	wanted.Uid = stored.GetUid()
	wanted.CreateTime = stored.GetCreateTime()
	wanted.Status = &pb.ClusterStatus{State: pb.State_RUNNING, Observed: packed, Version: observed.GetCurrentMasterVersion(), Endpoint: observed.GetEndpoint()}
	*c = record.Cluster{Resource: wanted, Generation: c.Generation}
	c.Memory.CloudID = observed.GetId()
	c.Memory.Baseline = spec.Advance(nil, wanted.GetSpec(), observed)
	if gkeName := path.Join(path.Dir(d.target), observed.GetName()); gkeName != d.target {
		c.Memory.Name = gkeName
	}
	wanted.Status.GkeCluster = c.GKEName()
	d.touchCluster().Requests.Undeclared = request.GetScope() == pb.AdoptClusterRequest_CLUSTER
	return nil
}

func (d *draft) adoptAgain(observed *containerpb.Cluster, request *pb.AdoptClusterRequest) error {
	if d.before.Memory.CloudID != observed.GetId() || d.before.Memory.Teardown != nil || d.before.SecondName() != "" {
		return notNow("DIFFERENT_CLUSTER", "", "Windlass is making %s, or knows another cluster of that name; wait for that, or release it and adopt again", d.target)
	}
	if err := d.notDeleting(d.target); err != nil {
		return err
	}
	wanted := record.Declaration(d.before.Resource)
	wanted.ObserveOnly = wanted.GetObserveOnly() || request.GetObserveOnly()
	if record.PoolsOnly(wanted) && request.GetScope() != pb.AdoptClusterRequest_POOLS {
		wanted.Spec, wanted.Labels = adoptedPart(request.GetScope(), observed, wanted.GetLabels())
		c := d.open()
		c.Memory.Baseline = spec.Advance(nil, wanted.GetSpec(), observed)
		c.Requests.Undeclared = request.GetScope() == pb.AdoptClusterRequest_CLUSTER
	}
	_, err := d.declareCluster(wanted)
	return err
}

func (d *draft) adoptPools(cluster *containerpb.Cluster, pools []*containerpb.NodePool, scope pb.AdoptClusterRequest_Scope) error {
	ours := map[string]bool{d.After.Memory.Placeholder: true}
	for _, p := range d.After.Pools {
		for _, member := range p.Memory.Members {
			ours[member.Name] = true
		}
	}
	free := func(id string) bool {
		p := d.pool(d.target + "/nodePools/" + id)
		return p == nil || len(p.Memory.Members) == 0 && p.Memory.Call == nil && p.Memory.Doubt == nil
	}
	for _, observed := range pools {
		if ours[observed.GetName()] {
			continue
		}
		id := poolID(observed, free)
		name := d.target + "/nodePools/" + id
		if !free(id) {
			return duplicate("nodePools", name)
		}
		packed, err := pack(observed)
		if err := cmp.Or(err, checkID("nodePools", "N", id)); err != nil {
			return err
		}
		c := d.touchCluster()
		p, _ := d.setPool(&pb.NodePool{Name: name, Spec: spec.AdoptPool(cluster, observed)})
		p.Resource.Status = &pb.NodePoolStatus{State: pb.State_RUNNING, Observed: packed, GkeNodePool: observed.GetName(), Version: observed.GetVersion()}
		p.Requests = record.PoolRequests{WithCluster: c.Generation}
		p.Requests.Undeclared = scope == pb.AdoptClusterRequest_POOLS
		p.Memory = record.PoolMemory{Serial: p.Memory.Serial, Members: []*record.Member{
			{Name: observed.GetName(), Born: c.Generation, Baseline: spec.Advance(nil, p.Resource.GetSpec(), observed)},
		}}
	}
	return nil
}
