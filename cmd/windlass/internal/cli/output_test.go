package cli

import (
	"testing"
	"time"
)

func TestTimesInMessagesAreShownInTheCallersZone(t *testing.T) {
	const (
		message = `the window opens at 2027-01-02T06:00:00Z; startTime is "2027-01-02T06:00:00Z"`
		want    = `the window opens at 2027-01-01T22:00:00-08:00; startTime is "2027-01-02T06:00:00Z"`
	)
	if got := inZone(message, time.FixedZone("", -8*60*60)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
