package pass

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/windlass/windlass/workers/plan/workload"
)

// Question is something that a pass needs to know. Each type's comment gives the answer's type.
type Question interface {
	// About names what is read, for the message that says it could not be.
	About() string
}

// Answer is a Question's value, or why it could not be had.
type Answer struct {
	Value any
	Err   *Failure
}

// Facts are the answers so far.
type Facts map[Question]Answer

type (
	// AskKube wants a *Kube, from watches.
	AskKube struct{}
	// AskWorkloads wants a *Kube with only the nodes, the pods and their controllers, without the cost of watching them.
	AskWorkloads struct{}
	// AskOccupants wants a *Kube with only the nodes of one GKE pool and their pods, read afresh.
	AskOccupants struct{ Pool string }
	// AskServices wants the cluster's *Services.
	AskServices struct{}
	// FollowServices wants the same from a watch, which has a pass made when a Service's NEGs change
	// or a zone gets its first node.
	FollowServices struct{}
	// AskDeployments wants the cluster's []*appsv1.Deployment, without the cost of watching it. A Name
	// narrows them to those that have it, in any namespace.
	AskDeployments struct{ Name string }
	// AskNodes wants one GKE pool's []*corev1.Node, likewise.
	AskNodes struct{ Pool string }
	// AskVolumes wants the cluster's []*corev1.PersistentVolume, likewise.
	AskVolumes struct{}
	// AskIngresses wants the cluster's []networkingv1.Ingress, likewise.
	AskIngresses struct{}
	// AskBackendService wants a *computepb.BackendService.
	AskBackendService struct{ Name string }
	// AskBackendServices wants all of the project's []*computepb.BackendService.
	AskBackendServices struct{}
	// AskHealth wants the []*computepb.HealthStatus of one backend.
	AskHealth struct{ BackendService, Group string }
	// AskNEGs wants the project's zonal NEGs, as a map[string]NEG by Path. Unless Whole is set,
	// zones that cannot be reached are left out.
	AskNEGs struct{ Whole bool }
	// AskServerConfig wants the *containerpb.ServerConfig of the cluster's location.
	AskServerConfig struct{}
	// AskMachine wants a *computepb.MachineType.
	AskMachine struct{ Zone, Type string }
	// AskQuotas wants the []*computepb.Quota of a region.
	AskQuotas struct{ Region string }
	// AskClaims wants the fleet's record.Claims.
	AskClaims struct{}
	// AskOtherProjects wants a bool: whether the fleet has clusters in any other project.
	AskOtherProjects struct{}
)

// About implements Question.
func (AskKube) About() string { return "the cluster's control plane" }

// About implements Question.
func (AskWorkloads) About() string { return "the cluster's control plane" }

// About implements Question.
func (AskOccupants) About() string { return "the cluster's control plane" }

// About implements Question.
func (AskServices) About() string { return "the cluster's Services" }

// About implements Question.
func (FollowServices) About() string { return "the cluster's Services" }

// About implements Question.
func (AskDeployments) About() string { return "the cluster's Deployments" }

// About implements Question.
func (AskNodes) About() string { return "the pool's nodes" }

// About implements Question.
func (AskVolumes) About() string { return "the cluster's volumes" }

// About implements Question.
func (AskIngresses) About() string { return "the cluster's Ingresses" }

// About implements Question.
func (q AskBackendService) About() string { return "backend service " + q.Name }

// About implements Question.
func (AskBackendServices) About() string { return "the project's backend services" }

// About implements Question.
func (q AskHealth) About() string { return "the health of " + q.Group }

// About implements Question.
func (AskNEGs) About() string { return "the project's NEGs" }

// About implements Question.
func (AskServerConfig) About() string { return "GKE's versions" }

// About implements Question.
func (q AskMachine) About() string { return "machine type " + q.Type + " in " + q.Zone }

// About implements Question.
func (q AskQuotas) About() string { return "the quotas of " + q.Region }

// About implements Question.
func (AskClaims) About() string { return "the other clusters' claims" }

// About implements Question.
func (AskOtherProjects) About() string { return "the fleet's other projects" }

// Kube is what runs in a cluster.
type Kube = workload.Objects

// Services are a cluster's Services.
type Services struct {
	// KubeUID is the UID of kube-system, by which the cluster's NEGs name it.
	KubeUID string
	Items   []*corev1.Service
	// NodeZones are those with a Ready node. Only FollowServices gives them.
	NodeZones []string
}

// NEG is a zonal network endpoint group.
type NEG struct {
	// KubeUID and Service, as namespace/name, are what its description names, if GKE made it.
	KubeUID, Service string
}
