package hooks

import (
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/attention"
	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/record/reason"
)

// What a receiver may ask for.
const (
	attentionNotices = "attention"
	phaseNotices     = "phase"
)

// noticeTypes holds the reasons of the events that receivers hear of.
var noticeTypes = map[reason.Reason]record.NoticeType{
	reason.Attention:        record.AttentionRaised,
	reason.AttentionCleared: record.AttentionCleared,
	reason.Phase:            record.PhaseChanged,
	reason.Rollback:         record.PhaseChanged,
	reason.MoveFinished:     record.PhaseChanged,
	reason.Replaced:         record.PhaseChanged,
	reason.Deleted:          record.PhaseChanged,
}

// Notices returns what the receivers are to be told of a pass over a cluster.
func (c *Config) Notices(pass record.Pass) (notices []record.Notice) {
	if len(c.Receivers) == 0 {
		return nil
	}
	cluster := pass.After.Resource
	for _, event := range pass.Events {
		noticeType, told := noticeTypes[reason.Of(event)]
		if !told {
			continue
		}
		notice := record.Notice{
			Type: noticeType, Time: event.GetTime().AsTime(), Resource: event.GetResource(),
			Reason: event.GetReason(), Message: event.GetMessage(), Labels: cluster.GetLabels(),
		}
		if noticeType == record.AttentionRaised {
			found := cluster.GetStatus().GetAttention()
			if pool := record.PoolIn(pass.After, notice.Resource); pool != nil {
				found = pool.Resource.GetStatus().GetAttention()
			}
			notice = raising(notice, found)
		}
		notices = append(notices, c.address(notice, []*pb.Cluster{cluster})...)
	}
	return notices
}

// WriteNotices tells the receivers that what a write forgets needs attention no longer.
func (c *Config) WriteNotices(before *record.Cluster, result record.WriteResult, now time.Time) []record.Notice {
	if len(result.Dropped) == 0 || len(c.Receivers) == 0 {
		return nil
	}
	pass := record.Pass{After: before.Clone(), Gone: result.Dropped}
	attention.Update(&pass, now)
	pass.Events = slices.DeleteFunc(pass.Events, func(event *pb.Event) bool {
		return result.After != nil && !slices.Contains(result.Dropped, event.GetResource())
	})
	return c.Notices(pass)
}

func raising(notice record.Notice, found *pb.Attention) record.Notice {
	notice.Reason = found.GetReason()
	notice.Message = found.GetMessage()
	notice.Since = found.GetSince().AsTime()
	return notice
}

// RolloutNotices returns what the receivers are to be told of a change to a rollout's status. A receiver
// hears of a rollout if it matches any of its clusters, which are read only when there is news.
func (c *Config) RolloutNotices(before, after *pb.Rollout, now time.Time, readClusters func() ([]*pb.Cluster, error)) ([]record.Notice, error) {
	news := rolloutNews(before.GetStatus(), after.GetStatus())
	if len(news) == 0 || len(c.Receivers) == 0 {
		return nil, nil
	}
	clusters, err := readClusters()
	if err != nil {
		return nil, err
	}
	var notices []record.Notice
	for _, notice := range news {
		notice.Time = now
		notice.Resource = after.GetName()
		notices = append(notices, c.address(notice, clusters)...)
	}
	return notices, nil
}

func rolloutNews(before, after *pb.RolloutStatus) (news []record.Notice) {
	if before.GetState() != after.GetState() {
		message := fmt.Sprintf("the rollout is %s, with %d of %d clusters changed", after.GetState(), after.GetSucceeded(), after.GetTotal())
		news = append(news, record.Notice{Type: record.PhaseChanged, Reason: string(reason.Phase), Message: message})
	}
	last := before.GetAttention()
	found := after.GetAttention()
	switch {
	case attention.Same(last, found):
	case found != nil:
		news = append(news, raising(record.Notice{Type: record.AttentionRaised}, found))
	default:
		why, message := attention.Describe(last, nil)
		news = append(news, record.Notice{Type: record.AttentionCleared, Reason: why, Message: message})
	}
	return news
}

// address returns a copy of a notice for each receiver that wants it.
func (c *Config) address(notice record.Notice, clusters []*pb.Cluster) (copies []record.Notice) {
	topic := attentionNotices
	if notice.Type == record.PhaseChanged {
		topic = phaseNotices
	}
	notice.ID = uuid.NewString()
	for _, receiver := range c.Receivers {
		wanted := len(receiver.Notices) == 0 || slices.Contains(receiver.Notices, topic)
		if wanted && receiver.Match.hasKind(kindOf(notice.Resource)) && slices.ContainsFunc(clusters, receiver.Match.hasCluster) {
			notice.Receiver = receiver.Name
			copies = append(copies, notice)
		}
	}
	return copies
}
