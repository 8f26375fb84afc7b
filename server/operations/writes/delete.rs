//! Delete, once its reach into the members is known and accepted.

use std::collections::BTreeSet;

use karmada_gateway_proto::v1::{
    Cascade, DeleteResourceRequest, Fate, Finding, MemberImpact, WriteOutcome, WriteResponse,
    WriteResult,
};
use model::CONTROL_PLANE;
use model::finding::Code;
use model::key::Key;
use model::kinds::CLUSTERS;
use model::object::Object;
use model::text::{plain, some_of};

use super::{Subject, Writes};
use crate::auth::Caller;
use crate::base::error::Result;
use crate::engine::Plan;
use crate::fleet::{self, Writer};

impl Writes {
    pub async fn delete(
        &self,
        caller: &Caller,
        request: DeleteResourceRequest,
    ) -> Result<WriteResponse> {
        if request.delete_workloads {
            return Box::pin(self.delete_workloads(caller, request)).await;
        }
        let mut plan = self.plan(caller, &request).await?;
        plan.reader.deadline = fleet::deadline(request.timeout)?;

        let subject = Subject::named(
            &plan.writer,
            &request.r#type,
            &request.namespace,
            &request.name,
        )
        .await?;
        let key = &subject.key;
        let object = subject
            .before
            .present()
            .cloned()
            .unwrap_or_else(|| key.stub());
        let delete = async |plane: &Writer| {
            let deleted = plane
                .delete(&key.kind, &object, policy(request.cascade()))
                .await;
            deleted.map_err(|error| subject.explain(error))
        };
        // The dry run comes first, so that a caller who may not delete learns nothing of the impact.
        let mut warnings = delete(&plan.writer.dry_run()).await?;
        let (response, plane) =
            judge(plan, std::slice::from_ref(&subject), request.cascade()).await?;
        if let Some(plane) = plane {
            warnings = delete(&plane).await?;
        }
        let finalizers = object.items("/metadata/finalizers");
        let held = (!finalizers.is_empty()).then(|| {
            format!(
                "it stays until these finalizers are done: {}",
                some_of(finalizers.iter().map(plain))
            )
        });
        let remarks: Vec<_> = survivors(&response).into_iter().chain(held).collect();
        Ok(WriteResponse {
            results: vec![WriteResult {
                target: Some(object.reference()),
                outcome: WriteOutcome::Deleted.into(),
                message: (!remarks.is_empty()).then(|| remarks.join("; ")),
                ..Default::default()
            }],
            warnings,
            ..response
        })
    }
}

pub fn policy(cascade: Cascade) -> &'static str {
    match cascade {
        Cascade::Unspecified | Cascade::Background => "Background",
        Cascade::Foreground => "Foreground",
        Cascade::Orphan => "Orphan",
    }
}

/// Puts deletions whose dry runs have passed through the gate. Returns the answer so far, and the writer unless it is a dry run.
pub async fn judge(
    mut plan: Plan,
    subjects: &[Subject],
    cascade: Cascade,
) -> Result<(WriteResponse, Option<Writer>)> {
    plan.reader.orphans_owned = cascade == Cascade::Orphan;
    let catalog = plan.writer.catalog().await?;
    for subject in subjects {
        if let Some(change) = subject.change_by(&catalog, &mut plan, None).await? {
            plan.writer.record(change);
        }
        plan.findings.extend(finding_for_type(&subject.key));
    }
    let mut review = plan.review().await?;
    if cascade == Cascade::Orphan {
        review.findings.extend(orphan_risk(&review.impact));
    }
    let response: WriteResponse = review.answer();
    let plane = review.approve(&response)?;
    Ok((response, plane))
}

/// Once the template is gone, nothing that the gateway does can reach them.
pub fn survivors(response: &WriteResponse) -> Option<String> {
    let released = response
        .impact
        .iter()
        .filter(|entry| entry.fate() == Fate::Released);
    let clusters: BTreeSet<_> = released.map(|entry| &entry.cluster).collect();
    let way_out = match response.dry_run {
        true => "set deleteWorkloads=true to delete them too",
        false => "delete them there, or migrate them again and delete with deleteWorkloads=true",
    };
    (!clusters.is_empty()).then(|| {
        format!(
            "the copies in {} run on, unmanaged; {way_out}",
            some_of(clusters)
        )
    })
}

/// Karmada may give an orphaned binding its owner back before the template has gone.
fn orphan_risk(impact: &[MemberImpact]) -> Option<Finding> {
    let doomed = impact.iter().find(|entry| entry.fate() == Fate::Deleted)?;
    let message = "Karmada may delete the members' objects in spite of \
         cascade=orphan; to keep them, use POST /v1/migrations/release";
    Some(Code::OrphanMayGo.finding(&doomed.cluster, doomed.object.clone(), message.to_owned()))
}

/// What follows from deleting a policy or a Cluster, beyond the impact.
fn finding_for_type(key: &Key) -> Option<Finding> {
    if key.is(&CLUSTERS) {
        let message = format!(
            "Karmada would delete all that it manages there, only copies too; use DELETE /v1/clusters/{} instead",
            key.name
        );
        return Some(Code::PartOfKarmada.about(key, CONTROL_PLANE, message));
    }
    let message = match key.group_kind() {
        ("policy.karmada.io", "PropagationPolicy" | "ClusterPropagationPolicy") => {
            "its templates pass to the next policy that selects them, whose placement \
             then applies; with none, their objects keep running and no longer get edits"
        }
        ("policy.karmada.io", "OverridePolicy" | "ClusterOverridePolicy") => {
            "the objects that it overrides are written again without it, which may restart their pods"
        }
        _ => return None,
    };
    Some(Code::PolicyDeleted.about(key, CONTROL_PLANE, message.to_owned()))
}
