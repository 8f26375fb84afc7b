//! What a person does to a job: approve, cancel or retry it.

use karmada_gateway_proto::v1::JobState;
use sqlx::{Row, query};

use super::leases::append_event;
use super::submit::lock;
use super::{Progress, Store, from_json, state_from_word, state_to_word, to_json};
use crate::base::error::Result;

pub struct JobStatus {
    pub state: JobState,
    pub progress: Progress,
    pub cancelled_by: Option<String>,
}

impl Store {
    /// Lets `change` edit a job while no worker can, and logs the message that it returns.
    ///
    /// A job that it queues is free for the next worker at once, and gets its locks back.
    pub async fn steer(
        &self,
        id: &str,
        dry_run: bool,
        change: impl FnOnce(&mut JobStatus) -> Result<String>,
    ) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        // An update, because that locks the row on both databases.
        let select = query(
            "UPDATE jobs SET fence = fence WHERE id = $1 RETURNING state, progress, cancelled_by, locks",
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
        };
        let message = change(&mut standing)?;
        if before.is_final()
            && let Some(taken) =
                lock(&mut transaction, id, &from_json(row.try_get("locks")?)?).await?
        {
            return Err(taken.into());
        }
        let update =
            query("UPDATE jobs SET state = $1, progress = $2, cancelled_by = $3 WHERE id = $4")
                .bind(state_to_word(standing.state))
                .bind(to_json(&standing.progress)?)
                .bind(standing.cancelled_by)
                .bind(id);
        update.execute(&mut *transaction).await?;
        if standing.state != before {
            let requeue = query(
                "UPDATE jobs SET fence = fence + 1, lease_until = 0, finished_at = NULL WHERE id = $1",
            );
            requeue.bind(id).execute(&mut *transaction).await?;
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
}
