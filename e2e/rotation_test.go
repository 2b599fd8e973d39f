package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/e2e/sim"
	"github.com/windlass/windlass/emulator"
	"github.com/windlass/windlass/emulator/kube"
)

const (
	threeNodes = `{"nodeCount": 3, "spec": {"config": {"machineType": "e2-standard-2"}}}`
	// autoscaledPool starts with three nodes too.
	autoscaledPool = `{"nodeCount": 3, "spec": {"config": {"machineType": "e2-standard-2"}, "autoscaling": {"enabled": true, "minNodeCount": 1, "maxNodeCount": 20}}}`
	// largerDisks is a change that needs a rotation, and leaves a node's capacity as it is.
	largerDisks = `{"spec": {"config": {"diskSizeGb": 200}}}`
)

// rotationWorld is a world whose cluster blue has a pool web.
type rotationWorld struct {
	*sim.World
	// origin is the GKE pool that web began as.
	origin string

	mu sync.Mutex
	// mostNodes is the most that blue has had at any write, and so just before any was deleted.
	mostNodes int
}

// withPool runs a test beside the others, in a world where web is declared as pool.
func withPool(t *testing.T, pool string, test func(r *rotationWorld)) {
	t.Helper()
	t.Parallel()
	var started atomic.Pointer[rotationWorld]
	observe := func(emulator.Call) {
		if r := started.Load(); r != nil {
			nodes := len(r.Cloud.GKE.Instances(blue))
			r.mu.Lock()
			defer r.mu.Unlock()
			r.mostNodes = max(r.mostNodes, nodes)
		}
	}
	sim.Run(t, sim.Options{Emulator: emulator.Options{Observe: observe}}, func(w *sim.World) {
		w.Await(w.Create(blue, `{"deletionProtection": false, "nodePools": {"web": `+pool+`}}`))
		r := &rotationWorld{World: w, origin: w.Pool(blueWeb).GetStatus().GetGkeNodePool()}
		started.Store(r)
		test(r)
	})
}

func podCount(n int32) *intstr.IntOrString { return new(intstr.FromInt32(n)) }

// run deploys workloads in blue.
func (r *rotationWorld) run(workloads ...emulator.Workload) {
	r.T.Helper()
	for i := range workloads {
		workloads[i].Cluster = blue
	}
	r.Deploy(workloads...)
}

func (r *rotationWorld) kube() *kube.Cluster { return r.Cloud.Kubernetes.Cluster(blue) }

func (r *rotationWorld) nodes() []*corev1.Node { return kube.List[*corev1.Node](r.kube(), "") }

func (r *rotationWorld) stats(workload string) kube.Stats { return r.kube().Stats("default", workload) }

func (r *rotationWorld) progress() *pb.Rotation { return r.Pool(blueWeb).GetStatus().GetRotation() }

func (r *rotationWorld) evictions() int64 { return r.Cloud.Traffic().Evictions }

// gkeName is the full name of one of blue's pools in GKE.
func (r *rotationWorld) gkeName(pool string) string { return blue + "/nodePools/" + pool }

// afterEvictions waits until the drain has evicted that many pods.
func (r *rotationWorld) afterEvictions(n int64) {
	r.T.Helper()
	r.Until(fmt.Sprint(n, " evictions"), func() bool { return r.evictions() >= n })
}

// holdsStill checks that no pod is evicted and nothing is written to GKE for a while.
func (r *rotationWorld) holdsStill() {
	r.T.Helper()
	evictions, writes := r.evictions(), r.Cloud.Calls().Writes
	time.Sleep(8 * time.Second)
	if now := r.evictions(); now != evictions || r.Cloud.Calls().Writes != writes {
		r.T.Errorf("%d evictions and %d cloud writes were made while held", now-evictions, r.Cloud.Calls().Writes-writes)
	}
}

// breakPods keeps a workload's pods from working on machines of one type.
func (r *rotationWorld) breakPods(machineType string, fault kube.PodFault) {
	r.T.Helper()
	fault.NodeLabels = map[string]string{corev1.LabelInstanceTypeStable: machineType}
	r.Inject(emulator.Faults{KubernetesFaults: emulator.KubernetesFaults{NeverReady: []kube.PodFault{fault}}})
}

func (r *rotationWorld) autoscale(pool string, perZone int32) {
	r.T.Helper()
	r.emulatorCall("faults", fmt.Sprintf(`{"autoscale": [{"nodePool": %q, "nodeCount": %d}]}`, r.gkeName(pool), perZone))
}

func (r *rotationWorld) emulatorCall(route, body string) {
	r.T.Helper()
	r.send(http.MethodPost, r.CloudURL+"/emulator/"+route, body)
}

// send makes a call on the cloud as someone other than Windlass, and outwaits its operation.
func (r *rotationWorld) send(method, url, body string) {
	r.T.Helper()
	request, err := http.NewRequestWithContext(r.T.Context(), method, url, strings.NewReader(body))
	r.must(err)
	response, err := r.HTTP.Do(request)
	r.must(err)
	r.must(response.Body.Close())
	if response.StatusCode/100 != 2 {
		r.T.Fatalf("%s %s: %s", method, url, response.Status)
	}
	if strings.HasPrefix(url, r.CloudURL+"/v1/") {
		time.Sleep(3 * time.Second)
	}
}

func (r *rotationWorld) must(err error) {
	r.T.Helper()
	if err != nil {
		r.T.Fatal(err)
	}
}

func (r *rotationWorld) wantWords(message string, words ...string) {
	r.T.Helper()
	for _, word := range words {
		if !strings.Contains(message, word) {
			r.T.Errorf("%q lacks %q", message, word)
		}
	}
}

// wantAborted checks that an operation was overtaken.
func (r *rotationWorld) wantAborted(operation *sim.Operation, words ...string) {
	r.T.Helper()
	failure := r.End(operation).GetError()
	if failure == nil {
		r.T.Fatal("the operation succeeded")
	}
	r.wantWords(failure.GetMessage(), words...)
}

// settled waits for web to come to rest, checks that nothing of a move is left, and returns its one GKE pool.
func (r *rotationWorld) settled(nodes int) *containerpb.NodePool {
	r.T.Helper()
	r.Until("the pool to settle", func() bool { return !r.Pool(blueWeb).GetReconciling() })
	status := r.Pool(blueWeb).GetStatus()
	pools := slices.DeleteFunc(r.Cloud.GKE.Cluster(blue).GetNodePools(), func(pool *containerpb.NodePool) bool { return !strings.HasPrefix(pool.GetName(), "web") })
	if len(pools) != 1 || pools[0].GetName() != status.GetGkeNodePool() || status.GetState() != pb.State_RUNNING || status.GetRotation() != nil {
		r.T.Fatalf("GKE has %v; the pool is %s on %s, with %v and %v", gkePools(r.World, blue), status.GetState(), status.GetGkeNodePool(), status.GetRotation(), status.GetConditions())
	}
	if found := len(r.Cloud.GKE.Instances(r.gkeName(pools[0].GetName()))); found != nodes {
		r.T.Errorf("the pool has %d nodes, not %d", found, nodes)
	}
	for _, node := range r.nodes() {
		if node.Annotations["windlass/cordoned"] != "" {
			r.T.Errorf("node %s is still cordoned", node.Name)
		}
	}
	return pools[0]
}

// rotated is settled, on a GKE pool that is not the first.
func (r *rotationWorld) rotated(nodes int) *containerpb.NodePool {
	r.T.Helper()
	pool := r.settled(nodes)
	if pool.GetName() == r.origin {
		r.T.Errorf("the pool is still %s", r.origin)
	}
	return pool
}

// restored is settled, on the first GKE pool and with the first machine type declared.
func (r *rotationWorld) restored(nodes int) *containerpb.NodePool {
	r.T.Helper()
	pool := r.settled(nodes)
	if declared := r.Pool(blueWeb).GetSpec().GetConfig().GetMachineType(); pool.GetName() != r.origin || declared != "e2-standard-2" {
		r.T.Errorf("the pool is %s, not %s, and is declared as %s", pool.GetName(), r.origin, declared)
	}
	return pool
}

func (r *rotationWorld) wantAtMostNodes(limit int) {
	r.T.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.mostNodes > limit {
		r.T.Errorf("the cluster had %d nodes, above the promised %d", r.mostNodes, limit)
	}
}

// wantMoved checks a workload's evictions, and the fewest pods that it had Ready.
func (r *rotationWorld) wantMoved(workload string, evictions int, lowestReady int32) {
	r.T.Helper()
	if stats := r.stats(workload); stats.Evictions != evictions || stats.LowestReady != lowestReady || !stats.WasFullyReady {
		r.T.Errorf("%s: %+v; want %d evictions and at the lowest %d Ready", workload, stats, evictions, lowestReady)
	}
}

// events returns those of web, oldest first.
func (r *rotationWorld) events() []*pb.Event {
	r.T.Helper()
	page, err := r.API.ListEvents(r.T.Context(), &pb.ListEventsRequest{Name: blueWeb, PageSize: 1000})
	r.must(err)
	return slices.SortedFunc(slices.Values(page.GetEvents()), func(a, b *pb.Event) int { return int(a.GetId() - b.GetId()) })
}

// said returns the messages of web's events with a reason.
func (r *rotationWorld) said(reason string) string {
	r.T.Helper()
	var messages []string
	for _, event := range r.events() {
		if event.GetReason() == reason {
			messages = append(messages, event.GetMessage())
		}
	}
	return strings.Join(messages, "\n")
}

// previewed returns the messages of a change's preview with a reason.
func (r *rotationWorld) previewed(change, reason string) string {
	r.T.Helper()
	var messages []string
	for _, condition := range r.Plan(r.Patch(blueWeb+"?validateOnly=true", change)).GetConditions() {
		if condition.GetReason() == reason {
			messages = append(messages, condition.GetMessage())
		}
	}
	return strings.Join(messages, "\n")
}
