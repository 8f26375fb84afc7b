//! A list as a stream of parts, so that it need never be in memory at once.

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use karmada_gateway_proto::v1::{Column, ResourceItem, ResourceList};
use model::text::some_of;

use super::table::Columns;
use crate::base::error::Result;
use crate::cache::Miss;
use crate::fleet::Outcomes;

/// A cluster's failure is part of the `End`. An error is a fault of the gateway's own.
pub type Lines = BoxStream<'static, Result<Line>>;

pub enum Line {
    Start(Vec<Column>),
    Items(Vec<ResourceItem>),
    /// All but the items. A stream that lacks it was cut short.
    End(ResourceList),
}

impl Line {
    pub fn all_of(mut list: ResourceList) -> Lines {
        let items = std::mem::take(&mut list.items);
        let lines = [
            Self::Start(list.columns.clone()),
            Self::Items(items),
            Self::End(list),
        ];
        stream::iter(lines.map(Ok)).boxed()
    }

    pub async fn gather(mut lines: Lines) -> Result<ResourceList> {
        let mut items = Vec::new();
        while let Some(line) = lines.try_next().await? {
            match line {
                Self::Start(_) => {}
                Self::Items(more) => items.extend(more),
                Self::End(list) => return Ok(ResourceList { items, ..list }),
            }
        }
        Err(crate::base::error::Error::internal("a list has no end"))
    }
}

/// What is known of a list beside its items.
#[derive(Default)]
pub struct Summary {
    pub columns: Columns,
    pub outcomes: Outcomes,
    pub warnings: Vec<String>,
    pub next_page_token: String,
}

impl From<Summary> for ResourceList {
    fn from(mut summary: Summary) -> Self {
        let partial = summary.outcomes.is_partial();
        let clusters = summary.outcomes.into_statuses();
        let over_budget = clusters
            .iter()
            .filter(|cluster| cluster.live_because() == Miss::OVER_BUDGET);
        let over_budget: Vec<_> = over_budget.map(|cluster| &cluster.name).collect();
        if !over_budget.is_empty() {
            let names = some_of(over_budget);
            summary.warnings.push(format!(
                "{}, so these were read live: {names}; --cache-memory raises it",
                Miss::OVER_BUDGET
            ));
        }
        Self {
            columns: summary.columns.into(),
            items: Vec::new(),
            clusters,
            partial,
            warnings: summary.warnings,
            next_page_token: summary.next_page_token,
        }
    }
}

/// What reads a list's items, a batch at a time.
pub trait Reader: Send + 'static {
    /// `None` at the end.
    fn next_items(&mut self) -> impl Future<Output = Result<Option<Vec<ResourceItem>>>> + Send;

    fn summary(&mut self) -> &mut Summary;

    fn into_lines(mut self) -> Lines
    where
        Self: Sized,
    {
        let start = Line::Start(self.summary().columns.clone().into());
        let rest = stream::try_unfold(Some(self), |reader| async {
            let Some(mut reader) = reader else {
                return Ok(None);
            };
            Ok(Some(match reader.next_items().await? {
                Some(items) => (Line::Items(items), Some(reader)),
                None => (Line::End(std::mem::take(reader.summary()).into()), None),
            }))
        });
        stream::iter([Ok(start)]).chain(rest).boxed()
    }
}
