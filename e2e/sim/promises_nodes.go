package sim

import (
	"encoding/json"
	"path"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/emulator"
	"github.com/windlass/windlass/emulator/kube"
)

func body[M proto.Message](p *promises, call emulator.Call, message M) M {
	if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(call.Body, message); err != nil {
		p.T.Errorf("the promise checker cannot read %s: %v", call.Method, err)
	}
	return message
}

// mayChange reports whether a cluster is Windlass's to change. A write to none changes nothing.
func (p *promises) mayChange(a *asked, what string) bool {
	switch {
	case a.live == nil:
	case !a.ours():
		p.broken(4, "%s on %s, which Windlass neither created nor adopted", what, a.name)
	case a.cluster.GetObserveOnly():
		p.broken(4, "%s on %s, which is only observed", what, a.name)
	default:
		return true
	}
	return false
}

// ownerOf returns the declared pool behind a GKE pool that Windlass is changing, and checks that it may.
func (p *promises) ownerOf(a *asked, gkePool string, call emulator.Call) *pb.NodePool {
	live := a.gkePool(gkePool)
	if live == nil || gkePool == placeholderPool {
		return nil
	}
	owner := a.owner(live)
	if owner == nil {
		p.broken(4, "%s in GKE pool %s of %s, which Windlass neither created nor adopted", call.Method, gkePool, a.name)
		return nil
	}
	p.checkPoolBrakes(owner, call)
	return owner
}

func (p *promises) checkGKE(call emulator.Call) {
	if call.Method == "CreateCluster" {
		request := body(p, call, &containerpb.CreateClusterRequest{}).GetCluster()
		name := call.Resource + "/" + request.GetName()
		p.noteDeclaredName(name, request)
		p.created[name] = true
		if p.asked(name).cluster == nil {
			p.broken(7, "%s is being created, and is not declared", name)
		}
		p.disturb(name)
		return
	}
	a := p.asked(clusterIn(call.Resource))
	if !p.mayChange(a, call.Method) {
		return
	}
	p.keep(a)
	if call.Method == "DeleteCluster" {
		p.checkDeleteCluster(a)
	}
	if call.Method == "CreateNodePool" {
		p.checkPoolBrakes(a.owner(body(p, call, &containerpb.CreateNodePoolRequest{}).GetNodePool()), call)
	}
	if !strings.Contains(call.Resource, "/nodePools/") {
		return
	}
	gkePool := path.Base(call.Resource)
	owner := p.ownerOf(a, gkePool, call)
	if owner == nil || a.forced(owner) {
		return
	}
	switch call.Method {
	case "DeleteNodePool":
		p.checkEmpty(a, "GKE pool "+gkePool, p.instances(call.Resource))
		p.checkReplaced(a, owner, gkePool)
	case "SetNodePoolSize":
		instances := p.instances(call.Resource)
		zones := len(a.gkePool(gkePool).GetLocations())
		if int(body(p, call, &containerpb.SetNodePoolSizeRequest{}).GetNodeCount())*zones < len(instances) {
			p.checkEmpty(a, "a node that GKE picks in "+gkePool, instances)
		}
	}
}

func (p *promises) instances(pool string) (names []string) {
	for _, instance := range p.Cloud.GKE.Instances(pool) {
		names = append(names, instance.Name)
	}
	return names
}

func (p *promises) checkDeleteInstances(call emulator.Call) {
	var request struct{ Instances []string }
	_ = json.Unmarshal(call.Body, &request)
	for name := range p.Cloud.GKE.Clusters() {
		for _, instance := range p.Cloud.GKE.Instances(name) {
			if !slices.ContainsFunc(request.Instances, func(link string) bool { return path.Base(link) == instance.Name }) {
				continue
			}
			if a := p.asked(name); p.mayChange(a, call.Method) {
				if owner := p.ownerOf(a, path.Base(instance.Pool), call); owner != nil && !a.forced(owner) {
					p.checkEmpty(a, "node "+instance.Name, []string{instance.Name})
				}
			}
		}
	}
}

// checkEmpty checks that no pod or request would go with some nodes. GKE's own pods may, if they have nowhere else to be.
func (p *promises) checkEmpty(a *asked, what string, nodes []string) {
	cluster := p.Cloud.Kubernetes.Cluster(a.name)
	if cluster == nil {
		return
	}
	last := len(p.instances(a.name)) == len(nodes)
	for _, pod := range kube.List[*corev1.Pod](cluster, "") {
		owner := metav1.GetControllerOf(pod)
		staysPut := owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "Node") || last && pod.Namespace == "kube-system"
		ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		if slices.Contains(nodes, pod.Spec.NodeName) && !staysPut && !ended && pod.DeletionTimestamp == nil {
			p.broken(6, "%s is being deleted while it holds pod %s/%s", what, pod.Namespace, pod.Name)
		}
	}
	p.checkNotForwarding(cluster, what, nodes)
	p.checkNotServing(a, cluster, what, nodes)
	p.checkDaemonsReplaced(cluster, what, nodes)
}

// checkReplaced checks that a pool which is not being deleted keeps a GKE pool that has come up.
func (p *promises) checkReplaced(a *asked, owner *pb.NodePool, leaving string) {
	if !a.requests[owner.GetName()].Delete && !slices.ContainsFunc(a.members(owner), func(other *containerpb.NodePool) bool {
		return other.GetName() != leaving && other.GetStatus() != containerpb.NodePool_STOPPING && other.GetStatus() != containerpb.NodePool_PROVISIONING
	}) {
		p.broken(6, "GKE pool %s is being deleted, and no other stands behind %s", leaving, owner.GetName())
	}
}

func (p *promises) checkKubernetes(call emulator.Call) {
	a := p.asked(clusterIn(call.Resource))
	cluster := p.Cloud.Kubernetes.Cluster(clusterIn(call.Resource))
	if !p.mayChange(a, call.Method) || cluster == nil {
		return
	}
	switch call.Method {
	case "nodes.patch":
		if node := kube.Get[*corev1.Node](cluster, "", path.Base(call.Resource)); node != nil {
			p.ownerOf(a, node.Labels[gkePoolLabel], call)
		}
	case "pods/eviction.create", "pods.delete", "pods.patch":
		_, rest, _ := strings.Cut(call.Resource, "/namespaces/")
		parts := strings.Split(rest, "/")
		pod := kube.Get[*corev1.Pod](cluster, parts[0], parts[2])
		if pod == nil || pod.DeletionTimestamp != nil {
			return
		}
		node := kube.Get[*corev1.Node](cluster, "", pod.Spec.NodeName)
		if node == nil {
			return
		}
		if owner := p.ownerOf(a, node.Labels[gkePoolLabel], call); owner != nil && !a.forced(owner) && call.Method == "pods.delete" && !isSurplus(cluster, pod) {
			p.broken(6, "pod %s is being deleted past its budget, and nobody asked for force", pod.Name)
		}
	}
}
