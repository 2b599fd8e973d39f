package sim

import (
	"maps"
	"slices"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/jackc/pgx/v5"
	corev1 "k8s.io/api/core/v1"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/emulator/kube"
)

// CheckPromises makes the checks that hold between pieces of work. Run makes them when a test ends.
func (w *World) CheckPromises() {
	p := w.promises
	// A step that is under way has no condition to show yet, and a takeover takes some seconds.
	var unexplained []string
	for began := time.Now(); len(w.Replicas()) > 0 && !w.mishaps.databaseDown.Load(); time.Sleep(time.Second) {
		unexplained = p.unexplained()
		if len(unexplained) == 0 || time.Since(began) > 30*time.Second {
			break
		}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	for _, target := range unexplained {
		p.broken(1, "an operation on %s is open, and its status gives no reason", target)
	}
	for _, id := range query(p, pgx.RowTo[string], `SELECT unnest($1::text[]) EXCEPT SELECT id::text FROM operations`, p.acknowledged) {
		p.broken(1, "operation %s was acknowledged, and is not in the database", id)
	}
	names := slices.Concat(query(p, pgx.RowTo[string], `SELECT name FROM clusters`), slices.Collect(maps.Keys(p.created)))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		switch a := p.asked(name); {
		case a.live == nil || a.reconciling:
		case a.ours():
			p.checkSettled(a)
		case a.cluster == nil && !a.released && a.live.GetResourceLabels()[ownerLabel] != "":
			p.broken(7, "GKE has %s, which Windlass created and no longer knows", name)
		}
	}
	p.checkLeftovers()
}

// unexplained returns the targets of open operations whose status shows neither a wait nor progress.
func (p *promises) unexplained() (targets []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	type row struct {
		Target string
		Status []byte
	}
	for _, r := range query(p, pgx.RowToStructByPos[row], `SELECT DISTINCT target, coalesce(p.status, c.status)
		FROM operations LEFT JOIN pools p ON p.name = target LEFT JOIN clusters c ON c.name = target
		WHERE end_time IS NULL AND target LIKE '%/clusters/%'`) {
		var conditions []*pb.Condition
		if r.Target == clusterIn(r.Target) {
			conditions = decode(p, r.Status, &pb.ClusterStatus{}).GetConditions()
		} else if status := decode(p, r.Status, &pb.NodePoolStatus{}); status.GetRotation() == nil {
			conditions = status.GetConditions()
		} else {
			continue
		}
		if !slices.ContainsFunc(conditions, func(c *pb.Condition) bool { return c.GetType() != pb.Condition_WARNING }) {
			targets = append(targets, r.Target)
		}
	}
	return targets
}

// checkSettled checks a cluster on which Windlass says that it has no work left.
func (p *promises) checkSettled(a *asked) {
	if others := p.beside(a); len(others) > 0 {
		p.broken(7, "%s is settled, and has GKE cluster %s beside %s", a.declared, others[0], a.name)
	}
	p.checkKept(a.declared, p.kept[a.declared], a.live)
	p.checkNoneReleased(a.name)
	for _, live := range a.live.GetNodePools() {
		made := live.GetName() == placeholderPool || live.GetConfig().GetResourceLabels()[ownerLabel] != ""
		if made && a.owner(live) == nil && !a.released && !a.adopted && live.GetStatus() != containerpb.NodePool_STOPPING {
			p.broken(7, "GKE pool %s of %s is an orphan", live.GetName(), a.name)
		}
	}
	for _, pool := range a.pools {
		// A failure is shown, and leaves things as they stand for a person to decide.
		if members := a.members(pool); len(members) > 0 && !p.troubled(pool) {
			p.checkSettledPool(a, pool, members)
		}
	}
}

func (p *promises) troubled(pool *pb.NodePool) bool {
	return slices.ContainsFunc(query(p, pgx.RowTo[[]byte], `SELECT status FROM pools WHERE name = $1`, pool.GetName()), func(data []byte) bool {
		status := decode(p, data, &pb.NodePoolStatus{})
		return status.GetState() != pb.State_RUNNING || len(status.GetDrift()) > 0
	})
}

func (p *promises) checkSettledPool(a *asked, pool *pb.NodePool, members []*containerpb.NodePool) {
	if len(members) > 1 {
		p.broken(7, "%s is settled, and has %d GKE pools", pool.GetName(), len(members))
		return
	}
	before := p.kept[pool.GetName()+"/"+pool.GetUid()]
	live := members[0]
	p.checkKept(pool.GetName(), before, live)
	if wanted, found := pool.GetSpec().GetAutoscaling(), live.GetAutoscaling(); wanted.GetEnabled() && before != nil &&
		(!found.GetEnabled() || wanted.MinNodeCount != nil && wanted.GetMinNodeCount() != found.GetMinNodeCount()) {
		p.broken(7, "the autoscaler of %s is still held at %v", pool.GetName(), found)
	}
	cluster := p.Cloud.Kubernetes.Cluster(a.name)
	if cluster == nil {
		return
	}
	for _, node := range kube.List[*corev1.Node](cluster, "") {
		if node.Labels[gkePoolLabel] == live.GetName() && (node.Annotations[cordonAnnotation] != "" || isExcluded(node)) {
			p.broken(7, "%s is settled, and node %s is still cordoned or out of its balancers", pool.GetName(), node.Name)
		}
	}
}
