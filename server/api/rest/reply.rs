//! Encodes answers, event streams and errors.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use futures::{Stream, StreamExt, stream};
use http::StatusCode;
use http::header::{
    CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, LOCATION, RETRY_AFTER, WWW_AUTHENTICATE,
};
use karmada_gateway_proto::v1::{Job, Problem};
use model::yaml;
use serde::Serialize;

use super::text::general;
use crate::api::format::{Format, NDJSON, YAML};
use crate::base::error::{Error, Reason, Result};

/// nginx holds a stream back without this header.
pub const UNBUFFERED: (&str, &str) = ("x-accel-buffering", "no");
/// Below the idle limit of the strictest proxies.
pub(super) const HEARTBEAT: Duration = Duration::from_secs(5);

pub fn document(format: Format, message: &impl Serialize) -> Result<Response> {
    Ok(match format {
        Format::Text => text(general::message(message)),
        Format::Json | Format::Ndjson => {
            ([(CONTENT_TYPE, "application/json")], json_line(message)?).into_response()
        }
        Format::Yaml => ([(CONTENT_TYPE, YAML)], yaml::render(message)?).into_response(),
    })
}

pub fn text(text: impl Into<axum::body::Body>) -> Response {
    // Without nosniff, a browser might take a log or a label for a page.
    let headers = [
        (CONTENT_TYPE, "text/plain; charset=utf-8"),
        (http::header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, text.into()).into_response()
}

/// One line for each item, and a last one with the rest of the answer.
pub fn ndjson<T: Serialize + Send + 'static>(items: Vec<T>, rest: serde_json::Value) -> Response {
    let lines = stream::iter(items).chunks(1000).map(|items| {
        Ok::<_, Error>(
            items
                .iter()
                .map(json_line)
                .collect::<Result<Vec<_>>>()?
                .concat(),
        )
    });
    let lines = lines.chain(stream::iter([json_line(&rest)]));
    (
        [(CONTENT_TYPE, NDJSON)],
        axum::body::Body::from_stream(lines),
    )
        .into_response()
}

pub fn started(format: Format, job: &Job) -> Result<Response> {
    Ok((
        StatusCode::ACCEPTED,
        [(LOCATION, format!("/v1/jobs/{}", job.id))],
        document(format, job)?,
    )
        .into_response())
}

/// Server-sent events. A failure after the headers is an event named `error` that holds a problem.
pub fn events<T: Serialize + 'static>(
    messages: impl Stream<Item = Result<T>> + Send + 'static,
    id: fn(&T) -> String,
) -> Response {
    let events = messages.map(move |message| {
        let event = message.and_then(|message| {
            let event = match id(&message) {
                id if id.is_empty() => Event::default(),
                id => Event::default().id(id),
            };
            event.json_data(&message).map_err(Error::internal)
        });
        let problem = |error: Error| {
            Event::default()
                .event("error")
                .json_data(error.into_problem())
                .unwrap_or_default()
        };
        Ok::<_, Infallible>(event.unwrap_or_else(problem))
    });
    (
        [UNBUFFERED],
        Sse::new(events).keep_alive(KeepAlive::new().interval(HEARTBEAT)),
    )
        .into_response()
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = self.reason.http_status();
        let challenge =
            (self.reason == Reason::Unauthenticated).then_some([(WWW_AUTHENTICATE, "Bearer")]);
        let pause = (status == StatusCode::TOO_MANY_REQUESTS).then_some([(RETRY_AFTER, "1")]);
        let problem = Arc::new(self.into_problem());
        let body = json_line(&*problem).unwrap_or_default();
        (
            status,
            challenge,
            pause,
            Extension(problem),
            [(CONTENT_TYPE, "application/problem+json")],
            body,
        )
            .into_response()
    }
}

fn json_line(message: &impl Serialize) -> Result<Vec<u8>> {
    let mut json = serde_json::to_vec(message).map_err(Error::internal)?;
    json.push(b'\n');
    Ok(json)
}

pub fn manifests(remarks: &[String], manifests: &[impl Serialize]) -> Result<Response> {
    Ok((
        [(CONTENT_TYPE, YAML)],
        model::yaml::stream(remarks, manifests)?,
    )
        .into_response())
}

/// Lays an answer out for people if it is a problem. Errors are encoded where `Accept` is not at hand.
pub fn problem_as_text(response: Response) -> Response {
    let Some(problem) = response.extensions().get::<Arc<Problem>>() else {
        return response;
    };
    let (text_head, body) = text(general::problem(problem)).into_parts();
    let (mut head, _) = response.into_parts();
    head.headers.remove(CONTENT_LENGTH);
    head.headers.remove(CONTENT_ENCODING);
    head.headers.extend(text_head.headers);
    Response::from_parts(head, body)
}
