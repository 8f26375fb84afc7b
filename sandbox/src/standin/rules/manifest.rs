//! The Work for a template in one cluster, and the manifest that it carries.

use anyhow::Result;
use serde_json::{Value, json};

use super::{markers::*, names, overrides};
use crate::{
    object::{ANNOTATIONS, LABELS, Object, stub},
    standin::crds::WORK_API,
};

/// A Work that delivers `object` as it is. [`seal`] completes it.
pub fn draft(object: &Value, cluster: &str) -> Value {
    let mut work = stub(
        WORK_API,
        "Work",
        &names::execution_space(cluster),
        &names::work(object),
    );
    work["metadata"]["finalizers"] = json!([WORK_FINALIZER]);
    work["spec"]["workload"]["manifests"] = json!([object]);
    work
}

/// The draft of the Work that `binding` calls for in `target`, an entry of its `spec.clusters`.
pub fn render(
    template: &Value,
    binding: &Value,
    target: &Value,
    cluster: &Value,
    policies: &[Value],
) -> Result<Value> {
    let spec = &binding["spec"];
    let mut object = template.clone();
    // The scheduler's count holds until it has seen the template's new one, even if that is none.
    let is_workload = spec["replicas"].is_number() || !spec["replicaRequirements"].is_null();
    if object.api_version() == "apps/v1" && is_workload {
        object["spec"]["replicas"] = target["replicas"].as_i64().unwrap_or_default().into();
    }
    let mut annotations = overrides::apply(&mut object, policies, cluster)?;
    // The template's annotation beats the policy, in both directions.
    annotations[CONFLICT_RESOLUTION] = match object.annotation(CONFLICT_RESOLUTION) {
        own @ ("overwrite" | "abort") => own.into(),
        _ if spec["conflictResolution"] == "Overwrite" => "overwrite".into(),
        _ => "abort".into(),
    };
    if binding.namespace().is_empty() {
        annotations[CLUSTER_BINDING_NAME] = binding.name().into();
    } else {
        annotations[BINDING_NAME] = binding.name().into();
        annotations[BINDING_NAMESPACE] = binding.namespace().into();
    }
    for key in annotations
        .keys()
        .filter(|key| ![APPLIED_OVERRIDES, APPLIED_CLUSTER_OVERRIDES].contains(key))
    {
        object.set_annotation(key, annotations[key].text());
    }
    if template.generation() > 0 {
        object.set_annotation(TEMPLATE_GENERATION, &template.generation().to_string());
    }
    let id = binding_id_label(binding);
    object.set_label(id, binding.label(id));

    let mut work = draft(&object, cluster.name());
    work.set_label(id, binding.label(id));
    work["metadata"][ANNOTATIONS] = annotations;
    let suspension = &spec["suspension"];
    let is_held = suspension["dispatching"] == true
        || suspension["dispatchingOnClusters"]["clusterNames"].has_item(cluster.name());
    work["spec"]["suspendDispatching"] = is_held.into();
    work["spec"]["preserveResourcesOnDeletion"] =
        (spec["preserveResourcesOnDeletion"] == true).into();
    Ok(work)
}

/// Gives a draft its permanent id, and prunes and marks its manifest.
pub fn seal(mut work: Value, id: &str) -> Value {
    work.set_label(WORK_ID, id);
    let mut object = work["spec"]["workload"]["manifests"][0].take();
    object.set_label(MANAGED, "true");
    object.set_label(WORK_ID, id);
    let uid = object.uid().to_owned();
    object.set_annotation(TEMPLATE_UID, &uid);
    object.set_annotation(WORK_NAME, work.name());
    object.set_annotation(WORK_NAMESPACE, work.namespace());
    prune(&mut object);
    // These two lists let a later update tell the keys Karmada dropped from those it never set.
    object.set_annotation(MANAGED_ANNOTATIONS, "");
    for (record, map) in [(MANAGED_LABELS, LABELS), (MANAGED_ANNOTATIONS, ANNOTATIONS)] {
        let mut keys: Vec<_> = object["metadata"][map].keys().collect();
        keys.sort_unstable();
        let keys = keys.join(",");
        object.set_annotation(record, &keys);
    }
    work["spec"]["workload"]["manifests"][0] = object;
    work
}

pub fn carried_by(work: &Value) -> &Value {
    &work["spec"]["workload"]["manifests"][0]
}

/// The manifest of the one last write that releases a preserved object.
pub fn released(manifest: &Value) -> Value {
    let mut object = manifest.clone();
    // Karmada picks the claim markers by the object's scope, not by the policy that set them.
    let (claim_label, claim_annotations) = match manifest.namespace() {
        "" => (CLUSTER_POLICY_ID, &[CLUSTER_POLICY_NAME][..]),
        _ => (POLICY_ID, &[POLICY_NAME, POLICY_NAMESPACE][..]),
    };
    let own = [
        MANAGED_LABELS,
        MANAGED_ANNOTATIONS,
        BINDING_NAME,
        BINDING_NAMESPACE,
        TEMPLATE_UID,
        TEMPLATE_GENERATION,
        WORK_NAME,
        WORK_NAMESPACE,
    ];
    object.remove_keys(
        "/metadata/labels",
        &[claim_label, BINDING_ID, WORK_ID, MANAGED],
    );
    object.remove_keys("/metadata/annotations", &[claim_annotations, &own].concat());
    object
}

fn prune(object: &mut Value) {
    object.remove_keys("", &["status"]);
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|key, _| {
            ["name", "generateName", "namespace", LABELS, ANNOTATIONS].contains(&key.as_str())
        });
    }
    let annotations = "/metadata/annotations";
    match (object.api_version(), object.kind()) {
        ("apps/v1", "Deployment") => {
            object.remove_keys(
                annotations,
                &[
                    "deployment.kubernetes.io/revision",
                    "deployment.kubernetes.io/revision-history",
                ],
            );
        }
        ("batch/v1", "Job") => prune_job(object),
        ("v1", "Service") if object["spec"]["clusterIP"] != "None" => {
            object.remove_keys("/spec", &["clusterIP", "clusterIPs"])
        }
        ("v1", "ServiceAccount") => {
            let generated = format!("{}-token-", object.name());
            if let Some(Value::Array(secrets)) = object.get_mut("secrets") {
                secrets.retain(|secret| !secret["name"].text().starts_with(&generated));
            }
        }
        ("v1", "Secret") if object["type"] == "kubernetes.io/service-account-token" => {
            object.remove_keys("", &["data"]);
            object.remove_keys(annotations, &["kubernetes.io/service-account.uid"]);
        }
        ("v1", "PersistentVolumeClaim") => {
            object.remove_keys(annotations, &["volume.kubernetes.io/selected-node"])
        }
        _ => {}
    }
}

fn prune_job(job: &mut Value) {
    job.remove_keys("/spec", &["ttlSecondsAfterFinished"]);
    if job["spec"]["manualSelector"] != true {
        let generated = [
            "controller-uid",
            "batch.kubernetes.io/controller-uid",
            "job-name",
            "batch.kubernetes.io/job-name",
        ];
        job.remove_keys("/spec/selector/matchLabels", &generated[..2]);
        job.remove_keys("/spec/template/metadata/labels", &generated);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn work_for(template: &Value, binding_spec: Value) -> Value {
        let mut binding = stub("", "", "shop", "web-service");
        binding["spec"] = binding_spec;
        let cluster = stub("", "", "", "member1");
        seal(
            render(template, &binding, &json!({}), &cluster, &[]).unwrap(),
            "id",
        )
    }

    fn service() -> Value {
        stub("v1", "Service", "shop", "web")
    }

    #[test]
    fn the_templates_annotation_beats_the_policy() {
        for (own, policy, expected) in [
            ("", "Overwrite", "overwrite"),
            ("abort", "Overwrite", "abort"),
            ("overwrite", "Abort", "overwrite"),
            ("Overwrite", "Abort", "abort"),
        ] {
            let mut template = service();
            template.set_annotation(CONFLICT_RESOLUTION, own);
            let work = work_for(&template, json!({"conflictResolution": policy}));
            assert_eq!(
                carried_by(&work).annotation(CONFLICT_RESOLUTION),
                expected,
                "{own} under {policy}"
            );
        }
    }

    #[test]
    fn a_service_loses_its_cluster_ip_but_keeps_its_node_port() {
        let mut template = service();
        template["spec"] = json!({"clusterIP": "10.96.0.9", "ports": [{"nodePort": 30080}]});
        assert_eq!(
            carried_by(&work_for(&template, json!({})))["spec"],
            json!({"ports": [{"nodePort": 30080}]})
        );
    }

    #[test]
    fn a_suspension_holds_only_the_clusters_it_names() {
        for (named, is_held) in [("member1", true), ("member2", false)] {
            let spec = json!({"suspension": {"dispatchingOnClusters": {"clusterNames": [named]}}});
            assert_eq!(
                work_for(&service(), spec)["spec"]["suspendDispatching"],
                is_held
            );
        }
    }

    #[test]
    fn release_leaves_only_the_conflict_annotation() {
        let object = released(carried_by(&work_for(&service(), json!({}))));
        assert_eq!(object["metadata"][LABELS], json!({}));
        assert_eq!(
            object["metadata"][ANNOTATIONS],
            json!({CONFLICT_RESOLUTION: "abort"})
        );
    }
}
