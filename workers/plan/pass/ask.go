package pass

import (
	"errors"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/grpc/codes"

	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/spec"
	"github.com/windlass/windlass/workers/plan/words"
	"github.com/windlass/windlass/workers/plan/workload"
)

// ReadRetry is how soon a failed read is tried again while work waits for it.
const ReadRetry = 5 * time.Second

// Ask returns the answer to a question. With neither ok nor a failure, the question has been put to
// the caller, who will make the pass again.
func Ask[T any](p *Pass, question Question) (value T, failure *Failure, ok bool) {
	switch question.(type) {
	case AskKube:
		p.Out.Watching = true
	case FollowServices:
		p.Out.Following = true
	}
	if p.first != nil {
		return Ask[T](p.first, OfSecond{question})
	}
	Put(&p.Out.Consulted, question, true)
	answer, known := p.Facts[question]
	switch {
	case !known:
		if !p.asked[question] {
			Put(&p.asked, question, true)
			p.Out.Questions = append(p.Out.Questions, question)
		}
		return value, nil, false
	case answer.Err != nil:
		return value, answer.Err, false
	}
	return answer.Value.(T), nil, true
}

// Need is Ask for work that cannot go on without the answer: missing data counts as unsafe.
func Need[T any](s *Subject, question Question) (T, bool) {
	value, failure, ok := Ask[T](s.Pass, question)
	if failure != nil {
		s.noteUnreadable(question, failure)
	}
	if !ok {
		s.KeepOpen()
	}
	return value, ok
}

func (s *Subject) noteUnreadable(question Question, failure *Failure) {
	s.RetryIn(ReadRetry)
	switch question.(type) {
	case AskKube, AskWorkloads, AskOccupants, AskServices, FollowServices, AskDeployments, AskIngresses, AskVolumes:
		s.Block(reason.ControlPlaneUnreachable, "cannot read %s: %s. Allow external traffic on its DNS endpoint, "+
			"or add Windlass to its authorized networks, and check Windlass's Kubernetes permissions", question.About(), failure.Message)
	default:
		s.noteSetback(failure.Kind, "cannot read "+question.About()+": "+failure.Message)
	}
}

// NoteCloudUnread leaves everything as it stood: a cloud that cannot be read is not an empty one.
func (s *Subject) NoteCloudUnread(reconciling bool) {
	failure := s.Cloud.Err
	message := "cannot read the cluster: " + failure.Message
	if !reconciling && !s.Pending(s.LastWrite) {
		s.Warn(failure.Kind.Reason(), "%s", message)
		return
	}
	s.noteSetback(failure.Kind, message)
	s.RetryIn(Backoff(failure.Kind, 3, s.Cluster.Resource.GetName()+words.Time(s.Now)))
}

// NeedWorkloads returns what runs in the cluster, and keeps the cluster watched.
func (s *Subject) NeedWorkloads() (*workload.Index, bool) {
	objects, ok := Need[*Kube](s, AskKube{})
	if !ok {
		return nil, false
	}
	if s.workloads == nil {
		s.workloads = workload.NewIndex(objects, s.Now)
	}
	return s.workloads, true
}

// NeedWorkloadsOnce is NeedWorkloads for a single look at their health. It starts no watch, and may leave
// out budgets, volumes and policies.
func (s *Subject) NeedWorkloadsOnce() (*workload.Index, bool) {
	if _, watched := s.Facts[AskKube{}]; watched {
		return s.NeedWorkloads()
	}
	objects, ok := Need[*Kube](s, AskWorkloads{})
	if !ok {
		return nil, false
	}
	return workload.NewIndex(objects, s.Now), true
}

// NeedVersions returns the versions that GKE offers in the cluster's location.
func (s *Subject) NeedVersions() (*containerpb.ServerConfig, bool) {
	return Need[*containerpb.ServerConfig](s, AskServerConfig{})
}

// FailVersion fails the subject for a version that could not be resolved.
func (s *Subject) FailVersion(field string, err error) Outcome {
	message := err.Error()
	if fieldError, ok := errors.AsType[*spec.FieldError](err); ok {
		message = fieldError.Message
	}
	return s.Fail(codes.InvalidArgument, reason.VersionNotOffered, "%s: %s", field, message)
}
