//! The findings of a migration, and the checks of one object in one member.

use karmada_gateway_proto::v1::Finding;
use model::finding::{FindingCode, codes};
use model::key::Key;
use model::markers::KUBEFED_MANAGED;
use model::object::{Object, group_of};
use model::text::some_of;
use model::{CONTROL_PLANE, binding, names};
use serde_json::Value;

use super::skips::is_finished_job;
use super::source::Source;
use super::survey::Survey;

codes! {
    MissingDependency  "MISSING_DEPENDENCY"    Warning
    NothingSelected    "NOTHING_SELECTED"      Warning
    MasksEdits         "OVERRIDE_MASKS_EDITS"  Warning
    FieldsRestored     "FIELDS_RESTORED"       Warning
    ZeroReplicas       "ZERO_REPLICAS"         Warning
    OverridesUnchecked "OVERRIDES_UNCHECKED"   Warning
    UnfinishedJob      "UNFINISHED_JOB"        Warning
    PlacementPinned    "PLACEMENT_PINNED"      Warning
    StaysFederated     "STAYS_FEDERATED"       Warning
    SystemNamespace    "SYSTEM_NAMESPACE"      Risk
    TypesNotListed     "TYPES_NOT_LISTED"      Risk
    AutoscaledReplicas "AUTOSCALED_REPLICAS"   Risk
    FinishedJob        "FINISHED_JOB"          Risk
    JobTtl             "JOB_TTL"               Risk
    ActsOnPlane        "ACTS_ON_CONTROL_PLANE" Risk
    SecretDiffers      "SECRET_DIFFERS"        Risk
    BroadOverride      "BROAD_OVERRIDE"        Risk
    WouldChange        "WOULD_CHANGE"          Risk
    BreachesPause      "BREACHES_PAUSE"        Risk
    ClusterNotReady    "CLUSTER_NOT_READY"     Blocker
    KarmadaTooOld      "KARMADA_TOO_OLD"       Blocker
    NotPropagated      "NOT_PROPAGATED"        Blocker
    TypeMissing        "TYPE_MISSING"          Blocker
    TemplateRejected   "TEMPLATE_REJECTED"     Blocker
    BeingDeleted       "BEING_DELETED"         Blocker
    TemplateExists     "TEMPLATE_EXISTS"       Blocker
    RivalPolicy        "RIVAL_POLICY"          Blocker
    FailingOverride    "FAILING_OVERRIDE"      Blocker
    WrongPlacement     "WRONG_PLACEMENT"       Blocker
    ObjectChanged      "OBJECT_CHANGED"        Blocker
    PodsReplaced       "PODS_REPLACED"         Blocker
    TakeoverRejected   "TAKEOVER_REJECTED"     Blocker
    KubefedManaged     "KUBEFED_MANAGED"       Blocker
    ClusterNotMapped   "CLUSTER_NOT_MAPPED"    Blocker
    CopyMissing        "COPY_MISSING"          Blocker
    PendingChanges     "PENDING_CHANGES"       Blocker
    CannotPreserve     "CANNOT_PRESERVE"       Blocker
    SharedPolicy       "SHARED_POLICY"         Blocker
}

impl Code {
    pub fn about(self, key: &Key, cluster: &str, message: String) -> Finding {
        self.finding(cluster, Some(key.reference()), message)
    }
}

/// Findings about a member, from its Cluster object.
pub fn of_cluster(cluster: &Value) -> Option<Finding> {
    let name = cluster.name();
    let is_ready = cluster
        .condition("Ready")
        .is_some_and(|ready| ready["status"] == "True");
    (!is_ready).then(|| {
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
                "the control plane does not serve the type of {key}, and its definition is not being migrated; install that, or exclude the type"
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
    if let Some(effect) = effect_on_plane(live) {
        find(
            Code::ActsOnPlane,
            format!("a template is a real object, so {key} would also {effect}"),
        );
    }
    found
}

/// Karmada honours the retain-replicas label on no other built-in kind.
pub fn can_retain_replicas(live: &Value) -> bool {
    live.group_kind() == ("apps", "Deployment")
}

fn effect_on_plane(live: &Value) -> Option<&'static str> {
    // A member's ServiceAccounts cannot log in to the control plane, but its users may.
    let names_people = live
        .items("/subjects")
        .iter()
        .any(|subject| subject.kind() != "ServiceAccount");
    let is_aggregated = live["metadata"]["labels"]
        .as_object()
        .is_some_and(|labels| labels.keys().any(|key| key.contains("/aggregate-to-")));
    match live.group_kind() {
        ("rbac.authorization.k8s.io", "ClusterRole") if is_aggregated => {
            Some("add its rules to the control plane's aggregated roles")
        }
        ("rbac.authorization.k8s.io", "ClusterRoleBinding") => {
            Some("grant its role on the whole control plane")
        }
        ("rbac.authorization.k8s.io", "RoleBinding") if names_people => {
            Some("grant its role to those users on the control plane")
        }
        ("admissionregistration.k8s.io", _) => Some("take part in the control plane's admission"),
        ("apiregistration.k8s.io" | "flowcontrol.apiserver.k8s.io", _) => {
            Some("change how the control plane serves requests")
        }
        ("apiextensions.k8s.io", _) if live["spec"]["conversion"]["strategy"] == "Webhook" => {
            Some("make the control plane call its conversion webhook")
        }
        _ => None,
    }
}

/// A binding's name leaves out the API group, and tells neither case nor `:` from `.`.
pub fn of_binding_name(bindings: &[Value], key: &Key) -> Option<Finding> {
    let name = names::binding(&key.kind.kind, &key.name);
    let taken = bindings
        .iter()
        .find(|it| it.name() == name && it.namespace() == key.namespace)?;
    let owner = binding::template(taken);
    let is_another = (group_of(&owner.api_version), &owner.name) != (key.kind.group(), &key.name);
    let message = format!(
        "Karmada cannot bind {key}, because {owner} of {} has the binding {name}; exclude it",
        owner.api_version
    );
    is_another.then(|| Code::NotPropagated.about(key, CONTROL_PLANE, message))
}

/// A workload with `propagateDeps` would take the new template to its own clusters, unsuspended.
pub fn of_leaders(bindings: &[Value], key: &Key, clusters: &[String]) -> Option<Finding> {
    let mut leaders = bindings
        .iter()
        .filter(|binding| binding.flag("/spec/propagateDeps"));
    leaders.find_map(|leader| {
        let needs: Vec<Value> =
            serde_json::from_str(leader.annotation("resourcebinding.karmada.io/dependencies"))
                .ok()?;
        needs
            .iter()
            .find(|it| it.kind() == key.kind.kind && it["name"] == key.name)?;
        let others: Vec<_> = binding::clusters(leader)
            .into_iter()
            .filter(|other| clusters.iter().all(|ours| ours != other))
            .collect();
        let message = format!(
            "{} has propagateDeps, so Karmada would also send {key} to {}",
            binding::template(leader),
            some_of(&others)
        );
        Some(Code::WrongPlacement.about(key, others.first()?, message))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_code_with_its_severity() {
        Code::assert_listed_in(concat!(
            include_str!("../../../docs/migration.md"),
            include_str!("../../../docs/kubefed.md"),
            include_str!("../../../docs/rollback.md")
        ));
    }
}
