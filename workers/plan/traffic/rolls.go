package traffic

import (
	"time"

	"google.golang.org/grpc/codes"

	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/record/reason"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/workload"
)

// GKE calls a roll of nodes done whatever became of their pods. So Windlass notes what ran before, and
// waits for that to be back. There are no old nodes to return to, so in the end it can only fail.

// DefaultHealthTimeout is how long a workload may stay short after its pods have moved.
const DefaultHealthTimeout = 15 * time.Minute

// NoteBeforeRoll adds the chosen workloads to a baseline. Those that it holds already keep their mark.
func (h *Health) NoteBeforeRoll(baseline *map[string]record.Workload, chosen func(*workload.Workload) bool) {
	for key, standing := range h.Baseline(chosen) {
		if _, noted := (*baseline)[key]; !noted {
			pass.Put(baseline, key, standing)
		}
	}
}

// AwaitRecovery is Done when the workloads of a baseline are healthy again after a roll. It keeps in
// shortSince when it first found that they are not.
func (t *Traffic) AwaitRecovery(s *pass.Subject, baseline map[string]record.Workload, shortSince *time.Time, timeout time.Duration) pass.Outcome {
	if len(baseline) == 0 || s.Forced() {
		return pass.Done
	}
	health, ok := t.Health(s)
	if !ok {
		return pass.Waiting
	}
	short := health.Shortfalls(baseline, Deleted)
	if health.Unknown() {
		return s.KeepOpen()
	}
	if len(short) == 0 {
		return pass.Done
	}
	if shortSince.IsZero() {
		*shortSince = s.Now
	}
	if deadline := shortSince.Add(timeout); s.Now.Before(deadline) {
		s.RetryAt(deadline)
		return s.Wait(reason.ReplacementsNotReady, "GKE has rolled the nodes, and %s", Describe(short))
	}
	return s.Fail(codes.FailedPrecondition, reason.WorkloadsUnhealthy, "%s, %s after GKE rolled the nodes; "+
		"mend that, restore the earlier revision, or resume with force to accept it", Describe(short), timeout)
}
