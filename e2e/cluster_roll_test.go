package e2e

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/windlass/windlass/e2e/sim"
	"github.com/windlass/windlass/emulator"
)

// intraNodeVisibility is a change to a cluster for which GKE recreates its nodes.
const intraNodeVisibility = `{"spec": {"networkConfig": {"enableIntraNodeVisibility": true}}}`

// breakDuringUpdate makes that change, and has a workload's pods fail while GKE is at work on it.
func breakDuringUpdate(w *sim.World) *sim.Operation {
	w.Await(w.Create(blue, webCluster))
	w.Deploy(emulator.Workload{Cluster: blue, Name: "cart", Replicas: 3})
	update := w.Patch(blue, intraNodeVisibility)
	w.Until("GKE's update", func() bool { return callsOf(w, "UpdateCluster") > 0 })
	injectJSON(w, `{"neverReady": [{"workload": "cart", "running": true}]}`)
	return update
}

func TestAnUpdateThatRecreatesNodesWaitsForTheWorkloads(t *testing.T) {
	simulate(t, func(w *sim.World) {
		update := breakDuringUpdate(w)
		wantWords(w, w.Condition(blue, "REPLACEMENTS_NOT_READY"), "default/cart")
		w.Cloud.ClearFaults()
		w.Await(update)
		w.WantNoWrites()
	})
}

func TestAnUpdateThatRecreatesNodesFailsIfTheWorkloadsStayDown(t *testing.T) {
	simulate(t, func(w *sim.World) {
		update := breakDuringUpdate(w)
		time.Sleep(15 * time.Minute)
		wantEnded(w, update, codes.FailedPrecondition, "default/cart has 0 healthy of 3 pods")
		w.Await(w.Do(blue, "resume", `{"force": true}`))
		w.Await(w.Patch(blue, `{"labels": {"team": "shop"}}`))
	})
}

func TestNodesAreNotRecreatedUnseenUnlessForced(t *testing.T) {
	simulate(t, func(w *sim.World) {
		w.Await(w.Create(blue, webCluster))
		injectJSON(w, fmt.Sprintf(`{"unreachable": [%q]}`, blue))
		update := w.Patch(blue, intraNodeVisibility)
		w.Condition(blue, "CONTROL_PLANE_UNREACHABLE")
		if sent := callsOf(w, "UpdateCluster"); sent > 0 {
			w.T.Errorf("%d updates were sent", sent)
		}
		w.Await(w.Do(blue, "resume", `{"force": true}`), update)
		if !w.Cloud.GKE.Cluster(blue).GetNetworkConfig().GetEnableIntraNodeVisibility() {
			w.T.Error("the update was not made")
		}
	})
}

func TestWorkloadsAreNotBlamedOnAnUpdateThatGKERefused(t *testing.T) {
	simulate(t, func(w *sim.World) {
		w.Await(w.Create(blue, webCluster))
		w.Deploy(emulator.Workload{Cluster: blue, Name: "cart", Replicas: 3})
		injectJSON(w, `{"errors": [{"method": "UpdateCluster", "count": 1, "status": 400, "message": "A policy forbids it."}]}`)
		wantEnded(w, w.Patch(blue, intraNodeVisibility), codes.InvalidArgument, "A policy")
		injectJSON(w, `{"neverReady": [{"workload": "cart", "running": true}]}`)
		w.Await(w.Patch(blue, `{"spec": {"networkConfig": {"enableIntraNodeVisibility": false}}}`))
	})
}
