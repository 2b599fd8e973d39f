package main

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/windlass/windlass/cmd/windlass/internal/cli"
	"github.com/windlass/windlass/cmd/windlass/internal/service"
	"github.com/windlass/windlass/store/storetest"
)

const (
	anyPort  = "127.0.0.1:0"
	patience = 3 * time.Minute
)

// TestMain keeps the tests out of the user's own data directory.
func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "windlass-home-")
	if err == nil {
		err = os.Setenv("XDG_DATA_HOME", dir)
	}
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	storetest.Main(m)
}

// output may be read while a command writes it.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// shell runs command lines, split at spaces, in this process.
type shell struct {
	*testing.T
	env   map[string]string
	stdin string
}

func (s shell) with(name, value string) shell {
	env := map[string]string{name: value}
	for k, v := range s.env {
		if k != name {
			env[k] = v
		}
	}
	s.env = env
	return s
}

func (s shell) piping(stdin string) shell {
	s.stdin = stdin
	return s
}

func (s shell) in(t *testing.T) shell {
	s.T = t
	return s
}

func (s shell) exec(ctx context.Context, line string, stdout, stderr io.Writer) int {
	process := cli.Process{In: strings.NewReader(s.stdin), Out: stdout, Err: stderr, Getenv: func(name string) string { return s.env[name] }}
	return cli.Run(ctx, process, strings.Fields(line), service.Commands()...)
}

// exits checks a command's exit code, and that it says all of want. It returns standard output.
func (s shell) exits(code int, line string, want ...string) string {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	var stdout, stderr output
	got := s.exec(ctx, line, &stdout, &stderr)
	said := stdout.String() + stderr.String()
	if got != code {
		s.Fatalf("windlass %s: exit code %d, want %d\n%s", line, got, code, said)
	}
	for _, text := range want {
		if !strings.Contains(said, text) {
			s.Fatalf("windlass %s: did not say %q\n%s", line, text, said)
		}
	}
	return stdout.String()
}

func (s shell) ok(line string, want ...string) string {
	s.Helper()
	return s.exits(0, line, want...)
}

func (s shell) fails(line string, want ...string) {
	s.Helper()
	s.exits(1, line, want...)
}

// background is a command that runs until it is stopped.
type background struct {
	shell
	said output
	done chan struct{}
	stop func()
}

func (s shell) start(line string) *background { return s.startExiting(0, line) }

func (s shell) startExiting(want int, line string) *background {
	ctx, cancel := context.WithCancel(context.Background())
	b, code := &background{shell: s, done: make(chan struct{})}, 0
	go func() {
		defer close(b.done)
		code = s.exec(ctx, line, &b.said, &b.said)
	}()
	b.stop = sync.OnceFunc(func() {
		cancel()
		if <-b.done; code != want {
			s.Errorf("windlass %s: exit code %d\n%s", line, code, b.said.String())
		}
	})
	s.Cleanup(b.stop)
	return b
}

// says waits for output that matches a pattern, and returns the last group.
func (b *background) says(pattern string) string {
	b.Helper()
	expression, deadline := regexp.MustCompile(pattern), time.After(patience)
	for last := false; ; {
		if match := expression.FindStringSubmatch(b.said.String()); match != nil {
			return match[len(match)-1]
		} else if last {
			b.Fatalf("never said %q\n%s", pattern, b.said.String())
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-b.done:
			last = true
		case <-deadline:
			last = true
		}
	}
}

// until runs a command until its output matches a pattern.
func (s shell) until(line, pattern string) {
	s.Helper()
	expression := regexp.MustCompile(pattern)
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		if said := s.ok(line); expression.MatchString(said) {
			return
		} else if time.Now().After(deadline) {
			s.Fatalf("windlass %s: never said %q\n%s", line, pattern, said)
		}
	}
}

func (s shell) file(name, text string) string {
	s.Helper()
	path := filepath.Join(s.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		s.Fatal(err)
	}
	return path
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return value
}

func (s shell) fetch(url string) string {
	s.Helper()
	response, err := http.Get(url)
	if err != nil {
		s.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		s.Fatal(err)
	}
	return string(body)
}

func (s shell) post(url, body string) {
	s.Helper()
	response, err := http.Post(url, "application/json", strings.NewReader(body))
	if err != nil {
		s.Fatal(err)
	}
	if _ = response.Body.Close(); response.StatusCode != http.StatusOK {
		s.Fatalf("POST %s: %s", url, response.Status)
	}
}
