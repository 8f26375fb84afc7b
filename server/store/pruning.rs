//! Deletes what is past its retention, a little at a time so that no other write waits long.

use std::time::Duration;

use sqlx::query;

use super::Store;
use super::leases::millis;
use crate::base::error::Result;

impl Store {
    pub async fn prune_audit(&self, retention: Duration) -> Result<u64> {
        let delete = "DELETE FROM audit WHERE id IN
            (SELECT id FROM audit WHERE recorded_at < (SELECT now_ms FROM clock) - $1 LIMIT 1000)";
        self.delete_all(delete, retention).await
    }

    /// Jobs that have ended, and pauses too. The job of a pause that stands is kept.
    pub async fn prune_jobs(&self, retention: Duration) -> Result<u64> {
        // A pause's row is all that leads to the Secrets of its kept version.
        let pauses = r#"DELETE FROM pauses WHERE id IN (SELECT id FROM pauses
            WHERE ended_at < (SELECT now_ms FROM clock) - $1 AND terms NOT LIKE '%"kept":%' LIMIT 1000)"#;
        self.delete_all(pauses, retention).await?;
        // The test is made twice: a retry may revive a job while PostgreSQL waits for its row.
        let jobs = "DELETE FROM jobs WHERE finished_at IS NOT NULL AND id IN
            (SELECT id FROM jobs WHERE finished_at < (SELECT now_ms FROM clock) - $1
                AND id NOT IN (SELECT id FROM pauses WHERE ended_at IS NULL) LIMIT 20)";
        self.delete_all(jobs, retention).await
    }

    /// Only from the oldest on, and never the last, from which the next is numbered. Returns how many deliveries that
    /// has made impossible.
    pub async fn prune_journal(&self, retention: Duration) -> Result<u64> {
        let entries = "DELETE FROM journal WHERE id IN
            (SELECT id FROM journal WHERE id < (SELECT max(id) FROM journal)
                AND id <= (SELECT max(id) FROM journal WHERE recorded_at < (SELECT now_ms FROM clock) - $1)
                ORDER BY id LIMIT 1000)";
        self.delete_all(entries, retention).await?;
        let deliveries =
            query("DELETE FROM deliveries WHERE entry < (SELECT min(id) FROM journal)");
        Ok(deliveries.execute(&self.pool).await?.rows_affected())
    }

    async fn delete_all(&self, some: &'static str, retention: Duration) -> Result<u64> {
        let mut total = 0;
        loop {
            match query(some)
                .bind(millis(retention))
                .execute(&self.pool)
                .await?
                .rows_affected()
            {
                0 => return Ok(total),
                deleted => total += deleted,
            }
        }
    }
}
