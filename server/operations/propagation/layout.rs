//! The propagation policies, bindings and Works of a namespace, or of the whole fleet.

use model::key::{Key, Objects, key_of};
use model::kinds::{CLUSTER_PROPAGATION_POLICIES, PROPAGATION_POLICIES};
use model::object::Object;
use model::policies::selects;
use serde_json::Value;

use super::ledger::Ledger;
use super::reach::Reach;
use super::split;
use crate::base::error::{Error, Reason, Result, tolerating_refusal};
use crate::engine::holdings::{self, Holding, Holdings};
use crate::engine::lookup;
use crate::fleet::Api;

#[derive(Default)]
pub struct Layout {
    pub policies: Objects,
    pub holdings: Holdings,
    /// Why the cluster-wide policies are missing.
    pub refusal: Option<Error>,
}

/// An object in a cluster.
pub type Instance = (Key, String);

impl Layout {
    /// An empty `namespace` stands for all.
    pub async fn read(plane: &Api, namespace: &str) -> Result<Self> {
        let mut layout = Self::default();
        let (mut policies, bindings) = tokio::try_join!(
            plane.list(&PROPAGATION_POLICIES, namespace, ""),
            lookup::bindings(plane, namespace)
        )?;
        match plane.list(&CLUSTER_PROPAGATION_POLICIES, "", "").await {
            Err(error) if error.reason == Reason::Forbidden && !namespace.is_empty() => {
                layout.refusal = Some(error)
            }
            cluster_wide => policies.extend(cluster_wide?),
        }
        policies.retain(|policy| !policy.is_being_deleted());
        layout.policies = policies
            .into_iter()
            .map(|policy| (key_of(&policy), policy))
            .collect();
        layout.holdings = holdings::of(plane, bindings).await?;

        // The template's claim is the true one. A binding's lags it just after a split or a hand-back,
        // and a Lazy policy does not mark its bindings at all.
        let copies = Vec::from_iter(
            layout
                .policies
                .values()
                .filter(|it| split::origin_of(it).is_some()),
        );
        let unsure = layout.holdings.iter().filter(|(key, it)| {
            (layout.policy_of(it).is_none() && !it.is_follower())
                || copies.iter().any(|copy| split::is_for(copy, key))
        });
        let unsure = unsure.map(|(key, _)| key.clone()).collect();
        for (key, template) in tolerating_refusal(plane.lookup_all(unsure)).await? {
            if let Some(holding) = layout.holdings.get_mut(&key) {
                holding.template = Some(template);
            }
        }
        Ok(layout)
    }

    pub fn policy_of(&self, holding: &Holding) -> Option<(&Key, &Value)> {
        self.policies.get_key_value(&holding.policy()?)
    }

    /// Fails if one of these policies may exist, unseen by the caller.
    pub fn require_sight_of<'a>(&self, mut policies: impl Iterator<Item = &'a Key>) -> Result<()> {
        match &self.refusal {
            Some(refusal) if policies.any(|key| !key.kind.namespaced) => Err(refusal.clone()),
            _ => Ok(()),
        }
    }

    /// What decides an object's suspension: its policy, or with none its binding.
    pub fn carrier_of<'a>(&'a self, holding: &'a Holding) -> &'a Value {
        self.policy_of(holding)
            .map_or(&holding.binding, |(_, policy)| policy)
    }

    /// The policy that a split object goes back to, if that has come to place it differently.
    pub fn diverged_origin(&self, holding: &Holding) -> Option<Key> {
        let (_, copy) = self.policy_of(holding)?;
        let origin = split::origin_of(copy)?;
        let is_alike = self.policies.get(&origin).is_some_and(|it| {
            it["spec"]["placement"] == copy["spec"]["placement"]
                && holding
                    .template
                    .as_ref()
                    .is_none_or(|template| selects(it, template))
        });
        (!is_alike).then_some(origin)
    }

    pub fn ledger_of(&self, holding: &Holding) -> Ledger {
        Ledger::of(self.carrier_of(holding))
    }

    /// The objects that `is_wanted` picks, in those of their clusters that are within `reach`.
    pub fn instances(
        &self,
        reach: &Reach,
        is_wanted: impl Fn(&Key, &Holding) -> bool,
    ) -> Vec<Instance> {
        let wanted = self
            .holdings
            .iter()
            .filter(|(key, holding)| is_wanted(key, holding));
        let each = wanted.flat_map(|(key, holding)| {
            reach
                .among(&holding.clusters())
                .into_iter()
                .map(|cluster| (key.clone(), cluster))
        });
        each.collect()
    }

    pub fn work(&self, (key, cluster): &Instance) -> Option<&Value> {
        self.holdings.get(key)?.works.get(cluster)
    }
}
