package spec

import (
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// traits is what is known of how the cloud treats a field, beyond what its rule says.
type traits struct {
	// meets reports whether a value that is spelled differently is still what was wanted.
	meets func(want, found, project string) bool
	// respell turns what people type into what the cloud accepts.
	respell func(string) []string
	// absent is what it means when the cloud leaves the field out.
	absent string
	// twin is another name for the same setting; opposite if one is the other's negation.
	twin     *field
	opposite bool
	// rivals are inherited values that cannot stand once this field changes.
	rivals []*field
	// onlyWith is the switch without which the field means nothing.
	onlyWith *field
	// overrider is a newer field beside this one that, once set, makes the cloud ignore it.
	overrider *field
	// reserved keys are the cloud's or ours, never the user's.
	reserved func(key string) bool
	// identity is the field by which a list's elements are recognised.
	identity protoreflect.Name

	floor       bool // a least version
	filled      bool // zero asks the cloud to choose
	zeroCounts  bool // the enum's zero is a choice
	presence    bool // the block says something even when empty
	emptiable   bool // the list is meant to be empty when its block is there without it
	permanent   bool // dropping the list, or an entry, removes nothing
	afterCreate bool // creation may ignore it, though an update does not
	stepwise    bool // one change may take several calls
}

const (
	ipEndpoints = "controlPlaneEndpointsConfig.ipEndpointsConfig."
	authorized  = ipEndpoints + "authorizedNetworksConfig."
	oldNetworks = "masterAuthorizedNetworksConfig."
	ipPolicy    = "ipAllocationPolicy."
	napDefaults = "autoscaling.autoprovisioningNodePoolDefaults."
	podRanges   = ipPolicy + "additionalPodRangesConfig"

	googleAccess   = authorized + "gcpPublicCidrsAccessEnabled"
	defaultKubelet = "nodePoolDefaults.nodeConfigDefaults.nodeKubeletConfig"
)

// traitRows gives traits to each field whose kind and path end in one of the words.
var traitRows = []struct {
	endings string
	give    func(*field)
}{
	{`initialClusterVersion version`, func(f *field) {
		f.floor = true
		f.filled = true
		f.meets = meetsFloor
		f.respell = respellVersion
	}},
	{`Cluster.network`, func(f *field) {
		f.filled = true
		f.meets = sameNetwork
	}},
	{`subnetwork privateEndpointSubnetwork`, func(f *field) {
		f.filled = true
		f.meets = sameSubnetwork
	}},
	{`clusterIpv4Cidr clusterIpv4CidrBlock servicesIpv4Cidr servicesIpv4CidrBlock nodeIpv4Cidr nodeIpv4CidrBlock
		tpuIpv4CidrBlock podIpv4CidrBlock masterIpv4CidrBlock`, func(f *field) {
		f.filled = true
		f.meets = meetsRange
	}},
	{`imageType`, func(f *field) {
		f.filled = true
		f.meets = sameLetters
	}},
	{`machineType diskType vmSize instanceType minCpuPlatform`, func(f *field) { f.meets = sameLetters }},
	{`resourceGroupId virtualNetworkId subnetId endpointSubnetId serviceLoadBalancerSubnetId tenantId applicationId`,
		func(f *field) { f.meets = sameLetters }},
	{`recurrence`, func(f *field) { f.meets = sameRecurrence }},
	{`dailyMaintenanceWindow.startTime`, func(f *field) {
		f.meets = sameTimeOfDay
		f.respell = respellTimeOfDay
	}},
	{`cpuCfsQuotaPeriod imageMinimumGcAge imageMaximumGcAge maxContainerRestartPeriod`, func(f *field) { f.meets = sameDuration }},
	{`oauthScopes`, func(f *field) {
		f.permanent = true
		f.respell = expandScope
	}},
	{napDefaults + `oauthScopes`, func(f *field) { f.meets = meetsScopes }},
	{`fleet.project`, func(f *field) { f.meets = sameProject }},
	{`azureClient`, func(f *field) { f.meets = sameLastSegment }},
	{`databaseEncryption.state`, func(f *field) { f.meets = alsoMetBy(`"ENCRYPTED"`, `"ALL_OBJECTS_ENCRYPTION_ENABLED"`) }},
	{`clusterDns`, func(f *field) { f.meets = alsoMetBy(`"KUBE_DNS"`, `"PLATFORM_DEFAULT"`) }},
	// GKE turns subsetting on by itself, and cannot turn it off.
	{`enableL4ilbSubsetting`, func(f *field) { f.meets = alsoMetBy("false", "true") }},

	{`machineType diskType diskSizeGb sizeGb provisionedIops provisionedThroughput maxPodsPerNode podRange
		useIpAliases clusterSecondaryRangeName servicesSecondaryRangeName loggingService monitoringService
		clusterDnsDomain maxParallelImagePulls vmSize instanceType sizeGib iops throughput`, func(f *field) { f.filled = true }},
	{`releaseChannel.channel`, func(f *field) { f.zeroCounts = true }},
	{`autoscaledRolloutPolicy bootDiskProfile ephemeralLocalSsdProfile`, func(f *field) { f.presence = true }},
	{`enableComponents`, func(f *field) { f.emptiable = true }},
	{`locations enabledApis alphaClusterFeatureGates serviceAccountSigningKeys serviceAccountVerificationKeys
		adminUsers subnetIds podAddressCidrBlocks serviceAddressCidrBlocks replicaPlacements`, func(f *field) { f.permanent = true }},
	{`taints config.tags networkTags.tags enabledApis podRangeNames`, func(f *field) { f.shape = entries }},
	{`args registryHosts additionalNodeNetworkConfigs additionalPodNetworkConfigs`, func(f *field) { f.shape = ordered }},
	{`accelerators`, func(f *field) { f.identity = "accelerator_type" }},
	{`resourceLimits`, func(f *field) { f.identity = "resource_type" }},
	{`cidrBlocks`, func(f *field) { f.identity = "cidr_block" }},
	{`resourceLabels`, func(f *field) { f.reserved = func(key string) bool { return isGoogleLabel(key) || isOurLabel(key) } }},
	{`NodePool.config.labels nodeConfig.labels`, func(f *field) {
		f.reserved = func(key string) bool { return isSandboxLabel(key) || key == PoolLabel }
	}},
	{`podRangeNames additionalIpRangesConfigs gcePersistentDiskCsiDriverConfig.enabled`, func(f *field) { f.afterCreate = true }},
	{`Cluster.locations NodePool.locations initialClusterVersion`, func(f *field) { f.stepwise = true }},
}

// absentMeans is keyed by endings too. A plain bool that is missing from a block that is there is
// false, whatever this says.
var absentMeans = map[string]string{
	"cpuCfsQuota":                  "true",
	"ipEndpointsConfig.enabled":    "true",
	"cloudRunConfig.disabled":      "true",
	"kubernetesDashboard.disabled": "true",
	"networkPolicyConfig.disabled": "true",
	"serviceAccount":               `"default"`,
	"minCpuPlatform":               `"automatic"`,
	"cpuManagerPolicy":             `"none"`,
	"stackType":                    `"IPV4"`,
	"datapathProvider":             `"LEGACY_DATAPATH"`,
	"clusterDns":                   `"PLATFORM_DEFAULT"`,
	"gatewayApiConfig.channel":     `"CHANNEL_DISABLED"`,
	"inTransitEncryptionConfig":    `"IN_TRANSIT_ENCRYPTION_DISABLED"`,
	"privateIpv6GoogleAccess":      `"PRIVATE_IPV6_GOOGLE_ACCESS_DISABLED"`,
	"databaseEncryption.state":     `"DECRYPTED"`,
	"evaluationMode":               `"DISABLED"`,
	"autoscalingProfile":           `"BALANCED"`,
	"variantConfig.variant":        `"DEFAULT"`,
	"workloadMetadataConfig.mode":  `"GCE_METADATA"`,
	"upgradeSettings.strategy":     `"SURGE"`,
}

// twins pairs each deprecated or mirrored field with its present name.
var twins = map[string][][2]string{
	"Cluster": {
		{oldNetworks + "enabled", authorized + "enabled"},
		{oldNetworks + "cidrBlocks", authorized + "cidrBlocks"},
		{oldNetworks + "gcpPublicCidrsAccessEnabled", authorized + "gcpPublicCidrsAccessEnabled"},
		{oldNetworks + "privateEndpointEnforcementEnabled", authorized + "privateEndpointEnforcementEnabled"},
		{"privateClusterConfig.enablePrivateEndpoint", ipEndpoints + "enablePublicEndpoint"},
		{"privateClusterConfig.masterGlobalAccessConfig.enabled", ipEndpoints + "globalAccess"},
		{"privateClusterConfig.privateEndpointSubnetwork", ipEndpoints + "privateEndpointSubnetwork"},
		{"privateClusterConfig.enablePrivateNodes", "networkConfig.defaultEnablePrivateNodes"},
		{"clusterIpv4Cidr", ipPolicy + "clusterIpv4CidrBlock"},
		{ipPolicy + "clusterIpv4Cidr", ipPolicy + "clusterIpv4CidrBlock"},
		{ipPolicy + "servicesIpv4Cidr", ipPolicy + "servicesIpv4CidrBlock"},
		{ipPolicy + "nodeIpv4Cidr", ipPolicy + "nodeIpv4CidrBlock"},
	},
	"NodePool": {
		{"config.bootDisk.diskType", "config.diskType"},
		{"config.bootDisk.sizeGb", "config.diskSizeGb"},
	},
}

// relation ties each field on the left to each on the right. Paths are words, after a prefix.
type relation struct{ prefix, left, right string }

// exclusions hold both ways: a change on either side displaces what is inherited on the other.
var exclusions = map[string][]relation{
	"Cluster": {
		{"binaryAuthorization.", "enabled", "evaluationMode"},
		{"monitoringConfig.advancedDatapathObservabilityConfig.", "relayMode", "enableRelay"},
		{ipPolicy, "useRoutes", "useIpAliases"},
		{ipPolicy, "clusterSecondaryRangeName", "clusterIpv4CidrBlock"},
		{ipPolicy, "servicesSecondaryRangeName", "servicesIpv4CidrBlock"},
		{"", "privateClusterConfig.masterIpv4CidrBlock", ipEndpoints + "privateEndpointSubnetwork"},
	},
	"NodePool": {
		{"autoscaling.", "minNodeCount maxNodeCount", "totalMinNodeCount totalMaxNodeCount"},
		{"config.", "spot", "preemptible"},
		{"config.", "localSsdCount", "localNvmeSsdBlockConfig.localSsdCount ephemeralStorageLocalSsdConfig.localSsdCount"},
		{"networkConfig.", "podRange", "podIpv4CidrBlock"},
	},
}

const inSubnetwork = ipPolicy + "clusterSecondaryRangeName " + ipPolicy + "servicesSecondaryRangeName"

// dependents hold one way: a change on the left leaves what is inherited on the right meaningless.
var dependents = map[string][]relation{
	"Cluster": {
		{"", "network", "subnetwork " + inSubnetwork + " " + ipEndpoints + "privateEndpointSubnetwork"},
		{"", "subnetwork", inSubnetwork},
		{ipPolicy, "useRoutes", "clusterSecondaryRangeName servicesSecondaryRangeName servicesIpv4CidrBlock"},
		{"", ipPolicy + "useRoutes", "defaultMaxPodsConstraint"},
		{"", "networkConfig.datapathProvider", "networkPolicy addonsConfig.networkPolicyConfig"},
		{"networkConfig.dnsConfig.", "clusterDns", "clusterDnsScope clusterDnsDomain additiveVpcScopeDnsDomain"},
	},
	"NodePool": {
		{"config.", "diskType", "bootDisk.provisionedIops bootDisk.provisionedThroughput"},
		{"config.", "imageType", "nodeImageConfig"},
		{"config.", "localNvmeSsdBlockConfig.localSsdCount", "ephemeralStorageLocalSsdConfig"},
		{"config.", "ephemeralStorageLocalSsdConfig.localSsdCount", "localNvmeSsdBlockConfig"},
		{"config.reservationAffinity.", "consumeReservationType", "key values"},
		{"networkConfig.", "subnetwork", "podRange"},
	},
}

// switches are on the left; GKE refuses or drops the fields on the right while theirs is off.
var switches = map[string][]relation{
	"Cluster": {
		{"autoscaling.", "enableNodeAutoprovisioning", "resourceLimits"},
		{"networkPolicy.", "enabled", "provider"},
		{"authenticatorGroupsConfig.", "enabled", "securityGroup"},
		{"notificationConfig.pubsub.", "enabled", "topic filter"},
		{oldNetworks, "enabled", "cidrBlocks"},
		{authorized, "enabled", "cidrBlocks"},
		{ipEndpoints, "enabled", "enablePublicEndpoint globalAccess authorizedNetworksConfig privateEndpointSubnetwork"},
	},
	"NodePool": {
		{"autoscaling.", "enabled", "minNodeCount maxNodeCount totalMinNodeCount totalMaxNodeCount locationPolicy"},
		{"config.linuxNodeConfig.swapConfig.", "enabled", "encryptionConfig bootDiskProfile ephemeralLocalSsdProfile dedicatedLocalSsdProfile"},
	},
}

// overriders have the older field on the left.
var overriders = map[string][]relation{
	"Cluster": {{"binaryAuthorization.", "enabled", "evaluationMode"}},
}

func (k *kind) learnTraits() {
	for path, f := range k.byPath {
		full := "." + k.name + "." + path
		for _, row := range traitRows {
			for ending := range strings.FieldsSeq(row.endings) {
				if strings.HasSuffix(full, "."+ending) {
					row.give(f)
				}
			}
		}
		for ending, text := range absentMeans {
			if strings.HasSuffix(full, "."+ending) {
				f.absent = text
			}
		}
	}
	for _, pair := range twins[k.name] {
		older := k.must(pair[0])
		newer := k.must(pair[1])
		older.twin = newer
		newer.twin = older
		older.opposite = older.desc.Name() == "enable_private_endpoint"
		newer.opposite = older.opposite
	}
	k.relate(exclusions, func(a, b *field) {
		a.rivals = append(a.rivals, b)
		b.rivals = append(b.rivals, a)
	})
	k.relate(dependents, func(a, b *field) { a.rivals = append(a.rivals, b) })
	k.relate(overriders, func(a, b *field) { a.overrider = b })
	k.relate(switches, func(a, b *field) { b.onlyWith = a })
}

func (k *kind) relate(table map[string][]relation, tie func(left, right *field)) {
	for _, r := range table[k.name] {
		for left := range strings.FieldsSeq(r.left) {
			for right := range strings.FieldsSeq(r.right) {
				tie(k.must(r.prefix+left), k.must(r.prefix+right))
			}
		}
	}
}
