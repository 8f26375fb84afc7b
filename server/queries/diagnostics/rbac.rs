//! Missing rights, as manifests.

use std::collections::{BTreeMap, BTreeSet};

use karmada_gateway_proto::v1::RbacFix;
use model::CONTROL_PLANE;
use model::kinds::CLUSTERS;

use serde_json::{Value, json};

use crate::auth::Caller;
use crate::base::digest::digest;
use crate::base::error::Result;
use crate::fleet::Right;
use crate::queries::roles::{self, RBAC};

/// A kind of subject, and its name.
type Subject = (&'static str, String);
/// An API group, a resource and a verb.
type Rule = (String, String, String);

/// By cluster, and then by who needs them.
#[derive(Default)]
pub struct Missing(BTreeMap<String, BTreeMap<Subject, BTreeSet<Rule>>>);

impl Missing {
    pub fn grant(&mut self, cluster: &str, caller: &Caller, right: &Right) {
        let (group, resource, verb) = right.rule();
        self.add(
            cluster,
            ("User", caller.user.clone()),
            [(group.into(), resource.into(), verb.into())],
        );
    }

    /// Karmada lets its proxy impersonate every subject that has any verb on it. `list` is one that
    /// no request uses, so the groups can be named without giving their other members anything.
    pub fn grant_proxy(&mut self, caller: &Caller) {
        let rule = |verb: &str| {
            [(
                CLUSTERS.group().to_owned(),
                "clusters/proxy".to_owned(),
                verb.to_owned(),
            )]
        };
        self.add(CONTROL_PLANE, ("User", caller.user.clone()), rule("get"));
        for group in caller
            .groups
            .iter()
            .filter(|group| *group != "system:authenticated")
        {
            self.add(CONTROL_PLANE, ("Group", group.clone()), rule("list"));
        }
    }

    pub fn absorb(&mut self, other: Self) {
        for (cluster, by_subject) in other.0 {
            for (subject, rules) in by_subject {
                self.add(&cluster, subject, rules);
            }
        }
    }

    fn add(&mut self, cluster: &str, subject: Subject, rules: impl IntoIterator<Item = Rule>) {
        self.0
            .entry(cluster.to_owned())
            .or_default()
            .entry(subject)
            .or_default()
            .extend(rules);
    }

    pub fn into_fixes(self) -> Result<Vec<RbacFix>> {
        let mut fixes = Vec::new();
        for (cluster, by_subject) in self.0 {
            let manifests = by_subject
                .iter()
                .map(|(subject, rules)| manifests(subject, rules));
            let yaml = model::yaml::stream(&[], &manifests.collect::<Result<Vec<_>>>()?.concat())?;
            fixes.push(RbacFix { cluster, yaml });
        }
        Ok(fixes)
    }
}

fn manifests(subject: &Subject, rules: &BTreeSet<Rule>) -> Result<[Value; 2]> {
    // By its content, so that a later fix never replaces an earlier one.
    let name = format!("karmada-gateway-{:.10}", digest(&(subject, rules))?);
    let rules = Vec::from_iter(rules);
    let rules = rules
        .chunk_by(|a, b| (&a.0, &a.1) == (&b.0, &b.1))
        .map(|alike| {
            let verbs: Vec<_> = alike.iter().map(|rule| &rule.2).collect();
            json!({"apiGroups": [alike[0].0], "resources": [alike[0].1], "verbs": verbs})
        });
    let subject = roles::subject(subject.0, &subject.1);
    let api_version = format!("{RBAC}/v1");
    let metadata = json!({"name": name});
    Ok([
        json!({"apiVersion": api_version, "kind": "ClusterRole", "metadata": metadata, "rules": Vec::from_iter(rules)}),
        json!({
            "apiVersion": api_version, "kind": "ClusterRoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name}, "subjects": [subject],
        }),
    ])
}
