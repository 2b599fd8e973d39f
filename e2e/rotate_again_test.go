package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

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
