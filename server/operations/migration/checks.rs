//! The findings of a migration, and the checks of one object in one member.

use karmada_gateway_proto::v1::Finding;
use model::CONTROL_PLANE;
use model::adoption::{self, Tool};
use model::cluster::Cluster;
use model::finding::Code;
use model::key::Key;
use model::markers::KUBEFED_MANAGED;
use model::object::{Object, group_of};
use model::snapshot::Snapshot;
use model::text::some_of;
use serde_json::Value;

use super::skips::{self, Skip, is_finished_job};
use super::source::Source;
use super::survey::Survey;

const FLUX_RECONCILE: &str = "kustomize.toolkit.fluxcd.io/reconcile";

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
    let leaving = on_plane.filter(|stored| stored.is_being_deleted()).map(|_| {
        (Code::BeingDeleted, format!("the namespace {namespace} is being deleted on the control plane; wait until it has gone"))
    });
    let (code, message) = leaving.or_else(|| adoption::of_namespace(namespace))?;
    Some(code.finding(CONTROL_PLANE, None, message))
}

pub fn of_object(survey: &Survey, source: &Source, key: &Key, live: &Value) -> Vec<Finding> {
    let (group, kind) = live.group_kind();
    let mut found = Vec::new();
    let mut find =
        |code: Code, message: String| found.push(code.about(key, source.name(), message));
    if (group, kind) == ("", "Namespace") {
        find(
            Code::NotPropagated,
            format!(
                "once Karmada manages {key}, it can delete it with all that it holds; migrate its objects with all"
            ),
        );
    }
    for (code, message) in adoption::of_object(key, live)
        .into_iter()
        .chain(of_writers(source, key, live))
    {
        find(code, message);
    }
    if let Some(interpreter) = adoption::retention_of(key, &survey.interpreters) {
        find(
            Code::RetentionCustomized,
            format!(
                "{} decides what Karmada keeps of {key} in the member, in place of its built-in rule, and the proof cannot \
             see what that does; accept this once you have read that it keeps {}",
                interpreter.reference(),
                if source.autoscaler_of(live).is_some() {
                    "the replicas"
                } else {
                    "what the member assigns"
                }
            ),
        );
    }
    let is_candidate = |key: &Key| {
        source.objects.contains_key(key)
            && source
                .skips
                .get(key)
                .is_none_or(|skip| *skip == Skip::DefinitionOnly)
    };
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
                "KubeFed manages {key}, and the two would undo each other's writes; if KubeFed no longer runs, \
                 remove its label {KUBEFED_MANAGED}; otherwise use POST /v1/kubefed/migrations"
            ),
        );
    }
    if live.is_being_deleted() {
        find(
            Code::BeingDeleted,
            format!("{key} is being deleted; leave it out, or wait until it has gone"),
        );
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
                "once {key} has finished, delete it with deleteWorkloads: Karmada will run it again if it is deleted in the member"
            ),
        );
    }
    found
}

/// Who would fight Karmada over an object.
fn of_writers(source: &Source, key: &Key, live: &Value) -> Vec<(Code, String)> {
    let mut writers = adoption::live_writers(live);
    for (manager, paths) in &mut writers {
        // An autoscaler has findings of its own, and leaves its mark when it has gone.
        let is_autoscaler =
            source.autoscaler_of(live).is_some() || *manager == "kube-controller-manager";
        paths.retain(|path| !is_autoscaler || path != "/spec/replicas");
    }
    let of_fields = writers
        .into_iter()
        .filter(|(_, paths)| !paths.is_empty())
        .map(|(manager, paths)| format!("{manager:?} has written {}", some_of(paths)))
        .collect::<Vec<_>>();
    let mut found = Vec::from_iter(skips::writer_of(live).or(Some(of_fields.join(", and ")).filter(|why| !why.is_empty())).map(|why| {
        (Code::LiveWriter, format!("Karmada will revert every write to {key} in the member, and {why}; leave it out, unless that has stopped for good"))
    }));
    let is_suspended =
        [live.label(FLUX_RECONCILE), live.annotation(FLUX_RECONCILE)].contains(&"disabled");
    let (tool, way) = match adoption::tool(live) {
        None => return found,
        Some(Tool::FluxKustomization) if is_suspended => return found,
        Some(Tool::ArgoCd) => (
            "Argo CD",
            "turn off its Application's automated sync, and run argocd app delete --cascade=false (kubectl would delete the app too)",
        ),
        Some(Tool::FluxKustomization) => (
            "Flux",
            "suspend its Kustomization and set prune: false there",
        ),
        Some(Tool::FluxRelease) => (
            "Flux",
            "suspend its HelmRelease, and keep it suspended if you delete it",
        ),
        Some(Tool::Helm) => {
            found.push((Code::HelmManaged, format!(
                "{key} is part of the Helm release {}; from now on run helm upgrade --install against the control plane, \
                 with the shared values that GET /v1/export shows, and never helm uninstall in the member", live.annotation("meta.helm.sh/release-name")
            )));
            return found;
        }
    };
    found.push((Code::GitOpsManaged, format!(
        "{tool} has marked {key} as its own, and while it reconciles it there, the two undo each other's writes; \
         first {way}, then accept this and point {tool} at the control plane"
    )));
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
        "Karmada cannot bind {key}, because {owner} of {} has the binding {name}; leave it out",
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
