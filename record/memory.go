package record

import (
	"time"

	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/spec"
)

// Progress is what workers remember of any resource.
type Progress struct {
	// Finished is the last generation that was carried out, refused or rolled back.
	Finished int64 `json:"finished,omitempty"`
	// Applied is the marshalled declaration that a rollback restores.
	Applied []byte `json:"applied,omitempty"`
	// Call is saved before GKE hears of it, and kept until its operation ends.
	Call *Call `json:"call,omitempty"`
	// Doubt is set when a create or delete went unanswered, and so may still land.
	Doubt *Doubt `json:"doubt,omitempty"`
	// Setbacks are the steps that failed, by key.
	Setbacks map[string]Setback `json:"setbacks,omitempty"`
	// Mends counts recent mending of drift, by field.
	Mends map[string]Mend `json:"mends,omitempty"`
}

// Call is a write to GKE.
type Call struct {
	Key        string    `json:"key"`
	Generation int64     `json:"generation"`
	SentAt     time.Time `json:"sentAt"`
	// Operation is empty until GKE has answered.
	Operation string `json:"operation,omitempty"`
	// An update names the GKE pool (if any) and the fields it writes, from the marshalled Spec.
	Member string   `json:"member,omitempty"`
	Paths  []string `json:"paths,omitempty"`
	Spec   []byte   `json:"spec,omitempty"`
	// Undo is set on the first try at a deletion, which can still be rolled back if it is never sent.
	Undo *Undo `json:"undo,omitempty"`
}

// Undo is what the memory held before a deletion was tried.
type Undo struct {
	Applied []byte `json:"applied,omitempty"`
}

// Doubt is the time in which an unanswered call may still take effect.
type Doubt struct {
	Key        string    `json:"key"`
	Generation int64     `json:"generation"`
	Until      time.Time `json:"until"`
}

// Setback is a step's last failure.
type Setback struct {
	Generation int64         `json:"generation"`
	Reason     reason.Reason `json:"reason"`
	Message    string        `json:"message"`
	// Code is a gRPC status code.
	Code  int32 `json:"code,omitempty"`
	Count int   `json:"count,omitempty"`
	// RetryAt is zero for a refusal, which stands until the next write.
	RetryAt time.Time `json:"retryAt,omitzero"`
}

// Mend counts how often one field's drift was mended.
type Mend struct {
	// Generation is the resource's last write. The count starts again with the next.
	Generation int64 `json:"generation,omitempty"`

	Count int       `json:"count"`
	Last  time.Time `json:"last"`
}

// ClusterMemory is what workers remember of a cluster.
type ClusterMemory struct {
	Progress
	// GKECluster is the one that serves. Its keys are stored beside the others.
	GKECluster
	Teardown   *Teardown   `json:"teardown,omitempty"`
	Succession *Succession `json:"succession,omitempty"`
	// HealthUnknownSince is set while the health of a backend that has traffic is unknown.
	HealthUnknownSince time.Time `json:"healthUnknownSince,omitzero"`
	// Left is the generation of the last request to leave gates that they have passed.
	Left int64 `json:"left,omitempty"`
	// Grants are the IAM bindings of the cluster's autoneg. They outlast any one GKE cluster.
	Grants []Grant `json:"grants,omitempty"`
	// Health is only ever replaced whole.
	Health *HealthCheck `json:"health,omitempty"`
	// Claims is sorted. The store refuses a pass that takes a claim which is not free.
	Claims []string `json:"claims,omitempty"`
}

// GKECluster is one of the cloud's clusters behind a declared cluster, as a Member is behind a pool.
type GKECluster struct {
	// Name is its full name in GKE. It is empty where that is the declared name.
	Name string `json:"gkeName,omitempty"`
	// CloudID is the ID of the cloud's cluster that is ours, by creation or adoption.
	CloudID string `json:"cloudId,omitempty"`
	// Sent is the marshalled spec of a creation that has not ended.
	Sent     []byte        `json:"sent,omitempty"`
	Baseline spec.Baseline `json:"baseline,omitempty"`
	// Placeholder is the empty GKE pool that a cluster with no declared pool was created with.
	Placeholder string `json:"placeholder,omitempty"`
	// Inherited holds marshalled specs, one for each call, of what a replacement takes over from the old
	// cluster but GKE accepts only after creation.
	Inherited [][]byte `json:"inherited,omitempty"`
	// Upgrading is set from the first step of a control plane upgrade until its pools have followed.
	Upgrading bool     `json:"upgrading,omitempty"`
	Traffic   Traffic  `json:"traffic,omitzero"`
	Autoneg   *Autoneg `json:"autoneg,omitempty"`
	// Roll is set from just before an update for which GKE recreates nodes, until the workloads have recovered.
	Roll *Roll `json:"roll,omitempty"`
}

// Roll is the health that a cluster has to come back to, once GKE has recreated its nodes.
type Roll struct {
	Workloads map[string]Workload `json:"workloads,omitempty"`
	// Calling is the key of an update whose answer has yet to be looked at. Begun is set once GKE may have begun on one.
	Calling string `json:"calling,omitempty"`
	Begun   bool   `json:"begun,omitempty"`
	// ShortSince is when the workloads were first seen to be short, after GKE had finished.
	ShortSince time.Time `json:"shortSince,omitzero"`
}

// Traffic is a cluster's place on its backend services.
type Traffic struct {
	// Backends are kept so that they can be cleaned up after the cluster is gone.
	Backends []Backend `json:"backends,omitempty"`
	// Others are the cluster's NEGs that something else has attached, as found at generation OthersAsOf or since.
	Others     []Backend `json:"others,omitempty"`
	OthersAsOf int64     `json:"othersAsOf,omitempty"`
	// KubeUID is the cluster's UID in the descriptions of its NEGs.
	KubeUID string `json:"kubeUid,omitempty"`
	// Shift is set from the start of a drain until traffic is fully back.
	Shift *Shift `json:"shift,omitempty"`
	// Drained is the request as last seen, and Unmet is set until it has been carried out.
	Drained bool `json:"drained,omitempty"`
	Unmet   bool `json:"unmet,omitempty"`
}

// Backend is one of a cluster's zonal NEGs on one backend service.
type Backend struct {
	BackendService string `json:"backendService"`
	// Group is projects/P/zones/Z/networkEndpointGroups/N.
	Group string `json:"group"`
	// Service is namespace/name.
	Service string `json:"service"`
	Port    int32  `json:"port"`
}

// Shift is a cluster's traffic on its way out, or back.
type Shift struct {
	// Level counts the steps down from full capacity. One step past capacity 0, the backends are detached.
	Level int `json:"level"`
	// SettledAt is when the backends were first seen at that level.
	SettledAt time.Time `json:"settledAt,omitzero"`
	// Before is each backend as it was when the shift first met it, sorted by backend service.
	Before []BackendBefore `json:"before,omitempty"`
	// Paused holds the replicas of each autoneg Deployment that was scaled to zero, by namespace/name.
	Paused map[string]int32 `json:"paused,omitempty"`
	// Releasing is set once traffic is back, while those are scaled up again.
	Releasing bool `json:"releasing,omitempty"`
}

// BackendBefore is what a backend is brought back to.
type BackendBefore struct {
	Backend
	Capacity float32 `json:"capacity"`
	// Weight is the traffic that its healthy endpoints could take at capacity 1.
	Weight float64 `json:"weight,omitempty"`
}

// Teardown is a deletion, or a replacement that deletes first, once it has passed its checks.
type Teardown struct {
	// Generation is that of the Removal being carried out.
	Generation int64         `json:"generation"`
	Replace    bool          `json:"replace,omitempty"`
	Phase      TeardownPhase `json:"phase"`
	// Unproven is set if the cluster is an earlier replacement's, and has yet to be seen serving.
	Unproven bool `json:"unproven,omitempty"`
	// Cluster is the marshalled cloud resource that a replacement is modelled on.
	Cluster []byte `json:"cluster,omitempty"`
	// Workloads is what was healthy in it, by kind/namespace/name.
	Workloads map[string]Workload `json:"workloads,omitempty"`
	// Sizes holds its pools' nodes in each zone, by GKE name.
	Sizes map[string]int32 `json:"sizes,omitempty"`
}

// TeardownPhase is how far a Teardown has come.
type TeardownPhase string

// The phases in order. Only Draining can be rolled back.
const (
	Draining   TeardownPhase = "draining"
	Deleting   TeardownPhase = "deleting"
	Recreating TeardownPhase = "recreating"
	Returning  TeardownPhase = "returning"
)

// Rebuilding reports whether a replacement's old cluster is gone, and the new one is on its way.
func (phase TeardownPhase) Rebuilding() bool { return phase == Recreating || phase == Returning }

// Autoneg is an installation of autoneg, with every default filled in.
type Autoneg struct {
	Image            string `json:"image"`
	Namespace        string `json:"namespace"`
	Name             string `json:"name"`
	ServiceAccountID string `json:"serviceAccountId"`
	RoleID           string `json:"roleId"`
	// Complete is false while it is being installed or removed.
	Complete bool `json:"complete,omitempty"`
}
