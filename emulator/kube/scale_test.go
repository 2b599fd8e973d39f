package kube_test

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/windlass/windlass/emulator/compute"
	"github.com/windlass/windlass/emulator/controlplane"
	"github.com/windlass/windlass/emulator/kube"
)

// BenchmarkDrain moves 20 pods a node to a new pool. It runs in real time, so pods start and stop at once.
func BenchmarkDrain(b *testing.B) {
	for _, size := range []struct{ nodes, workloads int }{{100, 1}, {1000, 1}, {100, 100}, {1000, 1000}} {
		b.Run(fmt.Sprintf("nodes=%d/workloads=%d", size.nodes, size.workloads), func(b *testing.B) {
			w := newWorld(b, kube.Options{})
			c := w.start("a")
			nodes := c.addNodes("pool0", size.nodes/2, zoneB, zoneC)
			replicas := int32(20 * size.nodes / size.workloads)
			for i := range size.workloads {
				check(b, w.Deploy(kube.Workload{Cluster: c.name, Name: fmt.Sprint("w", i), Replicas: replicas,
					MaxUnavailable: new(intstr.FromString("10%")), ShutdownDelay: "0s"}))
			}
			awaitReady := func() {
				for i := range size.workloads {
					for c.Stats("default", fmt.Sprint("w", i)).Ready < replicas {
						time.Sleep(time.Millisecond)
					}
				}
			}
			awaitReady()
			for pool := 1; b.Loop(); pool++ {
				old := nodes
				nodes = c.addNodes(fmt.Sprint("pool", pool), size.nodes/2, zoneB, zoneC)
				c.drain(old)
				c.RemoveNodes(old)
				awaitReady()
			}
		})
	}
}

// BenchmarkIdleCluster starts clusters of three nodes, each on a loopback port.
func BenchmarkIdleCluster(b *testing.B) {
	api := compute.New(compute.Options{})
	defer api.Close()
	fleet := kube.New(kube.Options{Compute: api})
	defer fleet.Close()
	inUse := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc + stats.StackInuse)
	}
	before := inUse()
	for i := 0; b.Loop(); i++ {
		started := must(fleet.Start(controlplane.Cluster{Name: fmt.Sprint(i)}))
		(&cluster{Cluster: started.(*kube.Cluster)}).addNodes("pool", 3, zoneB)
	}
	b.ReportMetric((inUse()-before)/float64(b.N), "B/cluster")
}
