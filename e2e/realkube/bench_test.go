package realkube

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

var controllerQPS = flag.Int("controller-qps", 0, "the rate limit of the scheduler and of each controller in BenchmarkDrain; 0 keeps their defaults")

const (
	benchNodes, benchPods = 20, 200
	benchPool             = `"nodeCount": 20, "spec": {"maxPodsConstraint": {"maxPodsPerNode": 10}}`
)

// BenchmarkDrain moves 200 pods off 20 nodes, with a kubectl drain loop and with Windlass, each on a
// fresh control plane. The time runs from the first cordon until the last old pod is gone.
func BenchmarkDrain(b *testing.B) {
	for _, budget := range []struct {
		name, value string
		floor       int
	}{{"tenth", `"10%"`, benchPods * 9 / 10}, {"one", "1", benchPods - 1}} {
		b.Run(budget.name, func(b *testing.B) {
			var peer time.Duration
			b.Run("kubectl", func(b *testing.B) { peer = timeDrain(b, budget.value, budget.floor, drainWithKubectl) })
			b.Run("windlass", func(b *testing.B) {
				if took := timeDrain(b, budget.value, budget.floor, func(s *site, _ *ControlPlane) { s.rotate() }); peer > 0 {
					b.ReportMetric(peer.Seconds()/took.Seconds(), "x-kubectl")
				}
			})
		})
	}
}

func timeDrain(b *testing.B, maxUnavailable string, floor int, drain func(*site, *ControlPlane)) time.Duration {
	plane := Start(b, Options{PodStartTime: time.Second, QPS: *controllerQPS})
	s := newSite(b, newRig(b, plane, 0), "web", benchPool)
	old := s.awaitNodes(benchNodes)
	s.run("deployments", "web", benchPods, func(pod *corev1.PodTemplateSpec) { pod.Spec.NodeSelector = nil })
	s.budget("web", "web", `"maxUnavailable": `+maxUnavailable)

	drain(s, plane)
	web := appName{s.name, "web"}
	for moved := 1; moved <= benchPods; moved++ {
		s.until(fmt.Sprint(moved, " pods to leave"), func() bool {
			seen, _ := s.judge.read(web)
			return seen.evicted+seen.deleted >= moved
		})
	}
	seen := s.awaitPods("web", benchPods, func(pod *corev1.Pod) bool {
		return serving(pod) && !slices.ContainsFunc(old, func(node corev1.Node) bool { return node.Name == pod.Spec.NodeName })
	})
	s.wantEvictedOnce(seen, benchPods, floor)

	took := seen.lastGone.Sub(s.judge.cordonedAt())
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(took.Seconds(), "s/drain")
	b.ReportMetric(float64(seen.lowest), "fewest-ready")
	if floor == benchPods-1 {
		slices.Sort(seen.idle)
		b.ReportMetric(float64(seen.idle[len(seen.idle)/2].Milliseconds()), "median-ms-ready-to-eviction")
	}
	return took
}

// drainWithKubectl cordons every old node first, so that no pod moves twice.
func drainWithKubectl(s *site, plane *ControlPlane) {
	kubectl := func(args ...string) {
		if output, err := plane.Kubectl(s.TB, args...).CombinedOutput(); err != nil {
			s.Fatalf("kubectl %v: %v\n%s", args, err, output)
		}
	}
	s.addPool("spare", benchPool)
	(&site{rig: s.rig, name: "spare"}).awaitNodes(benchNodes)
	kubectl("cordon", "--selector", "windlass/pool="+s.name)
	for _, node := range s.nodes() {
		kubectl("drain", node.Name, "--ignore-daemonsets")
	}
}
