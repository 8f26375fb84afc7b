//! Which objects and clusters a policy means.

use serde_json::Value;

use crate::object::{LABELS, Object};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Specificity {
    Kind,
    Labels,
    Name,
}

/// How narrowly the best of `policy`'s selectors picks `object`, if any does.
pub fn specificity(policy: &Value, object: &Value) -> Option<Specificity> {
    if !is_in_scope(policy, object) {
        return None;
    }
    policy["spec"]["resourceSelectors"]
        .items()
        .iter()
        .filter_map(|selector| select(selector, object))
        .max()
}

pub fn is_in_scope(policy: &Value, object: &Value) -> bool {
    ["", object.namespace()].contains(&policy.namespace())
}

fn select(selector: &Value, object: &Value) -> Option<Specificity> {
    let same_type =
        selector.kind() == object.kind() && selector.api_version() == object.api_version();
    if !same_type || !["", object.namespace()].contains(&selector["namespace"].text()) {
        return None;
    }
    match (selector["name"].text(), &selector["labelSelector"]) {
        ("", Value::Null) => Some(Specificity::Kind),
        ("", labels) => labels_match(labels, object).then_some(Specificity::Labels),
        (name, _) => (name == object.name()).then_some(Specificity::Name),
    }
}

/// An absent affinity, like an empty list of names, means every cluster.
pub fn affinity_matches(affinity: &Value, cluster: &Value) -> bool {
    let names = &affinity["clusterNames"];
    !affinity["exclude"].has_item(cluster.name())
        && (names.items().is_empty() || names.has_item(cluster.name()))
        && labels_match(&affinity["labelSelector"], cluster)
}

fn labels_match(selector: &Value, object: &Value) -> bool {
    let labels = &object["metadata"][LABELS];
    let holds = |expression: &Value| {
        let value = &labels[expression["key"].text()];
        match expression["operator"].text() {
            "In" => expression["values"].items().contains(value),
            "NotIn" => !expression["values"].items().contains(value),
            "Exists" => !value.is_null(),
            "DoesNotExist" => value.is_null(),
            _ => false,
        }
    };
    let wanted = &selector["matchLabels"];
    wanted.keys().all(|key| labels[key] == wanted[key])
        && selector["matchExpressions"].items().iter().all(holds)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::stub;

    fn picks(mut selector: Value) -> Option<Specificity> {
        let mut web = stub("v1", "Service", "shop", "web");
        web.set_label("tier", "front");
        json_patch::merge(
            &mut selector,
            &json!({"apiVersion": "v1", "kind": "Service"}),
        );
        specificity(&json!({"spec": {"resourceSelectors": [selector]}}), &web)
    }

    #[test]
    fn a_name_switches_the_label_selector_off() {
        let labels = json!({"matchLabels": {"tier": "back"}});
        assert_eq!(picks(json!({"labelSelector": labels})), None);
        assert_eq!(
            picks(json!({"name": "web", "labelSelector": labels})),
            Some(Specificity::Name)
        );
    }

    #[test]
    fn expressions_treat_an_absent_label_as_kubernetes_does() {
        let expression = |key, operator| {
            picks(json!({"labelSelector": {"matchExpressions": [
                {"key": key, "operator": operator, "values": ["front"]},
            ]}}))
        };
        assert_eq!(expression("tier", "In"), Some(Specificity::Labels));
        assert_eq!(expression("tier", "NotIn"), None);
        assert_eq!(expression("zone", "NotIn"), Some(Specificity::Labels));
        assert_eq!(expression("zone", "Exists"), None);
    }

    #[test]
    fn a_selector_stays_in_its_namespace() {
        assert_eq!(picks(json!({"namespace": "shop"})), Some(Specificity::Kind));
        assert_eq!(picks(json!({"namespace": "blog"})), None);
    }
}
