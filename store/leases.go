package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	pb "github.com/windlass/windlass/api/windlass/v1"
)

// How long a free project waits for a replica that is below its share: when idle, and with work due.
const (
	leftFree = 2 * time.Second
	leftDue  = 250 * time.Millisecond
)

// Lease is the right to work on a project's clusters. Each taking has a new epoch.
type Lease struct {
	Project string
	Epoch   int64
}

// Beat is what a replica learns from a heartbeat.
type Beat struct {
	// Leases are all that it holds, sorted by project. A project with no clusters has none.
	Leases []Lease
	// Surplus is how many it holds above its share.
	Surplus int
	// Due names the clusters in its projects whose generation no Commit has seen.
	Due   []string
	Fleet *pb.Fleet
}

// In these statements $1 is the replica, $2 the time or null, and l a lease.
const (
	leaseNow    = `coalesce($2::timestamptz, now())`
	inProject   = `name > 'projects/' || l.project || '/' AND name < 'projects/' || l.project || '0'`
	hasClusters = `(SELECT true FROM clusters WHERE ` + inProject + ` ORDER BY name LIMIT 1)`
	hasDue      = `(SELECT true FROM clusters WHERE due AND ` + inProject + ` ORDER BY name LIMIT 1)`
	isHeld      = `l.replica = $1 AND l.expire_time > ` + leaseNow
	// room is how many more projects make up the replica's share.
	room = `(SELECT ceil(count(*)::numeric / greatest(1, (SELECT count(*) FROM replicas WHERE expire_time > ` + leaseNow + `)))::bigint
		- count(*) FILTER (WHERE ` + isHeld + `) FROM leases l WHERE ` + hasClusters + `)`

	// A project whose row is locked is skipped: its last holder's commit is still under way.
	takeLeases = `WITH free AS MATERIALIZED (
			SELECT project, expire_time < ` + leaseNow + ` - CASE WHEN ` + hasDue + ` THEN $5::interval ELSE $4::interval END AS urgent
			FROM leases l WHERE expire_time <= ` + leaseNow + ` AND ` + hasClusters + ` FOR UPDATE OF l SKIP LOCKED
		), ranked AS (SELECT project, urgent, row_number() OVER (ORDER BY urgent DESC, project) AS place FROM free)
		UPDATE leases SET replica = $1, epoch = epoch + 1, expire_time = ` + leaseNow + ` + $3::interval
		WHERE project IN (SELECT project FROM ranked WHERE urgent OR place <= ` + room + `)`

	freeLeases = `UPDATE leases l SET replica = '', expire_time = ` + leaseNow + ` WHERE ` + isHeld
)

// Heartbeat registers a replica and renews its leases, both for ttl. It takes free projects up to the
// replica's share, and beyond it those that nobody else took.
func (s *Store) Heartbeat(ctx context.Context, replica string, ttl time.Duration) (Beat, error) {
	var beat Beat
	var batch pgx.Batch
	now := s.leaseTime()
	batch.Queue(`INSERT INTO replicas VALUES ($1, `+leaseNow+` + $3::interval)
		ON CONFLICT (name) DO UPDATE SET expire_time = excluded.expire_time`, replica, now, ttl)
	s.queueOriginCheck(&batch)
	batch.Queue(`UPDATE leases l SET expire_time = `+leaseNow+` + $3::interval WHERE `+isHeld+` AND `+hasClusters, replica, now, ttl)
	batch.Queue(takeLeases, replica, now, ttl, leftFree, leftDue)
	// A project that gained its first cluster since the renewal above was not renewed, so it is left out.
	batch.Queue(`SELECT project, epoch FROM leases l WHERE `+isHeld+` AND expire_time >= `+leaseNow+` + $3::interval
		AND `+hasClusters+` ORDER BY project`, replica, now, ttl).Query(into(&beat.Leases, pgx.RowToStructByPos[Lease]))
	batch.Queue(`SELECT greatest(0, -`+room+`)`, replica, now).QueryRow(func(row pgx.Row) error { return row.Scan(&beat.Surplus) })
	batch.Queue(`SELECT name FROM clusters WHERE due AND split_part(name, '/', 2) IN
		(SELECT project FROM leases l WHERE `+isHeld+`) ORDER BY name`, replica, now).Query(into(&beat.Due, pgx.RowTo[string]))
	batch.Queue(selectFleet).Query(func(rows pgx.Rows) (err error) {
		beat.Fleet, err = pgx.CollectOneRow(rows, scanFleet)
		return err
	})
	if err := s.do(ctx, "heartbeat", func(ctx context.Context) error { return s.beats.SendBatch(ctx, &batch).Close() }); err != nil {
		return Beat{}, err
	}
	return beat, nil
}

// ReleaseLeases frees projects for other replicas. A lease that is already lost is ignored.
func (s *Store) ReleaseLeases(ctx context.Context, replica string, leases ...Lease) error {
	var batch pgx.Batch
	// Like a heartbeat, this locks the replica first, so that the two cannot deadlock over leases.
	batch.Queue(`SELECT FROM replicas WHERE name = $1 FOR UPDATE`, replica)
	for _, lease := range leases {
		batch.Queue(freeLeases+` AND project = $3 AND epoch = $4`, replica, s.leaseTime(), lease.Project, lease.Epoch)
	}
	return s.send(ctx, "release leases", &batch)
}

// Leave frees all of a replica's projects, and tells the other replicas to take them.
func (s *Store) Leave(ctx context.Context, replica string) error {
	var batch pgx.Batch
	batch.Queue(`DELETE FROM replicas WHERE name = $1`, replica)
	batch.Queue(freeLeases, replica, s.leaseTime())
	left := signal{write: true}
	s.signals.queueNotices(&batch, []signal{left})
	if err := s.send(ctx, "leave", &batch); err != nil {
		return err
	}
	s.signals.deliver(left)
	return nil
}
