package kube_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/windlass/windlass/emulator/kube"
)

func TestAReflectorKeepsUp(t *testing.T) {
	for contentType, protocol := range map[string]string{runtime.ContentTypeJSON: "http/1.1", runtime.ContentTypeProtobuf: "h2"} {
		inWorld(t, func(t *testing.T, w *world) {
			c := w.start("a")
			old := c.addNodes("old", 2, zoneB)
			c.deploy(web())
			client := c.client("", contentType, protocol)
			source := cache.NewListWatchFromClient(client, "pods", "", fields.OneTermEqualSelector("spec.nodeName", old[0]))
			source.ListFunc, source.ListWithContextFunc = nil, nil // Only sendInitialEvents can fill the store.
			store := cache.NewStore(cache.MetaNamespaceKeyFunc)
			go cache.NewReflector(source, &corev1.Pod{}, store, 0).RunWithContext(t.Context())
			time.Sleep(time.Hour) // Its watch times out, and resumes, several times.
			want(t, "pods on the node", len(store.List()), 3)
			c.drain(old[:1])
			settle()
			want(t, "pods on the drained node", len(store.List()), 0)

			var list corev1.PodList
			var answeredAs string
			check(t, client.Get().Resource("pods").Do(t.Context()).ContentType(&answeredAs).Into(&list))
			want(t, "list", fmt.Sprint(len(list.Items), " ", answeredAs), "6 "+contentType)
			if protocol == "h2" {
				w.SetFaults(kube.Faults{Unreachable: []string{c.name}})
				want(t, "reachable", client.Get().Resource("nodes").MaxRetries(0).Do(t.Context()).Error() == nil, false)
				w.SetFaults(kube.Faults{})
				check(t, client.Get().Resource("nodes").Do(t.Context()).Error())
			}
		})
	}
}

func TestPagesComeFromOneSnapshot(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		c := w.start("a")
		c.addNodes("other", 2, zoneB)
		names := c.addNodes("old", 7, zoneB)
		var seen []string
		for page := (corev1.NodeList{}); len(seen) == 0 || page.Continue != ""; {
			request := c.core.Get().Resource("nodes").Param("labelSelector", "pool in (old)").Param("limit", "3").Param("continue", page.Continue)
			page = corev1.NodeList{}
			check(t, request.Do(t.Context()).Into(&page))
			for _, n := range page.Items {
				seen = append(seen, n.Name)
			}
			c.RemoveNodes(names)
		}
		want(t, "nodes", fmt.Sprint(seen), fmt.Sprint(names))
		want(t, "an unknown field", apierrors.IsBadRequest(c.core.Get().Resource("nodes").Param("fieldSelector", "a=b").Do(t.Context()).Error()), true)
	})
}

func TestWatchesResumeUnlessTooOld(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		c := w.start("a")
		c.addNodes("first", 1, zoneB)
		from := kube.List[*corev1.Node](c.Cluster, "")[0].ResourceVersion
		next := func() watch.Event {
			stream := must(c.core.Get().Resource("nodes").Param("watch", "1").Param("resourceVersion", from).Watch(t.Context()))
			defer stream.Stop()
			return <-stream.ResultChan()
		}
		second := c.addNodes("second", 1, zoneB)
		want(t, "first event", next().Object.(*corev1.Node).Name, second[0])
		c.addNodes("many", 5000, zoneB)
		want(t, "status", next().Object.(*metav1.Status).Code, http.StatusGone)
	})
}

func TestWrites(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		c := w.start("a")
		var stored corev1.ConfigMap
		patch := func(kind types.PatchType, body string) error {
			stored = corev1.ConfigMap{}
			return c.core.Patch(kind).Namespace("default").Resource("configmaps").Name("m").Param("fieldManager", "test").
				Body([]byte(body)).Do(t.Context()).Into(&stored)
		}
		want(t, "patching nothing", apierrors.IsNotFound(patch(types.MergePatchType, `{}`)), true)
		const applied = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: m}\ndata: {a: '1'}"
		check(t, patch(types.ApplyYAMLPatchType, applied))
		stale := stored.DeepCopy()
		check(t, patch(types.ApplyYAMLPatchType, applied))
		want(t, "version after no change", stored.ResourceVersion, stale.ResourceVersion)
		check(t, patch(types.MergePatchType, `{"data":{"b":"2","c":"3"}}`))
		check(t, patch(types.JSONPatchType, `[{"op":"remove","path":"/data/c"}]`))
		want(t, "data", fmt.Sprint(stored.Data), "map[a:1 b:2]")
		want(t, "a failed test", apierrors.IsInvalid(patch(types.JSONPatchType, `[{"op":"test","path":"/data/a","value":"9"}]`)), true)

		binary := c.client("", runtime.ContentTypeProtobuf)
		want(t, "a stale update", apierrors.IsConflict(binary.Put().Namespace("default").Resource("configmaps").Name("m").Body(stale).Do(t.Context()).Error()), true)
		want(t, "a duplicate", apierrors.IsAlreadyExists(binary.Post().Namespace("default").Resource("configmaps").Body(stale).Do(t.Context()).Error()), true)
		remove := func(uid types.UID) error {
			return binary.Delete().Namespace("default").Resource("configmaps").Name("m").Body(metav1.NewPreconditionDeleteOptions(string(uid))).Do(t.Context()).Error()
		}
		want(t, "deleting another UID", apierrors.IsConflict(remove("other")), true)
		check(t, remove(stale.UID))
		want(t, "left", len(kube.List[*corev1.ConfigMap](c.Cluster, "")), 0)
	})
}
