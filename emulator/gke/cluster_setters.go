package gke

import (
	pb "cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"

	"github.com/windlass/windlass/emulator/rest"
)

func (c *cluster) updateWith(update *pb.ClusterUpdate) (*operation, error) {
	return updateCluster(c, &pb.UpdateClusterRequest{Update: update})
}

func setLoggingService(c *cluster, request *pb.SetLoggingServiceRequest) (*operation, error) {
	return c.updateWith(&pb.ClusterUpdate{DesiredLoggingService: request.LoggingService})
}

func setMonitoringService(c *cluster, request *pb.SetMonitoringServiceRequest) (*operation, error) {
	return c.updateWith(&pb.ClusterUpdate{DesiredMonitoringService: request.MonitoringService})
}

func setAddonsConfig(c *cluster, request *pb.SetAddonsConfigRequest) (*operation, error) {
	return c.updateWith(&pb.ClusterUpdate{DesiredAddonsConfig: request.AddonsConfig})
}

func setLocations(c *cluster, request *pb.SetLocationsRequest) (*operation, error) {
	return c.updateWith(&pb.ClusterUpdate{DesiredLocations: request.Locations})
}

func updateMaster(c *cluster, request *pb.UpdateMasterRequest) (*operation, error) {
	return c.updateWith(&pb.ClusterUpdate{DesiredMasterVersion: request.MasterVersion})
}

// setMasterAuth can only turn basic authentication off, which GKE removed in 1.19.
func setMasterAuth(c *cluster, request *pb.SetMasterAuthRequest) (*operation, error) {
	return c.update(pb.Operation_UPDATE_CLUSTER, func(*pb.Cluster) error {
		if request.Action != pb.SetMasterAuthRequest_SET_USERNAME || request.Update.GetUsername() != "" {
			return rest.Invalid("Basic authentication was removed for GKE cluster versions >= 1.19.")
		}
		return nil
	})
}

func setLabels(c *cluster, request *pb.SetLabelsRequest) (*operation, error) {
	return c.update(pb.Operation_UPDATE_CLUSTER, func(state *pb.Cluster) error {
		if request.LabelFingerprint != state.LabelFingerprint {
			return rest.FailedPrecondition("Labels could not be set due to fingerprint mismatch; try again with the proper fingerprint: "+
				"incorrect fingerprint supplied was %q, the expected one is %q.", request.LabelFingerprint, state.LabelFingerprint)
		}
		state.ResourceLabels = request.ResourceLabels
		return nil
	})
}

func setLegacyAbac(c *cluster, request *pb.SetLegacyAbacRequest) (*operation, error) {
	return c.update(pb.Operation_UPDATE_CLUSTER, func(state *pb.Cluster) error {
		state.LegacyAbac = &pb.LegacyAbac{Enabled: request.Enabled}
		return nil
	})
}

func setNetworkPolicy(c *cluster, request *pb.SetNetworkPolicyRequest) (*operation, error) {
	return c.update(pb.Operation_UPDATE_CLUSTER, func(state *pb.Cluster) error {
		if request.NetworkPolicy.GetEnabled() && state.AddonsConfig.GetNetworkPolicyConfig().GetDisabled() {
			return rest.Invalid("The network policy addon must be enabled before updating the nodes.")
		}
		state.NetworkPolicy = request.NetworkPolicy
		return nil
	})
}

func setMaintenancePolicy(c *cluster, request *pb.SetMaintenancePolicyRequest) (*operation, error) {
	return c.update(pb.Operation_UPDATE_CLUSTER, func(state *pb.Cluster) error {
		if sent := request.MaintenancePolicy.GetResourceVersion(); sent != "" && sent != state.MaintenancePolicy.ResourceVersion {
			return rest.FailedPrecondition("The maintenance policy's resource_version %q is not the current one. Read the cluster and try again.", sent)
		}
		state.MaintenancePolicy = proto.CloneOf(request.MaintenancePolicy)
		return nil
	})
}
