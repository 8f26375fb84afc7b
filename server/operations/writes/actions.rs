//! Restart and repair.

use karmada_gateway_proto::v1::{ResourceActionRequest, WriteOutcome, WriteResponse, WriteResult};
use karmada_gateway_proto::{Json, Timestamp};
use model::dependencies::pod_spec;
use model::object::Object;
use model::ownership::Inheritance;
use model::predict::Change;
use model::workload::RESTARTED_AT;
use serde_json::json;

use super::companions::{Companions, Needs};
use super::subject::Subject;
use super::upkeep::{self, Asked};
use super::{Writes, again_if_overtaken, apply};
use crate::auth::Caller;
use crate::base::error::{Error, Result};
use crate::engine::Rewriting;
use crate::fleet::Edit;

impl Writes {
    pub async fn restart(
        &self,
        caller: &Caller,
        request: ResourceActionRequest,
    ) -> Result<WriteResponse> {
        again_if_overtaken(|| self.try_restarting(caller, &request)).await
    }

    async fn try_restarting(
        &self,
        caller: &Caller,
        request: &ResourceActionRequest,
    ) -> Result<WriteResponse> {
        let mut plan = self.0.plan(caller, request).await?;
        let (key, template) = Subject::template(
            &mut plan,
            &request.r#type,
            &request.namespace,
            &request.name,
        )
        .await?;
        let rolls = pod_spec(&template).is_some()
            && !matches!(key.group_kind(), ("" | "batch", _) | ("apps", "ReplicaSet"));
        if !rolls {
            return Err(Error::invalid(format!(
                "{key} does not replace its pods when it is edited; restart a Deployment, a StatefulSet or a DaemonSet"
            )));
        } else if template.flag("/spec/paused")
            || template["spec"]["updateStrategy"]["type"] == "OnDelete"
        {
            return Err(Error::invalid(format!(
                "{key} has spec.paused, or the update strategy OnDelete, and so would keep its pods"
            )));
        }
        let now = json!(Timestamp::now());
        plan.nonce = now.text("").to_owned();
        let patch =
            json!({"spec": {"template": {"metadata": {"annotations": {RESTARTED_AT: now}}}}});
        let subject = Subject::stored(key, template);
        let tried = subject
            .send(&plan.writer.dry_run(), Edit::MERGE, &patch)
            .await?;
        upkeep::write(&subject, plan, Asked::new(Edit::MERGE, &patch), tried).await
    }

    pub async fn repair(
        &self,
        caller: &Caller,
        request: ResourceActionRequest,
    ) -> Result<WriteResponse> {
        again_if_overtaken(|| self.try_repairing(caller, &request)).await
    }

    async fn try_repairing(
        &self,
        caller: &Caller,
        request: &ResourceActionRequest,
    ) -> Result<WriteResponse> {
        let mut plan = self.0.plan(caller, request).await?;
        let (key, mut template) = Subject::template(
            &mut plan,
            &request.r#type,
            &request.namespace,
            &request.name,
        )
        .await?;
        plan.writer.dry_run().merge(&key, &json!({})).await?;
        let rewriting = Rewriting::repair(&mut plan.reader, &key).await?;
        if let Some(rewriting) = &rewriting {
            rewriting.require_rights(&plan.writer).await?;
            rewriting.record(&plan.writer);
            template = rewriting.template();
            plan.writer
                .record(Change::write(key.clone(), template.clone()));
            plan.intent.rewrites.insert(key.clone());
        }
        let needs = Needs::all(&plan.reader.snapshot, &key);
        let mut companions = Companions::plan(&mut plan, needs, &[]).await?;
        companions.record(&plan).await?;
        let owns_fields = Inheritance::of(&template).is_some_and(|fields| fields.is_gateways);
        let mended = [
            (rewriting.is_some(), "its overrides are written anew"),
            (
                companions.of(&key).next().is_some(),
                "what it refers to is taken along",
            ),
            (owns_fields, "its fields are handed over to the next apply"),
        ];
        let mended: Vec<_> = mended
            .into_iter()
            .filter_map(|(is_due, what)| is_due.then_some(what))
            .collect();

        let review = plan.review().await?;
        let mut response: WriteResponse = review.answer();
        if let Some(plane) = review.approve(&response)? {
            companions.send_ahead_of(&plane, &key).await?;
            if let Some(rewriting) = rewriting {
                let rewritten = rewriting.write(&plane).await?;
                (template, response.warnings) = (rewritten.template, rewritten.warnings);
            }
            if owns_fields {
                template = apply::pass_on(&plane, &key, None)
                    .await?
                    .unwrap_or(template);
            }
        }
        response.results.push(WriteResult {
            target: Some(key.reference()),
            outcome: if mended.is_empty() {
                WriteOutcome::Unchanged
            } else {
                WriteOutcome::Configured
            }
            .into(),
            message: (!mended.is_empty()).then(|| mended.join("; ")),
            object: Some(Json::from(&template)),
            ..Default::default()
        });
        Ok(response)
    }
}
