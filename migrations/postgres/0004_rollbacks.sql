-- The job that this one rolls back. It is no foreign key, because that job may be pruned first.
ALTER TABLE jobs ADD COLUMN rolls_back TEXT;
UPDATE jobs SET rolls_back = lower(NULLIF(request::json ->> 'id', '')) WHERE kind IN ('rollback', 'failback');
CREATE INDEX jobs_by_rollback ON jobs (rolls_back) WHERE rolls_back IS NOT NULL;
