//! Which objects are none of a migration's business.

use model::dependencies::pod_spec;
use model::generated::is_generated;
use model::kinds::{SERVICES, STATEFUL_SETS};
use model::object::Object;
use model::resource_type::ResourceType;
use model::{adoption, markers};
use serde_json::Value;

/// The annotations by which cert-manager, External Secrets and OpenShift mark a Secret that they
/// rewrite, with or without owning it.
const RENEWAL_MARKS: [&str; 3] = [
    "cert-manager.io/certificate-name",
    "reconcile.external-secrets.io/data-hash",
    "service.beta.openshift.io/originating-service-name",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Skip {
    Excluded,
    AlreadyManaged,
    /// With the owner's kind and name.
    ControllerOwned(String),
    Generated(&'static str),
    /// With what writes it, as a clause.
    Written(String),
    DefinitionOnly,
    Finished,
    NotFederated,
    /// It is cluster-wide, and the caller may not read it.
    NotYours,
}

impl Skip {
    /// `makers` are the objects beside it of its `maker_type`. What a controller writes is taken only if it `is_named`.
    pub fn of(live: &Value, makers: &[Value], is_named: bool) -> Option<Self> {
        let owner = live
            .controller()
            .or(live.items("/metadata/ownerReferences").first());
        let is_part_of_workload = live.controller().is_some() && pod_spec(live).is_some();
        let has_selector = |service: &Value| {
            service.name() == live.name() && service["spec"]["selector"].is_object()
        };
        if markers::is_managed(live) {
            Some(Self::AlreadyManaged)
        } else if let Some(owner) = owner.filter(|_| is_part_of_workload || !is_named) {
            Some(Self::ControllerOwned(format!(
                "{} {}",
                owner.kind(),
                owner.text("/name")
            )))
        } else if is_generated(live)
            || live.group_kind() == ("", "Endpoints") && makers.iter().any(has_selector)
        {
            Some(Self::Generated("each cluster makes its own"))
        } else if !live.label(markers::ROLE).is_empty() {
            Some(Self::Generated(
                "`karmada-gateway rbac` made it, and the control plane has its own",
            ))
        } else if live.is_secret() && live["type"] == "helm.sh/release.v1" {
            Some(Self::Generated(
                "it is Helm's record of a release in this cluster",
            ))
        } else if is_claim(live) && makers.iter().any(|set| has_made(set, live)) {
            Some(Self::Generated("a StatefulSet made it for one of its pods"))
        } else {
            writer_of(live).filter(|_| !is_named).map(Self::Written)
        }
    }

    pub fn reason(&self) -> &'static str {
        match self {
            Self::Excluded => "EXCLUDED",
            Self::AlreadyManaged => "ALREADY_MANAGED",
            Self::ControllerOwned(_) => "CONTROLLER_OWNED",
            Self::Generated(_) | Self::Written(_) => "GENERATED",
            Self::DefinitionOnly => "DEFINITION_ONLY",
            Self::Finished => "FINISHED",
            Self::NotFederated => "NOT_FEDERATED",
            Self::NotYours => "CLUSTER_SCOPED",
        }
    }

    pub fn message(&self) -> String {
        match self {
            Self::Excluded => "the request excludes it".to_owned(),
            Self::AlreadyManaged => "Karmada manages it already".to_owned(),
            Self::ControllerOwned(owner) => format!("{owner} owns it, and Karmada would revert that owner's writes"),
            Self::Written(why) => format!("{why}, and Karmada would revert that"),
            Self::DefinitionOnly => "the control plane gets a copy, and the member's stays its own; to have it managed, name it in resources in the first migration of its type".to_owned(),
            Self::Generated(why) => (*why).to_owned(),
            Self::NotFederated => "KubeFed does not manage it there".to_owned(),
            Self::NotYours => "it is cluster-wide and you may not read it, so the member keeps its own".to_owned(),
            Self::Finished => "it has finished; accept FINISHED_JOB to take it anyway".to_owned(),
        }
    }
}

/// What keeps writing an object, as a clause.
pub fn writer_of(live: &Value) -> Option<String> {
    if let Some(owner) = live.items("/metadata/ownerReferences").first() {
        Some(format!(
            "{} {} owns it, and may write it",
            owner.kind(),
            owner.text("/name")
        ))
    } else if live.is_secret()
        && RENEWAL_MARKS
            .iter()
            .any(|mark| !live.annotation(mark).is_empty())
    {
        Some("a controller in the member renews it".to_owned())
    } else {
        adoption::controller_of(live)
    }
}

/// The type whose objects have others like this one made, without becoming their owners.
pub fn maker_type(live: &Value) -> Option<&'static ResourceType> {
    match live.group_kind() {
        ("", "PersistentVolumeClaim") => Some(&STATEFUL_SETS),
        ("", "Endpoints") if !is_generated(live) => Some(&SERVICES),
        _ => None,
    }
}

fn is_claim(live: &Value) -> bool {
    live.group_kind() == ("", "PersistentVolumeClaim")
}

pub fn is_finished_job(live: &Value) -> bool {
    let has = |ending| {
        live.condition(ending)
            .is_some_and(|condition| condition["status"] == "True")
    };
    live.group_kind() == ("batch", "Job") && (has("Complete") || has("Failed"))
}

/// Such a claim has no owner, and is known only by its name: `<template>-<set>-<ordinal>`.
fn has_made(set: &Value, claim: &Value) -> bool {
    set.items("/spec/volumeClaimTemplates")
        .iter()
        .any(|template| {
            let ordinal =
                claim
                    .name()
                    .strip_prefix(&format!("{}-{}-", template.name(), set.name()));
            ordinal.is_some_and(|ordinal| ordinal.parse::<u32>().is_ok())
        })
}
