//! Which chains a set of changes can touch. The prediction asks for the rest of what it needs.

use std::collections::BTreeSet;

use model::binding::Binding;
use model::dependencies::CARRIED_TYPES;
use model::finding::Code;
use model::key::Key;
use model::kinds::{CLUSTERS, NAMESPACES, PROPAGATION_POLICIES, WORKS};
use model::markers::{self, claimant, claimed_by, is_sent_everywhere};
use model::object::Object;
use model::policy::{OverridePolicy, Policy, ResourceSelector};
use model::predict::Change;
use model::selector::Selector;
use model::work::MANIFESTS;
use model::{CONTROL_PLANE, names, taints};
use serde_json::Value;

use super::Reader;
use crate::base::error::{Expected, Reason, Result};

/// From this many policies, one list of a namespace's bindings is cheaper than a list for each.
const LIST_ALL_FROM: usize = 4;

impl Reader {
    pub async fn read_scope_of(&mut self, changes: &[Change]) -> Result<()> {
        let is_policy = |change: &&Change| {
            change.key.kind.kind.ends_with("Policy")
                && change.key.kind.group() == PROPAGATION_POLICIES.group()
        };
        let policies: Vec<_> = changes.iter().filter(is_policy).collect();
        let templates = changes
            .iter()
            .filter(|change| !change.key.kind.group().ends_with(".karmada.io"));
        let mut keys: BTreeSet<_> = templates.map(|change| change.key.clone()).collect();
        let changed = changes.iter().map(|change| change.key.clone());
        self.read_policies_for(&changed.filter(|key| !key.is(&WORKS)).collect())
            .await?;
        let mut named = BTreeSet::new();
        for Change { key, after, .. } in changes {
            match key.group_kind() {
                ("policy.karmada.io", "PropagationPolicy" | "ClusterPropagationPolicy") => {
                    named.extend(
                        self.scope_of_policy(key, after.as_ref(), policies.len() >= LIST_ALL_FROM)
                            .await?,
                    );
                }
                ("policy.karmada.io", "OverridePolicy" | "ClusterOverridePolicy") => {
                    keys.extend(self.scope_of_override(key, after.as_ref()).await?)
                }
                ("policy.karmada.io", "ClusterTaintPolicy") | ("cluster.karmada.io", "Cluster") => {
                    self.scope_of_cluster(key, after.as_ref()).await?
                }
                ("work.karmada.io", _) => {
                    keys.extend(self.scope_of_derived(key, after.as_ref()).await?)
                }
                _ => {}
            }
        }
        keys.extend(named.iter().map(|(key, _)| key.clone()));
        self.read_whole(keys).await?;
        for (key, overwrites) in named {
            let chain = &self.snapshot.chains[&key];
            if chain.template.is_unknown() && chain.binding.is_none() {
                self.note_gap(
                    overwrites,
                    format!("you may not read {key}, so where it would be sent cannot be told"),
                );
            }
        }
        self.scope_of_templates(changes).await
    }

    /// What an unseen template may overwrite is a risk. Anything else that it does only adds objects.
    fn note_gap(&mut self, is_risk: bool, message: String) {
        let code = if is_risk {
            Code::ImpactUnknown
        } else {
            Code::PartlyChecked
        };
        self.gaps.push(code.finding(CONTROL_PLANE, None, message));
    }

    /// Lists what the policy has bound. Returns what it may newly claim, each with whether it would overwrite.
    async fn scope_of_policy(
        &mut self,
        key: &Key,
        after: Option<&Value>,
        is_one_of_many: bool,
    ) -> Result<Vec<(Key, bool)>> {
        let before = self.snapshot.policies.get(key).cloned();
        if before.as_ref().map(|policy| &policy["spec"]) == after.map(|policy| &policy["spec"]) {
            return Ok(Vec::new());
        } else if let Some(before) = before.as_ref().filter(|before| {
            self.is_picking(&key.namespace)
                && after.is_some_and(|after| suspends_by_name(before, after))
        }) {
            // To list bindings by label, the API server reads all of the namespace's.
            let mut named = BTreeSet::new();
            for selector in &before.spec.resource_selectors {
                named.extend(self.selected_by(key, selector, false, |_| true).await?);
            }
            self.read_chains(named).await?;
        } else if let Some(before) = &before {
            let labels = if is_one_of_many {
                String::new()
            } else {
                claimed_by(before)
            };
            self.list_bindings(&key.namespace, &labels).await?;
        }
        let policy = Policy::parse(after.cloned().unwrap_or_default())?;
        let overwrites = policy.spec.conflict_resolution == "Overwrite";
        let may_preempt = policy.may_preempt();
        let is_new = |selector: &&ResourceSelector| {
            may_preempt
                || before
                    .iter()
                    .all(|old| !old.spec.resource_selectors.contains(selector))
        };
        let mut candidates = Vec::new();
        for selector in policy.spec.resource_selectors.iter().filter(is_new) {
            let selected = self
                .selected_by(key, selector, overwrites, |template| {
                    may_preempt || claimant(template).is_none()
                })
                .await?;
            candidates.extend(selected.into_iter().map(|key| (key, overwrites)));
        }
        Ok(candidates)
    }

    /// A selector by name needs no request. Any other lists its type, as the caller.
    async fn selected_by(
        &mut self,
        policy: &Key,
        selector: &ResourceSelector,
        overwrites: bool,
        is_wanted: impl Fn(&Value) -> bool,
    ) -> Result<Vec<Key>> {
        let namespace = if policy.namespace.is_empty() {
            &selector.namespace
        } else {
            &policy.namespace
        };
        let kind = self
            .plane
            .resolve_kind(&selector.api_version, &selector.kind);
        let Some(kind) = kind.await.none_if(Reason::TypeNotServed)? else {
            return Ok(Vec::new());
        };
        if !selector.name.is_empty() && (!kind.namespaced || !namespace.is_empty()) {
            return Ok(vec![Key::new(&kind, namespace, &selector.name)]);
        }
        let labels = selector
            .label_selector
            .as_ref()
            .filter(|_| selector.name.is_empty())
            .and_then(Selector::text);
        let listed = match self
            .plane
            .list_metadata(&kind, namespace, &labels.unwrap_or_default())
            .await
        {
            Err(error) if error.reason == Reason::Forbidden => {
                self.note_gap(
                    overwrites,
                    format!(
                        "what {policy} would select cannot be told: {}",
                        error.detail
                    ),
                );
                Vec::new()
            }
            listed => listed?,
        };
        let keys = listed
            .iter()
            .filter(|template| is_wanted(template))
            .map(|template| Key::of(&kind, template));
        Ok(keys.filter(|key| selector.may_select(key)).collect())
    }

    /// An override matters only to what is bound, and to Namespaces.
    async fn scope_of_override(&mut self, key: &Key, after: Option<&Value>) -> Result<Vec<Key>> {
        let after = after.cloned().map(OverridePolicy::parse).transpose()?;
        let mut keys = Vec::new();
        for policy in self
            .snapshot
            .overrides
            .get(key)
            .cloned()
            .into_iter()
            .chain(after)
        {
            let selectors = &policy.spec.resource_selectors;
            let is_direct = |selector: &&ResourceSelector| {
                selector.kind == NAMESPACES.kind || !selector.name.is_empty() && key.kind.namespaced
            };
            if selectors.is_empty() || !selectors.iter().all(|selector| is_direct(&selector)) {
                self.list_bindings(&key.namespace, "").await?;
            }
            for selector in selectors.iter().filter(is_direct) {
                keys.extend(self.selected_by(key, selector, false, |_| true).await?);
            }
        }
        Ok(keys)
    }

    /// Any binding may come to a cluster or leave it, by its labels or its taints.
    async fn scope_of_cluster(&mut self, key: &Key, after: Option<&Value>) -> Result<()> {
        let is_cluster = key.is(&CLUSTERS);
        if !is_cluster
            && after
                .is_none_or(|policy| taints::newly_evicting(&[], &taints::of(policy)).is_empty())
        {
            return Ok(());
        }
        self.snapshot.taint_policies = self.karmada.taint_policies().await?;
        self.list_bindings("", "").await?;
        if after.is_none() {
            self.add_works(self.karmada.works_in(&key.name).await?)
                .await?;
        } else if is_cluster && !self.snapshot.clusters.contains_key(&key.name) {
            let every = ResourceSelector {
                api_version: "v1".to_owned(),
                kind: "Namespace".to_owned(),
                ..ResourceSelector::default()
            };
            let namespaces = self
                .selected_by(key, &every, false, is_sent_everywhere)
                .await?;
            self.read_whole(namespaces.into_iter().collect()).await?;
        }
        Ok(())
    }

    /// The templates of a binding or a Work, as it is and as it would be.
    async fn scope_of_derived(&mut self, key: &Key, after: Option<&Value>) -> Result<Vec<Key>> {
        let mut templates = Vec::new();
        if key.is(&WORKS) {
            self.add_works(self.karmada.lookup(key).await?.into_iter().collect())
                .await?;
            templates.extend(
                after
                    .iter()
                    .flat_map(|work| work.items(MANIFESTS))
                    .map(Object::reference),
            );
        } else if let Some(binding) = after {
            templates.push(Binding::parse(binding.clone())?.template());
        } else {
            templates.extend(
                self.karmada
                    .lookup::<Binding>(key)
                    .await?
                    .as_ref()
                    .map(Binding::template),
            );
        }
        let mut keys = Vec::new();
        for template in &templates {
            keys.extend(self.plane.key_of(template).await?);
        }
        Ok(keys)
    }

    /// What goes with a deleted template, and the workloads that wait for a new one.
    async fn scope_of_templates(&mut self, changes: &[Change]) -> Result<()> {
        let mut owners_in = BTreeSet::new();
        for Change { key, after, .. } in changes {
            let is_stored = self.snapshot.template(key).is_some();
            if after.is_some() {
                if !is_stored && CARRIED_TYPES.contains(&&key.kind) {
                    self.list_bindings(&key.namespace, "").await?;
                }
            } else if let Some(labels) = markers::works_made_for(key) {
                let labels = labels
                    .map(|(label, value)| format!("{label}={value}"))
                    .join(",");
                self.add_works(self.karmada.list(&WORKS, "", &labels).await?)
                    .await?;
            } else if let Some(cluster) =
                names::cluster_of(&key.name).filter(|_| key.is(&NAMESPACES))
            {
                self.add_works(self.karmada.works_in(cluster).await?)
                    .await?;
            } else if key.is(&NAMESPACES) {
                self.list_bindings(&key.name, "").await?;
            } else if self.snapshot.chains.contains_key(key) {
                self.list_bindings(&key.namespace, "").await?;
                owners_in.extend((is_stored && !self.orphans_owned).then(|| key.namespace.clone()));
            }
        }
        for namespace in owners_in {
            self.read_owned(&namespace).await?;
        }
        Ok(())
    }

    /// Reads the bound templates that have an owner, and their owners in turn. Nothing leads from an owner to them.
    async fn read_owned(&mut self, namespace: &str) -> Result<()> {
        let is_within = |key: &Key| namespace.is_empty() || key.namespace == namespace;
        let unread = self
            .snapshot
            .bound()
            .filter(|(key, chain, _)| is_within(key) && chain.template.is_unknown());
        let mut owned = BTreeSet::new();
        for kind in unread
            .map(|(key, ..)| key.kind.clone())
            .collect::<BTreeSet<_>>()
        {
            match self.plane.list_metadata(&kind, namespace, "").await {
                Err(error) if error.reason == Reason::Forbidden => {
                    self.note_gap(
                        false,
                        format!(
                            "templates that the deleted one owns may be missing: {}",
                            error.detail
                        ),
                    );
                }
                listed => {
                    let dependents = listed?
                        .into_iter()
                        .filter(|template| template.owners().next().is_some());
                    owned.extend(dependents.map(|template| Key::of(&kind, &template)));
                }
            }
        }
        while !owned.is_empty() {
            self.read_templates(owned.clone()).await?;
            for key in std::mem::take(&mut owned) {
                for owner in self.snapshot.template(&key).map_or(&[][..], |template| {
                    template.items("/metadata/ownerReferences")
                }) {
                    let mut reference = owner.reference();
                    (reference.namespace, reference.name) =
                        (key.namespace.clone(), owner.text("/name").to_owned());
                    owned.extend(
                        self.plane
                            .key_of(&reference)
                            .await?
                            .filter(|owner| !self.tried_templates.contains(owner)),
                    );
                }
            }
        }
        Ok(())
    }
}

/// Whether a policy names each of its templates, and an edit changes only its suspension.
fn suspends_by_name(before: &Policy, after: &Value) -> bool {
    let rest = |policy: &Value| {
        let mut spec = policy["spec"].clone();
        spec.discard("/suspension");
        spec
    };
    let selectors = &before.spec.resource_selectors;
    selectors.iter().all(|selector| !selector.name.is_empty()) && rest(before) == rest(after)
}
