package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
)

type schema struct {
	Ref   string `json:"$ref"`
	AllOf []*schema
	// Type is a name or a list of names.
	Type       any
	Enum       []string
	Items      *schema
	Properties map[string]*schema
	// AdditionalProperties is the type of a map's values.
	AdditionalProperties *anyOrSchema
}

type anyOrSchema struct{ *schema }

func (a *anyOrSchema) UnmarshalJSON(data []byte) error {
	if string(data) == "true" {
		return nil
	}
	return json.Unmarshal(data, &a.schema)
}

var (
	// packages lose their long names. Only our own types go without a prefix.
	packages = strings.NewReplacer("windlass.v1.", "", "windlass.gke.v1.", "Gke", "windlass.multicloud.v1.", "Multicloud",
		"google.longrunning.", "", "google.rpc.", "", "google.type.", "", "google.container.v1.", "Container",
		"google.cloud.gkemulticloud.v1.", "GkeMulticloud", ".", "_")
	scalars = map[string]string{"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
)

// python returns the type of a schema's values. Prefix goes before the name of a model.
func (s *schema) python(prefix string) string {
	switch {
	case s == nil:
		return "Any"
	case s.Ref != "":
		return prefix + packages.Replace(path.Base(s.Ref))
	case len(s.AllOf) == 1:
		return s.AllOf[0].python(prefix)
	case s.Enum != nil:
		return "Literal['" + strings.Join(s.Enum, "', '") + "']"
	case s.Items != nil:
		return "list[" + s.Items.python(prefix) + "]"
	case s.AdditionalProperties != nil:
		return "dict[str, " + s.AdditionalProperties.python(prefix) + "]"
	}
	names, several := s.Type.([]any)
	if !several {
		names = []any{s.Type}
	}
	var types []string
	for _, name := range names {
		types = append(types, cmp.Or(scalars[fmt.Sprint(name)], "Any"))
	}
	return strings.Join(types, " | ")
}

// models uses TypedDict's call form, as some fields are named like Python's keywords.
func models(api document) string {
	var out strings.Builder
	out.WriteString("\nfrom typing import Any, Literal, TypedDict\n\n")
	for _, full := range sortedKeys(api.Components.Schemas) {
		name := packages.Replace(full)
		s := api.Components.Schemas[full]
		if s.Type != "object" {
			fmt.Fprintf(&out, "%s = %s\n", name, s.python(""))
			continue
		}
		fmt.Fprintf(&out, "%s = TypedDict(%[1]q, {\n", name)
		for _, field := range sortedKeys(s.Properties) {
			fmt.Fprintf(&out, "    %q: %s,\n", field, strconv.Quote(s.Properties[field].python("")))
		}
		out.WriteString("}, total=False)\n")
	}
	return out.String()
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
