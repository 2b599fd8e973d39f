// Package kube reads and changes what runs in one cluster, through its control plane.
package kube

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"cloud.google.com/go/container/apiv1/containerpb"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"

	"github.com/windlass/windlass/workers/google"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/workload"
)

// codecs know only the groups that Windlass reads. The full clientset would add a third to the binary.
var codecs = sync.OnceValue(func() runtime.NegotiatedSerializer {
	scheme := runtime.NewScheme()
	utilruntime.Must(errors.Join(corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme), policyv1.AddToScheme(scheme),
		batchv1.AddToScheme(scheme), storagev1.AddToScheme(scheme), networkingv1.AddToScheme(scheme)))
	return serializer.NewCodecFactory(scheme).WithoutConversion()
})

// Client is the connection to one cluster.
type Client struct {
	// Autopilot is set if GKE runs the cluster's nodes.
	Autopilot bool

	identity                                       string
	core, apps, policy, batch, storage, networking *rest.RESTClient
	closeIdle                                      func()
	evictions                                      pace
	// whole mirrors all that a drain needs, and negs only the Services.
	whole, negs slot
}

// Connect returns a client of a cluster. It dials at the first call.
func Connect(access *google.Project, cluster *containerpb.Cluster) (*Client, error) {
	host, public := endpoint(cluster)
	if host == "" {
		return nil, errors.New("GKE gives no endpoint for it")
	}
	roots := x509.NewCertPool()
	if public {
		var err error
		roots, err = x509.SystemCertPool()
		if err != nil {
			return nil, fmt.Errorf("read the system's root certificates: %w", err)
		}
	}
	authority, err := base64.StdEncoding.DecodeString(cluster.GetMasterAuth().GetClusterCaCertificate())
	if !roots.AppendCertsFromPEM(authority) && !public {
		return nil, errors.Join(errors.New("GKE gives no usable certificate authority for it"), err)
	}
	httpClient, closeIdle, err := access.KubernetesClient(&tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12})
	if err != nil {
		return nil, err
	}
	c := &Client{Autopilot: cluster.GetAutopilot().GetEnabled(), identity: identity(cluster), closeIdle: closeIdle}
	return c, c.reach(httpClient, host)
}

// reach makes a client for each API group that Windlass uses.
func (c *Client) reach(httpClient *http.Client, host string) error {
	var errs [6]error
	c.core, errs[0] = restClient(httpClient, host, "/api", corev1.SchemeGroupVersion)
	c.apps, errs[1] = restClient(httpClient, host, "/apis", appsv1.SchemeGroupVersion)
	c.policy, errs[2] = restClient(httpClient, host, "/apis", policyv1.SchemeGroupVersion)
	c.batch, errs[3] = restClient(httpClient, host, "/apis", batchv1.SchemeGroupVersion)
	c.storage, errs[4] = restClient(httpClient, host, "/apis", storagev1.SchemeGroupVersion)
	c.networking, errs[5] = restClient(httpClient, host, "/apis", networkingv1.SchemeGroupVersion)
	return errors.Join(errs[:]...)
}

// endpoint prefers the DNS endpoint, which needs no authorized network and has a public certificate.
// Otherwise it takes the one that GKE names: the public address, else the private one.
func endpoint(cluster *containerpb.Cluster) (host string, public bool) {
	dns := cluster.GetControlPlaneEndpointsConfig().GetDnsEndpointConfig()
	if dns.GetAllowExternalTraffic() && dns.GetEndpoint() != "" {
		return dns.GetEndpoint(), true
	}
	ip := cluster.GetControlPlaneEndpointsConfig().GetIpEndpointsConfig()
	return cluster.GetEndpoint(), ip != nil && !ip.GetEnabled()
}

func identity(cluster *containerpb.Cluster) string {
	host, _ := endpoint(cluster)
	return cluster.GetId() + host + cluster.GetMasterAuth().GetClusterCaCertificate()
}

// Serves reports whether the client still leads to the cluster, as it was last read.
func (c *Client) Serves(cluster *containerpb.Cluster) bool { return c.identity == identity(cluster) }

func restClient(httpClient *http.Client, host, apiPath string, version schema.GroupVersion) (*rest.RESTClient, error) {
	return rest.RESTClientForConfigAndClient(&rest.Config{
		Host: "https://" + host, APIPath: apiPath, WarningHandler: rest.NoWarnings{},
		// The server's own fairness paces us, and parallelWrites bounds what is in flight.
		QPS: -1,
		ContentConfig: rest.ContentConfig{
			GroupVersion: &version, NegotiatedSerializer: codecs(),
			AcceptContentTypes: runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON, ContentType: runtime.ContentTypeJSON,
		},
	}, httpClient)
}

// Close ends any watch, and the connection.
func (c *Client) Close() {
	c.StopWatching()
	c.StopFollowing()
	c.closeIdle()
}

// source is one kind of object.
type source struct {
	client   *rest.RESTClient
	resource string
}

// get starts a request. Retries are the planner's: the client's own can block for 100 seconds.
func (s source) get() *rest.Request {
	return s.client.Get().Resource(s.resource).MaxRetries(0).SetHeader("User-Agent", userAgent)
}

const (
	userAgent = "windlass"
	pageSize  = "1000"
)

// list reads every object of a kind, and returns the version to watch from.
func list[T metav1.Object](ctx context.Context, from source, params ...string) (items []T, version string, err error) {
	for next := ""; ; {
		request := from.get().Param("limit", pageSize)
		for i := 0; i < len(params); i += 2 {
			request.Param(params[i], params[i+1])
		}
		if next != "" {
			request.Param("continue", next)
		}
		page, err := request.Do(ctx).Get()
		if err == nil {
			err = meta.EachListItemWithAlloc(page, func(object runtime.Object) error {
				item, ok := trim(object).(T)
				if !ok {
					return fmt.Errorf("a list of %s holds a %T", from.resource, object)
				}
				items = append(items, item)
				return nil
			})
		}
		if err != nil {
			return nil, "", err
		}
		header, err := meta.ListAccessor(page)
		if err != nil {
			return nil, "", err
		}
		next = header.GetContinue()
		if next == "" {
			return items, header.GetResourceVersion(), nil
		}
	}
}

// Services lists the cluster's Services.
func (c *Client) Services(ctx context.Context) (*pass.Services, error) {
	uid, err := c.uid(ctx)
	if err != nil {
		return nil, err
	}
	items, _, err := list[*corev1.Service](ctx, source{c.core, "services"})
	return &pass.Services{KubeUID: uid, Items: items}, err
}

func (c *Client) uid(ctx context.Context) (string, error) {
	var system corev1.Namespace
	err := source{c.core, "namespaces"}.get().Name(metav1.NamespaceSystem).Do(ctx).Into(&system)
	return string(system.UID), err
}

// Deployments lists the cluster's Deployments, or only those of one name.
func (c *Client) Deployments(ctx context.Context, name string) ([]*appsv1.Deployment, error) {
	var params []string
	if name != "" {
		params = []string{"fieldSelector", fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()}
	}
	items, _, err := list[*appsv1.Deployment](ctx, source{c.apps, "deployments"}, params...)
	return sortedByName(items), err
}

// Workloads lists the cluster's nodes, its pods and their controllers.
func (c *Client) Workloads(ctx context.Context) (*pass.Kube, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	found := &pass.Kube{}
	// The pods come first, so that the controller of each is in the later lists. One call also makes only one connection.
	if err := listInto(ctx, &found.Pods, source{c.core, "pods"}); err != nil {
		return nil, err
	}
	lists, ctx := errgroup.WithContext(ctx)
	lists.Go(func() error { return listInto(ctx, &found.Nodes, source{c.core, "nodes"}) })
	lists.Go(func() error { return listInto(ctx, &found.Deployments, source{c.apps, "deployments"}) })
	lists.Go(func() error { return listInto(ctx, &found.ReplicaSets, source{c.apps, "replicasets"}) })
	lists.Go(func() error { return listInto(ctx, &found.StatefulSets, source{c.apps, "statefulsets"}) })
	lists.Go(func() error { return listInto(ctx, &found.DaemonSets, source{c.apps, "daemonsets"}) })
	return found, lists.Wait()
}

func listInto[T metav1.Object](ctx context.Context, items *[]T, from source) (err error) {
	*items, _, err = list[T](ctx, from)
	return err
}

// Volumes lists the cluster's PersistentVolumes.
func (c *Client) Volumes(ctx context.Context) ([]*corev1.PersistentVolume, error) {
	items, _, err := list[*corev1.PersistentVolume](ctx, source{c.core, "persistentvolumes"})
	return items, err
}

// Nodes reads one GKE pool's nodes.
func (c *Client) Nodes(ctx context.Context, pool string) ([]*corev1.Node, error) {
	nodes, _, err := list[*corev1.Node](ctx, source{c.core, "nodes"}, "labelSelector", workload.GKEPoolLabel+"="+pool)
	return nodes, err
}

// Occupants reads one GKE pool's nodes, and then the pods that are on any node, past every cache.
func (c *Client) Occupants(ctx context.Context, pool string) (*pass.Kube, error) {
	nodes, err := c.Nodes(ctx, pool)
	if err != nil || len(nodes) == 0 {
		return &pass.Kube{}, err
	}
	pods, _, err := list[*corev1.Pod](ctx, source{c.core, "pods"})
	return &pass.Kube{Nodes: sortedByName(nodes), Pods: pods}, err
}
