// Windlass keeps GKE clusters and node pools as declared. This program is the service, its
// emulated cloud and its client.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/windlass/windlass/cmd/windlass/internal/cli"
	"github.com/windlass/windlass/cmd/windlass/internal/service"
)

// version is set by a release build, with -ldflags "-X main.version=...".
var version string

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal stops cleanly; a second one ends the process at once.
	context.AfterFunc(ctx, stop)
	process := cli.Process{In: os.Stdin, Out: os.Stdout, Err: os.Stderr, Getenv: os.Getenv, Version: version}
	os.Exit(cli.Run(ctx, process, os.Args[1:], service.Commands()...))
}
