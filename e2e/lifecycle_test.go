package e2e

import (
	"net/http"
	"slices"
	"testing"
	"time"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/e2e/sim"
)

func TestRotationIntoANewZoneFailsNoRequest(t *testing.T) {
	simulate(t, func(w *sim.World) {
		serving(w, blue)
		old := w.Pool(blueWeb).GetStatus().GetGkeNodePool()
		w.Await(w.Patch(blueWeb, `{"spec": {"locations": ["us-central1-a", "us-central1-b"], "config": {"machineType": "e2-standard-4"}}}`))

		status := w.Pool(blueWeb).GetStatus()
		if pools := gkePools(w, blue); status.GetGkeNodePool() == old || !slices.Equal(pools, []string{status.GetGkeNodePool()}) {
			w.T.Errorf("GKE has %v, and the status names %s; the old pool was %s", pools, status.GetGkeNodePool(), old)
		}
		if status.GetState() != pb.State_RUNNING || status.GetNodeCount() != 6 || status.GetRotation() != nil {
			w.T.Errorf("status: %v", status)
		}
		if backends := w.Cluster(blue).GetStatus().GetBackends(); len(backends) != 2 || !backends[0].GetAttached() || !backends[1].GetAttached() {
			w.T.Errorf("backends: %v", backends)
		}
		if evictions := w.Cloud.Traffic().Evictions; evictions != 6 {
			w.T.Errorf("%d evictions moved 6 pods", evictions)
		}
		w.WantNoWrites()
		w.WantNoFailedRequest()
	})
}

func TestRotationFinishesAfterARestartInEachPhase(t *testing.T) {
	simulate(t, func(w *sim.World) {
		serving(w, blue)
		rotation := w.Patch(blueWeb, largerMachines)
		for _, phase := range []pb.Rotation_Phase{pb.Rotation_CREATING, pb.Rotation_DRAINING, pb.Rotation_SOAKING, pb.Rotation_DELETING} {
			w.Phase(blueWeb, phase)
			w.Replica.Stop()
			time.Sleep(time.Second)
			w.StartReplica()
		}
		w.Await(rotation)
		pools := w.Cloud.GKE.Cluster(blue).GetNodePools()
		if len(pools) != 1 || pools[0].GetConfig().GetMachineType() != "e2-standard-4" {
			w.T.Errorf("GKE has %v", pools)
		}
		w.WantNoFailedRequest()
	})
}

func TestNoDefaultPoolIsLeft(t *testing.T) {
	simulate(t, func(w *sim.World) {
		w.Await(w.Create(green, `{"spec": {"initialNodeCount": 1}}`))
		if pools := gkePools(w, green); len(pools) != 0 {
			w.T.Errorf("a cluster with no declared pool has %v", pools)
		}

		creation := w.Create(blue, `{}`)
		time.Sleep(time.Second)
		w.Await(w.Create(blueWeb, `{"nodeCount": 2}`), creation)
		if pools, status := gkePools(w, blue), w.Pool(blueWeb).GetStatus(); !slices.Equal(pools, []string{status.GetGkeNodePool()}) || status.GetNodeCount() != 2 {
			w.T.Errorf("GKE has %v for the pool %v", pools, status)
		}
		w.WantNoWrites()
	})
}

func TestResizeAutoscaleAndDelete(t *testing.T) {
	simulate(t, func(w *sim.World) {
		serving(w, blue, green)
		name := w.Pool(blueWeb).GetStatus().GetGkeNodePool()
		for _, step := range []struct {
			patch string
			nodes int32
		}{
			{`{"nodeCount": 5}`, 5},
			{`{"nodeCount": 2}`, 2},
			{`{"spec": {"autoscaling": {"enabled": true, "minNodeCount": 1, "maxNodeCount": 9}}}`, 2},
		} {
			w.Await(w.Patch(blueWeb, step.patch))
			if status := w.Pool(blueWeb).GetStatus(); status.GetNodeCount() != step.nodes || status.GetGkeNodePool() != name {
				w.T.Errorf("after %s: %d nodes in %s", step.patch, status.GetNodeCount(), status.GetGkeNodePool())
			}
		}
		if autoscaling := w.Cloud.GKE.Cluster(blue).GetNodePools()[0].GetAutoscaling(); autoscaling.GetMaxNodeCount() != 9 {
			w.T.Errorf("autoscaling: %v", autoscaling)
		}

		w.Await(w.Create(blue+"/nodePools/spare", `{"nodeCount": 3}`))
		w.Await(w.Write(http.MethodDelete, blueWeb, ""))
		if pools := gkePools(w, blue); len(pools) != 1 || pools[0] == name {
			w.T.Errorf("GKE has %v", pools)
		}
		w.Await(w.Write(http.MethodDelete, blue, ""))
		if status, _ := w.Call(http.MethodGet, blue, ""); status != http.StatusNotFound || w.Cloud.GKE.Cluster(blue) != nil {
			w.T.Errorf("the deleted cluster reads as %d", status)
		}
		w.WantNoFailedRequest()
	})
}

func TestNoPodLandsInANewZoneBeforeItsNEGIsAttached(t *testing.T) {
	simulate(t, func(w *sim.World) {
		serving(w, blue)
		rotation := w.Patch(blueWeb, `{"spec": {"locations": ["us-central1-b"]}}`)
		w.Phase(blueWeb, pb.Rotation_CREATING)
		releaseWithNoReplica(w)
		w.Await(rotation)
		if taints := w.Cloud.GKE.Cluster(blue).GetNodePools()[0].GetConfig().GetTaints(); len(taints) > 0 {
			w.T.Errorf("the pool is left with %v", taints)
		}
		w.WantNoFailedRequest()
	})
}
