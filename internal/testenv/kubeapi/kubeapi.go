// Package kubeapi runs a real etcd and kube-apiserver for a test, on free loopback ports.
package kubeapi

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/windlass/windlass/internal/testenv"
)

// Server is a control plane with RBAC, and with no scheduler or controllers until Run starts them.
type Server struct {
	// Address is host:port, served over TLS under the authority in the PEM text CA.
	Address string
	CA      []byte
	// Token and the file Kubeconfig belong to an administrator.
	Token      string
	Kubeconfig string
}

const kubeconfig = `apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: admin}}]
clusters: [{name: test, cluster: {server: "https://%s", certificate-authority: %q}}]
users: [{name: admin, user: {token: %q}}]
`

// Start returns a server that is ready, and stops it when the test ends. Flags are added to kube-apiserver's.
func Start(t testing.TB, flags ...string) *Server {
	t.Helper()
	etcd := testenv.Program(t, "etcd")
	apiserver := testenv.Program(t, "kube-apiserver")
	dir := t.TempDir()
	storage := "http://" + testenv.FreeAddress(t)
	testenv.Background(t, exec.Command(etcd, "--data-dir", filepath.Join(dir, "etcd"), "--listen-client-urls", storage,
		"--advertise-client-urls", storage, "--listen-peer-urls", "http://127.0.0.1:0"), syscall.SIGKILL)

	s := &Server{Address: testenv.FreeAddress(t), Token: rand.Text()}
	authority := filepath.Join(dir, "apiserver.crt")
	s.Kubeconfig = write(t, dir, "kubeconfig", fmt.Appendf(nil, kubeconfig, s.Address, authority, s.Token))
	key := write(t, dir, "accounts.key", signingKey(t))
	_, port, _ := net.SplitHostPort(s.Address)
	daemon := testenv.Background(t, exec.Command(apiserver, append([]string{
		"--etcd-servers=" + storage, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port=" + port,
		"--endpoint-reconciler-type=none", "--cert-dir=" + dir, "--service-cluster-ip-range=10.0.0.0/24", "--authorization-mode=RBAC",
		"--token-auth-file=" + write(t, dir, "tokens.csv", []byte(s.Token+",admin,1,system:masters\n")),
		"--service-account-issuer=https://" + s.Address, "--service-account-key-file=" + key, "--service-account-signing-key-file=" + key,
		// The cache needs watch progress requests, which etcd 3.4 lacks.
		"--watch-cache=false",
	}, flags...)...), syscall.SIGKILL)
	daemon.Await(t, "readiness", func() bool {
		s.CA, _ = os.ReadFile(authority) // the server writes it as it starts
		return s.ready()
	})
	return s
}

// Run starts kube-scheduler or kube-controller-manager against the server, until the test ends.
func (s *Server) Run(t testing.TB, program string, flags ...string) *testenv.Daemon {
	t.Helper()
	flags = append([]string{"--kubeconfig=" + s.Kubeconfig, "--leader-elect=false", "--secure-port=0"}, flags...)
	return testenv.Background(t, exec.Command(testenv.Program(t, program), flags...), syscall.SIGKILL)
}

// Kubectl returns a command that runs as the administrator.
func (s *Server) Kubectl(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cache := filepath.Join(filepath.Dir(s.Kubeconfig), "cache")
	return exec.Command(testenv.Program(t, "kubectl"), append([]string{"--kubeconfig", s.Kubeconfig, "--cache-dir", cache}, args...)...)
}

func (s *Server) ready() bool {
	roots := x509.NewCertPool()
	request, err := http.NewRequest(http.MethodGet, "https://"+s.Address+"/readyz", nil)
	if err != nil || !roots.AppendCertsFromPEM(s.CA) {
		return false
	}
	request.Header.Set("Authorization", "Bearer "+s.Token)
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return false
	}
	_ = response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func signingKey(t testing.TB) []byte {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
}

func write(t testing.TB, dir, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
