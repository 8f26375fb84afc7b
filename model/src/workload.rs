//! What Karmada's built-in interpreter makes of a workload.

use karmada_gateway_proto::v1::Difference;
use serde_json::Value;

use crate::dependencies::pod_spec;
use crate::object::Object;

/// The replicas of a built-in workload; `None` for any other kind.
pub fn replicas(template: &Value) -> Option<i32> {
    let count = |field: &str| template["spec"][field].as_i64();
    let replicas = match template.group_kind() {
        ("apps", "Deployment" | "ReplicaSet" | "StatefulSet") => count("replicas").unwrap_or(1),
        ("batch", "Job") => count("parallelism")
            .unwrap_or(1)
            .min(count("completions").unwrap_or(i64::MAX)),
        ("", "Pod") => 1,
        _ => return None,
    };
    replicas.try_into().ok()
}

/// Gives a workload one cluster's share of its replicas.
pub fn set_replicas(template: &mut Value, replicas: i32) {
    let field = if template.group_kind() == ("batch", "Job") {
        "/spec/parallelism"
    } else {
        "/spec/replicas"
    };
    if let Some(count) = template.pointer_mut(field) {
        *count = replicas.into();
    }
}

/// Whether its pods ask for resources or for certain nodes. Without that, Karmada does not count an
/// object with no replicas as a workload, and places it like any other.
pub fn has_requirements(template: &Value) -> bool {
    let Some(pod) = pod_spec(template) else {
        return false;
    };
    let is_set = |value: &Value| value.as_object().is_some_and(|fields| !fields.is_empty());
    let mut containers = pod
        .items("/containers")
        .iter()
        .chain(pod.items("/initContainers"));
    containers.any(|container| {
        is_set(&container["resources"]["requests"]) || is_set(&container["resources"]["limits"])
    }) || is_set(&pod["nodeSelector"])
        || is_set(&pod["overhead"])
        || is_set(
            &pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"],
        )
        || !pod.items("/tolerations").is_empty()
}

/// Whether these changes to a member's object, which then is `manifest`, replace or restart its pods.
/// Unpausing a Deployment counts, since it rolls out whatever was edited meanwhile.
pub fn restarts_pods(manifest: &Value, differences: &[Difference]) -> bool {
    let mut paths = differences
        .iter()
        .map(|difference| difference.path.as_str());
    let spec = &manifest["spec"];
    match manifest.group_kind() {
        ("", "Pod") => paths.any(|path| path.ends_with("/image")),
        ("apps", "ReplicaSet") | ("batch", _) | ("", _) => false,
        _ if spec["paused"] == true || spec["updateStrategy"]["type"] == "OnDelete" => false,
        _ => {
            pod_spec(manifest).is_some()
                && paths.any(|path| path.starts_with("/spec/template/") || path == "/spec/paused")
        }
    }
}
