// Package datadir keeps the server's admin token, and lets a client on the same machine find it.
//
// A running server leaves a note, named for its address, in its user's default data directory, and
// holds a lock on it. A client trusts a locked note only, so the token is not sent to whatever else
// has taken the port since.
package datadir

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

// Default returns the data directory that is used when none is given.
func Default() (string, error) {
	if dir := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "windlass"), nil
	}
	if runtime.GOOS != "linux" && os.Geteuid() == 0 {
		// There, Postgres's user has to be able to walk to it.
		return "/var/db/windlass", nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("give --data-dir: %w", err)
	}
	return filepath.Join(home, ".local", "share", "windlass"), nil
}

// TokenPath returns where a data directory's token is.
func TokenPath(dir string) string { return filepath.Join(dir, "token") }

// NewToken returns a fresh secret.
func NewToken() string { return "windlass_" + rand.Text() }

// ReadToken returns the token in a file.
func ReadToken(path string) (string, error) {
	text, err := os.ReadFile(path)
	token := strings.TrimSpace(string(text))
	if err == nil && token == "" {
		err = fmt.Errorf("%s is empty: put a token in it, or delete it", path)
	}
	return token, err
}

// EnsureToken returns a data directory's token, which it makes on first use.
func EnsureToken(dir string) (string, error) {
	path := TokenPath(dir)
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = createToken(path)
	} else if err == nil && info.Mode().Perm()&0o007 != 0 {
		err = fmt.Errorf("%s is open to every user: delete it to get a new token, or chmod 600 it", path)
	}
	if err != nil {
		return "", err
	}
	return ReadToken(path)
}

// createToken links a finished file into place, so that racing servers agree and none sees half.
func createToken(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), dirMode()); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".token-")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(draft, NewToken())
	err = errors.Join(err, draft.Sync(), draft.Close())
	if err == nil {
		err = os.Link(draft.Name(), path)
		if errors.Is(err, fs.ErrExist) {
			err = nil
		}
	}
	return errors.Join(err, os.Remove(draft.Name()))
}

func dirMode() os.FileMode {
	if runtime.GOOS != "linux" {
		return 0o711 // see Default
	}
	return 0o700
}

func notePath(address netip.AddrPort) (string, error) {
	dir, err := Default()
	host := address.Addr().Unmap().String()
	if address.Addr().IsUnspecified() {
		host = "any"
	}
	return filepath.Join(dir, "running", fmt.Sprintf("%s_%d", host, address.Port())), err
}

// Announce tells this user's clients that the server at an address takes the token in dir, until
// withdraw is called or the process ends.
func Announce(address netip.AddrPort, dir string) (withdraw func(), err error) {
	path, err := notePath(address)
	if err != nil {
		return nil, err
	}
	dir, err = filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), dirMode()); err != nil {
		return nil, err
	}
	note, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	// A note that cannot be removed does no harm once it is unlocked.
	withdraw = func() {
		_ = os.Remove(path)
		_ = note.Close()
	}
	_, err = note.WriteString(dir)
	err = errors.Join(err, syscall.Flock(int(note.Fd()), syscall.LOCK_EX))
	if err != nil {
		withdraw()
		return nil, err
	}
	return withdraw, nil
}

// Announced returns the data directory of this user's running server at a loopback address, or "".
func Announced(address netip.AddrPort) string {
	if !address.Addr().IsLoopback() {
		return ""
	}
	if dir := readNote(address); dir != "" {
		return dir
	}
	return readNote(netip.AddrPortFrom(netip.IPv4Unspecified(), address.Port()))
}

func readNote(address netip.AddrPort) string {
	path, err := notePath(address)
	if err != nil {
		return ""
	}
	note, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = note.Close() }()
	if !errors.Is(syscall.Flock(int(note.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		return ""
	}
	dir, err := io.ReadAll(note)
	if err != nil {
		return ""
	}
	return string(dir)
}
