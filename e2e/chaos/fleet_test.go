package chaos

import (
	"context"
	cryptorand "crypto/rand"
	"encoding/json"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/windlass/windlass/internal/testenv"
	"github.com/windlass/windlass/store/embedded"
)

// fleet is three replicas and their database.
type fleet struct {
	t                  *testing.T
	binary, cloud, dir string
	postgres           *embedded.Postgres
	addresses          [3]string
	replicas           [3]*os.Process
	client             http.Client
}

func startFleet(t *testing.T, cloud string) *fleet {
	f := &fleet{t: t, binary: testenv.Windlass(t), cloud: cloud, client: http.Client{Timeout: 3 * time.Second}}
	var err error
	// Postgres may run as another user, who cannot enter a test's own folder.
	if f.dir, err = os.MkdirTemp("", "windlass-chaos-"); err != nil || os.Chmod(f.dir, 0o711) != nil {
		t.Fatal("cannot make a folder:", err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(f.dir) })
	f.startPostgres()
	t.Cleanup(func() { _ = f.postgres.Close() })
	// They start together on an empty database, and so race to migrate it.
	for i := range f.replicas {
		f.addresses[i] = testenv.FreeAddress(t)
		f.start(i)
	}
	return f
}

func (f *fleet) startPostgres() {
	postgres, err := embedded.Start(context.Background(), f.dir, embedded.Options{Throwaway: true})
	if err != nil {
		f.t.Fatal(err)
	}
	f.postgres = postgres
}

func (f *fleet) start(i int) {
	cmd := exec.Command(f.binary, "serve", "--listen", f.addresses[i], "--auth", "none", "--database-url", f.postgres.URL("postgres"),
		"--cloud-endpoint", f.cloud, "--resync", "10s", "--soak", "200ms", "--traffic-step", "200ms")
	testenv.Background(f.t, cmd, syscall.SIGKILL)
	f.replicas[i] = cmd.Process
}

// wreak deals out mishaps until the time is up, and counts them.
func (f *fleet) wreak(dice *rand.Rand, until time.Time) map[string]int {
	counts := map[string]int{}
	var stopped sync.WaitGroup
	defer stopped.Wait()
	for deck := []int(nil); time.Now().Before(until) || len(deck) > 0; deck = deck[1:] {
		if len(deck) == 0 {
			deck = dice.Perm(4)
		}
		time.Sleep(time.Second + time.Duration(dice.IntN(3000))*time.Millisecond)
		i := dice.IntN(len(f.replicas))
		switch replica := f.replicas[i]; deck[0] {
		case 0:
			counts["SIGSTOP"]++
			_ = replica.Signal(syscall.SIGSTOP)
			pause := time.Duration(5+dice.IntN(7)) * time.Second
			stopped.Go(func() {
				time.Sleep(pause)
				_ = replica.Signal(syscall.SIGCONT)
			})
		case 1:
			counts["Postgres restart"]++
			if err := f.postgres.Close(); err != nil {
				f.t.Error(err)
			}
			time.Sleep(time.Duration(dice.IntN(2000)) * time.Millisecond)
			f.startPostgres()
		default:
			counts["kill -9"]++
			_ = replica.Kill()
			f.revive(i)
		}
	}
	for i, replica := range f.replicas {
		// One that starts while Postgres is down exits.
		if replica.Signal(syscall.Signal(0)) != nil {
			f.start(i)
		}
	}
	return counts
}

func (f *fleet) revive(i int) {
	for f.replicas[i].Signal(syscall.Signal(0)) == nil {
		time.Sleep(10 * time.Millisecond)
	}
	f.start(i)
}

// answer holds the fields that the test reads of operations and clusters.
type answer struct {
	Name              string
	Done, Reconciling bool
	Error, Metadata   any
	Status            struct{ State string }
}

// call tries the replicas at random until one answers, as a client behind a load balancer would.
func (f *fleet) call(method, name, body string) (result answer) {
	for began := time.Now(); time.Since(began) < patience; time.Sleep(100 * time.Millisecond) {
		request, _ := http.NewRequest(method, "http://"+f.addresses[rand.N(len(f.addresses))]+"/v1/"+name, strings.NewReader(body))
		request.Header.Set("Content-Type", "application/json")
		response, err := f.client.Do(request)
		if err != nil {
			continue
		}
		text, err := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if err != nil || response.StatusCode == http.StatusServiceUnavailable || response.StatusCode == http.StatusTooManyRequests {
			continue
		}
		if response.StatusCode != http.StatusOK || json.Unmarshal(text, &result) != nil {
			f.t.Errorf("%s %s: %d %s", method, name, response.StatusCode, text)
		}
		return result
	}
	f.t.Errorf("%s %s got no answer", method, name)
	return result
}

// write returns the name of the operation. Its request ID makes the retries safe.
func (f *fleet) write(method, name, body string) string {
	if strings.Contains(name, "?") {
		name += "&requestId=" + cryptorand.Text()
	} else if name != "fleet" {
		name += "?requestId=" + cryptorand.Text()
	}
	return f.call(method, name, body).Name
}

func (f *fleet) await(operation string) {
	for began := time.Now(); !f.t.Failed(); time.Sleep(500 * time.Millisecond) {
		latest := f.call(http.MethodGet, operation, "")
		if latest.Error != nil || !latest.Done && time.Since(began) > patience {
			f.t.Errorf("an operation did not succeed: %+v", latest)
		}
		if latest.Done {
			return
		}
	}
}
