package e2e

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"net/http"
	"slices"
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
	first, count := cmp.Or(*firstSeed, 1), cmp.Or(*seedCount, min(*firstSeed, 1), 48)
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
	// weather is the faults that last for the whole journey.
	weather emulator.Faults
	blowing sync.WaitGroup

	mu  sync.Mutex
	met map[string]int
}

func (s *storm) begin() (end func()) {
	for range 1 + s.IntN(2) {
		s.StartReplica()
	}
	s.perMille = s.Uint64N(40)
	s.AtEachPoint(s.atPoint)
	s.chooseWeather()
	ended := make(chan struct{})
	s.blowing.Go(func() {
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
		s.blowing.Wait()
		s.Cloud.ClearFaults()
		// An upgrade has surge nodes while it runs.
		s.Until("GKE's own work to end", func() bool {
			_, operations := s.CallCloud("GET", "projects/shop/locations/-/operations", "")
			return !strings.Contains(operations, `"RUNNING"`) && !strings.Contains(operations, `"PENDING"`)
		})
	}
}

// chooseWeather gives some seeds a slow cloud, lists that lag, or a caller who keeps asking.
func (s *storm) chooseWeather() {
	if s.IntN(4) == 0 {
		s.weather.Delays = []emulator.Rule{{Seconds: 0.2, MaxSeconds: []float64{0.8, 2, 5}[s.IntN(3)]}}
	}
	if s.IntN(4) == 0 {
		s.weather.StaleLists = []emulator.Rule{{Seconds: s.upTo(45 * time.Second).Seconds()}}
	}
	repeating := s.IntN(4) == 0 || s.weather.Delays != nil && s.IntN(2) == 0
	if repeating {
		s.RepeatRequests()
	}
	s.Note("delays %v, stale lists %v, requests repeated: %t", s.weather.Delays, s.weather.StaleLists, repeating)
	s.Inject(s.weather)
}

// pausable are the things that a seed may pause.
var pausable = []string{"fleet", blue, blueWeb}

// pause holds one of them for a time. The checker sees to it that nothing is sent meanwhile.
func (s *storm) pause(name string, lasts time.Duration) {
	send := func(method, name, body string) {
		for s.Send(s.T.Context(), method, name, body) == http.StatusServiceUnavailable {
			time.Sleep(time.Second)
		}
	}
	s.Note("%s is paused for %s", name, lasts)
	if name == "fleet" {
		send(http.MethodPatch, "fleet", `{"paused": true}`)
		defer send(http.MethodPatch, "fleet", `{"paused": false}`)
	} else {
		send(http.MethodPost, name+":pause", `{}`)
		defer send(http.MethodPost, name+":resume", `{}`)
	}
	time.Sleep(lasts)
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
	silence := mishap{name: "silence", strike: func(sim.Point) error { return sim.ErrSilence }}
	// The call is held up, as by a slow token, and a pause comes meanwhile.
	overtaken := mishap{name: "pause", strike: func(sim.Point) error {
		s.blowing.Go(func() { s.pause(pausable[dice.IntN(len(pausable))], 3*time.Second) })
		time.Sleep(1500 * time.Millisecond)
		return nil
	}}
	choices := append(slices.Clip(mishaps), silence, overtaken)
	m := choices[dice.IntN(len(choices))]
	s.Note("%s at %s (after it: %t)", m.name, point.Call, point.After)
	return m.strike(point)
}

func (s *storm) gust() {
	replicas := s.Replicas()
	replica, lasts := replicas[s.IntN(100)%len(replicas)], s.upTo(10*time.Second)
	switch s.IntN(14) {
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
	case 4, 5:
		s.pause(pausable[s.IntN(len(pausable))], lasts)
	default:
		faults := s.cloudFaults()
		s.Note("for %s: %s", lasts, faults)
		// An event fails if its cluster is gone or busy, as GKE's own would wait.
		_ = s.Cloud.Inject(faultsOf(s.World, faults))
		if time.Sleep(lasts); !s.journey.ownFault {
			s.Cloud.ClearFaults()
			s.Inject(s.weather)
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
		`{"silences": [` + rule + `0}]}`,
		fmt.Sprintf(`{"busy": [{"target": %q, "seconds": %d}], "conflictWording": %q}`, cluster, 1+s.IntN(15), pick("incompatible", "pleaseWait", "cannotUpdate", "tooMany")),
	}
	if s.journey.ownFault || s.journey.noUpgrade {
		// GKE may not upgrade its nodes: that would itself fail requests, or move pods to where they fail.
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
