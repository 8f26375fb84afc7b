//! A role and its subjects, as manifests. The chart's `rbac.yaml` renders the same.

use model::kinds::NAMESPACES;
use model::markers::{CLAIMED_BY, ROLE, SKIP_AUTO_PROPAGATION};
use model::object::Object;
use serde_json::{Value, json};

use super::{Place, PolicyRule, ScopedRole};
use crate::base::error::{Error, Result};
use crate::fleet::IMPERSONATOR;

pub const RBAC: &str = "rbac.authorization.k8s.io";
const CONFINEMENT: &str = include_str!("../../../deploy/chart/confinement.yaml");
const ADMISSION: &str = "admissionregistration.k8s.io/v1";
/// Where `karmadactl` and the gateway put Karmada's accounts in a member.
const KARMADAS_NAMESPACE: &str = "karmada-cluster";

pub struct Grant {
    pub role: ScopedRole,
    pub users: Vec<String>,
    pub groups: Vec<String>,
    /// The members that it reaches; all if there is none.
    pub clusters: Vec<String>,
    /// Tells it from another grant of the same role and namespace.
    pub team: Option<String>,
    pub creates_namespace: bool,
}

/// A user or a group as the subject of a binding.
pub fn subject(kind: &str, name: &str) -> Value {
    match name
        .strip_prefix("system:serviceaccount:")
        .and_then(|account| account.split_once(':'))
    {
        Some((namespace, name)) if kind == "User" => {
            json!({"kind": "ServiceAccount", "namespace": namespace, "name": name})
        }
        _ => json!({"apiGroup": RBAC, "kind": kind, "name": name}),
    }
}

impl Grant {
    /// YAML for `kubectl apply`.
    pub fn yaml(&self, place: Place) -> Result<String> {
        if self.users.is_empty() && self.groups.is_empty() {
            return Err(Error::invalid(
                "name at least one --user or --group, as `GET /v1/whoami` shows them",
            ));
        }
        let ScopedRole { namespace, .. } = &self.role;
        let name = self.name();
        let users = self.users.iter().map(|user| subject("User", user));
        let subjects: Value = users
            .chain(self.groups.iter().map(|group| subject("Group", group)))
            .collect();
        let mut rules = self.role.rules(place)?;
        for rule in rules.iter_mut().filter(|rule| rule.is_for_the_proxy()) {
            rule.resource_names.clone_from(&self.clusters);
        }
        let (wide, narrow): (Vec<_>, Vec<_>) = rules
            .into_iter()
            .partition(|rule| namespace.is_empty() || rule.is_for_the_proxy());
        let mut remarks = vec![format!(
            "Grants {}, {}.",
            self.role,
            match place {
                Place::Karmada => "on the Karmada control plane",
                Place::Member => "in a member",
            }
        )];
        let mut objects = Vec::new();
        for (namespace, rules) in [(namespace.as_str(), narrow), ("", wide)] {
            objects.extend(
                bound(&name, namespace, &rules, &subjects)
                    .into_iter()
                    .filter(|_| !rules.is_empty()),
            );
        }
        match (place, self.role.name, namespace.as_str()) {
            (Place::Karmada, "operator", "") => remarks.push(
                "With no namespace, it can read the members' tokens in karmada-cluster.".to_owned(),
            ),
            (Place::Karmada, "operator", _) => {
                objects.extend(confinement(&name.replace(':', "."), namespace)?)
            }
            _ => {}
        }
        if place == Place::Member && self.users.is_empty() {
            remarks.push("No user is named, so this also lets Karmada's cluster proxy act as any user in this member.".to_owned());
            objects.extend(any_user(&format!("{name}:any.user")));
        }
        for object in &mut objects {
            object.set_metadata("labels", ROLE, self.role.name);
            // A broad policy would otherwise send the control plane's own grants to the members.
            object.set_metadata("labels", CLAIMED_BY, "karmada-gateway");
        }
        if self.creates_namespace {
            let mut created = NAMESPACES.stub("", namespace);
            if place == Place::Karmada {
                created.set_metadata("labels", SKIP_AUTO_PROPAGATION, "true");
            }
            remarks.push(
                "It holds the namespace itself, so never give it to `kubectl delete`.".to_owned(),
            );
            objects.insert(0, created);
        }
        Ok(model::yaml::stream(&remarks, &objects)?)
    }

    /// A namespace has no dot, and so cannot be taken for a team.
    fn name(&self) -> String {
        let team = self.team.as_deref().map(|team| format!("team.{team}"));
        let parts = [
            "karmada-gateway",
            self.role.name,
            &self.role.namespace,
            team.as_deref().unwrap_or_default(),
        ];
        Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(":")
    }
}

/// A role and its binding, in a namespace or cluster-wide.
fn bound(name: &str, namespace: &str, rules: &[PolicyRule], subjects: &Value) -> [Value; 2] {
    let (kind, metadata) = match namespace {
        "" => ("ClusterRole", json!({"name": name})),
        _ => ("Role", json!({"name": name, "namespace": namespace})),
    };
    let api_version = format!("{RBAC}/v1");
    [
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "rules": rules}),
        json!({
            "apiVersion": api_version, "kind": format!("{kind}Binding"), "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name}, "subjects": subjects,
        }),
    ]
}

/// Karmada's proxy acts only as the users whom a binding names, so a grant to groups alone would reach no member.
fn any_user(name: &str) -> [Value; 2] {
    let rule = PolicyRule {
        api_groups: vec![String::new()],
        resources: vec!["users".to_owned()],
        resource_names: Vec::new(),
        verbs: vec!["impersonate".to_owned()],
    };
    let impersonator =
        json!([{"kind": "ServiceAccount", "namespace": KARMADAS_NAMESPACE, "name": IMPERSONATOR}]);
    bound(name, "", &[rule], &impersonator)
}

fn confinement(name: &str, namespace: &str) -> Result<[Value; 2]> {
    let policy: Value = serde_saphyr::from_str(CONFINEMENT).map_err(Error::internal)?;
    let only_here =
        json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}});
    let binding =
        json!({"policyName": name, "validationActions": ["Deny"], "matchResources": only_here});
    Ok([("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)]
        .map(|(kind, spec)| json!({"apiVersion": ADMISSION, "kind": kind, "metadata": {"name": name}, "spec": spec})))
}
