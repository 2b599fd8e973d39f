package routing

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	corev1 "k8s.io/api/core/v1"

	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/workload"
)

const (
	// AutonegAnnotation names a Service's backend services.
	AutonegAnnotation = "controller.autoneg.dev/neg"
	// mostRoutes bounds the calls to Compute that one Service can cause.
	mostRoutes = 100
)

// statement is one entry of autoneg's annotation.
type statement struct {
	Name        string  `json:"name"`
	Region      string  `json:"region"`
	Rate        number  `json:"max_rate_per_endpoint"`
	Connections number  `json:"max_connections_per_endpoint"`
	Initial     *number `json:"initial_capacity"`
	Scaler      *number `json:"capacity_scaler"`
	Metrics     []struct {
		Name           string `json:"name"`
		DryRun         bool   `json:"dry_run"`
		MaxUtilization number `json:"max_utilization"`
	} `json:"custom_metrics"`
}

// number may be written in quotes, as templating tools often do. An empty string is zero.
type number float32

func (n *number) UnmarshalJSON(data []byte) error {
	value, err := strconv.ParseFloat(cmp.Or(strings.Trim(string(data), `"`), "0"), 32)
	if err != nil || !(value >= 0 && value <= 1<<30) {
		return fmt.Errorf("%.80s is not a number from 0 to 2^30", data)
	}
	*n = number(value)
	return nil
}

// computeName is the form of Compute's names. Annotations are written by a cluster's tenants, and
// their text goes into URLs.
var computeName = regexp.MustCompile(`^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$`)

func parseRoutes(project string, service *corev1.Service) []*Route {
	text, stated := service.Annotations[AutonegAnnotation]
	// autoneg takes a deleted Service's backends off, while its finalizer keeps the Service listed.
	if !stated || service.DeletionTimestamp != nil {
		return nil
	}
	found, err := readRoutes(project, service, text)
	if err != nil {
		return []*Route{{Service: workload.Name(service), Fault: fmt.Sprintf("Service %s: %v", workload.Name(service), err)}}
	}
	return found
}

// negStatus is GKE's account of a Service's NEGs.
type negStatus struct {
	NEGs  map[string]string `json:"network_endpoint_groups"`
	Zones []string          `json:"zones"`
}

func readNEGStatus(service *corev1.Service) (status negStatus, err error) {
	if err := json.Unmarshal([]byte(cmp.Or(service.Annotations[pass.NEGStatusAnnotation], "{}")), &status); err != nil {
		return status, err
	}
	for _, name := range slices.Concat(status.Zones, slices.Sorted(maps.Values(status.NEGs))) {
		if !computeName.MatchString(name) {
			return status, fmt.Errorf("%.80q is no name", name)
		}
	}
	return status, nil
}

func readRoutes(project string, service *corev1.Service, text string) ([]*Route, error) {
	var config struct {
		BackendServices map[string][]statement `json:"backend_services"`
	}
	if err := json.Unmarshal([]byte(text), &config); err != nil {
		return nil, fmt.Errorf("correct the annotation %s: %w", AutonegAnnotation, err)
	}
	status, err := readNEGStatus(service)
	if err != nil {
		return nil, fmt.Errorf("remove the annotation %s, for GKE to write it again: %w", pass.NEGStatusAnnotation, err)
	}

	// As in autoneg, a port that the Service lacks is passed over, and of two entries for one backend
	// service the last counts.
	found := map[record.Backend]*Route{}
	for _, port := range service.Spec.Ports {
		number := strconv.Itoa(int(port.Port))
		for _, entry := range config.BackendServices[number] {
			route := &Route{Project: project, Service: workload.Name(service), Port: port.Port, TargetPort: port.TargetPort}
			route.NEG = status.NEGs[number]
			if route.NEG != "" {
				route.Zones = status.Zones
			}
			if err := entry.fill(route, defaultName(service.Name, number)); err != nil {
				return nil, fmt.Errorf("correct the annotation %s: %w", AutonegAnnotation, err)
			}
			found[route.Key()] = route
			if len(found) > mostRoutes {
				return nil, fmt.Errorf("the annotation %s has more than %d entries; split the Service", AutonegAnnotation, mostRoutes)
			}
		}
	}
	if len(found) == 0 && slices.ContainsFunc(slices.Collect(maps.Values(config.BackendServices)), func(entries []statement) bool { return len(entries) > 0 }) {
		return nil, fmt.Errorf("the annotation %s names no port that the Service has; its keys are the Service's port numbers", AutonegAnnotation)
	}
	return slices.SortedFunc(maps.Values(found), compareRoutes), nil
}

func (s statement) fill(route *Route, byDefault string) error {
	name := cmp.Or(s.Name, byDefault)
	scope := "global"
	if s.Region != "" {
		scope = "regions/" + s.Region
	}
	if !computeName.MatchString(name) || s.Region != "" && !computeName.MatchString(s.Region) {
		return fmt.Errorf("%.80q in %.80q is not the name of a backend service", name, scope)
	}
	route.BackendService = path.Join("projects", route.Project, scope, "backendServices", name)

	percent := *cmp.Or(s.Scaler, s.Initial, new(number(100)))
	if percent > 100 || percent > 0 && percent < 10 {
		return fmt.Errorf("capacity %v is a percentage that Compute refuses; give 0, or from 10 to 100", percent)
	}
	route.Template = &computepb.Backend{CapacityScaler: new(float32(percent) / 100)}
	switch {
	case len(s.Metrics) > 0:
		route.Template.BalancingMode = new("CUSTOM_METRICS")
		for _, metric := range s.Metrics {
			if metric.MaxUtilization > 1 {
				return fmt.Errorf("max_utilization %v is not from 0 to 1", metric.MaxUtilization)
			}
			route.Template.CustomMetrics = append(route.Template.CustomMetrics, &computepb.BackendCustomMetric{
				Name: new(metric.Name), DryRun: new(metric.DryRun), MaxUtilization: new(float32(metric.MaxUtilization)),
			})
		}
	case s.Rate > 0:
		route.Template.BalancingMode = new("RATE")
		route.Template.MaxRatePerEndpoint = new(float32(s.Rate))
	case s.Connections > 0:
		route.Template.BalancingMode = new("CONNECTION")
		route.Template.MaxConnectionsPerEndpoint = new(int32(s.Connections))
	}
	// With no mode, autoneg's flags decide; see newBackend.
	return nil
}

// defaultName is autoneg's "{name}-{port}". When that is too long, each part gives up its share of
// the excess and one character more, and what that frees goes back to the parts in order.
func defaultName(service, port string) string {
	const room = 63 - len("-")
	whole := len(service) + len(port)
	if whole <= room {
		return service + "-" + port
	}
	keep := func(part string) int { return len(part) - len(part)*(whole-room)/whole - 1 }
	ofService := keep(service)
	ofPort := keep(port)
	freed := room - ofService - ofPort
	return service[:ofService+min(freed, 1)] + "-" + port[:ofPort+max(freed-1, 0)]
}

// NEGPorts returns a route, with no backend service, for each Service port that has NEGs. The key is their name.
func NEGPorts(project string, services []*corev1.Service) map[string]Route {
	ports := map[string]Route{}
	for _, service := range services {
		status, err := readNEGStatus(service)
		if err != nil || service.DeletionTimestamp != nil {
			continue
		}
		for _, port := range service.Spec.Ports {
			if neg := status.NEGs[strconv.Itoa(int(port.Port))]; neg != "" {
				ports[neg] = Route{Project: project, Service: workload.Name(service), Port: port.Port, TargetPort: port.TargetPort, NEG: neg, Foreign: true}
			}
		}
	}
	return ports
}
