//! A place in one cluster's list, live or cached, in the API server's order of `namespace/name`.

use std::sync::Arc;

use jiff::Timestamp;
use model::resource_type::ResourceType;
use serde::{Deserialize, Serialize};
use tokio_util::task::AbortOnDropHandle;

use super::query::{Query, SLICE};
use crate::base::error::{Error, Result};
use crate::base::sort_key::SortKey;
use crate::cache::Entry;
use crate::fleet::{Api, Chunk, Form, Provenance, Row};

/// Where a page ended. `after` alone decides, so the cache and the API server can go on from each other's.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Position {
    pub cluster: String,
    /// The last item that was returned from that cluster.
    after: String,
    /// The API server's token for a place at or before that item.
    continuation: String,
    /// About how many items lie between that place and the next page.
    overlap: usize,
    /// How many items the cluster is known to have left.
    pub remaining: usize,
}

impl Position {
    pub fn start_of(cluster: &str) -> Self {
        Self {
            cluster: cluster.to_owned(),
            ..Default::default()
        }
    }
}

pub struct Cursor {
    pub api: Api,
    query: Arc<Query>,
    pub kind: ResourceType,
    /// The last batch, less the rows that have been taken.
    pub chunk: Chunk,
    cached: std::vec::IntoIter<Arc<Entry>>,
    /// The item after which this page began.
    began_after: String,
    at: Position,
    next_batch: Option<AbortOnDropHandle<Result<Chunk>>>,
}

impl Cursor {
    /// `wanted` is the size of the page, and `batch` the most to ask a live cluster for at first.
    pub async fn open(
        query: &Arc<Query>,
        api: &Api,
        kind: ResourceType,
        mut at: Position,
        (wanted, batch): (usize, usize),
    ) -> Result<(Self, Provenance)> {
        let after = (SortKey::Missing, at.after.as_str().into());
        // One more than a page, which shows that there is another.
        let recalled = query
            .recall(api, &kind, wanted.saturating_add(1), Some(after))
            .await;
        let (chunk, cached, provenance) = match recalled {
            Ok(found) => {
                // Carried from page to page, the API server's token would expire.
                at.continuation.clear();
                (
                    query.heading_of(&found),
                    found.picked.entries,
                    Provenance::Cache(found.observed_at),
                )
            }
            Err(miss) => {
                let limit = at.overlap.min(query.batch(1)) + wanted.min(batch);
                let chunk = query.fetch(api, &kind, limit, &at.continuation).await?;
                (chunk, Vec::new(), miss.into())
            }
        };
        let mut cursor = Self {
            api: api.clone(),
            query: query.clone(),
            kind,
            chunk: Chunk::default(),
            cached: cached.into_iter(),
            began_after: at.after.clone(),
            at,
            next_batch: None,
        };
        cursor.accept(chunk);
        Ok((cursor, provenance))
    }

    fn accept(&mut self, mut chunk: Chunk) {
        if !self.began_after.is_empty() {
            chunk.rows.retain(|row| row.key() > self.began_after);
        }
        // Aggregated APIs need not sort.
        chunk.rows.sort_by_cached_key(Row::key);
        self.chunk = chunk;
    }

    pub fn at_hand(&self) -> usize {
        self.chunk.rows.len() + self.cached.len()
    }

    /// Whether the cluster has more than is at hand.
    pub fn has_more(&self) -> bool {
        !self.chunk.continuation.is_empty()
    }

    /// Some of the rows at hand, and no more than `room`.
    pub fn take(&mut self, room: usize) -> Result<Vec<Row>> {
        let live = room.min(self.chunk.rows.len());
        let mut rows: Vec<_> = self.chunk.rows.drain(..live).collect();
        let form = Form {
            view: self.query.view,
            keeps_objects: self.query.keeps_objects,
        };
        let now = Timestamp::now();
        for entry in self.cached.by_ref().take(room.min(SLICE)) {
            rows.push(entry.row(self.api.cluster(), form, now)?);
        }
        self.at.overlap = self.at.overlap.saturating_add(rows.len());
        if let Some(last) = rows.last() {
            self.at.after = last.key();
        }
        Ok(rows)
    }

    /// Starts on the next batch, of which `wanted` rows are of use.
    pub fn read_ahead(&mut self, wanted: usize) {
        if self.next_batch.is_some() || !self.has_more() {
            return;
        }
        // Until a row is reached, there is no telling how many must be passed over.
        let is_seeking = self.at_hand() == 0 && self.at.after == self.began_after;
        let limit = self
            .query
            .batch(1)
            .min(if is_seeking { usize::MAX } else { wanted });
        let query = self.query.clone();
        let api = self.api.clone();
        let kind = self.kind.clone();
        let continuation = self.chunk.continuation.clone();
        let fetch = async move { query.fetch(&api, &kind, limit, &continuation).await };
        self.next_batch = Some(AbortOnDropHandle::new(tokio::spawn(fetch)));
    }

    /// Moves on to the next batch, once the rows at hand are taken.
    pub async fn advance(&mut self, wanted: usize) -> Result<()> {
        self.read_ahead(wanted);
        if let Some(fetching) = self.next_batch.take() {
            let chunk = fetching.await.map_err(Error::internal)??;
            (self.at.continuation, self.at.overlap) = (self.chunk.continuation.clone(), 0);
            self.accept(chunk);
        }
        Ok(())
    }

    /// Where the list goes on in this cluster, if it does.
    pub fn rest(&self) -> Option<Position> {
        let mut rest = Position {
            remaining: self
                .at_hand()
                .saturating_add(self.chunk.remaining.unwrap_or_default()),
            ..self.at.clone()
        };
        if self.at_hand() == 0 {
            (rest.continuation, rest.overlap) = (self.chunk.continuation.clone(), 0);
        }
        (self.at_hand() > 0 || self.has_more()).then_some(rest)
    }
}
