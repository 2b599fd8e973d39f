package spec

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Values are compared, stored and shown as compact JSON. It is written here because protojson
// varies its spacing from build to build, and baselines outlive a build.

const null = "null"

func isZero(text string) bool {
	switch text {
	case null, "false", "0", `""`, "[]", `"0s"`:
		return true
	}
	return false
}

func quote(s string) string {
	if !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		return `"` + s + `"`
	}
	text, _ := json.Marshal(s) // a string always marshals
	return string(text)
}

// unquote returns the string that text holds, or "" if it holds something else.
func unquote(text string) string {
	if len(text) >= 2 && text[0] == '"' && !strings.Contains(text, `\`) {
		return text[1 : len(text)-1]
	}
	var s string
	if text != "" && json.Unmarshal([]byte(text), &s) != nil {
		return ""
	}
	return s
}

// fieldText writes a field's whole value. A list is sorted unless its order has meaning.
func fieldText(desc protoreflect.FieldDescriptor, value protoreflect.Value, inOrder bool) string {
	if !desc.IsList() {
		return valueText(desc, value)
	}
	items := make([]string, value.List().Len())
	for i := range items {
		items[i] = valueText(desc, value.List().Get(i))
	}
	if !inOrder {
		slices.Sort(items)
		items = slices.Compact(items)
	}
	return "[" + strings.Join(items, ",") + "]"
}

// valueText writes one value, or one element, of a field.
func valueText(desc protoreflect.FieldDescriptor, value protoreflect.Value) string {
	switch desc.Kind() {
	case protoreflect.StringKind:
		return quote(value.String())
	case protoreflect.BoolKind:
		return strconv.FormatBool(value.Bool())
	case protoreflect.FloatKind:
		return strconv.FormatFloat(value.Float(), 'g', -1, 32)
	case protoreflect.EnumKind:
		if name := desc.Enum().Values().ByNumber(value.Enum()); name != nil {
			return quote(string(name.Name()))
		}
	case protoreflect.MessageKind:
		return messageText(value.Message())
	}
	return value.String()
}

func messageText(m protoreflect.Message) string {
	if !m.IsValid() {
		return null
	}
	if m.Descriptor().ParentFile().Package() == "google.protobuf" {
		// Durations, instants and wrappers are single tokens, with no spacing to vary.
		if text, err := protojson.Marshal(m.Interface()); err == nil {
			return string(text)
		}
	}
	members := map[string]string{}
	for desc, value := range m.Range {
		members[desc.JSONName()] = fieldText(desc, value, true)
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(members)) {
		parts = append(parts, quote(name)+":"+members[name])
	}
	return "{" + strings.Join(parts, ",") + "}"
}
