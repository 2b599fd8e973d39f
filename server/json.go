package server

import (
	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	pb "github.com/windlass/windlass/api/windlass/v1"
)

const jsonType = "application/json"

// jsonCodec is protojson, strict in what it reads. It also writes the zeros that are answers, such as
// "reconciling": false; protojson's own option for that would fill specs with empty lists.
type jsonCodec struct{ runtime.JSONPb }

func newJSONCodec() *jsonCodec {
	return &jsonCodec{runtime.JSONPb{
		MarshalOptions:   protojson.MarshalOptions{AllowPartial: true, Resolver: shownTypes{protoregistry.GlobalTypes}},
		UnmarshalOptions: protojson.UnmarshalOptions{RecursionLimit: maxNesting},
	}}
}

func (c *jsonCodec) Marshal(value any) ([]byte, error) {
	if message, ok := value.(proto.Message); ok {
		return c.MarshalOptions.Marshal(shown{message.ProtoReflect()})
	}
	return c.JSONPb.Marshal(value)
}

// showsZero picks our flags, an operation's done, and the numbers in statuses and plans.
func showsZero(field protoreflect.FieldDescriptor) bool {
	if field.HasPresence() || field.Cardinality() == protoreflect.Repeated {
		return false
	}
	switch file := field.ParentFile(); field.Kind() {
	case protoreflect.BoolKind:
		return true
	case protoreflect.Int32Kind, protoreflect.FloatKind:
		return file == pb.File_windlass_v1_status_proto || file == pb.File_windlass_v1_operation_proto || file == pb.File_windlass_v1_rollout_proto
	}
	return false
}

// isOurs tells the messages of our API from the cloud's, and from specs.
func isOurs(message protoreflect.MessageDescriptor) bool {
	return message != nil && (message.ParentFile().Package() == "windlass.v1" || message.ParentFile().Package() == "google.longrunning")
}

// shown is a view of a message in which the fields that showsZero picks count as set.
type shown struct{ protoreflect.Message }

func (m shown) ProtoReflect() protoreflect.Message { return m }

func (m shown) Range(yield func(protoreflect.FieldDescriptor, protoreflect.Value) bool) {
	if !isOurs(m.Descriptor()) {
		m.Message.Range(yield)
		return
	}
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if !m.Has(field) && !showsZero(field) {
			continue
		}
		value := m.Get(field)
		switch {
		case !isOurs(field.Message()) || field.IsMap():
		case field.IsList():
			value = protoreflect.ValueOfList(shownList{value.List()})
		default:
			value = protoreflect.ValueOfMessage(shown{value.Message()})
		}
		if !yield(field, value) {
			return
		}
	}
}

type shownList struct{ protoreflect.List }

func (l shownList) Get(i int) protoreflect.Value {
	return protoreflect.ValueOfMessage(shown{l.List.Get(i).Message()})
}

// shownTypes carries the view into an Any, such as an operation's response.
type shownTypes struct{ *protoregistry.Types }

func (t shownTypes) FindMessageByURL(url string) (protoreflect.MessageType, error) {
	found, err := t.Types.FindMessageByURL(url)
	return shownType{found}, err
}

type shownType struct{ protoreflect.MessageType }

func (t shownType) New() protoreflect.Message { return shown{t.MessageType.New()} }
