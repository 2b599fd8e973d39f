package gke

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	pb "cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/genproto/googleapis/rpc/code"
)

// drainLimit is how long GKE honours disruption budgets before it removes a node anyway.
const drainLimit = time.Hour

// group is a pool's managed instance group in one zone.
type group struct {
	pool       *pool
	zone, base string
	created    time.Time
	target     int
	instances  map[string]*instance
	everMade   int
	// cpus is what the group holds of the region's quota.
	cpus int
}

type instance struct {
	// machineType and version are those of the pool when the instance started.
	machineType, version string
	// leaving is set once GKE drains it or Compute deletes it; deleting only for the latter.
	leaving, deleting bool
}

func (g *group) name() string      { return g.base + "-grp" }
func (g *group) key() string       { return g.zone + "/" + g.name() }
func (g *group) project() *project { return g.pool.cluster.project }
func (g *group) link() string {
	return g.project().zoneLink(g.zone) + "/instanceGroupManagers/" + g.name()
}

// names returns the instances, oldest first.
func (g *group) names() []string { return slices.Sorted(maps.Keys(g.instances)) }

// staying returns the instances that are not being drained, oldest first.
func (g *group) staying() []string {
	return slices.DeleteFunc(g.names(), func(name string) bool { return g.instances[name].leaving })
}

func (g *group) setTarget(size int) {
	cpus := g.pool.cpus(size)
	g.project().cpus[regionOf(g.zone)] += cpus - g.cpus
	g.target = size
	g.cpus = cpus
}

func (g *group) start(count int) {
	c := g.pool.cluster
	state := g.pool.state
	for range count {
		name := g.base + "-" + strconv.FormatInt(int64(36*36*36*10+g.everMade), 36)
		g.everMade++
		g.instances[name] = &instance{machineType: state.Config.MachineType, version: state.Version}
		if c.plane != nil {
			c.plane.PutNode(g.node(name))
		}
	}
	c.changed()
}

func (g *group) stop(names []string) {
	c := g.pool.cluster
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return g.instances[name] == nil })
	for _, name := range names {
		delete(g.instances, name)
	}
	if c.plane != nil && len(names) > 0 {
		c.plane.RemoveNodes(names)
	}
	c.changed()
}

func (g *group) remove() {
	g.stop(g.names())
	g.setTarget(0)
	delete(g.project().groups, g.key())
	g.project().sortedGroups = nil
	g.pool.groups = slices.DeleteFunc(g.pool.groups, func(other *group) bool { return other == g })
}

func (g *group) stockedOut() bool {
	return slices.Contains(g.project().faults().Stockouts, g.zone)
}

// grow starts the instances that the group lacks, and reports whether it got them all. In a
// stockout a group gets half of what it wants.
func (g *group) grow() bool {
	have := len(g.staying())
	allowed := g.target
	if g.stockedOut() {
		allowed /= 2
	}
	g.start(allowed - have)
	return max(have, allowed) >= g.target
}

func (np *pool) cpus(nodes int) int {
	machine, _ := findMachine(np.state.Config.MachineType) // checkPool refuses an unknown type
	return nodes * machine.cpus
}

func (np *pool) target() (nodes int) {
	for _, g := range np.groups {
		nodes += g.target
	}
	return nodes
}

func (np *pool) running() (nodes int) {
	for _, g := range np.groups {
		nodes += len(g.instances)
	}
	return nodes
}

// perZone is the size that a new zone of the pool starts with.
func (np *pool) perZone() int { return (np.target() + len(np.groups) - 1) / max(len(np.groups), 1) }

// placeGroups gives each new zone of the pool a group, and marks those of dropped zones for removal.
func (np *pool) placeGroups(size int) {
	p := np.cluster.project
	for _, g := range np.groups {
		if slices.Contains(np.state.Locations, g.zone) {
			g.setTarget(g.target) // the machine type may have changed
		} else {
			g.setTarget(0)
		}
	}
	for _, zone := range np.state.Locations {
		if slices.ContainsFunc(np.groups, func(g *group) bool { return g.zone == zone }) {
			continue
		}
		// Like GKE's, the name cuts the cluster's and the pool's short.
		cluster := np.cluster.state.Name
		pool := np.state.Name
		pool = pool[:min(len(pool), max(16, 32-len(cluster)))]
		base := fmt.Sprintf("gke-%s-%s-%s", cluster[:min(len(cluster), 32-len(pool))], pool, randomHex(8))
		g := &group{pool: np, zone: zone, base: base, created: time.Now(), instances: map[string]*instance{}}
		g.setTarget(size)
		np.groups = append(np.groups, g)
		p.groups[g.key()] = g
		p.sortedGroups = nil
	}
	np.cluster.changed()
}

// startInstances grows every group to its target, and sets the pool's status by the outcome.
func (np *pool) startInstances() *pb.StatusCondition {
	state := np.state
	state.Status = pb.NodePool_RUNNING
	state.StatusMessage = ""
	state.Conditions = nil
	var cause *pb.StatusCondition
	for _, g := range np.groups {
		if !g.grow() {
			cause = cmp.Or(cause, g.stockout(g.target))
		}
	}
	if cause != nil {
		state.Status = pb.NodePool_RUNNING_WITH_ERROR
		state.StatusMessage = cause.Message
		state.Conditions = []*pb.StatusCondition{cause}
	}
	return cause
}

func (g *group) stockout(expected int) *pb.StatusCondition {
	p := g.project()
	running := len(g.instances)
	return &pb.StatusCondition{
		Code: pb.StatusCondition_GCE_STOCKOUT, CanonicalCode: code.Code_UNAVAILABLE,
		Message: fmt.Sprintf("Google Compute Engine: Not all instances running in IGM after %s. Expected %d, running %d, transitioning %d. "+
			"Current errors: [GCE_STOCKOUT]: Instance '%s-zzzz' creation failed: The zone 'projects/%s/zones/%s' does not have enough "+
			"resources available to fulfill the request.  Try a different zone, or try again later.",
			p.api.options.OperationTime, expected, running, expected-running, g.base, p.id, g.zone),
	}
}

// settle brings every group to its target: it starts instances, then drains and removes the surplus.
func (np *pool) settle(done func(*pb.StatusCondition)) {
	cause := np.startInstances()
	surplus := map[*group][]string{}
	for _, g := range np.groups {
		names := g.staying()
		surplus[g] = names[:max(len(names)-g.target, 0)]
	}
	np.cluster.retire(surplus, func() {
		for _, g := range slices.Clone(np.groups) {
			if !slices.Contains(np.state.Locations, g.zone) {
				g.remove()
			}
		}
		done(cause)
	})
}

func (np *pool) resize(perZone int, done func(*pb.StatusCondition)) {
	for _, g := range np.groups {
		g.setTarget(perZone)
	}
	np.settle(done)
}

// retire drains nodes, for an hour at most, and then removes them.
func (c *cluster) retire(nodes map[*group][]string, done func()) {
	var all []string
	for g, names := range nodes {
		for _, name := range names {
			g.instances[name].leaving = true
		}
		all = append(all, names...)
	}
	ended := false
	end := func() {
		if ended || c.project.api.closed.Load() {
			return
		}
		ended = true
		for _, g := range slices.SortedFunc(maps.Keys(nodes), func(a, b *group) int { return strings.Compare(a.zone, b.zone) }) {
			g.stop(nodes[g])
		}
		done()
	}
	if len(all) == 0 || c.plane == nil {
		end()
		return
	}
	slices.Sort(all)
	cancel := c.project.after(drainLimit, end)
	c.plane.DrainNodes(all, func() {
		c.project.locked(func() {
			cancel()
			end()
		})
	})
}

// roll recreates the pool's nodes zone by zone, within its surge settings. A zone that cannot
// supply a surge node ends the roll with a cause, and the remaining nodes stay as they are.
func (np *pool) roll(op *operation, done func(*pb.StatusCondition)) {
	settings := np.state.UpgradeSettings
	surge := int(settings.MaxSurge)
	unavailable := int(settings.MaxUnavailable)
	if settings.GetStrategy() != pb.NodePoolUpdateStrategy_SURGE {
		surge = maxNodesPerZone // blue-green makes all the new nodes first
	}
	total := np.running()
	rolled := 0
	op.progress(0, total)
	inTurn(np.groups, func(g *group, nextGroup func()) {
		inTurn(slices.Collect(slices.Chunk(g.staying(), max(surge+unavailable, 1))), func(batch []string, nextBatch func()) {
			if g.stockedOut() {
				done(g.stockout(len(g.instances) + len(batch)))
				return
			}
			batch = slices.DeleteFunc(batch, func(name string) bool { return g.instances[name] == nil })
			early := min(surge, len(batch))
			g.start(early)
			np.cluster.retire(map[*group][]string{g: batch}, func() {
				g.start(len(batch) - early)
				rolled += len(batch)
				op.progress(rolled, total)
				nextBatch()
			})
		}, nextGroup)
	}, func() { done(nil) })
}

// inTurn runs a step for each item, each when the one before has called next, and then done.
func inTurn[T any](items []T, step func(item T, next func()), done func()) {
	var run func([]T)
	run = func(left []T) {
		if len(left) == 0 {
			done()
			return
		}
		step(left[0], func() { run(left[1:]) })
	}
	run(slices.Clone(items))
}
