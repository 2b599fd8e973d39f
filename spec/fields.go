package spec

import (
	"fmt"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	gkev1 "github.com/windlass/windlass/api/windlass/gke/v1"
	"github.com/windlass/windlass/spec/rules"
)

// shape says how a field is cut into settings.
type shape int

const (
	single  shape = iota // one value
	block                // a message, whose fields are settings of their own
	set                  // a list that the spec gives whole, in any order
	ordered              // a list that the spec gives whole, in order
	entries              // a map or list that the spec shares with others, key by key
)

// field is one place in a kind of spec. Fields are built once and then only read.
type field struct {
	path     string
	desc     protoreflect.FieldDescriptor
	parent   *field
	children map[protoreflect.FieldNumber]*field
	shape    shape
	rule     rules.Rule
	traits
}

// kind is all the fields of one root message.
type kind struct {
	name   string
	root   *field
	table  rules.Table
	byPath map[string]*field
}

var kinds sync.Map // by the root's descriptor

func kindOf(want proto.Message) *kind {
	desc := want.ProtoReflect().Descriptor()
	if k, ok := kinds.Load(desc); ok {
		return k.(*kind)
	}
	k := &kind{name: string(desc.Name()), root: &field{shape: block}, byPath: map[string]*field{}}
	k.table = rules.Tables[k.name]
	if k.table == nil || !isOurs(desc) {
		panic(fmt.Sprintf("spec: %s is not a spec", desc.FullName()))
	}
	k.grow(k.root, desc)
	k.learnTraits()
	kinds.Store(desc, k)
	return k
}

func clusterKind() *kind { return kindOf(&gkev1.Cluster{}) }

func isOurs(desc protoreflect.MessageDescriptor) bool {
	return strings.HasPrefix(string(desc.FullName()), "windlass.")
}

func (k *kind) grow(parent *field, message protoreflect.MessageDescriptor) {
	parent.children = map[protoreflect.FieldNumber]*field{}
	for i := range message.Fields().Len() {
		desc := message.Fields().Get(i)
		path := strings.TrimPrefix(parent.path+"."+desc.JSONName(), ".")
		f := &field{path: path, desc: desc, parent: parent, rule: k.table.For(path)}
		parent.children[desc.Number()] = f
		k.byPath[path] = f
		switch {
		case desc.IsMap():
			f.shape = entries
		case desc.IsList():
			f.shape = set
		case desc.Message() != nil && isOurs(desc.Message()):
			f.shape = block
			k.grow(f, desc.Message())
		}
	}
}

// must returns a field that our own tables name.
func (k *kind) must(path string) *field {
	f := k.byPath[path]
	if f == nil {
		panic(fmt.Sprintf("spec: %s has no field %s", k.name, path))
	}
	return f
}

// locate splits a setting's path into its field and, for an entry, its key. The field is nil for a
// stored path that this release does not know.
func (k *kind) locate(path string) (f *field, key string) {
	name, rest, keyed := strings.Cut(path, "[")
	f = k.byPath[name]
	if f == nil || keyed != (f.shape == entries) {
		return nil, ""
	}
	return f, unquote(strings.TrimSuffix(rest, "]"))
}

// in returns the field's descriptor in a message of ours or of the cloud's: the numbers agree.
func (f *field) in(holder protoreflect.Message) protoreflect.FieldDescriptor {
	return holder.Descriptor().Fields().ByNumber(f.desc.Number())
}

// holder returns the message in which the field stands, which is read-only if it is absent.
func (f *field) holder(root protoreflect.Message) protoreflect.Message {
	if f.parent.desc == nil {
		return root
	}
	above := f.parent.holder(root)
	return above.Get(f.parent.in(above)).Message()
}

// presentHolder is holder, but nil if that is absent. Most blocks are, and reflecting on those is slow.
func (f *field) presentHolder(root protoreflect.Message) protoreflect.Message {
	if f.parent.desc == nil {
		return root
	}
	above := f.parent.presentHolder(root)
	if above == nil {
		return nil
	}
	desc := f.parent.in(above)
	if !above.Has(desc) {
		return nil
	}
	return above.Get(desc).Message()
}

func (f *field) get(root protoreflect.Message) (value protoreflect.Value, present bool) {
	holder := f.holder(root)
	desc := f.in(holder)
	return holder.Get(desc), holder.Has(desc)
}

func (f *field) has(root protoreflect.Message) bool {
	holder := f.presentHolder(root)
	return holder != nil && holder.Has(f.in(holder))
}

// open is holder for writing to a spec: it makes any block that is missing.
func (f *field) open(root protoreflect.Message) protoreflect.Message {
	if f.parent.desc == nil {
		return root
	}
	return f.parent.open(root).Mutable(f.parent.desc).Message()
}

func (f *field) clear(root protoreflect.Message) {
	if holder := f.presentHolder(root); holder != nil && holder.IsValid() {
		holder.Clear(f.desc)
	}
}

// drop clears fields of a spec by their paths, given as words.
func drop(m proto.Message, paths string) {
	k := kindOf(m)
	for path := range strings.FieldsSeq(paths) {
		k.must(path).clear(m.ProtoReflect())
	}
}

// Convert copies a spec into the cloud's message of the same name, or back. What the target has no
// field for, such as status and credentials, is left out.
func Convert(from, to proto.Message) {
	wire, err := proto.Marshal(from)
	if err == nil {
		err = proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(wire, to)
	}
	if err != nil {
		// Only invalid UTF-8 fails, which no decoded message holds and Validate refuses.
		panic(fmt.Sprintf("spec: convert %T to %T: %v", from, to, err))
	}
}

func converted[M proto.Message](from proto.Message, to M) M {
	Convert(from, to)
	return to
}
