package gke

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"path"
	"slices"

	pb "cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/protobuf/proto"

	"github.com/windlass/windlass/emulator/controlplane"
	"github.com/windlass/windlass/emulator/rest"
)

type cluster struct {
	project *project
	// state lacks the pools and all that follows from them and from operations; view adds those.
	state   *pb.Cluster
	pools   []*pool
	running []*operation
	// plane is nil until the cluster is up, and from the moment its deletion starts.
	plane controlplane.ControlPlane
	json  jsonCache
}

func (p *project) cluster(location, name string) (*cluster, error) {
	if c := p.clusters[location+"/"+name]; c != nil {
		return c, nil
	}
	return nil, rest.NotFound("Not found: %s.", p.clusterPath(location, name))
}

// clusterPath names a cluster as GKE's errors do.
func (p *project) clusterPath(location, name string) string {
	return "projects/" + locationLink(p.id, location)[len(linkPrefix):] + "/clusters/" + name
}

func (c *cluster) key() string { return c.state.Location + "/" + c.state.Name }

func (c *cluster) name() string {
	return fmt.Sprintf("projects/%s/locations/%s/clusters/%s", c.project.id, c.state.Location, c.state.Name)
}

func (c *cluster) changed() { c.json = jsonCache{} }

func (c *cluster) closePlane() {
	if c.plane != nil {
		c.plane.Close()
		c.plane = nil
	}
}

// view returns the cluster as GKE shows it.
func (c *cluster) view() *pb.Cluster {
	view := proto.CloneOf(c.state)
	faults := c.project.faults()
	for _, op := range c.running {
		if view.Status == pb.Cluster_RUNNING && (op.pool == nil || faults.ExclusiveOperations) {
			view.Status = pb.Cluster_RECONCILING
		}
	}
	faults.respell(view)
	view.CurrentNodeVersion = view.CurrentMasterVersion
	for _, np := range c.pools {
		pool := np.view()
		view.NodePools = append(view.NodePools, pool)
		view.InstanceGroupUrls = append(view.InstanceGroupUrls, pool.InstanceGroupUrls...)
		view.NodeConfig = cmp.Or(view.NodeConfig, pool.Config)
		view.CurrentNodeCount += int32(np.running())
		if compareVersions(pool.Version, view.CurrentNodeVersion) < 0 {
			view.CurrentNodeVersion = pool.Version
		}
	}
	return view
}

func (c *cluster) message() proto.Message { return c.view() }

func getCluster(p *project, r *rest.Request) (any, error) {
	c, err := p.cluster(r.ID("locations"), r.ID("clusters"))
	if err != nil {
		return nil, err
	}
	return c.json.get(r, c.message)
}

func listClusters(p *project, r *rest.Request) (any, error) {
	return list(p, r, "clusters", p.clusters, func(c *cluster) (string, *jsonCache, func() proto.Message) {
		return c.state.Location, &c.json, c.message
	})
}

func createCluster(p *project, r *rest.Request) (any, error) {
	return mutate(r, p, func(p *project, request *pb.CreateClusterRequest) (*operation, error) {
		c, err := p.newCluster(r.ID("locations"), request.Cluster)
		if err != nil {
			return nil, err
		}
		p.clusters[c.key()] = c
		for _, np := range c.pools {
			np.placeGroups(int(np.state.InitialNodeCount))
		}
		op := c.begin(pb.Operation_CREATE_CLUSTER, nil)
		return op.then(func() { op.finish(c.boot()) }), nil
	})
}

// newCluster checks a request and fills it in. It changes nothing in the project, and takes address
// ranges only if it succeeds.
func (p *project) newCluster(location string, state *pb.Cluster) (*cluster, error) {
	if err := checkName("Cluster.name", state.GetName(), 40); err != nil {
		return nil, err
	}
	if p.clusters[location+"/"+state.Name] != nil {
		return nil, rest.Errorf(http.StatusConflict, "Already exists: %s.", p.clusterPath(location, state.Name))
	}
	p.faults().undoIgnoredWrites(state, &pb.Cluster{})
	if err := checkNewCluster(state); err != nil {
		return nil, err
	}
	state.Location = location
	requested, err := takePools(state)
	if err != nil {
		return nil, err
	}
	if err := p.catalog().chooseVersion(state); err != nil {
		return nil, err
	}
	p.fillNewCluster(state)
	c := &cluster{project: p, state: state}
	if err := c.assemble(requested); err != nil {
		c.releaseRanges()
		return nil, err
	}
	return c, nil
}

func (c *cluster) assemble(requested []*pb.NodePool) error {
	if err := c.project.api.networks.placeCluster(c.state); err != nil {
		return err
	}
	cpus := 0
	for _, spec := range requested {
		np, err := c.newPool(spec, requested)
		if err == nil {
			err = c.project.api.networks.placePool(c.state, spec.NetworkConfig)
		}
		if err != nil {
			return err
		}
		c.pools = append(c.pools, np)
		cpus += np.cpus(int(spec.InitialNodeCount) * len(spec.Locations))
	}
	return cmp.Or(c.check(c.state), c.checkQuota(cpus))
}

// takePools moves the pools out of a new cluster, making up those that GKE would.
func takePools(state *pb.Cluster) ([]*pb.NodePool, error) {
	pools := state.NodePools
	config := state.NodeConfig
	state.NodePools = nil
	state.NodeConfig = nil
	switch {
	case state.GetAutopilot().GetEnabled() && len(pools) > 0:
		return nil, errAutopilotPools()
	case state.GetAutopilot().GetEnabled():
		return []*pb.NodePool{autopilotPool()}, nil
	case len(pools) > 0 && (state.InitialNodeCount != 0 || config != nil):
		return nil, rest.Invalid("It's invalid to specify both cluster.node_config or cluster.initial_node_count and a node pool. Please only provide a node pool.")
	case len(pools) > 0:
		return pools, nil
	case state.InitialNodeCount <= 0:
		return nil, rest.Invalid("Cluster.initial_node_count must be greater than zero.")
	}
	return []*pb.NodePool{{Name: "default-pool", InitialNodeCount: state.InitialNodeCount, Config: config}}, nil
}

// boot starts the control plane and the nodes, and returns what went wrong.
func (c *cluster) boot() (cause *pb.StatusCondition) {
	id := controlplane.Cluster{Name: c.name(), Project: c.project.id, ID: c.state.Id}
	// A delivery system that selects clusters by label finds a successor by this one.
	if declared := c.state.GetResourceLabels()["windlass-name"]; declared != "" {
		id.DeliveredAs = path.Join(path.Dir(id.Name), declared)
	}
	plane, err := c.project.api.options.ControlPlanes(id)
	if err != nil {
		cause = &pb.StatusCondition{CanonicalCode: code.Code_INTERNAL, Message: "Failed to start the control plane: " + err.Error()}
		c.state.Status = pb.Cluster_ERROR
		c.state.StatusMessage = cause.Message
		c.state.Conditions = []*pb.StatusCondition{cause}
		return cause
	}
	c.plane = plane
	c.state.Status = pb.Cluster_RUNNING
	c.state.MasterAuth.ClusterCaCertificate = base64.StdEncoding.EncodeToString(plane.CACertificate())
	c.state.Endpoint = plane.Endpoint()
	fillEndpoints(c.state)
	for _, np := range c.pools {
		cause = cmp.Or(cause, np.startInstances())
	}
	return cause
}

func deleteCluster(c *cluster, _ *pb.DeleteClusterRequest) (*operation, error) {
	if err := c.checkIdle(nil); err != nil {
		return nil, err
	}
	c.state.Status = pb.Cluster_STOPPING
	c.closePlane()
	op := c.begin(pb.Operation_DELETE_CLUSTER, nil)
	return op.then(func() {
		for _, np := range slices.Clone(c.pools) {
			np.remove()
		}
		c.releaseRanges()
		delete(c.project.clusters, c.key())
		op.finish(nil)
	}), nil
}
