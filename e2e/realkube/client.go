package realkube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

// Client calls a Kubernetes API by path. It shares no code with the workers, whose work it checks.
type Client struct{ rest *rest.RESTClient }

// NewClient returns a client of the server at host:port.
func NewClient(address string, authority []byte, token string) (*Client, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme), policyv1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	client, err := rest.RESTClientFor(&rest.Config{
		Host: "https://" + address, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: authority},
		QPS: -1, WarningHandler: rest.NoWarnings{},
		ContentConfig: rest.ContentConfig{
			GroupVersion: &corev1.SchemeGroupVersion, NegotiatedSerializer: serializer.NewCodecFactory(scheme).WithoutConversion(),
			AcceptContentTypes: runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON,
		},
	})
	return &Client{client}, err
}

func (c *Client) request(method, path string) *rest.Request {
	return c.rest.Verb(method).RequestURI(path).MaxRetries(0)
}

// Write sends a body, which is JSON text or anything to marshal. A PATCH is a strategic merge.
func (c *Client) Write(ctx context.Context, method, path string, body any) error {
	if text, ok := body.(string); ok {
		body = json.RawMessage(text)
	}
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	contentType := runtime.ContentTypeJSON
	if method == http.MethodPatch {
		contentType = string(types.StrategicMergePatchType)
	}
	return c.request(method, path).SetHeader("Content-Type", contentType).Body(data).Do(ctx).Error()
}

// Read gets an object or a list.
func (c *Client) Read(ctx context.Context, path string, into runtime.Object) error {
	return c.request(http.MethodGet, path).Do(ctx).Into(into)
}

// Watch calls see with every object of a collection, and then at each change, until ctx ends.
func Watch[T runtime.Object](ctx context.Context, c *Client, path string, see func(object T, gone bool)) error {
	const day = "86400"
	stream, err := c.request(http.MethodGet, path).Param("watch", "true").Param("timeoutSeconds", day).Watch(ctx)
	if err != nil {
		return err
	}
	defer stream.Stop()
	for event := range stream.ResultChan() {
		object, ok := event.Object.(T)
		if !ok {
			return apierrors.FromObject(event.Object)
		}
		see(object, event.Type == watch.Deleted)
	}
	return fmt.Errorf("the watch on %s ended", path)
}

func podPath(pod *corev1.Pod) string {
	return "/api/v1/namespaces/" + pod.Namespace + "/pods/" + pod.Name
}

// Evict posts an eviction of the pod that has this one's name and UID.
func (c *Client) Evict(ctx context.Context, pod *corev1.Pod) error {
	return c.Write(ctx, http.MethodPost, podPath(pod)+"/eviction", fmt.Sprintf(
		`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}, "deleteOptions": {"preconditions": {"uid": %q}}}`, pod.Name, pod.UID))
}
