package faults

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/windlass/windlass/emulator/rest"
)

func TestCallNames(t *testing.T) {
	const project = "/compute/v1/projects/p/"
	for request, want := range map[string]string{
		"GET " + project + "global/backendServices":                    "backendServices.list",
		"POST " + project + "regions/r/backendServices":                "backendServices.insert write",
		"PATCH " + project + "global/backendServices/web":              "backendServices.patch write",
		"POST " + project + "regions/r/backendServices/web/getHealth":  "backendServices.getHealth",
		"GET " + project + "aggregated/networkEndpointGroups":          "networkEndpointGroups.aggregatedList",
		"POST " + project + "global/operations/o/wait":                 "operations.wait",
		"GET /api/v1/pods?watch=true":                                  "pods.watch",
		"GET /api/v1/namespaces/shop":                                  "namespaces.get",
		"POST /api/v1/namespaces/shop/pods/web-1/eviction":             "pods/eviction.create write",
		"PATCH /apis/apps/v1/namespaces/shop/deployments/web":          "deployments.patch write",
		"GET /apis/policy/v1/namespaces/shop/poddisruptionbudgets?x=y": "poddisruptionbudgets.list",
		"GET /version": "discovery.get",
	} {
		method, target, _ := strings.Cut(request, " ")
		r := httptest.NewRequest(method, target, nil)
		call := KubernetesCall("cluster", r)
		if parsed := new(rest.Projects).Parse(r); parsed != nil {
			call = ComputeCall(parsed)
		}
		if name, write := strings.CutSuffix(want, " write"); call.Method != name || call.Write != write {
			t.Errorf("%s: got %s (write: %t), want %s", request, call.Method, call.Write, want)
		}
	}
}
