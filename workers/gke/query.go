package gke

import (
	"bytes"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"

	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/spec"
	"github.com/windlass/windlass/workers/plan/pass"
)

// Query asks for a reading of one cluster.
type Query struct {
	Name string
	// Expected is set if the cluster should exist. Its absence from a list is then not taken as proof.
	Expected bool
	// Operations are those that the record waits for.
	Operations []string

	// believes says whether a list's word on the cluster will do. If it is nil, none will.
	believes func(listed *containerpb.Cluster) bool
	// isNew is set for a cluster that has yet to be made for the first time.
	isNew bool
	// contended is set if GKE has turned a call away, because of an operation that the record does not know.
	contended bool
	// second asks for the other GKE cluster of a replacement.
	second *Query
}

// QueryFor returns the query for a stored cluster.
func QueryFor(stored *record.Cluster) Query {
	query := Query{Name: stored.GKEName(), Expected: stored.Memory.CloudID != "" || stored.Memory.Sent != nil, believes: beliefOf(stored)}
	query.isNew = !query.Expected && stored.Memory.Teardown == nil
	query.add(stored.Memory.Progress)
	for _, pool := range stored.Pools {
		query.add(pool.Memory.Progress)
	}
	if view := stored.SecondView(); view != nil {
		query.second = new(QueryFor(view))
		query.second.believes = nil
	}
	return query
}

// AddStarted adds the operations that steps have started since the record was saved.
func (q *Query) AddStarted(results []pass.Result) {
	for _, result := range results {
		part := q
		if result.Step.Second {
			part = q.second
		}
		if result.Operation != nil && part != nil {
			part.Operations = append(part.Operations, result.Operation.GetName())
		}
	}
}

func (q *Query) add(progress record.Progress) {
	if call := progress.Call; call != nil && call.Operation != "" {
		q.Operations = append(q.Operations, call.Operation)
	}
	for _, setback := range progress.Setbacks {
		q.contended = q.contended || setback.Reason == pass.Busy.Reason()
	}
}

// beliefOf allows for a list that lags, as Google does not promise that none will. A list may say that
// nothing has changed, or that a first creation has come about. Any other news is read singly.
func beliefOf(stored *record.Cluster) func(*containerpb.Cluster) bool {
	memory := stored.Memory
	switch {
	case memory.Teardown == nil && (memory.CloudID == "" || memory.Sent != nil):
		return func(listed *containerpb.Cluster) bool {
			return listed.GetResourceLabels()[pass.OwnerLabel] == stored.Resource.GetUid()
		}
	case stored.Resource.GetReconciling():
		return nil
	}
	return func(listed *containerpb.Cluster) bool {
		data, err := proto.MarshalOptions{Deterministic: true}.Marshal(spec.WithoutCredentials(listed))
		return err == nil && bytes.Equal(data, stored.Resource.GetStatus().GetObserved().GetValue())
	}
}
