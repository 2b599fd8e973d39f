package emulator_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"net"
	"net/http"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/test/bufconn"

	"github.com/windlass/windlass/emulator"
)

// underLoad runs a test on a cluster with the emulated Kubernetes, and a workload that takes traffic.
func underLoad(t *testing.T, test func(c *cloud, endpoint *bufconn.Listener)) {
	var endpoint *bufconn.Listener
	listen := func() (net.Listener, error) {
		endpoint = bufconn.Listen(1 << 16)
		return endpoint, nil
	}
	inCloud(t, emulator.Options{PodStartTime: time.Second, Listen: listen}, func(c *cloud) {
		c.done(c.create(zone, withPool))
		status, answer := c.call("POST", "/emulator/workloads",
			`{"cluster": "`+prod+`", "name": "web", "replicas": 6, "maxUnavailable": 1, "backendService": "web", "ports": [80]}`)
		if status != http.StatusOK {
			c.Fatal(answer)
		}
		pass(time.Minute)
		test(c, endpoint)
	})
}

func TestRollingDropsNothingAndDeletingDoes(t *testing.T) {
	underLoad(t, func(c *cloud, _ *bufconn.Listener) {
		op := must(c.updatePool(`{"machineType": "e2-standard-4"}`))
		pass(5 * time.Minute)
		c.done(op, nil)
		traffic := c.Traffic()
		c.equal([]any{traffic.Served > 0, traffic.Failed, traffic.Evictions >= 6}, []any{true, int64(0), true})

		c.done(c.createPool(`{"name": "spare", "initialNodeCount": 3}`))
		c.done(c.deletePool(web))
		c.equal(c.Traffic().Failed > 0, true)
	})
}

func TestKubernetesCallsPassTheGate(t *testing.T) {
	underLoad(t, func(c *cloud, endpoint *bufconn.Listener) {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(must(base64.StdEncoding.DecodeString(c.cluster().MasterAuth.ClusterCaCertificate)))
		client := &http.Client{Transport: &http.Transport{
			TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: "localhost"},
			DialContext:     func(ctx context.Context, _, _ string) (net.Conn, error) { return endpoint.DialContext(ctx) },
		}}
		c.inject(`{"errors": [{"service": "kubernetes", "method": "nodes.list", "count": 1, "status": 429}]}`)
		for _, want := range []int{429, 200} {
			response := must(client.Get("https://" + c.cluster().Endpoint + "/api/v1/nodes"))
			c.equal([]any{response.StatusCode, response.Body.Close()}, []any{want, nil})
		}
		c.equal([]int{c.Calls().KubernetesReads, c.Calls().ByMethod["nodes.list"]}, []int{2, 2})
	})
}

func TestGRPCSharesThePort(t *testing.T) {
	inCloud(t, emulator.Options{}, func(c *cloud) {
		grpc_health_v1.RegisterHealthServer(c.GRPC, health.NewServer())
		connection := must(grpc.NewClient("passthrough:///emulator", grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return c.listener.DialContext(ctx) })))
		answer := must(grpc_health_v1.NewHealthClient(connection).Check(c.Context(), &grpc_health_v1.HealthCheckRequest{}))
		c.equal([]any{answer.Status, connection.Close()}, []any{grpc_health_v1.HealthCheckResponse_SERVING, nil})
	})
}
