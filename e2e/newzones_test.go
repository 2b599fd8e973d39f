package e2e

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"testing"
	"time"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/e2e/sim"
	"github.com/windlass/windlass/emulator"
)

const (
	blueFar = blue + "/nodePools/far"
	inZoneB = `"spec": {"locations": ["us-central1-b"], "config": {"machineType": "e2-standard-4"}}`
	farPool = `{"nodeCount": 3, ` + inZoneB + `}`
)

// releaseWithNoReplica replaces every pod in blue while no replica is there to attach a NEG.
func releaseWithNoReplica(w *sim.World) {
	w.T.Helper()
	w.Replica.Stop()
	time.Sleep(5 * time.Second)
	release := sim.Web(blue)
	release.Annotations = map[string]string{"release": "2"}
	w.Deploy(release)
	time.Sleep(20 * time.Second)
	w.StartReplica()
}

// deployUnattended does that once a GKE call has been made.
func deployUnattended(w *sim.World, method string, cause func() *sim.Operation) {
	w.T.Helper()
	before := w.Cloud.Calls().ByMethod[method]
	operation := cause()
	w.Until(method, func() bool { return w.Cloud.Calls().ByMethod[method] > before })
	releaseWithNoReplica(w)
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

// rarelyChecked is a world in which no drift check comes to the rescue.
func rarelyChecked(t *testing.T, test func(w *sim.World)) {
	t.Helper()
	t.Parallel()
	sim.Run(t, sim.Options{Resync: 10 * time.Minute}, func(w *sim.World) {
		serving(w, blue)
		w.Await(w.Patch(blue, `{"labels": {"seen": "yes"}}`))
		test(w)
	})
}

func wantBackendsIn(w *sim.World, zones ...string) {
	w.T.Helper()
	var found []string
	for _, backend := range w.Cloud.Compute.BackendService(webBalancer).GetBackends() {
		found = append(found, path.Base(path.Dir(path.Dir(backend.GetGroup()))))
	}
	if slices.Sort(found); !slices.Equal(found, zones) {
		w.T.Errorf("the backends are in %v, want %v", found, zones)
	}
}

func TestAZoneAddedToAClusterGetsItsBackendBeforeTheNextDriftCheck(t *testing.T) {
	rarelyChecked(t, func(w *sim.World) {
		w.Await(w.Patch(blue, `{"spec": {"locations": ["us-central1-a", "us-central1-b"]}}`))
		time.Sleep(15 * time.Second)
		wantBackendsIn(w, "us-central1-a", "us-central1-b")
	})
}

func TestAZoneThatAnAutoscalerBringsGetsItsBackendAtOnce(t *testing.T) {
	rarelyChecked(t, func(w *sim.World) {
		w.Await(w.Create(blueFar, `{"spec": {"locations": ["us-central1-b"], "autoscaling": {"enabled": true, "maxNodeCount": 3}}}`))
		time.Sleep(5 * time.Second)
		before := w.Cloud.Calls().Reads
		w.Deploy(emulator.Workload{Cluster: blue, Name: "other"})
		time.Sleep(time.Minute)
		if calls := w.Cloud.Calls().Reads - before; calls > 0 {
			w.T.Errorf("waiting for a zone cost %d cloud calls", calls)
		}

		injectJSON(w, fmt.Sprintf(`{"autoscale": [{"nodePool": "%s/nodePools/%s", "nodeCount": 3}]}`, blue, w.Pool(blueFar).GetStatus().GetGkeNodePool()))
		time.Sleep(5 * time.Second)
		wantBackendsIn(w, "us-central1-a", "us-central1-b")
	})
}

// wantZoneKeptUntilRouted makes a change that trades one zone for another, while no backend can be attached.
func wantZoneKeptUntilRouted(w *sim.World, name, change string, meanwhile, after []string) {
	w.T.Helper()
	wantZones := func(want []string) {
		w.T.Helper()
		if zones := slices.Sorted(slices.Values(poolInGKE(w, blueWeb).GetLocations())); !slices.Equal(zones, want) {
			w.T.Errorf("the pool is in %v, want %v", zones, want)
		}
	}
	injectJSON(w, `{"errors": [{"method": "backendServices.patch", "status": 500}]}`)
	operation := w.Patch(name, change)
	time.Sleep(30 * time.Second)
	wantZones(meanwhile)
	w.WantNoFailedRequest()
	w.Condition(name, "NEG_NOT_REGISTERED")
	w.Cloud.ClearFaults()
	w.Await(operation)
	wantZones(after)
	w.WantNoFailedRequest()
	wantAtRest(w, blueWeb)
}

func TestAPoolThatMovesInPlaceKeepsItsZoneUntilTheNewOneGetsTraffic(t *testing.T) {
	balanced(t, func(w *sim.World) {
		servingWith(w, nil, blue)
		wantZoneKeptUntilRouted(w, blueWeb, `{"strategy": "IN_PLACE", "spec": {"locations": ["us-central1-b"]}}`,
			[]string{"us-central1-a", "us-central1-b"}, []string{"us-central1-b"})
	})
}

func TestAClusterKeepsItsZoneUntilTheNewOneGetsTraffic(t *testing.T) {
	balanced(t, func(w *sim.World) {
		servingWith(w, nil, blue)
		w.Await(w.Patch(blueWeb, `{"strategy": "IN_PLACE"}`), w.Patch(blue, `{"spec": {"locations": ["us-central1-a", "us-central1-b"]}}`))
		time.Sleep(10 * time.Second)
		wantZoneKeptUntilRouted(w, blue, `{"spec": {"locations": ["us-central1-a", "us-central1-c"]}}`,
			[]string{"us-central1-a", "us-central1-b", "us-central1-c"}, []string{"us-central1-a", "us-central1-c"})
	})
}

func TestAZoneThatGetsNoTrafficCanBeGivenUp(t *testing.T) {
	balanced(t, func(w *sim.World) {
		servingWith(w, nil, blue)
		w.Await(w.Patch(blueWeb, `{"nodeCount": 3, "strategy": "IN_PLACE", "spec": {"locations": ["us-central1-a"]}}`))
		injectJSON(w, `{"errors": [{"method": "backendServices.patch", "status": 500}]}`)
		w.Patch(blueWeb, `{"spec": {"locations": ["us-central1-b"]}}`)
		w.Condition(blueWeb, "NEG_NOT_REGISTERED")
		w.Await(w.Patch(blueWeb, `{"spec": {"locations": ["us-central1-a"]}}`))
		if zones := poolInGKE(w, blueWeb).GetLocations(); !slices.Equal(zones, []string{"us-central1-a"}) {
			w.T.Errorf("the pool is in %v", zones)
		}
	})
}

func TestForceLetsAClusterLeaveAZoneAllTheSame(t *testing.T) {
	balanced(t, func(w *sim.World) {
		servingWith(w, nil, blue)
		w.Await(w.Patch(blueWeb, `{"strategy": "IN_PLACE"}`), w.Patch(blue, `{"spec": {"locations": ["us-central1-a", "us-central1-b"]}}`))
		injectJSON(w, `{"errors": [{"method": "backendServices.patch", "status": 500}]}`)
		move := w.Patch(blue, `{"spec": {"locations": ["us-central1-a", "us-central1-c"]}}`)
		w.Condition(blue, "NEG_NOT_REGISTERED")
		w.Await(w.Do(blue, "resume", `{"force": true}`), move)
		if zones := w.Cloud.GKE.Cluster(blue).GetLocations(); slices.Contains(zones, "us-central1-b") {
			w.T.Errorf("the cluster is in %v", zones)
		}
	})
}
