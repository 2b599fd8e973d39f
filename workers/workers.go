// Package workers makes the cloud match what the store holds.
//
// A replica leases whole projects. One replica then reads a project's lists, polls its operations and
// keeps to its rate limit, with no word to any other; and an idle cluster costs no row writes.
//
// Within a project, each cluster that has work gets a goroutine, which makes passes: read, plan
// (package plan), save the intent under the lease's epoch, take the steps. Between passes it sleeps
// until a write, a GKE operation's end, a change in the cluster or a deadline wakes it.
package workers

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"cloud.google.com/go/auth"
	"github.com/google/uuid"
	"github.com/prometheus/client_golang/prometheus"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/hooks/remote"
	"github.com/windlass/windlass/store"
	"github.com/windlass/windlass/workers/google"
	"github.com/windlass/windlass/workers/internal/recent"
	"github.com/windlass/windlass/workers/plan/pass"
)

// Config configures a replica's workers.
type Config struct {
	Store *store.Store
	// Provider, if set, works the clusters that are not GKE's on Google Cloud.
	Provider Provider
	// CloudEndpoint, if set, takes every Google call, and no credentials are looked up.
	CloudEndpoint string
	// Impersonate gives the service account to act as in a project, or in any other under "*".
	Impersonate map[string]string
	// Resync is how often each project is checked for drift. The default is a minute.
	Resync time.Duration
	// Soak and TrafficStep are the default waits of a rotation and of a cluster's drain.
	Soak, TrafficStep time.Duration

	Logger   *slog.Logger
	Registry prometheus.Registerer
	// Name is the replica's name in leases, which no other process may have. It is random unless set.
	Name string
	// Now, Dial and Credentials stand in for the clock, the network and Google's default credentials.
	Now         func() time.Time
	Dial        func(ctx context.Context, network, address string) (net.Conn, error)
	Credentials *auth.Credentials
	// Intercept, if set, goes around each client's transport, so that a simulation can fail any call.
	Intercept func(http.RoundTripper) http.RoundTripper
}

// Workers is one replica's share of the work, and its way to the cloud for previews.
type Workers struct {
	config     Config
	replica    string
	life       context.Context
	connection *google.Connection
	metrics    *metrics
	fleet      atomic.Pointer[pb.Fleet]
	// fleetNow is what the brakes go by. fleetNotices counts the notices that it may have changed.
	fleetNow     latest[*pb.Fleet]
	fleetNotices atomic.Int64
	beatPulse    pulse
	claims       recent.Reads[pass.AskClaims]
	// beatNow asks for a heartbeat ahead of time.
	beatNow chan struct{}
	// checks bounds how many projects are in memory at once for their drift check.
	checks chan struct{}

	mu     sync.Mutex
	clouds map[string]*cloud
	// projects is replaced only by the heartbeat, which alone may read it without the lock.
	projects map[string]*project
	// elsewhere holds the projects that were written to, and not ours, since the last regular heartbeat.
	elsewhere map[string]bool
	// stuck holds the workers that were found stuck.
	stuck []*pulse
}

// New returns workers that do nothing until Run. Their clients last until ctx ends.
func New(ctx context.Context, config Config) (*Workers, error) {
	config.Resync = cmp.Or(config.Resync, time.Minute)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	if config.Now == nil {
		config.Now = time.Now
	}
	w := &Workers{
		config: config, replica: cmp.Or(config.Name, uuid.NewString()), life: ctx,
		beatNow: make(chan struct{}, 1), checks: make(chan struct{}, parallelChecks),
		clouds: map[string]*cloud{}, projects: map[string]*project{}, elsewhere: map[string]bool{},
	}
	var err error
	w.metrics, err = newMetrics(config.Registry, w)
	if err != nil {
		return nil, err
	}
	w.connection, err = google.Connect(google.Config{
		Endpoint: config.CloudEndpoint, Credentials: config.Credentials, Impersonate: config.Impersonate,
		Dial: config.Dial, Intercept: config.Intercept, Calls: w.metrics.calls,
	})
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, w.connection.Close)
	return w, nil
}

const pruneInterval = time.Hour

// Run works until ctx ends, and then hands its projects to the other replicas.
func (w *Workers) Run(ctx context.Context) error {
	defer w.config.Store.OnWrite(w.written)()
	var running sync.WaitGroup
	running.Go(func() {
		for sleep(ctx, pruneInterval) {
			if err := w.config.Store.Prune(ctx); err != nil && ctx.Err() == nil {
				w.config.Logger.Warn("cannot prune history", "error", err)
			}
			w.forgetIdleClouds()
		}
	})
	running.Go(func() { remote.SendNotices(ctx, w.config.Store, w.config.Logger) })
	w.keepLeases(ctx, &running)
	w.beatPulse.idle()
	running.Wait()

	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), beatTimeout)
	defer cancel()
	if err := w.config.Store.Leave(leaving, w.replica); err != nil {
		w.config.Logger.Warn("cannot hand over; the leases will expire instead", "error", err)
	}
	return nil
}

// jitter returns a time up to most. It comes from a hash, so that a simulation repeats.
func (w *Workers) jitter(key string, most time.Duration) time.Duration {
	hash := fnv.New64a()
	_, _ = fmt.Fprint(hash, most, key, w.replica)
	return time.Duration(hash.Sum64() % uint64(most+1))
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, delay time.Duration) bool {
	timer := time.NewTimer(delay)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

func signal(channel chan<- struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}
