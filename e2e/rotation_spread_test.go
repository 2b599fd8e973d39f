package e2e

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/windlass/windlass/emulator"
)

func repelling(replicas int, key string) emulator.Workload {
	return deployment(replicas, fmt.Sprintf(`"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [
		{"topologyKey": %q, "labelSelector": {"matchLabels": {"app": "app"}}}]}},`, key), "")
}

func spreading(replicas int, key, taintsPolicy string) emulator.Workload {
	return deployment(replicas, fmt.Sprintf(`"topologySpreadConstraints": [{"topologyKey": %q, "nodeTaintsPolicy": %q,
		"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": "app"}}}],`, key, taintsPolicy), "")
}

func TestPreflightNamesReplicasThatMustKeepApart(t *testing.T) {
	t.Parallel()
	const (
		host, zone = corev1.LabelHostname, corev1.LabelTopologyZone
		threeZones = `{"nodeCount": 1, "spec": {"locations": ["us-central1-a", "us-central1-b", "us-central1-c"]}}`
		oneZone    = `{"nodeCount": 3, "spec": {"locations": ["us-central1-a"], "config": {"diskSizeGb": 200}}}`
	)
	for name, test := range map[string]struct {
		pool, change, reason string
		broken, cured        emulator.Workload
		words                []string
	}{
		"fewer nodes": {`{"nodeCount": 4}`, oneZone, "ANTI_AFFINITY", repelling(4, host), repelling(3, host), []string{"default/app", "3 nodes", "nodeCount"}},
		"fewer zones": {threeZones, oneZone, "ANTI_AFFINITY", repelling(3, zone), repelling(3, host), []string{"default/app", "1 zone", "preferred"}},
		"emptied nodes": {threeNodes, largerDisks, "SPREAD_CONSTRAINT", spreading(6, host, "Ignore"), spreading(6, host, "Honor"),
			[]string{"default/app", "nodeTaintsPolicy: Honor"}},
		"emptied zones": {threeZones, oneZone, "SPREAD_CONSTRAINT", spreading(3, zone, "Ignore"), spreading(3, zone, "Honor"),
			[]string{"default/app", "us-central1-b, us-central1-c", "nodeTaintsPolicy: Honor"}},
	} {
		t.Run(name, func(t *testing.T) {
			withPool(t, test.pool, func(r *rotationWorld) {
				r.run(test.broken)
				r.blocksUntilCured(test.change, test.reason, test.words, func() { r.run(test.cured) })
			})
		})
	}
}

func TestAShrinkLeavesANodeForEachReplicaThatNeedsOne(t *testing.T) {
	withPool(t, threeNodes, func(r *rotationWorld) {
		r.run(repelling(3, corev1.LabelHostname))
		shrink := r.Patch(blueWeb, `{"nodeCount": 2}`)
		r.wantWords(r.Condition(blueWeb, "ANTI_AFFINITY"), "default/app", "2 nodes")
		r.holdsStill()
		r.run(repelling(2, corev1.LabelHostname))
		r.Await(shrink)
		r.settled(2)
	})
}
