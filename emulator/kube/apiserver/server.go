package apiserver

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const maxBodyBytes = 3 << 20

// Server serves a Store as the Kubernetes API. It takes any bearer token, or none.
type Server struct {
	Store *Store
	// Lock guards Store.
	Lock sync.Locker
	// Evict answers the eviction subresource. It is called with Lock held.
	Evict func(Key, metav1.DeleteOptions) error

	pages      []pagedList
	pageSerial int
}

// call is one parsed request.
type call struct {
	resource    *Resource
	key         Key
	subresource string
	query       url.Values
	mediaType   string
	body        []byte
}

func (c call) dryRun() bool { return c.query.Has("dryRun") }

func notFound() error {
	return apierrors.NewGenericServerResponse(http.StatusNotFound, "", schema.GroupResource{}, "", "", 0, false)
}

// parsePath splits a path into its group and version, and what follows them.
func parsePath(path string) (version schema.GroupVersion, rest []string) {
	switch parts := strings.Split(strings.Trim(path, "/"), "/"); {
	case len(parts) >= 2 && parts[0] == "api":
		return schema.GroupVersion{Version: parts[1]}, parts[2:]
	case len(parts) >= 3 && parts[0] == "apis":
		return schema.GroupVersion{Group: parts[1], Version: parts[2]}, parts[3:]
	}
	return version, nil
}

func parseCall(w http.ResponseWriter, r *http.Request, version schema.GroupVersion, rest []string) (call, error) {
	c := call{query: r.URL.Query()}
	c.mediaType, _, _ = strings.Cut(r.Header.Get("Content-Type"), ";")
	if len(rest) > 2 && rest[0] == "namespaces" && rest[2] != "status" {
		c.key.Namespace = rest[1]
		rest = rest[2:]
	}
	c.resource = findResource(func(r *Resource) bool { return r.plural == rest[0] && r.GroupVersion() == version })
	if c.resource == nil || len(rest) > 3 || !c.resource.namespaced && c.key.Namespace != "" {
		return c, notFound()
	}
	rest = append(rest, "", "")
	c.key.Name = rest[1]
	c.subresource = rest[2]
	if c.subresource != "" && !c.resource.has(c.subresource) {
		return c, notFound()
	}
	var err error
	c.body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if err != nil {
		return c, apierrors.NewRequestEntityTooLargeError(err.Error())
	}
	return c, nil
}

// ServeHTTP answers one call.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	version, rest := parsePath(r.URL.Path)
	if len(rest) == 0 {
		serveDiscovery(w, r.URL.Path, version)
		return
	}
	c, err := parseCall(w, r, version, rest)
	encoding := negotiate(r.Header.Get("Accept"), c.resource)
	var reply typedValue
	code := http.StatusOK
	switch watching, _ := strconv.ParseBool(c.query.Get("watch")); {
	case err != nil:
	case watching && r.Method == http.MethodGet && c.key.Name == "":
		err = s.watch(r.Context(), w, encoding, c)
		if err == nil {
			return
		}
	default:
		reply, code, err = s.answer(r.Method, c)
	}
	if err != nil {
		writeError(w, encoding, err)
		return
	}
	encoding.write(w, code, reply)
}

func (s *Server) answer(method string, c call) (reply typedValue, code int, err error) {
	s.Lock.Lock()
	defer s.Lock.Unlock()
	named := c.key.Name != ""
	evicts := c.subresource == "eviction"
	switch {
	case method == http.MethodGet && !named:
		reply, err = s.list(c)
	case method == http.MethodPost && !named:
		reply, err = s.create(c, c.body)
		return reply, http.StatusCreated, err
	case method == http.MethodPost && evicts:
		return success(http.StatusCreated), http.StatusCreated, s.evict(c)
	case method == http.MethodGet && !evicts:
		reply, err = s.read(c)
	case method == http.MethodPut && named && !evicts:
		reply, err = s.replace(c, c.body)
	case method == http.MethodPatch && named && !evicts:
		return s.patch(c)
	case method == http.MethodDelete && named && c.subresource == "":
		reply, err = s.delete(c)
	default:
		err = apierrors.NewMethodNotSupported(c.resource.GroupResource(), method)
	}
	return reply, http.StatusOK, err
}

func (s *Server) evict(c call) error {
	var eviction policyv1.Eviction
	if err := cmp.Or(decode(c.body, &eviction), s.Store.CheckNamespace(Pods, c.key)); err != nil {
		return err
	}
	if eviction.Name != c.key.Name {
		return apierrors.NewBadRequest("name in URL does not match name in Eviction object")
	}
	options := *cmp.Or(eviction.DeleteOptions, &metav1.DeleteOptions{})
	options.DryRun = append(options.DryRun, c.query["dryRun"]...)
	return s.Evict(c.key, options)
}

var statusType = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}

func success(code int32) *metav1.Status {
	return &metav1.Status{TypeMeta: statusType, Status: metav1.StatusSuccess, Code: code}
}

func statusOf(err error) *metav1.Status {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		refusal = apierrors.NewInternalError(err)
	}
	status := refusal.Status()
	status.TypeMeta = statusType
	return &status
}

func writeError(w http.ResponseWriter, encoding codec, err error) {
	status := statusOf(err)
	if status.Details != nil && status.Details.RetryAfterSeconds > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(status.Details.RetryAfterSeconds)))
	}
	encoding.write(w, int(status.Code), status)
}
