//! What a resume and a rollout share: finding the pauses that a request means, and lifting them.

use std::collections::{BTreeMap, BTreeSet};

use karmada_gateway_proto::v1::{PolicyName, WorkloadName};
use model::CONTROL_PLANE;
use model::cluster_set::ClusterSet;
use model::finding::Code;
use model::key::{Instance, Key};
use model::kinds::policy_types;
use model::pause::{Covered, PauseTarget};
use model::predict::predict_resume;
use model::snapshot::Snapshot;
use model::text::some_of;

use super::suspender::{Suspender, TURN};
use super::{request, scope};
use crate::base::error::{Error, Reason, Result};
use crate::engine::pauses::{PauseRecord, PauseSpec, pause_lock};
use crate::engine::{Backend, Plan, Worker};
use crate::fleet::Right;

/// The fields by which a request names pauses.
pub struct Naming<'a> {
    pub pause_id: &'a str,
    pub target: (&'a Option<PolicyName>, &'a Option<WorkloadName>, bool),
    pub accept: &'a [String],
}

/// Finds the pauses of one target, and reads what they hold. Only those that hold one of `clusters`
/// count, unless one is named by its id.
pub async fn find(
    plan: &mut Plan,
    backend: &Backend,
    naming: Naming<'_>,
    clusters: &ClusterSet,
) -> Result<Vec<PauseRecord>> {
    const CHOICES: &str = "pauseId, policy, workload and all";
    let plane = plan.reader.plane.clone();
    let (target, named) = match (naming.pause_id, naming.target) {
        ("", fields) => (request::target(&plane, fields, CHOICES).await?, None),
        (id, (None, None, false)) => {
            let record = backend.pause(id).await?;
            (record.terms.target.clone(), Some(record))
        }
        _ => return Err(Error::invalid(format!("give exactly one of {CHOICES}"))),
    };
    // First, so that no answer tells of pauses to a caller who may not lift them.
    let allowed = require_rights(plan, &target).await;
    allowed.map_err(|error| {
        named
            .iter()
            .fold(error, |error, record| record.refusal(error))
    })?;
    let records = match named {
        Some(record) => vec![record],
        None => of_target(plan, backend, &target, clusters, naming.accept).await?,
    };
    read(plan, &records).await?;
    Ok(records)
}

/// Like `find`, for the pauses of a job that is being planned again.
pub async fn find_again(
    plan: &mut Plan,
    backend: &Backend,
    ids: &[String],
) -> Result<Vec<PauseRecord>> {
    let records = backend.pauses(ids).await?;
    for record in &records {
        require_rights(plan, &record.terms.target).await?;
    }
    read(plan, &records).await?;
    Ok(records)
}

pub async fn require_rights(plan: &Plan, target: &PauseTarget) -> Result<()> {
    let [policies, _] = policy_types(!target.namespace().is_empty());
    plan.reader
        .plane
        .require(&[Right::new("patch", policies, target.namespace())])
        .await?;
    plan.reader.require_sight_of(target.namespace()).await
}

async fn read(plan: &mut Plan, records: &[PauseRecord]) -> Result<()> {
    plan.require_free(&locks(&ids(records))).await?;
    plan.intent.lifts = Some(ids(records));
    scope::read_covered(&mut plan.reader, records).await
}

pub fn locks(ids: &[String]) -> BTreeSet<String> {
    ids.iter().map(|id| pause_lock(id)).collect()
}

/// The caller's own pauses, if there are any. The others' are a risk.
async fn of_target(
    plan: &mut Plan,
    backend: &Backend,
    target: &PauseTarget,
    clusters: &ClusterSet,
    accept: &[String],
) -> Result<Vec<PauseRecord>> {
    let caller = plan.reader.plane.caller();
    let mut standing: Vec<PauseRecord> = backend.store.standing_pauses().await?;
    standing.retain(|record| !record.terms.clusters.intersection(clusters).is_empty());
    let (mut records, others): (Vec<_>, Vec<_>) = standing
        .into_iter()
        .partition(|record| record.terms.target == *target);
    if records.is_empty() {
        let covers_it = |record: &&PauseRecord| {
            let coverage = &record.terms.coverage;
            target.key().is_some_and(|key| {
                coverage.policies.contains(key)
                    || coverage.objects.iter().any(|object| object.key == *key)
            })
        };
        let hint = match others.iter().find(covers_it) {
            Some(wider) => format!(
                "it is held by {}, which is resumed by that id",
                wider.name_in(target.namespace())
            ),
            None => "a suspension that was set outside the gateway is lifted by editing its policy"
                .to_owned(),
        };
        return Err(Reason::NotFound.because(format!(
            "there is no pause of {target} in {clusters}; {hint}"
        )));
    }
    let is_own = |record: &PauseRecord| record.terms.owner.user == caller.user;
    if records.iter().any(is_own) && !Code::AnothersPause.is_among(accept) {
        records.retain(is_own);
    }
    for record in records.iter().filter(|record| !is_own(record)) {
        let object = target.key().map(Key::reference);
        plan.findings.push(Code::AnothersPause.finding(
            CONTROL_PLANE,
            object,
            format!("this would lift {record}"),
        ));
    }
    Ok(records)
}

pub fn ids(records: &[PauseRecord]) -> Vec<String> {
    records.iter().map(|record| record.id.clone()).collect()
}

/// Where any of the pauses holds.
pub fn held_clusters(records: &[PauseRecord]) -> ClusterSet {
    records.iter().fold(ClusterSet::NONE, |all, record| {
        all.union(&record.terms.clusters)
    })
}

/// The objects that the pauses cover, in `clusters`.
pub fn instances(
    snapshot: &Snapshot,
    records: &[PauseRecord],
    clusters: &ClusterSet,
) -> Vec<Instance> {
    snapshot.instances(clusters, |key, chain| {
        records
            .iter()
            .any(|record| record.terms.coverage.has(key, chain))
    })
}

/// What would hold an object even without these pauses.
pub fn other_holders(
    snapshot: &Snapshot,
    records: &[PauseRecord],
    (key, cluster): &Instance,
) -> Option<String> {
    let ledger = snapshot.ledger_of(key);
    let others = ledger
        .pauses_in(cluster)
        .filter(|id| records.iter().all(|record| record.id != **id));
    let mut holders: Vec<_> = others.map(|id| format!("the pause {id}")).collect();
    holders.extend(
        ledger
            .is_external_in(cluster)
            .then(|| "a suspension that was set outside the gateway".to_owned()),
    );
    (!holders.is_empty()).then(|| format!("{key} stays held in {cluster}, by {}", some_of(holders)))
}

/// Tries the writes, and returns each pause as it would then stand. `held_back` is the code for a
/// change of a dependency that would not arrive.
pub async fn try_lifting(
    plan: &mut Plan,
    records: &[PauseRecord],
    clusters: &ClusterSet,
    held_back: Code,
) -> Result<Vec<PauseRecord>> {
    let suspender = Suspender::new(&plan.writer, None, &plan.reader);
    let mut after = records.to_vec();
    for record in &mut after {
        suspender.narrow(record, clusters).await?;
    }
    let snapshot = &plan.reader.snapshot;
    // A split object is handed back with its last pause.
    for (key, chain, _) in snapshot
        .bound()
        .filter(|_| held_clusters(&after).is_empty())
    {
        let is_ours =
            |record: &PauseRecord| snapshot.ledger_of(key).pauses.contains_key(&record.id);
        if let Some(origin) = snapshot
            .diverged_origin(chain)
            .filter(|_| records.iter().any(is_ours))
        {
            let message = format!(
                "{origin} has changed or gone since {key} was paused, so \
                 it is placed anew, which may remove it from a member"
            );
            plan.findings
                .push(Code::PlacementWaiting.about(key, CONTROL_PLANE, message));
            plan.intent.removes.insert(key.clone());
        }
    }

    let mut held = BTreeMap::new();
    for PauseSpec {
        coverage,
        clusters: paused,
        ..
    } in records.iter().map(|record| &record.terms)
    {
        for Covered {
            key,
            clusters: placed,
            ..
        } in &coverage.shared
        {
            let shared = paused
                .intersection(clusters)
                .among(placed)
                .into_iter()
                .map(|cluster| (key.clone(), cluster));
            held.extend(shared.filter_map(|instance| {
                Some((
                    instance.clone(),
                    other_holders(snapshot, records, &instance)?,
                ))
            }));
        }
    }
    let instances: Vec<_> = held.keys().cloned().collect();
    plan.reader.read_live(instances.clone(), false).await;
    let pending = predict_resume(&plan.reader.snapshot, &instances);
    for ((key, cluster), why) in held {
        plan.findings.extend(
            pending
                .effect(&key, &cluster)
                .map(|_| held_back.about(&key, &cluster, why)),
        );
    }
    Ok(after)
}

/// Lifts a pause in `clusters`. Its record changes last, so that it stays listed if a write fails.
pub async fn lift(worker: &Worker<'_>, id: &str, clusters: &ClusterSet) -> Result<()> {
    let Worker {
        backend, context, ..
    } = worker;
    let lift = async {
        // A rollout may have begun since this job was planned.
        let lock = [pause_lock(id)].into();
        if let Some(taken) = backend.store.taken(&lock, Some(context.job_id())).await? {
            return Err(taken.into());
        }
        let mut record = backend.pause(id).await?;
        let mut reader = worker.reader().await?;
        scope::read_covered(&mut reader, std::slice::from_ref(&record)).await?;
        Suspender::new(&worker.plane, Some(context), &reader)
            .narrow(&mut record, clusters)
            .await?;
        let narrow = |terms: &mut PauseSpec| {
            terms.unconfirmed = terms
                .unconfirmed
                .union(&terms.clusters.intersection(clusters));
            terms.clusters = record.terms.clusters.clone();
        };
        backend.amend_pause(id, narrow).await
    };
    context.exclusively(TURN, lift).await
}

/// Lifts each of these pauses, and logs who did and why.
pub async fn lift_all(
    worker: &Worker<'_>,
    ids: &[String],
    clusters: &ClusterSet,
    reason: &str,
) -> Result<()> {
    for record in worker.backend.pauses(ids).await? {
        let user = &worker.context.caller.user;
        // Someone else's pause may name members that this caller may not know.
        let place = if record.terms.clusters.difference(clusters).is_empty() {
            "everywhere".to_owned()
        } else {
            format!("in {clusters}")
        };
        worker
            .log(format!(
                "{user} lifts {record} {place}: {}",
                request::logged(reason)
            ))
            .await?;
        lift(worker, &record.id, clusters).await?;
    }
    Ok(())
}

/// Records that the members have all that these pauses had held back from `clusters`.
pub async fn confirmed(backend: &Backend, ids: &[String], clusters: &ClusterSet) -> Result<()> {
    for id in ids {
        backend
            .amend_pause(id, |terms| {
                terms.unconfirmed = terms.unconfirmed.difference(clusters)
            })
            .await?;
    }
    Ok(())
}
