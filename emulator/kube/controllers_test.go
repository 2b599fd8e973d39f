package kube_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windlass/windlass/emulator/kube"
)

func (c *cluster) patch(group, resource, name, patch string) {
	c.t.Helper()
	check(c.t, c.client(group, runtime.ContentTypeJSON).Patch(types.StrategicMergePatchType).
		Namespace("default").Resource(resource).Name(name).Body([]byte(patch)).Do(c.t.Context()).Error())
}

func TestRestartingADeployment(t *testing.T) {
	const restart = `{"spec":{"template":{"metadata":{"annotations":{"restartedAt":"now"}}}}}`
	for name, test := range map[string]struct {
		replicas, lowest, updated int32
		setup                     string
	}{
		"one replica surges": {1, 1, 1, `{}`},
		"a quarter goes":     {8, 6, 8, `{}`},
		"no surge":           {3, 2, 3, `{"spec":{"strategy":{"rollingUpdate":{"maxSurge":0,"maxUnavailable":1}}}}`},
		"recreate":           {2, 0, 2, `{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}`},
		"paused":             {2, 2, 0, `{"spec":{"paused":true}}`},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				c := w.start("a")
				c.addNodes("old", 2, zoneB)
				c.deploy(kube.Workload{Name: "web", Replicas: test.replicas, BackendService: "web"})
				c.patch("apps", "deployments", "web", test.setup)
				c.patch("apps", "deployments", "web", restart)
				w.wantFailures(test.lowest == 0)
				d := kube.Get[*appsv1.Deployment](c.Cluster, "default", "web")
				want(t, "observed generation", d.Status.ObservedGeneration, d.Generation)
				want(t, "updated", d.Status.UpdatedReplicas, test.updated)
				want(t, "available", d.Status.AvailableReplicas, test.replicas)
				want(t, "pods", len(c.pods()), int(test.replicas))
				want(t, "lowest ready", c.Stats("default", "web").LowestReady, test.lowest)
			})
		})
	}
}

func TestDeployingAgainUpdates(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		c, workload := w.start("a"), web()
		c.addNodes("old", 2, zoneB)
		for _, replicas := range []int32{6, 20, 2} {
			workload.Replicas = replicas
			c.deploy(workload)
			want(t, "pods", len(c.pods()), int(replicas))
		}
		workload.MaxUnavailable = nil
		c.deploy(workload)
		want(t, "budgets", len(kube.List[*policyv1.PodDisruptionBudget](c.Cluster, "")), 0)
		w.wantFailures(false)
	})
}

func TestBadWorkloadsAreRefusedWhole(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		c := w.start("a")
		want(t, "unknown cluster", errors.Is(w.Deploy(web()), kube.ErrNoCluster), true)
		for field, body := range map[string]string{
			"name":           `{}`,
			"metadata.name":  `{"name":"Web!"}`,
			"replicas":       `{"name":"a","replicas":-1}`,
			"kind":           `{"name":"a","kind":"Job"}`,
			"cpu":            `{"name":"a","cpu":"lots"}`,
			"shutdownDelay":  `{"name":"a","shutdownDelay":"5"}`,
			"maxUnavailable": `{"name":"a","maxUnavailable":"some"}`,
			"ports[0]":       `{"name":"a","backendService":"a","ports":[0]}`,
			"backendService": `{"name":"a","backendService":"A_"}`,
			"region":         `{"name":"a","backendService":"a","region":"us-west1"}`,
			"objects[0]":     `{"objects":[{"apiVersion":"v1","kind":"Nothing"}]}`,
		} {
			workload := kube.Workload{Cluster: c.name}
			check(t, json.Unmarshal([]byte(body), &workload))
			if err := w.Deploy(workload); err == nil || !strings.Contains(err.Error(), field) {
				t.Errorf("%s gave %v, which should name %s", body, err, field)
			}
		}
		want(t, "pods", len(c.pods()), 0)
	})
}

func TestScheduling(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		c := w.start("a")
		c.deploy(kube.Workload{Name: "web", Replicas: 12})
		c.addNodes("old", 3, zoneB, zoneC)
		settle()
		perNode, addresses := map[string]int{}, map[string]bool{}
		for _, p := range c.pods() {
			perNode[p.Spec.NodeName]++
			addresses[p.Status.PodIP] = true
		}
		for node, count := range perNode {
			want(t, "pods on "+node, count, 2)
		}
		want(t, "addresses", len(addresses), 12)

		gpu := map[string]string{"pool": "gpu"}
		c.PutNode(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "gpu", Labels: gpu},
			Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}}})
		for name, test := range map[string]struct {
			workload kube.Workload
			message  string
		}{
			"big":      {kube.Workload{CPU: "5"}, "0/7 nodes are available: 1 node(s) had untolerated taint(s), 6 Insufficient cpu."},
			"picky":    {kube.Workload{NodeSelector: gpu}, "0/7 nodes are available: 1 node(s) had untolerated taint(s), 6 node(s) didn't match Pod's node affinity/selector."},
			"tolerant": {kube.Workload{NodeSelector: gpu, Tolerations: []corev1.Toleration{{Key: "gpu", Operator: "Exists"}}}, ""},
		} {
			test.workload.Name, test.workload.Kind = name, "Pod"
			c.deploy(test.workload)
			want(t, name, condition(kube.Get[*corev1.Pod](c.Cluster, "default", name), corev1.PodScheduled).Message, test.message)
		}
	})
}

func TestAStatefulPodReturnsOnlyWhereItsDiskIs(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		c := w.start("a")
		old := c.addNodes("old", 1, zoneB)
		c.deploy(kube.Workload{Name: "db", Kind: "StatefulSet", Replicas: 2, Disk: true, MaxUnavailable: one})
		before := c.pods()[0]
		c.addNodes("new", 1, zoneC)
		c.DrainNodes(old, func() {})
		settle()
		after := c.pods()[0]
		want(t, "name", after.Name, before.Name)
		want(t, "same UID", after.UID == before.UID, false)
		message := condition(after, corev1.PodScheduled).Message
		want(t, message, strings.Contains(message, "volume node affinity conflict"), true)
		c.addNodes("new", 1, zoneB)
		settle()
		want(t, "stats", c.Stats("default", "db"), kube.Stats{Ready: 2, WasFullyReady: true, LowestReady: 1, Evictions: 2})
	})
}

func TestADrainLeavesDaemonsAndForcesTheRestAfterAnHour(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		c := w.start("a")
		old := c.addNodes("old", 2, zoneB)
		c.deploy(kube.Workload{Name: "agent", Kind: "DaemonSet"})
		c.deploy(kube.Workload{Name: "stuck", MinAvailable: one})
		c.addNodes("new", 1, zoneB)
		start := time.Now()
		c.drain(old)
		want(t, "time to drain", time.Since(start), time.Hour)
		want(t, "evictions", w.Evictions(), 0)
		want(t, "daemons", c.Stats("default", "agent").Ready, 3)
		c.RemoveNodes(old)
		status := kube.Get[*appsv1.DaemonSet](c.Cluster, "default", "agent").Status
		want(t, "daemons wanted and ready", fmt.Sprint(status.DesiredNumberScheduled, status.NumberReady), "1 1")
	})
}

func TestEvictionAnswers(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		c := w.start("a")
		c.addNodes("old", 2, zoneB)
		c.deploy(kube.Workload{Name: "web", Replicas: 3, MaxUnavailable: one})
		first, second := c.pods()[0].Name, c.pods()[1].Name
		expect := func(name string, options *metav1.DeleteOptions, wanted int, words string) error {
			t.Helper()
			var code int
			err := c.evict(name, options).StatusCode(&code).Error()
			if text := fmt.Sprintf("%#v", err); code != wanted || !strings.Contains(text+fmt.Sprint(err), words) {
				t.Errorf("evicting %s gave %d %v, want %d with %q", name, code, err, wanted, words)
			}
			return err
		}
		_ = expect("nobody", nil, 404, "not found")
		_ = expect(first, metav1.NewPreconditionDeleteOptions("other"), 409, "UID")
		_ = expect(second, nil, 429, "would violate") // That refusal spent the budget, for two minutes.
		want(t, "disrupted pods", len(kube.Get[*policyv1.PodDisruptionBudget](c.Cluster, "default", "web").Status.DisruptedPods), 1)
		time.Sleep(2*time.Minute + time.Second)
		_ = expect(first, &metav1.DeleteOptions{DryRun: []string{"All"}}, 201, "")
		_ = expect(first, nil, 201, "")
		_ = expect(first, nil, 201, "")
		want(t, "evictions counted", c.PodEvictions()[types.NamespacedName{Namespace: "default", Name: first}], 1)
		err := expect(second, nil, 429, "would violate")
		cause, _ := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause)
		want(t, "cause", cause.Message, "The disruption budget web needs 2 healthy pods and has 2 currently")
		_, delayed := apierrors.SuggestsClientDelay(err)
		want(t, "a retry delay", delayed, false)

		settle()
		c.patch("policy", "poddisruptionbudgets", "web", `{"spec":{"maxUnavailable":2}}`)
		delay, _ := apierrors.SuggestsClientDelay(expect(second, nil, 429, "would violate"))
		want(t, "retry delay while status lags", delay, 10)
		settle()
		status := kube.Get[*policyv1.PodDisruptionBudget](c.Cluster, "default", "web").Status
		want(t, "status", fmt.Sprint(status.ObservedGeneration, status.ExpectedPods, status.DesiredHealthy, status.DisruptionsAllowed), "2 3 1 2")

		check(t, c.Apply(&policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "all"},
			Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}, MinAvailable: one}}))
		_ = expect(second, nil, 500, "more than one PodDisruptionBudget")
		check(t, c.core.Delete().Resource("namespaces").Name("default").Do(t.Context()).Error())
		want(t, "terminating", apierrors.HasStatusCause(expect(second, nil, 403, ""), corev1.NamespaceTerminatingCause), true)
		settle()
		want(t, "namespace gone", kube.Get[*corev1.Namespace](c.Cluster, "", "default") == nil, true)
	})
}

func TestAnUnreadyPodMayGoWhileItsBudgetHolds(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		c := w.start("a")
		c.addNodes("old", 1, zoneB, zoneC)
		c.deploy(kube.Workload{Name: "web", Replicas: 2, MaxUnavailable: one})
		broken := c.pods()[0]
		w.SetFaults(kube.Faults{NeverReady: []kube.PodFault{{Running: true,
			NodeLabels: kube.Get[*corev1.Node](c.Cluster, "", broken.Spec.NodeName).Labels}}})
		want(t, "the healthy one is refused", apierrors.IsTooManyRequests(c.evict(c.pods()[1].Name, nil).Error()), true)
		check(t, c.evict(broken.Name, nil).Error())
	})
}

func TestADrainMovesAnUnreadyPodOnceItsBudgetHoldsAgain(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		c := w.start("a")
		old := c.addNodes("old", 1, zoneB)
		c.addNodes("other", 1, zoneC)
		c.deploy(kube.Workload{Name: "web", Replicas: 2, MaxUnavailable: one})
		w.SetFaults(kube.Faults{NeverReady: []kube.PodFault{{Running: true}}})
		c.DrainNodes(old, func() {})
		settle()
		want(t, "evictions with no healthy pod", w.Evictions(), 0)
		w.SetFaults(kube.Faults{NeverReady: []kube.PodFault{{Running: true, NodeLabels: map[string]string{"pool": "old"}}}})
		settle()
		want(t, "evictions with one", w.Evictions(), 1)
	})
}
