package spec

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// UpdateMask returns the mask of a Multicloud update that makes the update-class differences.
// Root is the spec that they came from.
func UpdateMask(diffs []Difference, root proto.Message) []string {
	k := kindOf(root)
	var mask []string
	for _, d := range diffs {
		if f, _ := k.locate(d.Path); f != nil && d.Class == Update && (d.Cause == Edited || d.Cause == Drifted) {
			mask = append(mask, maskPath(k.must(f.rule.Path)))
		}
	}
	slices.Sort(mask)
	return slices.Compact(mask)
}

func maskPath(f *field) string {
	switch {
	case f.path == "azureClient": // the one path that the API's reference spells in camel case
		return f.path
	case f.parent.desc == nil:
		return string(f.desc.Name())
	}
	return maskPath(f.parent) + "." + string(f.desc.Name())
}

// Overlay fills into, a message of the cloud's, with observed's settable fields and the spec's
// differences laid over them: the body of a Multicloud update. It has no name or etag.
func Overlay(want, observed proto.Message, diffs []Difference, into proto.Message) {
	live := converted(observed, want.ProtoReflect().New().Interface())
	newOverlay(want, live).apply(diffs)
	Convert(live, into)
}

// required is what Multicloud refuses to create a resource without.
var required = map[string]string{
	"AwsCluster": `awsRegion fleet.project authorization networking.vpcId networking.podAddressCidrBlocks
		networking.serviceAddressCidrBlocks controlPlane.version controlPlane.subnetIds controlPlane.iamInstanceProfile
		controlPlane.databaseEncryption.kmsKeyArn controlPlane.configEncryption.kmsKeyArn controlPlane.awsServicesAuthentication.roleArn`,
	"AwsNodePool": `version subnetId maxPodsConstraint.maxPodsPerNode autoscaling.maxNodeCount config.iamInstanceProfile
		config.configEncryption.kmsKeyArn`,
	"AzureCluster": `azureRegion resourceGroupId fleet.project authorization networking.virtualNetworkId
		networking.podAddressCidrBlocks networking.serviceAddressCidrBlocks controlPlane.version controlPlane.sshConfig.authorizedKey`,
	"AzureNodePool": `version subnetId maxPodsConstraint.maxPodsPerNode autoscaling.maxNodeCount config.sshConfig.authorizedKey`,
	"AzureClient":   `tenantId applicationId`,
}

func checkRequired(k *kind, root protoreflect.Message) error {
	spec := read(root.Interface())
	for path := range strings.FieldsSeq(required[k.name]) {
		if isZero(spec.text(k.must(path), "")) {
			return refuse(path, "is required")
		}
	}
	if k.name == "AzureCluster" && isZero(spec.text(k.must("azureClient"), "")) != k.must("azureServicesAuthentication").has(root) {
		return refuse("azureClient", "set exactly one of azureClient and azureServicesAuthentication")
	}
	if least := k.byPath["autoscaling.minNodeCount"]; least != nil {
		low, _ := least.get(root)
		if high, _ := k.must("autoscaling.maxNodeCount").get(root); low.Int() > high.Int() {
			return refuse(least.path, "must be at most maxNodeCount, which is %d", high.Int())
		}
	}
	return nil
}
