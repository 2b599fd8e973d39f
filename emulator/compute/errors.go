package compute

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
)

// Error is a refusal in Compute's form: an HTTP status and a reason, with no gRPC status.
type Error struct {
	Code    int
	Reason  string
	Message string
}

func (e *Error) Error() string { return e.Message }

// NotFound is the refusal for a path that names nothing.
func NotFound(path string) error {
	return &Error{http.StatusNotFound, "notFound", fmt.Sprintf("The resource '%s' was not found", path)}
}

// Invalid is the refusal of a bad request.
func Invalid(format string, args ...any) error {
	return &Error{http.StatusBadRequest, "invalid", fmt.Sprintf(format, args...)}
}

func invalidField(field string, value any, why string) error {
	return Invalid("Invalid value for field '%s': '%v'. %s", field, value, why)
}

func notReady(path string) error {
	return &Error{http.StatusBadRequest, "resourceNotReady", fmt.Sprintf("The resource '%s' is not ready", path)}
}

func asError(err error) *Error {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal
	}
	return &Error{http.StatusInternalServerError, "backendError", err.Error()}
}

// WriteError answers a call with err. Anything but an *Error becomes a 500.
func WriteError(w http.ResponseWriter, err error) {
	e := asError(err)
	w.Header().Set("Content-Type", "application/json; charset=UTF-8")
	w.WriteHeader(e.Code)
	_ = json.NewEncoder(w).Encode(map[string]any{"error": map[string]any{ // The caller may have gone.
		"code":    e.Code,
		"message": e.Message,
		"errors":  []map[string]string{{"domain": "global", "reason": e.Reason, "message": e.Message}},
	}})
}
