//! Everything that only reads, from the control plane and the members.
//!
//! `Resources` has a method for each call, in the module of its name. A list is a `query`, which
//! `listing` pages through as the clusters give it, or `scan` reads whole in order to sort it. `several`
//! joins the lists of several types. `union` shows the members to Kubernetes' own clients.

mod api_resources;
pub mod clusters;
mod cursor;
mod describe;
mod evictions;
mod explain;
mod export;
mod gaps;
mod health;
mod in_cluster;
mod lineage;
mod lines;
mod listing;
pub mod lookup;
mod order;
pub mod pods;
mod query;
mod relayed_watch;
pub mod roles;
mod scan;
mod several;
mod stale;
mod table;
mod top;
mod trace;
pub mod union;
mod watch;

pub mod audit;
pub mod diagnostics;

use std::sync::Arc;

use karmada_gateway_proto::v1::{ListResourcesRequest, View};
use tokio_util::sync::CancellationToken;

#[cfg(any(test, fuzzing))]
pub use self::cursor::Position;
use self::lines::Reader;
pub use self::lines::{Line, Lines};
use self::listing::Listing;
use self::query::Query;
use self::top::SharedUsage;
use crate::auth::Caller;
use crate::base::error::Result;
use crate::base::page::Extent;
use crate::cache::Cache;
use crate::fleet::Fleet;

#[derive(Clone)]
pub struct Resources {
    pub fleet: Fleet,
    cache: Cache,
    usage: SharedUsage,
    verdicts: health::Verdicts,
    closures: union::Closures,
    shutdown: CancellationToken,
}

impl Resources {
    pub fn new(fleet: Fleet, cache: Cache, shutdown: CancellationToken) -> Self {
        Self {
            usage: SharedUsage::beside(&cache),
            verdicts: health::Verdicts::default(),
            closures: union::Closures::new(cache.options().staleness),
            fleet,
            cache,
            shutdown,
        }
    }

    /// Every cluster has begun to answer when this returns, so a read that fails everywhere is an error.
    pub async fn list(
        &self,
        caller: &Caller,
        request: ListResourcesRequest,
        extent: Extent,
    ) -> Result<Lines> {
        if request.r#type.contains(',') {
            self.list_several(caller, request, extent).await
        } else {
            self.list_one(caller, request, extent).await
        }
    }

    async fn list_one(
        &self,
        caller: &Caller,
        request: ListResourcesRequest,
        extent: Extent,
    ) -> Result<Lines> {
        let query = Arc::new(Query::new(self, caller, request, extent)?);
        let scope = query.scope().await?;
        let lines = if query.needs_scan() {
            scan::read(query.clone(), scope).await?
        } else {
            Listing::open(query.clone(), scope).await?.into_lines()
        };
        Ok(match query.lineage.clone() {
            Some(lineage) => lineage.mark(lines),
            None => lines,
        })
    }
}

pub fn add_new(warnings: &mut Vec<String>, more: impl IntoIterator<Item = String>) {
    for warning in more {
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }
}

fn view_or(view: View, default: View) -> View {
    if view == View::Unspecified {
        default
    } else {
        view
    }
}

/// Orders clusters as results do: the control plane, then the members by name.
fn rank(cluster: &str) -> (bool, &str) {
    (cluster != model::CONTROL_PLANE, cluster)
}
