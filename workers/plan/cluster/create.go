package cluster

import (
	"cmp"
	"path"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	gkev1 "github.com/windlass/windlass/api/windlass/gke/v1"
	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/spec"
	"github.com/windlass/windlass/workers/plan/members"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/pool"
	"github.com/windlass/windlass/workers/plan/precheck"
	"github.com/windlass/windlass/workers/plan/update"
	"github.com/windlass/windlass/workers/plan/words"
)

// placeholderName is the pool that stands in when none is declared, since GKE makes no cluster
// without one. It has no nodes, and is deleted as soon as the cluster runs.
const placeholderName = "windlass-placeholder"

// design is a GKE cluster to create, and the member that each declared pool will have in it.
type design struct {
	request *containerpb.Cluster
	members map[*pool.Pool]*record.Member
}

// create makes the cluster with all its pools in one call.
func (c *Cluster) create() pass.Outcome {
	c.state = cmp.Or(c.state, pb.State_CREATING)
	if outcome := c.checkNameFree(); outcome != pass.Done {
		return outcome
	}
	if c.Memory.Call != nil || c.AwaitUnanswered(pass.CreateKey) != pass.Done {
		return pass.Waiting
	}
	next, ok := c.design(c.Memory.Teardown)
	if !ok {
		return c.NotDone()
	}
	request := &containerpb.CreateClusterRequest{Parent: path.Dir(path.Dir(c.GKEName())), Cluster: next.request}
	message := "creating the cluster with " + words.Count(len(next.members), "declared pool")
	call := c.Call("", pass.CreateKey, reason.CreateCluster, message, request)
	if call != nil {
		c.recordSent(next)
	}
	return c.NotDone()
}

func (c *Cluster) checkNameFree() pass.Outcome {
	if c.readRefusal != nil {
		return c.Fail(c.readRefusal.Code, reason.Refused, "%s", c.readRefusal.Message)
	}
	if c.Cloud.Cluster != nil {
		return c.Fail(codes.AlreadyExists, reason.NotOurs, "GKE already has a cluster of this name, which Windlass did not create: "+
			"adopt it with `windlass adopt %s` (:adopt), or choose another name", c.GKEName())
	}
	if id := c.Cloud.Namesake; id != "" {
		return c.Fail(codes.AlreadyExists, reason.NotOurs, "GKE cluster %s is the successor of an earlier cluster of this name: "+
			"adopt it with `windlass adopt %s` (:adopt), or choose another name", id, c.Name)
	}
	return pass.Done
}

// recordSent notes in memory what the creation asks for.
func (c *Cluster) recordSent(sent design) {
	c.Memory.Sent = pass.Marshal(c.Resource.GetSpec())
	c.Memory.Placeholder = ""
	if pools := sent.request.GetNodePools(); len(pools) == 1 && pools[0].GetName() == placeholderName {
		c.Memory.Placeholder = placeholderName
	}
	c.Memory.Inherited = nil
	if model, _ := modelOf(c.Memory.Teardown); model != nil {
		for _, part := range spec.InheritedLater(model, c.Resource.GetSpec(), c.Memory.Baseline) {
			c.Memory.Inherited = append(c.Memory.Inherited, pass.Marshal(part))
		}
	}
	for p, member := range sent.members {
		p.Memory.Members = []*record.Member{member}
		p.Memory.Move = nil
		if c.Memory.Teardown == nil {
			p.RecordCount()
		}
	}
}

// design returns the cluster to send: the spec, over the cluster that a teardown has remembered, if any.
func (c *Cluster) design(teardown *record.Teardown) (design, bool) {
	want := c.Resource.GetSpec()
	model, sizes := modelOf(teardown)
	request := spec.NewCluster(want)
	if model != nil {
		request = spec.Recreated(model, want, c.Memory.Baseline)
	}
	if c.besideAnother() {
		spec.FreshBlocks(request, want)
	}
	request.Name = path.Base(c.GKEName())
	if c.GKEName() != c.Name {
		pass.Put(&request.ResourceLabels, spec.NameLabel, path.Base(c.Name))
	}
	pass.Put(&request.ResourceLabels, pass.OwnerLabel, c.Resource.GetUid())
	if err := spec.ValidateCreation(record.Location(c.Name), request); err != nil {
		c.Fail(codes.InvalidArgument, reason.Refused, "spec.%v", err)
		return design{}, false
	}
	if c.chooseVersion(request, model) != pass.Done {
		return design{}, false
	}
	next := design{request: request, members: map[*pool.Pool]*record.Member{}}
	if spec.IsAutopilot(request) {
		return next, true
	}
	return next, c.designPools(next, model, sizes) == pass.Done && precheck.Pools(c.Subject, request) == pass.Done
}

func (c *Cluster) designPools(next design, model *containerpb.Cluster, sizes map[string]int32) pass.Outcome {
	request := next.request
	for _, old := range model.GetNodePools() {
		if pool.Owner(c.pools, old.GetName()) == nil && !old.GetAutoscaling().GetAutoprovisioned() && old.GetName() != placeholderName {
			request.NodePools = append(request.NodePools, copyUndeclared(model, old, sizes[old.GetName()]))
		}
	}
	future := &containerpb.Cluster{
		Location:             record.Location(c.Name),
		Locations:            request.Locations,
		CurrentMasterVersion: request.InitialClusterVersion,
		ReleaseChannel:       request.ReleaseChannel,
	}
	for _, p := range c.pools {
		if p.Requests.Delete {
			continue
		}
		first, ok := p.DesignForNewCluster(c.Subject, future, model, sizes)
		if !ok {
			return c.NotDone()
		}
		request.NodePools = append(request.NodePools, first.Request)
		next.members[p] = first.Member
	}
	if len(request.NodePools) == 0 {
		placeholder := spec.TemporaryPool(c.Resource.GetSpec())
		placeholder.Name = placeholderName
		request.NodePools = append(request.NodePools, placeholder)
	}
	return pass.Done
}

// modelOf returns the cluster that is being replaced, if any, and its pools' nodes in each zone.
func modelOf(teardown *record.Teardown) (*containerpb.Cluster, map[string]int32) {
	if teardown == nil || teardown.Cluster == nil {
		return nil, nil
	}
	return pass.Unmarshal(teardown.Cluster, &containerpb.Cluster{}), teardown.Sizes
}

// copyUndeclared carries a pool that Windlass does not manage into the new cluster, so that a
// replacement loses no capacity.
func copyUndeclared(model *containerpb.Cluster, old *containerpb.NodePool, size int32) *containerpb.NodePool {
	copied := spec.RecreatedPool(model, old, &gkev1.NodePool{}, nil, spec.Machine{})
	copied.Name = old.GetName()
	copied.InitialNodeCount = size
	if required, fixed := spec.RequiredSize(copied); fixed {
		copied.InitialNodeCount = required
	}
	return copied
}

// chooseVersion resolves the version to create. GKE's default is left to GKE.
func (c *Cluster) chooseVersion(request, model *containerpb.Cluster) pass.Outcome {
	wanted := c.Resource.GetSpec().GetInitialClusterVersion()
	if wanted == "" && model == nil {
		return pass.Done
	}
	config, ok := c.NeedVersions()
	if !ok {
		return pass.Waiting
	}
	var err error
	if model != nil {
		model = proto.CloneOf(model)
		model.ReleaseChannel = request.ReleaseChannel
		request.InitialClusterVersion, err = spec.ResolveRecreate(config, model, wanted)
	} else {
		request.InitialClusterVersion, err = spec.ResolveCreate(config, members.ChannelOf(request), wanted)
	}
	if err != nil {
		return c.FailVersion("spec."+update.VersionPath, err)
	}
	return pass.Done
}

const inheritKey = "inherit"

// inherit gives a replacement what its creation could not carry. None of that becomes managed.
func (c *Cluster) inherit() pass.Outcome {
	for ; len(c.Memory.Inherited) > 0; c.Memory.Inherited = c.Memory.Inherited[1:] {
		part := pass.Unmarshal(c.Memory.Inherited[0], &gkev1.Cluster{})
		calls := spec.ClusterCalls(c.GKEName(), part, c.Observed, spec.Compare(part, c.Observed, nil))
		if len(calls) == 0 {
			continue
		}
		fields := words.List(calls[0].Paths)
		if !c.RefusedForGood(inheritKey) {
			c.Call("", inheritKey, reason.Update, "restoring the old cluster's "+fields, calls[0].Request)
			return c.NotDone()
		}
		c.Event(reason.NotInherited, "GKE refused the old cluster's %s: %s", fields, c.Memory.Setbacks[inheritKey].Message)
		delete(c.Memory.Setbacks, inheritKey)
	}
	return pass.Done
}
