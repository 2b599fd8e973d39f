package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/windlass/windlass/workers/google"
	"github.com/windlass/windlass/workers/plan"
)

const parallelWrites = 16

type object = map[string]any

// each writes to every item, whatever becomes of the others. It returns those that were written or
// are gone, and the first failure.
func each[T any](items []T, write func(T) error) (written []T, err error) {
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(parallelWrites)
	for _, item := range items {
		group.Go(func() error {
			err := write(item)
			if err != nil && !apierrors.IsNotFound(err) {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			written = append(written, item)
			return nil
		})
	}
	err = group.Wait()
	return written, err
}

func send(ctx context.Context, request *rest.Request, body any) error {
	if body != nil {
		data, err := json.Marshal(body)
		if err != nil {
			return err
		}
		request.Body(data)
	}
	return request.MaxRetries(0).SetHeader("User-Agent", userAgent).Do(ctx).Error()
}

// Cordon marks nodes, or lifts the mark.
func (c *Client) Cordon(ctx context.Context, action plan.Cordon) error {
	on := map[string]bool{}
	for _, name := range action.On {
		on[name] = true
	}
	written, err := each(slices.Concat(action.Off, action.On), func(name string) error {
		var mark any
		if on[name] {
			mark = "true"
		}
		patch := object{"metadata": object{"annotations": object{plan.CordonAnnotation: mark}}, "spec": object{"unschedulable": on[name]}}
		return send(ctx, c.core.Patch(types.MergePatchType).Resource("nodes").Name(name), patch)
	})
	awaitEcho(c, written, func(w *watcher, name string) bool {
		node := w.nodes[types.NamespacedName{Name: name}]
		return node == nil || (node.Annotations[plan.CordonAnnotation] != "") == on[name] && node.Spec.Unschedulable == on[name]
	})
	return err
}

// Evict removes pods through the Eviction API, which keeps to their budgets, or with Force deletes them.
func (c *Client) Evict(ctx context.Context, action plan.Evict) error {
	written, err := each(action.Pods, func(pod *corev1.Pod) error {
		// A StatefulSet's next pod has the same name.
		options := metav1.NewPreconditionDeleteOptions(string(pod.UID))
		var err error
		if action.Force {
			err = send(ctx, c.core.Delete().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SetHeader("Content-Type", "application/json"), options)
		} else {
			request := c.core.Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction")
			err = send(ctx, request.SetHeader("Content-Type", "application/json"), &policyv1.Eviction{
				TypeMeta:   metav1.TypeMeta{APIVersion: policyv1.SchemeGroupVersion.String(), Kind: "Eviction"},
				ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: options,
			})
		}
		return evictionFailure(pod, err)
	})
	awaitEcho(c, written, func(w *watcher, pod *corev1.Pod) bool {
		shown := w.pods[keyOf(pod)]
		return shown == nil || shown.UID != pod.UID || shown.DeletionTimestamp != nil
	})
	if err != nil && google.Failure(err).Kind == plan.Unavailable {
		// Some may have gone through unanswered, and nothing says when the watch has caught up.
		c.StopWatching()
	}
	return err
}

func evictionFailure(pod *corev1.Pod, err error) error {
	if err == nil || apierrors.IsNotFound(err) {
		return err
	}
	failure := *google.Failure(err)
	if cause, refused := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); refused {
		failure = plan.Failure{Kind: plan.Busy, Code: codes.Unavailable, Message: cause.Message}
	} else if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) || apierrors.IsTooManyRequests(err) {
		failure.Kind = plan.Busy
	}
	failure.Message = fmt.Sprintf("cannot evict pod %s/%s: %s", pod.Namespace, pod.Name, failure.Message)
	return &failure
}

func (c *Client) patchDeployment(qualified string) *rest.Request {
	namespace, name, _ := strings.Cut(qualified, "/")
	return c.apps.Patch(types.MergePatchType).Namespace(namespace).Resource("deployments").Name(name)
}

// Restart rolls Deployments, as `kubectl rollout restart` does.
func (c *Client) Restart(ctx context.Context, action plan.Restart) error {
	patch := object{"spec": object{"template": object{"metadata": object{"annotations": object{plan.RestartAnnotation: action.Stamp}}}}}
	written, err := each(action.Deployments, func(name string) error { return send(ctx, c.patchDeployment(name), patch) })
	awaitEcho(c, written, func(w *watcher, qualified string) bool {
		namespace, name, _ := strings.Cut(qualified, "/")
		shown := w.deployments[types.NamespacedName{Namespace: namespace, Name: name}]
		return shown == nil || shown.Spec.Template.Annotations[plan.RestartAnnotation] == action.Stamp
	})
	return err
}

// Scale sets a Deployment's replicas.
func (c *Client) Scale(ctx context.Context, action plan.Scale) error {
	return send(ctx, c.patchDeployment(action.Deployment).SubResource("scale"), object{"spec": object{"replicas": action.Replicas}})
}

// Labels returns those of the object at an API path, and whether it exists.
func (c *Client) Labels(ctx context.Context, path string) (map[string]string, bool, error) {
	data, err := c.core.Get().AbsPath(path).SetHeader("Accept", "application/json").MaxRetries(0).DoRaw(ctx)
	if apierrors.IsNotFound(err) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	var found metav1.PartialObjectMetadata
	err = json.Unmarshal(data, &found)
	return found.Labels, true, err
}

// Apply makes or updates the object at an API path, by server-side apply.
func (c *Client) Apply(ctx context.Context, path string, object any) error {
	return send(ctx, c.core.Patch(types.ApplyPatchType).AbsPath(path).Param("fieldManager", userAgent).Param("force", "true"), object)
}

// Delete deletes the object at an API path, if it exists.
func (c *Client) Delete(ctx context.Context, path string) error {
	if err := send(ctx, c.core.Delete().AbsPath(path), nil); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}
