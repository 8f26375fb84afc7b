//! An error as the `Status` that Kubernetes' clients expect.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use http::StatusCode;
use http::header::RETRY_AFTER;
use model::CONTROL_PLANE;
use model::object::Object;
use serde_json::{Value, json};

use super::warnings;
use crate::base::error::{Error, Reason};

pub fn refusal(error: Error) -> Response {
    let status = of(&error);
    let code = status["code"]
        .as_u64()
        .and_then(|code| StatusCode::from_u16(code.try_into().ok()?).ok());
    let code = code.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let pause = (code == StatusCode::TOO_MANY_REQUESTS).then_some([(RETRY_AFTER, "1")]);
    let problem = error.into_problem();
    let effects = warnings::headers(warnings::of_impact(&problem.impact));
    (
        code,
        pause,
        effects,
        Extension(Arc::new(problem)),
        Json(status),
    )
        .into_response()
}

/// An API server's own is kept, as clients act on its reason and its causes.
pub fn of(error: &Error) -> Value {
    let mut status = error.status().clone();
    if status.kind() != "Status"
        || error.reason == Reason::ClusterNotFound
        || !status["code"].is_u64()
    {
        status = own(error);
    } else if !error.detail.contains(status.text("/message")) {
        // Values were cut from the message, and the causes quote them too. With any details, kubectl would not print the message.
        status.discard("/details");
    }
    status["apiVersion"] = "v1".into();
    status["status"] = "Failure".into();
    status["message"] = match error.cluster.as_deref() {
        Some(CONTROL_PLANE) => error.detail.clone(),
        _ => error.to_string(),
    }
    .into();
    status
}

fn own(error: &Error) -> Value {
    let code = match error.reason {
        // It is like an admission webhook's. As a conflict, clients would repeat it.
        Reason::Refused => 403,
        // As 404, a misspelt cluster would pass for an object that is gone.
        Reason::ClusterNotFound => 400,
        reason => reason.http_status().as_u16(),
    };
    let reason = match code {
        400 => "BadRequest",
        401 => "Unauthorized",
        403 => "Forbidden",
        404 => "NotFound",
        405 => "MethodNotAllowed",
        408 | 504 => "Timeout",
        409 if error.reason == Reason::AlreadyExists => "AlreadyExists",
        409 => "Conflict",
        410 => "Expired",
        413 => "RequestEntityTooLarge",
        422 => "Invalid",
        429 => "TooManyRequests",
        502 | 503 => "ServiceUnavailable",
        _ => "InternalError",
    };
    let mut status = json!({"kind": "Status", "metadata": {}, "code": code, "reason": reason});
    if !error.findings().is_empty() {
        let causes = error
            .findings()
            .iter()
            .map(|found| json!({"reason": found.code, "message": found.message}));
        status["details"] = json!({"causes": Vec::from_iter(causes)});
    }
    status
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn causes_are_kept_unless_values_were_cut_from_the_message() {
        let upstream = json!({"kind": "Status", "code": 422, "reason": "Invalid", "message": "bad \"hunter2\"",
            "details": {"causes": [{"message": "\"hunter2\""}]}});
        let status = |detail| {
            of(&Reason::Invalid
                .because(detail)
                .with_status(upstream.clone())
                .in_cluster(CONTROL_PLANE))
        };
        assert_eq!(status("bad \"hunter2\"")["details"], upstream["details"]);
        assert!(!status("bad").to_string().contains("hunter2"));
        assert_eq!(status("bad")["reason"], "Invalid");
    }
}
