// Package realkube puts a real Kubernetes control plane behind the emulated GKE: etcd,
// kube-apiserver, kube-scheduler and kube-controller-manager, with a stand-in for the kubelets.
// Its tests run the same drains there and on the emulator's own Kubernetes.
package realkube

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windlass/windlass/internal/testenv/kubeapi"
)

// Options shape a ControlPlane.
type Options struct {
	// PodStartTime is how long a pod takes from being scheduled to running.
	PodStartTime time.Duration
	// QPS, if set, is the rate limit of the scheduler and of each controller, in place of 50 and 20.
	QPS int
}

// ControlPlane is a controlplane.ControlPlane for one cluster. It runs until its test ends.
type ControlPlane struct {
	*kubeapi.Server
	// Admin may do anything.
	Admin *Client

	t       testing.TB
	ctx     context.Context
	running sync.WaitGroup

	mu sync.Mutex
	// last is closed when the latest change to the machines has been made.
	last chan struct{}
}

const controllers = "deployment,replicaset,statefulset,daemonset,disruption,nodelifecycle,podgc,garbagecollector,serviceaccount,resourcequota,horizontalpodautoscaling"

// Start returns a control plane whose controllers are running.
func Start(t testing.TB, options Options) *ControlPlane {
	t.Helper()
	c := &ControlPlane{Server: kubeapi.Start(t), t: t, ctx: t.Context(), last: make(chan struct{})}
	close(c.last)
	var limits []string
	if options.QPS > 0 {
		limits = []string{fmt.Sprint("--kube-api-qps=", options.QPS), fmt.Sprint("--kube-api-burst=", 2*options.QPS)}
	}
	c.Run(t, "kube-scheduler", limits...)
	// The long grace period spares the stand-in kubelets their heartbeats.
	manager := c.Run(t, "kube-controller-manager", append(limits, "--controllers="+controllers, "--node-monitor-grace-period=24h")...)

	var err error
	c.Admin, err = NewClient(c.Address, c.CA, c.Token)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.running.Wait)
	kubelets := &kubelets{ControlPlane: c, startTime: options.PodStartTime, stages: map[string]stage{}}
	c.background(kubelets.run)
	manager.Await(t, "the default service account", func() bool {
		return c.Admin.Read(c.ctx, "/api/v1/namespaces/default/serviceaccounts/default", &corev1.ServiceAccount{}) == nil
	})
	return c
}

func (c *ControlPlane) background(work func() error) {
	if c.ctx.Err() != nil {
		return
	}
	c.running.Go(func() {
		if err := work(); err != nil && c.ctx.Err() == nil {
			c.t.Errorf("the stand-in machines: %v", err)
		}
	})
}

// inOrder does work after all that came before it, without holding up the emulated GKE.
func (c *ControlPlane) inOrder(work func() error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.last
	done := make(chan struct{})
	c.last = done
	c.background(func() error {
		defer close(done)
		<-before
		return work()
	})
}

func (c *ControlPlane) sleep(delay time.Duration) bool {
	select {
	case <-time.After(delay):
		return true
	case <-c.ctx.Done():
		return false
	}
}

// Endpoint is the host and port that serve HTTPS.
func (c *ControlPlane) Endpoint() string { return c.Address }

// CACertificate is the PEM that signs the endpoint's certificate.
func (c *ControlPlane) CACertificate() []byte { return c.CA }

// Close does nothing: the programs end with the test.
func (c *ControlPlane) Close() {}

const nodesPath = "/api/v1/nodes/"

// PutNode registers a Ready node, or replaces the labels and taints of a known one.
func (c *ControlPlane) PutNode(node *corev1.Node) {
	node = node.DeepCopy()
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now()}}
	c.inOrder(func() error {
		err := c.Admin.Write(c.ctx, http.MethodPost, nodesPath, node)
		for apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
			var known corev1.Node
			err = c.Admin.Read(c.ctx, nodesPath+node.Name, &known)
			if err == nil {
				known.Labels = node.Labels
				known.Spec.Taints = node.Spec.Taints
				err = c.Admin.Write(c.ctx, http.MethodPut, nodesPath+node.Name, &known)
			}
		}
		return err
	})
}

// RemoveNodes takes machines away, whatever still runs on them.
func (c *ControlPlane) RemoveNodes(names []string) {
	for _, name := range names {
		c.inOrder(func() error {
			if err := c.Admin.Write(c.ctx, http.MethodDelete, nodesPath+name, "{}"); err != nil {
				return err
			}
			// The pod collector would do the same, after a minute.
			pods, err := c.podsOn(name)
			for i := 0; err == nil && i < len(pods); i++ {
				err = c.remove(&pods[i])
			}
			return err
		})
	}
}

// DrainNodes cordons nodes and evicts their pods within budgets. It calls done once they are empty.
func (c *ControlPlane) DrainNodes(names []string, done func()) {
	c.inOrder(func() error {
		for _, name := range names {
			if err := c.Admin.Write(c.ctx, http.MethodPatch, nodesPath+name, `{"spec": {"unschedulable": true}}`); err != nil {
				return err
			}
		}
		c.background(func() error {
			for _, name := range names {
				if err := c.empty(name); err != nil {
					return err
				}
			}
			done()
			return nil
		})
		return nil
	})
}

func (c *ControlPlane) empty(node string) error {
	for c.sleep(200 * time.Millisecond) {
		pods, err := c.podsOn(node)
		left := false
		for _, pod := range pods {
			if owner := metav1.GetControllerOf(&pod); owner == nil || owner.Kind != "DaemonSet" {
				left = true
				_ = c.Admin.Evict(c.ctx, &pod) // A refusal leaves the pod for the next round.
			}
		}
		if !left {
			return err
		}
	}
	return c.ctx.Err()
}

func (c *ControlPlane) podsOn(node string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := c.Admin.Read(c.ctx, "/api/v1/pods?fieldSelector=spec.nodeName%3D"+node, &pods)
	return pods.Items, err
}

// remove deletes a pod whose containers have stopped.
func (c *ControlPlane) remove(pod *corev1.Pod) error {
	options := metav1.NewPreconditionDeleteOptions(string(pod.UID))
	options.GracePeriodSeconds = new(int64(0))
	return unlessGone(c.Admin.Write(c.ctx, http.MethodDelete, podPath(pod), options))
}

// unlessGone drops the errors of a write to a pod that was deleted, or whose name another has taken.
func unlessGone(err error) error {
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) || apierrors.HasStatusCause(err, metav1.CauseTypeFieldValueInvalid) {
		return nil
	}
	return err
}
