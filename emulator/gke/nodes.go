package gke

import (
	"fmt"
	"maps"
	"strings"

	pb "cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var taintEffects = map[pb.NodeTaint_Effect]corev1.TaintEffect{
	pb.NodeTaint_NO_SCHEDULE:        corev1.TaintEffectNoSchedule,
	pb.NodeTaint_PREFER_NO_SCHEDULE: corev1.TaintEffectPreferNoSchedule,
	pb.NodeTaint_NO_EXECUTE:         corev1.TaintEffectNoExecute,
}

// node returns the Node that an instance registers.
func (g *group) node(name string) *corev1.Node {
	state := g.pool.state
	instance := g.instances[name]
	machine, _ := findMachine(instance.machineType) // checkPool refuses an unknown type
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: g.nodeLabels(name, machine)},
		Spec:       corev1.NodeSpec{ProviderID: fmt.Sprintf("gce://%s/%s/%s", g.project().id, g.zone, name)},
	}
	for _, taint := range state.Config.Taints {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taintEffects[taint.Effect]})
	}
	resources := func(milliCPU, memoryMiB int) corev1.ResourceList {
		list := corev1.ResourceList{
			corev1.ResourceCPU:    *resource.NewMilliQuantity(int64(milliCPU), resource.DecimalSI),
			corev1.ResourceMemory: *resource.NewQuantity(int64(memoryMiB)<<20, resource.BinarySI),
			corev1.ResourcePods:   *resource.NewQuantity(state.MaxPodsConstraint.GetMaxPodsPerNode(), resource.DecimalSI),
		}
		for _, accelerator := range state.Config.Accelerators {
			list[gpuKey] = *resource.NewQuantity(advertisedGPUs(accelerator), resource.DecimalSI)
		}
		return list
	}
	node.Status.Capacity = resources(machine.cpus*1000, machine.memoryMiB)
	node.Status.Allocatable = resources(machine.allocatable())
	node.Status.Capacity[corev1.ResourceEphemeralStorage], node.Status.Allocatable[corev1.ResourceEphemeralStorage] = ephemeralStorage(state.Config.DiskSizeGb)
	node.Status.NodeInfo = corev1.NodeSystemInfo{
		KubeletVersion: "v" + instance.version, Architecture: machine.arch(), OperatingSystem: node.Labels[corev1.LabelOSStable],
	}
	return node
}

// ephemeralStorage is the size of a boot disk's file system, and what GKE leaves of it for pods.
func ephemeralStorage(diskGiB int32) (capacity, allocatable resource.Quantity) {
	disk := float64(diskGiB)
	fileSystem := max(0, 0.984*disk-4.2)
	reserved := 0.1*fileSystem + min(0.5*disk, 0.35*disk+6, 100)
	bytes := func(gib float64) resource.Quantity {
		return *resource.NewQuantity(int64(gib*1024)<<20, resource.BinarySI)
	}
	return bytes(fileSystem), bytes(max(0, fileSystem-reserved))
}

func (g *group) nodeLabels(name string, machine machine) map[string]string {
	config := g.pool.state.Config
	system := "linux"
	distribution := strings.ToLower(strings.Split(config.ImageType, "_")[0])
	if distribution == "windows" {
		system = distribution
	}
	labels := map[string]string{
		"cloud.google.com/gke-nodepool":        g.pool.state.Name,
		"cloud.google.com/gke-boot-disk":       config.DiskType,
		"cloud.google.com/gke-os-distribution": distribution,
		"cloud.google.com/machine-family":      machine.family,
		"topology.gke.io/zone":                 g.zone,
		corev1.LabelTopologyZone:               g.zone,
		corev1.LabelTopologyRegion:             regionOf(g.zone),
		corev1.LabelInstanceTypeStable:         machine.name,
		corev1.LabelArchStable:                 machine.arch(),
		corev1.LabelOSStable:                   system,
		corev1.LabelHostname:                   name,
	}
	if model := provisioningModel(config); model != "on-demand" {
		labels["cloud.google.com/gke-"+model] = "true"
	}
	if config.WorkloadMetadataConfig.GetMode() == pb.WorkloadMetadataConfig_GKE_METADATA {
		labels["iam.gke.io/gke-metadata-server-enabled"] = "true"
	}
	if len(config.Accelerators) > 0 {
		labelGPUs(labels, config.Accelerators[0])
	}
	maps.Copy(labels, config.Labels)
	return labels
}

// relabelNodes gives running nodes the pool's current labels and taints.
func (np *pool) relabelNodes() {
	if np.cluster.plane == nil {
		return
	}
	for _, g := range np.groups {
		for _, name := range g.names() {
			np.cluster.plane.PutNode(g.node(name))
		}
	}
}
