//! Opens the SQLite database in a data directory.

use std::fs::{File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::any::AnyPoolOptions;
use sqlx::{AnyPool, Connection};

use super::{CONNECT_TIMEOUT, Store, connect, migrate};

impl Store {
    pub async fn sqlite(data_dir: &Path) -> anyhow::Result<Self> {
        let file = std::path::absolute(data_dir.join("gateway.db"))?;
        let lock = lock(&file)?;
        let pool = open(&file)
            .await
            .with_context(|| format!("cannot use the database {}", file.display()))?;
        Ok(Self {
            _sqlite_lock: Some(Arc::new(lock)),
            ..Self::on(pool, "BEGIN")
        })
    }
}

async fn open(file: &Path) -> anyhow::Result<AnyPool> {
    let url = format!(
        "sqlite:{}?mode=rwc",
        percent_encode(file.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC)
    );
    let mut connection = connect(&url).await?;
    migrate(&sqlx::migrate!("migrations/sqlite"), &mut connection).await?;
    // The file keeps this mode.
    sqlx::raw_sql("PRAGMA journal_mode = WAL")
        .execute(&mut connection)
        .await?;
    connection.close().await?;
    // SQLite has one writer at a time; with one connection, none ever finds it busy.
    Ok(AnyPoolOptions::new()
        .max_connections(1)
        .acquire_timeout(CONNECT_TIMEOUT)
        .connect_lazy(&url)?)
}

/// Creates the database file for its owner alone, and keeps other gateways off it.
fn lock(database: &Path) -> anyhow::Result<File> {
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
