package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/proto"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/attention"
	"github.com/windlass/windlass/record"
)

// AnyRollout is the name to Watch for a rollout that a caller made or steered.
const AnyRollout = "rollouts"

// ErrExists means that a rollout's name is taken.
var ErrExists = errors.New("the name is taken")

const (
	selectRollouts = `SELECT version, projects, request_hash, last_resume, declaration, status FROM rollouts`
	selectTargets  = `SELECT target FROM rollout_targets WHERE rollout = $1 AND position > $2 ORDER BY position LIMIT $3`
)

func scanRollout(row pgx.CollectableRow) (*record.Rollout, error) {
	r := &record.Rollout{Resource: &pb.Rollout{}}
	var declaration, status []byte
	if err := row.Scan(&r.Version, &r.Projects, &r.RequestHash, &r.LastResume, &declaration, &status); err != nil {
		return nil, err
	}
	err := proto.Unmarshal(declaration, r.Resource)
	r.Resource.Status = &pb.RolloutStatus{}
	err = encodingError(err, proto.Unmarshal(status, r.Resource.Status))
	if r.Resource.Status.State == pb.RolloutStatus_FAILED && r.Resource.Status.Attention == nil {
		// It halted before attention was stored, and nothing saves a halted rollout.
		attention.UpdateRollout(r.Resource.Status, r.Resource.GetCreateTime().AsTime())
	}
	return r, err
}

func scanTarget(row pgx.CollectableRow) (*pb.RolloutTarget, error) {
	target := &pb.RolloutTarget{}
	var data []byte
	if err := row.Scan(&data); err != nil {
		return nil, err
	}
	return target, encodingError(proto.Unmarshal(data, target))
}

// CreateRollout stores a rollout with all its targets and its audit entries, or returns ErrExists.
func (s *Store) CreateRollout(ctx context.Context, w Write, r *record.Rollout, targets []*pb.RolloutTarget) error {
	c := &changes{now: s.Now()}
	encoded := make([][]byte, len(targets))
	for i, target := range targets {
		encoded[i] = c.proto(target)
	}
	c.Queue(`INSERT INTO rollouts VALUES ($1, $2, 0, true, $3, $4, '', $5, $6)`, w.Target, r.Resource.GetUid(), r.Projects, r.RequestHash,
		c.proto(record.Without(r.Resource, "status")), c.proto(r.Resource.GetStatus()))
	c.Queue(`INSERT INTO rollout_targets SELECT $1, n, target FROM unnest($2::bytea[]) WITH ORDINALITY t (target, n)`, r.Resource.GetUid(), encoded)
	for name, generation := range r.CaughtUp {
		c.catchUp(name, generation)
	}
	c.auditRollout(w, r)
	if c.err != nil {
		return c.err
	}
	err := s.send(ctx, "create "+w.Target, &c.Batch)
	if isDuplicate(err) {
		return ErrExists
	}
	s.signals.publish(signal{cluster: AnyRollout})
	return err
}

// auditRollout shows a request to the admins of each project that it touches.
func (c *changes) auditRollout(w Write, r *record.Rollout) {
	entry := w.auditEntry()
	for _, project := range r.Projects {
		c.audit(project, entry, "", 0)
	}
}

// Rollout returns a rollout, or ErrNotFound. A running one comes with the targets that it has room for.
func (s *Store) Rollout(ctx context.Context, name string) (*record.Rollout, error) {
	r, err := one(ctx, s, "read "+name, scanRollout, selectRollouts+` WHERE name = $1`, name)
	if err != nil {
		return nil, err
	}
	status := r.Resource.GetStatus()
	current := int32(len(status.GetTargets()))
	if room := r.Resource.GetParallelism() - current; room > 0 && status.GetState() == pb.RolloutStatus_RUNNING {
		// Targets start in order, so those that have started are the first.
		started := status.GetSucceeded() + status.GetSkipped() + current
		r.Upcoming, err = collect(ctx, s, "read "+name, scanTarget, selectTargets, r.Resource.GetUid(), started, room)
	}
	return r, err
}

// SaveRollout saves the status that follows from one that was read, or returns ErrStale. A nil after
// deletes the rollout. Targets that have ended well leave after's status. w is nil but for a caller.
func (s *Store) SaveRollout(ctx context.Context, w *Write, before, after *record.Rollout) error {
	name := before.Resource.GetName()
	uid := before.Resource.GetUid()
	c := &changes{now: s.Now()}
	notices, err := s.rolloutNotices(ctx, before, after)
	if err != nil {
		return err
	}
	var locked []bool
	read := func(batch *pgx.Batch) {
		batch.Queue(`SELECT true FROM rollouts WHERE name = $1 AND uid = $2 AND version = $3 FOR UPDATE`, name, uid, before.Version).
			Query(into(&locked, pgx.RowTo[bool]))
	}
	err = s.transact(ctx, "save "+name, read, c, func() error {
		switch {
		case len(locked) == 0:
			return ErrStale
		case after == nil:
			c.Queue(`DELETE FROM rollouts WHERE name = $1`, name)
			c.Queue(`DELETE FROM rollout_targets WHERE rollout = $1`, uid)
		default:
			c.updateRollout(before, after)
			c.addNotices(notices)
		}
		if w != nil {
			c.auditRollout(*w, before)
		}
		return nil
	})
	if err != nil {
		return err
	}
	s.signals.publish(signal{cluster: name})
	if w != nil {
		s.signals.publish(signal{cluster: AnyRollout})
	}
	return nil
}

func (c *changes) updateRollout(before, after *record.Rollout) {
	old := before.Resource.GetStatus().GetTargets()
	status := after.Resource.GetStatus()
	for i, target := range status.GetTargets() {
		if i >= len(old) || !proto.Equal(old[i], target) {
			c.Queue(`UPDATE rollout_targets SET target = $3 WHERE rollout = $1 AND position = $2`, after.Resource.GetUid(), target.GetPosition(), c.proto(target))
		}
	}
	status.Targets = slices.DeleteFunc(status.Targets, record.Passed)
	c.Queue(`UPDATE rollouts SET version = version + 1, active = $2, last_resume = $3, status = $4, may_need_attention = $5, ended = $6 WHERE name = $1`,
		after.Resource.GetName(), after.Active(), after.LastResume, c.proto(status), status.GetAttention() != nil, status.GetEndTime() != nil)
}

// Rollouts lists, by name, the rollouts that lie wholly in a scope and, unless it is empty, touch a project.
// With openOnly, it leaves out those that can change nothing any more.
func (s *Store) Rollouts(ctx context.Context, visible Scope, project string, openOnly bool, page Page) ([]*pb.Rollout, string, error) {
	var q query
	q.where(`name > ?`, page.After)
	if !visible.AllProjects {
		q.where(`projects <@ ?`, visible.Projects)
	}
	if project != "" {
		q.where(`? = ANY (projects)`, project)
	}
	if openOnly {
		q.where(`(active OR NOT ended)`)
	}
	text := q.text(selectRollouts, "name", page)
	rows, err := collect(ctx, s, "list rollouts", scanRollout, text, q.args...)
	if err != nil {
		return nil, "", err
	}
	rollouts, next, err := paged(rows, page, func(r *record.Rollout) (*pb.Rollout, error) { return r.Resource, nil }, func(r *record.Rollout) string { return r.Resource.GetName() })
	over := func(r *pb.Rollout) bool {
		return r.GetStatus().GetEndTime() != nil && !(&record.Rollout{Resource: r}).Active()
	}
	return slices.DeleteFunc(rollouts, func(r *pb.Rollout) bool { return openOnly && over(r) }), next, err
}

// RolloutTargets lists the targets of the rollout with that uid, in its order.
func (s *Store) RolloutTargets(ctx context.Context, uid string, page Page) ([]*pb.RolloutTarget, string, error) {
	after, err := strconv.ParseInt("0"+page.After, 10, 32)
	if err != nil {
		return nil, "", ErrCursor
	}
	targets, err := collect(ctx, s, "list a rollout's targets", scanTarget, selectTargets, uid, after, page.Size+1)
	if err != nil {
		return nil, "", err
	}
	return paged(targets, page, func(t *pb.RolloutTarget) (*pb.RolloutTarget, error) { return t, nil }, func(t *pb.RolloutTarget) string { return strconv.Itoa(int(t.GetPosition())) })
}

// ActiveRollouts names the rollouts that can move on without a caller.
func (s *Store) ActiveRollouts(ctx context.Context) ([]string, error) {
	return collect(ctx, s, "list active rollouts", pgx.RowTo[string], `SELECT name FROM rollouts WHERE active ORDER BY name`)
}

// LoadTargets visits the cluster of each target in turn. It is nil if the target's cluster is gone.
func (s *Store) LoadTargets(ctx context.Context, targets []*pb.RolloutTarget, visit func(*pb.RolloutTarget, *record.Cluster) error) error {
	const atOnce = 100
	for chunk := range slices.Chunk(targets, atOnce) {
		var batch pgx.Batch
		rows := make([][]row, len(chunk))
		for i, target := range chunk {
			batch.Queue(loadCluster, target.GetCluster()).Query(into(&rows[i], scanRow))
		}
		if err := s.send(ctx, "load a rollout's clusters", &batch); err != nil {
			return err
		}
		for i, target := range chunk {
			clusters, err := assemble(rows[i])
			if err != nil {
				return err
			}
			var cluster *record.Cluster
			if len(clusters) > 0 && clusters[0].Resource.GetUid() == target.GetClusterUid() {
				cluster = clusters[0]
			}
			if err := visit(target, cluster); err != nil {
				return err
			}
		}
	}
	return nil
}

// Recheck asks for a pass over a cluster with no write to it. The cluster is Due until that is saved.
func (s *Store) Recheck(ctx context.Context, cluster string) error {
	_, err := s.exec(ctx, "recheck "+cluster, `UPDATE clusters SET due = true WHERE name = $1`, cluster)
	s.signals.publish(signal{cluster: cluster, write: true})
	return err
}

// AskHealth is Recheck with a request for a health check, for each of some clusters. A nil request withdraws
// the last one, and asks for no pass.
func (s *Store) AskHealth(ctx context.Context, requests map[string]*record.HealthRequest) error {
	if len(requests) == 0 {
		return nil
	}
	const query = `UPDATE clusters SET due = due OR $3, requests = (requests::jsonb || jsonb_build_object('health', $2::jsonb))::json WHERE name = $1`
	var batch pgx.Batch
	// Replicas lock the rows in one order, so that they cannot deadlock.
	for _, cluster := range slices.Sorted(maps.Keys(requests)) {
		batch.Queue(query, cluster, requests[cluster], requests[cluster] != nil)
	}
	err := s.send(ctx, "ask for the health of a rollout's clusters", &batch)
	for cluster, request := range requests {
		s.signals.publish(signal{cluster: cluster, write: request != nil})
	}
	return err
}

// Watch returns a channel that gets a value when any of these clusters or rollouts may have changed.
func (s *Store) Watch(names ...string) (changed <-chan struct{}, cancel func()) {
	h := s.signals
	watcher := make(chan struct{}, 1)
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, name := range names {
		if h.watchers[name] == nil {
			h.watchers[name] = map[chan struct{}]bool{}
		}
		h.watchers[name][watcher] = true
	}
	return watcher, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		for _, name := range names {
			delete(h.watchers[name], watcher)
			if len(h.watchers[name]) == 0 {
				delete(h.watchers, name)
			}
		}
	}
}
