//! Gives a target the overrides of the source, unless it has some of its own.
//!
//! The gateway's own policy names the target beside the source. Rules that people wrote are copied into a new policy,
//! so theirs stay as they are.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Clusters;
use crate::derive::step;
use crate::key::Key;
use crate::kinds::policy_types;
use crate::object::Object;
use crate::own_values::rules::is_own;
use crate::policy::OverridePolicy;
use crate::snapshot::Snapshot;
use crate::{names, workload};

const RULES: &str = "/spec/overrideRules";

/// One policy that gives `target` the values which `source` has of an object. The values may be a Secret's, and so are
/// not stored with the job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inheritance {
    pub object: Key,
    pub source: String,
    pub target: String,
    pub policy: Key,
}

/// The policies to write; none once they are written.
pub fn inherited(
    snapshot: &Snapshot,
    key: &Key,
    source: &str,
    target: &str,
) -> Vec<OverridePolicy> {
    let (Some(template), Some(from), Some(to)) = (
        snapshot.template(key),
        snapshot.clusters.get(source),
        snapshot.clusters.get(target),
    ) else {
        return Vec::new();
    };
    let (own, others): (Vec<_>, Vec<_>) = snapshot
        .overrides_of(template)
        .into_iter()
        .partition(|policy| is_own(policy, key));
    let mut written: Vec<_> = own
        .into_iter()
        .filter_map(|policy| named_beside(policy, source, target))
        .collect();

    let rules = || others.iter().flat_map(|policy| policy.rules());
    let only_for = |one, other| {
        rules().filter(move |rule| {
            rule.target_cluster.matches(one) && !rule.target_cluster.matches(other)
        })
    };
    let copied: Vec<_> = only_for(from, to).map(|rule| json!({"targetCluster": {"clusterNames": [target]}, "overriders": rule.overriders})).collect();
    if !copied.is_empty() && only_for(to, from).next().is_none() {
        let mut copy = last_name(snapshot, key, template, &format!("in-{target}")).stub();
        copy["spec"] = json!({"resourceSelectors": [key.selector()], "overrideRules": copied});
        written.push(copy);
    }
    written
        .into_iter()
        .filter_map(|policy| OverridePolicy::parse(policy).ok())
        .collect()
}

fn named_beside(policy: &Value, source: &str, target: &str) -> Option<Value> {
    let mut edited = policy.clone();
    for rule in edited.pointer_mut(RULES)?.as_array_mut()? {
        for list in ["/targetCluster/clusterNames", "/targetCluster/exclude"] {
            match rule.pointer_mut(list).and_then(Value::as_array_mut) {
                Some(names) if names.contains(&target.into()) => return None,
                Some(names) if names.contains(&source.into()) => {
                    names.push(target.into());
                    names.sort_by(|a, b| a.text("").cmp(b.text("")));
                }
                _ => {}
            }
        }
    }
    (edited != *policy).then_some(edited)
}

/// A free name for an override policy that runs after all others of this template. Those run in the order of their names.
pub fn last_name(snapshot: &Snapshot, key: &Key, template: &Value, suffix: &str) -> Key {
    let [_, kind] = policy_types(key.kind.namespaced);
    let stem = names::free_policy_name(&key.kind.kind, &key.name, |_| true);
    let names_it = |policy: &&OverridePolicy| {
        policy
            .spec
            .resource_selectors
            .iter()
            .any(|selector| selector.name == key.name)
    };
    let last = snapshot
        .overrides_of(template)
        .into_iter()
        .filter(names_it)
        .map(|policy| policy.name())
        .max();
    let stem = last
        .filter(|last| *last > stem.as_str() && !last.starts_with(&stem))
        .map_or(stem.clone(), |last| format!("{last}-{stem}"));
    let candidates = (1..).map(|number: u64| match number {
        1 => format!("{stem}-{suffix}"),
        _ => format!("{stem}-{suffix}-{number}"),
    });
    let mut keys = candidates.map(|name| Key::new(kind, &key.namespace, &name));
    keys.find(|name| !snapshot.overrides.contains_key(name))
        .unwrap_or_else(|| Key::new(kind, &key.namespace, &stem))
}

/// The policy that starts an autoscaled workload at `count`. Once it runs, Karmada retains whatever the member has.
pub fn starter(name: &Key, key: &Key, clusters: &Clusters, count: i32) -> Value {
    let overriders =
        json!({"plaintext": [step("add", workload::count_path(&key.stub()), &count.into())]});
    let mut policy = name.stub();
    policy["spec"] = json!({"resourceSelectors": [key.selector()],
        "overrideRules": [{"targetCluster": {"clusterNames": clusters}, "overriders": overriders}]});
    policy
}
