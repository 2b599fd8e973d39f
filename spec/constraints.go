package spec

import (
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"

	gkev1 "github.com/windlass/windlass/api/windlass/gke/v1"
	"github.com/windlass/windlass/spec/rules"
)

// candidate is a spec, or a whole request in the form of a spec, that constraints are held against.
type candidate struct {
	resource proto.Message
	// cluster is the one that a requested pool is to be in.
	cluster *gkev1.Cluster
	// whole is set for a request, in which a field that is left out is known to have its default.
	whole bool
	// exists is set for a whole resource that is to be updated, and not created.
	exists bool
}

// lookUp returns the field that a condition is about, and the resource that has it.
func (s candidate) lookUp(condition string) (*field, *reading) {
	path, _, _ := strings.Cut(strings.TrimPrefix(condition, "!"), "=")
	if inCluster, ok := strings.CutPrefix(path, "cluster."); ok {
		return kindOf(s.cluster).must(inCluster), read(s.cluster)
	}
	return kindOf(s.resource).must(path), read(s.resource)
}

func (s candidate) gives(condition string) bool {
	f, in := s.lookUp(condition)
	return slices.ContainsFunc(f.names(), func(name *field) bool { return name.has(in.root) })
}

func (s candidate) holds(condition string) bool {
	if positive, negated := strings.CutPrefix(condition, "!"); negated {
		return !s.holds(positive)
	}
	if !s.gives(condition) {
		return false
	}
	f, in := s.lookUp(condition)
	if _, values, compares := strings.Cut(condition, "="); compares {
		found := strings.Trim(in.text(f, ""), `"`)
		return slices.ContainsFunc(strings.Split(values, "|"), func(value string) bool { return strings.EqualFold(value, found) })
	}
	return f.shape != single || !isZero(in.text(f, ""))
}

func (s candidate) breaks(c rules.Constraint) bool {
	if c.Creation && (!s.whole || s.exists) {
		return false
	}
	for _, condition := range c.When {
		if !s.holds(condition) {
			return false
		}
	}
	for _, condition := range c.Unless {
		if s.holds(condition) || !s.whole && !s.gives(condition) {
			return false
		}
	}
	return true
}

// check returns the first constraint that is broken, leaving out those that a precedent breaks too.
func (s candidate) check(precedents ...candidate) error {
	for _, c := range rules.Constraints[kindOf(s.resource).name] {
		if s.breaks(c) && !slices.ContainsFunc(precedents, func(other candidate) bool { return other.breaks(c) }) {
			return refuse(c.Field, "%s", c.Cure)
		}
	}
	return nil
}

// ValidateCreation returns a *FieldError for what GKE refuses in a request for a cluster in a
// location, apart from its pools. The request holds what was inherited too, which no spec shows.
func ValidateCreation(location string, request *containerpb.Cluster) error {
	cluster := respelled(converted(request, &gkev1.Cluster{}))
	if err := validateFields(cluster); err != nil {
		return err
	}
	if err := (candidate{resource: cluster, whole: true}).check(); err != nil {
		return err
	}
	zonal := Region(location) != location
	switch {
	case zonal && IsAutopilot(cluster):
		return refuse("autopilot.enabled", "an Autopilot cluster must be regional, and %s is a zone: declare a new cluster in %s", location, Region(location))
	case zonal && len(cluster.GetLocations()) > 0 && !slices.Contains(cluster.GetLocations(), location):
		return refuse("locations", "must include the cluster's own zone, %s", location)
	}
	return ValidateZones(location, cluster.GetLocations())
}

// ValidatePoolCreation is ValidateCreation for a pool. The cluster is the live one, or the request for it.
//
// Running is the pool whose place it takes in that same cluster, if any. A rule that a running
// pool breaks is evidently not GKE's, and must not keep that pool from ever being rotated.
func ValidatePoolCreation(location string, cluster *containerpb.Cluster, request, running *containerpb.NodePool) error {
	return validatePool(location, cluster, converted(cluster, &gkev1.Cluster{}), request, running)
}

// ValidatePoolsOf is ValidatePoolCreation for all the pools in a request for a cluster. It returns the one at fault.
func ValidatePoolsOf(location string, request *containerpb.Cluster) (*containerpb.NodePool, error) {
	host := converted(request, &gkev1.Cluster{})
	for _, pool := range request.GetNodePools() {
		if err := validatePool(location, request, host, pool, nil); err != nil {
			return pool, err
		}
	}
	return nil, nil
}

// validatePool is given the cluster in the form of a spec too, as host. Making that costs as much as all its pools.
func validatePool(location string, cluster *containerpb.Cluster, host *gkev1.Cluster, request, running *containerpb.NodePool) error {
	pool := respelled(converted(request, &gkev1.NodePool{}))
	if err := validateFields(pool); err != nil && (running == nil || !sameFault(err, validateFields(respelled(inheritedPool(running))))) {
		return err
	}
	var precedents []candidate
	if running != nil {
		precedents = append(precedents, candidate{resource: inheritedPool(running), cluster: host, whole: true})
	}
	if err := (candidate{resource: pool, cluster: host, whole: true}).check(precedents...); err != nil {
		return err
	}
	if size, fixed := RequiredSize(request); fixed && request.GetInitialNodeCount() != size {
		return refuse("initialNodeCount", "such a pool must start with %d nodes, not %d: correct nodeCount, or leave it out", size, request.GetInitialNodeCount())
	}
	if name := pool.GetNetworkConfig().GetSubnetwork(); name != "" && !hasSubnetwork(cluster, name) {
		return refuse("networkConfig.subnetwork", "%s is not a subnet of the cluster. A new cluster gets its additional subnets only once it exists, "+
			"so leave the field out until then", lastSegment(name))
	}
	return ValidateZones(location, pool.GetLocations())
}

func sameFault(a, b error) bool { return b != nil && a.Error() == b.Error() }

// AsDeclared returns a live cluster as it will be once the updates that its spec asks for are made.
func AsDeclared(want *gkev1.Cluster, observed *containerpb.Cluster) *containerpb.Cluster {
	cluster := converted(observed, &gkev1.Cluster{})
	cluster.Network = new(unquote(effective(observed, "network")))
	cluster.Subnetwork = new(unquote(effective(observed, "subnetwork")))
	newOverlay(want, cluster).apply(Compare(want, observed, nil))
	return converted(cluster, &containerpb.Cluster{})
}

// ValidateUpdate returns a *FieldError for a rule that a live cluster would newly break once the differences are made.
func ValidateUpdate(want *gkev1.Cluster, observed *containerpb.Cluster, diffs []Difference) error {
	if len(diffs) == 0 {
		return nil
	}
	before := converted(observed, &gkev1.Cluster{})
	modernise(before)
	after := proto.CloneOf(before)
	newOverlay(want, after).apply(diffs)
	tidy(after)
	if err := (candidate{resource: after, whole: true, exists: true}).check(candidate{resource: before, whole: true, exists: true}); err != nil {
		return err
	}
	return ValidateZones(observed.GetLocation(), after.GetLocations())
}

// ValidateZones returns a *FieldError for a zone that is not in the region of a cluster's location.
func ValidateZones(location string, zones []string) error {
	for _, zone := range zones {
		if Region(zone) == zone || Region(zone) != Region(location) {
			return refuse("locations", "%.60q is not a zone of the cluster's region, %s", zone, Region(location))
		}
	}
	return nil
}

// Region returns the region of a zone such as us-east1-b, or a region itself.
func Region(location string) string {
	if strings.Count(location, "-") < 2 {
		return location
	}
	return location[:strings.LastIndex(location, "-")]
}
