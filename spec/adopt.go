package spec

import (
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	gkev1 "github.com/windlass/windlass/api/windlass/gke/v1"
)

// usual is what GKE fills in when a request is silent, by the ending of the path.
var usual = map[string]string{
	"autoRepair":                "true",
	"autoUpgrade":               "true",
	"enableIntegrityMonitoring": "true",
	"diskSizeGb":                "100",
	"diskType":                  `"pd-balanced"`,
	"imageType":                 `"COS_CONTAINERD"`,
	"maxPodsPerNode":            "110",
	"maxSurge":                  "1",
	"locationPolicy":            `"BALANCED"`,
	"oauthScopes":               `["` + strings.Join(expandScope("gke-default"), `","`) + `"]`,

	"loggingService":    `"logging.googleapis.com/kubernetes"`,
	"monitoringService": `"monitoring.googleapis.com/kubernetes"`,
	"loggingConfig.componentConfig.enableComponents": `["SYSTEM_COMPONENTS","WORKLOADS"]`,
	"managedPrometheusConfig.enabled":                "true",
	"gcePersistentDiskCsiDriverConfig.enabled":       "true",
	"shieldedNodes.enabled":                          "true",
	"useIpAliases":                                   "true",
	"enablePublicEndpoint":                           "true",
	"gcpPublicCidrsAccessEnabled":                    "true",
	"enableInsecureBindingSystemAuthenticated":       "true",
	"enableInsecureBindingSystemUnauthenticated":     "true",
	"securityPostureConfig.mode":                     `"BASIC"`,
	"networkTier":                                    `"NETWORK_TIER_DEFAULT"`,
}

// AdoptPool returns a short spec that a live pool already meets. A version or zones that are the
// cluster's are left out, so that the pool goes on following it.
func AdoptPool(cluster *containerpb.Cluster, observed *containerpb.NodePool) *gkev1.NodePool {
	pool := respelled(inheritedPool(observed))
	dropMirrors(pool)
	if observed.GetVersion() == controlPlaneVersion(cluster) {
		pool.Version = nil
	}
	if inClusterZones(cluster, observed) {
		pool.Locations = nil
	}
	if config := pool.GetConfig(); config != nil {
		if config.GetMetadata()[legacyEndpoints] == "true" {
			delete(config.Metadata, legacyEndpoints)
		}
		if pulls := config.GetKubeletConfig().GetMaxParallelImagePulls(); pulls == 2 || pulls == 3 {
			config.KubeletConfig.MaxParallelImagePulls = nil
		}
	}
	// These come from the cluster unless someone chose them, and a successor inherits them anyway.
	drop(pool, "networkConfig.subnetwork")
	if name := pool.GetNetworkConfig().GetPodRange(); madeUp.MatchString(name) || slices.Contains(clusterPodRanges(cluster), name) {
		drop(pool, "networkConfig.podRange")
	}
	shorten(pool, observed)
	return pool
}

// AdoptCluster returns a short spec that a live cluster already meets.
func AdoptCluster(observed *containerpb.Cluster) *gkev1.Cluster {
	cluster := respelled(inheritedCluster(observed))
	if owner := segmentAfter(cluster.GetNetwork(), "projects"); owner == read(observed).project {
		cluster.Network = proto.String(lastSegment(cluster.GetNetwork()))
		cluster.Subnetwork = proto.String(lastSegment(cluster.GetSubnetwork()))
	}
	drop(cluster, "privateClusterConfig.enablePrivateNodes")
	if hasUsualMonitoring(cluster) {
		drop(cluster, "monitoringConfig.componentConfig")
	}
	if cluster.GetLoggingConfig().GetComponentConfig() != nil {
		drop(cluster, "loggingService")
	}
	if cluster.GetMonitoringConfig().GetComponentConfig() != nil {
		drop(cluster, "monitoringService")
	}
	if cluster.GetIpAllocationPolicy().GetCreateSubnetwork() {
		drop(cluster, "subnetwork")
	}
	shorten(cluster, observed)
	if observed.GetReleaseChannel().GetChannel() == 0 {
		// Unsaid, it would be REGULAR.
		cluster.ReleaseChannel = &gkev1.ReleaseChannel{Channel: gkev1.ReleaseChannel_UNSPECIFIED.Enum()}
	}
	return cluster
}

// hasUsualMonitoring recognises GKE's default components, a list that grows with each release.
func hasUsualMonitoring(cluster *gkev1.Cluster) bool {
	components := cluster.GetMonitoringConfig().GetComponentConfig().GetEnableComponents()
	return len(components) >= 9 && !slices.ContainsFunc(components, func(c gkev1.MonitoringComponentConfig_Component) bool {
		return controlPlaneLogs.MatchString(c.String())
	})
}

// shorten leaves out of an adopted spec whatever goes without saying.
func shorten(m, observed proto.Message) {
	tidy(m)
	kindOf(m).root.shorten(m.ProtoReflect(), read(observed))
}

func (f *field) shorten(m protoreflect.Message, cloud *reading) {
	for _, child := range f.children {
		present := m.Has(child.desc)
		switch {
		case child.shape == entries:
		case child.shape == block && present:
			value := m.Get(child.desc)
			wasEmpty := proto.Size(value.Message().Interface()) == 0
			child.shorten(value.Message(), cloud)
			speaks := child.presence || wasEmpty && child.desc.Name() == "component_config"
			if !speaks && proto.Size(value.Message().Interface()) == 0 {
				m.Clear(child.desc)
			}
		case child.shape != block && (present || child.desc.Kind() == protoreflect.BoolKind):
			child.shortenValue(m, cloud)
		}
	}
}

func (f *field) shortenValue(holder protoreflect.Message, cloud *reading) {
	text := f.wish(holder.Get(f.desc))
	norm := f.absent
	for ending, value := range usual {
		if above, ends := strings.CutSuffix(f.path, ending); ends && (above == "" || strings.HasSuffix(above, ".")) {
			norm = value
		}
	}
	switch {
	case norm == "true" && f.desc.Kind() == protoreflect.BoolKind && !f.filled && !holder.Has(f.desc):
		// GKE leaves out a plain false, which here is a choice.
		if theirs := f.holder(cloud.root); theirs.IsValid() && !f.in(theirs).HasPresence() && !f.has(cloud.root) {
			holder.Set(f.desc, protoreflect.ValueOfBool(false))
		}
	case text == "" || text == norm || norm != "true" && isZero(text) || !f.satisfied(text, cloud.text(f, ""), cloud.project):
		holder.Clear(f.desc)
	}
}
