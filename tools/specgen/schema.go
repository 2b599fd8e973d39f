package main

import (
	"slices"
	"strings"

	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/windlass/windlass/spec/rules"
)

// settable overrides Google's annotations, by message and field.
var settable = map[string]bool{
	// Declared beside the spec.
	"Cluster.node_pools": false,
	// Credentials.
	"MasterAuth.username": false,
	"MasterAuth.password": false,
	// The server's own, though not annotated so.
	"Cluster.conditions":                 false,
	"Cluster.label_fingerprint":          false,
	"MaintenancePolicy.resource_version": false,
	"NodeManagement.upgrade_options":     false,
	// Read-only in a Cluster, but ClusterUpdate sets them.
	"IPAllocationPolicy.additional_pod_ranges_config": true,
	"IPAllocationPolicy.additional_ip_ranges_configs": true,
	"NodePoolAutoConfig.linux_node_config":            true,
}

func kept(field protoreflect.FieldDescriptor) bool {
	message := string(field.Parent().Name())
	if keep, ok := settable[message+"."+string(field.Name())]; ok {
		return keep
	}
	if _, isRoot := rules.Tables[message]; isRoot && (field.Name() == "name" || field.Name() == "etag") {
		return false
	}
	behavior, _ := proto.GetExtension(field.Options(), annotations.E_FieldBehavior).([]annotations.FieldBehavior)
	return !slices.Contains(behavior, annotations.FieldBehavior_OUTPUT_ONLY)
}

func keptFields(message protoreflect.MessageDescriptor) []protoreflect.FieldDescriptor {
	var fields []protoreflect.FieldDescriptor
	for i := range message.Fields().Len() {
		if field := message.Fields().Get(i); kept(field) {
			fields = append(fields, field)
		}
	}
	return fields
}

func deprecated(field protoreflect.FieldDescriptor) bool {
	return field.Options().(*descriptorpb.FieldOptions).GetDeprecated()
}

// use is one place at which a field appears; messages are shared, so a field may have several.
type use struct {
	root  root
	path  string
	field protoreflect.FieldDescriptor
	rule  rules.Rule
	block bool // it holds fields of its own
}

// schema is all that a family's roots reach.
type schema struct {
	family
	uses    []use
	byField map[protoreflect.FullName][]use
	types   map[protoreflect.FullName]bool
	top     []protoreflect.Descriptor // the types that are not nested, in order of first use
	imports []string
}

func survey(f family) *schema {
	s := &schema{family: f, byField: map[protoreflect.FullName][]use{}, types: map[protoreflect.FullName]bool{}}
	for _, r := range f.roots {
		s.need(r.message)
		s.visit(r, r.message, "")
	}
	slices.Sort(s.imports)
	s.imports = slices.Compact(s.imports)
	return s
}

func (s *schema) visit(r root, message protoreflect.MessageDescriptor, prefix string) {
	for _, field := range keptFields(message) {
		path := prefix + field.JSONName()
		named := namedType(field)
		child, isMessage := named.(protoreflect.MessageDescriptor)
		u := use{r, path, field, rules.Tables[string(r.message.Name())].For(path), isMessage && s.owns(child)}
		s.uses = append(s.uses, u)
		s.byField[field.FullName()] = append(s.byField[field.FullName()], u)
		if named != nil {
			s.need(named)
		}
		if u.block {
			s.visit(r, child, path+".")
		}
	}
}

// need marks a type, and those it is nested in, to be written or imported.
func (s *schema) need(d protoreflect.Descriptor) {
	switch {
	case !s.owns(d):
		s.imports = append(s.imports, d.ParentFile().Path())
	case !s.types[d.FullName()]:
		s.types[d.FullName()] = true
		if parent, nested := d.Parent().(protoreflect.MessageDescriptor); nested {
			s.need(parent)
		} else {
			s.top = append(s.top, d)
		}
	}
}

func (s *schema) owns(d protoreflect.Descriptor) bool {
	return d.ParentFile().Package() == s.roots[0].message.ParentFile().Package()
}

// namedType returns the message or enum that a field holds, or nil for a scalar.
func namedType(field protoreflect.FieldDescriptor) protoreflect.Descriptor {
	switch {
	case field.IsMap():
		return namedType(field.MapValue())
	case field.Message() != nil:
		return field.Message()
	case field.Enum() != nil:
		return field.Enum()
	}
	return nil
}

// effect says in a sentence or two what changing the field does.
func (u use) effect() string {
	var text string
	switch rule := u.rule; {
	case rule.Class == rules.Initial:
		text = "Used at creation only."
	case rule.Class == rules.Replace && u.root.message.Name() == "Cluster":
		text = "A change needs ReplaceCluster."
	case rule.Class == rules.Replace:
		text = "A change needs a new resource."
	case rule.Class == rules.Rotate && rule.Method != "":
		text = "A change rotates the pool; with IN_PLACE, GKE rolls its nodes."
	case rule.Class == rules.Rotate:
		text = "A change rotates the pool."
	case rule.Disruption == rules.RecreatesNodes:
		text = "Updated in place; the cloud recreates nodes."
	case rule.Disruption == rules.ControlPlaneDown:
		text = "Updated in place; a zonal control plane is down meanwhile."
	default:
		text = "Updated in place."
	}
	if u.block && u.mixed() {
		text = "Its fields differ in what a change does."
	}
	return strings.TrimSpace(text + " " + u.rule.Note)
}

// mixed reports whether some field below this one has another class.
func (u use) mixed() bool {
	return slices.ContainsFunc(rules.Tables[string(u.root.message.Name())], func(r rules.Rule) bool {
		return rules.Within(r.Path, u.path) && r.Class != u.rule.Class
	})
}
