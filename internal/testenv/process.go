package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

const (
	// patience allows for a heavily loaded machine.
	patience     = 3 * time.Minute
	shownLogSize = 4000
)

// Daemon is a program that runs until its test ends.
type Daemon struct {
	name   string
	exited chan struct{}
}

// Background starts a program, and sends it the signal when the test ends. A test that fails shows
// the end of its output.
func Background(t testing.TB, cmd *exec.Cmd, stop syscall.Signal) *Daemon {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = log.Close() }()
	cmd.Stdout = log
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	d := &Daemon{name: filepath.Base(cmd.Path), exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(d.exited)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Signal(stop)
		defer time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
		<-d.exited
		if output, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("%s wrote:\n%s", d.name, output[max(0, len(output)-shownLogSize):])
		}
	})
	return d
}

// Await polls until the condition holds. It fails the test if the program exits first.
func (d *Daemon) Await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for limit := time.After(patience); !holds(); {
		select {
		case <-d.exited:
			t.Fatalf("%s exited before %s", d.name, what)
		case <-limit:
			t.Fatalf("%s: waited %v for %s", d.name, patience, what)
		case <-time.After(50 * time.Millisecond):
		}
	}
}
