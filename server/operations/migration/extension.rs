//! Adds clusters to the policy of templates that exist already.
//!
//! The new clusters are staged as any others are, suspended and under `Abort`. The policy must keep
//! preserving for its old clusters meanwhile, which is why undoing this takes more care.

use model::key::Key;
use model::markers::{CONFLICT_RESOLUTION, claimant};
use model::object::Object;
use model::policy::Policy;
use model::snapshot::Snapshot;
use model::text::plain;
use serde_json::{Value, json};

/// On a policy from its staging to its commit: the id of the job that is extending it.
pub const EXTENDED_BY_JOB: &str = "gateway.karmada.io/extending";
pub const CLUSTER_NAMES: &str = "/spec/placement/clusterAffinity/clusterNames";

/// The annotation that holds the id of the last job to add a cluster to a policy.
pub fn added_by(cluster: &str) -> String {
    format!("gateway.karmada.io/added-{cluster}")
}

/// The policy of the object's own scope that has claimed a template.
pub fn policy_of(key: &Key, template: &Value) -> Option<Key> {
    claimant(template).filter(|policy| policy.namespace == key.namespace)
}

/// Whether a placement is a plain list of clusters, so that editing the list affects no other.
pub fn is_plain_list(policy: &Value) -> bool {
    let placement = &policy["spec"]["placement"];
    let has_only = |part: &Value, allowed: &[&str]| {
        part.as_object()
            .is_some_and(|fields| fields.keys().all(|key| allowed.contains(&key.as_str())))
    };
    !policy.items(CLUSTER_NAMES).is_empty()
        && has_only(
            placement,
            &["clusterAffinity", "clusterTolerations", "replicaScheduling"],
        )
        && has_only(&placement["clusterAffinity"], &["clusterNames"])
        && (placement["replicaScheduling"].is_null()
            || placement["replicaScheduling"]["replicaSchedulingType"] == "Duplicated")
        && policy["spec"]["activationPreference"] != "Lazy"
}

/// Why adding `clusters` to the policy of these templates could do more than adopt their namesakes.
pub fn obstacle(
    policy: Option<&Policy>,
    templates: &[&Value],
    clusters: &[String],
    snapshot: &Snapshot,
) -> Option<String> {
    let Some(policy) = policy else {
        return Some(
            "no policy of its own scope has claimed it; delete it there, or exclude the object"
                .to_owned(),
        );
    };
    let is_migrated = |selector: &&Value| {
        templates.iter().any(|template| {
            (template.kind(), template.name()) == (selector.kind(), selector.text("/name"))
        })
    };
    let stranger = policy
        .items("/spec/resourceSelectors")
        .iter()
        .find(|selector| !is_migrated(selector));
    let taint = clusters
        .iter()
        .filter_map(|name| snapshot.clusters.get(name))
        .find_map(|cluster| policy.spec.placement.untolerated_taint(cluster));
    let why = if templates
        .iter()
        .any(|template| !template.annotation(CONFLICT_RESOLUTION).is_empty())
    {
        "is overruled by the template's conflict-resolution annotation, which karmadactl \
         promote sets; release it, and migrate it from all its clusters at once"
            .to_owned()
    } else if let Some(selector) = stranger {
        format!(
            "also selects {} {}, which is not being migrated from there",
            selector.kind(),
            selector["name"].as_str().unwrap_or("objects")
        )
    } else if !is_plain_list(policy) {
        "is Lazy, or its placement is more than a list of clusters".to_owned()
    } else if let Some(listed) = policy
        .items(CLUSTER_NAMES)
        .iter()
        .find(|listed| clusters.iter().any(|new| *listed == new))
    {
        format!(
            "names {} already; trace the template to see why it is not there",
            plain(listed)
        )
    } else if !policy.spec.suspension.clusters().is_empty() {
        "is suspended".to_owned()
    } else if policy.spec.propagate_deps {
        "has propagateDeps, and Karmada does not suspend what that sends".to_owned()
    } else if policy.spec.conflict_resolution != "Overwrite"
        || !policy.spec.preserve_resources_on_deletion
    {
        "lacks conflictResolution: Overwrite or preserveResourcesOnDeletion".to_owned()
    } else {
        format!("does not tolerate the taint {}", taint?.key)
    };
    Some(format!("{} {why}", policy.reference()))
}

/// A merge patch that removes clusters from a plain list.
pub fn without(policy: &Value, clusters: &[String]) -> Value {
    let kept = policy
        .items(CLUSTER_NAMES)
        .iter()
        .filter(|name| clusters.iter().all(|cluster| *name != cluster));
    json!({"spec": {"placement": {"clusterAffinity": {"clusterNames": Vec::from_iter(kept)}}}})
}

/// A merge patch that adds clusters to a plain list.
pub fn with(policy: &Value, clusters: &[String]) -> Value {
    let mut patch = without(policy, clusters);
    if let Some(Value::Array(names)) = patch.pointer_mut(CLUSTER_NAMES) {
        names.extend(clusters.iter().map(|name| json!(name)));
    }
    patch
}

pub fn stage_patch(policy: &Value, clusters: &[String], job: &str) -> Value {
    let mut patch = with(policy, clusters);
    patch["spec"]["suspension"] = json!({"dispatchingOnClusters": {"clusterNames": clusters}});
    patch["spec"]["conflictResolution"] = "Abort".into();
    patch["metadata"] = json!({"annotations": {EXTENDED_BY_JOB: job}});
    for cluster in clusters {
        patch.set_metadata("annotations", &added_by(cluster), job);
    }
    patch
}

pub fn lists_all(policy: &Value, clusters: &[String]) -> bool {
    clusters.iter().all(|cluster| {
        policy
            .items(CLUSTER_NAMES)
            .iter()
            .any(|name| name == cluster)
    })
}
