package traffic

import (
	"cmp"
	"slices"

	"google.golang.org/grpc/codes"

	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/routing"
	"github.com/windlass/windlass/workers/plan/words"
)

// CheckAnnotations blocks unless each Service with backends would get them again in a new cluster.
func (t *Traffic) CheckAnnotations(s *pass.Subject) pass.Outcome {
	outcome := pass.Done
	for _, backend := range t.memory.Backends {
		if t.faulty[backend.Service] {
			s.RetryIn(pass.ReadRetry)
			outcome = s.Block(reason.BadAnnotation, "Service %s could not get its traffic back in a new cluster; correct its annotation %s", backend.Service, routing.AutonegAnnotation)
		}
	}
	return outcome
}

// Unshiftable returns the LoadBalancer Services, the Ingresses on instance groups, and the NEGs with
// capacity that no autoneg annotation states. Discover has to come first.
func (t *Traffic) Unshiftable(s *pass.Subject) ([]routing.Entrance, bool) {
	routes, ok := t.Routes(s)
	if !ok {
		return nil, false
	}
	forwarded, forwardedKnown := routes.ForwardedEntrances(s)
	attached, attachedKnown := t.attachedEntrances(s)
	found := slices.Concat(forwarded, attached)
	slices.SortFunc(found, func(a, b routing.Entrance) int { return cmp.Compare(a.String(), b.String()) })
	return slices.Compact(found), forwardedKnown && attachedKnown
}

// attachedEntrances goes by the NEGs' own descriptions, and so finds those that no Service names too.
func (t *Traffic) attachedEntrances(s *pass.Subject) ([]routing.Entrance, bool) {
	negs, ok := pass.Need[map[string]pass.NEG](s, pass.AskNEGs{Whole: true})
	if !ok || len(t.ownNEGs(negs)) == 0 {
		return nil, ok
	}
	services, ok := t.needBackendServices(s)
	var found []routing.Entrance
	for name, service := range services {
		for _, backend := range service.GetBackends() {
			neg := negs[pass.Path(backend.GetGroup())]
			if neg.KubeUID == t.memory.KubeUID && hasCapacity(backend) && !owns(t.backendsOn(name), backend) {
				found = append(found, routing.Entrance{Service: neg.Service, Kind: "backend service " + service.GetName()})
			}
		}
	}
	return found, ok
}

func describeUnshiftable(entrances []routing.Entrance) string {
	names := make([]string, len(entrances))
	for i, entrance := range entrances {
		names[i] = entrance.String()
	}
	return "the cluster gets traffic that Windlass cannot move (" + words.List(names) + ")"
}

// CheckAllManaged blocks while the cluster has traffic that Windlass could not take away, or bring back.
func (t *Traffic) CheckAllManaged(s *pass.Subject, cure string) pass.Outcome {
	entrances, ok := t.Unshiftable(s)
	if !ok {
		return pass.Waiting
	}
	if len(entrances) == 0 {
		return pass.Done
	}
	if s.Cluster.LiveRemoval() != nil {
		s.RetryIn(pass.ReadRetry)
	}
	return s.Block(reason.UnmanagedTraffic, "%s; %s", describeUnshiftable(entrances), cure)
}

// CheckDrainable fails a drain that leaves some traffic where it is.
func (t *Traffic) CheckDrainable(s *pass.Subject) pass.Outcome {
	entrances, ok := t.Unshiftable(s)
	if !ok {
		return pass.Waiting
	}
	if len(entrances) == 0 {
		return pass.Done
	}
	return s.Fail(codes.FailedPrecondition, reason.UnmanagedTraffic,
		"%s, so only autoneg's backends are drained; move the rest yourself, or undrain", describeUnshiftable(entrances))
}
