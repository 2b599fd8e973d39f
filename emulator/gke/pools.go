package gke

import (
	"cmp"
	"net/http"
	"slices"

	pb "cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"

	"github.com/windlass/windlass/emulator/rest"
)

type pool struct {
	cluster *cluster
	// state lacks what follows from groups and operations; view adds that.
	state  *pb.NodePool
	groups []*group
}

func (c *cluster) pool(name string) (*pool, error) {
	for _, np := range c.pools {
		if np.state.Name == name {
			return np, nil
		}
	}
	return nil, rest.NotFound("Not found: node pool %q not found.", name)
}

func (p *project) requestedPool(r *rest.Request) (*pool, error) {
	c, err := p.cluster(r.ID("locations"), r.ID("clusters"))
	if err != nil {
		return nil, err
	}
	if err := c.checkStandard(); err != nil {
		return nil, err
	}
	return c.pool(r.ID("nodePools"))
}

// view returns the pool as GKE shows it.
func (np *pool) view() *pb.NodePool {
	view := proto.CloneOf(np.state)
	np.cluster.project.faults().respell(view)
	for _, g := range np.groups {
		view.InstanceGroupUrls = append(view.InstanceGroupUrls, g.link())
	}
	for _, op := range np.cluster.running {
		if op.pool == np && view.Status == pb.NodePool_RUNNING {
			view.Status = pb.NodePool_RECONCILING
		}
	}
	return view
}

func getNodePool(p *project, r *rest.Request) (any, error) {
	np, err := p.requestedPool(r)
	if err != nil {
		return nil, err
	}
	return np.view(), nil
}

func listNodePools(p *project, r *rest.Request) (any, error) {
	c, err := p.cluster(r.ID("locations"), r.ID("clusters"))
	if err != nil {
		return nil, err
	}
	answer := &pb.ListNodePoolsResponse{}
	for _, np := range c.pools {
		answer.NodePools = append(answer.NodePools, np.view())
	}
	return answer, c.checkStandard()
}

// newPool checks a pool and fills it in. It changes nothing in the cluster. Siblings are the
// pools that the cluster has, or is being created with.
func (c *cluster) newPool(state *pb.NodePool, siblings []*pb.NodePool) (*pool, error) {
	if err := checkName("Node_pool.name", state.GetName(), 39); err != nil {
		return nil, err
	}
	if _, err := c.pool(state.Name); err == nil {
		return nil, rest.Errorf(http.StatusConflict, "Already exists: %s/nodePools/%s.", c.project.clusterPath(c.state.Location, c.state.Name), state.Name)
	}
	c.project.faults().undoIgnoredWrites(state, &pb.NodePool{})
	if _, sent := state.Config.GetLabels()[sandboxKey]; sent {
		return nil, rest.Invalid("Node label %q is reserved for gke sandbox.", sandboxKey)
	}
	var err error
	state.Version, err = c.project.catalog().nodeVersion(c, cmp.Or(state.Version, c.state.CurrentEmulatedVersion))
	if err != nil {
		return nil, err
	}
	if emulated := c.state.CurrentEmulatedVersion; emulated != "" && compareVersions(minorName(state.Version), emulated) > 0 {
		return nil, rest.Invalid("Node version %q must not have a greater minor version than the emulated version %q.", state.Version, emulated)
	}
	if err := checkSize(state.InitialNodeCount); err != nil {
		return nil, err
	}
	if err := cmp.Or(checkGPUs(state.Config), c.checkNewPool(state)); err != nil {
		return nil, err
	}
	c.fillNewPool(state, siblings)
	return &pool{cluster: c, state: state}, c.checkPool(state)
}

func createNodePool(c *cluster, request *pb.CreateNodePoolRequest) (*operation, error) {
	if err := c.checkStandard(); err != nil {
		return nil, err
	}
	var siblings []*pb.NodePool
	for _, np := range c.pools {
		siblings = append(siblings, np.state)
	}
	np, err := c.newPool(request.NodePool, siblings)
	if err != nil {
		return nil, err
	}
	if err := c.checkIdle(np); err != nil {
		return nil, err
	}
	size := int(np.state.InitialNodeCount)
	if err := c.checkQuota(np.cpus(size * len(np.state.Locations))); err != nil {
		return nil, err
	}
	if err := c.project.api.networks.placePool(c.state, np.state.NetworkConfig); err != nil {
		return nil, err
	}
	c.pools = append(c.pools, np)
	np.placeGroups(size)
	op := c.begin(pb.Operation_CREATE_NODE_POOL, np)
	return op.then(func() { np.settle(op.finish) }), nil
}

// deleteNodePool takes the nodes away at once, budgets or not, unless the pool asks for a drain.
func deleteNodePool(np *pool, _ *pb.DeleteNodePoolRequest) (*operation, error) {
	c := np.cluster
	if err := c.checkIdle(np); err != nil {
		return nil, err
	}
	np.state.Status = pb.NodePool_STOPPING
	op := c.begin(pb.Operation_DELETE_NODE_POOL, np)
	nodes := map[*group][]string{}
	for _, g := range np.groups {
		g.setTarget(0)
		nodes[g] = g.names()
	}
	finish := func() {
		op.then(func() {
			np.remove()
			op.finish(nil)
		})
	}
	if np.state.NodeDrainConfig.GetRespectPdbDuringNodePoolDeletion() {
		c.retire(nodes, finish)
		return op, nil
	}
	for g, names := range nodes {
		g.stop(names)
	}
	finish()
	return op, nil
}

// remove forgets the pool and its groups.
func (np *pool) remove() {
	for _, g := range slices.Clone(np.groups) {
		g.remove()
	}
	np.cluster.pools = slices.DeleteFunc(np.cluster.pools, func(other *pool) bool { return other == np })
	np.cluster.releasePodRange(np.state.NetworkConfig.GetPodRange())
}

// resizable reports whether the pool is up, so that its groups may change size outside an operation.
func (np *pool) resizable() bool {
	return np.cluster.plane != nil && np.state.Status != pb.NodePool_PROVISIONING && np.state.Status != pb.NodePool_STOPPING
}
