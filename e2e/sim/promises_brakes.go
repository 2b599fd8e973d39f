package sim

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	corev1 "k8s.io/api/core/v1"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/emulator"
	"github.com/windlass/windlass/emulator/faults"
	"github.com/windlass/windlass/emulator/kube"
)

// brakePromise is the number of the promise that a pause holds, and that every call ends.
const brakePromise = 8

const (
	// brakingTime is how long after a pause was accepted a write may still arrive.
	brakingTime = time.Second
	// longestCall is above the deadline of any call.
	longestCall = 3*time.Minute + 10*time.Second
)

// brakesHold reports whether a pause from before a write has to have stopped it.
func (p *promises) brakesHold(call emulator.Call) bool {
	since := call.Time.Add(-brakingTime)
	// Nothing can stop a process that is frozen between its last look and the sending.
	frozen := slices.ContainsFunc(p.Replicas(), func(r *Replica) bool { return r.Name == call.Caller && r.stalledUntil.Load() > since.UnixNano() })
	return !frozen && !p.undoesRelease(call)
}

// checkBrakes judges a write by when it arrived, which is before any delay on the cloud's side.
func (p *promises) checkBrakes(call emulator.Call) {
	if !p.brakesHold(call) {
		return
	}
	since := call.Time.Add(-brakingTime)
	// Audit entries with no project are the fleet's. A pause for a restore leaves none.
	fleetPaused := query(p, pgx.RowTo[bool], `SELECT true FROM fleet WHERE paused AND pause_reason NOT LIKE '%restored from a backup%'
		AND (SELECT max(create_time) FROM audit WHERE project = '') < $1`, since)
	if len(fleetPaused) > 0 {
		p.broken(brakePromise, "%s on %s was sent over %s after the fleet was paused", call.Method, call.Resource, brakingTime)
	}
	senders := []string{p.declaredName(clusterIn(call.Resource))}
	if call.Service != faults.GKE && call.Service != faults.Kubernetes {
		// A write to Compute or IAM does not say which cluster it is for.
		senders = query(p, pgx.RowTo[string], `SELECT name FROM clusters`)
	}
	if len(senders) > 0 && !slices.ContainsFunc(senders, func(name string) bool { return !p.pausedBefore(name, since) }) {
		p.broken(brakePromise, "%s on %s was sent over %s after its cluster was paused", call.Method, call.Resource, brakingTime)
	}
}

// checkPoolBrakes judges a write to one of a pool's GKE pools, nodes or pods.
func (p *promises) checkPoolBrakes(pool *pb.NodePool, call emulator.Call) {
	if p.brakesHold(call) && p.pausedBefore(pool.GetName(), call.Time.Add(-brakingTime)) {
		p.broken(brakePromise, "%s on %s was sent over %s after its pool was paused", call.Method, call.Resource, brakingTime)
	}
}

// pausedBefore reports whether a cluster or pool has been paused since before some time.
func (p *promises) pausedBefore(name string, since time.Time) bool {
	return len(query(p, pgx.RowTo[bool], `SELECT true FROM (SELECT name, requests FROM clusters UNION ALL SELECT name, requests FROM pools) stored
		WHERE name = $1 AND requests->>'paused' = 'true'
		AND (SELECT max(create_time) FROM operations WHERE target = $1 AND verb = 'pause') < $2`, name, since)) > 0
}

// undoesRelease reports whether a call gives a released pod back, or takes it out of its Services
// and ends it. A pause must not leave such pods outside their Deployment.
func (p *promises) undoesRelease(call emulator.Call) bool {
	if call.Method == "pods.patch" {
		return bytes.Contains(call.Body, []byte(`"`+ReleasedLabel+`":null`)) ||
			bytes.Contains(call.Body, []byte(corev1.PodDeletionCost)) || bytes.Contains(call.Body, []byte("windlass/unlisted"))
	}
	cluster := p.Cloud.Kubernetes.Cluster(clusterIn(call.Resource))
	if call.Method != "pods/eviction.create" || cluster == nil {
		return false
	}
	_, rest, _ := strings.Cut(call.Resource, "/namespaces/")
	parts := strings.Split(rest, "/")
	pod := kube.Get[*corev1.Pod](cluster, parts[0], parts[2])
	return pod != nil && pod.Annotations["windlass/unlisted"] != ""
}

// endless reports a call that was still waiting for a silent peer after longestCall.
func (p *promises) endless(call string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.broken(brakePromise, "%s has no deadline", call)
}
