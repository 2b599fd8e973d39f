package spec

import (
	"regexp"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"

	gkev1 "github.com/windlass/windlass/api/windlass/gke/v1"
)

// Machine is what Compute says that a machine type comes with.
type Machine struct {
	GPUType   string
	GPUs      int64
	LocalSSDs int32
}

// NeedsMachine reports whether a successor depends on what the spec's machine type comes with.
func NeedsMachine(old *containerpb.NodePool, want *gkev1.NodePool) bool {
	config := old.GetConfig()
	return changesMachine(old, want) &&
		(len(config.GetAccelerators()) > 0 || config.GetEphemeralStorageLocalSsdConfig() != nil || config.GetLocalNvmeSsdBlockConfig() != nil)
}

func changesMachine(old *containerpb.NodePool, want *gkev1.NodePool) bool {
	machineType := want.GetConfig().GetMachineType()
	return machineType != "" && !strings.EqualFold(machineType, old.GetConfig().GetMachineType())
}

// MachineFamily is the first part of a machine type, such as n2, or custom.
func MachineFamily(machineType string) string {
	family, _, _ := strings.Cut(strings.ToLower(machineType), "-")
	return family
}

// IsArm reports whether a machine type has Arm CPUs.
func IsArm(machineType string) bool {
	return slices.Contains([]string{"t2a", "c4a", "n4a", "a4x"}, MachineFamily(machineType))
}

// HasBuiltInGPUs reports whether a machine type itself decides the accelerators.
func HasBuiltInGPUs(machineType string) bool {
	return slices.Contains([]string{"a2", "a3", "a4", "a4x", "g2", "g4"}, MachineFamily(machineType))
}

var (
	// takesStandardDisks lists the machine families that can boot from pd-standard. No newer one can.
	takesStandardDisks = strings.Fields("e2 f1 g1 n1 custom n2 n2d t2a t2d c2 c2d m1 m2 a2")
	// takesHyperdisks matches the families that can boot from hyperdisk-balanced.
	takesHyperdisks = regexp.MustCompile(`^([a-z][3-9][a-z]?|m[12]|ct6e|tpu7x)$`)
	// bundlesSSDs matches the machine types that come with a fixed number of local SSDs.
	bundlesSSDs = regexp.MustCompile(`(?i)lssd|^(a2-ultragpu|a3|a4|a4x|z3)-`)
	// hasPartOfAGPU matches the machine types whose GPU can be neither shared nor partitioned.
	hasPartOfAGPU = regexp.MustCompile(`(?i)^g4-standard-(6|12|24)$`)
)

// refitDisk leaves the boot disk's type to GKE where GKE chose it. pd-standard and hyperdisk-balanced
// may be a person's choice too, so they stay wherever the new family takes them.
func refitDisk(pool *gkev1.NodePool, family string) {
	if disk := pool.GetConfig().GetDiskType(); disk == "pd-balanced" ||
		disk == "pd-standard" && !slices.Contains(takesStandardDisks, family) || disk == "hyperdisk-balanced" && !takesHyperdisks.MatchString(family) {
		drop(pool, "config.diskType config.bootDisk.diskType config.bootDisk.provisionedIops config.bootDisk.provisionedThroughput")
	}
}

// refitSSDs keeps what local SSDs are used for, and leaves their number to a machine type that fixes it.
func refitSSDs(pool *gkev1.NodePool, machineType string, machine Machine) {
	config := pool.GetConfig()
	if machine.LocalSSDs == 0 && !bundlesSSDs.MatchString(machineType) {
		if bundlesSSDs.MatchString(config.GetMachineType()) {
			drop(pool, "config.ephemeralStorageLocalSsdConfig config.localNvmeSsdBlockConfig")
		}
		return
	}
	// To GKE, zero is the machine's own number.
	if block := config.GetLocalNvmeSsdBlockConfig(); block != nil {
		block.LocalSsdCount = new(machine.LocalSSDs)
	}
	if ephemeral := config.GetEphemeralStorageLocalSsdConfig(); ephemeral != nil {
		ephemeral.LocalSsdCount = new(max(0, machine.LocalSSDs-ephemeral.GetDataCacheCount()))
	}
}

// refitGPUs gives the old GPUs' settings to the new ones. GKE takes those only beside a type and a count,
// and they must be the machine's own if it has any.
func refitGPUs(pool *gkev1.NodePool, want *gkev1.NodeConfig, machine Machine) {
	config := pool.GetConfig()
	if len(config.GetAccelerators()) == 0 {
		return
	}
	next := proto.CloneOf(config.Accelerators[0])
	newMachine := want.GetMachineType()
	if strings.EqualFold(newMachine, config.GetMachineType()) {
		newMachine = ""
	}
	switch declared := want.GetAccelerators(); {
	case len(declared) > 1 || len(config.Accelerators) > 1:
		return
	case len(declared) == 1:
		next.AcceleratorType = declared[0].AcceleratorType
		if declared[0].AcceleratorCount != nil {
			next.AcceleratorCount = declared[0].AcceleratorCount
		} else if machine.GPUs > 0 {
			next.AcceleratorCount = &machine.GPUs
		}
	case newMachine == "":
		return
	case machine.GPUs > 0:
		next.AcceleratorType = &machine.GPUType
		next.AcceleratorCount = &machine.GPUs
	case HasBuiltInGPUs(config.GetMachineType()) || HasBuiltInGPUs(newMachine):
		config.Accelerators = nil
		return
	}
	if model := next.GetAcceleratorType(); model != config.Accelerators[0].GetAcceleratorType() && partitions[model][next.GetGpuPartitionSize()] == 0 {
		next.GpuPartitionSize = nil
	}
	if hasPartOfAGPU.MatchString(newMachine) {
		next.GpuPartitionSize = nil
		next.GpuSharingConfig = nil
	}
	config.Accelerators[0] = next
}

var h100Partitions = map[string]int64{"1g.10gb": 7, "1g.20gb": 4, "2g.20gb": 3, "3g.40gb": 2, "7g.80gb": 1}

// partitions gives, by GPU model and partition size, how many GKE's device plugin makes of one GPU.
var partitions = map[string]map[string]int64{
	"nvidia-tesla-a100":     {"1g.5gb": 7, "2g.10gb": 3, "3g.20gb": 2, "7g.40gb": 1},
	"nvidia-a100-80gb":      {"1g.10gb": 7, "2g.20gb": 3, "3g.40gb": 2, "7g.80gb": 1},
	"nvidia-h100-80gb":      h100Partitions,
	"nvidia-h100-mega-80gb": h100Partitions,
	"nvidia-h200-141gb":     {"1g.18gb": 7, "1g.35gb": 4, "2g.35gb": 3, "3g.71gb": 2, "4g.71gb": 1, "7g.141gb": 1},
	"nvidia-b200":           {"1g.23gb": 7, "1g.45gb": 4, "2g.45gb": 3, "3g.90gb": 2, "4g.90gb": 1, "7g.180gb": 1},
	"nvidia-gb200":          {"1g.23gb": 7, "1g.47gb": 4, "2g.47gb": 3, "3g.93gb": 2, "4g.93gb": 1, "7g.186gb": 1},
	"nvidia-rtx-pro-6000":   {"1g.24gb": 4, "1g.24gb+gfx": 4, "2g.48gb": 2, "4g.96gb": 1},
}

// AdvertisedGPUs returns how much nvidia.com/gpu GKE's device plugin offers on a node, if that can be
// told: each partition, and each share of one, counts as a GPU.
func AdvertisedGPUs(config *containerpb.NodeConfig) (gpus int64, known bool) {
	for _, accelerator := range config.GetAccelerators() {
		parts := int64(1)
		if size := accelerator.GetGpuPartitionSize(); size != "" {
			parts = partitions[accelerator.GetAcceleratorType()][size]
		}
		if parts == 0 || accelerator.GetAcceleratorCount() == 0 {
			return 0, false
		}
		gpus += accelerator.GetAcceleratorCount() * parts * max(1, accelerator.GetGpuSharingConfig().GetMaxSharedClientsPerGpu())
	}
	return gpus, gpus > 0 || !HasBuiltInGPUs(config.GetMachineType())
}
