package record

import (
	"hash/fnv"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/windlass/windlass/api/windlass/v1"
)

// WriteResult is what a caller's write leaves behind.
type WriteResult struct {
	// After is nil when there is no cluster any more. It shares whatever did not change with the
	// record before, and is that record when nothing changed.
	After *Cluster
	// Verb is the operation's verb.
	Verb string
	// Done is true when nothing is left for a worker to do.
	Done bool
	// Joined is the generation of the work under way that the write only asks for again, if it does.
	Joined int64
	// Revised names the resources that have a new declaration.
	Revised []string
	// Dropped names the resources that are forgotten, and whose open operations end with that.
	Dropped []string
	// Overtaken ends the earlier operations that the write undoes.
	Overtaken []Outcome
	// Changes lists how the declarations changed.
	Changes []*pb.Change
	// Conditions are those that the edit itself adds to a plan, such as conflicts.
	Conditions []*pb.Condition
}

// Declaration returns the part of a cluster or pool that its owner writes. It shares messages with
// the resource.
func Declaration[M proto.Message](resource M) M {
	return Without(resource, "uid", "etag", "create_time", "update_time", "reconciling", "status", "node_pools")
}

// Without returns a shallow copy of a message that lacks some fields.
func Without[M proto.Message](message M, fields ...protoreflect.Name) M {
	from := message.ProtoReflect()
	to := from.New()
next:
	for field, value := range from.Range {
		for _, name := range fields {
			if field.Name() == name {
				continue next
			}
		}
		to.Set(field, value)
	}
	to.SetUnknown(from.GetUnknown())
	return to.Interface().(M)
}

// StampCluster marks the cluster as written by its current generation.
func StampCluster(c *Cluster, now time.Time) {
	c.Changed = c.Generation
	c.Resource.Etag = etag(c.Resource.GetUid(), c.Generation, now)
	c.Resource.UpdateTime = timestamppb.New(now)
}

// StampPool marks a pool as written by its cluster's current generation.
func StampPool(c *Cluster, p *Pool, now time.Time) {
	p.Changed = c.Generation
	p.Resource.Etag = etag(p.Resource.GetUid(), c.Generation, now)
	p.Resource.UpdateTime = timestamppb.New(now)
}

// etag includes the time because a database restored from a backup uses generations again.
func etag(uid string, generation int64, now time.Time) string {
	hash := fnv.New32a()
	_, _ = hash.Write(strconv.AppendInt([]byte(uid), now.UnixNano(), 10))
	return strconv.FormatInt(generation, 10) + "-" + strconv.FormatUint(uint64(hash.Sum32()), 36)
}

// ResourceIn returns the cluster or pool of that name, or Empty if the record is nil or has none.
func ResourceIn(c *Cluster, name string) proto.Message {
	if c != nil && c.Resource.GetName() == name {
		return c.Resource
	}
	if p := PoolIn(c, name); p != nil {
		return p.Resource
	}
	return &emptypb.Empty{}
}

// PoolIn returns the pool of that name, or nil if the record is nil or has none.
func PoolIn(c *Cluster, name string) *Pool {
	if c == nil {
		return nil
	}
	if index, found := PoolIndex(c, name); found {
		return c.Pools[index]
	}
	return nil
}

// PoolIndex returns where the pool of that name is among a cluster's, or where it would go.
func PoolIndex(c *Cluster, name string) (index int, found bool) {
	return slices.BinarySearchFunc(c.Pools, name, func(p *Pool, name string) int {
		return strings.Compare(p.Resource.GetName(), name)
	})
}

// OnGKE reports whether a cluster or pool is declared for GKE on Google Cloud. Any other is a provider's.
func OnGKE(declaration proto.Message) bool { return SpecField(declaration) == "spec" }

var specPrefix = regexp.MustCompile(`^(spec|[a-z]+Spec)\.`)

// SpecPath returns the path of a declaration's field from the root of its spec, if it is in any cloud's spec.
func SpecPath(field string) (path string, inSpec bool) {
	prefix := specPrefix.FindString(field)
	return field[len(prefix):], prefix != ""
}

// SpecField returns the JSON name of the field that holds a cluster's or pool's spec. Each cloud of a
// provider has a field of its own, which is set in place of GKE's.
func SpecField(declaration proto.Message) string {
	message := declaration.ProtoReflect()
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if strings.HasSuffix(string(field.Name()), "_spec") && message.Has(field) {
			return field.JSONName()
		}
	}
	return "spec"
}
