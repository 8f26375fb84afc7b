//! What a migration and its undo do on the control plane, so that a dry run fails where the job would.

use std::collections::BTreeSet;

use model::key::Key;
use model::kinds::{DEFINITIONS, NAMESPACES, policy_types};

use model::resource_type::ResourceType;

use super::bundle::Bundle;
use super::outline::{Group, Outline};
use crate::base::error::Result;
use crate::engine::Reader;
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
pub fn to_stage(keys: &BTreeSet<Key>) -> Vec<Right> {
    let mut rights = Rights::default();
    for Key {
        kind, namespace, ..
    } in keys
    {
        let [policies, _] = policy_types(kind.namespaced);
        rights.add(&["get", "create", "delete"], kind, namespace);
        rights.add(&["get", "create", "patch", "delete"], policies, namespace);
    }
    rights.0.into_iter().collect()
}

/// Fails unless the caller has what this plan needs besides, and the gateway what its undo may need.
pub async fn require<'a>(
    reader: &Reader,
    outline: &Outline,
    bundles: impl Iterator<Item = (&'a Group, &'a Bundle)>,
    creates_namespace: bool,
) -> Result<()> {
    reader
        .plane
        .require(&to_write(outline, bundles, creates_namespace))
        .await?;

    let clusters: Vec<_> = outline
        .groups
        .iter()
        .flat_map(|group| &group.clusters)
        .map(String::as_str)
        .collect();
    reader.karmada.require_freeing_works(clusters).await
}

fn to_write<'a>(
    outline: &Outline,
    bundles: impl Iterator<Item = (&'a Group, &'a Bundle)>,
    creates_namespace: bool,
) -> Vec<Right> {
    let mut rights = Rights::default();
    if creates_namespace {
        rights.add(&["create"], &NAMESPACES, "");
    }
    if !outline.definitions.is_empty() {
        rights.add(&["get", "create"], &DEFINITIONS, "");
    }
    for (group, bundle) in bundles {
        if !bundle.overrides.is_empty() {
            let [_, overrides] = policy_types(group.policy.kind.namespaced);
            rights.add(
                &["get", "create", "delete"],
                overrides,
                &group.policy.namespace,
            );
        }
    }
    rights.0.into_iter().collect()
}
