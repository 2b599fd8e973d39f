package e2e

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	corev1 "k8s.io/api/core/v1"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/e2e/sim"
	"github.com/windlass/windlass/emulator"
	"github.com/windlass/windlass/emulator/controlplane"
	"github.com/windlass/windlass/emulator/kube"
)

// inGKE returns the name of the GKE cluster that serves a declared one.
func inGKE(w *sim.World, cluster string) string {
	return w.Cluster(cluster).GetStatus().GetGkeCluster()
}

func untilPhase(w *sim.World, cluster string, phase pb.Replacement_Phase) *pb.Replacement {
	w.T.Helper()
	var replacement *pb.Replacement
	w.Until("the replacement to be "+phase.String(), func() bool {
		replacement = w.Cluster(cluster).GetStatus().GetReplacement()
		return replacement.GetPhase() == phase
	})
	return replacement
}

// wantOnly checks that GKE and Compute hold what serves these clusters, at full capacity, and nothing else.
func wantOnly(w *sim.World, clusters ...string) {
	w.T.Helper()
	var serving []string
	for _, cluster := range clusters {
		serving = append(serving, inGKE(w, cluster))
		wantScalers(w, cluster, 1)
		if left := w.Cluster(cluster).GetStatus().GetReplacement(); left != nil {
			w.T.Errorf("%s still shows the replacement %v", cluster, left)
		}
	}
	slices.Sort(serving)
	if found := slices.Sorted(maps.Keys(w.Cloud.GKE.Clusters())); !slices.Equal(found, serving) {
		w.T.Errorf("GKE has %v, want %v", found, serving)
	}
	wantNoStaleNEG(w, clusters...)
}

// wantOldClusterKept rolls a replacement back, and checks that it has left no trace.
func wantOldClusterKept(w *sim.World, cluster string) {
	w.T.Helper()
	w.Await(w.Do(cluster, "rollback", `{}`))
	if now := w.Cluster(cluster); now.GetStatus().GetGkeCluster() != cluster || now.GetSpec().GetDescription() != "" || now.GetStatus().GetState() != pb.State_RUNNING {
		w.T.Errorf("after the rollback, the cluster is %v", now)
	}
	wantOnly(w, cluster)
}

const newDescription = `{"spec": {"description": "new"}}`

func TestALoneClusterIsReplacedUnderTraffic(t *testing.T) {
	for name, mode := range map[string]struct{ autoneg, sync bool }{"autoneg off": {}, "autoneg on": {true, false}, "capacity sync": {true, true}} {
		t.Run(name, func(t *testing.T) {
			balanced(t, func(w *sim.World) {
				servingWith(w, func(workload *emulator.Workload) {
					workload.Autoneg = mode.autoneg
					workload.CapacitySync = mode.sync
				}, blue)
				plan := w.Plan(w.Do(blue, "replace", `{"validateOnly": true}`))
				if len(plan.GetConditions()) > 0 || plan.GetPeakNodes() != 6 || !strings.Contains(plan.GetActions()[0], "successor") {
					w.T.Errorf("preview: %v", plan)
				}
				replacement := w.Do(blue, "replace", newDescription)
				soaking := untilPhase(w, blue, pb.Replacement_SOAKING)
				successor := soaking.GetGkeCluster()
				if inGKE(w, blue) != blue || soaking.GetEndpoint() != w.Cloud.GKE.Cluster(successor).GetEndpoint() || soaking.GetBackends()[0].GetCapacity() != 1 {
					w.T.Errorf("in the soak, %s serves beside %v", inGKE(w, blue), soaking)
				}
				w.Await(replacement)
				if inGKE(w, blue) != successor || successor == blue || w.Cloud.GKE.Cluster(successor).GetDescription() != "new" {
					w.T.Errorf("%s serves, and the successor was %s", inGKE(w, blue), successor)
				}
				if mode.autoneg && autonegReplicas(w, successor) != 2 {
					w.T.Error("autoneg is still paused")
				}
				wantOnly(w, blue)
				w.WantNoWrites()

				// The successor is a cluster like any other.
				w.Await(w.Patch(blueWeb, largerMachines))
				w.Await(w.Do(blue, "replace", `{}`))
				if again := inGKE(w, blue); again == successor || again == blue {
					w.T.Errorf("the name %s was used twice", again)
				}
				wantOnly(w, blue)
				w.WantNoFailedRequest()
			})
		})
	}
}

func TestARefusedSuccessorCostsNothing(t *testing.T) {
	balanced(t, func(w *sim.World) {
		servingWith(w, nil, blue)
		injectJSON(w, `{"errors": [{"method": "CreateCluster", "status": 400, "count": 2, "message": "An organization policy forbids it."}]}`)
		wantEnded(w, w.Do(blue, "replace", newDescription), codes.InvalidArgument, "organization policy")
		wantOnly(w, blue)
		wantOldClusterKept(w, blue)

		wantEnded(w, w.Do(blue, "replace", `{"spec": {"description": "new", "initialClusterVersion": "1.99"}}`), codes.InvalidArgument, "initialClusterVersion")
		wantOldClusterKept(w, blue)

		wantEnded(w, w.Do(blue, "replace", newDescription), codes.InvalidArgument, "organization policy")
		w.Await(w.Do(blue, "replace", `{}`))
		wantOnly(w, blue)
		w.WantNoFailedRequest()
	})
}

func TestASuccessorWithoutWorkloadsGetsNoTraffic(t *testing.T) {
	balanced(t, func(w *sim.World) {
		servingWith(w, nil, blue)
		injectJSON(w, `{"noRedelivery": true}`)
		replacement := w.Do(blue, "replace", newDescription)
		untilState(w, blue, pb.State_AWAITING_WORKLOADS)
		time.Sleep(20 * time.Second)
		waiting := untilPhase(w, blue, pb.Replacement_WAITING)
		if message := w.Condition(blue, "AWAITING_WORKLOADS"); !strings.Contains(message, waiting.GetEndpoint()) {
			w.T.Errorf("the wait does not show %s: %s", waiting.GetEndpoint(), message)
		}
		wantScalers(w, blue, 1)
		if status, _ := w.Call(http.MethodPost, blue+":release", `{}`); status == http.StatusOK {
			w.T.Error("a cluster with a successor was released")
		}
		wantOldClusterKept(w, blue)
		wantEnded(w, replacement, codes.Aborted, "rolled back")
		w.WantNoFailedRequest()
	})
}

func TestASuccessorIsHeldToWorkloadsThatCameLate(t *testing.T) {
	balanced(t, func(w *sim.World) {
		servingWith(w, nil, blue)
		injectJSON(w, `{"noRedelivery": true}`)
		replacement := w.Do(blue, "replace", `{}`)
		successor := untilPhase(w, blue, pb.Replacement_WAITING).GetGkeCluster()
		w.Deploy(emulator.Workload{Cluster: blue, Name: "consumer"})
		w.Deploy(sim.Web(successor))
		time.Sleep(20 * time.Second)
		wantWords(w, w.Condition(blue, "AWAITING_WORKLOADS"), "default/consumer")
		wantScalers(w, blue, 1, 0)
		w.Deploy(emulator.Workload{Cluster: successor, Name: "consumer"})
		w.Await(replacement)
		wantOnly(w, blue)
		w.WantNoFailedRequest()
	})
}

func TestASuccessorThatFailsLosesItsTraffic(t *testing.T) {
	for name, scalers := range map[string][]float32{"on the way up": {1, 0.5}, "with the old cluster at half": {0.5, 1}} {
		t.Run(name, func(t *testing.T) {
			balanced(t, func(w *sim.World) {
				servingWith(w, func(workload *emulator.Workload) { workload.Autoneg = true }, blue)
				w.Do(blue, "replace", newDescription)
				successor := untilPhase(w, blue, pb.Replacement_CREATING).GetGkeCluster()
				untilScalers(w, blue, scalers...)
				injectJSON(w, fmt.Sprintf(`{"neverReady": [{"cluster": %q, "running": true, "balancerOnly": true}]}`, successor))
				w.Condition(blue, "SUCCESSOR_FAILED")
				untilScalers(w, blue, 1, 0)
				failed := w.Cloud.Traffic().Failed

				// It is not tried again by itself, though it has recovered.
				w.Cloud.ClearFaults()
				time.Sleep(10 * time.Second)
				wantScalers(w, blue, 1, 0)
				w.Do(blue, "resume", `{}`)
				untilPhase(w, blue, pb.Replacement_SOAKING)
				wantOldClusterKept(w, blue)
				if now := w.Cloud.Traffic().Failed; now != failed || autonegReplicas(w, blue) != 2 {
					w.T.Errorf("%d requests failed after the successor had, and autoneg has %d replicas", now-failed, autonegReplicas(w, blue))
				}
			})
		})
	}
}

func TestSiblingsGetSuccessorsInTurn(t *testing.T) {
	balanced(t, func(w *sim.World) {
		clusters := []string{blue, green, amber}
		balancers := []string{webBalancer + "-80", webBalancer + "-443"}
		servingWith(w, func(workload *emulator.Workload) {
			workload.Ports = []int32{80, 443}
			workload.Autoneg = true
		}, clusters...)
		var replacements []*sim.Operation
		for _, cluster := range clusters {
			replacements = append(replacements, w.Do(cluster, "replace", `{}`))
		}
		oldRemains := func(cluster string) bool { return w.Cloud.GKE.Cluster(cluster) != nil }
		for began := time.Now(); slices.ContainsFunc(clusters, oldRemains) && time.Since(began) < 5*time.Minute; time.Sleep(50 * time.Millisecond) {
			if made := len(w.Cloud.GKE.Clusters()); made > 4 {
				w.T.Fatalf("GKE has %d clusters", made)
			}
			for _, balancer := range balancers {
				var total float32
				for _, backend := range w.Cloud.Compute.BackendService(balancer).GetBackends() {
					total += backend.GetCapacityScaler()
				}
				if total < 3 {
					w.T.Fatalf("%s is down to a capacity of %v", balancer, total)
				}
			}
		}
		w.Await(replacements...)
		if slices.ContainsFunc(clusters, oldRemains) || len(w.Cloud.Compute.Groups("shop")) != 6 {
			w.T.Errorf("GKE has %d clusters, and Compute %v", len(w.Cloud.GKE.Clusters()), w.Cloud.Compute.Groups("shop"))
		}
		w.WantNoFailedRequest()
		w.WantNoWrites()
	})
}

func TestWhatCannotExistTwiceIsFoundFirst(t *testing.T) {
	balanced(t, func(w *sim.World) {
		servingWith(w, nil, blue)
		injectJSON(w, `{"cpuQuota": {"us-central1": 8}}`)
		wantReplacementHeld(w, blue, `{}`, "QUOTA_EXCEEDED")
		w.Cloud.ClearFaults()

		injectJSON(w, fmt.Sprintf(`{"unreachable": [%q]}`, blue))
		wantReplacementHeld(w, blue, `{}`, "CONSENT_NEEDED")
		w.Cloud.ClearFaults()

		block := w.Cloud.GKE.Cluster(blue).GetIpAllocationPolicy().GetClusterIpv4CidrBlock()
		taken := fmt.Sprintf(`{"spec": {"ipAllocationPolicy": {"clusterIpv4CidrBlock": %q}}}`, block)
		wantEnded(w, w.Do(blue, "replace", taken), codes.InvalidArgument, "overlaps")
		wantOldClusterKept(w, blue)

		w.Deploy(emulator.Workload{Cluster: blue, Name: "named", BackendService: "named", ServiceAnnotations: map[string]string{
			"cloud.google.com/neg": `{"exposed_ports": {"80": {"name": "chosen"}}}`,
		}})
		untilHealthy(w, blue)
		wantReplacementHeld(w, blue, `{}`, "CANNOT_COEXIST")
		if made := w.Cloud.Calls().ByMethod["CreateCluster"]; made != 1 {
			w.T.Errorf("%d clusters were asked for", made)
		}
	})
}

func TestAPersonMovesVolumesBeforeTheTrafficMoves(t *testing.T) {
	balanced(t, func(w *sim.World) {
		servingWith(w, nil, blue)
		w.Deploy(emulator.Workload{Cluster: blue, Name: "db", Kind: "StatefulSet", Disk: true})
		wantPreviewed(w, w.Do(blue, "replace", `{"validateOnly": true}`), "HOLDS_VOLUMES")
		replacement := w.Do(blue, "replace", `{}`)
		if message := w.Condition(blue, "HOLDS_VOLUMES"); !strings.Contains(message, "db") {
			w.T.Errorf("the wait does not name the volume: %s", message)
		}
		successor := untilPhase(w, blue, pb.Replacement_WAITING).GetGkeCluster()
		wantScalers(w, blue, 1, 0)
		w.Await(w.Do(blue, "replace", `{"allowVolumeLoss": true}`), replacement)
		if inGKE(w, blue) != successor {
			w.T.Error("the consent started a second successor")
		}
		wantOnly(w, blue)
		w.WantNoFailedRequest()
	})
}

func TestASuccessorMayBeAnotherKindOfCluster(t *testing.T) {
	balanced(t, func(w *sim.World) {
		w.Await(w.Create(blue, strings.Replace(webCluster, "{", `{"spec": {"networkPolicy": {"enabled": true, "provider": "CALICO"},
			"addonsConfig": {"networkPolicyConfig": {"disabled": false}}},`, 1)))
		w.Deploy(sim.Web(blue))
		untilHealthy(w, blue)
		w.Await(w.Do(blue, "replace", `{"spec": {"networkConfig": {"datapathProvider": "ADVANCED_DATAPATH"}}}`))
		if made := w.Cloud.GKE.Cluster(inGKE(w, blue)); made.GetNetworkPolicy().GetEnabled() || made.GetNetworkConfig().GetDatapathProvider().String() != "ADVANCED_DATAPATH" {
			w.T.Errorf("GKE has %v", made)
		}
		w.WantNoFailedRequest()
	})
}

func TestAStandardClusterGetsAnAutopilotSuccessor(t *testing.T) {
	balanced(t, func(w *sim.World) {
		const regional = "projects/shop/locations/us-central1/clusters/regional"
		servingWith(w, nil, regional)
		w.Await(w.Do(regional, "replace", `{"spec": {"autopilot": {"enabled": true}}}`))
		if !w.Cloud.GKE.Cluster(inGKE(w, regional)).GetAutopilot().GetEnabled() || len(w.Cloud.GKE.Clusters()) != 1 {
			w.T.Errorf("GKE has %v", w.Cloud.GKE.Clusters())
		}
		if status, answer := w.Call(http.MethodGet, regional+"/nodePools/web", ""); status != http.StatusNotFound {
			w.T.Errorf("Autopilot has no pools, and one is still declared: %s", answer)
		}
		w.WantNoFailedRequest()
	})
}

func TestASuccessorIsAdoptedUnderItsDeclaredName(t *testing.T) {
	balanced(t, func(w *sim.World) {
		servingWith(w, nil, blue)
		w.Await(w.Do(blue, "replace", `{}`))
		successor := inGKE(w, blue)
		wantRejected(w, http.MethodPost, successor+":adopt", `{}`, "successor of cluster blue")
		w.Await(w.Do(blue, "release", `{}`))
		if _, found := w.Call(http.MethodGet, path.Dir(blue)+":discover", ""); !strings.Contains(found, `"`+blue+`"`) {
			w.T.Errorf("discovery gives %s", found)
		}
		wantEnded(w, w.Create(blue, webCluster), codes.AlreadyExists, path.Base(successor))
		// A replica that has read nothing yet finds it too.
		w.Replicas()[0].Restart()
		wantEnded(w, w.Patch(blue, `{"labels": {"try": "again"}}`), codes.AlreadyExists, path.Base(successor))
		w.Await(w.Do(blue, "adopt", `{}`))
		w.Await(w.Do(blue, "adopt", `{}`))
		w.Await(w.Patch(blueWeb, largerMachines), w.Patch(blue, `{"deletionProtection": false}`))
		w.Await(w.Do(blue, "replace", `{"keepName": true, "allowDowntime": true}`))
		if inGKE(w, blue) != successor {
			w.T.Errorf("%s serves, want %s", inGKE(w, blue), successor)
		}
		wantOnly(w, blue)
	})
}

func TestTheNameOfAReplacedClusterIsFreeOnceThatIsDeleted(t *testing.T) {
	simulate(t, func(w *sim.World) {
		w.Await(w.Create(blue, webCluster))
		w.Await(w.Do(blue, "replace", `{}`))
		deleteNow(w, blue, "")
		w.Await(w.Create(blue, webCluster))
		if clusters := w.Cloud.GKE.Clusters(); len(clusters) != 1 || clusters[blue] == nil {
			w.T.Errorf("GKE has %v", slices.Collect(maps.Keys(clusters)))
		}
	})
}

func TestAReleasedSuccessorDoesNotStopAnAdoptedClusterFromBeingMadeAgain(t *testing.T) {
	simulate(t, func(w *sim.World) {
		w.Await(w.Create(blue, webCluster))
		w.Await(w.Do(blue, "replace", `{}`))
		w.Await(w.Do(blue, "release", `{}`))
		// It is this test that makes the second cluster.
		w.Excuse("beside")
		w.CallCloud(http.MethodPost, path.Dir(blue), `{"cluster": {"name": "blue", "initialNodeCount": 1}}`)
		time.Sleep(3 * time.Second)
		w.Await(w.Do(blue, "adopt", `{}`))
		w.Await(w.Patch(blue, `{"deletionProtection": false}`))
		injectJSON(w, `{"errors": [{"method": "CreateCluster", "count": 3, "status": 429}]}`)
		w.Await(w.Do(blue, "replace", `{"keepName": true}`))
	})
}

func TestOtherRequestsCrossASuccession(t *testing.T) {
	crossings := map[string]func(w *sim.World, successor string){
		"another spec": func(w *sim.World, successor string) {
			w.Await(w.Do(blue, "replace", `{"spec": {"description": "newer"}}`))
			if inGKE(w, blue) == successor || w.Cloud.GKE.Cluster(inGKE(w, blue)).GetDescription() != "newer" {
				w.T.Error("the first successor was kept")
			}
			wantOnly(w, blue, green)
		},
		"keepName": func(w *sim.World, _ string) {
			w.Await(w.Do(blue, "replace", `{"keepName": true}`))
			if w.Cloud.GKE.Cluster(blue).GetDescription() != "new" {
				w.T.Error("the cluster was not made again under its name")
			}
			wantOnly(w, blue, green)
		},
		"delete": func(w *sim.World, _ string) {
			deleteNow(w, blue, "")
			wantOnly(w, green)
		},
		"drain": func(w *sim.World, successor string) {
			w.Await(w.Do(blue, "drain", `{}`))
			wantScalers(w, blue, 0)
			w.Await(w.Do(blue, "undrain", `{}`))
			if inGKE(w, blue) != successor {
				w.T.Error("the successor was given up")
			}
			wantOnly(w, blue, green)
		},
		"a larger pool": func(w *sim.World, _ string) {
			w.Await(w.Patch(blueWeb, `{"nodeCount": 4}`))
			untilState(w, blue, pb.State_RUNNING)
			wantOnePool(w, blue, "e2-standard-2", 4)
		},
		"pause": func(w *sim.World, _ string) {
			w.Await(w.Do(blue, "pause", `{}`))
			w.WantNoWrites()
			w.Await(w.Do(blue, "resume", `{}`), w.Do(blue, "replace", `{}`))
			wantOnly(w, blue, green)
		},
		"the successor is deleted": func(w *sim.World, successor string) {
			w.CallCloud(http.MethodDelete, successor, "")
			untilState(w, blue, pb.State_FAILED)
			wantOnly(w, blue, green)
		},
		"the old cluster is deleted": func(w *sim.World, successor string) {
			w.CallCloud(http.MethodDelete, blue, "")
			untilState(w, blue, pb.State_RUNNING)
			if inGKE(w, blue) != successor {
				w.T.Error("the successor does not serve")
			}
			wantOnly(w, blue, green)
		},
	}
	for name, cross := range crossings {
		t.Run(name, func(t *testing.T) {
			balanced(t, func(w *sim.World) {
				servingWith(w, nil, blue, green)
				w.Do(blue, "replace", newDescription)
				successor := untilPhase(w, blue, pb.Replacement_CREATING).GetGkeCluster()
				untilScalers(w, blue, 1, 0.5)
				cross(w, successor)
				if !strings.HasSuffix(name, "is deleted") {
					w.WantNoFailedRequest()
				}
			})
		})
	}
}

func TestAPersonMovesALoadBalancersClients(t *testing.T) {
	balanced(t, func(w *sim.World) {
		servingWith(w, nil, blue)
		w.Deploy(emulator.Workload{Cluster: blue, Name: "mail", Forwarded: "Cluster"})
		replacement := w.Do(blue, "replace", `{}`)
		w.Condition(blue, "UNMANAGED_TRAFFIC")
		status := w.Cluster(blue).GetStatus()
		successor := status.GetReplacement().GetGkeCluster()
		for _, cluster := range []string{blue, successor} {
			address := kube.Get[*corev1.Service](w.Cloud.Kubernetes.Cluster(cluster), "default", "mail-lb").Status.LoadBalancer.Ingress[0].IP
			if !strings.Contains(fmt.Sprint(status.GetConditions()), address) {
				w.T.Errorf("the wait does not show %s of %s: %v", address, cluster, status.GetConditions())
			}
		}
		time.Sleep(20 * time.Second)
		wantScalers(w, blue, 0, 1)
		w.WantNoFailedRequest()
		w.Await(w.Do(blue, "replace", `{"allowDowntime": true}`), replacement)
		wantOnly(w, blue)
	})
}

func TestARollbackKeepsWhatOnlyTheSuccessorHas(t *testing.T) {
	balanced(t, func(w *sim.World) {
		servingWith(w, nil, blue)
		w.Do(blue, "replace", `{}`)
		successor := untilPhase(w, blue, pb.Replacement_DRAINING).GetGkeCluster()
		w.Await(w.Do(blue, "pause", `{}`))
		w.Deploy(emulator.Workload{Cluster: successor, Name: "db", Kind: "StatefulSet", Disk: true})
		rollback := w.Do(blue, "rollback", `{}`)
		if message := w.Condition(blue, "CONSENT_NEEDED"); !strings.Contains(message, "db") {
			w.T.Errorf("the wait does not name the volume: %s", message)
		}
		time.Sleep(10 * time.Second)
		wantScalers(w, blue, 1, 0)
		w.Await(w.Do(blue, "resume", `{"force": true}`), rollback)
		wantOnly(w, blue)
		w.WantNoFailedRequest()
	})
}

// A request with keepName is stored exactly as one from before there were successors.
func TestAReplacementThatHasBegunToDeleteFirstGoesOnThatWay(t *testing.T) {
	balanced(t, func(w *sim.World) {
		servingWith(w, nil, blue, green)
		id := w.Cloud.GKE.Cluster(blue).GetId()
		first := w.Do(blue, "replace", `{"keepName": true}`)
		untilScalers(w, blue, 0.5)
		w.Await(w.Do(blue, "replace", `{"allowVolumeLoss": true}`), first)
		if inGKE(w, blue) != blue || w.Cloud.GKE.Cluster(blue).GetId() == id || w.Cloud.Calls().ByMethod["CreateCluster"] != 3 {
			w.T.Errorf("%s serves, after %v", inGKE(w, blue), w.Cloud.Calls().ByMethod)
		}
		wantOnly(w, blue, green)
		w.WantNoFailedRequest()
	})
}

func TestABrokenSuccessorIsRemoved(t *testing.T) {
	t.Parallel()
	var cloud atomic.Pointer[emulator.Emulator]
	start := func(cluster controlplane.Cluster) (controlplane.ControlPlane, error) {
		if cluster.Name != blue {
			return nil, errors.New("no capacity")
		}
		return cloud.Load().Kubernetes.Start(cluster)
	}
	sim.Run(t, sim.Options{Emulator: emulator.Options{ControlPlanes: start}}, func(w *sim.World) {
		cloud.Store(w.Cloud)
		servingWith(w, nil, blue)
		wantEnded(w, w.Do(blue, "replace", newDescription), codes.FailedPrecondition, "no capacity")
		wantOnly(w, blue)
		wantOldClusterKept(w, blue)
		w.WantNoFailedRequest()
	})
}

func TestAClusterThatCannotBeReadIsReplacedWithBothConsents(t *testing.T) {
	balanced(t, func(w *sim.World) {
		servingWith(w, nil, blue)
		injectJSON(w, fmt.Sprintf(`{"unreachable": [%q]}`, blue))
		w.Await(w.Do(blue, "replace", `{"allowDowntime": true, "allowVolumeLoss": true}`))
		wantOnly(w, blue)
		w.WantNoFailedRequest()
	})
}
