//! Whom the cluster proxy may impersonate on a member.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::{Value, json};

use crate::object::Object;

/// The impersonator's rules: every subject of a ClusterRoleBinding that covers this cluster's
/// proxy, with whatever verbs.
pub fn rules(cluster: &str, roles: &[Arc<Value>], bindings: &[Arc<Value>]) -> Vec<Value> {
    let covers = |rule: &Value| {
        let lists = |field: &str, item| rule[field].has_item(item) || rule[field].has_item("*");
        let names = &rule["resourceNames"];
        lists("apiGroups", "cluster.karmada.io")
            && lists("resources", "clusters/proxy")
            && (names.items().is_empty() || names.has_item(cluster))
    };
    let covering = roles
        .iter()
        .filter(|role| role["rules"].items().iter().any(covers));
    let covering: BTreeSet<_> = covering.map(|role| role.name()).collect();
    let bindings = bindings
        .iter()
        .filter(|binding| covering.contains(binding["roleRef"]["name"].text()));
    let subjects: Vec<_> = bindings
        .flat_map(|binding| binding["subjects"].items())
        .collect();
    let rule = |(kind, resource)| {
        let names: BTreeSet<_> = subjects
            .iter()
            .filter(|s| s.kind() == kind)
            .map(|s| s["name"].text())
            .collect();
        // A rule without names would cover everyone.
        (!names.is_empty()).then(|| {
            json!({
                "apiGroups": [""], "resources": [resource], "verbs": ["impersonate"],
                "resourceNames": names,
            })
        })
    };
    [
        ("User", "users"),
        ("ServiceAccount", "serviceaccounts"),
        ("Group", "groups"),
    ]
    .into_iter()
    .filter_map(rule)
    .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_subjects_bound_to_this_clusters_proxy_are_listed() {
        let rule = json!({
            "apiGroups": ["*"], "resources": ["clusters/proxy"], "resourceNames": ["member1"],
        });
        let roles = [Arc::new(
            json!({"metadata": {"name": "proxy"}, "rules": [rule]}),
        )];
        let binding = |role, kind, name| {
            Arc::new(json!({"roleRef": {"name": role}, "subjects": [{"kind": kind, "name": name}]}))
        };
        let bindings = [
            binding("proxy", "Group", "dev"),
            binding("view", "User", "reader"),
        ];
        let expected = json!({
            "apiGroups": [""], "resources": ["groups"], "verbs": ["impersonate"],
            "resourceNames": ["dev"],
        });
        assert_eq!(rules("member1", &roles, &bindings), [expected]);
        assert!(rules("member2", &roles, &bindings).is_empty());
    }
}
