package outside

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// installed runs programs that see an SDK only as its users do: its example, and any checks of ours.
type installed struct {
	example, checks func(env ...string) *exec.Cmd
}

var shownPools = regexp.MustCompile(`^created (web\S+)\nrotated (web\S+)\n$`)

func TestSDKs(t *testing.T) {
	t.Parallel()
	dev := listening(t, "/readyz", append(append([]string{"dev", "--emulator-listen=127.0.0.1:0"}, quickCloud...), quickWaits...)...)
	guarded := start(t).url
	for language, install := range map[string]func(*testing.T) installed{"Go": installGo, "TypeScript": installTypeScript, "Python": installPython} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			sdk := install(t)
			for server, token := range map[string]string{dev: "", guarded: adminToken + "\n"} {
				text := output(t, sdk.example("WINDLASS_SERVER="+server, "WINDLASS_TOKEN="+token))
				if pools := shownPools.FindStringSubmatch(text); pools == nil || pools[1] == pools[2] {
					t.Errorf("the pool was not rotated:\n%s", text)
				}
			}
			text, err := sdk.example("WINDLASS_SERVER="+guarded, "WINDLASS_TOKEN=wrong").CombinedOutput()
			if err == nil || !strings.Contains(string(text), "the token is not valid") {
				t.Errorf("a wrong token gave %v:\n%s", err, text)
			}
			if sdk.checks != nil {
				output(t, sdk.checks("SERVER="+guarded, "TOKEN="+adminToken))
			}
		})
	}
}

func installGo(t *testing.T) installed {
	binary := filepath.Join(t.TempDir(), "example")
	output(t, program(t, inRepository("."), nil, "go", "build", "-buildvcs=false", "-o", binary, "./examples/go"))
	return installed{example: func(env ...string) *exec.Cmd { return program(t, ".", env, binary) }}
}

// installTypeScript unpacks the package by hand, so that the test needs no registry.
func installTypeScript(t *testing.T) installed {
	const sdk = "sdk/typescript"
	dir, tsc := t.TempDir(), nodeModule(t, sdk, ".bin/tsc")
	archive := strings.TrimSpace(output(t, program(t, inRepository(sdk), nil, "npm", "pack", "--silent", "--offline", "--pack-destination", dir)))
	target := filepath.Join(dir, "node_modules", "windlass-sdk")
	check(t, os.MkdirAll(target, 0o755))
	output(t, program(t, dir, nil, "tar", "-xzf", archive, "--strip-components=1", "-C", target))
	for _, name := range []string{"openapi-fetch", "@types"} {
		check(t, os.Symlink(nodeModule(t, sdk, name), filepath.Join(dir, "node_modules", name)))
	}
	writeFile(t, dir, "rotate.mts", readFile(t, inRepository("examples/typescript/rotate.mts")))
	output(t, program(t, dir, nil, tsc, "--strict", "--skipLibCheck", "--module", "nodenext", "--types", "node", "rotate.mts"))
	writeFile(t, dir, "checks.mjs", readFile(t, "testdata/checks.mjs"))
	return installed{
		example: func(env ...string) *exec.Cmd { return program(t, dir, env, "node", "rotate.mjs") },
		checks:  func(env ...string) *exec.Cmd { return program(t, dir, env, "node", "checks.mjs") },
	}
}

func installPython(t *testing.T) installed {
	// pip builds in the folder that it is given.
	source, target := t.TempDir(), t.TempDir()
	check(t, os.CopyFS(source, os.DirFS(inRepository("sdk/python"))))
	script, path := inRepository("examples/python/rotate.py"), "PYTHONPATH="+target
	mypy := program(t, t.TempDir(), []string{path}, "mypy", "--strict", script)
	output(t, program(t, ".", nil, "python3", "-m", "pip", "install", "--no-index", "--no-build-isolation", "--target", target, source))
	output(t, mypy)
	python := func(script string) func(...string) *exec.Cmd {
		return func(env ...string) *exec.Cmd { return program(t, ".", append(env, path), "python3", script) }
	}
	return installed{example: python(script), checks: python("testdata/checks.py")}
}
