//! The REST transport. Each route names the RPC that it mirrors, and takes its fields and text from it.

mod decode;
pub mod plan;
pub mod reply;
mod route;
pub mod text;
pub mod websocket;

use std::sync::Arc;

use axum::Router;

pub use self::route::{Call, Content, Route};
use super::descriptors::Descriptors;
use super::services;
use crate::gateway::Gateway;

pub fn router(gateway: Arc<Gateway>) -> anyhow::Result<Router> {
    let descriptors = Descriptors::load()?;
    let mut router = Router::new();
    for route in services::routes() {
        router = router.route(route.path, route.into_method_router(&descriptors)?);
    }
    Ok(router.with_state(gateway))
}
