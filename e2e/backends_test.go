package e2e

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/e2e/sim"
	"github.com/windlass/windlass/emulator"
)

const (
	amber = "projects/shop/locations/europe-west1-b/clusters/amber"

	webBalancer   = "projects/shop/global/backendServices/web"
	negAnnotation = "controller.autoneg.dev/neg"
)

// balanced is simulate with frequent drift checks, by Windlass and by autoneg, and short steps.
func balanced(t *testing.T, test func(w *sim.World)) {
	t.Helper()
	t.Parallel()
	sim.Run(t, sim.Options{Resync: 4 * time.Second, TrafficStep: 500 * time.Millisecond, Emulator: emulator.Options{AutonegPeriod: 3 * time.Second}}, test)
}

// servingWith is serving with sim.Web edited. It returns once each cluster's status has healthy backends.
func servingWith(w *sim.World, edit func(*emulator.Workload), clusters ...string) {
	w.T.Helper()
	var creations []*sim.Operation
	var workloads []emulator.Workload
	for _, cluster := range clusters {
		workload := sim.Web(cluster)
		if edit != nil {
			edit(&workload)
		}
		creations, workloads = append(creations, w.Create(cluster, webCluster)), append(workloads, workload)
	}
	w.Await(creations...)
	w.Deploy(workloads...)
	for _, cluster := range clusters {
		untilHealthy(w, cluster)
	}
}

func untilHealthy(w *sim.World, cluster string) {
	w.T.Helper()
	w.Until("healthy backends", func() bool {
		backends := w.Cluster(cluster).GetStatus().GetBackends()
		return len(backends) > 0 && !slices.ContainsFunc(backends, func(b *pb.Backend) bool { return b.GetHealthyEndpoints() == 0 })
	})
}

func untilState(w *sim.World, cluster string, state pb.State) {
	w.T.Helper()
	w.Until("state "+state.String(), func() bool { return w.Cluster(cluster).GetStatus().GetState() == state })
}

func inZoneOf(cluster, group string) bool {
	return strings.Contains(group, "/zones/"+strings.Split(cluster, "/")[3]+"/")
}

// scalers returns the capacities of a zonal cluster's backends, as Compute holds them.
func scalers(w *sim.World, balancer, cluster string) (found []float32) {
	for _, backend := range w.Cloud.Compute.BackendService(balancer).GetBackends() {
		if inZoneOf(cluster, backend.GetGroup()) {
			found = append(found, backend.GetCapacityScaler())
		}
	}
	return found
}

func wantScalers(w *sim.World, cluster string, want ...float32) {
	w.T.Helper()
	if got := scalers(w, webBalancer, cluster); !slices.Equal(got, want) {
		w.T.Errorf("%s has capacities %v, want %v", path.Base(cluster), got, want)
	}
}

func untilScalers(w *sim.World, cluster string, want ...float32) {
	w.T.Helper()
	w.Until(fmt.Sprint("capacities ", want), func() bool { return slices.Equal(scalers(w, webBalancer, cluster), want) })
}

// editBalancer changes a backend service as someone other than Windlass would.
func editBalancer(w *sim.World, balancer string, edit func(*computepb.BackendService)) {
	w.T.Helper()
	w.Until("the edit to be taken", func() bool {
		service := w.Cloud.Compute.BackendService(balancer)
		edit(service)
		return w.Cloud.Compute.UpdateBackendService(service) == nil
	})
	time.Sleep(w.Cloud.Compute.OperationTime() + time.Millisecond)
}

func wipeBackends(service *computepb.BackendService) { service.Backends = nil }

func setScaler(w *sim.World, cluster string, scaler float32) {
	w.T.Helper()
	editBalancer(w, webBalancer, func(service *computepb.BackendService) {
		for _, backend := range service.GetBackends() {
			if inZoneOf(cluster, backend.GetGroup()) {
				backend.CapacityScaler = &scaler
			}
		}
	})
}

// wantNoStaleNEG checks that the project's NEGs are exactly those that its clusters' statuses list.
func wantNoStaleNEG(w *sim.World, clusters ...string) {
	w.T.Helper()
	var listed []string
	for _, cluster := range clusters {
		for _, backend := range w.Cluster(cluster).GetStatus().GetBackends() {
			listed = append(listed, "projects/shop/zones/"+backend.GetZone()+"/networkEndpointGroups/"+backend.GetNeg())
		}
	}
	slices.Sort(listed)
	if groups := slices.Sorted(slices.Values(w.Cloud.Compute.Groups("shop"))); !slices.Equal(groups, listed) {
		w.T.Errorf("Compute has NEGs %v, and the clusters have %v", groups, listed)
	}
}

func wantEnded(w *sim.World, operation *sim.Operation, code codes.Code, words string) {
	w.T.Helper()
	if failure := w.End(operation).GetError(); codes.Code(failure.GetCode()) != code || !strings.Contains(failure.GetMessage(), words) {
		w.T.Errorf("the operation ended with %v, want %s and %q", failure, code, words)
	}
}

func annotated(text string) func(*emulator.Workload) {
	return func(workload *emulator.Workload) {
		workload.ServiceAnnotations = map[string]string{negAnnotation: text}
	}
}

func TestWipedBackendsComeBackAsAutonegWritesThem(t *testing.T) {
	balanced(t, func(w *sim.World) {
		forms := annotated(`{"backend_services": {
			"80": [{"name": "web", "max_rate_per_endpoint": "50.5"}, {"name": "inner", "region": "us-central1", "max_rate_per_endpoint": 9, "initial_capacity": 30}],
			"443": [{"max_connections_per_endpoint": 1000, "initial_capacity": 20, "capacity_scaler": "70"}, {"name": "web", "max_rate_per_endpoint": 5}],
			"8080": [{"name": "metered", "custom_metrics": [{"name": "queue", "max_utilization": 0.8}]}]}}`)
		shape := func(workload *emulator.Workload) { workload.Ports = []int32{80, 443, 8080}; forms(workload) }
		servingWith(w, shape, blue)
		written := map[string]*computepb.BackendService{}
		for _, name := range []string{"global/backendServices/web", "global/backendServices/web-443", "global/backendServices/metered", "regions/us-central1/backendServices/inner"} {
			balancer := "projects/shop/" + name
			written[balancer] = w.Cloud.Compute.BackendService(balancer)
			editBalancer(w, balancer, wipeBackends)
		}
		for balancer, was := range written {
			w.Until("the backends of "+balancer, func() bool {
				now := w.Cloud.Compute.BackendService(balancer).GetBackends()
				return len(now) > 0 && len(now) == len(was.GetBackends()) && !slices.ContainsFunc(now, func(b *computepb.Backend) bool {
					return !slices.ContainsFunc(was.GetBackends(), func(other *computepb.Backend) bool { return proto.Equal(b, other) })
				})
			})
		}
		untilHealthy(w, blue)
		backends := w.Cluster(blue).GetStatus().GetBackends()
		want := &pb.Backend{
			BackendService: "projects/shop/regions/us-central1/backendServices/inner", Service: "default/web", Port: 80,
			Neg: backends[len(backends)-1].GetNeg(), Zone: "us-central1-a", Attached: true, Capacity: 0.3, Endpoints: 6, HealthyEndpoints: 6,
		}
		if len(backends) != 5 || !proto.Equal(backends[4], want) {
			w.T.Errorf("status: %v", backends)
		}

		for balancer := range written {
			written[balancer] = w.Cloud.Compute.BackendService(balancer)
		}
		w.Deploy(emulator.Workload{Cluster: blue, Autoneg: true})
		w.WantNoWrites()
		for balancer, was := range written {
			if now := w.Cloud.Compute.BackendService(balancer); !proto.Equal(now, was) {
				w.T.Errorf("autoneg rewrote %v as %v", was, now)
			}
		}
	})
}

func TestCapacityZeroNeverBecomesFull(t *testing.T) {
	balanced(t, func(w *sim.World) {
		servingWith(w, nil, blue)
		servingWith(w, annotated(`{"backend_services": {"80": [{"name": "web", "max_rate_per_endpoint": 100, "initial_capacity": 0}]}}`), green)
		// Only the standby can put itself back, and alone it would have to take all the traffic.
		w.Await(w.Do(blue, "pause", `{}`))
		editBalancer(w, webBalancer, wipeBackends)
		w.Condition(green, "ONLY_ZERO_CAPACITY_LEFT")
		wantScalers(w, green)
		w.Await(w.Do(blue, "resume", `{}`))
		untilScalers(w, green, 0)

		w.Await(w.Patch(blueWeb, `{"spec": {"locations": ["us-central1-a", "us-central1-b"]}}`))
		w.Until("the new zone's backend", func() bool { return len(w.Cloud.Compute.BackendService(webBalancer).GetBackends()) == 3 })
		wantScalers(w, green, 0)
		wantScalers(w, blue, 1)

		w.Write(http.MethodDelete, blue+"?allowDowntime=true", "")
		w.Condition(blue, "ONLY_ZERO_CAPACITY_LEFT")
		wantScalers(w, green, 0)
	})
}

func TestBackendsOfADeletedServiceAreDetached(t *testing.T) {
	for name, autoneg := range map[string]bool{"alone": false, "beside autoneg": true} {
		t.Run(name, func(t *testing.T) {
			balanced(t, func(w *sim.World) {
				servingWith(w, func(workload *emulator.Workload) { workload.Autoneg = autoneg }, blue)
				w.Deploy(emulator.Workload{Cluster: blue, Name: "web", Kind: "Pod"})
				untilScalers(w, blue)
				w.Until("an empty status", func() bool { return len(w.Cluster(blue).GetStatus().GetBackends()) == 0 })
				w.WantNoWrites()
			})
		})
	}
}

func TestAnUnusableAnnotationIsNamedAndLosesNoBackend(t *testing.T) {
	balanced(t, func(w *sim.World) {
		servingWith(w, nil, blue, green)
		workload := sim.Web(blue)
		annotated(`{"backend_services": {"80": [{"name": "web", "max_rate_per_endpoint": 100, "initial_capacity": 5}]}}`)(&workload)
		w.Deploy(workload)
		if message := w.Condition(blue, "BAD_ANNOTATION"); !strings.Contains(message, "default/web") || !strings.Contains(message, "from 10 to 100") {
			w.T.Errorf("the warning is %q", message)
		}
		wantReplacementHeld(w, blue, `{}`, "BAD_ANNOTATION")
		w.WantNoFailedRequest()
	})
}
