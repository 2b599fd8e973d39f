package e2e

import (
	"fmt"
	"testing"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	appsv1 "k8s.io/api/apps/v1"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/e2e/sim"
	"github.com/windlass/windlass/emulator"
	"github.com/windlass/windlass/emulator/kube"
)

func TestASuccessorThatStaysShortLosesItsTraffic(t *testing.T) {
	balanced(t, func(w *sim.World) {
		servingWith(w, nil, blue)
		w.Deploy(emulator.Workload{Cluster: blue, Name: "consumer"})
		w.Do(blue, "replace", newDescription)
		successor := untilPhase(w, blue, pb.Replacement_CREATING).GetGkeCluster()
		untilScalers(w, blue, 1, 0.5)
		injectJSON(w, fmt.Sprintf(`{"neverReady": [{"cluster": %q, "workload": "consumer", "running": true}]}`, successor))
		time.Sleep(4 * time.Minute)
		wantScalers(w, blue, 1, 0.5)
		wantWords(w, w.Condition(blue, "SUCCESSOR_FAILED"), "not seen healthy")
		untilScalers(w, blue, 1, 0)
		wantOldClusterKept(w, blue)
		w.WantNoFailedRequest()
	})
}

func TestASuccessorThatShrinksGivesTheOldClusterItsTrafficBack(t *testing.T) {
	balanced(t, func(w *sim.World) {
		servingWith(w, nil, blue)
		w.Do(blue, "replace", newDescription)
		name := untilPhase(w, blue, pb.Replacement_CREATING).GetGkeCluster()
		untilScalers(w, blue, 0.5, 1)
		successor := w.Cloud.Kubernetes.Cluster(name)
		web := kube.Get[*appsv1.Deployment](successor, "default", "web").DeepCopy()
		web.ResourceVersion = ""
		web.Spec.Replicas = new(int32(1))
		if err := successor.Apply(web); err != nil {
			w.T.Fatal(err)
		}
		wantWords(w, w.Condition(blue, "SUCCESSOR_FAILED"), "without the old cluster")
		untilScalers(w, blue, 1, 0)
		wantOldClusterKept(w, blue)
		w.WantNoFailedRequest()
	})
}

func TestASuccessorNeedsRoomOnEachBackendService(t *testing.T) {
	balanced(t, func(w *sim.World) {
		servingWith(w, nil, blue)
		var others []*computepb.Backend
		for i := range 49 {
			group := fmt.Sprint("projects/shop/zones/us-east1-b/networkEndpointGroups/other-", i)
			if _, err := w.Cloud.Compute.EnsureGroup(group, ""); err != nil {
				w.T.Fatal(err)
			}
			others = append(others, &computepb.Backend{Group: new("https://www.googleapis.com/compute/v1/" + group), BalancingMode: new("RATE"), MaxRatePerEndpoint: new(float32(100))})
		}
		if err := w.Cloud.Compute.AttachBackends(webBalancer, others); err != nil {
			w.T.Fatal(err)
		}
		wantReplacementHeld(w, blue, `{}`, "CANNOT_COEXIST")
	})
}
