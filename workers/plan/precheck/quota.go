package precheck

import (
	"path"
	"slices"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"cloud.google.com/go/container/apiv1/containerpb"

	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/spec"
	"github.com/windlass/windlass/workers/plan/fit"
	"github.com/windlass/windlass/workers/plan/pass"
)

// Quota blocks unless what is free now, with the nodes that the old cluster's pools free, is enough for the
// new cluster. freed is nil if the old cluster stays meanwhile.
func Quota(s *pass.Subject, request *containerpb.Cluster, freed map[string]int32) pass.Outcome {
	region := spec.Region(record.Location(s.Name))
	quotas, allKnown := pass.Need[[]*computepb.Quota](s, pass.AskQuotas{Region: region})
	moreCPUs := map[string]float64{}
	add := func(pool *containerpb.NodePool, nodes int32) {
		machine, known := pass.Need[*computepb.MachineType](s, pass.MachineOf(pool, s.Observed))
		allKnown = allKnown && known
		moreCPUs[fit.CPUMetric(quotas, pool)] += float64(nodes) * float64(machine.GetGuestCpus())
	}
	if !spec.IsAutopilot(s.Observed) {
		future := &containerpb.Cluster{Location: s.Observed.GetLocation(), Locations: request.GetLocations()}
		for _, pool := range request.GetNodePools() {
			add(pool, pool.GetInitialNodeCount()*spec.ZoneCount(pool, future))
		}
		for _, pool := range s.Observed.GetNodePools() {
			add(pool, -freed[pool.GetName()])
		}
	}
	if !allKnown {
		return pass.Waiting
	}
	consequence := "the cluster could not be made again; raise it"
	if freed == nil {
		consequence = "a successor could not be made beside the cluster; raise it, or repeat the request with keepName"
	}
	outcome := pass.Done
	for _, quota := range quotas {
		needed := quota.GetUsage() + moreCPUs[quota.GetMetric()]
		if needed > quota.GetLimit() && quota.GetLimit() >= 0 && usedByNodes(quota.GetMetric()) {
			s.RetryIn(time.Minute)
			outcome = s.Block(reason.QuotaExceeded, "quota %s in %s is %v, and %v would be in use, so %s",
				quota.GetMetric(), region, quota.GetLimit(), needed, consequence)
		}
	}
	return outcome
}

var nodeMetrics = []string{"*CPUS*", "*_GPUS", "*_TOTAL_GB", "INSTANCES", "IN_USE_ADDRESSES"}

func usedByNodes(metric string) bool {
	return slices.ContainsFunc(nodeMetrics, func(pattern string) bool {
		matched, _ := path.Match(pattern, metric)
		return matched
	})
}
