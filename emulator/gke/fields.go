package gke

import (
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// findField returns the fields along a dotted path of protobuf or JSON names, or nil.
func findField(message protoreflect.MessageDescriptor, path string) []protoreflect.FieldDescriptor {
	var fields []protoreflect.FieldDescriptor
	for name := range strings.SplitSeq(path, ".") {
		if message == nil {
			return nil
		}
		field := message.Fields().ByTextName(name)
		if field == nil {
			field = message.Fields().ByJSONName(name)
		}
		if field == nil {
			return nil
		}
		fields = append(fields, field)
		message = nil
		if field.Cardinality() != protoreflect.Repeated {
			message = field.Message()
		}
	}
	return fields
}

// getField returns the value at a path, and whether it is set.
func getField(message protoreflect.Message, path []protoreflect.FieldDescriptor) (protoreflect.Value, bool) {
	last := len(path) - 1
	for _, field := range path[:last] {
		message = message.Get(field).Message()
	}
	return message.Get(path[last]), message.Has(path[last])
}

// holder returns the message that holds the last field of a path, creating those on the way.
func holder(message protoreflect.Message, path []protoreflect.FieldDescriptor) protoreflect.Message {
	for _, field := range path[:len(path)-1] {
		message = message.Mutable(field).Message()
	}
	return message
}

// setField stores a value, which the message then owns.
func setField(message protoreflect.Message, path []protoreflect.FieldDescriptor, value protoreflect.Value) {
	holder(message, path).Set(path[len(path)-1], value)
}

// setFields returns the fields that a message sets, in the order of their declaration.
func setFields(message proto.Message) []protoreflect.FieldDescriptor {
	var set []protoreflect.FieldDescriptor
	fields := message.ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		if message.ProtoReflect().Has(fields.Get(i)) {
			set = append(set, fields.Get(i))
		}
	}
	return set
}

// replaceFields replaces each field that from sets, whole, and keeps the others.
func replaceFields(into, from proto.Message) {
	for _, field := range setFields(from) {
		into.ProtoReflect().Set(field, from.ProtoReflect().Get(field))
	}
}

// destination returns the first of the paths that holds values like those of field, or nil.
func destination(message proto.Message, field protoreflect.FieldDescriptor, paths ...string) []protoreflect.FieldDescriptor {
	for _, path := range paths {
		found := findField(message.ProtoReflect().Descriptor(), path)
		if found == nil {
			continue
		}
		if last := found[len(found)-1]; last.Kind() == field.Kind() && last.Message() == field.Message() && last.IsList() == field.IsList() {
			return found
		}
	}
	return nil
}
