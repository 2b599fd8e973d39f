package server

import (
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/windlass/windlass/edit"
)

// refuseUnknown finds a field or enum value that this server does not know, and would else ignore.
func refuseUnknown(request protoreflect.Message) error {
	path, problem := findUnknown(request)
	if problem == "" {
		return nil
	}
	if path == "" {
		return edit.Invalid("", "%s", problem)
	}
	return edit.Invalid(path[1:], "%s", problem)
}

// findUnknown builds the path, with a leading dot, only on the way back from a find.
func findUnknown(message protoreflect.Message) (path, problem string) {
	if unknown := message.GetUnknown(); len(unknown) > 0 {
		number, _, _ := protowire.ConsumeTag(unknown)
		return "", "unknown field number " + strconv.Itoa(int(number)) + " in " + string(message.Descriptor().FullName()) + "; leave it out, or upgrade the server"
	}
	for field, value := range message.Range {
		switch {
		case field.Name() == "status": // It is output only.
		case field.IsMap():
			for key, entry := range value.Map().Range {
				if path, problem := unknownValue(field.MapValue(), entry); problem != "" {
					return "." + field.JSONName() + "." + key.String() + path, problem
				}
			}
		case field.IsList():
			for i := range value.List().Len() {
				if path, problem := unknownValue(field, value.List().Get(i)); problem != "" {
					return "." + field.JSONName() + "[" + strconv.Itoa(i) + "]" + path, problem
				}
			}
		default:
			if path, problem := unknownValue(field, value); problem != "" {
				return "." + field.JSONName() + path, problem
			}
		}
	}
	return "", ""
}

func unknownValue(field protoreflect.FieldDescriptor, value protoreflect.Value) (path, problem string) {
	switch {
	case field.Message() != nil:
		return findUnknown(value.Message())
	case field.Enum() != nil && field.Enum().Values().ByNumber(value.Enum()) == nil:
		return "", strconv.Itoa(int(value.Enum())) + " is not a value of " + string(field.Enum().FullName())
	}
	return "", ""
}
