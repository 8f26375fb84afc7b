//! What belongs to a workload, although the workload does not refer to it.

use std::collections::{BTreeMap, BTreeSet};

use karmada_gateway_proto::v1::Related;
use serde_json::{Value, json};

use crate::dependencies::pod_template;
use crate::object::{Object, group_of};
use crate::selector::Selector;

pub fn type_names(related: Related) -> &'static [&'static str] {
    match related {
        Related::Unspecified => &[],
        Related::Services => &["services.v1."],
        Related::Ingresses => &["services.v1.", "ingresses.networking.k8s.io"],
        Related::Autoscalers => &["horizontalpodautoscalers.autoscaling"],
        Related::Budgets => &["poddisruptionbudgets.policy"],
        Related::Rbac => &[
            "rolebindings.rbac.authorization.k8s.io",
            "clusterrolebindings.rbac.authorization.k8s.io",
        ],
    }
}

/// Whether an object is of a kind that `belongs_to` knows.
pub fn can_belong(object: &Value) -> bool {
    matches!(
        object.kind(),
        "Service"
            | "Ingress"
            | "HorizontalPodAutoscaler"
            | "PodDisruptionBudget"
            | "RoleBinding"
            | "ClusterRoleBinding"
    )
}

pub fn belongs_to(other: &Value, owner: &Value) -> bool {
    let selects_its_pods = |selector: &Value| {
        pod_template(owner).is_some_and(|pod| Selector::of(selector).matches(pod))
    };
    let spec = &other["spec"];
    match other.group_kind() {
        ("", "Service") => {
            let has_selector = spec["selector"]
                .as_object()
                .is_some_and(|labels| !labels.is_empty());
            owner["spec"]["serviceName"] == other.name()
                || (has_selector && selects_its_pods(&json!({"matchLabels": spec["selector"]})))
        }
        ("networking.k8s.io", "Ingress") if owner.group_kind() == ("", "Service") => {
            backends(spec).any(|name| name == owner.name())
        }
        ("autoscaling", "HorizontalPodAutoscaler") => {
            let target = &spec["scaleTargetRef"];
            target["name"] == owner.name()
                && (group_of(target.text("/apiVersion")), target.kind()) == owner.group_kind()
        }
        ("policy", "PodDisruptionBudget") => {
            spec["selector"].is_object() && selects_its_pods(&spec["selector"])
        }
        ("rbac.authorization.k8s.io", _) if owner.group_kind() == ("", "ServiceAccount") => {
            other.items("/subjects").iter().any(|subject| {
                let namespace = subject["namespace"].as_str().unwrap_or(other.namespace());
                (subject.kind(), namespace, subject.text("/name"))
                    == ("ServiceAccount", owner.namespace(), owner.name())
            })
        }
        _ => false,
    }
}

/// Objects that can belong to others, filed so that finding an owner's takes no look at the rest.
pub struct Belongings<'a, T> {
    objects: Vec<(T, &'a Value)>,
    /// By a name or a `key=value` label that an owner must have. Those under the empty text may be anyone's.
    filed: BTreeMap<String, Vec<usize>>,
}

impl<'a, T: Copy> Belongings<'a, T> {
    pub fn among(objects: impl Iterator<Item = (T, &'a Value)>) -> Self {
        let objects: Vec<_> = objects.filter(|(_, object)| can_belong(object)).collect();
        let mut filed = BTreeMap::<_, Vec<_>>::new();
        let mut uses = BTreeMap::<_, usize>::new();
        for label in objects
            .iter()
            .flat_map(|(_, object)| selected_labels(object))
        {
            *uses.entry(label).or_default() += 1;
        }
        for (place, (_, object)) in objects.iter().enumerate() {
            let rarest = selected_labels(object).min_by_key(|label| uses[label]);
            let spec = &object["spec"];
            let clues = match object.kind() {
                "Service" => rarest
                    .into_iter()
                    .chain([object.name().to_owned()])
                    .collect(),
                "HorizontalPodAutoscaler" => vec![spec.text("/scaleTargetRef/name").to_owned()],
                "Ingress" => backends(spec).map(str::to_owned).collect(),
                _ => vec![rarest.unwrap_or_default()],
            };
            clues
                .into_iter()
                .for_each(|clue| filed.entry(clue).or_default().push(place));
        }
        Self { objects, filed }
    }

    /// In the order in which they were given.
    pub fn of(&self, owner: &Value) -> Vec<T> {
        let names = ["", owner.name(), owner.text("/spec/serviceName")].map(str::to_owned);
        let pod = pod_template(owner).unwrap_or(&Value::Null);
        let clues = labels(&pod["metadata"]["labels"]).chain(names);
        let places: BTreeSet<_> = clues
            .filter_map(|clue| self.filed.get(&clue))
            .flatten()
            .collect();
        let candidates = places.into_iter().map(|place| self.objects[*place]);
        candidates
            .filter(|(_, other)| belongs_to(other, owner))
            .map(|(it, _)| it)
            .collect()
    }
}

fn labels(map: &Value) -> impl Iterator<Item = String> {
    let pairs = map.as_object().into_iter().flatten();
    pairs.filter_map(|(key, value)| Some(format!("{key}={}", value.as_str()?)))
}

fn selected_labels(object: &Value) -> impl Iterator<Item = String> {
    let selector = &object["spec"]["selector"];
    labels(if object.kind() == "Service" {
        selector
    } else {
        &selector["matchLabels"]
    })
}

/// The names of the Services that an Ingress leads to.
fn backends(spec: &Value) -> impl Iterator<Item = &str> {
    let paths = spec
        .items("/rules")
        .iter()
        .flat_map(|rule| rule.items("/http/paths"));
    let backends = paths
        .map(|path| &path["backend"])
        .chain([&spec["defaultBackend"]]);
    backends.filter_map(|backend| backend["service"]["name"].as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn belongings_are_those_that_a_look_at_every_pair_finds() {
        let object = |version, kind, name, spec| json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec});
        let pod = |app| json!({"metadata": {"labels": {"app": app, "team": "a"}}, "spec": {"containers": []}});
        let budget = |name, selector| {
            object(
                "policy/v1",
                "PodDisruptionBudget",
                name,
                json!({"selector": selector}),
            )
        };
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        let objects = [
            object(
                "apps/v1",
                "Deployment",
                "web",
                json!({"template": pod("web")}),
            ),
            object(
                "apps/v1",
                "StatefulSet",
                "db",
                json!({"template": pod("db"), "serviceName": "peers"}),
            ),
            object(
                "v1",
                "Service",
                "front",
                json!({"selector": {"app": "web", "team": "a"}}),
            ),
            object("v1", "Service", "peers", json!({})),
            object(
                "networking.k8s.io/v1",
                "Ingress",
                "door",
                json!({"defaultBackend": {"service": {"name": "front"}}}),
            ),
            object(
                "autoscaling/v2",
                "HorizontalPodAutoscaler",
                "scale",
                json!({"scaleTargetRef": target}),
            ),
            budget("of-db", json!({"matchLabels": {"app": "db"}})),
            budget(
                "of-all",
                json!({"matchExpressions": [{"key": "app", "operator": "Exists"}]}),
            ),
        ];
        let belongings = Belongings::among(objects.iter().map(|object| (object.name(), object)));
        for owner in &objects {
            let paired = objects.iter().filter(|other| belongs_to(other, owner));
            assert_eq!(
                belongings.of(owner),
                Vec::from_iter(paired.map(Object::name))
            );
        }
        assert_eq!(belongings.of(&objects[0]), ["front", "scale", "of-all"]);
    }
}
