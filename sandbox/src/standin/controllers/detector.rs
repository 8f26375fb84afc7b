//! Claims templates for policies, and keeps each claimed template's binding current.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    controller::{Controller, digest},
    object::Object,
    standin::{
        Plane,
        rules::{claim, markers, names, selectors},
    },
};

pub(super) struct Detector(pub Arc<Plane>);

impl Controller for Detector {
    fn survey(&self) -> Vec<(Arc<Value>, u64)> {
        let (policies, bindings) = (self.0.policies(), self.0.bindings());
        let selected = policies
            .iter()
            .flat_map(|policy| policy["spec"]["resourceSelectors"].items());
        let bound = bindings.iter().map(|binding| &binding["spec"]["resource"]);
        let mut kinds: BTreeSet<_> = selected
            .chain(bound)
            .map(|r| (r.api_version(), r.kind()))
            .collect();
        kinds.retain(|(api_version, kind)| !names::is_skipped_kind(api_version, kind));
        let templates = kinds
            .into_iter()
            .flat_map(|(api_version, kind)| self.0.all(api_version, kind));
        let entry = |template: Arc<Value>| {
            let suitors = policies
                .iter()
                .filter(|policy| selectors::specificity(policy, &template).is_some());
            let suitors: Vec<_> = suitors.map(|policy| policy.version()).collect();
            let matters = !suitors.is_empty() || claim::is_claimed(&template);
            let inputs = digest((template.version(), suitors));
            (matters && !names::is_skipped_namespace(template.namespace()))
                .then_some((template, inputs))
        };
        templates.filter_map(entry).collect()
    }

    async fn reconcile(&self, template: &Value) -> Result<()> {
        let client = &self.0.client;
        let Some(stored) = client
            .fetch(template)
            .await?
            .filter(|stored| !stored.is_deleting())
        else {
            return Ok(());
        };
        let policies = self
            .0
            .fresh_policies("PropagationPolicy", stored.namespace())
            .await?;
        let Some(policy) = claim::choose(&stored, &policies) else {
            return self.unclaim(&stored).await;
        };
        self.check_dependent_overrides(policy).await?;
        let template = client
            .update(&stored, &claim::marked(&stored, Some(policy)))
            .await?;
        self.bind(&template, policy).await
    }
}

impl Detector {
    /// The binding and its Works stay behind, so the object is still managed but hears of no edit.
    async fn unclaim(&self, template: &Value) -> Result<()> {
        let client = &self.0.client;
        if let Some(binding) = client.fetch(&claim::binding_stub(template)).await? {
            client
                .update(&binding, &claim::marked(&binding, None))
                .await?;
        }
        client
            .update(template, &claim::marked(template, None))
            .await
            .map(drop)
    }

    async fn check_dependent_overrides(&self, policy: &Value) -> Result<()> {
        let wanted = policy["spec"]["dependentOverrides"].items();
        if !wanted.is_empty() {
            let present = self
                .0
                .fresh_policies("OverridePolicy", policy.namespace())
                .await?;
            let exists = |name: &Value| {
                present
                    .iter()
                    .any(|o| name == o.name() && o.namespace() == policy.namespace())
            };
            ensure!(
                wanted.iter().all(exists),
                "waiting for the overrides that {} depends on",
                policy.name()
            );
        }
        Ok(())
    }

    async fn bind(&self, template: &Value, policy: &Value) -> Result<()> {
        let client = &self.0.client;
        let mut binding = claim::binding_stub(template);
        if let Some(stored) = client.fetch(&binding).await? {
            let is_ours = stored["metadata"]["ownerReferences"][0]["uid"] == template.uid();
            ensure!(
                is_ours && !stored.is_deleting(),
                "an earlier template's binding is still there"
            );
            return client
                .update(&stored, &claim::bound(&stored, template, policy))
                .await
                .map(drop);
        }
        binding.set_label(
            markers::binding_id_label(&binding),
            &Uuid::new_v4().to_string(),
        );
        binding["metadata"]["finalizers"] = json!([markers::binding_finalizer(&binding)]);
        client
            .insert(&claim::bound(&binding, template, policy))
            .await
            .map(drop)
    }
}
