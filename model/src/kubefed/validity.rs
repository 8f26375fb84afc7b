//! What an API server would drop from an object of a built-in kind, or refuse it for. Errors name paths, never values.

use k8s_openapi::api::{
    apps, autoscaling, batch, core, networking, policy, rbac, scheduling, storage,
};
use serde::de::DeserializeOwned;
use serde_ignored::Path;
use serde_json::Value;

use crate::dependencies::{pod_spec, pod_template};
use crate::labels::{self, is_dns_label};
use crate::lists::has_twins;
use crate::object::{Object, pointer_part};
use crate::selector::Selector;
use crate::services;

/// Removes the fields that the kind does not have, and returns their paths. A mistyped field is an error.
pub fn drop_unknown_fields(object: &mut Value) -> Result<Vec<String>, String> {
    let read = &as_go_reads(object);
    macro_rules! by_kind {
        ($($kind:ty),*) => {
            match (object.text("/apiVersion"), object.kind()) {
                $(named if named == (<$kind as k8s_openapi::Resource>::API_VERSION, <$kind as k8s_openapi::Resource>::KIND) => unknown_fields::<$kind>(read),)*
                _ => Ok(Vec::new()),
            }
        };
    }
    let unknown = by_kind!(
        apps::v1::DaemonSet,
        apps::v1::Deployment,
        apps::v1::ReplicaSet,
        apps::v1::StatefulSet,
        autoscaling::v1::HorizontalPodAutoscaler,
        autoscaling::v2::HorizontalPodAutoscaler,
        batch::v1::CronJob,
        batch::v1::Job,
        core::v1::ConfigMap,
        core::v1::Endpoints,
        core::v1::LimitRange,
        core::v1::Namespace,
        core::v1::PersistentVolume,
        core::v1::PersistentVolumeClaim,
        core::v1::Pod,
        core::v1::ReplicationController,
        core::v1::ResourceQuota,
        core::v1::Secret,
        core::v1::Service,
        core::v1::ServiceAccount,
        networking::v1::Ingress,
        networking::v1::IngressClass,
        networking::v1::NetworkPolicy,
        policy::v1::PodDisruptionBudget,
        rbac::v1::ClusterRole,
        rbac::v1::ClusterRoleBinding,
        rbac::v1::Role,
        rbac::v1::RoleBinding,
        scheduling::v1::PriorityClass,
        storage::v1::StorageClass
    )?;
    for (parent, field) in &unknown {
        if let Some(Value::Object(fields)) = object.pointer_mut(parent) {
            fields.remove(field);
        }
    }
    Ok(unknown
        .iter()
        .map(|(parent, field)| format!("{parent}/{field}"))
        .collect())
}

/// Go takes line breaks in base64, and a null in a map of strings.
fn as_go_reads(object: &Value) -> Value {
    let mut read = object.clone();
    for map in ["/data", "/binaryData", "/stringData", "/metadata/labels"] {
        let entries = read.pointer_mut(map).and_then(Value::as_object_mut);
        for (_, value) in entries
            .into_iter()
            .flatten()
            .filter(|(_, value)| value.is_string() || value.is_null())
        {
            *value = value.text("").replace(['\r', '\n'], "").into();
        }
    }
    read
}

/// Each as the JSON Pointer to its parent, and its name.
fn unknown_fields<T: DeserializeOwned>(object: &Value) -> Result<Vec<(String, String)>, String> {
    let mut unknown = Vec::new();
    let mut note = |path: Path<'_>| {
        if let Path::Map { parent, key } = path {
            unknown.push((pointer(parent), key));
        }
    };
    // With one type of callback, the code that reads a pod is compiled once and not for each kind.
    let mut note: &mut dyn FnMut(Path<'_>) = &mut note;
    let read = serde_path_to_error::deserialize::<_, T>(serde_ignored::Deserializer::new(
        object, &mut note,
    ));
    read.map(drop)
        .map_err(|error| format!("{} has a value of the wrong type", error.path()))?;
    Ok(unknown)
}

fn pointer(path: &Path<'_>) -> String {
    match path {
        Path::Root => String::new(),
        Path::Seq { parent, index } => format!("{}/{index}", pointer(parent)),
        Path::Map { parent, key } => format!("{}/{}", pointer(parent), pointer_part(key)),
        Path::Some { parent }
        | Path::NewtypeStruct { parent }
        | Path::NewtypeVariant { parent } => pointer(parent),
    }
}

/// Why the control plane would refuse a template. Under KubeFed only the overridden copies had to be valid.
pub fn refusal(template: &Value) -> Option<String> {
    let (group, kind) = template.group_kind();
    let name = template.name();
    let is_label_named = matches!((group, kind), ("", "Service" | "Namespace"));
    let is_named_well = match group {
        "rbac.authorization.k8s.io" => true,
        _ if is_label_named => is_dns_label(name),
        _ => name
            .split('.')
            .all(|part| part.len() > 63 || is_dns_label(part)),
    };
    let own_labels = template["metadata"]["labels"]
        .as_object()
        .into_iter()
        .flatten();
    let bad_label = own_labels.into_iter().find_map(|(key, value)| {
        labels::check_key(key)
            .and(labels::check_value(value.text("")))
            .err()
    });
    let runs_pods = matches!(
        (group, kind),
        ("apps", _) | ("batch", "Job" | "CronJob") | ("", "Pod")
    );
    let pod = pod_spec(template).unwrap_or(&Value::Null);
    let is_whole = |container: &Value| {
        !container.text("/name").is_empty() && !container.text("/image").is_empty()
    };
    let selector = &template["spec"]["selector"];
    let selects_pods = pod_template(template)
        .is_some_and(|pod| selector.is_object() && Selector::of(selector).matches(pod));
    let needs_ports = services::is_service(template)
        && template["spec"]["clusterIP"] != "None"
        && template["spec"]["type"] != "ExternalName";
    let required: &[&str] = match template.text("/type") {
        "kubernetes.io/tls" => &["tls.crt", "tls.key"],
        "kubernetes.io/dockerconfigjson" => &[".dockerconfigjson"],
        "kubernetes.io/dockercfg" => &[".dockercfg"],
        "kubernetes.io/ssh-auth" => &["ssh-privatekey"],
        _ => &[],
    };
    let has_key =
        |key: &&str| !template["data"][key].is_null() || !template["stringData"][key].is_null();
    let lacks_key = !required.iter().all(has_key)
        || template["type"] == "kubernetes.io/basic-auth"
            && !["username", "password"].iter().any(has_key);
    let lacks_storage = template["spec"]["resources"]["requests"]["storage"].is_null()
        || template.items("/spec/accessModes").is_empty();
    let faults = [
        (
            template.is_secret() && lacks_key,
            "it lacks a key that its type of Secret needs",
        ),
        (
            (group, kind) == ("", "PersistentVolumeClaim") && lacks_storage,
            "a claim needs accessModes and a request for storage",
        ),
        (!is_named_well, "its name is not valid for its kind"),
        (
            runs_pods
                && (pod.items("/containers").is_empty()
                    || !pod.items("/containers").iter().all(is_whole)),
            "each container needs a name and an image",
        ),
        (
            group == "apps" && !selects_pods,
            "its selector must match the labels of its pods",
        ),
        (
            group == "batch" && !["Never", "OnFailure"].contains(&pod.text("/restartPolicy")),
            "its restartPolicy must be Never or OnFailure",
        ),
        (
            needs_ports && template.items("/spec/ports").is_empty(),
            "it has no ports",
        ),
        (
            has_twins(template),
            "two elements of one list have the same name",
        ),
        (
            !services::misfits(template).is_empty(),
            "it has a field that its type of Service does not take",
        ),
    ];
    let fault = faults
        .into_iter()
        .find_map(|(is_so, fault)| is_so.then(|| fault.to_owned()));
    fault.or(bad_label.map(|why| format!("a label's {why}")))
}
