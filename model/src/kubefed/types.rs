//! KubeFed's API groups, and the type that each Federated kind stands for.

use serde_json::Value;

use crate::object::Object;

/// The project was renamed twice.
const DOMAINS: [&str; 3] = ["kubefed.io", "kubefed.k8s.io", "federation.k8s.io"];

/// Each API version, with its namespaced kinds and its cluster-scoped ones.
const BUILT_IN: [(&str, &[&str], &[&str]); 11] = [
    (
        "v1",
        &[
            "ConfigMap",
            "Endpoints",
            "LimitRange",
            "PersistentVolumeClaim",
            "Pod",
            "ReplicationController",
            "ResourceQuota",
            "Secret",
            "Service",
            "ServiceAccount",
        ],
        &["Namespace", "PersistentVolume"],
    ),
    (
        "apps/v1",
        &["DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"],
        &[],
    ),
    ("batch/v1", &["CronJob", "Job"], &[]),
    ("autoscaling/v2", &["HorizontalPodAutoscaler"], &[]),
    ("policy/v1", &["PodDisruptionBudget"], &[]),
    (
        "networking.k8s.io/v1",
        &["Ingress", "NetworkPolicy"],
        &["IngressClass"],
    ),
    (
        "rbac.authorization.k8s.io/v1",
        &["Role", "RoleBinding"],
        &["ClusterRole", "ClusterRoleBinding"],
    ),
    ("storage.k8s.io/v1", &[], &["StorageClass"]),
    ("scheduling.k8s.io/v1", &[], &["PriorityClass"]),
    (
        "apiextensions.k8s.io/v1",
        &[],
        &["CustomResourceDefinition"],
    ),
    (
        "admissionregistration.k8s.io/v1",
        &[],
        &[
            "MutatingWebhookConfiguration",
            "ValidatingWebhookConfiguration",
        ],
    ),
];

#[derive(Clone, Debug)]
pub struct Target {
    pub api_version: String,
    pub kind: String,
    pub namespaced: bool,
    /// Its type config turns propagation off.
    pub is_disabled: bool,
}

/// For one of KubeFed's groups, its first part, such as `types`.
pub fn family(group: &str) -> Option<&str> {
    group
        .split_once('.')
        .filter(|(_, domain)| DOMAINS.contains(domain))
        .map(|(family, _)| family)
}

/// These groups list `clusterNames`, and may write override paths with dots.
pub fn is_older(group: &str) -> bool {
    family(group).is_some() && group.ends_with(".k8s.io")
}

fn config_of<'a>(
    group: &str,
    kind: &str,
    configs: impl IntoIterator<Item = &'a Value>,
) -> Option<&'a Value> {
    configs.into_iter().find(|config| {
        (
            config.text("/spec/federatedType/group"),
            config.text("/spec/federatedType/kind"),
        ) == (group, kind)
    })
}

pub fn is_federated<'a>(
    group: &str,
    kind: &str,
    configs: impl IntoIterator<Item = &'a Value>,
) -> bool {
    (family(group) == Some("types") && kind.starts_with("Federated"))
        || config_of(group, kind, configs).is_some()
}

/// A type config is the authority; built-in kinds need none.
pub fn target<'a>(
    group: &str,
    kind: &str,
    configs: impl IntoIterator<Item = &'a Value>,
) -> Option<Target> {
    if let Some(spec) = config_of(group, kind, configs).map(|config| &config["spec"]) {
        let target = spec.get("targetType").unwrap_or(&spec["target"]);
        return Some(Target {
            api_version: format!("{}/{}", target.text("/group"), target.text("/version"))
                .trim_start_matches('/')
                .to_owned(),
            kind: target.kind().to_owned(),
            namespaced: target["scope"] == "Namespaced"
                || (spec.flag("/namespaced") && target.kind() != "Namespace"),
            is_disabled: spec["propagation"] == "Disabled" || spec["propagationEnabled"] == false,
        })
        .filter(|found| !found.kind.is_empty() && !target.text("/version").is_empty());
    }
    let kind = kind.strip_prefix("Federated")?;
    let (api_version, namespaced, _) = BUILT_IN
        .iter()
        .find(|(_, namespaced, unscoped)| namespaced.contains(&kind) || unscoped.contains(&kind))?;
    Some(Target {
        api_version: (*api_version).to_owned(),
        kind: kind.to_owned(),
        namespaced: namespaced.contains(&kind),
        is_disabled: false,
    })
}
