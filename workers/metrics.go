package workers

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/store"
	"github.com/windlass/windlass/workers/plan/pass"
)

// metrics describe the projects that this replica holds, so a sum over replicas gives the fleet.
type metrics struct {
	workers       *Workers
	calls, passes *prometheus.CounterVec
	lagSeconds    prometheus.Histogram
	checkSeconds  prometheus.Histogram
	stuckWorkers  prometheus.Counter
	lastBeat      atomic.Pointer[time.Time]
}

var (
	clustersGauge = prometheus.NewDesc("windlass_clusters", "Clusters, by state.", []string{"project", "state"}, nil)
	driftGauge    = prometheus.NewDesc("windlass_drifted_fields", "Managed fields that someone else has changed.", []string{"project"}, nil)
	stuckGauge    = prometheus.NewDesc("windlass_stuck_clusters", "Clusters that need a person, or have a pool that does.", []string{"project"}, nil)
	pausedGauge   = prometheus.NewDesc("windlass_fleet_paused", "1 while the whole fleet is paused, as it is after a restore.", nil, nil)
	beatGauge     = prometheus.NewDesc("windlass_heartbeat_age_seconds", "Time since this replica last renewed its leases.", nil, nil)
	oldestGauge   = prometheus.NewDesc("windlass_oldest_stuck_seconds", "How long the oldest of them has been in trouble.", []string{"project"}, nil)
	workersGauge  = prometheus.NewDesc("windlass_stuck_workers", "Workers that make no progress, and that only a restart may free.", nil, nil)
)

func newMetrics(registry prometheus.Registerer, w *Workers) (*metrics, error) {
	histogram := func(name, help string) prometheus.Histogram {
		return prometheus.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.005, 3, 10)})
	}
	m := &metrics{
		workers: w,
		calls: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "windlass_cloud_calls_total", Help: "Calls to Google and to clusters."},
			[]string{"service", "kind", "code"}),
		passes:       prometheus.NewCounterVec(prometheus.CounterOpts{Name: "windlass_passes_total", Help: "Passes over a cluster."}, []string{"result"}),
		stuckWorkers: prometheus.NewCounter(prometheus.CounterOpts{Name: "windlass_leases_given_up_total", Help: "Workers that were found stuck, and gave up their project's lease."}),
		lagSeconds:   histogram("windlass_queue_lag_seconds", "Time from an accepted write to the first saved pass over it."),
		checkSeconds: histogram("windlass_drift_check_seconds", "Time to check one project's clusters for drift."),
	}
	m.lastBeat.Store(new(time.Now()))
	if registry == nil {
		return m, nil
	}
	return m, errors.Join(registry.Register(m), registry.Register(m.calls), registry.Register(m.passes), registry.Register(m.lagSeconds),
		registry.Register(m.checkSeconds), registry.Register(m.stuckWorkers))
}

func (m *metrics) countPass(err error) {
	result := "failed"
	switch {
	case err == nil || errors.Is(err, store.ErrNotFound):
		result = "saved"
	case errors.Is(err, store.ErrStale) || errors.Is(err, store.ErrClaimTaken) || errors.Is(err, store.ErrLeaseLost):
		result = "overtaken"
	}
	m.passes.WithLabelValues(result).Inc()
}

func (m *metrics) observeLag(stored *record.Cluster, now time.Time) {
	written := stored.Resource.GetUpdateTime()
	for _, pool := range stored.Pools {
		if pool.Changed == stored.Generation {
			written = pool.Resource.GetUpdateTime()
		}
	}
	m.lagSeconds.Observe(now.Sub(written.AsTime()).Seconds())
}

// clusterSummary is what the gauges need of a cluster's last pass. The zero value is none.
type clusterSummary struct {
	state    pb.State
	drifted  int
	troubles []trouble
}

func summarize(decision pass.Decision) (summary clusterSummary) {
	cluster := decision.After.Resource
	if slices.Contains(decision.Gone, cluster.GetName()) {
		return summary
	}
	summary.state = cluster.GetStatus().GetState()
	summary.drifted = len(cluster.GetStatus().GetDrift())
	for _, pool := range decision.After.Pools {
		summary.drifted += len(pool.Resource.GetStatus().GetDrift())
	}
	summary.troubles = troublesOf(decision.After)
	return summary
}

func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	for _, gauge := range []*prometheus.Desc{clustersGauge, driftGauge, stuckGauge, oldestGauge, pausedGauge, beatGauge, workersGauge, attentionGauge, neglectGauge, unsentGauge, unsentAgeGauge} {
		out <- gauge
	}
}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	now := m.workers.config.Now()
	paused := 0.0
	if m.workers.fleet.Load().GetPaused() {
		paused = 1
	}
	out <- prometheus.MustNewConstMetric(pausedGauge, prometheus.GaugeValue, paused)
	out <- prometheus.MustNewConstMetric(beatGauge, prometheus.GaugeValue, time.Since(*m.lastBeat.Load()).Seconds())
	var troubles []trouble
	out <- prometheus.MustNewConstMetric(workersGauge, prometheus.GaugeValue, float64(m.workers.stillStuck()))
	for _, p := range m.workers.heldProjects() {
		states := map[pb.State]float64{}
		var drifted, stuck, oldest float64
		p.mu.Lock()
		for _, summary := range p.summary {
			states[summary.state]++
			drifted += float64(summary.drifted)
			if len(summary.troubles) > 0 {
				stuck++
			}
			for _, t := range summary.troubles {
				oldest = max(oldest, now.Sub(t.since).Seconds())
			}
			troubles = append(troubles, summary.troubles...)
		}
		p.mu.Unlock()
		delete(states, pb.State_STATE_UNSPECIFIED)
		for state, count := range states {
			out <- prometheus.MustNewConstMetric(clustersGauge, prometheus.GaugeValue, count, p.lease.Project, strings.ToLower(state.String()))
		}
		out <- prometheus.MustNewConstMetric(driftGauge, prometheus.GaugeValue, drifted, p.lease.Project)
		out <- prometheus.MustNewConstMetric(stuckGauge, prometheus.GaugeValue, stuck, p.lease.Project)
		out <- prometheus.MustNewConstMetric(oldestGauge, prometheus.GaugeValue, oldest, p.lease.Project)
	}
	m.collectAttention(out, troubles, now)
}
