//! The findings of a migration, and the checks of one object in one member.

use karmada_gateway_proto::v1::Finding;
use model::cluster::Cluster;
use model::finding::Code;
use model::key::Key;
use model::markers::KUBEFED_MANAGED;
use model::object::{Object, group_of};
use model::snapshot::Snapshot;
use model::text::some_of;
use model::{CONTROL_PLANE, names};
use serde_json::Value;

use super::skips::is_finished_job;
use super::source::Source;
use super::survey::Survey;

/// Findings about a member, from its Cluster object.
pub fn of_cluster(cluster: &Cluster) -> Option<Finding> {
    let name = cluster.name();
    (!cluster.is_ready()).then(|| {
        Code::ClusterNotReady.finding(
            name,
            None,
            format!("Karmada reports {name} as not ready, and writes to no such cluster"),
        )
    })
}

pub fn of_namespace(namespace: &str, on_plane: Option<&Value>) -> Option<Finding> {
    let (code, message) = if names::is_reserved_namespace(namespace) {
        (
            Code::NotPropagated,
            format!("Karmada propagates nothing from its own namespace {namespace}"),
        )
    } else if on_plane.is_some_and(Object::is_being_deleted) {
        (
            Code::BeingDeleted,
            format!("the namespace {namespace} is being deleted on the control plane"),
        )
    } else if namespace.starts_with("kube-") {
        let ignored = "Karmada ignores it unless its --skipped-propagating-namespaces was changed";
        (
            Code::SystemNamespace,
            format!("{namespace} holds the cluster's own components, and {ignored}"),
        )
    } else {
        return None;
    };
    Some(code.finding(CONTROL_PLANE, None, message))
}

pub fn of_object(survey: &Survey, source: &Source, key: &Key, live: &Value) -> Vec<Finding> {
    let (group, kind) = live.group_kind();
    let mut found = Vec::new();
    let mut find =
        |code: Code, message: String| found.push(code.about(key, source.name(), message));
    match (group, kind) {
        ("", "Namespace") => find(
            Code::NotPropagated,
            format!(
                "once Karmada manages {key}, it can delete it with all that it holds; migrate its objects with all"
            ),
        ),
        ("", "Node") => find(Code::NotPropagated, format!("{key} is part of its cluster")),
        _ if names::is_never_propagated(group, kind) => {
            find(Code::NotPropagated, format!("Karmada propagates no {kind}"))
        }
        _ if !names::can_bind(kind, &key.name) => find(
            Code::NotPropagated,
            format!(
                "Karmada cannot bind {key}, because {:?} is not a valid name for a binding; exclude it",
                names::binding(kind, &key.name)
            ),
        ),
        _ => {}
    }
    let is_candidate =
        |key: &Key| source.objects.contains_key(key) && !source.skips.contains_key(key);
    if survey.new_types.contains(&key.kind) && !is_candidate(&key.definition()) {
        find(
            Code::TypeMissing,
            format!(
                "the control plane does not serve the type of {key}, and its \
                 definition is not being migrated; install that, or exclude the type"
            ),
        );
    }
    if live.label(KUBEFED_MANAGED) == "true" && !survey.is_handover {
        find(
            Code::KubefedManaged,
            format!(
                "KubeFed manages {key}, and the two would undo each other's writes; use POST /v1/kubefed/migrations"
            ),
        );
    }
    if live.is_being_deleted() {
        find(Code::BeingDeleted, format!("{key} is being deleted"));
    }
    if let Some(autoscaler) = source
        .autoscaler_of(live)
        .filter(|_| !can_retain_replicas(live))
    {
        find(
            Code::AutoscaledReplicas,
            format!(
                "Karmada will keep resetting the replicas of {key}, which HorizontalPodAutoscaler {} sets",
                autoscaler.name()
            ),
        );
    }
    if is_finished_job(live) {
        find(
            Code::FinishedJob,
            format!(
                "{key} has finished, and Karmada will run it again if it is deleted in the member"
            ),
        );
    } else if (group, kind) == ("batch", "Job") {
        find(
            Code::UnfinishedJob,
            format!(
                "once {key} has finished, delete its template: Karmada will run it again if it is deleted in the member"
            ),
        );
    }
    if (group, kind) == ("batch", "Job") && !live["spec"]["ttlSecondsAfterFinished"].is_null() {
        find(
            Code::JobTtl,
            format!(
                "Karmada removes ttlSecondsAfterFinished from {key}, so it will stay when it has finished"
            ),
        );
    }

    found
}

/// Karmada honours the retain-replicas label on no other built-in kind.
pub fn can_retain_replicas(live: &Value) -> bool {
    live.group_kind() == ("apps", "Deployment")
}

/// A binding's name leaves out the API group, and tells neither case nor `:` from `.`.
pub fn of_binding_name(snapshot: &Snapshot, key: &Key) -> Option<Finding> {
    let name = key.binding().name;
    let (_, _, taken) = snapshot
        .bound()
        .find(|(_, _, binding)| (binding.namespace(), binding.name()) == (&key.namespace, &name))?;
    let owner = taken.template();
    let is_another = (group_of(&owner.api_version), &owner.name) != (key.kind.group(), &key.name);
    let message = format!(
        "Karmada cannot bind {key}, because {owner} of {} has the binding {name}; exclude it",
        owner.api_version
    );
    is_another.then(|| Code::NotPropagated.about(key, CONTROL_PLANE, message))
}

/// A workload with `propagateDeps` would take the new template to its own clusters, unsuspended.
pub fn of_leaders(snapshot: &Snapshot, key: &Key, clusters: &[String]) -> Option<Finding> {
    let mut leaders = snapshot
        .bound()
        .filter(|(_, _, binding)| binding.dependencies().contains(key));
    leaders.find_map(|(_, _, leader)| {
        let others: Vec<_> = leader
            .clusters()
            .into_iter()
            .filter(|other| clusters.iter().all(|ours| ours != other))
            .collect();
        let message = format!(
            "{} has propagateDeps, so Karmada would also send {key} to {}",
            leader.template(),
            some_of(&others)
        );
        Some(Code::WrongPlacement.about(key, others.first()?, message))
    })
}
