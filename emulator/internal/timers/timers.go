// Package timers keeps the pending timers of one emulated service, so that closing it stops them all.
package timers

import (
	"sync"
	"time"
)

// Set runs functions later, under its owner's lock. Its methods need that lock held.
type Set struct {
	lock    sync.Locker
	pending map[*Timer]struct{}
	closed  bool
}

// Timer is one pending call. A nil Timer may be stopped.
type Timer struct {
	set   *Set
	timer *time.Timer
}

// New returns a set whose functions run while lock is held.
func New(lock sync.Locker) *Set {
	return &Set{lock: lock, pending: map[*Timer]struct{}{}}
}

// After calls f once d has passed, unless the timer is stopped or the set closed before that.
func (s *Set) After(d time.Duration, f func()) *Timer {
	if s.closed {
		return nil
	}
	t := &Timer{set: s}
	s.pending[t] = struct{}{}
	t.timer = time.AfterFunc(d, func() {
		s.lock.Lock()
		defer s.lock.Unlock()
		if _, ok := s.pending[t]; ok {
			delete(s.pending, t)
			f()
		}
	})
	return t
}

// Stop cancels the call, even if its time has come and it is waiting for the lock.
func (t *Timer) Stop() {
	if t != nil {
		t.timer.Stop()
		delete(t.set.pending, t)
	}
}

// Close cancels every pending call and all later ones.
func (s *Set) Close() {
	s.closed = true
	for t := range s.pending {
		t.Stop()
	}
}
