package multicloud

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

type version struct {
	name    string
	minor   int
	enabled bool
}

// versions is oldest first.
var versions = []version{
	{"1.32.4-gke.200", 32, false}, {"1.33.4-gke.900", 33, true}, {"1.34.1-gke.200", 34, false},
	{"1.34.5-gke.100", 34, true}, {"1.35.3-gke.300", 35, true},
}

func versionIndex(name string) int {
	return slices.IndexFunc(versions, func(v version) bool { return v.name == name })
}

// regions are offered by every location.
var regions = map[string][]string{
	"Aws":   {"ap-southeast-1", "eu-west-1", "us-east-1", "us-east-2", "us-west-2"},
	"Azure": {"eastus", "eastus2", "southeastasia", "westeurope", "westus2"},
}

func cloudOf(kind string) string {
	if strings.HasPrefix(kind, "Aws") {
		return "Aws"
	}
	return "Azure"
}

func serverConfig(kind, name string, config object) proto.Message {
	config.set("name", name)
	for _, region := range regions[cloudOf(kind)] {
		config.Mutable(config.field("supported" + cloudOf(kind) + "Regions")).List().Append(protoreflect.ValueOfString(region))
	}
	for _, v := range versions {
		info := object{config.Mutable(config.field("validVersions")).List().AppendMutable().Message()}
		info.set("version", v.name)
		info.set("enabled", v.enabled)
		info.set("endOfLife", v.minor < 33)
	}
	return config.Interface()
}

const (
	anyCluster = `fleet.project authorization networking.pod_address_cidr_blocks networking.service_address_cidr_blocks control_plane.version `
	anyPool    = `version subnet_id max_pods_constraint autoscaling `
)

var required = map[string]string{
	"AwsCluster": anyCluster + `aws_region networking.vpc_id control_plane.subnet_ids control_plane.iam_instance_profile
		control_plane.database_encryption.kms_key_arn control_plane.config_encryption.kms_key_arn control_plane.aws_services_authentication.role_arn`,
	"AwsNodePool":   anyPool + `config.iam_instance_profile config.config_encryption`,
	"AzureCluster":  anyCluster + `azure_region resource_group_id networking.virtual_network_id control_plane.ssh_config.authorized_key`,
	"AzureNodePool": anyPool + `config.ssh_config`,
	"AzureClient":   `tenant_id application_id`,
}

// defaults are filled in where a creation is silent.
var defaults = map[string]map[string]any{
	"AwsCluster":    {"control_plane.instance_type": "m5.large", "control_plane.root_volume.size_gib": int32(32), "control_plane.main_volume.size_gib": int32(8)},
	"AwsNodePool":   {"config.instance_type": "m5.large", "config.root_volume.size_gib": int32(32), "config.image_type": "ubuntu"},
	"AzureCluster":  {"control_plane.vm_size": "Standard_DS2_v2", "control_plane.root_volume.size_gib": int32(32), "control_plane.main_volume.size_gib": int32(8)},
	"AzureNodePool": {"config.vm_size": "Standard_DS2_v2", "config.root_volume.size_gib": int32(32), "azure_availability_zone": "1"},
}

func under(prefix, paths string) (all []string) {
	for path := range strings.FieldsSeq(paths) {
		all = append(all, prefix+path)
	}
	return all
}

const (
	clusterPaths = `description annotations authorization.admin_users authorization.admin_groups control_plane.version
		logging_config.component_config.enable_components monitoring_config.managed_prometheus_config.enabled `
	poolPaths = `annotations version autoscaling.min_node_count autoscaling.max_node_count management management.auto_repair `
	ec2Paths  = `instance_type iam_instance_profile security_group_ids tags config_encryption.kms_key_arn instance_placement.tenancy
		proxy_config proxy_config.secret_arn proxy_config.secret_version ssh_config ssh_config.ec2_key_pair
		root_volume.size_gib root_volume.volume_type root_volume.iops root_volume.throughput root_volume.kms_key_arn `
)

// updatable holds the only paths that an update mask may have.
var updatable = map[string][]string{
	"AwsCluster": slices.Concat(under("", clusterPaths+`binary_authorization.evaluation_mode networking.per_node_pool_sg_rules_disabled`),
		under("control_plane.", ec2Paths+`aws_services_authentication.role_arn aws_services_authentication.role_session_name`)),
	"AwsNodePool": slices.Concat(under("", poolPaths+`update_settings update_settings.surge_settings
		update_settings.surge_settings.max_surge update_settings.surge_settings.max_unavailable`),
		under("config.", ec2Paths+`labels autoscaling_metrics_collection autoscaling_metrics_collection.granularity autoscaling_metrics_collection.metrics`)),
	"AzureCluster": slices.Concat(under("", clusterPaths+`azureClient azure_services_authentication
		azure_services_authentication.tenant_id azure_services_authentication.application_id`),
		under("control_plane.", `vm_size root_volume.size_gib proxy_config proxy_config.resource_group_id proxy_config.secret_id ssh_config.authorized_key`)),
	"AzureNodePool": under("", poolPaths+`config.ssh_config.authorized_key`),
}
