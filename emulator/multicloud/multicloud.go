// Package multicloud emulates GKE on AWS and Azure over gRPC: the resources and their rules, with no
// machines or Kubernetes behind them.
package multicloud

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	mc "cloud.google.com/go/gkemulticloud/apiv1/gkemulticloudpb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/windlass/windlass/emulator/faults"
	"github.com/windlass/windlass/emulator/internal/timers"
	"github.com/windlass/windlass/emulator/rest"
)

const (
	defaultPageSize    = 50
	operationRetention = 24 * time.Hour
)

// Faults change how the API behaves.
type Faults struct {
	// UnregisteredApplications are Azure applications that know no client's certificate.
	UnregisteredApplications []string `json:"unregisteredApplications,omitempty"`
}

// API is the emulated Multicloud API. Every name in it has its project's number.
type API struct {
	operationTime time.Duration

	mu           sync.Mutex
	timers       *timers.Set
	serial       int
	resources    map[string]object
	operations   map[string]*longrunningpb.Operation
	unregistered []string
}

// New registers the API on a server, behind a gate.
func New(server *grpc.Server, gate *faults.Gate, operationTime time.Duration) *API {
	a := &API{operationTime: operationTime, resources: map[string]object{}, operations: map[string]*longrunningpb.Operation{}}
	a.timers = timers.New(&a.mu)
	for _, file := range []protoreflect.FileDescriptor{
		mc.File_google_cloud_gkemulticloud_v1_aws_service_proto, mc.File_google_cloud_gkemulticloud_v1_azure_service_proto,
		longrunningpb.File_google_longrunning_operations_proto,
	} {
		service := file.Services().Get(0)
		description := &grpc.ServiceDesc{ServiceName: string(service.FullName())}
		for i := range service.Methods().Len() {
			if method := service.Methods().Get(i); served.MatchString(string(method.Name())) {
				description.Methods = append(description.Methods, grpc.MethodDesc{MethodName: string(method.Name()), Handler: a.handler(gate, method)})
			}
		}
		server.RegisterService(description, nil)
	}
	return a
}

// Close stops the operations that are running.
func (a *API) Close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.timers.Close()
}

// AddFaults adds to the faults in force.
func (a *API) AddFaults(more Faults) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.unregistered = append(a.unregistered, more.UnregisteredApplications...)
}

// ClearFaults ends them.
func (a *API) ClearFaults() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.unregistered = nil
}

// Resources returns copies of those in a collection, such as projects/P/locations/L/azureClients.
func (a *API) Resources(collection string) (found []proto.Message) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, name := range a.namesIn(numbered(collection)) {
		found = append(found, proto.Clone(a.resources[name].Interface()))
	}
	return found
}

var (
	served       = regexp.MustCompile(`^(Create|Get|List|Update|Delete)((?:Aws|Azure)(?:Cluster|NodePool|Client|ServerConfig))s?$|^GetOperation$`)
	inGoogleArea = regexp.MustCompile(`^projects/[^/]+/locations/[a-z]+-[a-z]+[0-9]+(/|$)`)
)

func newObject(name protoreflect.FullName) object {
	kind, _ := protoregistry.GlobalTypes.FindMessageByName(name) // descriptors name only messages that are linked
	return object{kind.New()}
}

func (a *API) handler(gate *faults.Gate, method protoreflect.MethodDescriptor) grpc.MethodHandler {
	parts := served.FindStringSubmatch(string(method.Name()))
	verb := parts[1]
	kind := parts[2]
	return func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		request := newObject(method.Input().FullName())
		if err := decode(request.Interface()); err != nil {
			return nil, err
		}
		call := faults.Call{Service: faults.Multicloud, Method: string(method.Name()), Resource: target(verb, kind, request)}
		call.Write = verb == "Create" || verb == "Update" || verb == "Delete"
		if call.Write {
			call.Body, _ = protojson.Marshal(request.Interface()) // it was just decoded
		}
		return gate.ServeGRPC(ctx, call, func() (any, error) {
			if !inGoogleArea.MatchString(call.Resource) {
				return nil, invalid("%q is not in a supported Google Cloud region", call.Resource)
			}
			a.mu.Lock()
			defer a.mu.Unlock()
			answer, err := a.serve(verb, kind, numbered(call.Resource), request, method.Output().FullName())
			if err != nil {
				return nil, err
			}
			return proto.Clone(answer), nil
		})
	}
}

// bodyField is the field of a request that holds the resource, such as awsNodePool.
func bodyField(kind string) string { return "a" + kind[1:] }

// target returns the resource or collection that a request is about.
func target(verb, kind string, request object) string {
	switch verb {
	case "Create":
		return request.text("parent") + "/" + bodyField(kind) + "s/" + request.text(bodyField(kind)+"Id")
	case "List":
		return request.text("parent") + "/" + bodyField(kind) + "s"
	case "Update":
		return request.text(bodyField(kind) + ".name")
	}
	return request.text("name")
}

// numbered gives a name its project's number, as the real API does in every answer.
func numbered(name string) string {
	parts := strings.Split(name, "/")
	if _, err := strconv.ParseUint(parts[1], 10, 64); err != nil {
		parts[1] = rest.ProjectNumber(parts[1])
	}
	return strings.Join(parts, "/")
}

func (a *API) serve(verb, kind, name string, request object, answer protoreflect.FullName) (proto.Message, error) {
	switch resource, found := a.resources[name]; {
	case kind == "" && a.operations[name] != nil:
		return a.operations[name], nil
	case strings.HasSuffix(kind, "ServerConfig"):
		return serverConfig(kind, name, newObject(answer)), nil
	case verb == "List":
		return a.list(kind, name, request, newObject(answer))
	case verb == "Create":
		return a.create(kind, name, request)
	case !found && verb == "Delete" && request.get("allowMissing").Bool():
		return &longrunningpb.Operation{Done: true}, nil
	case !found || kind != string(resource.Descriptor().Name()):
		return nil, notFound(name)
	case verb == "Update":
		return a.update(kind, resource, request)
	case verb == "Delete":
		return a.delete(resource, request)
	default:
		return resource.Interface(), nil
	}
}

func (a *API) namesIn(collection string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(a.resources)), func(name string) bool {
		id, within := strings.CutPrefix(name, collection+"/")
		return !within || strings.Contains(id, "/")
	})
}

func (a *API) list(kind, collection string, request, answer object) (proto.Message, error) {
	if cluster := numbered(request.text("parent")); strings.HasSuffix(kind, "NodePool") && !a.exists(cluster) {
		return nil, notFound(cluster)
	}
	size := int(request.get("pageSize").Int())
	if size <= 0 {
		size = defaultPageSize
	}
	names := slices.DeleteFunc(a.namesIn(collection), func(name string) bool { return name <= request.text("pageToken") })
	if len(names) > size {
		names = names[:size]
		answer.set("nextPageToken", names[size-1])
	}
	list := answer.Mutable(answer.field(bodyField(kind) + "s")).List()
	for _, name := range names {
		list.Append(protoreflect.ValueOfMessage(a.resources[name].Message))
	}
	return answer.Interface(), nil
}

func (a *API) exists(name string) bool {
	_, found := a.resources[name]
	return found
}

// start puts a resource in a state for as long as an operation takes. Finish gives its outcome.
func (a *API) start(verb, state string, resource, request object, finish func() error) *longrunningpb.Operation {
	if request.get("validateOnly").Bool() {
		return &longrunningpb.Operation{} // what the real API returns is unknown, so this cannot be polled
	}
	name := resource.text("name")
	a.resources[name] = resource
	a.touch(resource, state)
	metadata := &mc.OperationMetadata{CreateTime: timestamppb.Now(), Target: name, Verb: verb}
	operation := &longrunningpb.Operation{Name: fmt.Sprintf("%s/operations/%08x", strings.Join(strings.Split(name, "/")[:4], "/"), a.serial)}
	operation.Metadata, _ = anypb.New(metadata) // it holds only text that was decoded
	a.operations[operation.Name] = operation
	a.timers.After(a.operationTime, func() {
		err := finish()
		a.touch(resource, "RUNNING")
		metadata.EndTime = timestamppb.Now()
		operation.Done = true
		operation.Metadata, _ = anypb.New(metadata)
		response, _ := anypb.New(resource.Interface())
		operation.Result = (&longrunningpb.Operation_Response{Response: response})
		if err != nil {
			operation.Result = &longrunningpb.Operation_Error{Error: status.Convert(err).Proto()}
		} else if !a.exists(name) {
			*response = anypb.Any{TypeUrl: "type.googleapis.com/google.protobuf.Empty"}
		}
		a.timers.After(operationRetention, func() { delete(a.operations, operation.Name) })
	})
	return operation
}

func (a *API) touch(resource object, state string) {
	a.serial++
	resource.set("reconciling", state != "RUNNING")
	resource.set("updateTime", timestamppb.Now().ProtoReflect())
	if field := resource.field("state"); field != nil {
		resource.set("state", field.Enum().Values().ByName(protoreflect.Name(state)).Number())
		resource.set("etag", strconv.Itoa(a.serial))
	}
}

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

func notFound(name string) error {
	return status.Errorf(codes.NotFound, "resource %q was not found", name)
}

func notNow(format string, args ...any) error {
	return status.Errorf(codes.FailedPrecondition, format, args...)
}

// object is any message of the API, whose fields are reached by dotted paths in either spelling.
type object struct{ protoreflect.Message }

func (o object) field(name string) protoreflect.FieldDescriptor {
	if field := o.Descriptor().Fields().ByName(protoreflect.Name(name)); field != nil {
		return field
	}
	return o.Descriptor().Fields().ByJSONName(name)
}

// locate returns the message that holds a path's field, or a nil field if there is no such path.
func (o object) locate(path string, open bool) (object, protoreflect.FieldDescriptor) {
	name, rest, deeper := strings.Cut(path, ".")
	switch field := o.field(name); {
	case field == nil || !deeper:
		return o, field
	case open:
		return object{o.Mutable(field).Message()}.locate(rest, open)
	default:
		return object{o.Get(field).Message()}.locate(rest, open)
	}
}

func (o object) has(path string) bool {
	holder, field := o.locate(path, false)
	return field != nil && holder.Has(field)
}

func (o object) get(path string) protoreflect.Value {
	holder, field := o.locate(path, false)
	return holder.Get(field)
}

func (o object) text(path string) string {
	if !o.has(path) {
		return ""
	}
	return o.get(path).String()
}

func (o object) set(path string, value any) {
	holder, field := o.locate(path, true)
	holder.Set(field, protoreflect.ValueOf(value))
}

// copyFrom writes one path as an update mask does: what the source lacks is cleared.
func (o object) copyFrom(source object, path string) {
	if holder, field := o.locate(path, true); source.has(path) {
		holder.Set(field, source.get(path))
	} else {
		holder.Clear(field)
	}
}

func (o object) clone() object { return object{proto.Clone(o.Interface()).ProtoReflect()} }
