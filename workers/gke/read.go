package gke

import (
	"context"
	"errors"
	"path"
	"slices"
	"sync"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/api/iterator"

	"github.com/windlass/windlass/spec"
	"github.com/windlass/windlass/store/record"
	"github.com/windlass/windlass/workers/google"
	"github.com/windlass/windlass/workers/plan"
)

const (
	// batchGap is the least time between two readings. Callers that come meanwhile share the next.
	batchGap = 25 * time.Millisecond
	// listShare is how many of a project's resources one list is worth single reads of: 1 in 20.
	listShare = 20
)

// Query asks for a reading of one cluster.
type Query struct {
	Name string
	// Expected is set if the cluster should exist. Its absence from a list is then not taken as proof.
	Expected bool
	// Operations are those that the record waits for.
	Operations []string
}

// QueryFor returns the query for a stored cluster.
func QueryFor(stored *record.Cluster) Query {
	query := Query{Name: stored.Resource.GetName(), Expected: stored.Memory.CloudID != "" || stored.Memory.Sent != nil}
	calls := []*record.Call{stored.Memory.Call}
	for _, pool := range stored.Pools {
		calls = append(calls, pool.Memory.Call)
	}
	for _, call := range calls {
		if call != nil && call.Operation != "" {
			query.Operations = append(query.Operations, call.Operation)
		}
	}
	return query
}

type batch struct {
	queries  []Query
	readings []plan.Cloud
	done     chan struct{}
}

// Read returns a reading that began after the call did, shared with whoever asks at about the same time.
func (p *Project) Read(ctx context.Context, query Query) plan.Cloud {
	p.mu.Lock()
	if p.next == nil {
		p.next = &batch{done: make(chan struct{})}
		time.AfterFunc(batchGap-time.Since(p.lastBatch), p.readBatch)
	}
	mine, place := p.next, len(p.next.queries)
	mine.queries = append(mine.queries, query)
	p.mu.Unlock()
	select {
	case <-mine.done:
		return mine.readings[place]
	case <-ctx.Done():
		return plan.Cloud{Err: google.Failure(context.Cause(ctx))}
	}
}

func (p *Project) readBatch() {
	p.mu.Lock()
	due := p.next
	p.next, p.lastBatch = nil, time.Now()
	list := len(due.queries) > max(1, p.size/listShare)
	p.mu.Unlock()
	due.readings = p.read(p.life, due.queries, list)
	close(due.done)
}

// ReadAll returns a reading for each query, from one list each of operations, clusters and instance groups.
func (p *Project) ReadAll(ctx context.Context, queries []Query) []plan.Cloud {
	return p.read(ctx, queries, true)
}

func (p *Project) read(ctx context.Context, queries []Query, list bool) []plan.Cloud {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	readings := make([]plan.Cloud, len(queries))
	// Operations come first: what one that is done has changed then shows in the cluster.
	operations, err := p.operations(ctx)
	var listed *containerpb.ListClustersResponse
	if err == nil && list {
		listed, err = p.Clusters(ctx, p.everywhere())
	}
	if err != nil {
		for i := range readings {
			readings[i].Err = google.Failure(err)
		}
		return readings
	}

	clusters := map[string]*containerpb.Cluster{}
	for _, cluster := range listed.GetClusters() {
		clusters[cluster.GetLocation()+"/"+cluster.GetName()] = cluster
	}
	whole := list && len(listed.GetMissingZones()) == 0
	if whole {
		p.mu.Lock()
		p.size = len(clusters)
		p.mu.Unlock()
	}
	var wg sync.WaitGroup
	for i, query := range queries {
		key := record.Location(query.Name) + "/" + path.Base(query.Name)
		readings[i] = plan.Cloud{Cluster: clusters[key], Operations: operations.running[key]}
		if complete := operations.addAwaited(&readings[i], query); !complete || readings[i].Cluster == nil && (query.Expected || !whole) {
			wg.Go(func() { p.complete(ctx, &readings[i], query) })
		}
	}
	wg.Wait()
	p.addSizes(ctx, readings, list)
	return readings
}

func (p *Project) everywhere() string { return "projects/" + p.id + "/locations/-" }

// complete reads singly what the lists did not settle.
func (p *Project) complete(ctx context.Context, reading *plan.Cloud, query Query) {
	var err error
	for _, name := range query.Operations {
		if slices.ContainsFunc(reading.Operations, func(o *containerpb.Operation) bool { return o.GetName() == name }) {
			continue
		}
		operation, err := p.operation(ctx, query.Name, name)
		if err == nil {
			reading.Operations = append(slices.Clip(reading.Operations), operation)
		} else if !google.IsNotFound(err) {
			*reading = plan.Cloud{Err: google.Failure(err)}
			return
		}
	}
	if reading.Cluster, err = p.Cluster(ctx, query.Name); err != nil && !google.IsNotFound(err) {
		*reading = plan.Cloud{Err: google.Failure(err)}
	}
}

// addSizes reads the instance groups. Without them a reading is still of use, so a failure is only noted.
func (p *Project) addSizes(ctx context.Context, readings []plan.Cloud, list bool) {
	groupsOf := make([][]string, len(readings))
	var groups []string
	for i, reading := range readings {
		for _, pool := range reading.Cluster.GetNodePools() {
			for _, link := range pool.GetInstanceGroupUrls() {
				if !spec.IsAutopilot(reading.Cluster) {
					groupsOf[i] = append(groupsOf[i], plan.Path(link))
				}
			}
		}
		groups = append(groups, groupsOf[i]...)
	}
	if len(groups) == 0 {
		return
	}
	p.mu.Lock()
	list = list || len(groups) > 1 && p.size < listShare*2
	p.mu.Unlock()
	read := p.getSizes
	if list {
		read = p.listSizes
	}
	sizes, err := read(ctx, groups)
	for i := range readings {
		readings[i].Sizes, readings[i].SizesErr = make(map[string]int32, len(groupsOf[i])), google.Failure(err)
		for _, group := range groupsOf[i] {
			if size, found := sizes[path.Join(plan.Zone(group), path.Base(group))]; found {
				readings[i].Sizes[group] = size
			}
		}
	}
}

// listSizes returns sizes by zone/name.
func (p *Project) listSizes(ctx context.Context, _ []string) (map[string]int32, error) {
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
	found, errs := make([]*computepb.InstanceGroupManager, len(groups)), make([]error, len(groups))
	var wg sync.WaitGroup
	for i, group := range groups {
		wg.Go(func() {
			found[i], errs[i] = p.groups.Get(ctx, &computepb.GetInstanceGroupManagerRequest{Project: p.id, Zone: plan.Zone(group), InstanceGroupManager: path.Base(group)}, noRetry)
		})
	}
	wg.Wait()
	sizes := map[string]int32{}
	for i, group := range groups {
		if errs[i] == nil {
			sizes[path.Join(plan.Zone(group), path.Base(group))] = found[i].GetTargetSize()
		}
	}
	return sizes, errors.Join(errs...)
}
