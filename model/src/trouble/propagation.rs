//! What is wrong on the way from a template to a member. Outlines from the index are enough for these rules.

use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::{HealthItem, ObjectRef};
use serde::Deserialize;
use serde_json::Value;

use super::Trouble;
use crate::CONTROL_PLANE;
use crate::binding::Binding;
use crate::cluster::Cluster;
use crate::key::Key;
use crate::markers::{CONFLICT_RESOLUTION, claimant, is_managed};
use crate::moves::pin::mover;
use crate::object::Object;
use crate::text::{counted, some_of};
use crate::work::Work;

/// What Karmada has merely not got round to is no problem for this long.
const GRACE_SECONDS: i64 = 15;

fn time(field: &Value) -> Option<Timestamp> {
    Deserialize::deserialize(field).ok()
}

fn changed_at(object: &Value, condition: &str) -> Option<Timestamp> {
    time(&object.condition(condition)?["lastTransitionTime"])
}

fn created_at(object: &Value) -> Option<Timestamp> {
    time(&object["metadata"]["creationTimestamp"])
}

/// When anything but its status was last written.
pub fn edited_at(object: &Value) -> Option<Timestamp> {
    let edits = object
        .items("/metadata/managedFields")
        .iter()
        .filter(|entry| entry["subresource"].is_null());
    edits
        .filter_map(|entry| time(&entry["time"]))
        .max()
        .or(created_at(object))
}

fn is_overdue(since: Option<Timestamp>, now: Timestamp) -> bool {
    since.is_none_or(|since| now.seconds.saturating_sub(since.seconds) >= GRACE_SECONDS)
}

/// `placed` is how many objects are placed there. The Cluster's own words are only for a caller who `may_read` it.
pub fn of_cluster(
    cluster: &Cluster,
    placed: usize,
    may_read: bool,
    now: Timestamp,
) -> Option<HealthItem> {
    let name = cluster.name();
    let since = changed_at(cluster, "Ready").or(created_at(cluster));
    let why = match cluster.unreadiness() {
        Some(why) if may_read => format!(" ({why})"),
        Some(_) => String::new(),
        None if cluster.is_ready() || !is_overdue(since, now) => return None,
        None => " (Karmada has never reached it)".to_owned(),
    };
    let message = format!(
        "{name} is not ready{why}, so Karmada neither writes nor watches the {} placed there",
        counted(placed, "object")
    );
    let next_step = "Check its API server, and the way and the credentials by which Karmada or its agent connects.";
    Some(HealthItem {
        since,
        ..Trouble::ClusterNotReady.item(Some(cluster.reference()), name, message, next_step)
    })
}

/// A template that no policy has claimed and no workload takes along.
pub fn of_unclaimed(
    template: &Value,
    binding: Option<&Binding>,
    now: Timestamp,
) -> Option<HealthItem> {
    let (object, since) = (template.reference(), created_at(template));
    let message = match binding
        .map(Binding::clusters)
        .filter(|placed| !placed.is_empty())
    {
        _ if binding.is_some_and(|it| !it.spec.required_by.is_empty()) => return None,
        Some(placed) => format!(
            "no policy claims {object} any more, so its edits do not reach its copies in {}",
            some_of(placed)
        ),
        None if is_overdue(since, now) => {
            format!("no policy claims {object}, so Karmada sends it nowhere")
        }
        None => return None,
    };
    let next_step = "Give it a propagation policy, or delete the template. Its trace says why none has claimed it.";
    Some(Trouble::NotClaimed.item(Some(object), CONTROL_PLANE, message, next_step))
}

/// Whether `of_binding` finds anything, now or after a wait.
pub fn is_troubled(binding: &Binding) -> bool {
    let never = Timestamp {
        seconds: i64::MAX,
        nanos: 0,
    };
    !of_binding(binding, never).is_empty()
}

pub fn of_binding(binding: &Binding, now: Timestamp) -> Vec<HealthItem> {
    if binding.is_being_deleted() {
        return Vec::new();
    }
    let copies = binding.clusters().into_iter();
    let copies = copies.filter_map(|cluster| of_copy(binding, cluster, now));
    let evictions = binding.evictions().map(|eviction| {
        let message = format!(
            "{} is being evicted from {} ({}), and is now placed in {}",
            binding.template(),
            eviction.cluster,
            eviction.reason,
            some_of(&eviction.placed_in)
        );
        let next_step = "Wait until it is healthy where it is placed now. If it is placed nowhere, give its policy another cluster.";
        HealthItem {
            since: eviction.started_at,
            ..Trouble::Evicting.item(eviction.object, &eviction.cluster, message, next_step)
        }
    });
    of_scheduling(binding, now)
        .into_iter()
        .chain(copies)
        .chain(evictions)
        .collect()
}

pub(super) fn of_scheduling(binding: &Binding, now: Timestamp) -> Option<HealthItem> {
    binding.spec.placement.as_ref()?;
    let object = binding.template();
    let scheduled = binding.condition("Scheduled");
    let mover = mover(binding).filter(|_| binding.spec.is_scheduling_suspended());
    let (since, why, next_step) = match scheduled.filter(|it| it["status"] == "False") {
        _ if mover.is_some() => (
            None,
            "a move holds it",
            "Follow that job. If it waits, approve or cancel it.",
        ),
        _ if binding.spec.is_scheduling_suspended() => (
            None,
            "its scheduling is suspended",
            "Release its scheduling with POST /v1/propagation/scheduling.",
        ),
        Some(failed) => (
            changed_at(binding, "Scheduled"),
            failed.text("/message"),
            "Mend its policy's placement, or make room. Its trace says why each member is passed over.",
        ),
        None if is_for_scheduler(binding)
            && (scheduled.is_none() || !binding.is_observed())
            && is_overdue(edited_at(binding), now) =>
        {
            (
                edited_at(binding),
                "no scheduler has looked at it since it last changed",
                "Check that the scheduler which its policy names is running.",
            )
        }
        None => return None,
    };
    let message = format!("{object} is not scheduled: {why}");
    Some(HealthItem {
        since,
        job_id: mover.map(str::to_owned),
        ..Trouble::NotScheduled.item(Some(object), CONTROL_PLANE, message, next_step)
    })
}

/// Karmada's scheduler ignores a binding whose policy is gone, though it keeps its placement.
fn is_for_scheduler(binding: &Binding) -> bool {
    claimant(binding).is_some() || !binding.label("binding.karmada.io/managed-by").is_empty()
}

/// A paused copy is not meant to be written, but it still runs.
fn of_copy(binding: &Binding, cluster: &str, now: Timestamp) -> Option<HealthItem> {
    let mut reports = binding.items("/status/aggregatedStatus").iter();
    let report = reports
        .find(|report| report["clusterName"] == cluster)
        .unwrap_or(&Value::Null);
    if report.flag("/applied") || binding.spec.is_suspended_in(cluster) {
        return (report["health"] == "Unhealthy")
            .then(|| unhealthy(binding.template(), cluster, &report["status"]));
    }
    let object = binding.template();
    let since = changed_at(binding, "FullyApplied")
        .max(time(&binding["status"]["lastScheduledTime"]))
        .max(created_at(binding));
    let (why, next_step) = match report.text("/appliedMessage") {
        "" if !is_overdue(since, now) => return None,
        "" => (
            "Karmada has not written it",
            "Check that Karmada's controller manager, or the member's agent, is running. Its trace shows how far it has come.",
        ),
        _ if object.kind == "Secret" => (
            "its Work's Applied condition has the cause",
            "Mend the template, or what stands in its way in the member.",
        ),
        why => (
            why,
            "Mend the template, or what stands in its way in the member.",
        ),
    };
    let message = format!("{object} is not applied in {cluster}: {why}");
    Some(HealthItem {
        since,
        ..Trouble::NotApplied.item(Some(object), cluster, message, next_step)
    })
}

fn unhealthy(object: ObjectRef, cluster: &str, status: &Value) -> HealthItem {
    let count = |field: &str| status[field].as_i64().unwrap_or_default();
    let why = match count("replicas") {
        0 => "Karmada's check of its status fails".to_owned(),
        all => format!(
            "of {}, {} ready and {} up to date",
            counted(usize::try_from(all).unwrap_or_default(), "pod"),
            count("readyReplicas"),
            count("updatedReplicas")
        ),
    };
    let message = format!("{object} is not healthy in {cluster}: {why}");
    let next_step =
        "Unless it is rolling out, describe it in that member, which shows its pods and events.";
    Trouble::Unhealthy.item(Some(object), cluster, message, next_step)
}

/// A Work that is being deleted.
pub fn of_leaving(work: &Work, now: Timestamp) -> Option<HealthItem> {
    let since = time(&work["metadata"]["deletionTimestamp"])
        .filter(|since| is_overdue(Some(*since), now))?;
    let (object, cluster) = (work.manifest().reference(), work.cluster());
    let (doing, next_step) = if work.preserves() {
        (
            "letting go of",
            "See whether the copy is gone or refuses Karmada's write. If the copy is as you want it, remove the Work's finalizers.",
        )
    } else {
        (
            "deleting",
            "See whether a finalizer holds the copy in the member, or the Work itself.",
        )
    };
    let message = format!(
        "Karmada has not finished {doing} {object} in {cluster}: its Work {} is still there",
        work.name()
    );
    Some(HealthItem {
        since: Some(since),
        ..Trouble::WorkStuck.item(Some(object), cluster, message, next_step)
    })
}

/// Whether Karmada once managed a member's object, and does not now. It takes all its markers off but this one.
pub fn is_let_go(live: &Value) -> bool {
    !is_managed(live)
        && !live.annotation(CONFLICT_RESOLUTION).is_empty()
        && !live.is_being_deleted()
}

/// A copy that was let go at `since`, although the control plane still has its template or a policy for it.
pub fn left_unmanaged(key: &Key, cluster: &str, since: Option<Timestamp>) -> HealthItem {
    let message = format!(
        "{key} runs on in {cluster}, unmanaged: its placement or its template was taken away while its policy preserved it"
    );
    let next_step = "Adopt it again with POST /v1/migrations, or delete it in the member.";
    HealthItem {
        since,
        ..Trouble::LeftUnmanaged.item(Some(key.reference()), cluster, message, next_step)
    }
}
