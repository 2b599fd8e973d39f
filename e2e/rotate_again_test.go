package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/e2e/sim"
)

func TestACallerWhoKeepsAskingForARotationGetsOneAndThenOneMore(t *testing.T) {
	for target, pools := range map[string]int{blueWeb: 1, blue: 2} {
		t.Run(target, func(t *testing.T) {
			simulate(t, func(w *sim.World) {
				serving(w, blue)
				w.Await(w.Create(blue+"/nodePools/api", `{"nodeCount": 2}`))
				old := gkePools(w, blue)
				before := callsOf(w, "CreateNodePool")
				w.Inject(faultsOf(w, slowGoogle))
				w.RepeatRequests()
				reach(w, insist(w, http.MethodPost, target+":rotate", `{}`))
				kept := slices.DeleteFunc(gkePools(w, blue), func(name string) bool { return !slices.Contains(old, name) })
				if len(kept) != len(old)-pools {
					t.Errorf("the operation succeeded while %v remained", kept)
				}
				w.Until("the second rotation to end", func() bool { return !w.Cluster(blue).GetReconciling() })
				if made := callsOf(w, "CreateNodePool") - before; made != 2*pools {
					t.Errorf("%d pools were made", made)
				}
				w.WantNoFailedRequest()
			})
		})
	}
}

func TestASecondRotationEndsWithNodesNewerThanItsRequest(t *testing.T) {
	withPool(t, threeNodes, func(r *rotationWorld) {
		r.run(sim.Web(blue))
		first := r.Do(blueWeb, "rotate", "")
		r.afterEvictions(2)
		older := gkePools(r.World, blue)
		plan := r.Plan(r.Write(http.MethodPost, blueWeb+":rotate?validateOnly=true", `{}`))
		if !strings.Contains(strings.Join(plan.GetActions(), "; "), "rotate pool web again") {
			t.Errorf("the preview says %q", plan.GetActions())
		}
		second := r.Do(blueWeb, "rotate", "")
		r.Await(first, second)
		if pool := wantOnePool(r.World, blue, "e2-standard-2", 3); slices.Contains(older, pool.GetName()) {
			t.Errorf("%s was made before the second request", pool.GetName())
		}
		r.WantNoFailedRequest()
	})
}

func TestARollbackCallsOffBothRotations(t *testing.T) {
	withPool(t, threeNodes, func(r *rotationWorld) {
		r.run(sim.Web(blue))
		first := r.Do(blue, "rotate", "")
		r.afterEvictions(2)
		second := r.Do(blue, "rotate", "")
		r.Await(r.Do(blueWeb, "rollback", ""))
		for _, rotation := range []*sim.Operation{first, second} {
			if failure := r.End(rotation).GetError(); failure.GetCode() != int32(codes.Aborted) {
				t.Errorf("a rotation ended with %v", failure)
			}
		}
		r.restored(3)
		r.WantNoWrites()
	})
}

func TestARotationAskedForAgainInAReplacementGetsNodesNewerThanTheSuccessors(t *testing.T) {
	balanced(t, func(w *sim.World) {
		servingWith(w, nil, blue)
		w.Do(blue, "replace", `{}`)
		first := w.Do(blueWeb, "rotate", "")
		successor := untilPhase(w, blue, pb.Replacement_SOAKING).GetGkeCluster()
		older := gkePools(w, successor)
		w.Await(w.Do(blueWeb, "rotate", ""), first)
		if now := gkePools(w, successor); len(now) != 1 || slices.Contains(older, now[0]) {
			w.T.Errorf("the pools were %v, and are %v", older, now)
		}
	})
}

func TestAClustersRotationFailsWithAnyOfItsPools(t *testing.T) {
	simulate(t, func(w *sim.World) {
		serving(w, blue)
		w.Await(w.Create(blue+"/nodePools/api", `{"nodeCount": 2}`))
		injectJSON(w, `{"errors": [{"method": "CreateNodePool", "count": 1, "status": 400, "message": "A policy forbids it."}]}`)
		wantEnded(w, w.Do(blue, "rotate", ""), codes.InvalidArgument, "pool api: ")
		w.Until("the other pool to finish", func() bool { return !w.Cluster(blue).GetReconciling() })
	})
}

func TestEachOfTwoRotationsHasAnApprovalOfItsOwn(t *testing.T) {
	inProduction(t, func(h *hookWorld) {
		h.Deploy(sim.Web(blue))
		first := h.Do(blueWeb, "rotate", "")
		gate := awaitGate(h.World, blueWeb, "START")
		// Asking again does not change what there is to approve.
		h.Do(blueWeb, "rotate", "")
		h.approve("bob", blueWeb, gate, codes.OK)
		h.Phase(blueWeb, pb.Rotation_DRAINING)
		second, err := h.API.Rotate(h.as("carol"), &pb.RotateRequest{Name: blueWeb})
		if err != nil {
			h.T.Fatal(err)
		}
		h.Await(first)
		gate = h.awaitAnotherPlan(blueWeb, gate)
		h.approve("carol", blueWeb, gate, codes.PermissionDenied)
		h.approve("bob", blueWeb, gate, codes.OK)
		h.Await(second)
	})
}

func TestASecondRotationIgnoresTheWindowOnlyIfThatIsAskedOfIt(t *testing.T) {
	withPool(t, threeNodes, func(r *rotationWorld) {
		r.run(sim.Web(blue))
		now := time.Now().UTC()
		r.Await(r.Patch(blue, fmt.Sprintf(`{"spec": {"maintenancePolicy": {"window": {"maintenanceExclusions": {"sale": {"startTime": %q, "endTime": %q}}}}}}`,
			now.Format(time.RFC3339), now.Add(48*time.Hour).Format(time.RFC3339))))
		const urgent = `{"ignoreWindow": true}`
		r.Do(blueWeb, "rotate", urgent)
		r.afterEvictions(1)
		r.Do(blueWeb, "rotate", "")
		r.Await(r.Do(blueWeb, "rotate", urgent))

		first := r.Do(blueWeb, "rotate", urgent)
		r.Phase(blueWeb, pb.Rotation_DRAINING)
		r.Do(blueWeb, "rotate", "")
		r.Await(first)
		r.Condition(blueWeb, "MAINTENANCE_WINDOW")
	})
}
