package emulator_test

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	pb "cloud.google.com/go/container/apiv1/containerpb"

	"github.com/windlass/windlass/emulator"
)

// TestRandomCallsLeaveConsistentState overlaps calls and faults, many of which are refused.
func TestRandomCallsLeaveConsistentState(t *testing.T) {
	for seed := range uint64(50) {
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
			inCloud(t, emulator.Options{}, func(c *cloud) {
				random := rand.New(rand.NewPCG(seed, 0))
				c.done(c.create(region, strings.Replace(withPool, "prod", "any", 1)))
				c.plane.blocking = seed%2 == 0
				for range 120 {
					if status, answer := c.call(randomCall(c, random)); status >= 500 {
						c.Fatal(answer)
					}
					pass(time.Duration(random.IntN(50)) * time.Second)
				}
				c.ClearFaults()
				pass(1000 * time.Hour)
				checkSettled(c)
			})
		})
	}
}

const anyCluster = region + "/clusters/any"

func randomCall(c *cloud, random *rand.Rand) (method, path, body string) {
	name := []string{"web", "batch"}[random.IntN(2)]
	pool, size := anyCluster+"/nodePools/"+name, random.IntN(4)
	zones := []string{`["us-central1-a"]`, `["us-central1-b", "us-central1-a"]`, `["us-central1-c", "us-central1-f"]`}[random.IntN(3)]
	calls := [][3]string{
		{"POST", "/v1/" + anyCluster + "/nodePools", fmt.Sprintf(`{"nodePool": {"name": %q, "initialNodeCount": %d, "autoscaling": {"enabled": true, "maxNodeCount": 5}}}`, name, size)},
		{"DELETE", "/v1/" + pool, ""},
		{"POST", "/v1/" + pool + ":setSize", fmt.Sprintf(`{"nodeCount": %d}`, size)},
		{"PUT", "/v1/" + pool, fmt.Sprintf(`{"diskSizeGb": %d}`, 20+size)},
		{"PUT", "/v1/" + pool, `{"locations": ` + zones + `}`},
		{"PUT", "/v1/" + anyCluster, `{"update": {"desiredLocations": ` + zones + `}}`},
		{"POST", "/emulator/faults", `{"stockouts": ` + zones + `}`},
		{"POST", "/emulator/faults", fmt.Sprintf(`{"autoscale": [{"nodePool": %q, "nodeCount": %d}]}`, pool, size)},
		{"POST", "/emulator/faults", fmt.Sprintf(`{"autoUpgrade": [{"cluster": %q}]}`, anyCluster)},
		{"DELETE", "/emulator/faults", ""},
	}
	for _, instance := range c.GKE.Instances(pool) {
		group := fmt.Sprintf("/compute/v1/projects/p/zones/%s/instanceGroupManagers/%s-grp", instance.Zone, instance.Name[:strings.LastIndex(instance.Name, "-")])
		calls = append(calls[:10],
			[3]string{"POST", group + "/deleteInstances", fmt.Sprintf(`{"instances": ["zones/%s/instances/%s"]}`, instance.Zone, instance.Name)},
			[3]string{"POST", fmt.Sprint(group, "/resize?size=", size), ""})
	}
	call := calls[random.IntN(len(calls))]
	return call[0], call[1], call[2]
}

func checkSettled(c *cloud) {
	var instances []string
	for _, instance := range c.GKE.Instances(anyCluster) {
		instances = append(instances, instance.Name)
	}
	slices.Sort(instances)
	c.equal(c.plane.names(), instances)

	cluster := c.GKE.Cluster(anyCluster)
	c.equal(cluster.Status, pb.Cluster_RUNNING)
	for _, pool := range cluster.NodePools {
		c.equal([]any{pool.Status, len(pool.InstanceGroupUrls)}, []any{pb.NodePool_RUNNING, len(pool.Locations)})
		for _, link := range pool.InstanceGroupUrls {
			if _, group := c.call("GET", must(url.Parse(link)).Path, ""); !strings.Contains(group, `"isStable":true`) {
				c.Errorf("a group has not settled: %s", group)
			}
		}
	}
	if _, quotas := c.call("GET", "/compute/v1/projects/p/regions/us-central1", ""); !strings.Contains(quotas, fmt.Sprintf(`"usage":%d}`, 2*len(instances))) {
		c.Errorf("%d instances of 2 CPUs run, but the region shows %s", len(instances), quotas)
	}
}
