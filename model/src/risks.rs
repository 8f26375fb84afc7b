//! Turns a prediction's effects into findings. What the caller asked for is no risk.

use std::collections::BTreeSet;

use karmada_gateway_proto::v1::{Fate, Finding};
use serde_json::json;

use crate::CONTROL_PLANE;
use crate::finding::Code;
use crate::key::Key;
use crate::kinds::CLAIMS;
use crate::markers::SKIP_AUTO_PROPAGATION;
use crate::names::is_built_in;
use crate::object::pointer_part;
use crate::predict::{Cause, Effect, MaskedEdit, Misdirection, Obstacle, Prediction};
use crate::text::some_of;

/// What an operation is for, beyond what its changes show.
#[derive(Default)]
pub struct Intent {
    /// It takes over the members' own objects, and has compared them itself.
    pub adopts: bool,
    /// The objects that it means to take out of clusters.
    pub removes: BTreeSet<Key>,
    /// Set by an operation that keeps the ledgers of pauses itself: the ids of those that it lifts.
    pub lifts: Option<Vec<String>>,
    /// The cluster that it cuts Karmada off from first, so that nothing happens there.
    pub fences: Option<String>,
    /// The templates whose own values it keeps in step, and whose masked edits it therefore reports itself.
    pub rewrites: BTreeSet<Key>,
}

pub fn of(prediction: &Prediction, intent: &Intent) -> Vec<Finding> {
    let mut findings = Vec::new();
    for key in prediction.unplaced.iter().filter(|_| !intent.adopts) {
        let message = format!(
            "no cluster fits the placement of {key}, so it would run \
             nowhere; check the clusters' names, labels and taints"
        );
        findings.push(Code::NotPlaced.about(key, CONTROL_PLANE, message));
    }
    let evictions = prediction.evictions.iter();
    let evicting = evictions
        .filter_map(|eviction| eviction.delay.map(|_| &eviction.cluster))
        .collect();
    for effect in &prediction.effects {
        if !effect.is_removal() {
            findings.extend(of_arrival(effect).into_iter().filter(|_| !intent.adopts));
        } else if !intent.removes.contains(&effect.key) {
            findings.extend(of_removal(effect, prediction, &evicting, intent));
        }
    }
    for Misdirection {
        key,
        cluster,
        policy,
        path,
    } in &prediction.misdirections
    {
        let message = format!(
            "{policy} addresses {path} by its index, where the edit of {key} puts another element for {cluster}; \
             keep the list's order, or change that policy in the same call"
        );
        findings.push(Code::Misdirected.about(key, cluster, message));
    }
    for key in &prediction.unschedulable {
        let message = format!(
            "too few clusters fit the spread constraints of {key}, so the scheduler leaves it as it is"
        );
        findings.push(Code::NotDelivered.about(key, CONTROL_PLANE, message));
    }
    for MaskedEdit {
        key,
        cluster,
        paths,
    } in prediction
        .masked_edits
        .iter()
        .filter(|masked| !intent.rewrites.contains(&masked.key))
    {
        let message = format!(
            "the edit of {} does not reach {key} in {cluster}, where an override sets it",
            some_of(paths)
        );
        findings.push(Code::MasksEdits.about(key, cluster, message));
    }
    findings
}

/// Evictions are judged by their forecasts.
fn of_removal(
    effect: &Effect,
    prediction: &Prediction,
    evicting: &BTreeSet<&String>,
    intent: &Intent,
) -> Option<Finding> {
    let Effect { key, cluster, .. } = effect;
    let would = effect.modal();
    let is_evicting = evicting.contains(cluster);
    let (code, message) = match (&effect.cause, effect.fate) {
        (Cause::Deletion | Cause::Eviction, _) => return None,
        (Cause::Unneeded, _) if is_evicting || !intent.removes.is_empty() => return None,
        (_, Fate::Deleted) if key.is(&CLAIMS) => (
            Code::ClaimDeleted,
            format!("{key} {would} be deleted in {cluster}, and its data does not move"),
        ),
        (Cause::Unneeded, _) | (Cause::ScaleDown, Fate::Deleted) => return None,
        (_, Fate::Deleted) => (
            Code::CopyDeleted,
            format!(
                "{key} {would} be deleted in {cluster}, where it would no longer be placed; {}",
                safe_move(effect, prediction)
            ),
        ),
        _ => (
            Code::Orphaned,
            format!(
                "{key} {would} leave {cluster}, and its policy preserves it, so it would run on there unmanaged; {}",
                safe_move(effect, prediction)
            ),
        ),
    };
    Some(code.about(key, cluster, message))
}

/// The move that takes an object out of a cluster with no dip, and leaves nothing behind.
fn safe_move(Effect { key, cluster, .. }: &Effect, prediction: &Prediction) -> String {
    let group = key.kind.group();
    if is_built_in(group) && !matches!(group, "apps" | "batch") {
        return "to do that safely, POST /v1/moves for its workload".to_owned();
    }
    let effects = &prediction.effects[prediction
        .effects
        .partition_point(|effect| effect.key < *key)..];
    let effects = &effects[..effects.partition_point(|effect| effect.key == *key)];
    // A blocked copy was meant too. The move creates its namespace, or tells what else stands in its way.
    let arrivals: Vec<_> = effects
        .iter()
        .filter(|effect| {
            effect.fate == Fate::Created
                || matches!(
                    effect.obstacle,
                    Some(Obstacle::NoNamespace | Obstacle::NoType | Obstacle::NameTaken)
                )
        })
        .collect();
    let stays_elsewhere = !prediction.unplaced.contains(key)
        && !effects.iter().any(|effect| effect.fate == Fate::Blocked);
    // A request with no target would withdraw the workload, which is not what was meant.
    if (arrivals.is_empty() && !stays_elsewhere) || arrivals.iter().any(|effect| !effect.is_certain)
    {
        return "to do that safely, POST /v1/moves and name the clusters to go to".to_owned();
    }
    let workload = json!({"type": format!("{}.{group}", key.kind.plural), "namespace": key.namespace, "name": key.name});
    let request = json!({"workload": workload, "from": [cluster], "to": Vec::from_iter(arrivals.iter().map(|effect| &effect.cluster))});
    format!("to do that safely, POST /v1/moves {request}")
}

fn of_arrival(effect: &Effect) -> Vec<Finding> {
    let Effect { key, cluster, .. } = effect;
    let would = effect.modal();
    let mut found = Vec::new();
    let is_takeover = effect.is_foreign && effect.fate != Fate::Blocked;
    if is_takeover && effect.may_overwrite {
        found.push((
            Code::ImpactUnknown,
            format!(
                "{cluster} could not be read, and Karmada would overwrite any {key} of its own"
            ),
        ));
    } else if is_takeover && (effect.cause == Cause::Join || changes_content(effect)) {
        let advice = match effect.cause {
            Cause::Join => {
                "exclude the cluster in that policy, join it, and then migrate the object"
            }
            _ => "migrate it, or exclude the cluster in that policy first",
        };
        found.push((
            Code::WouldOverwrite,
            format!("{cluster} has its own {key}, which Karmada {would} overwrite; {advice}"),
        ));
    }
    // A new member that only may get it later is not its target yet.
    let is_target = effect.cause != Cause::Join || effect.is_certain;
    if let Some((obstacle, why)) = effect
        .obstacle
        .as_ref()
        .zip(effect.why_blocked())
        .filter(|_| is_target)
    {
        let code = match obstacle {
            Obstacle::OverrideFails(_) => Code::OverrideFails,
            Obstacle::NoNamespace => Code::TargetLacksNamespace,
            Obstacle::NoType => Code::TargetLacksType,
            Obstacle::NameTaken | Obstacle::Stale(_) => Code::NotDelivered,
        };
        found.push((
            code,
            format!("{key} {would} not be written to {cluster}: {why}"),
        ));
    }
    if !effect.missing.is_empty() && is_target {
        let message = format!(
            "{key} needs {}, which {cluster} would lack; \
             give it a template, and see that a policy that is not paused places it there",
            some_of(&effect.missing)
        );
        found.push((Code::TargetLacksDependency, message));
    }
    if let (Cause::OverrideDeleted(policy), Fate::Updated) = (&effect.cause, effect.fate) {
        let what = match effect.differences.as_slice() {
            [] => key.to_string(),
            differences => format!(
                "{} of {key}",
                some_of(differences.iter().map(|difference| &difference.path))
            ),
        };
        found.push((
            Code::OverrideDeleted,
            format!("without {policy}, {what} {would} change in {cluster}"),
        ));
    }
    if effect.is_unchecked {
        found.push((
            Code::PartlyChecked,
            format!("{cluster} could not be fully read, so {key} may meet an obstacle there"),
        ));
    }
    found
        .into_iter()
        .map(|(code, message)| code.about(key, cluster, message))
        .collect()
}

/// The label that keeps Karmada from sending a Namespace everywhere travels with it, and means nothing in a member.
fn changes_content(effect: &Effect) -> bool {
    let directive = format!("/metadata/labels/{}", pointer_part(SKIP_AUTO_PROPAGATION));
    let mut differences = effect.differences.iter();
    differences.any(|difference| difference.path != directive)
}
