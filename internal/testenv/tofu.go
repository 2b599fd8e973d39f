package testenv

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

const tofuProvider = `
terraform {
  required_providers {
    google = { source = "%[1]s/hashicorp/google" }
  }
}
provider "google" {
  project                   = "shop"
  access_token              = "dummy"
  poll_interval             = "1s"
  container_custom_endpoint = "%[2]s/v1/"
  compute_custom_endpoint   = "%[2]s/compute/v1/"
}
`

// Tofu returns a function that makes OpenTofu's commands, in a folder that holds the resources and a
// Google provider for the emulator at cloudURL. The provider comes from the plugins folder beside
// tofu's own, where conda-forge puts it.
func Tofu(t testing.TB, cloudURL, resources string) func(args ...string) *exec.Cmd {
	t.Helper()
	program := Program(t, "tofu")
	installed, err := filepath.EvalSymlinks(program)
	if err != nil {
		t.Fatal(err)
	}
	plugins := filepath.Join(installed, "..", "..", "plugins")
	providers, _ := filepath.Glob(filepath.Join(plugins, "*", "hashicorp", "google"))
	if len(providers) == 0 {
		Missing(t, "the Google provider in "+plugins)
	}
	// The provider has no endpoint setting for its userinfo call, so that goes to a proxy that refuses.
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	t.Cleanup(proxy.Close)

	dir := t.TempDir()
	for name, text := range map[string]string{
		"main.tf": fmt.Sprintf(tofuProvider, filepath.Base(filepath.Join(providers[0], "..", "..")), cloudURL) + resources,
		"tofurc":  fmt.Sprintf("provider_installation {\n  filesystem_mirror { path = %q }\n}\n", plugins),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return func(args ...string) *exec.Cmd {
		command := exec.CommandContext(t.Context(), program, append(args, "-no-color", "-input=false")...)
		command.Dir, command.Env = dir, []string{
			"HOME=" + dir, "TF_CLI_CONFIG_FILE=" + filepath.Join(dir, "tofurc"), "CHECKPOINT_DISABLE=1",
			"HTTPS_PROXY=" + proxy.URL, "HTTP_PROXY=" + proxy.URL, "NO_PROXY=127.0.0.1",
		}
		return command
	}
}

// Run runs a command to its end, and fails the test with the last of its output unless it succeeds.
func Run(t testing.TB, command *exec.Cmd) {
	t.Helper()
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", command.Args, err, output[max(0, len(output)-shownLogSize):])
	}
}
