package e2e

import (
	"net/http"
	"testing"
	"time"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/e2e/sim"
)

const (
	blueFar = blue + "/nodePools/far"
	inZoneB = `"spec": {"locations": ["us-central1-b"], "config": {"machineType": "e2-standard-4"}}`
	farPool = `{"nodeCount": 3, ` + inZoneB + `}`
)

// deployUnattended replaces every pod in blue once a GKE call has been made, with no replica to attach a NEG.
func deployUnattended(w *sim.World, method string, cause func() *sim.Operation) {
	w.T.Helper()
	before := w.Cloud.Calls().ByMethod[method]
	operation := cause()
	w.Until(method, func() bool { return w.Cloud.Calls().ByMethod[method] > before })
	w.Replica.Stop()
	time.Sleep(5 * time.Second)
	release := sim.Web(blue)
	release.Annotations = map[string]string{"release": "2"}
	w.Deploy(release)
	time.Sleep(20 * time.Second)
	w.StartReplica()
	w.Await(operation)

	if backends := w.Cloud.Compute.BackendService(webBalancer).GetBackends(); len(backends) != 2 {
		w.T.Errorf("the operation ended with the backends %v", backends)
	}
	for _, pool := range w.Cloud.GKE.Cluster(blue).GetNodePools() {
		if taints := pool.GetConfig().GetTaints(); len(taints) > 0 {
			w.T.Errorf("%s is left with %v", pool.GetName(), taints)
		}
	}
	w.WantNoFailedRequest()
	w.WantNoWrites()
}

func TestNoPodLandsInANewPoolsZoneBeforeItsNEGIsAttached(t *testing.T) {
	balanced(t, func(w *sim.World) {
		servingWith(w, nil, blue)
		deployUnattended(w, "CreateNodePool", func() *sim.Operation { return w.Create(blueFar, farPool) })
	})
}

func TestNoPodLandsInAPoolGrownFromZeroBeforeItsNEGIsAttached(t *testing.T) {
	balanced(t, func(w *sim.World) {
		servingWith(w, nil, blue)
		w.Await(w.Create(blueFar, `{"nodeCount": 0, `+inZoneB+`}`))
		deployUnattended(w, "SetNodePoolSize", func() *sim.Operation { return w.Patch(blueFar, `{"nodeCount": 3}`) })
	})
}

func TestNoPodLandsInASuccessorOfAnEmptyPoolBeforeItsNEGIsAttached(t *testing.T) {
	balanced(t, func(w *sim.World) {
		servingWith(w, nil, blue)
		w.Await(w.Create(blueFar, `{"nodeCount": 0, `+inZoneB+`}`))
		deployUnattended(w, "CreateNodePool", func() *sim.Operation {
			return w.Patch(blueFar, `{"nodeCount": 3, "spec": {"config": {"diskSizeGb": 200}}}`)
		})
	})
}

func TestAPoolThatWaitsForItsNEGSaysSoAndIsNotReleased(t *testing.T) {
	balanced(t, func(w *sim.World) {
		servingWith(w, nil, blue)
		creation := w.Create(blueFar, farPool)
		w.Condition(blueFar, "OPERATION_RUNNING")
		injectJSON(w, `{"errors": [{"service": "compute", "resource": "backendServices", "status": 500}]}`)
		time.Sleep(8 * time.Second)
		if pool := w.Pool(blueFar); !pool.GetReconciling() || len(pool.GetStatus().GetConditions()) == 0 {
			w.T.Errorf("with no NEG attached, the pool is %s with %v", pool.GetStatus().GetState(), pool.GetStatus().GetConditions())
		}
		wantRejected(w, http.MethodPost, blueFar+":release", `{}`, "WORK_UNDER_WAY")
		w.Cloud.ClearFaults()
		w.Await(creation)
	})
}

func TestTheUnroutedTaintIsNotAdopted(t *testing.T) {
	simulate(t, func(w *sim.World) {
		byHand(w, http.MethodPost, "projects/shop/locations/us-central1-a/clusters", `{"cluster": {"name": "blue", "nodePools": [{"name": "web", "initialNodeCount": 1,
			"config": {"taints": [{"key": "windlass/unrouted", "value": "true", "effect": "NO_SCHEDULE"}]}}]}}`)
		w.Await(w.Do(blue, "adopt", `{}`))
		untilState(w, blue, pb.State_RUNNING)
		if declared, live := w.Pool(blueWeb).GetSpec().GetConfig().GetTaints(), poolInGKE(w, blueWeb).GetConfig().GetTaints(); len(declared)+len(live) > 0 {
			w.T.Errorf("the spec has the taints %v, and GKE has %v", declared, live)
		}
		wantAtRest(w, blueWeb)
	})
}

func TestAZoneAddedToAClusterGetsItsBackendBeforeTheNextDriftCheck(t *testing.T) {
	t.Parallel()
	sim.Run(t, sim.Options{Resync: 10 * time.Minute}, func(w *sim.World) {
		serving(w, blue)
		w.Await(w.Patch(blue, `{"labels": {"seen": "yes"}}`))
		w.Await(w.Patch(blue, `{"spec": {"locations": ["us-central1-a", "us-central1-b"]}}`))
		time.Sleep(15 * time.Second)
		if backends := w.Cloud.Compute.BackendService(webBalancer).GetBackends(); len(backends) != 2 {
			w.T.Errorf("the backends are %v", backends)
		}
	})
}

func TestForceOpensAPoolWhileTheControlPlaneIsOutOfReach(t *testing.T) {
	balanced(t, func(w *sim.World) {
		servingWith(w, nil, blue)
		injectJSON(w, `{"unreachable": ["*"]}`)
		creation := w.Create(blueFar, farPool)
		w.Condition(blueFar, "CONTROL_PLANE_UNREACHABLE")
		w.Await(w.Do(blueFar, "resume", `{"force": true}`), creation)
		if taints := poolInGKE(w, blueFar).GetConfig().GetTaints(); len(taints) > 0 {
			w.T.Errorf("the pool is left with %v", taints)
		}
	})
}
