//! Propagation and override policies, of either scope, and which templates they select.

mod plain_list;

use std::cmp::Reverse;

use serde::Deserialize;
use serde_json::Value;

pub use self::plain_list::{CLUSTER_NAMES, is_plain_list, with_clusters, without_clusters};
use crate::binding::Binding;
use crate::cluster::Cluster;
use crate::cluster_set::{ClusterSet, Suspension};
use crate::key::Key;
use crate::kinds::policy_types;
use crate::markers::claimant;
use crate::object::{Object, group_of};
use crate::placement::{Affinity, Placement};
use crate::selector::Selector;
use crate::typed::Typed;

/// A PropagationPolicy or a ClusterPropagationPolicy.
pub type Policy = Typed<PolicySpec>;
/// An OverridePolicy or a ClusterOverridePolicy.
pub type OverridePolicy = Typed<OverrideSpec>;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicySpec {
    pub resource_selectors: Vec<ResourceSelector>,
    pub placement: Placement,
    pub priority: i64,
    pub suspension: Suspension,
    pub propagate_deps: bool,
    pub preserve_resources_on_deletion: bool,
    pub conflict_resolution: String,
    pub dependent_overrides: Vec<String>,
    pub scheduler_name: String,
    activation_preference: String,
    preemption: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OverrideSpec {
    pub resource_selectors: Vec<ResourceSelector>,
    override_rules: Vec<OverrideRule>,
    /// In the deprecated form, the spec itself is the only rule.
    #[serde(flatten)]
    own_rule: OverrideRule,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OverrideRule {
    pub target_cluster: Affinity,
    pub overriders: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceSelector {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub label_selector: Option<Selector>,
}

/// How closely a policy's selectors name a template, loosest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Specificity {
    Kind,
    Labels,
    Name,
}

impl Policy {
    pub fn key(&self) -> Key {
        let [kind, _] = policy_types(!self.namespace().is_empty());
        Key::new(kind, self.namespace(), self.name())
    }

    /// An edit of a Lazy policy reaches a binding only with the next edit of its template.
    pub fn is_lazy(&self) -> bool {
        self.spec.activation_preference == "Lazy"
    }

    /// Whether Karmada has yet to copy the placement or the suspension to a binding that this policy has claimed.
    pub fn is_ahead_of(&self, binding: &Binding) -> bool {
        let is_copied = binding.spec.placement.as_ref() == Some(&self.spec.placement)
            && binding.spec.suspension.clusters() == self.spec.suspension.clusters();
        !is_copied && !self.is_lazy() && claimant(binding) == Some(self.key())
    }

    /// Whether it takes a template from the policy that has claimed it, if Karmada's gate for that is on.
    pub fn preempts(&self, other: &Self) -> bool {
        let rank = |policy: &Self| (!policy.namespace().is_empty(), policy.spec.priority);
        self.may_preempt() && rank(self) > rank(other)
    }

    pub fn may_preempt(&self) -> bool {
        self.spec.preemption == "Always"
    }

    /// The closest of its selectors that match the template, if any does.
    pub fn specificity(&self, template: &Value) -> Option<Specificity> {
        specificity(self.namespace(), &self.spec.resource_selectors, template)
    }

    pub fn selects(&self, template: &Value) -> bool {
        self.specificity(template).is_some()
    }

    /// Whether it would select this template, given the right labels.
    pub fn may_select(&self, key: &Key) -> bool {
        let mut selectors = self.spec.resource_selectors.iter();
        selectors.any(|selector| selector.may_select(key))
            && allows(self.namespace(), &key.namespace)
    }

    /// Whether it could place anything in one of these clusters. Labels and fields can change, so
    /// only names rule one out.
    pub fn may_place_in(&self, clusters: &ClusterSet) -> bool {
        let ClusterSet::Only(names) = clusters else {
            return true;
        };
        let mut tiers = self
            .spec
            .placement
            .groups()
            .iter()
            .flat_map(Affinity::tiers);
        tiers.any(|tier| {
            names
                .iter()
                .any(|name| tier.mismatch_by_name(name).is_none())
        })
    }
}

impl OverridePolicy {
    pub fn key(&self) -> Key {
        let [_, kind] = policy_types(!self.namespace().is_empty());
        Key::new(kind, self.namespace(), self.name())
    }

    /// With no selectors, it selects everything in its scope.
    fn specificity(&self, template: &Value) -> Option<Specificity> {
        match self.spec.resource_selectors.as_slice() {
            [] => allows(self.namespace(), template.namespace()).then_some(Specificity::Kind),
            selectors => specificity(self.namespace(), selectors, template),
        }
    }

    pub fn selects(&self, template: &Value) -> bool {
        self.specificity(template).is_some()
    }

    /// Whether it would select this template, given the right labels.
    pub fn may_select(&self, key: &Key) -> bool {
        let selectors = &self.spec.resource_selectors;
        (selectors.is_empty() || selectors.iter().any(|selector| selector.may_select(key)))
            && allows(self.namespace(), &key.namespace)
    }

    pub fn rules(&self) -> &[OverrideRule] {
        match self.spec.override_rules.as_slice() {
            [] => std::slice::from_ref(&self.spec.own_rule),
            rules => rules,
        }
    }

    /// The `overriders` of each rule that addresses the cluster, in order.
    pub fn overriders_for(&self, cluster: &Cluster) -> impl Iterator<Item = &Value> {
        let addressing = self
            .rules()
            .iter()
            .filter(|rule| rule.target_cluster.matches(cluster));
        addressing.map(|rule| &rule.overriders)
    }
}

impl ResourceSelector {
    pub fn may_select(&self, key: &Key) -> bool {
        allows(&self.name, &key.name)
            && (group_of(&self.api_version), self.kind.as_str()) == key.group_kind()
            && allows(&self.namespace, &key.namespace)
    }
}

fn allows(wanted: &str, actual: &str) -> bool {
    wanted.is_empty() || wanted == actual
}

/// `scope` is the policy's namespace, which is empty for a cluster-wide one.
fn specificity(
    scope: &str,
    selectors: &[ResourceSelector],
    template: &Value,
) -> Option<Specificity> {
    let matches = selectors.iter().filter_map(|selector| {
        let is_in_range = allows(&selector.name, template.name())
            && selector.kind == template.kind()
            && template["apiVersion"] == selector.api_version
            && allows(&selector.namespace, template.namespace())
            && allows(scope, template.namespace());
        match &selector.label_selector {
            _ if !is_in_range => None,
            _ if !selector.name.is_empty() => Some(Specificity::Name),
            Some(labels) => labels.matches(template).then_some(Specificity::Labels),
            None => Some(Specificity::Kind),
        }
    });
    matches.max()
}

/// The policies that select a template, best first: by scope, priority, specificity and name.
pub fn claim_order<'a>(
    policies: impl IntoIterator<Item = &'a Policy>,
    template: &Value,
) -> Vec<&'a Policy> {
    let mut selecting: Vec<_> = policies
        .into_iter()
        .filter(|policy| policy.selects(template))
        .collect();
    selecting.sort_by_cached_key(|&policy| {
        let merit = (policy.spec.priority, policy.specificity(template));
        (policy.namespace().is_empty(), Reverse(merit), policy.name())
    });
    selecting
}

/// The override policies that select a template, in the order in which Karmada applies them.
pub fn override_order<'a>(
    policies: impl IntoIterator<Item = &'a OverridePolicy>,
    template: &Value,
) -> Vec<&'a OverridePolicy> {
    let mut selecting: Vec<_> = policies
        .into_iter()
        .filter(|policy| policy.selects(template))
        .collect();
    selecting.sort_by_cached_key(|&policy| {
        (
            !policy.namespace().is_empty(),
            policy.specificity(template),
            policy.name(),
        )
    });
    selecting
}

#[cfg(test)]
mod tests;
