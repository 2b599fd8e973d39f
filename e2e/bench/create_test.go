package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/windlass/windlass/emulator"
	"github.com/windlass/windlass/internal/testenv"
)

// floor is one operation, since one call can make a cluster with its pools. It is no multiple of
// either side's polling interval.
const floor = 5300 * time.Millisecond

func twoHundred(prefix string) fleet {
	return fleet{prefix: prefix, projects: 10, clusters: 200, pools: 2, nodes: 3}
}

func TestCreateAndCheck(t *testing.T) {
	report := targets(t)
	c := startCloud(t, emulator.Options{OperationTime: floor})
	report.note("the floor: one operation", brief(floor))

	var made, checked cost
	t.Run("windlass", func(t *testing.T) {
		r, ours := newRig(t, c), twoHundred("windlass")
		w, manifest := r.start(), ours.manifest(t)
		made = c.measure("windlass", func() { w.client("apply", "-f", manifest, "--wait") })
		w.stop()
		_, checked = ours.checkForDrift(r)
		t.Log(made.byMethod, checked.byMethod)
		report.note("create 200 clusters: `windlass apply --wait` and the server", made.String())
		report.note("check them for drift: a server, from its start", checked.String())
		report.judge("creation, against the floor", times(ratio(made.time, floor)), "1.5 or less", ratio(made.time, floor) <= 1.5)
		report.judge("creation's calls", fmt.Sprint(made.calls), "1,000 or fewer", made.calls <= 1000)
		report.judge("creation's memory", mebibytes(made.memory), "200 MiB or less", made.memory <= 200<<20)
		report.judge("a check's GKE calls a project", fmt.Sprint(ratio(checked.gkeCalls(), ours.projects)), "2", checked.gkeCalls() <= 2*ours.projects)
	})

	var applies, plans []time.Duration
	for _, pools := range []string{"inline", "separate"} {
		t.Run("tofu-"+pools, func(t *testing.T) {
			tofu := testenv.Tofu(t, c.url, twoHundred(pools).resources(pools == "inline"))
			testenv.Run(t, tofu("init"))
			apply := c.measure("tofu", func() { testenv.Run(t, tofu("apply", "-auto-approve", "-parallelism=200")) })
			plan := c.measure("tofu", func() { testenv.Run(t, tofu("plan", "-detailed-exitcode", "-parallelism=200")) })
			report.note("create: `tofu apply`, "+pools+" pools", apply.String())
			report.note("check: `tofu plan`, "+pools+" pools", plan.String())
			applies, plans = append(applies, apply.time), append(plans, plan.time)
		})
	}
	if len(applies) > 0 && made.time > 0 {
		apply, plan := percentile(applies, 1), percentile(plans, 1)
		const work = "creation's speed, against OpenTofu's best"
		measured := fmt.Sprintf("%s; the floor allows %.2f", times(ratio(apply, made.time)), ratio(apply, floor))
		if apply < 4*floor {
			report.add(work, measured, "4 or more", "**missed**, and beyond the floor")
		} else {
			report.judge(work, measured, "4 or more", apply >= 4*made.time)
		}
		report.judge("a check's speed, against OpenTofu's best", times(ratio(plan, checked.time)), "50 or more", plan >= 50*checked.time)
	}
}

func TestReplicas(t *testing.T) {
	report := section(t, "replicas", "create 200 clusters", "calls", "each replica's calls", "each replica's clusters")
	for count := 1; count <= 3; count++ {
		t.Run(fmt.Sprint(count), func(t *testing.T) {
			r := newRig(t, startCloud(t, emulator.Options{OperationTime: floor}))
			var replicas []*replica
			for range count {
				replicas = append(replicas, r.start())
			}
			made := r.measure("windlass", func() { twoHundred("shared").create(replicas...) })
			shares := func(metric string) string {
				var counts []string
				for _, w := range replicas {
					counts = append(counts, fmt.Sprint(w.metric(metric)))
				}
				return strings.Join(counts, ", ")
			}
			t.Log(made.byMethod)
			report.add(fmt.Sprint(count), brief(made.time), fmt.Sprint(made.calls), shares("windlass_cloud_calls_total{"), shares("windlass_clusters{"))
		})
	}
}
