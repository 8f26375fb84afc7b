//! The ConfigMaps, Secrets, ServiceAccounts, claims and roles that an object refers to.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::generated::is_generated;
use crate::key::Key;
use crate::kinds::{CLAIMS, CLUSTER_ROLES, CONFIG_MAPS, ROLES, SECRETS, SERVICE_ACCOUNTS};
use crate::object::Object;
use crate::resource_type::ResourceType;

/// Where references stand: the path to each one (`*` is every element), and its field for the name.
type Places = &'static [(&'static ResourceType, &'static str, &'static str)];

const IN_POD: Places = &[
    (&SERVICE_ACCOUNTS, "", "serviceAccountName"),
    (&SECRETS, "imagePullSecrets/*", "name"),
    (&CONFIG_MAPS, "volumes/*/configMap", "name"),
    (
        &CONFIG_MAPS,
        "volumes/*/projected/sources/*/configMap",
        "name",
    ),
    (&SECRETS, "volumes/*/secret", "secretName"),
    (&SECRETS, "volumes/*/projected/sources/*/secret", "name"),
    (&SECRETS, "volumes/*/azureFile", "secretName"),
    (&SECRETS, "volumes/*/csi/nodePublishSecretRef", "name"),
    // The in-tree storage drivers, such as rbd and iscsi.
    (&SECRETS, "volumes/*/*/secretRef", "name"),
    (&CLAIMS, "volumes/*/persistentVolumeClaim", "claimName"),
];
const IN_CONTAINER: Places = &[
    (&CONFIG_MAPS, "envFrom/*/configMapRef", "name"),
    (&CONFIG_MAPS, "env/*/valueFrom/configMapKeyRef", "name"),
    (&SECRETS, "envFrom/*/secretRef", "name"),
    (&SECRETS, "env/*/valueFrom/secretKeyRef", "name"),
];
const IN_SERVICE_ACCOUNT: Places = &[(&SECRETS, "imagePullSecrets/*", "name")];
const IN_INGRESS: Places = &[(&SECRETS, "spec/tls/*", "secretName")];

const TO_ROLE: Places = &[(&ROLES, "roleRef", "name")];
const TO_CLUSTER_ROLE: Places = &[(&CLUSTER_ROLES, "roleRef", "name")];

/// The types that `propagateDeps` takes along with a built-in workload.
pub static CARRIED_TYPES: [&ResourceType; 4] = [&CONFIG_MAPS, &SECRETS, &CLAIMS, &SERVICE_ACCOUNTS];

/// The metadata and spec of the pods that a workload makes; of a Pod, itself.
pub fn pod_template(object: &Value) -> Option<&Value> {
    let template = object.pointer(pod_template_path(object));
    template.filter(|template| template["spec"]["containers"].is_array())
}

/// Where an object of this kind would have its pod template.
pub fn pod_template_path(object: &Value) -> &'static str {
    match object.group_kind() {
        ("", "Pod") => "",
        ("batch", "CronJob") => "/spec/jobTemplate/spec/template",
        // Custom workloads follow the built-in ones in this.
        _ => "/spec/template",
    }
}

pub fn pod_spec(object: &Value) -> Option<&Value> {
    pod_template(object).map(|template| &template["spec"])
}

/// What an object refers to, each with whether every reference allows it to be absent.
pub fn of(object: &Value) -> BTreeMap<Key, bool> {
    let mut holders = Vec::new();
    match object.group_kind() {
        ("", "ServiceAccount") => holders.push((object, IN_SERVICE_ACCOUNT)),
        ("networking.k8s.io", "Ingress") => holders.push((object, IN_INGRESS)),
        ("rbac.authorization.k8s.io", _) if object["roleRef"].kind() == "Role" => {
            holders.push((object, TO_ROLE))
        }
        ("rbac.authorization.k8s.io", _) => holders.push((object, TO_CLUSTER_ROLE)),
        _ => {}
    }
    let pod = pod_spec(object).map(|pod| without_placeholders(object, pod));
    if let Some(pod) = pod.as_deref() {
        holders.push((pod, IN_POD));
        let containers =
            ["/initContainers", "/containers", "/ephemeralContainers"].map(|list| pod.items(list));
        holders.extend(
            containers
                .into_iter()
                .flatten()
                .map(|container| (container, IN_CONTAINER)),
        );
    }
    let mut is_optional = BTreeMap::new();
    for (holder, places) in holders {
        for (resource_type, path, field) in places {
            for reference in select(holder, path) {
                if let Some(name) = reference[field].as_str().filter(|name| !name.is_empty()) {
                    let key = Key::new(resource_type, object.namespace(), name);
                    *is_optional.entry(key).or_insert(true) &= reference.flag("/optional");
                }
            }
        }
    }
    is_optional
}

fn is_claim_template(workload: &Value, name: &str) -> bool {
    let mut templates = workload.items("/spec/volumeClaimTemplates").iter();
    templates.any(|template| template.name() == name)
}

/// A StatefulSet replaces each volume that is named like one of its claim templates.
fn without_placeholders<'a>(workload: &Value, pod: &'a Value) -> Cow<'a, Value> {
    let is_placeholder = |volume: &Value| is_claim_template(workload, volume.text("/name"));
    let mut pod = Cow::Borrowed(pod);
    if pod.items("/volumes").iter().any(is_placeholder)
        && let Some(Value::Array(volumes)) = pod.to_mut().get_mut("volumes")
    {
        volumes.retain(|volume| !is_placeholder(volume));
    }
    pod
}

/// What `propagateDeps` takes along; `None` for a kind whose interpreter, if it has one, the gateway cannot run.
pub fn carried(object: &Value) -> Option<BTreeSet<Key>> {
    let is_native = matches!(
        object.group_kind(),
        ("apps" | "batch", _) | ("", "Pod") | ("networking.k8s.io", "Ingress")
    );
    let is_left = |key: &Key| {
        key.is(&SERVICE_ACCOUNTS) && key.name == "default"
            || key.is(&CLAIMS) && is_claim_template(object, &key.name)
    };
    let keys = of(object).into_keys().filter(|key| !is_left(key));
    is_native.then(|| keys.collect())
}

/// What its pods cannot start without.
pub fn required(object: &Value) -> BTreeSet<Key> {
    let mut needed = of(object);
    needed.retain(|key, is_optional| {
        !*is_optional && !is_generated(&key.stub()) && pod_spec(object).is_some()
    });
    needed.into_keys().collect()
}

fn select<'a>(root: &'a Value, path: &str) -> Vec<&'a Value> {
    path.split_terminator('/').fold(vec![root], |values, part| {
        let children = |value: &'a Value| match (part, value) {
            ("*", Value::Array(elements)) => elements.iter().collect(),
            ("*", Value::Object(fields)) => fields.values().collect(),
            _ => Vec::from_iter(value.get(part)),
        };
        values.into_iter().flat_map(children).collect()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn found(object: &Value) -> Vec<String> {
        let show = |(key, is_optional): (Key, bool)| {
            format!(
                "{}/{}{}",
                key.kind.kind,
                key.name,
                if is_optional { "?" } else { "" }
            )
        };
        of(object).into_iter().map(show).collect()
    }

    #[test]
    fn every_kind_of_reference_is_found_once() {
        let pod = json!({"serviceAccountName": "web", "imagePullSecrets": [{"name": "pull"}],
            "initContainers": [{"envFrom": [{"configMapRef": {"name": "both", "optional": true}}, {"secretRef": {"name": "init"}}]}],
            "containers": [{"env": [{"value": "plain"},
                {"valueFrom": {"configMapKeyRef": {"name": "both"}}},
                {"valueFrom": {"secretKeyRef": {"name": "maybe", "optional": true}}}]}],
            "volumes": [{"name": "a", "configMap": {"name": "files"}}, {"secret": {"secretName": "certs"}},
                {"projected": {"sources": [{"secret": {"name": "projected"}}, {"configMap": {"name": "projected"}}]}},
                {"rbd": {"secretRef": {"name": "ceph"}}}, {"csi": {"nodePublishSecretRef": {"name": "csi"}}},
                {"azureFile": {"secretName": "azure"}}, {"persistentVolumeClaim": {"claimName": "data"}}]});
        let cron_job = json!({"apiVersion": "batch/v1", "kind": "CronJob", "spec": {"jobTemplate": {"spec": {"template": {"spec": pod}}}}});
        assert_eq!(
            found(&cron_job).join(" "),
            "ConfigMap/both ConfigMap/files ConfigMap/projected PersistentVolumeClaim/data Secret/azure Secret/ceph \
             Secret/certs Secret/csi Secret/init Secret/maybe? Secret/projected Secret/pull ServiceAccount/web"
        );
    }

    #[test]
    fn service_accounts_and_ingresses_have_secrets_too() {
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "imagePullSecrets": [{"name": "pull"}]});
        let ingress = json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "spec": {"tls": [{"secretName": "tls"}, {}]}});
        assert_eq!(
            [found(&account), found(&ingress)],
            [["Secret/pull"], ["Secret/tls"]]
        );
    }
}
