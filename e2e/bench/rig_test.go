package bench

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/emulator"
	"github.com/windlass/windlass/internal/testenv"
	"github.com/windlass/windlass/store/embedded"
)

type operation = longrunningpb.Operation

// cloud is the emulator, in this process.
type cloud struct {
	*emulator.Emulator
	url string
}

func startCloud(t *testing.T, options emulator.Options) *cloud {
	c := &cloud{Emulator: emulator.New(options)}
	t.Cleanup(c.Close)
	server := httptest.NewServer(c)
	t.Cleanup(server.Close)
	c.url = server.URL
	return c
}

// cost is what some work took.
type cost struct {
	time, cpu time.Duration
	// memory is the most that the peak resident sizes of the live processes added up to.
	memory int
	// calls counts all calls to the cloud and its clusters, and byMethod each kind.
	calls    int
	byMethod map[string]int
}

func (c cost) String() string {
	return fmt.Sprintf("%s, %s of CPU, %s, %d calls", brief(c.time), brief(c.cpu), mebibytes(c.memory), c.calls)
}

// measure runs work. Memory and CPU are those of the programs of that name, which this process runs
// meanwhile, and of their children.
func (c *cloud) measure(program string, work func()) cost {
	before, began := c.Calls().ByMethod, usages(program)
	total, cpu := cost{byMethod: map[string]int{}}, map[int]time.Duration{}
	sampling, stop := context.WithCancel(context.Background())
	defer stop()
	var sampler sync.WaitGroup
	sampler.Go(func() {
		for last := false; !last; {
			select {
			case <-time.After(100 * time.Millisecond):
			case <-sampling.Done():
				last = true
			}
			memory := 0
			for pid, used := range usages(program) {
				cpu[pid], memory = used.cpu, memory+used.peak
			}
			total.memory = max(total.memory, memory)
		}
	})
	total.time = timed(work)
	stop()
	sampler.Wait()
	for pid, used := range cpu {
		total.cpu += used - began[pid].cpu
	}
	for method, count := range c.Calls().ByMethod {
		if count -= before[method]; count > 0 {
			total.calls, total.byMethod[method] = total.calls+count, count
		}
	}
	return total
}

type usage struct {
	cpu  time.Duration
	peak int
}

func usages(program string) map[int]usage {
	found := map[int]usage{}
	for pending := children(os.Getpid()); len(pending) > 0; pending = pending[1:] {
		// A process may end at any point, and then has no figures.
		process, _ := procfs.NewProc(pending[0])
		stat, err := process.Stat()
		if _, ofProgram := found[stat.PPID]; err != nil || stat.Comm != program && !ofProgram {
			continue
		}
		status, _ := process.NewStatus()
		found[stat.PID] = usage{time.Duration(stat.CPUTime() * float64(time.Second)), int(status.VmHWM)}
		pending = append(pending, children(stat.PID)...)
	}
	return found
}

func children(parent int) (pids []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", parent))
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for word := range strings.FieldsSeq(string(text)) {
			pid, _ := strconv.Atoi(word)
			pids = append(pids, pid)
		}
	}
	return pids
}

// rig is a cloud and a durable Postgres, for replicas to run on.
type rig struct {
	*cloud
	t                   *testing.T
	binary, databaseURL string
}

func newRig(t *testing.T, c *cloud) *rig {
	// The folders of t.TempDir are closed to Postgres's user.
	dir, err := os.MkdirTemp("", "windlass-bench-")
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	check(t, os.Chmod(dir, 0o711))
	postgres, err := embedded.Start(t.Context(), dir, embedded.Options{})
	check(t, err)
	t.Cleanup(func() { check(t, postgres.Close()) })
	return &rig{cloud: c, t: t, binary: testenv.Windlass(t), databaseURL: postgres.URL("postgres")}
}

// replica is a running `windlass serve`.
type replica struct {
	*rig
	url     string
	api     pb.FleetServiceClient
	http    *http.Client
	process *os.Process
	daemon  *testenv.Daemon
}

// start returns once the replica answers.
func (r *rig) start(flags ...string) *replica {
	address := testenv.FreeAddress(r.t)
	command := exec.Command(r.binary, append([]string{
		"serve", "--listen", address, "--auth", "none", "--database-url", r.databaseURL, "--cloud-endpoint", r.url,
	}, flags...)...)
	w := &replica{rig: r, url: "http://" + address, http: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: callers}}}
	w.daemon = testenv.Background(r.t, command, syscall.SIGTERM)
	w.process = command.Process
	w.until("readiness", func() bool {
		_, err := w.request(http.MethodGet, "/readyz", "")
		return err == nil
	})
	connection, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(r.t, err)
	r.t.Cleanup(func() { _ = connection.Close() })
	w.api = pb.NewFleetServiceClient(connection)
	return w
}

func (w *replica) stop() {
	check(w.t, w.process.Signal(syscall.SIGTERM))
	w.until("its exit", func() bool { return w.process.Signal(syscall.Signal(0)) != nil })
}

// until polls often enough to add 2% to a time at most.
func (w *replica) until(what string, holds func() bool) {
	w.t.Helper()
	for began := time.Now(); !holds(); time.Sleep(max(5*time.Millisecond, time.Since(began)/50)) {
		if time.Since(began) > 5*time.Minute {
			w.t.Fatalf("still waiting for %s", what)
		}
	}
}

func (w *replica) request(method, path, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(w.t.Context(), method, w.url+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := w.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s %s", method, path, response.Status, answer)
	}
	return answer, err
}

// call makes a REST call on a name, which may end in a verb or a query.
func (w *replica) call(method, name, body string) []byte {
	w.t.Helper()
	answer, err := w.request(method, "/v1/"+name, body)
	check(w.t, err)
	return answer
}

func (w *replica) write(method, name, body string) *operation {
	w.t.Helper()
	accepted := &operation{}
	check(w.t, protojson.Unmarshal(w.call(method, name, body), accepted))
	return accepted
}

// await waits for operations to succeed.
func (w *replica) await(operations ...*operation) {
	w.t.Helper()
	for _, o := range operations {
		w.until(o.GetName(), func() bool {
			if !o.GetDone() {
				var err error
				o, err = w.api.WaitOperation(w.t.Context(), &longrunningpb.WaitOperationRequest{Name: o.GetName()})
				check(w.t, err)
			}
			return o.GetDone()
		})
		if o.GetError() != nil {
			w.t.Fatalf("%s failed: %v", o.GetName(), o.GetError())
		}
	}
}

// client runs a command of the CLI.
func (w *replica) client(args ...string) {
	w.t.Helper()
	command := exec.CommandContext(w.t.Context(), w.binary, append(args, "--server", w.url)...)
	command.Env = []string{"HOME=" + w.t.TempDir()}
	testenv.Run(w.t, command)
}

// metric sums the series whose line starts with prefix.
func (w *replica) metric(prefix string) (sum int) {
	text, err := w.request(http.MethodGet, "/metrics", "")
	check(w.t, err)
	for line := range strings.Lines(string(text)) {
		if words := strings.Fields(line); strings.HasPrefix(line, prefix) {
			value, err := strconv.ParseFloat(words[len(words)-1], 64)
			check(w.t, err)
			sum += int(value)
		}
	}
	return sum
}

// callers is how many clients call at once, where many do.
const callers = 8

// inParallel runs work for each number below count.
func inParallel(t *testing.T, count int, work func(number int) error) {
	t.Helper()
	var group errgroup.Group
	group.SetLimit(callers)
	for number := range count {
		group.Go(func() error { return work(number) })
	}
	check(t, group.Wait())
}
