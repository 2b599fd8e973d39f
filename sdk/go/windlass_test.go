package windlass

import (
	"context"
	"testing"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/windlass/windlass/api/windlass/v1"
)

// Connect opens no connection.
func TestConnect(t *testing.T) {
	for _, c := range []struct {
		server  string
		options []grpc.DialOption
		allowed bool
	}{
		{"http://127.0.0.1:8080", nil, true},
		{"https://elsewhere.invalid", nil, true},
		{"http://elsewhere.invalid", nil, false},
		{"http://elsewhere.invalid", []grpc.DialOption{grpc.WithUserAgent("test"), AllowPlaintext}, true},
		{"localhost:8080", nil, false},
	} {
		client, err := Connect(c.server, "token", c.options...)
		if (err == nil) != c.allowed {
			t.Errorf("%s gave %v", c.server, err)
		}
		if err == nil {
			_ = client.Close()
		}
	}
}

// restarting is a server that is away for one call, and then reports a failure.
type restarting struct {
	pb.FleetServiceClient
	calls int
}

func (r *restarting) WaitOperation(context.Context, *longrunningpb.WaitOperationRequest, ...grpc.CallOption) (*Operation, error) {
	if r.calls++; r.calls == 1 {
		return nil, status.Error(codes.Unavailable, "shutting down")
	}
	return &Operation{Done: true, Result: &longrunningpb.Operation_Error{Error: status.New(codes.Aborted, "rolled back").Proto()}}, nil
}

func TestWaitOutlastsRestart(t *testing.T) {
	client := Client{FleetServiceClient: new(restarting)}
	if operation, err := client.Wait(t.Context(), new(Operation)); !operation.GetDone() || status.Code(err) != codes.Aborted {
		t.Errorf("got %v, %v", operation, err)
	}
}
