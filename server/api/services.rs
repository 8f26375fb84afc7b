//! The API's services. Each file binds one service of the .proto files to both transports.

mod clusters;
mod failover;
mod identity;
mod inspection;
mod jobs;
mod kubefed;
mod migrations;
mod operations;
mod pods;
mod propagation;
mod resources;
mod top;
mod watch;
mod writes;

use std::sync::Arc;

use axum::Router;

use super::gateway::Gateway;
use super::rest::Route;

pub struct Service {
    routes: fn() -> Vec<Route>,
    pub grpc: fn(Arc<Gateway>) -> Router,
}

pub const ALL: &[Service] = &[
    clusters::SERVICE,
    failover::SERVICE,
    identity::SERVICE,
    jobs::SERVICE,
    kubefed::SERVICE,
    migrations::SERVICE,
    operations::SERVICE,
    propagation::SERVICE,
    resources::SERVICE,
    watch::SERVICE,
    writes::SERVICE,
    top::SERVICE,
    pods::SERVICE,
    inspection::SERVICE,
];

pub fn routes() -> impl Iterator<Item = Route> {
    ALL.iter().flat_map(|service| (service.routes)())
}
