package e2e

import (
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/grpc/codes"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/e2e/sim"
	"github.com/windlass/windlass/emulator"
)

func deleteNow(w *sim.World, cluster, query string) {
	w.T.Helper()
	w.Await(w.Write(http.MethodDelete, cluster+query, ""))
	if status, _ := w.Call(http.MethodGet, cluster, ""); status != http.StatusNotFound {
		w.T.Errorf("the deleted cluster reads as %d", status)
	}
}

func TestDeletionLeavesNoBackendOrNEG(t *testing.T) {
	balanced(t, func(w *sim.World) {
		servingWith(w, func(workload *emulator.Workload) { workload.Autoneg, workload.CapacitySync = true, true }, blue, green)
		// The answers to the last step down and to the detach are lost.
		injectJSON(w, `{"lostReplies": [{"method": "backendServices.patch", "skip": 3, "count": 2}]}`)
		deleteNow(w, blue, "")
		wantScalers(w, blue)
		wantNoStaleNEG(w, green)
		w.WantNoFailedRequest()

		wantPreviewed(w, w.Write(http.MethodDelete, green+"?validateOnly=true", ""), "LAST_HEALTHY_CLUSTER")
		held := w.Write(http.MethodDelete, green, "")
		w.Condition(green, "LAST_HEALTHY_CLUSTER")
		deleteNow(w, green, "?allowDowntime=true")
		w.Await(held)
		wantScalers(w, green)
		wantNoStaleNEG(w)
	})
}

func TestABackendAttachedAgainIsDrainedAgainBeforeTheDelete(t *testing.T) {
	balanced(t, func(w *sim.World) {
		servingWith(w, nil, blue, green)
		saved := w.Cloud.Compute.BackendService(webBalancer).GetBackends()
		injectJSON(w, fmt.Sprintf(`{"busy": [{"target": %q, "seconds": 12}]}`, blue))
		deletion := w.Write(http.MethodDelete, blue, "")
		untilScalers(w, blue)
		editBalancer(w, webBalancer, func(service *computepb.BackendService) { service.Backends = saved })
		untilScalers(w, blue, 0)
		w.Await(deletion)
		wantNoStaleNEG(w, green)
		w.WantNoFailedRequest()
	})
}

func TestARefusedDeletionBringsTrafficBack(t *testing.T) {
	balanced(t, func(w *sim.World) {
		servingWith(w, nil, blue, green)
		injectJSON(w, `{"errors": [{"method": "DeleteCluster", "status": 400, "message": "An organization policy forbids it."}]}`)
		wantEnded(w, w.Write(http.MethodDelete, blue, ""), codes.InvalidArgument, "forbids")
		untilScalers(w, blue, 1)
		w.WantNoFailedRequest()
	})
}

func TestANEGInUseElsewhereIsLeftAndNamed(t *testing.T) {
	balanced(t, func(w *sim.World) {
		servingWith(w, nil, blue)
		const other = "projects/shop/global/backendServices/by-hand"
		if err := w.Cloud.Compute.EnsureBackendService(other, "HTTP"); err != nil {
			w.T.Fatal(err)
		}
		backends := w.Cloud.Compute.BackendService(webBalancer).GetBackends()
		editBalancer(w, other, func(service *computepb.BackendService) { service.Backends = backends })
		deleteNow(w, blue, "?allowDowntime=true")
		if words := path.Base(backends[0].GetGroup()) + " is used by something"; !strings.Contains(w.Log(), words) || len(scalers(w, other, blue)) != 1 {
			w.T.Errorf("no event says %q, or the backend is gone", words)
		}
	})
}

func TestDeletingAClusterThatIsNotRunning(t *testing.T) {
	balanced(t, func(w *sim.World) {
		// GKE refused to make it.
		injectJSON(w, `{"errors": [{"method": "CreateCluster", "status": 400, "count": 1}]}`)
		wantEnded(w, w.Create(blue, `{"deletionProtection": false}`), codes.InvalidArgument, "")
		deleteNow(w, blue, "")

		// It is someone else's.
		w.CallCloud(http.MethodPost, path.Dir(green), `{"cluster": {"name": "green", "initialNodeCount": 1}}`)
		time.Sleep(3 * time.Second)
		id := w.Cloud.GKE.Cluster(green).GetId()
		wantEnded(w, w.Create(green, webCluster), codes.AlreadyExists, "adopt it")
		deleteNow(w, green, "")
		wantSameCluster(w, green, id)

		// Its creation failed half way.
		injectJSON(w, `{"stockouts": ["europe-west1-b"]}`)
		w.Create(amber, webCluster)
		time.Sleep(5 * time.Second)
		deleteNow(w, amber, "")
		w.Cloud.ClearFaults()

		// It cannot be reached, and then it is deleted from outside.
		servingWith(w, nil, blue)
		injectJSON(w, fmt.Sprintf(`{"unreachable": [%q]}`, blue))
		deleteNow(w, blue, "?allowDowntime=true&allowVolumeLoss=true")
		w.Cloud.ClearFaults()
		servingWith(w, nil, amber)
		w.CallCloud(http.MethodDelete, amber, "")
		untilState(w, amber, pb.State_MISSING)
		deleteNow(w, amber, "")
		if w.Cloud.GKE.Cluster(blue) != nil || w.Cloud.GKE.Cluster(amber) != nil {
			w.T.Error("a deleted cluster is still in GKE")
		}
		wantNoStaleNEG(w)
	})
}
