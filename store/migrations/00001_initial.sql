-- +goose Up
CREATE TABLE fleet (
    one           boolean PRIMARY KEY DEFAULT true CONSTRAINT fleet_is_one_row CHECK (one),
    paused        boolean NOT NULL DEFAULT false,
    pause_reason  text    NOT NULL DEFAULT '',
    max_rotations integer NOT NULL DEFAULT 10
);
INSERT INTO fleet DEFAULT VALUES;

CREATE TABLE replicas (
    name        text PRIMARY KEY,
    expire_time timestamptz NOT NULL
);

-- A row is never deleted, so that no epoch is used twice.
CREATE TABLE leases (
    project     text COLLATE "C" PRIMARY KEY,
    replica     text        NOT NULL DEFAULT '',
    epoch       bigint      NOT NULL DEFAULT 0,
    -- In the past, this is when the project became free.
    expire_time timestamptz NOT NULL,
    -- This makes a new epoch a change of key, which conflicts with the lock that fence takes.
    UNIQUE (project, epoch)
);

-- Names sort bytewise, so all that lies under a parent is one range of the primary key.
CREATE TABLE clusters (
    name        text COLLATE "C" PRIMARY KEY,
    uid         text    NOT NULL,
    generation  bigint  NOT NULL,
    due         boolean NOT NULL,
    labels      text[]  NOT NULL,
    changed     bigint  NOT NULL,
    reconciling boolean NOT NULL,
    declaration bytea   NOT NULL,
    requests    json    NOT NULL,
    status      bytea,
    observed    bytea,
    memory      json    NOT NULL
) WITH (fillfactor = 70);
CREATE INDEX clusters_due ON clusters (name) WHERE due;

-- Each label stands twice, as "key" and "key=value", here and in clusters.labels.
CREATE TABLE cluster_labels (
    label   text COLLATE "C",
    cluster text COLLATE "C",
    PRIMARY KEY (label, cluster)
);

CREATE TABLE pools (
    name        text COLLATE "C" PRIMARY KEY,
    changed     bigint  NOT NULL,
    reconciling boolean NOT NULL,
    declaration bytea   NOT NULL,
    requests    json    NOT NULL,
    status      bytea,
    observed    bytea,
    memory      json    NOT NULL
) WITH (fillfactor = 70);

CREATE TABLE claims (
    cluster text COLLATE "C",
    claim   text COLLATE "C",
    PRIMARY KEY (cluster, claim)
);
CREATE INDEX claims_by_claim ON claims (claim);

CREATE TABLE revisions (
    resource    text COLLATE "C",
    revision    bigint,
    author      text        NOT NULL,
    create_time timestamptz NOT NULL,
    declaration bytea       NOT NULL,
    PRIMARY KEY (resource, revision)
);

CREATE TABLE operations (
    -- A version 7 UUID, which sorts by time.
    id           uuid PRIMARY KEY,
    project      text COLLATE "C" NOT NULL,
    cluster      text COLLATE "C" NOT NULL,
    target       text COLLATE "C" NOT NULL,
    generation   bigint      NOT NULL,
    verb         text        NOT NULL,
    author       text        NOT NULL,
    create_time  timestamptz NOT NULL,
    end_time     timestamptz,
    error        bytea,
    response     bytea,
    request_id   text COLLATE "C",
    request_hash bytea
);
CREATE INDEX operations_by_project ON operations (project, id);
CREATE INDEX operations_by_target ON operations (target, id);
CREATE INDEX operations_open ON operations (cluster) WHERE end_time IS NULL;
CREATE INDEX operations_open_by_id ON operations (id) WHERE end_time IS NULL;
CREATE INDEX operations_ended ON operations (end_time) WHERE end_time IS NOT NULL;
CREATE UNIQUE INDEX operations_by_request ON operations (project, request_id) WHERE request_id IS NOT NULL;

CREATE TABLE events (
    cluster         text COLLATE "C",
    id              bigint GENERATED ALWAYS AS IDENTITY,
    resource        text COLLATE "C" NOT NULL,
    -- With the generation, this names the write that the event followed from.
    uid             text COLLATE "C" NOT NULL,
    generation      bigint      NOT NULL,
    create_time     timestamptz NOT NULL,
    cloud_operation text        NOT NULL,
    event           bytea       NOT NULL,
    PRIMARY KEY (cluster, id)
);
CREATE INDEX events_by_resource ON events (resource, id);
CREATE INDEX events_by_write ON events (uid, generation) WHERE cloud_operation <> '';
CREATE INDEX events_by_time ON events USING brin (create_time) WITH (autosummarize = on);

CREATE TABLE audit (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    project     text COLLATE "C" NOT NULL,
    uid         text COLLATE "C" NOT NULL,
    generation  bigint      NOT NULL,
    create_time timestamptz NOT NULL,
    entry       bytea       NOT NULL
);
CREATE INDEX audit_by_project ON audit (project, id);
CREATE INDEX audit_by_time ON audit USING brin (create_time) WITH (autosummarize = on);

-- The two functions raise errors, so that a whole pass is one round trip, and a stalled replica
-- holds no lock between statements.

-- +goose StatementBegin
CREATE FUNCTION fence(_project text, _epoch bigint, _now timestamptz, _cluster text, _uid text, _generation bigint)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- KEY SHARE lets the holder renew meanwhile, and keeps out a takeover, which locks FOR UPDATE.
    PERFORM FROM leases
    WHERE project = _project AND epoch = _epoch AND expire_time > coalesce(_now, clock_timestamp())
    FOR KEY SHARE;
    IF NOT FOUND THEN
        RAISE 'lease lost' USING ERRCODE = 'WL001';
    END IF;
    PERFORM FROM clusters WHERE name = _cluster AND uid = _uid AND generation = _generation FOR UPDATE;
    IF NOT FOUND THEN
        RAISE 'cluster changed' USING ERRCODE = 'WL002';
    END IF;
END $$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION hold_claims(_cluster text, _claims text[], _capped text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _claim text;
    _cap   integer;
BEGIN
    DELETE FROM claims WHERE cluster = _cluster AND claim <> ALL (_claims);
    FOREACH _claim IN ARRAY _claims LOOP
        CONTINUE WHEN EXISTS (SELECT FROM claims WHERE cluster = _cluster AND claim = _claim);
        -- The fleet's row puts all takers in one line, so the count below is final.
        SELECT CASE _claim WHEN _capped THEN max_rotations ELSE 1 END INTO _cap FROM fleet FOR UPDATE;
        IF (SELECT count(*) FROM claims WHERE claim = _claim) >= _cap THEN
            RAISE '%', _claim USING ERRCODE = 'WL003';
        END IF;
        INSERT INTO claims VALUES (_cluster, _claim);
    END LOOP;
END $$;
-- +goose StatementEnd

-- Where the data was when a replica last used it. A backup carries the row along, which gives it away.
CREATE TABLE origin (
    one      boolean PRIMARY KEY DEFAULT true CONSTRAINT origin_is_one_row CHECK (one),
    home     text        NOT NULL,
    timeline text        NOT NULL,
    use_time timestamptz NOT NULL
);

-- +goose StatementBegin
CREATE FUNCTION hold_restored(_evidence text) RETURNS void LANGUAGE sql AS $$
    UPDATE fleet SET paused = true, pause_reason = 'the database seems restored from a backup (' || _evidence ||
        '); apply the current manifests, review the drift, then resume the fleet';
$$;
-- +goose StatementEnd

-- _known is the use_time that the caller last saw, if any. The result is the one to remember.
-- +goose StatementBegin
CREATE FUNCTION check_origin(_now timestamptz, _known timestamptz) RETURNS timestamptz LANGUAGE plpgsql AS $$
DECLARE
    -- A dump or a copy gets other object IDs or another server. A standby has its primary's.
    _home     text := (SELECT oid FROM pg_database WHERE datname = current_database()) || '/' || 'origin'::regclass::oid;
    _timeline text := '';
    _was      origin;
BEGIN
    BEGIN
        _home := _home || '/' || (pg_control_system()).system_identifier;
        _timeline := left(pg_walfile_name(pg_current_wal_lsn()), 8);
    EXCEPTION WHEN OTHERS THEN
        -- Some hosted servers keep these to themselves.
    END;
    SELECT * INTO _was FROM origin;
    IF _was.home <> _home THEN
        PERFORM hold_restored('it is a copy');
    ELSIF _was.use_time < _known - interval '30 seconds' THEN
        PERFORM hold_restored('it has gone back in time');
    ELSIF _was.timeline <> _timeline AND _was.use_time < _now - interval '5 minutes' THEN
        -- A failover also starts a timeline, but from data that was in use until just now.
        PERFORM hold_restored('it was recovered to an earlier time');
    ELSIF _was.timeline = _timeline AND _was.use_time > _now - interval '10 seconds' THEN
        RETURN _was.use_time;
    END IF;
    INSERT INTO origin VALUES (true, _home, _timeline, _now)
        ON CONFLICT (one) DO UPDATE SET home = _home, timeline = _timeline, use_time = _now;
    RETURN _now;
END $$;
-- +goose StatementEnd
