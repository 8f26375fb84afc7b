//! A checked list request, and what it asks of each API server or of the cache.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use karmada_gateway_proto::v1::{Consistency, ListResourcesRequest, OperationScope, View};
use model::kinds::METRICS_GROUP;
use model::labels::check_namespace;
use model::resource_type::ResourceType;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::lineage::Lineage;
use super::order::Order;
use super::{Resources, view_or};
use crate::auth::Caller;
use crate::base::error::{Error, Result};
use crate::base::page::{Extent, Page};
use crate::cache::{Found, Miss, Place, Selectors, Sorter, Window, name_contains};
use crate::fleet::{self, Api, Chunk, Form, Roster, Row, Scope};
use crate::telemetry::metrics::METRICS;

/// How many rows of a table to ask one cluster for at a time, and all clusters together.
const ROWS: (usize, usize) = (1000, 20_000);
/// The same for whole objects.
const OBJECTS: (usize, usize) = (500, 4000);
const SMALLEST_BATCH: usize = 50;
/// How many cached objects to unpack at a time; few enough to stay in the processor's cache.
pub const SLICE: usize = 64;

pub struct Query {
    pub request: ListResourcesRequest,
    pub deadline: Duration,
    pub order: Arc<Order>,
    pub extent: Extent,
    pub view: View,
    /// Set under the `managed` filter.
    pub lineage: Option<Arc<Lineage>>,
    /// A table's items have their objects too.
    pub keeps_objects: bool,
    /// By member, a resource version that its answer must not be older than.
    pub floors: HashMap<String, u64>,
    /// A list of metrics may be one that was fetched a moment ago, for any caller.
    pub shares_metrics: bool,
    resources: Resources,
    caller: Caller,
    selectors: Selectors,
}

impl Query {
    pub fn new(
        resources: &Resources,
        caller: &Caller,
        request: ListResourcesRequest,
        extent: Extent,
    ) -> Result<Self> {
        check_namespace(&request.namespace)?;
        let view = view_or(request.view(), View::Table);
        if request.managed.is_some() && request.operation_scope() != OperationScope::Members {
            return Err(Error::invalid(
                "managed picks among the members' objects, so operationScope must be members",
            ));
        }
        let lineage = |wanted| {
            Lineage::new(
                wanted,
                &resources.cache,
                &request.namespace,
                request.consistency(),
            )
            .into()
        };
        Ok(Self {
            lineage: request.managed.map(lineage),
            keeps_objects: false,
            floors: HashMap::new(),
            shares_metrics: false,
            deadline: fleet::deadline(request.timeout)?,
            order: Order::parse(&request.sort_by, view)?.into(),
            selectors: Selectors {
                namespace: request.namespace.clone(),
                labels: request.label_selector.clone(),
                fields: request.field_selector.clone(),
                search: request.search.to_lowercase(),
            },
            resources: resources.clone(),
            caller: caller.clone(),
            extent,
            view,
            request,
        })
    }

    pub async fn scope(&self) -> Result<Scope> {
        let (Resources { fleet, cache, .. }, request) = (&self.resources, &self.request);
        let roster = if !self.must_be_live() && cache.has_served(&request.r#type) {
            Roster::Recent
        } else {
            Roster::Live
        };
        let scope = request.operation_scope();
        let named = &request.clusters;
        let mut scope = fleet
            .scope_by(roster, &self.caller, scope, named, self.deadline)
            .await?;
        scope
            .warnings
            .extend(self.extent.warning(request.page_size, &request.page_token));
        Ok(scope)
    }

    fn must_be_live(&self) -> bool {
        self.request.consistency() == Consistency::Live
    }

    /// API servers can neither sort, nor fill a page with the matches of a search or of `managed`.
    pub fn needs_scan(&self) -> bool {
        let is_search = !self.selectors.search.is_empty() || self.lineage.is_some();
        let pages_a_search = is_search && self.extent == Extent::Page;
        pages_a_search || !self.request.sort_by.is_empty()
    }

    pub fn page<P: Serialize + DeserializeOwned>(&self) -> Result<Page<P>> {
        let constant = ListResourcesRequest {
            page_size: 0,
            page_token: String::new(),
            timeout: None,
            wide: false,
            consistency: 0,
            ..self.request.clone()
        };
        self.extent
            .page(self.request.page_size, &self.request.page_token, &constant)
    }

    fn form(&self) -> Form {
        Form {
            view: self.view,
            keeps_objects: self.view == View::Table
                && (self.keeps_objects || self.order.reads_objects()),
        }
    }

    /// How many objects to ask a cluster for, while so many are being asked.
    pub fn batch(&self, clusters: usize) -> usize {
        let is_light = self.view == View::Table && !self.form().keeps_objects;
        let (each, together) = if is_light { ROWS } else { OBJECTS };
        (together / clusters.max(1)).clamp(SMALLEST_BATCH, each)
    }

    /// The next `limit` objects of one cluster, less those that the search or `managed` rules out.
    pub async fn fetch(
        &self,
        api: &Api,
        kind: &ResourceType,
        limit: usize,
        continuation: &str,
    ) -> Result<Chunk> {
        if self.shares_metrics && kind.group() == METRICS_GROUP {
            return self.resources.usage.list(api, kind, &self.selectors).await;
        }
        let path = (self.selectors.path(kind)?)
            .query("limit", &limit.to_string())
            .query("continue", continuation);
        let mut chunk = Chunk::fetch_list(api, kind, path, self.form()).await?;
        chunk
            .rows
            .retain(|row| name_contains(&row.item.name, &self.selectors.search));
        if let Some(lineage) = &self.lineage {
            for row in std::mem::take(&mut chunk.rows) {
                if lineage
                    .passes(
                        api,
                        &row.item.namespace,
                        row.item.managed,
                        row.controller.as_deref(),
                    )
                    .await?
                {
                    chunk.rows.push(row);
                }
            }
        }
        Ok(chunk)
    }

    /// The same from the cache, in the query's order if it is a scan.
    pub async fn recall(
        &self,
        api: &Api,
        kind: &ResourceType,
        limit: usize,
        after: Option<Place>,
    ) -> Result<Found, Miss> {
        if self.must_be_live() {
            return Err(Miss::Uncached);
        }
        let window = Window {
            order: self
                .needs_scan()
                .then(|| self.order.clone() as Arc<dyn Sorter>),
            after,
            limit: if self.lineage.is_some() {
                usize::MAX
            } else {
                limit
            },
            view: self.view,
        };
        let cache = &self.resources.cache;
        let found = cache.read(api, kind, &self.selectors, window).await;
        let is_recent = |found: &Found| {
            self.floors
                .get(api.cluster())
                .is_none_or(|floor| found.version >= *floor)
        };
        let found = found.and_then(|found| is_recent(&found).then_some(found).ok_or(Miss::Filling));
        match found {
            Ok(_) => METRICS.cache_read("cached"),
            Err(Miss::Uncached) => {}
            Err(Miss::OverBudget) => METRICS.cache_read("over_budget"),
            Err(_) => METRICS.cache_read("live"),
        }
        let mut found = found?;
        cache.note_served(&self.request.r#type);
        if let Some(lineage) = &self.lineage {
            let picked = &mut found.picked;
            let mut values = std::mem::take(&mut picked.values).into_iter();
            for entry in std::mem::take(&mut picked.entries) {
                let (value, (namespace, _)) = (values.next(), entry.namespace_and_name());
                if picked.entries.len() < limit
                    && lineage
                        .passes(
                            api,
                            namespace,
                            entry.is_managed,
                            entry.controller.as_deref(),
                        )
                        .await?
                {
                    picked.values.extend(value);
                    picked.entries.push(entry);
                }
            }
        }
        Ok(found)
    }

    /// A chunk with the columns and warnings of a cached answer, and no rows yet.
    pub fn heading_of(&self, found: &Found) -> Chunk {
        let columns = found
            .heading
            .columns
            .iter()
            .filter(|_| self.view == View::Table);
        Chunk {
            columns: columns.cloned().collect(),
            warnings: found.heading.warnings.clone(),
            version: found.version.to_string(),
            ..Default::default()
        }
    }

    pub async fn mark_stale<'a>(
        &self,
        kind: Option<&ResourceType>,
        rows: impl IntoIterator<Item = &'a mut Row>,
    ) -> Option<String> {
        self.resources
            .mark_stale(&self.caller, self.deadline, kind, rows)
            .await
    }
}
