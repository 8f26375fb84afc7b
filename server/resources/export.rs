//! A whole list as a stream, with no pages.

use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use karmada_gateway_proto::v1::{ListResourcesRequest, ResourceItem, ResourceList};

use super::chunk::Chunk;
use super::query::{BATCH, Query};
use super::table::Columns;
use super::{Resources, add_new, scan};
use crate::auth::Caller;
use crate::error::Result;
use crate::fleet::{Api, Outcomes};
use crate::page::Page;

pub enum Line {
    Items(Vec<ResourceItem>),
    /// All else that a list holds. A stream that lacks it was cut short.
    End(ResourceList),
}

impl Line {
    pub fn all_of(mut list: ResourceList) -> BoxStream<'static, Self> {
        stream::iter([
            Self::Items(std::mem::take(&mut list.items)),
            Self::End(list),
        ])
        .boxed()
    }
}

struct Export {
    resources: Resources,
    caller: Caller,
    query: Query,
    /// The clusters still to send, last first, each with the batch that was read last.
    pending: Vec<(Api, Chunk)>,
    columns: Columns,
    outcomes: Outcomes,
    warnings: Vec<String>,
}

impl Resources {
    /// Every cluster's first batch is read at once, so a read that fails everywhere is still an error.
    pub async fn export(
        &self,
        caller: &Caller,
        request: ListResourcesRequest,
    ) -> Result<BoxStream<'static, Line>> {
        let query = Query::new(request)?;
        let mut scope = self.scope_of(caller, &query).await?;
        if query.request.page_size != 0 || !query.request.page_token.is_empty() {
            scope
                .warnings
                .push("pageSize and pageToken have no effect on a stream".to_owned());
        }
        if !query.request.sort_by.is_empty() {
            let mut gathered = scan::read(&query, &Page::whole(), &scope.targets).await?;
            self.mark_stale(caller, query.deadline, &mut gathered.chunks)
                .await;
            return Ok(Line::all_of(gathered.into_list(scope.warnings)));
        }
        let mut outcomes = Outcomes::default();
        let read = |api: Api| {
            let query = &query;
            async move {
                let first = |kind| async {
                    let kind = kind;
                    query.fetch(&api, &kind, BATCH, "").await
                };
                let chunk = api.with_type(&query.request.r#type, first).await?;
                Ok((api, chunk))
            }
        };
        let mut pending = outcomes.ask(&scope.targets, query.deadline, read).await;
        outcomes.require_an_answer()?;
        let columns = Columns::of(pending.iter().map(|(_, chunk)| chunk));
        pending.reverse();
        let export = Export {
            resources: self.clone(),
            caller: caller.clone(),
            query,
            pending,
            columns,
            outcomes,
            warnings: scope.warnings,
        };
        Ok(stream::unfold(Some(export), |export| {
            async { Some(export?.next().await) }.boxed()
        })
        .boxed())
    }
}

impl Export {
    async fn next(mut self) -> (Line, Option<Self>) {
        while let Some((api, mut chunk)) = self.pending.pop() {
            add_new(&mut self.warnings, std::mem::take(&mut chunk.warnings));
            if !chunk.rows.is_empty() {
                let chunks = std::slice::from_mut(&mut chunk);
                self.resources
                    .mark_stale(&self.caller, self.query.deadline, chunks)
                    .await;
                self.columns.arrange(&mut chunk);
                let items = chunk.rows.drain(..).map(|row| row.item).collect();
                self.pending.push((api, chunk));
                return (Line::Items(items), Some(self));
            }
            if let Some(kind) = chunk
                .kind
                .as_ref()
                .filter(|_| !chunk.continuation.is_empty())
            {
                match self
                    .query
                    .fetch(&api, kind, BATCH, &chunk.continuation)
                    .await
                {
                    Ok(next) => self.pending.push((api, next)),
                    Err(error) => self.outcomes.fail(api.cluster(), error),
                }
            }
        }
        let end = ResourceList {
            columns: self.columns.into(),
            partial: self.outcomes.is_partial(),
            clusters: self.outcomes.into_statuses(),
            warnings: self.warnings,
            ..Default::default()
        };
        (Line::End(end), None)
    }
}
