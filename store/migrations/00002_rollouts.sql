-- +goose Up
CREATE TABLE rollouts (
    name         text COLLATE "C" PRIMARY KEY,
    uid          text    NOT NULL,
    -- This counts saves, each of which names the version that it follows.
    version      bigint  NOT NULL,
    active       boolean NOT NULL,
    projects     text[]  NOT NULL,
    request_hash bytea,
    last_resume  text    NOT NULL,
    declaration  bytea   NOT NULL,
    status       bytea   NOT NULL
) WITH (fillfactor = 70);
CREATE INDEX rollouts_active ON rollouts (name) WHERE active;

CREATE TABLE rollout_targets (
    -- The rollout's uid.
    rollout  text COLLATE "C",
    position integer,
    target   bytea NOT NULL,
    PRIMARY KEY (rollout, position)
);
