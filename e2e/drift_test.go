package e2e

import (
	"net/http"
	"strings"
	"testing"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/e2e/sim"
)

const (
	costsManaged = `{"costManagementConfig": {"enabled": true}}`
	costsOff     = `{"update": {"desiredCostManagementConfig": {}}}`
)

func managesCosts(w *sim.World) bool {
	return w.Cloud.GKE.Cluster(blue).GetCostManagementConfig().GetEnabled()
}

// wantDrift waits for a cluster or pool to report drift, which must be of one field.
func wantDrift(w *sim.World, name, field, wanted, found string) {
	w.T.Helper()
	var drift []*pb.Drift
	w.Until("drift", func() bool {
		_, _, drift = reportOn(w, name)
		return len(drift) > 0
	})
	if d := drift[0]; len(drift) != 1 || d.GetField() != field || d.GetWanted() != wanted || d.GetFound() != found {
		w.T.Errorf("the drift is %v, want %s from %s to %s", drift, field, wanted, found)
	}
}

func TestDriftIsMendedOrReportedByPolicyAndClass(t *testing.T) {
	simulate(t, func(w *sim.World) {
		w.Await(w.Create(blue, declaration(costsManaged, `{"config": {"machineType": "e2-standard-2"}}`)), w.Patch(blue, `{"driftPolicy": "REPORT"}`))
		byHand(w, http.MethodPut, blue, costsOff)
		byHand(w, http.MethodPut, blue+"/nodePools/"+poolInGKE(w, blueWeb).GetName(), `{"machineType": "e2-standard-4"}`)
		wantGKEWrites(w, "SetLabels", func() {
			wantDrift(w, blue, "spec.costManagementConfig.enabled", "true", "false")
			w.Await(w.Patch(blue, `{"spec": {"resourceLabels": {"a": "b"}}}`))
			w.WantNoWrites()
		})
		wantGKEWrites(w, "UpdateCluster", func() {
			w.Await(w.Patch(blue, `{"driftPolicy": null}`))
			wantAtRest(w, blue)
			wantDrift(w, blueWeb, "spec.config.machineType", `"e2-standard-2"`, `"e2-standard-4"`)
		})
		w.Await(w.Do(blueWeb, "rotate", `{}`))
		if _, _, drift := reportOn(w, blueWeb); !managesCosts(w) || len(drift) > 0 {
			w.T.Errorf("GKE has %v", w.Cloud.GKE.Cluster(blue))
		}
	})
}

func TestDriftThatKeepsReturningIsNotFoughtForever(t *testing.T) {
	simulate(t, func(w *sim.World) {
		w.Await(w.Create(blue, declaration(costsManaged, `{}`)))
		// An operation that stays open must not keep the fight going.
		w.Do(blueWeb, "pause", `{}`)
		w.Patch(blue, declaration(costsManaged, `{"config": {"tags": ["web"]}}`))
		mended := func() bool { return managesCosts(w) && len(w.Cluster(blue).GetStatus().GetDrift()) == 0 }
		for range 3 {
			byHand(w, http.MethodPut, blue, costsOff)
			w.Until("the mend", mended)
		}
		byHand(w, http.MethodPut, blue, costsOff)
		wantWords(w, w.Condition(blue, "DRIFT_RETURNS"), "spec.costManagementConfig.enabled")
		w.WantNoWrites()
		w.Do(blue, "resume", `{}`)
		w.Until("the mend", mended)
	})
}

func TestWhatIsDeletedOutsideIsMadeAgainOnlyOnRequest(t *testing.T) {
	simulate(t, func(w *sim.World) {
		w.Await(w.Create(blue, declaration(costsManaged, `{"config": {"machineType": "e2-standard-2"}}`)))
		for _, step := range []struct{ name, inGKE, verb string }{
			{blueWeb, blue + "/nodePools/" + poolInGKE(w, blueWeb).GetName(), "rotate"},
			{blue, blue, "replace"},
		} {
			byHand(w, http.MethodDelete, step.inGKE, "")
			wantGKEWrites(w, "", func() {
				wantWords(w, w.Condition(step.name, "DELETED_OUTSIDE"), step.verb)
				wantFailureSaying(w, w.Patch(blueWeb, `{"nodeCount": 1}`), "deleted outside Windlass")
				wantEmptyPlan(w, w.Patch(blueWeb+"?validateOnly=true", `{"nodeCount": 1}`))
				w.WantNoWrites()
			})
			if state, _, _ := reportOn(w, step.name); state != pb.State_MISSING {
				w.T.Errorf("%s is %s", step.name, state)
			}
			w.Await(w.Do(step.name, step.verb, `{}`))
			if !managesCosts(w) || poolInGKE(w, blueWeb).GetConfig().GetMachineType() != "e2-standard-2" || w.Pool(blueWeb).GetStatus().GetNodeCount() != 1 {
				w.T.Errorf("GKE has %v", w.Cloud.GKE.Cluster(blue))
			}
		}
		wantAtRest(w, blue, blueWeb)
	})
}

func TestAPoolSaysWhenItsClusterCannotBeRead(t *testing.T) {
	simulate(t, func(w *sim.World) {
		w.Await(w.Create(blue, declaration(`{}`, `{}`)))
		injectJSON(w, `{"errors": [{"service": "gke", "status": 403, "message": "No entry."}]}`)
		edit := w.Patch(blueWeb, `{"spec": {"config": {"tags": ["web"]}}}`)
		wantWords(w, w.Condition(blueWeb, "PERMISSION_DENIED"), "cannot read the cluster", "No entry.")
		w.Cloud.ClearFaults()
		w.Await(edit)
		wantAtRest(w, blue, blueWeb)
	})
}

func TestAClusterThatTookTheNameIsLeftAloneUntilAdopted(t *testing.T) {
	simulate(t, func(w *sim.World) {
		w.Await(w.Create(blue, declaration(costsManaged, `{}`)))
		byHand(w, http.MethodDelete, blue, "")
		makeBlueByHand(w)
		wantGKEWrites(w, "", func() {
			w.Until("the report", func() bool {
				_, conditions, _ := reportOn(w, blue)
				return len(conditions) == 1 && strings.Contains(conditions[0].GetMessage(), "another cluster has taken its name")
			})
			wantFailureSaying(w, w.Do(blue, "replace", `{}`), "adopt")
			w.Await(w.Do(blue, "release", `{}`))
			w.Await(w.Do(blue, "adopt", `{}`))
			wantAtRest(w, blue, blueWeb)
		})
	})
}
