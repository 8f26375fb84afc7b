//! The record of each pause. Its terms are the capability's own, and opaque here.

use std::time::Duration;

use karmada_gateway_proto::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::any::AnyRow;
use sqlx::{Row, query, query_as};

use super::leases::millis;
use super::{Store, from_json, to_json};
use crate::base::error::Result;

#[derive(Clone)]
pub struct StoredPause<T> {
    pub id: String,
    pub terms: T,
    pub created_at: Option<Timestamp>,
    pub expires_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
}

impl Store {
    /// Records a pause, or its new terms. Its times are set once.
    pub async fn put_pause(
        &self,
        id: &str,
        terms: &impl Serialize,
        ttl: Option<Duration>,
    ) -> Result<()> {
        let upsert = query(
            "INSERT INTO pauses (id, terms, created_at, expires_at)
             VALUES ($1, $2, (SELECT now_ms FROM clock), (SELECT now_ms FROM clock) + $3)
             ON CONFLICT (id) DO UPDATE SET terms = excluded.terms",
        );
        upsert
            .bind(id)
            .bind(to_json(terms)?)
            .bind(ttl.map(millis))
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    pub async fn end_pause(&self, id: &str, terms: &impl Serialize) -> Result<()> {
        let update = query(
            "UPDATE pauses SET terms = $1, ended_at = COALESCE(ended_at, (SELECT now_ms FROM clock)) WHERE id = $2",
        );
        update
            .bind(to_json(terms)?)
            .bind(id)
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    /// Changes a pause's terms and whether it has ended, anew if another write comes between. It may be gone.
    pub async fn amend_pause<T: Serialize + DeserializeOwned>(
        &self,
        id: &str,
        change: impl Fn(&mut StoredPause<T>),
    ) -> Result<()> {
        loop {
            let select = query("SELECT * FROM pauses WHERE id = $1").bind(id);
            let (seen, terms, has_ended) = match select.fetch_optional(&self.pool).await? {
                None => return Ok(()),
                Some(row) => {
                    let mut pause = stored(&row)?;
                    change(&mut pause);
                    (
                        row.try_get::<String, _>("terms")?,
                        to_json(&pause.terms)?,
                        pause.ended_at.is_some(),
                    )
                }
            };
            let update = query(
                "UPDATE pauses SET terms = $1,
                    ended_at = CASE WHEN $2 = 1 THEN COALESCE(ended_at, (SELECT now_ms FROM clock)) END
                 WHERE id = $3 AND terms = $4",
            );
            let update = update
                .bind(terms)
                .bind(i64::from(has_ended))
                .bind(id)
                .bind(seen);
            if update.execute(&self.pool).await?.rows_affected() > 0 {
                return Ok(());
            }
        }
    }

    /// Those that have ended and whose terms have this field, the last to end first.
    pub async fn ended_pauses_with<T: DeserializeOwned>(
        &self,
        field: &str,
    ) -> Result<Vec<StoredPause<T>>> {
        let select = query(
            "SELECT * FROM pauses WHERE ended_at IS NOT NULL AND terms LIKE $1 ORDER BY ended_at DESC",
        );
        let rows = select
            .bind(format!("%\"{field}\":%"))
            .fetch_all(&self.pool)
            .await?;
        rows.iter().map(stored).collect()
    }

    /// For a pause that could not be set, so that a retry starts afresh.
    pub async fn forget_pause(&self, id: &str) -> Result<()> {
        query("DELETE FROM pauses WHERE id = $1")
            .bind(id)
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    pub async fn pause<T: DeserializeOwned>(&self, id: &str) -> Result<Option<StoredPause<T>>> {
        let select = query("SELECT * FROM pauses WHERE id = $1").bind(id);
        select
            .fetch_optional(&self.pool)
            .await?
            .as_ref()
            .map(stored)
            .transpose()
    }

    /// Those that have not ended, oldest first.
    pub async fn standing_pauses<T: DeserializeOwned>(&self) -> Result<Vec<StoredPause<T>>> {
        let select = query("SELECT * FROM pauses WHERE ended_at IS NULL ORDER BY id");
        select
            .fetch_all(&self.pool)
            .await?
            .iter()
            .map(stored)
            .collect()
    }

    /// The id of each standing pause that has expired, and how many milliseconds ago.
    pub async fn overdue_pauses(&self) -> Result<Vec<(String, i64)>> {
        let select = query_as(
            "SELECT id, now_ms - expires_at FROM pauses, clock WHERE ended_at IS NULL AND expires_at <= now_ms",
        );
        super::promptly(async { Ok(select.fetch_all(&self.pool).await?) }).await
    }
}

fn stored<T: DeserializeOwned>(row: &AnyRow) -> Result<StoredPause<T>> {
    let time = |column| {
        row.try_get::<Option<i64>, _>(column)
            .map(|millis| millis.map(Timestamp::from_unix_millis))
    };
    Ok(StoredPause {
        id: row.try_get("id")?,
        terms: from_json(row.try_get("terms")?)?,
        created_at: time("created_at")?,
        expires_at: time("expires_at")?,
        ended_at: time("ended_at")?,
    })
}
