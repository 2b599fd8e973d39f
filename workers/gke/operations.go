package gke

import (
	"context"
	"maps"
	"path"
	"slices"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"golang.org/x/sync/errgroup"

	"github.com/windlass/windlass/workers/google"
)

// GKE has no call that waits. Polls begin quickly, for operations that take seconds, and slow down
// as the youngest one ages.
const (
	quickestPoll = 100 * time.Millisecond
	slowestPoll  = 600 * time.Millisecond
	failedPoll   = 2 * time.Second
	// pollTimeout bounds what one read that hangs costs the other clusters.
	pollTimeout = 10 * time.Second
)

func (p *Project) operation(ctx context.Context, cluster, name string) (*containerpb.Operation, error) {
	location := path.Dir(path.Dir(cluster))
	operation, err := p.clusters.GetOperation(ctx, &containerpb.GetOperationRequest{Name: location + "/operations/" + name}, noRetry)
	if google.IsNotFound(err) || !isRunning(operation) {
		p.noteEnded(cluster, name)
	}
	return operation, err
}

// awaited is what one cluster waits for.
type awaited struct {
	cluster    string
	operations []string
	since      time.Time
	ended      func()
}

// Await calls ended once any of a cluster's operations is done or has expired. It replaces what the
// waiter waited for before. One poll serves the whole project.
func (p *Project) Await(waiter any, cluster string, operations []string, ended func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(operations) == 0 {
		delete(p.awaited, waiter)
		return
	}
	if before := p.awaited[waiter]; before != nil && slices.Equal(before.operations, operations) {
		return
	}
	p.awaited[waiter] = &awaited{cluster: cluster, operations: operations, since: time.Now(), ended: ended}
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

// pollOnce wakes whoever waits for an operation that is done, or that the poll cannot read: their own
// reading then finds that it has expired, or puts the failure in the status.
func (p *Project) pollOnce(waiting map[any]*awaited) (err error) {
	ctx, cancel := context.WithTimeout(p.life, pollTimeout)
	defer cancel()
	// A lone operation is read by itself.
	var list operationList
	if len(waiting) > 1 {
		list, err = p.operationsFor(ctx, len(waiting))
	}
	var singles errgroup.Group
	for waiter, wait := range waiting {
		singles.Go(func() error {
			ended := err != nil
			err := err
			for _, name := range wait.operations {
				operation := list.byName[name]
				if operation == nil && !ended {
					operation, err = p.operation(ctx, wait.cluster, name)
				}
				ended = ended || err != nil || operation.GetStatus() == containerpb.Operation_DONE
			}
			if ended {
				p.mu.Lock()
				if p.awaited[waiter] == wait {
					delete(p.awaited, waiter)
				}
				p.mu.Unlock()
				wait.ended()
			}
			if google.IsNotFound(err) {
				return nil
			}
			return err
		})
	}
	return singles.Wait()
}
