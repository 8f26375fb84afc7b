//! What Karmada's built-in interpreter makes of a workload.

use karmada_gateway_proto::v1::Difference;
use serde_json::Value;

use crate::dependencies::pod_spec;
use crate::markers::RETAIN_REPLICAS;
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

/// Whether a built-in workload of this kind and name has made a pod. A selector may match a neighbour's pods too.
pub fn has_made(kind: &str, name: &str, pod: &Value) -> bool {
    let of_deployment = format!("{name}-{}", pod.label("pod-template-hash"));
    let maker = if kind == "Deployment" {
        ("ReplicaSet", &*of_deployment)
    } else {
        (kind, name)
    };
    pod.controller()
        .is_some_and(|owner| (owner.kind(), owner.text("/name")) == maker)
}

/// Gives a workload one cluster's share of its replicas.
pub fn set_replicas(template: &mut Value, replicas: i32) {
    if let Some(count) = template.pointer_mut(count_path(template)) {
        *count = replicas.into();
    }
}

/// The field that holds a workload's replicas.
pub fn count_path(template: &Value) -> &'static str {
    match template.group_kind() {
        ("batch", "Job") => "/spec/parallelism",
        _ => "/spec/replicas",
    }
}

pub fn count(template: &Value) -> Option<i64> {
    template.pointer(count_path(template))?.as_i64()
}

/// Whether Karmada leaves the replicas to the member, as it does on no other built-in kind.
pub fn retains_replicas(template: &Value) -> bool {
    template.label(RETAIN_REPLICAS) == "true" && template.group_kind() == ("apps", "Deployment")
}

/// The pod annotation by which kubectl restarts a workload.
pub const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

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

/// Why two copies of a workload must not run at once, as a clause.
pub fn why_single_writer(workload: &Value) -> Option<&'static str> {
    let spec = &workload["spec"];
    let writes_a_claim = pod_spec(workload)?.items("/volumes").iter().any(|volume| {
        volume["persistentVolumeClaim"].is_object()
            && !volume.flag("/persistentVolumeClaim/readOnly")
    });
    [
        (
            writes_a_claim || !spec.items("/volumeClaimTemplates").is_empty(),
            "it writes to a claim",
        ),
        (
            spec["strategy"]["type"] == "Recreate",
            "its strategy is Recreate",
        ),
        (
            spec["concurrencyPolicy"] == "Forbid",
            "it forbids concurrent runs",
        ),
        (
            workload.group_kind() == ("apps", "StatefulSet") && replicas(workload) == Some(1),
            "it is a StatefulSet of one replica",
        ),
    ]
    .into_iter()
    .find_map(|(holds, why)| holds.then_some(why))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_is_told_from_a_neighbours_by_its_owner() {
        let pod = |kind: &str, name: &str| json!({"metadata": {"labels": {"pod-template-hash": "5d"}, "ownerReferences": [{"kind": kind, "name": name, "controller": true}]}});
        assert!(has_made("Deployment", "web", &pod("ReplicaSet", "web-5d")));
        assert!(has_made("StatefulSet", "web", &pod("StatefulSet", "web")));
        assert!(!has_made(
            "Deployment",
            "web",
            &pod("ReplicaSet", "web-canary-5d")
        ));
        assert!(!has_made("Deployment", "web", &pod("StatefulSet", "web")));
        assert!(!has_made("Deployment", "web", &json!({})));
    }
}
