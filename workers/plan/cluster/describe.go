package cluster

import (
	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/spec"
	"github.com/windlass/windlass/workers/plan/autoneg"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/precheck"
	"github.com/windlass/windlass/workers/plan/words"
)

// Describe says what Advance would do. Where Advance stops at the first wait, it goes on to show all
// of the work.
func (c *Cluster) Describe(intent Intent) *pb.Plan {
	v := c.NewPreview()
	c.describe(intent, v)
	if len(v.Plan.Actions) > 0 {
		c.previewedSubject().AwaitResume()
	}
	c.AddCapacity(v)
	v.AddSizes(c.ConcurrentRotations())
	if c.PreviewsCluster() || c.Observed == nil {
		v.AddConditions(c.Subject)
	}
	for _, p := range c.pools {
		if !p.Previewed() {
			continue
		}
		for _, warning := range spec.Warnings(p.Want(), c.Resource.GetSpec()) {
			p.Warn(reason.SpecWarning, "pool %s: %s", p.ID(), warning)
		}
		v.AddConditions(p.Subject)
	}
	return v.Plan
}

func (c *Cluster) describe(intent Intent, v *pass.Preview) {
	switch intent {
	case RollBack:
		v.Action("call off the deletion of cluster %s, which stays", c.Name)
		c.rollBack()
		c.describe(c.Decide(), v)
	case Succeed:
		c.describeSuccession(v)
	case Remove:
		switch {
		case c.PreviewsCluster():
			c.describeRemoval(c.LiveRemoval(), v)
		case c.Observed != nil:
			c.describeConverge(v)
		default:
			c.describeCreation(v)
		}
	case Create:
		if c.checkNameFree() == pass.Done {
			c.describeCreation(v)
		}
	case ReportMissing:
		c.reportMissing()
	case Converge:
		c.describeConverge(v)
	case AwaitReading:
		c.NoteCloudUnread(true)
	}
}

// previewedSubject returns the subject of the previewed write.
func (c *Cluster) previewedSubject() *pass.Subject {
	for _, p := range c.pools {
		if p.Name == c.Previewed {
			return p.Subject
		}
	}
	return c.Subject
}

func (c *Cluster) warnOfSpec() {
	for _, warning := range spec.Warnings(c.Resource.GetSpec(), c.Resource.GetSpec()) {
		c.Warn(reason.SpecWarning, "%s", warning)
	}
}

func (c *Cluster) describeCreation(v *pass.Preview) {
	if c.PreviewsCluster() {
		v.Action("create cluster %s", c.Name)
		v.ListNew(c.Name, c.Resource.GetSpec())
		c.warnOfSpec()
	}
	for _, p := range c.pools {
		if c.PreviewsCluster() || p.Previewed() {
			v.ListNew(p.Name, p.Want())
		}
	}
	c.describeDesign(c.Memory.Teardown, v)
	if c.PreviewsCluster() {
		autoneg.Describe(c.Subject, v)
	}
}

// describeDesign lists the pools of the cluster that would be created, and counts their nodes.
func (c *Cluster) describeDesign(teardown *record.Teardown, v *pass.Preview) {
	next, ok := c.design(teardown)
	if !ok {
		return
	}
	request := next.request
	if !isUp(c.Observed) {
		// A replacement of a running cluster has made this check already.
		precheck.Request(c.Subject, request, c.leavingFirst())
	}
	request.Location = record.Location(c.Name)
	v.BecomesCluster(c.Observed, request)
	var built pass.Footprint
	for _, pool := range request.GetNodePools() {
		built.Add(pool.GetInitialNodeCount()*spec.ZoneCount(pool, request), pool, request)
	}
	for _, p := range c.pools {
		if next.members[p] != nil && (c.PreviewsCluster() || p.Previewed()) {
			v.Action("create pool %s with the cluster", p.ID())
		}
	}
	v.Peak.Nodes = max(v.Peak.Nodes, built.Nodes)
	v.Peak.Addresses = max(v.Peak.Addresses, built.Addresses)
}

func (c *Cluster) describeRemoval(removal *record.Removal, v *pass.Preview) {
	if c.Observed != nil {
		v.List(c.Subject, spec.Compare(c.Resource.GetSpec(), c.Observed, c.Memory.Baseline), removal.Replace)
		c.checkLosses(removal)
		c.traffic.AwaitTurn(c.Subject, removal.AllowDowntime)
		if names := c.traffic.BackendServices(); len(names) > 0 {
			v.Action("take the cluster out of traffic on %s", words.List(names))
		}
		v.Disruption("everything in the cluster is deleted, with its %s", words.Count(v.Current.Nodes, "node"))
	}
	v.Action("delete cluster %s", c.Name)
	v.AddGates(c.Subject, c.removalWork().Action, pass.TakeAway...)
	if !removal.Replace {
		autoneg.DescribeRevokeGrants(c.Subject, v)
		v.BecomesCluster(c.Observed, nil)
		return
	}
	c.awaitTimeToReplace()
	v.Action("create it again, and wait for its Services")
	v.AddGates(c.Subject, replaceAction, pb.Gate_CREATED)
	teardown := &record.Teardown{}
	if c.rememberModel(teardown) == pass.Done {
		c.describeDesign(teardown, v)
	}
}
