package sim

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"

	"github.com/windlass/windlass/emulator"
	"github.com/windlass/windlass/emulator/compute"
	"github.com/windlass/windlass/emulator/kube"
)

// negDescription is what GKE writes on a NEG.
type negDescription struct {
	UID       string `json:"cluster-uid"`
	Namespace string `json:"namespace"`
	Service   string `json:"service-name"`
}

func (p *promises) describe(neg string) (description negDescription) {
	if json.Unmarshal([]byte(p.Cloud.Compute.Group(neg).GetDescription()), &description) == nil {
		p.uidByNEG[neg] = description.UID
	}
	description.UID = p.uidByNEG[neg]
	return description
}

func (p *promises) kubeUID(name string) string {
	cluster := p.Cloud.Kubernetes.Cluster(name)
	if cluster == nil {
		return ""
	}
	uid := string(kube.Get[*corev1.Namespace](cluster, "", "kube-system").UID)
	p.clusterByUID[uid] = name
	return uid
}

// clusterOfNEG returns the cluster that made a NEG, if it was ever seen, and whether it still runs.
func (p *promises) clusterOfNEG(neg string) (name string, running bool) {
	uid := p.describe(neg).UID
	if p.clusterByUID[uid] == "" {
		for name := range p.Cloud.GKE.Clusters() {
			p.kubeUID(name)
		}
	}
	name = p.clusterByUID[uid]
	return name, name != "" && p.kubeUID(name) == uid
}

func byNEG(service *computepb.BackendService) map[string]*computepb.Backend {
	backends := map[string]*computepb.Backend{}
	for _, backend := range service.GetBackends() {
		backends[compute.Path(backend.GetGroup())] = backend
	}
	return backends
}

// backendServices returns those of a cluster's project, without counting as a call.
func (p *promises) backendServices(cluster string) map[string]*computepb.BackendService {
	answer := httptest.NewRecorder()
	p.Cloud.Compute.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/compute/v1/projects/"+projectOf(cluster)+"/aggregated/backendServices", nil))
	list := body(p, emulator.Call{Method: "the backend services", Body: answer.Body.Bytes()}, &computepb.BackendServiceAggregatedList{})
	services := map[string]*computepb.BackendService{}
	for _, scope := range list.GetItems() {
		for _, service := range scope.GetBackendServices() {
			services[compute.Path(service.GetSelfLink())] = service
		}
	}
	return services
}

func capacity(backend *computepb.Backend) float32 {
	if backend != nil && backend.CapacityScaler == nil {
		return 1
	}
	return backend.GetCapacityScaler()
}

func (p *promises) checkCompute(call emulator.Call) {
	switch {
	case call.Method == "instanceGroupManagers.deleteInstances":
		p.checkDeleteInstances(call)
	case call.Method == "networkEndpointGroups.delete":
		name, running := p.clusterOfNEG(call.Resource)
		if p.Cloud.Compute.Group(call.Resource) != nil && (running || p.describe(call.Resource).UID == "" || name != "" && p.asked(name).cluster == nil) {
			p.broken(4, "NEG %s is being deleted, and no deleted cluster of Windlass's left it", call.Resource)
		}
	case strings.HasSuffix(call.Method, "ackendServices.patch"):
		patch := body(p, call, &computepb.BackendService{})
		before := p.Cloud.Compute.BackendService(call.Resource)
		if len(byNEG(patch)) < len(patch.GetBackends()) {
			p.broken(7, "%s is being given a NEG twice", call.Resource)
		}
		// Compute refuses any other fingerprint.
		if before != nil && (patch.GetFingerprint() == before.GetFingerprint() || patch.GetFingerprint() == "") {
			p.checkBackends(call.Resource, byNEG(before), byNEG(patch))
		}
	}
}

func (p *promises) checkBackends(service string, before, after map[string]*computepb.Backend) {
	if p.leaving[service] == nil {
		p.leaving[service] = map[string]bool{}
	}
	all := maps.Clone(before)
	maps.Copy(all, after)
	for neg := range all {
		if proto.Equal(before[neg], after[neg]) {
			continue
		}
		name, running := p.clusterOfNEG(neg)
		if !running {
			if after[neg] != nil && before[neg] == nil && p.deleted[p.describe(neg).UID] {
				p.broken(7, "NEG %s of a deleted cluster is being attached to %s", neg, service)
			}
			continue
		}
		a := p.asked(name)
		switch lower := capacity(after[neg]) < capacity(before[neg]); {
		case !p.mayChange(a, "a change to backend "+neg) || a.allowsDowntime():
		case p.isOthers(name, neg):
			p.broken(4, "backend %s of %s is being changed, and is not autoneg's", neg, service)
		case after[neg] == nil && lower && p.hasReadyPods(name, neg):
			p.broken(6, "NEG %s is being detached from %s at capacity %v", neg, service, capacity(before[neg]))
		case lower && (a.removing || a.requests[a.declared].Drained):
			p.checkSiblings(service, a, neg, after)
		case capacity(after[neg]) > capacity(before[neg]):
			delete(p.leaving[service], name)
		}
	}
}

// checkSiblings checks that others stay in traffic as a cluster's backend is turned down.
func (p *promises) checkSiblings(service string, a *asked, neg string, after map[string]*computepb.Backend) {
	for other := range p.leaving[service] {
		if sibling := p.asked(other); sibling.declared != a.declared && p.isOut(sibling) && p.isOut(a) && (sibling.removing || sibling.requests[sibling.declared].Drained) {
			p.broken(6, "%s and %s are both out of the traffic of %s", a.name, other, service)
		}
	}
	p.leaving[service][a.name] = true
	covered := slices.ContainsFunc(slices.Collect(maps.Keys(after)), func(other string) bool {
		name, running := p.clusterOfNEG(other)
		return name != a.name && (running || name == "") && capacity(after[other]) > 0
	})
	if !covered && p.hasReadyPods(a.name, neg) {
		p.broken(6, "%s is losing its traffic, and is the last cluster that serves %s", a.name, service)
	}
}

// isOut reports whether a declared cluster loses traffic when this GKE cluster does: it has no other.
func (p *promises) isOut(a *asked) bool { return len(p.beside(a)) == 0 }

// hasReadyPods reports whether a ready pod is behind a NEG.
func (p *promises) hasReadyPods(name, neg string) bool {
	cluster := p.Cloud.Kubernetes.Cluster(name)
	return cluster != nil && len(p.podsBehind(cluster, neg)) > 0
}

func (p *promises) checkDeleteCluster(a *asked) {
	// A rollback deletes the successor, which is the younger of the two.
	younger := slices.ContainsFunc(p.beside(a), func(other string) bool {
		return p.Cloud.GKE.Cluster(other).GetCreateTime() <= a.live.GetCreateTime()
	})
	if !a.removing && (!a.rollingBack || !younger) {
		p.broken(3, "%s is being deleted, and no request to delete or replace it is open", a.name)
	}
	uid := p.kubeUID(a.name)
	p.deleted[uid] = uid != ""
	p.disturb(a.name)
	for service, live := range p.backendServices(a.name) {
		for neg, backend := range byNEG(live) {
			if p.describe(neg).UID == uid && capacity(backend) > 0 && !a.allowsDowntime() && p.hasReadyPods(a.name, neg) {
				p.broken(6, "%s is being deleted while NEG %s serves %s", a.name, neg, service)
			}
		}
	}
}

// checkLeftovers looks for what the clusters that Windlass deleted have left, once it is done with them.
func (p *promises) checkLeftovers() {
	for uid, deleted := range p.deleted {
		name := p.clusterByUID[uid]
		if !deleted || p.kubeUID(name) == uid || p.asked(name).reconciling {
			continue
		}
		attached := map[string]string{}
		for service, live := range p.backendServices(name) {
			for neg := range byNEG(live) {
				attached[neg] = service
			}
		}
		for _, neg := range p.Cloud.Compute.Groups(projectOf(name)) {
			// One that stands on a backend service which Windlass does not manage has to stay.
			if service := attached[neg]; p.describe(neg).UID == uid && (service == "" || p.leaving[service] != nil) {
				p.broken(7, "the deleted cluster %s has left NEG %s", name, neg)
			}
		}
	}
}
