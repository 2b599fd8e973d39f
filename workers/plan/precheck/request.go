// Package precheck finds out, before anything is made or deleted, whether GKE could create a requested cluster.
package precheck

import (
	"path"
	"slices"

	"cloud.google.com/go/compute/apiv1/computepb"
	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/grpc/codes"

	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/spec"
	"github.com/windlass/windlass/workers/plan/pass"
)

// Pools fails for a pool of a request that GKE is known to refuse.
func Pools(s *pass.Subject, request *containerpb.Cluster) pass.Outcome {
	if pool, err := spec.ValidatePoolsOf(record.Location(s.Name), request); err != nil {
		return s.Fail(codes.InvalidArgument, reason.Refused, "pool %s: spec.%v", spec.DeclaredName(pool), err)
	}
	return pass.Done
}

// requestCheck reads whether what a request for a cluster names does exist.
type requestCheck struct {
	*pass.Subject
	request *containerpb.Cluster
	// leaving is the cluster that is deleted before the request is sent, if any. Its ranges will be free,
	// but a refusal would then come too late, so nothing may be left unread.
	leaving *containerpb.Cluster
}

// Request checks a request's machine types, network, subnet and ranges against Compute. leaving may be nil.
func Request(s *pass.Subject, request, leaving *containerpb.Cluster) pass.Outcome {
	check := requestCheck{Subject: s, request: request, leaving: leaving}
	future := &containerpb.Cluster{Location: record.Location(s.Name), Locations: request.GetLocations()}
	outcomes := []pass.Outcome{check.checkNetwork()}
	for _, pool := range request.GetNodePools() {
		outcomes = append(outcomes, s.CheckMachineType(pool, future, leaving != nil))
	}
	return pass.All(outcomes...)
}

// lookUp returns an answer if there is one, and otherwise how that leaves the check. field names what is asked about.
func lookUp[T any](r requestCheck, question pass.Question, field string) (value T, found bool, outcome pass.Outcome) {
	value, failure, found := pass.Ask[T](r.Pass, question)
	switch {
	case found:
		return value, true, pass.Done
	case failure == nil:
		return value, false, r.KeepOpen()
	case failure.Kind == pass.NotFound || failure.Kind == pass.Refused:
		return value, false, r.Fail(codes.InvalidArgument, reason.NetworkUnusable, "spec.%s: %s does not exist: correct the name, or create it", field, question.About())
	case r.leaving != nil:
		pass.Need[T](r.Subject, question)
		return value, false, pass.Waiting
	}
	r.Warn(reason.NotChecked, "cannot read %s, so only GKE will tell whether it can be used: %s", question.About(), failure.Message)
	return value, false, pass.Done
}

// checkNetwork reads only what the running cluster does not already prove.
func (r requestCheck) checkNetwork() pass.Outcome {
	project := record.Project(r.Name)
	location := record.Location(r.Name)
	network, subnet := spec.NetworkOf(project, location, r.request)
	var oldNetwork, oldSubnet string
	if r.Observed != nil {
		oldNetwork, oldSubnet = spec.NetworkOf(project, location, r.Observed)
	}
	sameSubnet := network == oldNetwork && subnet == oldSubnet
	inherited := spec.InheritedRanges(r.Observed)
	var names, blocks []spec.Range
	for _, wanted := range spec.RangesOf(r.request) {
		inUse := slices.ContainsFunc(inherited, wanted.SameAs)
		switch {
		case wanted.Name != "" && (!inUse || !sameSubnet):
			names = append(names, wanted)
		case wanted.Name == "" && (!inUse || network != oldNetwork || r.leaving == nil):
			blocks = append(blocks, wanted)
		}
	}
	needsSubnet := !r.request.GetIpAllocationPolicy().GetCreateSubnetwork() && (!sameSubnet || len(names) > 0)
	if needsSubnet && r.inRegion(subnet) {
		// Asking now has it read together with the network.
		_, _, _ = pass.Ask[*computepb.Subnetwork](r.Pass, pass.AskSubnet{Name: subnet})
	}
	if network != oldNetwork {
		if _, found, outcome := lookUp[*computepb.Network](r, pass.AskNetwork{Name: network}, "network"); !found {
			return outcome
		}
	}
	outcome := pass.Done
	if needsSubnet {
		outcome = r.checkSubnet(network, subnet, names)
	}
	return pass.All(outcome, r.checkBlocks(network, blocks))
}

func (r requestCheck) region() string { return spec.Region(record.Location(r.Name)) }

func (r requestCheck) inRegion(subnet string) bool {
	return path.Base(path.Dir(path.Dir(subnet))) == r.region()
}

func (r requestCheck) checkSubnet(network, name string, ranges []spec.Range) pass.Outcome {
	if !r.inRegion(name) {
		return r.Fail(codes.InvalidArgument, reason.NetworkUnusable, "spec.subnetwork: %s is not in the cluster's region: name a subnet in %s", name, r.region())
	}
	subnet, found, outcome := lookUp[*computepb.Subnetwork](r, pass.AskSubnet{Name: name}, "subnetwork")
	if !found {
		return outcome
	}
	if own := subnet.GetNetwork(); own != "" && path.Base(own) != path.Base(network) {
		return r.Fail(codes.InvalidArgument, reason.NetworkUnusable, "spec.subnetwork: %s is in network %s, not %s: correct one of the two", subnet.GetName(), path.Base(own), path.Base(network))
	}
	return r.checkEach(ranges, func(wanted spec.Range) error { return wanted.CheckName(subnet) })
}

func (r requestCheck) checkBlocks(network string, blocks []spec.Range) pass.Outcome {
	if len(blocks) == 0 {
		return pass.Done
	}
	subnets, found, outcome := lookUp[[]*computepb.Subnetwork](r, pass.AskSubnets{Network: network}, "network")
	if !found {
		return outcome
	}
	return r.checkEach(blocks, func(wanted spec.Range) error { return wanted.CheckBlock(subnets, r.leaving) })
}

func (r requestCheck) checkEach(ranges []spec.Range, check func(spec.Range) error) pass.Outcome {
	outcome := pass.Done
	for _, wanted := range ranges {
		switch err := check(wanted); {
		case err == nil:
		case wanted.Pool == "":
			outcome = r.Fail(codes.InvalidArgument, reason.NetworkUnusable, "spec.%v", err)
		default:
			outcome = r.Fail(codes.InvalidArgument, reason.NetworkUnusable, "pool %s: spec.%v", wanted.Pool, err)
		}
	}
	return outcome
}
