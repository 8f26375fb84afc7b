//! One ordered log of every job's changes of state, which triggers write, and of the alerts about pauses.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::{JobTransition, Pause};
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row, query, query_as, query_scalar};

use super::{Store, from_json, millis_rounded_up, promptly, state_from_word, to_json};
use crate::base::error::{Reason, Result};

pub(super) const SELECT_ENTRIES: &str = "SELECT journal.*, job_events.message,
    (SELECT namespace FROM jobs WHERE jobs.id = subject) AS namespace FROM journal
    LEFT JOIN job_events ON job_id = subject AND job_events.id = job_event AND 'job.' || state = event";
const ENTRIES_PER_READ: i64 = 500;

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub id: i64,
    pub time: Timestamp,
    /// Such as `job.failed` or `pause.overdue`.
    pub event: String,
    /// The id of the job or the pause.
    pub subject: String,
    pub happening: Happening,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Happening {
    Job(JobTransition),
    Pause(Box<Pause>),
}

impl Store {
    /// The next entries after the one numbered `after`, oldest first. Fails if some have been pruned.
    pub async fn journal(&self, after: i64) -> Result<Vec<Entry>> {
        let sql = format!("{SELECT_ENTRIES} WHERE journal.id > $1 ORDER BY journal.id LIMIT $2");
        let select = query(AssertSqlSafe(sql)).bind(after).bind(ENTRIES_PER_READ);
        let rows = promptly(async { Ok(select.fetch_all(&self.pool).await?) }).await?;
        let entries: Vec<_> = rows.iter().map(entry_from_row).collect::<Result<_>>()?;
        if entries.first().is_some_and(|first| first.id != after + 1) {
            return Err(Reason::Expired.because(format!(
                "the events after {after} are no longer kept; follow again without lastEventId, and then list the jobs"
            )));
        }
        Ok(entries)
    }

    /// The id before the first entry that is kept from `since` on. With no such entry, or no time, that of the last.
    pub async fn journal_position(&self, since: Option<Timestamp>) -> Result<i64> {
        let select = match since {
            None => query_scalar("SELECT COALESCE(max(id), 0) FROM journal"),
            Some(since) => query_scalar(
                "SELECT COALESCE((SELECT min(id) - 1 FROM journal WHERE recorded_at >= $1), (SELECT max(id) FROM journal), 0)",
            )
            .bind(millis_rounded_up(since)),
        };
        promptly(async { Ok(select.fetch_one(&self.pool).await?) }).await
    }

    pub async fn journal_pause(&self, event: &str, pause: &Pause) -> Result<()> {
        query("INSERT INTO journal (recorded_at, event, subject, pause) VALUES ((SELECT now_ms FROM clock), $1, $2, $3)")
            .bind(event)
            .bind(&pause.id)
            .bind(to_json(pause)?)
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    /// How many jobs of each kind wait for approval.
    pub async fn waiting_jobs(&self) -> Result<BTreeMap<String, i64>> {
        let select = query_as(
            "SELECT kind, count(*) FROM jobs WHERE finished_at IS NULL AND state = 'waiting' GROUP BY kind",
        );
        Ok(select.fetch_all(&self.pool).await?.into_iter().collect())
    }
}

pub(super) fn entry_from_row(row: &AnyRow) -> Result<Entry> {
    let id = row.try_get("id")?;
    let time = Timestamp::from_unix_millis(row.try_get("recorded_at")?);
    let event: String = row.try_get("event")?;
    let subject: String = row.try_get("subject")?;
    let happening = match event.strip_prefix("job.") {
        Some(state) => Happening::Job(JobTransition {
            id,
            time: Some(time),
            job_id: subject.clone(),
            kind: row.try_get("kind")?,
            state: state_from_word(state)?.into(),
            caller: row.try_get("caller_user")?,
            namespace: row.try_get("namespace")?,
            clusters: from_json(row.try_get("clusters")?)?,
            message: row
                .try_get::<Option<String>, _>("message")?
                .unwrap_or_default(),
        }),
        None => Happening::Pause(from_json(row.try_get("pause")?)?),
    };
    Ok(Entry {
        id,
        time,
        event,
        subject,
        happening,
    })
}
