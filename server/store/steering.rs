//! What a person does to a job: approve, cancel or retry it.

use std::collections::BTreeSet;

use karmada_gateway_proto::v1::{Finding, JobState, ObjectResult};
use serde_json::Value;
use sqlx::{AnyConnection, Row, query};

use super::leases::{append_event, put_note, put_object, unlock_all};
use super::submit::{PLANNED, Planned, lock};
use super::{Progress, Store, from_json, state_from_word, state_to_word, to_json};
use crate::auth::Caller;
use crate::base::error::Result;

pub struct JobStatus {
    pub state: JobState,
    pub progress: Progress,
    pub cancelled_by: Option<String>,
    /// Set it to have the job go on from a new plan.
    pub replanned: Option<Replanned>,
}

/// What replaces a job's plan.
pub struct Replanned {
    /// The job runs as this caller from now on.
    pub caller: Caller,
    pub input: Value,
    pub locks: BTreeSet<String>,
    pub findings: Vec<Finding>,
    pub planned: Planned,
    /// `None` keeps the objects and their results.
    pub objects: Option<Vec<ObjectResult>>,
}

impl Store {
    /// Lets `change` edit a job while no worker can, and logs the message that it returns.
    ///
    /// A job that it queues is free for the next worker at once.
    pub async fn steer(
        &self,
        id: &str,
        dry_run: bool,
        change: impl FnOnce(&mut JobStatus) -> Result<String>,
    ) -> Result<()> {
        let mut transaction = self.begin().await?;
        // An update, because that locks the row on both databases.
        let select = query(
            "UPDATE jobs SET fence = fence WHERE id = $1 RETURNING state, progress, cancelled_by",
        );
        let row = select
            .bind(id)
            .fetch_all(&mut *transaction)
            .await?
            .pop()
            .ok_or(sqlx::Error::RowNotFound)?;
        let before = state_from_word(row.try_get("state")?)?;
        let mut standing = JobStatus {
            state: before,
            progress: from_json(row.try_get("progress")?)?,
            cancelled_by: row.try_get("cancelled_by")?,
            replanned: None,
        };
        let message = change(&mut standing)?;
        if let Some(replanned) = &standing.replanned {
            replace_plan(&mut transaction, id, replanned).await?;
        }
        let update =
            query("UPDATE jobs SET state = $1, progress = $2, cancelled_by = $3 WHERE id = $4")
                .bind(state_to_word(standing.state))
                .bind(to_json(&standing.progress)?)
                .bind(standing.cancelled_by)
                .bind(id);
        update.execute(&mut *transaction).await?;
        let has_finished = standing.state.is_final() && standing.progress.unfinished_undo.is_none();
        if standing.state != before || has_finished {
            let take_from_worker = query(
                "UPDATE jobs SET fence = fence + 1, lease_until = 0,
                     finished_at = CASE WHEN $1 THEN COALESCE(finished_at, (SELECT now_ms FROM clock)) END
                 WHERE id = $2",
            );
            take_from_worker
                .bind(has_finished)
                .bind(id)
                .execute(&mut *transaction)
                .await?;
        }
        if has_finished {
            unlock_all(&mut transaction, id).await?;
        }
        append_event(&mut transaction, id, "", &message).await?;
        if dry_run {
            return Ok(transaction.rollback().await?);
        }
        transaction.commit().await?;
        self.submitted.send_replace(());
        self.changed.send_replace(());
        Ok(())
    }

    /// Adds a line to a job's log, for something that was done about it from outside.
    pub async fn remark(&self, id: &str, message: &str) -> Result<()> {
        self.steer(id, false, |_| Ok(message.to_owned())).await
    }
}

async fn replace_plan(connection: &mut AnyConnection, id: &str, new: &Replanned) -> Result<()> {
    unlock_all(connection, id).await?;
    if let Some(taken) = lock(connection, id, &new.locks).await? {
        return Err(taken.into());
    }
    query("UPDATE jobs SET caller = $1, input = $2, locks = $3, findings = $4 WHERE id = $5")
        .bind(to_json(&new.caller)?)
        .bind(new.input.to_string())
        .bind(to_json(&new.locks)?)
        .bind(to_json(&new.findings)?)
        .bind(id)
        .execute(&mut *connection)
        .await?;
    if let Some(objects) = &new.objects {
        let forget = query("DELETE FROM job_objects WHERE job_id = $1");
        forget.bind(id).execute(&mut *connection).await?;
        for (ordinal, object) in objects.iter().enumerate() {
            put_object(connection, id, ordinal, object).await?;
        }
    }
    put_note(connection, id, PLANNED, &new.planned).await
}
