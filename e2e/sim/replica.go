package sim

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/windlass/windlass/workers"
	"github.com/windlass/windlass/workers/plan/pass"
)

// Replica is one process's workers.
type Replica struct {
	Name    string
	Metrics *prometheus.Registry

	world            *World
	workers          atomic.Pointer[workers.Workers]
	cancel           context.CancelFunc
	ended            chan struct{}
	crashed, stopped atomic.Bool
	// stalledUntil is in Unix nanoseconds.
	stalledUntil atomic.Int64
}

// Point is the moment before or after one of a replica's calls to the database, Google or a cluster.
type Point struct {
	Replica *Replica
	// Call is the store's action, such as "commit projects/...", or an HTTP method and path.
	Call         string
	Write, After bool
}

// mishaps is what befalls replicas and the database.
type mishaps struct {
	databaseDown atomic.Bool
	atPoint      atomic.Pointer[func(Point) error]

	mu       sync.Mutex
	replicas []*Replica
}

type replicaKey struct{}

// ErrSilence makes the call at a Point wait for an answer that never comes.
var ErrSilence = errors.New("the connection is silent")

var (
	errCrashed      = errors.New("the replica has crashed")
	errDatabaseDown = errors.New("the database is down")
)

// StartReplica starts more workers on the same database.
func (w *World) StartReplica() *Replica {
	r := &Replica{Metrics: prometheus.NewRegistry(), world: w, ended: make(chan struct{})}
	ctx, cancel := context.WithCancel(context.WithValue(context.Background(), replicaKey{}, r))
	w.mishaps.mu.Lock()
	r.Name = fmt.Sprintf("replica-%d", len(w.mishaps.replicas)+1)
	r.cancel = cancel
	w.Replica = r
	w.mishaps.replicas = append(w.mishaps.replicas, r)
	w.mishaps.mu.Unlock()

	config := w.workersConfig()
	own := config.Intercept
	config.Name = r.Name
	config.Registry = r.Metrics
	config.Intercept = func(next http.RoundTripper) http.RoundTripper {
		if own != nil {
			next = own(next)
		}
		return r.interceptRequests(next)
	}
	go func() {
		defer close(r.ended)
		replica, err := workers.New(ctx, config)
		if err == nil {
			r.workers.Store(replica)
			err = replica.Run(ctx)
		}
		if err != nil {
			w.T.Error(err)
		}
	}()
	w.T.Cleanup(r.Stop)
	return r
}

// Replicas returns those that have neither stopped nor crashed.
func (w *World) Replicas() (running []*Replica) {
	w.mishaps.mu.Lock()
	defer w.mishaps.mu.Unlock()
	for _, r := range w.mishaps.replicas {
		if !r.crashed.Load() && !r.stopped.Load() {
			running = append(running, r)
		}
	}
	return running
}

// Alive is what its health probes go by.
func (r *Replica) Alive() error { return r.workers.Load().Alive() }

// Stop ends the replica as SIGTERM does.
func (r *Replica) Stop() {
	r.stopped.Store(true)
	r.cancel()
	<-r.ended
}

// Crash ends the replica with no hand-over: it makes no further call.
func (r *Replica) Crash() { r.crash() }

// Restart crashes the replica, and starts another in its place.
func (r *Replica) Restart() {
	if r.crash() {
		r.world.StartReplica()
	}
}

func (r *Replica) crash() (wasRunning bool) {
	wasRunning = !r.crashed.Swap(true)
	if wasRunning {
		r.world.Note("%s crashes", r.Name)
	}
	r.cancel()
	return wasRunning
}

// Stall holds each of the replica's calls, and their answers, for a time. They then go on as if none
// of its timers had fired yet, which is the worst that SIGSTOP can do.
func (r *Replica) Stall(duration time.Duration) {
	r.world.Note("%s stalls for %s", r.Name, duration)
	r.stalledUntil.Store(time.Now().Add(duration).UnixNano())
}

// Stalled reports whether a stall is holding the replica.
func (r *Replica) Stalled() bool { return r.stalledUntil.Load() > time.Now().UnixNano() }

// AtEachPoint has every replica call visit at each Point, or nothing if it is nil. An error fails the
// call: before it, so that it is never made, and after it, so that its answer is lost.
func (w *World) AtEachPoint(visit func(Point) error) { w.mishaps.atPoint.Store(&visit) }

// SetDatabaseDown fails every query, the server's too, or lets them through again.
func (w *World) SetDatabaseDown(down bool) {
	w.Note("the database is down: %t", down)
	w.mishaps.databaseDown.Store(down)
}

// Note adds a line to the log that a failing test shows.
func (w *World) Note(format string, args ...any) {
	slog.New(&w.journal).Info("** " + fmt.Sprintf(format, args...))
}

func (r *Replica) reach(point Point) (stalled bool, err error) {
	if visit := r.world.mishaps.atPoint.Load(); visit != nil && *visit != nil && !r.crashed.Load() && !r.stopped.Load() && !r.Stalled() {
		err = (*visit)(point)
	}
	for r.Stalled() {
		stalled = true
		time.Sleep(time.Until(time.Unix(0, r.stalledUntil.Load())))
	}
	if r.crashed.Load() {
		return stalled, errCrashed
	}
	return stalled, err
}

// around makes a call between its two points.
func (r *Replica) around(ctx context.Context, point Point, call func(context.Context) error) error {
	point.Replica = r
	stalled, err := r.reach(point)
	if err != nil {
		return r.suffer(ctx, point, err)
	}
	calling := ctx
	if stalled && point.Write {
		var cancel context.CancelFunc
		calling, cancel = context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		r.world.T.Cleanup(cancel)
	}
	err = call(calling)
	if failure, ok := errors.AsType[*pass.Failure](err); ok && failure.Kind == pass.Withheld {
		// The call was never made, so it has no point after it.
		return err
	}
	point.After = true
	if _, lost := r.reach(point); lost != nil {
		return r.suffer(ctx, point, lost)
	}
	return err
}

func (r *Replica) suffer(ctx context.Context, point Point, mishap error) error {
	if !errors.Is(mishap, ErrSilence) {
		return mishap
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(longestCall):
		r.world.promises.endless(point.Call)
		return mishap
	}
}

func (w *World) interceptQuery(ctx context.Context, action string, call func(context.Context) error) error {
	r, _ := ctx.Value(replicaKey{}).(*Replica)
	query := func(ctx context.Context) error {
		if w.mishaps.databaseDown.Load() {
			return errDatabaseDown
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		saved := func() {}
		if cluster, saving := strings.CutPrefix(action, "commit "); saving && r != nil {
			saved = w.promises.saving(r.Name, cluster)
		}
		// A query takes no virtual time, and cancelling one costs its connection.
		err := call(context.WithoutCancel(ctx))
		if err == nil {
			saved()
		}
		return err
	}
	if r == nil {
		return query(ctx)
	}
	reads := strings.HasPrefix(action, "load ") || strings.HasPrefix(action, "list ") || strings.HasPrefix(action, "read ")
	return r.around(ctx, Point{Call: action, Write: !reads}, query)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func (r *Replica) interceptRequests(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(request *http.Request) (response *http.Response, err error) {
		reads := request.Method == http.MethodGet || strings.HasSuffix(request.URL.Path, "/getHealth")
		err = r.around(request.Context(), Point{Call: request.Method + " " + request.URL.Path, Write: !reads}, func(ctx context.Context) error {
			signed := request.Clone(ctx)
			signed.Header.Set("From", r.Name)
			response, err = next.RoundTrip(signed)
			return err
		})
		if err != nil && response != nil {
			_ = response.Body.Close()
			response = nil
		}
		return response, err
	})
}
