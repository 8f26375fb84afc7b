//! What a migration and its undo do on the control plane, so that a dry run fails where the job would.

use std::collections::BTreeSet;

use model::key::{Key, policy_types};
use model::kinds::{NAMESPACES, WORKS};
use model::resource_type::ResourceType;
use model::{binding, names};

use super::outline::Outline;
use super::source::Source;
use super::staging::Staging;
use super::surroundings::Surroundings;
use crate::fleet::Right;

#[derive(Default)]
struct Rights(BTreeSet<Right>);

impl Rights {
    fn add(&mut self, verbs: &[&'static str], kind: &ResourceType, namespace: &str) {
        self.0
            .extend(verbs.iter().map(|verb| Right::new(verb, kind, namespace)));
    }
}

/// What every migration of these objects needs.
pub fn to_stage(keys: &BTreeSet<Key>, sources: &[Source]) -> Vec<Right> {
    let mut rights = Rights::default();
    for Key {
        kind, namespace, ..
    } in keys
    {
        let [policies, overrides] = policy_types(kind.namespaced);
        rights.add(&["get", "create", "delete"], kind, namespace);
        rights.add(
            &["get", "list", "create", "patch", "delete"],
            policies,
            namespace,
        );
        rights.add(&["list"], overrides, namespace);
        rights.add(&["get"], binding::type_for(namespace), namespace);
    }
    for source in sources
        .iter()
        .filter(|source| source.candidates().next().is_some())
    {
        rights.add(&["get"], &WORKS, &names::execution_namespace(source.name()));
    }
    rights.0.into_iter().collect()
}

/// What this plan needs besides.
pub fn to_write(outline: &Outline, stagings: &[Staging], around: &Surroundings) -> Vec<Right> {
    let mut rights = Rights::default();
    if outline.is_namespaced() && around.namespace.is_none() {
        rights.add(&["create"], &NAMESPACES, "");
    }
    for (group, staging) in outline.groups.iter().zip(stagings) {
        if !staging.overrides.is_empty() {
            let [_, overrides] = policy_types(group.policy.kind.namespaced);
            rights.add(
                &["get", "create", "delete"],
                overrides,
                &group.policy.namespace,
            );
        }
        for cluster in group.clusters.iter().filter(|_| group.is_extension) {
            rights.add(&["patch"], &WORKS, &names::execution_namespace(cluster));
        }
    }
    rights.0.into_iter().collect()
}
