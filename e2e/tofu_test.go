package e2e

import (
	"context"
	"log/slog"
	"net"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/emulator"
	"github.com/windlass/windlass/internal/testenv"
	"github.com/windlass/windlass/server"
	"github.com/windlass/windlass/server/auth"
	"github.com/windlass/windlass/store"
	"github.com/windlass/windlass/store/storetest"
	"github.com/windlass/windlass/workers"
)

const tofuResources = `
resource "google_container_cluster" "blue" {
  name                     = "blue"
  location                 = "us-central1-a"
  initial_node_count       = 1
  remove_default_node_pool = true
  resource_labels          = { team = "shop" }
  release_channel { channel = "REGULAR" }
  workload_identity_config { workload_pool = "shop.svc.id.goog" }
  maintenance_policy {
    daily_maintenance_window { start_time = "03:00" }
  }
}
resource "google_container_node_pool" "web" {
  name       = "web"
  cluster    = google_container_cluster.blue.id
  node_count = 2
  node_config {
    machine_type = "e2-standard-4"
    labels       = { tier = "web" }
    oauth_scopes = ["https://www.googleapis.com/auth/cloud-platform"]
  }
}
resource "google_container_node_pool" "batch" {
  name    = "batch"
  cluster = google_container_cluster.blue.id
  autoscaling {
    min_node_count = 0
    max_node_count = 3
  }
  node_config {
    spot = true
    taint {
      key    = "batch"
      value  = "true"
      effect = "NO_SCHEDULE"
    }
  }
}
`

// windlassOnLoopback runs the server and the workers in real time.
func windlassOnLoopback(t *testing.T, cloudURL string) pb.FleetServiceClient {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	quiet := slog.New(slog.DiscardHandler)
	db, err := store.Open(t.Context(), storetest.URL(t), store.Options{Now: time.Now})
	check(err)
	t.Cleanup(db.Close)
	replica, err := workers.New(t.Context(), workers.Config{Store: db, CloudEndpoint: cloudURL, Logger: quiet, Resync: 500 * time.Millisecond})
	check(err)
	api, err := server.New(server.Config{Store: db, Cloud: replica, Auth: auth.None(), Logger: quiet, Registry: prometheus.NewRegistry()})
	check(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	var running sync.WaitGroup
	running.Go(func() { _ = replica.Run(t.Context()) })
	running.Go(func() { _ = api.Serve(t.Context(), listener) })
	t.Cleanup(running.Wait)
	connection, err := grpc.NewClient("passthrough:///"+listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(err)
	context.AfterFunc(t.Context(), func() { _ = connection.Close() })
	return pb.NewFleetServiceClient(connection)
}

func TestAdoptingFromOpenTofuLeavesItsPlanEmpty(t *testing.T) {
	t.Parallel()
	cloud := emulator.New(emulator.Options{OperationTime: time.Millisecond, PodStartTime: time.Millisecond})
	t.Cleanup(cloud.Close)
	endpoint := httptest.NewServer(cloud)
	t.Cleanup(endpoint.Close)
	tofu := testenv.Tofu(t, endpoint.URL, tofuResources)
	testenv.Run(t, tofu("init"))
	testenv.Run(t, tofu("apply", "-auto-approve"))

	before, api := cloud.Calls(), windlassOnLoopback(t, endpoint.URL)
	operation, err := api.AdoptCluster(t.Context(), &pb.AdoptClusterRequest{Name: blue})
	if err == nil {
		operation, err = api.WaitOperation(t.Context(), &longrunningpb.WaitOperationRequest{Name: operation.GetName()})
	}
	if err != nil || operation.GetResponse() == nil {
		t.Fatalf("the adoption ended as %v, %v", operation, err)
	}
	// It exits with 2 if there is anything to change. Windlass checks for drift meanwhile.
	testenv.Run(t, tofu("plan", "-detailed-exitcode"))

	pools, err := api.ListNodePools(t.Context(), &pb.ListNodePoolsRequest{Parent: blue})
	if err != nil || len(pools.GetNodePools()) != 2 {
		t.Fatalf("the pools are %v, %v", pools, err)
	}
	for _, pool := range pools.GetNodePools() {
		if status := pool.GetStatus(); status.GetState() != pb.State_RUNNING || len(status.GetConditions())+len(status.GetDrift()) > 0 {
			t.Errorf("%s has the status %v", pool.GetName(), status)
		}
	}
	if after := cloud.Calls(); after.Writes != before.Writes || after.KubernetesWrites != before.KubernetesWrites {
		t.Errorf("adoption wrote: %v", cloud.Writes()[before.Writes+before.KubernetesWrites:])
	}
}
