package cluster

import (
	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/grpc/codes"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/spec"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/pool"
	"github.com/windlass/windlass/workers/plan/precheck"
)

// awaitTimeToReplace waits for the cluster's turn among the fleet, for its pools, and for the window.
func (c *Cluster) awaitTimeToReplace() pass.Outcome {
	if c.Observed == nil && c.Cloud.Cluster != nil {
		return c.Fail(codes.AlreadyExists, reason.NotOurs, "another cluster has taken this one's name; release this one, then adopt that one")
	}
	if c.AwaitResume() != pass.Done || c.AwaitClaims(record.RotationClaim) != pass.Done {
		return pass.Waiting
	}
	if !isUp(c.Observed) {
		return pass.Done
	}
	return c.updates().AwaitCalm(pass.NodeDisruption)
}

// rememberModel notes the cluster that the new one is modelled on, and checks that it could be made.
func (c *Cluster) rememberModel(teardown *record.Teardown) pass.Outcome {
	model := c.Observed
	if model == nil {
		// It was deleted from outside, so the last reading has to do. With none, the spec is all there is.
		model = &containerpb.Cluster{}
		if err := c.Resource.GetStatus().GetObserved().UnmarshalTo(model); err != nil {
			return pass.Done
		}
	}
	nodes, known := c.needNodesOf(model)
	if !known {
		return pass.Waiting
	}
	sizes := map[string]int32{}
	for _, old := range model.GetNodePools() {
		name := old.GetName()
		// Autoscalers shrink a cluster that is being drained, and its traffic is coming back.
		sizes[name] = max(pass.CeilDiv(nodes[name], spec.ZoneCount(old, model)), teardown.Sizes[name])
	}
	teardown.Cluster = pass.Marshal(spec.WithoutCredentials(model))
	teardown.Sizes = sizes
	next, ok := c.design(teardown)
	if !ok {
		return c.NotDone()
	}
	if !isUp(c.Observed) {
		return pass.Done
	}
	if outcome := precheck.Request(c.Subject, next.request, c.leavingFirst()); outcome != pass.Done {
		return outcome
	}
	if c.besideAnother() {
		return precheck.Quota(c.Subject, next.request, nil)
	}
	return precheck.Quota(c.Subject, next.request, nodes)
}

// leavingFirst returns the cluster that is deleted before the next one is made, if there is one.
func (c *Cluster) leavingFirst() *containerpb.Cluster {
	if c.besideAnother() {
		return nil
	}
	return c.Observed
}

// needNodesOf returns the nodes of each of a cluster's pools. For one that does not run, it goes by what was last seen.
func (c *Cluster) needNodesOf(model *containerpb.Cluster) (map[string]int32, bool) {
	running := isUp(c.Observed) && !spec.IsAutopilot(model)
	nodes := map[string]int32{}
	for _, old := range model.GetNodePools() {
		name := old.GetName()
		p := pool.Owner(c.pools, name)
		switch {
		case running:
			sizes, known := c.NeedSizes(old)
			if !known {
				return nil, false
			}
			nodes[name] = sizes.Total()
		case p != nil && p.Resource.GetStatus().GetNodeCount() > 0:
			nodes[name] = p.Resource.GetStatus().GetNodeCount()
		default:
			nodes[name] = old.GetInitialNodeCount() * spec.ZoneCount(old, model)
		}
	}
	return nodes, true
}

// awaitWorkloads waits until a new cluster serves all that the old one did. Any other cluster has
// nothing to wait for.
func (c *Cluster) awaitWorkloads() pass.Outcome {
	if outcome := c.passCreatedOnReturn(); outcome != pass.Done {
		return outcome
	}
	teardown := c.Memory.Teardown
	if teardown == nil || teardown.Phase != record.Returning || c.Forced() {
		return pass.Done
	}
	outcome := pass.All(c.traffic.AwaitServices(c.Subject), c.awaitNoted(teardown.Workloads))
	if outcome != pass.Done {
		c.state = pb.State_AWAITING_WORKLOADS
	}
	return outcome
}

// endReplacement ends a replacement whose new cluster is back in traffic, or is ready and meant to stay
// out. It comes last in a pass.
func (c *Cluster) endReplacement() pass.Outcome {
	if c.Memory.Teardown == nil {
		return pass.Done
	}
	if outcome := c.passCreatedOnReturn(); outcome != pass.Done {
		return outcome
	}
	if c.Memory.Traffic.Shift != nil && (!c.Requests.Drained || c.awaitWorkloads() != pass.Done) {
		return c.NotDone()
	}
	// The request stands until a pass has no work left. Without its teardown, it would begin again.
	if c.removalBegun() && c.Unfinished() {
		return pass.Waiting
	}
	c.Memory.Teardown = nil
	if c.state == pb.State_REPLACING {
		c.state = pb.State_STATE_UNSPECIFIED
	}
	c.Event(reason.Replaced, "the cluster is replaced")
	return pass.Done
}
