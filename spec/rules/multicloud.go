package rules

import (
	"slices"
	"strings"
)

// masked makes a rule of each path that an update mask may hold, given as words.
func masked(d Disruption, prefix, paths string) Table {
	var table Table
	for path := range strings.FieldsSeq(paths) {
		table = append(table, Rule{Path: prefix + path, Class: Update, Disruption: d})
	}
	return table
}

const (
	clusterBasics = `description annotations authorization.adminUsers authorization.adminGroups
		loggingConfig.componentConfig.enableComponents monitoringConfig.managedPrometheusConfig.enabled `
	poolBasics  = `annotations autoscaling.minNodeCount autoscaling.maxNodeCount management.autoRepair `
	awsInstance = `instanceType iamInstanceProfile securityGroupIds tags configEncryption.kmsKeyArn
		instancePlacement.tenancy proxyConfig sshConfig rootVolume.sizeGib rootVolume.volumeType
		rootVolume.iops rootVolume.throughput rootVolume.kmsKeyArn `
)

var (
	immutable = Table{{Class: Replace}}

	awsCluster = slices.Concat(immutable,
		masked(NoDisruption, "", clusterBasics+`binaryAuthorization.evaluationMode networking.perNodePoolSgRulesDisabled`),
		masked(NoDisruption, "controlPlane.", awsInstance+`version
			awsServicesAuthentication.roleArn awsServicesAuthentication.roleSessionName`))
	awsNodePool = slices.Concat(immutable,
		masked(NoDisruption, "", poolBasics+`updateSettings config.autoscalingMetricsCollection`),
		masked(RecreatesNodes, "", `version`),
		masked(RecreatesNodes, "config.", awsInstance+`labels`))
	azureCluster = slices.Concat(immutable,
		masked(NoDisruption, "", clusterBasics+`azureClient azureServicesAuthentication`),
		masked(NoDisruption, "controlPlane.", `version vmSize rootVolume.sizeGib proxyConfig sshConfig.authorizedKey`))
	azureNodePool = slices.Concat(immutable,
		masked(NoDisruption, "", poolBasics),
		masked(RecreatesNodes, "", `version config.sshConfig.authorizedKey`))
	azureClient = immutable
)
