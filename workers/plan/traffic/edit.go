package traffic

import (
	"fmt"
	"path"
	"slices"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"

	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/routing"
	"github.com/windlass/windlass/workers/plan/words"
)

// Sync writes the cluster's own backends. It is Done when every backend service is as it should be.
// A pass calls it once at most.
func (t *Traffic) Sync(s *pass.Subject) pass.Outcome {
	outcome := pass.Done
	t.synced = true
	t.expectAll()
	var kept []record.Backend
	for _, name := range t.BackendServices() {
		own := t.backendsOn(name)
		if !t.inScope(name) {
			kept = append(kept, own...)
			t.reportUnread(own, false)
			continue
		}
		service, ok := t.needBackendService(s, name)
		if !ok {
			kept = append(kept, own...)
			t.reportUnread(own, false)
			outcome = pass.Waiting
			continue
		}
		own = slices.DeleteFunc(slices.Clone(own), func(b record.Backend) bool {
			return t.Discovered() && !t.faulty[b.Service] && t.stated[b] == nil && entry(service, b.Group) == nil
		})
		kept = append(kept, own...)
		t.report(service, own, false)
		edit := backendEdit{traffic: t, subject: s, name: name, read: service, own: own, list: slices.Clone(service.GetBackends())}
		outcome = pass.All(outcome, edit.write())
	}
	t.memory.Backends = kept
	t.reportOthers(s)
	return outcome
}

// unstated reports whether the Service has stopped asking for a backend.
func (t *Traffic) unstated(backend record.Backend) bool {
	if !t.Discovered() || t.faulty[backend.Service] {
		return false
	}
	route := t.routes.ByKey[routing.Key(backend)]
	return route == nil || route.NEG != "" && route.NEG != path.Base(backend.Group)
}

// backendEdit is one backend service's list, on its way to being written. Entries of other clusters
// pass through as they were read.
type backendEdit struct {
	traffic *Traffic
	subject *pass.Subject
	name    string
	// read is nil if the backend service does not exist.
	read *computepb.BackendService
	own  []record.Backend
	list []*computepb.Backend
}

// write takes the step that the backend service needs. It is Done if it needs none.
func (e *backendEdit) write() pass.Outcome {
	wanted := make([]*computepb.Backend, len(e.own))
	for i, backend := range e.own {
		wanted[i] = e.wanted(backend)
		e.put(backend.Group, e.traffic.shifted(backend, wanted[i]))
	}
	if e.lacksCapacity() {
		for i, backend := range e.own {
			e.put(backend.Group, e.servingAlone(backend, wanted[i]))
		}
	}
	changes := e.changes()
	if len(changes) == 0 {
		return pass.Done
	}
	if e.lacksCapacity() {
		e.subject.RetryIn(pass.ReadRetry)
		return e.subject.Block(reason.OnlyZeroCapacityLeft, "Compute refuses a backend service with no capacity, and the backends that would stay on %s are all at 0; "+
			"raise one's capacityScaler, or detach them", path.Base(e.name))
	}
	e.subject.Take(pass.Step{
		Key:     "backends/" + e.name,
		Reason:  reason.SetBackends,
		Message: fmt.Sprintf("on backend service %s: %s", path.Base(e.name), words.List(changes)),
		Action:  pass.SetBackends{BackendService: e.name, Fingerprint: e.read.GetFingerprint(), Backends: e.list},
	})
	return e.subject.NotDone()
}

// lacksCapacity reports whether the list has backends and all are at 0, which Compute refuses.
func (e *backendEdit) lacksCapacity() bool {
	return len(e.list) > 0 && !slices.ContainsFunc(e.list, hasCapacity)
}

// wanted returns a backend as it would be with no shift under way, or nil if it should be off.
func (e *backendEdit) wanted(backend record.Backend) *computepb.Backend {
	t := e.traffic
	current := entry(e.read, backend.Group)
	route := t.stated[backend]
	switch {
	case t.pass.Observed == nil || t.memory.Shift != nil && t.memory.Shift.Level == Detached:
		return nil
	case current == nil && route != nil:
		return e.newBackend(route, backend)
	case current == nil || !t.unstated(backend):
		return current
	}
	// With nothing healthy behind it, there is no traffic to drain.
	endpoints, ok := pass.Need[[]*computepb.HealthStatus](e.subject, healthOf(backend))
	if ok && countHealthy(endpoints) == 0 {
		return nil
	}
	e.subject.Warn(reason.BackendNotStated, "NEG %s still serves on %s, but Service %s no longer says so; detach it, or restore the annotation",
		backend.Group, path.Base(e.name), backend.Service)
	return current
}

// newBackend returns the entry that autoneg would write. An annotation with no rate relies on
// autoneg's flags, whose effect shows in the backends that it has already written.
func (e *backendEdit) newBackend(route *routing.Route, backend record.Backend) *computepb.Backend {
	if e.read == nil {
		e.subject.Warn(reason.NoBackendService, "%s", route.MissingService())
		return nil
	}
	added := proto.CloneOf(route.Template)
	added.Group = new(pass.ComputeLinkPrefix + backend.Group)
	if added.BalancingMode != nil {
		return added
	}
	if len(e.read.GetBackends()) == 0 {
		e.subject.Warn(reason.BadAnnotation, "Service %s: give max_rate_per_endpoint or max_connections_per_endpoint in the annotation %s", route.Service, routing.AutonegAnnotation)
		return nil
	}
	sameNEG := slices.IndexFunc(e.read.GetBackends(), route.Has)
	like := e.read.GetBackends()[max(0, sameNEG)]
	added.BalancingMode = like.BalancingMode
	added.MaxRatePerEndpoint = like.MaxRatePerEndpoint
	added.MaxConnectionsPerEndpoint = like.MaxConnectionsPerEndpoint
	return added
}

// servingAlone returns a backend for a list that would have no capacity. One that is only shifted out
// stays in traffic. One that is at 0 on purpose waits for another to come.
func (e *backendEdit) servingAlone(backend record.Backend, wanted *computepb.Backend) *computepb.Backend {
	if wanted == nil {
		return nil
	}
	current := entry(e.read, backend.Group)
	full := e.traffic.fullCapacity(backend, wanted)
	switch {
	case current != nil && hasCapacity(current):
		return current
	case full > 0:
		return atCapacity(wanted, full)
	case current == nil:
		e.subject.Warn(reason.OnlyZeroCapacityLeft, "Service %s asks for capacity 0, so it is attached to %s only once another backend there has capacity",
			backend.Service, path.Base(e.name))
	}
	return current
}

func atCapacity(backend *computepb.Backend, scaler float32) *computepb.Backend {
	scaled := proto.CloneOf(backend)
	scaled.CapacityScaler = &scaler
	return scaled
}

// put sets a NEG's entry in the list, or with nil takes it out.
func (e *backendEdit) put(group string, backend *computepb.Backend) {
	at := slices.IndexFunc(e.list, func(b *computepb.Backend) bool { return pass.Path(b.GetGroup()) == group })
	switch {
	case at >= 0 && backend != nil:
		e.list[at] = backend
	case at >= 0:
		e.list = slices.Delete(e.list, at, at+1)
	case backend != nil:
		e.list = append(e.list, backend)
	}
}

// changes says how the list differs from the one that was read.
func (e *backendEdit) changes() []string {
	var notes []string
	edited := &computepb.BackendService{Backends: e.list}
	for _, backend := range e.own {
		name := path.Base(backend.Group) + " in " + pass.Zone(backend.Group)
		was := entry(e.read, backend.Group)
		now := entry(edited, backend.Group)
		switch {
		case was != nil && now == nil:
			notes = append(notes, "detaching "+name)
		case was == nil && now != nil:
			notes = append(notes, fmt.Sprintf("attaching %s at capacity %.2g", name, capacity(now)))
		case was != nil && capacity(was) != capacity(now):
			notes = append(notes, fmt.Sprintf("setting %s to capacity %.2g", name, capacity(now)))
		}
	}
	return notes
}
