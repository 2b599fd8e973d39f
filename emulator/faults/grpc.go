package faults

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/windlass/windlass/emulator/rest"
)

// Multicloud is the service of GKE on AWS and Azure.
const Multicloud = "multicloud"

// ServeGRPC is Serve for a gRPC call. A rule's HTTP status becomes the code that goes with it.
func (g *Gate) ServeGRPC(ctx context.Context, call Call, handle func() (any, error)) (any, error) {
	call.Time = time.Now()
	f := g.admit(call)
	if !f.travel(ctx) {
		return nil, ctx.Err()
	}
	defer time.Sleep(f.delay / 2)
	if !f.refused {
		if call.Write && g.observe != nil {
			g.observe(call)
		}
		if answer, err := handle(); !f.lost {
			return answer, err
		}
	}
	httpStatus := cmp.Or(f.failure.Status, http.StatusServiceUnavailable)
	code := codes.Unknown
	_ = code.UnmarshalJSON([]byte(strconv.Quote(rest.Errorf(httpStatus, "").Status))) // a status with no usual code stays unknown
	return nil, status.Error(code, cmp.Or(f.failure.Message, usualMessages[httpStatus], http.StatusText(httpStatus)))
}
