package kube_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/windlass/windlass/emulator/compute"
	"github.com/windlass/windlass/emulator/controlplane"
	"github.com/windlass/windlass/emulator/kube"
	"github.com/windlass/windlass/internal/testenv"
)

func TestKubectl(t *testing.T) {
	program, home := testenv.Program(t, "kubectl"), t.TempDir()
	api := compute.New(compute.Options{})
	defer api.Close()
	fleet := kube.New(kube.Options{Compute: api})
	defer fleet.Close()
	c := &cluster{Cluster: must(fleet.Start(controlplane.Cluster{Name: "a", Project: "p"})).(*kube.Cluster)}
	nodes := c.addNodes("old", 2, zoneB)
	check(t, fleet.Deploy(kube.Workload{Cluster: "a", Name: "web", Replicas: 2, BackendService: "web", ShutdownDelay: "0s"}))
	check(t, fleet.Deploy(kube.Workload{Cluster: "a", Name: "agent", Kind: "DaemonSet"}))
	authority := filepath.Join(home, "ca.pem")
	check(t, os.WriteFile(authority, c.CACertificate(), 0o600))

	for _, step := range []struct{ command, output string }{
		{"rollout status deployment/web", "successfully rolled out"},
		{"get nodes,pods,svcneg", "servicenetworkendpointgroup.networking.gke.io/k8s1-"},
		{"drain --ignore-daemonsets " + nodes[0], "drained"},
		{"scale deployment/web --replicas 3", "scaled"},
		{"get pods -l app=web -o jsonpath={..nodeName}", strings.Join([]string{nodes[1], nodes[1], nodes[1]}, " ")},
	} {
		command := exec.CommandContext(t.Context(), program, append(strings.Fields(step.command),
			"--server", "https://"+c.Endpoint(), "--certificate-authority", authority, "--token", "any")...)
		command.Env = []string{"HOME=" + home}
		if output, err := command.CombinedOutput(); err != nil || !strings.Contains(string(output), step.output) {
			t.Fatalf("kubectl %s: %v\n%s", step.command, err, output)
		}
	}
}
