//! A container's log is the text of an annotation on its pod, and grows as that does.

use std::{convert::Infallible, sync::Arc};

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use futures::{StreamExt, stream};
use http::StatusCode;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::Call;
use crate::object::Object;

/// Each is followed by the container's name.
const LOG: &str = "log.stand-in.invalid/";
const PREVIOUS_LOG: &str = "previous-log.stand-in.invalid/";

pub(super) async fn serve(call: Call) -> Response {
    let is_previous = call.is_set("previous");
    let prefix = if is_previous { PREVIOUS_LOG } else { LOG };
    let log = call.pod.annotation(&format!("{prefix}{}", call.container));
    if is_previous && log.is_empty() {
        let message = format!(
            "previous terminated container {:?} in pod {:?} not found",
            call.container,
            call.pod.name()
        );
        return (StatusCode::BAD_REQUEST, message).into_response();
    }
    let lines: Vec<_> = log.split_inclusive('\n').collect();
    let skipped = call
        .parsed("tailLines")
        .map_or(0, |tail| lines.len().saturating_sub(tail));
    let mut start = render(&call, &lines[skipped..].concat()).into_bytes();
    let limit = call.parsed("limitBytes");
    start.truncate(limit.unwrap_or(usize::MAX));
    if is_previous || limit.is_some() || !call.is_set("follow") {
        return start.into_response();
    }
    let sent = log.to_owned();
    let growth = stream::unfold((call, sent), async |(call, mut sent)| {
        let added = next_addition(&call, &sent).await?;
        sent += &added;
        Some((render(&call, &added).into_bytes(), (call, sent)))
    });
    let chunks = stream::iter([start]).chain(growth);
    Body::from_stream(chunks.map(Ok::<_, Infallible>)).into_response()
}

/// `None` once the container has ended, or its log has been replaced by another.
async fn next_addition(call: &Call, sent: &str) -> Option<String> {
    let mut changes = call.kubelet.changes.subscribe();
    let version = |pod: &Value| pod.version().parse::<u64>().unwrap_or_default();
    loop {
        let pod: Arc<Value> = call
            .kubelet
            .pods
            .get(call.pod.namespace(), call.pod.name())?;
        // The mirror may be behind the pod that the call read.
        if version(&pod) >= version(&call.pod) {
            let log = pod.annotation(&format!("{LOG}{}", call.container));
            let added = log.strip_prefix(sent)?;
            if !added.is_empty() {
                return Some(added.to_owned());
            }
            let mut statuses = pod["status"]["containerStatuses"].items().iter();
            let status = statuses.find(|status| status["name"] == call.container.as_str())?;
            status["state"].get("running")?;
        }
        changes.changed().await.ok()?;
    }
}

/// A line may start with its time and a space. One that does not dates from the pod's start.
fn render(call: &Call, log: &str) -> String {
    let started: Timestamp = call.pod["status"]["startTime"]
        .text()
        .parse()
        .unwrap_or_default();
    let ago = |seconds| {
        Timestamp::now()
            .checked_sub(SignedDuration::from_secs(seconds))
            .ok()
    };
    let since = call
        .parsed("sinceTime")
        .or_else(|| ago(call.parsed("sinceSeconds")?));
    let mut rendered = String::new();
    for line in log.split_inclusive('\n') {
        let dated = line
            .split_once(' ')
            .and_then(|(time, text)| Some((time.parse().ok()?, text)));
        let (time, text) = dated.unwrap_or((started, line));
        if since.is_none_or(|since| time >= since) {
            if call.is_set("timestamps") {
                rendered += &format!("{time:.9} ");
            }
            rendered += text;
        }
    }
    rendered
}
