package spec

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	gkev1 "github.com/windlass/windlass/api/windlass/gke/v1"
)

// parse reads the inside of a YAML flow mapping.
func parse[M proto.Message](text string, into M) M {
	var value any
	if err := yaml.Unmarshal([]byte("{"+text+"}"), &value); err != nil {
		panic(err)
	}
	data, err := json.Marshal(value)
	if err == nil {
		err = protojson.Unmarshal(data, into)
	}
	if err != nil {
		panic(fmt.Sprintf("%s: %v", text, err))
	}
	return into
}

func pool(text string) *gkev1.NodePool           { return parse(text, &gkev1.NodePool{}) }
func cluster(text string) *gkev1.Cluster         { return parse(text, &gkev1.Cluster{}) }
func livePool(text string) *containerpb.NodePool { return parse(text, &containerpb.NodePool{}) }

func liveCluster(text string) *containerpb.Cluster {
	return parse(`selfLink: "https://container.example/v1/projects/shop/locations/us-east1/clusters/c", `+text, &containerpb.Cluster{})
}

// expect takes each difference as "path cause class", with "removal" for the cause of one.
func expect(t *testing.T, diffs []Difference, want ...string) {
	t.Helper()
	var got []string
	for _, d := range diffs {
		cause := d.Cause.String()
		if d.Removal {
			cause = "removal"
		}
		got = append(got, fmt.Sprint(d.Path, " ", cause, " ", d.Class))
	}
	if !slices.Equal(got, want) {
		t.Errorf("differences are %q, want %q\n%+v", got, want, diffs)
	}
}

func expectMessage(t *testing.T, got proto.Message, want string) {
	t.Helper()
	if diff := cmp.Diff(parse(want, got.ProtoReflect().New().Interface()), got, protocmp.Transform()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

const (
	hostNetwork = `network: prod, subnetwork: nodes, networkConfig: {network: projects/host/global/networks/prod,
		subnetwork: projects/host/regions/us-east1/subnetworks/nodes}`
	ownNetwork = `network: prod, networkConfig: {network: projects/shop/global/networks/prod}`
)

func recurring(rule, start string) string {
	return fmt.Sprintf(`maintenancePolicy: {window: {recurringWindow: {recurrence: %q, window: {startTime: %q}}}}`, rule, start)
}

func TestClusterSpellings(t *testing.T) {
	const utc = "2027-01-31T15:30:00Z"
	for _, c := range []struct{ name, want, live, differs string }{
		{"short network", `network: prod`, ownNetwork, ""},
		{"relative network", `network: global/networks/prod`, ownNetwork, ""},
		{"network by project number", `network: projects/123/global/networks/prod`, ownNetwork, ""},
		{"shared VPC", `network: projects/host/global/networks/prod,
			subnetwork: "https://www.googleapis.com/compute/v1/projects/host/regions/us-east1/subnetworks/nodes"`, hostNetwork, ""},
		{"own network is not the host's", `network: prod`, hostNetwork, "network edited replace"},
		{"host's network is not our own", `network: projects/host/global/networks/prod`, ownNetwork, "network edited replace"},
		{"other subnetwork", `subnetwork: projects/shop/regions/us-east1/subnetworks/nodes`, hostNetwork, "subnetwork edited replace"},
		{"unset subnetwork", `subnetwork: ""`, `subnetwork: default`, ""},
		{"mask", `ipAllocationPolicy: {clusterIpv4CidrBlock: /14}`, `ipAllocationPolicy: {clusterIpv4CidrBlock: 10.4.0.0/14}`, ""},
		{"other mask", `clusterIpv4Cidr: /4`, `clusterIpv4Cidr: 10.4.0.0/14`, "clusterIpv4Cidr edited replace"},
		{"instant and rule", recurring("FREQ=DAILY", "2027-02-01T00:30:00+09:00"), recurring("FREQ=WEEKLY;BYDAY=MO,TU,WE,TH,FR,SA,SU", utc), ""},
		{"order of days", recurring("RRULE:freq=weekly;byday=SU,SA;INTERVAL=1", utc), recurring("FREQ=WEEKLY;BYDAY=SA,SU", utc), ""},
		{"other days", recurring("FREQ=DAILY", utc), recurring("FREQ=WEEKLY;BYDAY=SA,SU", utc),
			"maintenancePolicy.window.recurringWindow.recurrence edited update"},
		{"daily window", `maintenancePolicy: {window: {dailyMaintenanceWindow: {startTime: "6:00"}}}`,
			`maintenancePolicy: {window: {dailyMaintenanceWindow: {startTime: "06:00", duration: PT4H0M0S}}}`, ""},
		{"default exclusion scope", `maintenancePolicy: {window: {maintenanceExclusions: {sale: {maintenanceExclusionOptions: {scope: NO_UPGRADES}}}}}`,
			`maintenancePolicy: {window: {maintenanceExclusions: {sale: {maintenanceExclusionOptions: {}}}}}`, ""},
		{"Autopilot's defaults", `autopilot: {enabled: true}`, `autopilot: {enabled: true}, nodeConfig: {taints: [{key: spot}]},
			networkConfig: {dnsConfig: {clusterDns: CLOUD_DNS, clusterDnsScope: CLUSTER_SCOPE, clusterDnsDomain: cluster.local}}`, ""},
		{"one field of Autopilot's DNS", `networkConfig: {dnsConfig: {additiveVpcScopeDnsDomain: shop.internal}}`,
			`networkConfig: {dnsConfig: {clusterDns: CLOUD_DNS}}`, "networkConfig.dnsConfig.additiveVpcScopeDnsDomain edited update"},
		{"upgraded past the floor", `initialClusterVersion: "1.33"`, `initialClusterVersion: 1.32.1-gke.1, currentMasterVersion: 1.34.0-gke.5`, ""},
		{"below the floor", `initialClusterVersion: "1.35"`, `currentMasterVersion: 1.34.0-gke.5`, "initialClusterVersion edited update"},
		{"zones in any order", `locations: [a, b, c]`, `locations: [a, c, b]`, ""},
		{"older name", `privateClusterConfig: {enablePrivateEndpoint: true}`,
			`controlPlaneEndpointsConfig: {ipEndpointsConfig: {enablePublicEndpoint: false}}`, ""},
		{"a network let in by someone else", `masterAuthorizedNetworksConfig: {cidrBlocks: [{cidrBlock: 10.0.0.0/8}]}`,
			`masterAuthorizedNetworksConfig: {cidrBlocks: [{cidrBlock: 10.0.0.0/8}, {cidrBlock: 0.0.0.0/0}]}`,
			"masterAuthorizedNetworksConfig.cidrBlocks edited update"},
		{"encryption", `databaseEncryption: {state: ENCRYPTED}`, `databaseEncryption: {state: ALL_OBJECTS_ENCRYPTION_ENABLED}`, ""},
		{"binary authorization", `binaryAuthorization: {enabled: true}`, `binaryAuthorization: {evaluationMode: PROJECT_SINGLETON_POLICY_ENFORCE}`, ""},
		{"no channel", `releaseChannel: {channel: UNSPECIFIED}`, `releaseChannel: {channel: REGULAR}`, "releaseChannel.channel edited update"},
		{"no logs", `loggingConfig: {componentConfig: {}}`, `loggingConfig: {componentConfig: {enableComponents: [WORKLOADS]}}`,
			"loggingConfig.componentConfig.enableComponents edited update"},
		{"add-on that is off when absent", `addonsConfig: {cloudRunConfig: {disabled: false}}`, ``, "addonsConfig.cloudRunConfig.disabled edited update"},
		{"add-on that is on when absent", `addonsConfig: {httpLoadBalancing: {disabled: false}}`, ``, ""},
		{"initial fields", `initialNodeCount: 3, nodeConfig: {machineType: a}`, `nodeConfig: {machineType: b}`, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			expect(t, Compare(cluster(c.want), liveCluster(c.live), nil), slices.DeleteFunc([]string{c.differs}, isEmpty)...)
		})
	}
}

func isEmpty(s string) bool { return s == "" }

func TestPoolSpellings(t *testing.T) {
	for _, c := range []struct{ name, want, live, differs string }{
		{"added labels", `config: {resourceLabels: {team: shop}}`, `config: {resourceLabels: {team: shop, goog-new: x, windlass-id: y}}`, ""},
		{"empty label", `config: {labels: {team: ""}}`, ``, `config.labels["team"] edited update`},
		{"added taints and drivers", `config: {accelerators: [{acceleratorType: t4, acceleratorCount: 1}], taints: [{key: team, effect: NO_SCHEDULE}]}`,
			`config: {accelerators: [{acceleratorType: t4, acceleratorCount: 1, gpuDriverInstallationConfig: {gpuDriverVersion: DEFAULT}}],
			taints: [{key: nvidia.com/gpu, value: present, effect: NO_SCHEDULE}, {key: team, effect: NO_SCHEDULE}]}`, ""},
		{"taint's value", `config: {taints: [{key: a, effect: NO_EXECUTE}]}`, `config: {taints: [{key: a, value: b, effect: NO_EXECUTE}]}`,
			`config.taints["a:NO_EXECUTE"] edited rotate`},
		{"leading v", `version: v1.33.3-gke.100`, `version: 1.33.3-gke.100`, ""},
		{"auto-upgraded", `version: 1.33.4-gke.100`, `version: 1.33.4-gke.900`, ""},
		{"numbers, not letters", `version: 1.33.10`, `version: 1.33.9-gke.900`, "version edited rotate"},
		{"letter case", `config: {imageType: cos_containerd}`, `config: {imageType: COS_CONTAINERD}`, ""},
		{"scope aliases", `config: {oauthScopes: [storage-ro, cloud-platform]}`,
			`config: {oauthScopes: ["` + scopePrefix + `cloud-platform", "` + scopePrefix + `devstorage.read_only"]}`, ""},
		{"false, zero and empty", `config: {spot: false, localSsdCount: 0, gvnic: {}, machineType: "", minCpuPlatform: AUTOMATIC}`,
			`config: {gvnic: {enabled: true}, machineType: e2-medium}`, ""},
		{"false counts", `config: {spot: false}`, `config: {spot: true}`, "config.spot edited rotate"},
		{"true when absent", `config: {kubeletConfig: {cpuCfsQuota: false}}`, ``, "config.kubeletConfig.cpuCfsQuota edited rotate"},
		{"mirror", `config: {bootDisk: {sizeGb: 50}}`, `config: {diskSizeGb: 50}`, ""},
		{"limits while off", `autoscaling: {enabled: false, maxNodeCount: 3}`, `autoscaling: {}`, ""},
		{"resized", `initialNodeCount: 1`, `initialNodeCount: 6`, ""},
		{"order of arguments", `config: {linuxNodeConfig: {customNodeInit: {initScript: {args: [a, b]}}}}`,
			`config: {linuxNodeConfig: {customNodeInit: {initScript: {args: [b, a]}}}}`, "config.linuxNodeConfig.customNodeInit.initScript.args edited rotate"},
	} {
		t.Run(c.name, func(t *testing.T) {
			expect(t, Compare(pool(c.want), livePool(c.live), nil), slices.DeleteFunc([]string{c.differs}, isEmpty)...)
		})
	}
}

func TestChanges(t *testing.T) {
	before := cluster(`network: prod, description: a, initialClusterVersion: "1.34", locations: [a, b], resourceLabels: {x: "1"}`)
	expect(t, Changes(before, before))
	expect(t, Changes(before, cluster(`network: projects/p/global/networks/prod, initialClusterVersion: "1.33", locations: [b, a],
		subnetwork: s, enableTpu: false`)),
		"description released replace", "initialClusterVersion edited update", `resourceLabels["x"] removal update`, "subnetwork edited replace")
}
