package spec

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	gkev1 "github.com/windlass/windlass/api/windlass/gke/v1"
)

// FieldError is a fault in a spec. Path is from the spec's root, and Message gives the cure.
type FieldError struct{ Path, Message string }

func (e *FieldError) Error() string { return e.Path + ": " + e.Message }

func refuse(path, format string, args ...any) error {
	return &FieldError{Path: path, Message: fmt.Sprintf(format, args...)}
}

// Validate returns a *FieldError for the first thing in a spec that the cloud is known to refuse,
// or that is Windlass's own to set.
func Validate(want proto.Message) error {
	if err := validateFields(want); err != nil {
		return err
	}
	return candidate{resource: want}.check()
}

// validateFields judges each value, and the comparisons between values that no constraint can express.
func validateFields(want proto.Message) error {
	k := kindOf(want)
	root := want.ProtoReflect()
	if err := checkMessage(k.name, "", root); err != nil {
		return err
	}
	switch want := want.(type) {
	case *gkev1.Cluster:
		return checkCluster(want)
	case *gkev1.NodePool:
		return checkPool(want)
	}
	return nil
}

func checkMessage(kind, prefix string, m protoreflect.Message) error {
	if len(m.GetUnknown()) > 0 {
		return refuse(strings.TrimSuffix(prefix, "."), "has a field that is read-only or unknown to this release: leave it out")
	}
	for i := range m.Descriptor().Fields().Len() {
		desc := m.Descriptor().Fields().Get(i)
		if !m.Has(desc) {
			continue
		}
		path := prefix + desc.JSONName()
		value := m.Get(desc)
		if err := checkField(kind, path, desc, value); err != nil {
			return err
		}
		if check := checkFor(kind, path); check != nil {
			if err := check(path, value); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkField(kind, path string, desc protoreflect.FieldDescriptor, value protoreflect.Value) error {
	switch {
	case desc.IsList():
		for i := range value.List().Len() {
			if err := checkValue(kind, fmt.Sprintf("%s[%d]", path, i), desc, value.List().Get(i)); err != nil {
				return err
			}
		}
		return nil
	case desc.IsMap():
		return eachEntry(path, value, func(path, key string, entry protoreflect.Value) error {
			if !utf8.ValidString(key) {
				return refuse(path, "the key is not valid UTF-8")
			}
			return checkValue(kind, path, desc.MapValue(), entry)
		})
	}
	return checkValue(kind, path, desc, value)
}

// eachEntry visits a map in order of key, so that the same spec always gets the same error.
func eachEntry(path string, m protoreflect.Value, visit func(path, key string, entry protoreflect.Value) error) error {
	all := map[string]protoreflect.Value{}
	for key, entry := range m.Map().Range {
		all[key.String()] = entry
	}
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if err := visit(fmt.Sprintf("%s[%.130q]", path, key), key, all[key]); err != nil {
			return err
		}
	}
	return nil
}

func checkValue(kind, path string, desc protoreflect.FieldDescriptor, value protoreflect.Value) error {
	switch desc.Kind() {
	case protoreflect.MessageKind:
		if known, ok := value.Message().Interface().(interface{ IsValid() bool }); ok && !known.IsValid() {
			return refuse(path, "is out of range for a %s", strings.ToLower(string(desc.Message().Name())))
		}
		return checkMessage(kind, path+".", value.Message())
	case protoreflect.EnumKind:
		if values := desc.Enum().Values(); values.ByNumber(value.Enum()) == nil {
			names := make([]string, values.Len())
			for i := range names {
				names[i] = string(values.Get(i).Name())
			}
			return refuse(path, "%d is not a known value: use one of %s", value.Enum(), strings.Join(names, ", "))
		}
	case protoreflect.StringKind:
		if !utf8.ValidString(value.String()) || strings.ContainsRune(value.String(), 0) {
			return refuse(path, "must be UTF-8 text with no NUL character")
		}
	case protoreflect.FloatKind:
		if n := value.Float(); math.IsNaN(n) || n < 0 || n > 1 { // the only float is a share of a pool
			return refuse(path, "must be a fraction from 0 to 1")
		}
	default:
	}
	return nil
}

func checkPool(pool *gkev1.NodePool) error {
	scaling := pool.GetAutoscaling()
	config := pool.GetConfig()
	perZone := scaling.GetMinNodeCount() != 0 || scaling.GetMaxNodeCount() != 0
	total := scaling.GetTotalMinNodeCount() != 0 || scaling.GetTotalMaxNodeCount() != 0
	disk := config.GetBootDisk()
	surge := pool.GetUpgradeSettings()
	switch {
	case perZone && total:
		return refuse("autoscaling", "set minNodeCount and maxNodeCount (per zone) or totalMinNodeCount and totalMaxNodeCount, not both")
	case perZone && scaling.MaxNodeCount != nil && scaling.GetMinNodeCount() > scaling.GetMaxNodeCount():
		return refuse("autoscaling.minNodeCount", "must be at most maxNodeCount, which is %d", scaling.GetMaxNodeCount())
	case total && scaling.TotalMaxNodeCount != nil && scaling.GetTotalMinNodeCount() > scaling.GetTotalMaxNodeCount():
		return refuse("autoscaling.totalMinNodeCount", "must be at most totalMaxNodeCount, which is %d", scaling.GetTotalMaxNodeCount())
	case disk.GetSizeGb() != 0 && config.GetDiskSizeGb() != 0 && disk.GetSizeGb() != int64(config.GetDiskSizeGb()):
		return refuse("config.bootDisk.sizeGb", "differs from config.diskSizeGb, which is the same setting: keep one")
	case disk.GetDiskType() != "" && config.GetDiskType() != "" && disk.GetDiskType() != config.GetDiskType():
		return refuse("config.bootDisk.diskType", "differs from config.diskType, which is the same setting: keep one")
	case surge.GetStrategy() == gkev1.NodePoolUpdateStrategy_SURGE && proto.Size(surge.GetBlueGreenSettings()) > 0:
		return refuse("upgradeSettings.blueGreenSettings", "applies only to strategy BLUE_GREEN: leave it out")
	}
	return nil
}

func checkCluster(cluster *gkev1.Cluster) error {
	k := kindOf(cluster)
	spec := read(cluster)
	for _, pair := range twins[k.name] {
		older := k.must(pair[0])
		newer := k.must(pair[1])
		if !older.has(spec.root) || !newer.has(spec.root) {
			continue
		}
		a := spec.text(older, "")
		b := spec.text(newer, "")
		// GKE takes the two names for private nodes together, if they agree.
		if a != `""` && b != `""` && (a != b || older.desc.Name() != "enable_private_nodes") {
			return refuse(older.path, "is an older name for %s: keep only that", newer.path)
		}
	}
	return checkTelemetry(k, spec)
}

// checkTelemetry refuses a service and components that disagree: each would undo the other for ever.
func checkTelemetry(k *kind, spec *reading) error {
	for _, name := range []string{"logging", "monitoring"} {
		service := unquote(spec.text(k.must(name+"Service"), ""))
		list := k.must(name + "Config.componentConfig.enableComponents")
		if service != "" && list.parent.has(spec.root) && (service == "none") == strings.Contains(spec.text(list, ""), "SYSTEM_COMPONENTS") {
			return refuse(name+"Service", "contradicts %s, which replaces it: leave it out", list.path)
		}
	}
	return nil
}

// gates are the pool fields that a cluster older than some version refuses.
var gates = []struct{ path, since string }{
	{"autoscaling.locationPolicy", "1.24.1"},
	{"autoscaling.totalMinNodeCount", "1.24.1"},
	{"autoscaling.totalMaxNodeCount", "1.24.1"},
}

// ValidateGates returns a *FieldError for a pool field that its cluster's version is too old for.
// A version that is empty, an alias, or a prefix that may resolve high enough, passes.
func ValidateGates(pool *gkev1.NodePool, clusterVersion string) error {
	version, err := ParseVersion(clusterVersion)
	if err != nil {
		return nil //nolint:nilerr // not known yet, so GKE will judge
	}
	all := settingsOf(pool)
	for _, gate := range gates {
		since, _ := ParseVersion(gate.since) // a test parses every row
		if s, ok := findSetting(all, gate.path); ok && !isZero(s.text) && version.Compare(since) < 0 && !since.matches(version) {
			return refuse(gate.path, "needs GKE %s or later, and the cluster is at %s: upgrade it, or leave the field out", since, version)
		}
	}
	return nil
}

// Warnings returns what is accepted in a spec but may not do what its author expects. For a pool,
// cluster is its cluster's spec.
func Warnings(want proto.Message, cluster *gkev1.Cluster) []string {
	var warnings []string
	warn := func(applies bool, text string) {
		if applies {
			warnings = append(warnings, text)
		}
	}
	googles := func(labels map[string]string) bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(labels)), isGoogleLabel)
	}
	switch want := want.(type) {
	case *gkev1.NodePool:
		channel := cluster.GetReleaseChannel()
		management := want.GetManagement()
		// A cluster that names no channel is enrolled in one.
		if management != nil && (channel == nil || channel.Channel == nil || channel.GetChannel() != 0) {
			const text = " is false, which GKE has long refused in a release channel"
			warn(management.AutoUpgrade != nil && !management.GetAutoUpgrade(), "management.autoUpgrade"+text+"; a maintenance exclusion holds upgrades back too")
			warn(management.AutoRepair != nil && !management.GetAutoRepair(), "management.autoRepair"+text)
		}
		warn(googles(want.GetConfig().GetResourceLabels()), "config.resourceLabels that start with goog- are Google's, and are ignored")
	case *gkev1.Cluster:
		warn(want.GetInitialNodeCount() != 0 || want.GetNodeConfig() != nil,
			"initialNodeCount and nodeConfig make no nodes, as no default pool is kept: declare node pools")
		warn(googles(want.GetResourceLabels()), "resourceLabels that start with goog- are Google's, and are ignored")
		warn(want.GetEnableKubernetesAlpha(), "enableKubernetesAlpha makes a cluster that GKE deletes after 30 days")
	}
	root := want.ProtoReflect()
	kindOf(want).relate(switches, func(on, governed *field) {
		if !governed.has(root) {
			return
		}
		value, _ := governed.get(root)
		warn(!on.has(root) && on.absent != "true" && !isZero(fieldText(governed.desc, value, false)),
			governed.path+" counts only while "+on.path+" is true")
	})
	return warnings
}
