// Package plantest builds the values that the planner's table tests put in.
package plantest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/grpc/codes"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	gkev1 "github.com/windlass/windlass/api/windlass/gke/v1"
	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/record"

	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/workload"
)

// Scene is the input of a pass over one cluster, whose pool web is on GKE pool old.
type Scene struct {
	pass.Input
	Kube *pass.Kube
	Web  *pb.NodePool
	Old  *containerpb.NodePool
}

// BeforeRotation returns a scene in which the pool has been asked to rotate. Zones are letters.
func BeforeRotation(zones string, perZone int) *Scene {
	const name = "projects/shop/locations/us-central1/clusters/blue"
	r := &Scene{Kube: &pass.Kube{}, Web: &pb.NodePool{Name: name + "/nodePools/web", Uid: "uid", Spec: &gkev1.NodePool{}, NodeCount: new(int32(perZone))}}
	pool := &record.Pool{Resource: r.Web, Changed: 2, Requests: record.PoolRequests{Rotate: 2}}
	pool.Memory.Members = []*record.Member{{Name: "old", Born: 1}}
	r.Input = pass.Input{
		Now: time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC), Fleet: &pb.Fleet{MaxConcurrentRotations: 1},
		Facts:  pass.Facts{pass.AskKube{}: {Value: r.Kube}, pass.AskServices{}: {Value: &pass.Services{}}, pass.AskClaims{}: {Value: record.Claims{}}, pass.AskNEGs{}: {Value: map[string]pass.NEG{}}},
		Record: &record.Cluster{Resource: &pb.Cluster{Name: name, Spec: &gkev1.Cluster{}}, Memory: record.ClusterMemory{GKECluster: record.GKECluster{CloudID: "id"}}, Pools: []*record.Pool{pool}},
		Cloud:  pass.Cloud{Cluster: &containerpb.Cluster{Id: "id", Status: containerpb.Cluster_RUNNING, Locations: Zones(zones)}, Sizes: map[string]int32{}},
	}
	r.Old = r.AddPool("old", zones, perZone)
	for _, zone := range Zones("abcdef") {
		r.Facts[pass.AskMachine{Zone: zone, Type: "e2-medium"}] = pass.Answer{Value: &computepb.MachineType{GuestCpus: new(int32(2)), MemoryMb: new(int32(4096))}}
	}
	return r
}

// Zones returns the zones that letters stand for.
func Zones(letters string) (zones []string) {
	for _, letter := range letters {
		zones = append(zones, "us-central1-"+string(letter))
	}
	return zones
}

// AddPool adds a GKE pool, and names its nodes as in old-a0.
func (r *Scene) AddPool(name, zones string, perZone int) *containerpb.NodePool {
	pool := &containerpb.NodePool{Name: name, Status: containerpb.NodePool_RUNNING, Locations: Zones(zones), Config: &containerpb.NodeConfig{}}
	r.Cloud.Cluster.NodePools = append(r.Cloud.Cluster.NodePools, pool)
	for z, zone := range pool.Locations {
		group := "projects/shop/zones/" + zone + "/instanceGroupManagers/" + name
		r.Cloud.Sizes[group] = int32(perZone)
		pool.InstanceGroupUrls = append(pool.InstanceGroupUrls, group)
		for i := range perZone {
			node := fmt.Sprintf("%s-%c%d", name, zones[z], i)
			r.Kube.Nodes = append(r.Kube.Nodes, &corev1.Node{
				ObjectMeta: metav1.ObjectMeta{Name: node, Labels: map[string]string{workload.GKEPoolLabel: name, corev1.LabelTopologyZone: zone, corev1.LabelHostname: node}},
				Status: corev1.NodeStatus{
					Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
					Allocatable: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110")},
				},
			})
		}
	}
	return pool
}

// Run adds a Deployment with a pod on each of the nodes.
func (r *Scene) Run(app string, template corev1.PodSpec, nodes ...string) {
	meta := func(name string, owner ...metav1.OwnerReference) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name), Labels: map[string]string{"app": app, "team": "shop"}, OwnerReferences: owner}
	}
	r.Kube.Deployments = append(r.Kube.Deployments, &appsv1.Deployment{ObjectMeta: meta(app), Spec: appsv1.DeploymentSpec{Replicas: new(int32(len(nodes)))}})
	for i, node := range nodes {
		template.NodeName = node
		owner := metav1.OwnerReference{Kind: "Deployment", UID: types.UID(app), Controller: new(true)}
		r.Kube.Pods = append(r.Kube.Pods, &corev1.Pod{ObjectMeta: meta(fmt.Sprint(app, "-", i), owner), Spec: *template.DeepCopy()})
	}
}

// MoveTo edits the declared pool's zones and size.
func (r *Scene) MoveTo(zones string, perZone int) {
	r.Web.Spec.Locations = Zones(zones)
	r.Web.NodeCount = new(int32(perZone))
}

// EachPod edits every pod.
func (r *Scene) EachPod(edit func(*corev1.Pod)) {
	for _, pod := range r.Kube.Pods {
		edit(pod)
	}
}

// UpTo returns an autoscaler with a maximum for each zone.
func UpTo(perZone int32) *containerpb.NodePoolAutoscaling {
	return &containerpb.NodePoolAutoscaling{Enabled: true, MaxNodeCount: perZone}
}

// AtRest returns a scene in which nothing is asked of the pool, or of its cluster.
func AtRest(zones string, perZone int) *Scene {
	r := BeforeRotation(zones, perZone)
	stored := r.Record.Pools[0]
	stored.Requests = record.PoolRequests{}
	stored.Memory.Finished = stored.Changed
	stored.Memory.Count = r.Web.NodeCount
	stored.Memory.Applied = pass.Marshal(r.Web)
	return r
}

// Decision is what a pass decided, in the terms that a table compares.
type Decision struct {
	// Steps and Conditions are reasons, with spaces between. The conditions are the cluster's and then its pools'.
	Steps, Conditions string
	// Ended is "ok" or the code of an error, if the pass ends some operation.
	Ended string
}

// Summarize reduces a pass's decision to what a table compares.
func Summarize(t testing.TB, decision pass.Decision) Decision {
	t.Helper()
	if len(decision.Questions) > 0 {
		t.Fatalf("unanswered: %#v", decision.Questions)
	}
	var steps, reasons []string
	for _, step := range decision.Steps {
		steps = append(steps, string(step.Reason))
	}
	conditions := decision.After.Resource.GetStatus().GetConditions()
	for _, pool := range decision.After.Pools {
		conditions = append(conditions, pool.Resource.GetStatus().GetConditions()...)
	}
	for _, condition := range conditions {
		reasons = append(reasons, condition.GetReason())
	}
	summary := Decision{Steps: strings.Join(steps, " "), Conditions: strings.Join(reasons, " ")}
	for _, outcome := range decision.Outcomes {
		summary.Ended = "ok"
		if outcome.Error != nil {
			summary.Ended = codes.Code(outcome.Error.GetCode()).String()
		}
	}
	return summary
}
