package compute

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
)

const (
	longestWait        = 2 * time.Minute
	operationRetention = 24 * time.Hour
)

type operation struct {
	message *computepb.Operation // replaced, never edited
	request string
	started time.Time
	done    chan struct{}
}

type operationStore struct {
	byPath    map[string]*operation
	byRequest map[string]*operation
	oldest    []*operation
}

// StartOperation records a running operation on the resource at target, for a part of Compute that
// is served elsewhere. Call finish once, when the work ends; with an error, the operation fails.
func (a *API) StartOperation(target, operationType, requestID string) (started *computepb.Operation, finish func(error)) {
	at, _ := parseAddress(Path(target))
	a.mu.Lock()
	defer a.mu.Unlock()
	op := a.startOperation(at, operationType, requestID)
	return op.message, func(err error) {
		a.mu.Lock()
		defer a.mu.Unlock()
		op.finish(err)
	}
}

// RepeatedOperation returns the operation that an earlier call with this request ID started in
// target's project, or nil.
func (a *API) RepeatedOperation(target, requestID string) *computepb.Operation {
	at, _ := parseAddress(Path(target))
	a.mu.Lock()
	defer a.mu.Unlock()
	if op := a.operations.byRequest[at.project+"/"+requestID]; op != nil {
		return op.message
	}
	return nil
}

func checkRequestID(id string) error {
	if parsed, err := uuid.Parse(id); id != "" && (err != nil || parsed == uuid.Nil) {
		return invalidField("requestId", id, "Must be a valid UUID other than the zero UUID.")
	}
	return nil
}

func (a *API) nextID() uint64 {
	const firstID = 4_000_000_000_000_000_000
	a.serial++
	return firstID + a.serial
}

func (a *API) startOperation(target address, operationType, requestID string) *operation {
	a.operations.expire()
	id := a.nextID()
	name := fmt.Sprintf("operation-%d-%x", time.Now().UnixMilli(), id)
	path := target.scopePath() + "/operations/" + name
	message := &computepb.Operation{
		Kind: new("compute#operation"), Id: &id, Name: &name, SelfLink: new(Link(path)),
		OperationType: &operationType, TargetLink: new(Link(target.path())), User: new("user@example.com"),
		Status: computepb.Operation_RUNNING.Enum(), Progress: new(int32(0)),
		InsertTime: timestamp(), StartTime: timestamp(),
	}
	setLocation(message, target)
	if r := a.resources[target.path()]; r != nil {
		message.TargetId = &r.id
	}
	op := &operation{message: message, started: time.Now(), done: make(chan struct{})}
	if requestID != "" {
		message.ClientOperationId = &requestID
		op.request = target.project + "/" + requestID
		a.operations.byRequest[op.request] = op
	}
	a.operations.byPath[path] = op
	a.operations.oldest = append(a.operations.oldest, op)
	return op
}

func (s *operationStore) expire() {
	for len(s.oldest) > 0 && time.Since(s.oldest[0].started) > operationRetention {
		delete(s.byPath, Path(s.oldest[0].message.GetSelfLink()))
		delete(s.byRequest, s.oldest[0].request)
		s.oldest = s.oldest[1:]
	}
}

func (op *operation) finish(err error) {
	message := proto.CloneOf(op.message)
	message.Status = computepb.Operation_DONE.Enum()
	message.Progress = new(int32(100))
	message.EndTime = timestamp()
	if err != nil {
		e := asError(err)
		message.HttpErrorStatusCode = new(int32(e.Code))
		message.HttpErrorMessage = new(strings.ToUpper(http.StatusText(e.Code)))
		message.Error = &computepb.Error{Errors: []*computepb.Errors{{Code: &e.Reason, Message: &e.Message}}}
	}
	op.message = message
	close(op.done)
}

func (a *API) answerOperation(r *http.Request, at address) (proto.Message, error) {
	a.mu.Lock()
	op := a.operations.byPath[at.path()]
	a.mu.Unlock()
	waits := r.Method == http.MethodPost && at.verb == "wait"
	if op == nil || !waits && (r.Method != http.MethodGet || at.verb != "") {
		return nil, NotFound(at.path())
	}
	if waits {
		limit := time.NewTimer(longestWait)
		defer limit.Stop()
		select {
		case <-op.done:
		case <-limit.C:
		case <-a.closed:
		case <-r.Context().Done():
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return op.message, nil
}
