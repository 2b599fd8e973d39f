package service

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/windlass/windlass/cmd/windlass/internal/cli"
	"github.com/windlass/windlass/emulator"
)

const welcome = `Windlass is ready at %[1]s, and needs no token. The emulated cloud is at http://%[2]s.
Clusters blue and green each have a pool "web", and serve traffic behind one backend service.
Everything is forgotten on exit. In another terminal, try:

%[3]s  windlass get clusters
  windlass describe blue
  windlass rotate blue/web --wait
  windlass replace green --wait
  windlass get blue/web -o yaml > web.yaml   # edit it, then:
  windlass plan -f web.yaml
  windlass apply -f web.yaml --wait
  curl http://%[2]s/emulator/traffic
`

//go:embed rotation.yaml
var rotationManifest string

func devCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "dev", Short: "Run the service and the emulator, with an example fleet under traffic", Args: cobra.NoArgs}
	s := newSandbox(cmd.Flags())
	cmd.Flags().StringVar(&s.address, "listen", cli.DefaultAddress, "the API's loopback `address`")
	cmd.Flags().StringVar(&s.cloudAddress, "emulator-listen", emulatorAddress, "the emulator's loopback `address`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		err := s.run(cmd.Context(), cmd.ErrOrStderr(), func(ctx context.Context) error {
			export := ""
			if s.url != "http://"+cli.DefaultAddress {
				export = "  export WINDLASS_SERVER=" + s.url + "\n"
			}
			if _, err := fmt.Fprintf(cmd.OutOrStdout(), welcome, s.url, s.cloudAddress, export); err != nil {
				return err
			}
			<-ctx.Done()
			return nil
		})
		if cmd.Context().Err() != nil {
			return nil // being told to stop is how dev ends, also while it starts
		}
		return err
	}
	return cmd
}

// demoTenants are not in `windlass dev`, where a Gateway would keep blue from being drained or replaced.
var demoTenants = []emulator.Workload{
	{Cluster: blue, SystemPods: true},
	{Cluster: green, SystemPods: true},
	{Cluster: blue, Name: "proxy", Kind: "DaemonSet", BackendService: "gateway", AttachedBy: "gateway"},
}

func demoCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "demo", Short: "Rotate a pool and replace a cluster under traffic, on the emulator", Args: cobra.NoArgs}
	s := newSandbox(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		out := cmd.OutOrStdout()
		start := time.Now()
		_, _ = fmt.Fprintln(out, "Creating two clusters on an emulated GKE, each alone behind a backend service under load.")
		_, _ = fmt.Fprintln(out, "Blue also runs a DaemonSet, which serves a Gateway's NEG...")
		s.tenants = demoTenants
		s.apart = true
		return s.run(cmd.Context(), cmd.ErrOrStderr(), func(ctx context.Context) error {
			err := s.perform(ctx, out)
			_, _ = fmt.Fprintf(out, "\nAfter %v and %d evictions, %s\n", time.Since(start).Round(time.Second), s.cloud.Traffic().Evictions, s.trafficLine())
			if traffic := s.cloud.Traffic(); traffic.Failed > 0 || traffic.Served == 0 {
				err = errors.Join(err, errors.New("not every request was served"))
			}
			return err
		})
	}
	return cmd
}

func (s *sandbox) perform(ctx context.Context, out io.Writer) error {
	for _, step := range []struct{ say, command string }{
		{"", "get pools"},
		{"Blue's pool gets larger machines and a second zone. That takes new nodes:", "plan -f -"},
		{"", "apply -f - --wait"},
		{"Green has no sibling to carry its traffic. So its successor is built first, and takes the traffic over:", "replace green --wait"},
		{"", "get pools"},
	} {
		if step.say != "" {
			_, _ = fmt.Fprintf(out, "\n%s\n", step.say)
		}
		_, _ = fmt.Fprintf(out, "\n$ windlass %s\n", strings.Replace(step.command, "-f -", "-f examples/rotation.yaml", 1))
		if err := s.client(ctx, out, rotationManifest, strings.Fields(step.command)...); err != nil {
			return err
		}
	}
	return nil
}
