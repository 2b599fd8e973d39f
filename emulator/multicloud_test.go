package emulator_test

import (
	"fmt"
	"net"
	"testing"

	gkemulticloud "cloud.google.com/go/gkemulticloud/apiv1"
	mc "cloud.google.com/go/gkemulticloud/apiv1/gkemulticloudpb"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/windlass/windlass/emulator"
	"github.com/windlass/windlass/emulator/rest"
)

// TestMulticloudRefusesWhatTheRealOneDoes covers the rules that Windlass never breaks, and so never meets.
func TestMulticloudRefusesWhatTheRealOneDoes(t *testing.T) {
	t.Parallel()
	ctx, cloud := t.Context(), emulator.New(emulator.Options{})
	t.Cleanup(cloud.Close)
	want := func(code codes.Code) func(any, error) {
		return func(_ any, err error) {
			if t.Helper(); status.Code(err) != code {
				t.Fatalf("got %v, want %s", err, code)
			}
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	want(codes.OK)(nil, err)
	go func() { _ = cloud.Serve(listener) }()
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	want(codes.OK)(nil, err)
	azure, err := gkemulticloud.NewAzureClustersClient(ctx, option.WithGRPCConn(conn))
	want(codes.OK)(nil, err)
	t.Cleanup(func() { _ = azure.Close() })

	const parent, clusterName = "projects/p/locations/us-east4", "projects/p/locations/us-east4/azureClusters/c"
	number := "projects/" + rest.ProjectNumber("p")
	for i := 50; i >= 0; i-- {
		creation, err := azure.CreateAzureClient(ctx, &mc.CreateAzureClientRequest{
			Parent: parent, AzureClientId: fmt.Sprint("x", i), AzureClient: &mc.AzureClient{TenantId: "t", ApplicationId: "a"},
		})
		if want(codes.OK)(nil, err); i == 0 {
			want(codes.OK)(creation.Wait(ctx))
		}
	}
	page, err := mc.NewAzureClustersClient(conn).ListAzureClients(ctx, &mc.ListAzureClientsRequest{Parent: parent})
	if want(codes.OK)(nil, err); len(page.AzureClients) != 50 || page.NextPageToken == "" || page.AzureClients[0].Name != number+"/locations/us-east4/azureClients/x0" {
		t.Fatalf("the first page is %v", page)
	}

	ssh := &mc.AzureSshConfig{AuthorizedKey: "k"}
	good := &mc.CreateAzureClusterRequest{Parent: parent, AzureClusterId: "c", AzureCluster: &mc.AzureCluster{
		AzureRegion: "eastus", ResourceGroupId: "g", AzureClient: page.AzureClients[0].Name, Fleet: &mc.Fleet{Project: number},
		Authorization: &mc.AzureAuthorization{}, ControlPlane: &mc.AzureControlPlane{Version: "1.34.5-gke.100", SshConfig: ssh},
		Networking: &mc.AzureClusterNetworking{VirtualNetworkId: "v", PodAddressCidrBlocks: []string{"a"}, ServiceAddressCidrBlocks: []string{"b"}},
	}}
	for _, spoil := range []func(*mc.CreateAzureClusterRequest){
		func(r *mc.CreateAzureClusterRequest) { r.Parent += "-a" },
		func(r *mc.CreateAzureClusterRequest) { r.AzureCluster.Fleet.Project = "projects/p" },
		func(r *mc.CreateAzureClusterRequest) { r.AzureCluster.AzureClient = parent + "/azureClients/x0" },
		func(r *mc.CreateAzureClusterRequest) { r.AzureCluster.ControlPlane.Version = "1.34" },
		func(r *mc.CreateAzureClusterRequest) { r.AzureCluster.ControlPlane.Version = "1.34.1-gke.200" },
		func(r *mc.CreateAzureClusterRequest) { r.AzureCluster.Networking = nil },
	} {
		bad := proto.CloneOf(good)
		spoil(bad)
		want(codes.InvalidArgument)(azure.CreateAzureCluster(ctx, bad))
	}
	creation, err := azure.CreateAzureCluster(ctx, good)
	want(codes.OK)(nil, err)
	want(codes.OK)(creation.Wait(ctx))
	pool := &mc.CreateAzureNodePoolRequest{Parent: clusterName, AzureNodePoolId: "n", AzureNodePool: &mc.AzureNodePool{
		Version: "1.35.3-gke.300", SubnetId: "s", MaxPodsConstraint: &mc.MaxPodsConstraint{}, Config: &mc.AzureNodeConfig{SshConfig: ssh},
		Autoscaling: &mc.AzureNodePoolAutoscaling{MinNodeCount: 1, MaxNodeCount: 2},
	}}
	want(codes.InvalidArgument)(azure.CreateAzureNodePool(ctx, pool))
	pool.AzureNodePool.Version = "1.34.5-gke.100"
	poolCreation, err := azure.CreateAzureNodePool(ctx, pool)
	want(codes.OK)(nil, err)
	want(codes.OK)(poolCreation.Wait(ctx))

	update := func(etag string, paths ...string) (any, error) {
		return azure.UpdateAzureCluster(ctx, &mc.UpdateAzureClusterRequest{
			AzureCluster: &mc.AzureCluster{Name: clusterName, Etag: etag}, UpdateMask: &fieldmaskpb.FieldMask{Paths: paths},
		})
	}
	want(codes.InvalidArgument)(update(""))
	want(codes.InvalidArgument)(update("", "azure_region"))
	want(codes.Aborted)(update("stale", "description"))
	want(codes.FailedPrecondition)(azure.DeleteAzureCluster(ctx, &mc.DeleteAzureClusterRequest{Name: clusterName}))
	want(codes.FailedPrecondition)(azure.DeleteAzureClient(ctx, &mc.DeleteAzureClientRequest{Name: parent + "/azureClients/x0"}))
	if calls := cloud.Calls(); calls.ByMethod["CreateAzureClient"] != 51 {
		t.Errorf("the calls are %v", calls)
	}
}
