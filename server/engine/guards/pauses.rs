//! Which writes would get past a standing pause, or change what a rollout is shipping.

use karmada_gateway_proto::v1::{Fate, Finding};
use model::cluster_set::ClusterSet;
use model::finding::Code;
use model::key::Key;
use model::object::Object;
use model::pause::ledger::{LEDGER, Ledger};
use model::policy::Policy;
use model::predict::{Cause, Change, Effect, Prediction};

use model::snapshot::Snapshot;
use model::{CONTROL_PLANE, markers, workload};
use serde_json::Value;

use super::Case;
use crate::engine::pauses::{PauseRecord, PauseSpec, release_lock};

pub fn judge(case: &Case<'_>, standing: &[PauseRecord], prediction: &Prediction) -> Vec<Finding> {
    let Case {
        changes, intent, ..
    } = case;
    let snapshot = &case.reader.snapshot;
    let mut findings = Vec::new();
    for pause in standing
        .iter()
        .filter(|pause| !intent.lifts.iter().flatten().any(|id| *id == pause.id))
    {
        let direct = changes
            .iter()
            .filter(|_| intent.lifts.is_none())
            .find_map(|change| of_change(pause, snapshot, change));
        let Some((key, cluster, harm)) = direct.or_else(|| of_effects(pause, snapshot, prediction))
        else {
            continue;
        };
        findings.push(Code::BreachesPause.about(
            key,
            cluster,
            format!("{harm}, in spite of {}", pause.name_in(&key.namespace)),
        ));
    }
    // Pausing and resuming change no template, and an emergency must not wait for a rollout.
    if intent.lifts.is_none() {
        findings.extend(
            prediction
                .effects
                .iter()
                .filter_map(|effect| of_release(case, effect)),
        );
    }
    findings
}

/// An edit reaches the released waves at once, and is not what the later ones were approved for. Scaling is neither.
fn of_release(case: &Case<'_>, effect: &Effect) -> Option<Finding> {
    let Effect { key, cluster, .. } = effect;
    let holder = case.holders.get(&release_lock(key))?;
    let snapshot = &case.reader.snapshot;
    let count = workload::count_path(&key.stub());
    let is_scaling = effect.fate == Fate::Updated
        && snapshot
            .binding(key)
            .is_some_and(|binding| binding.spec.is_workload())
        && effect
            .differences
            .iter()
            .all(|difference| difference.path == count);
    if is_scaling || effect.cause == Cause::Eviction {
        return None;
    }
    let when = if effect.is_paused && !effect.is_removal() {
        "with its wave"
    } else {
        "at once"
    };
    let message = format!(
        "job {}, a {}, is shipping {key}, and this {} change it in {cluster} {when}; \
         let that job end or cancel it, or else it stops at this edit",
        holder.job,
        holder.kind,
        effect.modal()
    );
    Some(Code::BreachesJob.about(key, cluster, message))
}

/// An object, a cluster, and what would happen there.
type Breach<'a> = Option<(&'a Key, &'a str, String)>;

/// A write that takes the pause off its policy or binding, or that a freeze has no means to hold.
fn of_change<'a>(
    pause: &PauseRecord,
    snapshot: &Snapshot,
    Change { key, after, .. }: &'a Change,
) -> Breach<'a> {
    let binding = || {
        snapshot
            .bound()
            .map(|(_, _, binding)| binding)
            .find(|binding| (binding.namespace(), binding.name()) == key.place())
    };
    let before = match key.group_kind() {
        ("work.karmada.io", "ResourceBinding" | "ClusterResourceBinding") => {
            binding().map(|binding| &**binding)
        }
        _ => snapshot.policies.get(key).map(|policy| &**policy),
    };
    let harm = match (
        before.filter(|before| Ledger::of(before).pauses.contains_key(&pause.id)),
        after,
    ) {
        (Some(_), None) => format!("{key} carries the suspension, which would go with it"),
        (Some(before), Some(after)) => {
            let lost =
                ClusterSet::suspended_by(before).difference(&ClusterSet::suspended_by(after));
            let is_kept = lost.is_empty() && before.annotation(LEDGER) == after.annotation(LEDGER);
            (!is_kept).then(|| {
                format!(
                    "{key} would lose its suspension, or the annotation {LEDGER} that records it"
                )
            })?
        }
        // Karmada takes it from the policy at the policy's next edit, so the resume would never reach it.
        (None, Some(after))
            if let Some(policy) = deselecting_policy(pause, snapshot, key, after) =>
        {
            format!("{key} would leave {policy}, which holds it")
        }
        (None, _) if !pause.is_freeze() => return None,
        (None, _) if markers::works_made_for(key).is_some() => {
            format!("Karmada sends {key} to the members with no binding, so nothing holds it")
        }
        (None, after) => {
            let is_new = |after: &&Value| {
                key.kind.kind.ends_with("PropagationPolicy")
                    && before.is_none_or(|before| before["spec"] != after["spec"])
            };
            let policy = Policy::parse(after.as_ref().filter(is_new)?.clone()).ok()?;
            let exposed = pause
                .terms
                .clusters
                .difference(&policy.spec.suspension.clusters());
            policy
                .may_place_in(&exposed)
                .then(|| format!("{key} is not held, and may write to {exposed}"))?
        }
    };
    Some((key, CONTROL_PLANE, harm))
}

/// The first thing that would happen to a paused object, or to one that it needs.
fn of_effects<'a>(
    pause: &PauseRecord,
    snapshot: &Snapshot,
    prediction: &'a Prediction,
) -> Breach<'a> {
    let PauseSpec {
        clusters, coverage, ..
    } = &pause.terms;
    let holds = |key: &Key| {
        snapshot
            .chains
            .get(key)
            .is_some_and(|chain| coverage.has(key, chain))
    };
    let concerns = |key: &Key, cluster: &str| {
        clusters.contains(cluster) && (pause.is_freeze() || holds(key) || coverage.shares(key))
    };
    let mut effects = prediction
        .effects
        .iter()
        .filter(|effect| concerns(&effect.key, &effect.cluster));
    let reaching = effects.find_map(|effect @ Effect { key, cluster, .. }| {
        let would = effect.modal();
        let harm = match effect.fate {
            // An eviction from a pause is reported with its forecast.
            _ if effect.cause == Cause::Eviction => return None,
            Fate::Deleted => format!("{key} {would} be deleted in {cluster}"),
            Fate::Released => {
                format!("{key} {would} be written once more and released in {cluster}")
            }
            Fate::Blocked => return None,
            _ if effect.is_paused => return None,
            // No paused pod is there to notice it.
            Fate::Created
                if coverage
                    .shared
                    .iter()
                    .any(|shared| shared.key == *key && !shared.clusters.contains(cluster))
                    && !pause.is_freeze() =>
            {
                return None;
            }
            _ if coverage.shares(key) => format!(
                "{key} is shared with an unpaused workload, so this \
                 would reach {cluster}, where a paused one needs it too"
            ),
            _ => format!("{key} {would} be written to {cluster}"),
        };
        Some((key, cluster.as_str(), harm))
    });
    reaching.or_else(|| {
        let mut unsuspended = prediction.unsuspended.iter();
        let (key, cluster) =
            unsuspended.find(|(key, cluster)| concerns(key, cluster) && !coverage.shares(key))?;
        let harm = format!(
            "{key} would lose its suspension in {cluster}, under its next policy or by this edit"
        );
        Some((key, cluster, harm))
    })
}

/// The paused policy that has a template, and does not select its new version.
fn deselecting_policy<'a>(
    pause: &PauseRecord,
    snapshot: &'a Snapshot,
    key: &Key,
    after: &Value,
) -> Option<&'a Key> {
    let chain = snapshot.chains.get(key)?;
    let (name, policy) = snapshot.policy_of(chain)?;
    let was_selected = chain
        .template
        .present()
        .is_none_or(|before| policy.selects(before));
    (was_selected && !policy.selects(after) && Ledger::of(policy).pauses.contains_key(&pause.id))
        .then_some(name)
}
