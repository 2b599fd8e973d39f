package fit

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"

	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/spec"
	"github.com/windlass/windlass/workers/plan/words"
	"github.com/windlass/windlass/workers/plan/workload"
)

const (
	gpuResource     = "nvidia.com/gpu"
	gpuModelLabel   = "cloud.google.com/gke-accelerator"
	gpuSharingLabel = "cloud.google.com/gke-gpu-sharing-strategy"
	gpuClientsLabel = "cloud.google.com/gke-max-shared-clients-per-gpu"
	// ownPluginLabel turns GKE's device plugin off, for another that may count GPUs in any way.
	ownPluginLabel = "gke-no-default-nvidia-gpu-device-plugin"
	// uncounted stands for a number of GPUs that cannot be told, and so is never too few.
	uncounted = 1 << 30
)

func gpusIn(list corev1.ResourceList) int64 {
	amount := list[gpuResource]
	return amount.Value()
}

// NeedsGPUs reports whether a pod requests a GPU.
func NeedsGPUs(pod *corev1.Pod) bool {
	needs := func(container corev1.Container) bool { return gpusIn(container.Resources.Requests) > 0 }
	return slices.ContainsFunc(pod.Spec.Containers, needs) || slices.ContainsFunc(pod.Spec.InitContainers, needs)
}

// AwaitsGPUDriver reports whether a node has GPUs that it does not offer yet. A node is Ready minutes
// before its driver is installed.
func AwaitsGPUDriver(node *corev1.Node) bool {
	return node.Labels[gpuModelLabel] != "" && gpusIn(node.Status.Allocatable) == 0
}

// BuiltInto returns the parts that a machine type comes with.
func BuiltInto(machine *computepb.MachineType) spec.Machine {
	parts := spec.Machine{LocalSSDs: machine.GetBundledLocalSsds().GetPartitionCount()}
	for _, accelerator := range machine.GetAccelerators() {
		// Compute lists TPUs here too.
		if model := accelerator.GetGuestAcceleratorType(); strings.HasPrefix(model, "nvidia-") {
			parts.GPUType = model
			parts.GPUs = int64(accelerator.GetGuestAcceleratorCount())
		}
	}
	return parts
}

// withBuiltInGPUs returns a pool as GKE would fill it in, when its machine type comes with GPUs.
func (machines Machines) withBuiltInGPUs(pool *containerpb.NodePool) (*containerpb.NodePool, bool) {
	if len(pool.GetConfig().GetAccelerators()) > 0 || !spec.HasBuiltInGPUs(spec.PoolMachineType(pool)) {
		return pool, true
	}
	machine, known := machines(pool)
	parts := BuiltInto(machine)
	filled := proto.CloneOf(pool)
	filled.Config.Accelerators = []*containerpb.AcceleratorConfig{{AcceleratorType: parts.GPUType, AcceleratorCount: parts.GPUs}}
	return filled, known
}

// GPURatio is how many nodes of next have the GPUs of one of old, or zero if there is nothing to go by.
func (machines Machines) GPURatio(old, next *containerpb.NodePool) (float64, bool) {
	old, oldKnown := machines.withBuiltInGPUs(old)
	next, nextKnown := machines.withBuiltInGPUs(next)
	from, _ := spec.AdvertisedGPUs(old.GetConfig())
	to, _ := spec.AdvertisedGPUs(next.GetConfig())
	if to == 0 {
		return 0, oldKnown && nextKnown
	}
	return float64(from) / float64(to), oldKnown && nextKnown
}

// futureGPUs foresees what a node of next will advertise, from a node of old.
func futureGPUs(sample *corev1.Node, old, next *containerpb.NodePool) int64 {
	gpus, known := spec.AdvertisedGPUs(next.GetConfig())
	before, _ := spec.AdvertisedGPUs(old.GetConfig())
	ownPlugin := next.GetConfig().GetLabels()[ownPluginLabel] == "true" || gpusIn(sample.Status.Allocatable) > before
	if !known || ownPlugin && (gpus > 0 || before == 0) {
		return uncounted
	}
	return gpus
}

var (
	sharingLabels = map[containerpb.GPUSharingConfig_GPUSharingStrategy]string{
		containerpb.GPUSharingConfig_TIME_SHARING: "time-sharing",
		containerpb.GPUSharingConfig_MPS:          "mps",
	}
	driverLabels = map[containerpb.GPUDriverInstallationConfig_GPUDriverVersion]string{
		containerpb.GPUDriverInstallationConfig_GPU_DRIVER_VERSION_UNSPECIFIED: "default",
		containerpb.GPUDriverInstallationConfig_DEFAULT:                        "default",
		containerpb.GPUDriverInstallationConfig_LATEST:                         "latest",
	}
)

// gpuLabels are the part of derivedLabels that GPUs decide.
func gpuLabels(config *containerpb.NodeConfig) map[string]string {
	var gpus *containerpb.AcceleratorConfig
	var present, driver string
	if all := config.GetAccelerators(); len(all) > 0 {
		gpus = all[0]
		present = "true"
		driver = driverLabels[gpus.GetGpuDriverInstallationConfig().GetGpuDriverVersion()]
	}
	number := func(n int64) string {
		if n == 0 {
			return ""
		}
		return strconv.FormatInt(n, 10)
	}
	return map[string]string{
		gpuModelLabel:   gpus.GetAcceleratorType(),
		gpuSharingLabel: sharingLabels[gpus.GetGpuSharingConfig().GetGpuSharingStrategy()],
		gpuClientsLabel: number(gpus.GetGpuSharingConfig().GetMaxSharedClientsPerGpu()),

		"cloud.google.com/gke-gpu":                present,
		"cloud.google.com/gke-gpu-driver-version": driver,
		"cloud.google.com/gke-gpu-partition-size": gpus.GetGpuPartitionSize(),
		"cloud.google.com/gke-accelerator-count":  number(gpus.GetAcceleratorCount()),
	}
}

// gpuShortage says why a pod could not have its GPUs on a kind of node. It is empty if the pod could.
func (kind nodeKind) gpuShortage(pod *corev1.Pod) string {
	needs := requests(pod).gpus
	offered := kind.room.gpus
	if needs == 0 || offered > uncounted/2 {
		return ""
	}
	if needs > offered {
		return fmt.Sprintf("it requests %s, and a node has %d; choose machines with more, or lower the request", words.Count(needs, "GPU"), max(0, offered))
	}
	// GKE's device plugin refuses these after the scheduler has placed them. MPS allows several shares of a node's only GPU.
	strategy := kind.node.Labels[gpuSharingLabel]
	clients, _ := strconv.ParseInt(kind.node.Labels[gpuClientsLabel], 10, 64)
	allowsOne := strategy == "time-sharing" || strategy == "mps" && offered > cmp.Or(clients, uncounted)
	wantsSeveral := func(c corev1.Container) bool { return gpusIn(c.Resources.Requests) > 1 }
	if allowsOne && slices.ContainsFunc(pod.Spec.Containers, wantsSeveral) {
		return fmt.Sprintf("a container requests several GPUs, and may have only one where they are shared by %s; request one, or do not share them", strategy)
	}
	return ""
}

// checkGPUCapacity checks the sum of the GPUs, for those of their pods that no other pool's autoscaler would serve.
func (c *checker) checkGPUCapacity(pods []*corev1.Pod) {
	pods = slices.DeleteFunc(slices.Clone(pods), c.othersGrowFor)
	if len(pods) == 0 {
		return
	}
	free, bounded := c.freeRoom(pods, c.admits)
	if needs := requests(pods...).gpus; bounded && needs > free.gpus {
		c.block(reason.NotEnoughRoom, "the pods to move request %s, and the nodes that would remain have %d free; "+
			"raise nodeCount or the autoscaler's maximum, or choose machines with more: %s", words.Count(needs, "GPU"), max(0, free.gpus), workload.Describe(pods))
	}
}
