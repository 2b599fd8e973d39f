package update

import (
	"slices"
	"time"

	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/spec"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/plan/traffic"
	"github.com/windlass/windlass/workers/plan/words"
	"github.com/windlass/windlass/workers/plan/workload"
)

func rollAction(paths []string) string {
	return "have GKE recreate nodes to change " + words.List(paths)
}

// prepareRoll is Done when an update for which GKE recreates nodes may be sent.
func (u *Updates) prepareRoll(update spec.Call, keptZones []string) pass.Outcome {
	return pass.InOrder(
		func() pass.Outcome {
			return u.traffic.AwaitZonesOfPools(u.Subject, keptZones, u.Observed.GetNodePools()...)
		},
		func() pass.Outcome {
			return u.PassGates(u.Work(rollAction(update.Paths), update.Key, u.Memory.Finished), pass.TakeAway...)
		},
		func() pass.Outcome { return u.AwaitOperations("") },
		func() pass.Outcome { return u.AwaitRetry(update.Key) },
		u.noteWhatRuns,
	)
}

// noteWhatRuns notes the health that the cluster's workloads have to come back to.
func (u *Updates) noteWhatRuns() pass.Outcome {
	nodes, known := u.NodeCount(u.Observed.GetNodePools()...)
	if u.Forced() || known && nodes == 0 && !spec.IsAutopilot(u.Observed) {
		return pass.Done
	}
	if u.Memory.Roll == nil || !u.Memory.Roll.Begun {
		u.Memory.Roll = &record.Roll{}
	}
	health, ok := u.traffic.Health(u.Subject)
	if !ok {
		return pass.Waiting
	}
	u.Memory.Roll.ShortSince = time.Time{}
	health.NoteBeforeRoll(&u.Memory.Roll.Workloads, func(*workload.Workload) bool { return true })
	return pass.Done
}

// recordRollCall notes whether the last update may have begun a roll. Only a plain refusal says that it has not.
func (u *Updates) recordRollCall() {
	roll := u.Memory.Roll
	if roll == nil || roll.Calling == "" {
		return
	}
	refused := slices.ContainsFunc(u.Results, func(result pass.Result) bool {
		return result.Step.Resource == u.Name && result.Step.Key == roll.Calling && result.Err != nil && result.Err.Kind != pass.Unavailable
	})
	roll.Begun = roll.Begun || !refused
	roll.Calling = ""
}

// verifyRoll waits until what ran before GKE recreated the nodes is healthy again.
func (u *Updates) verifyRoll() pass.Outcome {
	roll := u.Memory.Roll
	if roll == nil || !roll.Begun {
		u.Memory.Roll = nil
		return pass.Done
	}
	if outcome := u.AwaitOperations(""); outcome != pass.Done {
		return outcome
	}
	outcome := u.traffic.AwaitRecovery(u.Subject, roll.Workloads, &roll.ShortSince, traffic.DefaultHealthTimeout)
	if outcome == pass.Done {
		u.Memory.Roll = nil
	}
	return outcome
}
