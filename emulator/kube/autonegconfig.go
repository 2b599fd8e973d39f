package kube

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	corev1 "k8s.io/api/core/v1"

	"github.com/windlass/windlass/emulator/compute"
	"github.com/windlass/windlass/emulator/kube/apiserver"
)

const (
	autonegAnnotation       = "controller.autoneg.dev/neg"
	autonegStatusAnnotation = "controller.autoneg.dev/neg-status"
	autonegSyncAnnotation   = "controller.autoneg.dev/sync"
	autonegFinalizer        = "controller.autoneg.dev/neg"
)

// number is one that autoneg also takes as a string.
type number float64

func (n *number) UnmarshalJSON(data []byte) error {
	value, err := strconv.ParseFloat(cmp.Or(strings.Trim(string(data), `"`), "0"), 64)
	*n = number(value)
	return err
}

// backendConfig says how a port's NEGs go on one backend service.
type backendConfig struct {
	Name            string         `json:"name,omitempty"`
	Region          string         `json:"region,omitempty"`
	Rate            number         `json:"max_rate_per_endpoint,omitempty"`
	Connections     number         `json:"max_connections_per_endpoint,omitempty"`
	CustomMetrics   []customMetric `json:"custom_metrics,omitempty"`
	InitialCapacity *number        `json:"initial_capacity,omitempty"`
	CapacityScaler  *number        `json:"capacity_scaler,omitempty"`
}

type customMetric struct {
	DryRun         bool   `json:"dry_run,omitempty"`
	MaxUtilization number `json:"max_utilization,omitempty"`
	Name           string `json:"name,omitempty"`
}

type autonegRequest struct {
	BackendServices map[string][]backendConfig `json:"backend_services"` // by port
}

type capacitySync struct {
	CapacityScaler bool `json:"capacity_scaler"`
}

// autonegStatus is what autoneg intends for a Service, and writes on it once that is done.
type autonegStatus struct {
	BackendServices map[string]map[string]backendConfig `json:"backend_services"` // by port and name
	negStatus
	Sync *capacitySync `json:"sync,omitempty"`
}

func readAnnotation(s *corev1.Service, name string, into any) error {
	if err := json.Unmarshal([]byte(cmp.Or(s.Annotations[name], "null")), into); err != nil {
		return fmt.Errorf("failed to decode annotation %s: %w", name, err)
	}
	return nil
}

// readConfig returns the backend services that a Service's annotations name.
func readConfig(s *corev1.Service) (intent autonegStatus, err error) {
	var request autonegRequest
	if err := cmp.Or(readAnnotation(s, autonegAnnotation, &request), readAnnotation(s, autonegSyncAnnotation, &intent.Sync)); err != nil {
		return intent, err
	}
	intent.BackendServices = map[string]map[string]backendConfig{}
	for port, configs := range request.BackendServices {
		intent.BackendServices[port] = map[string]backendConfig{}
		for _, config := range configs {
			config.Name = cmp.Or(config.Name, s.Name+"-"+port)
			if err := config.validate(); err != nil {
				return intent, err
			}
			intent.BackendServices[port][config.Name] = config
		}
	}
	return intent, nil
}

func (config backendConfig) validate() error {
	for _, percent := range []*number{config.InitialCapacity, config.CapacityScaler} {
		if percent != nil && (*percent < 0 || *percent > 100 || *percent != number(int(*percent))) {
			return fmt.Errorf("the capacity of backend %q must be a whole number between 0 and 100", config.Name)
		}
	}
	// autoneg allows a third metric only if all are dry runs.
	most := 3
	if slices.ContainsFunc(config.CustomMetrics, func(metric customMetric) bool { return !metric.DryRun }) {
		most = 2
	}
	if len(config.CustomMetrics) > most {
		return fmt.Errorf("backend %q has more than %d custom metrics", config.Name, most)
	}
	return nil
}

func (c *Cluster) autonegIntent(s *corev1.Service) (autonegStatus, error) {
	config, err := readConfig(s)
	if err != nil {
		return config, err
	}
	return c.withGroups(s, config)
}

// withGroups adds a Service's NEGs to a configuration, those of zones with no nodes included.
func (c *Cluster) withGroups(s *corev1.Service, intent autonegStatus) (autonegStatus, error) {
	if err := readAnnotation(s, negStatusAnnotation, &intent.negStatus); err != nil {
		return intent, err
	}
	zones := map[string]bool{}
	for _, name := range intent.Groups {
		if record := apiserver.Get[*apiserver.ServiceNetworkEndpointGroup](c.store, key{Namespace: s.Namespace, Name: name}); record != nil {
			for _, group := range record.Status.NetworkEndpointGroups {
				_, rest, _ := strings.Cut(group.SelfLink, "/zones/")
				zone, _, _ := strings.Cut(rest, "/")
				zones[zone] = true
			}
		}
	}
	intent.Zones = slices.Sorted(maps.Keys(zones))
	return intent, nil
}

// backends returns what belongs on each backend service, by its path.
func (s autonegStatus) backends(project string) map[string][]*computepb.Backend {
	result := map[string][]*computepb.Backend{}
	for _, port := range slices.Sorted(maps.Keys(s.Groups)) {
		for _, config := range s.BackendServices[port] {
			path := compute.BackendServicePath(project, config.Region, config.Name)
			for _, zone := range s.Zones {
				result[path] = append(result[path], config.backend(compute.GroupPath(project, zone, s.Groups[port])))
			}
		}
	}
	return result
}

func (config backendConfig) backend(group string) *computepb.Backend {
	percent := *cmp.Or(config.CapacityScaler, config.InitialCapacity, new(number(100)))
	backend := &computepb.Backend{Group: new(compute.Link(group)), CapacityScaler: new(float32(percent / 100))}
	switch {
	case len(config.CustomMetrics) > 0:
		backend.BalancingMode = new("CUSTOM_METRICS")
		for _, metric := range config.CustomMetrics {
			backend.CustomMetrics = append(backend.CustomMetrics,
				&computepb.BackendCustomMetric{Name: &metric.Name, DryRun: &metric.DryRun, MaxUtilization: new(float32(metric.MaxUtilization))})
		}
	case config.Rate > 0:
		backend.BalancingMode = new("RATE")
		backend.MaxRatePerEndpoint = new(float32(config.Rate))
	default:
		backend.BalancingMode = new("CONNECTION")
		backend.MaxConnectionsPerEndpoint = new(int32(config.Connections))
	}
	return backend
}
