// Package manual runs the commands in the README and the docs.
package manual

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/windlass/windlass/internal/testenv"
)

// A shell block under the comment "run: dev" is run as written, with only the two ports changed.
var shellBlock = regexp.MustCompile("(?s)(<!-- run: dev -->\n)?```sh\n(.*?)```")

// In such a block, the comment "# shows TEXT" promises that text in the block's output.
var promise = regexp.MustCompile(`(?m)# shows (.+)$`)

func pages(t *testing.T) map[string]string {
	names, err := filepath.Glob(filepath.Join(testenv.Root(), "docs", "*.md"))
	if err != nil {
		t.Fatal(err)
	}
	texts := map[string]string{}
	for _, name := range append(names, filepath.Join(testenv.Root(), "README.md")) {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		texts[name] = string(text)
	}
	return texts
}

func TestExamplesRun(t *testing.T) {
	// Pages mostly wait, so all run at once, where t.Parallel would allow one for each core.
	var running sync.WaitGroup
	defer running.Wait()
	for name, text := range pages(t) {
		if !strings.Contains(text, "<!-- run: dev -->\n```sh") {
			continue
		}
		running.Go(func() { t.Run(filepath.Base(name), func(t *testing.T) { runPage(t, text) }) })
	}
}

func runPage(t *testing.T, text string) {
	dev := startDev(t)
	for _, block := range shellBlock.FindAllStringSubmatch(text, -1) {
		if block[1] != "" {
			t.Run("", func(t *testing.T) { dev.run(t, block[2]) })
		}
	}
	var traffic struct{ Served, Failed int }
	if err := json.Unmarshal([]byte(dev.run(t, "curl -sS http://127.0.0.1:8081/emulator/traffic")), &traffic); err != nil || traffic.Served == 0 || traffic.Failed > 0 {
		t.Errorf("traffic: %+v, %v", traffic, err)
	}
}

type dev struct{ api, emulator, folder string }

func startDev(t *testing.T) dev {
	d := dev{testenv.FreeAddress(t), testenv.FreeAddress(t), t.TempDir()}
	if err := os.CopyFS(filepath.Join(d.folder, "examples"), os.DirFS(filepath.Join(testenv.Root(), "examples"))); err != nil {
		t.Fatal(err)
	}
	daemon := testenv.Background(t, exec.Command(testenv.Windlass(t), "dev", "--listen", d.api, "--emulator-listen", d.emulator), syscall.SIGTERM)
	daemon.Await(t, "it was ready", func() bool {
		response, err := http.Get("http://" + d.api + "/readyz")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	return d
}

func (d dev) run(t *testing.T, script string) string {
	for _, program := range []string{"curl", "grpcurl"} {
		if strings.Contains(script, program+" ") {
			testenv.Program(t, program)
		}
	}
	shell := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", strings.NewReplacer("127.0.0.1:8080", d.api, "127.0.0.1:8081", d.emulator).Replace(script))
	shell.Dir = d.folder
	shell.Env = append(os.Environ(), "WINDLASS_SERVER=http://"+d.api, "PATH="+filepath.Dir(testenv.Windlass(t))+":"+os.Getenv("PATH"))
	output, err := shell.CombinedOutput()
	if err != nil {
		t.Fatalf("%s\n%v:\n%s", script, err, output)
	}
	for _, promised := range promise.FindAllStringSubmatch(script, -1) {
		if !strings.Contains(string(output), promised[1]) {
			t.Errorf("%s\nshows no %s:\n%s", script, promised[1], output)
		}
	}
	if strings.Contains(script, "await()") { // the README's rotations over REST and gRPC
		for _, step := range []string{"CREATE_POOL", "EVICT", "DELETE_POOL", "MOVE_FINISHED", `"failed":0`} {
			if !strings.Contains(strings.ReplaceAll(string(output), " ", ""), step) {
				t.Errorf("%s\nshows no %s:\n%s", script, step, output)
			}
		}
	}
	return string(output)
}

// Commands that need a real cloud or database cannot be run, but the binary must know each one and its flags.
func TestEveryCommandParses(t *testing.T) {
	command := regexp.MustCompile(`(?m)^\s*windlass( [^#|>&;\n]*)`)
	checked := 0
	for name, text := range pages(t) {
		for _, block := range shellBlock.FindAllStringSubmatch(text, -1) {
			for _, line := range command.FindAllStringSubmatch(strings.ReplaceAll(block[2], "\\\n", " "), -1) {
				checked++
				if output, err := exec.Command(testenv.Windlass(t), append(strings.Fields(line[1]), "--help")...).CombinedOutput(); err != nil {
					t.Errorf("%s: %s: %v\n%s", filepath.Base(name), line[0], err, output)
				}
			}
		}
	}
	if checked == 0 {
		t.Error("no command was found")
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^():#]*)(?:#([^)]*))?\)`)
	all := pages(t)
	readme := all[filepath.Join(testenv.Root(), "README.md")]
	for name, text := range all {
		for _, target := range link.FindAllStringSubmatch(text, -1) {
			page := name
			if target[1] != "" {
				page = filepath.Join(filepath.Dir(name), target[1])
			}
			if _, err := os.Stat(page); err != nil {
				t.Errorf("%s links to %s, which does not exist", filepath.Base(name), target[1])
			} else if target[2] != "" && !hasHeading(all[page], target[2]) {
				t.Errorf("%s links to %s#%s, which is no heading", filepath.Base(name), target[1], target[2])
			}
		}
		if text != readme && !strings.Contains(readme, "docs/"+filepath.Base(name)) {
			t.Errorf("the README does not list docs/%s", filepath.Base(name))
		}
	}
}

func hasHeading(text, anchor string) bool {
	return regexp.MustCompile(`(?mi)^#+ ` + strings.ReplaceAll(regexp.QuoteMeta(anchor), "-", `[^\w\n]+`) + `[^\w\n]*$`).MatchString(text)
}
