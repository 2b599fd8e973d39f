// Package google is what every call to Google shares: credentials, the endpoint, the lease's guard,
// and the reading of errors.
package google

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/auth/credentials/impersonate"
	"cloud.google.com/go/auth/httptransport"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/api/option"
)

// The second scope makes Kubernetes know the caller by its email address, as RBAC rules name it.
var scopes = []string{"https://www.googleapis.com/auth/cloud-platform", "https://www.googleapis.com/auth/userinfo.email"}

// longestCall bounds the calls that Google's libraries make on their own, such as for a new token.
const longestCall = time.Minute

// Config says how to reach Google.
type Config struct {
	// Endpoint, if set, takes every Google call, and no credentials are looked up.
	Endpoint string
	// Credentials stand in for the default ones.
	Credentials *auth.Credentials
	// Impersonate gives the service account to act as in a project, or in any other under "*".
	Impersonate map[string]string
	// Dial stands in for the network.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Intercept, if set, goes around each client's transport, so that a simulation can fail any call.
	Intercept func(http.RoundTripper) http.RoundTripper
	// Calls counts calls by the labels service, kind and code.
	Calls *prometheus.CounterVec
}

// Connection is the way to Google for all projects.
type Connection struct {
	config    Config
	transport *http.Transport
	regional  regionalConns
}

// Connect checks the configuration and finds credentials. It makes no call to an API.
func Connect(config Config) (*Connection, error) {
	if config.Endpoint != "" {
		config.Endpoint = strings.TrimSuffix(config.Endpoint, "/")
		if parsed, err := url.Parse(config.Endpoint); err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
			return nil, fmt.Errorf("the cloud endpoint %q is not a URL such as http://127.0.0.1:8081", config.Endpoint)
		}
	} else if config.Credentials == nil {
		var err error
		config.Credentials, err = credentials.DetectDefault(&credentials.DetectOptions{Scopes: scopes})
		if err != nil {
			return nil, fmt.Errorf("find Google credentials (run `gcloud auth application-default login`, or set --cloud-endpoint): %w", err)
		}
	}
	if config.Dial == nil {
		config.Dial = (&net.Dialer{Timeout: 5 * time.Second}).DialContext
	}
	c := &Connection{config: config}
	c.transport = c.newTransport(nil)
	return c, nil
}

func (c *Connection) newTransport(tlsConfig *tls.Config) *http.Transport {
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: c.config.Dial, TLSClientConfig: tlsConfig,
		ForceAttemptHTTP2: true, TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: 64, IdleConnTimeout: 90 * time.Second,
		// Without pings, a watch on a dead connection would look like a quiet cluster.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 15 * time.Second},
	}
}

// Close closes the idle HTTP connections, and those of gRPC.
func (c *Connection) Close() {
	c.transport.CloseIdleConnections()
	c.regional.close()
}

// Project is the way to Google for one project.
type Project struct {
	ID          string
	connection  *Connection
	credentials *auth.Credentials
}

// Project returns the access that Windlass has to a project.
func (c *Connection) Project(id string) (*Project, error) {
	p := &Project{ID: id, connection: c, credentials: c.config.Credentials}
	account := cmp.Or(c.config.Impersonate[id], c.config.Impersonate["*"])
	if account == "" || p.credentials == nil {
		return p, nil
	}
	client, err := p.client("iamcredentials", c.transport)
	if err != nil {
		return nil, err
	}
	p.credentials, err = impersonate.NewCredentials(&impersonate.CredentialsOptions{TargetPrincipal: account, Scopes: scopes, Client: client})
	if err != nil {
		return nil, fmt.Errorf("impersonate %s: %w", account, err)
	}
	return p, nil
}

// Options are those of a REST client of one of Google's services.
func (p *Project) Options(service string) ([]option.ClientOption, error) {
	client, err := p.client(service, p.connection.transport)
	options := []option.ClientOption{option.WithHTTPClient(client)}
	if endpoint := p.connection.config.Endpoint; endpoint != "" {
		options = append(options, option.WithEndpoint(endpoint))
	}
	return options, err
}

// KubernetesClient returns a client of one control plane, and the function that closes it.
func (p *Project) KubernetesClient(tlsConfig *tls.Config) (*http.Client, func(), error) {
	transport := p.connection.newTransport(tlsConfig)
	client, err := p.client("kubernetes", transport)
	return client, transport.CloseIdleConnections, err
}

func (p *Project) client(service string, base http.RoundTripper) (*http.Client, error) {
	client := &http.Client{Transport: &transport{service: service, base: base, calls: p.connection.config.Calls}}
	if intercept := p.connection.config.Intercept; intercept != nil {
		client.Transport = intercept(client.Transport)
	}
	if p.credentials != nil {
		var err error
		// NewClient writes to the credentials that it is given, while other clients read them.
		client, err = httptransport.NewClient(&httptransport.Options{Credentials: new(*p.credentials), BaseRoundTripper: client.Transport, DisableTelemetry: true})
		if err != nil {
			return nil, fmt.Errorf("make a client of %s: %w", service, err)
		}
	}
	if service != "kubernetes" { // Its watches have no end.
		client.Timeout = longestCall
	}
	// The token is added to every request, so a redirect would hand it to wherever it points.
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return client, nil
}
