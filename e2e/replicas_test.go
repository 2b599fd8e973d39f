package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/e2e/sim"
)

// timeToNextWrite is how long the cloud goes without a write from now on.
func timeToNextWrite(w *sim.World) time.Duration {
	began, before := time.Now(), w.Cloud.Calls()
	w.Until("a write", func() bool {
		now := w.Cloud.Calls()
		return now.Writes+now.KubernetesWrites > before.Writes+before.KubernetesWrites
	})
	return time.Since(began)
}

// metric sums a replica's series whose labels hold all the values given.
func metric(w *sim.World, replica *sim.Replica, name string, labels ...string) (sum float64) {
	families, err := replica.Metrics.Gather()
	if err != nil {
		w.T.Fatal(err)
	}
	for _, family := range families {
		for _, series := range family.GetMetric() {
			matches := 0
			for _, label := range series.GetLabel() {
				matches += strings.Count(" "+strings.Join(labels, " ")+" ", " "+label.GetValue()+" ")
			}
			if family.GetName() == name && matches == len(labels) {
				sum += series.GetGauge().GetValue() + series.GetCounter().GetValue() + float64(series.GetHistogram().GetSampleCount())
			}
		}
	}
	return sum
}

func TestAnotherReplicaTakesOver(t *testing.T) {
	for name, end := range map[string]struct {
		how    func(*sim.Replica)
		within time.Duration
	}{
		"crash":   {(*sim.Replica).Crash, 10 * time.Second},
		"stall":   {func(r *sim.Replica) { r.Stall(time.Minute) }, 10 * time.Second},
		"SIGTERM": {(*sim.Replica).Stop, time.Second / 2},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *sim.World) {
				serving(w, blue)
				holder := w.Replica
				w.StartReplica()
				rotation := w.Patch(blueWeb, `{"soak": "0.2s", "spec": {"config": {"machineType": "e2-standard-4"}}}`)
				w.Phase(blueWeb, pb.Rotation_SOAKING)
				end.how(holder)
				if took := timeToNextWrite(w); took > end.within {
					w.T.Errorf("the work stood still for %s", took)
				}
				w.Await(rotation)
				w.WantNoFailedRequest()
			})
		})
	}
}

func TestNothingIsWrittenWhileTheDatabaseIsDown(t *testing.T) {
	simulate(t, func(w *sim.World) {
		serving(w, blue)
		rotation := w.Patch(blueWeb, largerMachines)
		w.Phase(blueWeb, pb.Rotation_DRAINING)
		time.Sleep(time.Millisecond)
		w.SetDatabaseDown(true)
		for _, method := range []string{http.MethodGet, http.MethodDelete} {
			if status, answer := w.Call(method, blue, ""); status != http.StatusServiceUnavailable {
				w.T.Errorf("%s got %d %s", method, status, answer)
			}
		}
		w.WantNoWrites()
		if age := metric(w, w.Replica, "windlass_heartbeat_age_seconds"); age < 40 {
			w.T.Errorf("the heartbeat is %v s old", age)
		}
		w.SetDatabaseDown(false)
		w.Await(rotation)
		w.WantNoFailedRequest()
	})
}

func TestReplicasShareProjects(t *testing.T) {
	simulate(t, func(w *sim.World) {
		for i := range 6 {
			w.Await(w.Create(fmt.Sprintf("projects/shop-%d/locations/us-central1-a/clusters/blue", i), webCluster))
		}
		w.StartReplica()
		w.StartReplica()
		time.Sleep(10 * time.Second)
		for _, replica := range w.Replicas() {
			if held := metric(w, replica, "windlass_clusters", "running"); held != 2 {
				w.T.Errorf("%s holds %v clusters", replica.Name, held)
			}
		}
		w.WantNoWrites()
	})
}

func TestMetricsShowStuckWorkDriftAndCalls(t *testing.T) {
	simulate(t, func(w *sim.World) {
		w.Await(w.Create(blue, `{"driftPolicy": "REPORT", "spec": {"legacyAbac": {"enabled": false}}, "nodePools": {"web": {}}}`))
		w.CallCloud(http.MethodPost, blue+":setLegacyAbac", `{"enabled": true}`)
		w.Inject(faultsOf(w, `{"errors": [{"method": "CreateCluster", "status": 403}]}`))
		w.Create(green, webCluster)
		time.Sleep(30 * time.Second)
		for series, want := range map[string][2]float64{
			"windlass_clusters shop running":           {1, 1},
			"windlass_clusters shop creating":          {1, 1},
			"windlass_drifted_fields shop":             {1, 1},
			"windlass_stuck_clusters shop":             {1, 1},
			"windlass_oldest_stuck_seconds shop":       {29, 30},
			"windlass_cloud_calls_total write 200":     {1, 1},
			"windlass_cloud_calls_total write 403":     {2, 4},
			"windlass_queue_lag_seconds":               {2, 2},
			"windlass_drift_check_seconds":             {2, 4},
			"windlass_passes_total saved":              {4, 40},
			"windlass_passes_total failed":             {0, 0},
			"windlass_fleet_paused":                    {0, 0},
			"windlass_heartbeat_age_seconds":           {0, 1},
			"windlass_cloud_calls_total container 500": {0, 0},
		} {
			words := strings.Fields(series)
			if got := metric(w, w.Replica, words[0], words[1:]...); got < want[0] || got > want[1] {
				w.T.Errorf("%s is %v, not within %v", series, got, want)
			}
		}
	})
}

func TestAWatchForNewZonesDoesNotPinAProject(t *testing.T) {
	balanced(t, func(w *sim.World) {
		for i := range 2 {
			cluster := fmt.Sprintf("projects/shop-%d/locations/us-central1-a/clusters/blue", i)
			servingWith(w, nil, cluster)
			w.Await(w.Create(cluster+"/nodePools/far", `{"spec": {"locations": ["us-central1-b"], "autoscaling": {"enabled": true, "maxNodeCount": 3}}}`))
		}
		w.StartReplica()
		time.Sleep(10 * time.Second)
		for _, replica := range w.Replicas() {
			if held := metric(w, replica, "windlass_clusters", "running"); held != 1 {
				w.T.Errorf("%s holds %v clusters", replica.Name, held)
			}
		}
	})
}
