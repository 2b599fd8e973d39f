package store

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// The errors that callers tell apart, with errors.Is.
var (
	ErrNotFound    = errors.New("not found")
	ErrLeaseLost   = errors.New("the project's lease is lost")
	ErrStale       = errors.New("the cluster changed since it was read")
	ErrClaimTaken  = errors.New("the claim is not free")
	ErrRequestID   = errors.New("the request ID was used for a different request")
	ErrNewerSchema = errors.New("the database is newer than this program")
	// ErrUnavailable means that the database did not answer. A write may have been saved all the same.
	ErrUnavailable = errors.New("the database is unavailable")
)

// errEncoding marks a value that could not be encoded or decoded.
var errEncoding = errors.New("bad stored value")

func encodingError(errs ...error) error {
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("%w: %w", errEncoding, err)
	}
	return nil
}

// failure names the action that failed, and gives a database's error its meaning.
func failure(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", action, classify(err))
}

func classify(err error) error {
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	answer, answered := errors.AsType[*pgconn.PgError](err)
	switch {
	case errors.Is(err, context.Canceled), errors.Is(err, errEncoding):
		return err
	case connecting:
	case errors.Is(err, context.DeadlineExceeded):
		return err
	case errors.Is(err, pgx.ErrNoRows):
		return ErrNotFound
	case !answered:
	case answer.Code == "WL001":
		return ErrLeaseLost
	case answer.Code == "WL002":
		return ErrStale
	case answer.Code == "WL003":
		return fmt.Errorf("%w: %s", ErrClaimTaken, answer.Message)
	case !passing(answer.Code):
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

// passing reports whether an SQLSTATE is about the server's state and not about the statement: a lost
// connection, a rollback, a lack of resources, a shutdown, a standby, or an idle session's timeout.
func passing(code string) bool {
	for _, prefix := range []string{"08", "40", "53", "57", "25006", "25P03"} {
		if strings.HasPrefix(code, prefix) {
			return true
		}
	}
	return false
}

func isDuplicate(err error) bool {
	answer, ok := errors.AsType[*pgconn.PgError](err)
	return ok && answer.Code == "23505"
}
