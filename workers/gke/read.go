package gke

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/api/iterator"
	"google.golang.org/grpc/codes"

	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/spec"
	"github.com/windlass/windlass/workers/google"
	"github.com/windlass/windlass/workers/internal/recent"
	"github.com/windlass/windlass/workers/plan/pass"
)

const (
	// batchGap is the least time between two readings. Callers that come meanwhile share the next.
	batchGap = 25 * time.Millisecond
	// gathering lets the clusters that one poll woke share a reading.
	gathering = 2 * time.Millisecond
	// A project of up to smallProject clusters is listed for any two of them, which saves calls. In a larger
	// one, decoding the list costs as much as single reads of 1 in listShare.
	smallProject, listShare = 40, 5
	// fewGroups is how many instance groups of one cluster are read singly, even in a small project.
	fewGroups = 9
)

// batch is the callers who share the next Listing.
type batch struct {
	// listable counts the callers for whom a list of clusters may do.
	callers, listable int
	// expected is set if any of them expects a cluster. Without one there are no operations to read.
	expected bool
	listing  *Listing
	done     chan struct{}
}

// Read returns a reading that began after the call did. It shares lists with whoever asks at about the same time.
func (p *Project) Read(ctx context.Context, query Query) pass.Cloud {
	reading := p.readInBatch(ctx, query)
	if reading.Cluster != nil && !query.Expected {
		query.Expected = true
		return p.readInBatch(ctx, query)
	}
	return reading
}

func (p *Project) readInBatch(ctx context.Context, query Query) pass.Cloud {
	p.mu.Lock()
	if p.next == nil {
		p.next = &batch{done: make(chan struct{})}
		time.AfterFunc(max(gathering, batchGap-time.Since(p.lastBatch)), p.readBatch)
	}
	mine := p.next
	mine.callers++
	if query.believes != nil {
		mine.listable++
	}
	mine.expected = mine.expected || query.Expected
	p.mu.Unlock()
	select {
	case <-mine.done:
		return mine.listing.Reading(ctx, query)
	case <-ctx.Done():
		return pass.Cloud{Err: google.Failure(context.Cause(ctx))}
	}
}

func (p *Project) readBatch() {
	p.mu.Lock()
	due := p.next
	p.next = nil
	p.lastBatch = time.Now()
	withClusters := due.listable > max(1, (p.size-smallProject)/listShare)
	p.mu.Unlock()
	due.listing = p.list(p.life, due.callers, due.expected, withClusters)
	close(due.done)
}

// Listing is a project's lists at one time. What they leave open, each cluster reads for itself, so
// that one whose reads hang delays no other.
type Listing struct {
	project    *Project
	err        error
	operations operationList
	// clusters is by key. whole is set if it lacks none.
	clusters map[string]*containerpb.Cluster
	whole    bool
	sizes    func() (map[string]int32, error)
}

// List reads one list each of operations and clusters, and one of instance groups when first needed.
func (p *Project) List(ctx context.Context) *Listing { return p.list(ctx, 0, true, true) }

func (p *Project) list(life context.Context, callers int, withOperations, withClusters bool) *Listing {
	ctx, cancel := context.WithTimeout(life, readTimeout)
	defer cancel()
	l := &Listing{project: p, clusters: map[string]*containerpb.Cluster{}}
	// Operations come first: what one that is done has changed then shows in the cluster.
	if withOperations {
		l.operations, l.err = p.operationsFor(ctx, callers)
	}
	if l.err != nil || !withClusters {
		return l
	}
	listed, err := p.Clusters(ctx, p.everywhere())
	for _, cluster := range listed.GetClusters() {
		l.clusters[cluster.GetLocation()+"/"+cluster.GetName()] = cluster
	}
	l.err = err
	l.whole = err == nil && len(listed.GetMissingZones()) == 0
	if l.whole {
		p.mu.Lock()
		p.size = len(l.clusters)
		p.listedAt = time.Now()
		p.mu.Unlock()
	}
	// Not a sync.Once: a goroutine that waits on its lock would stop a simulation's clock.
	var shared recent.Reads[struct{}]
	l.sizes = func() (map[string]int32, error) {
		answer, err := shared.Get(life, struct{}{}, time.Time{}, func() (any, error) {
			ctx, cancel := context.WithTimeout(life, readTimeout)
			defer cancel()
			return p.listSizes(ctx)
		})
		sizes, _ := answer.(map[string]int32)
		return sizes, err
	}
	return l
}

func (p *Project) everywhere() string { return "projects/" + p.id + "/locations/-" }

func key(cluster string) string { return record.Location(cluster) + "/" + path.Base(cluster) }

// Cluster returns a cluster if it was listed.
func (l *Listing) Cluster(name string) *containerpb.Cluster { return l.clusters[key(name)] }

// ByOwner returns the full names of the listed clusters, by the UID of the declaration that each was made for.
func (l *Listing) ByOwner() map[string][]string {
	names := map[string][]string{}
	for _, cluster := range l.clusters {
		if uid := cluster.GetResourceLabels()[pass.OwnerLabel]; uid != "" {
			names[uid] = append(names[uid], path.Join("projects", l.project.id, "locations", cluster.GetLocation(), "clusters", cluster.GetName()))
		}
	}
	return names
}

// Reading answers a query from the lists, and reads singly what they do not settle.
func (l *Listing) Reading(ctx context.Context, query Query) pass.Cloud {
	reading := l.readOne(ctx, query)
	if query.second != nil {
		reading.Second = new(l.readOne(ctx, *query.second))
	}
	return reading
}

func (l *Listing) readOne(ctx context.Context, query Query) pass.Cloud {
	if l.err != nil {
		return pass.Cloud{Err: google.Failure(l.err)}
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	reading := pass.Cloud{Cluster: l.Cluster(query.Name), Operations: l.operations.running[key(query.Name)]}
	if l.operations.skipped {
		query.Operations = slices.Concat(query.Operations, l.project.lastSeenRunning(query.Name))
	}
	sizes := l.sizes
	var err error
	if !l.operations.addAwaited(&reading, query) || !l.settles(query) {
		sizes = nil
		err = l.project.complete(ctx, &reading, query)
	}
	if err == nil && l.operations.skipped && (query.contended || unexplained(reading)) {
		err = l.project.search(ctx, &reading, query)
	}
	if err == nil && reading.Cluster == nil && query.isNew {
		reading.Namesake, err = l.project.namesake(ctx, query.Name)
	}
	if err != nil {
		return pass.Cloud{Err: google.Failure(err)}
	}
	l.project.addSizes(ctx, &reading, sizes)
	return reading
}

// settles reports whether the list of clusters answers a query.
func (l *Listing) settles(query Query) bool {
	listed := l.Cluster(query.Name)
	if listed == nil {
		return l.whole && !query.Expected
	}
	return query.believes != nil && query.believes(listed)
}

func (p *Project) complete(ctx context.Context, reading *pass.Cloud, query Query) (err error) {
	for _, name := range query.Operations {
		if holds(reading, name) {
			continue
		}
		operation, err := p.operation(ctx, query.Name, name)
		if err == nil {
			reading.Operations = append(slices.Clip(reading.Operations), operation)
		} else if !google.IsNotFound(err) {
			return err
		}
	}
	reading.Cluster, err = p.Cluster(ctx, query.Name)
	if google.IsNotFound(err) {
		return p.confirmAbsent(ctx, query.Name, google.Failure(err))
	}
	return err
}

// confirmAbsent returns nil if a 404 does mean that the cluster is gone: GKE names it in the answer, or
// leaves it out of a whole list. A 404 may also be about the project, or the location.
func (p *Project) confirmAbsent(ctx context.Context, name string, answer *pass.Failure) error {
	if strings.Contains(answer.Message, "/clusters/"+path.Base(name)) {
		return nil
	}
	listed, err := p.Clusters(ctx, path.Dir(path.Dir(name)))
	there := slices.ContainsFunc(listed.GetClusters(), func(c *containerpb.Cluster) bool { return c.GetName() == path.Base(name) })
	if err != nil || there || len(listed.GetMissingZones()) > 0 {
		return &pass.Failure{Kind: pass.Unavailable, Code: codes.Unavailable, Message: "a 404 that GKE's list does not bear out: " + answer.Message}
	}
	return nil
}

// addSizes reads the instance groups, unless they are listed. Without them a reading is still of use,
// so a failure is only noted.
func (p *Project) addSizes(ctx context.Context, reading *pass.Cloud, listed func() (map[string]int32, error)) {
	var groups []string
	for _, pool := range reading.Cluster.GetNodePools() {
		for _, link := range pool.GetInstanceGroupUrls() {
			groups = append(groups, pass.Path(link))
		}
	}
	if len(groups) == 0 || spec.IsAutopilot(reading.Cluster) {
		return
	}
	p.mu.Lock()
	small := p.size < smallProject
	p.mu.Unlock()
	var sizes map[string]int32
	var err error
	switch {
	case listed != nil:
		sizes, err = listed()
	case small && len(groups) > fewGroups:
		sizes, err = p.listSizes(ctx)
	default:
		sizes, err = p.getSizes(ctx, groups)
	}
	reading.Sizes = make(map[string]int32, len(groups))
	reading.SizesErr = google.Failure(err)
	for _, group := range groups {
		if size, found := sizes[path.Join(pass.Zone(group), path.Base(group))]; found {
			reading.Sizes[group] = size
		}
	}
}

// listSizes returns sizes by zone/name.
func (p *Project) listSizes(ctx context.Context) (map[string]int32, error) {
	sizes := map[string]int32{}
	pages := p.groups.AggregatedList(google.AcceptPartialLists(ctx), &computepb.AggregatedListInstanceGroupManagersRequest{Project: p.id}, noRetry)
	for {
		scope, err := pages.Next()
		if errors.Is(err, iterator.Done) {
			return sizes, nil
		} else if err != nil {
			return sizes, err
		}
		for _, group := range scope.Value.GetInstanceGroupManagers() {
			sizes[path.Join(path.Base(scope.Key), group.GetName())] = group.GetTargetSize()
		}
	}
}

func (p *Project) getSizes(ctx context.Context, groups []string) (map[string]int32, error) {
	found := make([]*computepb.InstanceGroupManager, len(groups))
	errs := make([]error, len(groups))
	var wg sync.WaitGroup
	for i, group := range groups {
		wg.Go(func() {
			found[i], errs[i] = p.groups.Get(ctx, &computepb.GetInstanceGroupManagerRequest{Project: p.id, Zone: pass.Zone(group), InstanceGroupManager: path.Base(group)}, noRetry)
		})
	}
	wg.Wait()
	sizes := map[string]int32{}
	for i, group := range groups {
		if errs[i] == nil {
			sizes[path.Join(pass.Zone(group), path.Base(group))] = found[i].GetTargetSize()
		}
	}
	return sizes, errors.Join(errs...)
}
