package gke

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	pb "cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/uuid"
	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/windlass/windlass/emulator/rest"
)

const linkPrefix = "https://container.googleapis.com/v1/projects/"

type operation struct {
	state   *pb.Operation
	cluster *cluster
	// pool is nil for an operation on the whole cluster.
	pool  *pool
	ended time.Time
	json  jsonCache
	// next, if set, runs as the operation ends, before any caller can start another.
	next func()
}

// locationLink is the start of every link into a location. Operations name their project by
// number, clusters and pools by ID.
func locationLink(project, location string) string {
	if isZone(location) {
		return linkPrefix + project + "/zones/" + location
	}
	return linkPrefix + project + "/locations/" + location
}

// begin records a running operation on the cluster, or on one of its pools.
func (c *cluster) begin(kind pb.Operation_Type, np *pool) *operation {
	name := fmt.Sprintf("operation-%d-%s", time.Now().UnixMilli(), uuid.NewString())
	link := locationLink(c.project.number, c.state.Location)
	op := &operation{cluster: c, pool: np, state: &pb.Operation{
		Name: name, Zone: c.state.Location, OperationType: kind, Status: pb.Operation_RUNNING,
		SelfLink: link + "/operations/" + name, TargetLink: link + "/clusters/" + c.state.Name,
		StartTime: time.Now().UTC().Format(time.RFC3339Nano),
	}}
	if np != nil {
		op.state.TargetLink += "/nodePools/" + np.state.Name
	}
	c.project.operations[name] = op
	c.running = append(c.running, op)
	c.changed()
	return op
}

// then runs a step when the operation's time has passed. The step must lead to finish.
func (op *operation) then(step func()) *operation {
	p := op.cluster.project
	p.after(p.api.options.OperationTime, step)
	return op
}

// finish ends the operation, which failed if there is a cause.
func (op *operation) finish(cause *pb.StatusCondition) {
	c := op.cluster
	op.ended = time.Now()
	op.state.Status = pb.Operation_DONE
	op.state.EndTime = op.ended.UTC().Format(time.RFC3339Nano)
	if cause != nil {
		op.state.Error = &status.Status{Code: int32(cause.CanonicalCode), Message: cause.Message}
		op.state.StatusMessage = cause.Message
		op.state.Detail = cause.Message
		if op.pool != nil {
			op.state.NodepoolConditions = []*pb.StatusCondition{cause}
		} else {
			op.state.ClusterConditions = []*pb.StatusCondition{cause}
		}
	}
	c.running = slices.DeleteFunc(c.running, func(other *operation) bool { return other == op })
	c.changed()
	op.json = jsonCache{}
	op.cluster = nil
	op.pool = nil // or it would keep a deleted cluster in memory
	c.project.finished = append(c.project.finished, op)
	c.project.expireOperations()
	if next := op.next; next != nil {
		op.next = nil
		next()
	}
}

// progress publishes how many of a pool's nodes are done.
func (op *operation) progress(done, total int) {
	metric := func(name string, value int) *pb.OperationProgress_Metric {
		return &pb.OperationProgress_Metric{Name: name, Value: &pb.OperationProgress_Metric_IntValue{IntValue: int64(value)}}
	}
	op.state.Progress = &pb.OperationProgress{Metrics: []*pb.OperationProgress_Metric{
		metric("NODES_TOTAL", total), metric("NODES_COMPLETE", done), metric("NODES_DONE", done),
	}}
	op.json = jsonCache{}
}

// firstAnswer is the reply to the call that started the operation.
func (op *operation) firstAnswer() *pb.Operation {
	answer := proto.CloneOf(op.state)
	if op.pool != nil {
		answer.Status = pb.Operation_PENDING
	}
	return answer
}

func (op *operation) view() proto.Message { return op.state }

// checkIdle refuses an operation on the cluster, or on the pool, that cannot overlap a running one.
func (c *cluster) checkIdle(np *pool) error {
	faults := c.project.faults()
	for _, op := range c.running {
		if np == nil || op.pool == nil || op.pool == np || faults.ExclusiveOperations {
			return op.conflict(faults.ConflictWording)
		}
	}
	return nil
}

func (op *operation) conflict(wording ConflictWording) error {
	cluster := op.cluster.state.Name
	switch wording {
	case ConflictPleaseWait:
		doing := "upgrading"
		switch op.state.OperationType {
		case pb.Operation_CREATE_NODE_POOL:
			doing = "creating a node pool for"
		case pb.Operation_DELETE_NODE_POOL:
			doing = "deleting a node pool for"
		}
		return rest.FailedPrecondition("Operation %s is currently %s cluster %s. Please wait and try again once it is done.", op.state.Name, doing, cluster)
	case ConflictTooMany:
		return rest.Errorf(http.StatusTooManyRequests, "Too many operations: cluster %q hits the concurrent operations quota 5, please try again later.", cluster)
	case ConflictCannotUpdate:
		return rest.FailedPrecondition("Cluster is currently being created, deleted, updated or repaired and cannot be updated.")
	}
	err := rest.FailedPrecondition("Cluster is running incompatible operation %s.", op.state.Name)
	err.Details = []map[string]string{{
		"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "CLUSTER_ALREADY_HAS_OPERATION", "domain": "container.googleapis.com",
	}}
	return err
}

func (p *project) expireOperations() {
	for len(p.finished) > 0 && (p.faults().ExpireOperations || time.Since(p.finished[0].ended) >= p.api.options.OperationRetention) {
		delete(p.operations, p.finished[0].state.Name)
		p.finished = p.finished[1:]
	}
}

func getOperation(p *project, r *rest.Request) (any, error) {
	p.expireOperations()
	op := p.operations[r.ID("operations")]
	if op == nil || op.state.Zone != r.ID("locations") {
		return nil, rest.NotFound("Not found: projects/%s/zones/%s/operations/%s.", p.id, r.ID("locations"), r.ID("operations"))
	}
	return op.json.get(r, op.view)
}

func listOperations(p *project, r *rest.Request) (any, error) {
	p.expireOperations()
	return list(p, r, "operations", p.operations, func(op *operation) (string, *jsonCache, func() proto.Message) {
		return op.state.Zone, &op.json, op.view
	})
}

// list joins the cached JSON of the resources in the requested location, less any missing zones.
func list[T any](p *project, r *rest.Request, field string, all map[string]T, open func(T) (string, *jsonCache, func() proto.Message)) ([]byte, error) {
	wanted := func(location string) bool { return r.ID("locations") == "-" || r.ID("locations") == location }
	missing := slices.DeleteFunc(slices.Clone(p.faults().MissingZones), func(zone string) bool { return !wanted(zone) })
	var items, members [][]byte
	for _, resource := range sortedValues(all) {
		if location, cache, view := open(resource); wanted(location) && !slices.Contains(missing, location) {
			item, err := cache.get(r, view)
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
	}
	if len(items) > 0 {
		members = append(members, []byte(`"`+field+`":[`), bytes.Join(items, []byte(",")), []byte("]"))
	}
	if len(missing) > 0 {
		zones, err := json.Marshal(missing)
		if err != nil {
			return nil, err
		}
		if len(items) > 0 {
			members = append(members, []byte(","))
		}
		members = append(members, []byte(`"missingZones":`), zones)
	}
	return bytes.Join(slices.Concat([][]byte{[]byte("{")}, members, [][]byte{[]byte("}")}), nil), nil
}
