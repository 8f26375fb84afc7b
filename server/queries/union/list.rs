//! A list of the members, with the version that its watch goes on from.
//!
//! That is the first page's. Later pages are no older, so the watch may repeat a change, but misses none.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use karmada_gateway_proto::v1::{ListResourcesRequest, View};
use model::resource_type::ResourceType;

use super::version::{Versions, mark};
use super::{Address, hides_objects, warnings_of};
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::base::page::Extent;
use crate::fleet::Form;
use crate::queries::lines::Reader;
use crate::queries::listing::Listing;
use crate::queries::query::Query;
use crate::queries::{Line, Lines, Resources};

/// Parts the version from the page token, in a `continue`.
const SEPARATOR: char = '~';

pub struct Paging {
    /// None or less asks for everything.
    pub limit: i64,
    pub continuation: String,
    /// What the client has seen before, if it lists again.
    pub version: String,
}

impl Paging {
    /// Whether it goes on with a list that a member itself has begun.
    pub fn is_foreign(&self) -> bool {
        !self.continuation.is_empty() && !self.continuation.contains(SEPARATOR)
    }
}

/// When each member was first seen to refuse a user a type, or to lack it. An API server that has just started does both.
#[derive(Clone)]
pub struct Closures {
    since: moka::future::Cache<(String, String, String), Instant>,
    patience: Duration,
}

impl Closures {
    pub fn new(patience: Duration) -> Self {
        // Longer than the pause between an informer's tries.
        let lifetime = patience + Duration::from_secs(120);
        let since = moka::future::Cache::builder()
            .time_to_live(lifetime)
            .max_capacity(100_000)
            .build();
        Self { since, patience }
    }

    async fn may_pass(&self, place: (String, String, String)) -> bool {
        self.since
            .get_with(place, async { Instant::now() })
            .await
            .elapsed()
            < self.patience
    }
}

pub struct UnionList {
    pub kind: ResourceType,
    pub version: String,
    pub warnings: Vec<String>,
    pub lines: Lines,
}

impl Resources {
    pub async fn list_union(
        &self,
        caller: &Caller,
        address: Address,
        form: Form,
        paging: Paging,
    ) -> Result<UnionList> {
        let is_first = paging.continuation.is_empty();
        let (seen, page_token) = match paging.continuation.split_once(SEPARATOR) {
            None if is_first => (paging.version.as_str(), ""),
            parts => parts
                .ok_or_else(|| Error::invalid("continue is not that of a page of this list"))?,
        };
        let request = ListResourcesRequest {
            r#type: address.type_name.clone(),
            namespace: address.selectors.namespace.clone(),
            label_selector: address.selectors.labels.clone(),
            field_selector: address.selectors.fields.clone(),
            view: form.view.into(),
            page_size: paging
                .limit
                .try_into()
                .ok()
                .filter(|size| *size > 0)
                .unwrap_or(i32::MAX),
            page_token: page_token.to_owned(),
            ..Default::default()
        };
        let extent = if is_first && paging.limit <= 0 {
            Extent::Whole
        } else {
            Extent::Page
        };
        let mut query = Query::new(self, caller, request, extent)?;
        query.keeps_objects = form.keeps_objects;
        let mut scope = self.members_in(caller, &address.clusters).await?;
        let seen = match Versions::parse(seen, &scope.targets) {
            Err(_) if is_first => Versions::default(),
            seen => seen?,
        };
        for target in &scope.targets {
            query.floors.extend(
                seen.of(&target.api)?
                    .map(|floor| (target.api.cluster().to_owned(), floor)),
            );
        }
        scope
            .targets
            .retain(|target| is_first || query.floors.contains_key(target.api.cluster()));

        query.shares_metrics =
            extent == Extent::Whole && form.view == View::Full && query.floors.is_empty();
        let query = Arc::new(query);
        let mut listing = Listing::open(query.clone(), scope).await?;
        let mut versions = if is_first { Versions::default() } else { seen };
        let mut kind = None;
        for cursor in listing.cursors() {
            let version = cursor.chunk.version.parse().unwrap_or_default();
            versions.0.entry(mark(&cursor.api)?).or_insert(version);
            kind.get_or_insert_with(|| cursor.kind.clone());
        }
        let summary = listing.summary();
        let failures = summary.outcomes.failures();
        for failure in failures {
            let name = failure.cluster.clone().unwrap_or_default();
            let place = || (caller.user.clone(), name.clone(), address.type_name.clone());
            if query.floors.contains_key(&name)
                && (!is_first || hides_objects(failure) || self.closures.may_pass(place()).await)
            {
                return Err(lost(failure));
            }
        }
        let (version, known_failures) = (versions.text(&address), failures.len());
        let warnings = summary
            .warnings
            .iter()
            .cloned()
            .chain(warnings_of(failures))
            .collect();
        let prefix = format!("{version}{SEPARATOR}");
        let lines = listing.into_lines().map(move |line| match line? {
            Line::End(end) if end.clusters.iter().filter(|it| !it.ok).count() > known_failures => {
                Err(Reason::Unreachable.because("a member failed in the middle of its list"))
            }
            Line::End(mut end) if !end.next_page_token.is_empty() => {
                end.next_page_token.insert_str(0, &prefix);
                Ok(Line::End(end))
            }
            line => Ok(line),
        });
        Ok(UnionList {
            kind: kind
                .ok_or_else(|| Reason::TypeNotServed.because("there is no member to read"))?,
            version,
            warnings,
            lines: lines.boxed(),
        })
    }
}

fn lost(failure: &Error) -> Error {
    Reason::Unreachable.because(format!(
        "{failure}; its objects would seem deleted if this list went on without them, so try again"
    ))
}
