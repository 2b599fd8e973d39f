package embedded

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	ep "github.com/fergusstrange/embedded-postgres/v2"
	"github.com/jackc/pgx/v5"

	"github.com/windlass/windlass/internal/testenv"
)

const childDirVariable = "EMBEDDED_TEST_DIR"

var offline = Options{Throwaway: true, download: func(context.Context, ep.PostgresVersion) (*ep.Installation, error) {
	return nil, errors.New("offline")
}}

// TestMain doubles as a server to kill: it prints its URL, and runs until its input ends.
func TestMain(m *testing.M) {
	dir := os.Getenv(childDirVariable)
	if dir == "" {
		os.Exit(m.Run())
	}
	p, err := Start(context.Background(), dir, offline)
	if err == nil {
		fmt.Println(p.URL("postgres"))
		_, err = io.Copy(io.Discard, os.Stdin)
		err = errors.Join(err, p.Close())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// newDir returns a folder that, on Linux, only its owner can enter.
func newDir(t *testing.T) string {
	t.Helper()
	t.Parallel()
	if len(installed()) == 0 {
		testenv.Missing(t, "an installed PostgreSQL")
	}
	dir := t.TempDir()
	if err := os.Chmod(dir, dirMode); err != nil {
		t.Fatal(err)
	}
	return dir
}

func start(t *testing.T, dir string) *Postgres {
	t.Helper()
	p, err := Start(t.Context(), dir, offline)
	must(t, err)
	t.Cleanup(func() { must(t, p.Close()) })
	return p
}

type child struct {
	*exec.Cmd
	out *bufio.Reader
	in  io.Closer
}

func startChild(t *testing.T, program, dir string, as *syscall.Credential) child {
	t.Helper()
	cmd := exec.Command(program)
	cmd.Dir, cmd.Env, cmd.Stderr = "/", append(os.Environ(), childDirVariable+"="+dir), os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: as}
	in, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _, _ = in.Close(), cmd.Wait() })
	return child{cmd, bufio.NewReader(out), in}
}

func (c child) url(t *testing.T) string {
	t.Helper()
	line, err := c.out.ReadString('\n')
	must(t, err)
	return strings.TrimSpace(line)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(url, sql string) error {
	conn, err := pgx.Connect(context.Background(), url)
	if err != nil {
		return err
	}
	_, err = conn.Exec(context.Background(), sql)
	return errors.Join(err, conn.Close(context.Background()))
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never saw %s", what)
		}
	}
}

func postmaster(t *testing.T, dir string) int {
	t.Helper()
	pid, err := strconv.Atoi((&Postgres{home: filepath.Join(dir, "postgres")}).pidFileLine(pidLine))
	must(t, err)
	return pid
}

const (
	write = "CREATE TABLE kept AS SELECT 1 AS id"
	read  = "SELECT 1/count(*) FROM kept"
)

func TestOddPathUnderPrivateParent(t *testing.T) {
	parent := newDir(t)
	dir := filepath.Join(parent, `a b,c'd"e$f%20&+é`, strings.Repeat("long", 40))
	p := start(t, dir)
	must(t, run(p.URL("postgres"), write))
	must(t, run(p.URL("postgres"), "SELECT 1/(current_setting('listen_addresses') = '')::int"))

	if _, err := Start(t.Context(), dir, offline); err == nil || !strings.Contains(err.Error(), "another server is using") {
		t.Errorf("second server: %v", err)
	}
	must(t, run(p.URL("postgres"), read))
	for path, want := range map[string]os.FileMode{parent: dirMode, dir: dirMode, p.home: 0o700} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: %v, %v; want mode %v", path, info.Mode(), err, want)
		}
	}

	// With nothing else in the way, a space is dialled as it is.
	must(t, p.Close())
	short, err := os.MkdirTemp("/tmp", "a b+")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(short)) })
	if os.Rename(dir, filepath.Join(short, "d")) == nil && runtime.GOOS == "linux" {
		must(t, run(start(t, filepath.Join(short, "d")).URL("postgres"), read))
	}
}

func TestStartsStraightAfterKills(t *testing.T) {
	dir := newDir(t)
	server := startChild(t, os.Args[0], dir, nil)
	eventually(t, "initdb at work", func() bool {
		_, err := os.Stat(filepath.Join(dir, "postgres", "data.new", "global", "pg_control"))
		_, done := os.Stat(filepath.Join(dir, "postgres", "data"))
		return err == nil || done == nil
	})
	must(t, server.Process.Kill())

	server = startChild(t, os.Args[0], dir, nil)
	must(t, run(server.url(t), write))
	must(t, server.Process.Kill())

	server = startChild(t, os.Args[0], dir, nil)
	must(t, run(server.url(t), read))
	// Stopped first, so that it cannot restart the Postgres that is killed.
	must(t, server.Process.Signal(syscall.SIGSTOP))
	must(t, syscall.Kill(postmaster(t, dir), syscall.SIGKILL))
	must(t, server.Process.Kill())

	p := start(t, dir)
	must(t, run(p.URL("postgres"), read))
	killed := postmaster(t, dir)
	must(t, syscall.Kill(killed, syscall.SIGKILL))
	eventually(t, "a restart", func() bool { return run(p.URL("postgres"), read) == nil && postmaster(t, dir) != killed })
}

func TestStopsAPostgresThatOutlivedItsParent(t *testing.T) {
	dir := newDir(t)
	orphan, err := (&Postgres{options: offline, home: filepath.Join(dir, "postgres")}).startUnclaimed(t, dir)
	must(t, err)
	must(t, run(start(t, dir).URL("postgres"), "SELECT 1"))
	if <-orphan.done; orphan.err != nil {
		t.Errorf("the orphan did not shut down cleanly: %v", orphan.err)
	}
}

func (p *Postgres) startUnclaimed(t *testing.T, dir string) (*process, error) {
	server, err := p.start(t.Context(), dir)
	return server, errors.Join(err, p.release())
}

func TestOrdinaryUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("the other tests already run as an ordinary user")
	}
	newDir(t)
	user, err := nobody()
	must(t, err)
	dir, err := os.MkdirTemp("/tmp", "windlass-")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	must(t, os.Chown(dir, int(user.uid), int(user.gid)))
	// The test binary lies where only root can reach it. A copy by cp leaves no open file for
	// another test's fork to inherit, which would make the program "busy".
	program := filepath.Join(dir, "server")
	must(t, exec.Command("cp", os.Args[0], program).Run())
	must(t, os.Chmod(program, 0o755))

	server := startChild(t, program, filepath.Join(dir, "data dir"), &syscall.Credential{Uid: user.uid, Gid: user.gid})
	must(t, run(server.url(t), write))
	must(t, server.in.Close())
	must(t, server.Wait())
}

func TestDataOfAnotherMajorVersion(t *testing.T) {
	dir := newDir(t)
	marker := filepath.Join(dir, "postgres", "data", "PG_VERSION")
	must(t, os.MkdirAll(filepath.Dir(marker), 0o700))
	must(t, os.WriteFile(marker, []byte("99\n"), 0o600))
	_, err := Start(t.Context(), dir, offline)
	if err == nil || !strings.Contains(err.Error(), "made by PostgreSQL 99: install that version") {
		t.Errorf("got %v", err)
	}
	if entries, err := os.ReadDir(filepath.Dir(marker)); err != nil || len(entries) != 1 {
		t.Errorf("the data was touched: %v, %v", entries, err)
	}
}

func TestFallsBackOnADownload(t *testing.T) {
	if len(installed()) == 0 {
		testenv.Missing(t, "an installed PostgreSQL")
	}
	bin, dirs, released := installed()[0], installDirs, false
	t.Setenv("PATH", "")
	installDirs = nil
	defer func() { installDirs = dirs }()

	if _, err := Start(t.Context(), t.TempDir(), offline); err == nil || !strings.Contains(err.Error(), "install PostgreSQL") {
		t.Errorf("with no Postgres and no network: %v", err)
	}
	p, err := Start(t.Context(), t.TempDir(), Options{Throwaway: true, download: func(context.Context, ep.PostgresVersion) (*ep.Installation, error) {
		return &ep.Installation{Dir: filepath.Dir(bin), Release: func() error { released = true; return nil }}, nil
	}})
	must(t, err)
	must(t, errors.Join(run(p.URL("postgres"), "SELECT 1"), p.Close()))
	if !released {
		t.Error("the download's lease was kept")
	}
}
