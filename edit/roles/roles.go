// Package roles says which role each field of the API needs, by what setting it does.
//
// Whatever grants IAM, runs code on nodes, names an identity, skips a safety check or loosens a guard
// needs admin. A declaration is judged by how it changes, so every route to a change gets the same answer.
package roles

import (
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/record"
)

// Rows gives each field of one message its rule. Fields are listed as words, by their JSON names. A
// field that is not listed is judged by the rows of its own message, and without those needs admin.
type Rows struct {
	// Anyone lists the fields that need no more than the method's own role.
	Anyone string
	// Admin lists those that only an admin may set, change or drop.
	Admin string
	// Guards lists protections that whoever creates a resource may choose, and only an admin may change later.
	Guards string
	// AdminWhen holds the fields for which only some changes need admin.
	AdminWhen map[string]Loosens
}

// Loosens reports whether a change of value needs admin. An unset field has its zero value.
type Loosens func(before, after protoreflect.Value) bool

// rule is one field's row.
type rule struct {
	anyone  bool
	guard   bool
	loosens Loosens
	// below is set for a field that is judged by the rows of its message.
	below bool
}

// rules holds each field's rule once it has been looked up, by its descriptor.
var rules sync.Map

func ruleOf(field protoreflect.FieldDescriptor) rule {
	if known, ok := rules.Load(field); ok {
		return known.(rule)
	}
	found, _ := lookUp(field)
	rules.Store(field, found)
	return found
}

func lookUp(field protoreflect.FieldDescriptor) (found rule, listed bool) {
	rows := Table[field.ContainingMessage().FullName()]
	lists := func(words string) bool { return slices.Contains(strings.Fields(words), field.JSONName()) }
	switch {
	case lists(rows.Admin):
		return rule{}, true
	case lists(rows.Guards):
		return rule{guard: true}, true
	case rows.AdminWhen[field.JSONName()] != nil:
		return rule{loosens: rows.AdminWhen[field.JSONName()]}, true
	case lists(rows.Anyone), field.ParentFile().Package() == "windlass.v1" && lists(everywhere):
		return rule{anyone: true}, true
	}
	if message := messageOf(field); message != nil {
		_, listed = Table[message.FullName()]
	}
	return rule{below: listed}, listed
}

// messageOf returns the message that a field holds one or more of, or nil.
func messageOf(field protoreflect.FieldDescriptor) protoreflect.MessageDescriptor {
	if field.IsMap() {
		return field.MapValue().Message()
	}
	return field.Message()
}

// Unlisted returns the fields of a message, and of those that it is judged by, that have no row.
func Unlisted(message protoreflect.MessageDescriptor) []string {
	var missing []string
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		found, listed := lookUp(field)
		if !listed {
			missing = append(missing, string(message.FullName())+": "+field.JSONName())
		} else if found.below {
			missing = append(missing, Unlisted(messageOf(field))...)
		}
	}
	return missing
}

// setting is one field whose new value needs admin.
type setting struct {
	path  string
	field protoreflect.FieldDescriptor
	// holder is the message that has the new value.
	holder protoreflect.Message
}

// key is the same for the same value at the same path.
func (s setting) key() string {
	alone := s.holder.New()
	if s.holder.Has(s.field) {
		alone.Set(s.field, s.holder.Get(s.field))
	}
	value, _ := proto.MarshalOptions{Deterministic: true}.Marshal(alone.Interface()) // It was decoded.
	return s.path + "=" + string(value)
}

// compare lists the fields that need admin to go from one message to another. A resource that is
// being created has no guard to change.
func compare(prefix string, before, after protoreflect.Message, created bool) []setting {
	var found []setting
	fields := after.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		r := ruleOf(field)
		if r.anyone || r.guard && created || !before.Has(field) && !after.Has(field) {
			continue
		}
		old := before.Get(field)
		value := after.Get(field)
		path := prefix + field.JSONName()
		switch {
		case r.below && field.Cardinality() != protoreflect.Repeated && old.Message().Interface() == value.Message().Interface():
			// A write shares what it leaves alone.
		case r.below && field.Cardinality() != protoreflect.Repeated:
			found = append(found, compare(path+".", old.Message(), value.Message(), created)...)
		case before.Has(field) == after.Has(field) && old.Equal(value):
		case r.loosens == nil || r.loosens(old, value):
			found = append(found, setting{path, field, after})
		}
	}
	return found
}

// compareNew is compare for a message that had no earlier form.
func compareNew(message proto.Message) []setting {
	return compare("", message.ProtoReflect().Type().Zero(), message.ProtoReflect(), true)
}

// AdminOption returns the path of an option that only an admin may give in a request or rollout, or "".
func AdminOption(request proto.Message) string {
	if found := compareNew(request); len(found) > 0 {
		return found[0].path
	}
	return ""
}

// AdminChange returns the path of a field that only an admin may change as a write does, or "". Either
// record may be nil.
func AdminChange(before, after *record.Cluster) string {
	// A provider's own kind of resource is only stored as a cluster. Its methods have their roles.
	if after == nil || after == before || !strings.Contains(after.Resource.GetName(), "/clusters/") {
		return ""
	}
	var old *pb.Cluster
	if before != nil {
		old = before.Resource
	}
	if found := compare("", old.ProtoReflect(), after.Resource.ProtoReflect(), before == nil); len(found) > 0 {
		return found[0].path
	}
	inUse := sync.OnceValue(func() map[string]bool { return settingsInUse(before) })
	for _, p := range after.Pools {
		var found []setting
		if stored := record.PoolIn(before, p.Resource.GetName()); stored == nil {
			found = slices.DeleteFunc(compareNew(p.Resource), func(s setting) bool { return inUse()[s.key()] })
		} else if stored != p {
			found = compare("", stored.Resource.ProtoReflect(), p.Resource.ProtoReflect(), false)
		}
		if len(found) > 0 {
			return "nodePools." + p.ID() + "." + found[0].path
		}
	}
	return ""
}

// settingsInUse holds what an admin has already allowed in the specs of a cluster's pools. A new pool may
// have the same, or else operators could only make pools that run as the project's default account.
func settingsInUse(c *record.Cluster) map[string]bool {
	keys := map[string]bool{}
	if c == nil {
		return keys
	}
	for _, p := range c.Pools {
		for _, s := range compareNew(p.Resource) {
			if s.field.ContainingMessage() != p.Resource.ProtoReflect().Descriptor() {
				keys[s.key()] = true
			}
		}
	}
	return keys
}
