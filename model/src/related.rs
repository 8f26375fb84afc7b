//! What belongs to a workload, although the workload does not refer to it.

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
            let paths = spec
                .items("/rules")
                .iter()
                .flat_map(|rule| rule.items("/http/paths"));
            let mut backends = paths
                .map(|path| &path["backend"])
                .chain([&spec["defaultBackend"]]);
            backends.any(|backend| backend["service"]["name"] == owner.name())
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
