//! What a worker writes. Each claim raises the job's fence, and a write counts only if it carries
//! the current one, so a worker that lost its lease can record nothing.

use karmada_gateway_proto::Timestamp;

use std::time::Duration;

use karmada_gateway_proto::v1::{Approval, Finding, JobState, ObjectResult, Problem, Step};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::{AnyConnection, AssertSqlSafe, Row, query, query_scalar};

use super::{Store, from_json, placeholders, promptly, state_from_word, state_to_word, to_json};
use crate::auth::Caller;
use crate::base::error::Result;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    pub steps: Vec<Step>,
    pub error: Option<Problem>,
    pub approval: Option<Approval>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    #[serde(default)]
    pub requires_other_approver: bool,
    #[serde(default)]
    pub approved_by: Vec<String>,
    #[serde(default)]
    pub retried_by: Option<String>,
    /// Unlike the two above, a retry does not clear it.
    #[serde(default)]
    pub replanned_by: Vec<String>,
    /// While it is set, a job in a final state has not finished: it keeps its locks, and is claimed again to go on undoing.
    #[serde(default)]
    pub unfinished_undo: Option<UnfinishedUndo>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnfinishedUndo {
    /// The job's error, before an undo failed too.
    pub cause: Problem,
    pub attempts: u32,
    pub since: Timestamp,
}

/// What a worker that still has its lease learns with each write.
#[derive(Debug, Default, PartialEq)]
pub struct Held {
    pub cancelled_by: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Lease {
    pub job_id: String,
    fence: i64,
}

pub struct Claim {
    pub lease: Lease,
    pub kind: String,
    pub state: JobState,
    pub caller: Caller,
    pub input: Value,
    pub progress: Progress,
    pub findings: Vec<Finding>,
}

/// Updates to a job that are recorded together or not at all.
#[derive(Default)]
pub struct JobUpdate {
    pub state: Option<JobState>,
    pub progress: Option<Progress>,
    /// New results, by their place in the job's list of objects.
    pub objects: Vec<(usize, ObjectResult)>,
    pub note: Option<(String, Value)>,
    /// One event each.
    pub messages: Vec<String>,
}

impl JobUpdate {
    pub fn event(message: impl Into<String>) -> Self {
        Self {
            messages: vec![message.into()],
            ..Self::default()
        }
    }
}

impl Store {
    /// Takes an unfinished job of one of these kinds that no worker holds: the oldest of the caller
    /// who has the fewest running, so that one caller's queue does not hold up another's.
    pub async fn claim(&self, kinds: &[&str], duration: Duration) -> Result<Option<Claim>> {
        let mut arguments = Vec::new();
        let kinds = placeholders(&mut arguments, kinds.iter().map(|kind| (*kind).to_owned()));
        // The test is made twice: PostgreSQL repeats only the outer one after waiting for a rival.
        let free = "finished_at IS NULL AND lease_until <= (SELECT now_ms FROM clock)
            AND (state <> 'waiting' OR cancelled_by IS NOT NULL)";
        let running =
            "SELECT count(*) FROM jobs AS other WHERE other.caller_user = jobs.caller_user
            AND other.finished_at IS NULL AND other.lease_until > (SELECT now_ms FROM clock)";
        let sql = format!(
            "UPDATE jobs SET fence = fence + 1, lease_until = (SELECT now_ms FROM clock) + ${}
             WHERE {free} AND id = (SELECT id FROM jobs WHERE {free} AND kind IN ({kinds}) ORDER BY ({running}), created_at LIMIT 1)
             RETURNING id, fence, kind, state, caller, input, progress, findings",
            arguments.len() + 1
        );
        let update = arguments
            .into_iter()
            .fold(query(AssertSqlSafe(sql)), |query, kind| query.bind(kind));
        // On a connection that has gone silent, the runner would wait for ever.
        let claiming =
            promptly(async { Ok(update.bind(millis(duration)).fetch_all(&self.pool).await?) });
        let Some(row) = claiming.await?.pop() else {
            return Ok(None);
        };
        Ok(Some(Claim {
            lease: Lease {
                job_id: row.try_get("id")?,
                fence: row.try_get("fence")?,
            },
            kind: row.try_get("kind")?,
            state: state_from_word(row.try_get("state")?)?,
            caller: from_json(row.try_get("caller")?)?,
            input: from_json(row.try_get("input")?)?,
            progress: from_json(row.try_get("progress")?)?,
            findings: from_json(row.try_get("findings")?)?,
        }))
    }

    /// Makes the lease end `duration` from now. `None` if it has passed to another worker.
    pub async fn renew(&self, lease: &Lease, duration: Duration) -> Result<Option<Held>> {
        let update = query_scalar(
            "UPDATE jobs SET lease_until = (SELECT now_ms FROM clock) \
             + $1 WHERE id = $2 AND fence = $3 RETURNING cancelled_by",
        );
        let update = update
            .bind(millis(duration))
            .bind(&lease.job_id)
            .bind(lease.fence);
        Ok(update
            .fetch_all(&self.pool)
            .await?
            .pop()
            .map(|cancelled_by| Held { cancelled_by }))
    }

    /// `None`, with nothing written, if the lease has passed to another worker or the job has ended.
    pub async fn record(
        &self,
        lease: &Lease,
        step: &str,
        change: &JobUpdate,
    ) -> Result<Option<Held>> {
        let id = &lease.job_id;
        let is_undone = |progress: &Progress| progress.unfinished_undo.is_none();
        let ends =
            change.state.is_some_and(JobState::is_final) && change.progress.iter().all(is_undone);
        let mut transaction = self.begin().await?;
        let update = query_scalar(
            "UPDATE jobs SET state = COALESCE($1, state), progress = COALESCE($2, progress),
                 started_at = COALESCE(started_at, (SELECT now_ms FROM clock)),
                 finished_at = CASE WHEN $3 THEN (SELECT now_ms FROM clock) END
             WHERE id = $4 AND fence = $5 AND finished_at IS NULL RETURNING cancelled_by",
        )
        .bind(change.state.map(state_to_word))
        .bind(change.progress.as_ref().map(to_json).transpose()?)
        .bind(ends)
        .bind(id)
        .bind(lease.fence);
        let Some(cancelled_by) = update.fetch_all(&mut *transaction).await?.pop() else {
            return Ok(None);
        };
        for (ordinal, object) in &change.objects {
            put_object(&mut transaction, id, *ordinal, object).await?;
        }
        if let Some((name, note)) = &change.note {
            put_note(&mut transaction, id, name, note).await?;
        }
        for message in &change.messages {
            append_event(&mut transaction, id, step, message).await?;
        }
        if ends {
            unlock_all(&mut transaction, id).await?;
        }
        transaction.commit().await?;
        self.changed.send_replace(());
        Ok(Some(Held { cancelled_by }))
    }

    /// Takes one more lock for a running job. True if the job has it now, or had it already.
    pub async fn try_lock(&self, lease: &Lease, object: &str) -> Result<bool> {
        let insert = query(
            "INSERT INTO job_locks (object, job_id)
             SELECT $1, id FROM jobs WHERE id = $2 AND fence = $3 AND finished_at IS NULL
             ON CONFLICT DO NOTHING",
        );
        insert
            .bind(object)
            .bind(&lease.job_id)
            .bind(lease.fence)
            .execute(&self.pool)
            .await?;
        let select = query_scalar("SELECT job_id FROM job_locks WHERE object = $1").bind(object);
        let holder: Option<String> = select.fetch_optional(&self.pool).await?;
        Ok(holder.as_ref() == Some(&lease.job_id))
    }

    pub async fn unlock(&self, lease: &Lease, object: &str) -> Result<()> {
        let delete = query(
            "DELETE FROM job_locks WHERE object = $1 AND job_id = (SELECT id FROM jobs WHERE id = $2 AND fence = $3)",
        );
        delete
            .bind(object)
            .bind(&lease.job_id)
            .bind(lease.fence)
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    pub async fn note(&self, job_id: &str, name: &str) -> Result<Option<Value>> {
        let select = query_scalar("SELECT note FROM job_notes WHERE job_id = $1 AND name = $2");
        let note: Option<String> = select
            .bind(job_id)
            .bind(name)
            .fetch_optional(&self.pool)
            .await?;
        note.as_deref().map(from_json).transpose()
    }
}

pub(super) fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

pub(super) async fn put_object(
    connection: &mut AnyConnection,
    job_id: &str,
    ordinal: usize,
    object: &ObjectResult,
) -> Result<()> {
    let upsert = query(
        "INSERT INTO job_objects (job_id, ordinal, result) VALUES ($1, $2, $3)
         ON CONFLICT (job_id, ordinal) DO UPDATE SET result = excluded.result",
    );
    upsert
        .bind(job_id)
        .bind(ordinal as i64)
        .bind(to_json(object)?)
        .execute(connection)
        .await?;
    Ok(())
}

pub(super) async fn unlock_all(connection: &mut AnyConnection, job_id: &str) -> Result<()> {
    let delete = query("DELETE FROM job_locks WHERE job_id = $1");
    delete.bind(job_id).execute(connection).await?;
    Ok(())
}

pub(super) async fn put_note(
    connection: &mut AnyConnection,
    job_id: &str,
    name: &str,
    note: &impl Serialize,
) -> Result<()> {
    let upsert = query(
        "INSERT INTO job_notes (job_id, name, note) VALUES ($1, $2, $3)
         ON CONFLICT (job_id, name) DO UPDATE SET note = excluded.note",
    );
    upsert
        .bind(job_id)
        .bind(name)
        .bind(to_json(note)?)
        .execute(connection)
        .await?;
    Ok(())
}

/// The job's row numbers its events, so they commit in order and without gaps.
pub(super) async fn append_event(
    connection: &mut AnyConnection,
    job_id: &str,
    step: &str,
    message: &str,
) -> Result<()> {
    query("UPDATE jobs SET last_event = last_event + 1 WHERE id = $1")
        .bind(job_id)
        .execute(&mut *connection)
        .await?;
    let insert = query(
        "INSERT INTO job_events (job_id, id, recorded_at, state, step, message)
         SELECT id, last_event, (SELECT now_ms FROM clock), state, $1, $2 FROM jobs WHERE id = $3",
    );
    // PostgreSQL cannot store a NUL in text.
    insert
        .bind(step)
        .bind(message.replace('\0', "\u{fffd}"))
        .bind(job_id)
        .execute(connection)
        .await?;
    Ok(())
}
