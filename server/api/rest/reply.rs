//! Encodes answers, event streams and errors.

use std::convert::Infallible;
use std::time::Duration;

use axum::Extension;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use futures::{Stream, StreamExt, stream};
use http::header::{ACCEPT, CONTENT_TYPE, LOCATION, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderMap, StatusCode};
use karmada_gateway_proto::v1::Job;
use model::yaml;
use serde::Serialize;

use crate::api::visit::Outcome;
use crate::base::error::{Error, Reason, Result};
use crate::base::page::Extent;

pub const YAML: &str = "application/yaml";
pub const NDJSON: &str = "application/x-ndjson";
/// nginx holds a stream back without this header.
pub const UNBUFFERED: (&str, &str) = ("x-accel-buffering", "no");
/// Below the idle limit of the strictest proxies.
pub(super) const HEARTBEAT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Json,
    Yaml,
    /// On routes that have no such form, this and `Ndjson` mean JSON.
    Text,
    Ndjson,
}

impl Format {
    /// How much of a list an answer in this format holds.
    pub fn extent(self) -> Extent {
        match self {
            Self::Ndjson => Extent::Whole,
            _ => Extent::Page,
        }
    }
    /// The one that `Accept` ranks highest; JSON if it names none.
    pub fn accepted_by(headers: &HeaderMap) -> Self {
        let offers = headers
            .get_all(ACCEPT)
            .into_iter()
            .filter_map(|value| value.to_str().ok());
        let mut best = (Self::Json, 0.0);
        for offer in offers.flat_map(|offers| offers.split(',')) {
            let mut parts = offer.split(';').map(str::trim);
            let format = match parts
                .next()
                .unwrap_or_default()
                .to_ascii_lowercase()
                .as_str()
            {
                "application/json" => Self::Json,
                YAML | "application/x-yaml" | "text/yaml" => Self::Yaml,
                "text/plain" => Self::Text,
                NDJSON => Self::Ndjson,
                _ => continue,
            };
            let quality: f32 = parts
                .find_map(|part| part.strip_prefix("q=")?.parse().ok())
                .unwrap_or(1.0);
            if quality > best.1 {
                best = (format, quality);
            }
        }
        best.0
    }
}

pub fn document(format: Format, message: &impl Serialize) -> Result<Response> {
    Ok(match format {
        Format::Json | Format::Text | Format::Ndjson => {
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

fn started(format: Format, job: &Job) -> Result<Response> {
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
        let outcome = Outcome::from(&self);
        let body = json_line(&self.into_problem()).unwrap_or_default();
        (
            status,
            challenge,
            pause,
            Extension(outcome),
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

/// The answer of a call that starts a job or, as a dry run, returns its plan.
pub fn job_or_plan(
    format: Format,
    job: Option<Job>,
    plan: Option<Result<Response>>,
) -> Result<Response> {
    let started = job.map(|job| started(format, &job));
    started
        .or(plan)
        .unwrap_or_else(|| Err(Error::internal("a call gave neither a job nor a plan")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_highest_ranked_format_wins() {
        for (accept, format) in [
            ("*/*", Format::Json),
            ("text/html, application/yaml", Format::Yaml),
            ("application/json, application/yaml", Format::Json),
            ("application/json;q=0.5, text/yaml", Format::Yaml),
            ("application/yaml;q=0", Format::Json),
        ] {
            assert_eq!(
                Format::accepted_by(&HeaderMap::from_iter([(ACCEPT, accept.parse().unwrap())])),
                format,
                "{accept}"
            );
        }
    }
}
