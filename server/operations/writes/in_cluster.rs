//! An ordinary patch of what one cluster gets, stored as an override.

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{
    PatchInClusterRequest, PatchType, WriteOutcome, WriteResponse, WriteResult,
};
use model::diff::edits;
use model::finding::Code;
use model::key::Key;
use model::object::Object;
use model::own_values::{self, OwnValues};
use model::predict::Change;
use model::text::some_of;
use model::{adoption, names, patches, workload, yaml};
use serde_json::Value;

use super::companions::{Companions, Needs};
use super::edit::{media_type, only};
use super::subject::Subject;
use super::{Writes, again_if_overtaken, apply};
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::base::input;
use crate::engine::require_own_secrets;
use crate::engine::{Plan, Rewriting, unreadable_overrides};
use crate::fleet::media::{JSON_PATCH, STRATEGIC_PATCH};

impl Writes {
    pub async fn patch_in_cluster(
        &self,
        caller: &Caller,
        request: PatchInClusterRequest,
    ) -> Result<WriteResponse> {
        self.0
            .backend
            .fleet
            .members_for(caller, std::slice::from_ref(&request.cluster))
            .await?;
        let (read, _lease) = input::parse(request.patch.clone(), yaml::documents).await?;
        let patch = only(read, "patch")?.value;
        again_if_overtaken(|| self.try_in_cluster(caller, &request, &patch)).await
    }

    async fn try_in_cluster(
        &self,
        caller: &Caller,
        request: &PatchInClusterRequest,
        patch: &Value,
    ) -> Result<WriteResponse> {
        let mut plan = self.0.plan(caller, request).await?;
        let (key, template) = Subject::template(
            &mut plan,
            &request.r#type,
            &request.namespace,
            &request.name,
        )
        .await?;
        require_own_secrets(&plan.reader, &template).await?;
        let cluster = &request.cluster;
        if template.group_kind() == ("", "Service") {
            plan.reader
                .read_live(vec![(key.clone(), cluster.clone())], false)
                .await;
        }
        let snapshot = &plan.reader.snapshot;
        let overrides = Vec::from_iter(snapshot.overrides.values());
        let unreadable = |why: String| unreadable_overrides(&key, &why);
        let mut values =
            OwnValues::read(&key, &template, snapshot, &overrides).map_err(unreadable)?;
        let old = values.current(cluster).map_err(unreadable)?;
        let patched = patched(&key, &old, patch, request.patch_type())?;
        let (new, is_checked) = with_defaults(&plan, &key, &template, &old, patched).await?;

        let referred = values.dependencies();
        values.edit_in(cluster, &old, &new).map_err(unreadable)?;
        let needs = Needs::of(&key, &referred, values.dependencies());
        let is_changed =
            !edits(&old, &new).is_empty() || workload::count(&old) != workload::count(&new);
        let rewrite = values.rewrite().map_err(unreadable)?.filter(|_| is_changed);
        let mut findings = values.findings;
        let mut find =
            |code: Code, message: String| findings.push(code.about(&key, cluster, message));
        let secrets: Vec<_> = edits(&old, &new)
            .into_iter()
            .map(|edit| edit.path)
            .filter(|path| !path.starts_with("/metadata/labels"))
            .collect();
        if template.is_secret() && !secrets.is_empty() {
            find(
                Code::SecretDiffers,
                format!(
                    "if accepted, the values at {} of {key} go into an override policy, which is no Secret",
                    some_of(secrets)
                ),
            );
        }
        if !is_checked {
            find(
                Code::PartlyChecked,
                format!(
                    "the control plane cannot validate {key} as {cluster} gets it, so the member may refuse the patch"
                ),
            );
        }
        let is_placed = snapshot
            .chains
            .get(&key)
            .is_some_and(|chain| chain.clusters().contains(cluster));
        if !is_placed {
            find(
                Code::NotDelivered,
                format!("{key} is not placed in {cluster}, which gets these values once it is"),
            );
        }
        let rewriting =
            rewrite.map(|rewrite| Rewriting::new(&plan.reader, &key, rewrite, template.clone()));
        plan.findings = findings;
        plan.intent.rewrites.insert(key.clone());
        if let Some(rewriting) = &rewriting {
            rewriting.require_rights(&plan.writer).await?;
            rewriting.record(&plan.writer);
            plan.writer
                .record(Change::write(key.clone(), rewriting.template()));
        }
        let mut companions = Companions::plan(&mut plan, needs, &[]).await?;
        companions.record(&plan).await?;

        let mut review = plan.review().await?;
        let is_reached = review
            .impact
            .iter()
            .any(|entry| entry.cluster == *cluster && entry.object == Some(key.reference()));
        if is_changed && is_placed && !is_reached {
            let message = format!(
                "the patch does not reach {key} in {cluster}, where a later override or the member's autoscaler sets that"
            );
            review
                .findings
                .push(Code::MasksEdits.about(&key, cluster, message));
        }
        let mut response: WriteResponse = review.answer();
        if let Some((plane, rewriting)) = review.approve(&response)?.zip(rewriting) {
            companions.send_ahead_of(&plane, &key).await?;
            response.warnings = rewriting.write(&plane).await?.warnings;
        }
        response.results.push(WriteResult {
            target: Some(key.reference()),
            outcome: if is_changed {
                WriteOutcome::Configured
            } else {
                WriteOutcome::Unchanged
            }
            .into(),
            message: Some(format!("in {cluster}")),
            object: Some(Json::from(&new)),
            ..Default::default()
        });
        Ok(response)
    }
}

fn patched(key: &Key, old: &Value, patch: &Value, asked: PatchType) -> Result<Value> {
    let mut new = old.clone();
    let is_custom = !names::is_built_in(key.kind.group());
    let outcome = match media_type(asked, patch)? {
        JSON_PATCH => match serde_json::from_value::<json_patch::Patch>(patch.clone()) {
            Ok(steps) => json_patch::patch(&mut new, &steps).map_err(|error| error.to_string()),
            Err(_) => Err("each step needs an op and a path".to_owned()),
        },
        STRATEGIC_PATCH if is_custom && asked == PatchType::Strategic => {
            Err("a custom resource takes no strategic patch".to_owned())
        }
        STRATEGIC_PATCH if !is_custom => patches::apply_strategic(&mut new, patch),
        _ => {
            json_patch::merge(&mut new, patch);
            Ok(())
        }
    };
    outcome.map_err(|why| Error::invalid(format!("the patch cannot be applied: {why}")))?;
    let is_foreign = |field: &&String| {
        !matches!(
            field.as_str(),
            "name" | "namespace" | "labels" | "annotations"
        )
    };
    let has_more = new["metadata"]
        .as_object()
        .is_none_or(|fields| fields.keys().any(|field| is_foreign(&field)));
    if has_more || new.reference() != old.reference() || new.get("status").is_some() {
        return Err(Error::invalid(
            "of an object's identity, metadata and status, only labels and annotations can differ by cluster",
        ));
    }
    Ok(new)
}

/// Also whether the control plane could judge it. It cannot if it refuses what the cluster has already.
async fn with_defaults(
    plan: &Plan,
    key: &Key,
    template: &Value,
    old: &Value,
    patched: Value,
) -> Result<(Value, bool)> {
    let [old, sent] = [old, &patched].map(adoption::template_of);
    let is_refusal =
        |error: &Error| matches!(error.reason, Reason::Invalid | Reason::InvalidArgument);
    match apply::try_content(&plan.writer, key, template, &sent).await {
        Ok(tried) => Ok((own_values::with_defaults(&patched, &sent, &tried), true)),
        Err(error) if is_refusal(&error) => {
            match apply::try_content(&plan.writer, key, template, &old).await {
                Err(also) if is_refusal(&also) => Ok((patched, false)),
                _ => Err(error),
            }
        }
        Err(error) => Err(error),
    }
}
