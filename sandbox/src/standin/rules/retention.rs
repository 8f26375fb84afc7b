//! An update replaces the member's whole object. This is the little that survives it.

use anyhow::{Result, bail};
use serde_json::Value;

use super::markers::*;
use crate::object::{ANNOTATIONS, LABELS, Object};

/// What to write over `live`, unless `live` is someone else's and the manifest does not say to take it.
pub fn overwrite(manifest: &Value, live: &Value, cluster: &str) -> Result<Value> {
    if !is_managed(live) && manifest.annotation(CONFLICT_RESOLUTION) != "overwrite" {
        bail!(
            "resource(kind={}, {}/{}) already exists in the cluster {cluster} \
             and {CONFLICT_RESOLUTION} does not allow taking it over",
            live.kind(),
            live.namespace(),
            live.name(),
        );
    }
    let mut object = manifest.clone();
    for path in [
        "/metadata/resourceVersion",
        "/metadata/finalizers",
        "/metadata/ownerReferences",
    ]
    .iter()
    .chain(retained_paths(manifest))
    {
        keep(&mut object, live, path);
    }
    for (map, record) in [(LABELS, MANAGED_LABELS), (ANNOTATIONS, MANAGED_ANNOTATIONS)] {
        let set_by_karmada: Vec<_> = live.annotation(record).split(',').collect();
        for key in live["metadata"][map].keys() {
            if !set_by_karmada.contains(&key) && manifest["metadata"][map][key].is_null() {
                object["metadata"][map][key] = live["metadata"][map][key].clone();
            }
        }
    }
    match (manifest.api_version(), manifest.kind()) {
        ("v1", "ServiceAccount") => keep_secret_references(&mut object, live),
        ("v1", "Pod") => keep_volume_mounts(&mut object, live),
        _ => {}
    }
    Ok(object)
}

fn retained_paths(manifest: &Value) -> &'static [&'static str] {
    match (manifest.api_version(), manifest.kind()) {
        ("apps/v1", "Deployment") if manifest.label(RETAIN_REPLICAS) == "true" => {
            &["/spec/replicas"]
        }
        ("batch/v1", "Job") => &[
            "/spec/selector/matchLabels",
            "/spec/template/metadata/labels",
        ],
        ("v1", "Service") => &["/spec/clusterIP", "/spec/healthCheckNodePort"],
        ("v1", "Secret") if manifest["type"] == "kubernetes.io/service-account-token" => &["/data"],
        ("v1", "PersistentVolumeClaim") => &["/spec/volumeName"],
        ("v1", "PersistentVolume") => &["/spec/claimRef"],
        ("v1", "Pod") => &[
            "/spec/nodeName",
            "/spec/serviceAccountName",
            "/spec/volumes",
        ],
        _ => &[],
    }
}

fn keep(object: &mut Value, live: &Value, path: &str) {
    if let Some(value) = live.pointer(path) {
        *path
            .split('/')
            .skip(1)
            .fold(object, |parent, key| &mut parent[key]) = value.clone();
    }
}

fn keep_secret_references(account: &mut Value, live: &Value) {
    for field in ["secrets", "imagePullSecrets"] {
        let mut references = account[field].items().to_vec();
        let is_new = |theirs: &&Value| {
            account[field]
                .items()
                .iter()
                .all(|ours| ours["name"] != theirs["name"])
        };
        references.extend(live[field].items().iter().filter(is_new).cloned());
        if !references.is_empty() {
            account[field] = references.into();
        }
    }
}

fn keep_volume_mounts(pod: &mut Value, live: &Value) {
    for field in ["containers", "initContainers"] {
        let containers = pod["spec"].get_mut(field).and_then(Value::as_array_mut);
        for container in containers.into_iter().flatten() {
            if let Some(theirs) = live["spec"][field]
                .items()
                .iter()
                .find(|c| c["name"] == container["name"])
            {
                keep(container, theirs, "/volumeMounts");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::stub;

    fn deployment(replicas: u32) -> Value {
        let mut deployment = stub("apps/v1", "Deployment", "shop", "web");
        deployment.set_label(MANAGED, "true");
        deployment["spec"] = json!({"replicas": replicas});
        deployment
    }

    #[test]
    fn an_unmanaged_object_is_taken_only_under_overwrite() {
        let (mut manifest, live) = (deployment(2), stub("apps/v1", "Deployment", "shop", "web"));
        assert!(
            overwrite(&manifest, &live, "member1")
                .unwrap_err()
                .to_string()
                .contains("already exists")
        );
        manifest.set_annotation(CONFLICT_RESOLUTION, "overwrite");
        assert!(is_managed(&overwrite(&manifest, &live, "member1").unwrap()));
    }

    #[test]
    fn replicas_are_reverted_without_the_retain_label() {
        let mut manifest = deployment(2);
        assert_eq!(
            overwrite(&manifest, &deployment(5), "member1").unwrap()["spec"]["replicas"],
            2
        );
        manifest.set_label(RETAIN_REPLICAS, "true");
        assert_eq!(
            overwrite(&manifest, &deployment(5), "member1").unwrap()["spec"]["replicas"],
            5
        );
    }

    #[test]
    fn the_members_own_labels_stay_and_dropped_ones_go() {
        let mut live = deployment(2);
        live.set_label("local", "yes");
        live.set_label("dropped", "yes");
        live.set_annotation(MANAGED_LABELS, "dropped,karmada.io/managed");
        let written = overwrite(&deployment(2), &live, "member1").unwrap();
        assert_eq!(
            written["metadata"][LABELS],
            json!({"local": "yes", MANAGED: "true"})
        );
    }
}
