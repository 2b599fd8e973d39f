package spec

import (
	"cmp"
	"iter"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// setting is one thing that a spec has an opinion on.
type setting struct {
	field *field
	path  string
	key   string             // of an entry
	value protoreflect.Value // as the cloud is to be sent it
	text  string
}

// settingsOf returns a spec's settings in order of path. It visits only what the spec sets.
func settingsOf(want proto.Message) []setting {
	all := kindOf(want).root.collect(want.ProtoReflect(), make([]setting, 0, 16))
	slices.SortFunc(all, func(a, b setting) int { return strings.Compare(a.path, b.path) })
	return all
}

func findSetting(all []setting, path string) (setting, bool) {
	i, ok := slices.BinarySearchFunc(all, path, func(s setting, path string) int { return strings.Compare(s.path, path) })
	if !ok {
		return setting{}, false
	}
	return all[i], true
}

func (f *field) collect(m protoreflect.Message, all []setting) []setting {
	for desc, value := range m.Range {
		child := f.children[desc.Number()]
		if child.moot(m) {
			continue
		}
		switch child.shape {
		case block:
			all = child.collect(value.Message(), all)
			all = child.collectPresence(value.Message(), all)
		case entries:
			for key, entry := range entriesOf(desc, value) {
				if child.reserved == nil || !child.reserved(key) {
					all = append(all, setting{child, child.path + "[" + quote(key) + "]", key, entry, entryText(desc, entry)})
				}
			}
		default:
			value = child.respelled(m, value)
			if text := child.wish(value); text != "" {
				all = append(all, setting{field: child, path: child.path, value: value, text: text})
			}
		}
	}
	return all
}

// moot reports whether another field of the same block leaves this one without meaning.
func (f *field) moot(holder protoreflect.Message) bool {
	if on := f.onlyWith; on != nil {
		return holder.Has(on.desc) && !holder.Get(on.desc).Bool()
	}
	return f.overrider != nil && holder.Get(f.overrider.desc).Enum() != 0
}

// collectPresence adds what a block says by being there.
func (f *field) collectPresence(m protoreflect.Message, all []setting) []setting {
	if f.presence {
		all = append(all, setting{field: f, path: f.path, text: "{}"})
	}
	// Each such list is its block's only field.
	if list := f.children[1]; list != nil && list.emptiable && !m.Has(list.desc) {
		all = append(all, setting{field: list, path: list.path, text: "[]"})
	}
	return all
}

// wish returns the text of a value in a spec, or "" if it leaves the choice to the cloud.
func (f *field) wish(value protoreflect.Value) string {
	text := fieldText(f.desc, value, f.shape == ordered)
	switch {
	case f.shape != single:
	case f.desc.Enum() != nil && value.Enum() == 0 && !f.zeroCounts, f.filled && isZero(text):
		return ""
	case text == `""` && f.absent != "":
		return f.absent
	}
	return text
}

func (f *field) respelled(holder protoreflect.Message, value protoreflect.Value) protoreflect.Value {
	if f.respell == nil {
		return value
	}
	if f.shape == single {
		return protoreflect.ValueOfString(f.respell(value.String())[0])
	}
	list := holder.NewField(f.in(holder))
	seen := map[string]bool{}
	for i := range value.List().Len() {
		for _, item := range f.respell(value.List().Get(i).String()) {
			if !seen[item] {
				seen[item] = true
				list.List().Append(protoreflect.ValueOfString(item))
			}
		}
	}
	return list
}

// entriesOf yields a map's values, or a list's elements, by key.
func entriesOf(desc protoreflect.FieldDescriptor, value protoreflect.Value) iter.Seq2[string, protoreflect.Value] {
	return func(yield func(string, protoreflect.Value) bool) {
		if desc.IsMap() {
			value.Map().Range(func(key protoreflect.MapKey, v protoreflect.Value) bool { return yield(key.String(), v) })
			return
		}
		for i := range value.List().Len() {
			if item := value.List().Get(i); !yield(elementKey(desc, item), item) {
				return
			}
		}
	}
}

// The only messages in shared lists are taints, which Kubernetes tells apart by key and effect.

func elementKey(list protoreflect.FieldDescriptor, item protoreflect.Value) string {
	if list.Message() == nil {
		return item.String()
	}
	key := list.Message().Fields().ByName("key")
	effect := list.Message().Fields().ByName("effect")
	return item.Message().Get(key).String() + ":" + unquote(valueText(effect, item.Message().Get(effect)))
}

func entryText(desc protoreflect.FieldDescriptor, entry protoreflect.Value) string {
	switch {
	case desc.IsMap():
		return valueText(desc.MapValue(), entry)
	case desc.Message() != nil:
		return quote(entry.Message().Get(desc.Message().Fields().ByName("value")).String())
	}
	return valueText(desc, entry)
}

// reading is a resource in which settings are looked up: the cloud's, or another spec.
type reading struct {
	root    protoreflect.Message
	project string
	lists   map[*field]map[string]protoreflect.Value // shared lists by key, once asked for
}

func read(m proto.Message) *reading {
	r := &reading{root: m.ProtoReflect()}
	if linked, ok := m.(interface{ GetSelfLink() string }); ok {
		r.project = segmentAfter(linked.GetSelfLink(), "projects")
	}
	return r
}

// text returns what the resource holds for a field, or for one key of it.
func (r *reading) text(f *field, key string) string {
	if cluster, ok := r.root.Interface().(*containerpb.Cluster); ok {
		if text := effective(cluster, f.path); text != "" {
			return text
		}
	}
	holder := f.holder(r.root)
	desc := f.in(holder)
	value := holder.Get(desc)
	present := holder.Has(desc)
	switch {
	case f.shape == entries:
		return r.entry(f, desc, value, key)
	case f.shape == block && present:
		return "{}"
	case present:
		return fieldText(desc, f.respelled(holder, value), f.shape == ordered)
	case f.twin != nil && f.twin.has(r.root):
		text := r.text(f.twin, "")
		if f.opposite {
			return strconv.FormatBool(text != "true")
		}
		return text
	case f.absent != "" && (f.absent != "true" || desc.HasPresence() || !holder.IsValid()):
		return f.absent
	}
	return fieldText(desc, value, false)
}

func (r *reading) entry(f *field, desc protoreflect.FieldDescriptor, all protoreflect.Value, key string) string {
	var entry protoreflect.Value
	if desc.IsMap() {
		entry = all.Map().Get(protoreflect.ValueOfString(key).MapKey())
	} else {
		if r.lists[f] == nil {
			if r.lists == nil {
				r.lists = map[*field]map[string]protoreflect.Value{}
			}
			r.lists[f] = map[string]protoreflect.Value{}
			for key, item := range entriesOf(desc, all) {
				r.lists[f][key] = item
			}
		}
		entry = r.lists[f][key]
	}
	if !entry.IsValid() {
		return null
	}
	return entryText(desc, entry)
}

// effective returns the value of a field for which GKE tells the truth elsewhere, or "".
func effective(cluster *containerpb.Cluster, path string) string {
	switch path {
	case "initialClusterVersion":
		return quote(controlPlaneVersion(cluster))
	case "network":
		return quote(cmp.Or(cluster.GetNetworkConfig().GetNetwork(), cluster.GetNetwork()))
	case "subnetwork":
		return quote(cmp.Or(cluster.GetNetworkConfig().GetSubnetwork(), cluster.GetSubnetwork()))
	case "maintenancePolicy.window.dailyMaintenanceWindow.startTime":
		if window := cluster.GetMaintenancePolicy().GetWindow(); window.GetPolicy() != nil && window.GetDailyMaintenanceWindow() == nil {
			return `"a recurring window"`
		}
	case "binaryAuthorization.enabled":
		if mode := cluster.GetBinaryAuthorization().GetEvaluationMode(); mode != 0 {
			return strconv.FormatBool(mode != containerpb.BinaryAuthorization_DISABLED)
		}
	case "binaryAuthorization.evaluationMode":
		//nolint:staticcheck // older clusters have only this
		if b := cluster.GetBinaryAuthorization(); b.GetEvaluationMode() == 0 && b.GetEnabled() {
			return `"PROJECT_SINGLETON_POLICY_ENFORCE"`
		}
	}
	return ""
}
