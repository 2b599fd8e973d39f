package bench

import (
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/emulator"
	"github.com/windlass/windlass/internal/testenv"
)

const writingTime = 5 * time.Second

// sameTransaction is what an update of a pool asks of Postgres. %[1]s is the cluster's name.
const sameTransaction = `BEGIN;
SELECT true FROM clusters WHERE name = %[1]s FOR UPDATE;
SELECT name, declaration, requests, status, observed, memory FROM clusters WHERE name = %[1]s
	UNION ALL SELECT name, declaration, requests, status, observed, memory FROM pools WHERE name > %[1]s || '/' AND name < %[1]s || '0';
UPDATE clusters SET generation = generation + 1 WHERE name = %[1]s RETURNING name, generation \gset
UPDATE pools SET changed = :generation, declaration = declaration || '' WHERE name = :name || '/nodePools/p0';
INSERT INTO revisions VALUES (:name, :generation, 'root', now(), repeat('x', 100)::bytea);
INSERT INTO operations (id, project, cluster, target, generation, verb, author, create_time)
	VALUES (gen_random_uuid(), 'p', :name, :name, :generation, 'update', 'root', now());
INSERT INTO audit (project, uid, generation, create_time, entry) VALUES ('p', :name, :generation, now(), repeat('x', 250)::bytea);
COMMIT;
`

// TestWrites has each caller update a pool of its own, as fast as it can, while the workers act on the updates.
func TestWrites(t *testing.T) {
	report := targets(t)
	w := newRig(t, startCloud(t, emulator.Options{})).start()
	f := fleet{prefix: "writes", projects: 1, clusters: 100, pools: 2, nodes: 1}
	f.create(w)

	var seconds atomic.Int64
	rate := func(update func(pool string, soak time.Duration) error) float64 {
		before, began := seconds.Load(), time.Now()
		inParallel(t, callers, func(caller int) (err error) {
			for err == nil && time.Since(began) < writingTime {
				err = update(f.pool(caller), time.Duration(seconds.Add(1))*time.Second)
			}
			return err
		})
		return float64(seconds.Load()-before) / time.Since(began).Seconds()
	}
	overGRPC := rate(func(pool string, soak time.Duration) error {
		_, err := w.api.UpdateNodePool(t.Context(), &pb.UpdateNodePoolRequest{NodePool: &pb.NodePool{Name: pool, Soak: durationpb.New(soak)}})
		return err
	})
	overREST := rate(func(pool string, soak time.Duration) error {
		_, err := w.request(http.MethodPatch, "/v1/"+pool, fmt.Sprintf(`{"soak": "%.0fs"}`, soak.Seconds()))
		return err
	})
	t.Log(w.metric("windlass_passes_total{"), "passes,", w.metric("windlass_cloud_calls_total{"), "calls")
	w.stop()

	pgbench := exec.CommandContext(t.Context(), testenv.Program(t, "pgbench"), "-n", "-M", "prepared", "-f", "-",
		"-c", fmt.Sprint(callers), "-T", fmt.Sprint(writingTime.Seconds()), w.databaseURL)
	pgbench.Stdin = strings.NewReader(fmt.Sprintf(sameTransaction, "('"+strings.TrimSuffix(f.cluster(0), "0")+"' || :client_id)"))
	output, err := pgbench.CombinedOutput()
	match := regexp.MustCompile(`tps = (\d+)`).FindSubmatch(output)
	if err != nil || match == nil {
		t.Fatalf("pgbench: %v\n%s", err, output)
	}
	bare, err := strconv.ParseFloat(string(match[1]), 64)
	check(t, err)

	report.note("pgbench, the same transaction", fmt.Sprintf("%.0f a second", bare))
	judge := func(protocol string, rate float64) {
		report.judge("writes over "+protocol, fmt.Sprintf("%.0f a second, %.0f%% of pgbench's", rate, 100*rate/bare), "40% or more", rate >= 0.4*bare)
	}
	judge("gRPC", overGRPC)
	judge("REST", overREST)
}
