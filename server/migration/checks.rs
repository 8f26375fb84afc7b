//! What a migration skips, and what it reports as a finding.

use karmada_gateway_proto::v1::Finding;
use serde_json::Value;

use super::survey::{Key, Survey};
use crate::finding::{FindingCode, codes};
use crate::karmada::{self, markers};
use crate::object::{Object, group_of};

codes! {
    MissingDependency  "MISSING_DEPENDENCY"  Warning
    SystemNamespace    "SYSTEM_NAMESPACE"    Risk
    AutoscaledReplicas "AUTOSCALED_REPLICAS" Risk
    FinishedJob        "FINISHED_JOB"        Risk
    ClusterNotReady    "CLUSTER_NOT_READY"   Blocker
    NotPropagated      "NOT_PROPAGATED"      Blocker
    BeingDeleted       "BEING_DELETED"       Blocker
    TemplateExists     "TEMPLATE_EXISTS"     Blocker
    RivalPolicy        "RIVAL_POLICY"        Blocker
    ZeroReplicas       "ZERO_REPLICAS"       Blocker
    JobTtl             "JOB_TTL"             Blocker
    ObjectChanged      "OBJECT_CHANGED"      Blocker
    WrongPlacement     "WRONG_PLACEMENT"     Blocker
    WouldChange        "WOULD_CHANGE"        Blocker
    PodsReplaced       "PODS_REPLACED"       Blocker
}

/// The reason and message, if this object is none of the migration's business.
pub fn reason_to_skip(live: &Value) -> Option<(&'static str, String)> {
    if markers::is_managed(live) {
        return Some(("ALREADY_MANAGED", "Karmada manages it already".to_owned()));
    }
    if let Some(owner) = live
        .items("/metadata/ownerReferences")
        .iter()
        .find(|owner| owner.flag("/controller"))
    {
        return Some((
            "CONTROLLER_OWNED",
            format!(
                "{} {} controls it; migrate that instead",
                owner.kind(),
                owner.text("/name")
            ),
        ));
    }
    let is_generated = match live.group_kind() {
        ("", "ServiceAccount") => live.name() == "default",
        ("", "ConfigMap") => live.name() == "kube-root-ca.crt",
        ("", "Secret") => live["type"] == "kubernetes.io/service-account-token",
        ("", "Endpoints") => !live.label("endpoints.kubernetes.io/managed-by").is_empty(),
        _ => false,
    };
    is_generated.then(|| ("GENERATED", "each cluster makes its own".to_owned()))
}

/// Findings about the member and the namespace.
pub fn of_place(survey: &Survey) -> Vec<Finding> {
    let (cluster, namespace) = (survey.cluster.name(), &survey.namespace);
    let mut found = Vec::new();
    if survey
        .cluster
        .condition("Ready")
        .is_none_or(|ready| ready["status"] != "True")
    {
        found.push((
            Code::ClusterNotReady,
            format!("Karmada reports {cluster} as not ready, and writes to no such cluster"),
        ));
    }
    if karmada::is_reserved_namespace(namespace) {
        found.push((
            Code::NotPropagated,
            format!("Karmada propagates nothing from its own namespace {namespace}"),
        ));
    } else if namespace.starts_with("kube-") {
        let message = format!(
            "{namespace} holds the cluster's own components, and Karmada ignores it unless its --skipped-propagating-namespaces was changed"
        );
        found.push((Code::SystemNamespace, message));
    }
    if survey
        .plane
        .namespace
        .as_ref()
        .is_some_and(Object::is_being_deleted)
    {
        found.push((
            Code::BeingDeleted,
            format!("the namespace {namespace} is being deleted on the control plane"),
        ));
    }
    found
        .into_iter()
        .map(|(code, message)| code.finding(cluster, None, message))
        .collect()
}

pub fn of_object(survey: &Survey, key: &Key, live: &Value) -> Vec<Finding> {
    let object = live.reference();
    let (group, kind) = live.group_kind();
    let mut found = Vec::new();
    if karmada::is_never_propagated(group, kind) {
        found.push((Code::NotPropagated, format!("Karmada propagates no {kind}")));
    }
    if live.is_being_deleted() {
        found.push((Code::BeingDeleted, format!("{object} is being deleted")));
    }
    if survey.plane.templates.contains(key) {
        let way_out = match survey.named.contains(key) {
            true => "leave it out",
            false => "set dependencies to false and name the others",
        };
        found.push((
            Code::TemplateExists,
            format!("the control plane has another {object} already; {way_out}"),
        ));
    }
    if live["spec"]["replicas"] == 0 {
        found.push((
            Code::ZeroReplicas,
            format!("{object} has no replicas, so Karmada may place it nowhere; scale it up first"),
        ));
    }
    if let Some(autoscaler) = autoscaler_of(survey, live).filter(|_| !can_retain_replicas(live)) {
        let message = format!(
            "Karmada will keep resetting the replicas of {object}, which HorizontalPodAutoscaler {} sets",
            autoscaler.name()
        );
        found.push((Code::AutoscaledReplicas, message));
    }
    if (group, kind) == ("batch", "Job") {
        found.extend(of_job(live));
    }
    found
        .into_iter()
        .map(|(code, message)| code.finding(survey.cluster.name(), Some(object.clone()), message))
        .collect()
}

fn of_job(job: &Value) -> Vec<(Code, String)> {
    let object = job.reference();
    let mut found = Vec::new();
    if ["Complete", "Failed"].iter().any(|ending| {
        job.condition(ending)
            .is_some_and(|it| it["status"] == "True")
    }) {
        found.push((Code::FinishedJob, format!("{object} has finished, and Karmada will run it again if it is deleted in the member")));
    }
    if !job["spec"]["ttlSecondsAfterFinished"].is_null() {
        found.push((Code::JobTtl, format!("Karmada would remove ttlSecondsAfterFinished from {object}; remove it yourself first")));
    }
    found
}

pub fn autoscaler_of<'a>(survey: &'a Survey, live: &Value) -> Option<&'a Value> {
    survey.autoscalers.iter().find(|autoscaler| {
        let target = &autoscaler["spec"]["scaleTargetRef"];
        (group_of(target.text("/apiVersion")), target.kind()) == live.group_kind()
            && target["name"] == live.name()
    })
}

/// Karmada honours the retain-replicas label on no other built-in kind.
pub fn can_retain_replicas(live: &Value) -> bool {
    live.group_kind() == ("apps", "Deployment")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_code_with_its_severity() {
        Code::assert_listed_in(include_str!("../../docs/migration.md"));
    }
}
