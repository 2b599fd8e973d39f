package server

import (
	"cmp"
	"context"
	"io"
	"path"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	pb "github.com/windlass/windlass/api/windlass/v1"
)

// localConn is the gateway's connection to the service. It calls the generated handlers with the
// interceptors that the gRPC server gives them, and saves encoding each message twice more.
type localConn struct {
	server  *Server
	methods map[string]grpc.MethodHandler
	streams map[string]grpc.StreamHandler
}

func newLocalConn(s *Server) *localConn {
	conn := &localConn{server: s, methods: map[string]grpc.MethodHandler{}, streams: map[string]grpc.StreamHandler{}}
	for _, method := range slices.Concat(pb.FleetService_ServiceDesc.Methods, pb.MulticloudService_ServiceDesc.Methods) {
		conn.methods[method.MethodName] = method.Handler
	}
	for _, stream := range pb.FleetService_ServiceDesc.Streams {
		conn.streams[stream.StreamName] = stream.Handler
	}
	return conn
}

// hand passes a message on, sharing its parts. Its sender must not use it again.
func hand(from, to any) {
	target := to.(proto.Message).ProtoReflect()
	for field, value := range from.(proto.Message).ProtoReflect().Range {
		target.Set(field, value)
	}
}

// complete makes a request ready for intercept.
func complete(ctx context.Context, request any) error {
	rest := restCallOf(ctx)
	err := cmp.Or(rest.readQuery(request.(proto.Message)), rest.checkName(request.(proto.Message)))
	rest.intercepted = err == nil
	return err
}

func (c *localConn) Invoke(ctx context.Context, method string, request, reply any, _ ...grpc.CallOption) error {
	if err := complete(ctx, request); err != nil {
		return err
	}
	decode := func(into any) error { hand(request, into); return nil }
	response, err := c.methods[path.Base(method)](c.server.service, ctx, decode, c.server.interceptUnary)
	if err == nil {
		hand(response, reply)
	}
	return err
}

// NewStream serves streams of one request and many responses.
func (c *localConn) NewStream(ctx context.Context, _ *grpc.StreamDesc, method string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
	return &localClient{&pipe{conn: c, method: method, ctx: ctx, opened: make(chan struct{}), ended: make(chan struct{}), responses: make(chan any)}}, nil
}

// pipe joins the two ends of a stream. Its handler must call SendHeader once, before it sends.
type pipe struct {
	conn          *localConn
	method        string
	ctx           context.Context
	request       any
	responses     chan any
	opened, ended chan struct{}
	// err is set when ended is closed.
	err error
}

func (p *pipe) Context() context.Context { return p.ctx }

type localClient struct{ *pipe }

func (c *localClient) SendMsg(request any) error {
	if err := complete(c.ctx, request); err != nil {
		return err
	}
	c.request = request
	go func() {
		defer close(c.ended)
		server, info := c.conn.server, &grpc.StreamServerInfo{FullMethod: c.method, IsServerStream: true}
		c.err = server.interceptStream(server.service, &localServer{c.pipe}, info, c.conn.streams[path.Base(c.method)])
	}()
	return nil
}

// Header returns a refusal, so that it is answered like that of any other call.
func (c *localClient) Header() (metadata.MD, error) {
	select {
	case <-c.opened:
		return nil, nil
	case <-c.ended:
		return nil, c.err
	}
}

func (c *localClient) RecvMsg(into any) error {
	select {
	case response := <-c.responses:
		hand(response, into)
		return nil
	case <-c.ended:
		return cmp.Or(c.err, io.EOF)
	}
}

func (*localClient) CloseSend() error     { return nil }
func (*localClient) Trailer() metadata.MD { return nil }

type localServer struct{ *pipe }

func (s *localServer) RecvMsg(into any) error       { hand(s.request, into); return nil }
func (s *localServer) SendHeader(metadata.MD) error { close(s.opened); return nil }
func (*localServer) SetHeader(metadata.MD) error    { return nil }
func (*localServer) SetTrailer(metadata.MD)         {}

func (s *localServer) SendMsg(response any) error {
	select {
	case s.responses <- response:
		return nil
	case <-s.ctx.Done():
		return s.ctx.Err()
	}
}
