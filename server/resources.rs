//! Objects of any type: read from the control plane and the members, and written to the former.

mod api_resources;
mod chunk;
mod describe;
mod explain;
mod export;
mod gaps;
mod listing;
mod lookup;
mod order;
pub mod pods;
mod query;
mod scan;
mod stale;
mod table;
mod top;
mod trace;
mod writes;

use karmada_gateway_proto::v1::{ListResourcesRequest, ResourceList, View};
use tokio_util::sync::CancellationToken;

use self::chunk::Chunk;
pub use self::export::Line;
use self::query::Query;
use self::table::Columns;
use crate::auth::Caller;
use crate::error::Result;
use crate::failover::Failover;
use crate::fleet::{Fleet, Outcomes, Scope};
use crate::store::Store;

#[derive(Clone)]
pub struct Resources {
    fleet: Fleet,
    store: Store,
    failover: Failover,
    shutdown: CancellationToken,
}

impl Resources {
    pub fn new(
        fleet: Fleet,
        store: Store,
        failover: Failover,
        shutdown: CancellationToken,
    ) -> Self {
        Self {
            fleet,
            store,
            failover,
            shutdown,
        }
    }

    pub async fn list(
        &self,
        caller: &Caller,
        request: ListResourcesRequest,
    ) -> Result<ResourceList> {
        let query = Query::new(request)?;
        let scope = self.scope_of(caller, &query).await?;
        let mut gathered = match query.needs_scan() {
            true => scan::page(&query, &scope.targets).await?,
            false => listing::page(&query, &scope.targets).await?,
        };
        self.mark_stale(caller, query.deadline, &mut gathered.chunks)
            .await;
        Ok(gathered.into_list(scope.warnings))
    }

    async fn scope_of(&self, caller: &Caller, query: &Query) -> Result<Scope> {
        let Query {
            request, deadline, ..
        } = query;
        self.fleet
            .scope(
                caller,
                request.operation_scope(),
                &request.clusters,
                *deadline,
            )
            .await
    }
}

/// What the clusters gave for one answer.
struct Gathered {
    chunks: Vec<Chunk>,
    outcomes: Outcomes,
    next_page_token: String,
}

impl Gathered {
    fn into_list(self, mut warnings: Vec<String>) -> ResourceList {
        let mut columns = Columns::of(&self.chunks);
        let mut rows = Vec::new();
        for mut chunk in self.chunks {
            columns.arrange(&mut chunk);
            rows.append(&mut chunk.rows);
            add_new(&mut warnings, chunk.warnings);
        }
        rows.sort_by_key(|row| row.place);
        ResourceList {
            columns: columns.into(),
            items: rows.into_iter().map(|row| row.item).collect(),
            partial: self.outcomes.is_partial(),
            clusters: self.outcomes.into_statuses(),
            warnings,
            next_page_token: self.next_page_token,
        }
    }
}

fn add_new(warnings: &mut Vec<String>, more: Vec<String>) {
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
    (cluster != crate::fleet::CONTROL_PLANE, cluster)
}
