package faults

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/windlass/windlass/emulator/rest"
)

var (
	usualMessages = map[int]string{
		http.StatusForbidden:           "The caller does not have permission",
		http.StatusTooManyRequests:     "Quota exceeded for quota metric 'Requests' and limit 'Requests per minute'.",
		http.StatusInternalServerError: "Internal error encountered.",
		http.StatusServiceUnavailable:  "The service is currently unavailable.",
	}
	kubernetesReasons = map[int]string{http.StatusInternalServerError: "InternalError", http.StatusGatewayTimeout: "Timeout", http.StatusGone: "Expired"}
	computeVerbs      = map[string]string{"POST": "insert", "PUT": "update"}
	kubernetesVerbs   = map[string]string{"POST": "create", "PUT": "update"}
)

// refuse answers with a rule's error, in the form of the service called.
func refuse(w http.ResponseWriter, call Call, rule Rule) {
	code := cmp.Or(rule.Status, http.StatusServiceUnavailable)
	message := cmp.Or(rule.Message, usualMessages[code], http.StatusText(code))
	if call.Service == Kubernetes {
		rest.WriteJSON(w, code, map[string]any{
			"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": message,
			"reason": cmp.Or(kubernetesReasons[code], strings.ReplaceAll(http.StatusText(code), " ", "")),
		})
		return
	}
	err := rest.Errorf(code, "%s", message)
	if call.Service == Compute {
		err.Status = ""
	}
	rest.WriteError(w, err)
}

// ComputeCall names a call to Compute as its reference does, such as backendServices.getHealth.
func ComputeCall(r *rest.Request) Call {
	segments := strings.Split(r.Shape, "/")
	at := len(segments) - 1
	collection := segments[at]
	verb := cmp.Or(computeVerbs[r.HTTP.Method], strings.ToLower(r.HTTP.Method))
	switch {
	case collection == "*":
		collection = segments[at-1]
	case segments[at-1] == "aggregated":
		verb = "aggregatedList"
	case segments[at-1] == "*" && segments[at-2] != "zones" && segments[at-2] != "regions" && segments[at-2] != "projects":
		verb = collection
		collection = segments[at-2]
	case verb == "get":
		verb = "list"
	}
	reads := strings.HasPrefix(verb, "get") || strings.HasPrefix(verb, "list") || verb == "aggregatedList" || verb == "wait"
	return Call{Service: Compute, Method: collection + "." + verb, Resource: r.Resource, Write: !reads}
}

// KubernetesCall names a call to a cluster by resource and verb, such as pods/eviction.create.
func KubernetesCall(cluster string, r *http.Request) Call {
	call := Call{Service: Kubernetes, Method: "discovery.get", Resource: cluster + r.URL.Path, Write: r.Method != http.MethodGet}
	segments := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	prefix := 2 // api/v1
	if segments[0] == "apis" {
		prefix = 3
	}
	if len(segments) <= prefix {
		return call
	}
	segments = segments[prefix:]
	if len(segments) > 2 && segments[0] == "namespaces" {
		segments = segments[2:]
	}
	resource := segments[0]
	verb := cmp.Or(kubernetesVerbs[r.Method], strings.ToLower(r.Method))
	switch watch := r.URL.Query().Get("watch"); {
	case len(segments) > 2:
		resource += "/" + segments[2]
	case watch == "true" || watch == "1":
		verb = "watch"
	case len(segments) == 1 && verb == "get":
		verb = "list"
	}
	call.Method = resource + "." + verb
	return call
}
