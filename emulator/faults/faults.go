// Package faults stands between callers and the emulated APIs. It counts and logs their calls, and
// fails those that a test asks it to.
package faults

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// loggedWrites is how many of the latest writes are kept.
	loggedWrites = 10_000
	// maxBodyBytes is above Kubernetes' limit on a request, the largest among the APIs.
	maxBodyBytes   = 4 << 20
	longestSeconds = 3600
)

// The services that a Call may be to.
const (
	GKE             = "gke"
	Compute         = "compute"
	IAM             = "iam"
	ResourceManager = "resourcemanager"
	Kubernetes      = "kubernetes"
)

// Call is one request to an emulated API.
type Call struct {
	// Time is when it arrived, which is before any delay.
	Time    time.Time
	Service string
	// Method is GKE's RPC name ("CreateCluster"), or elsewhere a collection and a verb
	// ("backendServices.patch", "pods/eviction.create").
	Method string
	// Resource is the path from "projects/" on. In Kubernetes it is the cluster's name, then the URL path.
	Resource string
	Write    bool
	// Body is kept for writes only.
	Body []byte
	// Caller is the request's From header, by which a test can tell its clients apart.
	Caller string
}

// Rule picks calls to fail.
type Rule struct {
	// Service is one of the constants; empty matches any.
	Service string `json:"service,omitempty"`
	// Method is a name or a pattern such as "Delete*"; empty matches any.
	Method string `json:"method,omitempty"`
	// Resource matches calls whose resource contains it.
	Resource string `json:"resource,omitempty"`
	// Skip is how many matching calls pass first.
	Skip int `json:"skip,omitempty"`
	// Count is how many calls then fail; 0 means all, until the faults are cleared.
	Count int `json:"count,omitempty"`
	// Status is the HTTP status. An error's default is 503; a lost reply's is to drop the connection.
	Status  int    `json:"status,omitempty"`
	Message string `json:"message,omitempty"`
	// Seconds is how long a delay lasts, or how old a stale list may be. With MaxSeconds, each delay
	// lies somewhere between the two.
	Seconds    float64 `json:"seconds,omitempty"`
	MaxSeconds float64 `json:"maxSeconds,omitempty"`
}

// Rules are faults of single calls.
type Rules struct {
	// Errors refuse a call before it takes effect.
	Errors []Rule `json:"errors,omitempty"`
	// LostReplies let a write take effect, and withhold its answer.
	LostReplies []Rule `json:"lostReplies,omitempty"`
	// Delays hold a call up, for half the time before it takes effect and half after.
	Delays []Rule `json:"delays,omitempty"`
	// Silences neither handle nor answer a call, and keep its connection open.
	Silences []Rule `json:"silences,omitempty"`
	// StaleLists answer one of Google's REST lists as they did the last time.
	StaleLists []Rule `json:"staleLists,omitempty"`
}

// Validate names the first rule that makes no sense.
func (r Rules) Validate() error {
	return cmp.Or(validate("errors", r.Errors), validate("lostReplies", r.LostReplies),
		validate("delays", r.Delays), validate("silences", r.Silences), validate("staleLists", r.StaleLists))
}

func validate(field string, rules []Rule) error {
	services := []string{GKE, Compute, IAM, ResourceManager, Kubernetes, Multicloud}
	for i, rule := range rules {
		_, badPattern := path.Match(rule.Method, "")
		switch {
		case rule.Service != "" && !slices.Contains(services, rule.Service):
			return fmt.Errorf("%s[%d].service: %q is not one of %q", field, i, rule.Service, services)
		case badPattern != nil:
			return fmt.Errorf("%s[%d].method: %q is not a name or a pattern such as Delete*", field, i, rule.Method)
		case rule.Status != 0 && (rule.Status < 400 || rule.Status > 599):
			return fmt.Errorf("%s[%d].status: %d is not an HTTP status from 400 to 599", field, i, rule.Status)
		case rule.Seconds < 0 || max(rule.Seconds, rule.MaxSeconds) > longestSeconds:
			return fmt.Errorf("%s[%d]: seconds and maxSeconds must be from 0 to %d", field, i, longestSeconds)
		case rule.Count < 0 || rule.Skip < 0:
			return fmt.Errorf("%s[%d]: count and skip must be 0 or more", field, i)
		}
	}
	return nil
}

func (r *Rule) matches(call Call) bool {
	// Stars must also cross the slash in a Kubernetes subresource.
	flat := func(name string) string { return strings.ReplaceAll(name, "/", " ") }
	named, _ := path.Match(flat(cmp.Or(r.Method, "*")), flat(call.Method)) // Validate checked the pattern
	return named && (r.Service == "" || r.Service == call.Service) && strings.Contains(call.Resource, r.Resource)
}

// take returns the first rule that fails the call, and uses it up.
func take(rules *[]Rule, call Call) (Rule, bool) {
	for i := range *rules {
		rule := &(*rules)[i]
		if !rule.matches(call) {
			continue
		}
		if rule.Skip > 0 {
			rule.Skip--
			continue
		}
		taken := *rule
		if rule.Count == 1 {
			*rules = slices.Delete(*rules, i, i+1)
		} else if rule.Count > 1 {
			rule.Count--
		}
		return taken, true
	}
	return Rule{}, false
}

// Counts are the calls so far, failed ones included.
type Counts struct {
	// Reads and Writes count calls to Google's APIs; those to clusters are counted apart.
	Reads            int            `json:"reads"`
	Writes           int            `json:"writes"`
	KubernetesReads  int            `json:"kubernetesReads"`
	KubernetesWrites int            `json:"kubernetesWrites"`
	ByMethod         map[string]int `json:"byMethod"`
}

func (c *Counts) add(call Call) {
	reads := &c.Reads
	writes := &c.Writes
	if call.Service == Kubernetes {
		reads = &c.KubernetesReads
		writes = &c.KubernetesWrites
	}
	if call.Write {
		*writes++
	} else {
		*reads++
	}
	c.ByMethod[call.Method]++
}

// Gate is the middleware that every call passes.
type Gate struct {
	observe func(Call)

	mu     sync.Mutex
	rules  Rules
	counts Counts
	writes []Call
	// snapshots is by URL.
	snapshots map[string]snapshot
}

// NewGate returns a gate with no rules. Unless it is nil, observe runs just before each write is handled.
func NewGate(observe func(Call)) *Gate {
	return &Gate{observe: observe, counts: Counts{ByMethod: map[string]int{}}, snapshots: map[string]snapshot{}}
}

// Add puts valid rules after those in force.
func (g *Gate) Add(rules Rules) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.rules.Errors = append(g.rules.Errors, rules.Errors...)
	g.rules.LostReplies = append(g.rules.LostReplies, rules.LostReplies...)
	g.rules.Delays = append(g.rules.Delays, rules.Delays...)
	g.rules.Silences = append(g.rules.Silences, rules.Silences...)
	g.rules.StaleLists = append(g.rules.StaleLists, rules.StaleLists...)
}

// Clear drops every rule.
func (g *Gate) Clear() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.rules = Rules{}
	clear(g.snapshots)
}

// Counts returns the totals so far.
func (g *Gate) Counts() Counts {
	g.mu.Lock()
	defer g.mu.Unlock()
	counts := g.counts
	counts.ByMethod = maps.Clone(counts.ByMethod)
	return counts
}

// Writes returns the latest writes that reached an API, oldest first.
func (g *Gate) Writes() []Call {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.writes)
}

// fate is what the rules have in store for a call.
type fate struct {
	// failure is the rule that refuses the call, or loses its reply.
	failure               Rule
	refused, lost, silent bool
	delay, staleFor       time.Duration
}

// admit records a call, and decides its fate.
func (g *Gate) admit(call Call) (f fate) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.counts.add(call)
	_, f.silent = take(&g.rules.Silences, call)
	if f.silent {
		return f
	}
	if slow, found := take(&g.rules.Delays, call); found {
		f.delay = slow.delay(call, g.counts.ByMethod[call.Method])
	}
	f.failure, f.refused = take(&g.rules.Errors, call)
	switch {
	case f.refused:
	case call.Write:
		g.writes = append(g.writes[max(len(g.writes)+1-loggedWrites, 0):], call)
		f.failure, f.lost = take(&g.rules.LostReplies, call)
	case isList(call):
		stale, _ := take(&g.rules.StaleLists, call)
		f.staleFor = seconds(stale.Seconds)
	}
	return f
}

// Serve passes a call to its handler, unless a rule steps in.
func (g *Gate) Serve(w http.ResponseWriter, r *http.Request, call Call, handle func(http.ResponseWriter)) {
	call.Time = time.Now()
	call.Caller = r.Header.Get("From")
	if r.Method != http.MethodGet && r.Body != nil {
		// Reading it here also keeps a slow caller from holding an API's lock.
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
		if err != nil {
			refuse(w, call, Rule{Status: http.StatusBadRequest, Message: "The request body could not be read: " + err.Error()})
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		if call.Write {
			call.Body = bytes.Clone(body) // without the spare capacity
		}
	}
	f := g.admit(call)
	if !f.travel(r.Context()) {
		return
	}
	// The answer is complete only once the handler returns.
	defer time.Sleep(f.delay / 2)
	if f.refused {
		refuse(w, call, f.failure)
		return
	}
	if f.staleFor > 0 {
		handle = g.stale(r.URL.String(), f.staleFor, handle)
	}
	if call.Write && g.observe != nil {
		g.observe(call)
	}
	if !f.lost {
		handle(w)
		return
	}
	handle(discard{})
	if f.failure.Status == 0 {
		panic(http.ErrAbortHandler) // net/http's way to drop the connection
	}
	refuse(w, call, f.failure)
}

type discard struct{}

func (discard) Header() http.Header         { return http.Header{} }
func (discard) Write(b []byte) (int, error) { return len(b), nil }
func (discard) WriteHeader(int)             {}
