//! The entries of the journal that each webhook has yet to take. A webhook is a duty.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::de::DeserializeOwned;
use sqlx::{AssertSqlSafe, query, query_as};

use super::duties::Turn;
use super::journal::{Entry, SELECT_ENTRIES, entry_from_row};
use super::{Store, placeholders, promptly};
use crate::base::error::Result;

/// After so many in a row, an entry lets the later ones go first. A receiver may never take it.
const REJECTIONS_PER_ROUND: i64 = 3;

impl Store {
    /// Like `take_turn`, provided that there is something to do. So an idle webhook writes nothing.
    pub async fn take_delivery_turn<M: DeserializeOwned + Default>(
        &self,
        duty: &str,
        lease: Duration,
    ) -> Result<Option<Turn<M>>> {
        let is_behind = "read_up_to < (SELECT max(id) FROM journal) OR EXISTS (SELECT 1 FROM deliveries WHERE duty = name)";
        self.take_turn_if(is_behind, duty, lease).await
    }

    /// Queues the journal's new entries that are one of these `events`, and returns the one that is to go next.
    pub async fn next_delivery<M>(
        &self,
        turn: &Turn<M>,
        events: &[String],
    ) -> Result<Option<Entry>> {
        promptly(async {
            self.queue_deliveries(turn, events).await?;
            let sql = format!(
                "{SELECT_ENTRIES} JOIN deliveries ON entry = journal.id WHERE duty = $1 ORDER BY rejections / $2, entry LIMIT 1"
            );
            let select = query(AssertSqlSafe(sql)).bind(&turn.duty).bind(REJECTIONS_PER_ROUND);
            let row = select.fetch_optional(&self.pool).await?;
            row.as_ref().map(entry_from_row).transpose()
        })
        .await
    }

    /// The position moves second, so that a crash between the two writes loses nothing.
    async fn queue_deliveries<M>(&self, turn: &Turn<M>, events: &[String]) -> Result<()> {
        let last = self.journal_position(None).await?;
        let mut texts = vec![turn.duty.clone()];
        let events = placeholders(&mut texts, events.iter().cloned());
        let sql = format!(
            "INSERT INTO deliveries (duty, entry) SELECT name, id FROM duties, journal
             WHERE name = $1 AND event IN ({events}) AND id > read_up_to AND id <= ${} ON CONFLICT DO NOTHING",
            texts.len() + 1
        );
        let insert = texts
            .into_iter()
            .fold(query(AssertSqlSafe(sql)), |query, text| query.bind(text));
        insert.bind(last).execute(&self.pool).await?;
        let advance =
            query("UPDATE duties SET read_up_to = $1 WHERE name = $2 AND read_up_to < $1");
        advance
            .bind(last)
            .bind(&turn.duty)
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    pub async fn mark_delivered<M>(&self, turn: &Turn<M>, entry: &Entry) -> Result<()> {
        self.mark(
            "DELETE FROM deliveries WHERE duty = $1 AND entry = $2",
            turn,
            entry,
        )
        .await
    }

    pub async fn mark_rejected<M>(&self, turn: &Turn<M>, entry: &Entry) -> Result<()> {
        let update =
            "UPDATE deliveries SET rejections = rejections + 1 WHERE duty = $1 AND entry = $2";
        self.mark(update, turn, entry).await
    }

    async fn mark<M>(&self, write: &'static str, turn: &Turn<M>, entry: &Entry) -> Result<()> {
        let write = query(write).bind(&turn.duty).bind(entry.id);
        promptly(async { Ok(write.execute(&self.pool).await.map(drop)?) }).await
    }

    /// How many deliveries each duty has queued.
    pub async fn backlogs(&self) -> Result<BTreeMap<String, i64>> {
        let select = query_as("SELECT duty, count(*) FROM deliveries GROUP BY duty");
        Ok(select.fetch_all(&self.pool).await?.into_iter().collect())
    }
}
