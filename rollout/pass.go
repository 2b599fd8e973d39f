package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/genproto/googleapis/rpc/code"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/attention"
	"github.com/windlass/windlass/edit"
	"github.com/windlass/windlass/hooks"
	"github.com/windlass/windlass/hooks/remote"
	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/store"
)

// pass takes each of a rollout's current targets one step on, or starts more.
type pass struct {
	db       *store.Store
	provider edit.Provider
	rollout  *pb.Rollout
	gates    *remote.Asker
	// visits are those that this pass made to gates.
	visits []hooks.Visit
	// refusals are audited by the one replica that saves them.
	refusals []*pb.AuditEntry
	// asked holds the health checks to ask for, and verified a nil one for each cluster that needs no more.
	asked, verified map[string]*record.HealthRequest

	// The rest say when the next pass is due.
	over, saved bool
	clusters    []string
	wait        time.Duration
}

func (p *pass) run(ctx context.Context, name string) error {
	before, err := p.db.Rollout(ctx, name)
	p.over = errors.Is(err, store.ErrNotFound) || err == nil && !before.Active()
	if p.over || err != nil {
		return err
	}
	after := before.Draft()
	p.rollout = after.Resource
	p.asked = map[string]*record.HealthRequest{}
	p.verified = map[string]*record.HealthRequest{}
	if err := p.advance(ctx); err != nil {
		return err
	}
	if err := p.proceed(ctx, before.Upcoming); err != nil {
		return err
	}
	if err := p.db.AskHealth(ctx, p.asked); err != nil {
		return err
	}
	p.noteGates()
	attention.UpdateRollout(p.rollout.Status, p.db.Now())
	if proto.Equal(before.Resource.Status, p.rollout.Status) {
		return nil
	}
	if err := p.db.SaveRollout(ctx, nil, before, after); err != nil {
		return err
	}
	p.saved = true
	err = p.db.AskHealth(ctx, p.verified)
	for _, entry := range p.refusals {
		err = errors.Join(err, p.db.AuditRefusal(ctx, record.Project(entry.Resource), entry))
	}
	return err
}

// proceed halts or ends the rollout, or starts the targets whose turn it is.
func (p *pass) proceed(ctx context.Context, upcoming []*pb.RolloutTarget) error {
	status := p.rollout.Status
	switch {
	case status.State == pb.RolloutStatus_CANCELLED:
		return nil
	case slices.ContainsFunc(status.Targets, func(t *pb.RolloutTarget) bool { return t.State == pb.RolloutTarget_FAILED }):
		status.State = pb.RolloutStatus_FAILED
		return nil
	case status.Succeeded+status.Skipped == status.Total:
		status.State = pb.RolloutStatus_SUCCEEDED
		status.EndTime = timestamppb.New(p.db.Now())
		return nil
	}
	for _, target := range upcoming {
		if len(status.Targets) > 0 && status.Targets[0].Stage != target.Stage {
			break
		}
		if open, err := p.promoted(ctx, target); err != nil || !open {
			return err
		}
		p.askHealth(target, time.Time{})
		target.State = pb.RolloutTarget_STARTING
		status.Targets = append(status.Targets, target)
	}
	return nil
}

// advance takes each current target one step on.
func (p *pass) advance(ctx context.Context) error {
	var watched []*pb.RolloutTarget
	for _, target := range p.rollout.Status.Targets {
		p.clusters = append(p.clusters, target.Cluster)
		switch target.State {
		case pb.RolloutTarget_CHANGING:
			if err := p.change(ctx, target); err != nil {
				return err
			}
		case pb.RolloutTarget_STARTING, pb.RolloutTarget_SOAKING, pb.RolloutTarget_VERIFYING:
			watched = append(watched, target)
		}
	}
	return p.db.LoadTargets(ctx, watched, func(target *pb.RolloutTarget, cluster *record.Cluster) error {
		if target.State == pb.RolloutTarget_STARTING {
			p.start(target, cluster)
		} else {
			p.soak(target, cluster)
		}
		return nil
	})
}

// start begins a target's change, once the health that its cluster has to keep is known.
func (p *pass) start(target *pb.RolloutTarget, cluster *record.Cluster) {
	if cluster != nil && (cluster.Due || p.awaitCheck(target, cluster, time.Time{}) == nil) {
		return
	}
	target.BackendServices = servingOn(cluster)
	edit.StartAttempt(target, p.db.Now())
}

func fail(target *pb.RolloutTarget, code codes.Code, message string) {
	target.State = pb.RolloutTarget_FAILED
	target.Error = &statuspb.Status{Code: int32(code), Message: message}
}

// change makes a target's write, or follows its operation.
func (p *pass) change(ctx context.Context, target *pb.RolloutTarget) (err error) {
	var operation *longrunningpb.Operation
	if target.Operation == "" {
		operation, err = p.write(ctx, target)
	} else {
		operation, err = p.db.Operation(ctx, target.Operation)
	}
	switch refusal, refused := errors.AsType[*edit.Error](err); {
	case refused:
		fail(target, refusal.Code, refusal.Error())
	case errors.Is(err, store.ErrNotFound), errors.Is(err, store.ErrRequestID):
		fail(target, codes.Aborted, "the outcome of its operation is lost: "+err.Error())
	case err != nil:
		return err
	default:
		target.Operation = operation.GetName()
		if failure := operation.GetError(); failure != nil {
			target.State = pb.RolloutTarget_FAILED
			target.Error = failure
		} else if operation.GetDone() {
			edit.StartSoak(p.rollout, target, p.db.Now())
		}
	}
	return nil
}

func (p *pass) write(ctx context.Context, target *pb.RolloutTarget) (*longrunningpb.Operation, error) {
	step, method := edit.RolloutStep(p.rollout, target, p.provider)
	id := fmt.Sprintf("rollout/%s/%d/%d", p.rollout.Uid, target.Position, target.Attempt)
	w := store.Write{Target: step.Target, Method: method, Author: p.rollout.Creator, Options: options(p.rollout), RequestID: id, RequestHash: []byte(id)}
	w.Rollout = p.rollout.Name
	w.Manifests = step.Manifests
	operation, err := p.db.Write(ctx, w, func(before *record.Cluster) (record.WriteResult, error) { return step.Apply(before, p.db.Now()) })
	if refusal, refused := errors.AsType[*edit.Error](err); refused {
		p.refusals = append(p.refusals, &pb.AuditEntry{
			Caller: w.Author, Method: method, Resource: w.Target, Options: w.Options, Code: code.Code(refusal.Code).String(), Message: refusal.Error(),
		})
	}
	return operation, err
}

// options names, for the audit log, the rollout and the switches that are on in its change.
func options(r *pb.Rollout) []string {
	names := append(SwitchesOf(r), "rollout="+r.Name)
	slices.Sort(names)
	return names
}

// SwitchesOf names the switches that are on in a rollout's change.
func SwitchesOf(r *pb.Rollout) []string {
	return Switches(r.GetRotate(), r.GetReplace(), r.GetApply(), r.GetApply().GetAllowReplace())
}

// Switches names the switches that are on in some messages, which may be nil.
func Switches(messages ...proto.Message) (names []string) {
	for _, message := range messages {
		for field := range message.ProtoReflect().Range {
			if field.Kind() == protoreflect.BoolKind {
				names = append(names, field.JSONName())
			}
		}
	}
	slices.Sort(names)
	return names
}

// soak watches a changed cluster. Its status may be as old as the last drift check, so it passes only
// on a reading from after the soak's end.
func (p *pass) soak(target *pb.RolloutTarget, cluster *record.Cluster) {
	left := target.SoakEndTime.AsTime().Sub(p.db.Now())
	switch {
	case cluster == nil:
		fail(target, codes.NotFound, edit.TargetGone(target).Error())
	case target.State == pb.RolloutTarget_SOAKING && left <= 0:
		target.State = pb.RolloutTarget_VERIFYING
		p.askHealth(target, target.SoakEndTime.AsTime())
	case cluster.Due:
		// A pass is on its way, and after a resume the status may still show the fault that was mended.
	case ailment(target, cluster) != "":
		fail(target, codes.FailedPrecondition, "unhealthy after the change: "+ailment(target, cluster))
	case target.State == pb.RolloutTarget_VERIFYING:
		p.verify(target, cluster)
	}
	if left > 0 {
		p.wait = min(p.wait, left)
	}
}
