//! One call, as the audit log will have it.
//!
//! The intake makes a `CallRecord` and ends it. In between, the transport declares the request, of which `target`
//! keeps the fields that name things.

mod target;

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use http::Extensions;
use karmada_gateway_proto::v1::{AuditRecord, AuditedObject, ObjectRef};
use karmada_gateway_proto::{Json, Timestamp};
use prost_reflect::MessageDescriptor;

use self::target::{Target, cut};
use super::body::SMALL_BYTES;
use super::gateway::Gateway;
use super::operations::Operation;
use crate::auth::Caller;
use crate::base::audit_notes::{AuditNotes, MAX_OBJECTS};
use crate::base::cpu;
use crate::base::error::{Error, Reason, Result};
use crate::queries::audit::STARTED;

const PARTLY_FORBIDDEN: &str = "PARTLY_FORBIDDEN";

pub struct CallRecord {
    pub operation: Arc<Operation>,
    gateway: Arc<Gateway>,
    request_id: String,
    peer: Option<IpAddr>,
    arrived: Timestamp,
    caller: OnceLock<Caller>,
    request: OnceLock<Declared>,
    /// What the request's manifests hold.
    manifests: OnceLock<Vec<ObjectRef>>,
    /// Set once a record has been begun, or may have been.
    record_id: OnceLock<String>,
}

enum Declared {
    /// A small read stays encoded, as few are ever looked at.
    Encoded(MessageDescriptor, Bytes),
    Read(Target),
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

impl CallRecord {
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
            manifests: OnceLock::new(),
            record_id: OnceLock::new(),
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
        if self.request.get().is_some() {
            return Ok(());
        }
        let is_large = request.len() > SMALL_BYTES;
        if !is_large && !self.operation.is_audited {
            self.request
                .get_or_init(|| Declared::Encoded(kind, request));
            return Ok(());
        }
        let (mut target, manifests) =
            cpu::run_if(is_large, move || target::read(kind, request)).await?;
        if self.writes(&target)
            && let Some(objects) = target::objects(manifests).await?
        {
            target.insert(
                "objects".to_owned(),
                objects
                    .iter()
                    .map(|object| cut(&object.to_string()))
                    .collect(),
            );
            self.manifests
                .get_or_init(|| objects.into_iter().take(MAX_OBJECTS).collect());
        }
        self.begin(target).await
    }

    /// Like `declare`, for a request that is no message. `target` must have only what names things.
    pub async fn declare_target(&self, mut target: Target) -> Result<()> {
        for value in target.values_mut() {
            if let serde_json::Value::String(text) = value {
                *text = cut(text);
            }
        }
        self.begin(target).await
    }

    fn writes(&self, target: &Target) -> bool {
        self.operation.is_audited && !target.contains_key("dryRun")
    }

    async fn begin(&self, target: Target) -> Result<()> {
        let writes = self.writes(&target);
        self.request.get_or_init(|| Declared::Read(target));
        if writes {
            self.gateway
                .audit
                .begin(&self.record(self.target(), STARTED))
                .await?;
        }
        Ok(())
    }

    /// Whether this is a write that may have changed something by now.
    pub fn has_begun(&self) -> bool {
        self.record_id.get().is_some()
    }

    pub async fn end(&self, mut outcome: Outcome, notes: AuditNotes) {
        let is_denial = [Reason::Unauthenticated, Reason::Forbidden]
            .iter()
            .any(|reason| reason.name() == outcome.reason);
        let is_partly_denied =
            !is_denial && !self.operation.is_audited && !notes.refused_by.is_empty();
        let was_begun = self.has_begun();
        if is_partly_denied {
            outcome.reason = PARTLY_FORBIDDEN.to_owned();
            outcome.detail = format!("refused by {}", notes.refused_by.join(", "));
        } else if !is_denial && !was_begun {
            return;
        }
        let mut record = AuditRecord {
            // Any other error may quote the request.
            detail: (is_denial || is_partly_denied).then(|| cut(&outcome.detail)),
            job_id: Some(notes.job_id).filter(|id| !id.is_empty()),
            ..self.record(self.target(), &outcome.reason)
        };
        record.objects.retain(|named| {
            notes
                .changes
                .iter()
                .all(|changed| changed.name != named.name)
        });
        record.objects.extend(notes.changes);
        record.objects.truncate(MAX_OBJECTS);
        if was_begun && outcome.reason != Reason::StoreUnavailable.name() {
            self.gateway.audit.end(record).await;
        } else {
            self.gateway.audit.note(record);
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

    fn target(&self) -> Target {
        match self.request.get() {
            Some(Declared::Encoded(kind, request)) => target::read(kind.clone(), request.clone()).0,
            Some(Declared::Read(target)) => target.clone(),
            None => Target::new(),
        }
    }

    fn record(&self, target: Target, outcome: &str) -> AuditRecord {
        let id = self
            .record_id
            .get_or_init(|| uuid::Uuid::now_v7().to_string());
        self.record_as(id.clone(), target, outcome)
    }

    fn record_as(&self, id: String, target: Target, outcome: &str) -> AuditRecord {
        let caller = self.caller.get();
        let fleet = &self.gateway.resources.fleet;
        let plane = fleet.control_plane(fleet.own_identity());
        let manifests = self.manifests.get().map_or(&[][..], Vec::as_slice);
        let named = target::named(&self.operation.name, &target, manifests, |name| {
            plane.known_type(name)
        });
        AuditRecord {
            id,
            objects: named
                .into_iter()
                .map(|name| AuditedObject {
                    name,
                    ..AuditedObject::default()
                })
                .collect(),
            time: Some(self.arrived),
            request_id: self.request_id.clone(),
            caller: caller.map(|caller| caller.user.clone()).unwrap_or_default(),
            groups: caller
                .map(|caller| caller.groups.clone())
                .unwrap_or_default(),
            source: self.peer.map(|peer| peer.to_string()).unwrap_or_default(),
            operation: self.operation.name.clone(),
            target: Some(Json::from(&target.into())),
            outcome: outcome.to_owned(),
            ..Default::default()
        }
    }
}
