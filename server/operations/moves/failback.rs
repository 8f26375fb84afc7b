//! Brings back what a move, a drain or Karmada's own failover has taken away.

use std::collections::{BTreeMap, BTreeSet};

use karmada_gateway_proto::v1::{
    FailBackClusterRequest, Job, MovePlan, MoveResponse, RollBackJobRequest, RollbackPlan,
    RollbackResponse,
};
use model::key::Key;
use model::moves::hazards::Options;
use model::moves::planner::{Record, Wish, failed_over};
use model::text::some_of;

use super::itinerary::{Cordon, Itinerary, Pace, Phase, Progress, note_name};
use super::job::{Drain, Failback, Move, Purpose};
use super::proposal::{Asked, propose};
use super::{Moves, survey};
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::engine::{Outcome, Plan, Proposal};
use crate::jobs::require_ended;

impl Moves {
    pub fn can_roll_back(job: &Job) -> bool {
        [Move::KIND, Drain::KIND].contains(&job.kind.as_str())
    }

    pub async fn fail_back(
        &self,
        caller: &Caller,
        request: FailBackClusterRequest,
    ) -> Result<MoveResponse> {
        let proposal = async {
            let mut plan = self.0.plan(caller, &request).await?;
            let asked = self.asked_of_failback(&mut plan, &request).await?;
            propose::<Failback>(&self.0, plan, asked).await
        };
        let Outcome { plan, job } = self.0.submit(caller, &request, proposal).await?;
        Ok(MoveResponse { plan, job })
    }

    pub(super) async fn asked_of_failback(
        &self,
        plan: &mut Plan,
        request: &FailBackClusterRequest,
    ) -> Result<Asked> {
        let pace = Pace::new(
            request.parallelism,
            request.timeout,
            None,
            request.ready_for,
        )?;
        self.0
            .backend
            .fleet
            .members_for(plan.writer.caller(), std::slice::from_ref(&request.name))
            .await?;

        let records = in_backup_groups(plan, &request.name, &request.namespaces).await?;
        let cordon = Some(Cordon::of(&plan.reader.snapshot, &request.name, false));
        let options = Options {
            stopping: BTreeSet::new(),
            stops_writers: request.stop_first,
            copies_overrides: false,
        };
        let itinerary = Itinerary {
            pace,
            cordon,
            ..Itinerary::default()
        };
        Ok(Asked {
            selected: records.keys().cloned().collect(),
            wish: Wish::Restore(records),
            options,
            itinerary,
        })
    }

    pub async fn roll_back(
        &self,
        caller: &Caller,
        job: Job,
        request: RollBackJobRequest,
    ) -> Result<RollbackResponse> {
        let proposal = async {
            require_ended(&job)?;
            if !request.clusters.is_empty() {
                return Err(Error::invalid(
                    "clusters is for rolling back a migration; a move returns to all the clusters that it left",
                ));
            }
            let mut plan = self.0.plan(caller, &request).await?;
            let asked = self.asked_of_rollback(&mut plan, &job, &request).await?;
            let Proposal {
                review,
                operation,
                answer,
                clusters,
                objects,
            } = propose::<Failback>(&self.0, plan, asked).await?;
            let MovePlan { moves, skipped, .. } = answer;
            Ok(Proposal {
                answer: RollbackPlan {
                    moves,
                    skipped,
                    ..review.answer()
                },
                review,
                operation,
                clusters,
                objects,
            })
        };
        let Outcome { plan, job } = self.0.submit(caller, &request, proposal).await?;
        Ok(RollbackResponse { plan, job })
    }

    pub(super) async fn asked_of_rollback(
        &self,
        plan: &mut Plan,
        job: &Job,
        request: &RollBackJobRequest,
    ) -> Result<Asked> {
        let former: Itinerary = self.0.jobs.input(job).await?;
        let parallelism = request
            .parallelism
            .or(former.pace.parallelism.try_into().ok())
            .unwrap_or_default();
        let pace = Pace::new(parallelism, request.timeout, None, request.ready_for)?;

        let mut records = self.records(job, &former).await?;
        let cordon = former
            .cordon
            .map(|cordon| Cordon::of(&plan.reader.snapshot, &cordon.cluster, false));
        let mut namespaces = Vec::from_iter(
            records
                .keys()
                .map(|key| key.namespace.clone())
                .collect::<BTreeSet<_>>(),
        );
        namespaces.retain(|namespace| !namespace.is_empty());
        if let Some(cordon) = &cordon {
            for (key, record) in in_backup_groups(plan, &cordon.cluster, &former.namespaces).await?
            {
                records.entry(key).or_insert(record);
            }
        } else if !namespaces.is_empty() {
            survey::list(plan, &namespaces).await?;
        }
        let selected = named(plan, request, &records).await?;
        let stopping = former
            .legs
            .iter()
            .filter(|leg| leg.stops_first)
            .map(|leg| leg.head.clone())
            .collect();
        let options = Options {
            stopping,
            stops_writers: request.stop_first,
            copies_overrides: false,
        };
        let itinerary = Itinerary {
            pace,
            cordon,
            kept: former.kept,
            namesakes: former.namesakes,
            former_inheritances: former.inheritances,
            merging: former.merging,
            ..Itinerary::default()
        };

        Ok(Asked {
            wish: Wish::Restore(records),
            selected,
            options,
            itinerary,
        })
    }

    /// Where each object was before the first of its legs that was carried through.
    async fn records(&self, job: &Job, itinerary: &Itinerary) -> Result<BTreeMap<Key, Record>> {
        let mut records = BTreeMap::new();
        for (index, leg) in itinerary.legs.iter().enumerate() {
            let progress: Option<Progress> = self.0.jobs.note(job, &note_name(index)).await?;
            let origins = progress
                .filter(|progress| progress.phase == Phase::Done)
                .map(|progress| progress.origins);
            for (key, schedule) in leg.objects().zip(origins.unwrap_or_default()) {
                let first = Record {
                    placement: leg.before.clone(),
                    schedule,
                    left_with: leg.after.clone(),
                };
                records.entry(key.clone()).or_insert(first).left_with = leg.after.clone();
            }
        }
        Ok(records)
    }
}

async fn in_backup_groups(
    plan: &mut Plan,
    cluster: &str,
    namespaces: &[String],
) -> Result<BTreeMap<Key, Record>> {
    survey::list(plan, namespaces).await?;
    let snapshot = &plan.reader.snapshot;
    let member = snapshot.clusters.get(cluster);
    let member = member.ok_or_else(|| {
        Reason::ClusterNotFound.because(format!("{cluster} has been unjoined; join it again first"))
    })?;
    match member.unreadiness() {
        Some(why) => Err(Reason::NotReady
            .because(format!(
                "Karmada reports it as not ready ({why}); fail back when it is"
            ))
            .in_cluster(cluster)),
        None => Ok(failed_over(snapshot, member)),
    }
}

/// The recorded objects that the request names; with no names, all that still exist.
async fn named(
    plan: &Plan,
    request: &RollBackJobRequest,
    records: &BTreeMap<Key, Record>,
) -> Result<BTreeSet<Key>> {
    let exists = |key: &&Key| !key.kind.namespaced || plan.reader.snapshot.binding(key).is_some();
    let mut selected: BTreeSet<_> = records
        .keys()
        .filter(|_| request.resources.is_empty())
        .filter(exists)
        .cloned()
        .collect();
    for resource in &request.resources {
        let kind = plan.writer.resolve(&resource.r#type).await?;
        let is_it = |key: &&Key| {
            key.is(&kind)
                && (key.name == resource.name || resource.name.split_once('/') == Some(key.place()))
        };
        match Vec::from_iter(records.keys().filter(is_it)).as_slice() {
            [] => {
                return Err(Reason::NotFound.because(format!(
                    "the job did not move {} {}",
                    kind.kind, resource.name
                )));
            }
            [only] => selected.insert((*only).clone()),
            several => {
                return Err(Error::invalid(format!(
                    "the job moved {}; give the name as namespace/name",
                    some_of(several)
                )));
            }
        };
    }
    Ok(selected)
}
