package spec

import (
	"fmt"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/reflect/protoreflect"

	gkev1 "github.com/windlass/windlass/api/windlass/gke/v1"
)

// check judges the value of one field that a spec sets.
type check func(path string, value protoreflect.Value) error

// checkRows holds the documented limits, by the endings of a field's kind and path.
var checkRows = []struct {
	endings string
	check   check
}{
	{`initialClusterVersion version`, checkVersion},
	{`resourceLabels`, checkResourceLabels},
	{`NodePool.config.labels nodeConfig.labels`, checkNodeLabels},
	{`NodePool.config.taints nodeConfig.taints`, checkTaints},
	{`NodePool.config.tags nodeConfig.tags networkTags.tags`, checkNetworkTags},
	{`metadata`, checkMetadata},
	{`adminUsers adminGroups`, atMost(10)},
	{`maintenanceExclusions`, checkExclusions},
	{`dailyMaintenanceWindow.startTime`, checkTimeOfDay},
	{`recurringWindow.window`, checkTimeWindow},
	{`recurrence`, checkRecurrence},
	{`clusterIpv4Cidr clusterIpv4CidrBlock servicesIpv4Cidr servicesIpv4CidrBlock nodeIpv4Cidr nodeIpv4CidrBlock
		podIpv4CidrBlock masterIpv4CidrBlock cidrBlock`, checkRange},
	{`diskSizeGb bootDisk.sizeGb`, between(10, math.MaxInt32)},
	{`NodePool.maxPodsConstraint.maxPodsPerNode defaultMaxPodsConstraint.maxPodsPerNode`, between(8, 512)},
	{`podPidsLimit`, between(1024, 4194304)},
	{`imageGcLowThresholdPercent imageGcHighThresholdPercent`, between(10, 85)},
	{`containerLogMaxFiles`, between(2, 10)},
	{`maxParallelImagePulls`, between(2, 5)},
	{`initialNodeCount minNodeCount maxNodeCount totalMinNodeCount totalMaxNodeCount maxSurge maxUnavailable
		localSsdCount acceleratorCount`, between(1, math.MaxInt32)},
}

var checks = func() map[string]check {
	byEnding := map[string]check{}
	for _, row := range checkRows {
		for ending := range strings.FieldsSeq(row.endings) {
			byEnding[ending] = row.check
		}
	}
	return byEnding
}()

func checkFor(kind, path string) check {
	for ending, more := kind+"."+path, true; more; _, ending, more = strings.Cut(ending, ".") {
		if c := checks[ending]; c != nil {
			return c
		}
	}
	return nil
}

// between passes 0 too, which leaves the choice to the cloud.
func between(least, most int64) check {
	return func(path string, value protoreflect.Value) error {
		switch n := value.Int(); {
		case n == 0 || least <= n && n <= most:
			return nil
		case least == 1 && n < 0:
			return refuse(path, "cannot be negative")
		case most == math.MaxInt32 && n < least:
			return refuse(path, "must be at least %d", least)
		}
		return refuse(path, "must be from %d to %d", least, most)
	}
}

func atMost(most int) check {
	return func(path string, value protoreflect.Value) error {
		if n := value.List().Len(); n > most {
			return refuse(path, "has %d entries, and at most %d are allowed", n, most)
		}
		return nil
	}
}

func checkVersion(path string, value protoreflect.Value) error {
	if value.String() == "" || IsAlias(value.String()) {
		return nil
	}
	v, err := ParseVersion(value.String())
	if err != nil {
		return refuse(path, "%v, or latest", err)
	}
	// As a floor, 1.3 would be met by everything, and so hide the slip.
	if v.Major != 1 || v.Minor < 10 {
		return refuse(path, `there is no version %s; in YAML, quote a version such as "1.30" so that it keeps its zero`, v)
	}
	return nil
}

// longestLabel stands apart, as a counted repeat of Unicode classes takes megabytes to compile.
const longestLabel = 63

var (
	resourceLabelKey   = regexp.MustCompile(`^[\p{Ll}\p{Lo}][\p{Ll}\p{Lo}\p{N}_-]*$`)
	resourceLabelValue = regexp.MustCompile(`^[\p{Ll}\p{Lo}\p{N}_-]*$`)
	kubernetesName     = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?$`)
	dnsName            = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$`)
	networkTag         = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$`)
	metadataKey        = regexp.MustCompile(`^[A-Za-z0-9_-]{1,127}$`)
)

func checkResourceLabels(path string, labels protoreflect.Value) error {
	if n := labels.Map().Len(); n > 64 {
		return refuse(path, "has %d labels, and GKE allows 64", n)
	}
	return eachEntry(path, labels, func(path, key string, value protoreflect.Value) error {
		switch {
		case isOurLabel(key):
			return refuse(path, "keys that start with %s mark what Windlass owns: choose another", OwnLabelPrefix)
		case !resourceLabelKey.MatchString(key) || utf8.RuneCountInString(key) > longestLabel:
			return refuse(path, "a key is 1 to 63 lowercase letters, digits, _ or -, and starts with a letter")
		case !resourceLabelValue.MatchString(value.String()) || utf8.RuneCountInString(value.String()) > longestLabel:
			return refuse(path, "a value is up to 63 lowercase letters, digits, _ or -")
		}
		return nil
	})
}

// checkKubernetesPair judges the key and value of a node's label or taint.
func checkKubernetesPair(path, key, value string) error {
	const name = "up to 63 letters, digits, -, _ or ., with a letter or digit at each end"
	prefix, rest, prefixed := strings.Cut(key, "/")
	if !prefixed {
		rest = key
	}
	switch {
	case !kubernetesName.MatchString(rest) || prefixed && (len(prefix) > 253 || !dnsName.MatchString(prefix)):
		return refuse(path, "a key is %s, after an optional lowercase DNS name and /", name)
	case value != "" && !kubernetesName.MatchString(value):
		return refuse(path, "a value is %s", name)
	}
	return nil
}

func checkNodeLabels(path string, labels protoreflect.Value) error {
	size := 0
	for key, value := range labels.Map().Range {
		size += len(key.String()) + len(value.String())
	}
	if size > 1024 {
		return refuse(path, "has %d characters in all, and GKE allows 1,024", size)
	}
	return eachEntry(path, labels, func(path, key string, value protoreflect.Value) error {
		switch {
		case key == PoolLabel:
			return refuse(path, "Windlass sets this label to the pool's name: leave it out")
		case isSandboxLabel(key):
			return refuse(path, "GKE reserves this label: set config.sandboxConfig instead")
		}
		return checkKubernetesPair(path, key, value.String())
	})
}

func checkTaints(path string, taints protoreflect.Value) error {
	seen := map[string]bool{}
	for i := range taints.List().Len() {
		at := fmt.Sprintf("%s[%d]", path, i)
		taint := taints.List().Get(i).Message().Interface().(*gkev1.NodeTaint)
		if err := checkKubernetesPair(at, taint.GetKey(), taint.GetValue()); err != nil {
			return err
		}
		switch {
		case taint.GetEffect() == 0:
			return refuse(at+".effect", "is required: NO_SCHEDULE, PREFER_NO_SCHEDULE or NO_EXECUTE")
		case seen[taintKey(taint)]:
			return refuse(at, "repeats the key and effect of an earlier taint: keep one")
		}
		seen[taintKey(taint)] = true
	}
	return nil
}

func checkNetworkTags(path string, tags protoreflect.Value) error {
	for i := range tags.List().Len() {
		if !networkTag.MatchString(tags.List().Get(i).String()) {
			return refuse(fmt.Sprintf("%s[%d]", path, i), "a tag is 1 to 63 lowercase letters, digits or -, starts with a letter and does not end in -")
		}
	}
	return atMost(64)(path, tags)
}

var reservedMetadata = strings.Fields(`cluster-location cluster-name cluster-uid configure-sh containerd-configure-sh
	enable-os-login gci-ensure-gke-docker gci-metrics-enabled gci-update-strategy instance-template kube-env
	startup-script user-data disable-address-manager windows-startup-script-ps1 common-psm1 k8s-node-setup-psm1
	install-ssh-psm1 user-profile-psm1`)

func checkMetadata(path string, metadata protoreflect.Value) error {
	size := 0
	return eachEntry(path, metadata, func(at, key string, value protoreflect.Value) error {
		size += len(key) + len(value.String())
		switch {
		case !metadataKey.MatchString(key):
			return refuse(at, "a key is 1 to 127 letters, digits, _ or -")
		case slices.Contains(reservedMetadata, key):
			return refuse(at, "GKE reserves this key: choose another")
		case len(value.String()) > 32<<10:
			return refuse(at, "a value may hold at most 32 KB")
		case size >= 512<<10:
			return refuse(path, "must hold less than 512 KB in all")
		}
		return nil
	})
}

func checkRange(path string, value protoreflect.Value) error {
	text := value.String()
	if mask, ok := strings.CutPrefix(text, "/"); ok && !strings.HasSuffix(path, ".cidrBlock") {
		if bits, err := strconv.ParseUint(mask, 10, 8); err == nil && bits <= 32 {
			return nil
		}
	}
	if _, err := netip.ParsePrefix(text); err != nil && text != "" {
		return refuse(path, "%.50q is not an address range: write it like 10.96.0.0/14", text)
	}
	return nil
}

func checkTimeOfDay(path string, value protoreflect.Value) error {
	if _, err := time.Parse(timeOfDay, value.String()); err != nil && value.String() != "" {
		return refuse(path, `write the time in UTC as "HH:MM", or "" for no window`)
	}
	return nil
}

func checkRecurrence(path string, value protoreflect.Value) error {
	if !slices.Contains([]string{"DAILY", "WEEKLY", "MONTHLY", "YEARLY"}, recurrenceParts(value.String())["FREQ"]) {
		return refuse(path, "write an RRULE that recurs daily or less often, such as FREQ=WEEKLY;BYDAY=SA,SU")
	}
	return nil
}

func checkTimeWindow(path string, value protoreflect.Value) error {
	window := value.Message().Interface().(*gkev1.TimeWindow)
	if start, end := window.GetStartTime(), window.GetEndTime(); start != nil && end != nil && !end.AsTime().After(start.AsTime()) {
		return refuse(path+".endTime", "must be after startTime")
	}
	return nil
}

func checkExclusions(path string, exclusions protoreflect.Value) error {
	return eachEntry(path, exclusions, func(path, _ string, window protoreflect.Value) error { return checkTimeWindow(path, window) })
}
