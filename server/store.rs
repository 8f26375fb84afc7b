//! The only SQL. PostgreSQL and SQLite run the same queries over their own migrations.
//!
//! No transaction outlives the method that opens it, so none spans a call to Kubernetes.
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
mod pruning;
mod search;
mod steering;
mod submit;
#[cfg(test)]
pub mod tests;

use std::fs::{File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::JobState;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::postgres::PgConnectOptions;
use sqlx::{AnyConnection, AnyPool, Connection};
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
const POSTGRES_CONNECTIONS: u32 = 10;
/// A replica that freezes in a transaction would otherwise keep its rows from the others for ever.
const POSTGRES_SESSION: &str = "SET idle_in_transaction_session_timeout = '10s'";
const FROM_A_NEWER_RELEASE: &str = "it was written by a newer release of karmada-gateway; run \
     that release, or restore a backup from before the upgrade";

static POSTGRES_MIGRATIONS: Migrator = sqlx::migrate!("migrations/postgres");
static SQLITE_MIGRATIONS: Migrator = sqlx::migrate!("migrations/sqlite");

#[derive(Clone)]
pub struct Store {
    pool: AnyPool,
    submitted: watch::Sender<()>,
    changed: watch::Sender<()>,
    _sqlite_lock: Option<Arc<File>>,
}

impl Store {
    pub async fn postgres(url: &str) -> anyhow::Result<Self> {
        let host = postgres_host(url)?;
        let options = on_each_connection(
            AnyPoolOptions::new().max_connections(POSTGRES_CONNECTIONS),
            POSTGRES_SESSION,
        );
        let store = Self::open(url, options, &POSTGRES_MIGRATIONS).await;
        store.with_context(|| format!("cannot use the database on {host}"))
    }

    /// Fails where `postgres` would, but changes nothing.
    pub async fn check_postgres(url: &str) -> anyhow::Result<()> {
        let host = postgres_host(url)?;
        let check = async {
            let mut connection = connect(url).await?;
            // Each start creates the table of migrations if it is missing, which takes this right either way.
            let facts = "SELECT coalesce(has_schema_privilege(current_schema(), \
                 'CREATE'), false), to_regclass('_sqlx_migrations') IS NOT NULL";
            let (may_create, is_in_use): (bool, bool) =
                sqlx::query_as(facts).fetch_one(&mut connection).await?;
            anyhow::ensure!(may_create, "its user may not create tables");
            let newest = sqlx::query_scalar("SELECT max(version) FROM _sqlx_migrations");
            let newest: Option<i64> = if is_in_use {
                newest.fetch_one(&mut connection).await?
            } else {
                None
            };
            let is_known = newest.is_none_or(|version| POSTGRES_MIGRATIONS.version_exists(version));
            anyhow::ensure!(is_known, FROM_A_NEWER_RELEASE);
            Ok(())
        };
        check
            .await
            .with_context(|| format!("cannot use the database on {host}"))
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

    pub async fn sqlite(data_dir: &Path) -> anyhow::Result<Self> {
        let file = std::path::absolute(data_dir.join("gateway.db"))?;
        let lock = lock_sqlite(&file)?;
        let url = format!(
            "sqlite:{}?mode=rwc",
            percent_encode(file.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC)
        );
        // SQLite has one writer at a time; with one connection, none ever finds it busy.
        let options = on_each_connection(
            AnyPoolOptions::new().max_connections(1),
            "PRAGMA journal_mode = WAL",
        );
        let store = Self::open(&url, options, &SQLITE_MIGRATIONS).await;
        let store = store.with_context(|| format!("cannot use the database {}", file.display()))?;
        Ok(Self {
            _sqlite_lock: Some(Arc::new(lock)),
            ..store
        })
    }

    async fn open(
        url: &str,
        options: AnyPoolOptions,
        migrations: &Migrator,
    ) -> anyhow::Result<Self> {
        let mut connection = connect(url).await?;
        match migrations.run(&mut connection).await {
            Err(MigrateError::VersionMissing(_)) => bail!(FROM_A_NEWER_RELEASE),
            migrated => migrated?,
        }
        connection.close().await?;
        let pool = options.acquire_timeout(CONNECT_TIMEOUT).connect_lazy(url)?;
        Ok(Self {
            pool,
            submitted: watch::Sender::new(()),
            changed: watch::Sender::new(()),
            _sqlite_lock: None,
        })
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

/// Only the host is ever named: in a badly escaped URL, any later part may be the password.
fn postgres_host(url: &str) -> anyhow::Result<String> {
    if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
        bail!("the database URL must begin with postgres://; leave it out to use SQLite");
    }
    let parsed: PgConnectOptions = url.parse().context("the database URL is not valid")?;
    Ok(parsed.get_host().to_owned())
}

/// Not through the pool, which retries until its deadline and then reports only that.
async fn connect(url: &str) -> anyhow::Result<AnyConnection> {
    sqlx::any::install_default_drivers();
    let connecting = tokio::time::timeout(CONNECT_TIMEOUT, AnyConnection::connect(url));
    Ok(connecting.await.ok().context("it did not answer")??)
}

fn on_each_connection(options: AnyPoolOptions, statement: &'static str) -> AnyPoolOptions {
    options.after_connect(move |connection, _| {
        Box::pin(async move { sqlx::raw_sql(statement).execute(connection).await.map(drop) })
    })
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

/// Creates the database file for its owner alone, and keeps other gateways off it.
fn lock_sqlite(database: &Path) -> anyhow::Result<File> {
    let open = |file: &Path| {
        let opened = File::options()
            .create(true)
            .append(true)
            .mode(0o600)
            .open(file);
        opened.with_context(|| format!("cannot open {}", file.display()))
    };
    // A file of its own, because closing any handle on the database drops SQLite's locks.
    let lock = open(&database.with_extension("lock"))?;
    match lock.try_lock() {
        Ok(()) => open(database).map(|_| lock),
        Err(TryLockError::WouldBlock) => bail!(
            "another gateway is using {}; give each its own --data-dir, or share a PostgreSQL database",
            database.display()
        ),
        Err(TryLockError::Error(error)) => Err(error).context("cannot lock the database"),
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        tracing::error!(%error, "the database failed");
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
