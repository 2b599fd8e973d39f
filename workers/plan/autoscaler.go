package plan

import (
	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"
)

const releaseKey = "autoscaler/restore"

// stopAutoscaler turns a member's autoscaler off, and reports whether it is off. Left on, it would
// answer evictions with fresh nodes in the pool that is being emptied.
func (p *pool) stopAutoscaler(m *member) bool {
	if !m.live.GetAutoscaling().GetEnabled() {
		return true
	}
	request := &containerpb.SetNodePoolAutoscalingRequest{Name: p.poolName(m.Name), Autoscaling: &containerpb.NodePoolAutoscaling{}}
	if p.call(m.Name, "autoscaler/stop", "STOP_AUTOSCALER", "stopping the autoscaler of "+m.Name, request) != nil && !m.Held {
		m.Held, m.Autoscaling = true, marshal(m.live.GetAutoscaling())
	}
	return false
}

// restoreAutoscaler puts back an autoscaler that was stopped or pinned, and reports whether it is back.
func (p *pool) restoreAutoscaler(m *member) bool {
	if !m.Held {
		return true
	}
	saved := m.view().GetAutoscaling()
	if p.Memory.Call == nil && p.Memory.Doubt == nil && proto.Equal(saved, m.live.GetAutoscaling()) && !p.busy(m.Name) {
		m.Held, m.Autoscaling = false, nil
		return true
	}
	request := &containerpb.SetNodePoolAutoscalingRequest{Name: p.poolName(m.Name), Autoscaling: saved}
	p.call(m.Name, releaseKey, "RESTORE_AUTOSCALER", "giving the size of "+m.Name+" back to its autoscaler", request)
	return false
}

// pinned returns an autoscaler that may grow a new pool but not shrink it while it is still empty.
func pinned(autoscaling *containerpb.NodePoolAutoscaling, perZone, zones int32) *containerpb.NodePoolAutoscaling {
	pinned := proto.CloneOf(autoscaling)
	if pinned.GetTotalMaxNodeCount() > 0 {
		pinned.TotalMinNodeCount = min(max(pinned.TotalMinNodeCount, perZone*zones), pinned.TotalMaxNodeCount)
	} else {
		pinned.MinNodeCount = min(max(pinned.MinNodeCount, perZone), pinned.MaxNodeCount)
	}
	return pinned
}
