package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/cmd/windlass/internal/datadir"
	windlass "github.com/windlass/windlass/sdk/go"
)

const (
	// DefaultAddress is where the server listens, and the client looks, unless told otherwise.
	DefaultAddress = "127.0.0.1:8080"
	maxReplySize   = 256 << 20
	callTimeout    = 2 * time.Minute
	// retryFor is how long a call is tried again while the server restarts or limits our rate.
	retryFor = time.Minute
)

type connection struct {
	server, token, tokenFile, dataDir, caCert string
	allowPlaintext                            bool

	// flags are those of the command that runs, for errors to name.
	flags *pflag.FlagSet

	conn *grpc.ClientConn
	api  pb.FleetServiceClient
	// reached is set by the first answer. Before it, a failure to connect is reported at once.
	reached atomic.Bool
}

func (c *connection) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.server, "server", "http://"+DefaultAddress, "the server's `URL`")
	flags.StringVar(&c.token, "token", "", "a bearer token; WINDLASS_TOKEN keeps it out of the process list")
	flags.StringVar(&c.tokenFile, "token-file", "", "a `file` that holds the bearer token")
	flags.StringVar(&c.dataDir, "data-dir", "", "a local server's data `directory`, to use its token")
	flags.StringVar(&c.caCert, "ca-cert", "", "a PEM `file` of authorities to trust in place of the system's")
	flags.BoolVar(&c.allowPlaintext, "allow-plaintext", false, "send the token over http:// to another machine")
}

// endpoint is a parsed --server.
type endpoint struct {
	address string // host and port
	tls     bool
	local   netip.AddrPort // valid for a loopback server
}

func parseServer(server string) (endpoint, error) {
	text := server
	if !strings.Contains(text, "://") {
		text = "//" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.User != nil || strings.Trim(u.Path, "/") != "" ||
		u.Scheme != "" && u.Scheme != "http" && u.Scheme != "https" {
		return endpoint{}, errors.New("--server: give a URL with no path, such as https://windlass.example.com or http://" + DefaultAddress)
	}
	host := u.Hostname()
	if strings.EqualFold(host, "localhost") || host == "0.0.0.0" {
		host = "127.0.0.1"
	}
	ip, _ := netip.ParseAddr(host) // a name gives the zero address
	e := endpoint{tls: u.Scheme == "https" || u.Scheme == "" && !ip.IsLoopback()}
	port := cmp.Or(u.Port(), map[bool]string{true: "443", false: "80"}[e.tls])
	e.address = net.JoinHostPort(u.Hostname(), port)
	if ip.IsLoopback() {
		e.local, err = netip.ParseAddrPort(net.JoinHostPort(host, port))
		if err != nil {
			return endpoint{}, fmt.Errorf("--server: %w", err)
		}
	}
	return e, nil
}

func (c *connection) connect() error {
	e, err := parseServer(c.server)
	if err != nil {
		return err
	}
	transport, err := c.transport(e)
	if err != nil {
		return err
	}
	token, isLocal, err := c.findToken(e)
	if err != nil {
		return err
	}
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		grpc.WithUnaryInterceptor(c.retry),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReplySize)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 200 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 3 * time.Second},
			MinConnectTimeout: 20 * time.Second,
		}),
	}
	if token != "" {
		options = append(options, grpc.WithPerRPCCredentials(bearer(token)))
	}
	if isLocal {
		// The token goes to the very address that was checked, whatever "localhost" resolves to.
		options = append(options, grpc.WithAuthority(e.address))
		e.address = e.local.String()
	}
	c.conn, err = grpc.NewClient("passthrough:///"+e.address, options...)
	if err != nil {
		return fmt.Errorf("--server: %w", err)
	}
	c.api = pb.NewFleetServiceClient(c.conn)
	return nil
}

func (c *connection) disconnect() {
	if c.conn != nil {
		_ = c.conn.Close() // nothing is in flight
	}
}

func (c *connection) transport(e endpoint) (credentials.TransportCredentials, error) {
	if !e.tls {
		return insecure.NewCredentials(), nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.caCert != "" {
		pem, err := os.ReadFile(c.caCert)
		if err != nil {
			return nil, fmt.Errorf("--ca-cert: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--ca-cert: %s holds no PEM certificate", c.caCert)
		}
	}
	return credentials.NewTLS(config), nil
}

// findToken returns the token that was given, or else that of a server on this machine.
func (c *connection) findToken(e endpoint) (token string, isLocal bool, err error) {
	token = strings.TrimSpace(c.token)
	switch {
	case token != "" && c.tokenFile != "":
		return "", false, errors.New("both --token and --token-file are set, perhaps in the environment: keep one")
	case c.tokenFile != "":
		token, err = datadir.ReadToken(c.tokenFile)
		if err != nil {
			return "", false, fmt.Errorf("--token-file: %w", err)
		}
	case token == "" && e.local.IsValid():
		dir := cmp.Or(datadir.Announced(e.local), c.dataDir)
		if dir == "" {
			return "", false, nil
		}
		// A server that needs no token has made none.
		token, err = datadir.ReadToken(datadir.TokenPath(dir))
		if errors.Is(err, os.ErrNotExist) {
			err = nil
		}
		return token, true, err
	}
	if token != "" && !e.tls && !e.local.IsValid() && !c.allowPlaintext {
		return "", false, fmt.Errorf("the token would travel to %s unencrypted: use https://, or --allow-plaintext", e.address)
	}
	return token, false, nil
}

type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

// RequireTransportSecurity is false as findToken has made that decision.
func (bearer) RequireTransportSecurity() bool { return false }

// retry is safe for writes too, since each carries a request ID.
func (c *connection) retry(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	deadline := time.Now().Add(retryFor)
	for delay := 50 * time.Millisecond; ; delay = min(2*delay, 2*time.Second) {
		call, cancel := context.WithTimeout(ctx, callTimeout)
		err := invoke(call, method, request, reply, conn, options...)
		cancel()
		if status.Code(err) != codes.Unavailable {
			c.reached.Store(true)
		}
		if !c.reached.Load() || !isTransient(err) || time.Now().After(deadline) || sleep(ctx, delay+rand.N(delay)) != nil {
			return c.blameFlag(method, c.explain(ctx, err))
		}
	}
}

// isTransient leaves out the cloud's errors, which the server has retried already.
func isTransient(err error) bool {
	reason := windlass.Reason(err)
	return reason == "RATE_LIMITED" || status.Code(err) == codes.Unavailable && reason != "CLOUD_ERROR"
}

// callError is a gRPC status that reads as a sentence.
type callError struct {
	status *status.Status
	text   string
}

func (e *callError) Error() string              { return e.text }
func (e *callError) GRPCStatus() *status.Status { return e.status }

func (c *connection) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	s := status.Convert(err)
	text := withFlags(s.Message())
	switch {
	case s.Code() == codes.Unauthenticated:
		text += "\nset WINDLASS_TOKEN or --token-file; on the server's machine, --data-dir finds its token"
	case s.Code() == codes.Unavailable && windlass.Reason(err) == "":
		text = fmt.Sprintf("cannot reach %s: %s\nstart a server with `windlass serve` or `windlass dev`, or set --server", c.server, text)
	}
	return &callError{s, text}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
