//! Where a template stands in one member.

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{
    ClusterStatus, ClusterTrace, Delivery, LiveTrace, OverrideTrace, ReleaseHealth, WorkTrace,
};
use model::cluster::Cluster;
use model::diff::differences;
use model::health::{self, Health};
use model::markers::{TEMPLATE_GENERATION, is_managed};
use model::object::Object;
use model::overriders;
use model::snapshot::Seen;
use model::text::counted;
use model::work::Work;
use serde::Deserialize;
use serde_json::Value;

use super::{Evidence, unplaced};

pub struct Member<'a> {
    evidence: &'a Evidence<'a>,
    cluster: &'a Cluster,
    work: Option<&'a Work>,
    live: Seen<&'a Value>,
    status: ClusterStatus,
}

impl<'a> Member<'a> {
    pub fn new(evidence: &'a Evidence<'a>, cluster: &'a Cluster, status: ClusterStatus) -> Self {
        let Evidence { key, snapshot, .. } = evidence;
        Self {
            work: snapshot.work(key, cluster.name()),
            live: snapshot.live.seen(key, cluster.name()),
            evidence,
            cluster,
            status,
        }
    }

    pub fn trace(self) -> ClusterTrace {
        let overrides = self.overrides();
        let live = self.live.present().map(|live| self.live_trace(live));
        let (state, mut explanation) = self.verdict(&overrides, live.as_ref());
        let (health, trouble) = self.health(state);
        explanation += &trouble;
        let stale = self.cluster.unreadiness().is_some();
        if stale && state != Delivery::Unplaced {
            explanation += "; the member is not ready, so what Karmada reports of it is stale";
        }
        ClusterTrace {
            name: self.cluster.name().to_owned(),
            state: state.into(),
            health: health.into(),
            explanation: explanation + ".",
            stale,
            overrides,
            work: self.work.map(work_trace),
            live,
            status: Some(self.status),
        }
    }

    /// How the copy that runs there is doing, and the clause that says what is wrong with it.
    fn health(&self, state: Delivery) -> (ReleaseHealth, String) {
        let (Delivery::Applied | Delivery::Suspended, Some(work), Seen::Present(live)) =
            (state, self.work, self.live)
        else {
            return (ReleaseHealth::Unspecified, String::new());
        };
        let is_stale = self.cluster.unreadiness().is_some();
        let clause = |what: &str, why: String| {
            format!("; it is {what} there ({})", why.trim_end_matches('.'))
        };
        match if is_stale {
            health::of(live)
        } else {
            health::with_verdict(live, work)
        } {
            Health::Healthy if health::has_signal(live) => (ReleaseHealth::Healthy, String::new()),
            Health::Healthy => (ReleaseHealth::Unknown, String::new()),
            Health::Progressing(why) => (ReleaseHealth::Progressing, clause("not healthy", why)),
            Health::Failed(why) => (ReleaseHealth::Failed, clause("stuck", why)),
        }
    }

    /// Karmada reports a failing override only in events, which expire, so each is tried here.
    fn overrides(&self) -> Vec<OverrideTrace> {
        let mut rendered = self.evidence.template.clone();
        let policies = self
            .evidence
            .snapshot
            .overrides_of(self.evidence.template)
            .into_iter();
        let addressing =
            policies.filter(|policy| policy.overriders_for(self.cluster).next().is_some());
        addressing
            .map(|policy| {
                let error = overriders::apply_policy(policy, self.cluster, &mut rendered).err();
                let has_run = self.work.is_some_and(|work| work.has_applied(policy));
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
                .map(|work| differences(live, work.manifest()))
                .unwrap_or_default(),
        }
    }

    fn verdict(&self, overrides: &[OverrideTrace], live: Option<&LiveTrace>) -> (Delivery, String) {
        let name = self.cluster.name();
        let binding = self.evidence.binding;
        if let Some(task) = binding.and_then(|binding| binding.spec.eviction(name)) {
            return (
                Delivery::Leaving,
                format!(
                    "It is being evicted from {name}, for the reason {}",
                    task.reason
                ),
            );
        }
        let is_placed = match binding {
            Some(binding) => binding.clusters().contains(name),
            None => self.work.is_some_and(|work| !work.is_being_deleted()),
        };
        if !is_placed {
            let why = unplaced::why(self.evidence, self.cluster);
            return match (self.work, live) {
                (Some(_), _) => (
                    Delivery::Leaving,
                    format!("It is being withdrawn from {name}, because {why}"),
                ),
                (None, Some(_)) => (
                    Delivery::Unplaced,
                    format!(
                        "It is not placed in {name}, because {why}; the object \
                         of that name there is not kept by this template"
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
            .find_map(|entry| entry.policy.as_ref().zip(entry.error.as_ref()))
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
        self.delivery(live)
    }

    /// What its Work and the member show of an object that is placed there.
    fn delivery(&self, live: Option<&LiveTrace>) -> (Delivery, String) {
        use model::delivery::Delivery::{
            Failing, NoWork, Outdated, Suspended, Unknown, Unwritten, Written,
        };

        let name = self.cluster.name();
        let written = self
            .live
            .present()
            .and_then(|object| object.annotation(TEMPLATE_GENERATION).parse::<i64>().ok());
        let is_behind = written.is_some()
            && written < self.evidence.template["metadata"]["generation"].as_i64();
        let outdated = (
            Delivery::Pending,
            format!("It is in {name}, but the template's latest change is not"),
        );
        match model::delivery::Delivery::of(self.work, self.live) {
            NoWork => (
                Delivery::Pending,
                format!("It is placed in {name}, but Karmada has yet to make its Work"),
            ),
            Suspended => {
                let held = match live.map(|live| live.differences.len()) {
                    Some(0) => ", and nothing is held back".to_owned(),
                    Some(count) => {
                        format!(", which holds back changes to {}", counted(count, "field"))
                    }
                    None if self.live == Seen::Absent => {
                        ", and the member does not have it".to_owned()
                    }
                    None => String::new(),
                };
                (
                    Delivery::Suspended,
                    format!("Dispatching it to {name} is suspended{held}"),
                )
            }
            Failing(failure) => {
                let why = match live {
                    Some(live) if !live.managed => {
                        "an object of that name is there, which Karmada does not \
                         manage and takes over only with conflictResolution: Overwrite"
                    }
                    _ => failure.trim_end_matches('.'),
                };
                (
                    Delivery::Failing,
                    format!("Karmada cannot write it to {name}: {why}"),
                )
            }
            Unknown => (
                Delivery::Unknown,
                format!(
                    "It is placed in {name}, which could not be read ({})",
                    self.status.reason()
                ),
            ),
            Unwritten => (
                Delivery::Pending,
                format!("It is placed in {name}, but Karmada has yet to write it there"),
            ),
            Outdated => outdated,
            Written(_) if is_behind => outdated,
            Written(differences) => {
                let mut explanation = format!("It is applied in {name}");
                if let Some((wanted, ready)) =
                    live.and_then(|live| live.replicas.zip(live.ready_replicas))
                {
                    explanation += &format!(", with {ready} of {wanted} replicas ready");
                }
                if let Some(first) = differences.first() {
                    explanation += &format!(", though {} differs from its Work", first.path);
                }
                (Delivery::Applied, explanation)
            }
        }
    }
}

fn work_trace(work: &Work) -> WorkTrace {
    let mut conditions = work.conditions();
    for failed in conditions
        .iter_mut()
        .filter(|condition| condition.r#type == "Applied" && condition.status == "False")
    {
        work.failure()
            .unwrap_or_default()
            .clone_into(&mut failed.message);
    }
    WorkTrace {
        object: Some(work.reference()),
        suspended: work.is_suspended(),
        preserved: work.preserves(),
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
