package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/e2e/sim"
	"github.com/windlass/windlass/emulator"
)

// journey is a piece of work that has to end the same way, whatever befalls it.
type journey struct {
	name string
	// clusters are declared with body, and run sim.Web, before any mishap.
	clusters []string
	body     string
	// ownFault is set if prepare adds a fault that must not be cleared.
	ownFault bool
	// noUpgrade is set if its traffic would not survive GKE's own upgrade of the nodes.
	noUpgrade bool
	prepare   func(w *sim.World)
	travel    func(w *sim.World)
	arrived   func(w *sim.World)
}

// scaledCluster has an autoscaled pool.
const scaledCluster = `{"deletionProtection": false, "nodePools": {"web": {"nodeCount": 2, "spec": {
	"config": {"machineType": "e2-standard-2"}, "autoscaling": {"enabled": true, "minNodeCount": 1, "maxNodeCount": 5}}}}}`

var journeys = []journey{
	{
		name: "create",
		travel: func(w *sim.World) {
			reach(w, insist(w, "POST", "projects/shop/locations/us-central1-a/clusters?clusterId=blue", `{}`))
			reach(w, insist(w, "POST", blue+"/nodePools?nodePoolId=web", `{"nodeCount": 3, "spec": {"config": {"machineType": "e2-standard-2"}}}`))
		},
		arrived: func(w *sim.World) { wantOnePool(w, blue, "e2-standard-2", 3) },
	},
	{
		name: "rotate", clusters: []string{blue}, body: scaledCluster,
		prepare: func(w *sim.World) {
			pool := blue + "/nodePools/" + gkePools(w, blue)[0]
			if status, answer := w.CallCloud("PUT", pool, `{"tags": {"tags": ["set-by-hand"]}}`); status != http.StatusOK {
				w.T.Fatal(answer)
			}
			time.Sleep(3 * time.Second)
		},
		travel: func(w *sim.World) {
			reach(w, insist(w, "PATCH", blueWeb, `{"spec": {"locations": ["us-central1-a", "us-central1-b"], "config": {"machineType": "e2-standard-4"}}}`))
		},
		arrived: func(w *sim.World) {
			pool := wantOnePool(w, blue, "e2-standard-4", 0)
			if scaling := pool.GetAutoscaling(); !scaling.GetEnabled() || scaling.GetMinNodeCount() != 1 || len(pool.GetConfig().GetTags()) != 1 {
				w.T.Errorf("the successor has autoscaling %v and tags %v", scaling, pool.GetConfig().GetTags())
			}
			wantFullBackends(w, 2)
		},
	},
	{
		name: "fresh nodes", clusters: []string{blue}, body: webCluster,
		travel: func(w *sim.World) {
			old := gkePools(w, blue)[0]
			reach(w, insist(w, "POST", blueWeb+":rotate", `{}`))
			if slices.Contains(gkePools(w, blue), old) {
				w.T.Errorf("%s is still there", old)
			}
			endure(w, "the rotation that repeats asked for", func() bool {
				time.Sleep(time.Second)
				pool, err := w.API.GetNodePool(w.T.Context(), &pb.GetNodePoolRequest{Name: blueWeb})
				return err == nil && !pool.GetReconciling()
			})
		},
		arrived: func(w *sim.World) { wantOnePool(w, blue, "e2-standard-2", 3) },
	},
	{
		name: "batches", clusters: []string{blue}, body: webCluster,
		travel: func(w *sim.World) {
			reach(w, insist(w, "PATCH", blueWeb, `{"maxSurge": "1", "spec": {"config": {"machineType": "e2-standard-4"}}}`))
		},
		arrived: func(w *sim.World) { wantOnePool(w, blue, "e2-standard-4", 3) },
	},
	{
		name: "lived in", noUpgrade: true, clusters: []string{blue}, body: webCluster,
		prepare: func(w *sim.World) {
			w.Deploy(
				emulator.Workload{Cluster: blue, Name: "proxy", Kind: "DaemonSet", BackendService: "proxy", AttachedBy: "gateway"},
				emulator.Workload{Cluster: blue, Name: "abrupt", BackendService: "abrupt", ShutdownDelay: "0s"},
				emulator.Workload{Cluster: blue, Name: "ingress", Forwarded: "Local"},
				emulator.Workload{Cluster: blue, Name: "db", Kind: "Database", Replicas: 2},
			)
		},
		travel:  func(w *sim.World) { reach(w, insist(w, "PATCH", blueWeb, largerMachines)) },
		arrived: func(w *sim.World) { wantOnePool(w, blue, "e2-standard-4", 3) },
	},
	{
		name: "rollback", clusters: []string{blue}, body: scaledCluster,
		travel: func(w *sim.World) {
			insist(w, "PATCH", blueWeb, `{"soak": "36000s", "spec": {"config": {"machineType": "e2-standard-4"}}}`)
			endure(w, "the soak", func() bool {
				time.Sleep(time.Second)
				pool, _ := w.API.GetNodePool(w.T.Context(), &pb.GetNodePoolRequest{Name: blueWeb})
				return pool.GetStatus().GetRotation().GetPhase() == pb.Rotation_SOAKING
			})
			reach(w, insist(w, "POST", blueWeb+":rollback", `{}`))
		},
		arrived: func(w *sim.World) {
			if scaling := wantOnePool(w, blue, "e2-standard-2", 2).GetAutoscaling(); !scaling.GetEnabled() || scaling.GetMinNodeCount() != 1 {
				w.T.Errorf("autoscaling is %v", scaling)
			}
		},
	},
	{
		name: "succession", clusters: []string{blue}, body: webCluster,
		travel: func(w *sim.World) { reach(w, insist(w, "POST", blue+":replace", `{}`)) },
		arrived: func(w *sim.World) {
			if w.Cloud.GKE.Cluster(blue) != nil {
				w.T.Error("the old cluster is still there")
			}
			wantOnePool(w, blue, "e2-standard-2", 3)
			wantOnly(w, blue)
		},
	},
	{
		name: "succession undone", clusters: []string{blue}, body: webCluster,
		travel: func(w *sim.World) {
			insist(w, "POST", blue+":replace", `{}`)
			endure(w, "the old cluster to lose traffic", func() bool {
				time.Sleep(100 * time.Millisecond)
				found := scalers(w, webBalancer, blue)
				return len(found) == 2 && found[0] < 1
			})
			reach(w, insist(w, "POST", blue+":rollback", `{}`))
		},
		arrived: func(w *sim.World) {
			if inGKE(w, blue) != blue {
				w.T.Error("the old cluster does not serve")
			}
			wantOnly(w, blue)
		},
	},
	{
		// Both are asked for at once, so that each must wait for the other to be back.
		name: "replace", clusters: []string{blue, green}, body: webCluster,
		travel: func(w *sim.World) {
			old := w.Cloud.GKE.Clusters()
			reach(w, insist(w, "POST", blue+":replace", `{"keepName": true}`), insist(w, "POST", green+":replace", `{"keepName": true}`))
			for name, cluster := range old {
				if w.Cloud.GKE.Cluster(name).GetId() == cluster.GetId() {
					w.T.Errorf("%s was not replaced", name)
				}
			}
		},
		arrived: func(w *sim.World) {
			wantOnePool(w, blue, "e2-standard-2", 3)
			wantOnePool(w, green, "e2-standard-2", 3)
			wantFullBackends(w, 2)
		},
	},
	{
		// The second is then the last that serves, and has to stay.
		name: "delete", clusters: []string{blue, green}, body: webCluster,
		travel: func(w *sim.World) {
			reach(w, insist(w, "DELETE", blue, ""))
			insist(w, "DELETE", green, "")
			endure(w, "the guard", func() bool {
				time.Sleep(time.Second)
				cluster, _ := w.API.GetCluster(w.T.Context(), &pb.GetClusterRequest{Name: green})
				return strings.Contains(fmt.Sprint(cluster.GetStatus().GetConditions()), "LAST_HEALTHY_CLUSTER")
			})
			reach(w, insist(w, "POST", green+":rollback", `{}`))
		},
		arrived: func(w *sim.World) {
			if clusters := w.Cloud.GKE.Clusters(); len(clusters) != 1 || clusters[green] == nil {
				w.T.Errorf("GKE has %d clusters", len(clusters))
			}
			wantFullBackends(w, 1)
		},
	},
	{
		// The new pods never become ready, and no budget stands in for the health gate.
		name: "unhealthy", ownFault: true, clusters: []string{blue}, body: webCluster,
		prepare: func(w *sim.World) {
			w.Deploy(emulator.Workload{Cluster: blue, Name: "cart", Replicas: 8})
			w.Inject(faultsOf(w, `{"neverReady": [{"workload": "cart", "nodeLabels": {"node.kubernetes.io/instance-type": "e2-standard-8"}}]}`))
		},
		travel: func(w *sim.World) {
			rotation := insist(w, "PATCH", blueWeb, `{"healthTimeout": "20s", "spec": {"config": {"machineType": "e2-standard-8"}}}`)
			if ended := outcome(w, rotation); !strings.Contains(ended.GetError().GetMessage(), "rolled back") {
				w.T.Errorf("the rotation ended with %v", ended.GetError())
			}
			endure(w, "the way back", func() bool {
				time.Sleep(time.Second)
				pool, err := w.API.GetNodePool(w.T.Context(), &pb.GetNodePoolRequest{Name: blueWeb})
				return err == nil && !pool.GetReconciling()
			})
		},
		arrived: func(w *sim.World) {
			wantOnePool(w, blue, "e2-standard-2", 3)
			if stats := w.Cloud.Kubernetes.Cluster(blue).Stats("default", "cart"); stats.Ready != 8 || stats.LowestReady < 6 {
				w.T.Errorf("cart: %+v", stats)
			}
		},
	},
	{
		// Someone else's cluster has the name, and someone else's pool is in a cluster of ours.
		name: "strangers", clusters: []string{blue}, body: webCluster,
		prepare: func(w *sim.World) {
			w.CallCloud("POST", "projects/shop/locations/us-east1-b/clusters", `{"cluster": {"name": "green", "initialNodeCount": 1}}`)
			w.CallCloud("POST", blue+"/nodePools", `{"nodePool": {"name": "theirs", "initialNodeCount": 1}}`)
			time.Sleep(3 * time.Second)
		},
		travel: func(w *sim.World) {
			for _, creation := range []*sim.Operation{
				insist(w, "POST", "projects/shop/locations/us-east1-b/clusters?clusterId=green", `{"deletionProtection": false, "spec": {"resourceLabels": {"a": "b"}}}`),
				insist(w, "POST", blue+"/nodePools?nodePoolId=theirs", `{"nodeCount": 2}`),
			} {
				if outcome(w, creation).GetError() == nil {
					w.T.Error("a stranger was taken over")
				}
			}
			reach(w, insist(w, "DELETE", green, ""), insist(w, "DELETE", blue+"/nodePools/theirs", ""))
		},
		arrived: func(w *sim.World) {
			if w.Cloud.GKE.Cluster(green) == nil || len(w.Cloud.GKE.Instances(blue+"/nodePools/theirs")) != 1 {
				w.T.Error("a stranger was deleted or resized")
			}
		},
	},
}

// make runs the journey, in a world with no replica. trouble starts the mishaps, and returns what ends them.
func (j journey) make(w *sim.World, trouble func() (end func())) {
	// With no workers running yet, the UIDs are drawn in the same order each time.
	var creations []*sim.Operation
	for _, cluster := range j.clusters {
		creations = append(creations, w.Create(cluster, j.body))
	}
	w.StartReplica()
	w.Await(creations...)
	for _, cluster := range j.clusters {
		w.Deploy(sim.Web(cluster))
	}
	if j.prepare != nil {
		j.prepare(w)
	}
	func() {
		defer trouble()()
		j.travel(w)
	}()
	j.arrived(w)
	if len(j.clusters) > 0 {
		w.WantNoFailedRequest()
	}
}

// endure repeats an attempt, which must take time, for as long as hundreds of mishaps may need.
func endure(w *sim.World, what string, attempt func() (done bool)) {
	w.T.Helper()
	for began := time.Now(); !attempt(); {
		if time.Since(began) > time.Hour || w.T.Failed() {
			w.T.Fatalf("gave up on %s after %s", what, time.Since(began))
		}
	}
}

// insist makes a write as a careful client does: again, with the same request ID, while the service is unavailable.
func insist(w *sim.World, method, name, body string) *sim.Operation {
	w.T.Helper()
	separator := "?"
	if strings.Contains(name, "?") {
		separator = "&"
	}
	name, operation := fmt.Sprintf("%s%srequestId=%s", name, separator, rand.Text()), &sim.Operation{}
	endure(w, method+" "+name, func() bool {
		status, answer := w.Call(method, name, body)
		if status == http.StatusServiceUnavailable {
			time.Sleep(time.Second)
			return false
		}
		if status != http.StatusOK || protojson.Unmarshal([]byte(answer), operation) != nil {
			w.T.Fatalf("%s %s: %d %s", method, name, status, answer)
		}
		return true
	})
	return operation
}

// outcome waits for an operation to end, through any outage.
func outcome(w *sim.World, operation *sim.Operation) *sim.Operation {
	w.T.Helper()
	defer func() {
		if !operation.GetDone() {
			w.T.Log(protojson.Format(operation.GetMetadata()))
		}
	}()
	endure(w, "an operation", func() bool {
		latest, err := w.API.WaitOperation(w.T.Context(), &longrunningpb.WaitOperationRequest{Name: operation.GetName(), Timeout: durationpb.New(time.Minute)})
		if err != nil {
			time.Sleep(time.Second)
			return false
		}
		operation = latest
		return operation.GetDone()
	})
	return operation
}

func reach(w *sim.World, operations ...*sim.Operation) {
	w.T.Helper()
	for _, operation := range operations {
		if failure := outcome(w, operation).GetError(); failure != nil {
			w.T.Fatalf("the operation failed: %v", failure)
		}
	}
}

// wantOnePool checks a cluster's only pool, and its nodes unless that is 0.
func wantOnePool(w *sim.World, cluster, machineType string, nodes int) *containerpb.NodePool {
	w.T.Helper()
	serving := inGKE(w, cluster)
	pools := w.Cloud.GKE.Cluster(serving).GetNodePools()
	if len(pools) != 1 {
		w.T.Fatalf("%s has the pools %v", cluster, gkePools(w, serving))
	}
	if state := w.Cluster(cluster).GetStatus().GetState(); state == pb.State_REPLACING {
		w.T.Errorf("%s is still %s", cluster, state)
	}
	if found := len(w.Cloud.GKE.Instances(serving)); pools[0].GetConfig().GetMachineType() != machineType || nodes > 0 && found != nodes {
		w.T.Errorf("%s has %d nodes of type %s", cluster, found, pools[0].GetConfig().GetMachineType())
	}
	return pools[0]
}

func wantFullBackends(w *sim.World, count int) {
	w.T.Helper()
	backends := w.Cloud.Compute.BackendService("projects/shop/global/backendServices/web").GetBackends()
	for _, backend := range backends {
		if backend.CapacityScaler != nil && backend.GetCapacityScaler() != 1 {
			w.T.Errorf("a backend is left at %v", backend)
		}
	}
	if len(backends) != count {
		w.T.Errorf("the backends are %v", backends)
	}
}
