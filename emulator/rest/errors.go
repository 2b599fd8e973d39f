package rest

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
)

const contentType = "application/json; charset=UTF-8"

// Error is a refusal in the form that Google's APIs give it.
type Error struct {
	// Code is the HTTP status.
	Code int
	// Status is the name of the gRPC code. Compute sends none.
	Status string
	// Reason is the older, lower-case cause, such as "notFound".
	Reason  string
	Message string
	Details []map[string]string
}

func (e *Error) Error() string { return e.Message }

var usualCauses = map[int]struct{ status, reason string }{
	http.StatusBadRequest:          {"INVALID_ARGUMENT", "badRequest"},
	http.StatusUnauthorized:        {"UNAUTHENTICATED", "unauthorized"},
	http.StatusForbidden:           {"PERMISSION_DENIED", "forbidden"},
	http.StatusNotFound:            {"NOT_FOUND", "notFound"},
	http.StatusConflict:            {"ALREADY_EXISTS", "alreadyExists"},
	http.StatusPreconditionFailed:  {"FAILED_PRECONDITION", "conditionNotMet"},
	http.StatusTooManyRequests:     {"RESOURCE_EXHAUSTED", "rateLimitExceeded"},
	http.StatusInternalServerError: {"INTERNAL", "backendError"},
	http.StatusNotImplemented:      {"UNIMPLEMENTED", "notImplemented"},
	http.StatusBadGateway:          {"UNAVAILABLE", "backendError"},
	http.StatusServiceUnavailable:  {"UNAVAILABLE", "backendError"},
	http.StatusGatewayTimeout:      {"DEADLINE_EXCEEDED", "backendError"},
}

// Errorf returns an error with the status and reason that usually go with an HTTP code.
func Errorf(code int, format string, args ...any) *Error {
	cause := usualCauses[code]
	return &Error{Code: code, Status: cause.status, Reason: cause.reason, Message: fmt.Sprintf(format, args...)}
}

// Invalid returns an INVALID_ARGUMENT error.
func Invalid(format string, args ...any) *Error {
	return Errorf(http.StatusBadRequest, format, args...)
}

// NotFound returns a NOT_FOUND error.
func NotFound(format string, args ...any) *Error {
	return Errorf(http.StatusNotFound, format, args...)
}

// FailedPrecondition returns a FAILED_PRECONDITION error, which travels as HTTP 400.
func FailedPrecondition(format string, args ...any) *Error {
	err := Invalid(format, args...)
	err.Status = "FAILED_PRECONDITION"
	err.Reason = "failedPrecondition"
	return err
}

// Aborted returns an ABORTED error, which travels as HTTP 409.
func Aborted(format string, args ...any) *Error {
	err := Errorf(http.StatusConflict, format, args...)
	err.Status = "ABORTED"
	err.Reason = "aborted"
	return err
}

// WriteError answers with an error. One that is not an *Error counts as internal.
func WriteError(w http.ResponseWriter, err error) {
	refusal, ok := errors.AsType[*Error](err)
	if !ok {
		refusal = Errorf(http.StatusInternalServerError, "%v", err)
	}
	body := map[string]any{
		"code": refusal.Code, "message": refusal.Message,
		"errors": []map[string]string{{"domain": "global", "message": refusal.Message, "reason": refusal.Reason}},
	}
	if refusal.Status != "" {
		body["status"] = refusal.Status
	}
	if refusal.Details != nil {
		body["details"] = refusal.Details
	}
	WriteJSON(w, refusal.Code, map[string]any{"error": body})
}

// WriteJSON answers with a value for encoding/json.
func WriteJSON(w http.ResponseWriter, code int, value any) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(value) // a caller that left needs no answer
}
