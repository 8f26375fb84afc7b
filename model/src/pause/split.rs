//! A policy of its own for an object that is paused while its neighbours are not.
//!
//! The copy places the object as its origin did, so nothing moves. It is deleted with its last pause.

use serde_json::{Value, json};

use super::ledger::Ledger;
use crate::key::Key;
use crate::kinds::policy_types;
use crate::markers::{CREATED_BY_JOB, copy_rescues};
use crate::names;
use crate::object::Object;
use crate::policy::Policy;

/// On a copy: the name of the policy that it was made from, after a `/` if only that is cluster-wide.
const SPLIT_FROM: &str = "gateway.karmada.io/split-from";
const MAX_STEM_BYTES: usize = 200;

/// The copy of `origin` for one template, not yet suspended. It has the template's scope, where a team has its rights.
pub fn copy(origin: &Policy, rivals: &[&Policy], template: &Key, pause_id: &str) -> Value {
    let stem = names::binding(&template.kind.kind, &template.name);
    // The id keeps it apart from an earlier copy that Karmada has yet to finalize.
    let suffix = pause_id.rsplit('-').next().unwrap_or_default();
    let stem = stem
        .get(..MAX_STEM_BYTES)
        .unwrap_or(&stem)
        .trim_end_matches(['-', '.']);
    let [kind, _] = policy_types(template.kind.namespaced);
    let mut copy = kind.stub(&template.namespace, &format!("{stem}-paused-{suffix}"));
    let is_narrower = origin.namespace() != template.namespace;
    let mark = if is_narrower { "/" } else { "" };
    copy.set_metadata(
        "annotations",
        SPLIT_FROM,
        &format!("{mark}{}", origin.name()),
    );
    copy.set_metadata("annotations", CREATED_BY_JOB, pause_id);
    copy_rescues(origin, &mut copy);
    copy["spec"] = origin["spec"].clone();
    copy.discard("/spec/suspension");
    copy.discard("/spec/preemption");
    if is_narrower {
        // Karmada would look for these among the namespace's own overrides.
        copy.discard("/spec/dependentOverrides");
    }
    // It must win again if the template ever loses its markers.
    let highest = rivals
        .iter()
        .map(|rival| rival.spec.priority)
        .fold(origin.spec.priority, i64::max);
    copy["spec"]["priority"] = (highest + 1).min(i32::MAX.into()).into();
    copy["spec"]["resourceSelectors"] = json!([template.reference()]);
    copy
}

pub fn is_for(copy: &Policy, template: &Key) -> bool {
    origin_of(copy).is_some() && copy.may_select(template)
}

pub fn origin_of(copy: &Value) -> Option<Key> {
    let name = Some(copy.annotation(SPLIT_FROM)).filter(|name| !name.is_empty())?;
    let (namespace, name) = name
        .strip_prefix('/')
        .map_or((copy.namespace(), name), |name| ("", name));
    let [kind, _] = policy_types(!namespace.is_empty());
    Some(Key::new(kind, namespace, name))
}

/// Whether a copy holds nothing that its origin does not hold too.
pub fn is_spent(copy: &Ledger, origin: &Ledger) -> bool {
    copy.external.is_empty()
        && copy
            .pauses
            .iter()
            .all(|(id, held_in)| origin.pauses.get(id) == Some(held_in))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kinds::{CLUSTER_ROLES, DEPLOYMENTS};

    #[test]
    fn a_copy_has_its_templates_scope_and_finds_its_origin_in_either() {
        let web = Key::new(&DEPLOYMENTS, "shop", "web");
        let role = Key::new(&CLUSTER_ROLES, "", "reader");
        for (namespace, template, kind, keeps_overrides) in [
            ("shop", &web, "PropagationPolicy", true),
            ("", &web, "PropagationPolicy", false),
            ("", &role, "ClusterPropagationPolicy", true),
        ] {
            let mut origin = policy_types(!namespace.is_empty())[0].stub(namespace, "all");
            origin["spec"] = json!({"dependentOverrides": ["registry"]});
            let origin = Policy::parse(origin).unwrap();
            let copy = copy(&origin, &[], template, "0-1");
            assert_eq!(
                (
                    copy.kind(),
                    copy.namespace(),
                    copy["spec"]["dependentOverrides"].is_array()
                ),
                (kind, &*template.namespace, keeps_overrides)
            );
            assert_eq!(origin_of(&copy), Some(origin.key()));
        }
    }
}
