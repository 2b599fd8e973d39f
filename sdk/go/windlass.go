// Package windlass connects to a Windlass server over gRPC. The messages are in package api/windlass/v1.
package windlass

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/windlass/windlass/api/windlass/v1"
)

// pollTimeout is short enough for the proxies in between.
const pollTimeout = 25 * time.Second

// Operation is what every write returns.
type Operation = longrunningpb.Operation

// AllowPlaintext lets Connect send a token over http:// to another machine.
var AllowPlaintext grpc.DialOption = allowPlaintext{}

type allowPlaintext struct{ grpc.EmptyDialOption }

// ErrPlaintext is Connect's refusal to do so unasked.
var ErrPlaintext = errors.New("the token would travel unencrypted: use https://, or AllowPlaintext")

// Client has every method of the API.
type Client struct {
	pb.FleetServiceClient
	pb.MulticloudServiceClient
	conn *grpc.ClientConn
}

// Connect returns a client of the server at an http:// or https:// URL. The token may be empty.
// Options override the defaults, as for a private certificate authority.
func Connect(server, token string, options ...grpc.DialOption) (*Client, error) {
	u, err := url.Parse(server)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("give the server as a URL, such as https://windlass.example.com")
	}
	security := credentials.NewTLS(nil)
	port := "443"
	if u.Scheme == "http" {
		security = insecure.NewCredentials()
		port = "80"
	}
	defaults := []grpc.DialOption{grpc.WithTransportCredentials(security)}
	token = strings.TrimSpace(token)
	if token != "" {
		local := u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
		if u.Scheme == "http" && !local && !slices.Contains(options, AllowPlaintext) {
			return nil, ErrPlaintext
		}
		defaults = append(defaults, grpc.WithPerRPCCredentials(bearer(token)))
	}
	conn, err := grpc.NewClient(net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port)), append(defaults, options...)...)
	if err != nil {
		return nil, err
	}
	return &Client{pb.NewFleetServiceClient(conn), pb.NewMulticloudServiceClient(conn), conn}, nil
}

// Close ends the connection.
func (c *Client) Close() error { return c.conn.Close() }

// Wait returns the operation once it is done, with its error if it failed. It outlasts a restart of
// the server. The context ends the wait, and not the work.
func (c *Client) Wait(ctx context.Context, operation *Operation) (*Operation, error) {
	return c.Follow(ctx, operation, pollTimeout, func(*Operation) error { return nil })
}

// Follow is Wait, and shows the open operation to look at each interval. An error from look ends the wait.
func (c *Client) Follow(ctx context.Context, operation *Operation, interval time.Duration, look func(*Operation) error) (*Operation, error) {
	request := &longrunningpb.WaitOperationRequest{Name: operation.GetName(), Timeout: durationpb.New(interval)}
	for !operation.GetDone() {
		latest, err := c.WaitOperation(ctx, request)
		if status.Code(err) == codes.Unavailable {
			select {
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
			continue
		}
		if err != nil {
			return operation, err
		}
		operation = latest
		if operation.GetDone() {
			break
		}
		if err := look(operation); err != nil {
			return operation, err
		}
	}
	return operation, status.ErrorProto(operation.GetError())
}

// Metadata says what an operation is about, what it waits for and, after a preview, what it would do.
// It is empty if the operation has none.
func Metadata(operation *Operation) *pb.OperationMetadata {
	metadata := &pb.OperationMetadata{}
	if operation.GetMetadata().UnmarshalTo(metadata) != nil {
		return &pb.OperationMetadata{}
	}
	return metadata
}

// Reason returns the stable name of the server's refusal, such as STALE_ETAG, or "" for another error.
func Reason(err error) string {
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			return info.GetReason()
		}
	}
	return ""
}

type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

// RequireTransportSecurity is false as Connect has made that decision.
func (bearer) RequireTransportSecurity() bool { return false }
