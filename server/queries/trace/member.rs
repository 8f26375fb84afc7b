//! Where a template stands in one member.

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{
    ClusterStatus, ClusterTrace, Delivery, LiveTrace, OverrideTrace, WorkTrace,
};
use model::diff::differences;
use model::markers::{TEMPLATE_GENERATION, is_managed};
use model::object::Object;
use model::policies::{override_order, overriders_for};
use model::text::counted;
use model::{binding, overriders, work};
use serde::Deserialize;
use serde_json::Value;

use super::{Evidence, Sighting, claim, unplaced};
use crate::fleet::unreadiness;

pub struct Member<'a> {
    pub evidence: &'a Evidence,
    pub cluster: &'a Value,
    pub work: Sighting,
    pub live: Sighting,
    pub status: ClusterStatus,
}

impl Member<'_> {
    pub fn trace(self) -> ClusterTrace {
        let (overrides, live) = (
            self.overrides(),
            self.live.found().map(|live| self.live_trace(live)),
        );
        let (state, mut explanation) = self.verdict(&overrides, live.as_ref());
        let stale = unreadiness(self.cluster).is_some();
        if stale && state != Delivery::Unplaced {
            explanation += "; the member is not ready, so what Karmada reports of it is stale";
        }
        ClusterTrace {
            name: self.cluster.name().to_owned(),
            state: state.into(),
            explanation: explanation + ".",
            stale,
            overrides,
            work: self.work.found().map(work_trace),
            live,
            status: Some(self.status),
        }
    }

    /// Karmada reports a failing override only in events, which expire, so each is tried here.
    fn overrides(&self) -> Vec<OverrideTrace> {
        let mut rendered = self.evidence.template.clone();
        let policies =
            override_order(&self.evidence.overrides, &self.evidence.template).into_iter();
        let addressing = policies.filter(|policy| !overriders_for(policy, self.cluster).is_empty());
        addressing
            .map(|policy| {
                let error = overriders::apply_policy(policy, self.cluster, &mut rendered).err();
                let has_run = self
                    .work
                    .found()
                    .is_some_and(|work| work::has_applied(work, policy));
                OverrideTrace {
                    policy: Some(policy.reference()),
                    applied: has_run && error.is_none(),
                    error,
                }
            })
            .collect()
    }

    fn live_trace(&self, live: &Value) -> LiveTrace {
        let counts = replicas(live);
        LiveTrace {
            uid: live.uid().to_owned(),
            managed: is_managed(live),
            replicas: counts.map(|(wanted, _)| wanted),
            ready_replicas: counts.map(|(_, ready)| ready),
            differences: self
                .work
                .found()
                .map(|work| differences(live, work::manifest(work)))
                .unwrap_or_default(),
        }
    }

    fn verdict(&self, overrides: &[OverrideTrace], live: Option<&LiveTrace>) -> (Delivery, String) {
        let (name, binding) = (self.cluster.name(), self.evidence.binding.found());
        if let Some(task) = binding.and_then(|binding| binding::eviction(binding, name)) {
            return (
                Delivery::Leaving,
                format!(
                    "It is being evicted from {name}, for the reason {}",
                    task.text("/reason")
                ),
            );
        }
        let is_placed = match (&self.evidence.binding, &self.work) {
            (Sighting::Found(binding), _) => binding::clusters(binding).contains(name),
            (_, Sighting::Found(work)) => !work.is_being_deleted(),
            (Sighting::Unreadable, Sighting::Unreadable)
                if live.is_some_and(|live| live.managed) =>
            {
                true
            }
            (Sighting::Unreadable, _) if claim::claimant(&self.evidence.template).is_some() => {
                return (
                    Delivery::Unknown,
                    format!(
                        "Whether it is placed in {name} is in its binding, which could not be read"
                    ),
                );
            }
            _ => false,
        };
        if !is_placed {
            let why = unplaced::why(self.evidence, self.cluster);
            return match (self.work.found(), live) {
                (Some(_), _) => (
                    Delivery::Leaving,
                    format!("It is being withdrawn from {name}, because {why}"),
                ),
                (None, Some(_)) => (
                    Delivery::Unplaced,
                    format!(
                        "It is not placed in {name}, because {why}; the object of that name there is not kept by this template"
                    ),
                ),
                (None, None) => (
                    Delivery::Unplaced,
                    format!("It is not placed in {name}, because {why}"),
                ),
            };
        }
        if let Some((policy, error)) = overrides
            .iter()
            .find_map(|it| it.policy.as_ref().zip(it.error.as_ref()))
        {
            let effect = if live.is_some_and(|live| live.managed) {
                "No change to it reaches"
            } else {
                "It does not reach"
            };
            return (
                Delivery::Failing,
                format!("{effect} {name}, because {policy} cannot be applied ({error})"),
            );
        }
        self.held_up(live).unwrap_or_else(|| self.observed(live))
    }

    /// What the Work shows to be in the way.
    fn held_up(&self, live: Option<&LiveTrace>) -> Option<(Delivery, String)> {
        let name = self.cluster.name();
        let work = match &self.work {
            Sighting::Found(work) => work,
            Sighting::Absent => {
                return Some((
                    Delivery::Pending,
                    format!("It is placed in {name}, but Karmada has yet to make its Work"),
                ));
            }
            Sighting::Unreadable => return None,
        };
        if work::is_suspended(work) {
            let held = match (live, &self.live) {
                (Some(live), _) if live.differences.is_empty() => {
                    ", and nothing is held back".to_owned()
                }
                (Some(live), _) => format!(
                    ", which holds back changes to {}",
                    counted(live.differences.len(), "field")
                ),
                (None, Sighting::Absent) => ", and the member does not have it".to_owned(),
                (None, _) => String::new(),
            };
            return Some((
                Delivery::Suspended,
                format!("Dispatching it to {name} is suspended{held}"),
            ));
        }
        let failure = work::failure(work)?;
        let why = match live {
            Some(live) if !live.managed => {
                "an object of that name is there, which Karmada does not manage and takes over only with conflictResolution: Overwrite"
            }
            _ => failure.trim_end_matches('.'),
        };
        Some((
            Delivery::Failing,
            format!("Karmada cannot write it to {name}: {why}"),
        ))
    }

    /// What the member itself shows.
    fn observed(&self, trace: Option<&LiveTrace>) -> (Delivery, String) {
        let name = self.cluster.name();
        let (live, trace) = match (&self.live, trace) {
            (Sighting::Unreadable, _) => {
                return (
                    Delivery::Unknown,
                    format!(
                        "It is placed in {name}, which could not be read ({})",
                        self.status.reason()
                    ),
                );
            }
            (Sighting::Found(live), Some(trace)) if trace.managed => (live, trace),
            _ => {
                return (
                    Delivery::Pending,
                    format!("It is placed in {name}, but Karmada has yet to write it there"),
                );
            }
        };
        let written = live.annotation(TEMPLATE_GENERATION).parse::<i64>().ok();
        if written.is_some() && written < self.evidence.template["metadata"]["generation"].as_i64()
        {
            return (
                Delivery::Pending,
                format!("It is in {name}, but the template's latest change is not"),
            );
        }
        let mut explanation = format!("It is applied in {name}");
        if let Some((wanted, ready)) = trace.replicas.zip(trace.ready_replicas) {
            explanation += &format!(", with {ready} of {wanted} replicas ready");
        }
        if let Some(first) = trace.differences.first() {
            explanation += &format!(", though {} differs from its Work", first.path);
        }
        (Delivery::Applied, explanation)
    }
}

fn work_trace(work: &Value) -> WorkTrace {
    let mut conditions = work.conditions();
    for failed in conditions
        .iter_mut()
        .filter(|it| it.r#type == "Applied" && it.status == "False")
    {
        work::failure(work)
            .unwrap_or_default()
            .clone_into(&mut failed.message);
    }
    WorkTrace {
        object: Some(work.reference()),
        suspended: work::is_suspended(work),
        preserved: work::preserves(work),
        conditions,
        reported_status: work
            .pointer("/status/manifestStatuses/0/status")
            .map(Json::from),
    }
}

/// How many replicas a workload should have, and how many are ready.
pub fn replicas(object: &Value) -> Option<(i32, i32)> {
    let number = |pointer| i32::deserialize(object.pointer(pointer)?).ok();
    Some(match object.group_kind() {
        ("apps", "DaemonSet") => (
            number("/status/desiredNumberScheduled").unwrap_or_default(),
            number("/status/numberReady").unwrap_or_default(),
        ),
        _ => (
            number("/spec/replicas")?,
            number("/status/readyReplicas").unwrap_or_default(),
        ),
    })
}
