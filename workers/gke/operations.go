package gke

import (
	"context"
	"maps"
	"path"
	"slices"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"github.com/windlass/windlass/store/record"
	"github.com/windlass/windlass/workers/google"
	"github.com/windlass/windlass/workers/plan"
)

// GKE has no call that waits. Polls begin quickly, for operations that take seconds, and slow down
// as the youngest one ages.
const (
	quickestPoll = 100 * time.Millisecond
	slowestPoll  = 600 * time.Millisecond
	failedPoll   = 2 * time.Second
)

// operationList is a project's operations at one time.
type operationList struct {
	byName map[string]*containerpb.Operation
	// running is by location/cluster.
	running map[string][]*containerpb.Operation
}

func (p *Project) operations(ctx context.Context) (operationList, error) {
	response, err := p.clusters.ListOperations(ctx, &containerpb.ListOperationsRequest{Parent: p.everywhere()}, noRetry)
	list := operationList{byName: map[string]*containerpb.Operation{}, running: map[string][]*containerpb.Operation{}}
	for _, operation := range response.GetOperations() {
		list.byName[operation.GetName()] = operation
		// A node's repair overlaps most other operations, and GKE says so when it does not.
		if operation.GetStatus() != containerpb.Operation_DONE && operation.GetOperationType() != containerpb.Operation_AUTO_REPAIR_NODES {
			cluster, _ := plan.Target(operation)
			key := record.Location(plan.Path(operation.GetTargetLink())) + "/" + cluster
			list.running[key] = append(list.running[key], operation)
		}
	}
	return list, err
}

// addAwaited adds the finished operations that a query waits for, and reports whether all were listed.
func (l operationList) addAwaited(reading *plan.Cloud, query Query) bool {
	complete := true
	for _, name := range query.Operations {
		if operation := l.byName[name]; operation == nil {
			complete = false
		} else if !slices.Contains(reading.Operations, operation) {
			reading.Operations = append(slices.Clip(reading.Operations), operation)
		}
	}
	return complete
}

func (p *Project) operation(ctx context.Context, cluster, name string) (*containerpb.Operation, error) {
	location := path.Dir(path.Dir(cluster))
	return p.clusters.GetOperation(ctx, &containerpb.GetOperationRequest{Name: location + "/operations/" + name}, noRetry)
}

// awaited is what one cluster waits for.
type awaited struct {
	operations []string
	since      time.Time
	ended      func()
}

// Await calls ended once any of a cluster's operations is done or has expired. It replaces what the
// cluster waited for before. One poll serves the whole project.
func (p *Project) Await(cluster string, operations []string, ended func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(operations) == 0 {
		delete(p.awaited, cluster)
		return
	}
	if before := p.awaited[cluster]; before != nil && slices.Equal(before.operations, operations) {
		return
	}
	p.awaited[cluster] = &awaited{operations: operations, since: time.Now(), ended: ended}
	if !p.polling {
		p.polling = true
		go p.poll()
	}
}

func (p *Project) poll() {
	for delay := quickestPoll; ; {
		select {
		case <-time.After(delay):
		case <-p.life.Done():
			return
		}
		p.mu.Lock()
		waiting := maps.Clone(p.awaited)
		p.polling = len(waiting) > 0
		p.mu.Unlock()
		if len(waiting) == 0 {
			return
		}
		delay = slowestPoll
		for _, wait := range waiting {
			delay = max(quickestPoll, min(delay, time.Since(wait.since)/4))
		}
		if p.pollOnce(waiting) != nil {
			delay = failedPoll
		}
	}
}

func (p *Project) pollOnce(waiting map[string]*awaited) error {
	ctx, cancel := context.WithTimeout(p.life, readTimeout)
	defer cancel()
	// The list has no filter and holds days of history, so a lone operation is read by itself.
	var list operationList
	var err error
	if len(waiting) > 1 {
		if list, err = p.operations(ctx); err != nil {
			return err
		}
	}
	for cluster, wait := range waiting {
		ended := slices.ContainsFunc(wait.operations, func(name string) bool {
			operation := list.byName[name]
			if operation == nil {
				if operation, err = p.operation(ctx, cluster, name); google.IsNotFound(err) {
					err = nil
					return true
				}
			}
			return operation.GetStatus() == containerpb.Operation_DONE
		})
		if ended {
			p.mu.Lock()
			if p.awaited[cluster] == wait {
				delete(p.awaited, cluster)
			}
			p.mu.Unlock()
			wait.ended()
		}
	}
	return err
}
