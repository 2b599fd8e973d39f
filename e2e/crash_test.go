package e2e

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/windlass/windlass/e2e/sim"
)

var exhaustive = flag.Bool("exhaustive", false, "make each journey once for each single point at which a replica can fail")

// pastTheLease is a stall in which another replica takes over and goes on.
const pastTheLease = 11 * time.Second

var errReplyLost = errors.New("the reply was lost")

// mishap is something that befalls a replica at a point.
type mishap struct {
	name string
	// fits picks the points at which it differs from the same mishap at the point before.
	fits   func(sim.Point) bool
	strike func(sim.Point) error
	// standby says whether a second replica runs all along.
	standby bool
}

var mishaps = []mishap{
	{name: "crash", fits: func(p sim.Point) bool { return p.Write || *exhaustive }, strike: func(p sim.Point) error {
		p.Replica.Restart()
		return nil
	}},
	{name: "lost reply", fits: func(p sim.Point) bool { return p.After }, strike: func(sim.Point) error { return errReplyLost }},
	{name: "stall", standby: true, fits: func(p sim.Point) bool { return p.Write && p.Call != "heartbeat" }, strike: func(p sim.Point) error {
		p.Replica.Stall(pastTheLease)
		return nil
	}},
}

// places names points, so that the same one can be found in another run, or after a restart.
type places struct {
	mu          sync.Mutex
	cloudWrites int
	commits     int
	seen        map[string]bool
}

var generated = regexp.MustCompile(`[^/]*[-0-9][^/]*`)

// placeOf names a point by the cloud writes before it. Polls repeat, so a call has one name between
// two writes, but each of the first few commits has its own.
func (p *places) placeOf(point sim.Point) string {
	const commitsTold = 3
	call := generated.ReplaceAllString(point.Call, "_")
	if strings.HasPrefix(call, "commit ") {
		if !point.After {
			p.commits++
		}
		call += fmt.Sprint(" #", min(p.commits, commitsTold))
	}
	moment := "before"
	if point.After {
		moment = "after"
	}
	place := fmt.Sprintf("%02d %s %s", p.cloudWrites, moment, call)
	if point.Write && point.After && strings.Contains(call, " /") {
		p.cloudWrites, p.commits = p.cloudWrites+1, 0
	}
	return place
}

// suffer makes a journey, in which a mishap strikes once at each place that is chosen. It returns
// the places that were met.
func suffer(t *testing.T, j journey, m mishap, chosen func(place string) bool) map[string]bool {
	p := &places{seen: map[string]bool{}}
	sim.Run(t, sim.Options{NoReplica: true}, func(w *sim.World) {
		j.make(w, func() func() {
			if m.standby {
				w.StartReplica()
			}
			w.AtEachPoint(func(point sim.Point) error {
				p.mu.Lock()
				defer p.mu.Unlock()
				place := p.placeOf(point)
				if p.seen[place] || !m.fits(point) {
					return nil
				}
				if p.seen[place] = true; !chosen(place) {
					return nil
				}
				w.Note("%s %s", m.name, place)
				p.commits = 0
				return m.strike(point)
			})
			return func() { w.AtEachPoint(nil) }
		})
	})
	return p.seen
}

func TestMishapsAtEveryPointInTurn(t *testing.T) {
	t.Parallel()
	for _, j := range journeys {
		for _, m := range mishaps {
			t.Run(j.name+"/"+m.name, func(t *testing.T) {
				t.Parallel()
				struck := len(suffer(t, j, m, func(string) bool { return true }))
				if t.Logf("struck at %d points", struck); struck < 4 {
					t.Error("that is too few")
				}
			})
		}
	}
}

func TestOneMishapAtEachPoint(t *testing.T) {
	if !*exhaustive {
		t.Skip("takes minutes; run it with -exhaustive")
	}
	var runs, struck atomic.Int64
	t.Cleanup(func() { t.Logf("%d of %d runs met their point", struck.Load(), runs.Load()) })
	for _, j := range journeys {
		for _, m := range mishaps {
			t.Run(j.name+"/"+m.name, func(t *testing.T) {
				for _, place := range slices.Sorted(maps.Keys(suffer(t, j, m, func(string) bool { return false }))) {
					t.Run(strings.ReplaceAll(place, "/", "."), func(t *testing.T) {
						t.Parallel()
						if runs.Add(1); suffer(t, j, m, func(other string) bool { return other == place })[place] {
							struck.Add(1)
						}
					})
				}
			})
		}
	}
}
