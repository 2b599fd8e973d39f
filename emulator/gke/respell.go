package gke

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

var (
	// freeStrings are fields whose letter case means nothing to the emulator.
	freeStrings = []protoreflect.Name{
		"description", "display_name", "min_cpu_platform", "security_group", "topic", "dataset_id", "cpu_manager_policy",
		"container_log_max_size", "cluster_dns_domain", "additive_vpc_scope_dns_domain", "key_name", "boot_disk_kms_key",
		"node_group", "service_account", "disk_type",
	}
	// roundedUpTo gives the multiple that a number may be raised to.
	roundedUpTo = map[protoreflect.Name]int64{
		"disk_size_gb": 10, "size_gb": 10, "pod_pids_limit": 1024, "maximum": 8, "container_log_max_files": 2, "max_surge": 2,
	}
)

// respell changes an answer in ways that no client could foresee. The seed picks about half of the
// fields. The same value always gives the same answer, and respelling that changes nothing more.
func (f *Faults) respell(message proto.Message) {
	if f.RespellSeed != 0 {
		f.respellFields(message.ProtoReflect())
	}
}

func (f *Faults) hash(text string) uint64 {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d/%s", f.RespellSeed, text))
	return binary.BigEndian.Uint64(sum[:])
}

func (f *Faults) respellFields(message protoreflect.Message) {
	for _, field := range setFields(message.Interface()) {
		value := message.Get(field)
		picked := f.hash(string(field.Name()))%2 == 0
		switch {
		case field.IsMap():
			if picked && field.MapValue().Kind() == protoreflect.StringKind {
				key := fmt.Sprintf("added-%04x", f.hash("key")%0x10000)
				value.Map().Set(protoreflect.ValueOfString(key).MapKey(), protoreflect.ValueOfString("true"))
			}
		case field.IsList():
			f.respellList(field, value.List(), picked)
		case field.Message() != nil:
			f.respellFields(value.Message())
		case picked:
			message.Set(field, respellScalar(field, value))
		}
	}
}

func respellScalar(field protoreflect.FieldDescriptor, value protoreflect.Value) protoreflect.Value {
	roundUp := func() int64 {
		step := cmp.Or(roundedUpTo[field.Name()], 1)
		return (value.Int() + step - 1) / step * step
	}
	switch {
	case field.Kind() == protoreflect.StringKind && slices.Contains(freeStrings, field.Name()):
		return protoreflect.ValueOfString(strings.ToUpper(value.String()))
	case field.Kind() == protoreflect.Int32Kind:
		return protoreflect.ValueOfInt32(int32(roundUp()))
	case field.Kind() == protoreflect.Int64Kind:
		return protoreflect.ValueOfInt64(roundUp())
	}
	return value
}

func (f *Faults) respellList(field protoreflect.FieldDescriptor, list protoreflect.List, reorder bool) {
	type ranked struct {
		value protoreflect.Value
		rank  uint64
	}
	items := make([]ranked, list.Len())
	for i := range items {
		if value := list.Get(i); field.Message() == nil {
			items[i] = ranked{value, f.hash(value.String())}
		} else {
			f.respellFields(value.Message())
			items[i] = ranked{value, f.hash(digest(value.Message().Interface()))}
		}
	}
	if reorder {
		slices.SortFunc(items, func(a, b ranked) int { return cmp.Compare(a.rank, b.rank) })
		for i, item := range items {
			list.Set(i, item.value)
		}
	}
}

// ignoredField resolves a path of IgnoreWrites, if it is about this kind of message.
func ignoredField(message proto.Message, path string) []protoreflect.FieldDescriptor {
	kind, path, _ := strings.Cut(path, ".")
	descriptor := message.ProtoReflect().Descriptor()
	if !strings.EqualFold(kind, string(descriptor.Name())) || path == "name" || path == "location" {
		return nil
	}
	return findField(descriptor, path)
}

// undoIgnoredWrites gives each field of IgnoreWrites the value that it had before.
func (f *Faults) undoIgnoredWrites(written, before proto.Message) {
	for _, name := range f.IgnoreWrites {
		path := ignoredField(written, name)
		if path == nil {
			continue
		}
		if value, set := getField(proto.Clone(before).ProtoReflect(), path); set {
			setField(written.ProtoReflect(), path, value)
		} else if _, set := getField(written.ProtoReflect(), path); set {
			holder(written.ProtoReflect(), path).Clear(path[len(path)-1])
		}
	}
}
