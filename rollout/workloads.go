package rollout

import (
	"time"

	"google.golang.org/grpc/codes"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/record"
)

const (
	// answerPatience is how long a request for a health check may go unanswered before it is made again.
	answerPatience = 30 * time.Second
	// checkInterval lies between the checks of a cluster whose workloads are not all healthy.
	checkInterval = 5 * time.Second
	// A workload may be down, or merely short, for this long after the soak. It may be being deployed.
	downPatience  = 30 * time.Second
	shortPatience = 15 * time.Minute
)

// askHealth asks a target's worker for a health check, which also brings its status up to date.
func (p *pass) askHealth(target *pb.RolloutTarget, soakEnd time.Time) {
	p.wait = min(p.wait, answerPatience)
	p.asked[target.Cluster] = &record.HealthRequest{Rollout: p.rollout.Uid, At: p.db.Now(), SoakEnd: soakEnd}
}

// awaitCheck returns a cluster's answer to this rollout's last request, or nil while there is none.
func (p *pass) awaitCheck(target *pb.RolloutTarget, cluster *record.Cluster, soakEnd time.Time) *record.HealthCheck {
	if !record.OnGKE(cluster.Resource) {
		// Windlass cannot read what runs in other clouds, so their own states are all that it has.
		return &record.HealthCheck{}
	}
	request := cluster.Requests.Health
	check := cluster.Memory.Health
	asked := request != nil && request.Rollout == p.rollout.Uid && request.SoakEnd.Equal(soakEnd)
	switch {
	case asked && check != nil && check.Equal(*request):
		return check
	case request != nil && p.db.Now().Sub(request.At) < answerPatience && (asked || check == nil || !check.Equal(*request)):
		// The request that waits may be another rollout's, which has its turn first.
		return nil
	}
	p.askHealth(target, soakEnd)
	return nil
}

// verify passes a target whose soak has ended, once all that was healthy in it before is seen to be so again.
func (p *pass) verify(target *pb.RolloutTarget, cluster *record.Cluster) {
	soakEnd := target.SoakEndTime.AsTime()
	check := p.awaitCheck(target, cluster, soakEnd)
	if check == nil {
		return
	}
	lasted := check.At.Sub(soakEnd)
	switch {
	case len(check.Short) == 0:
		if !isFresh(cluster) {
			return
		}
		target.State = pb.RolloutTarget_SUCCEEDED
		p.rollout.Status.Succeeded++
		p.verified[target.Cluster] = nil
	case lasted >= shortPatience || check.Down && lasted >= downPatience:
		fail(target, codes.FailedPrecondition, "unhealthy after the change: "+check.Message)
	case p.db.Now().Sub(check.At) >= checkInterval:
		p.askHealth(target, soakEnd)
	default:
		p.wait = min(p.wait, checkInterval)
	}
}
