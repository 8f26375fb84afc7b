//! Whether the objects' policies allow a release, and which of them must be narrowed or held for it.

use std::collections::{BTreeMap, BTreeSet};

use model::CONTROL_PLANE;
use model::finding::Code;
use model::key::Key;
use model::object::Object;
use model::policy::{CLUSTER_NAMES, Policy, ResourceSelector, is_plain_list};
use model::snapshot::{Chain, Snapshot};
use model::work::Work;

use super::needs::Released;
use super::plan::Release;
use super::rejected::Hold;

impl Release {
    pub fn check_policies(
        &mut self,
        released: &BTreeMap<Key, BTreeSet<String>>,
        snapshot: &Snapshot,
    ) {
        let mut narrowed = BTreeMap::new();
        for Released { key, is_whole, .. } in self
            .items
            .iter()
            .filter(|item| !snapshot.chains[&item.key].is_follower())
        {
            let chain = &snapshot.chains[key];
            let clusters = &released[key];
            let policy = snapshot.policy_of(chain);
            let is_preserved = clusters
                .iter()
                .all(|cluster| chain.works.get(cluster).is_some_and(Work::preserves));
            if !is_preserved && policy.is_none_or(|(_, policy)| policy.is_lazy()) {
                let message = format!(
                    "{key} would be deleted: its Works do not preserve it, \
                     and its policy is gone or Lazy, so that cannot be set"
                );
                self.findings
                    .push(Code::CannotPreserve.about(key, CONTROL_PLANE, message));
            }
            let mut scheduled = chain
                .binding
                .iter()
                .flat_map(|binding| &binding.spec.clusters);
            if *is_whole || !scheduled.any(|target| clusters.contains(&target.name)) {
                continue;
            }
            // Only a policy can leave a cluster, and all its objects leave with it.
            let leaves_too = |other: &Key, chain: &Chain| {
                chain.clusters().intersection(clusters).all(|cluster| {
                    released
                        .get(other)
                        .is_some_and(|left| left.contains(cluster))
                })
            };
            let stayer = snapshot.chains.iter().find(|(other, neighbour)| {
                neighbour.policy() == chain.policy() && !leaves_too(other, neighbour)
            });
            let why = match (policy, stayer) {
                (_, Some((other, _))) => format!("{other} shares its policy and is to stay"),
                (Some((name, policy)), None) if can_narrow(policy, released, clusters) => {
                    narrowed
                        .entry(name.clone())
                        .or_insert_with(BTreeSet::new)
                        .extend(clusters.iter().cloned());
                    continue;
                }
                _ => {
                    "its policy is more than a plain list of clusters for objects of its own scope"
                        .to_owned()
                }
            };
            self.findings.push(Code::SharedPolicy.about(
                key,
                CONTROL_PLANE,
                format!("{key} cannot leave only some of its clusters: {why}"),
            ));
        }
        self.narrowed = narrowed
            .into_iter()
            .map(|(policy, clusters)| (policy, Vec::from_iter(clusters)))
            .collect();
    }

    /// A hold would pause whatever else the policy places, so the policy must be one that goes.
    pub fn plan_holds(&mut self, snapshot: &Snapshot) {
        for Released {
            key, rejected_in, ..
        } in &self.items
        {
            let Some(cluster) = rejected_in.first() else {
                continue;
            };
            let policy = snapshot
                .policy_of(&snapshot.chains[key])
                .filter(|(name, policy)| self.deleted.contains(name) && is_plain_list(policy));
            match policy {
                Some((name, _)) if self.holds.iter().any(|hold| hold.policy == *name) => {}
                Some((name, policy)) => self.holds.push(Hold::of(name, policy)),
                None => self.findings.push(Code::SharedPolicy.about(key, cluster, format!(
                    "Karmada has never written {key} in {cluster}, which can then be released only \
                     with all that its policy places, and if that is a plain list of clusters"
                ))),
            }
        }
    }
}

/// An empty list would mean every cluster, and a cluster-wide policy may place objects in other namespaces.
fn can_narrow(
    policy: &Policy,
    released: &BTreeMap<Key, BTreeSet<String>>,
    clusters: &BTreeSet<String>,
) -> bool {
    let keeps_one = policy
        .items(CLUSTER_NAMES)
        .iter()
        .any(|name| !clusters.contains(name.text("")));
    let leaves = |selector: &ResourceSelector| {
        !selector.name.is_empty()
            && released
                .keys()
                .any(|key| !key.kind.namespaced && selector.may_select(key))
    };
    is_plain_list(policy)
        && keeps_one
        && (!policy.namespace().is_empty() || policy.spec.resource_selectors.iter().all(leaves))
}
