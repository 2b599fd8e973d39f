package gke

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	locationPattern = regexp.MustCompile(`^[a-z]+-[a-z]+\d+(-[a-f])?$`)
	sizedMachine    = regexp.MustCompile(`^([a-z]\d[a-z]?)-(standard|highmem|highcpu|megamem|ultramem)-([1-9]\d{0,2})(-lssd|-metal)?$`)
	gpuMachine      = regexp.MustCompile(`^(a[234]x?)-(?:high|mega|ultra|edge)gpu-([1-9]\d?)g$`)
	tpuMachine      = regexp.MustCompile(`^(ct4p|ct5lp|ct5p|ct6e|tpu7x)-(?:hightpu|standard)-([148])t$`)
	customMachine   = regexp.MustCompile(`^(?:([a-z]\d[a-z]?)-)?custom-([1-9]\d{0,2})-([1-9]\d{2,6})(-ext)?$`)

	sharedCoreMiB = map[string]int{"e2-micro": 1024, "e2-small": 2048, "e2-medium": 4096}
	mibPerCPU     = map[string]int{"standard": 4096, "highmem": 8192, "highcpu": 1024, "megamem": 15291, "ultramem": 24602}
	n1MiBPerCPU   = map[string]int{"standard": 3840, "highmem": 6656, "highcpu": 922}
	families      = strings.Fields("e2 n1 n2 n2d n4 n4a n4d t2a t2d c2 c2d c3 c3d c4 c4a c4d m1 m2 m3 m4 h3 z3 g2 g4 a2 a3 a4 a4x ct4p ct5lp ct5p ct6e tpu7x")
	unusualZones  = map[string]string{"us-central1": "abcf", "us-east1": "bcd", "europe-west1": "bcd"}
)

func isZone(location string) bool { return strings.Count(location, "-") == 2 }

func regionOf(location string) string {
	if isZone(location) {
		return location[:strings.LastIndex(location, "-")]
	}
	return location
}

func zonesOf(region string) (zones []string) {
	for _, letter := range cmp.Or(unusualZones[region], "abc") {
		zones = append(zones, region+"-"+string(letter))
	}
	return zones
}

// defaultZones are where a cluster puts its nodes unless told. Like GKE's, they are not sorted.
func defaultZones(location string) []string {
	if isZone(location) {
		return []string{location}
	}
	zones := zonesOf(location)
	return []string{zones[2], zones[0], zones[1]}
}

type machine struct {
	name, family    string
	cpus, memoryMiB int
	tpuChips        int
	sharedCore      bool
}

// findMachine works a machine type's size out from its name.
func findMachine(name string) (machine, bool) {
	number := func(digits string) int {
		n, _ := strconv.Atoi(digits) // the patterns admit only short numbers
		return n
	}
	m := machine{name: name}
	if memory := sharedCoreMiB[name]; memory > 0 {
		m.family = "e2"
		m.cpus = 2
		m.memoryMiB = memory
		m.sharedCore = true
	} else if parts := sizedMachine.FindStringSubmatch(name); parts != nil {
		m.family = parts[1]
		m.cpus = number(parts[3])
		m.memoryMiB = m.cpus * mibPerCPU[parts[2]]
		if m.family == "n1" {
			m.memoryMiB = m.cpus * cmp.Or(n1MiBPerCPU[parts[2]], mibPerCPU[parts[2]])
		}
	} else if parts := gpuMachine.FindStringSubmatch(name); parts != nil {
		m.family = parts[1]
		m.cpus = 12 * number(parts[2])
		m.memoryMiB = 87040 * number(parts[2])
	} else if parts := tpuMachine.FindStringSubmatch(name); parts != nil {
		m.family = parts[1]
		m.tpuChips = number(parts[2])
		m.cpus = 28 * m.tpuChips
		m.memoryMiB = 49152 * m.tpuChips
	} else if parts := customMachine.FindStringSubmatch(name); parts != nil {
		m.family = cmp.Or(parts[1], "n1")
		m.cpus = number(parts[2])
		m.memoryMiB = number(parts[3])
	}
	return m, slices.Contains(families, m.family)
}

func (m machine) arch() string {
	if strings.HasSuffix(m.family, "a") || m.family == "a4x" {
		return "arm64"
	}
	return "amd64"
}

// defaultDisk is Hyperdisk from the fourth generation on, which takes no persistent disks.
func (m machine) defaultDisk() string {
	if strings.Contains(m.family, "4") {
		return "hyperdisk-balanced"
	}
	return "pd-balanced"
}

// allocatable is what remains for pods after GKE's reservations, which fall off in tiers.
func (m machine) allocatable() (milliCPU, memoryMiB int) {
	const evictionThresholdMiB, unbounded = 100, 1 << 30
	reserve := func(total int, tiers ...[2]int) (reserved int) { // each tier is a size and its basis points
		for _, tier := range tiers {
			part := min(total, tier[0])
			reserved = reserved + part*tier[1]/10000
			total = total - part
		}
		return reserved
	}
	cpu := reserve(m.cpus*1000, [2]int{1000, 600}, [2]int{1000, 100}, [2]int{2000, 50}, [2]int{unbounded, 25})
	if m.sharedCore {
		cpu = 1060
	}
	memory := reserve(m.memoryMiB, [2]int{4096, 2500}, [2]int{4096, 2000}, [2]int{8192, 1000}, [2]int{114688, 600}, [2]int{unbounded, 200})
	return m.cpus*1000 - cpu, m.memoryMiB - memory - evictionThresholdMiB
}
