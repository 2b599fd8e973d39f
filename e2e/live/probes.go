package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
)

// probe tries one belief about GKE that no document or recording settles. docs/unverified.md lists each by its name.
type probe struct {
	name string
	// One of these is the inside of the JSON to send: a new pool, a new cluster, or an update of the run's
	// cluster. PODS stands for that cluster's pod range.
	pool, cluster, update string
	refused               bool
	// shows, if set, is what is believed of a pool that was accepted.
	shows func(*containerpb.NodePool) bool
}

const (
	autoscaled = `"autoscaling": {"enabled": true, "maxNodeCount": 1}, `
	unreserved = `"machineType": "n1-standard-1", "reservationAffinity": {"consumeReservationType": "NO_RESERVATION"}`
	queued     = `"queuedProvisioning": {"enabled": true}, `
)

var probes = []probe{
	{name: "echoed-defaults", pool: `"config": {"serviceAccount": "default", "windowsNodeConfig": {}, "metadata": {"disable-legacy-endpoints": "true"},
		"kubeletConfig": {"maxParallelImagePulls": 2, "insecureKubeletReadonlyPortEnabled": false}},
		"networkConfig": {"networkTierConfig": {"networkTier": "NETWORK_TIER_DEFAULT"}}`},
	{name: "node-metadata", pool: `"config": {"workloadMetadataConfig": {"mode": "GCE_METADATA"}}`},
	{name: "node-image", refused: true, pool: `"config": {"imageType": "UBUNTU_CONTAINERD", "nodeImageConfig": {"imageProject": "ubuntu-os-gke-cloud"}}`},
	{name: "image-case", pool: `"config": {"imageType": "cos_containerd"}`,
		shows: func(pool *containerpb.NodePool) bool { return pool.GetConfig().GetImageType() == "COS_CONTAINERD" }},
	{name: "half-shielded", pool: `"config": {"shieldedInstanceConfig": {"enableSecureBoot": true}}`,
		shows: func(pool *containerpb.NodePool) bool {
			return !pool.GetConfig().GetShieldedInstanceConfig().GetEnableIntegrityMonitoring()
		}},
	{name: "half-managed", pool: `"management": {"autoUpgrade": true}`,
		shows: func(pool *containerpb.NodePool) bool { return !pool.GetManagement().GetAutoRepair() }},
	{name: "no-auto-upgrade", pool: `"management": {"autoRepair": true}`},
	{name: "no-surge", refused: true, pool: `"upgradeSettings": {"strategy": "SURGE"}`},
	{name: "kubernetes-label", refused: true, pool: `"config": {"labels": {"node-role.kubernetes.io/web": "true"}}`},
	{name: "a-pool-name-of-exactly-forty-characters1", refused: true, pool: `"config": {}`},
	{name: "flex-start", pool: autoscaled + `"management": {"autoUpgrade": true}, "config": {"flexStart": true, ` + unreserved + `}`},
	{name: "flex-start-repair", refused: true, pool: autoscaled + `"management": {"autoUpgrade": true, "autoRepair": true}, "config": {"flexStart": true, ` + unreserved + `}`},
	{name: "queued", pool: queued + autoscaled + `"config": {` + unreserved + `}`},
	{name: "queued-unscaled", refused: true, pool: queued + `"config": {` + unreserved + `}`},
	{name: "queued-reserved", refused: true, pool: queued + autoscaled + `"config": {"machineType": "n1-standard-1"}`},
	{name: "two-updates", refused: true, update: `"desiredVerticalPodAutoscaling": {}, "desiredCostManagementConfig": {}`},
	{name: "soak-alone", refused: true, update: `"desiredRollbackSafeUpgrade": {"controlPlaneSoakDuration": "86400s"}`},
	{name: "private-twice", refused: true, cluster: `"networkConfig": {"defaultEnablePrivateNodes": true}, "privateClusterConfig": {"masterIpv4CidrBlock": "172.16.254.0/28"}`},
	{name: "same-pod-range", refused: true, cluster: `"ipAllocationPolicy": {"useIpAliases": true, "clusterIpv4CidrBlock": "PODS"}`},
}

// probeAll reports each belief. One that is wrong is a finding of the run, and not its failure.
func (s *suite) probeAll(ctx context.Context) error {
	cluster, err := s.only(ctx)
	if err != nil {
		return err
	}
	for _, p := range probes {
		outcome, holds, err := s.try(ctx, p, cluster)
		if err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
		if holds {
			s.note("       as believed  %s", p.name)
		} else {
			s.note("       OTHERWISE    %s: %s", p.name, outcome)
		}
	}
	return nil
}

// try sends a probe, and deletes whatever that made.
func (s *suite) try(ctx context.Context, p probe, cluster *containerpb.Cluster) (outcome string, holds bool, err error) {
	var fields object
	text := strings.ReplaceAll(p.pool+p.cluster+p.update, "PODS", cluster.GetClusterIpv4Cidr())
	if err := json.Unmarshal([]byte("{"+text+"}"), &fields); err != nil {
		return "", false, err
	}
	var answer error
	made := ""
	switch {
	case p.pool != "":
		fields["name"] = p.name
		made = s.gkeName(cluster) + "/nodePools/" + p.name
		answer = s.changeGKE(ctx, http.MethodPost, s.gkeName(cluster)+"/nodePools", object{"nodePool": fields})
	case p.cluster != "":
		fields["name"] = s.name + "-" + p.name
		fields["network"] = s.network
		fields["resourceLabels"] = object{runLabel: s.name}
		fields["nodePools"] = []object{{"name": "none"}}
		made = s.declared() + "-" + p.name
		answer = s.changeGKE(ctx, http.MethodPost, s.location()+"/clusters", object{"cluster": fields})
	default:
		answer = s.changeGKE(ctx, http.MethodPut, s.gkeName(cluster), object{"update": fields})
	}
	switch {
	case answer != nil && !hasStatus(answer, http.StatusBadRequest):
		outcome = "no verdict: " + answer.Error()
	case answer != nil:
		outcome = "refused: " + answer.Error()
		holds = p.refused
	case p.shows != nil:
		pool := &containerpb.NodePool{}
		err = s.cloud.gke.call(ctx, http.MethodGet, made, nil, pool)
		outcome = "accepted, with another result"
		holds = p.shows(pool)
	default:
		outcome = "accepted"
		holds = !p.refused
	}
	// An operation that failed may leave its resource behind.
	if made != "" && s.cloud.gke.call(ctx, http.MethodGet, made, nil, nil) == nil {
		err = errors.Join(err, s.remove(ctx, s.cloud.gke, s.location(), made))
	}
	return outcome, holds, errors.Join(err, ctx.Err())
}
