//! One call, as the audit log will have it.

mod target;

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use http::Extensions;
use karmada_gateway_proto::v1::AuditRecord;
use karmada_gateway_proto::{Json, Timestamp};
use prost_reflect::{DynamicMessage, MessageDescriptor};

use self::target::{Target, cut};
use super::gateway::Gateway;
use super::operations::Operation;
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::base::trail::Trail;
use crate::queries::audit::STARTED;

const PARTLY_FORBIDDEN: &str = "PARTLY_FORBIDDEN";

pub struct Visit {
    pub operation: Arc<Operation>,
    gateway: Arc<Gateway>,
    request_id: String,
    peer: Option<IpAddr>,
    arrived: Timestamp,
    caller: OnceLock<Caller>,
    /// Encoded, as few are ever looked at.
    request: OnceLock<(MessageDescriptor, Bytes)>,
    /// Set once a record has been begun, or may have been.
    record_id: OnceLock<String>,
    recorded_target: OnceLock<Target>,
}

/// How a call began to answer.
#[derive(Clone)]
pub struct Outcome {
    pub reason: String,
    pub detail: String,
}

impl From<&Error> for Outcome {
    fn from(error: &Error) -> Self {
        Self {
            reason: error.reason.name().to_owned(),
            detail: error.to_string(),
        }
    }
}

impl Outcome {
    pub const OK: &str = "OK";
}

impl Visit {
    pub fn new(
        gateway: Arc<Gateway>,
        operation: Arc<Operation>,
        request_id: String,
        peer: Option<IpAddr>,
    ) -> Self {
        Self {
            operation,
            gateway,
            request_id,
            peer,
            arrived: Timestamp::now(),
            caller: OnceLock::new(),
            request: OnceLock::new(),
            record_id: OnceLock::new(),
            recorded_target: OnceLock::new(),
        }
    }

    /// The one that the intake left on a request.
    pub fn of(extensions: &Extensions) -> Result<Arc<Self>> {
        extensions
            .get()
            .cloned()
            .ok_or_else(|| Error::internal("a handler was reached without the intake"))
    }

    pub fn identify(&self, caller: &Caller) {
        self.caller.get_or_init(|| caller.clone());
    }

    /// Must succeed before a request is acted on. Of a stream of requests, the first counts.
    pub async fn declare(&self, kind: MessageDescriptor, request: Bytes) -> Result<()> {
        if self.request.set((kind, request)).is_err() || !self.operation.is_audited {
            return Ok(());
        }
        let mut target = self.target();
        if target.contains_key("dryRun") {
            return Ok(());
        }
        target.extend(
            self.decoded()
                .as_ref()
                .and_then(target::objects)
                .map(|objects| ("objects".to_owned(), objects)),
        );
        self.recorded_target.get_or_init(|| target.clone());
        self.gateway
            .audit
            .begin(&self.record(target, STARTED))
            .await
    }

    pub async fn end(&self, mut outcome: Outcome, trail: Trail) {
        let is_denial = [Reason::Unauthenticated, Reason::Forbidden]
            .iter()
            .any(|it| it.name() == outcome.reason);
        let is_partly_denied =
            !is_denial && !self.operation.is_audited && !trail.refused_by.is_empty();
        let was_begun = self.record_id.get().is_some();
        if is_partly_denied {
            outcome.reason = PARTLY_FORBIDDEN.to_owned();
            outcome.detail = format!("refused by {}", trail.refused_by.join(", "));
        } else if !is_denial && !was_begun {
            return;
        }
        let target = self
            .recorded_target
            .get()
            .cloned()
            .unwrap_or_else(|| self.target());
        let record = AuditRecord {
            // Any other error may quote the request.
            detail: (is_denial || is_partly_denied).then(|| cut(&outcome.detail)),
            job_id: Some(trail.job_id).filter(|id| !id.is_empty()),
            ..self.record(target, &outcome.reason)
        };
        match was_begun && outcome.reason != Reason::StoreUnavailable.name() {
            true => self.gateway.audit.end(record).await,
            false => self.gateway.audit.note(record),
        }
    }

    /// Records that a stream lost its rights, in one cluster or in all, after it had begun.
    pub fn note_later_denial(&self, detail: &str, is_partial: bool) {
        let outcome = if is_partial {
            PARTLY_FORBIDDEN
        } else {
            Reason::Forbidden.name()
        };
        self.gateway.audit.note(AuditRecord {
            time: Some(Timestamp::now()),
            detail: Some(cut(detail)),
            ..self.record_as(uuid::Uuid::now_v7().to_string(), self.target(), outcome)
        });
    }

    fn decoded(&self) -> Option<DynamicMessage> {
        let (kind, bytes) = self.request.get()?;
        DynamicMessage::decode(kind.clone(), bytes.clone()).ok()
    }

    fn target(&self) -> Target {
        self.decoded().as_ref().map(target::of).unwrap_or_default()
    }

    fn record(&self, target: Target, outcome: &str) -> AuditRecord {
        let id = self
            .record_id
            .get_or_init(|| uuid::Uuid::now_v7().to_string());
        self.record_as(id.clone(), target, outcome)
    }

    fn record_as(&self, id: String, target: Target, outcome: &str) -> AuditRecord {
        let caller = self.caller.get();
        AuditRecord {
            id,
            time: Some(self.arrived),
            request_id: self.request_id.clone(),
            caller: caller.map(|it| it.user.clone()).unwrap_or_default(),
            groups: caller.map(|it| it.groups.clone()).unwrap_or_default(),
            source: self.peer.map(|it| it.to_string()).unwrap_or_default(),
            operation: self.operation.name.clone(),
            target: Some(Json::from(&target.into())),
            outcome: outcome.to_owned(),
            ..Default::default()
        }
    }
}
