package embedded

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

const dirMode = 0o700

// childAttributes keeps a terminal's Ctrl-C from Postgres, which must outlast its clients, and
// shuts it down if we are killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGINT}
}

// childPath names a file of the home folder for Postgres. Another user gets there through the
// inherited descriptor, and so needs no access to the folders above.
func (p *Postgres) childPath(name string) string {
	if p.user != nil {
		return filepath.Join("/proc/self/fd/3", name)
	}
	return filepath.Join(p.home, name)
}

// shortAlias returns a short name for a folder, good until it is released.
func shortAlias(dir string) (string, func() error, error) {
	f, err := os.Open(dir)
	if err != nil {
		return "", nil, err
	}
	return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), f.Fd()), f.Close, nil
}
