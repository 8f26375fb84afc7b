//! Reads one page of a searched or sorted list.
//!
//! Each page reads every object, and keeps only the first that lie beyond the page before, so
//! memory follows the page size and not the fleet's.

use super::Gathered;
use super::chunk::{Chunk, Row};
use super::order::Position;
use super::query::{BATCH, Query};
use super::table::Columns;
use crate::error::Result;
use crate::fleet::{Api, Outcomes, ResourceType, Target};
use crate::page::Page;

/// One cluster's candidates for the page.
#[derive(Default)]
struct Best {
    chunk: Chunk,
    rows: Vec<(Position, Row)>,
    has_rows: bool,
    has_values: bool,
}

pub async fn page(query: &Query, targets: &[Target]) -> Result<Gathered> {
    read(query, &query.page()?, targets).await
}

pub async fn read(query: &Query, page: &Page<Position>, targets: &[Target]) -> Result<Gathered> {
    let read = |api: Api| async move {
        api.with_type(&query.request.r#type, |kind| {
            best_of(query, page, &api, kind)
        })
        .await
    };
    let mut outcomes = Outcomes::default();
    let answers = outcomes.ask(targets, query.deadline, read).await;
    outcomes.require_an_answer()?;

    let is_field_absent =
        answers.iter().any(|best| best.has_rows) && !answers.iter().any(|best| best.has_values);
    let (mut chunks, mut rows) = (Vec::new(), Vec::new());
    for (source, best) in answers.into_iter().enumerate() {
        chunks.push(best.chunk);
        rows.extend(
            best.rows
                .into_iter()
                .map(|(position, row)| (position, source, row)),
        );
    }
    query
        .order
        .check_known(&Vec::from(Columns::of(&chunks)), is_field_absent)?;
    rows.sort_by(|a, b| query.order.compare(&a.0, &b.0));
    let next_page_token = page.cut(&mut rows, |(position, ..)| position.clone())?;
    for (place, (_, source, row)) in rows.into_iter().enumerate() {
        chunks[source].rows.push(Row { place, ..row });
    }
    Ok(Gathered {
        chunks,
        outcomes,
        next_page_token,
    })
}

async fn best_of(
    query: &Query,
    page: &Page<Position>,
    api: &Api,
    kind: ResourceType,
) -> Result<Best> {
    let (order, mut best) = (&query.order, Best::default());
    loop {
        best.chunk = query
            .fetch(api, &kind, BATCH, &best.chunk.continuation)
            .await?;
        for mut row in std::mem::take(&mut best.chunk.rows) {
            let position = order.position(&row, &best.chunk.columns);
            best.has_rows = true;
            best.has_values |= position.has_value();
            if query.is_table() {
                row.item.object = None;
            }
            if page
                .after
                .as_ref()
                .is_none_or(|after| order.compare(&position, after).is_gt())
            {
                best.rows.push((position, row));
            }
        }
        // One more than a page, which shows that there is another.
        let wanted = page.size.saturating_add(1);
        if best.rows.len() > wanted {
            best.rows
                .select_nth_unstable_by(wanted, |a, b| order.compare(&a.0, &b.0));
            best.rows.truncate(wanted);
        }
        if best.chunk.continuation.is_empty() {
            return Ok(best);
        }
    }
}
