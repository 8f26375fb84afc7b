-- What a pause holds is also written on the policies and bindings that carry it.
CREATE TABLE pauses (
    id         TEXT COLLATE "C" PRIMARY KEY, -- that of the job which made it
    terms      TEXT NOT NULL, -- JSON: its owner, reason, target and clusters, and what it covers
    created_at BIGINT NOT NULL,
    expires_at BIGINT,
    ended_at   BIGINT
);
CREATE INDEX pauses_standing ON pauses (expires_at) WHERE ended_at IS NULL;
