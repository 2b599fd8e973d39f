package record

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
)

// Clone returns a copy that can be changed freely. Baselines, marshalled messages and the SecondCluster are shared,
// as they are only ever replaced whole.
func (c *Cluster) Clone() *Cluster {
	clone := *c
	clone.Resource = proto.CloneOf(c.Resource)
	clone.Requests.Removal = copyOf(c.Requests.Removal)

	memory := &clone.Memory
	memory.Progress = memory.clone()
	memory.Grants = slices.Clone(memory.Grants)
	memory.Claims = slices.Clone(memory.Claims)
	memory.Autoneg = copyOf(memory.Autoneg)
	memory.Roll = copyOf(memory.Roll)
	if memory.Roll != nil {
		memory.Roll.Workloads = maps.Clone(memory.Roll.Workloads)
	}
	memory.Teardown = copyOf(memory.Teardown)
	memory.Succession = copyOf(memory.Succession)
	memory.Traffic.Backends = slices.Clone(memory.Traffic.Backends)
	memory.Traffic.Shift = copyOf(memory.Traffic.Shift)
	if memory.Traffic.Shift != nil {
		memory.Traffic.Shift.Before = slices.Clone(memory.Traffic.Shift.Before)
		memory.Traffic.Shift.Paused = maps.Clone(memory.Traffic.Shift.Paused)
	}

	clone.Pools = slices.Clone(c.Pools)
	for i, pool := range clone.Pools {
		clone.Pools[i] = pool.clone()
	}
	return &clone
}

func (p *Pool) clone() *Pool {
	clone := *p
	clone.Resource = proto.CloneOf(p.Resource)

	memory := &clone.Memory
	memory.Progress = memory.clone()
	memory.Count = copyOf(memory.Count)
	memory.Undone = copyOf(memory.Undone)
	memory.Members = slices.Clone(memory.Members)
	for i, member := range memory.Members {
		memory.Members[i] = copyOf(member)
	}
	memory.Move = copyOf(memory.Move)
	if memory.Move != nil {
		memory.Move.Batch = slices.Clone(memory.Move.Batch)
		memory.Move.Removed = slices.Clone(memory.Move.Removed)
		memory.Move.Workloads = maps.Clone(memory.Move.Workloads)
	}
	return &clone
}

func (p Progress) clone() Progress {
	p.Call = copyOf(p.Call)
	p.Doubt = copyOf(p.Doubt)
	p.Setbacks = maps.Clone(p.Setbacks)
	p.Mends = maps.Clone(p.Mends)
	return p
}

func copyOf[T any](value *T) *T {
	if value == nil {
		return nil
	}
	return new(*value)
}
