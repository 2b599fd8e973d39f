// Package attention decides whether a cluster, a pool or a rollout needs a person. It is the only
// place that does: the client, the dashboard, metrics and notices all read status.attention.
//
// Everything here is a function of what is stored and of the time.
package attention

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/record/reason"
)

// Update sets the attention of the cluster and each pool that a pass leaves, and adds an event
// wherever the reason has changed.
func Update(pass *record.Pass, now time.Time) {
	cluster := pass.After
	name := cluster.Resource.GetName()
	status := cluster.Resource.GetStatus()
	if status == nil {
		return
	}
	gone := slices.Contains(pass.Gone, name)
	var found *pb.Attention
	if !gone {
		found = cmp.Or(ofCluster(status, now), watchUnknownHealth(cluster, now))
	}
	status.Attention = announce(pass, name, status.GetAttention(), found, now)

	for _, pool := range cluster.Pools {
		name := pool.Resource.GetName()
		own := pool.Resource.GetStatus()
		var found *pb.Attention
		if !gone && !slices.Contains(pass.Gone, name) {
			found = ofPool(pool, status, now)
		}
		if own != nil {
			own.Attention = announce(pass, name, own.GetAttention(), found, now)
		}
	}
}

// announce adds the event for a change from one attention to the next, and returns the one to store.
func announce(pass *record.Pass, name string, last, found *pb.Attention, now time.Time) *pb.Attention {
	if Same(last, found) {
		return continued(last, found)
	}
	event := &pb.Event{Time: timestamppb.New(now), Resource: name}
	event.Reason, event.Message = Describe(last, found)
	pass.Events = append(pass.Events, event)
	return found
}

// Same reports whether one attention only goes on as the other. Each approval is a matter of its own.
func Same(last, found *pb.Attention) bool {
	if reason.Of(found) == reason.ApprovalNeeded {
		return last.GetMessage() == found.GetMessage()
	}
	return last.GetReason() == found.GetReason()
}

// Describe returns the reason and the message of the event for a change of attention.
func Describe(last, found *pb.Attention) (why, message string) {
	if found == nil {
		return string(reason.AttentionCleared), "no longer needs attention for " + last.GetReason()
	}
	return string(reason.Attention), found.GetReason() + ": " + found.GetMessage()
}

// continued keeps the start of a trouble that goes on.
func continued(last, found *pb.Attention) *pb.Attention {
	if found != nil && Same(last, found) {
		found.Since = last.GetSince()
	}
	return found
}

func ofCluster(status *pb.ClusterStatus, now time.Time) *pb.Attention {
	ownTrouble := func(condition *pb.Condition) bool { return !waitsForPool[reason.Of(condition)] }
	overdue := firstOverdue(status.GetConditions(), ownTrouble, now)
	// A refused write must not hide an outage, but a cloud that cannot be read makes health old news.
	if overdue != nil && status.GetUnreadSince() != nil {
		return overdue
	}
	return cmp.Or(outage(status, now), overdue)
}

func ofPool(pool *record.Pool, cluster *pb.ClusterStatus, now time.Time) *pb.Attention {
	var progressAt time.Time
	if move := pool.Memory.Move; move != nil {
		progressAt = move.ProgressAt
	}
	ownTrouble := func(condition *pb.Condition) bool {
		why := reason.Of(condition)
		if condition.GetType() == pb.Condition_WAITING && !progressAt.IsZero() {
			// A long drain waits for one budget or another throughout, so it is judged by its progress.
			return false
		}
		if why == reason.RolledBack {
			return pool.Memory.Undone == nil || pool.Memory.Undone.Reason != record.OnRequest
		}
		// One cause is told once: a project that cannot be read is the cluster's trouble.
		shared := slices.ContainsFunc(cluster.GetConditions(), func(other *pb.Condition) bool {
			return reason.Of(other) == why && other.GetMessage() == condition.GetMessage()
		})
		return !shared && !waitsForCluster[why]
	}
	return cmp.Or(firstOverdue(pool.Resource.GetStatus().GetConditions(), ownTrouble, now), stillDrain(pool, progressAt, now))
}

// stillDrain reports a drain that has moved no pod for a while, well before its own deadline pauses it.
func stillDrain(pool *record.Pool, progressAt, now time.Time) *pb.Attention {
	if progressAt.IsZero() || now.Sub(progressAt) < drainPatience {
		return nil
	}
	message := "the drain moves no pod"
	if conditions := pool.Resource.GetStatus().GetConditions(); len(conditions) > 0 {
		message += ": " + conditions[0].GetMessage()
	}
	return &pb.Attention{Reason: string(reason.DrainNotMoving), Message: message + "; cure what holds the pods, or roll back", Since: timestamppb.New(progressAt)}
}

// firstOverdue takes conditions that are sorted with the most pressing first.
func firstOverdue(conditions []*pb.Condition, counts func(*pb.Condition) bool, now time.Time) *pb.Attention {
	for _, condition := range conditions {
		// The clock of the replica that dated a condition may be ahead of this one's.
		age := max(0, now.Sub(condition.GetStartTime().AsTime()))
		if counts(condition) && age >= patienceFor(condition) {
			return &pb.Attention{Reason: condition.GetReason(), Message: withCure(condition), Since: condition.GetStartTime()}
		}
	}
	return nil
}
