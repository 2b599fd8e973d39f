package gke

import (
	"cmp"
	"encoding/base64"
	"errors"
	"hash/fnv"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/windlass/windlass/emulator/compute"
	"github.com/windlass/windlass/emulator/rest"
)

const (
	largestPage = 500
	// ampleCPUs is the quota shown where no fault sets one. It is not enforced.
	ampleCPUs = 10_000_000
)

type object = map[string]any

// ComputeRoutes returns the methods of Compute that are about machines and networks.
func (a *API) ComputeRoutes() rest.Routes {
	const (
		global  = "compute/v1/projects/*/global"
		region  = "compute/v1/projects/*/regions/*"
		zone    = "compute/v1/projects/*/zones/*"
		manager = zone + "/instanceGroupManagers/*"
	)
	routes := rest.Routes{}
	add := func(shape, name string, write bool, handle handler) {
		routes[shape] = rest.Route{Name: name, Write: write, Handle: a.inProject(func(p *project, r *rest.Request) (any, error) {
			answer, err := handle(p, r)
			if refusal, ok := errors.AsType[*compute.Error](err); ok {
				err = &rest.Error{Code: refusal.Code, Reason: refusal.Reason, Message: refusal.Message}
			}
			return answer, err
		})}
	}
	add("GET "+region, "regions.get", false, getRegion)
	add("GET "+zone+"/machineTypes/*", "machineTypes.get", false, getMachineType)
	add("GET compute/v1/projects/*/aggregated/instanceGroupManagers", "instanceGroupManagers.aggregatedList", false, listAllGroups)
	add("GET "+zone+"/instanceGroupManagers", "instanceGroupManagers.list", false, listGroups)
	add("GET "+manager, "instanceGroupManagers.get", false, onGroup(func(g *group, _ *rest.Request) (any, error) { return g.view(), nil }))
	add("POST "+manager+"/listManagedInstances", "instanceGroupManagers.listManagedInstances", false, onGroup(listInstances))
	add("POST "+manager+"/deleteInstances", "instanceGroupManagers.deleteInstances", true, onGroup(once(deleteInstances)))
	add("POST "+manager+"/resize", "instanceGroupManagers.resize", true, onGroup(once(resizeGroup)))
	add("GET "+global+"/networks/*", "networks.get", false, onNetworks(getNetwork))
	add("POST "+global+"/networks", "networks.insert", true, onNetworks(insertNetwork))
	add("GET "+region+"/subnetworks/*", "subnetworks.get", false, onNetworks(getSubnet))
	add("POST "+region+"/subnetworks", "subnetworks.insert", true, onNetworks(insertSubnet))
	add("GET compute/v1/projects/*/aggregated/subnetworks", "subnetworks.aggregatedList", false, onNetworks(listSubnets))
	return routes
}

type groupHandler func(*group, *rest.Request) (any, error)

func onGroup(handle groupHandler) handler {
	return func(p *project, r *rest.Request) (any, error) {
		zone := r.ID("zones")
		name := r.ID("instanceGroupManagers")
		g := p.groups[zone+"/"+name]
		if g == nil {
			return nil, compute.NotFound(compute.Path(p.zoneLink(zone)) + "/instanceGroupManagers/" + name)
		}
		return handle(g, r)
	}
}

// once answers a repeated request ID with the operation that it first started.
func once(change groupHandler) groupHandler {
	return func(g *group, r *rest.Request) (any, error) {
		if op := g.project().api.options.Compute.RepeatedOperation(g.link(), r.Query.Get("requestId")); op != nil {
			return op, nil
		}
		if !g.pool.resizable() {
			return nil, &compute.Error{Code: http.StatusBadRequest, Reason: "resourceNotReady", Message: "The resource '" + compute.Path(g.link()) + "' is not ready"}
		}
		return change(g, r)
	}
}

func (p *project) zoneLink(zone string) string {
	return compute.Link("projects/" + p.id + "/zones/" + zone)
}

// groupView is an InstanceGroupManager. Whole fleets of them are listed, and this is much quicker
// to encode than the protobuf message.
type groupView struct {
	Kind              string `json:"kind"`
	ID                uint64 `json:"id,string"`
	CreationTimestamp string `json:"creationTimestamp"`
	Name              string `json:"name"`
	Zone              string `json:"zone"`
	BaseInstanceName  string `json:"baseInstanceName"`
	InstanceGroup     string `json:"instanceGroup"`
	InstanceTemplate  string `json:"instanceTemplate"`
	SelfLink          string `json:"selfLink"`
	TargetSize        int    `json:"targetSize"`
	CurrentActions    struct {
		None     int `json:"none"`
		Creating int `json:"creating"`
		Deleting int `json:"deleting"`
	} `json:"currentActions"`
	Status struct {
		IsStable bool `json:"isStable"`
	} `json:"status"`
}

func (g *group) view() groupView {
	p := g.project()
	id := fnv.New64a()
	_, _ = id.Write([]byte(g.base)) // hashes do not fail
	view := groupView{
		Kind: "compute#instanceGroupManager", ID: id.Sum64() >> 1, CreationTimestamp: g.created.Format("2006-01-02T15:04:05.000-07:00"),
		Name: g.name(), Zone: p.zoneLink(g.zone), BaseInstanceName: g.base, SelfLink: g.link(), TargetSize: g.target,
		InstanceGroup:    p.zoneLink(g.zone) + "/instanceGroups/" + g.name(),
		InstanceTemplate: compute.Link("projects/" + p.id + "/regions/" + regionOf(g.zone) + "/instanceTemplates/" + g.base),
	}
	actions := &view.CurrentActions
	for _, instance := range g.instances {
		if instance.deleting {
			actions.Deleting++
		} else {
			actions.None++
		}
	}
	actions.Creating = max(g.target-actions.None, 0)
	view.Status.IsStable = actions.None == g.target && actions.Deleting == 0
	return view
}

// page cuts one page from items that are sorted by key, and notes the next in the answer.
func page[T any](items []T, key func(T) string, r *rest.Request, answer object) ([]T, error) {
	size, err := strconv.Atoi(cmp.Or(r.Query.Get("maxResults"), "0"))
	if err != nil || size < 0 {
		return nil, compute.Invalid("Invalid value for field 'maxResults': '%s'. Must be from 0 to %d.", r.Query.Get("maxResults"), largestPage)
	}
	first, err := base64.RawURLEncoding.DecodeString(r.Query.Get("pageToken"))
	if err != nil {
		return nil, compute.Invalid("Invalid value for field 'pageToken': '%s'.", r.Query.Get("pageToken"))
	}
	items = from(items, key, string(first))
	size = min(cmp.Or(size, largestPage), largestPage)
	if len(items) > size {
		answer["nextPageToken"] = base64.RawURLEncoding.EncodeToString([]byte(key(items[size])))
		items = items[:size]
	}
	return items, nil
}

// from drops the sorted items whose key comes before first.
func from[T any](items []T, key func(T) string, first string) []T {
	start, _ := slices.BinarySearchFunc(items, first, func(item T, first string) int { return strings.Compare(key(item), first) })
	return items[start:]
}

func (p *project) listedGroups() []*group {
	if p.sortedGroups == nil {
		p.sortedGroups = sortedValues(p.groups)
	}
	return p.sortedGroups
}

func listGroups(p *project, r *rest.Request) (any, error) {
	// Keys are zone/name, and "0" is the character after the slash.
	groups := from(p.listedGroups(), (*group).key, r.ID("zones")+"/")
	groups = groups[:len(groups)-len(from(groups, (*group).key, r.ID("zones")+"0"))]
	answer := object{"kind": "compute#instanceGroupManagerList"}
	groups, err := page(groups, (*group).key, r, answer)
	var items []groupView
	for _, g := range groups {
		items = append(items, g.view())
	}
	if items != nil {
		answer["items"] = items
	}
	return answer, err
}

func listAllGroups(p *project, r *rest.Request) (any, error) {
	type scopedList struct {
		Groups  []groupView `json:"instanceGroupManagers,omitempty"`
		Warning object      `json:"warning,omitempty"`
	}
	items := map[string]scopedList{}
	answer := object{"kind": "compute#instanceGroupManagerAggregatedList", "items": items}
	var unreachable []string
	for _, zone := range p.faults().MissingZones {
		if !isZone(zone) {
			continue
		}
		message := "The scope 'zones/" + zone + "' could not be reached."
		if r.Query.Get("returnPartialSuccess") != "true" {
			return nil, &compute.Error{Code: http.StatusServiceUnavailable, Reason: "backendError", Message: message}
		}
		unreachable = append(unreachable, "zones/"+zone)
		items["zones/"+zone] = scopedList{Warning: object{"code": "UNREACHABLE", "message": message}}
		answer["unreachables"] = unreachable
	}
	groups, err := page(p.listedGroups(), (*group).key, r, answer)
	for _, g := range groups {
		if scope := "zones/" + g.zone; items[scope].Warning == nil {
			items[scope] = scopedList{Groups: append(items[scope].Groups, g.view())}
		}
	}
	return answer, err
}

func listInstances(g *group, r *rest.Request) (any, error) {
	answer := object{}
	names, err := page(g.names(), func(name string) string { return name }, r, answer)
	var instances []object
	for _, name := range names {
		status := "RUNNING"
		action := "NONE"
		if g.instances[name].deleting {
			status = "STOPPING"
			action = "DELETING"
		}
		instances = append(instances, object{
			"name": name, "instance": g.project().zoneLink(g.zone) + "/instances/" + name, "instanceStatus": status, "currentAction": action,
		})
	}
	if instances != nil {
		answer["managedInstances"] = instances
	}
	return answer, err
}

// act starts a Compute operation on the group. As in Compute, it is done once the work is
// scheduled, and the work follows. With a failure, the operation fails.
func (g *group) act(r *rest.Request, verb string, failure error, work func()) any {
	p := g.project()
	api := p.api.options.Compute
	op, finish := api.StartOperation(g.link(), "compute.instanceGroupManagers."+verb, r.Query.Get("requestId"))
	p.after(api.OperationTime(), func() {
		finish(failure)
		p.after(api.OperationTime(), work)
	})
	return op
}

// deleteInstances drains nothing: Compute knows nothing of pods.
func deleteInstances(g *group, r *rest.Request) (any, error) {
	var request struct {
		Instances                      []string
		SkipInstancesOnValidationError bool
	}
	if err := r.Decode(&request); err != nil {
		return nil, err
	}
	if len(request.Instances) == 0 {
		return nil, compute.Invalid("Required field 'resource.instances' not specified")
	}
	var names []string
	for i, link := range request.Instances {
		name := path.Base(link)
		instance := g.instances[name]
		problem := ""
		switch {
		case !strings.HasSuffix("/"+link, "/zones/"+g.zone+"/instances/"+name):
			return nil, compute.Invalid("Invalid value for field 'resource.instances[%d]': '%s'. The URL is malformed or names another zone.", i, link)
		case instance == nil:
			problem = "is not a member of"
		case instance.deleting:
			problem = "is already being deleted from"
		default:
			names = append(names, name)
		}
		if problem != "" && !request.SkipInstancesOnValidationError {
			failure := compute.Invalid("Invalid value for field 'resource.instances[%d]': '%s'. The instance %s '%s'.", i, link, problem, g.name())
			return g.act(r, "deleteInstances", failure, func() {}), nil
		}
	}
	return g.act(r, "deleteInstances", nil, g.doom(names, true)), nil
}

// doom marks instances for deletion, lowering the target if asked, and returns the step that deletes them.
func (g *group) doom(names []string, shrink bool) func() {
	for _, name := range names {
		if instance := g.instances[name]; !instance.deleting {
			if shrink && !instance.leaving {
				g.setTarget(max(g.target-1, 0))
			}
			instance.leaving = true
			instance.deleting = true
		}
	}
	return func() { g.stop(names) }
}

func resizeGroup(g *group, r *rest.Request) (any, error) {
	size, err := strconv.Atoi(r.Query.Get("size"))
	if err != nil || size < 0 || size > maxNodesPerZone {
		return nil, compute.Invalid("Invalid value for field 'size': '%s'. Must be from 0 to %d.", r.Query.Get("size"), maxNodesPerZone)
	}
	if g.pool.cluster.checkQuota(g.pool.cpus(size-g.target)) != nil {
		return nil, &compute.Error{Code: http.StatusForbidden, Reason: "quotaExceeded", Message: "Quota 'CPUS' exceeded in region " + regionOf(g.zone) + "."}
	}
	g.setTarget(size)
	staying := g.staying()
	stop := g.doom(staying[:max(len(staying)-size, 0)], false)
	return g.act(r, "resize", nil, func() {
		stop()
		g.grow()
	}), nil
}

func getMachineType(p *project, r *rest.Request) (any, error) {
	machine, known := findMachine(r.ID("machineTypes"))
	if zone := r.ID("zones"); !known || !locationPattern.MatchString(zone) || !isZone(zone) {
		return nil, compute.NotFound(r.Resource)
	}
	architecture := "X86_64"
	if machine.arch() == "arm64" {
		architecture = "ARM64"
	}
	answer := object{
		"kind": "compute#machineType", "name": machine.name, "zone": r.ID("zones"), "selfLink": p.zoneLink(r.ID("zones")) + "/machineTypes/" + machine.name,
		"guestCpus": machine.cpus, "memoryMb": machine.memoryMiB, "isSharedCpu": machine.sharedCore, "architecture": architecture,
	}
	if model, count := machine.builtInGPUs(); count > 0 {
		answer["accelerators"] = []object{{"guestAcceleratorType": model, "guestAcceleratorCount": count}}
	}
	return answer, nil
}

func getRegion(p *project, r *rest.Request) (any, error) {
	region := r.ID("regions")
	if !locationPattern.MatchString(region) || isZone(region) {
		return nil, compute.NotFound(r.Resource)
	}
	limit, limited := p.faults().CPUQuota[region]
	if !limited {
		limit = ampleCPUs
	}
	zones := zonesOf(region)
	for i, zone := range zones {
		zones[i] = p.zoneLink(zone)
	}
	return object{
		"kind": "compute#region", "name": region, "status": "UP", "selfLink": compute.Link(r.Resource), "zones": zones,
		"quotas": []object{{"metric": "CPUS", "limit": limit, "usage": p.cpus[region]}},
	}, nil
}
