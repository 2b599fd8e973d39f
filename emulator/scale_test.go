package emulator_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	pb "cloud.google.com/go/container/apiv1/containerpb"

	"github.com/windlass/windlass/emulator"
)

// BenchmarkListFleet lists 10,000 clusters of 3 pools in 10 projects, and their instance groups' first pages.
func BenchmarkListFleet(b *testing.B) {
	const projects, clusters = 10, 10_000
	e := emulator.New(emulator.Options{})
	defer e.Close()
	call := func(method, path, body string) string {
		answer := httptest.NewRecorder()
		if e.ServeHTTP(answer, httptest.NewRequest(method, path, strings.NewReader(body))); answer.Code != http.StatusOK {
			b.Fatal(answer.Body)
		}
		return answer.Body.String()
	}
	start := time.Now()
	for i := range clusters {
		call("POST", fmt.Sprintf("/v1/projects/p%d/locations/us-central1-a/clusters", i%projects),
			fmt.Sprintf(`{"cluster": {"name": "c%d", "nodePools": [{"name": "a"}, {"name": "b"}, {"name": "c"}]}}`, i))
	}
	for p := range projects {
		for strings.Contains(call("GET", fmt.Sprintf("/v1/projects/p%d/locations/-/operations", p), ""), "RUNNING") {
			time.Sleep(50 * time.Millisecond)
		}
	}
	creating := time.Since(start)
	if status := e.GKE.Cluster("projects/p9/locations/us-central1-a/clusters/c9999").Status; status != pb.Cluster_RUNNING {
		b.Fatalf("the last cluster is %s; each needs an open file", status)
	}
	list := func() {
		for p := range projects {
			call("GET", fmt.Sprintf("/v1/projects/p%d/locations/-/clusters", p), "")
			call("GET", fmt.Sprintf("/compute/v1/projects/p%d/aggregated/instanceGroupManagers", p), "")
		}
	}
	list() // fills the caches
	for b.Loop() {
		list()
	}
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	b.ReportMetric(creating.Seconds(), "s-to-create")
	b.ReportMetric(float64((memory.HeapAlloc+memory.StackInuse)>>20), "MiB-held")
}
