//! What a present-day API server makes of a template: newer versions, and defaults that depend on other fields.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::dependencies::pod_spec;
use crate::image::Image;
use crate::object::Object;
use crate::services;

/// The version that replaces a removed one; an error if the fields differ too much.
pub fn successor(api_version: &str, kind: &str) -> Result<Option<&'static str>, String> {
    let (group, version) = api_version.split_once('/').unwrap_or_default();
    let is_preview = version.contains("alpha") || version.contains("beta");
    Ok(Some(match (group, kind) {
        _ if !is_preview => return Ok(None),
        ("extensions" | "apps", "Deployment" | "DaemonSet" | "ReplicaSet" | "StatefulSet") => {
            "apps/v1"
        }
        ("extensions" | "networking.k8s.io", "Ingress" | "IngressClass" | "NetworkPolicy") => {
            "networking.k8s.io/v1"
        }
        ("batch", "CronJob") => "batch/v1",
        ("policy", "PodDisruptionBudget") => "policy/v1",
        ("rbac.authorization.k8s.io", _) => "rbac.authorization.k8s.io/v1",
        ("scheduling.k8s.io", "PriorityClass") => "scheduling.k8s.io/v1",
        ("storage.k8s.io", "StorageClass") => "storage.k8s.io/v1",
        ("autoscaling", _) if version == "v2beta2" => "autoscaling/v2",
        ("extensions" | "policy" | "autoscaling" | "apiextensions.k8s.io", _)
        | (
            "admissionregistration.k8s.io",
            "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration",
        ) => {
            return Err(format!(
                "Kubernetes has removed {kind} of {api_version}, \
                    and it has no like-for-like successor; rewrite the template"
            ));
        }
        _ => return Ok(None),
    }))
}

/// Whether `modernize` moves fields, so that the paths of overrides no longer hold.
pub fn is_reshaped(object: &Value) -> bool {
    object.is_secret() || (object.kind() == "Ingress" && !backends(object).is_empty())
}

pub fn modernize(mut object: Value) -> Result<Value, String> {
    let old = object.text("/apiVersion").to_owned();
    if let Some(newer) = successor(&old, object.kind())? {
        object["apiVersion"] = newer.into();
        // An empty selector meant no pod, and has come to mean all.
        let selector = &object["spec"]["selector"];
        if newer == "policy/v1"
            && may_be_dropped(&selector["matchLabels"])
            && may_be_dropped(&selector["matchExpressions"])
        {
            object.discard("/spec/selector");
        }
    }
    let is_old_metric = |metric: &Value| {
        let source = metric
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, _)| *key != "type");
        source
            .into_iter()
            .any(|(_, source)| source.is_object() && source["target"]["type"].is_null())
    };
    match object.group_kind() {
        ("apps", "Deployment" | "DaemonSet" | "ReplicaSet" | "StatefulSet")
            if object["spec"].is_object() =>
        {
            modernize_workload(&mut object, &old)
        }
        ("autoscaling", _) if object.items("/spec/metrics").iter().any(is_old_metric) => {
            return Err("its metrics have the shape of autoscaling/v2beta1, \
                which Kubernetes has removed; rewrite the template"
                .to_owned());
        }
        ("networking.k8s.io", "Ingress") => modernize_ingress(&mut object),
        ("autoscaling", _)
            if object["spec"]
                .get("targetCPUUtilizationPercentage")
                .is_some() =>
        {
            object["apiVersion"] = "autoscaling/v1".into()
        }
        ("", "Secret") => merge_string_data(&mut object)?,
        _ => {}
    }
    object.keep_keys("/metadata/labels", |_| true);
    object.keep_keys("/metadata/annotations", |_| true);
    Ok(object)
}

/// The old versions took the selector from the pods' labels, and some never replaced a pod by themselves.
fn modernize_workload(object: &mut Value, old: &str) {
    let is_manual = matches!(
        (old, object.kind()),
        ("extensions/v1beta1", "DaemonSet") | ("apps/v1beta1", "StatefulSet")
    );
    let spec = &mut object["spec"];
    if old != "apps/v1"
        && spec["selector"].is_null()
        && spec["template"]["metadata"]["labels"].is_object()
    {
        spec["selector"] = json!({"matchLabels": spec["template"]["metadata"]["labels"]});
    }
    if is_manual && spec["updateStrategy"].is_null() {
        spec["updateStrategy"] = json!({"type": "OnDelete"});
    }
    spec.discard("/rollbackTo");
    spec.discard("/templateGeneration");
}

/// The JSON Pointers to an Ingress's backends of the old shape.
fn backends(ingress: &Value) -> Vec<String> {
    let mut pointers = vec!["/spec/backend".to_owned()];
    for (rule, content) in ingress.items("/spec/rules").iter().enumerate() {
        pointers.extend(
            (0..content.items("/http/paths").len())
                .map(|path| format!("/spec/rules/{rule}/http/paths/{path}/backend")),
        );
    }
    pointers.retain(|pointer| {
        let is_untyped = ingress
            .pointer(&pointer.replace("/backend", "/pathType"))
            .is_none();
        ingress.pointer(pointer).is_some_and(|backend| {
            backend.get("serviceName").is_some()
                || (is_untyped && backend.get("resource").is_some())
        })
    });
    pointers
}

fn modernize_ingress(ingress: &mut Value) {
    for pointer in backends(ingress) {
        let Some(Value::Object(holder)) = ingress.pointer_mut(pointer.trim_end_matches("/backend"))
        else {
            continue;
        };
        let old = holder.remove("backend").unwrap_or_default();
        let port = if old["servicePort"].is_number() {
            "number"
        } else {
            "name"
        };
        let backend = match old.get("serviceName") {
            Some(name) => json!({"service": {"name": name, "port": {port: old["servicePort"]}}}),
            None => old,
        };
        if pointer == "/spec/backend" {
            holder.insert("defaultBackend".to_owned(), backend);
        } else {
            holder.insert("backend".to_owned(), backend);
            holder
                .entry("pathType")
                .or_insert("ImplementationSpecific".into());
        }
    }
}

fn merge_string_data(secret: &mut Value) -> Result<(), String> {
    let mut data = secret["data"].as_object().cloned().unwrap_or_default();
    for (key, value) in secret["stringData"].as_object().into_iter().flatten() {
        let text = value
            .as_str()
            .ok_or_else(|| format!("stringData.{key} must be a string; quote it"))?;
        data.insert(key.clone(), BASE64_STANDARD.encode(text).into());
    }
    secret["data"] = data.into();
    secret.keep_keys("/data", |_| true);
    secret.discard("/stringData");
    Ok(())
}

/// Fills in the defaults that follow from another field. The control plane takes them from the
/// template, where a member under KubeFed took them from the overridden object.
pub fn with_dependent_defaults(object: &Value) -> Value {
    let mut filled = object.clone();
    let mut fill = |parent: String, key: &str, value: Value| {
        if let Some(Value::Object(fields)) = filled
            .pointer_mut(&parent)
            .filter(|parent| parent[key].is_null())
        {
            fields.insert(key.to_owned(), value);
        }
    };
    match object.group_kind() {
        ("", "Service") => {
            for (index, port) in object.items("/spec/ports").iter().enumerate() {
                fill(
                    format!("/spec/ports/{index}"),
                    "targetPort",
                    port["port"].clone(),
                );
            }
            let kind = object.text("/spec/type");
            let defaults = [
                (
                    services::takes_node_ports(object),
                    "externalTrafficPolicy",
                    json!("Cluster"),
                ),
                (
                    kind == "LoadBalancer",
                    "allocateLoadBalancerNodePorts",
                    json!(true),
                ),
                (kind != "ExternalName", "ipFamilies", json!(["IPv4"])),
                (
                    kind != "ExternalName",
                    "ipFamilyPolicy",
                    json!("SingleStack"),
                ),
            ];
            for (_, key, value) in defaults.into_iter().filter(|(applies, ..)| *applies) {
                fill("/spec".to_owned(), key, value);
            }
        }
        ("apps", "Deployment") if object["spec"]["strategy"]["type"] != "Recreate" => {
            fill(
                "/spec/strategy".to_owned(),
                "rollingUpdate",
                json!({"maxSurge": "25%", "maxUnavailable": "25%"}),
            );
        }
        _ => {}
    }
    let pod = match object.group_kind() {
        ("", "Pod") => "/spec",
        ("batch", "CronJob") => "/spec/jobTemplate/spec/template/spec",
        ("" | "apps" | "batch", _) if pod_spec(object).is_some() => "/spec/template/spec",
        _ => return filled,
    };
    for list in ["containers", "initContainers"] {
        for (index, container) in object.items(&format!("{pod}/{list}")).iter().enumerate() {
            let is_moving = matches!(
                &*Image::parse(container.text("/image")).version,
                "" | "latest"
            );
            fill(
                format!("{pod}/{list}/{index}"),
                "imagePullPolicy",
                if is_moving { "Always" } else { "IfNotPresent" }.into(),
            );
        }
    }
    filled
}

/// Whether an API server may leave this value out when it stores an object.
pub fn may_be_dropped(value: &Value) -> bool {
    [
        json!(null),
        json!({}),
        json!([]),
        json!(""),
        json!(0),
        json!(false),
    ]
    .contains(value)
}

/// Removes the fields of a mapping that are null, or an empty list or mapping.
pub fn drop_empty(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, field| ![json!(null), json!({}), json!([])].contains(field));
    }
}
