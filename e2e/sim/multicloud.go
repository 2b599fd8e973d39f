package sim

import (
	"context"
	"net"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// DialCloud is CallCloud for the APIs that speak gRPC.
func (w *World) DialCloud() *grpc.ClientConn {
	w.T.Helper()
	connection, err := grpc.NewClient("passthrough:///"+strings.TrimPrefix(w.CloudURL, "http://"), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			return w.network.dial(ctx, "tcp", address)
		}))
	w.check(err)
	w.T.Cleanup(func() { _ = connection.Close() })
	return connection
}
