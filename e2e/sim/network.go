package sim

import (
	"context"
	"net"
	"sync"
	"syscall"

	"google.golang.org/grpc/test/bufconn"
)

// network is loopback in memory. A goroutine that waits on a real socket would stop virtual time.
type network struct {
	mu        sync.Mutex
	listeners map[string]*bufconn.Listener
}

type listener struct {
	*bufconn.Listener
	address net.Addr
}

func (l listener) Addr() net.Addr { return l.address }

func (n *network) listen() (net.Listener, error) {
	const firstPort, buffer = 1024, 32 << 10
	n.mu.Lock()
	defer n.mu.Unlock()
	l := listener{bufconn.Listen(buffer), &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: firstPort + len(n.listeners)}}
	n.listeners[l.address.String()] = l.Listener
	return l, nil
}

func (n *network) dial(ctx context.Context, _, address string) (net.Conn, error) {
	n.mu.Lock()
	l := n.listeners[address]
	n.mu.Unlock()
	if l == nil {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	}
	return l.DialContext(ctx)
}

func newNetwork() network { return network{listeners: map[string]*bufconn.Listener{}} }
