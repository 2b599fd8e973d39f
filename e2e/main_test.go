// Package e2e tests Windlass whole.
package e2e

import (
	"testing"

	"github.com/windlass/windlass/e2e/sim"
	"github.com/windlass/windlass/store/storetest"
)

func TestMain(m *testing.M) { storetest.Main(m) }

const (
	blue    = "projects/shop/locations/us-central1-a/clusters/blue"
	green   = "projects/shop/locations/us-east1-b/clusters/green"
	blueWeb = blue + "/nodePools/web"

	// webCluster has one pool of three nodes.
	webCluster = `{"deletionProtection": false, "nodePools": {"web": {"nodeCount": 3, "spec": {"config": {"machineType": "e2-standard-2"}}}}}`
	// largerMachines is a change that needs a rotation.
	largerMachines = `{"spec": {"config": {"machineType": "e2-standard-4"}}}`
)

// simulate runs a test in a world of its own, beside the others.
func simulate(t *testing.T, test func(w *sim.World)) {
	t.Helper()
	t.Parallel()
	sim.Run(t, sim.Options{}, test)
}

// serving makes clusters that run sim.Web.
func serving(w *sim.World, clusters ...string) {
	w.T.Helper()
	var creations []*sim.Operation
	for _, cluster := range clusters {
		creations = append(creations, w.Create(cluster, webCluster))
	}
	w.Await(creations...)
	for _, cluster := range clusters {
		w.Deploy(sim.Web(cluster))
	}
}

// gkePools returns the names of a cluster's pools in the cloud.
func gkePools(w *sim.World, cluster string) (names []string) {
	for _, pool := range w.Cloud.GKE.Cluster(cluster).GetNodePools() {
		names = append(names, pool.GetName())
	}
	return names
}
