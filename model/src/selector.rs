//! Label selectors, as kube evaluates them.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube_core::SelectorExt;
use serde::Deserialize;
use serde_json::Value;

/// A `metav1.LabelSelector`. An empty one matches everything, and an invalid one nothing.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Value")]
pub struct Selector(Option<kube_core::Selector>);

impl From<Value> for Selector {
    fn from(json: Value) -> Self {
        Self::of(&json)
    }
}

impl Selector {
    /// Null is the empty selector.
    pub fn of(json: &Value) -> Self {
        let parsed = Option::<LabelSelector>::deserialize(json).ok();
        Self(parsed.and_then(|selector| selector.unwrap_or_default().try_into().ok()))
    }

    /// Whether it matches the `metadata.labels` of an object or a pod template.
    pub fn matches(&self, object: &Value) -> bool {
        let labels = BTreeMap::deserialize(&object["metadata"]["labels"]).unwrap_or_default();
        self.0
            .as_ref()
            .is_some_and(|selector| selector.matches(&labels))
    }

    /// The selector as a query has it; `None` if it narrows nothing.
    pub fn text(&self) -> Option<String> {
        let narrowing = self.0.as_ref().filter(|selector| !selector.selects_all());
        narrowing.map(ToString::to_string)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_term_must_match_and_an_invalid_selector_matches_nothing() {
        let pod = json!({"metadata": {"labels": {"app": "web", "tier": "front"}}});
        let term = |key: &str, operator: &str, values: Value| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
        for (selector, matches, text) in [
            (Value::Null, true, None),
            (
                json!({"matchLabels": {"app": "web"}}),
                true,
                Some("app=web"),
            ),
            (json!({"matchLabels": {"app": "db"}}), false, Some("app=db")),
            (
                term("tier", "In", json!(["back", "front"])),
                true,
                Some("tier in (back,front)"),
            ),
            (
                term("zone", "NotIn", json!(["a"])),
                true,
                Some("zone notin (a)"),
            ),
            (
                term("app", "DoesNotExist", Value::Null),
                false,
                Some("!app"),
            ),
            (term("app", "Near", json!(["web"])), false, None),
        ] {
            let parsed = Selector::of(&selector);
            assert_eq!(
                (parsed.matches(&pod), parsed.text().as_deref()),
                (matches, text),
                "{selector}"
            );
        }
    }
}
