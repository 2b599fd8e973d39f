package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/teambition/rrule-go"
)

// disruption is what a step does, in the terms of GKE's maintenance exclusions.
type disruption int

const (
	nodeDisruption disruption = iota
	minorUpgrade
	controlPlanePatch
)

// inWindow reports whether the cluster's maintenance policy allows a disruptive step now.
func (s *subject) inWindow(kind disruption) bool {
	// The cluster's request covers its pools, but not what is asked of them afterwards.
	ignored := s.cluster.Requests.IgnoreWindow
	if s.live(s.controls.IgnoreWindow) || ignored > s.cluster.Memory.Finished && ignored >= s.changed {
		return true
	}
	window := s.observed.GetMaintenancePolicy().GetWindow()
	for _, name := range slices.Sorted(maps.Keys(window.GetMaintenanceExclusions())) {
		exclusion := window.GetMaintenanceExclusions()[name]
		if !excludes(exclusion, kind) || exclusion.GetStartTime() != nil && s.Now.Before(exclusion.GetStartTime().AsTime()) {
			continue
		}
		// An exclusion that lasts until the end of support may have no end time.
		until := "further notice"
		if end := exclusion.GetEndTime(); end != nil {
			if !s.Now.Before(end.AsTime()) {
				continue
			}
			until = stamp(end.AsTime())
			s.retryAt(end.AsTime())
		}
		s.wait("MAINTENANCE_WINDOW", "maintenance exclusion %q holds until %s; resume with ignoreWindow to go on now", name, until)
		return false
	}

	opens, err := nextOpening(window, s.Now)
	switch {
	case err != nil:
		s.block("MAINTENANCE_WINDOW", "cannot tell when the maintenance window opens: %v; change it, or resume with ignoreWindow", err)
		return false
	case opens.After(s.Now):
		s.wait("MAINTENANCE_WINDOW", "the maintenance window opens at %s; resume with ignoreWindow to go on now", stamp(opens))
		s.retryAt(opens)
		return false
	}
	return true
}

func excludes(exclusion *containerpb.TimeWindow, kind disruption) bool {
	switch exclusion.GetMaintenanceExclusionOptions().GetScope() {
	case containerpb.MaintenanceExclusionOptions_NO_MINOR_UPGRADES:
		return kind == minorUpgrade
	case containerpb.MaintenanceExclusionOptions_NO_MINOR_OR_NODE_UPGRADES:
		return kind != controlPlanePatch
	default:
		return true
	}
}

// dailyWindowLength is fixed by GKE.
const dailyWindowLength = 4 * time.Hour

// nextOpening returns the start of the first window that has not closed. With no window, that is now.
func nextOpening(window *containerpb.MaintenanceWindow, now time.Time) (time.Time, error) {
	var first time.Time
	var length time.Duration
	var recurrence string
	// A rule with no first day repeats in a way that does not depend on one.
	anyEarlierDay := now.UTC().AddDate(0, -2, 0).Truncate(24 * time.Hour)

	switch daily, recurring, dated := window.GetDailyMaintenanceWindow(), window.GetRecurringWindow(), window.GetRecurringMaintenanceWindow(); {
	case daily != nil:
		clock, err := time.Parse("15:04", daily.GetStartTime())
		if err != nil {
			return time.Time{}, err
		}
		first = anyEarlierDay.Add(time.Duration(clock.Hour())*time.Hour + time.Duration(clock.Minute())*time.Minute)
		length, recurrence = dailyWindowLength, "FREQ=DAILY"
	case recurring != nil:
		first = recurring.GetWindow().GetStartTime().AsTime()
		length, recurrence = recurring.GetWindow().GetEndTime().AsTime().Sub(first), recurring.GetRecurrence()
	case dated != nil:
		first = anyEarlierDay
		if day := dated.GetDelayUntil(); day != nil {
			first = time.Date(int(day.GetYear()), time.Month(day.GetMonth()), int(day.GetDay()), 0, 0, 0, 0, time.UTC)
		}
		clock := dated.GetWindowStartTime()
		first = first.Add(time.Duration(clock.GetHours())*time.Hour + time.Duration(clock.GetMinutes())*time.Minute)
		length, recurrence = dated.GetWindowDuration().AsDuration(), dated.GetRecurrence()
	default:
		return now, nil
	}

	options, err := rrule.StrToROption(strings.ToUpper(cmp.Or(recurrence, "FREQ=DAILY")))
	if err != nil {
		return time.Time{}, err
	}
	options.Dtstart = first
	rule, err := rrule.NewRRule(*options)
	if err != nil {
		return time.Time{}, err
	}
	opens := rule.After(now.Add(-length), false)
	if opens.IsZero() {
		return opens, fmt.Errorf("%q has no further occurrence", recurrence)
	}
	return opens, nil
}
