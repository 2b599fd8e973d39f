package emulator_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	container "cloud.google.com/go/container/apiv1"
	pb "cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/windlass/windlass/emulator"
	"github.com/windlass/windlass/emulator/controlplane"
)

const (
	operationTime = time.Minute
	// address is never dialled: the client's connections are in memory.
	address  = "http://127.0.0.1"
	zone     = "projects/p/locations/us-central1-a"
	region   = "projects/p/locations/us-central1"
	prod     = zone + "/clusters/prod"
	web      = prod + "/nodePools/web"
	withPool = `{"name": "prod", "nodePools": [{"name": "web", "initialNodeCount": 3}]}`
)

// cloud is an emulator in virtual time, with Google's client for it.
type cloud struct {
	*emulator.Emulator
	*testing.T
	http     *http.Client
	gke      *container.ClusterManagerClient
	listener *bufconn.Listener
	plane    *fakePlane
}

func inCloud(t *testing.T, options emulator.Options, test func(*cloud)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		c := &cloud{T: t, listener: bufconn.Listen(1 << 16), plane: &fakePlane{nodes: map[string]*corev1.Node{}}}
		options.OperationTime = operationTime
		if options.Listen == nil {
			options.ControlPlanes = func(controlplane.Cluster) (controlplane.ControlPlane, error) { return c.plane, nil }
		}
		c.Emulator = emulator.New(options)
		defer c.Close()
		go func() {
			if err := c.Serve(c.listener); err != nil {
				t.Error(err)
			}
		}()
		c.http = &http.Client{Transport: &http.Transport{
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return c.listener.DialContext(ctx) },
		}}
		c.gke = must(container.NewClusterManagerRESTClient(t.Context(), c.options()...))
		test(c)
	})
}

func (c *cloud) options() []option.ClientOption {
	return []option.ClientOption{option.WithEndpoint(address), option.WithHTTPClient(c.http)}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errOf[T any](_ T, err error) error { return err }

func parse[T any, Message interface {
	*T
	proto.Message
}](text string) Message {
	message := Message(new(T))
	return must(message, protojson.Unmarshal([]byte(text), message))
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (c *cloud) equal(got, want any) {
	c.Helper()
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		c.Errorf("(-want +got)\n%s", diff)
	}
}

// refused checks an error's HTTP status, and that its body holds the words.
func (c *cloud) refused(err error, status int, words string) {
	c.Helper()
	refusal, ok := errors.AsType[*googleapi.Error](err)
	if !ok || refusal.Code != status || !strings.Contains(refusal.Message+refusal.Body, words) {
		c.Errorf("got %v, want %d with %q", err, status, words)
	}
}

func (c *cloud) call(method, path, body string) (int, string) {
	response := must(c.http.Do(must(http.NewRequestWithContext(c.Context(), method, address+path, strings.NewReader(body)))))
	defer func() { _ = response.Body.Close() }()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

func (c *cloud) inject(format string, args ...any) {
	c.Helper()
	if status, answer := c.call("POST", "/emulator/faults", fmt.Sprintf(format, args...)); status != http.StatusOK {
		c.Fatal(answer)
	}
}

func (c *cloud) poll(op *pb.Operation) (*pb.Operation, error) {
	return c.gke.GetOperation(c.Context(), &pb.GetOperationRequest{Name: "projects/p/locations/" + op.Zone + "/operations/" + op.Name})
}

// done waits for an operation that must succeed in the usual time.
func (c *cloud) done(op *pb.Operation, err error) *pb.Operation {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
	pass(operationTime)
	if op = must(c.poll(op)); op.Status != pb.Operation_DONE || op.Error != nil {
		c.Fatalf("the operation did not succeed: %v", op)
	}
	return op
}

func (c *cloud) create(parent, cluster string) (*pb.Operation, error) {
	return c.gke.CreateCluster(c.Context(), &pb.CreateClusterRequest{Parent: parent, Cluster: parse[pb.Cluster](cluster)})
}

func (c *cloud) update(update string) (*pb.Operation, error) {
	return c.gke.UpdateCluster(c.Context(), &pb.UpdateClusterRequest{Name: prod, Update: parse[pb.ClusterUpdate](update)})
}

func (c *cloud) createPool(pool string) (*pb.Operation, error) {
	return c.gke.CreateNodePool(c.Context(), &pb.CreateNodePoolRequest{Parent: prod, NodePool: parse[pb.NodePool](pool)})
}

func (c *cloud) updatePool(update string) (*pb.Operation, error) {
	request := parse[pb.UpdateNodePoolRequest](update)
	request.Name = web
	return c.gke.UpdateNodePool(c.Context(), request)
}

func (c *cloud) deletePool(name string) (*pb.Operation, error) {
	return c.gke.DeleteNodePool(c.Context(), &pb.DeleteNodePoolRequest{Name: name})
}

func (c *cloud) cluster() *pb.Cluster {
	return must(c.gke.GetCluster(c.Context(), &pb.GetClusterRequest{Name: prod}))
}

func (c *cloud) pool(name string) *pb.NodePool {
	return must(c.gke.GetNodePool(c.Context(), &pb.GetNodePoolRequest{Name: name}))
}

// fakePlane notes what GKE asks of Kubernetes.
type fakePlane struct {
	mu       sync.Mutex
	nodes    map[string]*corev1.Node
	peak     int
	drained  int
	blocking bool // as a budget that allows no eviction
}

func (*fakePlane) Endpoint() string      { return "127.0.0.1:1" }
func (*fakePlane) CACertificate() []byte { return []byte("PEM") }
func (*fakePlane) Close()                {}

func (p *fakePlane) PutNode(node *corev1.Node) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.nodes[node.Name] = node
	p.peak = max(p.peak, len(p.nodes))
}

func (p *fakePlane) DrainNodes(names []string, done func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drained += len(names)
	if !p.blocking {
		go done()
	}
}

func (p *fakePlane) RemoveNodes(names []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, name := range names {
		delete(p.nodes, name)
	}
}

func (p *fakePlane) names() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Sorted(maps.Keys(p.nodes))
}
