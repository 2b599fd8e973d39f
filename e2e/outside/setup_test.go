// Package outside tests the dashboard, the SDKs and the deployment files with the programs that
// their users have: a browser, Node.js, Python, Helm and Kubernetes. It drives the built binary.
package outside

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/windlass/windlass/internal/testenv"
)

const (
	adminToken = "admin-token-of-the-outside-tests"
	// viewerToken sees the project shop alone.
	viewerToken = "viewer-token-of-the-outside-tests"
)

var (
	quickWaits = []string{"--resync=200ms", "--soak=0", "--traffic-step=50ms"}
	quickCloud = []string{"--operation-time=50ms", "--pod-start-time=50ms"}
	authConfig = fmt.Sprintf(`{"tokens": [{"name": "admin", "sha256": "%x", "roles": {"*": "admin"}}, {"name": "viewer", "sha256": "%x", "roles": {"shop": "viewer"}}]}`,
		sha256.Sum256([]byte(adminToken)), sha256.Sum256([]byte(viewerToken)))
)

// system is a Windlass that asks for tokens, and its emulated cloud.
type system struct{ url, cloud string }

func start(t testing.TB, flags ...string) system {
	t.Helper()
	s := system{cloud: listening(t, "/emulator/calls", append([]string{"emulate"}, quickCloud...)...)}
	args := []string{"serve", "--cloud-endpoint", s.cloud, "--data-dir", dataDir(t), "--auth-config", writeFile(t, t.TempDir(), "auth.yaml", authConfig)}
	s.url = listening(t, "/readyz", append(append(args, quickWaits...), flags...)...)
	return s
}

// listening runs a command of windlass on a free port, and returns its URL once the path answers.
func listening(t testing.TB, path string, args ...string) string {
	t.Helper()
	address := testenv.FreeAddress(t)
	daemon := testenv.Background(t, windlass(t, append(args, "--listen", address)...), syscall.SIGTERM)
	daemon.Await(t, "an answer", func() bool { return answers(http.DefaultClient, "http://"+address+path) })
	return "http://" + address
}

func answers(client *http.Client, url string) bool {
	response, err := client.Get(url)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

// windlass returns a command that no WINDLASS_ variable of the caller's can redirect.
func windlass(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(testenv.Windlass(t), args...)
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "WINDLASS_") {
			cmd.Env = append(cmd.Env, variable)
		}
	}
	return cmd
}

// dataDir is one that the account under which root runs Postgres can reach.
func dataDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "windlass-")
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	check(t, os.Chmod(dir, 0o711))
	return dir
}

// call makes a request as the admin, and decodes the answer.
func call(method, url, body string, answer any) error {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+adminToken)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s %s gave %s %s", method, url, response.Status, data)
	}
	if err != nil || answer == nil {
		return err
	}
	return json.Unmarshal(data, answer)
}

// send is a call that must succeed.
func send(t testing.TB, method, url, body string, answer any) {
	t.Helper()
	check(t, call(method, url, body, answer))
}

type operation struct {
	Name            string
	Done            bool
	Error, Metadata any
}

// write makes a write, and waits for its operation to succeed.
func (s system) write(t testing.TB, method, path, body string) {
	t.Helper()
	var started operation
	send(t, method, s.url+"/v1/"+path, body, &started)
	s.finish(t, started)
}

func (s system) finish(t testing.TB, o operation) {
	t.Helper()
	send(t, http.MethodPost, s.url+"/v1/"+o.Name+":wait", `{"timeout": "180s"}`, &o)
	if !o.Done || o.Error != nil {
		t.Fatalf("the operation stands as %+v", o)
	}
}

// program returns a command of an outside program, to be run in a folder with more variables.
func program(t testing.TB, dir string, env []string, name string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(testenv.Program(t, name), args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), env...)
	return cmd
}

// output runs a command that must succeed.
func output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var problems strings.Builder
	cmd.Stderr = &problems
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", cmd, err, out, &problems)
	}
	return string(out)
}

func inRepository(path string) string { return filepath.Join(testenv.Root(), path) }

// nodeModule returns the folder of a package that `npm ci` installs.
func nodeModule(t testing.TB, project, name string) string {
	t.Helper()
	path := filepath.Join(inRepository(project), "node_modules", name)
	if _, err := os.Stat(path); err != nil {
		testenv.Missing(t, "`npm ci` in "+project)
	}
	return path
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

func writeFile(t testing.TB, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
