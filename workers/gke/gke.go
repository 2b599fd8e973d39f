// Package gke reads and changes one project's GKE clusters, and the instance groups behind their pools.
package gke

import (
	"context"
	"errors"
	"fmt"
	"path"
	"sync"
	"sync/atomic"
	"time"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	container "cloud.google.com/go/container/apiv1"
	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/googleapis/gax-go/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/windlass/windlass/workers/google"
	"github.com/windlass/windlass/workers/internal/recent"
	"github.com/windlass/windlass/workers/internal/turns"
	"github.com/windlass/windlass/workers/plan/pass"
)

const (
	// readTimeout is long enough for a list of a project's thousands of clusters.
	readTimeout = 45 * time.Second
	// writeTimeout is below pass.CallBound, so that a call has ended here before it is given up for lost.
	writeTimeout = 45 * time.Second

	// A project may make 600 writes a minute, which these add up to.
	writeBurst      = 120
	writesPerSecond = 8
)

// noRetry leaves retries to the planner, which looks before it tries again. The client's own would
// repeat a delete whose answer was lost.
var noRetry = gax.WithRetry(nil)

// Project is the client for one project.
type Project struct {
	// Writes hands out the turns for Call.
	Writes *turns.Queue

	id string
	// life bounds the reads and polls that outlive any one caller.
	life     context.Context
	clusters *container.ClusterManagerClient
	groups   *compute.InstanceGroupManagersClient
	machines *compute.MachineTypesClient
	regions  *compute.RegionsClient
	networks *compute.NetworksClient
	subnets  *compute.SubnetworksClient

	// historySize is how many operations were last listed. measuring is held for the first list.
	historySize   atomic.Int64
	measuring     chan struct{}
	searches      recent.Reads[struct{}]
	locationLists recent.Reads[string]

	mu sync.Mutex
	// size is how many clusters the project had when they were last listed, which was at listedAt.
	size      int
	listedAt  time.Time
	next      *batch
	lastBatch time.Time
	awaited   map[any]*awaited
	polling   bool
	// lastRunning holds the names of running operations, by location/cluster.
	lastRunning map[string][]string
	// successors holds the GKE IDs of the successors that have been seen, by location/declared ID.
	successors map[string][]string
}

// New returns a client whose background work ends with ctx.
func New(ctx context.Context, access *google.Project) (*Project, error) {
	gkeOptions, err := access.Options("container")
	if err != nil {
		return nil, err
	}
	computeOptions, err := access.Options("compute")
	if err != nil {
		return nil, err
	}
	p := &Project{
		id: access.ID, life: ctx, Writes: turns.New(writesPerSecond, writeBurst),
		awaited: map[any]*awaited{}, successors: map[string][]string{}, measuring: make(chan struct{}, 1),
	}
	p.historySize.Store(unmeasured)
	var errs [6]error
	p.clusters, errs[0] = container.NewClusterManagerRESTClient(ctx, gkeOptions...)
	p.groups, errs[1] = compute.NewInstanceGroupManagersRESTClient(ctx, computeOptions...)
	p.machines, errs[2] = compute.NewMachineTypesRESTClient(ctx, computeOptions...)
	p.regions, errs[3] = compute.NewRegionsRESTClient(ctx, computeOptions...)
	p.networks, errs[4] = compute.NewNetworksRESTClient(ctx, computeOptions...)
	p.subnets, errs[5] = compute.NewSubnetworksRESTClient(ctx, computeOptions...)
	return p, errors.Join(errs[:]...)
}

// Cluster reads one cluster.
func (p *Project) Cluster(ctx context.Context, name string) (*containerpb.Cluster, error) {
	cluster, err := p.clusters.GetCluster(ctx, &containerpb.GetClusterRequest{Name: name}, noRetry)
	p.noteSuccessors(cluster)
	return cluster, err
}

// Clusters lists those under projects/P/locations/L. The list may be partial: see its MissingZones.
func (p *Project) Clusters(ctx context.Context, parent string) (*containerpb.ListClustersResponse, error) {
	listed, err := p.clusters.ListClusters(ctx, &containerpb.ListClustersRequest{Parent: parent}, noRetry)
	p.noteSuccessors(listed.GetClusters()...)
	return listed, err
}

// ServerConfig reads the versions offered in projects/P/locations/L.
func (p *Project) ServerConfig(ctx context.Context, location string) (*containerpb.ServerConfig, error) {
	return p.clusters.GetServerConfig(ctx, &containerpb.GetServerConfigRequest{Name: location}, noRetry)
}

// Machine reads a machine type.
func (p *Project) Machine(ctx context.Context, zone, name string) (*computepb.MachineType, error) {
	if path.Base(zone) != zone || path.Base(name) != name {
		return nil, pass.Classify(codes.NotFound, "", fmt.Sprintf("there is no machine type %q in %q", name, zone))
	}
	return p.machines.Get(ctx, &computepb.GetMachineTypeRequest{Project: p.id, Zone: zone, MachineType: name}, noRetry)
}

// Quotas reads a region's quotas.
func (p *Project) Quotas(ctx context.Context, region string) ([]*computepb.Quota, error) {
	found, err := p.regions.Get(ctx, &computepb.GetRegionRequest{Project: p.id, Region: region}, noRetry)
	return found.GetQuotas(), err
}

// Call makes a write on the named cluster, and returns GKE's operation. The caller has had its turn from Writes.
func (p *Project) Call(ctx context.Context, cluster string, call pass.GKECall) (*containerpb.Operation, error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if call.ClusterID != "" {
		live, err := p.Cluster(ctx, cluster)
		if err != nil || live.GetId() != call.ClusterID {
			// Nothing was sent, so the outcome is not in doubt.
			message := "the cluster is no longer the one that was read"
			if err != nil {
				message = "cannot check the cluster's identity: " + google.Failure(err).Message
			}
			return nil, &pass.Failure{Kind: pass.Stale, Code: codes.Aborted, Message: message}
		}
	}
	return p.send(ctx, call.Request)
}

func (p *Project) send(ctx context.Context, request proto.Message) (*containerpb.Operation, error) {
	switch request := request.(type) {
	case *containerpb.CreateClusterRequest:
		return p.clusters.CreateCluster(ctx, request, noRetry)
	case *containerpb.UpdateClusterRequest:
		return p.clusters.UpdateCluster(ctx, request, noRetry)
	case *containerpb.DeleteClusterRequest:
		return p.clusters.DeleteCluster(ctx, request, noRetry)
	case *containerpb.SetLabelsRequest:
		return p.clusters.SetLabels(ctx, request, noRetry)
	case *containerpb.SetLegacyAbacRequest:
		return p.clusters.SetLegacyAbac(ctx, request, noRetry)
	case *containerpb.SetMaintenancePolicyRequest:
		return p.clusters.SetMaintenancePolicy(ctx, request, noRetry)
	case *containerpb.SetNetworkPolicyRequest:
		return p.clusters.SetNetworkPolicy(ctx, request, noRetry)
	case *containerpb.CreateNodePoolRequest:
		return p.clusters.CreateNodePool(ctx, request, noRetry)
	case *containerpb.UpdateNodePoolRequest:
		return p.clusters.UpdateNodePool(ctx, request, noRetry)
	case *containerpb.DeleteNodePoolRequest:
		return p.clusters.DeleteNodePool(ctx, request, noRetry)
	case *containerpb.SetNodePoolSizeRequest:
		return p.clusters.SetNodePoolSize(ctx, request, noRetry)
	case *containerpb.SetNodePoolAutoscalingRequest:
		return p.clusters.SetNodePoolAutoscaling(ctx, request, noRetry)
	case *containerpb.SetNodePoolManagementRequest:
		return p.clusters.SetNodePoolManagement(ctx, request, noRetry)
	}
	return nil, pass.Classify(codes.Unimplemented, "", fmt.Sprintf("Windlass cannot send a %s", proto.MessageName(request)))
}

// DeleteInstances deletes machines and lowers their groups' sizes to match. One that is already gone
// is skipped, so a repeat takes no other machine.
func (p *Project) DeleteInstances(ctx context.Context, action pass.DeleteInstances) error {
	var errs []error
	for group, instances := range action.Instances {
		operation, err := p.groups.DeleteInstances(ctx, &computepb.DeleteInstancesInstanceGroupManagerRequest{
			Project: p.id, Zone: pass.Zone(group), InstanceGroupManager: path.Base(group),
			InstanceGroupManagersDeleteInstancesRequestResource: &computepb.InstanceGroupManagersDeleteInstancesRequest{
				Instances: instances, SkipInstancesOnValidationError: new(true),
			},
		})
		errs = append(errs, google.Await(ctx, operation, err))
	}
	return errors.Join(errs...)
}
