package spec

import (
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// satisfied reports whether found is what was wanted. Project is the resource's own, if known.
func (f *field) satisfied(want, found, project string) bool {
	switch {
	case want == found:
		return true
	case f.shape == entries && found == null:
		return false
	case isZero(want) && isZero(found):
		return true
	case f.meets != nil:
		return f.meets(want, found, project)
	case want[0] == '{' || want[0] == '[':
		return covers(decode(found), decode(want), "", f.shape == ordered)
	}
	return false
}

// equivalent is satisfied both ways round: two spellings of one wish.
func (f *field) equivalent(a, b, project string) bool {
	return f.satisfied(a, b, project) && f.satisfied(b, a, project)
}

func decode(text string) any {
	var value any
	if json.Unmarshal([]byte(text), &value) != nil {
		return nil
	}
	return value
}

// covers reports whether found has all that want sets. The cloud fills in the elements of lists too.
func covers(found, want any, name string, inOrder bool) bool {
	switch want := want.(type) {
	case map[string]any:
		members, _ := found.(map[string]any)
		for name, member := range want {
			if !covers(members[name], member, name, inOrder) {
				return false
			}
		}
		return true
	case []any:
		items, _ := found.([]any)
		return coversList(items, want, inOrder)
	case string:
		text, _ := found.(string)
		if name == "network" || name == "subnetwork" {
			return sameSubnetwork(quote(want), quote(text), "")
		}
		unset := want == "" || want == "0s" || want == "NO_UPGRADES"
		return text == want || found == nil && unset || strings.HasSuffix(want, "UNSPECIFIED")
	}
	return found == want || found == nil && (want == false || want == 0.0)
}

func coversList(found, want []any, inOrder bool) bool {
	if len(found) != len(want) {
		return false
	}
	// Both lists are sorted or in order already, so a match is nearly always the first one left.
	left := slices.Clone(found)
	for _, item := range want {
		i := slices.IndexFunc(left, func(other any) bool { return covers(other, item, "", inOrder) })
		if i < 0 || inOrder && i > 0 {
			return false
		}
		copy(left[1:i+1], left[:i])
		left = left[1:]
	}
	return true
}

func alsoMetBy(wanted, other string) func(want, found, project string) bool {
	return func(want, found, _ string) bool { return want == wanted && found == other }
}

func sameLetters(want, found, _ string) bool { return strings.EqualFold(want, found) }

func meetsFloor(want, found, _ string) bool { return Satisfies(unquote(found), unquote(want)) }

func respellVersion(version string) []string { return []string{strings.TrimPrefix(version, "v")} }

func lastSegment(path string) string { return path[strings.LastIndexByte(path, '/')+1:] }

func sameLastSegment(want, found, _ string) bool {
	return lastSegment(unquote(want)) == lastSegment(unquote(found))
}

// segmentAfter returns "p" for "projects" in ".../projects/p/...", or "".
func segmentAfter(path, collection string) string {
	_, rest, _ := strings.Cut("/"+path, "/"+collection+"/")
	segment, _, _ := strings.Cut(rest, "/")
	return segment
}

func isNumber(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

// projectsDiffer is false where it cannot be told: a number may stand for any project ID.
func projectsDiffer(a, b string) bool {
	return a != "" && b != "" && a != b && isNumber(a) == isNumber(b)
}

func sameProject(want, found, _ string) bool {
	a := lastSegment(unquote(want))
	b := lastSegment(unquote(found))
	return a != "" && b != "" && !projectsDiffer(a, b)
}

// sameNetwork takes a short name to be in the cluster's own project, as GKE does: a shared VPC's
// host may have a network of the same name.
func sameNetwork(want, found, project string) bool {
	owner := segmentAfter(unquote(want), "projects")
	if owner == "" {
		owner = project
	}
	return sameLastSegment(want, found, "") && !projectsDiffer(owner, segmentAfter(unquote(found), "projects"))
}

// sameSubnetwork lets a short name be in any project, as the network decides which.
func sameSubnetwork(want, found, _ string) bool {
	a := segmentAfter(unquote(want), "regions")
	b := segmentAfter(unquote(found), "regions")
	return sameNetwork(want, found, "") && (a == b || a == "" || b == "")
}

// meetsRange lets a mask such as /14 be met by any range of that size.
func meetsRange(want, found, _ string) bool {
	want = unquote(want)
	found = unquote(found)
	if strings.HasPrefix(want, "/") {
		return strings.HasSuffix(found, want)
	}
	a, errA := netip.ParsePrefix(want)
	b, errB := netip.ParsePrefix(found)
	return errA == nil && errB == nil && a.Masked() == b.Masked()
}

func sameDuration(want, found, _ string) bool {
	a, errA := time.ParseDuration(unquote(want))
	b, errB := time.ParseDuration(unquote(found))
	return errA == nil && errB == nil && a == b
}

const timeOfDay = "15:04"

func respellTimeOfDay(text string) []string {
	if t, err := time.Parse(timeOfDay, text); err == nil {
		text = t.Format(timeOfDay)
	}
	return []string{text}
}

func sameTimeOfDay(want, found, _ string) bool {
	return slices.Equal(respellTimeOfDay(unquote(want)), respellTimeOfDay(unquote(found)))
}

func sameRecurrence(want, found, _ string) bool {
	return maps.Equal(recurrenceParts(unquote(want)), recurrenceParts(unquote(found)))
}

// recurrenceParts reduces an RRULE to one spelling, in which daily is weekly on all seven days.
func recurrenceParts(rule string) map[string]string {
	parts := map[string]string{"INTERVAL": "1", "WKST": "MO"}
	rule = strings.ToUpper(strings.NewReplacer(" ", "", "+", "").Replace(rule))
	for part := range strings.SplitSeq(strings.TrimPrefix(rule, "RRULE:"), ";") {
		if name, values, ok := strings.Cut(part, "="); ok {
			parts[name] = strings.Join(slices.Compact(slices.Sorted(strings.SplitSeq(values, ","))), ",")
		}
	}
	if parts["INTERVAL"] == "1" && parts["BYSETPOS"] == "" {
		delete(parts, "WKST")
		if parts["FREQ"] == "DAILY" {
			parts["FREQ"] = "WEEKLY"
			if parts["BYDAY"] == "" {
				parts["BYDAY"] = "FR,MO,SA,SU,TH,TU,WE"
			}
		}
	}
	return parts
}

const (
	scopePrefix   = "https://www.googleapis.com/auth/"
	defaultScopes = "devstorage.read_only logging.write monitoring service.management.readonly servicecontrol trace.append"
)

// scopeAliases are gcloud's, where the alias is not just the end of the URL.
var scopeAliases = map[string]string{
	"gke-default":           defaultScopes,
	"default":               "devstorage.read_only logging.write monitoring.write pubsub service.management.readonly servicecontrol trace.append",
	"cloud-source-repos":    "source.full_control",
	"cloud-source-repos-ro": "source.read_only",
	"compute-ro":            "compute.readonly",
	"compute-rw":            "compute",
	"logging-write":         "logging.write",
	"monitoring-read":       "monitoring.read",
	"monitoring-write":      "monitoring.write",
	"service-control":       "servicecontrol",
	"service-management":    "service.management.readonly",
	"sql":                   "sqlservice",
	"sql-admin":             "sqlservice.admin",
	"storage-full":          "devstorage.full_control",
	"storage-ro":            "devstorage.read_only",
	"storage-rw":            "devstorage.read_write",
	"trace":                 "trace.append",
	"userinfo-email":        "userinfo.email",
}

func expandScope(scope string) []string {
	if strings.Contains(scope, "/") || slices.Contains([]string{"openid", "email", "profile"}, scope) {
		return []string{scope}
	}
	if names, ok := scopeAliases[scope]; ok {
		scope = names
	}
	var urls []string
	for name := range strings.FieldsSeq(scope) {
		urls = append(urls, scopePrefix+name)
	}
	return urls
}

// meetsScopes allows for the scopes that GKE adds so that nodes can log and report.
func meetsScopes(want, found, _ string) bool {
	wanted, _ := decode(want).([]any)
	held, _ := decode(found).([]any)
	held = slices.DeleteFunc(held, func(scope any) bool {
		return (scope == scopePrefix+"monitoring" || scope == scopePrefix+"logging.write") && !slices.Contains(wanted, scope)
	})
	return coversList(held, wanted, false)
}
