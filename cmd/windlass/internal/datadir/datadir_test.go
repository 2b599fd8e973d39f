package datadir

import (
	"net/netip"
	"os"
	"path/filepath"
	"testing"
)

func TestTokenIsMadeOnceAndKeptPrivate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	first, err := EnsureToken(dir)
	if err != nil || len(first) < 26 {
		t.Fatalf("got %q, %v", first, err)
	}
	if again, err := EnsureToken(dir); err != nil || again != first {
		t.Errorf("the second start got %q, %v", again, err)
	}
	if info, err := os.Stat(TokenPath(dir)); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("got %v, %v", info, err)
	}
	if err := os.Chmod(TokenPath(dir), 0o644); err != nil {
		t.Fatal(err)
	}
	if _, err := EnsureToken(dir); err == nil {
		t.Error("a token that everybody can read was accepted")
	}
}

func TestOnlyARunningLocalServerIsFound(t *testing.T) {
	t.Setenv("XDG_DATA_HOME", t.TempDir())
	for listen, dir := range map[string]string{"127.0.0.1:1": "/one", "[::]:2": "/two", "192.0.2.1:3": "/three"} {
		withdraw, err := Announce(netip.MustParseAddrPort(listen), dir)
		if err != nil {
			t.Fatal(err)
		}
		defer withdraw()
	}
	killed, _ := notePath(netip.MustParseAddrPort("127.0.0.1:4"))
	if err := os.WriteFile(killed, []byte("/four"), 0o600); err != nil {
		t.Fatal(err)
	}
	for address, want := range map[string]string{
		"127.0.0.1:1": "/one", "127.0.0.2:1": "", "127.0.0.1:2": "/two", "192.0.2.1:2": "", "192.0.2.1:3": "", "127.0.0.1:4": "",
	} {
		if got := Announced(netip.MustParseAddrPort(address)); got != want {
			t.Errorf("%s: got %q, want %q", address, got, want)
		}
	}
}
