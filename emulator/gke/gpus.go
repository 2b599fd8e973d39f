package gke

import (
	"cmp"
	"strconv"
	"strings"

	pb "cloud.google.com/go/container/apiv1/containerpb"

	"github.com/windlass/windlass/emulator/rest"
)

var (
	// gpuModels are by a machine type's name, less its size.
	gpuModels = map[string]string{
		"g2-standard": "nvidia-l4", "g4-standard": "nvidia-rtx-pro-6000",
		"a2-highgpu": "nvidia-tesla-a100", "a2-megagpu": "nvidia-tesla-a100", "a2-ultragpu": "nvidia-a100-80gb",
		"a3-highgpu": "nvidia-h100-80gb", "a3-edgegpu": "nvidia-h100-80gb", "a3-megagpu": "nvidia-h100-mega-80gb",
		"a3-ultragpu": "nvidia-h200-141gb", "a4-highgpu": "nvidia-b200", "a4x-highgpu": "nvidia-gb200",
	}
	// severalGPUs are the G series' machines that have more than one.
	severalGPUs = map[string]int64{
		"g2-standard-24": 2, "g2-standard-48": 4, "g2-standard-96": 8, "g4-standard-96": 2, "g4-standard-192": 4, "g4-standard-384": 8,
	}
	// partitionsOfGPU are those of the A100 and H100.
	partitionsOfGPU = map[string]int64{"1g.5gb": 7, "1g.10gb": 7, "1g.20gb": 4, "2g.10gb": 3, "2g.20gb": 3, "3g.20gb": 2, "3g.40gb": 2}
)

func (m machine) builtInGPUs() (model string, count int64) {
	at := strings.LastIndex(m.name, "-")
	model = gpuModels[m.name[:max(at, 0)]]
	if model == "" {
		return "", 0
	}
	if digits, inName := strings.CutSuffix(m.name[at+1:], "g"); inName {
		count, _ = strconv.ParseInt(digits, 10, 64) // gpuMachine admits only short numbers
	}
	return model, cmp.Or(count, severalGPUs[m.name], 1)
}

// gpusOf returns the GPUs that a pool asks for, or else those that its machine type comes with.
func gpusOf(config *pb.NodeConfig) []*pb.AcceleratorConfig {
	machine, _ := findMachine(config.GetMachineType()) // checkPool refuses an unknown type
	if model, count := machine.builtInGPUs(); count > 0 && len(config.GetAccelerators()) == 0 {
		return []*pb.AcceleratorConfig{{AcceleratorType: model, AcceleratorCount: count}}
	}
	return config.GetAccelerators()
}

// checkGPUs refuses GPUs other than those that a machine type comes with.
func checkGPUs(config *pb.NodeConfig) error {
	machine, _ := findMachine(config.GetMachineType())
	model, count := machine.builtInGPUs()
	for _, asked := range config.GetAccelerators() {
		if count > 0 && (asked.AcceleratorType != model || asked.AcceleratorCount != count) {
			return rest.Invalid("Machine type %q has %d of accelerator %q, not %d of %q.", machine.name, count, model, asked.AcceleratorCount, asked.AcceleratorType)
		}
	}
	return nil
}

// advertisedGPUs counts each partition, and each share of one, as a GPU.
func advertisedGPUs(gpus *pb.AcceleratorConfig) int64 {
	return gpus.AcceleratorCount * max(1, partitionsOfGPU[gpus.GpuPartitionSize]) * max(1, gpus.GpuSharingConfig.GetMaxSharedClientsPerGpu())
}

func labelGPUs(labels map[string]string, gpus *pb.AcceleratorConfig) {
	labels["cloud.google.com/gke-accelerator"] = gpus.AcceleratorType
	if gpus.GpuPartitionSize != "" {
		labels["cloud.google.com/gke-gpu-partition-size"] = gpus.GpuPartitionSize
	}
	if sharing := gpus.GpuSharingConfig; sharing.GetMaxSharedClientsPerGpu() > 0 {
		labels["cloud.google.com/gke-max-shared-clients-per-gpu"] = strconv.FormatInt(sharing.MaxSharedClientsPerGpu, 10)
		labels["cloud.google.com/gke-gpu-sharing-strategy"] = "time-sharing"
		if sharing.GetGpuSharingStrategy() == pb.GPUSharingConfig_MPS {
			labels["cloud.google.com/gke-gpu-sharing-strategy"] = "mps"
		}
	}
}
