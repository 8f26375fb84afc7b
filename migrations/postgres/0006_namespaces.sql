-- The one namespace that a job keeps to, where rights on jobs count too. It is null for a wider job, and for an earlier one.
ALTER TABLE jobs ADD COLUMN namespace TEXT;
CREATE INDEX jobs_by_namespace ON jobs (namespace, created_at, id) WHERE namespace IS NOT NULL;
