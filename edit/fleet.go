package edit

import (
	"strings"
	"unicode"

	pb "github.com/windlass/windlass/api/windlass/v1"
)

const maxPauseReason = 1000

// UpdateFleet writes the masked fields of the fleet's settings, and says what changed.
func UpdateFleet(stored, update *pb.Fleet, mask Mask) (*pb.Fleet, []*pb.Change, error) {
	fleet, err := apply(mask, stored, update)
	switch reason := fleet.GetPauseReason(); {
	case err != nil:
		return nil, nil, err
	case fleet.GetMaxConcurrentRotations() < 1:
		return nil, nil, Invalid("maxConcurrentRotations", "give 1 or more; to stop all work, set paused")
	case len(reason) > maxPauseReason || strings.ContainsFunc(reason, unicode.IsControl):
		return nil, nil, Invalid("pauseReason", "give one line of at most %d bytes", maxPauseReason)
	}
	return fleet, ownChanges("fleet", stored, fleet), nil
}
