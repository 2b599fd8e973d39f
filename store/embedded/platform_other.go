//go:build !linux

package embedded

import (
	"os"
	"path/filepath"
	"syscall"
)

// dirMode lets root's Postgres, which runs as another user, pass through to its own folder.
const dirMode = 0o711

// childAttributes keeps a terminal's Ctrl-C from Postgres, which must outlast its clients. If we
// are killed, Postgres runs on until the next start stops it.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true}
}

// childPath names a file of the home folder for Postgres.
func (p *Postgres) childPath(name string) string { return filepath.Join(p.home, name) }

// shortAlias returns a short name for a folder, good until it is released.
func shortAlias(dir string) (string, func() error, error) {
	private, err := os.MkdirTemp("/tmp", "windlass-")
	if err != nil {
		return "", nil, err
	}
	alias := filepath.Join(private, "db")
	return alias, func() error { return os.RemoveAll(private) }, os.Symlink(dir, alias)
}
