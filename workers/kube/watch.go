package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/windlass/windlass/workers/plan/pass"
)

const (
	// listTimeout allows for the pods of a cluster of thousands of nodes.
	listTimeout = 2 * time.Minute
	// echoTimeout is how far a watch may lag: how long it may take to open, or to show a write.
	echoTimeout = 10 * time.Second
	// shortestWatch tells a server that ends watches now and then from one that cannot keep any.
	shortestWatch = time.Second
)

// watcher mirrors a cluster. Unlike an informer, it does not go on answering from a stale cache
// when its connection fails: it stops, and the next snapshot lists everything again.
type watcher struct {
	ctx     context.Context
	stop    context.CancelCauseFunc
	running sync.WaitGroup
	changed func()
	// onlyZones limits the changes that are told to those that can bring a NEG to a new zone.
	onlyZones bool
	kubeUID   string

	mu sync.Mutex
	// stirred is closed at the next change, while a write waits for its echo.
	stirred         chan struct{}
	nodes           mirror[*corev1.Node]
	pods            mirror[*corev1.Pod]
	services        mirror[*corev1.Service]
	volumes         mirror[*corev1.PersistentVolume]
	budgets         mirror[*policyv1.PodDisruptionBudget]
	deployments     mirror[*appsv1.Deployment]
	replicaSets     mirror[*appsv1.ReplicaSet]
	statefulSets    mirror[*appsv1.StatefulSet]
	daemonSets      mirror[*appsv1.DaemonSet]
	cronJobs        mirror[*batchv1.CronJob]
	storageClasses  mirror[*storagev1.StorageClass]
	networkPolicies mirror[*networkingv1.NetworkPolicy]
	// evicting holds the pods whose eviction has outlasted its step.
	evicting map[types.UID]bool
}

type mirror[T metav1.Object] map[types.NamespacedName]T

func (m mirror[T]) items() []T { return slices.AppendSeq(make([]T, 0, len(m)), maps.Values(m)) }

func keyOf(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

// slot holds a watcher, and replaces one that has failed.
type slot struct {
	mu      sync.Mutex
	current *watcher
}

// running returns the slot's watcher, or else starts the one given.
func (s *slot) running(ctx context.Context, c *Client, w *watcher, mirror func(*watcher, context.Context, *Client) error) (*watcher, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil && s.current.ctx.Err() == nil {
		return s.current, nil
	}
	// client-go logs a watch's end unless the context has a logger.
	w.ctx, w.stop = context.WithCancelCause(logr.NewContext(ctx, logr.Discard()))
	ctx, cancel := context.WithTimeout(w.ctx, listTimeout)
	defer cancel()
	var err error
	w.kubeUID, err = c.uid(ctx)
	if err == nil {
		err = mirror(w, ctx, c)
	}
	if err != nil {
		w.stop(err)
		w.running.Wait()
		return nil, context.Cause(w.ctx)
	}
	s.current = w
	return w, nil
}

func (s *slot) clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil {
		s.current.stop(context.Canceled)
		s.current.running.Wait()
		s.current = nil
	}
}

// Watch returns what runs in the cluster. The first call starts watches, which last until ctx ends or
// StopWatching, and call changed at every change and if they fail. The objects must not be changed.
func (c *Client) Watch(ctx context.Context, changed func()) (*pass.Kube, *pass.Services, error) {
	w, err := c.whole.running(ctx, c, &watcher{changed: changed, evicting: map[types.UID]bool{}}, (*watcher).mirrorAll)
	if err != nil {
		return nil, nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return &pass.Kube{
		Nodes: w.nodes.items(), Pods: w.podItems(), Budgets: w.budgets.items(), Volumes: w.volumes.items(),
		Deployments: w.deployments.items(), ReplicaSets: w.replicaSets.items(), StatefulSets: w.statefulSets.items(),
		DaemonSets: w.daemonSets.items(), CronJobs: w.cronJobs.items(), StorageClasses: w.storageClasses.items(), NetworkPolicies: w.networkPolicies.items(),
	}, &pass.Services{KubeUID: w.kubeUID, Items: w.services.items()}, nil
}

// FollowServices is Watch for the Services and the nodes' zones, until StopFollowing.
func (c *Client) FollowServices(ctx context.Context, changed func()) (*pass.Services, error) {
	w, err := c.negs.running(ctx, c, &watcher{changed: changed, onlyZones: true}, (*watcher).mirrorZones)
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return &pass.Services{KubeUID: w.kubeUID, Items: w.services.items(), NodeZones: w.nodeZones()}, nil
}

// StopWatching ends what Watch began, if anything.
func (c *Client) StopWatching() { c.whole.clear() }

// StopFollowing ends what FollowServices began, if anything.
func (c *Client) StopFollowing() { c.negs.clear() }

func (c *Client) watcher() *watcher {
	c.whole.mu.Lock()
	defer c.whole.mu.Unlock()
	return c.whole.current
}

// fail ends the watches, and has the caller look again.
func (w *watcher) fail(err error) {
	if w.ctx.Err() == nil {
		w.stop(err)
		// The delay keeps a server that lists but will not watch from being listed in a loop.
		time.AfterFunc(shortestWatch, w.changed)
	}
}

func (w *watcher) mirrorServices(ctx context.Context, c *Client) error {
	return follow(ctx, w, &w.services, source{c.core, "services"})
}

func (w *watcher) mirrorAll(ctx context.Context, c *Client) error {
	lists, ctx := errgroup.WithContext(ctx)
	lists.Go(func() error { return follow(ctx, w, &w.nodes, source{c.core, "nodes"}) })
	lists.Go(func() error { return follow(ctx, w, &w.pods, source{c.core, "pods"}) })
	lists.Go(func() error { return w.mirrorServices(ctx, c) })
	lists.Go(func() error { return follow(ctx, w, &w.volumes, source{c.core, "persistentvolumes"}) })
	lists.Go(func() error { return follow(ctx, w, &w.budgets, source{c.policy, "poddisruptionbudgets"}) })
	lists.Go(func() error { return follow(ctx, w, &w.deployments, source{c.apps, "deployments"}) })
	lists.Go(func() error { return follow(ctx, w, &w.replicaSets, source{c.apps, "replicasets"}) })
	lists.Go(func() error { return follow(ctx, w, &w.statefulSets, source{c.apps, "statefulsets"}) })
	lists.Go(func() error { return follow(ctx, w, &w.daemonSets, source{c.apps, "daemonsets"}) })
	lists.Go(func() error { return follow(ctx, w, &w.cronJobs, source{c.batch, "cronjobs"}) })
	lists.Go(func() error { return follow(ctx, w, &w.storageClasses, source{c.storage, "storageclasses"}) })
	lists.Go(func() error { return follow(ctx, w, &w.networkPolicies, source{c.networking, "networkpolicies"}) })
	return lists.Wait()
}

// follow lists a kind into a mirror, and returns once a watch keeps that up to date.
func follow[T metav1.Object](ctx context.Context, w *watcher, into *mirror[T], from source) error {
	items, version, err := list[T](ctx, from)
	if err != nil {
		return err
	}
	*into = make(mirror[T], len(items))
	for _, item := range items {
		(*into)[keyOf(item)] = item
	}
	open := func() (watch.Interface, error) {
		// Until the server answers, the mirror stands still and looks like a quiet cluster.
		defer time.AfterFunc(echoTimeout, func() { w.fail(fmt.Errorf("the watch on %s does not open", from.resource)) }).Stop()
		return from.get().Param("watch", "true").Param("allowWatchBookmarks", "true").Param("resourceVersion", version).Watch(w.ctx)
	}
	stream, err := open()
	if err != nil {
		return err
	}
	w.running.Go(func() {
		var err error
		for err == nil {
			began := time.Now()
			err = apply(w, *into, stream, &version)
			if err == nil && time.Since(began) < shortestWatch {
				err = fmt.Errorf("the watch on %s ended at once", from.resource)
			}
			if err == nil {
				stream, err = open()
			}
		}
		w.fail(err)
	})
	return nil
}

// apply takes a watch's events until it ends.
func apply[T metav1.Object](w *watcher, into mirror[T], stream watch.Interface, version *string) error {
	defer stream.Stop()
	for event := range stream.ResultChan() {
		object, ok := trim(event.Object).(T)
		if event.Type == watch.Error || !ok {
			return apierrors.FromObject(event.Object)
		}
		*version = object.GetResourceVersion()
		if event.Type == watch.Bookmark {
			continue
		}
		w.mu.Lock()
		old, known := into[keyOf(object)]
		negsChanged := known && old.GetAnnotations()[pass.NEGStatusAnnotation] != object.GetAnnotations()[pass.NEGStatusAnnotation]
		told := !w.onlyZones || negsChanged || w.bringsZone(object)
		if event.Type == watch.Deleted {
			delete(into, keyOf(object))
		} else {
			into[keyOf(object)] = object
		}
		if w.stirred != nil {
			close(w.stirred)
			w.stirred = nil
		}
		w.mu.Unlock()
		if told {
			w.changed()
		}
	}
	return w.ctx.Err()
}

// awaitEcho waits until the watch shows writes that were just made, so that the next pass does not
// count an evicted pod as healthy. If it never does, the watch is dropped.
func awaitEcho[T any](w *watcher, written []T, shown func(*watcher, T) bool) {
	if w == nil {
		return
	}
	deadline := time.NewTimer(echoTimeout)
	defer deadline.Stop()
	for {
		w.mu.Lock()
		for len(written) > 0 && shown(w, written[0]) {
			written = written[1:]
		}
		if w.stirred == nil {
			w.stirred = make(chan struct{})
		}
		stirred := w.stirred
		w.mu.Unlock()
		if len(written) == 0 {
			return
		}
		select {
		case <-stirred:
		case <-w.ctx.Done():
			return
		case <-deadline.C:
			w.stop(errors.New("the watch lags behind"))
			return
		}
	}
}
