//! Reads a searched or sorted list, or one page of it.
//!
//! A pass looks at every selected object, or in the cache at the head of an index, and keeps only
//! the first that lie beyond the pass before. So memory follows the page size and not the fleet's.
//! A page is one pass, and a stream as many as it takes.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use jiff::Timestamp;
use karmada_gateway_proto::v1::ResourceItem;
use model::resource_type::ResourceType;

use super::add_new;
use super::lines::{Lines, Reader, Summary};
use super::order::Position;
use super::query::{Query, SLICE};
use super::table::Layout;
use crate::base::error::Result;
use crate::base::page::{Extent, Page};
use crate::base::sort_key::SortKey;
use crate::cache::Entry;
use crate::fleet::{Api, Chunk, Form, Outcomes, Provenance, Row, Scope, Target};

/// How many batches' worth one pass of a stream keeps.
const BATCHES_IN_A_PASS: usize = 25;
const SEVERAL_PASSES: &str = "the list was sorted in several passes, so an object \
     whose value changed meanwhile may be missing or repeated";

enum Candidate {
    Live(Box<Row>),
    Cached(Arc<Entry>),
}

/// One look at all clusters.
struct Pass<'a> {
    query: &'a Query,
    after: Option<&'a Position>,
    /// One more than is wanted, which shows that there is more.
    size: usize,
    batch: usize,
    /// The best so far of all clusters, in no order.
    shortlist: Mutex<Vec<(Position, Candidate)>>,
}

/// What a pass learnt of one cluster, beside its candidates.
struct Seen {
    cluster: String,
    chunk: Chunk,
    /// The first value of all that it has selected.
    least: Option<SortKey>,
}

impl Pass<'_> {
    async fn look_at(&self, api: &Api, kind: ResourceType) -> Result<(Seen, Provenance)> {
        let cluster = api.cluster();
        let after = self.after.map(|after| after.within(cluster));
        let found = match self.query.recall(api, &kind, self.size, after).await {
            Ok(found) => found,
            Err(miss) => return Ok((self.look_live(api, &kind).await?, miss.into())),
        };
        let chunk = self.query.heading_of(&found);
        let picked = found.picked;
        self.offer(
            picked
                .values
                .into_iter()
                .zip(picked.entries)
                .map(|(value, entry)| {
                    (
                        Position::new(value, cluster, &entry.key),
                        Candidate::Cached(entry),
                    )
                }),
        );
        let seen = Seen {
            cluster: cluster.to_owned(),
            chunk,
            least: picked.least,
        };
        Ok((seen, Provenance::Cache(found.observed_at)))
    }

    async fn look_live(&self, api: &Api, kind: &ResourceType) -> Result<Seen> {
        let mut chunk = Chunk::default();
        let mut least = None::<SortKey>;
        loop {
            chunk = self
                .query
                .fetch(api, kind, self.batch, &chunk.continuation)
                .await?;
            let rows = std::mem::take(&mut chunk.rows).into_iter().map(|mut row| {
                let value = self.query.order.value(&row, &chunk.columns);
                if least.as_ref().is_none_or(|least| value < *least) {
                    least = Some(value.clone());
                }
                if !row.item.cells.is_empty() {
                    row.item.object = None;
                }
                (
                    Position::new(value, api.cluster(), &row.key()),
                    Candidate::Live(row.into()),
                )
            });
            self.offer(
                rows.filter(|(position, _)| self.after.is_none_or(|after| position > after)),
            );
            if chunk.continuation.is_empty() {
                let cluster = api.cluster().to_owned();
                return Ok(Seen {
                    cluster,
                    chunk,
                    least,
                });
            }
        }
    }

    fn offer(&self, candidates: impl Iterator<Item = (Position, Candidate)>) {
        let mut shortlist = self
            .shortlist
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        shortlist.extend(candidates);
        // With some slack, so that each candidate is compared only a few times.
        if shortlist.len() > self.size + self.size / 4 {
            shortlist.select_nth_unstable_by(self.size, |a, b| a.0.cmp(&b.0));
            shortlist.truncate(self.size);
        }
    }
}

struct Scan {
    query: Arc<Query>,
    targets: Vec<Target>,
    page: Page<Position>,
    /// The last pass's items that are still to be sent, each with its cluster.
    due: std::vec::IntoIter<(String, Candidate)>,
    layouts: HashMap<String, Layout>,
    /// Where the last pass ended, if the list goes on.
    end: Option<Position>,
    summary: Summary,
}

pub async fn read(query: Arc<Query>, scope: Scope) -> Result<Lines> {
    let page: Page<Position> = query.page()?;
    let mut scan = Scan {
        targets: scope.targets,
        due: Default::default(),
        layouts: HashMap::new(),
        end: page.after.clone(),
        summary: Summary {
            warnings: scope.warnings,
            ..Default::default()
        },
        query,
        page,
    };
    let (outcomes, is_value_absent) = scan.pass().await;
    outcomes.require_an_answer()?;
    scan.query
        .order
        .check_known(scan.summary.columns.as_slice(), is_value_absent)?;
    scan.summary.outcomes = outcomes;
    Ok(scan.into_lines())
}

impl Scan {
    /// Also says whether there are objects, none of which has the value that is sorted by.
    async fn pass(&mut self) -> (Outcomes, bool) {
        let query = self.query.clone();
        let after = self.end.take();
        let wanted = self.page.size.min(query.batch(1) * BATCHES_IN_A_PASS);
        let pass = &Pass {
            query: &query,
            after: after.as_ref(),
            size: wanted + 1,
            batch: query.batch(self.targets.len()),
            shortlist: Mutex::default(),
        };
        let look = |api: Api| async move {
            api.with_type(&pass.query.request.r#type, |kind| pass.look_at(&api, kind))
                .await
        };
        let mut outcomes = Outcomes::default();
        let seen = outcomes
            .ask_anywhere(&self.targets, query.deadline, look)
            .await;
        let least = seen.iter().filter_map(|seen| seen.least.as_ref()).min();
        let is_value_absent = least == Some(&SortKey::Missing);

        let mut best = std::mem::take(
            &mut *pass
                .shortlist
                .lock()
                .unwrap_or_else(PoisonError::into_inner),
        );
        best.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        self.end = (best.len() > wanted).then(|| best[wanted - 1].0.clone());
        best.truncate(wanted);
        // A cluster that failed halfway leaves the page short, but with no gap in the others' items.
        self.targets
            .retain(|target| outcomes.has_answered(target.api.cluster()));
        best.retain(|(position, _)| outcomes.has_answered(&position.cluster));
        self.line_up(seen, best).await;
        (outcomes, is_value_absent)
    }

    async fn line_up(&mut self, seen: Vec<Seen>, best: Vec<(Position, Candidate)>) {
        let mut due: Vec<_> = best
            .into_iter()
            .map(|(position, item)| (position.cluster, item))
            .collect();
        let live = due.iter_mut().filter_map(|(_, candidate)| match candidate {
            Candidate::Live(row) => Some(&mut **row),
            Candidate::Cached(_) => None,
        });
        let kind = seen.first().and_then(|seen| seen.chunk.kind.as_ref());
        let warning = self.query.mark_stale(kind, Vec::from_iter(live)).await;
        add_new(&mut self.summary.warnings, warning);
        self.summary
            .columns
            .add(seen.iter().map(|seen| &seen.chunk));
        for Seen { cluster, chunk, .. } in seen {
            self.layouts
                .insert(cluster, self.summary.columns.layout(&chunk.columns));
            add_new(&mut self.summary.warnings, chunk.warnings);
        }
        self.due = due.into_iter();
    }
}

impl Reader for Scan {
    async fn next_items(&mut self) -> Result<Option<Vec<ResourceItem>>> {
        while self.due.len() == 0 {
            if self.query.extent == Extent::Page || self.end.is_none() {
                self.summary.next_page_token = self.page.token(self.end.take())?;
                return Ok(None);
            }
            add_new(&mut self.summary.warnings, [SEVERAL_PASSES.to_owned()]);
            for failure in self.pass().await.0.failures() {
                let cluster = failure.cluster.as_deref().unwrap_or_default();
                self.summary.outcomes.fail(cluster, failure.clone());
            }
        }
        let form = Form::of(self.query.view);
        let now = Timestamp::now();
        let items = self.due.by_ref().take(SLICE).map(|(cluster, candidate)| {
            let item = match candidate {
                Candidate::Live(row) => row.item,
                Candidate::Cached(entry) => entry.row(&cluster, form, now)?.item,
            };
            Ok(match self.layouts.get(&cluster) {
                Some(layout) => layout.arrange(item),
                None => item,
            })
        });
        items.collect::<Result<_>>().map(Some)
    }

    fn summary(&mut self) -> &mut Summary {
        &mut self.summary
    }
}
