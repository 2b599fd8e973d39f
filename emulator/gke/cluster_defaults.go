package gke

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	pb "cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
)

const (
	loggingService    = "logging.googleapis.com/kubernetes"
	monitoringService = "monitoring.googleapis.com/kubernetes"
	noService         = "none"
)

// ensure returns the message in a field, creating it if it is absent.
func ensure[T any](field **T) *T {
	if *field == nil {
		*field = new(T)
	}
	return *field
}

// fill sets a field that is unset.
func fill[T comparable](field *T, value T) { *field = cmp.Or(*field, value) }

func randomHex(digits int) string {
	bytes := make([]byte, digits/2)
	_, _ = rand.Read(bytes) // documented never to fail
	return hex.EncodeToString(bytes)
}

// digest is the eight-digit hash in label fingerprints and maintenance policy versions.
func digest(message proto.Message) string {
	bytes, _ := proto.MarshalOptions{Deterministic: true}.Marshal(message) // it was parsed, so it is valid
	sum := sha256.Sum256(bytes)
	return hex.EncodeToString(sum[:4])
}

// fillNewCluster sets what is decided once, at creation.
func (p *project) fillNewCluster(c *pb.Cluster) {
	c.Id = randomHex(64)
	c.Zone = c.Location
	c.Status = pb.Cluster_PROVISIONING
	c.SelfLink = locationLink(p.id, c.Location) + "/clusters/" + c.Name
	c.CreateTime = time.Now().UTC().Format("2006-01-02T15:04:05+00:00")
	c.Endpoint = ""
	c.StatusMessage = ""
	c.Conditions = nil
	c.InstanceGroupUrls = nil
	c.CurrentNodeCount = 0
	if len(c.Locations) == 0 {
		c.Locations = defaultZones(c.Location)
	}
	if c.GetAutopilot().GetEnabled() {
		p.fillAutopilot(c)
	}
	p.fillNetwork(c)
	adoptLegacyEndpoints(c)
	ensure(&ensure(&c.MasterAuth).ClientCertificateConfig)
	addons := ensure(&c.AddonsConfig)
	// GKE turns this driver on in a new cluster even when asked not to.
	addons.GcePersistentDiskCsiDriverConfig = &pb.GcePersistentDiskCsiDriverConfig{Enabled: true}
	fill(&addons.KubernetesDashboard, &pb.KubernetesDashboard{Disabled: true})
	fill(&addons.NetworkPolicyConfig, &pb.NetworkPolicyConfig{Disabled: true})
	if atLeast(c.CurrentMasterVersion, "1.34.1") {
		fill(&addons.DnsCacheConfig, &pb.DnsCacheConfig{Enabled: true})
	}
	fill(&c.ShieldedNodes, &pb.ShieldedNodes{Enabled: true})
	fill(&c.DefaultMaxPodsConstraint, &pb.MaxPodsConstraint{MaxPodsPerNode: 110})
	fill(&ensure(&c.AnonymousAuthenticationConfig).Mode, pb.AnonymousAuthenticationConfig_LIMITED)
	fill(&ensure(&c.ControlPlaneEgress).Mode, pb.ControlPlaneEgress_VIA_CONTROL_PLANE)
	fill(&ensure(&c.PodAutoscaling).HpaProfile, pb.PodAutoscaling_PERFORMANCE.Enum())
	if atLeast(c.CurrentMasterVersion, "1.35.3") {
		fill(&ensure(&c.NodeCreationConfig).NodeCreationMode, pb.NodeCreationConfig_VIA_KUBELET)
	}
	fillNewTelemetry(c)
	p.fillCluster(c)
}

func (p *project) fillNetwork(c *pb.Cluster) {
	network := ensure(&c.NetworkConfig)
	region := regionOf(c.Location)
	network.Network = computePath(cmp.Or(c.Network, network.Network, "default"), "projects/"+p.id+"/global/networks/")
	policy := ensure(&c.IpAllocationPolicy)
	if policy.CreateSubnetwork {
		fill(&policy.SubnetworkName, "gke-"+c.Name+"-subnet-"+c.Id[:8])
	}
	subnetwork := cmp.Or(c.Subnetwork, network.Subnetwork, policy.SubnetworkName, path.Base(network.Network))
	network.Subnetwork = computePath(subnetwork, "projects/"+projectOf(network.Network)+"/regions/"+region+"/subnetworks/")
	c.Network = path.Base(network.Network)
	c.Subnetwork = path.Base(network.Subnetwork)
	ensure(&network.DefaultSnatStatus)
	ensure(&network.ServiceExternalIpsConfig)

	policy.UseIpAliases = !policy.UseRoutes
	fill(&policy.StackType, pb.StackType_IPV4)
	ensure(&policy.PodCidrOverprovisionConfig)
	fill(&ensure(&policy.NetworkTierConfig).NetworkTier, pb.NetworkTierConfig_NETWORK_TIER_DEFAULT)
}

// computePath turns a short name, a path or a URL into a path.
func computePath(name, parent string) string {
	if _, tail, found := strings.Cut(name, "projects/"); found {
		return "projects/" + tail
	}
	return parent + path.Base(name)
}

// fillCluster sets the defaults, respellings and mirrors that follow every write.
func (p *project) fillCluster(c *pb.Cluster) {
	c.Etag = uuid.NewString()
	c.LabelFingerprint = digest(&pb.ResourceLabels{Labels: c.ResourceLabels})
	ensure(&c.LegacyAbac)
	ensure(&c.UserManagedKeysConfig)
	ensure(&ensure(&c.NotificationConfig).Pubsub)
	if proto.Size(c.NetworkPolicy) == 0 {
		c.NetworkPolicy = nil
	}
	if run := c.AddonsConfig.GetCloudRunConfig(); run != nil {
		fill(&run.LoadBalancerType, pb.CloudRunConfig_LOAD_BALANCER_TYPE_EXTERNAL)
	}
	enterprise := ensure(&c.EnterpriseConfig)
	enterprise.ClusterTier = cmp.Or(enterprise.DesiredTier, pb.EnterpriseConfig_STANDARD)
	posture := ensure(&c.SecurityPostureConfig)
	fill(&posture.Mode, pb.SecurityPostureConfig_BASIC.Enum())
	ensure(&posture.VulnerabilityMode)
	rbac := ensure(&c.RbacBindingConfig)
	fill(&rbac.EnableInsecureBindingSystemAuthenticated, new(true))
	fill(&rbac.EnableInsecureBindingSystemUnauthenticated, new(true))
	defaults := ensure(&ensure(&c.NodePoolDefaults).NodeConfigDefaults)
	fill(&ensure(&ensure(&defaults.LoggingConfig).VariantConfig).Variant, pb.LoggingVariantConfig_DEFAULT)
	ensure(&ensure(&defaults.NodeKubeletConfig).InsecureKubeletReadonlyPortEnabled)
	ensure(&ensure(&ensure(&c.NodePoolAutoConfig).NodeKubeletConfig).InsecureKubeletReadonlyPortEnabled)
	if fleet := c.Fleet; fleet.GetProject() != "" {
		fleet.Membership = fmt.Sprintf("//gkehub.googleapis.com/projects/%s/locations/%s/memberships/%s", fleet.Project, regionOf(c.Location), c.Name)
	}
	fillEncryption(ensure(&c.DatabaseEncryption))
	fillAutoscaling(ensure(&c.Autoscaling))
	fillMaintenance(ensure(&c.MaintenancePolicy))
	fillEndpoints(c)
}

func fillEncryption(e *pb.DatabaseEncryption) {
	if e.State == pb.DatabaseEncryption_ENCRYPTED || e.State == pb.DatabaseEncryption_ALL_OBJECTS_ENCRYPTION_ENABLED {
		e.State = pb.DatabaseEncryption_ALL_OBJECTS_ENCRYPTION_ENABLED
		e.CurrentState = pb.DatabaseEncryption_CURRENT_STATE_ALL_OBJECTS_ENCRYPTION_ENABLED.Enum()
		return
	}
	e.State = pb.DatabaseEncryption_DECRYPTED
	e.CurrentState = pb.DatabaseEncryption_CURRENT_STATE_DECRYPTED.Enum()
}

func fillAutoscaling(a *pb.ClusterAutoscaling) {
	fill(&a.AutoscalingProfile, pb.ClusterAutoscaling_BALANCED)
	defaults := ensure(&a.AutoprovisioningNodePoolDefaults)
	if len(defaults.OauthScopes) == 0 && defaults.ServiceAccount != "" {
		defaults.OauthScopes = scopes("userinfo.email", "cloud-platform")
	}
	defaults.OauthScopes = fillScopes(defaults.OauthScopes)
	if !slices.Contains(defaults.OauthScopes, scopePrefix+"cloud-platform") && !slices.Contains(defaults.OauthScopes, scopePrefix+"monitoring") {
		defaults.OauthScopes = append(defaults.OauthScopes, scopePrefix+"monitoring")
	}
	fill(&defaults.ServiceAccount, "default")
	defaults.ImageType = strings.ToUpper(cmp.Or(defaults.ImageType, defaultImageType))
	fill(&defaults.Management, &pb.NodeManagement{AutoRepair: true, AutoUpgrade: true})
	if strings.EqualFold(defaults.MinCpuPlatform, "automatic") {
		defaults.MinCpuPlatform = ""
	}
	if settings := defaults.UpgradeSettings; settings != nil {
		fillStrategy(settings)
	}
}

func fillMaintenance(policy *pb.MaintenancePolicy) {
	if proto.Size(policy.Window) == 0 {
		policy.Window = nil
	}
	if daily := policy.Window.GetDailyMaintenanceWindow(); daily != nil {
		daily.Duration = "PT4H0M0S"
		if start, err := time.Parse("15:04", daily.StartTime); err == nil {
			daily.StartTime = start.Format("15:04")
		}
	}
	if recurring := policy.Window.GetRecurringWindow(); recurring.GetRecurrence() == "FREQ=DAILY" {
		recurring.Recurrence = "FREQ=WEEKLY;BYDAY=MO,TU,WE,TH,FR,SA,SU"
	}
	policy.ResourceVersion = ""
	policy.ResourceVersion = digest(policy)
}

// adoptLegacyEndpoints carries a new cluster's older access settings into the block that superseded them.
func adoptLegacyEndpoints(c *pb.Cluster) {
	ip := ensure(&ensure(&c.ControlPlaneEndpointsConfig).IpEndpointsConfig)
	private := ensure(&c.PrivateClusterConfig)
	if proto.Size(ip.AuthorizedNetworksConfig) == 0 {
		ip.AuthorizedNetworksConfig = c.MasterAuthorizedNetworksConfig
	}
	fill(&ip.Enabled, new(true))
	fill(&ip.EnablePublicEndpoint, new(!private.EnablePrivateEndpoint))
	fill(&ip.GlobalAccess, new(private.MasterGlobalAccessConfig.GetEnabled()))
	fill(&ip.PrivateEndpointSubnetwork, private.PrivateEndpointSubnetwork)
	if private.EnablePrivateNodes {
		fill(&c.NetworkConfig.DefaultEnablePrivateNodes, new(true))
	}
	if !c.NetworkConfig.GetDefaultEnablePrivateNodes() && ip.GetEnablePublicEndpoint() {
		fill(&ensure(&ip.AuthorizedNetworksConfig).GcpPublicCidrsAccessEnabled, new(true))
	}
	if private.MasterIpv4CidrBlock != "" {
		fill(&ip.PrivateEndpointSubnetwork, endpointSubnet(c))
		fill(&ensure(&ip.AuthorizedNetworksConfig).PrivateEndpointEnforcementEnabled, new(true))
	}
}

// fillEndpoints completes the access settings and copies them to the older fields that mirror them.
func fillEndpoints(c *pb.Cluster) {
	endpoints := ensure(&c.ControlPlaneEndpointsConfig)
	private := ensure(&c.PrivateClusterConfig)
	dns := ensure(&endpoints.DnsEndpointConfig)
	ip := ensure(&endpoints.IpEndpointsConfig)
	ensure(&dns.AllowExternalTraffic)
	ensure(&dns.EnableK8STokensViaDns)
	ensure(&dns.EnableK8SCertsViaDns)
	fill(&ip.Enabled, new(true))
	if ip.GetEnabled() {
		fill(&ip.EnablePublicEndpoint, new(true))
		ensure(&ip.AuthorizedNetworksConfig)
		ip.PublicEndpoint = ""
		ip.PrivateEndpoint = c.Endpoint
	} else {
		ip.Reset()
		ip.Enabled = new(false)
	}
	if ip.GetEnablePublicEndpoint() {
		ip.PublicEndpoint = c.Endpoint
	}
	// Every kind of endpoint is the local one, so that no client is sent to a host of Google's.
	// The older block shows a public endpoint even when that is turned off.
	dns.Endpoint = c.Endpoint
	private.PublicEndpoint = c.Endpoint
	private.PrivateEndpoint = ip.PrivateEndpoint
	private.EnablePrivateEndpoint = ip.GetEnabled() && !ip.GetEnablePublicEndpoint()
	private.EnablePrivateNodes = c.NetworkConfig.GetDefaultEnablePrivateNodes()
	private.MasterGlobalAccessConfig = &pb.PrivateClusterMasterGlobalAccessConfig{Enabled: true}
	if !ip.GetGlobalAccess() {
		ip.GlobalAccess = nil
		private.MasterGlobalAccessConfig = nil
	}
	c.MasterAuthorizedNetworksConfig = proto.CloneOf(ip.AuthorizedNetworksConfig)
}

func fillNewTelemetry(c *pb.Cluster) {
	if c.LoggingConfig.GetComponentConfig() == nil {
		useLoggingService(c, cmp.Or(c.LoggingService, loggingService))
	}
	monitoring := ensure(&c.MonitoringConfig)
	fill(&monitoring.ManagedPrometheusConfig, &pb.ManagedPrometheusConfig{Enabled: true})
	ensure(&monitoring.AdvancedDatapathObservabilityConfig)
	if monitoring.ComponentConfig == nil {
		useMonitoringService(c, cmp.Or(c.MonitoringService, monitoringService))
	}
	deriveServices(c)
}

func useLoggingService(c *pb.Cluster, service string) {
	c.LoggingService = service
	c.LoggingConfig = &pb.LoggingConfig{ComponentConfig: &pb.LoggingComponentConfig{}}
	if service != noService {
		c.LoggingConfig.ComponentConfig.EnableComponents = []pb.LoggingComponentConfig_Component{
			pb.LoggingComponentConfig_SYSTEM_COMPONENTS, pb.LoggingComponentConfig_WORKLOADS,
		}
	}
}

func useMonitoringService(c *pb.Cluster, service string) {
	type component = pb.MonitoringComponentConfig_Component
	c.MonitoringService = service
	components := &ensure(&ensure(&c.MonitoringConfig).ComponentConfig).EnableComponents
	switch {
	case service != noService:
		*components = []component{
			pb.MonitoringComponentConfig_SYSTEM_COMPONENTS, pb.MonitoringComponentConfig_STORAGE, pb.MonitoringComponentConfig_HPA,
			pb.MonitoringComponentConfig_POD, pb.MonitoringComponentConfig_DAEMONSET, pb.MonitoringComponentConfig_DEPLOYMENT,
			pb.MonitoringComponentConfig_STATEFULSET, pb.MonitoringComponentConfig_CADVISOR, pb.MonitoringComponentConfig_KUBELET,
			pb.MonitoringComponentConfig_DCGM, pb.MonitoringComponentConfig_JOBSET,
		}
	case slices.Contains(*components, pb.MonitoringComponentConfig_APISERVER):
		// Odd, but recorded: turning the service off leaves all the control plane's metrics listed.
		*components = []component{
			pb.MonitoringComponentConfig_APISERVER, pb.MonitoringComponentConfig_SCHEDULER, pb.MonitoringComponentConfig_CONTROLLER_MANAGER,
		}
	default:
		*components = nil
	}
}

// deriveServices sets the older service names from the lists of components.
func deriveServices(c *pb.Cluster) {
	c.LoggingService = noService
	c.MonitoringService = noService
	if len(c.LoggingConfig.GetComponentConfig().GetEnableComponents()) > 0 {
		c.LoggingService = loggingService
	}
	if slices.Contains(c.MonitoringConfig.GetComponentConfig().GetEnableComponents(), pb.MonitoringComponentConfig_SYSTEM_COMPONENTS) {
		c.MonitoringService = monitoringService
	}
}
