// Package pool plans one declared node pool.
//
// A declared pool has one or more members, which are GKE pools. The oldest member that meets the
// spec is the target; if none does, a successor is made. Every other member is drained and deleted.
// Rotation, rollback, and an edit in mid-rotation are that one rule.
//
// Decide picks the Intent. Advance carries it out, and Describe says what that would do.
package pool

import (
	"slices"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/workers/plan/members"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/traffic"
)

// Pool is one declared node pool during one pass.
type Pool struct {
	*members.Group
	// planned is set once the pool's own work has had its turn in this pass, and outcome is how that went.
	planned bool
	outcome pass.Outcome
	state   pb.State
	// drained is set once the drain has run in this pass.
	drained bool
	// counts is nil unless this pass has counted what has moved.
	counts *pb.Rotation
}

// New returns the plan of one of a pass's pools.
func New(p *pass.Pass, stored *record.Pool, t *traffic.Traffic) *Pool {
	return &Pool{Group: &members.Group{Subject: p.ForPool(stored), Pool: stored, Traffic: t}}
}

// Plan does the pool's own work.
func (p *Pool) Plan() {
	p.planned = true
	p.outcome = pass.All(p.Advance(p.Decide()), p.giveBackPods())
	if p.outcome == pass.Done && !p.Unfinished() && !p.HasError() {
		p.outcome = p.rotateAgain()
	}
	p.Account(p.outcome)
	if p.HasFailed() && p.Pending(p.Requests.LastRotate()) && p.Pending(p.Requests.WithCluster) {
		// A request to rotate ends with its failure, and no later pass would know of that.
		p.FailOnCluster("pool "+p.ID()+": ", "rotate")
	}
	p.endLabelling()
}

// RolledBack reports whether the pool's last change was rolled back.
func (p *Pool) RolledBack() bool {
	return p.Memory.Undone != nil && p.Memory.Undone.Generation >= p.LastWrite
}

// RecordSteps records how the pool's last steps went.
func (p *Pool) RecordSteps() {
	move := p.Memory.Move
	for _, action := range p.RecordResults() {
		if _, deleted := action.(pass.DeleteInstances); deleted && move != nil {
			move.Removed = append(move.Removed, move.Batch...)
			move.Batch = nil
		}
	}
	p.undoUnsentDeletion()
}

// Owner returns the declared pool that a GKE pool is a member of, or nil.
func Owner(pools []*Pool, gkeName string) *Pool {
	at := slices.IndexFunc(pools, func(p *Pool) bool { return p.HasMember(gkeName) })
	if at < 0 {
		return nil
	}
	return pools[at]
}
