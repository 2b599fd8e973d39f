// Package sim runs all of Windlass against the emulator in virtual time: the real server, store and
// workers, on real Postgres, through the real clients. Only the clock and the sockets are stand-ins.
package sim

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/emulator"
	"github.com/windlass/windlass/hooks"
	"github.com/windlass/windlass/multicloud"
	"github.com/windlass/windlass/server"
	"github.com/windlass/windlass/server/auth"
	"github.com/windlass/windlass/store"
	"github.com/windlass/windlass/store/storetest"
	"github.com/windlass/windlass/workers"
)

// Options shape a World. Each second of virtual time costs a heartbeat, so the defaults are short.
type Options struct {
	// Emulator's OperationTime is 2 s and its PodStartTime 500 ms, unless set.
	Emulator emulator.Options
	// Resync is 20 s, Soak 3 s and TrafficStep 2 s, unless set.
	Resync, Soak, TrafficStep time.Duration
	// Database is the URL of one that already holds data. The default is an empty one.
	Database string
	// Hooks, if set, gives the receivers and gates. It is called once, before anything starts.
	Hooks func(*World) *hooks.Config
	// Auth takes everybody for an admin, unless set.
	Auth auth.Authenticator
	// NoReplica leaves it to the test to start the first.
	NoReplica bool
	// Workers, if set, may change the configuration of each replica, and of the server's previews.
	Workers func(*World, *workers.Config)
}

// World is one Windlass, its database and its cloud.
type World struct {
	T     *testing.T
	Cloud *emulator.Emulator
	API   pb.FleetServiceClient
	// HTTP reaches URL, which is Windlass's, and CloudURL, which is the emulator's.
	HTTP          *http.Client
	URL, CloudURL string
	Store         *store.Store
	DatabaseURL   string
	// Replica is the workers that were started last.
	Replica *Replica

	options  Options
	hooks    *hooks.Config
	network  network
	journal  journal
	promises *promises
	mishaps  mishaps
	repeater repeater
}

// Run calls test in a new World, with one replica's workers running. The design's promises are
// checked at each write, and at the end. If the test fails, the workers' log is shown.
func Run(t *testing.T, options Options, test func(w *World)) {
	t.Helper()
	options.Emulator.OperationTime = cmp.Or(options.Emulator.OperationTime, 2*time.Second)
	options.Emulator.PodStartTime = cmp.Or(options.Emulator.PodStartTime, 500*time.Millisecond)
	options.Resync = cmp.Or(options.Resync, 20*time.Second)
	options.Soak = cmp.Or(options.Soak, 3*time.Second)
	options.TrafficStep = cmp.Or(options.TrafficStep, 2*time.Second)
	database := options.Database
	if database == "" {
		database = storetest.Reused(t)
	}
	synctest.Test(t, func(t *testing.T) {
		w := &World{T: t, options: options, DatabaseURL: database, network: newNetwork(), journal: journal{began: time.Now()}}
		t.Cleanup(func() {
			if t.Failed() {
				t.Log("the workers' log:\n" + w.Log())
			}
			// Timers that nothing waits for must run out before the bubble may end.
			time.Sleep(2 * time.Minute)
		})
		w.promises = newPromises(w)
		w.setUpHooks()
		w.startCloud()
		w.startServer()
		if !options.NoReplica {
			w.StartReplica()
		}
		test(w)
		if !t.Failed() {
			w.CheckPromises()
		}
	})
}

func (w *World) check(err error) {
	w.T.Helper()
	if err != nil {
		w.T.Fatal(err)
	}
}

// background runs a function until the test ends, or until the returned function is called.
func (w *World) background(run func(ctx context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(ctx); err != nil && ctx.Err() == nil {
			w.T.Error(err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	w.T.Cleanup(stop)
	return stop
}

func (w *World) setUpHooks() {
	if w.options.Hooks == nil {
		return
	}
	transport := &http.Transport{DialContext: w.network.dial}
	w.T.Cleanup(transport.CloseIdleConnections)
	w.hooks = w.options.Hooks(w)
	w.hooks.Transport = transport
}

func (w *World) startCloud() {
	w.options.Emulator.Listen = w.network.listen
	options := w.options.Emulator
	options.Observe = func(call emulator.Call) {
		w.promises.observe(call)
		if w.options.Emulator.Observe != nil {
			w.options.Emulator.Observe(call)
		}
	}
	w.Cloud = emulator.New(options)
	listener, _ := w.network.listen()
	w.CloudURL = "http://" + listener.Addr().String()
	w.background(func(ctx context.Context) error {
		context.AfterFunc(ctx, w.Cloud.Close)
		return w.Cloud.Serve(listener)
	})
}

// OpenStore gives the replicas that start from now on a store that remembers nothing, as a new
// process has. Until then they all share the server's.
func (w *World) OpenStore() {
	var err error
	w.Store, err = store.Open(w.T.Context(), w.DatabaseURL, store.Options{Hooks: w.hooks, Now: time.Now, Intercept: w.interceptQuery, Show: multicloud.Show})
	w.check(err)
	w.T.Cleanup(w.Store.Close)
}

func (w *World) startServer() {
	w.OpenStore()
	previews, err := workers.New(w.T.Context(), w.workersConfig())
	w.check(err)
	api, err := server.New(server.Config{Store: w.Store, Cloud: previews, Provider: multicloud.NewAPI(previews), Auth: cmp.Or(w.options.Auth, auth.None()), Logger: slog.New(&w.journal), Registry: prometheus.NewRegistry()})
	w.check(err)
	listener, _ := w.network.listen()
	w.URL = "http://" + listener.Addr().String()
	w.background(func(ctx context.Context) error { return api.Serve(ctx, listener) })

	connection, err := grpc.NewClient("passthrough:///"+listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			return w.network.dial(ctx, "tcp", address)
		}))
	w.check(err)
	w.API = pb.NewFleetServiceClient(connection)
	w.HTTP = &http.Client{Transport: &http.Transport{DialContext: w.network.dial}}
	w.T.Cleanup(func() {
		w.HTTP.CloseIdleConnections()
		_ = connection.Close()
	})
}

func (w *World) workersConfig() workers.Config {
	config := workers.Config{
		Store: w.Store, CloudEndpoint: w.CloudURL, Dial: w.network.dial, Logger: slog.New(&w.journal),
		Resync: w.options.Resync, Soak: w.options.Soak, TrafficStep: w.options.TrafficStep,
	}
	config.Provider = &multicloud.Worker{}
	if w.options.Workers != nil {
		w.options.Workers(w, &config)
	}
	return config
}
