//! Which objects are none of a migration's business.

use model::generated::is_generated;
use model::markers;
use model::object::Object;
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
    /// With the controller's kind and name.
    ControllerOwned(String),
    Generated(&'static str),
    Finished,
    NotFederated,
}

impl Skip {
    /// What the object, and the StatefulSets beside it, show.
    pub fn of(live: &Value, stateful_sets: &[Value]) -> Option<Self> {
        if markers::is_managed(live) {
            Some(Self::AlreadyManaged)
        } else if let Some(owner) = live.controller() {
            Some(Self::ControllerOwned(format!(
                "{} {}",
                owner.kind(),
                owner.text("/name")
            )))
        } else if is_generated(live) {
            Some(Self::Generated("each cluster makes its own"))
        } else if live.is_secret() && live["type"] == "helm.sh/release.v1" {
            Some(Self::Generated(
                "it is Helm's record of a release in this cluster",
            ))
        } else if is_renewed(live) {
            Some(Self::Generated(
                "a controller in the member renews it, and Karmada would revert that",
            ))
        } else if is_claim(live) && stateful_sets.iter().any(|set| has_made(set, live)) {
            Some(Self::Generated("a StatefulSet made it for one of its pods"))
        } else {
            None
        }
    }

    pub fn reason(&self) -> &'static str {
        match self {
            Self::Excluded => "EXCLUDED",
            Self::AlreadyManaged => "ALREADY_MANAGED",
            Self::ControllerOwned(_) => "CONTROLLER_OWNED",
            Self::Generated(_) => "GENERATED",
            Self::Finished => "FINISHED",
            Self::NotFederated => "NOT_FEDERATED",
        }
    }

    pub fn message(&self) -> String {
        match self {
            Self::Excluded => "the request excludes it".to_owned(),
            Self::AlreadyManaged => "Karmada manages it already".to_owned(),
            Self::ControllerOwned(owner) => format!("{owner} controls it; migrate that instead"),
            Self::Generated(why) => (*why).to_owned(),
            Self::NotFederated => "KubeFed does not manage it there".to_owned(),
            Self::Finished => "it has finished; accept FINISHED_JOB to take it anyway".to_owned(),
        }
    }
}

fn is_renewed(live: &Value) -> bool {
    live.is_secret()
        && RENEWAL_MARKS
            .iter()
            .any(|mark| !live.annotation(mark).is_empty())
}

pub fn is_claim(live: &Value) -> bool {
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
