package e2e

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/e2e/sim"
	"github.com/windlass/windlass/workers"
)

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// behindProxy has answer see each of the workers' requests first. With no response, the request goes on.
func behindProxy(answer func(*http.Request) *http.Response) sim.Options {
	return sim.Options{Workers: func(_ *sim.World, config *workers.Config) {
		config.Intercept = func(next http.RoundTripper) http.RoundTripper {
			return roundTripFunc(func(request *http.Request) (*http.Response, error) {
				if response := answer(request); response != nil {
					return response, nil
				}
				return next.RoundTrip(request)
			})
		}
	}}
}

func TestCloudFaultsAreNamedAndWaitedOut(t *testing.T) {
	for name, fault := range map[string]struct{ faults, reason string }{
		"rate limit":   {`{"errors": [{"method": "CreateNodePool", "status": 429}]}`, "RATE_LIMITED"},
		"server error": {`{"errors": [{"method": "CreateNodePool", "status": 500}]}`, "CLOUD_UNAVAILABLE"},
		"denied":       {`{"errors": [{"method": "CreateNodePool", "status": 403}]}`, "PERMISSION_DENIED"},
		"unreadable":   {`{"errors": [{"service": "gke", "status": 429}]}`, "RATE_LIMITED"},
		"busy":         {`{"busy": [{"target": "` + blue + `", "seconds": 40}]}`, "OPERATION_RUNNING"},
		"upgrade":      {`{"autoUpgrade": [{"cluster": "` + blue + `"}], "expireOperations": true}`, "OPERATION_RUNNING"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *sim.World) {
				w.Await(w.Create(blue, webCluster))
				w.Inject(faultsOf(w, fault.faults))
				before, creation := w.Cloud.Calls(), w.Create(blue+"/nodePools/spare", `{}`)
				w.Condition(blue+"/nodePools/spare", fault.reason)
				time.Sleep(30 * time.Second)
				if after := w.Cloud.Calls(); after.Writes-before.Writes > 10 || name == "unreadable" && after.Reads-before.Reads > 15 {
					w.T.Errorf("no backing off: %v", after.ByMethod)
				}
				w.Cloud.ClearFaults()
				w.Await(creation)
			})
		})
	}
}

func TestAFailedReadIsNeverTakenForGone(t *testing.T) {
	const elsewhere = `"missingZones": ["us-central1-a"], `
	for name, faults := range map[string]string{
		"denied":                `{"errors": [{"service": "gke", "status": 403}]}`,
		"failed list":           `{"errors": [{"method": "ListClusters"}, {"method": "GetCluster"}]}`,
		"partial list":          `{` + elsewhere + `"errors": [{"method": "GetCluster"}]}`,
		"no such project":       `{"errors": [{"service": "gke", "status": 404, "message": "Project shop is not found."}]}`,
		"a 404 about something": `{` + elsewhere + `"errors": [{"method": "GetCluster", "status": 404}]}`,
		"a proxy's 404":         `{` + elsewhere + `"errors": []}`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var lost atomic.Bool
			sim.Run(t, behindProxy(func(request *http.Request) *http.Response {
				if !lost.Load() || request.URL.Path != "/v1/"+blue {
					return nil
				}
				return &http.Response{StatusCode: http.StatusNotFound, Body: io.NopCloser(strings.NewReader("<p>No " + request.URL.Path))}
			}), func(w *sim.World) {
				w.Await(w.Create(blue, webCluster))
				w.Inject(faultsOf(w, faults))
				lost.Store(name == "a proxy's 404")
				w.WantNoWrites()
				if status := w.Cluster(blue).GetStatus(); status.GetState() != pb.State_RUNNING || len(status.GetConditions()) != 1 {
					w.T.Errorf("it is %s, with %v", status.GetState(), status.GetConditions())
				}
				deletion := w.Write(http.MethodDelete, blue, "")
				w.WantNoWrites()
				w.Cluster(blue)

				w.Cloud.ClearFaults()
				lost.Store(false)
				if w.Await(deletion); w.Cloud.GKE.Cluster(blue) != nil {
					w.T.Error("the cluster was forgotten, not deleted")
				}
			})
		})
	}
}

func TestWhatHangsDelaysNothingElse(t *testing.T) {
	t.Parallel()
	var hanging atomic.Bool
	sim.Run(t, behindProxy(func(request *http.Request) *http.Response {
		if hanging.Load() && (strings.Contains(request.URL.Path, "/projects/slow-") || strings.Contains(request.URL.Path, "/clusters/green")) {
			<-request.Context().Done()
		}
		return nil
	}), func(w *sim.World) {
		serving(w, blue)
		rotate := func() time.Duration {
			began := time.Now()
			w.Await(w.Do(blueWeb, "rotate", `{}`))
			return time.Since(began)
		}
		alone := rotate()
		w.Await(w.Create(green, webCluster))

		hanging.Store(true)
		w.Inject(faultsOf(w, `{"missingZones": ["us-east1-b"]}`))
		w.Patch(green, `{"spec": {"resourceLabels": {"a": "b"}}}`)
		for _, project := range "abcdef" {
			w.Create("projects/slow-"+string(project)+"/locations/us-east1-b/clusters/c", webCluster)
		}
		if beside := rotate(); beside > alone+2*time.Second {
			w.T.Errorf("a rotation took %s, and %s alone", beside, alone)
		}
		hanging.Store(false)
		w.Cloud.ClearFaults()
		time.Sleep(time.Minute)
	})
}

func TestAClusterInALocationThatDoesNotExistFailsAndIsDeleted(t *testing.T) {
	simulate(t, func(w *sim.World) {
		// One cluster is read by name, and GKE refuses that. Several are read by a list, and their creation is refused.
		for _, names := range [][]string{{"a"}, {"b", "c", "d"}} {
			var creations []*sim.Operation
			for _, name := range names {
				creations = append(creations, w.Create("projects/shop/locations/mars/clusters/"+name, webCluster))
			}
			for i, name := range names {
				cluster := "projects/shop/locations/mars/clusters/" + name
				wantEnded(w, creations[i], codes.InvalidArgument, "mars")
				untilState(w, cluster, pb.State_FAILED)
				w.Await(w.Write(http.MethodDelete, cluster, ""))
			}
		}
	})
}

func TestAClusterWhoseCreationIsDeniedIsDeletedUnread(t *testing.T) {
	simulate(t, func(w *sim.World) {
		injectJSON(w, `{"errors": [{"method": "CreateCluster", "status": 403}]}`)
		w.AtEachPoint(func(sim.Point) error {
			if w.Cloud.Calls().ByMethod["CreateCluster"] > 0 {
				w.AtEachPoint(nil)
				injectJSON(w, `{"errors": [{"service": "gke", "status": 403}]}`)
			}
			return nil
		})
		creation := w.Create(blue, webCluster)
		w.Condition(blue, "PERMISSION_DENIED")
		w.Await(w.Write(http.MethodDelete, blue, ""))
		wantEnded(w, creation, codes.Aborted, "deleted")
	})
}
