package gke

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	pb "cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/uuid"
)

// Events are things that GKE does unasked, once.
type Events struct {
	Busy        []Busy        `json:"busy,omitempty"`
	AutoUpgrade []AutoUpgrade `json:"autoUpgrade,omitempty"`
	Autoscale   []Autoscale   `json:"autoscale,omitempty"`
	// AddFields are clusters that gain the fields of a newer GKE.
	AddFields []string `json:"addFields,omitempty"`
}

// Busy is an operation of GKE's own that changes nothing, and blocks others.
type Busy struct {
	// Target is the full name of a cluster or of a node pool.
	Target  string  `json:"target"`
	Seconds float64 `json:"seconds"`
}

// AutoUpgrade upgrades a control plane, and then each pool that has auto-upgrade on.
type AutoUpgrade struct {
	Cluster string `json:"cluster"`
	// Version may be an alias. The default is the next version in the cluster's channel.
	Version string `json:"version,omitempty"`
}

// Autoscale resizes an autoscaled pool's groups with no operation, as the autoscaler does.
type Autoscale struct {
	NodePool string `json:"nodePool"`
	// NodeCount is per zone.
	NodeCount int32 `json:"nodeCount"`
}

// Trigger starts the events in order, and stops at the first that cannot happen.
func (a *API) Trigger(events Events) (err error) {
	try := func(field, name string, event func(*cluster, *pool) error) {
		if err != nil {
			return
		}
		err = a.withCluster(name, event)
		if err != nil {
			err = fmt.Errorf("%s: %w", field, err)
		}
	}
	for _, cluster := range events.AddFields {
		try("addFields", cluster, addFields)
	}
	for _, event := range events.Autoscale {
		try("autoscale", event.NodePool, event.start)
	}
	for _, event := range events.AutoUpgrade {
		try("autoUpgrade", event.Cluster, event.start)
	}
	for _, event := range events.Busy {
		try("busy", event.Target, event.start)
	}
	return err
}

func (e Busy) start(c *cluster, np *pool) error {
	const year = 365 * 24 * 3600
	if e.Seconds <= 0 || e.Seconds > year {
		return fmt.Errorf("seconds must be above 0 and at most %d", year)
	}
	kind := pb.Operation_REPAIR_CLUSTER
	if np != nil {
		kind = pb.Operation_UPGRADE_NODES
	}
	op := c.begin(kind, np)
	c.project.after(time.Duration(e.Seconds*float64(time.Second)), func() { op.finish(nil) })
	return nil
}

func (e AutoUpgrade) start(c *cluster, _ *pool) error {
	if e.Version == "" {
		offered, _ := c.project.catalog().in(c.state.ReleaseChannel.GetChannel())
		newer := slices.DeleteFunc(offered, func(version string) bool { return atLeast(c.state.CurrentMasterVersion, version) })
		if len(newer) == 0 {
			return fmt.Errorf("%s already runs the newest version of its channel", c.name())
		}
		e.Version = newer[len(newer)-1]
	}
	op, err := c.upgradeMaster(e.Version, nil)
	if err != nil {
		return err
	}
	op.next = func() {
		inTurn(c.pools, func(np *pool, next func()) {
			if np.state.Management.GetAutoUpgrade() && slices.Contains(c.pools, np) {
				// GKE skips a pool that is busy, and tries again another day.
				if op, err := updateNodePool(np, &pb.UpdateNodePoolRequest{NodeVersion: "-"}); err == nil {
					op.next = next
					return
				}
			}
			next()
		}, func() {})
	}
	return nil
}

func (e Autoscale) start(c *cluster, np *pool) error {
	if np == nil || !np.state.Autoscaling.GetEnabled() || !np.resizable() {
		return fmt.Errorf("%s is not a running node pool with autoscaling on", e.NodePool)
	}
	size := int(e.NodeCount)
	if err := cmp.Or(checkSize(e.NodeCount), c.checkQuota(np.cpus(size*len(np.groups)-np.target()))); err != nil {
		return err
	}
	np.resize(size, func(*pb.StatusCondition) { c.changed() })
	return nil
}

// addFields makes the additions that GKE has made to running clusters over the years.
func addFields(c *cluster, _ *pool) error {
	c.state.NetworkConfig.EnableL4IlbSubsetting = true
	for _, np := range c.pools {
		put(&np.state.Config.ResourceLabels, "goog-gke-node-pool-protection-tier", "standard")
		np.state.Etag = uuid.NewString()
	}
	if c.state.GetAutopilot().GetEnabled() {
		fillCloudDNS(c.state)
		c.pools[0].state.Config.Taints = []*pb.NodeTaint{{Key: "cloud.google.com/gke-spot", Value: "true", Effect: pb.NodeTaint_PREFER_NO_SCHEDULE}}
	}
	c.state.Etag = uuid.NewString()
	c.changed()
	return nil
}
