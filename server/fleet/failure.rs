//! Gives each way that a cluster can fail its own reason.

use std::time::{Duration, Instant};

use http::StatusCode;
use http::header::RETRY_AFTER;
use model::object::Object;
use serde_json::Value;

use crate::base::error::{Error, Reason, Result, one_line};

pub fn unreachable(server: &str, error: kube::Error) -> Error {
    let cause = std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
        error.source()
    })
    .last();
    Reason::Unreachable.because(format!(
        "cannot reach {server}: {}",
        one_line(cause.unwrap_or(&error))
    ))
}

pub async fn within<T>(timeout: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    within_since(Instant::now(), timeout, work).await
}

pub async fn within_since<T>(
    start: Instant,
    timeout: Duration,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::time::timeout(timeout.saturating_sub(start.elapsed()), work)
        .await
        .unwrap_or_else(|_| Err(Reason::TimedOut.because(format!("no answer within {timeout:?}"))))
}

/// The pause that a busy server asks for. Kubernetes gives it in seconds, and never as a date.
pub fn retry_after(head: &http::response::Parts) -> Option<Duration> {
    const LONGEST: Duration = Duration::from_secs(60);
    let is_busy = head.status == StatusCode::TOO_MANY_REQUESTS || head.status.is_server_error();
    let seconds = head.headers.get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    is_busy.then(|| Duration::from_secs(seconds).min(LONGEST))
}

/// The error for an answer that is no success. Kubernetes' own message is kept.
pub fn from_status(code: StatusCode, body: &[u8], through_proxy: bool) -> Error {
    let status: Value = serde_json::from_slice(body).unwrap_or_default();
    let message = match status.text("/message") {
        "" => format!(
            "{code}: {}",
            String::from_utf8_lossy(&body[..body.len().min(200)]).trim()
        ),
        message => message.to_owned(),
    };
    let reason = match code.as_u16() {
        400 | 405 | 406 | 415 => Reason::InvalidArgument,
        // It is the gateway's or the proxy's credential that failed, not the caller's token.
        401 => {
            return Reason::Upstream.because(format!(
                "the API server rejects the credential it was sent: {message}"
            ));
        }
        403 if through_proxy && message.contains(PROXY_MAY_NOT_IMPERSONATE) => {
            return Reason::Forbidden
                .because(missing_binding(&status))
                .with_status(status);
        }
        403 => Reason::Forbidden,
        404 if status.text("/details/name").is_empty() => Reason::TypeNotServed,
        404 if through_proxy && status.text("/details/group") == "cluster.karmada.io" => {
            Reason::ClusterNotFound
        }
        404 => Reason::NotFound,
        409 if status.text("/reason") == "AlreadyExists" => Reason::AlreadyExists,
        409 => Reason::Conflict,
        410 => Reason::Expired,
        413 => Reason::TooLarge,
        422 => Reason::Invalid,
        429 => Reason::Throttled,
        502 | 503 => Reason::Unreachable,
        504 => Reason::TimedOut,
        _ if through_proxy && is_network_error(&message) && message.ends_with("timeout") => {
            Reason::TimedOut
        }
        _ if through_proxy && is_network_error(&message) => Reason::Unreachable,
        500 if !through_proxy && is_about_the_request(&status) => Reason::InvalidArgument,
        _ => Reason::Upstream,
    };

    reason.because(message).with_status(status)
}

const PROXY_MAY_NOT_IMPERSONATE: &str = r#":karmada-impersonator" cannot impersonate"#;

/// The group that the cluster proxy could not impersonate, if that is the error.
pub fn refused_group(error: &Error) -> Option<&str> {
    let status = error.status();
    let is_such = status.text("/message").contains(PROXY_MAY_NOT_IMPERSONATE)
        && status.text("/details/kind") == "groups";
    is_such.then(|| status.text("/details/name"))
}

/// The member's own message names an account of Karmada's, and not what to do.
fn missing_binding(status: &Value) -> String {
    let subject = match status.text("/details/kind") {
        "groups" => "Group",
        "serviceaccounts" => "ServiceAccount",
        _ => "User",
    };
    let name = status.text("/details/name");
    format!(
        "Karmada's cluster proxy may not impersonate the {subject} {name:?} in this member; \
         on the control plane, make that {subject} a subject of a ClusterRoleBinding whose \
         role covers clusters/proxy in cluster.karmada.io for this member, as `karmada-gateway rbac` does"
    )
}

/// An API server gives a 500 with no reason for a patch or a field that it cannot read, as it does
/// when its storage fails.
fn is_about_the_request(status: &Value) -> bool {
    let message = status.text("/message");
    let is_storage = ["etcdserver", "rpc error", "context "]
        .iter()
        .any(|sign| message.contains(sign));
    status.kind() == "Status"
        && status.text("/reason").is_empty()
        && !is_storage
        && !is_network_error(message)
}

/// The cluster proxy reports its own failure to reach a member as a 500 with Go's bare error text.
fn is_network_error(message: &str) -> bool {
    const STARTS: [&str; 8] = [
        "dial tcp",
        "read tcp",
        "write tcp",
        "proxyconnect",
        "tls:",
        "net/http:",
        "EOF",
        "error trying to reach",
    ];
    STARTS.iter().any(|start| message.starts_with(start))
}

/// For a request made as the gateway, whose refusal is not the caller's.
pub fn own_fault(error: Error) -> Error {
    match error.reason {
        Reason::Forbidden => Reason::Upstream.because(format!(
            "the gateway lacks a right of its own, which `karmada-gateway check` prints the RBAC for: {}",
            error.detail
        )),
        _ => error,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn reason(code: u16, status: Value, through_proxy: bool) -> Reason {
        from_status(
            StatusCode::from_u16(code).unwrap(),
            status.to_string().as_bytes(),
            through_proxy,
        )
        .reason
    }

    #[test]
    fn a_missing_object_type_and_cluster_are_told_apart() {
        let cluster =
            json!({"details": {"name": "gone", "group": "cluster.karmada.io", "kind": "clusters"}});
        assert_eq!(
            reason(404, json!({"details": {"name": "web"}}), true),
            Reason::NotFound
        );
        assert_eq!(
            reason(404, json!({"details": {}}), true),
            Reason::TypeNotServed
        );
        assert_eq!(reason(404, cluster.clone(), true), Reason::ClusterNotFound);
        assert_eq!(reason(404, cluster, false), Reason::NotFound);
    }

    #[test]
    fn a_bare_500_is_read_by_its_message() {
        for (message, through_proxy, expected) in [
            ("net/http: TLS handshake timeout", true, Reason::TimedOut),
            ("dial tcp 10.0.0.1:443: i/o timeout", true, Reason::TimedOut),
            (
                "dial tcp 10.0.0.1:443: connect: connection refused",
                true,
                Reason::Unreachable,
            ),
            ("unknown patch type: foo", false, Reason::InvalidArgument),
            ("etcdserver: leader changed", false, Reason::Upstream),
        ] {
            assert_eq!(
                reason(
                    500,
                    json!({"kind": "Status", "message": message}),
                    through_proxy
                ),
                expected,
                "{message}"
            );
        }
    }

    #[test]
    fn a_rejected_upstream_credential_is_not_blamed_on_the_caller() {
        assert_eq!(
            reason(401, json!({"message": "Unauthorized"}), false),
            Reason::Upstream
        );
    }
}
