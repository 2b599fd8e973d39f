package testenv

import (
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
)

// These lie below the ports that Linux and macOS hand out by themselves, to listeners and to connections.
const firstPort, portCount = 20000, 12000

// FreeAddress returns a loopback address that is the test's own until it ends, for another program to
// listen on. Holding the UDP port of the same number keeps other tests off it, in any process.
func FreeAddress(t testing.TB) string {
	t.Helper()
	var err error
	for range 100 {
		address := fmt.Sprintf("127.0.0.1:%d", firstPort+rand.N(portCount))
		var claim net.PacketConn
		claim, err = net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = claim.Close() })
		var listener net.Listener
		listener, err = net.Listen("tcp", address)
		if err == nil {
			_ = listener.Close()
			return address
		}
	}
	t.Fatalf("no port is free: %v", err)
	return ""
}
