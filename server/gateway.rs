//! The service layer that both transports call: one value for each capability.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::auth::{Authenticator, LocalKey};
use crate::cache::Cache;
use crate::clusters::Clusters;
use crate::failover::Failover;
use crate::fleet::Fleet;
use crate::jobs::{Jobs, Runner};
use crate::migration::Migrations;
use crate::propagation::Propagation;
use crate::resources::Resources;
use crate::settings::Settings;
use crate::store::Store;

pub struct Gateway {
    pub authenticator: Authenticator,
    pub clusters: Clusters,
    pub failover: Failover,
    pub resources: Resources,
    pub migrations: Migrations,
    pub propagation: Propagation,
    pub jobs: Jobs,
    pub shutdown: CancellationToken,
    /// The open WebSockets, which the HTTP server does not wait for when it stops.
    pub sockets: TaskTracker,
    fleet: Fleet,
    store: Store,
}

impl Gateway {
    pub fn new(
        settings: &Settings,
        key: LocalKey,
        fleet: Fleet,
        store: Store,
        shutdown: CancellationToken,
    ) -> Arc<Self> {
        let failover = Failover::new(fleet.clone(), settings.allows_no_execute());
        let kinds = [
            Clusters::job_kinds(&fleet),
            Migrations::job_kinds(&fleet),
            Propagation::job_kinds(&fleet, &store),
        ]
        .concat();
        let jobs = Jobs::new(store.clone(), fleet.clone(), kinds, shutdown.clone());
        Arc::new(Self {
            authenticator: Authenticator::new(key, fleet.own_identity().clone()),
            clusters: Clusters::new(
                fleet.clone(),
                store.clone(),
                jobs.clone(),
                settings.join_endpoints.clone(),
            ),
            resources: Resources::new(
                fleet.clone(),
                Cache::new(settings.cache()),
                store.clone(),
                failover.clone(),
                shutdown.clone(),
            ),
            migrations: Migrations::new(fleet.clone(), store.clone(), jobs.clone()),
            propagation: Propagation::new(fleet.clone(), store.clone(), jobs.clone()),
            failover,
            jobs,
            shutdown,
            sockets: TaskTracker::new(),
            fleet,
            store,
        })
    }

    pub fn job_runner(&self, lease: Duration) -> Runner {
        Runner::new(
            self.store.clone(),
            self.jobs.kinds(),
            lease,
            self.shutdown.clone(),
        )
    }

    /// Whether calls can be served. The database is left out, because reads need none.
    pub async fn is_ready(&self) -> bool {
        !self.shutdown.is_cancelled() && self.fleet.is_reachable().await
    }
}
