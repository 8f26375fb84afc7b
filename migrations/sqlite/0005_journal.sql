-- Every job's changes of state and the alerts about pauses, in one order. Ids have no gaps, and only the oldest
-- entries are ever deleted, so a reader can tell that it has missed none.
CREATE TABLE journal (
    id          INTEGER PRIMARY KEY,
    recorded_at BIGINT NOT NULL,
    event       TEXT NOT NULL, -- such as job.failed or pause.overdue
    subject     TEXT NOT NULL, -- the id of the job or the pause
    kind        TEXT,
    caller_user TEXT,
    clusters    TEXT, -- JSON
    job_event   BIGINT, -- the entry of the job's own log that tells of the change
    pause       TEXT -- JSON
);
CREATE INDEX journal_by_time ON journal (recorded_at);

-- Background work that one replica does at a time.
CREATE TABLE duties (
    name        TEXT NOT NULL PRIMARY KEY,
    fence       BIGINT NOT NULL DEFAULT 0, -- grows with each turn
    lease_until BIGINT NOT NULL DEFAULT 0,
    read_up_to  BIGINT NOT NULL, -- the last entry of the journal that it has looked at
    memory      TEXT -- JSON: what one turn leaves for the next
);

-- The entries of the journal that a webhook's receiver has yet to take.
CREATE TABLE deliveries (
    duty       TEXT NOT NULL,
    entry      BIGINT NOT NULL,
    rejections BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (duty, entry)
);

CREATE TRIGGER job_recorded AFTER INSERT ON jobs
BEGIN
    INSERT INTO journal (recorded_at, event, subject, kind, caller_user, clusters, job_event)
    VALUES ((SELECT now_ms FROM clock), 'job.' || NEW.state, NEW.id, NEW.kind, NEW.caller_user, NEW.clusters, NEW.last_event + 1);
END;

CREATE TRIGGER job_state_changed AFTER UPDATE OF state ON jobs WHEN OLD.state <> NEW.state
BEGIN
    INSERT INTO journal (recorded_at, event, subject, kind, caller_user, clusters, job_event)
    VALUES ((SELECT now_ms FROM clock), 'job.' || NEW.state, NEW.id, NEW.kind, NEW.caller_user, NEW.clusters, NEW.last_event + 1);
END;
