//! From a binding to its Works, and from their conditions back to the binding.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Context, Result};
use futures::future::join_all;
use serde_json::{Value, json};

use super::store_work;
use crate::{
    controller::{Controller, digest},
    object::{Object, stub},
    standin::{
        Plane,
        crds::WORK_API,
        rules::{manifest, markers, names, selectors},
    },
};

/// Renders Works when the binding's spec or an override changes, and at no other time.
pub(super) struct Renderer(pub Arc<Plane>);

impl Controller for Renderer {
    fn survey(&self) -> Vec<(Arc<Value>, u64)> {
        let overrides = self.0.overrides();
        let entry = |binding: Arc<Value>| {
            let relevant = overrides
                .iter()
                .filter(|policy| may_override(policy, &binding));
            let relevant: Vec<_> = relevant.map(|policy| policy.version()).collect();
            let inputs = digest((binding.generation(), binding.is_deleting(), relevant));
            (binding, inputs)
        };
        self.0.bindings().into_iter().map(entry).collect()
    }

    async fn reconcile(&self, binding: &Value) -> Result<()> {
        let client = &self.0.client;
        let Some(binding) = client.fetch(binding).await? else {
            return Ok(());
        };
        if binding.is_deleting() {
            self.withdraw_except(&binding, &[]).await?;
            return client
                .remove_finalizer(&binding, markers::binding_finalizer(&binding))
                .await;
        }
        let targets = binding["spec"]["clusters"].items();
        self.withdraw_except(&binding, targets).await?;
        let resource = &binding["spec"]["resource"];
        let wanted = stub(
            resource.api_version(),
            resource.kind(),
            binding.namespace(),
            resource["name"].text(),
        );
        let Some(template) = client.fetch(&wanted).await? else {
            return Ok(());
        };
        let policies = self
            .0
            .fresh_policies("OverridePolicy", binding.namespace())
            .await?;
        // An override that fails in one cluster leaves that Work stale, and the others go ahead.
        let deliveries = targets
            .iter()
            .map(|target| self.deliver(&template, &binding, target, &policies));
        join_all(deliveries).await.into_iter().collect()
    }
}

impl Renderer {
    async fn deliver(
        &self,
        template: &Value,
        binding: &Value,
        target: &Value,
        policies: &[Value],
    ) -> Result<()> {
        let cluster = self
            .0
            .cluster(target["name"].text())
            .context("a target cluster is gone")?;
        store_work(
            &self.0,
            manifest::render(template, binding, target, &cluster, policies)?,
        )
        .await
    }

    async fn withdraw_except(&self, binding: &Value, targets: &[Value]) -> Result<()> {
        let label = markers::binding_id_label(binding);
        let path = format!(
            "/apis/{WORK_API}/works?labelSelector={label}%3D{}",
            binding.label(label)
        );
        for work in self.0.client.get(&path).await?["items"].items() {
            if !targets
                .iter()
                .any(|target| target["name"] == names::cluster_of(work))
            {
                self.0.client.remove(work).await?;
            }
        }
        Ok(())
    }
}

/// Errs towards yes, because a binding does not show its template's labels.
fn may_override(policy: &Value, binding: &Value) -> bool {
    let resource = &binding["spec"]["resource"];
    let may_select = |selector: &Value| {
        selector.kind() == resource.kind()
            && ["", resource["name"].text()].contains(&selector["name"].text())
    };
    let listed = policy["spec"]["resourceSelectors"].items();
    selectors::is_in_scope(policy, binding) && (listed.is_empty() || listed.iter().any(may_select))
}

/// Reports whether each Work was applied. That stays true while a suspended Work holds a change.
pub(super) struct StatusCollector(pub Arc<Plane>);

impl Controller for StatusCollector {
    fn survey(&self) -> Vec<(Arc<Value>, u64)> {
        let works = self.0.all(WORK_API, "Work");
        let mut versions_by_binding = HashMap::<_, Vec<_>>::new();
        for work in &works {
            versions_by_binding
                .entry(binding_id(work))
                .or_default()
                .push(work.version());
        }
        let entry = |binding: Arc<Value>| {
            let inputs = digest((
                binding.generation(),
                versions_by_binding.get(binding_id(&binding)),
            ));
            (binding, inputs)
        };
        self.0.bindings().into_iter().map(entry).collect()
    }

    async fn reconcile(&self, binding: &Value) -> Result<()> {
        let Some(stored) = self
            .0
            .client
            .fetch(binding)
            .await?
            .filter(|stored| !stored.is_deleting())
        else {
            return Ok(());
        };
        let mut works = self.0.all(WORK_API, "Work");
        works.retain(|work| binding_id(work) == binding_id(&stored) && !work.is_deleting());
        let statuses: Vec<_> = works.iter().map(|work| status_of(work)).collect();
        let is_applied = |target: &Value| {
            statuses
                .iter()
                .any(|s| s["clusterName"] == target["name"] && s["applied"] == true)
        };
        let targets = stored["spec"]["clusters"].items();
        let mut binding = stored.clone();
        if !targets.is_empty() && targets.iter().all(is_applied) {
            binding.set_condition(
                "FullyApplied",
                true,
                "FullyAppliedSuccess",
                "All works have been successfully applied",
            );
        } else if !statuses.is_empty() || !stored.condition("FullyApplied").is_null() {
            binding.set_condition(
                "FullyApplied",
                false,
                "FullyAppliedFailed",
                "Failed to apply all works, see status.aggregatedStatus for details",
            );
        } else {
            return Ok(());
        }
        binding["status"]["aggregatedStatus"] = statuses.into();
        self.0
            .client
            .update_status(&stored, &binding)
            .await
            .map(drop)
    }
}

fn binding_id(object: &Value) -> &str {
    match object.label(markers::BINDING_ID) {
        "" => object.label(markers::CLUSTER_BINDING_ID),
        id => id,
    }
}

fn status_of(work: &Value) -> Value {
    let mut status = json!({"clusterName": names::cluster_of(work), "health": "Unknown"});
    let applied = work.condition("Applied");
    match applied["status"].text() {
        "True" => status["applied"] = true.into(),
        "False" => status["appliedMessage"] = applied["message"].clone(),
        _ => {}
    }
    status
}
