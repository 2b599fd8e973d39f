package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/cmd/windlass/internal/manifest"
	"github.com/windlass/windlass/edit"
	windlass "github.com/windlass/windlass/sdk/go"
)

const (
	maxRefusals = 20
	// newAtOnce is how many new clusters are previewed together. They have no pods for the server to hold
	// in memory, and share their project's readings.
	newAtOnce = 128
)

// preview has the server check and plan every write, and reports all that it refuses. From the plans, it
// decides which writes belong to a rollout.
func (a *app) preview(ctx context.Context, set *changeSet) error {
	limit := newAtOnce
	if slices.ContainsFunc(set.writes, func(w *write) bool { return w.head.stored != nil || w.head.GetName() != w.cluster() }) {
		limit = concurrency
	}
	refusals, err := mapAtOnce(limit, set.writes, func(w *write) (refusal, err error) {
		for _, i := range w.items() {
			if etag := i.ownEtag(); etag != "" && etag != i.storedEtag() {
				return fmt.Errorf("%s: %s has changed since this etag was read: get it again, or drop the etag to overwrite it",
					i.Position, shortName(i.GetName())), nil
			}
		}
		op, err := a.send(ctx, set, w, true)
		metadata := windlass.Metadata(op)
		w.plan = metadata.GetPlan()
		w.replaces = metadata.GetVerb() == "replace"
		if ctx.Err() != nil || status.Code(err) == codes.Unavailable {
			return nil, err
		}
		return w.blame(err), nil
	})
	if err := errors.Join(joinSome(refusals), err); err != nil {
		return err
	}
	if set.options.planOnly {
		set.dropHiddenMatches()
	}
	set.dropOwnWaits()
	set.meet()
	return set.stage()
}

// dropHiddenMatches marks as unchanged what differs only in values that a viewer cannot see, if the
// server's plan shows that those are the same.
func (s *changeSet) dropHiddenMatches() {
	for _, w := range s.writes {
		for _, i := range w.changed() {
			planned := slices.ContainsFunc(w.plan.GetChanges(), func(c *pb.Change) bool { return c.Resource == i.GetName() && c.Action != pb.Change_REPORT })
			i.changed = planned || i.stored == nil || !looksSame(i.stored, i.Resource)
		}
		w.pools = slices.DeleteFunc(w.pools, func(i *item) bool { return !i.changed })
	}
	s.writes = slices.DeleteFunc(s.writes, func(w *write) bool { return len(w.changed()) == 0 })
}

// dropOwnWaits takes out of the plans their blocks on a provider's resource that these manifests create.
// Each plan was made as if its write were the only one.
func (s *changeSet) dropOwnWaits() {
	for _, created := range s.writes {
		if created.head.stored != nil || !isProvided(created.head.GetName()) {
			continue
		}
		for _, w := range s.writes {
			w.plan.Conditions = slices.DeleteFunc(w.plan.Conditions, func(c *pb.Condition) bool {
				return w != created && c.Type == pb.Condition_BLOCKED && strings.Contains(c.Message, created.head.GetName()+":")
			})
		}
	}
}

// joinSome joins the first few errors that are not nil, and counts the rest.
func joinSome(refusals []error) error {
	refusals = slices.DeleteFunc(refusals, func(refusal error) bool { return refusal == nil })
	if more := len(refusals) - maxRefusals; more > 0 {
		refusals = append(refusals[:maxRefusals], fmt.Errorf("and %d more", more))
	}
	return errors.Join(refusals...)
}

// blame puts the position of the declaration at fault before an error.
func (w *write) blame(err error) error {
	if err == nil {
		return nil
	}
	at := w.head
	for _, pool := range w.pools {
		if strings.Contains(err.Error(), "nodePools."+path.Base(pool.GetName())+".") {
			at = pool
		}
	}
	if windlass.Reason(err) == "FIELD_NEEDS_REPLACEMENT" {
		problem, _, _ := strings.Cut(err.Error(), "; keep its value, or call")
		err = fmt.Errorf("%s; keep its value, or replace the cluster with --allow-replace or `windlass replace %s -f FILE`", problem, shortName(at.GetName()))
	}
	return fmt.Errorf("%s: %s: %w", at.Position, shortName(at.GetName()), err)
}

// send makes a write, on condition that what it replaces is still what was compared. A preview gives only
// the manifests' own etags, since the server takes an etag for proof of having caught up.
func (a *app) send(ctx context.Context, set *changeSet, w *write, validateOnly bool) (*operation, error) {
	id := requestID(validateOnly)
	if isProvided(w.head.GetName()) {
		return provider.send(ctx, a, w.head, id, validateOnly)
	}
	etagOf := (*item).storedEtag
	if validateOnly {
		etagOf = (*item).ownEtag
	}
	request := &pb.ApplyManifestRequest{
		Name: w.cluster(), Manifest: addTo(&pb.Manifest{}, w.items(), etagOf), Create: w.head.stored == nil,
		RequestId: id, ValidateOnly: validateOnly, SkipRoleChecks: set.options.planOnly,
	}
	// The audit log shows an override only where one was needed.
	if validateOnly || w.hasConflict() {
		request.ForceConflicts = set.options.forceConflicts
	}
	if validateOnly || w.replaces {
		request.AllowReplace = set.options.replacement()
	}
	return a.api.ApplyManifest(ctx, request)
}

// addTo adds some declarations to a cluster's manifest, and returns it.
func addTo(to *pb.Manifest, items []*item, etagOf func(*item) string) *pb.Manifest {
	for _, i := range items {
		switch declared := withEtag(i.Resource, etagOf(i)).(type) {
		case *pb.Cluster:
			to.Cluster = declared
		case *pb.NodePool:
			to.NodePools = append(to.NodePools, declared)
		}
	}
	return to
}

func withEtag(resource manifest.Resource, etag string) proto.Message {
	declared := manifest.Declared(resource).ProtoReflect()
	declared.Set(declared.Descriptor().Fields().ByName("etag"), protoreflect.ValueOfString(etag))
	return declared.Interface()
}

// asResource returns a cluster or pool that the server sent as a manifest has it.
func asResource(declared edit.Declared) manifest.Resource { return declared.(manifest.Resource) }

// catchUp tells the server which outside writes the unchanged manifests now agree with. A later edit of
// those fields is then no conflict.
func (a *app) catchUp(ctx context.Context, set *changeSet) error {
	parents := slices.DeleteFunc(slices.Clone(set.reads), isProvided)
	if len(parents) > concurrency {
		parents = []string{"projects/-/locations/-/clusters/-"}
	}
	lists, err := mapAll(parents, func(parent string) ([]*pb.OutsideWrite, error) {
		return collect(0, func(size int32, token string) ([]*pb.OutsideWrite, string, error) {
			page, err := a.api.ListOutsideWrites(ctx, &pb.ListOutsideWritesRequest{Parent: parent, PageSize: size, PageToken: token})
			return page.GetOutsideWrites(), page.GetNextPageToken(), err
		})
	})
	if err != nil {
		return err
	}
	agreeing := map[string][]*item{}
	for _, written := range slices.Concat(lists...) {
		if i := set.byName[written.Resource]; i != nil && !i.changed && !isProvided(written.Resource) {
			agreeing[clusterOf(written.Resource)] = append(agreeing[clusterOf(written.Resource)], i)
		}
	}
	_, err = mapAll(slices.Sorted(maps.Keys(agreeing)), func(cluster string) (*operation, error) {
		op, err := a.api.ApplyManifest(ctx, &pb.ApplyManifestRequest{
			Name: cluster, Manifest: addTo(&pb.Manifest{}, agreeing[cluster], (*item).storedEtag), RequestId: requestID(false),
		})
		if reason := windlass.Reason(err); reason == "STALE_ETAG" || reason == "BEING_DELETED" || reason == "NOT_FOUND" {
			return nil, nil // It has moved on since it was read, and the next apply sees where to.
		}
		return op, err
	})
	return err
}

func requestID(validateOnly bool) string {
	if validateOnly {
		return ""
	}
	return uuid.NewString()
}
