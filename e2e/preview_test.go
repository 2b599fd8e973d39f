package e2e

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/e2e/sim"
)

// wantChanges checks a preview's changes, each as "ID field: old -> new CLASS ACTION", and returns the plan.
func wantChanges(w *sim.World, preview *sim.Operation, want ...string) *pb.Plan {
	w.T.Helper()
	plan := w.Plan(preview)
	var got []string
	for _, c := range plan.GetChanges() {
		got = append(got, fmt.Sprintf("%s %s: %s -> %s %s %s", path.Base(c.GetResource()), c.GetField(), c.GetOldValue(), c.GetNewValue(), c.GetClass(), c.GetAction()))
	}
	if !slices.Equal(got, want) {
		w.T.Errorf("the changes are\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	return plan
}

func wantEmptyPlan(w *sim.World, preview *sim.Operation) {
	w.T.Helper()
	if plan := wantChanges(w, preview); len(plan.GetActions())+len(plan.GetDisruptions()) > 0 || plan.GetPeakNodes() != plan.GetCurrentNodes() {
		w.T.Errorf("the plan is not empty: %v", plan)
	}
}

func TestPreviewGivesValuesClassesDisruptionAndPeakAndWritesNothing(t *testing.T) {
	simulate(t, func(w *sim.World) {
		plan := wantChanges(w, w.Write(http.MethodPost, path.Dir(blue)+"?clusterId=blue&validateOnly=true", `{"spec": {"network": "prod"}, "nodePools": {"web": {"nodeCount": 3}}}`),
			`blue spec.network:  -> "prod" REPLACE SET`, `blue deletionProtection:  -> true UPDATE SET`, `web nodeCount:  -> 3 UPDATE SET`)
		if status, _ := w.Call(http.MethodGet, blue, ""); plan.GetPeakNodes() != 3 || status != http.StatusNotFound {
			w.T.Errorf("the cluster reads as %d after the plan %v", status, plan)
		}

		serving(w, blue)
		cluster, pool, calls := w.Cluster(blue), w.Pool(blueWeb), w.Cloud.Calls()
		plan = wantChanges(w, w.Patch(blueWeb+"?validateOnly=true", `{"spec": {"config": {"machineType": "e2-standard-4", "labels": {"tier": "web"}}}}`),
			`web spec.config.labels["tier"]:  -> "web" UPDATE SET`, `web spec.config.machineType: "e2-standard-2" -> "e2-standard-4" ROTATE SET`)
		if plan.GetCurrentNodes() != 3 || plan.GetPeakNodes() != 6 || len(plan.GetDisruptions()) != 1 {
			w.T.Errorf("the plan is %v", plan)
		}
		if plan = wantChanges(w, w.Patch(blueWeb+"?validateOnly=true", `{"nodeCount": 5}`), `web nodeCount: 3 -> 5 UPDATE SET`); plan.GetPeakNodes() != 5 || len(plan.GetDisruptions()) > 0 {
			w.T.Errorf("the plan is %v", plan)
		}
		plan = wantChanges(w, w.Patch(blue+"?validateOnly=true", `{"spec": {"shieldedNodes": {"enabled": false}}}`), `blue spec.shieldedNodes.enabled: true -> false UPDATE SET`)
		wantWords(w, strings.Join(plan.GetDisruptions(), ";"), "GKE recreates")
		wantRejected(w, http.MethodPatch, blue+"?validateOnly=true", `{"spec": {"network": "other"}}`, "spec.network", "ReplaceCluster")

		wantEmptyPlan(w, w.Patch(blue+"?validateOnly=true", webCluster))
		wantEmptyPlan(w, w.Patch(blueWeb+"?validateOnly=true", `{"nodeCount": 3}`))
		w.WantNoWrites()
		if after := w.Cloud.Calls(); after.Writes != calls.Writes || !proto.Equal(w.Pool(blueWeb), pool) || w.Cluster(blue).GetEtag() != cluster.GetEtag() {
			w.T.Errorf("previews made %d writes, and left the pool as %v", after.Writes-calls.Writes, w.Pool(blueWeb))
		}
	})
}

func TestPreviewLeavesOutOtherPoolsPendingWork(t *testing.T) {
	simulate(t, func(w *sim.World) {
		spare := blue + "/nodePools/spare"
		w.Await(w.Create(blue, webCluster), w.Create(spare, `{"nodeCount": 1}`))
		w.Do(blueWeb, "pause", `{}`)
		w.Patch(blueWeb, largerMachines)
		w.Condition(blueWeb, "PAUSED")

		wantEmptyPlan(w, w.Patch(spare+"?validateOnly=true", `{"nodeCount": 1}`))
		if plan := wantChanges(w, w.Patch(spare+"?validateOnly=true", `{"nodeCount": 2}`), `spare nodeCount: 1 -> 2 UPDATE SET`); plan.GetPeakNodes() != 5 || len(plan.GetActions()) != 1 {
			w.T.Errorf("the plan is %v", plan)
		}
		wantChanges(w, w.Patch(blue+"?validateOnly=true", `{"spec": {"resourceLabels": {"a": "b"}}}`), `blue spec.resourceLabels["a"]:  -> "b" UPDATE SET`)

		// The pool's own write waits for all that is pending on it.
		plan := wantChanges(w, w.Patch(blueWeb+"?validateOnly=true", largerMachines), `web spec.config.machineType: "e2-standard-2" -> "e2-standard-4" ROTATE SET`)
		wantWords(w, fmt.Sprint(plan.GetConditions()), "the pool is paused")
	})
}
