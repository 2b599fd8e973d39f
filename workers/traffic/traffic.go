// Package traffic reads and changes one project's backend services and network endpoint groups (NEGs).
package traffic

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"path"
	"strings"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/googleapis/gax-go/v2"

	"github.com/windlass/windlass/workers/google"
	"github.com/windlass/windlass/workers/internal/turns"
	"github.com/windlass/windlass/workers/plan/pass"
)

// Compute's default quota is 1,500 reads a minute, which these add up to. Health has to be polled,
// and many drains at once could otherwise use it all up.
const (
	readBurst      = 300
	readsPerSecond = 20
)

var noRetry = gax.WithRetry(nil)

// Project is the client for one project.
type Project struct {
	id       string
	global   *compute.BackendServicesClient
	regional *compute.RegionBackendServicesClient
	negs     *compute.NetworkEndpointGroupsClient
	reads    *turns.Queue
}

// New returns the client for a project.
func New(ctx context.Context, access *google.Project) (*Project, error) {
	options, err := access.Options("compute")
	if err != nil {
		return nil, err
	}
	p := &Project{id: access.ID, reads: turns.New(readsPerSecond, readBurst)}
	var errs [3]error
	p.global, errs[0] = compute.NewBackendServicesRESTClient(ctx, options...)
	p.regional, errs[1] = compute.NewRegionBackendServicesRESTClient(ctx, options...)
	p.negs, errs[2] = compute.NewNetworkEndpointGroupsRESTClient(ctx, options...)
	return p, errors.Join(errs[:]...)
}

// split returns the region, empty for a global one, and the ID in a backend service's name.
func split(name string) (region, id string) {
	if strings.Contains(name, "/regions/") {
		region = pass.Zone(name)
	}
	return region, path.Base(name)
}

// AwaitTurn waits until the read that answers a question is within the quota. Most kinds are too rare to count.
func (p *Project) AwaitTurn(ctx context.Context, question pass.Question) error {
	switch question.(type) {
	case pass.AskBackendService:
		return p.reads.Wait(ctx, turns.LaneOf(ctx, "backend service"))
	case pass.AskHealth:
		return p.reads.Wait(ctx, turns.LaneOf(ctx, "health"))
	}
	return nil
}

// BackendService reads one, global or regional.
func (p *Project) BackendService(ctx context.Context, name string) (*computepb.BackendService, error) {
	region, id := split(name)
	if region == "" {
		return p.global.Get(ctx, &computepb.GetBackendServiceRequest{Project: p.id, BackendService: id}, noRetry)
	}
	return p.regional.Get(ctx, &computepb.GetRegionBackendServiceRequest{Project: p.id, Region: region, BackendService: id}, noRetry)
}

// BackendServices lists all of the project's.
func (p *Project) BackendServices(ctx context.Context) ([]*computepb.BackendService, error) {
	var all []*computepb.BackendService
	for scope, err := range p.global.AggregatedList(google.Paged(ctx), &computepb.AggregatedListBackendServicesRequest{Project: p.id}, noRetry).All() {
		if err != nil {
			return nil, err
		}
		all = append(all, scope.Value.GetBackendServices()...)
	}
	return all, nil
}

// Health reads the endpoints of one NEG on a backend service.
func (p *Project) Health(ctx context.Context, backendService, group string) ([]*computepb.HealthStatus, error) {
	reference := &computepb.ResourceGroupReference{Group: new(pass.ComputeLinkPrefix + group)}
	var health *computepb.BackendServiceGroupHealth
	var err error
	if region, id := split(backendService); region == "" {
		health, err = p.global.GetHealth(ctx, &computepb.GetHealthBackendServiceRequest{Project: p.id, BackendService: id, ResourceGroupReferenceResource: reference})
	} else {
		health, err = p.regional.GetHealth(ctx, &computepb.GetHealthRegionBackendServiceRequest{Project: p.id, Region: region, BackendService: id, ResourceGroupReferenceResource: reference})
	}
	return health.GetHealthStatus(), err
}

// NEGs lists the project's zonal NEGs, by pass.Path. Unless whole, a zone that is down is left out.
func (p *Project) NEGs(ctx context.Context, whole bool) (map[string]pass.NEG, error) {
	if !whole {
		ctx = google.AcceptPartialLists(ctx)
	}
	all := map[string]pass.NEG{}
	for scope, err := range p.negs.AggregatedList(google.Paged(ctx), &computepb.AggregatedListNetworkEndpointGroupsRequest{Project: p.id}, noRetry).All() {
		if err != nil {
			return nil, err
		}
		for _, neg := range scope.Value.GetNetworkEndpointGroups() {
			var description struct {
				ClusterUID string `json:"cluster-uid"`
				Namespace  string `json:"namespace"`
				Service    string `json:"service-name"`
			}
			// A description that is not JSON belongs to a NEG that GKE did not make.
			_ = json.Unmarshal([]byte(neg.GetDescription()), &description)
			all[path.Join("projects", p.id, scope.Key, "networkEndpointGroups", neg.GetName())] = pass.NEG{
				KubeUID: description.ClusterUID,
				Service: path.Join(description.Namespace, description.Service),
			}
		}
	}
	return all, nil
}

// SetBackends replaces a backend service's list, and waits until Compute has.
func (p *Project) SetBackends(ctx context.Context, action pass.SetBackends) error {
	patch := &computepb.BackendService{Fingerprint: &action.Fingerprint, Backends: action.Backends}
	patchCtx := ctx
	if len(action.Backends) == 0 {
		patchCtx = google.Amend(ctx, withEmptyList(action.Fingerprint))
	}
	var operation *compute.Operation
	var err error
	if region, id := split(action.BackendService); region == "" {
		operation, err = p.global.Patch(patchCtx, &computepb.PatchBackendServiceRequest{Project: p.id, BackendService: id, BackendServiceResource: patch})
	} else {
		operation, err = p.regional.Patch(patchCtx, &computepb.PatchRegionBackendServiceRequest{Project: p.id, Region: region, BackendService: id, BackendServiceResource: patch})
	}
	return google.Await(ctx, operation, err)
}

// withEmptyList writes the body by hand: the client leaves an empty list out, which in a patch means no change.
func withEmptyList(fingerprint string) func(*http.Request) {
	body, _ := json.Marshal(map[string]any{"fingerprint": fingerprint, "backends": []any{}})
	return func(request *http.Request) {
		request.Body = io.NopCloser(bytes.NewReader(body))
		request.GetBody = nil
		request.ContentLength = int64(len(body))
	}
}

// DeleteNEG deletes a zonal NEG, if it still exists.
func (p *Project) DeleteNEG(ctx context.Context, group string) error {
	operation, err := p.negs.Delete(ctx, &computepb.DeleteNetworkEndpointGroupRequest{Project: p.id, Zone: pass.Zone(group), NetworkEndpointGroup: path.Base(group)})
	if google.IsNotFound(err) {
		return nil
	}
	return google.Await(ctx, operation, err)
}
