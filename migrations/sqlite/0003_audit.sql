CREATE TABLE audit (
    id          TEXT PRIMARY KEY,
    recorded_at BIGINT NOT NULL,
    request_id  TEXT NOT NULL,
    caller_user TEXT NOT NULL,
    operation   TEXT NOT NULL,
    outcome     TEXT NOT NULL,
    target      TEXT NOT NULL, -- JSON, in lower case, for searching
    record      TEXT NOT NULL  -- JSON: all of it
);
CREATE INDEX audit_by_time ON audit (recorded_at, id);
CREATE INDEX audit_by_caller ON audit (caller_user, recorded_at, id);
CREATE INDEX audit_by_request ON audit (request_id);

CREATE INDEX jobs_by_end ON jobs (finished_at);
