package spec

import (
	"maps"
	"strings"

	"google.golang.org/protobuf/proto"
)

// Baseline is what Windlass has applied to one resource, by path. It is stored as JSON, so paths
// and values must keep their spelling from release to release. nil is an empty baseline.
type Baseline map[string]Record

// Record is the history of one setting, as compact JSON values.
type Record struct {
	// Applied is the value last applied. It is empty while a write's outcome is unknown.
	Applied string `json:"a,omitempty"`
	// Held is what the cloud held just after, if that was not what was asked for.
	Held string `json:"h,omitempty"`
}

// Equal reports whether two baselines record the same.
func (b Baseline) Equal(other Baseline) bool { return maps.Equal(b, other) }

func (b Baseline) clone() Baseline {
	next := make(Baseline, len(b))
	maps.Copy(next, b)
	return next
}

// Advance records the settings that the cloud now has, and forgets those released or removed.
// Edits that are still to be made stay so.
func Advance(base Baseline, want, observed proto.Message) Baseline {
	cloud := read(observed)
	all := settingsOf(want)
	next := make(Baseline, len(all))
	known := 0
	for _, s := range all {
		last, ok := base[s.path]
		if ok {
			known++
		}
		switch {
		case s.field.rule.Class == Initial:
		case s.met(cloud.text(s.field, s.key), last, cloud.project):
			next[s.path] = Record{Applied: s.text}
		case ok:
			next[s.path] = last
		}
	}
	if known < len(base) {
		for _, d := range dropped(want, all, cloud, base) {
			if d.Removal {
				next[d.Path] = base[d.Path]
			}
		}
	}
	return next
}

// Claim notes, before a write, the settings at or below paths (nil for all). They are not yet
// applied, but if the write's outcome is lost, dropping an entry still removes it, and going back
// to the earlier value is still an edit.
func Claim(base Baseline, want proto.Message, paths []string) Baseline {
	next := base.clone()
	chosen := selection(paths)
	for _, s := range settingsOf(want) {
		last, ok := base[s.path]
		if s.field.rule.Class != Initial && chosen(s.path) && (!ok || last.Applied != "" && !s.applied(last, "")) {
			next[s.path] = Record{}
		}
	}
	return next
}

// Settle records that the cloud has finished a write of paths (nil for all, after a creation):
// they are applied, and whatever differs is held, so that it is not written again. Sent is the
// spec as the user wrote it, aliases unresolved.
//
// A control plane version or a list of zones may need several calls, so each stays an edit for
// as long as every call moves it.
func Settle(base Baseline, sent, observed proto.Message, paths []string) Baseline {
	next := base.clone()
	chosen := selection(paths)
	cloud := read(observed)
	maps.DeleteFunc(next, func(path string, _ Record) bool { return chosen(path) })
	for _, s := range settingsOf(sent) {
		if s.field.rule.Class == Initial || !chosen(s.path) {
			continue
		}
		found := cloud.text(s.field, s.key)
		record := Record{Applied: s.text}
		switch {
		case s.met(found, record, cloud.project):
		case paths == nil && (s.field.afterCreate || s.field.path == "config.taints" && addedByGKE(sent, s.field, s.key)):
			record = Record{} // still to be made by an update
		case paths != nil && s.field.stepwise && base[s.path].Held != found:
			record = Record{Held: found}
		default:
			record.Held = found
		}
		next[s.path] = record
	}
	return next
}

// selection matches the paths given and all below them; nil matches everything.
func selection(paths []string) func(string) bool {
	given := make(map[string]bool, len(paths))
	for _, path := range paths {
		given[path] = true
	}
	return func(path string) bool {
		name, _, _ := strings.Cut(path, "[")
		for !given[name] && strings.Contains(name, ".") {
			name = name[:strings.LastIndexByte(name, '.')]
		}
		return paths == nil || given[path] || given[name]
	}
}
