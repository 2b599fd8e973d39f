package workers

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/record"
)

// scrapeTimeout bounds the queries behind the gauges that come from the database.
const scrapeTimeout = 3 * time.Second

var (
	attentionLabels = []string{"project", "kind", "reason"}
	attentionGauge  = prometheus.NewDesc("windlass_attention", "Clusters, pools and rollouts that need a person.", attentionLabels, nil)
	neglectGauge    = prometheus.NewDesc("windlass_attention_seconds", "How long the oldest of them has been in trouble.", attentionLabels, nil)
	unsentGauge     = prometheus.NewDesc("windlass_unsent_notices", "Notices that a receiver has yet to take.", []string{"receiver"}, nil)
	unsentAgeGauge  = prometheus.NewDesc("windlass_oldest_unsent_notice_seconds", "The age of the oldest of them.", []string{"receiver"}, nil)
)

// trouble is one resource's attention, as the gauges need it.
type trouble struct {
	project, kind, reason string
	since                 time.Time
}

func addTrouble(troubles []trouble, name, kind string, attention *pb.Attention) []trouble {
	if attention == nil {
		return troubles
	}
	return append(troubles, trouble{record.Project(name), kind, attention.GetReason(), attention.GetSince().AsTime()})
}

func troublesOf(cluster *record.Cluster) []trouble {
	troubles := addTrouble(nil, cluster.Resource.GetName(), "cluster", cluster.Resource.GetStatus().GetAttention())
	for _, pool := range cluster.Pools {
		troubles = addTrouble(troubles, pool.Resource.GetName(), "nodePool", pool.Resource.GetStatus().GetAttention())
	}
	return troubles
}

// collectAttention adds the rollouts to the troubles of the clusters that this replica holds. No replica
// holds a rollout or a receiver, so each reports them all. What cannot be read is left out, and not zero.
func (m *metrics) collectAttention(out chan<- prometheus.Metric, troubles []trouble, now time.Time) {
	db := m.workers.config.Store
	logger := m.workers.config.Logger
	ctx, cancel := context.WithTimeout(m.workers.life, scrapeTimeout)
	defer cancel()
	rollouts, err := db.RolloutsNeedingAttention(ctx)
	if err != nil {
		logger.Warn("the metrics lack the rollouts", "error", err)
	}
	for _, rollout := range rollouts {
		troubles = addTrouble(troubles, rollout.Resource.GetName(), "rollout", rollout.Resource.GetStatus().GetAttention())
	}
	counts := map[[3]string]float64{}
	ages := map[[3]string]float64{}
	for _, t := range troubles {
		labels := [3]string{t.project, t.kind, t.reason}
		counts[labels]++
		ages[labels] = max(ages[labels], now.Sub(t.since).Seconds())
	}
	for labels, count := range counts {
		out <- prometheus.MustNewConstMetric(attentionGauge, prometheus.GaugeValue, count, labels[:]...)
		out <- prometheus.MustNewConstMetric(neglectGauge, prometheus.GaugeValue, ages[labels], labels[:]...)
	}

	backlogs, err := db.Backlogs(ctx)
	if err != nil {
		logger.Warn("the metrics lack the notices", "error", err)
	}
	for _, backlog := range backlogs {
		out <- prometheus.MustNewConstMetric(unsentGauge, prometheus.GaugeValue, float64(backlog.Notices), backlog.Receiver)
		out <- prometheus.MustNewConstMetric(unsentAgeGauge, prometheus.GaugeValue, max(0, now.Sub(backlog.Oldest).Seconds()), backlog.Receiver)
	}
}
