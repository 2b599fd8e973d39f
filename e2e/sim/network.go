package sim

import (
	"context"
	"errors"
	"net"
	"sync"
	"syscall"
	"time"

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

func (l listener) Accept() (net.Conn, error) { return steady(l.Listener.Accept()) }

// steadyConn ignores the timeout of a deadline that has been lifted. bufconn's timer can fire late,
// which net/http takes for a caller that has gone.
type steadyConn struct {
	net.Conn
	mu       sync.Mutex
	deadline time.Time
}

func steady(conn net.Conn, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	return &steadyConn{Conn: conn}, nil
}

func (c *steadyConn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

func (c *steadyConn) SetReadDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deadline = t
	return c.Conn.SetReadDeadline(t)
}

func (c *steadyConn) Read(buffer []byte) (int, error) {
	for {
		n, err := c.Conn.Read(buffer)
		if timeout, ok := errors.AsType[net.Error](err); !ok || !timeout.Timeout() || !c.rearm() {
			return n, err
		}
	}
}

func (c *steadyConn) rearm() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return (c.deadline.IsZero() || c.deadline.After(time.Now())) && c.Conn.SetReadDeadline(c.deadline) == nil
}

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
	return steady(l.DialContext(ctx))
}

func newNetwork() network { return network{listeners: map[string]*bufconn.Listener{}} }

// Listen opens a port in the world's network, for a test's own server.
func (w *World) Listen() net.Listener {
	listener, _ := w.network.listen()
	return listener
}
