//! What every call passes through, by any transport: its id, the token check, its caller's
//! limits, and at the end its metrics and its audit record.

use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::{HeaderMap, HeaderName, HeaderValue};
use http_body_util::BodyExt;
use karmada_gateway_proto::v1::Problem;
use tokio_util::sync::CancellationToken;
use tonic_types::StatusExt;
use tracing::Instrument;

use super::authenticate::bearer_token;
use super::body::{Bodies, Room};
use super::call_record::{CallRecord, Outcome};
use super::format::Format;
use super::gateway::Gateway;
use super::kubernetes;
use super::operations::Operations;
use super::rest::reply;
use crate::auth::limits::Permit;
use crate::base::audit_notes;
use crate::base::error::{Error, Result};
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
    pub bodies: Bodies,
}

pub async fn receive(State(intake): State<Arc<Intake>>, request: Request, next: Next) -> Response {
    let operation =
        kubernetes::operation(&request).unwrap_or_else(|| intake.operations.of(&request));
    let refuse = operation.refuse;
    let request_id = request_id(request.headers());
    let format = Format::accepted_by(request.headers());
    let span = tracing::info_span!("call", request_id, operation = operation.name);
    telemetry::continue_trace(&span, request.headers());
    let peer = request.extensions().get::<Peer>().map(|peer| peer.0);
    let headers = operation.is_audited.then(|| request.headers().clone());
    let record = Arc::new(CallRecord::new(
        intake.gateway.clone(),
        operation,
        request_id.clone(),
        peer,
    ));
    let tasks = intake.gateway.tasks.clone();
    let served = record.clone();
    let call = async move { intake.serve(served, request, next).await }.instrument(span);
    let mut response = match headers {
        Some(headers) => {
            // This future is dropped when the client hangs up.
            let gone = CancellationToken::new();
            let _guard = gone.clone().drop_guard();
            let task = tasks.spawn(finish_if_begun(call, record, gone));
            task.await
                .unwrap_or_else(|panic| refuse(&headers, Error::internal(panic)))
        }
        None => call.await,
    };
    if format == Format::Text {
        response = reply::problem_as_text(response);
    }
    response
        .headers_mut()
        .extend(HeaderValue::try_from(request_id).map(|id| (REQUEST_ID, id)));
    response
}

/// A write that has begun outlives its client, or it might be left half made and without its outcome.
/// Anything else, such as a dry run, stops when the client has gone.
async fn finish_if_begun(
    call: impl Future<Output = Response>,
    record: Arc<CallRecord>,
    gone: CancellationToken,
) -> Response {
    let mut call = pin!(call);
    match gone.run_until_cancelled(&mut call).await {
        Some(response) => response,
        None if record.has_begun() => call.await,
        None => Response::default(),
    }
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
    async fn serve(&self, record: Arc<CallRecord>, mut request: Request, next: Next) -> Response {
        let started = Instant::now();
        let (response, notes) = audit_notes::left_by(async {
            match self.let_in(&record, &mut request).await {
                Err(error) => (record.operation.refuse)(request.headers(), error),
                // The permit is taken until the last byte of the answer has gone.
                Ok((permit, _room)) => next.run(request).await.map(|body| {
                    Body::new(body.map_err(move |error| {
                        let _taken = &permit;
                        error
                    }))
                }),
            }
        })
        .await;
        let outcome = notes
            .failure
            .as_ref()
            .map_or_else(|| outcome_of(&response), Outcome::from);
        METRICS.call(&record.operation.name, &outcome.reason, started.elapsed());
        tracing::debug!(
            outcome = outcome.reason,
            seconds = started.elapsed().as_secs_f64(),
            "answered"
        );
        record.end(outcome, notes).await;
        response
    }

    async fn let_in(
        &self,
        record: &Arc<CallRecord>,
        request: &mut Request,
    ) -> Result<(Arc<Permit>, Room)> {
        let token = bearer_token(request.headers())?.to_owned();
        let mut session = self.gateway.authenticator.authenticate(&token).await?;
        record.identify(&session.caller);
        let permit = Arc::new(
            self.gateway
                .limits
                .admit(&session.caller.user, record.operation.length)?,
        );
        session.permit = Some(permit.clone());
        let witness = record.clone();
        session.on_denial = Some(Arc::new(move |detail, is_partial| {
            witness.note_later_denial(detail, is_partial)
        }));
        request.extensions_mut().insert(record.clone());
        let mut room = Room::default();
        if record.operation.has_whole_request {
            let body = std::mem::take(request.body_mut());
            let bytes;
            (bytes, room) = self.bodies.read(&session.caller.user, body).await?;
            *request.body_mut() = bytes.into();
        }
        request.extensions_mut().insert(session);
        Ok((permit, room))
    }
}

fn outcome_of(response: &Response) -> Outcome {
    let on_grpc = |status: &tonic::Status| Outcome {
        reason: status
            .get_details_error_info()
            .map_or_else(|| format!("{:?}", status.code()), |info| info.reason),
        detail: status.message().to_owned(),
    };
    let on_rest = |problem: &Arc<Problem>| Outcome {
        reason: problem.reason.clone(),
        detail: problem.detail.clone(),
    };
    let extensions = response.extensions();
    let failure = extensions
        .get()
        .map(on_rest)
        .or_else(|| extensions.get().map(on_grpc));
    failure.unwrap_or_else(|| Outcome {
        reason: Outcome::OK.to_owned(),
        detail: String::new(),
    })
}
