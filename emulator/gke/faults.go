package gke

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	pb "cloud.google.com/go/container/apiv1/containerpb"
)

// ConflictWording picks among the ways in which GKE says that a cluster is busy.
type ConflictWording string

// The wordings. The first is the default.
const (
	ConflictIncompatible ConflictWording = "incompatible"
	ConflictPleaseWait   ConflictWording = "pleaseWait"
	ConflictTooMany      ConflictWording = "tooMany"
	ConflictCannotUpdate ConflictWording = "cannotUpdate"
)

// Faults last until they are cleared.
type Faults struct {
	// Stockouts are zones where a group gets only half the instances it wants.
	Stockouts []string `json:"stockouts,omitempty"`
	// CPUQuota is each project's limit, by region.
	CPUQuota map[string]int `json:"cpuQuota,omitempty"`
	// MissingZones are locations that lists leave out, and report as missing or unreachable.
	MissingZones []string `json:"missingZones,omitempty"`
	// ExpireOperations forgets each operation as it ends.
	ExpireOperations bool            `json:"expireOperations,omitempty"`
	ConflictWording  ConflictWording `json:"conflictWording,omitempty"`
	// ExclusiveOperations allows a cluster one operation at a time, even on different pools.
	ExclusiveOperations bool `json:"exclusiveOperations,omitempty"`
	// RequireAutoUpgrade refuses a pool without auto-upgrade or auto-repair in a release channel.
	RequireAutoUpgrade bool `json:"requireAutoUpgrade,omitempty"`
	// WithdrawnVersions are no longer offered.
	WithdrawnVersions []string `json:"withdrawnVersions,omitempty"`
	// LateDNSConfig leaves dnsConfig out of new Autopilot clusters, for Events.AddFields to add.
	LateDNSConfig bool `json:"lateDnsConfig,omitempty"`
	// RespellSeed, unless zero, makes answers differ from what was written, in ways that the seed picks.
	RespellSeed uint64 `json:"respellSeed,omitempty"`
	// IgnoreWrites are fields that silently keep their value, such as "cluster.verticalPodAutoscaling"
	// or "nodePool.config.tags".
	IgnoreWrites []string `json:"ignoreWrites,omitempty"`
}

// Validate names the first value that makes no sense.
func (f *Faults) Validate() error {
	for _, zone := range f.Stockouts {
		if !locationPattern.MatchString(zone) || !isZone(zone) {
			return fmt.Errorf("stockouts: %q is not a zone, such as us-central1-a", zone)
		}
	}
	for region, limit := range f.CPUQuota {
		if !locationPattern.MatchString(region) || isZone(region) || limit < 0 {
			return fmt.Errorf("cpuQuota: %q: %d must be a region, such as us-central1, and a limit of 0 or more", region, limit)
		}
	}
	for _, location := range f.MissingZones {
		if !locationPattern.MatchString(location) {
			return fmt.Errorf("missingZones: %q is not a zone or a region", location)
		}
	}
	wordings := []ConflictWording{ConflictIncompatible, ConflictPleaseWait, ConflictTooMany, ConflictCannotUpdate}
	if f.ConflictWording != "" && !slices.Contains(wordings, f.ConflictWording) {
		return fmt.Errorf("conflictWording: %q is not one of %q", f.ConflictWording, wordings)
	}
	for _, path := range f.IgnoreWrites {
		if ignoredField(&pb.Cluster{}, path) == nil && ignoredField(&pb.NodePool{}, path) == nil {
			return fmt.Errorf("ignoreWrites: %q is not a field path such as cluster.legacyAbac or nodePool.config.tags", path)
		}
	}
	return nil
}

// AddFaults adds valid faults to those in force.
func (a *API) AddFaults(more Faults) {
	a.mu.Lock()
	old := a.faults.Load()
	quota := map[string]int{}
	maps.Copy(quota, old.CPUQuota)
	maps.Copy(quota, more.CPUQuota)
	a.faults.Store(&Faults{
		Stockouts:           union(slices.Clone(old.Stockouts), more.Stockouts),
		CPUQuota:            quota,
		MissingZones:        union(slices.Clone(old.MissingZones), more.MissingZones),
		ExpireOperations:    old.ExpireOperations || more.ExpireOperations,
		ConflictWording:     cmp.Or(more.ConflictWording, old.ConflictWording),
		ExclusiveOperations: old.ExclusiveOperations || more.ExclusiveOperations,
		RequireAutoUpgrade:  old.RequireAutoUpgrade || more.RequireAutoUpgrade,
		WithdrawnVersions:   union(slices.Clone(old.WithdrawnVersions), more.WithdrawnVersions),
		LateDNSConfig:       old.LateDNSConfig || more.LateDNSConfig,
		RespellSeed:         cmp.Or(more.RespellSeed, old.RespellSeed),
		IgnoreWrites:        union(slices.Clone(old.IgnoreWrites), more.IgnoreWrites),
	})
	a.mu.Unlock()
	a.eachCluster((*cluster).changed)
}

// ClearFaults ends every fault. Pools that a stockout left short fill up.
func (a *API) ClearFaults() {
	hadStockouts := len(a.faults.Swap(&Faults{}).Stockouts) > 0
	a.eachCluster(func(c *cluster) {
		c.changed()
		for _, np := range c.pools {
			if hadStockouts && np.resizable() {
				np.startInstances()
			}
		}
	})
}

func (a *API) eachCluster(visit func(*cluster)) {
	a.eachProject(func(p *project) {
		for _, c := range p.clusters {
			visit(c)
		}
	})
}
