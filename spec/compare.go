package spec

import (
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	gkev1 "github.com/windlass/windlass/api/windlass/gke/v1"
	"github.com/windlass/windlass/spec/rules"
)

// Class says how a change is carried out.
type Class = rules.Class

// Disruption says what the cloud's own way of making a change does to a running cluster.
type Disruption = rules.Disruption

// The classes and disruptions, which package rules explains.
const (
	Update  = rules.Update
	Rotate  = rules.Rotate
	Replace = rules.Replace
	Initial = rules.Initial

	NoDisruption     = rules.NoDisruption
	RecreatesNodes   = rules.RecreatesNodes
	ControlPlaneDown = rules.ControlPlaneDown
)

// Cause says why a spec and the cloud differ.
type Cause int

const (
	// Edited means that the user changed the setting, or that it was never applied.
	Edited Cause = iota + 1
	// Drifted means that the cloud changed a managed field.
	Drifted
	// Unsettled means that the cloud took the write and still holds the other value that it
	// answered with. It is a warning, never work.
	Unsettled
	// Released means that the field was dropped from the spec and stays as it is.
	Released
)

func (c Cause) String() string {
	return [...]string{"", "edited", "drifted", "unsettled", "released"}[c]
}

// Difference is one setting on which a spec and the cloud disagree.
type Difference struct {
	// Path is a JSON path from the spec's root: config.machineType, config.labels["team"],
	// config.taints["team:NO_SCHEDULE"].
	Path  string
	Class Class
	Cause Cause
	// Disruption is what the change does if the cloud makes it in place.
	Disruption Disruption
	// Removal marks a map key, list entry or list that Windlass put there and the spec has dropped.
	Removal bool
	// Wanted and Found are compact JSON; null stands for nothing.
	Wanted, Found string
	// InPlace marks a rotate-class change that UpdateNodePool can make too.
	InPlace bool
}

// Compare returns, in order of path, how the cloud's resource differs from a spec of the same kind.
// It looks only at what the spec sets and at what the baseline says was set before.
func Compare(want, observed proto.Message, base Baseline) []Difference {
	cloud := read(observed)
	all := settingsOf(want)
	var diffs []Difference
	known := 0
	for _, s := range all {
		last, ok := base[s.path]
		if ok {
			known++
		}
		if s.field.rule.Class == Initial {
			continue
		}
		if found := cloud.text(s.field, s.key); !s.met(found, last, cloud.project) {
			diffs = append(diffs, s.field.difference(s.path, s.cause(found, last, cloud.project), s.text, found))
		}
	}
	if known < len(base) {
		diffs = append(diffs, dropped(want, all, cloud, base)...)
		sortByPath(diffs)
	}
	return diffs
}

// Changes returns how one spec differs from an earlier one, which stands as Found. Unlike Compare,
// it reports a lowered version and initial-class fields.
func Changes(before, after proto.Message) []Difference {
	earlier := read(before)
	all := settingsOf(after)
	base := Baseline{}
	for _, s := range settingsOf(before) {
		base[s.path] = Record{Applied: s.text}
	}
	diffs := dropped(after, all, earlier, base)
	for _, s := range all {
		found := base[s.path].Applied
		if found == "" {
			found = earlier.text(s.field, s.key)
		}
		if s.field.equivalent(s.text, found, "") && (!s.field.emptiable || base[s.path].Applied != "") {
			continue
		}
		if base[s.path].Applied == "" && (s.field.twin == nil || !s.field.twin.has(earlier.root)) {
			found = null
		}
		diffs = append(diffs, s.field.difference(s.path, Edited, s.text, found))
	}
	sortByPath(diffs)
	return diffs
}

func sortByPath(diffs []Difference) {
	slices.SortFunc(diffs, func(a, b Difference) int { return strings.Compare(a.Path, b.Path) })
}

// met reports whether the cloud has what the setting asks for. An alias such as "latest" moves, so
// it is met once it has been applied.
func (s setting) met(found string, last Record, project string) bool {
	if s.field.floor && IsAlias(s.value.String()) {
		return last.Applied == s.text
	}
	return s.field.satisfied(s.text, found, project)
}

func (s setting) applied(last Record, project string) bool {
	return last.Applied != "" && s.field.equivalent(s.text, last.Applied, project)
}

func (s setting) cause(found string, last Record, project string) Cause {
	switch {
	case !s.applied(last, project):
		return Edited
	case last.Held != "" && s.field.equivalent(last.Held, found, project):
		return Unsettled
	}
	return Drifted
}

// dropped returns the differences for what the baseline has and the spec no longer sets.
func dropped(want proto.Message, all []setting, cloud *reading, base Baseline) []Difference {
	var diffs []Difference
	for path := range base {
		f, key := kindOf(want).locate(path)
		if _, kept := findSetting(all, path); kept || f == nil {
			continue
		}
		switch found := cloud.text(f, key); {
		case f.shape == entries && found == null, f.shape != single && found == "[]":
		case f.removes(want, key):
			d := f.difference(path, Edited, null, found)
			// An empty list in an update means "unchanged".
			d.Removal = true
			d.InPlace = d.InPlace && (f.shape == entries || f.path != f.rule.Path)
			diffs = append(diffs, d)
		default:
			diffs = append(diffs, f.difference(path, Released, null, found))
		}
	}
	return diffs
}

// removes reports whether dropping the setting from a spec takes it off the cloud.
func (f *field) removes(want proto.Message, key string) bool {
	switch {
	case f.permanent || f.shape == single || f.shape == block:
		return false
	case f.shape == entries:
		return !addedByGKE(want, f, key)
	case f.twin != nil && f.twin.has(want.ProtoReflect()):
		return false
	}
	// A list goes with its block: giving up authorized networks must not lock everyone out.
	return f.parent.path == "config" || f.holder(want.ProtoReflect()).IsValid()
}

// addedByGKE reports whether GKE puts this entry on such a pool whether or not it is asked to.
func addedByGKE(want proto.Message, f *field, key string) bool {
	pool, ok := want.(*gkev1.NodePool)
	return ok && (f.path == "config.metadata" && key == legacyEndpoints ||
		f.path == "config.taints" && slices.Contains(gkeTaints(pool), key))
}

var controlPlaneLogs = regexp.MustCompile(`APISERVER|SCHEDULER|CONTROLLER_MANAGER|KCP_\w+`)

func (f *field) difference(path string, cause Cause, wanted, found string) Difference {
	d := Difference{
		Path: path, Class: f.rule.Class, Cause: cause, Disruption: f.rule.Disruption,
		Wanted: wanted, Found: found, InPlace: f.rule.Class == Rotate && f.rule.Method != "",
	}
	if f.rule.Path == "loggingConfig" &&
		slices.Equal(controlPlaneLogs.FindAllString(wanted, -1), controlPlaneLogs.FindAllString(found, -1)) {
		d.Disruption = NoDisruption
	}
	// On running nodes, this taint would evict every pod at once, whatever its budget.
	if f.path == "config.taints" && f.rule.Method == rules.UpdateNodePool && wanted != null && strings.HasSuffix(path, `:NO_EXECUTE"]`) {
		d.Class = Rotate
	}
	return d
}
