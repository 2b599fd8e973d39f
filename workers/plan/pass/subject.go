package pass

import (
	"fmt"
	"maps"
	"path"
	"slices"

	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/internal/escape"
	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/record/reason"
)

// Subject is the cluster or one pool, as a pass goes over it. It gathers what holds the work up.
type Subject struct {
	*Pass
	// Name is the declared resource's.
	Name string
	// LastWrite is the generation of the last write to the resource.
	LastWrite int64
	Controls  *record.Controls
	Progress  *record.Progress
	// Drift lists the fields that someone else changed.
	Drift []*pb.Drift
	// Unsent is the call of the last pass, if it was withheld.
	Unsent *record.Call

	conditions []*pb.Condition
	// unfinished is set by any step or wait.
	unfinished bool
	failure    *statuspb.Status
}

// ForCluster returns a subject for the cluster itself.
func (p *Pass) ForCluster() *Subject {
	c := p.Cluster
	return &Subject{Pass: p, Name: c.Resource.GetName(), LastWrite: c.Changed, Controls: &c.Requests.Controls, Progress: &c.Memory.Progress}
}

// ForPool returns a subject for one of the cluster's pools.
func (p *Pass) ForPool(pool *record.Pool) *Subject {
	return &Subject{Pass: p, Name: pool.Resource.GetName(), LastWrite: pool.Changed, Controls: &pool.Requests.Controls, Progress: &pool.Memory.Progress}
}

// InBackground runs work that must not hold up the subject's operations. Whatever troubles that work
// becomes a warning.
func (s *Subject) InBackground(work func(background *Subject)) {
	background := &Subject{Pass: s.Pass, Name: s.Name, LastWrite: s.LastWrite, Controls: s.Controls, Progress: s.Progress}
	work(background)
	for _, condition := range background.conditions {
		s.Note(pb.Condition_WARNING, reason.Of(condition), condition.Message)
	}
}

// maxConditions keeps a status readable when thousands of objects have the same trouble.
const maxConditions = 30

// Note adds a condition to the status, and changes nothing else.
func (s *Subject) Note(kind pb.Condition_Type, why reason.Reason, message string) {
	message = escape.Line(message)
	same := func(c *pb.Condition) bool { return reason.Of(c) == why && c.Message == message }
	if len(s.conditions) < maxConditions && !slices.ContainsFunc(s.conditions, same) {
		s.conditions = append(s.conditions, &pb.Condition{Type: kind, Reason: string(why), Message: message})
	}
}

// Wait keeps the subject's operations open for something that comes by itself.
func (s *Subject) Wait(why reason.Reason, format string, args ...any) Outcome {
	s.Note(pb.Condition_WAITING, why, fmt.Sprintf(format, args...))
	return s.KeepOpen()
}

// Block keeps the subject's operations open for something that a person may have to change.
func (s *Subject) Block(why reason.Reason, format string, args ...any) Outcome {
	s.Note(pb.Condition_BLOCKED, why, fmt.Sprintf(format, args...))
	return s.KeepOpen()
}

// KeepOpen keeps the subject's operations open, where the reason has been noted already.
func (s *Subject) KeepOpen() Outcome {
	s.unfinished = true
	return Waiting
}

// Again asks for another pass at once, for work that this one's changes to memory make possible.
func (s *Subject) Again() Outcome {
	s.RetryNow()
	return s.KeepOpen()
}

// Warn notes something that holds nothing up.
func (s *Subject) Warn(why reason.Reason, format string, args ...any) {
	s.Note(pb.Condition_WARNING, why, fmt.Sprintf(format, args...))
}

// Fail ends the subject's operations with an error, once all its other work is done.
func (s *Subject) Fail(code codes.Code, why reason.Reason, format string, args ...any) Outcome {
	message := fmt.Sprintf(format, args...)
	s.Note(pb.Condition_FAILED, why, message)
	if s.failure == nil {
		s.failure = &statuspb.Status{Code: int32(code), Message: escape.Line(message)}
	}
	return Failed
}

// FailWith fails the subject with the error of another, whose work it depends on.
func (s *Subject) FailWith(other *Subject, why reason.Reason, prefix string) Outcome {
	return s.Fail(codes.Code(other.failure.GetCode()), why, "%s%s", prefix, other.failure.GetMessage())
}

// NotDone is the outcome of a stage that took a step, or that something it called has stopped.
func (s *Subject) NotDone() Outcome {
	if s.HasFailed() {
		return Failed
	}
	return Waiting
}

// Unfinished reports whether a step or a wait keeps the subject's operations open.
func (s *Subject) Unfinished() bool { return s.unfinished }

// HasError reports whether some of the subject's work has failed.
func (s *Subject) HasError() bool { return s.failure != nil }

// HasFailed reports whether some of the subject's work has failed, and none is left.
func (s *Subject) HasFailed() bool { return s.failure != nil && !s.unfinished }

// Pending reports whether a request made at that generation has yet to be carried out.
func (s *Subject) Pending(generation int64) bool { return generation > s.Progress.Finished }

// Forced reports whether a request to resume with force stands.
func (s *Subject) Forced() bool { return s.Pending(s.Controls.Force) }

// Event adds an event about the subject.
func (s *Subject) Event(why reason.Reason, format string, args ...any) *pb.Event {
	message := escape.Line(fmt.Sprintf(format, args...))
	event := &pb.Event{Time: timestamppb.New(s.Now), Resource: s.Name, Reason: string(why), Message: message}
	s.Out.Events = append(s.Out.Events, event)
	return event
}

// Abort ends the subject's operations up to a generation, as overtaken.
func (s *Subject) Abort(through int64, message string) {
	s.Out.Outcomes = append(s.Out.Outcomes, record.Abort(s.Name, through, message))
}

// AbortOnCluster is Abort for those of the cluster's operations that have one of the verbs.
func (p *Pass) AbortOnCluster(through int64, message string, verbs ...string) {
	p.Out.Outcomes = append(p.Out.Outcomes, record.Abort(p.Cluster.Resource.GetName(), through, message, verbs...))
}

// FailOnCluster ends the cluster's operations that have one of the verbs with the subject's error.
func (s *Subject) FailOnCluster(prefix string, verbs ...string) {
	failure := &statuspb.Status{Code: s.failure.GetCode(), Message: prefix + s.failure.GetMessage()}
	s.Out.Outcomes = append(s.Out.Outcomes, record.Outcome{Target: s.Cluster.Resource.GetName(), Through: s.Cluster.Changed, Verbs: verbs, Error: failure})
}

// Forget has the store drop the subject's record.
func (s *Subject) Forget(noun string) Outcome {
	s.Out.Gone = append(s.Out.Gone, s.Name)
	s.Event(reason.Deleted, "%s is deleted", noun)
	return Done
}

// Forgotten reports whether this pass drops the subject's record.
func (s *Subject) Forgotten() bool { return slices.Contains(s.Out.Gone, s.Name) }

// Account takes the outcome of the subject's stages. Anything but Done keeps its operations open, or fails them.
func (s *Subject) Account(outcome Outcome) {
	if outcome != Done && !s.unfinished && s.failure == nil {
		s.Block(reason.InternalError, "Windlass stopped its work without a reason, which is a fault of its own; it keeps trying")
		s.RetryIn(ReadRetry)
	}
}

// Finish ends the subject's operations if it has no work left. They succeed only if the stages said Done.
func (s *Subject) Finish(outcome Outcome) {
	s.Account(outcome)
	if s.unfinished {
		return
	}
	maps.DeleteFunc(s.Progress.Setbacks, func(key string, _ record.Setback) bool {
		return s.failure == nil && !s.wanted[s.Name+key]
	})
	if !s.Pending(s.LastWrite) {
		return
	}
	if s.ReadAt > 0 && s.ReadAt < s.LastWrite && !s.Forgotten() {
		s.finishEarlier()
		return
	}
	s.Progress.Finished = s.LastWrite
	s.Out.Outcomes = append(s.Out.Outcomes, record.Outcome{Target: s.Name, Through: s.LastWrite, Error: s.failure})
	if s.failure != nil {
		s.Event(reason.Failed, "%s", s.failure.Message)
	} else if !s.Forgotten() {
		s.Event(reason.Converged, "the cloud matches the declaration")
	}
}

// finishEarlier ends the operations that are older than the reading. The later ones need another.
func (s *Subject) finishEarlier() {
	s.Again()
	if !s.Pending(s.ReadAt) {
		return
	}
	s.Out.Outcomes = append(s.Out.Outcomes, record.Outcome{Target: s.Name, Through: s.ReadAt, Error: s.failure})
	// A request that failed stays pending, or a later repeat of it would succeed with nothing done.
	if s.failure == nil {
		s.Progress.Finished = s.ReadAt
	}
}

// AwaitPool keeps a cluster's operations open while one of its pools has work, and fails them with it.
func (s *Subject) AwaitPool(pool *Subject) Outcome {
	id := path.Base(pool.Name)
	switch {
	case pool.unfinished:
		return s.Wait(reason.PoolNotReady, "waiting for pool %s", id)
	case pool.failure != nil:
		return s.FailWith(pool, reason.PoolFailed, "pool "+id+": ")
	}
	return Done
}
