//! Separates what a user wrote in an object from what its cluster added.

use serde_json::{Value, json};

use crate::markers::{KUBEFED_MANAGED, is_marker};
use crate::object::Object;

const JOB_LABELS: [&str; 4] = [
    "controller-uid",
    "job-name",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
];

/// The object without its status, Karmada's markers, and whatever its own cluster assigned.
///
/// Karmada prunes the same fields from each Work, or retains the member's, so a takeover changes
/// none of them, except that a Job loses its TTL.
pub fn portable(object: &Value) -> Value {
    let mut portable = object.clone();
    portable.discard("/status");
    portable.keep_keys("/metadata", |key| {
        matches!(key, "name" | "namespace" | "labels" | "annotations")
    });
    portable.keep_keys("/metadata/labels", |key| {
        !is_marker(key) && key != KUBEFED_MANAGED
    });
    portable.keep_keys("/metadata/annotations", |key| !is_marker(key));
    match object.group_kind() {
        ("apps", "Deployment") => {
            portable.keep_keys("/metadata/annotations", |key| {
                !key.starts_with("deployment.kubernetes.io/revision")
            });
        }
        ("apps", "DaemonSet") => {
            portable.keep_keys("/metadata/annotations", |key| {
                key != "deprecated.daemonset.template.generation"
            });
        }
        ("batch", "Job") => {
            portable.discard("/spec/ttlSecondsAfterFinished");
            if !object.flag("/spec/manualSelector") {
                portable.discard("/spec/selector");
                portable.keep_keys("/spec/template/metadata/labels", |key| {
                    !JOB_LABELS.contains(&key)
                });
            }
        }
        ("", "Service") => {
            portable.discard("/spec/healthCheckNodePort");
            if object.text("/spec/clusterIP") != "None" {
                portable.discard("/spec/clusterIP");
                portable.discard("/spec/clusterIPs");
            }
        }
        ("", "ServiceAccount") => {
            let token_prefix = format!("{}-token-", object.name());
            let secrets = object.items("/secrets").iter();
            let secrets: Vec<_> = secrets
                .filter(|secret| !secret.text("/name").starts_with(&token_prefix))
                .collect();
            portable.discard("/secrets");
            if !secrets.is_empty() {
                portable["secrets"] = json!(secrets);
            }
        }
        ("", "PersistentVolumeClaim") => {
            // Sent elsewhere, a claim that names this cluster's volume would be lost.
            if !object
                .annotation("pv.kubernetes.io/bound-by-controller")
                .is_empty()
            {
                portable.discard("/spec/volumeName");
            }
            portable.keep_keys("/metadata/annotations", |key| !is_about_binding(key));
        }
        ("", "PersistentVolume") => {
            portable.discard("/spec/claimRef");
            portable.keep_keys("/metadata/annotations", |key| !is_about_binding(key));
        }
        _ => {}
    }
    portable
}

fn is_about_binding(annotation: &str) -> bool {
    let starts = [
        "pv.kubernetes.io/",
        "volume.kubernetes.io/",
        "volume.beta.kubernetes.io/storage-provisioner",
    ];
    starts.iter().any(|start| annotation.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deployment_keeps_only_what_its_owner_wrote() {
        let live = json!({"apiVersion": "apps/v1", "kind": "Deployment", "status": {"replicas": 1}, "spec": {"replicas": 1},
            "metadata": {"name": "web", "namespace": "shop", "uid": "1", "finalizers": ["x"], "generateName": "w",
                "labels": {"app": "web", "resourcetemplate.karmada.io/retain-replicas": "true"},
                "annotations": {"deployment.kubernetes.io/revision": "3", "work.karmada.io/conflict-resolution": "overwrite"}}});
        let expected = json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"replicas": 1},
            "metadata": {"name": "web", "namespace": "shop",
                "labels": {"app": "web", "resourcetemplate.karmada.io/retain-replicas": "true"}}});
        assert_eq!(portable(&live), expected);
    }

    #[test]
    fn only_a_headless_service_keeps_its_cluster_ip() {
        let spec = |ip| {
            portable(
                &json!({"apiVersion": "v1", "kind": "Service", "spec": {"clusterIP": ip, "clusterIPs": [ip]}}),
            )
        };
        assert_eq!(spec("10.96.0.7")["spec"], json!({}));
        assert_eq!(
            spec("None")["spec"],
            json!({"clusterIP": "None", "clusterIPs": ["None"]})
        );
    }

    #[test]
    fn a_custom_kind_with_a_built_in_name_is_left_whole() {
        let custom =
            json!({"apiVersion": "example.com/v1", "kind": "Service", "spec": {"clusterIP": "x"}});
        assert_eq!(portable(&custom), custom);
    }
}
