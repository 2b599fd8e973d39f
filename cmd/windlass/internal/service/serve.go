package service

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/spf13/cobra"

	"github.com/windlass/windlass/cmd/windlass/internal/cli"
	"github.com/windlass/windlass/cmd/windlass/internal/datadir"
	"github.com/windlass/windlass/hooks"
	"github.com/windlass/windlass/server/auth"
	"github.com/windlass/windlass/workers"
)

type serveOptions struct {
	replica
	logs                         logFlags
	listen, authMode, authConfig string
	tlsCert, tlsKey              string
	hooksConfig                  string
	allowPlaintext               bool
	cloud                        cloudFlags
}

func serveCommand() *cobra.Command {
	var o serveOptions
	o.workers = workers.Config{Resync: time.Minute, Soak: 10 * time.Minute, TrafficStep: time.Minute}
	cmd := &cobra.Command{
		Use: "serve", Short: "Run the service: gRPC, REST and the dashboard on one port, and the workers", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.start(cmd.Context(), cmd.ErrOrStderr()) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.listen, "listen", cli.DefaultAddress, "the `address` to serve on")
	flags.StringVar(&o.databaseURL, "database-url", "", "a Postgres `URL` (default: an embedded Postgres under --data-dir)")
	flags.StringVar(&o.dataDir, "data-dir", "", "the `directory` of the embedded Postgres and the token (default ~/.local/share/windlass)")
	o.cloud.add(flags, &o.workers)
	flags.StringVar(&o.authMode, "auth", "token", "token, or none to let anybody in (on loopback only)")
	flags.StringVar(&o.authConfig, "auth-config", "", "a YAML `file` of tokens, OIDC issuers and roles, in place of the token under --data-dir")
	flags.StringVar(&o.hooksConfig, "hooks-config", "", "a YAML `file` of receivers to notify and gates to pass")
	flags.StringVar(&o.tlsCert, "tls-cert", "", "a PEM `file` of the server's certificate chain")
	flags.StringVar(&o.tlsKey, "tls-key", "", "a PEM `file` of the certificate's key")
	flags.BoolVar(&o.allowPlaintext, "allow-plaintext", false, "serve beyond loopback without TLS, as behind a proxy that has it")
	flags.StringSliceVar(&o.hosts, "allowed-hosts", nil, "more host `names` that a loopback server answers to, as behind a local proxy")
	addWaitFlags(flags, &o.workers)
	o.logs.add(flags, "info")
	return cmd
}

// start finds every mistake in the flags, and a busy port, before anything slow begins.
func (o *serveOptions) start(ctx context.Context, logTo io.Writer) (err error) {
	o.logger, err = o.logs.logger(logTo)
	if err != nil {
		return err
	}
	address, err := resolveListen("listen", o.listen)
	if err != nil {
		return err
	}
	if err := errors.Join(o.checkExposure(address), o.cloud.check(&o.workers), o.checkDatabase(), o.loadTLS(), o.loadAuth(), o.loadHooks()); err != nil {
		return err
	}
	if o.dataDir == "" && (o.databaseURL == "" || o.auth == nil) {
		o.dataDir, err = datadir.Default()
		if err != nil {
			return err
		}
	}
	o.listener, err = listen("listen", address)
	if err != nil {
		return err
	}
	defer func() { _ = o.listener.Close() }() // the server has closed it, unless it never started
	if o.auth == nil {
		withdraw, err := o.useLocalToken()
		if err != nil {
			return err
		}
		defer withdraw()
	}
	return o.run(ctx)
}

func (o *serveOptions) checkExposure(address *net.TCPAddr) error {
	switch {
	case address.IP.IsLoopback():
		return nil
	case o.authMode == "none":
		return fmt.Errorf("--auth none works on loopback only, and --listen is %q", o.listen)
	case o.tlsCert == "" && !o.allowPlaintext:
		return fmt.Errorf("tokens would reach %q unencrypted: give --tls-cert and --tls-key, or --allow-plaintext behind a proxy that has TLS", o.listen)
	default:
		return nil
	}
}

func (o *serveOptions) checkDatabase() error {
	if o.databaseURL == "" {
		return nil
	}
	// The library's message quotes the URL, and cannot always find the password in a broken one.
	if _, err := pgxpool.ParseConfig(o.databaseURL); err != nil {
		return errors.New("--database-url: give postgres://USER:PASSWORD@HOST/DATABASE, with special characters percent-encoded, and options and files that Postgres accepts")
	}
	return nil
}

// loadAuth leaves auth nil where the local token is to be used.
func (o *serveOptions) loadAuth() error {
	switch {
	case o.authMode != "token" && o.authMode != "none":
		return fmt.Errorf("--auth: %q is neither token nor none; OIDC is set up with --auth-config", o.authMode)
	case o.authMode == "none" && o.authConfig != "":
		return errors.New("--auth none would ignore --auth-config: keep one")
	case o.authMode == "none":
		o.auth = auth.None()
	case o.authConfig != "":
		text, err := os.ReadFile(o.authConfig)
		if err == nil {
			o.auth, err = auth.FromConfig(text)
		}
		if err != nil {
			return fmt.Errorf("--auth-config %s: %w", o.authConfig, err)
		}
	}
	return nil
}

func (o *serveOptions) loadHooks() (err error) {
	if o.hooksConfig == "" {
		return nil
	}
	o.hooks, err = hooks.Load(o.hooksConfig)
	if err != nil {
		return fmt.Errorf("--hooks-config %s: %w", o.hooksConfig, err)
	}
	return nil
}

func (o *serveOptions) useLocalToken() (withdraw func(), err error) {
	token, err := datadir.EnsureToken(o.dataDir)
	if err != nil {
		return nil, err
	}
	o.auth = auth.Static(map[string]auth.Caller{token: {Name: "token:admin", Roles: map[string]auth.Role{auth.AllProjects: auth.Admin}}})
	o.logger.Info("callers need the admin token", "file", datadir.TokenPath(o.dataDir))
	withdraw, err = datadir.Announce(addressOf(o.listener), o.dataDir)
	if err != nil {
		o.logger.Warn("clients on this machine will need --data-dir to find the token", "error", err)
		withdraw = func() {}
	}
	return withdraw, nil
}

func tokenCommand() *cobra.Command {
	return &cobra.Command{
		Use: "token [NAME]", Short: "Make a token, and print it with its entry for --auth-config", Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			token := datadir.NewToken()
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s\n\ntokens:\n  - name: %q\n    sha256: %x\n    roles: {\"*\": viewer}\n",
				token, cmp.Or(append(args, "my-token")...), sha256.Sum256([]byte(token)))
			return err
		},
	}
}
