-- Times are milliseconds since the Unix epoch. Columns said to hold JSON are text, so that both
-- databases run the same queries.

-- The time, under the same name as in PostgreSQL.
CREATE VIEW clock AS SELECT CAST(unixepoch('subsec') * 1000 AS INTEGER) AS now_ms;

CREATE TABLE jobs (
    id              TEXT NOT NULL PRIMARY KEY,
    kind            TEXT NOT NULL,
    state           TEXT NOT NULL,
    caller_user     TEXT NOT NULL,
    caller          TEXT NOT NULL, -- JSON: the user and groups that the job runs as
    clusters        TEXT NOT NULL, -- JSON
    request         TEXT NOT NULL, -- JSON: what the caller asked for
    input           TEXT NOT NULL, -- JSON: what the steps work from
    progress        TEXT NOT NULL, -- JSON: the steps' states, the approval and the error
    findings        TEXT NOT NULL, -- JSON: the warnings and accepted risks of its plan
    locks           TEXT NOT NULL, -- JSON: what a retry must lock again
    cancelled_by    TEXT,
    idempotency_key TEXT,
    created_at      BIGINT NOT NULL,
    started_at      BIGINT,
    finished_at     BIGINT,
    fence           BIGINT NOT NULL DEFAULT 0, -- grows with each claim
    lease_until     BIGINT NOT NULL DEFAULT 0,
    last_event      BIGINT NOT NULL DEFAULT 0,
    UNIQUE (caller_user, idempotency_key)
);
CREATE INDEX jobs_by_time ON jobs (created_at, id);
CREATE INDEX jobs_by_caller ON jobs (caller_user, created_at, id);
CREATE INDEX jobs_unfinished ON jobs (created_at) WHERE finished_at IS NULL;

CREATE TABLE job_clusters (
    job_id  TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE,
    cluster TEXT NOT NULL,
    PRIMARY KEY (job_id, cluster)
);

CREATE TABLE job_objects (
    job_id  TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE,
    ordinal BIGINT NOT NULL,
    result  TEXT NOT NULL, -- JSON
    PRIMARY KEY (job_id, ordinal)
);

CREATE TABLE job_events (
    job_id      TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE,
    id          BIGINT NOT NULL,
    recorded_at BIGINT NOT NULL,
    state       TEXT NOT NULL,
    step        TEXT NOT NULL,
    message     TEXT NOT NULL,
    PRIMARY KEY (job_id, id)
);

-- What one step leaves for a later one.
CREATE TABLE job_notes (
    job_id TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE,
    name   TEXT NOT NULL,
    note   TEXT NOT NULL, -- JSON
    PRIMARY KEY (job_id, name)
);

-- The objects of the jobs that have not ended.
CREATE TABLE job_locks (
    object TEXT NOT NULL PRIMARY KEY,
    job_id TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE
);
CREATE INDEX job_locks_by_job ON job_locks (job_id);
