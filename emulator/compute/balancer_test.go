package compute_test

import (
	"fmt"
	"testing"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/windlass/windlass/emulator/compute"
)

func serve(api *compute.API, backend *computepb.Backend, count int) (endpoints []*compute.Endpoint) {
	for i := range count {
		e := api.AddEndpoint(compute.Path(backend.GetGroup()), compute.EndpointSpec{IP: fmt.Sprint("10.0.0.", i), Port: 80})
		e.SetServing(true)
		endpoints = append(endpoints, e)
	}
	return endpoints
}

// twoClusters is a backend service under load, with eight endpoints in each of two NEGs.
type twoClusters struct {
	*compute.API
	t    *testing.T
	a, b []*compute.Endpoint
}

func (c twoClusters) edit(change func(*computepb.BackendService)) {
	service := c.BackendService(web)
	change(service)
	check(c.t, c.UpdateBackendService(service))
	time.Sleep(c.OperationTime() + time.Millisecond)
}

func (c twoClusters) drainA() {
	c.edit(func(s *computepb.BackendService) { s.Backends[0].CapacityScaler = new(float32(0)) })
}

func (c twoClusters) detachA() {
	c.edit(func(s *computepb.BackendService) { s.Backends = s.Backends[1:] })
}

func stop(delay time.Duration, endpoints ...*compute.Endpoint) {
	for _, e := range endpoints {
		e.Remove()
	}
	time.Sleep(delay)
	for _, e := range endpoints {
		e.SetServing(false)
	}
}

func TestRequestsFailExactlyWhenTheyShould(t *testing.T) {
	const patient = 1200 * time.Millisecond
	for name, test := range map[string]struct {
		fails bool
		act   func(twoClusters)
	}{
		"a pod outlasts draining":   {false, func(c twoClusters) { stop(patient, c.a[0]) }},
		"a pod exits at once":       {true, func(c twoClusters) { stop(0, c.a[0]) }},
		"a pod exits in draining":   {true, func(c twoClusters) { stop(1099*time.Millisecond, c.a[0]) }},
		"a pod dies in its NEG":     {true, func(c twoClusters) { c.a[0].SetServing(false) }},
		"detached with capacity":    {true, twoClusters.detachA},
		"detached without a wait":   {true, func(c twoClusters) { c.drainA(); c.detachA() }},
		"drained, then detached":    {false, func(c twoClusters) { c.drainA(); time.Sleep(time.Second); c.detachA() }},
		"drained, then destroyed":   {false, func(c twoClusters) { c.drainA(); time.Sleep(time.Second); stop(0, c.a...) }},
		"a quarter of the survivor": {false, func(c twoClusters) { c.drainA(); stop(patient, c.b[:2]...) }},
		"the survivor is too small": {true, func(c twoClusters) { c.drainA(); stop(patient, c.b[:5]...) }},
		"only drained ones remain":  {true, func(c twoClusters) { c.drainA(); stop(patient, c.b...) }},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, api *compute.API) {
				a, b := newBackend(api, "us-east1-b", "a", 1), newBackend(api, "us-east1-b", "b", 1)
				api.SetDemand(web, "a", 6)
				api.SetDemand(web, "b", 6)
				time.Sleep(time.Minute) // Load waits for the first healthy endpoint.
				check(t, api.AttachBackends(web, []*computepb.Backend{a, b}))
				c := twoClusters{api, t, serve(api, a, 8), serve(api, b, 8)}
				time.Sleep(10*time.Second + compute.HealthDelay)
				if got := api.Traffic(); got != (compute.Traffic{Served: 2000}) {
					t.Fatalf("ten steady seconds gave %+v", got)
				}
				test.act(c)
				time.Sleep(time.Minute)
				if got := api.Traffic(); (got.Failed > 0) != test.fails {
					t.Errorf("got %+v, want failures: %v", got, test.fails)
				}
			})
		})
	}
}
