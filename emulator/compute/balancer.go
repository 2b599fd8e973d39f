package compute

import (
	"math"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
)

const (
	// requestRate is what each backend service under load receives, a second.
	requestRate = 200.0
	// headroom is how much more an endpoint can serve than its owner planned for.
	headroom = 1.5
	// Most requests are short, but some take as long as longestRequest.
	meanRequest    = 50 * time.Millisecond
	longestRequest = time.Second
)

// Traffic counts the requests that the load balancer has handled.
type Traffic struct {
	Served int64 `json:"served"`
	Failed int64 `json:"failed"`
}

// balancer is the data plane of one backend service. Rates are constant between changes of state,
// so every change first settles the time since the last one.
type balancer struct {
	api      *API
	backends map[string]*backend // by NEG path
	draining time.Duration
	// healthDelay is how long a serving endpoint takes to be sent requests.
	healthDelay time.Duration
	demand      map[string]int // by source
	needed      int
	started     bool // it has been under load with an endpoint to send to

	settled        time.Time
	served, failed float64
	// The rates since settled, a second.
	serving, failing float64
}

// Traffic returns the totals over every backend service. Failures are rounded up.
func (a *API) Traffic() Traffic {
	a.mu.Lock()
	defer a.mu.Unlock()
	var total Traffic
	for _, lb := range a.balancers {
		own := lb.traffic()
		total.Served += own.Served
		total.Failed += own.Failed
	}
	return total
}

// ServiceTraffic returns the totals of the backend service at path.
func (a *API) ServiceTraffic(path string) Traffic {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.balancer(path).traffic()
}

// SetDemand puts a backend service under load, and says how many endpoints one source (a cluster's
// workload) promises to keep up. The load is sized so that those are enough, even without the
// largest source if there are several. Zero withdraws the source; with none left, the load ends.
func (a *API) SetDemand(path, source string, endpoints int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	lb := a.balancer(path)
	lb.demand[source] = endpoints
	if endpoints == 0 {
		delete(lb.demand, source)
	}
	total := 0
	largest := 0
	for _, n := range lb.demand {
		total = total + n
		largest = max(largest, n)
	}
	lb.needed = total
	if len(lb.demand) > 1 {
		lb.needed -= largest
	}
	lb.rebalance()
}

func (a *API) balancer(path string) *balancer {
	if a.balancers[path] == nil {
		a.balancers[path] = &balancer{api: a, backends: map[string]*backend{}, demand: map[string]int{}, settled: time.Now(), healthDelay: HealthDelay}
	}
	return a.balancers[path]
}

func (lb *balancer) traffic() Traffic {
	lb.settle()
	return Traffic{Served: int64(lb.served), Failed: int64(math.Ceil(lb.failed))}
}

func (lb *balancer) settle() {
	now := time.Now()
	elapsed := now.Sub(lb.settled).Seconds()
	lb.served += lb.serving * elapsed
	lb.failed += lb.failing * elapsed
	lb.settled = now
}

// rebalance spreads the load again after a change of state.
func (lb *balancer) rebalance() {
	lb.settle()
	total := 0.0
	for _, b := range lb.backends {
		total += b.weight * float64(b.routed)
	}
	lb.started = lb.needed > 0 && (lb.started || total > 0)
	lb.serving = 0
	lb.failing = 0
	if lb.started && total == 0 {
		lb.failing = requestRate
	}
	for _, b := range lb.backends {
		if !lb.started || total == 0 {
			b.setRate(0)
			continue
		}
		b.setRate(requestRate * b.weight / total)
		answered := min(b.rate, headroom*requestRate/float64(lb.needed))
		alive := float64(b.routed - b.dead)
		lb.serving += answered * alive
		lb.failing += b.rate * float64(b.dead)
		if excess := b.rate - answered; excess > b.rate*1e-9 { // Less is rounding, at exactly full.
			lb.failing += excess * alive
		}
	}
}

// configure applies a backend service, or nil if it has been deleted.
func (lb *balancer) configure(service *computepb.BackendService) {
	lb.draining = time.Duration(service.GetConnectionDraining().GetDrainingTimeoutSec()) * time.Second
	for path, b := range lb.backends {
		if FindBackend(service, path) == nil {
			b.detach()
			delete(lb.backends, path)
		}
	}
	for _, wanted := range service.GetBackends() {
		path := Path(wanted.GetGroup())
		if lb.backends[path] == nil {
			lb.backends[path] = attach(lb, lb.api.groups[path])
		}
		lb.backends[path].weight = capacity(wanted)
	}
	if service == nil {
		clear(lb.demand)
		lb.needed = 0
	}
	lb.rebalance()
}
