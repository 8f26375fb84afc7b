//! Opens a PostgreSQL database.
//!
//! Nothing is kept in a session, so a pooler may give each transaction another connection.

use anyhow::{Context, bail, ensure};
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::Migrator;
use sqlx::postgres::PgConnectOptions;
use sqlx::{AnyConnection, Connection, Row};

use super::{CONNECT_TIMEOUT, FROM_A_NEWER_RELEASE, Store, connect, migrate};

const CONNECTIONS: u32 = 10;
/// A replica that freezes in a transaction would otherwise keep its rows from the others for ever.
const BEGIN: &str = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '10s'";
/// Replicas that start together migrate in turn. The migrator's own lock would belong to the session.
const MIGRATION_LOCK: &str =
    "SELECT pg_advisory_xact_lock(hashtext('karmada-gateway migrations'))::text";
const READ_ONLY: &str = "it is read-only, as a standby is; give the address of the primary";

impl Store {
    pub async fn postgres(url: &str) -> anyhow::Result<Self> {
        on_host(url, async {
            let mut connection = connect_usable(url).await?;
            let mut transaction = connection.begin_with(BEGIN).await?;
            sqlx::raw_sql(MIGRATION_LOCK)
                .execute(&mut *transaction)
                .await?;
            migrate(&migrations(), &mut transaction).await?;
            transaction.commit().await?;
            connection.close().await?;
            Ok(Self::on(pool().connect_lazy(url)?, BEGIN))
        })
        .await
    }

    /// Fails where `postgres` would, but changes nothing.
    pub async fn check_postgres(url: &str) -> anyhow::Result<()> {
        on_host(url, async {
            let mut connection = connect_usable(url).await?;
            // Each start creates the table of migrations if it is missing, which takes this right either way.
            let facts = "SELECT coalesce(has_schema_privilege(current_schema(), \
                 'CREATE'), false), to_regclass('_sqlx_migrations') IS NOT NULL";
            let (may_create, is_in_use): (bool, bool) =
                sqlx::query_as(facts).fetch_one(&mut connection).await?;
            ensure!(may_create, "its user may not create tables");
            let newest = sqlx::query_scalar("SELECT max(version) FROM _sqlx_migrations");
            let newest: Option<i64> = if is_in_use {
                newest.fetch_one(&mut connection).await?
            } else {
                None
            };
            ensure!(
                newest.is_none_or(|version| migrations().version_exists(version)),
                FROM_A_NEWER_RELEASE
            );
            Ok(())
        })
        .await
    }
}

fn migrations() -> Migrator {
    let mut migrations = sqlx::migrate!("migrations/postgres");
    migrations.set_locking(false);
    migrations
}

/// A connection is closed once its server turns read-only, so the next one follows the name to the new primary.
fn pool() -> AnyPoolOptions {
    AnyPoolOptions::new()
        .max_connections(CONNECTIONS)
        .acquire_timeout(CONNECT_TIMEOUT)
        .after_connect(|connection, _| Box::pin(require_writable(connection)))
        // This takes the place of the pool's ping, and so costs no further round trip.
        .test_before_acquire(false)
        .before_acquire(|connection, _| {
            Box::pin(async move { require_writable(connection).await.map(|()| true) })
        })
}

async fn require_writable(connection: &mut AnyConnection) -> sqlx::Result<()> {
    let row = sqlx::raw_sql("SHOW transaction_read_only")
        .fetch_one(connection)
        .await?;
    match row.try_get::<String, _>(0)?.as_str() {
        "off" => Ok(()),
        _ => Err(sqlx::Error::InvalidArgument(READ_ONLY.to_owned())),
    }
}

/// Two clients prepare a statement of one name, which fails if a pooler gives them one session and loses track.
async fn connect_usable(url: &str) -> anyhow::Result<AnyConnection> {
    let (mut connection, mut other) = tokio::try_join!(connect(url), connect(url))?;
    require_writable(&mut connection).await?;
    for client in [&mut connection, &mut other] {
        sqlx::query("SELECT 1").execute(client).await?;
    }
    other.close().await?;
    Ok(connection)
}

/// What to change, if the error is one that a pooler's settings cause.
pub fn advice(error: &sqlx::Error) -> Option<&'static str> {
    const DUPLICATE_STATEMENT: &str = "42P05";
    const UNKNOWN_STATEMENT: &str = "26000";
    let error = error.as_database_error()?;
    if error.message().contains("unsupported startup parameter") {
        return Some(
            "in PgBouncer's settings, add extra_float_digits to ignore_startup_parameters",
        );
    }
    [DUPLICATE_STATEMENT, UNKNOWN_STATEMENT]
        .contains(&&*error.code()?)
        .then_some(
            "its pooler loses track of prepared statements; use session mode, \
         or PgBouncer 1.21 or later with max_prepared_statements of 200 or more",
        )
}

/// Only the host is ever named: in a badly escaped URL, any later part may be the password.
async fn on_host<T>(url: &str, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let host = host(url)?;
    let advised = work.await.map_err(|error| {
        match error
            .chain()
            .find_map(|cause| advice(cause.downcast_ref()?))
        {
            Some(advice) => error.context(advice),
            None => error,
        }
    });
    advised.with_context(|| format!("cannot use the database on {host}"))
}

fn host(url: &str) -> anyhow::Result<String> {
    let Some(("postgres" | "postgresql", rest)) = url.split_once("://") else {
        bail!("the database URL must begin with postgres://; leave it out to use SQLite");
    };
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    let authority = place
        .rsplit('@')
        .next()
        .and_then(|place| place.split('/').next());
    let in_query = form_urlencoded::parse(query.as_bytes())
        .filter(|(key, _)| ["host", "hostaddr"].contains(&&**key));
    let mut hosts = in_query
        .map(|(_, hosts)| hosts)
        .chain(authority.map(Into::into));
    ensure!(
        !hosts.any(|hosts| hosts.contains(',')),
        "the database URL names several hosts, and the gateway takes one; give a name or a pooler that follows the primary"
    );
    let parsed: PgConnectOptions = url.parse().context("the database URL is not valid")?;
    Ok(parsed.get_host().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn several_hosts_are_refused_by_name_and_a_comma_elsewhere_is_not() {
        for url in [
            "postgres://u:hunter2@a:5432,b:5432/db?target_session_attrs=read-write",
            "postgresql://a,b/db",
            "postgres:///db?host=a,b&port=1,2",
            "postgres:///db?hostaddr=10.0.0.1%2C10.0.0.2",
        ] {
            let refusal = format!("{:#}", host(url).unwrap_err());
            assert!(
                refusal.contains("several hosts") && !refusal.contains("hunter2"),
                "{url}: {refusal}"
            );
        }
        assert_eq!(
            host("postgres://u:x,y@a:5432/d,b?application_name=c,d").unwrap(),
            "a"
        );
    }
}
