//! Adds clusters to the policy of templates that exist already.
//!
//! The new clusters are staged as any others are, suspended and under `Abort`. The policy must keep
//! preserving for its old clusters meanwhile, which is why undoing this takes more care.

use std::collections::BTreeSet;

use model::key::Key;
use model::kinds::DEFINITIONS;
use model::markers::{CONFLICT_RESOLUTION, added_by, claimant};
use model::object::Object;
use model::policy::{CLUSTER_NAMES, Policy, is_plain_list, with_clusters};
use model::snapshot::Snapshot;
use model::text::{plain, some_of};
use serde_json::{Value, json};

/// On a policy from its staging to its commit: the id of the job that is extending it.
pub const EXTENDED_BY_JOB: &str = "gateway.karmada.io/extending";

/// The policy of the object's own scope that has claimed a template.
pub fn policy_of(key: &Key, template: &Value) -> Option<Key> {
    claimant(template).filter(|policy| policy.namespace == key.namespace)
}

/// Why adding `clusters` to the policy of these templates could do more than adopt their namesakes.
pub fn obstacle(
    policy: Option<&Policy>,
    templates: &[&Value],
    clusters: &[String],
    snapshot: &Snapshot,
) -> Option<String> {
    let Some(policy) = policy else {
        let is_it = |key: &Key| {
            templates
                .iter()
                .any(|template| key.names(&template.reference()))
        };
        let serving = snapshot
            .bound()
            .filter(|(key, ..)| is_it(key))
            .flat_map(|(_, _, binding)| binding.clusters());
        let serving: BTreeSet<_> = serving.collect();
        return Some(
            if templates
                .iter()
                .any(|template| template.kind() == DEFINITIONS.kind)
            {
                "deleting it would delete every template of its type, so exclude it, or roll those back first".to_owned()
            } else if serving.is_empty()
                && templates
                    .iter()
                    .all(|template| claimant(template).is_none())
            {
                "no policy places it; exclude the object, or delete that template if nothing on the control plane uses it".to_owned()
            } else {
                format!(
                    "it serves {}, under no policy of its own scope, so deleting it would delete it there; exclude the object, \
                 or release it and the workloads that need it with POST /v1/migrations/release, and migrate them from all \
                     their clusters at once",
                    some_of(serving)
                )
            },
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

pub fn stage_patch(policy: &Value, clusters: &[String], job: &str) -> Value {
    let mut patch = with_clusters(policy, clusters);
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
