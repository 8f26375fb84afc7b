//! The rights of a viewer, an operator and an admin, and of the gateway itself, from the list that the chart uses too.

mod manifests;
#[cfg(test)]
mod page;

use karmada_gateway_proto::v1::Role;
use model::labels::check_namespace;
use serde::{Deserialize, Serialize};

pub use self::manifests::{Grant, RBAC, subject};
use crate::base::error::{Error, Result};
use crate::fleet::Right;

const RULES: &str = include_str!("../../deploy/chart/roles.yaml");
const PROXY: &str = "clusters/proxy";

/// Where rights are granted.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Place {
    /// The control plane
    Karmada,
    /// Each member
    Member,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Scope {
    Namespace,
    Fleet,
}

#[derive(Deserialize)]
struct Entry {
    roles: Vec<String>,
    #[serde(rename = "in")]
    places: Vec<Place>,
    only: Option<Scope>,
    #[serde(default)]
    custom: bool,
    #[serde(flatten)]
    rule: PolicyRule,
}

fn entries() -> Result<Vec<Entry>> {
    serde_saphyr::from_str(RULES).map_err(Error::internal)
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct PolicyRule {
    api_groups: Vec<String>,
    resources: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    resource_names: Vec<String>,
    verbs: Vec<String>,
}

impl PolicyRule {
    fn is_for_the_proxy(&self) -> bool {
        self.resources == [PROXY]
    }
}

/// A role within a namespace, or with none across the fleet.
pub struct ScopedRole {
    name: &'static str,
    namespace: String,
    /// Further types, each as its API group and its plural.
    custom: Vec<(String, String)>,
}

impl ScopedRole {
    pub const GATEWAY: Self = Self {
        name: "gateway",
        namespace: String::new(),
        custom: Vec::new(),
    };

    /// `resources` are further types, such as `widgets.example.com`.
    pub fn new(role: Role, namespace: &str, resources: &[String]) -> Result<Self> {
        check_namespace(namespace)?;
        if model::names::is_reserved_namespace(namespace) {
            return Err(Error::invalid(format!(
                "{namespace} is Karmada's own, and holds the members' tokens or every team's Secrets"
            )));
        }
        let name = match role {
            Role::Viewer => "viewer",
            Role::Operator => "operator",
            Role::Admin if namespace.is_empty() => "admin",
            Role::Admin => {
                return Err(Error::invalid(
                    "an admin runs the whole fleet, and so has no namespace; within one, use the role operator",
                ));
            }
            Role::Unspecified => {
                return Err(Error::invalid(
                    "namespace and resources go with a role: viewer, operator or admin",
                ));
            }
        };
        let custom = resources.iter().map(|resource| {
            let is_plain = resource.split('.').all(model::labels::is_dns_label);
            let (plural, group) = resource.split_once('.').filter(|_| is_plain).ok_or_else(|| {
                Error::invalid(format!("{resource:?} is not a type's plural with its API group, such as widgets.example.com"))
            })?;
            Ok((group.to_owned(), plural.to_owned()))
        });
        Ok(Self {
            name,
            namespace: namespace.to_owned(),
            custom: custom.collect::<Result<_>>()?,
        })
    }

    fn rules(&self, place: Place) -> Result<Vec<PolicyRule>> {
        let scope = if self.namespace.is_empty() {
            Scope::Fleet
        } else {
            Scope::Namespace
        };
        let applies = |entry: &Entry| {
            entry.roles.iter().any(|role| role == self.name)
                && entry.places.contains(&place)
                && entry.only.is_none_or(|only| only == scope)
        };
        let mut rules = Vec::new();
        for Entry { rule, custom, .. } in entries()?.into_iter().filter(applies) {
            rules.push(rule.clone());
            rules.extend(
                self.custom
                    .iter()
                    .filter(|_| custom)
                    .map(|(group, plural)| PolicyRule {
                        api_groups: vec![group.clone()],
                        resources: vec![plural.clone()],
                        ..rule.clone()
                    }),
            );
        }
        Ok(rules)
    }

    /// Each verb on each type, but for those on the cluster proxy.
    pub fn rights(&self, place: Place) -> Result<Vec<Right>> {
        let mut rights = Vec::new();
        for rule in self
            .rules(place)?
            .iter()
            .filter(|rule| !rule.is_for_the_proxy())
        {
            for (group, resource) in rule
                .api_groups
                .iter()
                .flat_map(|group| rule.resources.iter().map(move |resource| (group, resource)))
            {
                rights.extend(
                    rule.verbs
                        .iter()
                        .map(|verb| Right::of_rule(verb, group, resource, &self.namespace)),
                );
            }
        }
        rights.sort();
        rights.dedup();
        Ok(rights)
    }

    /// What it takes on the control plane to reach one member.
    pub fn rights_to_reach(&self, member: &str) -> Result<Vec<Right>> {
        let rules = self
            .rules(Place::Karmada)?
            .into_iter()
            .filter(PolicyRule::is_for_the_proxy);
        Ok(rules
            .flat_map(|rule| rule.verbs)
            .map(|verb| Right::to_proxy(&verb, member))
            .collect())
    }
}

impl std::fmt::Display for ScopedRole {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.namespace.as_str() {
            "" => write!(out, "the role {}", self.name),
            namespace => write!(out, "the role {} in the namespace {namespace}", self.name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rights(role: Role, namespace: &str, place: Place) -> Vec<String> {
        let role = ScopedRole::new(role, namespace, &["widgets.example.com".to_owned()]).unwrap();
        role.rights(place)
            .unwrap()
            .iter()
            .map(Right::to_string)
            .collect()
    }

    #[test]
    fn no_role_of_the_whole_fleet_has_a_right_on_works_and_a_viewer_has_none_on_secret_values() {
        for role in [Role::Viewer, Role::Operator, Role::Admin] {
            let rights = rights(role, "", Place::Karmada);
            assert!(
                rights.contains(&"list widgets.example.com".to_owned()),
                "{role:?}"
            );
            let reaches_works = |right: &&String| {
                right.contains(" works.")
                    || right.ends_with(" *.*")
                    || right.ends_with(" *.work.karmada.io")
            };
            assert_eq!(rights.iter().find(reaches_works), None, "{role:?}");
        }
        for (namespace, place) in [
            ("", Place::Karmada),
            ("shop", Place::Karmada),
            ("", Place::Member),
            ("shop", Place::Member),
        ] {
            let is_more = |right: &String| {
                ["secrets", "overridepolicies", "*", "exec", "attach"]
                    .iter()
                    .any(|it| right.contains(it))
                    || !["get ", "list ", "watch "]
                        .iter()
                        .any(|verb| right.starts_with(verb))
            };
            assert_eq!(
                rights(Role::Viewer, namespace, place)
                    .into_iter()
                    .find(is_more),
                None
            );
        }
    }

    #[test]
    fn what_makes_no_role_is_refused_with_its_cause() {
        for (role, namespace, resource, mentions) in [
            (Role::Admin, "shop", "a.b", "use the role operator"),
            (Role::Viewer, "Shop", "a.b", "Shop"),
            (Role::Operator, "karmada-es-member1", "a.b", "Karmada's own"),
            (Role::Viewer, "shop", "widgets", "API group"),
            (Role::Viewer, "shop", "*.*", "API group"),
        ] {
            let refusal = ScopedRole::new(role, namespace, &[resource.to_owned()])
                .err()
                .unwrap();
            assert!(refusal.detail.contains(mentions), "{refusal}");
        }
    }
}
