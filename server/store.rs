//! The only SQL. PostgreSQL and SQLite run the same queries over their own migrations.
//!
//! `postgres` and `sqlite` open them. No transaction outlives the method that opens it, so none spans a call to Kubernetes.
//!
//! A job is recorded by `submit`, run under `leases`, steered by `steering` and read through `history`. `pauses`
//! and `audit` have a table each. `search` pages through jobs and audit records, and `pruning` deletes the old
//! ones. The `journal` has all jobs' changes of state in one order. `deliveries` tracks which of those each webhook
//! has yet to take, under one of the `duties` that replicas take turns at.

mod audit;
mod deliveries;
mod duties;
mod history;
mod journal;
mod leases;
mod pauses;
mod postgres;
mod pruning;
mod search;
mod sqlite;
mod steering;
mod submit;
#[cfg(test)]
pub mod tests;

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::JobState;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::{Any, AnyConnection, AnyPool, Connection, Transaction};
use tokio::sync::watch;

pub use self::audit::AuditFilter;
pub use self::duties::Turn;
pub use self::history::JobFilter;
pub use self::journal::{Entry, Happening};
pub use self::leases::{Claim, Held, JobUpdate, Lease, Progress, UnfinishedUndo};
pub use self::pauses::StoredPause;
pub use self::search::Period;
pub use self::steering::{JobStatus, Replanned};
pub use self::submit::{Holder, NewJob, Planned, Submission, Taken};
use crate::base::error::{Error, Reason, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const FROM_A_NEWER_RELEASE: &str = "it was written by a newer release of karmada-gateway; run \
     that release, or restore a backup from before the upgrade";

#[derive(Clone)]
pub struct Store {
    pool: AnyPool,
    /// The SQL that begins a transaction.
    begin: &'static str,
    submitted: watch::Sender<()>,
    changed: watch::Sender<()>,
    _sqlite_lock: Option<Arc<File>>,
}

impl Store {
    fn on(pool: AnyPool, begin: &'static str) -> Self {
        Self {
            pool,
            begin,
            submitted: watch::Sender::new(()),
            changed: watch::Sender::new(()),
            _sqlite_lock: None,
        }
    }

    async fn begin(&self) -> Result<Transaction<'static, Any>> {
        Ok(self.pool.begin_with(self.begin).await?)
    }

    pub async fn ping(&self) -> Result<()> {
        promptly(async {
            Ok(sqlx::query("SELECT 1")
                .execute(&self.pool)
                .await
                .map(drop)?)
        })
        .await
    }

    /// Wakes when this process records a new job. Other replicas' writes must be polled for.
    pub fn submissions(&self) -> watch::Receiver<()> {
        self.submitted.subscribe()
    }

    /// Wakes when this process records the progress of any job.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }
}

/// Not through the pool, which retries until its deadline and then reports only that.
async fn connect(url: &str) -> anyhow::Result<AnyConnection> {
    sqlx::any::install_default_drivers();
    let connecting = tokio::time::timeout(CONNECT_TIMEOUT, AnyConnection::connect(url));
    Ok(connecting.await.ok().context("it did not answer")??)
}

async fn migrate(migrations: &Migrator, connection: &mut AnyConnection) -> anyhow::Result<()> {
    match migrations.run(connection).await {
        Err(MigrateError::VersionMissing(_)) => bail!(FROM_A_NEWER_RELEASE),
        migrated => Ok(migrated?),
    }
}

/// For a query that a caller waits on, to a database that may be hung.
async fn promptly<T>(query: impl Future<Output = Result<T>>) -> Result<T> {
    let answer = tokio::time::timeout(Duration::from_secs(5), query).await;
    answer.unwrap_or_else(|_| Err(sqlx::Error::PoolTimedOut.into()))
}

/// Stored times are whole milliseconds, so this keeps both "at or after" and "before" exact.
pub fn millis_rounded_up(time: Timestamp) -> i64 {
    (time.unix_nanos() + 999_999)
        .div_euclid(1_000_000)
        .clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        tracing::error!(%error, advice = postgres::advice(&error), "the database failed");
        crate::telemetry::metrics::METRICS.database_errors.inc();
        Reason::StoreUnavailable
            .because("the database failed; try again, and see the gateway's log")
    }
}

fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::internal)
}

fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text)
        .map_err(|error| Error::internal(format_args!("a stored value is unreadable: {error}")))
}

fn state_to_word(state: JobState) -> String {
    state
        .as_str_name()
        .trim_start_matches("JOB_STATE_")
        .to_lowercase()
}

fn state_from_word(word: &str) -> Result<JobState> {
    JobState::from_str_name(&format!("JOB_STATE_{}", word.to_uppercase()))
        .ok_or_else(|| Error::internal(format_args!("a stored job has the unknown state {word:?}")))
}

/// Appends `$1, $2, …` for `values` to a query's arguments.
fn placeholders(arguments: &mut Vec<String>, values: impl IntoIterator<Item = String>) -> String {
    let marks = values.into_iter().map(|value| {
        arguments.push(value);
        format!("${}", arguments.len())
    });
    marks.collect::<Vec<_>>().join(", ")
}
