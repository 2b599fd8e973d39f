package service

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/windlass/windlass/cmd/windlass/internal/cli"
	"github.com/windlass/windlass/emulator"
	"github.com/windlass/windlass/server/auth"
	"github.com/windlass/windlass/workers"
)

const (
	blue     = "projects/demo/locations/us-central1-a/clusters/blue"
	green    = "projects/demo/locations/us-east1-b/clusters/green"
	freePort = "127.0.0.1:0"
	// stepTimeout only keeps a fault from looking like a hang.
	stepTimeout = 5 * time.Minute
)

//go:embed fleet.yaml
var fleetManifest string

// sandbox is Windlass on a throwaway database and an emulated cloud, with a fleet under traffic.
type sandbox struct {
	address, cloudAddress string
	cloudOptions          emulator.Options
	waits                 workers.Config
	logs                  logFlags
	// tenants run beside each cluster's workload web.
	tenants []emulator.Workload
	// apart gives each cluster a backend service of its own, so that it has no sibling.
	apart bool

	cloud *emulator.Emulator
	url   string
}

func newSandbox(flags *pflag.FlagSet) *sandbox {
	s := &sandbox{
		address: freePort, cloudAddress: freePort, cloudOptions: quickCloud,
		waits: workers.Config{Resync: 2 * time.Second, Soak: 2 * time.Second, TrafficStep: 500 * time.Millisecond},
	}
	addEmulatorFlags(flags, &s.cloudOptions)
	addWaitFlags(flags, &s.waits)
	s.logs.add(flags, "warn")
	return s
}

// run sets the sandbox up, calls use, and takes it down again.
func (s *sandbox) run(ctx context.Context, logTo io.Writer, use func(context.Context) error) (err error) {
	r := &replica{auth: auth.None(), workers: s.waits, throwaway: true}
	r.logger, err = s.logs.logger(logTo)
	if err != nil {
		return err
	}
	var public, cloud, setup net.Listener
	for _, l := range []struct {
		listener      *net.Listener
		flag, address string
	}{{&public, "listen", s.address}, {&cloud, "emulator-listen", s.cloudAddress}, {&setup, "listen", freePort}} {
		*l.listener, err = listenOnLoopback(l.flag, l.address)
		if err != nil {
			return err
		}
		defer func() { _ = (*l.listener).Close() }() // closed already, unless the start failed
	}
	r.dataDir, err = os.MkdirTemp("", "windlass-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(r.dataDir)) }()
	// Outside Linux, root's Postgres has to walk to its folder.
	if err := os.Chmod(r.dataDir, 0o711); err != nil {
		return err
	}
	r.listener = handover{public, setup}
	r.workers.CloudEndpoint = urlOf(cloud)
	s.cloud = emulator.New(s.cloudOptions)
	s.cloudAddress = cloud.Addr().String()

	group, ctx := errgroup.WithContext(ctx)
	ctx, stop := context.WithCancel(ctx)
	// The cloud outlasts the workers, which would otherwise report its end as a fault.
	cloudCtx, stopCloud := context.WithCancel(context.WithoutCancel(ctx))
	group.Go(func() error { return runEmulator(cloudCtx, s.cloud, cloud) })
	group.Go(func() error {
		defer stopCloud()
		return r.run(ctx)
	})
	group.Go(func() error {
		defer stop()
		s.url = urlOf(setup)
		if err := errors.Join(s.startFleet(ctx), setup.Close()); err != nil {
			return err
		}
		s.url = urlOf(public)
		return use(ctx)
	})
	return group.Wait()
}

// handover accepts from one listener until that is closed, and then from the other. Thus whoever
// gets an answer from the public port finds the fleet ready.
type handover struct {
	net.Listener
	first net.Listener
}

func (h handover) Accept() (net.Conn, error) {
	if conn, err := h.first.Accept(); !errors.Is(err, net.ErrClosed) {
		return conn, err
	}
	return h.Listener.Accept()
}

func (h handover) Close() error {
	_ = h.first.Close() // usually closed long ago
	return h.Listener.Close()
}

func (s *sandbox) startFleet(ctx context.Context) error {
	if err := s.client(ctx, io.Discard, fleetManifest, "apply", "-f", "-", "--wait", "--yes"); err != nil {
		return fmt.Errorf("create the example fleet: %w", err)
	}
	web := func(cluster string) emulator.Workload {
		return emulator.Workload{Cluster: cluster, Name: "web", Replicas: 6, MaxUnavailable: new(intstr.FromInt32(1)), BackendService: "web"}
	}
	for _, workload := range slices.Concat(s.tenants, []emulator.Workload{web(blue), web(green)}) {
		if s.apart && workload.BackendService == "web" {
			workload.BackendService += "-" + path.Base(workload.Cluster)
		}
		if err := s.cloud.Deploy(workload); err != nil {
			return fmt.Errorf("deploy the example workload: %w", err)
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, stepTimeout, errors.New("the example workload never served a request"))
	defer cancel()
	for s.cloud.Traffic().Served == 0 {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(20 * time.Millisecond):
		}
	}
	return nil
}

// client runs a command of the client against the sandbox. No WINDLASS_ variable can redirect it.
func (s *sandbox) client(ctx context.Context, out io.Writer, stdin string, args ...string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, stepTimeout, fmt.Errorf("not done after %v", stepTimeout))
	defer cancel()
	var problem strings.Builder
	process := cli.Process{In: strings.NewReader(stdin), Out: out, Err: &problem, Footer: s.trafficLine, Getenv: func(name string) string {
		if strings.HasPrefix(name, "WINDLASS_") {
			return ""
		}
		return os.Getenv(name)
	}}
	if cli.Run(ctx, process, append(args, "--server", s.url)) != 0 {
		return errors.New(strings.TrimSpace(strings.TrimPrefix(problem.String(), "error: ")))
	}
	return nil
}

func (s *sandbox) trafficLine() string {
	traffic := s.cloud.Traffic()
	return fmt.Sprintf("requests served: %d, failed: %d", traffic.Served, traffic.Failed)
}
