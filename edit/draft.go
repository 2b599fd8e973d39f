package edit

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/edit/roles"
	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/record/reason"
)

// Edit is one request to change a cluster or pool.
type Edit struct {
	// Target is the name of the cluster or pool.
	Target string
	// Err is set if the request is refused whatever is stored. Target is then not to be trusted.
	Err error
	// Provider has the rules of clusters that are not GKE's. Without one, those can only be released.
	Provider Provider
	// Authorize, if set, is asked before a field is changed in a way that needs the admin role.
	Authorize func(field string) error
	// Manifests names the resources that the edit takes from manifests. Their record needs its OutsideWrites.
	Manifests []string
	verb      string
	apply     func(*draft) error
}

// Apply works out what the edit makes of a record, which is nil if the cluster does not exist.
func (e Edit) Apply(before *record.Cluster, now time.Time) (record.WriteResult, error) {
	if e.Err != nil {
		return record.WriteResult{}, e.Err
	}
	d := &draft{WriteResult: record.WriteResult{After: before, Verb: e.verb}, before: before, target: e.Target, now: now}
	if err := e.applyTo(d); err != nil {
		return record.WriteResult{}, err
	}
	if e.Authorize != nil {
		if field := cmp.Or(d.adminOption, roles.AdminChange(before, d.After)); field != "" {
			if err := e.Authorize(d.fromTarget(field)); err != nil {
				return record.WriteResult{}, err
			}
			d.foresee(pb.Condition_WARNING, &Error{Reason: string(reason.NeedsAdmin), Field: d.fromTarget(field), Message: "only an admin can apply this"})
		}
	}
	if generation := d.joined(); generation > 0 {
		return record.WriteResult{After: before, Verb: d.Verb, Joined: generation}, nil
	}
	d.Done = d.After == before || d.After == nil || d.Verb == "release" || d.Verb == "approve"
	return d.WriteResult, nil
}

// draft is a write in the making. It copies each part of the record when that is first changed.
type draft struct {
	record.WriteResult
	before *record.Cluster
	target string
	now    time.Time
	// previewed is set in a dry run.
	previewed bool
	// adminOption names an option that needs admin, once the edit has turned out to use it.
	adminOption string
}

// fromTarget makes a field's path from the cluster into one from the request's own resource.
func (d *draft) fromTarget(field string) string {
	if record.IsPool(d.target) {
		return strings.TrimPrefix(field, "nodePools."+path.Base(d.target)+".")
	}
	return field
}

// open starts the next generation, once.
func (d *draft) open() *record.Cluster {
	if d.After == d.before {
		c := *d.before
		c.Generation++
		c.Resource = record.Without(c.Resource)
		c.Pools = slices.Clone(c.Pools)
		d.After = &c
	}
	return d.After
}

func (d *draft) newCluster() *record.Cluster {
	d.After = &record.Cluster{Generation: 1, Resource: &pb.Cluster{
		Uid: uuid.NewString(), CreateTime: timestamppb.New(d.now), Status: &pb.ClusterStatus{State: pb.State_CREATING},
	}}
	return d.After
}

// touchCluster returns the cluster, marked as written and ready to change.
func (d *draft) touchCluster() *record.Cluster {
	c := d.open()
	record.StampCluster(c, d.now)
	c.Resource.Reconciling = true
	return c
}

// pool returns nil if there is no such pool.
func (d *draft) pool(name string) *record.Pool { return record.PoolIn(d.After, name) }

// touchPool returns a pool, new if need be, marked as written and ready to change.
func (d *draft) touchPool(name string) *record.Pool {
	c := d.open()
	index, found := record.PoolIndex(c, name)
	if found {
		c.Pools[index] = new(*c.Pools[index])
		c.Pools[index].Resource = record.Without(c.Pools[index].Resource)
	} else {
		c.Pools = slices.Insert(c.Pools, index, &record.Pool{Resource: &pb.NodePool{
			Name: name, Uid: uuid.NewString(), CreateTime: timestamppb.New(d.now), Status: &pb.NodePoolStatus{State: pb.State_CREATING},
		}})
	}
	p := c.Pools[index]
	record.StampPool(c, p, d.now)
	p.Resource.Reconciling = true
	c.Resource.Reconciling = true
	if !record.IsPool(d.target) {
		p.Requests.WithCluster = c.Generation
	} else if creationFailed(c) {
		// The pool may be what GKE refused, so the creation is tried again.
		record.StampCluster(c, d.now)
	}
	return p
}

func creationFailed(c *record.Cluster) bool {
	recreating := c.Memory.Teardown != nil && c.Memory.Teardown.Phase == record.Recreating
	return c.Resource.GetStatus().GetState() == pb.State_FAILED && (unsent(c) || recreating)
}

// exists reports whether the target does.
func (d *draft) exists() bool {
	return d.before != nil && (!record.IsPool(d.target) || d.pool(d.target) != nil)
}

// find refuses a request whose target is missing, or has another etag than the one given.
func (d *draft) find(etag string) error {
	switch {
	case !d.exists():
		return NotFound(d.target)
	case record.IsPool(d.target):
		return checkEtag("etag", etag, d.pool(d.target).Resource.GetEtag())
	}
	return checkEtag("etag", etag, d.before.Resource.GetEtag())
}

// observed is the cloud's cluster as last seen, or nil.
func (d *draft) observed() *containerpb.Cluster {
	observed := &containerpb.Cluster{}
	if d.After.Resource.GetStatus().GetObserved().UnmarshalTo(observed) != nil {
		return nil
	}
	return observed
}

// unsent reports whether the cloud has no cluster of ours, and none is on its way.
func unsent(c *record.Cluster) bool { return c.Memory.CloudID == "" && c.Memory.Sent == nil }

// neverReachedCloud reports whether forgetting a record would leave nothing behind.
func neverReachedCloud(c *record.Cluster) bool {
	return unsent(c) && c.Memory.Call == nil && c.Memory.Doubt == nil && c.Memory.Teardown == nil
}

// converged reports whether asking for the same again has nothing to wait for, and nothing to retry.
func converged(reconciling bool, state pb.State) bool {
	return !reconciling && state != pb.State_FAILED && state != pb.State_MISSING
}

func poolConverged(p *record.Pool) bool {
	return converged(p.Resource.GetReconciling(), p.Resource.GetStatus().GetState())
}

// notDeleting refuses a write to a resource that is being deleted, alone or with its cluster.
func (d *draft) notDeleting(name string) error {
	const message = "%s is being deleted; wait for that to end, or roll it back"
	if removal := d.After.LiveRemoval(); removal != nil && !removal.Replace {
		return notNow("BEING_DELETED", "", message, record.ClusterOf(name))
	}
	if p := d.pool(name); p != nil && p.Requests.Delete {
		return notNow("BEING_DELETED", "", message, name)
	}
	return nil
}

// mayWriteToCloud refuses a request that cannot be carried out under observeOnly.
func (d *draft) mayWriteToCloud() error {
	if d.After.Resource.GetObserveOnly() {
		return notNow("OBSERVE_ONLY", "observeOnly", "Windlass only observes %s; set observeOnly to false first", record.ClusterOf(d.target))
	}
	return nil
}
