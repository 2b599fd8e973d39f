package bench

import (
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
)

// GKE allows a project 100 clusters in a zone.
var zones = []string{"us-central1-a", "us-central1-b", "us-central1-c", "us-east1-b", "us-east1-c"}

// fleet is a number of like clusters, dealt out over projects whose names start with prefix.
type fleet struct {
	prefix                           string
	projects, clusters, pools, nodes int
}

func (f fleet) project(i int) string { return fmt.Sprint(f.prefix, "-", i%f.projects) }
func (f fleet) zone(i int) string    { return zones[i/f.projects/100] }

func (f fleet) cluster(i int) string {
	return fmt.Sprintf("projects/%s/locations/%s/clusters/c%d", f.project(i), f.zone(i), i)
}

func (f fleet) pool(i int) string { return f.cluster(i) + "/nodePools/p0" }

// fields are those of each cluster, in JSON.
func (f fleet) fields() string {
	pools := make([]string, f.pools)
	for i := range pools {
		pools[i] = fmt.Sprintf(`"p%d": {"nodeCount": %d, "spec": {"config": {"machineType": "e2-standard-4"}}}`, i, f.nodes)
	}
	return fmt.Sprintf(`"labels": {"fleet": %q}, "nodePools": {%s}`, f.prefix, strings.Join(pools, ", "))
}

// manifest returns the path of a file that declares the fleet.
func (f fleet) manifest(t *testing.T) string {
	var text strings.Builder
	for i := range f.clusters {
		fmt.Fprintf(&text, "---\n{\"kind\": \"Cluster\", \"name\": %q, %s}\n", f.cluster(i), f.fields())
	}
	file := filepath.Join(t.TempDir(), "fleet.yaml")
	check(t, os.WriteFile(file, []byte(text.String()), 0o600))
	return file
}

// create declares the fleet over REST, through each replica in turn, and waits for it.
func (f fleet) create(replicas ...*replica) {
	operations := make([]*operation, f.clusters)
	inParallel(replicas[0].t, f.clusters, func(i int) error {
		collection, id := path.Split(f.cluster(i))
		answer, err := replicas[i/f.projects%len(replicas)].request(http.MethodPost, "/v1/"+path.Clean(collection)+"?clusterId="+id, "{"+f.fields()+"}")
		if operations[i] = (&operation{}); err != nil {
			return err
		}
		return protojson.Unmarshal(answer, operations[i])
	})
	replicas[0].await(operations...)
}

// resources declares the fleet for OpenTofu: each pool a resource, or else a block in its cluster.
func (f fleet) resources(inline bool) string {
	var text strings.Builder
	for i := range f.clusters {
		fmt.Fprintf(&text, "resource \"google_container_cluster\" \"c%d\" {\nname = \"c%[1]d\"\nproject = %q\nlocation = %q\n", i, f.project(i), f.zone(i))
		if !inline {
			text.WriteString("initial_node_count = 1\nremove_default_node_pool = true\n}\n")
		}
		for p := range f.pools {
			if inline {
				text.WriteString("node_pool {\n")
			} else {
				fmt.Fprintf(&text, "resource \"google_container_node_pool\" \"c%dp%d\" {\ncluster = google_container_cluster.c%[1]d.id\nproject = %[3]q\n", i, p, f.project(i))
			}
			fmt.Fprintf(&text, "name = \"p%d\"\nnode_count = %d\nnode_config { machine_type = \"e2-standard-4\" }\n}\n", p, f.nodes)
		}
		if inline {
			text.WriteString("}\n")
		}
	}
	return text.String()
}

// checkForDrift starts a replica, which checks each project as it takes it. The cost includes the start.
func (f fleet) checkForDrift(r *rig) (w *replica, spent cost) {
	spent = r.measure("windlass", func() {
		w = r.start("--resync", "1h")
		w.until("the drift check", func() bool { return w.metric("windlass_drift_check_seconds_count") >= f.projects })
	})
	if passes, running := w.metric(`windlass_passes_total{result="saved"}`), w.metric("windlass_clusters{"); passes < f.clusters || running < f.clusters {
		r.t.Fatalf("the check made %d passes, over %d of %d clusters", passes, running, f.clusters)
	}
	return w, spent
}

// gkeCalls counts those calls that were to GKE's own API, whose methods have no dot.
func (c cost) gkeCalls() (calls int) {
	for method, count := range c.byMethod {
		if !strings.Contains(method, ".") {
			calls += count
		}
	}
	return calls
}
