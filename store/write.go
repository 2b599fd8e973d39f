package store

import (
	"bytes"
	"context"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/record"
)

// Write describes a caller's request.
type Write struct {
	// Target is the name of a cluster or pool.
	Target string
	Method string
	Author string
	// Options names the request's switches that are on.
	Options []string
	// RequestID is optional, and unique in a project. RequestHash tells a retry from another request.
	RequestID   string
	RequestHash []byte
	// Manifests names the resources that the write takes from manifests. Rollout names the rollout
	// that makes it, if one does.
	Manifests []string
	Rollout   string
	// Changes are audited with a new rollout. Those of a cluster or pool come with the write's result.
	Changes []*pb.Change
}

func (w Write) auditEntry() *pb.AuditEntry {
	return &pb.AuditEntry{Caller: w.Author, Method: w.Method, Resource: w.Target, Options: w.Options, Changes: w.Changes, Code: "OK"}
}

// Write locks the target's cluster, and saves what change makes of it together with the operation,
// revisions and audit entry. change gets nil if there is no such cluster, may be called again, and
// must not wait for anything. A request that was already accepted returns its operation.
func (s *Store) Write(ctx context.Context, w Write, change func(before *record.Cluster) (record.WriteResult, error)) (*longrunningpb.Operation, error) {
	// No lock covers a cluster or request ID that does not exist yet. The loser of a race to insert
	// one finds it on the next try.
	const tries = 3
	for try := 1; ; try++ {
		operation, err := s.tryWrite(ctx, w, change)
		if try == tries || !isDuplicate(err) {
			return operation, err
		}
	}
}

func (s *Store) tryWrite(ctx context.Context, w Write, change func(*record.Cluster) (record.WriteResult, error)) (*longrunningpb.Operation, error) {
	c := &changes{cluster: record.ClusterOf(w.Target), now: s.Now(), resourceIn: s.ResourceIn}
	var locked []bool
	var rows []row
	var earlier []operationRow
	var outside []record.Revision
	read := func(batch *pgx.Batch) {
		// The read is a statement of its own, so that its snapshot is taken once the lock is held.
		batch.Queue(`SELECT true FROM clusters WHERE name = $1 FOR UPDATE`, c.cluster).Query(into(&locked, pgx.RowTo[bool]))
		batch.Queue(loadCluster, c.cluster).Query(into(&rows, scanRow))
		if w.RequestID != "" {
			batch.Queue(selectByRequest, record.Project(w.Target), w.RequestID).Query(into(&earlier, scanOperation))
		}
		if len(w.Manifests) > 0 {
			batch.Queue(selectOutside, c.cluster).Query(into(&outside, scanOutside))
		}
	}
	var operation *longrunningpb.Operation
	var written, raced bool
	err := s.transact(ctx, "write "+w.Target, read, c, func() (err error) {
		if len(earlier) > 0 {
			operation, err = earlier[0].replay(w)
			return err
		}
		raced = len(locked) == 0 && len(rows) > 0
		if raced {
			return nil
		}
		clusters, err := assemble(rows)
		if err != nil {
			return err
		}
		before := append(clusters, nil)[0]
		if before != nil && len(outside) > 0 {
			before.OutsideWrites = byResource(outside)
		}
		result, err := change(before)
		if err != nil {
			return err
		}
		if err := s.hooks.Admit(w.Author, before, result); err != nil {
			return err
		}
		written = result.After != before
		if before == nil && written {
			c.Queue(`INSERT INTO leases (project, expire_time) VALUES ($1, `+leaseNow+`) ON CONFLICT DO NOTHING`,
				record.Project(w.Target), s.leaseTime())
		}
		c.addNotices(s.hooks.WriteNotices(before, result, c.now))
		operation, err = c.accept(w, before, result)
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case raced: // The cluster was made between the lock and the read.
		return s.tryWrite(ctx, w, change)
	case written:
		s.signals.publish(signal{cluster: c.cluster, write: true})
	}
	return operation, nil
}

// accept queues all that an accepted write stores.
func (c *changes) accept(w Write, before *record.Cluster, result record.WriteResult) (*longrunningpb.Operation, error) {
	id, err := uuid.NewV7()
	if err != nil {
		return nil, err
	}
	op := operationRow{id: id, target: w.Target, verb: result.Verb, author: w.Author, createTime: c.now}
	var uid string
	var generation int64
	if after := result.After; after != nil && after != before {
		uid = after.Resource.GetUid()
		generation = after.Generation
		after.Due = true
	} else if result.Joined > 0 {
		uid = before.Resource.GetUid()
		generation = result.Joined
	}
	c.save(before, result.After)
	if before != nil && result.After == nil {
		c.keepGrants(before)
	}
	c.keepRevisions(w, before, result)
	fate := "was released"
	if result.Verb == "delete" {
		fate = "was deleted"
	}
	for _, name := range result.Dropped {
		c.abort(name, fate)
	}
	for _, outcome := range result.Overtaken {
		c.conclude(outcome, result.After)
	}
	if result.Done {
		op.endTime = &c.now
		op.response = c.packed(c.resourceIn(result.After, w.Target))
	}
	c.Queue(`INSERT INTO operations (id, project, cluster, target, generation, verb, author, create_time, end_time, response, request_id, request_hash)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, nullif($11, ''), $12)`,
		[16]byte(id), record.Project(w.Target), c.cluster, w.Target, generation, op.verb, op.author, c.now, op.endTime, op.response, w.RequestID, w.RequestHash)
	entry := w.auditEntry()
	entry.Changes = result.Changes
	entry.Operation = op.name()
	c.audit(record.Project(w.Target), entry, uid, generation)
	return op.operation()
}

// Replay returns the operation of a request that was already accepted, or ErrNotFound.
func (s *Store) Replay(ctx context.Context, w Write) (*longrunningpb.Operation, error) {
	earlier, err := one(ctx, s, "look for the request", scanOperation, selectByRequest, record.Project(w.Target), w.RequestID)
	if err != nil {
		return nil, err
	}
	return earlier.replay(w)
}

func (o operationRow) replay(w Write) (*longrunningpb.Operation, error) {
	if !bytes.Equal(o.requestHash, w.RequestHash) {
		return nil, ErrRequestID
	}
	return o.operation()
}

// transact runs a transaction in two round trips: the reads, and then what decide queued in c.
func (s *Store) transact(ctx context.Context, action string, read func(*pgx.Batch), c *changes, decide func() error) error {
	var conn *pgxpool.Conn
	err := within(ctx, callTimeout, func(ctx context.Context) (err error) {
		conn, err = s.pool.Acquire(ctx)
		return err
	})
	if err != nil {
		return failure(action, err)
	}
	defer func() {
		if conn.Conn().PgConn().TxStatus() != 'I' {
			// If this fails, Release closes the connection.
			_ = within(ctx, queryTimeout, func(ctx context.Context) error { return conn.Conn().PgConn().Exec(ctx, `ROLLBACK`).Close() })
		}
		conn.Release()
	}()
	var reads pgx.Batch
	reads.Queue(`BEGIN`)
	read(&reads)
	send := func(batch *pgx.Batch) error {
		return s.do(ctx, action, func(ctx context.Context) error {
			return within(ctx, queryTimeout, func(ctx context.Context) error { return conn.SendBatch(ctx, batch).Close() })
		})
	}
	if err := send(&reads); err != nil {
		return err
	}
	if err := decide(); err != nil {
		return err
	}
	if c.err != nil {
		return failure(action, c.err)
	}
	c.Queue(`COMMIT`)
	return send(&c.Batch)
}
