package spec

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	gkev1 "github.com/windlass/windlass/api/windlass/gke/v1"
)

// overlay lays a spec's settings over a live resource. That is first converted to a spec too,
// which leaves behind all that is read-only.
type overlay struct {
	kind       *kind
	want, live protoreflect.Message
	settings   []setting
}

func newOverlay(want, live proto.Message) *overlay {
	// The result shares values with the spec, and is tidied afterwards.
	want = proto.Clone(want)
	return &overlay{kindOf(want), want.ProtoReflect(), live.ProtoReflect(), settingsOf(want)}
}

// apply makes the changes that the differences call for.
func (o *overlay) apply(diffs []Difference) {
	lists := map[*field]map[string]protoreflect.Value{}
	for _, d := range diffs {
		f, key := o.kind.locate(d.Path)
		s, _ := findSetting(o.settings, d.Path)
		switch {
		case f == nil || d.Cause == Released || s.field == nil && !d.Removal:
		case f.shape == entries && f.desc.IsMap():
			o.putKey(f, key, s.value)
		case f.shape == entries:
			if lists[f] == nil {
				lists[f] = map[string]protoreflect.Value{}
			}
			lists[f][key] = s.value
		case f.shape == block:
			f.open(o.live).Mutable(f.desc)
		default:
			o.put(f, s.value)
			if !d.Removal && (!isZero(s.text) || f.overrider != nil) {
				o.displaceRivals(f)
			}
		}
	}
	for f, changes := range lists {
		o.putElements(f, changes)
	}
	// A public cluster lets Google's addresses in unasked, which GKE refuses without a public endpoint.
	if cluster, ok := o.live.Interface().(*gkev1.Cluster); ok {
		if privateYetOpen(cluster) && !o.wants(o.kind.must(googleAccess)) {
			o.put(o.kind.must(googleAccess), protoreflect.ValueOfBool(false))
		}
	}
}

func privateYetOpen(cluster *gkev1.Cluster) bool {
	ip := cluster.GetControlPlaneEndpointsConfig().GetIpEndpointsConfig()
	return ip != nil && ip.EnablePublicEndpoint != nil && !ip.GetEnablePublicEndpoint() && ip.GetAuthorizedNetworksConfig().GetGcpPublicCidrsAccessEnabled()
}

// In the methods below, an invalid value removes.

func (o *overlay) putKey(f *field, key string, value protoreflect.Value) {
	m := f.open(o.live).Mutable(f.desc).Map()
	mapKey := protoreflect.ValueOfString(key).MapKey()
	if value.IsValid() {
		m.Set(mapKey, value)
	} else {
		m.Clear(mapKey)
	}
}

// putElements keeps the live list's order, and adds new entries in the spec's.
func (o *overlay) putElements(f *field, changes map[string]protoreflect.Value) {
	holder := f.open(o.live)
	list := holder.NewField(f.desc)
	for key, item := range entriesOf(f.desc, holder.Get(f.desc)) {
		if change, ok := changes[key]; ok {
			item = change
			changes[key] = protoreflect.Value{}
		}
		if item.IsValid() {
			list.List().Append(item)
		}
	}
	wanted, _ := f.get(o.want)
	for key := range entriesOf(f.desc, wanted) {
		if changes[key].IsValid() {
			list.List().Append(changes[key])
			delete(changes, key)
		}
	}
	holder.Set(f.desc, list)
}

// put sets a value or a whole list, under both its names.
func (o *overlay) put(f *field, value protoreflect.Value) {
	if !value.IsValid() {
		f.open(o.live).Clear(f.desc)
		if f.twin != nil {
			f.twin.clear(o.live)
		}
		return
	}
	if f.identity != "" {
		value = o.overLiveElements(f, value.List())
	}
	f.open(o.live).Set(f.desc, value)
	if f.twin != nil {
		f.copyToTwin(o.live)
	}
}

func (f *field) copyToTwin(root protoreflect.Message) {
	value, _ := f.get(root)
	switch {
	case f.opposite:
		value = protoreflect.ValueOfBool(!value.Bool())
	case f.twin.desc.Kind() == protoreflect.Int32Kind:
		value = protoreflect.ValueOfInt32(int32(value.Int()))
	case f.twin.desc.Kind() == protoreflect.Int64Kind:
		value = protoreflect.ValueOfInt64(value.Int())
	}
	f.twin.open(root).Set(f.twin.desc, value)
}

// overLiveElements keeps, in each wanted element, what others set in the live one.
func (o *overlay) overLiveElements(f *field, wanted protoreflect.List) protoreflect.Value {
	holder := f.open(o.live)
	identity := f.desc.Message().Fields().ByName(f.identity)
	live := holder.Get(f.desc).List()
	byIdentity := map[string]proto.Message{}
	for i := range live.Len() {
		byIdentity[live.Get(i).Message().Get(identity).String()] = live.Get(i).Message().Interface()
	}
	list := holder.NewField(f.desc)
	for i := range wanted.Len() {
		item := wanted.Get(i).Message()
		element := list.List().AppendMutable().Message().Interface()
		if old := byIdentity[item.Get(identity).String()]; old != nil {
			proto.Merge(element, old)
		}
		proto.Merge(element, item.Interface())
	}
	return list
}

func (o *overlay) displaceRivals(f *field) {
	for _, name := range f.names() {
		for _, rival := range name.rivals {
			if !o.wants(rival) {
				for _, name := range rival.names() {
					name.clear(o.live)
				}
			}
		}
	}
}

func (f *field) names() []*field {
	if f.twin == nil {
		return []*field{f}
	}
	return []*field{f, f.twin}
}

// wants reports whether the spec gives the field, by either name, a value other than zero.
func (o *overlay) wants(f *field) bool {
	for _, name := range f.names() {
		if s, ok := findSetting(o.settings, name.path); ok && !isZero(s.text) || name.shape == block && name.has(o.want) {
			return true
		}
	}
	return false
}

// rebuild lays the whole spec over a live resource that is to be created anew. The caller has
// already taken from it what must not be inherited; observed is as the cloud has it.
func (o *overlay) rebuild(observed proto.Message, base Baseline) {
	diffs := Compare(o.want.Interface(), observed, base)
	o.apply(diffs)
	live := read(o.live.Interface())
	changed := map[string]bool{}
	for _, d := range diffs {
		changed[d.Path] = true
	}
	for _, s := range o.settings {
		f := s.field
		if changed[s.path] || f.shape != single && f.shape != set || f.floor || f.rule.Class == Initial {
			continue
		}
		// An explicit false is sent too: a new resource may default to true.
		if !f.has(o.live) && (f.twin == nil || !f.twin.has(o.live)) || !f.satisfied(s.text, live.text(f, ""), "") {
			o.put(f, s.value)
		}
	}
}

// tidy removes from a spec that is about to be sent what its switches have turned off.
func tidy(m proto.Message) {
	k := kindOf(m)
	root := m.ProtoReflect()
	k.relate(switches, func(on, governed *field) {
		if !governed.has(root) {
			return
		}
		if value, present := on.get(root); !value.Bool() && (present || on.absent != "true") {
			governed.clear(root)
		}
	})
	switch m := m.(type) {
	case *gkev1.NodePool:
		tidyUpgradeSettings(m.GetUpgradeSettings())
	case *gkev1.Cluster:
		tidyUpgradeSettings(m.GetAutoscaling().GetAutoprovisioningNodePoolDefaults().GetUpgradeSettings())
		if m.GetDatabaseEncryption().GetState() == gkev1.DatabaseEncryption_DECRYPTED {
			m.DatabaseEncryption.KeyName = nil
		}
		tidyMaintenance(m.GetMaintenancePolicy())
	}
}

// tidyMaintenance turns a daily window with no start, which stands for no window, into none. It drops
// the end of an exclusion that lasts until the end of support, which GKE fills in and moves.
func tidyMaintenance(policy *gkev1.MaintenancePolicy) {
	window := policy.GetWindow()
	for _, exclusion := range window.GetMaintenanceExclusions() {
		if exclusion.GetMaintenanceExclusionOptions().GetEndTimeBehavior() != 0 {
			exclusion.EndTime = nil
		}
	}
	if daily := window.GetDailyMaintenanceWindow(); daily == nil || daily.GetStartTime() != "" {
		return
	}
	window.Policy = nil
	if proto.Size(window) == 0 {
		policy.Window = nil
	}
}

func tidyUpgradeSettings(settings *gkev1.NodePool_UpgradeSettings) {
	switch strategy := settings.GetStrategy(); {
	case settings == nil:
	case strategy == gkev1.NodePoolUpdateStrategy_BLUE_GREEN:
		settings.MaxSurge = nil
		settings.MaxUnavailable = nil
	case strategy == gkev1.NodePoolUpdateStrategy_SURGE, strategy == 0 && settings.BlueGreenSettings == nil:
		settings.BlueGreenSettings = nil
		// A new pool inherits nothing, nor does one that was blue-green; a surge of no nodes could never run.
		if settings.MaxSurge == nil && settings.GetMaxUnavailable() == 0 {
			settings.MaxSurge = proto.Int32(1)
		}
	}
}

// respelled returns a copy of a spec in the spelling that the cloud accepts, less reserved keys.
func respelled[M proto.Message](want M) M {
	root := want.ProtoReflect().New()
	proto.Merge(root.Interface(), want)
	kindOf(want).root.respellAll(root)
	return root.Interface().(M)
}

func (f *field) respellAll(m protoreflect.Message) {
	for desc, value := range m.Range {
		switch child := f.children[desc.Number()]; {
		case child.shape == block:
			child.respellAll(value.Message())
		case child.respell != nil:
			m.Set(desc, child.respelled(m, value))
		case child.reserved != nil:
			for key := range value.Map().Range {
				if child.reserved(key.String()) {
					value.Map().Clear(key)
				}
			}
		}
	}
}
