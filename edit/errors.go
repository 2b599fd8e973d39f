package edit

import (
	"fmt"

	"google.golang.org/grpc/codes"
)

// Error is a refusal that the caller can do something about.
type Error struct {
	Code codes.Code
	// Reason is a stable name for programs.
	Reason string
	// Field is the JSON path of the field at fault, if one is.
	Field   string
	Message string
}

func (e *Error) Error() string {
	if e.Field == "" {
		return e.Message
	}
	return e.Field + ": " + e.Message
}

// Invalid refuses a field's value. Quote a caller's text with %.80q, so that messages stay short.
func Invalid(field, format string, args ...any) error {
	return &Error{Code: codes.InvalidArgument, Reason: "INVALID_FIELD", Field: field, Message: fmt.Sprintf(format, args...)}
}

// NotFound says that there is no resource of that name.
func NotFound(name string) error {
	return &Error{Code: codes.NotFound, Reason: "NOT_FOUND", Message: name + " does not exist in Windlass"}
}

// notNow refuses a request that the resource's state does not allow.
func notNow(reason, field, format string, args ...any) error {
	return &Error{Code: codes.FailedPrecondition, Reason: reason, Field: field, Message: fmt.Sprintf(format, args...)}
}

func duplicate(field, name string) error {
	return &Error{Code: codes.AlreadyExists, Reason: "ALREADY_EXISTS", Field: field, Message: name + " already exists; update it, or choose another ID"}
}

// checkEtag passes when the request gave no etag.
func checkEtag(field, given, current string) error {
	if given == "" || given == current {
		return nil
	}
	return &Error{
		Code: codes.Aborted, Reason: "STALE_ETAG", Field: field,
		Message: fmt.Sprintf("%.80q is not the current etag; read the resource again, and repeat the change", given),
	}
}
