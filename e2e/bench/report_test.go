// Package bench measures real Windlass processes on real Postgres against the emulator, beside
// OpenTofu and pgbench. Each test is a section of the report. docs/performance.md has the command.
package bench

import (
	"flag"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/windlass/windlass/store/storetest"
)

var full = flag.Bool("full", false, "run the benchmark, which takes minutes")

func TestMain(m *testing.M) { storetest.Main(m) }

// table is one section's figures. A missed target is reported, and fails nothing.
type table struct{ lines []string }

// section returns a table that is printed when the test ends.
func section(t *testing.T, columns ...string) *table {
	if !*full {
		t.Skip("the benchmark needs -full")
	}
	report := &table{}
	report.add(columns...)
	report.add(slices.Repeat([]string{"---"}, len(columns))...)
	load := "unknown"
	if system, err := procfs.NewDefaultFS(); err != nil {
		t.Skip("the benchmark reads memory from Linux's /proc")
	} else if average, err := system.LoadAvg(); err == nil {
		load = fmt.Sprint(average.Load1)
	}
	t.Cleanup(func() {
		fmt.Printf("\n## %s (%d cores, load %s at the start)\n\n%s\n\n", t.Name(), runtime.NumCPU(), load, strings.Join(report.lines, "\n"))
	})
	return report
}

func (r *table) add(cells ...string) { r.lines = append(r.lines, "| "+strings.Join(cells, " | ")+" |") }

// targets is a section of figures that have targets.
func targets(t *testing.T) *table { return section(t, "work", "measured", "target", "result") }

func (r *table) judge(work, measured, target string, met bool) {
	r.add(work, measured, target, map[bool]string{true: "met", false: "**missed**"}[met])
}

func (r *table) note(work, measured string) { r.add(work, measured, "", "") }

// brief gives a time with three significant digits.
func brief(d time.Duration) string {
	if d < 999*time.Millisecond {
		return fmt.Sprintf("%.3g ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%.3g s", d.Seconds())
}

func mebibytes(size int) string { return fmt.Sprintf("%d MiB", size>>20) }

func ratio[N int | float64 | time.Duration](a, b N) float64 { return float64(a) / float64(b) }

func times(factor float64) string { return fmt.Sprintf("%.1f times", factor) }

func percentile(samples []time.Duration, percent float64) time.Duration {
	return slices.Sorted(slices.Values(samples))[int(math.Ceil(percent/100*float64(len(samples))))-1]
}

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

// median repeats work for about a second, and at least three times.
func median(work func()) time.Duration {
	var samples []time.Duration
	for began := time.Now(); len(samples) < 3 || time.Since(began) < time.Second; {
		samples = append(samples, timed(work))
	}
	return percentile(samples, 50)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
