package gke

import (
	"cmp"
	"slices"
	"strings"

	pb "cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/windlass/windlass/emulator/rest"
)

// companions maps a field of ClusterUpdate to the one it may share a request with.
var companions = map[protoreflect.Name]protoreflect.Name{
	"desired_monitoring_service":           "desired_logging_service",
	"desired_monitoring_config":            "desired_logging_config",
	"desired_image_type":                   "desired_node_version",
	"desired_image":                        "desired_node_version",
	"desired_image_project":                "desired_node_version",
	"desired_rollback_safe_upgrade":        "desired_master_version",
	"removed_additional_pod_ranges_config": "additional_pod_ranges_config",
}

// movedFields are the fields of ClusterUpdate whose name does not lead to their place in Cluster.
var movedFields = map[protoreflect.Name]string{
	"desired_cluster_autoscaling":                         "autoscaling",
	"desired_gcfs_config":                                 "node_pool_defaults.node_config_defaults.gcfs_config",
	"desired_node_pool_logging_config":                    "node_pool_defaults.node_config_defaults.logging_config",
	"desired_containerd_config":                           "node_pool_defaults.node_config_defaults.containerd_config",
	"desired_node_kubelet_config":                         "node_pool_defaults.node_config_defaults.node_kubelet_config",
	"desired_node_pool_auto_config_network_tags":          "node_pool_auto_config.network_tags",
	"desired_node_pool_auto_config_resource_manager_tags": "node_pool_auto_config.resource_manager_tags",
	"desired_node_pool_auto_config_kubelet_config":        "node_pool_auto_config.node_kubelet_config",
	"desired_node_pool_auto_config_linux_node_config":     "node_pool_auto_config.linux_node_config",
	"desired_autopilot_workload_policy_config":            "autopilot.workload_policy_config",
	"desired_autopilot_cluster_policy_config":             "autopilot.cluster_policy_config",
	"desired_emulated_version":                            "current_emulated_version",
}

// specialUpdates are the fields of ClusterUpdate that do more than replace one field of Cluster.
var specialUpdates = map[protoreflect.Name]func(*pb.Cluster, *pb.ClusterUpdate){
	"desired_logging_service":    func(c *pb.Cluster, u *pb.ClusterUpdate) { useLoggingService(c, u.DesiredLoggingService) },
	"desired_monitoring_service": func(c *pb.Cluster, u *pb.ClusterUpdate) { useMonitoringService(c, u.DesiredMonitoringService) },
	"desired_logging_config": func(c *pb.Cluster, u *pb.ClusterUpdate) {
		replaceFields(ensure(&c.LoggingConfig), u.DesiredLoggingConfig)
		deriveServices(c)
	},
	"desired_monitoring_config": func(c *pb.Cluster, u *pb.ClusterUpdate) {
		replaceFields(ensure(&c.MonitoringConfig), u.DesiredMonitoringConfig)
		deriveServices(c)
	},
	"desired_addons_config": func(c *pb.Cluster, u *pb.ClusterUpdate) {
		replaceFields(ensure(&c.AddonsConfig), u.DesiredAddonsConfig)
	},
	"desired_database_encryption": func(c *pb.Cluster, u *pb.ClusterUpdate) {
		old := c.DatabaseEncryption
		wanted := u.DesiredDatabaseEncryption
		wanted.DecryptionKeys = old.DecryptionKeys
		if old.KeyName != "" && old.KeyName != wanted.KeyName {
			wanted.DecryptionKeys = union(wanted.DecryptionKeys, []string{old.KeyName})
		}
		c.DatabaseEncryption = wanted
	},
	"desired_control_plane_endpoints_config": func(c *pb.Cluster, u *pb.ClusterUpdate) {
		endpoints := c.ControlPlaneEndpointsConfig
		wanted := u.DesiredControlPlaneEndpointsConfig
		if ip := wanted.IpEndpointsConfig; ip.GetAuthorizedNetworksConfig() != nil {
			authorizeNetworks(c, ip.AuthorizedNetworksConfig)
			ip.AuthorizedNetworksConfig = nil
		}
		proto.Merge(endpoints, wanted)
	},
	"desired_master_authorized_networks_config": func(c *pb.Cluster, u *pb.ClusterUpdate) {
		authorizeNetworks(c, u.DesiredMasterAuthorizedNetworksConfig)
	},
	"desired_enable_private_endpoint": func(c *pb.Cluster, u *pb.ClusterUpdate) {
		c.ControlPlaneEndpointsConfig.IpEndpointsConfig.EnablePublicEndpoint = new(!u.GetDesiredEnablePrivateEndpoint())
	},
	"desired_private_cluster_config": func(c *pb.Cluster, u *pb.ClusterUpdate) {
		if access := u.DesiredPrivateClusterConfig.MasterGlobalAccessConfig; access != nil {
			c.ControlPlaneEndpointsConfig.IpEndpointsConfig.GlobalAccess = &access.Enabled
		}
	},
	"desired_intra_node_visibility_config": func(c *pb.Cluster, u *pb.ClusterUpdate) {
		c.NetworkConfig.EnableIntraNodeVisibility = u.DesiredIntraNodeVisibilityConfig.Enabled
	},
	"desired_l4ilb_subsetting_config": func(c *pb.Cluster, u *pb.ClusterUpdate) {
		c.NetworkConfig.EnableL4IlbSubsetting = u.DesiredL4IlbSubsettingConfig.Enabled
	},
	"additional_pod_ranges_config": func(c *pb.Cluster, u *pb.ClusterUpdate) {
		ranges := ensure(&c.IpAllocationPolicy.AdditionalPodRangesConfig)
		ranges.PodRangeNames = union(ranges.PodRangeNames, u.AdditionalPodRangesConfig.PodRangeNames)
	},
	"removed_additional_pod_ranges_config": func(c *pb.Cluster, u *pb.ClusterUpdate) {
		ranges := ensure(&c.IpAllocationPolicy.AdditionalPodRangesConfig)
		ranges.PodRangeNames = slices.DeleteFunc(ranges.PodRangeNames, func(name string) bool {
			return slices.Contains(u.RemovedAdditionalPodRangesConfig.PodRangeNames, name)
		})
	},
	"desired_additional_ip_ranges_config": func(c *pb.Cluster, u *pb.ClusterUpdate) {
		c.IpAllocationPolicy.AdditionalIpRangesConfigs = u.DesiredAdditionalIpRangesConfig.AdditionalIpRangesConfigs
	},
	"desired_enterprise_config": func(c *pb.Cluster, u *pb.ClusterUpdate) {
		c.EnterpriseConfig.DesiredTier = u.DesiredEnterpriseConfig.DesiredTier
	},
	"desired_k8s_beta_apis": func(c *pb.Cluster, u *pb.ClusterUpdate) { enableBetaAPIs(c, u.DesiredK8SBetaApis) },
	"enable_k8s_beta_apis":  func(c *pb.Cluster, u *pb.ClusterUpdate) { enableBetaAPIs(c, u.EnableK8SBetaApis) },
}

func union(have, more []string) []string {
	for _, item := range more {
		if !slices.Contains(have, item) {
			have = append(have, item)
		}
	}
	return have
}

// enableBetaAPIs only adds: GKE cannot turn a beta API off.
func enableBetaAPIs(c *pb.Cluster, wanted *pb.K8SBetaAPIConfig) {
	apis := ensure(&c.EnableK8SBetaApis)
	apis.EnabledApis = union(apis.EnabledApis, wanted.EnabledApis)
}

func authorizeNetworks(c *pb.Cluster, wanted *pb.MasterAuthorizedNetworksConfig) {
	networks := ensure(&c.ControlPlaneEndpointsConfig.IpEndpointsConfig.AuthorizedNetworksConfig)
	networks.Enabled = false
	networks.CidrBlocks = nil
	proto.Merge(networks, wanted)
}

func updateCluster(c *cluster, request *pb.UpdateClusterRequest) (*operation, error) {
	u := ensure(&request.Update)
	if err := checkEtag(u.Etag, c.state.Etag); err != nil {
		return nil, err
	}
	poolName := u.DesiredNodePoolId
	u.Etag = ""
	u.DesiredNodePoolId = ""
	fields := setFields(u)
	if len(fields) == 0 {
		return nil, rest.Invalid("Must specify a field to update.")
	}
	family := func(field protoreflect.FieldDescriptor) protoreflect.Name {
		return cmp.Or(companions[field.Name()], field.Name())
	}
	for _, field := range fields {
		if family(field) != family(fields[0]) {
			return nil, rest.Invalid("Only one update can be applied to a cluster with each request, but both %s and %s are set.", fields[0].Name(), field.Name())
		}
	}
	switch family(fields[0]) {
	case "desired_master_version":
		return c.upgradeMaster(u.DesiredMasterVersion, u.DesiredRollbackSafeUpgrade)
	case "desired_k8s_beta_apis":
		for _, api := range u.DesiredK8SBetaApis.EnabledApis {
			if slices.Contains(c.state.EnableK8SBetaApis.GetEnabledApis(), api) {
				return nil, rest.Invalid("Beta API %q is already enabled.", api)
			}
		}
	case "additional_pod_ranges_config":
		if err := c.project.api.networks.checkAdditionalRanges(c.state, u.AdditionalPodRangesConfig.GetPodRangeNames()); err != nil {
			return nil, err
		}
	case "desired_locations":
		return c.relocate(u.DesiredLocations)
	case "desired_node_version", "desired_node_pool_autoscaling":
		return c.updatePool(poolName, u)
	case "desired_release_channel":
		if err := c.project.catalog().checkChannel(u.DesiredReleaseChannel.Channel, c.state.CurrentMasterVersion); err != nil {
			return nil, err
		}
	}
	return c.update(pb.Operation_UPDATE_CLUSTER, func(state *pb.Cluster) error { return applyUpdate(state, proto.CloneOf(u)) })
}

func applyUpdate(state *pb.Cluster, u *pb.ClusterUpdate) error {
	for _, field := range setFields(u) {
		if apply := specialUpdates[field.Name()]; apply != nil {
			apply(state, u)
			continue
		}
		name := strings.TrimPrefix(string(field.Name()), "desired_")
		path := destination(state, field, movedFields[field.Name()], name, "network_config."+name, "ip_allocation_policy."+name, "autopilot."+name)
		if path == nil {
			return rest.Invalid("The emulator does not know where %s belongs.", field.Name())
		}
		setField(state.ProtoReflect(), path, u.ProtoReflect().Get(field))
	}
	return nil
}

// updatePool serves the fields of ClusterUpdate that are about one pool.
func (c *cluster) updatePool(name string, u *pb.ClusterUpdate) (*operation, error) {
	if err := c.checkStandard(); err != nil {
		return nil, err
	}
	if name == "" {
		if len(c.pools) != 1 {
			return nil, rest.Invalid("desired_node_pool_id must be specified unless the cluster has exactly one node pool.")
		}
		name = c.pools[0].state.Name
	}
	np, err := c.pool(name)
	if err != nil {
		return nil, err
	}
	if u.DesiredNodePoolAutoscaling != nil {
		return setNodePoolAutoscaling(np, &pb.SetNodePoolAutoscalingRequest{Autoscaling: u.DesiredNodePoolAutoscaling})
	}
	return updateNodePool(np, &pb.UpdateNodePoolRequest{
		NodeVersion: u.DesiredNodeVersion, ImageType: u.DesiredImageType, Image: u.DesiredImage, ImageProject: u.DesiredImageProject,
	})
}

// edited returns the cluster's state as it would be after an edit.
func (c *cluster) edited(edit func(*pb.Cluster) error) (*pb.Cluster, error) {
	state := proto.CloneOf(c.state)
	if err := edit(state); err != nil {
		return nil, err
	}
	c.project.faults().undoIgnoredWrites(state, c.state)
	c.project.fillCluster(state)
	return state, c.check(state)
}

// accept checks an edit and starts its operation. The edit shows when commit is called.
func (c *cluster) accept(kind pb.Operation_Type, edit func(*pb.Cluster) error) (op *operation, commit func(), err error) {
	if err := c.checkIdle(nil); err != nil {
		return nil, nil, err
	}
	state, err := c.edited(edit)
	if err != nil {
		return nil, nil, err
	}
	before := c.state.Etag
	return c.begin(kind, nil), func() {
		if c.state.Etag != before { // GKE added fields meanwhile
			if again, err := c.edited(edit); err == nil {
				state = again
			}
		}
		c.state = state
	}, nil
}

// update makes an edit in an operation that leaves the nodes alone.
func (c *cluster) update(kind pb.Operation_Type, edit func(*pb.Cluster) error) (*operation, error) {
	op, commit, err := c.accept(kind, edit)
	if err != nil {
		return nil, err
	}
	return op.then(func() {
		commit()
		op.finish(nil)
	}), nil
}

// upgradeMaster goes in two steps if it is given a soak: for that long, a new minor version emulates the old one.
func (c *cluster) upgradeMaster(wanted string, safe *pb.RollbackSafeUpgrade) (*operation, error) {
	if wanted == "" {
		return nil, rest.Invalid("desired_master_version must be specified.")
	}
	version, err := c.project.catalog().masterUpgrade(c, wanted)
	if err != nil {
		return nil, err
	}
	from := minorName(c.state.CurrentMasterVersion)
	newMinor := minorName(version) != from
	if newMinor && c.state.CurrentEmulatedVersion != "" {
		return nil, rest.FailedPrecondition("The control plane still emulates version %s. Complete that upgrade first.", c.state.CurrentEmulatedVersion)
	}
	soak := safe.GetControlPlaneSoakDuration().AsDuration()
	op, err := c.update(pb.Operation_UPGRADE_MASTER, func(state *pb.Cluster) error {
		state.CurrentMasterVersion = version
		if newMinor && soak > 0 {
			state.CurrentEmulatedVersion = from
			state.RollbackSafeUpgrade = safe
		}
		return nil
	})
	if err == nil && newMinor && soak > 0 {
		c.project.after(c.project.api.options.OperationTime+soak, func() {
			c.state.CurrentEmulatedVersion = ""
			c.changed()
		})
	}
	return op, err
}

// minorName returns 1.34 for 1.34.1-gke.100.
func minorName(version string) string { return strings.Join(strings.SplitN(version, ".", 3)[:2], ".") }

// relocate moves the cluster's default zones, and those of every pool with them.
func (c *cluster) relocate(zones []string) (*operation, error) {
	cpus := 0
	for _, np := range c.pools {
		cpus += np.cpus(np.perZone() * (len(zones) - len(np.groups)))
	}
	if err := c.checkQuota(cpus); err != nil {
		return nil, err
	}
	op, commit, err := c.accept(pb.Operation_UPDATE_CLUSTER, func(state *pb.Cluster) error {
		state.Locations = zones
		return nil
	})
	if err != nil {
		return nil, err
	}
	return op.then(func() {
		commit()
		var cause *pb.StatusCondition
		inTurn(c.pools, func(np *pool, next func()) {
			np.state.Locations = slices.Clone(c.state.Locations)
			c.fillPool(np.state, nil)
			np.placeGroups(np.perZone())
			np.settle(func(failure *pb.StatusCondition) {
				cause = cmp.Or(cause, failure)
				next()
			})
		}, func() { op.finish(cause) })
	}), nil
}

func checkEtag(sent, current string) error {
	if sent != "" && sent != current {
		return rest.Aborted("The etag %q does not match the current one. Read the resource and try again.", sent)
	}
	return nil
}
