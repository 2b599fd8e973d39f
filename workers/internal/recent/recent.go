// Package recent shares one read among callers who can all do with an answer of that age.
package recent

import (
	"context"
	"maps"
	"sync"
	"time"
)

// Reads holds the latest read of each key. The zero value is ready for use.
type Reads[K comparable] struct {
	mu    sync.Mutex
	reads map[K]*read
}

type read struct {
	began time.Time
	done  chan struct{}
	value any
	err   error
}

// errorLife is the longest that a failure is shared, however old an answer may be.
const errorLife = time.Second

// Get returns a read that began at or after since, starting one if need be. fetch outlives a caller
// that gives up, so it must end by itself.
func (r *Reads[K]) Get(ctx context.Context, key K, since time.Time, fetch func() (any, error)) (any, error) {
	r.mu.Lock()
	latest := r.reads[key]
	if latest == nil || latest.began.Before(since) || latest.err != nil && time.Since(latest.began) > errorLife {
		latest = &read{began: time.Now(), done: make(chan struct{})}
		if r.reads == nil {
			r.reads = map[K]*read{}
		}
		r.reads[key] = latest
		go func() {
			value, err := fetch()
			r.mu.Lock()
			latest.value = value
			latest.err = err
			r.mu.Unlock()
			close(latest.done)
		}()
	}
	r.mu.Unlock()
	select {
	case <-latest.done:
		return latest.value, latest.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Forget drops the reads that a write has outdated, or that are too old to be of use.
func (r *Reads[K]) Forget(outdated func(key K, began time.Time) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.reads, func(key K, latest *read) bool { return outdated(key, latest.began) })
}
