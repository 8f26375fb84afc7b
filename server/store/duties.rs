//! Background work that one replica does at a time. A turn at it has a lease and a fence, as a job has.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::{AssertSqlSafe, query, query_as};

use super::leases::millis;
use super::{Store, from_json, promptly, to_json};
use crate::base::error::Result;

pub struct Turn<Memory> {
    /// What the last turn left, and this one leaves for the next.
    pub memory: Memory,
    pub(super) duty: String,
    pub(super) fence: i64,
}

impl Store {
    /// A new duty begins at the journal's end. A known one stays as it is.
    pub async fn add_duty(&self, duty: &str) -> Result<()> {
        let insert = query(
            "INSERT INTO duties (name, read_up_to) VALUES ($1, (SELECT COALESCE(max(id), 0) FROM journal)) ON CONFLICT DO NOTHING",
        );
        insert.bind(duty).execute(&self.pool).await?;
        Ok(())
    }

    /// `None` if another replica has the turn, or the next one is not due.
    pub async fn take_turn<M: DeserializeOwned + Default>(
        &self,
        duty: &str,
        lease: Duration,
    ) -> Result<Option<Turn<M>>> {
        self.take_turn_if("TRUE", duty, lease).await
    }

    pub(super) async fn take_turn_if<M: DeserializeOwned + Default>(
        &self,
        condition: &'static str,
        duty: &str,
        lease: Duration,
    ) -> Result<Option<Turn<M>>> {
        let update = query_as(AssertSqlSafe(format!(
            "UPDATE duties SET fence = fence + 1, lease_until = (SELECT now_ms FROM clock) + $1
             WHERE name = $2 AND lease_until <= (SELECT now_ms FROM clock) AND ({condition}) RETURNING fence, memory"
        )));
        let update = update.bind(millis(lease)).bind(duty);
        let mut taken: Vec<(i64, Option<String>)> =
            promptly(async { Ok(update.fetch_all(&self.pool).await?) }).await?;
        let Some((fence, memory)) = taken.pop() else {
            return Ok(None);
        };
        let memory = memory.as_deref().map(from_json).transpose()?;
        Ok(Some(Turn {
            memory: memory.unwrap_or_default(),
            duty: duty.to_owned(),
            fence,
        }))
    }

    /// Stores the turn's memory, and lets no other turn begin for `duration`. False if one has begun already.
    pub async fn hold_turn(&self, turn: &Turn<impl Serialize>, duration: Duration) -> Result<bool> {
        let update = query(
            "UPDATE duties SET lease_until = (SELECT now_ms FROM clock) + $1, memory = $2 WHERE name = $3 AND fence = $4",
        )
        .bind(millis(duration))
        .bind(to_json(&turn.memory)?)
        .bind(&turn.duty)
        .bind(turn.fence);
        promptly(async { Ok(update.execute(&self.pool).await?.rows_affected() > 0) }).await
    }
}
