package gke

import (
	"cmp"
	"slices"

	pb "cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/windlass/windlass/emulator/rest"
)

// keepsNodes are the fields of UpdateNodePoolRequest that GKE changes without recreating nodes.
var keepsNodes = []protoreflect.Name{
	"locations", "upgrade_settings", "tags", "taints", "labels", "resource_manager_tags", "taint_config",
	"node_drain_config", "maintenance_policy", "consolidation_delay", "queued_provisioning",
}

// specialPoolUpdates are the fields of UpdateNodePoolRequest that do more than replace their namesake.
var specialPoolUpdates = map[protoreflect.Name]func(*pb.NodePool, *pb.UpdateNodePoolRequest){
	"node_version":    func(np *pb.NodePool, u *pb.UpdateNodePoolRequest) { np.Version = u.NodeVersion },
	"tags":            func(np *pb.NodePool, u *pb.UpdateNodePoolRequest) { np.Config.Tags = u.Tags.Tags },
	"taints":          func(np *pb.NodePool, u *pb.UpdateNodePoolRequest) { np.Config.Taints = u.Taints.Taints },
	"labels":          func(np *pb.NodePool, u *pb.UpdateNodePoolRequest) { np.Config.Labels = u.Labels.Labels },
	"resource_labels": func(np *pb.NodePool, u *pb.UpdateNodePoolRequest) { np.Config.ResourceLabels = u.ResourceLabels.Labels },
	"disk_size_gb":    func(np *pb.NodePool, u *pb.UpdateNodePoolRequest) { np.Config.DiskSizeGb = int32(u.DiskSizeGb) },
	"image":           func(np *pb.NodePool, u *pb.UpdateNodePoolRequest) { np.Config.NodeImageConfig.Image = u.Image },
	"image_project": func(np *pb.NodePool, u *pb.UpdateNodePoolRequest) {
		np.Config.NodeImageConfig.ImageProject = u.ImageProject
	},
	"node_network_config": func(np *pb.NodePool, u *pb.UpdateNodePoolRequest) {
		replaceFields(np.NetworkConfig, u.NodeNetworkConfig)
	},
	"boot_disk": func(np *pb.NodePool, u *pb.UpdateNodePoolRequest) {
		config := np.Config
		config.BootDisk = u.BootDisk
		config.DiskType = cmp.Or(u.BootDisk.DiskType, config.DiskType)
		config.DiskSizeGb = cmp.Or(int32(u.BootDisk.SizeGb), config.DiskSizeGb)
	},
}

func updateNodePool(np *pool, u *pb.UpdateNodePoolRequest) (*operation, error) {
	if err := checkEtag(u.Etag, np.state.Etag); err != nil {
		return nil, err
	}
	u.ProjectId = ""
	u.Zone = ""
	u.ClusterId = ""
	u.NodePoolId = ""
	u.Name = ""
	u.Etag = ""
	fields := setFields(u)
	if len(fields) == 0 {
		return nil, rest.Invalid("At least one of ['node_version', 'image_type', 'updated_node_pool', 'locations', " +
			"'workload_metadata_config', 'upgrade_settings', 'kubelet_config', 'linux_node_config', 'tags', 'taints', 'labels'] must be specified.")
	}
	if u.NodeVersion != "" && u.NodeVersion != np.state.Version {
		var err error
		u.NodeVersion, err = np.cluster.project.catalog().nodeVersion(np.cluster, u.NodeVersion)
		if err != nil {
			return nil, err
		}
	}
	recreate := slices.ContainsFunc(fields, func(field protoreflect.FieldDescriptor) bool { return !slices.Contains(keepsNodes, field.Name()) })
	edit := func(state *pb.NodePool) error { return applyPoolUpdate(state, u) }
	return np.update(pb.Operation_UPGRADE_NODES, edit, func(op *operation) {
		settle := func(failure *pb.StatusCondition) {
			np.placeGroups(np.perZone())
			np.settle(func(cause *pb.StatusCondition) { op.finish(cmp.Or(failure, cause)) })
		}
		if recreate {
			np.roll(op, settle)
			return
		}
		np.relabelNodes()
		settle(nil)
	})
}

func applyPoolUpdate(state *pb.NodePool, u *pb.UpdateNodePoolRequest) error {
	for _, field := range setFields(u) {
		if apply := specialPoolUpdates[field.Name()]; apply != nil {
			apply(state, u)
			continue
		}
		path := destination(state, field, string(field.Name()), "config."+string(field.Name()))
		if path == nil {
			return rest.Invalid("The emulator does not know where %s belongs.", field.Name())
		}
		setField(state.ProtoReflect(), path, u.ProtoReflect().Get(field))
	}
	return nil
}

// update checks an edit and starts its operation. When that has taken its time the edit shows,
// and carryOut, which must finish the operation, brings the nodes into line.
func (np *pool) update(kind pb.Operation_Type, edit func(*pb.NodePool) error, carryOut func(*operation)) (*operation, error) {
	c := np.cluster
	if err := c.checkIdle(np); err != nil {
		return nil, err
	}
	state := proto.CloneOf(np.state)
	if err := edit(state); err != nil {
		return nil, err
	}
	c.project.faults().undoIgnoredWrites(state, np.state)
	c.fillPool(state, np.state.Config)
	if err := c.checkPool(state); err != nil {
		return nil, err
	}
	wanted := np.target() + np.perZone()*(len(state.Locations)-len(np.groups))
	if err := c.checkQuota((&pool{state: state}).cpus(wanted) - np.cpus(np.target())); err != nil {
		return nil, err
	}
	op := c.begin(kind, np)
	return op.then(func() {
		state.Status = np.state.Status
		state.StatusMessage = np.state.StatusMessage
		state.Conditions = np.state.Conditions
		np.state = state
		c.changed()
		carryOut(op)
	}), nil
}

func succeed(op *operation) { op.finish(nil) }

func setNodePoolAutoscaling(np *pool, request *pb.SetNodePoolAutoscalingRequest) (*operation, error) {
	return np.update(pb.Operation_UPDATE_CLUSTER, func(state *pb.NodePool) error {
		state.Autoscaling = request.Autoscaling
		if !state.Autoscaling.GetEnabled() {
			state.Autoscaling = &pb.NodePoolAutoscaling{}
		}
		return nil
	}, succeed)
}

func setNodePoolManagement(np *pool, request *pb.SetNodePoolManagementRequest) (*operation, error) {
	return np.update(pb.Operation_SET_NODE_POOL_MANAGEMENT, func(state *pb.NodePool) error {
		state.Management = ensure(&request.Management)
		return nil
	}, succeed)
}

func setNodePoolSize(np *pool, request *pb.SetNodePoolSizeRequest) (*operation, error) {
	size := int(request.NodeCount)
	return np.update(pb.Operation_SET_NODE_POOL_SIZE, func(state *pb.NodePool) error {
		state.InitialNodeCount = request.NodeCount
		return cmp.Or(checkSize(request.NodeCount), checkResizable(state, request.NodeCount), np.cluster.checkQuota(np.cpus(size*len(np.groups)-np.target())))
	}, func(op *operation) { np.resize(size, op.finish) })
}
