//! Kubernetes' own API, for kubectl, Helm and the like: the control plane, all members as one, or one member.
//!
//! A `request` is taken apart into checked names, from which any upstream request is built anew. `reads` and `writes`
//! serve it, with the `body` decoded. Answers are in JSON: `objects`, `discovery`, a `status` or `warnings`.
//! `streams` has logs and tunnels, and `stopped` the one way in which a template is not shown as it is stored.

mod body;
mod discovery;
mod objects;
mod reads;
mod request;
mod status;
mod stopped;
mod streams;
mod warnings;
mod writes;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::Response;
use axum::routing::any;

use self::request::{Base, KubeRequest, ROOT, Verb};
use super::call::Call;
use super::call_record::CallRecord;
use super::gateway::Gateway;
use super::operations::Operation;
use super::rest;
use crate::base::error::Result;
use crate::telemetry::metrics::Length;

pub fn router(gateway: Arc<Gateway>) -> Router {
    let serve = async |State(gateway), request| {
        Box::pin(serve(gateway, request))
            .await
            .unwrap_or_else(status::refusal)
    };
    Router::new()
        .route(&format!("{ROOT}{{*rest}}"), any(serve))
        .with_state(gateway)
        .layer(rest::compression())
}

/// How the intake treats a request, if it is for this API.
pub fn operation(request: &Request) -> Option<Arc<Operation>> {
    request.uri().path().strip_prefix(ROOT)?;
    let asked = KubeRequest::parse(request.method(), request.uri()).ok();
    let verb = asked.as_ref().map(|asked| asked.verb);
    Some(Arc::new(Operation {
        name: verb.map_or("unknown".to_owned(), |verb| format!("Kubernetes{verb:?}")),
        is_audited: verb.is_some_and(|verb| verb.writes() || verb.is_tunnel()),
        length: match asked.is_some_and(|asked| asked.is_endless()) {
            true => Length::Stream,
            false => Length::Call,
        },
        has_whole_request: true,
        refuse: |_, error| status::refusal(error),
    }))
}

async fn serve(gateway: Arc<Gateway>, mut request: Request) -> Result<Response> {
    let record = CallRecord::of(request.extensions())?;
    let call = Call::new(gateway, &mut request)?;
    let parsed = KubeRequest::parse(request.method(), request.uri());
    let (asked, acceptances) =
        match parsed.and_then(|asked| Ok((asked, request::acceptances(request.headers())?))) {
            Ok(both) => both,
            Err(error) => {
                let path = ("path".to_owned(), request.uri().path().into());
                return record
                    .declare_target([path].into_iter().collect())
                    .await
                    .and(Err(error));
            }
        };
    if asked.verb.writes() {
        return writes::serve(call, &record, asked, acceptances, request).await;
    }
    record.declare_target(asked.target()).await?;
    match (asked.verb, &asked.base) {
        (Verb::Logs, _) => streams::logs(call, asked).await,
        (verb, _) if verb.is_tunnel() => streams::tunnel(call, asked, request).await,
        (Verb::Review, _) => reads::review(call, asked, request).await,
        (_, Base::Plane) => reads::of_plane(call, &asked, request.headers().clone()).await,
        (_, Base::Members(members)) => {
            reads::of_members(call, members, &asked, request.headers().clone()).await
        }
    }
}
