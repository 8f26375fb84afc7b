//! Writes to the control plane. Members are written to by Karmada alone.

mod batch;
mod delete;

mod edit;
mod guard;

mod metadata;

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{
    Finding, OperationScope, WriteOutcome, WriteResponse, WriteResult,
};
use model::labels::namespace_or_default;
use model::object::Object;
use model::resource_type::ResourceType;
use serde_json::Value;

use self::guard::Guard;
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::fleet::{ApiPath, ControlPlane, Edit, Written};
use crate::queries::Resources;
use crate::queries::lookup::naming_namespace;

impl Resources {
    /// A cluster is refused, where a read would only warn: deleting the template in its place
    /// would reach every member.
    fn writable(
        &self,
        caller: &Caller,
        scope: OperationScope,
        clusters: &[String],
        dry_run: bool,
    ) -> Result<ControlPlane> {
        if matches!(scope, OperationScope::Members | OperationScope::All) || !clusters.is_empty() {
            return Err(Error::invalid(
                "writes go to the control plane only, so they take no cluster and no operationScope but karmada; change the template, and Karmada changes the members",
            ));
        }
        Ok(self.fleet.control_plane(caller).rehearsing(dry_run))
    }
}

/// The object on the control plane that a request names.
struct Subject<'a> {
    guard: &'a Guard,
    plane: ControlPlane,
    kind: ResourceType,
    namespace: String,
    name: String,
}

/// A write's result, and the risks that were accepted for it.
type Guarded = (Written, Vec<Finding>);

impl<'a> Subject<'a> {
    async fn new(
        plane: ControlPlane,
        guard: &'a Guard,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Self> {
        ApiPath::check_name(name)?;
        let namespace = namespace_or_default(namespace)?;
        let kind = plane.resolve(kind).await?;
        Ok(Self {
            namespace: kind.scoped(namespace).to_owned(),
            name: name.to_owned(),
            plane,
            guard,
            kind,
        })
    }

    async fn get(&self) -> Result<Value> {
        let found = self
            .plane
            .get(&self.kind, &self.namespace, &self.name)
            .await;
        found.map_err(|error| naming_namespace(error, &self.kind, &self.namespace))
    }

    /// The object, if there is one and the caller may read it.
    async fn peek(&self) -> Result<Option<Value>> {
        match self.get().await {
            Err(error) if matches!(error.reason, Reason::NotFound | Reason::Forbidden) => Ok(None),
            found => found.map(Some),
        }
    }

    async fn write(&self, before: Option<&Value>, edit: Edit<'_>, body: &Value) -> Result<Guarded> {
        if !self.guard.is_watching(&self.kind) {
            return Ok((self.send(&self.plane, edit, body).await?, Vec::new()));
        }
        let mut written = self.send(&self.plane.rehearsing(true), edit, body).await?;
        let findings = self
            .guard
            .judge(&self.plane, before, &written.object)
            .await?;
        if !self.plane.is_rehearsal() {
            written = self.send(&self.plane, edit, body).await?;
        }
        Ok((written, findings))
    }

    async fn send(&self, plane: &ControlPlane, edit: Edit<'_>, body: &Value) -> Result<Written> {
        let written = plane
            .write(&self.kind, (&self.namespace, &self.name), edit, body)
            .await;
        written.map_err(|error| naming_namespace(error, &self.kind, &self.namespace))
    }

    fn result(&self, before: Option<&Value>, written: &Written) -> WriteResult {
        let outcome = match before {
            _ if written.created => WriteOutcome::Created,
            Some(before) if is_unchanged(before, &written.object) => WriteOutcome::Unchanged,
            _ => WriteOutcome::Configured,
        };
        WriteResult {
            target: Some(self.kind.reference(&self.namespace, written.object.name())),
            outcome: outcome.into(),
            object: Some(Json::from(&written.object)),
            ..Default::default()
        }
    }

    fn response(&self, before: Option<&Value>, (written, findings): Guarded) -> WriteResponse {
        WriteResponse {
            findings,
            results: vec![self.result(before, &written)],
            dry_run: self.plane.is_rehearsal(),
            warnings: written.warnings,
            ..Default::default()
        }
    }
}

/// By content, because a dry run leaves the resourceVersion as it is.
fn is_unchanged(before: &Value, after: &Value) -> bool {
    let content = |object: &Value| {
        let mut content = object.clone();
        content.discard("/metadata/managedFields");
        content.discard("/metadata/resourceVersion");
        content
    };
    match after.kind() {
        "Scale" => {
            before["spec"]["replicas"] == after["spec"].get("replicas").cloned().unwrap_or(0.into())
        }
        _ => content(before) == content(after),
    }
}
