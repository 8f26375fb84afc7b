//! A migration plan as YAML: its manifests, with the rest of it in comments above them.

use axum::response::Response;
use karmada_gateway_proto::v1::MigrationPlan;
use model::secrets::HIDDEN;

use super::reply;
use crate::api::format::Format;
use crate::base::error::Result;

pub fn reply(format: Format, plan: &MigrationPlan) -> Result<Response> {
    if format != Format::Yaml {
        return reply::document(format, plan);
    }
    reply::manifests(&remarks(plan), &plan.manifests)
}

fn remarks(plan: &MigrationPlan) -> Vec<String> {
    let mut remarks = match plan.commit_patch.as_ref().filter(|_| !plan.objects.is_empty()) {
        Some(patch) => vec![
            "Creating these on the control plane, in order, changes no member: the policies are suspended.".to_owned(),
            "Once each Work equals its live object, this merge patch on each propagation policy commits:".to_owned(),
            format!("  {}", patch.as_str()),
        ],
        None => vec!["There is nothing to migrate.".to_owned()],
    };
    if plan
        .manifests
        .iter()
        .any(|manifest| manifest.as_str().contains(HIDDEN))
    {
        remarks.push(
            "Secret values are hidden, so these Secrets and their overrides \
            must not be applied; set showSecrets to include them."
                .to_owned(),
        );
    }
    remarks.extend(plan.extended_policies.iter().map(|extension| {
        format!(
            "Not shown: the job also adds {} to {}.",
            extension.clusters.join(", "),
            extension.policy.clone().unwrap_or_default()
        )
    }));
    let skipped = plan.skipped.iter();
    remarks.extend(skipped.map(|skip| {
        format!(
            "Skipped {}: {}",
            skip.object.clone().unwrap_or_default(),
            skip.message
        )
    }));
    remarks.extend(
        plan.findings
            .iter()
            .map(|finding| format!("{}: {}", finding.code, finding.message)),
    );
    remarks
}
