package e2e

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/cryptotest"
	"time"

	"github.com/windlass/windlass/e2e/sim"
	"github.com/windlass/windlass/emulator"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the first seed of a seeded test; without -seeds, the only one")
	seedCount = flag.Uint64("seeds", 0, "how many seeds it runs")
)

// stormLength bounds the faults, so that the work can end.
const stormLength = 2 * time.Minute

func TestSeededFaults(t *testing.T) {
	first, count := cmp.Or(*firstSeed, 1), cmp.Or(*seedCount, min(*firstSeed, 1), 100)
	for seed := first; seed < first+count; seed++ {
		j := journeys[seed%uint64(len(journeys))]
		// Not in parallel: UIDs come from the process's one source of randomness.
		t.Run(fmt.Sprint(seed, " ", j.name), func(t *testing.T) {
			cryptotest.SetGlobalRandom(t, seed)
			defer func() {
				if t.Failed() {
					t.Logf("replay: go test ./e2e -run TestSeededFaults -seed %d", seed)
				}
			}()
			sim.Run(t, sim.Options{NoReplica: true}, func(w *sim.World) {
				s := &storm{World: w, journey: j, seed: seed, Rand: rand.New(rand.NewPCG(seed, 0)), met: map[string]int{}}
				j.make(w, s.begin)
				s.settle()
			})
		})
	}
}

// storm is the faults that one seed gives.
type storm struct {
	*sim.World
	*rand.Rand
	journey journey
	seed    uint64
	// perMille is how many of a thousand points bring a mishap.
	perMille uint64

	mu  sync.Mutex
	met map[string]int
}

func (s *storm) begin() (end func()) {
	for range 1 + s.IntN(2) {
		s.StartReplica()
	}
	s.perMille = s.Uint64N(40)
	s.AtEachPoint(s.atPoint)
	ended := make(chan struct{})
	var blowing sync.WaitGroup
	blowing.Go(func() {
		defer s.AtEachPoint(nil)
		for began := time.Now(); time.Since(began) < stormLength; {
			select {
			case <-ended:
				return
			case <-time.After(s.upTo(4 * time.Second)):
				s.gust()
			}
		}
	})
	return func() {
		close(ended)
		blowing.Wait()
		s.Cloud.ClearFaults()
		// An upgrade has surge nodes while it runs.
		s.Until("GKE's own work to end", func() bool {
			_, operations := s.CallCloud("GET", "projects/shop/locations/-/operations", "")
			return !strings.Contains(operations, `"RUNNING"`) && !strings.Contains(operations, `"PENDING"`)
		})
	}
}

// upTo returns a time that ties with no timer of Windlass's, as the order of ties does not repeat.
func (s *storm) upTo(most time.Duration) time.Duration {
	return 1 + time.Duration(s.Int64N(int64(most)))
}

// atPoint decides by the call and how often it was met, and so not by the order of concurrent calls.
func (s *storm) atPoint(point sim.Point) error {
	call := fmt.Sprint(generated.ReplaceAllString(point.Call, "_"), point.After)
	s.mu.Lock()
	s.met[call]++
	hash := fnv.New64a()
	_, _ = fmt.Fprint(hash, s.seed, s.met[call], call)
	s.mu.Unlock()
	dice, odds := rand.New(rand.NewPCG(hash.Sum64(), 0)), s.perMille/8
	if point.Write && point.Call != "heartbeat" {
		odds = s.perMille * 3
	}
	if dice.Uint64N(1000) >= odds {
		return nil
	}
	m := mishaps[dice.IntN(len(mishaps))]
	s.Note("%s at %s (after it: %t)", m.name, point.Call, point.After)
	return m.strike(point)
}

func (s *storm) gust() {
	replicas := s.Replicas()
	replica, lasts := replicas[s.IntN(100)%len(replicas)], s.upTo(10*time.Second)
	switch s.IntN(12) {
	case 0:
		replica.Restart()
	case 1:
		replica.Stall(lasts + time.Second)
	case 2:
		s.StartReplica()
		s.Note("%s hands over", replica.Name)
		replica.Stop()
	case 3:
		s.SetDatabaseDown(true)
		time.Sleep(lasts)
		s.SetDatabaseDown(false)
	default:
		faults := s.cloudFaults()
		s.Note("for %s: %s", lasts, faults)
		// An event fails if its cluster is gone or busy, as GKE's own would wait.
		_ = s.Cloud.Inject(faultsOf(s.World, faults))
		if time.Sleep(lasts); !s.journey.ownFault {
			s.Cloud.ClearFaults()
		}
	}
}

func (s *storm) cloudFaults() string {
	pick := func(choices ...string) string { return choices[s.IntN(len(choices))] }
	count := s.IntN(5)
	if s.journey.ownFault {
		count++
	}
	rule := fmt.Sprintf(`{"service": %q, "method": %q, "skip": %d, "count": %d, "status": `,
		pick("", "gke", "compute", "kubernetes"), pick("*", "*", "List*", "Get*", "*.patch", "Create*", "Delete*"), s.IntN(3), count)
	cluster := pick(blue, blue, green)
	passing := []string{
		`{"errors": [` + rule + pick("500", "503", "429", "403") + `}]}`,
		`{"errors": [` + rule + pick("500", "503", "429", "403") + `}]}`,
		`{"lostReplies": [` + rule + pick("0", "500", "504") + `}]}`,
		fmt.Sprintf(`{"busy": [{"target": %q, "seconds": %d}], "conflictWording": %q}`, cluster, 1+s.IntN(15), pick("incompatible", "pleaseWait", "cannotUpdate", "tooMany")),
	}
	if s.journey.ownFault {
		// Nor may GKE upgrade its nodes: that would itself move pods with no budget to where they fail.
		return pick(passing...)
	}
	return pick(append(passing,
		fmt.Sprintf(`{"autoUpgrade": [{"cluster": %q}]}`, cluster),
		fmt.Sprintf(`{"missingZones": [%q]}`, pick("us-central1-a", "us-central1-b", "us-east1-b")),
		fmt.Sprintf(`{"unreachable": [%q]}`, cluster),
		`{"expireOperations": true}`,
	)...)
}

// settle checks that the fleet comes to rest once the faults have ended.
func (s *storm) settle() {
	time.Sleep(pastTheLease)
	s.WantNoWrites()
	if fleet, err := s.Store.Fleet(s.T.Context()); err != nil || fleet.GetPaused() {
		s.T.Errorf("the fleet is %v: %v", fleet, err)
	}
}

func faultsOf(w *sim.World, text string) (faults emulator.Faults) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&faults); err != nil {
		w.T.Errorf("%s: %v", text, err)
	}
	return faults
}
