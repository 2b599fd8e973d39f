package precheck_test

import (
	"maps"
	"testing"

	"cloud.google.com/go/compute/apiv1/computepb"
	"cloud.google.com/go/container/apiv1/containerpb"

	"github.com/windlass/windlass/workers/plan/internal/plantest"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/precheck"
)

// subjectOf returns the subject of a scene's cluster, which runs.
func subjectOf(scene *plantest.Scene) *pass.Subject {
	p := pass.New(scene.Input)
	p.Observed = scene.Cloud.Cluster
	p.Observed.Location = "us-central1"
	return p.ForCluster()
}

func firstReason(s *pass.Subject) string {
	for _, condition := range s.Conditions(nil) {
		return condition.GetReason()
	}
	return ""
}

func TestARequestForAnotherNetwork(t *testing.T) {
	network := pass.AskNetwork{Name: "projects/shop/global/networks/other"}
	subnet := pass.AskSubnet{Name: "projects/shop/regions/us-central1/subnetworks/other"}
	missing := pass.Answer{Err: &pass.Failure{Kind: pass.NotFound}}
	unread := pass.Answer{Err: &pass.Failure{Kind: pass.Unavailable}}
	for name, test := range map[string]struct {
		facts        pass.Facts
		deletedFirst bool
		outcome      pass.Outcome
		reason       string
	}{
		"it exists":                {outcome: pass.Done},
		"it does not":              {facts: pass.Facts{network: missing}, outcome: pass.Failed, reason: "NETWORK_UNUSABLE"},
		"its subnet does not":      {facts: pass.Facts{subnet: missing}, outcome: pass.Failed, reason: "NETWORK_UNUSABLE"},
		"the subnet is another's":  {facts: pass.Facts{subnet: {Value: &computepb.Subnetwork{Network: new("third")}}}, outcome: pass.Failed, reason: "NETWORK_UNUSABLE"},
		"it cannot be read":        {facts: pass.Facts{network: unread}, outcome: pass.Done, reason: "NOT_CHECKED"},
		"a refusal would be fatal": {facts: pass.Facts{network: unread}, deletedFirst: true, outcome: pass.Waiting, reason: "CLOUD_UNAVAILABLE"},
	} {
		t.Run(name, func(t *testing.T) {
			scene := plantest.AtRest("a", 1)
			scene.Facts[network] = pass.Answer{Value: &computepb.Network{}}
			scene.Facts[subnet] = pass.Answer{Value: &computepb.Subnetwork{Network: new("other")}}
			maps.Copy(scene.Facts, test.facts)
			s := subjectOf(scene)
			var leaving *containerpb.Cluster
			if test.deletedFirst {
				leaving = s.Observed
			}
			outcome := precheck.Request(s, &containerpb.Cluster{Network: "other"}, leaving)
			if outcome != test.outcome || firstReason(s) != test.reason || len(s.Out.Questions) > 0 {
				t.Errorf("got outcome %v and %v, and it asks %v", outcome, s.Conditions(nil), s.Out.Questions)
			}
		})
	}
}

func TestQuotaCountsWhatTheOldClusterFrees(t *testing.T) {
	// The old cluster's three nodes use six CPUs, and so would the new one's.
	for name, test := range map[string]struct {
		limit  float64
		freed  map[string]int32
		reason string
	}{
		"there is room for both":  {limit: 12},
		"there is room for one":   {limit: 11, reason: "QUOTA_EXCEEDED"},
		"the old one goes first":  {limit: 6, freed: map[string]int32{"old": 3}},
		"the quota has no limit":  {limit: -1},
		"it is over quota itself": {limit: 5, freed: map[string]int32{"old": 3}, reason: "QUOTA_EXCEEDED"},
	} {
		t.Run(name, func(t *testing.T) {
			scene := plantest.AtRest("a", 3)
			scene.Facts[pass.AskQuotas{Region: "us-central1"}] = pass.Answer{Value: []*computepb.Quota{{Metric: new("CPUS"), Usage: new(6.0), Limit: &test.limit}}}
			s := subjectOf(scene)
			request := &containerpb.Cluster{Locations: plantest.Zones("a"), NodePools: []*containerpb.NodePool{{InitialNodeCount: 3}}}
			outcome := precheck.Quota(s, request, test.freed)
			if (outcome == pass.Done) != (test.reason == "") || firstReason(s) != test.reason {
				t.Errorf("got outcome %v and %v", outcome, s.Conditions(nil))
			}
		})
	}
}
