package sim

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/windlass/windlass/emulator"
	"github.com/windlass/windlass/emulator/faults"
)

// A write that is made more than loopWrites times in loopWindow is a loop.
const (
	loopWrites = 30
	loopWindow = 10 * time.Second
)

// promises checks the promises of docs/architecture.md. It knows what callers asked from the
// database's tables, and what is so from the emulator, and shares no code with the planner.
type promises struct {
	*World

	mu       sync.Mutex
	database *pgx.Conn
	excused  []string
	reported map[string]bool

	acknowledged []string
	repeats      map[string][]time.Time
	// created holds the clusters that Windlass asked GKE for, and deleted the kube-system UIDs of
	// those that it asked GKE to delete.
	created, deleted map[string]bool
	// clusterByUID and uidByNEG outlast what they describe.
	clusterByUID, uidByNEG map[string]string
	// declaredNames holds the declared name of each successor, by its name in GKE.
	declaredNames map[string]string
	// leaving holds, for each backend service that Windlass wrote to, the clusters that it has taken traffic from.
	leaving map[string]map[string]bool
	// kept holds the fields of clusters and declared pools from before Windlass's writes, and
	// disturbed until when someone else may be changing a cluster.
	kept      map[string]fields
	disturbed map[string]time.Time
}

func newPromises(w *World) *promises {
	database, err := pgx.Connect(w.T.Context(), w.DatabaseURL)
	w.check(err)
	p := &promises{
		World: w, database: database, reported: map[string]bool{}, repeats: map[string][]time.Time{},
		created: map[string]bool{}, deleted: map[string]bool{}, clusterByUID: map[string]string{}, uidByNEG: map[string]string{},
		declaredNames: map[string]string{},
		leaving:       map[string]map[string]bool{}, kept: map[string]fields{}, disturbed: map[string]time.Time{},
	}
	w.T.Cleanup(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		_ = database.Close(context.Background())
	})
	return p
}

// Excuse lets pass each broken promise whose message holds these words, for a test that breaks one itself.
func (w *World) Excuse(words string) {
	w.promises.mu.Lock()
	defer w.promises.mu.Unlock()
	w.promises.excused = append(w.promises.excused, words)
}

func (p *promises) broken(promise int, format string, args ...any) {
	message := fmt.Sprintf("promise %d is broken: ", promise) + fmt.Sprintf(format, args...)
	if !p.reported[message] && !slices.ContainsFunc(p.excused, func(words string) bool { return strings.Contains(message, words) }) {
		p.reported[message] = true
		p.Note("%s", message)
		p.T.Error(message)
	}
}

func (p *promises) acknowledge(operation *Operation) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !operation.GetDone() && strings.Contains(operation.GetName(), "/operations/") {
		p.acknowledged = append(p.acknowledged, path.Base(operation.GetName()))
	}
}

// observe judges a write just before the emulator handles it.
func (p *promises) observe(call emulator.Call) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.database.IsClosed() {
		return
	}
	if call.Caller == "" {
		if call.Service == faults.GKE {
			p.disturb(clusterIn(call.Resource))
		}
		return
	}
	p.checkLoop(call)
	p.checkBrakes(call)
	// A call that was delayed on its way may rightly outlast the lease that it was sent under.
	if call.Time.Equal(time.Now()) && strings.HasPrefix(call.Resource, "projects/") && call.Service != faults.IAM && call.Service != faults.ResourceManager {
		p.checkLease(call.Caller, call.Resource, call.Method)
	}
	switch call.Service {
	case faults.GKE:
		p.checkGKE(call)
	case faults.Kubernetes:
		p.checkKubernetes(call)
	case faults.Compute:
		p.checkCompute(call)
	}
}

// saving judges a pass on its way to the database, and returns what to call if it is saved. The lease
// is read first, as a takeover may rightly come just after the commit.
func (p *promises) saving(replica, cluster string) (saved func()) {
	p.mishaps.mu.Lock()
	stalled := slices.ContainsFunc(p.mishaps.replicas, func(r *Replica) bool { return r.Name == replica && r.stalledUntil.Load() != 0 })
	p.mishaps.mu.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	// Its lease's time is as old as the stall, so only a takeover can keep it out.
	if !stalled || len(query(p, pgx.RowTo[bool], `SELECT true FROM leases WHERE project = $1 AND replica NOT IN ($2, '')`, projectOf(cluster), replica)) == 0 {
		return func() {}
	}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.broken(7, "%s saved a pass over %s after another replica took over", replica, cluster)
	}
}

func (p *promises) checkLease(replica, resource, what string) {
	// The last call of one that is handing over may arrive just after it has.
	if !slices.ContainsFunc(p.Replicas(), func(r *Replica) bool { return r.Name == replica }) {
		return
	}
	held := query(p, pgx.RowTo[bool], `SELECT true FROM leases WHERE project = $1 AND replica = $2 AND expire_time >= $3`,
		projectOf(resource), replica, time.Now())
	if len(held) == 0 {
		p.broken(7, "%s made %s on %s without the project's lease", replica, what, resource)
	}
}

func (p *promises) checkLoop(call emulator.Call) {
	key := call.Method + " " + call.Resource + " " + string(call.Body)
	recent := slices.DeleteFunc(p.repeats[key], func(at time.Time) bool { return time.Since(at) > loopWindow })
	p.repeats[key] = append(recent, time.Now())
	if len(recent) >= loopWrites {
		p.broken(5, "%s on %s was sent over %d times in %s", call.Method, call.Resource, loopWrites, loopWindow)
	}
}

func projectOf(resource string) string { return strings.Split(resource, "/")[1] }

// clusterIn cuts a name down to its cluster's.
func clusterIn(resource string) string {
	parts := strings.Split(resource, "/")
	return strings.Join(parts[:min(6, len(parts))], "/")
}

func query[T any](p *promises, scan pgx.RowToFunc[T], sql string, args ...any) []T {
	rows, _ := p.database.Query(context.Background(), sql, args...)
	values, err := pgx.CollectRows(rows, scan)
	if err != nil {
		p.T.Errorf("the promise checker cannot read the database: %v", err)
	}
	return values
}
