// Package service holds the commands that run something: serve, emulate, dev and demo.
package service

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/windlass/windlass/cmd/windlass/internal/cli"
	"github.com/windlass/windlass/hooks"
	"github.com/windlass/windlass/multicloud"
	"github.com/windlass/windlass/server"
	"github.com/windlass/windlass/server/auth"
	"github.com/windlass/windlass/server/dashboard"
	"github.com/windlass/windlass/store"
	"github.com/windlass/windlass/store/embedded"
	"github.com/windlass/windlass/workers"
)

// Commands returns the commands to put beside the client's.
func Commands() []*cobra.Command {
	commands := []*cobra.Command{doctorCommand(), serveCommand(), emulateCommand(), devCommand(), demoCommand(), tokenCommand()}
	for _, cmd := range commands {
		cmd.GroupID = cli.GroupServer
	}
	return commands
}

// replica is one running Windlass: its API and its workers, on a database.
type replica struct {
	listener net.Listener
	auth     auth.Authenticator
	tls      *tls.Config
	hosts    []string
	logger   *slog.Logger
	workers  workers.Config
	hooks    *hooks.Config
	// With no databaseURL, Postgres is embedded under dataDir.
	databaseURL, dataDir string
	throwaway            bool
}

// run serves until the context ends, which is no error even in mid-start.
func (r *replica) run(ctx context.Context) (err error) {
	defer func() {
		if ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))) {
			err = nil
		}
	}()
	url := r.databaseURL
	if url == "" {
		postgres, startErr := embedded.Start(ctx, r.dataDir, embedded.Options{Throwaway: r.throwaway, Logger: r.logger})
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, postgres.Close()) }()
		url = postgres.URL("postgres")
		r.logger.Info("embedded Postgres is running", "url", url)
	}
	database, err := store.Open(ctx, url, store.Options{Hooks: r.hooks, Show: multicloud.Show})
	if err != nil {
		return err
	}
	defer database.Close()
	return r.serve(ctx, database)
}

func (r *replica) serve(ctx context.Context, database *store.Store) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	r.workers.Store = database
	r.workers.Logger = r.logger
	r.workers.Registry = registry
	r.workers.Provider = &multicloud.Worker{}
	loop, err := workers.New(ctx, r.workers)
	if err != nil {
		return err
	}
	api, err := server.New(server.Config{Store: database, Cloud: loop, Auth: r.auth, Logger: r.logger, Registry: registry, TLS: r.tls, Hosts: r.hosts,
		WorkersAlive: loop.Alive,
		ApplySoak:    r.workers.Soak,
		Dashboard:    dashboard.Handler(),
		Provider:     multicloud.NewAPI(loop),
	})
	if err != nil {
		return err
	}
	// Notices go on until the workers have handed their leases over, so that the others hear of it.
	listening, stopListening := context.WithCancel(context.WithoutCancel(ctx))
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return database.Listen(listening) })
	group.Go(func() error {
		defer stopListening()
		return loop.Run(ctx)
	})
	group.Go(func() error { return api.Serve(ctx, r.listener) })
	r.logger.Info("serving", "address", r.listener.Addr().String(), "tls", r.tls != nil)
	return group.Wait()
}

// resolveListen returns the address that a flag asks for, so that it can be judged before it is opened.
func resolveListen(flag, address string) (*net.TCPAddr, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--%s: give HOST:PORT, such as %s: %w", flag, cli.DefaultAddress, err)
	}
	return resolved, nil
}

func listen(flag string, address *net.TCPAddr) (net.Listener, error) {
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --%s", err, flag)
	}
	return listener, nil
}

// listenOnLoopback is for what asks nobody for a token.
func listenOnLoopback(flag, address string) (net.Listener, error) {
	resolved, err := resolveListen(flag, address)
	if err != nil {
		return nil, err
	}
	if !resolved.IP.IsLoopback() {
		return nil, fmt.Errorf("--%s: %q is not on loopback, and this asks for no token: use 127.0.0.1:%d", flag, address, resolved.Port)
	}
	return listen(flag, resolved)
}

func addressOf(listener net.Listener) netip.AddrPort {
	return listener.Addr().(*net.TCPAddr).AddrPort()
}

func urlOf(listener net.Listener) string { return "http://" + listener.Addr().String() }
