package compute

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
)

const namePattern = `(?:[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?)`

var validName = regexp.MustCompile("^" + namePattern + "$")

type projectKind struct{ project, collection string }

type resource struct {
	at      address
	id      uint64
	created string
	value   proto.Message // replaced, never edited
	// While an operation is in flight, busy is set and next is what it will store: nil to delete.
	busy bool
	next proto.Message
	uses []string
}

func (a *API) get(path string) (proto.Message, error) {
	r := a.resources[path]
	if r == nil {
		return nil, NotFound(path)
	}
	return a.view(r), nil
}

// view returns a copy of a resource, with the fields that follow from other state.
func (a *API) view(r *resource) proto.Message {
	value := proto.Clone(r.value)
	switch value := value.(type) {
	case *computepb.BackendService:
		for _, user := range a.usersOf(r) {
			value.UsedBy = append(value.UsedBy, &computepb.BackendServiceUsedBy{Reference: new(Link(user))})
		}
	case *computepb.BackendBucket:
		for _, user := range a.usersOf(r) {
			value.UsedBy = append(value.UsedBy, &computepb.BackendBucketUsedBy{Reference: new(Link(user))})
		}
	case *computepb.NetworkEndpointGroup:
		value.Size = new(int32(len(a.groups[r.at.path()].endpoints)))
	}
	return value
}

func (a *API) mutate(k *kind, at address, r *http.Request, body []byte) (proto.Message, error) {
	requestID := r.URL.Query().Get("requestId")
	if err := checkRequestID(requestID); err != nil {
		return nil, err
	}
	if op := a.operations.byRequest[at.project+"/"+requestID]; op != nil {
		return op.message, nil
	}
	if r.Method == http.MethodPost && at.name == "" {
		value := blank(k.item)
		if err := decode(body, value); err != nil {
			return nil, err
		}
		at.name = text(value, "name")
		created, err := a.insert(at, value)
		if err != nil {
			return nil, err
		}
		return a.begin(created, created.value, "insert", requestID), nil
	}
	target, err := a.idle(at.path())
	if err != nil {
		return nil, err
	}
	var next proto.Message
	operationType := strings.ToLower(r.Method)
	switch r.Method {
	case http.MethodDelete:
		err = a.checkUnused(target)
	case http.MethodPatch:
		next, err = a.patched(target, body)
	case http.MethodPut:
		operationType = "update"
		next, err = a.replaced(target, body)
	default:
		err = NotFound(at.path())
	}
	if err != nil {
		return nil, err
	}
	return a.begin(target, next, operationType, requestID), nil
}

// idle returns a resource that may be changed now.
func (a *API) idle(path string) (*resource, error) {
	r := a.resources[path]
	switch {
	case r == nil:
		return nil, NotFound(path)
	case r.busy:
		return nil, notReady(path)
	}
	return r, nil
}

func (a *API) insert(at address, value proto.Message) (*resource, error) {
	if !validName.MatchString(at.name) {
		return nil, invalidField("resource.name", at.name, "Must be a match of regex '"+namePattern+"'")
	}
	if a.resources[at.path()] != nil {
		return nil, &Error{http.StatusConflict, "alreadyExists", fmt.Sprintf("The resource '%s' already exists", at.path())}
	}
	r := &resource{at: at, id: a.nextID(), created: *timestamp()}
	if err := a.admit(r, value); err != nil {
		return nil, err
	}
	key := projectKind{at.project, at.collection}
	if a.byProject[key] == nil {
		a.byProject[key] = map[string]*resource{}
	}
	a.resources[at.path()] = r
	a.byProject[key][at.path()] = r
	if at.collection == endpointGroups {
		a.groups[at.path()] = newGroup()
	}
	a.store(r, value)
	return r, nil
}

func (a *API) patched(r *resource, patch []byte) (proto.Message, error) {
	current, err := protojson.Marshal(r.value)
	if err != nil {
		return nil, err
	}
	merged, err := jsonpatch.MergePatch(current, patch)
	if err != nil {
		return nil, Invalid("Invalid JSON payload received. %v", err)
	}
	return a.replaced(r, merged)
}

func (a *API) replaced(r *resource, body []byte) (proto.Message, error) {
	next := blank(r.value)
	if err := decode(body, next); err != nil {
		return nil, err
	}
	return next, a.admitChange(r, next)
}

func (a *API) admitChange(r *resource, next proto.Message) error {
	switch sent := text(next, "fingerprint"); {
	case sent == text(r.value, "fingerprint"):
	case sent == "":
		return &Error{http.StatusBadRequest, "required", "Required field 'resource.fingerprint' not specified"}
	default:
		return &Error{http.StatusPreconditionFailed, "conditionNotMet", "Invalid fingerprint."}
	}
	if name := text(next, "name"); name != "" && name != r.at.name {
		return invalidField("resource.name", name, "The name cannot be changed.")
	}
	return a.admit(r, next)
}

// admit checks a new value of r, and fills in defaults and the fields that Compute owns.
func (a *API) admit(r *resource, value proto.Message) error {
	switch value := value.(type) {
	case *computepb.BackendService:
		defaultService(r.at, value)
		if err := checkBackends(r.at, value); err != nil {
			return err
		}
	case *computepb.BackendBucket:
		value.UsedBy = nil
		value.EnableCdn = new(value.GetEnableCdn())
	case *computepb.UrlMap:
		eachRoute(value.ProtoReflect(), func(route protoreflect.Message, f protoreflect.FieldDescriptor) {
			route.Set(f, protoreflect.ValueOf(Link(Path(route.Get(f).String()))))
		})
	}
	for _, link := range references(value) {
		switch used := a.resources[Path(link)]; {
		case used == nil:
			return NotFound(Path(link))
		case used.busy && used.next == nil:
			return notReady(Path(link))
		}
	}
	setKind(value)
	setLocation(value, r.at)
	set(value, "id", r.id)
	set(value, "name", r.at.name)
	set(value, "selfLink", Link(r.at.path()))
	set(value, "creationTimestamp", r.created)
	set(value, "fingerprint", base64.StdEncoding.EncodeToString(binary.LittleEndian.AppendUint64(nil, a.nextID())))
	return nil
}

// begin starts the operation that stores next. Reads give the old value until it ends.
func (a *API) begin(r *resource, next proto.Message, operationType, requestID string) *computepb.Operation {
	r.busy = true
	r.next = next
	a.indexUses(r)
	op := a.startOperation(r.at, operationType, requestID)
	a.timers.After(a.operationTime, func() {
		next := r.next
		r.busy = false
		r.next = nil
		a.store(r, next)
		op.finish(nil)
	})
	return op.message
}

// store makes value the resource's state, or deletes the resource if it is nil.
func (a *API) store(r *resource, value proto.Message) {
	path := r.at.path()
	r.value = value
	a.indexUses(r)
	if r.at.collection == backendServices {
		service, _ := value.(*computepb.BackendService)
		a.balancer(path).configure(service)
	}
	if value == nil {
		delete(a.resources, path)
		delete(a.byProject[projectKind{r.at.project, r.at.collection}], path)
		delete(a.groups, path)
	}
}

// indexUses counts a change in flight too, so that what it refers to cannot be deleted under it.
func (a *API) indexUses(r *resource) {
	path := r.at.path()
	for _, used := range r.uses {
		delete(a.users[used], path)
		if len(a.users[used]) == 0 {
			delete(a.users, used)
		}
	}
	r.uses = nil
	for _, link := range append(references(r.value), references(r.next)...) {
		used := Path(link)
		if a.users[used] == nil {
			a.users[used] = map[string]bool{}
		}
		a.users[used][path] = true
		r.uses = append(r.uses, used)
	}
}

func (a *API) usersOf(r *resource) []string { return slices.Sorted(maps.Keys(a.users[r.at.path()])) }

func (a *API) checkUnused(r *resource) error {
	users := a.usersOf(r)
	if len(users) == 0 {
		return nil
	}
	used := r.at.path()
	user := users[0]
	if r.at.collection == healthChecks {
		used = internalName(r.at)
		user = internalName(a.resources[user].at)
	}
	return &Error{http.StatusBadRequest, "resourceInUseByAnotherResource",
		fmt.Sprintf("The %s resource '%s' is already being used by '%s'", kinds[r.at.collection].noun, used, user)}
}

// internalName is how Compute spells resources when it refuses to delete a health check.
func internalName(at address) string {
	scope := "GLOBAL:global"
	if _, region := at.level(); region != "" {
		scope = "REGION:" + region
	}
	number := crc32.ChecksumIEEE([]byte(at.project))
	return fmt.Sprintf("%s/PROJECT:%d/%s:%s", scope, number, strings.ToUpper(kinds[at.collection].noun), at.name)
}
