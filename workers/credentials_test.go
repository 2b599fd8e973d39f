package workers_test

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/jackc/pgx/v5"

	"github.com/windlass/windlass/e2e/sim"
	"github.com/windlass/windlass/store/storetest"
	"github.com/windlass/windlass/workers"
	"github.com/windlass/windlass/workers/google"
	"github.com/windlass/windlass/workers/kube"
)

// These tests take the path of production: default endpoints, TLS and tokens. The credentials are
// made up, and each Dial leads only to stand-ins in this process.

const (
	mark = "s3cr3t"
	// secret's length puts mark at each of base64's three offsets.
	secret   = mark + "-" + mark + "-" + mark + "-"
	ownToken = secret + "own"
	dnsName  = "gke-0123.us-central1.gke.goog"
)

func TestMain(m *testing.M) {
	for _, proxy := range []string{"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"} {
		_ = os.Unsetenv(proxy)
	}
	storetest.Main(m)
}

var public = certify("container.googleapis.com", "compute.googleapis.com", "iamcredentials.googleapis.com", dnsName)

// certify makes a certificate that is its own authority, for the names and 127.0.0.1.
func certify(names ...string) tls.Certificate {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{
		DNSNames: names, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
		NotBefore: time.Unix(0, 0), NotAfter: time.Now().AddDate(1, 0, 0),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		panic(err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}

func pemOf(certificate tls.Certificate) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]})
}

// trustPublic makes public one of the system's roots, which are read once in a process.
func trustPublic(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux takes its roots from SSL_CERT_FILE")
	}
	file := filepath.Join(t.TempDir(), "roots.pem")
	t.Setenv("SSL_CERT_FILE", file)
	if err := os.WriteFile(file, pemOf(public), 0o600); err != nil {
		t.Fatal(err)
	}
}

type madeUpToken struct{}

func (madeUpToken) Token(context.Context) (*auth.Token, error) {
	return &auth.Token{Value: ownToken, Expiry: time.Now().Add(time.Hour)}, nil
}

func madeUpCredentials() *auth.Credentials {
	return auth.NewCredentials(&auth.CredentialsOptions{TokenProvider: madeUpToken{}})
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// frontEnd stands for Google's: it ends TLS, gives out tokens, and puts credentials into each cluster.
func frontEnd(w *sim.World) string {
	masterAuth := regexp.MustCompile(`"masterAuth":\s*\{`)
	server := &http.Server{TLSConfig: &tls.Config{Certificates: []tls.Certificate{public}}, Handler: http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if account, minting := strings.CutSuffix(path.Base(r.URL.Path), ":generateAccessToken"); minting {
			_, _ = fmt.Fprintf(out, `{"accessToken": %q, "expireTime": %q}`, secret+account, time.Now().Add(time.Hour).Format(time.RFC3339))
			return
		}
		answer := httptest.NewRecorder()
		w.Cloud.ServeHTTP(answer, r)
		out.WriteHeader(answer.Code)
		_, _ = out.Write(masterAuth.ReplaceAll(answer.Body.Bytes(), []byte(`$0"password": "`+secret+`", "clientKey": "`+secret+`",`)))
	})}
	listener := w.Listen()
	go func() { _ = server.ServeTLS(listener, "", "") }()
	w.T.Cleanup(func() { _ = server.Close() })
	return listener.Addr().String()
}

func TestTokensReachGoogleAndClustersAndNothingElse(t *testing.T) {
	trustPublic(t)
	var mu sync.Mutex
	var front string
	tokens := map[string]bool{}
	sim.Run(t, sim.Options{Workers: func(w *sim.World, config *workers.Config) {
		if front == "" {
			front = frontEnd(w)
		}
		inMemory := config.Dial
		config.CloudEndpoint, config.Credentials, config.Impersonate = "", madeUpCredentials(), map[string]string{"bank": "ops@bank.example"}
		config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			if strings.HasSuffix(address, ".googleapis.com:443") {
				address = front
			}
			return inMemory(ctx, network, address)
		}
		config.Intercept = func(next http.RoundTripper) http.RoundTripper {
			return roundTripFunc(func(r *http.Request) (*http.Response, error) {
				project := regexp.MustCompile(`/projects/(\w+)`).FindString(r.URL.Path)
				mu.Lock()
				tokens[r.URL.Scheme+"://"+r.URL.Hostname()+project+" "+strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "+secret)] = true
				mu.Unlock()
				return next.RoundTrip(r)
			})
		}
	}}, func(w *sim.World) {
		for _, project := range []string{"shop", "bank"} {
			name := "projects/" + project + "/locations/us-central1-a/clusters/blue"
			w.Await(w.Create(name, `{"deletionProtection": false, "nodePools": {"web": {}}}`))
			w.Await(w.Do(name+"/nodePools/web", "rotate", `{}`))
			replacement := w.Do(name, "replace", `{}`)
			w.Until("the replacement", func() bool {
				time.Sleep(time.Second)
				wantNoSecret(w, name, replacement.GetName(), name+"/events", path.Dir(name)+":discover")
				return !w.Cluster(name).GetReconciling()
			})
		}
	})
	for _, use := range []string{
		"container.googleapis.com/projects/shop own", "compute.googleapis.com/projects/shop own", "127.0.0.1 own", "iamcredentials.googleapis.com own",
		"container.googleapis.com/projects/bank ops@bank.example", "compute.googleapis.com/projects/bank ops@bank.example", "127.0.0.1 ops@bank.example",
	} {
		if !tokens["https://"+use] {
			t.Errorf("no call went to %s", use)
		}
		delete(tokens, "https://"+use)
	}
	if len(tokens) > 0 {
		t.Errorf("other calls went to %v", tokens)
	}
}

// wantNoSecret searches the log, every table, and the answers to some reads.
func wantNoSecret(w *sim.World, reads ...string) {
	places := map[string]string{"the log": w.Log()}
	for _, read := range reads {
		status, answer := w.Call(http.MethodGet, read, "")
		if places[read] = answer; status != http.StatusOK {
			w.T.Fatalf("%s: %d %s", read, status, answer)
		}
	}
	conn, err := pgx.Connect(w.T.Context(), w.DatabaseURL)
	if err != nil {
		w.T.Fatal(err)
	}
	defer func() { _ = conn.Close(w.T.Context()) }()
	var database string
	if _, err = conn.Exec(w.T.Context(), `SET xmlbinary = hex`); err == nil {
		err = conn.QueryRow(w.T.Context(), `SELECT schema_to_xml('public', false, false, '')::text`).Scan(&database)
	}
	if places["the database"] = database; err != nil || !strings.Contains(database, "clusters/blue") {
		w.T.Fatalf("the database reads as %d bytes: %v", len(database), err)
	}
	for place, text := range places {
		for _, form := range []string{mark, strings.ToUpper(hex.EncodeToString([]byte(mark))), base64.StdEncoding.EncodeToString([]byte(mark))} {
			if strings.Contains(text, form) {
				w.T.Fatalf("a secret is in %s", place)
			}
		}
	}
}

func TestAnAddressNeedsTheClustersAuthorityAndANameAPublicOne(t *testing.T) {
	trustPublic(t)
	own, foreign := certify(), certify(dnsName)
	for _, test := range []struct {
		name         string
		dns, trusted bool
		shown        tls.Certificate
	}{
		{"an address, signed by the cluster", false, true, own},
		{"an address, signed publicly", false, false, public},
		{"a name, signed publicly", true, true, public},
		{"a name, signed by a stranger", true, false, foreign},
	} {
		t.Run(test.name, func(t *testing.T) {
			var heard bytes.Buffer
			var mu sync.Mutex
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
				mu.Lock()
				defer mu.Unlock()
				fmt.Fprintln(&heard, r.Host, r.Header.Get("Authorization"))
				out.WriteHeader(http.StatusForbidden)
			}))
			server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{test.shown}}, log.New(io.Discard, "", 0)
			server.StartTLS()
			defer server.Close()
			host := server.Listener.Addr().String()
			connection, connectErr := google.Connect(google.Config{Credentials: madeUpCredentials(), Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
				return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
			}})
			access, accessErr := connection.Project("shop")
			client, err := kube.Connect(access, &containerpb.Cluster{
				Endpoint: host, MasterAuth: &containerpb.MasterAuth{ClusterCaCertificate: base64.StdEncoding.EncodeToString(pemOf(own))},
				ControlPlaneEndpointsConfig: &containerpb.ControlPlaneEndpointsConfig{
					DnsEndpointConfig: &containerpb.ControlPlaneEndpointsConfig_DNSEndpointConfig{Endpoint: dnsName, AllowExternalTraffic: &test.dns},
				},
			})
			if err := errors.Join(connectErr, accessErr, err); err != nil {
				t.Fatal(err)
			}
			defer client.Close()
			_, err = client.Volumes(t.Context())
			if test.dns {
				host = dnsName
			}
			mu.Lock()
			defer mu.Unlock()
			if got := heard.String(); test.trusted && !strings.HasPrefix(got, host+" Bearer "+ownToken) || !test.trusted && got != "" {
				t.Errorf("the server heard %q, and the client says: %v", got, err)
			}
		})
	}
}
