package server

import (
	"context"
	"time"

	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	pb "github.com/windlass/windlass/api/windlass/v1"
)

const readyTimeout = 3 * time.Second

// ready reports whether calls can be served now.
func (s *Server) ready(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	return s.closing.Err() == nil && s.config.Store.Ping(ctx) == nil
}

// healthService is gRPC's, with each Check asking the database. Watch and List tell what it last found.
type healthService struct {
	*health.Server
	server *Server
}

func newHealth(s *Server) healthService {
	h := healthService{health.NewServer(), s}
	h.set(healthpb.HealthCheckResponse_SERVING)
	return h
}

func (h healthService) set(state healthpb.HealthCheckResponse_ServingStatus) {
	h.SetServingStatus("", state)
	h.SetServingStatus(pb.FleetService_ServiceDesc.ServiceName, state)
}

func (h healthService) Check(ctx context.Context, request *healthpb.HealthCheckRequest) (*healthpb.HealthCheckResponse, error) {
	if h.server.ready(ctx) {
		h.set(healthpb.HealthCheckResponse_SERVING)
	} else if ctx.Err() == nil {
		h.set(healthpb.HealthCheckResponse_NOT_SERVING)
	}
	return h.Server.Check(ctx, request)
}
