package compute_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	gce "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/google/uuid"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"

	"github.com/windlass/windlass/emulator/compute"
)

const web = "projects/p/global/backendServices/web"

// direct hands requests straight to a handler, so that clients work in virtual time.
type direct struct{ http.Handler }

func (d direct) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body == nil {
		r.Body = http.NoBody
	}
	recorder := httptest.NewRecorder()
	d.ServeHTTP(recorder, r)
	return recorder.Result(), nil
}

func clientOptions(api *compute.API) []option.ClientOption {
	return []option.ClientOption{option.WithEndpoint("http://127.0.0.1"), option.WithHTTPClient(&http.Client{Transport: direct{api}})}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantRefusal(t *testing.T, err error, code int, reason, words string) {
	t.Helper()
	e, ok := errors.AsType[*googleapi.Error](err)
	if !ok || e.Code != code || e.Errors[0].Reason != reason || !strings.Contains(e.Message, words) {
		t.Errorf("got %v, want %d %s with %q", err, code, reason, words)
	}
}

func inBubble(t *testing.T, test func(*testing.T, *compute.API)) {
	synctest.Test(t, func(t *testing.T) {
		api := compute.New(compute.Options{OperationTime: time.Second})
		defer api.Close()
		check(t, api.EnsureBackendService(web, "HTTP"))
		test(t, api)
	})
}

func newBackend(api *compute.API, zone, name string, scaler float32) *computepb.Backend {
	path := compute.GroupPath("p", zone, name)
	must(api.EnsureGroup(path, "{}"))
	return &computepb.Backend{Group: new(compute.Link(path)), BalancingMode: new("RATE"), MaxRatePerEndpoint: new(float32(100)), CapacityScaler: &scaler}
}

func TestPatchKeepsToFingerprintsAndOneChangeAtATime(t *testing.T) {
	inBubble(t, func(t *testing.T, api *compute.API) {
		client := must(gce.NewBackendServicesRESTClient(t.Context(), clientOptions(api)...))
		get := &computepb.GetBackendServiceRequest{Project: "p", BackendService: "web"}
		omitted := newBackend(api, "us-east1-b", "a", 0)
		omitted.CapacityScaler = nil
		patch := &computepb.PatchBackendServiceRequest{Project: "p", BackendService: "web", RequestId: new(uuid.NewString()),
			BackendServiceResource: &computepb.BackendService{
				Fingerprint: must(client.Get(t.Context(), get)).Fingerprint,
				Backends:    []*computepb.Backend{omitted, newBackend(api, "us-east1-c", "a", 0)},
			}}
		op := must(client.Patch(t.Context(), patch))
		if again := must(client.Patch(t.Context(), patch)); again.Name() != op.Name() || op.Done() {
			t.Errorf("a repeated request gave %s, want the running %s", again.Name(), op.Name())
		}
		patch.RequestId = nil
		_, err := client.Patch(t.Context(), patch)
		wantRefusal(t, err, 400, "resourceNotReady", "is not ready")
		check(t, op.Wait(t.Context()))
		_, err = client.Patch(t.Context(), patch)
		wantRefusal(t, err, 412, "conditionNotMet", "Invalid fingerprint.")
		_, err = client.Update(t.Context(), &computepb.UpdateBackendServiceRequest{Project: "p", BackendService: "web", BackendServiceResource: &computepb.BackendService{}})
		wantRefusal(t, err, 400, "required", "resource.fingerprint")

		got := must(client.Get(t.Context(), get))
		if b := got.GetBackends(); len(b) != 2 || b[0].GetCapacityScaler() != 1 || b[1].CapacityScaler == nil || b[1].GetCapacityScaler() != 0 || len(got.HealthChecks) != 1 {
			t.Errorf("after the patch: %v", got)
		}
	})
}

func TestBadBackendsAreRefused(t *testing.T) {
	inBubble(t, func(t *testing.T, api *compute.API) {
		client := must(gce.NewRegionBackendServicesRESTClient(t.Context(), clientOptions(api)...))
		check(t, api.EnsureBackendService(compute.BackendServicePath("p", "us-east1", "web"), "HTTP"))
		backend := func(name string, scaler float32) *computepb.Backend {
			return newBackend(api, "us-east1-b", name, scaler)
		}
		var many []*computepb.Backend
		for i := range 51 {
			many = append(many, backend(fmt.Sprint("n", i), 1))
		}
		for words, backends := range map[string][]*computepb.Backend{
			"only backend":   {backend("a", 0)},
			"valid capacity": {backend("a", 0), backend("b", 0)},
			"from 0.1":       {backend("a", 0.05)},
			"Duplicate":      {backend("a", 1), backend("a", 1)},
			"same region":    {newBackend(api, "us-west1-a", "a", 1)},
			"malformed":      {{Group: new("a")}},
			"at most 50":     many,
		} {
			_, err := client.Patch(t.Context(), &computepb.PatchRegionBackendServiceRequest{Project: "p", Region: "us-east1",
				BackendService: "web", BackendServiceResource: &computepb.BackendService{Backends: backends}})
			wantRefusal(t, err, 400, "invalid", words)
		}
	})
}

func TestGroupsAreListedCheckedAndProtected(t *testing.T) {
	inBubble(t, func(t *testing.T, api *compute.API) {
		groups := must(gce.NewNetworkEndpointGroupsRESTClient(t.Context(), clientOptions(api)...))
		services := must(gce.NewBackendServicesRESTClient(t.Context(), clientOptions(api)...))
		used, unused := newBackend(api, "us-east1-b", "a", 1), newBackend(api, "us-east1-c", "a", 1)
		serve(api, used, 2)
		check(t, api.AttachBackends(web, []*computepb.Backend{used}))
		health := func(b *computepb.Backend) (*computepb.BackendServiceGroupHealth, error) {
			return services.GetHealth(t.Context(), &computepb.GetHealthBackendServiceRequest{Project: "p", BackendService: "web",
				ResourceGroupReferenceResource: &computepb.ResourceGroupReference{Group: b.Group}})
		}
		for _, want := range []string{"", "HEALTHY"} {
			if got := must(health(used)).GetHealthStatus(); len(got) != 2 || got[0].GetHealthState() != want {
				t.Errorf("health is %v, want two of %q", got, want)
			}
			time.Sleep(time.Second)
		}
		_, err := health(unused)
		wantRefusal(t, err, 400, "invalid", "not a backend")

		sizes := map[string]int32{}
		for pair, err := range groups.AggregatedList(t.Context(), &computepb.AggregatedListNetworkEndpointGroupsRequest{
			Project: "p", MaxResults: new(uint32(1)), Filter: new(`name = "a"`)}).All() {
			check(t, err)
			sizes[pair.Key] = pair.Value.GetNetworkEndpointGroups()[0].GetSize()
		}
		if len(sizes) != 2 || sizes["zones/us-east1-b"] != 2 {
			t.Errorf("sizes are %v", sizes)
		}
		first := must(groups.ListNetworkEndpoints(t.Context(), &computepb.ListNetworkEndpointsNetworkEndpointGroupsRequest{
			Project: "p", Zone: "us-east1-b", NetworkEndpointGroup: "a"}).Next())
		if first.GetNetworkEndpoint().GetIpAddress() != "10.0.0.0" {
			t.Errorf("first endpoint is %v", first)
		}

		request := &computepb.DeleteNetworkEndpointGroupRequest{Project: "p", Zone: "us-east1-b", NetworkEndpointGroup: "a"}
		_, err = groups.Delete(t.Context(), request)
		wantRefusal(t, err, 400, "resourceInUseByAnotherResource", web)
		request.Zone = "us-east1-c"
		check(t, must(groups.Delete(t.Context(), request)).Wait(t.Context()))
		if left := api.Groups("p"); len(left) != 1 {
			t.Errorf("groups left: %v", left)
		}
	})
}
