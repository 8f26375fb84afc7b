//! What every call passes through, by either transport: its id, the token check, its caller's
//! limits, and at the end its metrics and its audit record.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::{HeaderMap, HeaderName, HeaderValue};
use http_body_util::BodyExt;
use tonic_types::StatusExt;
use tracing::Instrument;

use super::authenticate::bearer_token;
use super::gateway::Gateway;
use super::operations::Operations;
use super::visit::{Outcome, Visit};
use super::{read_body, refuse};
use crate::base::error::{Error, Reason, Result};
use crate::base::trail;
use crate::telemetry;
use crate::telemetry::metrics::METRICS;

pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const MAX_REQUEST_ID_BYTES: usize = 128;

/// Where a request's connection came from.
#[derive(Clone, Copy)]
pub struct Peer(pub IpAddr);

pub struct Intake {
    pub gateway: Arc<Gateway>,
    pub operations: Operations,
    pub client_timeout: Duration,
}

pub async fn receive(State(intake): State<Arc<Intake>>, request: Request, next: Next) -> Response {
    let (operation, request_id) = (
        intake.operations.of(&request),
        request_id(request.headers()),
    );
    let span = tracing::info_span!("call", request_id, operation = operation.name);
    telemetry::continue_trace(&span, request.headers());
    let peer = request.extensions().get::<Peer>().map(|peer| peer.0);
    let headers = operation.is_audited.then(|| request.headers().clone());
    let visit = Visit::new(intake.gateway.clone(), operation, request_id.clone(), peer);
    let tasks = intake.gateway.tasks.clone();
    let call = async move { intake.serve(visit.into(), request, next).await }.instrument(span);
    let mut response = match headers {
        // A client that hangs up must not leave a write half made, or without its outcome.
        Some(headers) => tasks
            .spawn(call)
            .await
            .unwrap_or_else(|panic| refuse(&headers, Error::internal(panic))),
        None => call.await,
    };
    response
        .headers_mut()
        .extend(HeaderValue::try_from(request_id).map(|id| (REQUEST_ID, id)));
    response
}

/// The client's own, if it is fit for a log.
fn request_id(headers: &HeaderMap) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:=+/".contains(&byte);
    let given = headers.get(REQUEST_ID).and_then(|id| id.to_str().ok());
    let given = given
        .filter(|id| (1..=MAX_REQUEST_ID_BYTES).contains(&id.len()) && id.bytes().all(is_plain));
    given.map_or_else(|| uuid::Uuid::now_v7().to_string(), str::to_owned)
}

impl Intake {
    async fn serve(&self, visit: Arc<Visit>, mut request: Request, next: Next) -> Response {
        let started = Instant::now();
        let (response, trail) = trail::left_by(async {
            match self.let_in(&visit, &mut request).await {
                Err(error) => refuse(request.headers(), error),
                // The seat is taken until the last byte of the answer has gone.
                Ok(seat) => next.run(request).await.map(|body| {
                    Body::new(body.map_err(move |error| {
                        let _taken = &seat;
                        error
                    }))
                }),
            }
        })
        .await;
        let outcome = trail
            .failure
            .as_ref()
            .map_or_else(|| outcome_of(&response), Outcome::from);
        METRICS.call(&visit.operation.name, &outcome.reason, started.elapsed());
        tracing::debug!(
            outcome = outcome.reason,
            seconds = started.elapsed().as_secs_f64(),
            "answered"
        );
        visit.end(outcome, trail).await;
        response
    }

    async fn let_in(&self, visit: &Arc<Visit>, request: &mut Request) -> Result<impl Send + use<>> {
        let token = bearer_token(request.headers())?.to_owned();
        let mut session = self.gateway.authenticator.authenticate(&token).await?;
        visit.identify(&session.caller);
        let seat = Arc::new(
            self.gateway
                .limits
                .admit(&session.caller.user, visit.operation.length)?,
        );
        session.seat = Some(seat.clone());
        let witness = visit.clone();
        session.on_denial = Some(Arc::new(move |detail, is_partial| {
            witness.note_later_denial(detail, is_partial)
        }));
        request.extensions_mut().insert(session);
        request.extensions_mut().insert(visit.clone());
        if visit.operation.has_whole_request {
            let reading = tokio::time::timeout(
                self.client_timeout,
                read_body(std::mem::take(request.body_mut())),
            );
            let late = |_| {
                Reason::TooSlow.because(format!(
                    "the request's body did not arrive within {:?}",
                    self.client_timeout
                ))
            };
            *request.body_mut() = reading.await.map_err(late)??.into();
        }
        Ok(seat)
    }
}

fn outcome_of(response: &Response) -> Outcome {
    let on_grpc = |status: &tonic::Status| Outcome {
        reason: status
            .get_details_error_info()
            .map_or_else(|| format!("{:?}", status.code()), |info| info.reason),
        detail: status.message().to_owned(),
    };
    let extensions = response.extensions();
    let failure = extensions
        .get()
        .cloned()
        .or_else(|| extensions.get().map(on_grpc));
    failure.unwrap_or_else(|| Outcome {
        reason: Outcome::OK.to_owned(),
        detail: String::new(),
    })
}
