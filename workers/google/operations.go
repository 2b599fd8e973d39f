package google

import (
	"cmp"
	"context"
	"net/http"
	"time"

	compute "cloud.google.com/go/compute/apiv1"
)

// Await waits for the Compute operation that a call returned, and returns its error. The client's
// own Wait backs off to a minute between polls.
func Await(ctx context.Context, operation *compute.Operation, err error) error {
	for delay := 50 * time.Millisecond; err == nil && !operation.Done(); delay = min(delay*3/2, time.Second) {
		select {
		case <-time.After(delay):
			err = operation.Poll(ctx)
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	if operation == nil {
		return err
	}
	result := operation.Proto()
	for _, cause := range result.GetError().GetErrors() {
		return HTTPFailure(cmp.Or(int(result.GetHttpErrorStatusCode()), http.StatusBadRequest), cause.GetCode(), cause.GetMessage())
	}
	return err
}
