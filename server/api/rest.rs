//! The REST transport. Each route names the RPC that it mirrors, and takes its fields and text from it.
//!
//! A `route` has `decode` build the request message. `reply`, `list`, `plan`, `text` and `websocket` encode answers.

mod decode;
pub mod list;
pub mod plan;
pub mod reply;
mod route;
pub mod text;
pub mod websocket;

use std::sync::Arc;

use axum::Router;
use http::{Extensions, HeaderMap};
use tower_http::CompressionLevel;
use tower_http::compression::predicate::SizeAbove;
use tower_http::compression::{CompressionLayer, Predicate};

pub use self::decode::media_type;
pub use self::route::{Content, Route};
use super::descriptors::Descriptors;
use super::gateway::Gateway;

pub fn router(gateway: Arc<Gateway>, routes: Vec<Route>) -> anyhow::Result<Router> {
    let descriptors = Descriptors::load()?;
    let mut router = Router::new();
    for route in routes {
        router = router.route(route.path, route.into_method_router(&descriptors)?);
    }
    Ok(router.with_state(gateway).layer(compression()))
}

/// On request, and at the fastest level. A stream that the client follows is left alone, or the
/// compressor would hold its lines back.
pub fn compression() -> CompressionLayer<impl Predicate> {
    let is_not_followed =
        |_, _, headers: &HeaderMap, _: &Extensions| !headers.contains_key(reply::UNBUFFERED.0);
    CompressionLayer::new()
        .quality(CompressionLevel::Fastest)
        .compress_when(SizeAbove::new(1024).and(is_not_followed))
}
