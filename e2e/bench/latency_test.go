package bench

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/windlass/windlass/e2e/sim"
	"github.com/windlass/windlass/emulator"
)

const (
	// twoSteps takes two GKE operations, one after the other.
	twoSteps = `{"spec": {"resourceLabels": {"team": "shop"}, "verticalPodAutoscaling": {"enabled": true}}}`
	// readQuota is the lowest that GKE is known to have allowed a project in a minute.
	readQuota = 600
)

func TestLatency(t *testing.T) {
	report := targets(t)
	t.Run("real-time", func(t *testing.T) {
		w := newRig(t, startCloud(t, emulator.Options{OperationTime: floor})).start()
		f := twoHundred("latency")
		f.create(w)

		sent := map[string]time.Time{}
		var operations []*operation
		var first []time.Duration
		before := len(w.Writes())
		for i := range f.clusters {
			sent[f.cluster(i)] = time.Now()
			operations = append(operations, w.write(http.MethodPatch, f.cluster(i), twoSteps))
			time.Sleep(40 * time.Millisecond)
		}
		w.await(operations...)
		writes := w.Writes()[before:]
		for cluster, arrivals := range byCluster(writes) {
			first = append(first, arrivals[0].Sub(sent[cluster]))
		}
		report.judge("a write is sent, to GKE's first write", spread(first, 99), "p99 within 50 ms", percentile(first, 99) <= 50*time.Millisecond)
		judgeNextStep(t, report, "operations of "+brief(floor), writes, floor)
	})
	t.Run("virtual-time", func(t *testing.T) {
		const long = 6*time.Minute + 7130*time.Millisecond
		sim.Run(t, sim.Options{Emulator: emulator.Options{OperationTime: long}, Resync: time.Minute}, func(w *sim.World) {
			f := fleet{prefix: "slow", projects: 1, clusters: 20, pools: 2, nodes: 1}
			each := func(steps time.Duration, write func(cluster string) *operation) {
				var operations []*operation
				for i := range f.clusters {
					operations = append(operations, write(f.cluster(i)))
					time.Sleep(1370 * time.Millisecond)
				}
				time.Sleep(steps * long)
				w.Await(operations...)
			}
			each(1, func(cluster string) *operation { return w.Create(cluster, "{"+f.fields()+"}") })
			before, reads := len(w.Cloud.Writes()), w.Cloud.Calls().Reads
			took := timed(func() { each(2, func(cluster string) *operation { return w.Patch(cluster, twoSteps) }) })
			judgeNextStep(w.T, report, "operations of 6 minutes, in virtual time", w.Cloud.Writes()[before:], long)
			rate := float64(w.Cloud.Calls().Reads-reads) / took.Minutes()
			report.judge("a project's reads a minute meanwhile", fmt.Sprintf("%.0f", rate), "600 or fewer", rate <= readQuota)
		})
	})
}

func byCluster(writes []emulator.Call) map[string][]time.Time {
	arrivals := map[string][]time.Time{}
	for _, call := range writes {
		cluster, _, _ := strings.Cut(call.Resource, ":")
		arrivals[cluster] = append(arrivals[cluster], call.Time)
	}
	return arrivals
}

func judgeNextStep(t *testing.T, report *table, how string, writes []emulator.Call, operationTime time.Duration) {
	var lags []time.Duration
	for cluster, arrivals := range byCluster(writes) {
		if len(arrivals) != 2 {
			t.Fatalf("%s had %d writes, not 2", cluster, len(arrivals))
		}
		lags = append(lags, arrivals[1].Sub(arrivals[0])-operationTime)
	}
	report.judge("an operation ends, to the next step: "+how, spread(lags, 95), "p95 within 1 s", percentile(lags, 95) <= time.Second)
}

func spread(samples []time.Duration, percent float64) string {
	return fmt.Sprintf("median %s, p%.0f %s, of %d", brief(percentile(samples, 50)), percent, brief(percentile(samples, percent)), len(samples))
}
