package plan

import (
	"testing"

	"cloud.google.com/go/compute/apiv1/computepb"
)

// The figures are worked out from the reservations on GKE's page "Plan node sizes".
func TestAllocatable(t *testing.T) {
	for _, test := range []struct {
		name          string
		cpus, mib     int32
		shared        bool
		milliCPU, MiB int64
	}{
		{"e2-medium", 2, 4096, true, 940, 2972},
		{"e2-standard-2", 2, 8192, false, 1930, 6248},
		{"n2-standard-4", 4, 16384, false, 3920, 13621},
		{"n2-standard-64", 64, 262144, false, 63770, 249878},
	} {
		got := allocatable(&computepb.MachineType{Name: &test.name, GuestCpus: &test.cpus, MemoryMb: &test.mib, IsSharedCpu: &test.shared})
		if want := (room{milliCPU: test.milliCPU, memory: test.MiB << 20}); got != want {
			t.Errorf("%s offers %s, not %s", test.name, got, want)
		}
	}
}
