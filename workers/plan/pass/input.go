package pass

import (
	"path"
	"strings"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/hooks"
	"github.com/windlass/windlass/record"
)

// CallBound is how long after it was sent an unanswered GKE call is assumed to be able to land.
const CallBound = time.Minute

// Settings are the server's default waits.
type Settings struct {
	Soak        time.Duration
	TrafficStep time.Duration
}

// Input is all that a pass knows. Next and Preview leave it unchanged.
type Input struct {
	Now      time.Time
	Settings Settings
	Fleet    *pb.Fleet
	Gates    hooks.Keeper
	Record   *record.Cluster
	Cloud    Cloud
	// Results are those of the last pass's steps.
	Results []Result
	Facts   Facts
	// DriftCheck counts the project's drift checks from 1, in a pass that one has caused. It is otherwise 0.
	DriftCheck uint64
	// ReadAt is the record's generation when the cloud was read, if writes have come since. It is 0 otherwise.
	ReadAt int64
	Queue  Queue
}

// Queue is the wait for a turn under the project's limit on writes to GKE.
type Queue struct {
	// Resources are the cluster or pools that may make no call in this pass.
	Resources []string
	// Behind is the reason that most of the project's waiting calls have.
	Behind string
}

// Cloud is one reading of a cluster in GKE.
type Cloud struct {
	// Err is set when the reading failed. Nothing else is then known.
	Err *Failure
	// Cluster is nil when GKE said that there is none.
	Cluster *containerpb.Cluster
	// Namesake is the GKE ID of a successor that was declared under the name of a cluster which has yet to be made.
	Namesake string
	// Operations were read before Cluster. They are all that are running on it, and any that the
	// record waits for.
	Operations []*containerpb.Operation
	// Sizes are the target sizes of instance groups, by Path.
	Sizes map[string]int32
	// SizesErr says why Sizes may lack some.
	SizesErr *Failure
	// Second is the reading of a replacement's second GKE cluster, if there is one.
	Second *Cloud
}

// Decision is the outcome of a pass.
type Decision struct {
	record.Pass
	// Questions, if there are any, void the rest.
	Questions []Question
	// Consulted holds the questions whose answers the pass used.
	Consulted map[Question]bool
	// Steps may be taken at the same time, once Pass is saved.
	Steps []Step
	// Visits are the gates that work has come to. Those that hold are asked once Pass is saved.
	Visits []hooks.Visit

	// The next pass is due after the steps, or else at the first of these.

	// RetryAt is zero when no deadline is near.
	RetryAt time.Time
	// Operations are the GKE operations whose end is awaited.
	Operations []string
	// Watching is set while changes inside the cluster matter.
	Watching bool
	// WatchingSecond is the same for the second GKE cluster.
	WatchingSecond bool
	// Following is set while only the Services' NEGs do. That can last for good, and is not work.
	Following bool
	// Fingerprints holds those of the backend services whose changes matter, by name. That is not work either.
	Fingerprints map[string]string
	// WantsClaim is set while another cluster holds a claim that this one needs.
	WantsClaim bool
	// Queued names the resources that have a call to make, once their turn comes.
	Queued []string
	// Wake names other records of the project that should have a pass once this one is saved.
	Wake []string
}

// ComputeLinkPrefix makes a Path into the link that Compute asks for.
const ComputeLinkPrefix = "https://www.googleapis.com/compute/v1/"

// Path cuts a Compute link down to projects/..., since links come back with any host and API version.
func Path(link string) string {
	if i := strings.Index(link, "projects/"); i >= 0 {
		return link[i:]
	}
	return link
}

// Zone is the zone in a link of the form .../zones/Z/collection/name.
func Zone(link string) string { return path.Base(path.Dir(path.Dir(link))) }

// Target returns the IDs of the cluster and the pool, if any, that an operation works on. The link
// holds the project's number, so only its tail is of use.
func Target(operation *containerpb.Operation) (cluster, pool string) {
	parts := strings.Split(Path(operation.GetTargetLink()), "/")
	if len(parts) > 5 {
		cluster = parts[5]
	}
	if len(parts) > 7 {
		pool = parts[7]
	}
	return cluster, pool
}
