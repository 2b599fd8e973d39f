package e2e

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/e2e/sim"
)

// makeBlueByHand makes a cluster with the pools web and runners, and one that GKE provisions itself.
func makeBlueByHand(w *sim.World) {
	w.T.Helper()
	byHand(w, http.MethodPost, path.Dir(blue), `{"cluster": {"name": "blue", "initialClusterVersion": "1.34", "releaseChannel": {"channel": "REGULAR"},
		"resourceLabels": {"team": "shop"}, "nodePools": [
		{"name": "web", "initialNodeCount": 2, "config": {"machineType": "e2-standard-2", "tags": ["web"]}},
		{"name": "runners", "initialNodeCount": 1, "config": {"metadata": {"disable-legacy-endpoints": "true"}}},
		{"name": "nap-e2-standard-4-x1", "autoscaling": {"enabled": true, "autoprovisioned": true, "maxNodeCount": 9}}]}}`)
}

func TestAdoptionChangesNothingAndLeavesOtherPoolsAlone(t *testing.T) {
	simulate(t, func(w *sim.World) {
		makeBlueByHand(w)
		found, err := w.API.DiscoverClusters(w.T.Context(), &pb.DiscoverClustersRequest{Parent: "projects/shop/locations/-"})
		if err != nil || len(found.GetClusters()) != 1 || len(found.GetClusters()[0].GetNodePools()) != 2 {
			w.T.Fatalf("discovered %v, %v", found, err)
		}
		discovered := found.GetClusters()[0]

		wantGKEWrites(w, "", func() {
			wantEmptyPlan(w, w.Do(blue, "adopt", `{"validateOnly": true}`))
			w.Await(w.Do(blue, "adopt", `{"nodePools": ["web"]}`))
			wantAtRest(w, blue, blueWeb)
		})
		pool := w.Pool(blueWeb)
		if text := protojson.Format(pool.GetSpec()); len(text) > 200 || !proto.Equal(w.Cluster(blue).GetSpec(), discovered.GetSpec()) {
			w.T.Errorf("the adopted specs are %s and %v", text, w.Cluster(blue).GetSpec())
		}
		delete(discovered.NodePools, "runners")
		wantEmptyPlan(w, w.Patch(blue+"?validateOnly=true&updateMask=*", protojson.Format(discovered)))

		w.Await(w.Patch(blue, `{"spec": {"initialClusterVersion": "1.35"}}`))
		wantVersions(w, blue, "1.35.6-gke.1250000", "1.35.6-gke.1250000")
		if pools := gkePools(w, blue); !slices.Equal(pools[:2], []string{"runners", "nap-e2-standard-4-x1"}) || w.Pool(blueWeb).GetStatus().GetNodeCount() != 2 {
			w.T.Errorf("GKE has %v, and the pool is %v", pools, w.Pool(blueWeb).GetStatus())
		}
		w.Await(w.Do(blue, "adopt", `{}`))
		wantAtRest(w, blue, blueWeb, blue+"/nodePools/runners")
	})
}

func TestCreatingOverAForeignClusterPointsToAdoption(t *testing.T) {
	simulate(t, func(w *sim.World) {
		makeBlueByHand(w)
		wantGKEWrites(w, "", func() {
			wantFailureSaying(w, w.Create(blue, webCluster), "did not create", ":adopt")
			w.Await(w.Write(http.MethodDelete, blue, ""))
			wantFailureSaying(w, w.Create(blue, declaration(`{"resourceLabels": {"a": "b"}}`, `{"config": {"spot": true}}`)), ":adopt")
			w.Await(w.Do(blue, "adopt", `{"nodePools": ["web"]}`))
			wantFailureSaying(w, w.Create(blue+"/nodePools/runners", `{}`), "did not create", "adopt")
			w.Await(w.Do(blue, "adopt", `{}`))
			wantAtRest(w, blue, blueWeb, blue+"/nodePools/runners")
		})
	})
}

func TestAnObservedClusterIsOnlyReportedOn(t *testing.T) {
	simulate(t, func(w *sim.World) {
		makeBlueByHand(w)
		w.Await(w.Do(blue, "adopt", `{"observeOnly": true}`))
		byHand(w, http.MethodPut, blueWeb, `{"tags": {}}`)
		var edit *sim.Operation
		wantGKEWrites(w, "", func() {
			wantDrift(w, blueWeb, `spec.config.tags["web"]`, `"web"`, "null")
			wantRejected(w, http.MethodPost, blueWeb+":rotate", `{}`, "OBSERVE_ONLY")
			wantRejected(w, http.MethodDelete, blue, "", "OBSERVE_ONLY")
			edit = w.Patch(blue, `{"spec": {"costManagementConfig": {"enabled": true}}}`)
			w.Condition(blue, "OBSERVE_ONLY")
			w.WantNoWrites()
		})
		wantGKEWrites(w, "UpdateCluster UpdateNodePool", func() {
			w.Await(w.Patch(blue, `{"observeOnly": false}`), edit)
			w.Until("the tag", func() bool { return len(poolInGKE(w, blueWeb).GetConfig().GetTags()) == 1 })
		})
	})
}

func TestReleaseLeavesEverythingRunning(t *testing.T) {
	simulate(t, func(w *sim.World) {
		w.Await(w.Create(blue, webCluster))
		gkeName := poolInGKE(w, blueWeb).GetName()
		wantGKEWrites(w, "", func() {
			for _, name := range []string{blueWeb, blue} {
				w.Await(w.Do(name, "release", `{}`))
				if status, _ := w.Call(http.MethodGet, name, ""); status != http.StatusNotFound {
					w.T.Errorf("%s reads as %d", name, status)
				}
				w.WantNoWrites()
			}
			w.Await(w.Do(blue, "adopt", `{}`))
			wantAtRest(w, blue, blueWeb)
		})
		if again := poolInGKE(w, blueWeb).GetName(); again != gkeName {
			w.T.Errorf("web is %s, and was %s", again, gkeName)
		}
	})
}

func TestRevisionsAreKeptAndRestored(t *testing.T) {
	simulate(t, func(w *sim.World) {
		w.Await(w.Create(blue, declaration(`{"resourceLabels": {"a": "1"}}`, `{"config": {"machineType": "e2-standard-2"}}`)))
		w.Await(w.Patch(blue, `{"spec": {"resourceLabels": {"b": "2"}}}`), w.Patch(blueWeb, largerMachines))
		for _, name := range []string{blue, blueWeb} {
			list, err := w.API.ListRevisions(w.T.Context(), &pb.ListRevisionsRequest{Name: name})
			if err != nil || len(list.GetRevisions()) != 2 || list.GetRevisions()[1].GetAuthor() == "" {
				w.T.Fatalf("the revisions are %v, %v", list, err)
			}
			w.Await(w.Do(name, "restore", fmt.Sprintf(`{"revision": %d}`, list.GetRevisions()[1].GetRevision())))
			if list, err = w.API.ListRevisions(w.T.Context(), &pb.ListRevisionsRequest{Name: name}); len(list.GetRevisions()) != 3 {
				w.T.Errorf("after the restore, the revisions are %v, %v", list, err)
			}
		}
		labels, machine := w.Cloud.GKE.Cluster(blue).GetResourceLabels(), poolInGKE(w, blueWeb).GetConfig().GetMachineType()
		if labels["a"] != "1" || labels["b"] != "" || machine != "e2-standard-2" {
			w.T.Errorf("GKE has the labels %v, and %s", labels, machine)
		}
	})
}
