package service

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/spf13/cobra"

	"github.com/windlass/windlass/emulator"
)

const emulatorAddress = "127.0.0.1:8081"

var quickCloud = emulator.Options{OperationTime: time.Second, PodStartTime: 300 * time.Millisecond}

func emulateCommand() *cobra.Command {
	var address string
	options := quickCloud
	cmd := &cobra.Command{
		Use: "emulate", Short: "Run a stand-in for GKE, Compute and Kubernetes, on loopback", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			listener, err := listenOnLoopback("listen", address)
			if err != nil {
				return err
			}
			_, _ = fmt.Fprintf(cmd.OutOrStdout(), "The emulator is at %s, and forgets everything when it stops. Next:\n  windlass serve --cloud-endpoint %[1]s\n", urlOf(listener))
			return runEmulator(cmd.Context(), emulator.New(options), listener)
		},
	}
	cmd.Flags().StringVar(&address, "listen", emulatorAddress, "the loopback `address` to serve on")
	addEmulatorFlags(cmd.Flags(), &options)
	return cmd
}

func runEmulator(ctx context.Context, cloud *emulator.Emulator, listener net.Listener) error {
	defer cloud.Close()
	failed := make(chan error, 1)
	go func() { failed <- cloud.Serve(listener) }()
	select {
	case <-ctx.Done():
		return nil
	case err := <-failed:
		return err
	}
}
