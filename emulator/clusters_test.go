package emulator_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	pb "cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/windlass/windlass/emulator"
	"github.com/windlass/windlass/emulator/rest"
)

func TestClusterLifecycle(t *testing.T) {
	inCloud(t, emulator.Options{}, func(c *cloud) {
		op := must(c.create(zone, `{"name": "prod", "nodePools": [{"name": "web"}]}`))
		c.equal(op.TargetLink, "https://container.googleapis.com/v1/projects/"+rest.ProjectNumber("p")+"/zones/us-central1-a/clusters/prod")
		c.equal(c.cluster().Status, pb.Cluster_PROVISIONING)
		c.refused(errOf(c.create(zone, withPool)), 409, "Already exists")
		c.refused(errOf(c.createPool(`{"name": "early"}`)), 400, "CLUSTER_ALREADY_HAS_OPERATION")
		c.done(op, nil)
		first := c.cluster()
		c.equal([]any{first.Status, first.Endpoint}, []any{pb.Cluster_RUNNING, "127.0.0.1:1"})

		c.done(c.deletePool(web))
		c.equal([]any{len(c.cluster().NodePools), c.cluster().Etag}, []any{0, first.Etag})

		op = must(c.update(`{"desiredVerticalPodAutoscaling": {"enabled": true}, "etag": "` + first.Etag + `"}`))
		c.equal([]any{c.cluster().Status, c.cluster().VerticalPodAutoscaling.GetEnabled()}, []any{pb.Cluster_RECONCILING, false})
		c.done(op, nil)
		c.equal(c.cluster().VerticalPodAutoscaling.GetEnabled(), true)
		c.refused(errOf(c.update(`{"desiredShieldedNodes": {}, "etag": "`+first.Etag+`"}`)), 409, "ABORTED")
		c.refused(errOf(c.update(`{"desiredShieldedNodes": {}, "desiredFleet": {}}`)), 400, "Only one update")

		op = must(c.gke.DeleteCluster(c.Context(), &pb.DeleteClusterRequest{Name: prod}))
		c.equal(c.cluster().Status, pb.Cluster_STOPPING)
		c.done(op, nil)
		c.equal(len(c.GKE.Clusters()), 0)
		c.done(c.create(zone, withPool))
		c.equal(c.cluster().Id == first.Id, false)

		pass(24 * time.Hour)
		c.refused(errOf(c.poll(op)), 404, "Not found")
	})
}

func TestBadClustersAreRefused(t *testing.T) {
	pool := func(fields string) string { return `"nodePools": [{"name": "web", ` + fields + `}]` }
	inCloud(t, emulator.Options{ExtraVersions: []string{"1.23.17-gke.300"}}, func(c *cloud) {
		for fields, words := range map[string]string{
			`"description": "no nodes"`:                                                                       "initial_node_count must be greater than zero",
			`"initialNodeCount": 1, ` + pool(`"config": {}`):                                                  "both",
			`"autopilot": {"enabled": true}`:                                                                  "must be regional",
			`"initialNodeCount": 1, "resourceLabels": {"a/b": "c"}`:                                           "resource_labels",
			`"initialNodeCount": 1, "locations": ["us-central1-b"]`:                                           "primary zone",
			`"initialNodeCount": 1, "initialClusterVersion": "v1.33.3"`:                                       "should have the form",
			`"initialNodeCount": 1, "initialClusterVersion": "1.3"`:                                           "unsupported",
			`"nodePools": [{"name": "` + strings.Repeat("n", 40) + `"}]`:                                      "less than 40 characters",
			pool(`"locations": ["us-east1-b"]`):                                                               "not a valid zone",
			pool(`"initialNodeCount": 1001`):                                                                  "between 0 and 1000",
			pool(`"version": "1.36"`):                                                                         "greater minor version",
			pool(`"version": "1.32"`):                                                                         "within two minor versions",
			pool(`"config": {"machineType": "e9-standard-2"}`):                                                "machine type",
			pool(`"config": {"metadata": {"kube-env": ""}}`):                                                  "reserved",
			pool(`"config": {"labels": {"node.kubernetes.io/x": ""}}`):                                        "managed by GKE",
			pool(`"config": {"labels": {"sandbox.gke.io/runtime": "gvisor"}}`):                                "reserved for gke sandbox",
			pool(`"autoscaling": {"enabled": true, "maxNodeCount": 1, "totalMaxNodeCount": 1}`):               "mutually exclusive",
			`"initialNodeCount": 1, "initialClusterVersion": "1.36", "releaseChannel": {"channel": "STABLE"}`: "channel supported versions",
			`"initialClusterVersion": "1.23", ` + pool(`"autoscaling": {"enabled": true, "maxNodeCount": 1, "locationPolicy": "ANY"}`): "Location policy cannot be set",
		} {
			c.refused(errOf(c.create(zone, `{"name": "prod", `+fields+`}`)), 400, words)
		}
		c.refused(errOf(c.create("projects/p/locations/mars", withPool)), 400, "does not exist")
		c.equal(len(c.GKE.Clusters()), 0)
	})
}

// sample sets a field to some value other than its zero.
func sample(message protoreflect.Message, field protoreflect.FieldDescriptor) {
	switch {
	case field.IsList():
		list := message.Mutable(field).List()
		list.Append(list.NewElement())
	case field.Message() != nil:
		message.Mutable(field)
	default:
		message.Set(field, map[protoreflect.Kind]protoreflect.Value{
			protoreflect.StringKind: protoreflect.ValueOfString("none"), protoreflect.BoolKind: protoreflect.ValueOfBool(true),
			protoreflect.EnumKind: protoreflect.ValueOfEnum(1), protoreflect.Int64Kind: protoreflect.ValueOfInt64(50),
		}[field.Kind()])
	}
}

func TestEveryUpdateFieldHasAPlace(t *testing.T) {
	inCloud(t, emulator.Options{}, func(c *cloud) {
		c.done(c.create(zone, withPool))
		try := func(empty proto.Message, send func(proto.Message) error) {
			accepted, fields := 0, empty.ProtoReflect().Descriptor().Fields()
			for i := range fields.Len() {
				request := proto.Clone(empty)
				sample(request.ProtoReflect(), fields.Get(i))
				if err := send(request); err == nil {
					accepted++
				} else if !strings.Contains(err.Error(), "Error 40") || strings.Contains(err.Error(), "emulator") {
					c.Errorf("%s: %v", fields.Get(i).Name(), err)
				}
				pass(operationTime)
			}
			if accepted < fields.Len()/2 {
				c.Errorf("only %d of %d fields were accepted", accepted, fields.Len())
			}
		}
		try(&pb.ClusterUpdate{}, func(update proto.Message) error { return errOf(c.update(protojson.Format(update))) })
		try(&pb.UpdateNodePoolRequest{}, func(update proto.Message) error { return errOf(c.updatePool(protojson.Format(update))) })
	})
}

func TestSetCalls(t *testing.T) {
	inCloud(t, emulator.Options{}, func(c *cloud) {
		ctx := c.Context()
		c.done(c.create(zone, withPool))
		labels := &pb.SetLabelsRequest{Name: prod, ResourceLabels: map[string]string{"team": "shop"}}
		c.refused(errOf(c.gke.SetLabels(ctx, labels)), 400, "fingerprint mismatch")
		labels.LabelFingerprint = c.cluster().LabelFingerprint
		c.done(c.gke.SetLabels(ctx, labels))
		c.refused(errOf(c.gke.SetLabels(ctx, labels)), 400, "fingerprint mismatch")

		policy := &pb.SetNetworkPolicyRequest{Name: prod, NetworkPolicy: &pb.NetworkPolicy{Enabled: true}}
		c.refused(errOf(c.gke.SetNetworkPolicy(ctx, policy)), 400, "addon must be enabled")
		c.done(c.gke.SetAddonsConfig(ctx, &pb.SetAddonsConfigRequest{Name: prod, AddonsConfig: parse[pb.AddonsConfig](`{"networkPolicyConfig": {}}`)}))
		c.done(c.gke.SetNetworkPolicy(ctx, policy))
		c.done(c.gke.SetLegacyAbac(ctx, &pb.SetLegacyAbacRequest{Name: prod, Enabled: true}))
		c.done(c.gke.SetLoggingService(ctx, &pb.SetLoggingServiceRequest{Name: prod, LoggingService: "none"}))
		c.equal(c.cluster().MaintenancePolicy.ResourceVersion, "e3b0c442")
		c.done(c.gke.SetMaintenancePolicy(ctx, &pb.SetMaintenancePolicyRequest{
			Name: prod, MaintenancePolicy: parse[pb.MaintenancePolicy](`{"window": {"dailyMaintenanceWindow": {"startTime": "6:00"}}}`),
		}))
		c.done(c.update(`{"desiredLocations": ["us-central1-a", "us-central1-b"]}`))

		got := c.cluster()
		c.equal(got.ResourceLabels, labels.ResourceLabels)
		c.equal([]bool{got.NetworkPolicy.Enabled, got.LegacyAbac.Enabled, got.AddonsConfig.GcePersistentDiskCsiDriverConfig.Enabled}, []bool{true, true, true})
		c.equal([]string{got.LoggingService, got.MaintenancePolicy.Window.GetDailyMaintenanceWindow().StartTime}, []string{"none", "06:00"})
		c.equal([]any{got.NodePools[0].Locations, len(c.plane.names())}, []any{got.Locations, 6})
	})
}

func TestUpgrades(t *testing.T) {
	inCloud(t, emulator.Options{}, func(c *cloud) {
		config := must(c.gke.GetServerConfig(c.Context(), &pb.GetServerConfigRequest{Name: zone}))
		c.equal(len(config.Channels), 4)
		c.done(c.create(zone, `{"name": "prod", "initialClusterVersion": "1.32", "releaseChannel": {}, "nodePools": [{"name": "web", "initialNodeCount": 1}]}`))
		master := func(version string) (*pb.Operation, error) {
			return c.gke.UpdateMaster(c.Context(), &pb.UpdateMasterRequest{Name: prod, MasterVersion: version})
		}
		c.refused(errOf(master("1.34")), 400, "more than a minor version at a time")
		c.refused(errOf(master("1.31")), 400, "not newer than the current version")
		c.equal(c.done(master("1.33.4")).OperationType, pb.Operation_UPGRADE_MASTER)
		c.equal(c.cluster().CurrentMasterVersion, "1.33.4-gke.900")
		c.refused(errOf(c.updatePool(`{"nodeVersion": "1.33.12"}`)), 400, "cannot be greater than current master")
		c.done(master("1.34"))
		c.refused(errOf(master("1.35")), 400, "more than two minor versions behind")
		c.done(c.updatePool(`{"nodeVersion": "-"}`))
		c.done(master("1.35"))

		c.inject(`{"autoUpgrade": [{"cluster": %q}]}`, prod)
		pass(2 * operationTime)
		c.equal(c.plane.nodes[c.plane.names()[0]].Status.NodeInfo.KubeletVersion, "v1.36.0-gke.3302004")
		c.equal(slices.Contains(config.ValidMasterVersions, c.cluster().CurrentNodeVersion), true)
	})
}

func TestAutopilot(t *testing.T) {
	inCloud(t, emulator.Options{}, func(c *cloud) {
		const name = region + "/clusters/%s"
		c.done(c.create(region, `{"name": "new", "autopilot": {"enabled": true}}`))
		dns := c.GKE.Cluster(fmt.Sprintf(name, "new")).NetworkConfig.DnsConfig
		c.equal(dns, parse[pb.DNSConfig](`{"clusterDns": "CLOUD_DNS", "clusterDnsScope": "CLUSTER_SCOPE", "clusterDnsDomain": "cluster.local"}`))

		old := fmt.Sprintf(name, "old")
		c.inject(`{"lateDnsConfig": true}`)
		c.done(c.create(region, `{"name": "old", "autopilot": {"enabled": true}}`))
		c.equal([]any{c.GKE.Cluster(old).NetworkConfig.DnsConfig == nil, len(c.GKE.Cluster(old).NodePools)}, []any{true, 1})
		c.inject(`{"addFields": [%q]}`, old)
		c.equal(c.GKE.Cluster(old).NetworkConfig.DnsConfig, dns)
		c.refused(errOf(c.gke.ListNodePools(c.Context(), &pb.ListNodePoolsRequest{Parent: old})), 400, "cannot be accessed or modified")
		c.refused(errOf(c.deletePool(old+"/nodePools/default-pool")), 400, "cannot be accessed or modified")
	})
}
