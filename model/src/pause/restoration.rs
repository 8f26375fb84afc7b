//! The writes that put templates and their overrides back as they were paused.
//!
//! Karmada renders whatever it finds, and a template with another version's overrides may set the wrong field. So
//! where one template takes several writes, a *fence* stands meanwhile: an override policy that always fails.

use std::collections::{BTreeMap, BTreeSet};

use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::Finding;
use serde::Deserialize;
use serde_json::{Value, json};

use super::version::{KeptOverride, Version, content, stamp};
use crate::finding::Code;
use crate::key::Key;
use crate::kinds::policy_types;
use crate::object::Object;
use crate::own_values::rules;
use crate::patches::merge_patch;
use crate::policy::OverridePolicy;
use crate::snapshot::Snapshot;
use crate::{CONTROL_PLANE, export, workload};

const FENCE_PREFIX: &str = "rollback-in-progress-";
/// No template has this annotation, so removing it fails.
const NEVER_SET: &str = "gateway.karmada.io/rollback-in-progress";

#[derive(Default)]
pub struct Restoration {
    /// Overrides first, and then dependencies before their workloads.
    pub writes: Vec<Restore>,
    /// What it cannot put back.
    pub findings: Vec<Finding>,
}

pub struct Restore {
    pub key: Key,
    pub how: How,
    /// The templates whose copies it bears on.
    pub templates: BTreeSet<Key>,
}

/// `seen` is the object as it is now.
pub enum How {
    Create(Value),
    Patch { seen: Value, patch: Value },
    Delete { seen: Value },
}

impl Restoration {
    /// The templates must have been read. Those that are `rescaled` keep their present replicas.
    pub fn of(snapshot: &Snapshot, versions: &[Version], rescaled: &BTreeSet<Key>) -> Self {
        let mut restoration = Self::default();
        let mut policies = BTreeMap::<_, Vec<_>>::new();
        for version in versions {
            let present = snapshot
                .overrides_of(&version.template)
                .into_iter()
                .map(OverridePolicy::key);
            let former = version.overrides.iter().map(|kept| kept.key.clone());
            for key in present
                .chain(former)
                .filter(|key| !key.name.starts_with(FENCE_PREFIX))
            {
                policies.entry(key).or_default().push(version);
            }
        }
        for (key, selected) in policies {
            match way_back(snapshot, &key, &selected, versions) {
                Ok(how) => restoration.writes.extend(how.map(|how| Restore {
                    templates: selected.iter().map(|version| version.key.clone()).collect(),
                    key,
                    how,
                })),
                Err(why) => {
                    let message = format!(
                        "{key} has changed since the pause, and stays as it is, because {why}"
                    );
                    restoration.findings.push(Code::NotRestored.about(
                        &key,
                        CONTROL_PLANE,
                        message,
                    ));
                }
            }
        }
        let mut versions = Vec::from_iter(versions);
        versions.sort_by_key(|version| export::rank(&version.template));
        for Version { key, template, .. } in versions {
            let (present, mut wanted) = (snapshot.template(key), template.clone());
            let count = present
                .and_then(workload::count)
                .filter(|_| rescaled.contains(key));
            if let Some(count) = count.and_then(|count| count.try_into().ok()) {
                workload::set_replicas(&mut wanted, count);
            }
            restoration
                .writes
                .extend(How::between(present, wanted).map(|how| Restore {
                    key: key.clone(),
                    how,
                    templates: [key.clone()].into(),
                }));
        }
        restoration
    }

    /// The templates whose copies change.
    pub fn affected(&self) -> BTreeSet<&Key> {
        self.writes
            .iter()
            .flat_map(|write| &write.templates)
            .collect()
    }

    /// The fences that must stand during the writes, one for each namespace that needs one.
    pub fn fences(&self, pause_id: &str) -> BTreeMap<Key, Value> {
        let mut counts = BTreeMap::<_, usize>::new();
        for template in self.writes.iter().flat_map(|write| &write.templates) {
            *counts.entry(template).or_default() += 1;
        }
        let mut selectors = BTreeMap::<_, Vec<_>>::new();
        for (template, _) in counts.into_iter().filter(|(_, count)| *count > 1) {
            selectors
                .entry(fence(&template.namespace, pause_id))
                .or_default()
                .push(template.selector());
        }
        let policy = |(key, selectors): (Key, _)| {
            let mut policy = key.stub();
            policy["spec"] =
                json!({"resourceSelectors": selectors, "overrideRules": [rules::fence(NEVER_SET)]});
            (key, policy)
        };
        selectors.into_iter().map(policy).collect()
    }
}

impl Restore {
    pub fn is_of_template(&self) -> bool {
        self.templates.contains(&self.key)
    }
}

impl How {
    fn between(present: Option<&Value>, wanted: Value) -> Option<Self> {
        let Some(seen) = present else {
            return Some(Self::Create(wanted));
        };
        let patch = merge_patch(&content(seen), &wanted);
        (patch != json!({})).then(|| Self::Patch {
            seen: seen.clone(),
            patch,
        })
    }
}

pub fn fence(namespace: &str, pause_id: &str) -> Key {
    let [_, kind] = policy_types(!namespace.is_empty());
    Key::new(kind, namespace, &format!("{FENCE_PREFIX}{pause_id}"))
}

/// The write for an override policy that selects, or selected, these versions. An error says why there is none.
fn way_back(
    snapshot: &Snapshot,
    key: &Key,
    selected: &[&Version],
    all: &[Version],
) -> Result<Option<How>, &'static str> {
    let present = snapshot.overrides.get(key);
    let kept = selected
        .iter()
        .flat_map(|version| &version.overrides)
        .find(|kept| kept.key == *key);
    let how = match (kept, present) {
        (Some(kept), Some(present)) if kept.stamp == stamp(present) => None,
        (
            Some(KeptOverride {
                content: Some(content),
                ..
            }),
            _,
        ) => How::between(present.map(|policy| &**policy), content.clone()),
        (None, Some(present)) if selected.iter().all(|version| is_newer(present, version)) => {
            removal(snapshot, present)
        }
        _ => return Err("it is cluster-wide, or the pause could not keep it"),
    };
    if how.is_none() {
        return Ok(None);
    }
    let former = kept.and_then(|kept| OverridePolicy::parse(kept.content.clone()?).ok());
    if present
        .into_iter()
        .chain(&former)
        .any(|policy| is_shared(snapshot, policy, all))
    {
        return Err("it serves other objects too");
    }
    Ok(how)
}

/// An older policy has only been pointed at the template, and what it was before is not known.
fn is_newer(policy: &Value, version: &Version) -> bool {
    const SECOND: i128 = 1_000_000_000;
    let created = Timestamp::deserialize(&policy["metadata"]["creationTimestamp"]);
    policy["metadata"]["generation"] == 1
        || created
            .is_ok_and(|created| created.unix_nanos() + SECOND > version.taken_at.unix_nanos())
}

/// Karmada stops binding a template whose policy waits for an override that is gone, so such a one is only emptied.
fn removal(snapshot: &Snapshot, present: &OverridePolicy) -> Option<How> {
    let mut awaited = snapshot
        .policies
        .values()
        .flat_map(|policy| &policy.spec.dependent_overrides);
    if !awaited.any(|name| name == present.name()) {
        return Some(How::Delete {
            seen: Value::clone(present),
        });
    }
    let mut emptied = content(present);
    emptied["spec"] = json!({"resourceSelectors": present["spec"]["resourceSelectors"], "overrideRules": [rules::placeholder()]});
    How::between(Some(present), emptied)
}

/// Whether the policy selects something that is not being rolled back. All of its namespace must have been read.
fn is_shared(snapshot: &Snapshot, policy: &OverridePolicy, versions: &[Version]) -> bool {
    if policy.namespace().is_empty() {
        let selectors = &policy.spec.resource_selectors;
        let is_own = !selectors.is_empty()
            && selectors.iter().all(|selector| {
                let names = |version: &Version| {
                    !version.key.kind.namespaced && selector.may_select(&version.key)
                };
                !selector.name.is_empty() && versions.iter().any(names)
            });
        return !is_own;
    }
    let mut others = snapshot.bound().filter(|(key, ..)| {
        policy.may_select(key) && versions.iter().all(|version| version.key != **key)
    });
    others.any(|(key, chain, _)| {
        chain
            .content(key)
            .is_none_or(|content| policy.selects(content))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binding::Binding;
    use crate::kinds::{DEPLOYMENTS, OVERRIDE_POLICIES};
    use crate::snapshot::Seen;

    fn web() -> Key {
        Key::new(&DEPLOYMENTS, "shop", "web")
    }

    fn template(annotations: Value, spec: Value) -> Value {
        let mut template = web().stub();
        template["metadata"]["annotations"] = annotations;
        template["spec"] = spec;
        template
    }

    fn policy(name: &str, selected: &str, generation: u8) -> OverridePolicy {
        let mut policy = OVERRIDE_POLICIES.stub("shop", name);
        policy["metadata"]["generation"] = generation.into();
        policy["spec"] = json!({"resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": selected}],
            "overrideRules": [{"overriders": {"labelsOverrider": [{"operator": "add", "value": {"v": generation.to_string()}}]}}]});
        OverridePolicy::parse(policy).unwrap()
    }

    /// The namespace has the Deployment `api` too.
    fn snapshot(template: &Value, overrides: &[OverridePolicy]) -> Snapshot {
        let mut snapshot = Snapshot::default();
        for (key, template) in [
            (web(), template.clone()),
            (
                Key::new(&DEPLOYMENTS, "shop", "api"),
                DEPLOYMENTS.stub("shop", "api"),
            ),
        ] {
            let chain = snapshot.chains.entry(key).or_default();
            (chain.template, chain.binding) = (Seen::Present(template), Some(Binding::default()));
        }
        snapshot.overrides.extend(
            overrides
                .iter()
                .map(|policy| (policy.key(), policy.clone())),
        );
        snapshot
    }

    fn version(snapshot: &Snapshot, may_read_overrides: bool) -> [Version; 1] {
        [Version::of(
            snapshot,
            &web(),
            snapshot.template(&web()).unwrap(),
            &[],
            may_read_overrides,
        )]
    }

    fn summary(restoration: &Restoration) -> Vec<String> {
        let writes = restoration.writes.iter().map(|write| match write.how {
            How::Create(_) => format!("create {}", write.key.name),
            How::Patch { .. } => format!("patch {}", write.key.name),
            How::Delete { .. } => format!("delete {}", write.key.name),
        });
        let findings = restoration
            .findings
            .iter()
            .map(|found| format!("leave {}", found.object.as_ref().unwrap().name));
        writes.chain(findings).collect()
    }

    #[test]
    fn added_fields_go_and_removed_ones_return_while_karmadas_markers_stay() {
        let paused = version(
            &snapshot(
                &template(json!({}), json!({"replicas": 2, "minReadySeconds": 5})),
                &[],
            ),
            true,
        );
        let marked = json!({"new": "x", "propagationpolicy.karmada.io/name": "web"});
        let now = snapshot(
            &template(marked, json!({"replicas": 9, "paused": true})),
            &[],
        );
        for (rescaled, spec) in [
            (
                BTreeSet::new(),
                json!({"replicas": 2, "minReadySeconds": 5, "paused": null}),
            ),
            (
                [web()].into(),
                json!({"minReadySeconds": 5, "paused": null}),
            ),
        ] {
            let restoration = Restoration::of(&now, &paused, &rescaled);
            let [
                Restore {
                    how: How::Patch { patch, .. },
                    ..
                },
            ] = restoration.writes.as_slice()
            else {
                panic!("{:?}", summary(&restoration));
            };
            assert_eq!(
                *patch,
                json!({"metadata": {"annotations": {"new": null}}, "spec": spec})
            );
            assert!(restoration.fences("1").is_empty());
        }
    }

    #[test]
    fn only_overrides_that_serve_nothing_else_are_put_back_and_behind_a_fence() {
        let same = template(json!({}), json!({}));
        let before = [
            policy("edited", "web", 1),
            policy("gone", "web", 1),
            policy("same", "", 1),
            policy("shared", "", 1),
        ];
        let after = [
            policy("edited", "web", 2),
            policy("new", "web", 1),
            policy("retargeted", "web", 2),
            policy("same", "", 1),
            policy("shared", "", 2),
        ];
        let restoration = |may_read| {
            Restoration::of(
                &snapshot(&same, &after),
                &version(&snapshot(&same, &before), may_read),
                &BTreeSet::new(),
            )
        };
        assert_eq!(
            summary(&restoration(true)),
            [
                "patch edited",
                "create gone",
                "delete new",
                "leave retargeted",
                "leave shared"
            ]
        );
        assert_eq!(
            Vec::from_iter(restoration(true).fences("1").into_keys()),
            [fence("shop", "1")]
        );
        assert_eq!(
            summary(&restoration(false)),
            [
                "delete new",
                "leave edited",
                "leave gone",
                "leave retargeted",
                "leave shared"
            ]
        );
    }
}
