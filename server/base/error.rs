//! The one error type, and the one table that gives its gRPC code and HTTP status.

use std::fmt;
use std::time::Duration;

use http::StatusCode;
use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{
    AuditedObject, ClusterStatus, Finding, Problem, RefusedImpact, WriteResult,
};
use serde_json::Value;
use tonic::Code;

pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! reasons {
    ($($variant:ident $name:literal $code:ident $status:literal $title:literal)*) => {
        /// Why a call failed. The names are part of the API.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Reason { $($variant,)* }

        impl Reason {
            const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str { match self { $(Self::$variant => $name,)* } }
            pub fn grpc_code(self) -> Code { match self { $(Self::$variant => Code::$code,)* } }
            fn status(self) -> u16 { match self { $(Self::$variant => $status,)* } }
            fn title(self) -> &'static str { match self { $(Self::$variant => $title,)* } }
        }
    };
}

reasons! {
    InvalidArgument  "INVALID_ARGUMENT"       InvalidArgument    400 "Invalid request"
    Unauthenticated  "UNAUTHENTICATED"        Unauthenticated    401 "No valid token"
    Forbidden        "FORBIDDEN"              PermissionDenied   403 "Not allowed"
    NotFound         "NOT_FOUND"              NotFound           404 "Not found"
    ClusterNotFound  "CLUSTER_NOT_FOUND"      NotFound           404 "No such cluster"
    TypeNotServed    "TYPE_NOT_SERVED"        NotFound           404 "No such resource type"
    NoMetrics        "NO_METRICS"             NotFound           404 "No metrics"
    NoSuchRoute      "NO_SUCH_ROUTE"          Unimplemented      404 "No such route"
    MethodNotAllowed "METHOD_NOT_ALLOWED"     Unimplemented      405 "Method not allowed"
    TooSlow          "REQUEST_TOO_SLOW"       DeadlineExceeded   408 "The request took too long to arrive"
    AlreadyExists    "ALREADY_EXISTS"         AlreadyExists      409 "Already exists"
    Conflict         "CONFLICT"               Aborted            409 "Changed meanwhile"
    Refused          "REFUSED"                FailedPrecondition 409 "Refused to prevent harm"
    ObjectBusy       "OBJECT_BUSY"            Aborted            409 "Another job has the object"
    WrongJobState    "WRONG_JOB_STATE"        FailedPrecondition 409 "The job is in another state"
    Cancelled        "CANCELLED"              Cancelled          409 "The job was cancelled"
    Expired          "EXPIRED"                OutOfRange         410 "Page token or event id expired"
    TooLarge         "TOO_LARGE"              ResourceExhausted  413 "Request too large"
    Invalid          "INVALID"                InvalidArgument    422 "Rejected by Kubernetes"
    KeyReused        "IDEMPOTENCY_KEY_REUSED" InvalidArgument    422 "Idempotency key already used"
    Throttled        "THROTTLED"              ResourceExhausted  429 "Too many requests"
    LimitExceeded    "LIMIT_EXCEEDED"         ResourceExhausted  429 "The caller's limit is reached"
    Internal         "INTERNAL"               Internal           500 "Internal error"
    Unverified       "VERIFICATION_FAILED"    Internal           500 "The result is not as planned"
    Upstream         "UPSTREAM_ERROR"         Unavailable        502 "A cluster failed"
    Unreachable      "UNREACHABLE"            Unavailable        503 "A cluster is unreachable"
    NotReady         "NOT_READY"              Unavailable        503 "A cluster is not ready"
    NoneAnswered     "NO_CLUSTER_ANSWERED"    Unavailable        503 "No cluster answered"
    StoreUnavailable "STORE_UNAVAILABLE"      Unavailable        503 "The database is unavailable"
    IssuerUnavailable "ISSUER_UNAVAILABLE"    Unavailable        503 "The token's issuer is unavailable"
    ShuttingDown     "SHUTTING_DOWN"          Unavailable        503 "The gateway is stopping"
    TimedOut         "TIMED_OUT"              DeadlineExceeded   504 "A cluster did not answer in time"
    Stalled          "STALLED"                DeadlineExceeded   504 "Karmada did not act in time"
}

impl Reason {
    pub fn http_status(self) -> StatusCode {
        StatusCode::from_u16(self.status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    /// Whether the same call may well succeed in a moment.
    pub fn is_transient(self) -> bool {
        use Reason::*;
        matches!(
            self,
            Conflict | Throttled | Upstream | Unreachable | StoreUnavailable | TimedOut
        )
    }

    pub fn because(self, detail: impl Into<String>) -> Error {
        Error {
            reason: self,
            detail: detail.into(),
            cluster: None,
            particulars: Box::default(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Error {
    pub reason: Reason,
    /// For the caller to read: never a Secret value, token or kubeconfig.
    pub detail: String,
    /// The cluster that gave the error.
    pub cluster: Option<String>,
    particulars: Box<Particulars>,
}

#[derive(Clone, Debug, Default)]
struct Particulars {
    findings: Vec<Finding>,
    clusters: Vec<ClusterStatus>,
    results: Vec<WriteResult>,
    plan: Option<RefusedPlan>,
    /// The `Status` that an API server answered with.
    status: Value,
    /// How long that server asked to be left alone.
    retry_after: Option<Duration>,
}

/// What a refused write would have done.
#[derive(Clone, Debug)]
pub struct RefusedPlan {
    pub id: String,
    pub impact: Vec<RefusedImpact>,
    /// The objects and fields that it changes on the control plane.
    pub changes: Vec<AuditedObject>,
    pub answer: Json,
}

impl Error {
    pub fn invalid(detail: impl Into<String>) -> Self {
        Reason::InvalidArgument.because(detail)
    }

    /// A fault of the gateway's own. The cause goes to the log, not to the caller.
    pub fn internal(cause: impl fmt::Display) -> Self {
        tracing::error!(%cause, "internal error");
        Reason::Internal.because("the gateway failed; its log has the cause")
    }

    pub fn in_cluster(mut self, cluster: &str) -> Self {
        self.cluster = Some(cluster.to_owned());
        self
    }

    pub fn with_findings(mut self, findings: Vec<Finding>) -> Self {
        self.particulars.findings = findings;
        self
    }

    pub fn with_clusters(mut self, clusters: Vec<ClusterStatus>) -> Self {
        self.particulars.clusters = clusters;
        self
    }

    pub fn with_results(mut self, results: Vec<WriteResult>) -> Self {
        self.particulars.results = results;
        self
    }

    pub fn with_plan(mut self, plan: RefusedPlan) -> Self {
        self.particulars.plan = Some(plan);
        self
    }

    pub fn with_status(mut self, status: Value) -> Self {
        self.particulars.status = status;
        self
    }

    pub fn with_retry_after(mut self, pause: Option<Duration>) -> Self {
        self.particulars.retry_after = pause;
        self
    }

    pub fn retry_after(&self) -> Option<Duration> {
        self.particulars.retry_after
    }

    /// The API server's `Status`; null if the error is not one's answer.
    pub fn status(&self) -> &Value {
        &self.particulars.status
    }

    pub fn findings(&self) -> &[Finding] {
        &self.particulars.findings
    }

    pub fn plan(&self) -> Option<&RefusedPlan> {
        self.particulars.plan.as_ref()
    }

    pub fn into_problem(self) -> Problem {
        let detail = self.to_string();
        let plan = self.particulars.plan;
        Problem {
            r#type: format!("urn:karmada-gateway:problem:{}", self.reason.name()),
            title: self.reason.title().to_owned(),
            status: self.reason.status().into(),
            reason: self.reason.name().to_owned(),
            detail,
            plan_id: plan.as_ref().map(|plan| plan.id.clone()),
            plan: plan.as_ref().map(|plan| plan.answer.clone()),
            impact: plan.map(|plan| plan.impact).unwrap_or_default(),
            findings: self.particulars.findings,
            clusters: self.particulars.clusters,
            results: self.particulars.results,
        }
    }
}

/// For a failure that is an answer, such as that there is no such object.
pub trait Expected<T> {
    fn none_if(self, reason: Reason) -> Result<Option<T>>;
}

impl<T> Expected<T> for Result<T> {
    fn none_if(self, reason: Reason) -> Result<Option<T>> {
        match self {
            Err(error) if error.reason == reason => Ok(None),
            outcome => outcome.map(Some),
        }
    }
}

impl From<model::error::Error> for Error {
    fn from(error: model::error::Error) -> Self {
        let reason = if error.is_too_large {
            Reason::TooLarge
        } else {
            Reason::InvalidArgument
        };
        reason.because(error.detail).with_findings(error.findings)
    }
}

/// A job's error, for the call that waited for it.
impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        let known = Reason::ALL
            .iter()
            .find(|reason| reason.name() == problem.reason);
        known
            .unwrap_or(&Reason::Internal)
            .because(problem.detail)
            .with_findings(problem.findings)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cluster {
            Some(cluster) => write!(out, "{cluster}: {}", self.detail),
            None => out.write_str(&self.detail),
        }
    }
}

impl std::error::Error for Error {}

/// An error and its causes on one line, without the causes that their wrapper already quotes.
pub fn one_line(error: &(dyn std::error::Error + 'static)) -> String {
    let mut line = String::new();
    for cause in std::iter::successors(Some(error), |error| error.source()) {
        let text = cause
            .to_string()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        if !line.contains(&text) {
            line += if line.is_empty() { "" } else { ": " };
            line += &text;
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_reason_with_its_codes() {
        let manual = include_str!("../../docs/api.md");
        for reason in Reason::ALL {
            let row = format!(
                "| `{}` | {} | {:?} |",
                reason.name(),
                reason.status(),
                reason.grpc_code()
            );
            assert!(manual.contains(&row), "docs/api.md lacks {row}");
        }
    }

    #[test]
    fn causes_are_joined_once_each() {
        let error = anyhow::anyhow!("refused")
            .context("connect:\n  refused")
            .context("cannot start");
        assert_eq!(one_line(error.as_ref()), "cannot start: connect: refused");
    }
}
