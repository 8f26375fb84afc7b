//! The service layer that both transports call: one value for each capability.

use std::sync::Arc;
use std::time::Duration;

use karmada_gateway_proto::v1::{
    DiagnoseRequest, Diagnosis, FleetHealth, GetHealthRequest, ListPausesRequest,
    RollBackJobRequest, RollbackResponse,
};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::auth::limits::Limits;
use crate::auth::{Authenticator, Caller};
use crate::base::error::Result;
use crate::cache::{self, Cache};
use crate::engine::{Backend, Engine};
use crate::fleet::{self, EndpointRule, Fleet, within};
use crate::jobs::{JobKind, Jobs, Runner};
use crate::operations::clusters::Clusters;
use crate::operations::failover::Failover;
use crate::operations::migration::{Inventories, Migrations};
use crate::operations::moves::Moves;
use crate::operations::propagation::Propagation;
use crate::operations::writes::Writes;
use crate::queries::Resources;
use crate::queries::audit::Audit;
use crate::queries::diagnostics::Findings;
use crate::store::Store;

pub struct Gateway {
    pub authenticator: Authenticator,
    pub limits: Limits,
    pub audit: Audit,
    pub clusters: Clusters,
    pub failover: Failover,
    pub resources: Resources,
    pub inventories: Inventories,
    pub migrations: Migrations,
    pub moves: Moves,
    pub propagation: Propagation,
    pub writes: Writes,
    pub jobs: Jobs,
    pub engine: Engine,
    pub shutdown: CancellationToken,
    /// WebSockets and writes, which may outlast their connections' requests.
    pub tasks: TaskTracker,
    cache: Cache,
    fleet: Fleet,
    store: Store,
}

pub struct Options {
    pub allows_no_execute: bool,
    pub other_approver_for: Vec<String>,
    pub join_endpoints: Vec<EndpointRule>,
    pub cache: cache::Options,
    pub limits: Limits,
}

impl Gateway {
    pub fn new(
        options: Options,
        authenticator: Authenticator,
        audit: Audit,
        fleet: Fleet,
        store: Store,
        shutdown: CancellationToken,
    ) -> Arc<Self> {
        let cache = Cache::new(options.cache);
        let backend = Backend {
            cache: cache.clone(),
            fleet: fleet.clone(),
            store: store.clone(),
        };
        let kinds = [
            Clusters::job_kinds,
            Migrations::job_kinds,
            Moves::job_kinds,
            Propagation::job_kinds,
            Writes::job_kinds,
        ]
        .map(|kinds| kinds(&backend));
        let operations: Arc<[_]> = kinds.concat().into();
        let kinds = operations
            .iter()
            .map(|kind| kind.clone() as Arc<dyn JobKind>);
        let jobs = Jobs::new(
            store.clone(),
            fleet.clone(),
            kinds.collect(),
            shutdown.clone(),
        );
        let engine = Engine {
            backend,
            jobs: jobs.clone(),
            allows_no_execute: options.allows_no_execute,
            other_approver_for: options.other_approver_for.into(),
            operations,
        };
        Arc::new(Self {
            authenticator,
            limits: options.limits,
            audit,
            clusters: Clusters::new(engine.clone(), options.join_endpoints),
            failover: Failover(engine.clone()),
            resources: Resources::new(fleet.clone(), cache.clone(), shutdown.clone()),
            inventories: Inventories::new(fleet.clone(), cache.clone()),
            migrations: Migrations(engine.clone()),
            moves: Moves(engine.clone()),
            propagation: Propagation(engine.clone()),
            writes: Writes(engine.clone()),
            jobs,
            engine,
            shutdown,
            tasks: TaskTracker::new(),
            cache,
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

    pub async fn roll_back(
        &self,
        caller: &Caller,
        request: RollBackJobRequest,
    ) -> Result<RollbackResponse> {
        let job = self.jobs.load_for(caller, &request.id, "get").await?;
        if Moves::can_roll_back(&job) {
            self.moves.roll_back(caller, job, request).await
        } else if Propagation::can_roll_back(&job) {
            self.propagation.roll_back(caller, job, request).await
        } else {
            self.migrations.roll_back(caller, job, request).await
        }
    }

    pub async fn health(&self, caller: &Caller, request: GetHealthRequest) -> Result<FleetHealth> {
        let GetHealthRequest {
            namespace,
            clusters,
            ..
        } = &request;
        let deadline = fleet::deadline(request.timeout)?;
        // The gateway's own come first, so one page has them all.
        let pauses = ListPausesRequest {
            namespace: namespace.clone(),
            clusters: clusters.clone(),
            consistency: request.consistency,
            page_size: i32::MAX,
            ..ListPausesRequest::default()
        };
        let (checkup, pauses, jobs) = tokio::join!(
            Box::pin(self.resources.examine(caller, &self.store, &request)),
            Box::pin(within(deadline, self.propagation.pauses(caller, pauses))),
            within(deadline, self.jobs.troubled(caller, namespace, clusters)),
        );
        let mut checkup = checkup?;
        checkup.add_pauses(pauses);
        checkup.add_jobs(jobs);
        checkup.into_answer()
    }

    /// The whole fleet's, as the gateway itself sees it.
    pub async fn own_health(&self) -> Result<FleetHealth> {
        self.health(self.fleet.own_identity(), GetHealthRequest::default())
            .await
    }

    pub async fn diagnosis(&self, caller: &Caller, request: DiagnoseRequest) -> Result<Diagnosis> {
        let mut found = Findings::default();
        let database = self.store.ping().await.map(|()| "it answers".to_owned());
        found.require("database", "", database.map_err(|error| error.detail));
        found.add_issuers(&self.authenticator).await;
        found
            .add_fleet(
                &self.fleet,
                self.cache.options(),
                (caller, caller),
                &request,
            )
            .await?;
        found.into_diagnosis()
    }
}
