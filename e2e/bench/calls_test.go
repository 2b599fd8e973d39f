package bench

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/emulator"
)

// inputs are what the other calls work on.
type inputs struct {
	// many is a project of many clusters, and wide a cluster of many pools.
	many, wide       fleet
	writes, watchers int
}

type timing struct {
	call string
	took time.Duration
}

func TestOtherCalls(t *testing.T) {
	report := section(t, "call", "small", "large")
	report.add("clusters in the project, pools in the cluster, past writes, watchers", "5, 2, 50, 10", "500, 200, 5,000, 1,000")
	var timings [][]timing
	for _, scale := range []int{1, 100} {
		t.Run(fmt.Sprint(scale), func(t *testing.T) {
			w := newRig(t, startCloud(t, emulator.Options{})).start("--soak", "0")
			in := inputs{
				many:   fleet{prefix: "many", projects: 1, clusters: 5 * scale, pools: 2, nodes: 1},
				wide:   fleet{prefix: "wide", projects: 1, clusters: 1, pools: 2 * scale, nodes: 1},
				writes: 50 * scale, watchers: 10 * scale,
			}
			in.many.create(w)
			in.wide.create(w)
			timings = append(timings, in.time(w))
		})
	}
	if len(timings) == 2 {
		for i, small := range timings[0] {
			report.add(small.call, brief(small.took), brief(timings[1][i].took))
		}
	}
}

func (in inputs) time(w *replica) []timing {
	project, wide, busy := "projects/"+in.many.project(0), in.wide.cluster(0), in.many.cluster(0)
	get := func(name string) time.Duration { return median(func() { w.call(http.MethodGet, name, "") }) }
	finish := func(method, name, body string) time.Duration {
		return timed(func() { w.await(w.write(method, name, body)) })
	}
	inParallel(w.t, in.writes, func(i int) error {
		_, err := w.request(http.MethodPatch, "/v1/"+busy, fmt.Sprintf(`{"labels": {"write": "%d"}}`, i))
		return err
	})
	finish(http.MethodPatch, busy, `{"labels": {"write": "last"}}`)
	return []timing{
		{"list 50 revisions", get(busy + "/revisions?pageSize=50")},
		{"list 50 operations", get(project + "/locations/-/operations?pageSize=50")},
		{"list 50 audit entries", get(project + "/auditEntries?pageSize=50")},
		{"list 50 events", get(wide + "/events?pageSize=50")},
		{"preview a change to one of the clusters", median(func() { w.call(http.MethodPatch, busy+"?validateOnly=true", twoSteps) })},
		{"preview a change to the cluster of pools", median(func() { w.call(http.MethodPatch, wide+"?validateOnly=true", twoSteps) })},
		{"change one of its pools, to the end", finish(http.MethodPatch, in.wide.pool(0), `{"nodeCount": 2}`)},
		{"a write, to its event at every watcher", in.timeWatch(w)},
		{"release the cluster of pools", finish(http.MethodPost, wide+":release", "{}")},
		{"adopt it, to the end", finish(http.MethodPost, wide+":adopt", "{}")},
		{"discover the project", get(project + "/locations/-/clusters:discover")},
		{"roll a change out to the project, to the end", timed(func() { in.rollOut(w) })},
		{"list 50 of the rollout's targets", get(project + "/rollouts/bench/targets?pageSize=50")},
	}
}

func (in inputs) timeWatch(w *replica) time.Duration {
	cluster := in.many.cluster(1)
	latest, err := w.api.ListEvents(w.t.Context(), &pb.ListEventsRequest{Name: cluster, PageSize: 1})
	check(w.t, err)
	ctx, cancel := context.WithCancel(w.t.Context())
	defer cancel()
	var watchers errgroup.Group
	for range in.watchers {
		stream, err := w.api.WatchEvents(ctx, &pb.WatchEventsRequest{Name: cluster, AfterId: latest.GetEvents()[0].GetId()})
		check(w.t, err)
		watchers.Go(func() error {
			_, err := stream.Recv()
			return err
		})
	}
	time.Sleep(time.Second)
	return timed(func() {
		w.write(http.MethodPatch, cluster, twoSteps)
		check(w.t, watchers.Wait())
	})
}

// rollOut makes a change that needs no call to the cloud, whose quota of writes would set the pace.
func (in inputs) rollOut(w *replica) {
	rollouts := "projects/" + in.many.project(0) + "/rollouts"
	w.call(http.MethodPost, rollouts+"?rolloutId=bench",
		`{"labelSelector": "fleet", "soak": "0s", "parallelism": 100, "updatePool": {"nodePoolId": "p0", "nodePool": {"soak": "60s"}}}`)
	w.until("the rollout", func() bool {
		rollout, err := w.api.GetRollout(w.t.Context(), &pb.GetRolloutRequest{Name: rollouts + "/bench"})
		check(w.t, err)
		if state := rollout.GetStatus().GetState(); state != pb.RolloutStatus_RUNNING && state != pb.RolloutStatus_SUCCEEDED {
			w.t.Fatalf("the rollout is %v", rollout.GetStatus())
		}
		return rollout.GetStatus().GetState() == pb.RolloutStatus_SUCCEEDED
	})
}
