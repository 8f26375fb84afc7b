//! All of a member's list, for a query that works on it and does not pass it on.
//!
//! Any type but Secrets is then kept in memory, though plain lists of it stay live.

use std::sync::Arc;

use jiff::Timestamp;
use karmada_gateway_proto::v1::{Consistency, View};
use model::resource_type::ResourceType;
use serde_json::Value;

use super::{Address, Cache, Entry, Miss, Selectors, Window};
use crate::base::error::{Reason, Result};
use crate::fleet::{Api, Chunk, Form, Provenance, Row};

const PAGE_SIZE: &str = "500";

/// An object that has not been parsed.
#[derive(Clone)]
pub enum Listed {
    Cached(Arc<Entry>),
    Live(Arc<Row>),
}

impl Listed {
    /// Its namespace and name.
    pub fn place(&self) -> (&str, &str) {
        match self {
            Self::Cached(entry) => entry.namespace_and_name(),
            Self::Live(row) => (&row.item.namespace, &row.item.name),
        }
    }

    pub fn revision(&self) -> u64 {
        match self {
            Self::Cached(entry) => entry.revision,
            Self::Live(row) => row.revision,
        }
    }

    pub fn is_managed(&self) -> bool {
        match self {
            Self::Cached(entry) => entry.is_managed,
            Self::Live(row) => row.item.managed,
        }
    }

    /// As a `Row` has it.
    pub fn controller(&self) -> Option<&str> {
        match self {
            Self::Cached(entry) => entry.controller.as_deref(),
            Self::Live(row) => row.controller.as_deref(),
        }
    }

    /// It has at least what the scan's view asked for.
    pub fn parse(&self) -> Result<Value> {
        let unpacked;
        let row = match self {
            Self::Cached(entry) => {
                unpacked = entry.row("", Form::of(View::Full), Timestamp::UNIX_EPOCH)?;
                &unpacked
            }
            Self::Live(row) => &**row,
        };
        let object = row.item.object.as_ref().and_then(|json| json.parse().ok());
        object
            .ok_or_else(|| Reason::Upstream.because(format!("{} is nested too deeply", row.key())))
    }
}

impl Cache {
    /// The selected objects that are wanted, by their namespace and name, as `api`'s caller would get them live.
    pub async fn scan(
        &self,
        (api, kind): (&Api, &ResourceType),
        selectors: &Selectors,
        (view, consistency): (View, Consistency),
        is_wanted: impl Fn((&str, &str)) -> bool,
    ) -> Result<(Vec<Listed>, Provenance)> {
        let miss = match self.read_all(api, kind, selectors, consistency).await {
            Ok(found) => {
                let all = found.picked.entries.into_iter().map(Listed::Cached);
                let wanted = all.filter(|listed| is_wanted(listed.place())).collect();
                return Ok((wanted, Provenance::Cache(found.observed_at)));
            }
            Err(miss) => miss,
        };
        let (mut wanted, mut continuation) = (Vec::new(), String::new());
        loop {
            let path = selectors
                .path(kind)?
                .query("limit", PAGE_SIZE)
                .query("continue", &continuation);
            let page = Chunk::fetch_list(api, kind, path, Form::of(view)).await?;
            let all = page.rows.into_iter().map(|row| Listed::Live(row.into()));
            wanted.extend(all.filter(|listed| is_wanted(listed.place())));
            if page.continuation.is_empty() {
                return Ok((wanted, miss.into()));
            }
            continuation = page.continuation;
        }
    }

    async fn read_all(
        &self,
        api: &Api,
        kind: &ResourceType,
        selectors: &Selectors,
        consistency: Consistency,
    ) -> Result<super::Found, Miss> {
        self.check_may_hold(api, kind)?;
        if consistency == Consistency::Live {
            return Err(Miss::Uncached);
        }
        let is_cached = api.is_among(kind, &self.0.options.types);
        let address = Address::of(
            api,
            kind,
            (!is_cached).then(|| kind.scoped(&selectors.namespace)),
        );
        let window = Window {
            order: None,
            after: None,
            limit: usize::MAX,
            view: View::Full,
        };
        self.read_at(address, api, selectors, window).await
    }
}
