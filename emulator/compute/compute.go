// Package compute emulates the part of Compute Engine that balances load: backend services, network
// endpoint groups (NEGs) and their operations, and a load balancer that counts failed requests.
//
// Resources are named by path, such as projects/P/global/backendServices/N. Nothing here calls
// another package while it holds its lock, so callers may hold theirs.
package compute

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/windlass/windlass/emulator/internal/timers"
)

const (
	linkPrefix   = "https://www.googleapis.com/compute/v1/"
	maxBodyBytes = 1 << 20
	// operationSpeedup is how much faster Compute's operations are than GKE's.
	operationSpeedup = 5
)

// Options configure an API.
type Options struct {
	// OperationTime is how long a GKE operation takes. Compute's take a fifth of it.
	OperationTime time.Duration
}

// API is the emulated Compute Engine. It serves /compute/v1/.
type API struct {
	operationTime time.Duration
	closed        chan struct{}
	closeOnce     sync.Once

	mu         sync.Mutex
	timers     *timers.Set
	serial     uint64
	resources  map[string]*resource
	byProject  map[projectKind]map[string]*resource
	users      map[string]map[string]bool // path → paths of the resources that refer to it
	operations operationStore
	groups     map[string]*group
	balancers  map[string]*balancer
}

// New returns an API in which every project exists and is empty.
func New(options Options) *API {
	a := &API{
		operationTime: options.OperationTime / operationSpeedup,
		closed:        make(chan struct{}),
		resources:     map[string]*resource{},
		byProject:     map[projectKind]map[string]*resource{},
		users:         map[string]map[string]bool{},
		operations:    operationStore{byPath: map[string]*operation{}, byRequest: map[string]*operation{}},
		groups:        map[string]*group{},
		balancers:     map[string]*balancer{},
	}
	a.timers = timers.New(&a.mu)
	return a
}

// Close stops every timer and ends the calls that wait for an operation.
func (a *API) Close() {
	a.closeOnce.Do(func() { close(a.closed) })
	a.mu.Lock()
	defer a.mu.Unlock()
	a.timers.Close()
}

// OperationTime is how long one of Compute's operations takes.
func (a *API) OperationTime() time.Duration { return a.operationTime }

// Link returns the full URL of the resource at path.
func Link(path string) string { return linkPrefix + path }

// Path returns a link from "projects/" on, which is the same in every API version.
func Path(link string) string {
	if i := strings.Index(link, "projects/"); i >= 0 {
		return link[i:]
	}
	return link
}

// address is a parsed path: projects/{project}/{scope}/{collection}/{name}/{verb}.
type address struct {
	project    string
	scope      string // global, aggregated, regions/R or zones/Z
	collection string
	name       string
	verb       string
}

func parseAddress(path string) (address, bool) {
	parts := strings.Split(path, "/")
	if len(parts) < 4 || parts[0] != "projects" {
		return address{}, false
	}
	at := address{project: parts[1], scope: parts[2]}
	rest := parts[3:]
	switch at.scope {
	case "regions", "zones":
		at.scope = at.scope + "/" + rest[0]
		rest = rest[1:]
	case "global", "aggregated":
	default:
		return address{}, false
	}
	if len(rest) == 0 || len(rest) > 3 {
		return address{}, false
	}
	rest = append(rest, "", "")
	at.collection = rest[0]
	at.name = rest[1]
	at.verb = rest[2]
	return at, true
}

func (at address) scopePath() string { return "projects/" + at.project + "/" + at.scope }
func (at address) path() string      { return at.scopePath() + "/" + at.collection + "/" + at.name }

// level returns "global", "regions" or "zones", and the region or zone.
func (at address) level() (level, location string) {
	level, location, _ = strings.Cut(at.scope, "/")
	return level, location
}

// ServeHTTP answers Compute's REST calls.
func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	reply, err := a.answer(w, r)
	if err != nil {
		WriteError(w, err)
		return
	}
	WriteMessage(w, reply)
}

func (a *API) answer(w http.ResponseWriter, r *http.Request) (proto.Message, error) {
	at, ok := parseAddress(Path(r.URL.Path))
	if !ok {
		return nil, NotFound(r.URL.Path)
	}
	if at.collection == "operations" {
		return a.answerOperation(r, at)
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if err != nil {
		return nil, Invalid("The request body could not be read: %v", err)
	}
	k := kindAt(at)
	if k == nil {
		return nil, NotFound(Path(r.URL.Path))
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case r.Method == http.MethodGet && at.name == "":
		return a.list(k, at, r.URL.Query())
	case r.Method == http.MethodGet && at.verb == "":
		return a.get(at.path())
	case r.Method == http.MethodPost && at.verb == "getHealth" && at.collection == backendServices:
		return a.getHealth(at, body)
	case r.Method == http.MethodPost && at.verb == "listNetworkEndpoints" && at.collection == endpointGroups:
		return a.listEndpoints(at, r.URL.Query())
	case at.verb == "" && at.scope != "aggregated":
		return a.mutate(k, at, r, body)
	}
	return nil, NotFound(Path(r.URL.Path))
}

// WriteMessage answers a call with a computepb message.
func WriteMessage(w http.ResponseWriter, message proto.Message) {
	body, err := protojson.Marshal(message)
	if err != nil {
		WriteError(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json; charset=UTF-8")
	_, _ = w.Write(body) // The caller may have gone.
}

func decode(body []byte, into proto.Message) error {
	if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(body, into); err != nil {
		return &Error{http.StatusBadRequest, "parseError", "Invalid JSON payload received. " + err.Error()}
	}
	return nil
}

func timestamp() *string { return new(time.Now().Format("2006-01-02T15:04:05.000-07:00")) }
