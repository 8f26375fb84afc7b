-- Every job's changes of state and the alerts about pauses, in one order. Ids have no gaps, and only the oldest
-- entries are ever deleted, so a reader can tell that it has missed none.
CREATE TABLE journal (
    id          BIGINT PRIMARY KEY,
    recorded_at BIGINT NOT NULL,
    event       TEXT NOT NULL, -- such as job.failed or pause.overdue
    subject     TEXT COLLATE "C" NOT NULL, -- the id of the job or the pause
    kind        TEXT,
    caller_user TEXT,
    clusters    TEXT, -- JSON
    job_event   BIGINT, -- the entry of the job's own log that tells of the change
    pause       TEXT -- JSON
);
CREATE INDEX journal_by_time ON journal (recorded_at);

-- Background work that one replica does at a time.
CREATE TABLE duties (
    name        TEXT PRIMARY KEY,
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

-- A sequence would let a later id commit first, and a reader would pass over the earlier one. The lock lasts until
-- the commit, so ids become visible in their order.
CREATE FUNCTION number_journal_entry() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(TG_RELID::BIGINT);
    NEW.id := (SELECT COALESCE(max(id), 0) + 1 FROM journal);
    RETURN NEW;
END $$;
CREATE TRIGGER journal_numbered BEFORE INSERT ON journal FOR EACH ROW EXECUTE FUNCTION number_journal_entry();

CREATE FUNCTION journal_job_state() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO journal (recorded_at, event, subject, kind, caller_user, clusters, job_event)
    VALUES ((SELECT now_ms FROM clock), 'job.' || NEW.state, NEW.id, NEW.kind, NEW.caller_user, NEW.clusters, NEW.last_event + 1);
    RETURN NULL;
END $$;

-- These run as part of the commit. So that lock is the last that a transaction takes and cannot deadlock, and a
-- replica that freezes in a transaction does not hold it.
CREATE CONSTRAINT TRIGGER job_recorded AFTER INSERT ON jobs DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION journal_job_state();
CREATE CONSTRAINT TRIGGER job_state_changed AFTER UPDATE OF state ON jobs DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW WHEN (OLD.state <> NEW.state) EXECUTE FUNCTION journal_job_state();
