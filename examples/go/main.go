// This example creates a cluster, rotates its pool, and waits for each. Try it against `windlass dev`.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"

	gke "github.com/windlass/windlass/api/windlass/gke/v1"
	pb "github.com/windlass/windlass/api/windlass/v1"
	windlass "github.com/windlass/windlass/sdk/go"
)

const (
	parent = "projects/demo/locations/us-central1-a"
	pool   = parent + "/clusters/from-go/nodePools/web"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	client, err := windlass.Connect(cmp.Or(os.Getenv("WINDLASS_SERVER"), "http://127.0.0.1:8080"), os.Getenv("WINDLASS_TOKEN"))
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()

	web := &pb.NodePool{NodeCount: new(int32(2)), Spec: &gke.NodePool{Config: &gke.NodeConfig{MachineType: new("e2-standard-4")}}}
	operation, err := client.CreateCluster(ctx, &pb.CreateClusterRequest{
		Parent: parent, ClusterId: "from-go", Cluster: &pb.Cluster{NodePools: map[string]*pb.NodePool{"web": web}},
	})
	if err != nil {
		return err
	}
	if err := finish(ctx, client, operation, "created"); err != nil {
		return err
	}
	operation, err = client.Rotate(ctx, &pb.RotateRequest{Name: pool})
	if err != nil {
		return err
	}
	return finish(ctx, client, operation, "rotated")
}

func finish(ctx context.Context, client *windlass.Client, operation *windlass.Operation, what string) error {
	if _, err := client.Wait(ctx, operation); err != nil {
		return err
	}
	web, err := client.GetNodePool(ctx, &pb.GetNodePoolRequest{Name: pool})
	if err != nil {
		return err
	}
	fmt.Println(what, web.GetStatus().GetGkeNodePool())
	return nil
}
