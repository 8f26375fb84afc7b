//! Reads a list that runs across clusters, or one page of it.
//!
//! The list is each cluster's list in turn. All the clusters that might be needed are asked at once
//! for a first batch, so a page costs one round trip however many of them are short or empty. Later
//! batches are read only a little ahead of the client.

use std::collections::VecDeque;
use std::sync::Arc;

use karmada_gateway_proto::v1::ResourceItem;
use model::CONTROL_PLANE;

use super::cursor::{Cursor, Position};
use super::lines::{Reader, Summary};
use super::query::Query;
use super::table::Columns;
use super::{add_new, rank};
use crate::base::error::{Reason, Result};
use crate::base::page::Page;
use crate::fleet::{Api, Outcomes, Scope, Target};

/// How many clusters may have a batch on its way.
const READ_AHEAD: usize = 4;

pub struct Listing {
    query: Arc<Query>,
    page: Page<Position>,
    cursors: VecDeque<Cursor>,
    /// The first cluster that this page had no need to ask.
    unasked: Option<Position>,
    /// How many more items the page takes.
    room: usize,
    summary: Summary,
}

async fn open_cursors(
    query: &Arc<Query>,
    page: &Page<Position>,
    start: &Position,
    targets: &[Target],
    outcomes: &mut Outcomes,
) -> Vec<Cursor> {
    let sizes = (page.size, query.batch(targets.len()));
    let open_one = |api: Api| async move {
        let from = if api.cluster() == start.cluster {
            start.clone()
        } else {
            Position::start_of(api.cluster())
        };
        let open = |kind| Cursor::open(query, &api, kind, from.clone(), sizes);
        api.with_type(&query.request.r#type, open).await
    };
    outcomes
        .ask_anywhere(targets, query.deadline, open_one)
        .await
}

impl Listing {
    /// Each cluster that the page may need has given its first batch, or has failed, when this returns.
    pub async fn open(query: Arc<Query>, scope: Scope) -> Result<Self> {
        let page: Page<Position> = query.page()?;
        let start = page
            .after
            .clone()
            .unwrap_or_else(|| Position::start_of(CONTROL_PLANE));
        let is_done = |target: &Target| rank(target.api.cluster()) < rank(&start.cluster);
        let targets = &scope.targets[scope.targets.partition_point(is_done)..];
        let first_wave = if start.remaining > page.size {
            1
        } else {
            targets.len()
        };
        let (first, mut unasked) = targets.split_at(first_wave.min(targets.len()));

        let mut outcomes = Outcomes::default();
        let mut cursors = open_cursors(&query, &page, &start, first, &mut outcomes).await;
        if !cursors
            .iter()
            .any(|cursor| cursor.has_more() || cursor.at_hand() >= page.size)
        {
            cursors.extend(
                open_cursors(
                    &query,
                    &page,
                    &start,
                    std::mem::take(&mut unasked),
                    &mut outcomes,
                )
                .await,
            );
        }
        if outcomes
            .failures()
            .iter()
            .any(|failure| failure.reason == Reason::Expired)
        {
            return Err(
                Reason::Expired.because("pageToken has expired; list again from the first page")
            );
        }
        outcomes.require_an_answer()?;

        let mut warnings = scope.warnings;
        add_new(
            &mut warnings,
            cursors
                .iter()
                .flat_map(|cursor| cursor.chunk.warnings.clone()),
        );
        Ok(Self {
            summary: Summary {
                columns: Columns::of(cursors.iter().map(|cursor| &cursor.chunk)),
                outcomes,
                warnings,
                ..Default::default()
            },
            cursors: cursors.into(),
            unasked: unasked
                .first()
                .map(|target| Position::start_of(target.api.cluster())),
            room: page.size,
            query,
            page,
        })
    }

    pub fn cursors(&self) -> impl Iterator<Item = &Cursor> {
        self.cursors.iter()
    }

    fn read_ahead(&mut self) {
        let mut wanted = self.room;
        let mut turns = READ_AHEAD;
        for cursor in &mut self.cursors {
            wanted = wanted.saturating_sub(cursor.at_hand());
            if wanted == 0 || turns == 0 {
                return;
            }
            if cursor.has_more() {
                cursor.read_ahead(wanted);
                wanted = wanted.saturating_sub(cursor.chunk.remaining.unwrap_or_default());
                turns -= 1;
            }
        }
    }
}

impl Reader for Listing {
    async fn next_items(&mut self) -> Result<Option<Vec<ResourceItem>>> {
        while self.room > 0 {
            self.read_ahead();
            let Some(cursor) = self.cursors.front_mut() else {
                break;
            };
            if cursor.at_hand() > 0 {
                let mut rows = cursor.take(self.room)?;
                self.room -= rows.len();
                let warning = self
                    .query
                    .mark_stale(cursor.chunk.kind.as_ref(), &mut rows)
                    .await;
                add_new(&mut self.summary.warnings, warning);
                let layout = self.summary.columns.layout(&cursor.chunk.columns);
                return Ok(Some(
                    rows.into_iter()
                        .map(|row| layout.arrange(row.item))
                        .collect(),
                ));
            }
            if !cursor.has_more() {
                self.cursors.pop_front();
            } else if let Err(error) = cursor.advance(self.room).await {
                self.summary.outcomes.fail(cursor.api.cluster(), error);
                self.cursors.pop_front();
            }
        }
        let rest = self
            .cursors
            .iter()
            .find_map(Cursor::rest)
            .or(self.unasked.take());
        self.summary.next_page_token = self.page.token(rest)?;
        Ok(None)
    }

    fn summary(&mut self) -> &mut Summary {
        &mut self.summary
    }
}
