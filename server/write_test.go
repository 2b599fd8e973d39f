package server

import (
	"strings"
	"sync"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"

	gkev1 "github.com/windlass/windlass/api/windlass/gke/v1"
	pb "github.com/windlass/windlass/api/windlass/v1"
)

func TestLifeOfACluster(t *testing.T) {
	f := setup(t)
	created := f.create()
	f.expect(created, "done", "false", "metadata.verb", "create", "metadata.author", "root", "metadata.target", cluster)
	f.expect(f.must("GET", cluster, ""), "reconciling", "true", "status.state", "CREATING", "deletionProtection", "true", "nodePools", "")
	f.converge(cluster)
	f.expect(f.must("POST", created.at("name")+":wait", ""), "done", "true", "response.reconciling", "false", "response.name", cluster)
	f.expect(f.must("GET", pool, ""), "reconciling", "false", "spec", `{"config":{"machineType":"e2-small","spot":false}}`)
	f.expect(f.must("GET", cluster+"/nodePools", ""), "nodePools.0.reconciling", "false")

	for _, name := range []string{cluster, pool} {
		read := f.must("GET", name, "")
		for _, mask := range []string{"", "?updateMask=*"} {
			f.expect(f.must("PATCH", name+mask, read.body), "done", "true", "response.etag", read.at("etag"))
		}
		f.expect(f.must("GET", name+"/revisions", ""), "revisions.#", "1")
	}

	f.expect(f.must("PATCH", pool, `{"spec": {"config": {"machineType": "e2-medium"}}}`), "done", "false")
	f.expect(f.must("GET", cluster, ""), "reconciling", "true")
	f.expect(f.must("GET", pool+"/revisions", ""), "revisions.0.revision", "2", "revisions.1.nodePool.spec.config.machineType", "e2-small")
	f.expect(f.must("POST", pool+":restore", `{"revision": 1}`), "metadata.verb", "restore")
	f.expect(f.must("GET", pool, ""), "spec.config.machineType", "e2-small")
	f.expect(f.must("GET", "projects/p/auditEntries", ""), "auditEntries.0.method", "RestoreRevision", "auditEntries.0.changes",
		`[{"action":"SET","class":"ROTATE","field":"spec.config.machineType","newValue":"\"e2-small\"","oldValue":"\"e2-medium\"","resource":"`+pool+`"}]`)

	rotation := f.must("POST", pool+":rotate", "")
	f.expect(f.must("POST", cluster+":release", ""), "done", "true")
	f.expect(f.must("GET", rotation.at("name"), ""), "error.code", "10")
	f.expect(f.send("root", "GET", pool, ""), "code", "5")
	f.expect(f.must("DELETE", cluster+"?allowMissing=true", ""), "done", "true")
	f.expect(f.must("PATCH", cluster+"?allowMissing=true", `{}`), "metadata.verb", "create")
}

func TestMasks(t *testing.T) {
	f := setup(t)
	f.create()
	for _, step := range [][4]string{
		{"", `{"spec": {"description": "d"}}`, "spec", `{"description":"d","network":"vpc","resourceLabels":{"team":"x"}}`},
		{"", `{"spec": {}}`, "spec.network", "vpc"},
		{"", `{"spec": {"description": null}}`, "spec.description", ""},
		{"", `{"spec": {"resource_labels": {"a": "1"}}}`, "spec.resourceLabels", `{"a":"1"}`},
		{"?updateMask=spec.resourceLabels.b", `{"spec": {"resourceLabels": {"b": "2", "c": "3"}}}`, "spec.resourceLabels", `{"a":"1","b":"2"}`},
		{"?update_mask=spec.resource_labels.a", ``, "spec.resourceLabels", `{"b":"2"}`},
		{"?updateMask=labels.`a.b/c`", `{"labels": {"a.b/c": "d"}}`, "labels", `{"a.b/c":"d","env":"prod"}`},
		{"", `{"deletionProtection": false}`, "deletionProtection", "false"},
		{"", `{"deletionProtection": null}`, "deletionProtection", "true"},
		{"", `{"autoneg": {}, "spec": {"workloadIdentityConfig": {"workloadPool": "p.svc.id.goog"}}}`, "autoneg", "{}"},
		{"", `{"autoneg": null}`, "autoneg", ""},
		{"?updateMask=spec", `{"spec": {"network": "vpc"}, "labels": {}}`, "spec", `{"network":"vpc"}`},
		{"", `{"nodePools": {"batch": {}}}`, "labels.env", "prod"},
		{"?updateMask=*", `{"spec": {"network": "vpc"}}`, "labels", ""},
	} {
		f.must("PATCH", cluster+step[0], step[1])
		f.expect(f.must("GET", cluster, ""), step[2], step[3])
	}
	f.expect(f.must("GET", cluster+"/nodePools", ""), "nodePools.#", "2")

	update := &pb.NodePool{Name: pool, NodeCount: new(int32(0)), Spec: &gkev1.NodePool{Config: &gkev1.NodeConfig{Spot: new(true)}}}
	_, err := f.client.UpdateNodePool(f.as("root"), &pb.UpdateNodePoolRequest{NodePool: update})
	f.ok(err)
	f.expect(f.must("GET", pool, ""), "nodeCount", "0", "spec.config", `{"machineType":"e2-small","spot":true}`)
	f.expect(f.must("PATCH", "fleet", `{"paused": true}`), "paused", "true", "maxConcurrentRotations", "10")
	f.expect(f.must("PATCH", "fleet", `{"paused": false}`), "paused", "false")
}

func TestMasksReachIntoTheClustersPools(t *testing.T) {
	f := setup(t)
	f.create()
	const config = `{"machineType":"e2-small","spot":false}`
	for _, step := range [][5]string{
		{"", `{"nodePools": {"web": {"nodeCount": 3, "soak": "5s"}}}`, "3", "5s", config},
		{"", `{"nodePools": {"web": {}, "batch": {"nodeCount": 1}}}`, "3", "5s", config},
		{"", `{"node_pools": {"web": {"soak": null, "spec": {"config": {}}}}}`, "3", "", config},
		{"", `{"nodePools": {"web": {"spec": {"config": {"spot": null}}}}}`, "3", "", `{"machineType":"e2-small"}`},
		{"?updateMask=nodePools.web.soak", `{"nodePools": {"web": {"nodeCount": 9, "soak": "7s"}}}`, "3", "7s", `{"machineType":"e2-small"}`},
		{"?updateMask=node_pools.web.spec.config,node_pools.web.soak", `{}`, "3", "", ""},
		{"?updateMask=nodePools.web", `{"nodePools": {"web": {"soak": "1s"}}}`, "", "1s", ""},
		{"?updateMask=nodePools", `{"nodePools": {"web": {"nodeCount": 2}}}`, "2", "", ""},
		{"?updateMask=*", `{"nodePools": {"web": {"soak": "2s"}}}`, "", "2s", ""},
	} {
		f.must("PATCH", cluster+step[0], step[1])
		f.expect(f.must("GET", pool, ""), "nodeCount", step[2], "soak", step[3], "spec.config", step[4])
	}
	f.expect(f.must("GET", cluster+"/nodePools/batch", ""), "nodeCount", "1")

	update := &pb.Cluster{Name: cluster, NodePools: map[string]*pb.NodePool{"web": {NodeCount: new(int32(0))}}}
	_, err := f.client.UpdateCluster(f.as("root"), &pb.UpdateClusterRequest{Cluster: update})
	f.ok(err)
	f.expect(f.must("GET", pool, ""), "nodeCount", "0", "soak", "2s")

	before := f.stored()
	for _, c := range [][3]string{
		{"", `{"nodePools": {"web": {"etag": "stale", "nodeCount": 1}}}`, "nodePools.web.etag"},
		{"?updateMask=nodePools.web.soak", `{"nodePools": {"web": {"etag": "stale"}}}`, "nodePools.web.etag"},
		{"?updateMask=nodePools.web.bogus", `{"nodePools": {"web": {}}}`, "updateMask"},
		{"?updateMask=nodePools.web", `{}`, "updateMask"},
		{"?updateMask=nodePools.none.soak", `{}`, "updateMask"},
	} {
		f.expect(f.send("root", "PATCH", cluster+c[0], c[1]), "details.0.metadata.field", c[2])
	}
	if f.stored() != before {
		t.Error("a refused request changed something")
	}
}

func TestDeletingWhatNeverReachedTheCloudNeedsNoWorker(t *testing.T) {
	f := setup(t)
	created := f.create()
	f.expect(f.send("root", "DELETE", cluster, ""), "details.0.reason", "DELETION_PROTECTED")
	f.must("PATCH", cluster, `{"deletionProtection": false}`)
	f.expect(f.must("DELETE", cluster+"?validateOnly=true", ""), "metadata.plan.actions.#", "1")
	f.expect(f.must("DELETE", cluster, ""), "done", "true", "error", "")
	f.expect(f.must("GET", created.at("name"), ""), "error.message", cluster+" was deleted before this operation ended")
	f.expect(f.send("root", "GET", pool, ""), "code", "5")
}

func TestRefusalsNameTheFieldAndStoreNothing(t *testing.T) {
	f := setup(t)
	f.create()
	f.must("POST", pool+":pause", `{"requestId": "used"}`)
	f.converge(cluster)
	before := f.stored()
	const create = parent + "/clusters?clusterId=b"
	for _, c := range []struct {
		method, path, body string
		code               int
		field              string
	}{
		{"POST", create, `{"spec": {"netwrok": "x"}}`, 400, "spec.netwrok"},
		{"POST", create, "\n{\"spec\": {\"description\": \"é\",\n\"locations\": [\"é\", {}]}}", 400, "spec.locations[1]"},
		{"POST", create, `{"nodePools": {"a": {}, "web": {"spec": {"config": {"spot": "yes"}}}}}`, 400, "nodePools.web.spec.config.spot"},
		{"POST", create, `{"driftPolicy": "SOMETIMES"}`, 400, "driftPolicy"},
		{"POST", create, `{"driftPolicy": 9}`, 400, "cluster.driftPolicy"},
		{"POST", create + "&validate=true", `{}`, 400, "validate"},
		{"POST", create + "&validateOnly=maybe", `{}`, 400, "validateOnly"},
		{"POST", create + "&requestId=%00", `{}`, 400, "requestId"},
		{"POST", create, `{"labels": {"a b": "c"}}`, 400, "labels"},
		{"POST", create, `{"autoneg": {}}`, 400, "autoneg"},
		{"POST", create, `{"nodePools": {"Web": {}}}`, 400, "nodePools"},
		{"POST", create, `{"nodePools": {"web": {"maxSurge": "0%"}}}`, 400, "nodePools.web.maxSurge"},
		{"POST", create, `{"spec": {"autopilot": {"enabled": true}}, "nodePools": {"web": {}}}`, 400, "nodePools.web"},
		{"POST", create, `{"spec": {"initialClusterVersion": "1.23"}, "nodePools": {"web": {"spec": {"autoscaling": {"enabled": true, "totalMaxNodeCount": 3}}}}}`,
			400, "nodePools.web.spec.autoscaling.totalMaxNodeCount"},
		{"POST", parent + "/clusters?clusterId=B_", `{}`, 400, "clusterId"},
		{"POST", parent + "/clusters", `{}`, 400, "clusterId"},
		{"POST", "projects/-/locations/-/clusters?clusterId=b", `{}`, 400, "parent"},
		{"POST", parent + "/clusters?clusterId=a", `{}`, 409, "clusterId"},
		{"POST", cluster + "/nodePools?nodePoolId=web", `{}`, 409, "nodePoolId"},
		{"PATCH", cluster, `{"etag": "old", "labels": {}}`, 409, "etag"},
		{"PATCH", cluster, `{"spec": {"network": "other"}}`, 400, "spec.network"},
		{"PATCH", cluster + "?updateMask=spec.nope", `{}`, 400, "updateMask"},
		{"PATCH", pool, `{"nodeCount": -1}`, 400, "nodeCount"},
		{"PATCH", pool, `{"soak": "-1s"}`, 400, "soak"},
		{"PATCH", pool, `{"soak": "5m"}`, 400, "soak"},
		{"PATCH", "fleet", `{"maxConcurrentRotations": 0}`, 400, "maxConcurrentRotations"},
		{"POST", pool + ":rotate", `{"requestId": "used"}`, 400, "requestId"},
		{"POST", pool + ":rotate?etag=old", ``, 409, "etag"},
		{"POST", pool + ":restore", `{"revision": 77}`, 404, "revision"},
		{"DELETE", cluster, ``, 400, "deletionProtection"},
		{"DELETE", pool, `{"validateOnly": true}`, 400, ""},
		{"POST", create, `{} {}`, 400, ""},
		{"POST", create, `{"status": {"observed": ` + strings.Repeat(`{"@type": "google.protobuf.Any", "value": `, 100) + "{}" + strings.Repeat("}", 102), 400, ""},
		{"POST", parent + "/clusters/none/nodePools?nodePoolId=web", `{}`, 404, ""},
		{"POST", parent + "/clusters/none:adopt", `{}`, 404, ""},
		{"PUT", cluster, `{}`, 405, ""},
		{"GET", parent + "/clusters/%ff%00", ``, 400, "name"},
		{"GET", "nothing", ``, 404, ""},
	} {
		r := f.send("root", c.method, c.path, c.body)
		if r.code != c.code || r.at("details.0.reason") == "" || r.at("details.1.fieldViolations.0.field") != c.field || !strings.Contains(r.at("message"), c.field) {
			t.Errorf("%s %s %.200s: want %d naming %q, got %v", c.method, c.path, c.body, c.code, c.field, r)
		}
	}

	unknown := &gkev1.Cluster{}
	unknown.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 9999, protowire.VarintType), 1))
	refused := func(code codes.Code, field string) func(*operation, error) {
		return func(_ *operation, err error) {
			answer := status.Convert(err)
			if details := answer.Details(); answer.Code() != code || len(details) != 2 || details[1].(*errdetails.BadRequest).GetFieldViolations()[0].GetField() != field {
				t.Errorf("want %v naming %s, got %v", code, field, err)
			}
		}
	}
	ctx := f.as("root")
	refused(codes.InvalidArgument, "cluster.spec")(f.client.CreateCluster(ctx, &pb.CreateClusterRequest{Parent: parent, ClusterId: "b", Cluster: &pb.Cluster{Spec: unknown}}))
	refused(codes.InvalidArgument, "parent")(f.client.CreateCluster(ctx, &pb.CreateClusterRequest{Parent: "p", ClusterId: "b"}))
	refused(codes.AlreadyExists, "clusterId")(f.client.CreateCluster(ctx, &pb.CreateClusterRequest{Parent: parent, ClusterId: "a"}))
	refused(codes.Aborted, "etag")(f.client.Pause(ctx, &pb.PauseRequest{Name: pool, Etag: "old"}))
	if f.stored() != before {
		t.Error("a refused request stored something")
	}
}

func TestRacingWrites(t *testing.T) {
	f := setup(t)
	race := func(write func(i int) (*operation, error)) map[string]int {
		var group sync.WaitGroup
		var mu sync.Mutex
		outcomes := map[string]int{}
		for i := range 12 {
			group.Go(func() {
				started, err := write(i)
				mu.Lock()
				defer mu.Unlock()
				outcomes[started.GetName()+status.Code(err).String()]++
			})
		}
		group.Wait()
		return outcomes
	}
	create := func(id, requestID string) func(int) (*operation, error) {
		return func(int) (*operation, error) {
			return f.client.CreateCluster(f.as("root"), &pb.CreateClusterRequest{Parent: parent, ClusterId: id, RequestId: requestID})
		}
	}
	if outcomes := race(create("a", "once")); len(outcomes) != 1 || outcomes["Internal"]+outcomes["AlreadyExists"] > 0 {
		t.Errorf("retries of one request: %v", outcomes)
	}
	if outcomes := race(create("b", "")); len(outcomes) != 2 || outcomes["AlreadyExists"] != 11 {
		t.Errorf("duplicates: %v", outcomes)
	}
	etag := f.must("GET", cluster, "").at("etag")
	if outcomes := race(func(int) (*operation, error) {
		return f.client.Pause(f.as("root"), &pb.PauseRequest{Name: cluster, Etag: etag})
	}); outcomes["Aborted"] != 11 {
		t.Errorf("conditional writes: %v", outcomes)
	}
	race(func(i int) (*operation, error) {
		return f.client.CreateNodePool(f.as("root"), &pb.CreateNodePoolRequest{Parent: cluster, NodePoolId: string(rune('a' + i))})
	})
	f.expect(f.must("GET", cluster+"/nodePools", ""), "nodePools.#", "12")
}

func TestPreviewStoresNothing(t *testing.T) {
	f := setup(t)
	f.create()
	before := f.stored()
	f.expect(f.must("PATCH", cluster+"?validateOnly=true", `{"labels": {"env": "dev"}, "nodePools": {"b": {}}}`),
		"done", "true", "metadata.plan.actions.0", "plan 2 pools", "metadata.plan.changes.0.field", `labels["env"]`, "response.labels.env", "dev")
	f.expect(f.must("POST", pool+":rotate?validateOnly=true", ""), "done", "true")
	f.expect(f.must("POST", parent+"/clusters/live:adopt", `{"validateOnly": true}`), "metadata.plan.changes", "")
	f.expect(f.must("POST", cluster+":release", `{"validateOnly": true}`), "metadata.plan.actions.#", "1")
	f.expect(f.must("DELETE", pool+"?validateOnly=true", ""), "done", "true")
	if f.stored() != before {
		t.Error("a preview stored something")
	}
}

func TestAdoption(t *testing.T) {
	f := setup(t)
	const live = parent + "/clusters/live"
	f.expect(f.must("GET", "projects/p/locations/-/clusters:discover", ""), "clusters.0.name", live, "clusters.0.nodePools.web.spec.config.machineType", "e2-small")
	f.must("POST", parent+"/clusters?clusterId=live", `{"labels": {"env": "prod"}}`)
	unmade := f.must("POST", live+"/nodePools?nodePoolId=unmade", `{}`)

	adoption := f.must("POST", live+":adopt", `{"nodePools": ["web-x1"], "requestId": "r"}`)
	f.expect(f.must("POST", live+":adopt", `{"nodePools": ["web-x1"], "requestId": "r"}`), "name", adoption.at("name"), "done", "false")
	f.expect(f.must("GET", unmade.at("name"), ""), "error.code", "10")
	f.expect(f.must("GET", live, ""), "labels.env", "prod", "status.observed.id", "id-1", "spec.network", "vpc")
	f.expect(f.must("GET", live+"?view=BASIC", ""), "status.observed", "")
	f.expect(f.must("GET", live+"/nodePools", ""), "nodePools.#", "1", "nodePools.0.name", live+"/nodePools/web", "nodePools.0.status.gkeNodePool", "web-x1", "nodePools.0.nodeCount", "")
	f.expect(f.send("root", "POST", live+":adopt", `{"nodePools": ["nap-1"]}`), "code", "3")
	f.must("POST", live+":adopt", ``)
	f.expect(f.must("GET", live+"/nodePools", ""), "nodePools.#", "2")
	f.expect(f.must("PATCH", live, f.must("GET", live, "").body), "metadata.verb", "update")

	f.expect(f.must("GET", parent+"/serverConfig", ""), "defaultClusterVersion", "1.35.1-gke.1")
	f.expect(f.send("root", "GET", "projects/q/locations/us-east1/serverConfig", ""), "details.0.reason", "CLOUD_DENIED")
}
