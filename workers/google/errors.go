package google

import (
	"cmp"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"

	"google.golang.org/api/googleapi"
	codepb "google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/windlass/windlass/workers/plan/pass"
)

var codesByHTTPStatus = map[int]codes.Code{
	http.StatusBadRequest:          codes.InvalidArgument,
	http.StatusUnauthorized:        codes.Unauthenticated,
	http.StatusForbidden:           codes.PermissionDenied,
	http.StatusNotFound:            codes.NotFound,
	http.StatusConflict:            codes.AlreadyExists,
	http.StatusPreconditionFailed:  codes.Aborted,
	http.StatusUnprocessableEntity: codes.InvalidArgument,
	http.StatusTooManyRequests:     codes.ResourceExhausted,
	http.StatusNotImplemented:      codes.Unimplemented,
}

// HTTPFailure classifies an error that is known by its HTTP status.
func HTTPFailure(httpStatus int, reason, message string) *pass.Failure {
	return pass.Classify(cmp.Or(codesByHTTPStatus[httpStatus], codes.Unavailable), reason, message)
}

// Failure classifies an error of Google's clients or Kubernetes'. It returns nil for nil.
func Failure(err error) *pass.Failure {
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*pass.Failure](err); ok {
		return failure
	}
	if answer, ok := errors.AsType[*googleapi.Error](err); ok {
		return restFailure(answer)
	}
	if answer, ok := errors.AsType[*apierrors.StatusError](err); ok {
		if apierrors.IsConflict(err) {
			return pass.Classify(codes.Aborted, "", answer.Error())
		}
		return HTTPFailure(int(answer.Status().Code), "", answer.Error())
	}
	if answer, ok := status.FromError(err); ok {
		return pass.Classify(answer.Code(), "", answer.Message())
	}
	return &pass.Failure{Kind: pass.Unavailable, Code: codes.Unavailable, Message: steadyText(err)}
}

func restFailure(answer *googleapi.Error) *pass.Failure {
	// GKE names the gRPC code, which tells a stale etag from a duplicate, both 409. Compute gives reasons.
	var body struct {
		Error struct {
			Status  string
			Details []struct{ Reason string }
		}
	}
	_ = json.Unmarshal([]byte(answer.Body), &body)
	var reasons []string
	for _, item := range answer.Errors {
		reasons = append(reasons, item.Reason)
	}
	for _, detail := range body.Error.Details {
		reasons = append(reasons, detail.Reason)
	}
	reason := strings.Join(reasons, " ")
	message := cmp.Or(answer.Message, http.StatusText(answer.Code))
	if answer.Code == http.StatusNotFound && answer.Message == "" {
		// Without Google's error in the body, this is a proxy or a front end that knows no such path.
		return pass.Classify(codes.Unavailable, "", "something other than the API answered 404 Not Found")
	}
	if code := codepb.Code_value[body.Error.Status]; code != 0 {
		return pass.Classify(codes.Code(code), reason, message)
	}
	return HTTPFailure(answer.Code, reason, message)
}

// steadyText leaves out what differs at each try, such as the local port, which would rewrite the status.
func steadyText(err error) string {
	if network, ok := errors.AsType[*net.OpError](err); ok {
		steady := *network
		steady.Source = nil
		return steady.Error()
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		return "no answer: " + request.Err.Error()
	}
	return err.Error()
}

// IsNotFound reports whether the API itself said that something does not exist.
func IsNotFound(err error) bool { return err != nil && Failure(err).Kind == pass.NotFound }
