//! Delete, once its reach into the members is known and accepted.

use karmada_gateway_proto::v1::{
    Cascade, DeleteResourceRequest, Finding, WriteOutcome, WriteResponse, WriteResult,
};
use serde_json::Value;

use super::Subject;
use super::impact::Impact;
use crate::auth::Caller;
use crate::error::{Reason, Result};
use crate::finding::{self, FindingCode, codes};
use crate::fleet::{self, CONTROL_PLANE};
use crate::object::Object;
use crate::resources::Resources;
use crate::resources::lookup::naming_namespace;

codes! {
    PolicyInUse      "POLICY_DELETED"    Warning
    UnmanagedDeleted "UNMANAGED_DELETED" Risk
    ImpactUnknown    "IMPACT_UNKNOWN"    Risk
}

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
        Code::check_accept(&request.accept)?;
        let deadline = fleet::deadline(request.timeout)?;
        let cascade = match request.cascade() {
            Cascade::Unspecified | Cascade::Background => "Background",
            Cascade::Foreground => "Foreground",
            Cascade::Orphan => "Orphan",
        };
        let subject =
            Subject::new(plane, &request.r#type, &request.namespace, &request.name).await?;
        let Subject {
            plane,
            kind,
            namespace,
            name,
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

        let is_orphaning = request.cascade() == Cascade::Orphan;
        let mut impact = Impact::of(&self.fleet, caller, &object, is_orphaning, deadline).await?;
        impact.findings.extend(policy_warning(&object));
        finding::refuse_unaccepted(&impact.findings, &request.accept)?;
        if !request.dry_run {
            warnings = delete(plane).await?;
        }
        Ok(WriteResponse {
            results: vec![WriteResult {
                target: Some(object.reference()),
                outcome: WriteOutcome::Deleted.into(),
                ..Default::default()
            }],
            dry_run: request.dry_run,
            impact: impact.objects,
            findings: impact.findings,
            warnings,
        })
    }
}

/// Deleting a policy deletes nothing itself, but is rarely without effect.
fn policy_warning(object: &Value) -> Option<Finding> {
    let message = match object.group_kind() {
        ("policy.karmada.io", "PropagationPolicy" | "ClusterPropagationPolicy") => {
            "its templates pass to the next policy that selects them, whose placement then applies; with none, their objects keep running and no longer get edits"
        }
        ("policy.karmada.io", "OverridePolicy" | "ClusterOverridePolicy") => {
            "the objects that it overrides are written again without it, which may restart their pods"
        }
        _ => return None,
    };
    Some(Code::PolicyInUse.finding(CONTROL_PLANE, Some(object.reference()), message.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_code_with_its_severity() {
        Code::assert_listed_in(include_str!("../../../docs/writing.md"));
    }
}
