package plan

import (
	"slices"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/store/record"
)

// rotate moves the pool's pods to target, which it creates if that is nil, and deletes the other
// members. Capacity and routing come first, so that a stockout stalls with the old nodes serving.
func (p *pool) rotate(target *member) {
	p.state = pb.State_ROTATING
	move := p.beginMove(record.Rotate, p.unfit(p.members[0]), target)
	p.show(pb.Rotation_PHASE_UNSPECIFIED)
	if target == nil {
		p.startSuccessor(move)
		if !p.unfinished && len(p.members) == 1 && !move.Cordoned {
			// GKE refused the successor. The move stays, so that it can be rolled back, but gives up its turn.
			p.freed = p.freed || move.Admitted
			move.Admitted, move.Checked = false, false
		}
		return
	}
	if !p.admit(move, nil) {
		return
	}
	leaving := slices.DeleteFunc(slices.Clone(p.members), func(m *member) bool { return m == target })
	if p.moveTo(move, target, leaving) && p.restoreAutoscaler(target) && p.soaked(move) {
		p.show(pb.Rotation_DELETING)
		// The oldest goes last, as a rollback needs it.
		p.deleteMember(leaving[len(leaving)-1])
	}
}

// successor is the GKE pool that a rotation would create.
type successor struct {
	request *containerpb.NodePool
	member  *record.Member
	// size is its final number of nodes, and originSize that of the pool it takes over from.
	size, originSize int32
}

func (p *pool) designSuccessor(originSize int32) (successor, bool) {
	origin := p.members[0]
	request, member, ok := p.design(origin.view(), origin.Baseline)
	sizes, known := p.needSizes(origin.live)
	if !ok || !known {
		return successor{}, false
	}
	originSize = max(originSize, total(sizes))
	perZone, ok := p.successorSize(origin.live, request, originSize)
	if !ok {
		return successor{}, false
	}
	zones := zonesOf(request, p.observed)
	size := perZone * zones
	request.InitialNodeCount = ceilDiv(batchSize(size, p.surge(size, zones), total(sizes), 0), zones)

	if wanted := request.GetAutoscaling(); wanted.GetEnabled() {
		request.Autoscaling = pinned(wanted, perZone, zones)
		if request.InitialNodeCount < perZone {
			// Windlass grows it batch by batch, and GKE warns against resizing under an autoscaler.
			request.Autoscaling = nil
		}
		if !proto.Equal(request.GetAutoscaling(), wanted) {
			member.Held, member.Autoscaling = true, marshal(wanted)
		}
	}
	return successor{request, member, size, originSize}, true
}

func (p *pool) startSuccessor(move *record.Move) {
	next, ok := p.designSuccessor(move.OriginSize)
	if !ok || !p.admit(move, func() bool { return p.preflightRotation(next) }) {
		return
	}
	if p.createMember(next.request, next.member) {
		p.Memory.Members = slices.DeleteFunc(p.Memory.Members, func(m *record.Member) bool { return m.Name == next.member.Name })
		p.Memory.Members = append(p.Memory.Members, next.member)
		move.To, move.Size, move.OriginSize, move.SoakFrom = next.member.Name, next.size, next.originSize, time.Time{}
	}
	p.show(pb.Rotation_CREATING)
}

// moveTo reports whether the leaving members are empty, and their workloads healthy on target.
func (p *pool) moveTo(move *record.Move, target *member, leaving []*member) bool {
	if !slices.ContainsFunc(leaving, func(m *member) bool { return !m.Deleting }) {
		return true
	}
	kube, ok := need[*Kube](&p.subject, AskKube{})
	if !ok {
		return false
	}
	old := p.nodesOf(kube, leaving...)
	p.measure(move, p.workloads(kube), old, p.nodesOf(kube, target))

	batch := old
	if move.SoakFrom.IsZero() {
		if batch, ok = p.makeRoom(move, kube, target, leaving); !ok {
			p.restartClocks(move)
			return false
		}
	}
	if !p.routed(kube, old, p.nodesOf(kube, target)) {
		p.show(pb.Rotation_WAITING)
		p.restartClocks(move)
		return false
	}
	if move.SoakFrom.IsZero() {
		p.show(pb.Rotation_DRAINING)
	}
	if !p.close(move, kube, leaving, old) || !p.drain(move, kube, batch) {
		return false
	}
	if len(move.Batch) > 0 {
		p.deleteBatch(move, kube)
		return false
	}
	return true
}

// makeRoom grows the target, and returns the old nodes that its Ready nodes can take over from.
func (p *pool) makeRoom(move *record.Move, kube *Kube, target *member, leaving []*member) ([]*corev1.Node, bool) {
	sizes, known := p.needSizes(target.live)
	if !known {
		return nil, false
	}
	zones := zonesOf(target.live, p.observed)
	switch {
	case p.fixedSize():
		move.Size = p.Resource.GetNodeCount() * zones
	case move.Back && target == p.members[0]:
		move.Size = move.OriginSize
	case move.Back:
		move.Size = max(move.Size, total(sizes))
	}
	old := p.nodesOf(kube, leaving...)
	p.pruneBatch(move, kube)
	gone := move.Nodes - int32(len(old))
	wanted := batchSize(move.Size, p.surge(move.Size, zones), move.Nodes, gone)
	if move.Back && p.surge(move.Size, zones) < move.Size {
		// The way back starts part done: only what the target lacks has to come in batches.
		wanted = move.Size
	}

	if total(sizes) < wanted && len(move.Batch) == 0 && !p.live(p.Requests.Force) {
		p.show(pb.Rotation_CREATING)
		if p.stopAutoscaler(target) {
			p.setSize(target, max(ceilDiv(wanted, zones), largest(sizes)))
		}
		return nil, false
	}
	have := min(total(sizes), move.Size)
	if !p.nodesReady(kube, target, have) {
		p.show(pb.Rotation_WAITING)
		return nil, false
	}
	if len(move.Batch) == 0 && have < move.Size && !p.live(p.Requests.Force) {
		move.Batch = namesOf(spread(old, int(max(1, move.Nodes*have/move.Size-gone))))
	}
	if len(move.Batch) > 0 {
		return only(old, move.Batch), true
	}
	return old, true
}

func largest(sizes map[string]int32) (size int32) {
	for _, inZone := range sizes {
		size = max(size, inZone)
	}
	return size
}

func (p *pool) nodesReady(kube *Kube, target *member, wanted int32) bool {
	var ready int32
	for _, node := range p.nodesOf(kube, target) {
		if nodeReady(node) {
			ready++
		}
	}
	if ready >= wanted || p.live(p.Requests.Force) {
		return true
	}
	if words := p.trouble(target); words != "" {
		p.block(troubleReason(words), "%s has %d of %s, and the old pool goes on serving. GKE says: %s. "+
			"Wait, change the spec, or roll back", target.Name, ready, count(wanted, "node"), words)
	} else {
		p.wait("NODES_NOT_READY", "%d of %s of %s are Ready", ready, count(wanted, "node"), target.Name)
	}
	return false
}

// close stops the leaving members from growing or taking pods, and reports whether that is so.
func (p *pool) close(move *record.Move, kube *Kube, leaving []*member, nodes []*corev1.Node) bool {
	if move.CordonedAt.IsZero() && !move.Back && !p.inWindow(nodeDisruption) {
		return false
	}
	for _, m := range leaving {
		if !p.stopAutoscaler(m) {
			return false
		}
	}
	if !p.cordon(move, kube, nodes) {
		return false
	}
	if move.CordonedAt.IsZero() {
		move.CordonedAt = p.Now
	}
	return true
}

// soaked reports whether the emptied pool has been kept long enough.
func (p *pool) soaked(move *record.Move) bool {
	soak := p.Settings.Soak
	if own := p.Resource.GetSoak(); own != nil {
		soak = own.AsDuration()
	}
	if move.Back {
		soak = 0
	}
	if move.SoakFrom.IsZero() {
		move.SoakFrom = p.Now
		if soak > 0 {
			p.event("SOAK", "the old nodes are empty, and are kept for %s", soak)
		}
	}
	until := move.SoakFrom.Add(soak)
	if !p.Now.Before(until) {
		return true
	}
	p.show(pb.Rotation_SOAKING)
	p.wait("SOAKING", "keeping the old nodes until %s, for a quick rollback", stamp(until))
	p.retryAt(until)
	return false
}
