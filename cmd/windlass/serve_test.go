package main

import (
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/windlass/windlass/store/storetest"
)

func (s shell) startEmulator() string {
	return s.start("emulate --operation-time 50ms --listen " + anyPort).says(`is at (\S+),`)
}

func TestServeIsClosedByDefaultAndKeepsItsState(t *testing.T) {
	t.Parallel()
	s, dir := shell{T: t}, t.TempDir()
	serve := "serve --log-format json --listen " + anyPort + " --data-dir " + dir + " --cloud-endpoint " + s.startEmulator()
	server := s.start(serve)
	address := server.says(`"address":"([^"]+)"`)
	client := s.with("WINDLASS_SERVER", strings.Replace(address, "127.0.0.1", "http://localhost", 1))
	client.piping(clusterYAML(clusterIn("kept", "one"), 1)).ok("apply -f - --wait", "one: done")
	client.fails("get --token wrong", "not valid", "WINDLASS_TOKEN")
	if body := s.fetch("http://" + address + "/v1/projects/-/locations/-/clusters"); !strings.Contains(body, "no token") {
		t.Errorf("with no token: %s", body)
	}
	s.fails(serve, "another server is using")

	server.stop()
	client.fails("get", "cannot reach")
	token, err := os.ReadFile(filepath.Join(dir, "token"))
	if err != nil || strings.Contains(server.said.String(), strings.TrimSpace(string(token))) {
		t.Errorf("the token is missing (%v), or was logged", err)
	}
	client = s.with("WINDLASS_SERVER", s.start(serve).says(`"address":"([^"]+)"`))
	client.with("WINDLASS_TOKEN", string(token)).ok("get pools", "one/web")
}

func TestServeWithTLSAndRoles(t *testing.T) {
	t.Parallel()
	s := shell{T: t}
	lender := httptest.NewTLSServer(nil) // of a certificate for 127.0.0.1
	lender.Close()
	private, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	cert := s.file("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})))
	key := s.file("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
	token, config, _ := strings.Cut(s.ok("token reader"), "\n")

	server := s.with("WINDLASS_DATABASE_URL", storetest.URL(t)).start("serve --listen " + anyPort + " --cloud-endpoint " + s.startEmulator() +
		" --tls-cert " + cert + " --tls-key " + key + " --auth-config " + s.file("auth.yaml", config))
	client := s.with("WINDLASS_SERVER", "https://"+server.says(`address=(\S+)`))
	client.fails("get --token "+token, "certificate")
	client = client.with("WINDLASS_CA_CERT", cert)
	client.fails("get", "no token")
	client.ok("get --token-file "+s.file("token", token+"\n"), "None found")
	client.fails("pause --fleet --token "+token, "token:reader")
}

func TestBadFlagsFailBeforeAnythingStarts(t *testing.T) {
	t.Parallel()
	busy, err := net.Listen("tcp", anyPort)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = busy.Close() }()
	taken, dir := busy.Addr().String(), filepath.Join(t.TempDir(), "data")
	// Should a check let one through, the port is busy on every address.
	everywhere := strings.Replace(taken, "127.0.0.1", "0.0.0.0", 1)
	s := shell{T: t}.with("WINDLASS_DATA_DIR", dir).with("WINDLASS_CLOUD_ENDPOINT", "http://"+taken).with("WINDLASS_LISTEN", taken)
	for line, want := range map[string]string{
		"serve":                        "choose another address with --listen",
		"serve --listen 8080":          "HOST:PORT",
		"serve --listen " + everywhere: "unencrypted",
		"serve --auth none --listen " + everywhere: "loopback only",
		"serve --auth open":                        "--auth",
		"serve --auth-config " + dir:               "--auth-config",
		"serve --tls-key key":                      "go together",
		"serve --soak -1s":                         "at least 0s",
		"serve --resync 0":                         "--resync",
		"serve --log-format xml":                   "--log-format",
		"serve --cloud-endpoint " + taken:          "--cloud-endpoint",
		"serve --impersonate prod":                 "PROJECT=EMAIL",
		"serve --database-url postgres://a:b%c@/d": "--database-url",
		"emulate --listen " + everywhere:           "not on loopback",
		"dev --listen " + everywhere:               "not on loopback",
		"dev":                                      "choose another address",
		"get --token secret --server " + "http://" + strings.Replace(taken, "127.0.0.1", "[::]", 1): "unencrypted",
	} {
		s.fails(line, want)
	}
	if _, err := os.Stat(dir); err == nil {
		t.Error("the data directory was made")
	}
}
