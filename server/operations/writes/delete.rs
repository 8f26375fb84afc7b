//! Delete, once its reach into the members is known and accepted.

use karmada_gateway_proto::v1::{
    Cascade, DeleteResourceRequest, Fate, Finding, WriteOutcome, WriteResponse, WriteResult,
};
use model::finding::FindingCode;
use model::object::Object;
use model::text::{plain, some_of};
use model::{CONTROL_PLANE, names};
use serde_json::Value;

use super::Subject;
use super::guard::Code;
use crate::auth::Caller;
use crate::base::error::{Reason, Result};
use crate::engine::gate;
use crate::engine::impact::Impact;
use crate::fleet;
use crate::queries::Resources;
use crate::queries::lookup::naming_namespace;

impl Resources {
    pub async fn delete(
        &self,
        caller: &Caller,
        request: DeleteResourceRequest,
    ) -> Result<WriteResponse> {
        let plane = self.writable(
            caller,
            request.operation_scope(),
            &request.clusters,
            request.dry_run,
        )?;
        let guard = self.guard(&request.accept).await?;
        let deadline = fleet::deadline(request.timeout)?;
        let cascade = match request.cascade() {
            Cascade::Unspecified | Cascade::Background => "Background",
            Cascade::Foreground => "Foreground",
            Cascade::Orphan => "Orphan",
        };
        let subject = Subject::new(
            plane,
            &guard,
            &request.r#type,
            &request.namespace,
            &request.name,
        )
        .await?;
        let Subject {
            plane,
            kind,
            namespace,
            name,
            ..
        } = &subject;
        let object = match subject.get().await {
            Err(error) if error.reason == Reason::Forbidden => kind.stub(namespace, name),
            object => object?,
        };
        let delete = async |plane: &fleet::ControlPlane| {
            let deleted = plane.delete(kind, &object, cascade).await;
            deleted.map_err(|error| naming_namespace(error, kind, namespace))
        };
        // First, so that a caller who may not delete is told that, and nothing of the impact.
        let mut warnings = delete(&plane.rehearsing(true)).await?;

        let mut impact = Impact::of(&self.fleet, caller, &object, deadline).await?;
        if request.cascade() == Cascade::Orphan {
            impact.findings.extend(false_hope(&object, &impact));
        }
        impact.findings.extend(indirect_harm(&object));
        let breaches = guard.pauses.against_deletion(&object, &impact.objects);
        impact.findings.extend(
            breaches
                .into_iter()
                .map(|it| it.finding(Code::BreachesPause)),
        );
        gate::refuse_unaccepted(&impact.findings, &request.accept)?;
        if !request.dry_run {
            warnings = delete(plane).await?;
        }
        let finalizers = object.items("/metadata/finalizers");
        Ok(WriteResponse {
            results: vec![WriteResult {
                target: Some(object.reference()),
                outcome: WriteOutcome::Deleted.into(),
                message: (!finalizers.is_empty()).then(|| {
                    format!(
                        "it stays until these finalizers are done: {}",
                        some_of(finalizers.iter().map(plain))
                    )
                }),
                ..Default::default()
            }],
            dry_run: request.dry_run,
            impact: impact.objects,
            findings: impact.findings,
            warnings,
        })
    }
}

/// Karmada may give an orphaned binding its owner back before the template has gone.
fn false_hope(object: &Value, impact: &Impact) -> Option<Finding> {
    let doomed = impact
        .objects
        .iter()
        .find(|it| it.fate() == Fate::Deleted)?;
    let message = "Karmada may delete the members' objects in spite of cascade=orphan; to keep them, use POST /v1/migrations/release";
    Some(Code::OrphanMayGo.finding(
        &doomed.cluster,
        Some(object.reference()),
        message.to_owned(),
    ))
}

/// What a deletion does through Karmada's own workings, beyond the Works that it ends.
fn indirect_harm(object: &Value) -> Option<Finding> {
    const BREAKS_KARMADA: &str = "Karmada itself depends on it; deleting it may delete every workload from the members, or cut them off";
    let (code, message) = match object.group_kind() {
        ("policy.karmada.io", "PropagationPolicy" | "ClusterPropagationPolicy") => (
            Code::PolicyInUse,
            "its templates pass to the next policy that selects them, whose placement then applies; with none, their objects keep running and no longer get edits",
        ),
        ("policy.karmada.io", "OverridePolicy" | "ClusterOverridePolicy") => (
            Code::PolicyInUse,
            "the objects that it overrides are written again without it, which may restart their pods",
        ),
        ("apiextensions.k8s.io" | "apiregistration.k8s.io", _)
            if object.name().ends_with(".karmada.io") =>
        {
            (Code::PartOfKarmada, BREAKS_KARMADA)
        }
        ("", "Namespace") if names::is_reserved_namespace(object.name()) => {
            (Code::PartOfKarmada, BREAKS_KARMADA)
        }
        _ => return None,
    };
    Some(code.finding(CONTROL_PLANE, Some(object.reference()), message.to_owned()))
}
