package server

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	gkev1 "github.com/windlass/windlass/api/windlass/gke/v1"
	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/internal/testenv"
)

const writers = 8

func setupQuiet(b *testing.B) *fixture {
	return setup(b, func(c *Config) { c.Logger, c.RequestsPerSecond = slog.New(slog.DiscardHandler), 1_000_000 })
}

// inParallel runs work for each number below count, on several writers.
func (f *fixture) inParallel(count int, work func(writer, number int) error) {
	var group errgroup.Group
	var next atomic.Int64
	for writer := range writers {
		group.Go(func() (err error) {
			for number := next.Add(1) - 1; err == nil && number < int64(count); number = next.Add(1) - 1 {
				err = work(writer, int(number))
			}
			return err
		})
	}
	f.ok(group.Wait())
}

// fill declares clusters c0, c1, ... with a pool each. The last 50 are in project r, and labelled rare.
func (f *fixture) fill(count int) {
	f.inParallel(count, func(_, number int) error {
		request := &pb.CreateClusterRequest{Parent: parent, ClusterId: fmt.Sprint("c", number), Cluster: &pb.Cluster{
			Labels:    map[string]string{"env": "prod"},
			NodePools: map[string]*pb.NodePool{"web": {Spec: &gkev1.NodePool{Config: &gkev1.NodeConfig{MachineType: new("e2-small"), DiskSizeGb: new(int32(50))}}}},
		}}
		if number >= count-50 {
			request.Parent, request.Cluster.Labels["kind"] = "projects/r/locations/us-east1", "rare"
		}
		_, err := f.client.CreateCluster(f.as("root"), request)
		return err
	})
}

// sameTransaction is what an update of a pool asks of Postgres.
const sameTransaction = `BEGIN;
SELECT true FROM clusters WHERE name = '` + parent + `/clusters/c' || :client_id FOR UPDATE;
SELECT name, declaration, requests, status, observed, memory FROM clusters WHERE name = '` + parent + `/clusters/c' || :client_id
	UNION ALL SELECT name, declaration, requests, status, observed, memory FROM pools
	WHERE name > '` + parent + `/clusters/c' || :client_id || '/' AND name < '` + parent + `/clusters/c' || :client_id || '0';
UPDATE clusters SET generation = generation + 1 WHERE name = '` + parent + `/clusters/c' || :client_id RETURNING name, generation \gset
UPDATE pools SET changed = :generation, declaration = declaration || '' WHERE name = :name || '/nodePools/web';
INSERT INTO revisions VALUES (:name, :generation, 'root', now(), repeat('x', 100)::bytea);
INSERT INTO operations (id, project, cluster, target, generation, verb, author, create_time)
	VALUES (gen_random_uuid(), 'p', :name, :name, :generation, 'update', 'root', now());
INSERT INTO audit (project, uid, generation, create_time, entry) VALUES ('p', :name, :generation, now(), repeat('x', 250)::bytea);
COMMIT;
`

// BenchmarkWrite updates pools over each protocol, beside pgbench on the same database.
func BenchmarkWrite(b *testing.B) {
	f := setupQuiet(b)
	f.fill(100)
	var sizes [writers]int32
	run := func(name string, update func(name string, size int32) error) {
		b.Run(name, func(b *testing.B) {
			f.inParallel(b.N, func(writer, _ int) error {
				sizes[writer] = (sizes[writer] + 1) % 1000
				return update(fmt.Sprint(parent, "/clusters/c", writer, "/nodePools/web"), sizes[writer])
			})
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "writes/s")
		})
	}
	run("grpc", func(name string, size int32) error {
		_, err := f.client.UpdateNodePool(f.as("root"), &pb.UpdateNodePoolRequest{NodePool: &pb.NodePool{Name: name, NodeCount: &size}})
		return err
	})
	run("rest", func(name string, size int32) error {
		response := f.open("root", "PATCH", name, fmt.Sprintf(`{"nodeCount": %d}`, size))
		if _, err := io.Copy(io.Discard, response.Body); err != nil || response.StatusCode != 200 {
			return fmt.Errorf("%s: %w", response.Status, err)
		}
		return response.Body.Close()
	})
	b.Run("pgbench", func(b *testing.B) {
		script := filepath.Join(b.TempDir(), "write.sql")
		f.ok(os.WriteFile(script, []byte(sameTransaction), 0o600))
		output, err := exec.CommandContext(b.Context(), testenv.Program(b, "pgbench"), "-n", "-M", "prepared", "-f", script,
			"-c", strconv.Itoa(writers), "-t", strconv.Itoa(b.N/writers+1), f.databaseURL).CombinedOutput()
		match := regexp.MustCompile(`tps = (\d+)`).FindSubmatch(output)
		if err != nil || match == nil {
			b.Fatalf("pgbench: %v\n%s", err, output)
		}
		rate, _ := strconv.Atoi(string(match[1]))
		b.ReportMetric(float64(rate), "writes/s")
	})
}

// BenchmarkRead reads one cluster, and pages of 50, from a small fleet and a large one.
func BenchmarkRead(b *testing.B) {
	const all = "projects/-/locations/-"
	for _, count := range []int{100, 10_000} {
		f := setupQuiet(b)
		f.fill(count)
		run := func(name string, read func() error) {
			b.Run(fmt.Sprint(name, "/", count), func(b *testing.B) {
				for b.Loop() {
					f.ok(read())
				}
			})
		}
		list := func(caller, parent, selector string) func() error {
			return func() error {
				_, err := f.client.ListClusters(f.as(caller), &pb.ListClustersRequest{Parent: parent, LabelSelector: selector, PageSize: 50})
				return err
			}
		}
		run("get", func() error {
			_, err := f.client.GetCluster(f.as("root"), &pb.GetClusterRequest{Name: parent + "/clusters/c1"})
			return err
		})
		run("list", list("root", all, ""))
		run("project", list("root", "projects/r/locations/-", ""))
		run("permitted", list("viewer", all, ""))
		run("rare", list("root", all, "kind=rare"))
		run("common-and-rare", list("root", all, "env=prod,kind in (rare,odd)"))
		run("common", list("root", all, "env in (dev,prod)"))
	}
}
