package bench

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"k8s.io/apimachinery/pkg/util/intstr"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/emulator"
)

func TestTenThousand(t *testing.T) {
	report := targets(t)
	small := fleet{prefix: "scale", projects: 1, clusters: 100, pools: 3, nodes: 1}
	large := fleet{prefix: "scale", projects: 100, clusters: 10_000, pools: 3, nodes: 1}
	var few map[string]time.Duration
	t.Run("100", func(t *testing.T) {
		w := newRig(t, startCloud(t, emulator.Options{})).start()
		small.create(w)
		few = timeReads(w, small)
	})

	r := newRig(t, startCloud(t, emulator.Options{OperationTime: floor}))
	w, manifest := r.start(), large.manifest(t)
	made := r.measure("windlass", func() { w.client("apply", "-f", manifest, "--wait") })
	t.Log(made.byMethod)
	report.note("create 10,000 clusters of 3 pools: `windlass apply --wait` and the server", made.String())
	w.stop()

	before := r.rowVersions()
	w, checked := large.checkForDrift(r)
	t.Log(checked.byMethod)
	rewritten := 0
	for name, version := range r.rowVersions() {
		if before[name] != version {
			rewritten++
		}
	}
	report.judge("check them for drift, from the server's start", checked.String(), "30 s, 1 GiB", checked.time <= 30*time.Second && checked.memory <= 1<<30)
	report.judge("rows that the check rewrote", fmt.Sprintf("%d of %d", rewritten, len(before)), "none", rewritten == 0)

	many := timeReads(w, large)
	for _, read := range []string{"get a cluster", "list 50", "list 50 by label"} {
		measured := fmt.Sprintf("%s; %s at 100 clusters", brief(many[read]), brief(few[read]))
		report.judge(read, measured, "within 2 times", many[read] <= 2*few[read])
	}
	report.note("`windlass get clusters`", brief(timed(func() { w.client("get", "clusters") })))
	report.note("`windlass plan`, unchanged", brief(timed(func() { w.client("plan", "-f", manifest, "--detailed-exitcode") })))
	report.note("`windlass apply`, unchanged", brief(timed(func() { w.client("apply", "-f", manifest) })))
}

// TestCheckWithBackends is the dearer kind of check, which connects to each cluster.
func TestCheckWithBackends(t *testing.T) {
	report := section(t, "work", "measured")
	r, f := newRig(t, startCloud(t, emulator.Options{})), twoHundred("serving")
	w := r.start("--resync", "2s")
	f.create(w)
	for i := range f.clusters {
		check(t, r.Deploy(emulator.Workload{Cluster: f.cluster(i), Name: "web", BackendService: fmt.Sprint("web-", i), Ports: []int32{80}}))
	}
	for i := range f.clusters {
		w.until("its backends", func() bool {
			cluster, err := w.api.GetCluster(t.Context(), &pb.GetClusterRequest{Name: f.cluster(i)})
			check(t, err)
			return len(cluster.GetStatus().GetBackends()) > 0
		})
	}
	w.stop()
	_, checked := f.checkForDrift(r)
	t.Log(checked.byMethod)
	report.add("check 200 clusters, each behind a backend service of its own", checked.String())
}

// rowVersions gives the transaction that last wrote each cluster and pool.
func (r *rig) rowVersions() map[string]string {
	connection, err := pgx.Connect(r.t.Context(), r.databaseURL)
	check(r.t, err)
	defer func() { _ = connection.Close(r.t.Context()) }()
	var versions map[string]string
	check(r.t, connection.QueryRow(r.t.Context(), `SELECT json_object_agg(name, version)
		FROM (SELECT name, xmin::text AS version FROM clusters UNION ALL SELECT name, xmin::text FROM pools) AS stored`).Scan(&versions))
	return versions
}

func timeReads(w *replica, f fleet) map[string]time.Duration {
	// Each read is of another cluster or page.
	list := func(selector string) func() {
		request := &pb.ListClustersRequest{Parent: "projects/-/locations/-", PageSize: 50, LabelSelector: selector}
		return func() {
			page, err := w.api.ListClusters(w.t.Context(), request)
			check(w.t, err)
			request.PageToken = page.GetNextPageToken()
		}
	}
	next := 0
	return map[string]time.Duration{
		"list 50": median(list("")), "list 50 by label": median(list("fleet=" + f.prefix)),
		"get a cluster": median(func() {
			next = (next + 1) % f.clusters
			_, err := w.api.GetCluster(w.t.Context(), &pb.GetClusterRequest{Name: f.cluster(next)})
			check(w.t, err)
		}),
	}
}

func TestRotation(t *testing.T) {
	t.Run("successors-first", func(t *testing.T) { timeRotations(t, nil) })
	t.Run("evicting-first", func(t *testing.T) { timeRotations(t, map[string]string{"windlass/successor-first": "false"}) })
}

func timeRotations(t *testing.T, podAnnotations map[string]string) {
	report := targets(t)
	var costs []cost
	for _, nodes := range []int{100, 1000} {
		t.Run(fmt.Sprint(nodes), func(t *testing.T) {
			// The cloud is quick, so that its fixed waits do not flatter the ratio.
			r := newRig(t, startCloud(t, emulator.Options{OperationTime: 50 * time.Millisecond, PodStartTime: 50 * time.Millisecond}))
			w, f := r.start("--soak", "0"), fleet{prefix: "rotation", projects: 1, clusters: 1, pools: 1, nodes: nodes}
			f.create(w)
			const replicas = 200
			workloads := 20 * nodes / replicas
			for i := range workloads {
				check(t, r.Deploy(emulator.Workload{
					Cluster: f.cluster(0), Name: fmt.Sprint("w", i), Replicas: replicas, MaxUnavailable: new(intstr.FromString("10%")), ShutdownDelay: "50ms",
					Annotations: podAnnotations,
				}))
			}
			for i := range workloads {
				w.until("ready pods", func() bool {
					return r.Kubernetes.Cluster(f.cluster(0)).Stats("default", fmt.Sprint("w", i)).Ready == replicas
				})
			}
			spent := r.measure("windlass", func() { w.await(w.write(http.MethodPost, f.pool(0)+":rotate", "{}")) })
			t.Log(spent.byMethod, w.metric("windlass_passes_total{"), "passes")
			// Released pods that go in a wave are deleted, and so not counted.
			if evictions := r.Traffic().Evictions; evictions > int64(20*nodes) {
				t.Fatalf("there were %d evictions of %d pods", evictions, 20*nodes)
			}
			report.note(fmt.Sprintf("rotate %d nodes and %d pods", nodes, 20*nodes), spent.String())
			preview := timed(func() { w.write(http.MethodPost, f.pool(0)+":rotate", `{"validateOnly": true}`) })
			report.note("preview that", brief(preview))
			costs = append(costs, spent)
		})
	}
	if len(costs) == 2 {
		slower, larger := ratio(costs[1].time, costs[0].time), ratio(costs[1].memory, costs[0].memory)
		report.judge("time, at 10 times the size", times(slower), "12 or less", slower <= 12)
		report.judge("memory, at 10 times the size", times(larger), "12 or less", larger <= 12)
	}
}
