package server

import (
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/codes"
)

type metrics struct {
	requests  *prometheus.CounterVec
	seconds   *prometheus.HistogramVec
	unaudited prometheus.Counter
}

func newMetrics(registry *prometheus.Registry) (*metrics, error) {
	m := &metrics{
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "windlass_requests_total", Help: "API calls that have ended, by method and status code.",
		}, []string{"method", "code"}),
		seconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "windlass_request_duration_seconds", Help: "How long API calls took, apart from watches and waits.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 8),
		}, []string{"method"}),
		unaudited: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "windlass_unaudited_refusals_total", Help: "Refused writes that were left out of the audit log, for their rate or a database error.",
		}),
	}
	return m, errors.Join(registry.Register(m.requests), registry.Register(m.seconds), registry.Register(m.unaudited))
}

func (m *metrics) observe(c *call, outcome codes.Code, took time.Duration) {
	m.requests.WithLabelValues(c.method, codeName(outcome)).Inc()
	if !c.rule.long {
		m.seconds.WithLabelValues(c.method).Observe(took.Seconds())
	}
}
