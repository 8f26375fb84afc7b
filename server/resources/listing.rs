//! Reads one page of a list that runs across clusters.
//!
//! The list is each cluster's list in turn, in the API servers' own order of `namespace/name`. A
//! page asks all the clusters that it might need at once, so it costs one round trip however many
//! of them are short or empty.

use serde::{Deserialize, Serialize};

use super::chunk::{Chunk, Row};
use super::query::Query;
use super::{Gathered, rank};
use crate::error::{Reason, Result};
use crate::fleet::{Api, CONTROL_PLANE, Outcomes, ResourceType, Target};
use crate::page::Page;

/// Where a page ended.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Position {
    cluster: String,
    /// The last item that was returned from that cluster.
    after: String,
    /// The API server's token for a place at or before that item.
    continuation: String,
    /// How many items lie between that place and the next page.
    overlap: usize,
    /// How many items the cluster is known to have left.
    remaining: usize,
}

struct Listing<'a> {
    query: &'a Query,
    page: Page<Position>,
}

/// What one cluster has for the page, and where reading it began.
struct Part {
    from: Position,
    chunk: Chunk,
}

pub async fn page(query: &Query, targets: &[Target]) -> Result<Gathered> {
    let page = query.page()?;
    Listing { query, page }.read(targets).await
}

impl Listing<'_> {
    async fn read(&self, targets: &[Target]) -> Result<Gathered> {
        let start = self
            .page
            .after
            .clone()
            .unwrap_or_else(|| start_of(CONTROL_PLANE));
        let targets = &targets
            [targets.partition_point(|target| rank(target.api.cluster()) < rank(&start.cluster))..];
        let first_wave = if start.remaining > self.page.size {
            1
        } else {
            targets.len()
        };
        let (first, mut unasked) = targets.split_at(first_wave.min(targets.len()));

        let mut outcomes = Outcomes::default();
        let read = |api| self.read_cluster(api, &start);
        let mut parts = outcomes.ask(first, self.query.deadline, read).await;
        if parts
            .iter()
            .map(|part| part.chunk.rows.len())
            .sum::<usize>()
            < self.page.size
        {
            parts.extend(
                outcomes
                    .ask(std::mem::take(&mut unasked), self.query.deadline, read)
                    .await,
            );
        }
        if let Some(expired) = outcomes
            .failures()
            .iter()
            .find(|failure| failure.reason == Reason::Expired)
        {
            let detail = "pageToken has expired; list again from the first page";
            return Err(expired.reason.because(detail));
        }
        outcomes.require_an_answer()?;

        let next_cluster = unasked.first().map(|target| target.api.cluster());
        let end = cut(&mut parts, self.page.size).or_else(|| next_cluster.map(start_of));
        Ok(Gathered {
            chunks: parts.into_iter().map(|part| part.chunk).collect(),
            outcomes,
            next_page_token: self.page.token(end)?,
        })
    }

    async fn read_cluster(&self, api: Api, start: &Position) -> Result<Part> {
        let from = if api.cluster() == start.cluster {
            start.clone()
        } else {
            start_of(api.cluster())
        };
        let chunk = api
            .with_type(&self.query.request.r#type, |kind| {
                self.fill(&api, kind, &from)
            })
            .await?;
        Ok(Part { from, chunk })
    }

    /// Reads from a position until there is a page's worth, or nothing more.
    async fn fill(&self, api: &Api, kind: ResourceType, from: &Position) -> Result<Chunk> {
        let mut filled = Chunk {
            continuation: from.continuation.clone(),
            ..Default::default()
        };
        let mut overlap = from.overlap;
        loop {
            let limit =
                std::mem::take(&mut overlap).saturating_add(self.page.size - filled.rows.len());
            let mut chunk = self
                .query
                .fetch(api, &kind, limit, &filled.continuation)
                .await?;
            chunk.rows.retain(|row| row.key() > from.after);
            // Aggregated APIs need not sort.
            chunk.rows.sort_by_cached_key(Row::key);
            filled.rows.append(&mut chunk.rows);
            filled = Chunk {
                rows: filled.rows,
                ..chunk
            };
            if filled.rows.len() >= self.page.size || filled.continuation.is_empty() {
                return Ok(filled);
            }
        }
    }
}

fn start_of(cluster: &str) -> Position {
    Position {
        cluster: cluster.to_owned(),
        ..Default::default()
    }
}

/// Keeps the first `size` items, and returns where the list goes on, if it does.
fn cut(parts: &mut [Part], size: usize) -> Option<Position> {
    let mut room = size;
    let mut end = None;
    for Part { from, chunk } in parts {
        let kept = chunk.rows.len().min(room);
        let dropped = chunk.rows.len() - kept;
        chunk.rows.truncate(kept);
        room -= kept;
        if end.is_some() || (dropped == 0 && chunk.continuation.is_empty()) {
            continue;
        }
        let (continuation, overlap) = match dropped {
            0 => (chunk.continuation.clone(), 0),
            _ => (from.continuation.clone(), from.overlap.saturating_add(kept)),
        };
        end = Some(Position {
            cluster: from.cluster.clone(),
            after: chunk
                .rows
                .last()
                .map_or_else(|| from.after.clone(), Row::key),
            continuation,
            overlap,
            remaining: dropped.saturating_add(chunk.remaining.unwrap_or_default()),
        });
    }
    end
}
