package cluster

import (
	"maps"
	"slices"
	"time"

	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/traffic"
	"github.com/windlass/windlass/workers/plan/workload"
)

// noteWorkloads notes what runs in a cluster that is to be replaced, for the new one to be held to.
// GKE's own workloads are left out, as they differ with a cluster's settings.
func (c *Cluster) noteWorkloads(removal *record.Removal, teardown *record.Teardown) pass.Outcome {
	if earlier := c.Memory.Teardown; earlier != nil && earlier.Workloads != nil {
		// This cluster is itself a replacement, and may not have them all yet.
		teardown.Workloads = earlier.Workloads
		return pass.Done
	}
	if !removal.Replace || !isUp(c.Observed) || c.Memory.Sent != nil {
		return pass.Done
	}
	if _, failure, _ := pass.Ask[*pass.Kube](c.Pass, pass.AskKube{}); failure != nil && removal.AllowDowntime && removal.AllowVolumeLoss {
		// The caller has agreed to go ahead blind.
		return pass.Done
	}
	health, ok := c.traffic.Health(c.Subject)
	if !ok {
		return pass.Waiting
	}
	teardown.Workloads = health.Baseline(func(owner *workload.Workload) bool { return !workload.ManagedByGKE(owner.Namespace) })
	return pass.Done
}

// awaitNoted waits until the workloads of the old cluster run in the new one.
func (c *Cluster) awaitNoted(noted map[string]record.Workload) pass.Outcome {
	if len(noted) == 0 {
		return pass.Done
	}
	health, ok := c.traffic.Health(c.Subject)
	if !ok {
		return pass.Waiting
	}
	short := health.Shortfalls(noted, traffic.NotDeployed)
	if health.Unknown() {
		return pass.Waiting
	}
	if len(short) == 0 {
		return pass.Done
	}
	return c.Wait(reason.AwaitingWorkloads, "waiting for what ran in the old cluster to be deployed to the new one at %s: %s; "+
		"resume with force if it is not coming back", c.Observed.GetEndpoint(), traffic.Describe(short))
}

// healthRequestLife is how long a request for a health check is tried. A rollout that still wants one asks again.
const healthRequestLife = time.Minute

// answerHealthRequest makes the health check that a rollout has asked for.
func (c *Cluster) answerHealthRequest(s *pass.Subject) {
	request := c.Requests.Health
	last := c.Memory.Health
	if request == nil {
		c.Memory.Health = nil
		return
	}
	if last != nil && last.Equal(*request) || c.Now.Sub(request.At) > healthRequestLife {
		return
	}
	check := &record.HealthCheck{HealthRequest: *request}
	if last != nil && last.Rollout == request.Rollout {
		check.Baseline = last.Baseline
		check.BaselineKnown = last.BaselineKnown
	}
	health := c.needHealthOnce(s)
	switch {
	case request.SoakEnd.IsZero():
		// A cluster that cannot be read does not hold up its change. It is judged more strictly afterwards.
		if health != nil && !check.BaselineKnown {
			check.Baseline = health.Baseline(func(*workload.Workload) bool { return true })
			check.BaselineKnown = true
		}
	case health == nil:
		return
	default:
		judge(check, last, health)
		if health.Unknown() {
			return
		}
	}
	c.Memory.Health = check
}

// needHealthOnce returns nil if the health cannot be read.
func (c *Cluster) needHealthOnce(s *pass.Subject) *traffic.Health {
	if !isUp(c.Observed) {
		return nil
	}
	workloads, ok := s.NeedWorkloadsOnce()
	if !ok {
		return nil
	}
	health, _ := c.traffic.HealthOf(s, workloads)
	return health
}

// judge fills in what is not healthy after a change. In a large cluster some workload is always being
// deployed, so each has to be found healthy only once.
func judge(check, last *record.HealthCheck, health *traffic.Health) {
	expected := maps.Clone(check.Baseline)
	if !check.BaselineKnown {
		expected = health.FullStrength()
	}
	if last != nil && last.Rollout == check.Rollout && last.SoakEnd.Equal(check.SoakEnd) {
		stillShort := workload.Set(last.Short)
		maps.DeleteFunc(expected, func(key string, _ record.Workload) bool { return !stillShort[key] })
	}
	short := health.Shortfalls(expected, traffic.Deleted)
	for _, one := range short {
		check.Short = append(check.Short, one.Key)
	}
	check.Message = traffic.Describe(short)
	check.Down = slices.ContainsFunc(short, func(one traffic.Shortfall) bool { return 2*one.Serving < one.Expected })
}
