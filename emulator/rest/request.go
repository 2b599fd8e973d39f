// Package rest holds what Google's REST APIs have in common: paths, JSON bodies and errors.
package rest

import (
	"bytes"
	"encoding/json"
	"hash/fnv"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// Request is a call to a Google API, with its path taken apart.
type Request struct {
	// Shape is the HTTP method and the path with a star for each ID, such as
	// "POST v1/projects/*/locations/*/clusters/*:setAddons".
	Shape string
	// Resource is the path without the API's prefix and the custom verb.
	Resource string
	// Project is the project's ID, also when the path gave its number.
	Project string
	Query   url.Values
	HTTP    *http.Request
	ids     map[string]string
}

// Route is one method of an API.
type Route struct {
	Name  string
	Write bool
	// Handle returns a protobuf message, JSON as bytes, or a value for encoding/json.
	Handle func(*Request) (any, error)
}

// Routes finds a method by the Shape of its requests.
type Routes map[string]Route

// Projects remembers which project each number stands for. The zero value is ready to use.
type Projects struct{ byNumber sync.Map }

// ProjectNumber returns the twelve-digit number of a project, which depends on its ID alone.
func ProjectNumber(id string) string {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(id)) // hashes do not fail
	return strconv.FormatUint(1e11+hash.Sum64()%9e11, 10)
}

func (p *Projects) id(idOrNumber string) string {
	if id, ok := p.byNumber.Load(idOrNumber); ok {
		return id.(string)
	}
	p.byNumber.LoadOrStore(ProjectNumber(idOrNumber), idOrNumber)
	return idOrNumber
}

// Parse takes a request's path apart. It returns nil for a path outside any project.
func (p *Projects) Parse(r *http.Request) *Request {
	prefix, path, ok := strings.Cut(r.URL.Path, "/projects/")
	if !ok {
		return nil
	}
	verb := ""
	// A project ID may hold a colon too, but then a domain comes before it.
	if at := strings.LastIndexAny(path, ":/"); at >= 0 && path[at] == ':' {
		verb = path[at:]
		path = path[:at]
	}
	segments := strings.Split("projects/"+path, "/")
	segments[1] = p.id(segments[1])
	request := &Request{
		Resource: strings.Join(segments, "/"), Project: segments[1],
		Query: r.URL.Query(), HTTP: r, ids: map[string]string{},
	}
	for i := 0; i+1 < len(segments); i++ {
		if segments[i] != "global" && segments[i] != "aggregated" {
			request.ids[segments[i]] = segments[i+1]
			i++
			segments[i] = "*"
		}
	}
	request.Shape = r.Method + " " + strings.TrimPrefix(prefix, "/") + "/" + strings.Join(segments, "/") + verb
	return request
}

// ID returns the path segment that follows the name of a collection.
func (r *Request) ID(collection string) string { return r.ids[collection] }

// Decode reads the body into a protobuf message or a value for encoding/json. Unknown fields are
// dropped, because Google's other clients know fields that the Go client does not.
func (r *Request) Decode(into any) error {
	body, err := io.ReadAll(r.HTTP.Body)
	if err == nil && len(bytes.TrimSpace(body)) > 0 {
		if message, ok := into.(proto.Message); ok {
			err = protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(body, message)
		} else {
			err = json.Unmarshal(body, into)
		}
	}
	if err != nil {
		return Invalid("Invalid JSON payload received. %v", err)
	}
	return nil
}

// EnumNumbers reports whether the caller wants enums as numbers, as the Go clients do.
func (r *Request) EnumNumbers() bool {
	return strings.Contains(r.Query.Get("$alt"), "enum-encoding=int")
}

// Marshal returns a message in the JSON that the caller asked for.
func (r *Request) Marshal(message proto.Message) ([]byte, error) {
	return protojson.MarshalOptions{UseEnumNumbers: r.EnumNumbers()}.Marshal(message)
}

// Serve handles a request and writes the answer.
func (route Route) Serve(w http.ResponseWriter, r *Request) {
	answer, err := route.Handle(r)
	var body []byte
	if err == nil {
		body, err = r.encode(answer)
	}
	if err != nil {
		WriteError(w, err)
		return
	}
	w.Header().Set("Content-Type", contentType)
	_, _ = w.Write(body) // a caller that left needs no answer
}

func (r *Request) encode(answer any) (body []byte, err error) {
	switch answer := answer.(type) {
	case []byte:
		body = answer
	case proto.Message:
		body, err = r.Marshal(answer)
	default:
		body, err = json.Marshal(answer)
	}
	if err != nil || r.Query.Get("prettyPrint") != "true" {
		return body, err
	}
	var pretty bytes.Buffer
	err = json.Indent(&pretty, body, "", "  ")
	return pretty.Bytes(), err
}
