// Package gke emulates GKE v1 over REST, and the parts of Compute that show a pool's machines and
// a cluster's network.
package gke

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	pb "cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"

	"github.com/windlass/windlass/emulator/compute"
	"github.com/windlass/windlass/emulator/controlplane"
	"github.com/windlass/windlass/emulator/rest"
)

// Options configure an API.
type Options struct {
	// OperationTime is how long each operation takes, apart from draining nodes.
	OperationTime time.Duration
	// OperationRetention is how long a finished operation stays readable. The default is a day.
	OperationRetention time.Duration
	// ExtraVersions are offered outside any channel, beside the built-in ones.
	ExtraVersions []string
	// ControlPlanes starts each new cluster's Kubernetes.
	ControlPlanes controlplane.Starter
	// Compute keeps the operations on instance groups.
	Compute *compute.API
}

// API is the emulated GKE. Any project exists on first use.
type API struct {
	options  Options
	faults   atomic.Pointer[Faults]
	closed   atomic.Bool
	networks *networks

	mu       sync.Mutex
	projects map[string]*project
}

// project holds everything in one project, under one lock.
type project struct {
	api        *API
	id, number string

	mu         sync.Mutex
	clusters   map[string]*cluster // by location/name
	groups     map[string]*group   // by zone/name
	operations map[string]*operation
	finished   []*operation   // oldest first
	cpus       map[string]int // in use, by region
	timers     map[*time.Timer]struct{}
	// sortedGroups is the order of listing, or nil after a group came or went.
	sortedGroups []*group
}

// New returns an API with no clusters.
func New(options Options) *API {
	options.OperationRetention = cmp.Or(options.OperationRetention, 24*time.Hour)
	api := &API{options: options, projects: map[string]*project{}, networks: newNetworks()}
	api.faults.Store(&Faults{})
	return api
}

// Close stops every operation and control plane.
func (a *API) Close() {
	if a.closed.Swap(true) {
		return
	}
	a.eachProject(func(p *project) {
		for timer := range p.timers {
			timer.Stop()
		}
		for _, c := range p.clusters {
			c.closePlane()
		}
	})
}

func (a *API) project(id string) *project {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.projects[id] == nil {
		a.projects[id] = &project{
			api: a, id: id, number: rest.ProjectNumber(id),
			clusters: map[string]*cluster{}, groups: map[string]*group{},
			operations: map[string]*operation{},
			cpus:       map[string]int{}, timers: map[*time.Timer]struct{}{},
		}
	}
	return a.projects[id]
}

func (a *API) eachProject(visit func(*project)) {
	a.mu.Lock()
	projects := sortedValues(a.projects)
	a.mu.Unlock()
	for _, p := range projects {
		p.locked(func() { visit(p) })
	}
}

func (p *project) locked(run func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	run()
}

func (p *project) faults() *Faults { return p.api.faults.Load() }

// after runs a step later, under the project's lock, unless it is cancelled or the API closes.
func (p *project) after(delay time.Duration, step func()) (cancel func()) {
	var timer *time.Timer
	timer = time.AfterFunc(delay, func() {
		p.locked(func() {
			if _, wanted := p.timers[timer]; wanted && !p.api.closed.Load() {
				delete(p.timers, timer)
				step()
			}
		})
	})
	p.timers[timer] = struct{}{}
	return func() {
		timer.Stop()
		delete(p.timers, timer)
	}
}

// withCluster runs use on a cluster, and on a pool if the name goes that deep.
func (a *API) withCluster(name string, use func(*cluster, *pool) error) (err error) {
	parts := strings.Split(name, "/")
	if len(parts) != 6 && len(parts) != 8 {
		return rest.Invalid("%q is not of the form projects/P/locations/L/clusters/C[/nodePools/N].", name)
	}
	p := a.project(parts[1])
	p.locked(func() {
		var c *cluster
		var np *pool
		c, err = p.cluster(parts[3], parts[5])
		if err == nil && len(parts) == 8 {
			np, err = c.pool(parts[7])
		}
		if err == nil {
			err = use(c, np)
		}
	})
	return err
}

// Cluster returns a copy of a cluster with its pools, as GetCluster would, or nil.
func (a *API) Cluster(name string) (found *pb.Cluster) {
	_ = a.withCluster(name, func(c *cluster, _ *pool) error { // absence is the nil result
		found = proto.CloneOf(c.view())
		return nil
	})
	return found
}

// Clusters returns a copy of every cluster, by its name projects/P/locations/L/clusters/C.
func (a *API) Clusters() map[string]*pb.Cluster {
	all := map[string]*pb.Cluster{}
	a.eachProject(func(p *project) {
		for _, c := range p.clusters {
			all[c.name()] = proto.CloneOf(c.view())
		}
	})
	return all
}

// Instance is a running machine. Its node has the same name.
type Instance struct {
	Name, Zone, Pool string
}

// Instances returns the machines of the named cluster or node pool; none if it does not exist.
func (a *API) Instances(name string) (instances []Instance) {
	_ = a.withCluster(name, func(c *cluster, only *pool) error { // absence is the empty result
		for _, np := range c.pools {
			if only != nil && np != only {
				continue
			}
			for _, g := range np.groups {
				for _, instance := range g.names() {
					instances = append(instances, Instance{instance, g.zone, np.state.Name})
				}
			}
		}
		return nil
	})
	return instances
}

func sortedValues[V any](m map[string]V) []V {
	values := make([]V, 0, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}
