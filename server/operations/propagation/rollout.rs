//! Plans a rollout: a resume in waves.
//!
//! Its `job` lifts the pauses wave by wave, and stops if the `revisions` of the plan change.

mod job;
mod revisions;

use std::collections::BTreeSet;
use std::time::Duration;

use karmada_gateway_proto::v1::{
    CreateRolloutRequest, CreateRolloutResponse, ObjectState, RolloutPlan, Wave,
};
use model::CONTROL_PLANE;
use model::cluster_set::ClusterSet;
use model::finding::Code;
use model::key::Key;
use model::snapshot::Snapshot;
use model::text::some_of;

pub use self::job::Rollout;
use self::revisions::Revisions;
use super::lifting::{self, Naming};
use super::{Propagation, request};
use crate::auth::Caller;
use crate::base::error::{Error, Result};
use crate::base::wait::span;
use crate::engine::pauses::PauseRecord;
use crate::engine::{Outcome, Proposal, read_live};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

impl Propagation {
    pub async fn roll_out(
        &self,
        caller: &Caller,
        request: CreateRolloutRequest,
    ) -> Result<CreateRolloutResponse> {
        let Outcome { plan, job } = self
            .0
            .submit(caller, &request, self.propose_rollout(caller, &request))
            .await?;
        Ok(CreateRolloutResponse { plan, job })
    }

    async fn propose_rollout(
        &self,
        caller: &Caller,
        request: &CreateRolloutRequest,
    ) -> Result<Proposal<Rollout, RolloutPlan>> {
        let fleet = &self.0.backend.fleet;
        request::check_reason(&request.reason)?;
        let timeout = span("timeout", request.timeout)?.unwrap_or(DEFAULT_TIMEOUT);
        if timeout.is_zero() {
            return Err(Error::invalid("timeout must be more than 0s"));
        }
        fleet
            .members(
                &request
                    .waves
                    .iter()
                    .flat_map(|wave| wave.clusters.clone())
                    .collect::<Vec<_>>(),
            )
            .await?;
        let target = (&request.policy, &request.workload, request.all);
        let naming = Naming {
            pause_id: &request.pause_id,
            target,
            accept: &request.accept,
        };
        let mut plan = self.0.plan(caller, request).await?;
        let records = lifting::find(&mut plan, &self.0.backend, naming, &ClusterSet::ALL).await?;
        let pause_ids = lifting::ids(&records);
        self.0.jobs.require_free(&job::locks(&pause_ids)).await?;
        let waves = waves(request, &plan.reader.snapshot, &records)?;
        let clusters = job::clusters_of(&waves);
        let instances = lifting::instances(&plan.reader.snapshot, &records, &clusters);
        // A wave that could not be watched must not be started.
        let wanted = instances
            .iter()
            .map(|(key, cluster)| (key, cluster.as_str()))
            .collect();
        plan.reader.snapshot.live =
            read_live(|cluster| fleet.member(caller, cluster), wanted).await?;
        lifting::try_lifting(&mut plan, &records, &clusters, Code::WaveHeld).await?;
        let keys: BTreeSet<_> = instances.iter().map(|(key, _)| key.clone()).collect();
        plan.reader.require_templates(keys.clone()).await?;
        let snapshot = &plan.reader.snapshot;
        let findings = &mut plan.findings;
        for instance @ (key, cluster) in &instances {
            let failing = || {
                Some(format!(
                    "{key} cannot reach {cluster}: {}",
                    snapshot.override_failure(key, cluster)?
                ))
            };
            let why = lifting::other_holders(snapshot, &records, instance).or_else(failing);
            findings.extend(why.map(|why| Code::WaveHeld.about(key, cluster, why)));
        }
        for record in records.iter().filter(|record| record.expires_at.is_some()) {
            let message = format!(
                "{record} has a ttl, and when that is up all its clusters resume, even after a failed wave"
            );
            findings.push(Code::PauseExpires.finding(
                CONTROL_PLANE,
                record.terms.target.key().map(Key::reference),
                message,
            ));
        }
        let left = lifting::instances(
            snapshot,
            &records,
            &lifting::held_clusters(&records).difference(&clusters),
        );
        for cluster in left
            .iter()
            .map(|(_, cluster)| cluster)
            .collect::<BTreeSet<_>>()
        {
            findings.push(Code::StillPaused.finding(
                cluster,
                None,
                format!("{cluster} is in no wave, and stays paused"),
            ));
        }
        for cluster in waves
            .iter()
            .flat_map(|wave| &wave.clusters)
            .filter(|name| instances.iter().all(|(_, held)| held != *name))
        {
            findings.push(Code::NothingAffected.finding(
                cluster,
                None,
                format!("{cluster} has none of the objects, so its health proves nothing"),
            ));
        }
        let objects: Vec<_> = instances
            .iter()
            .map(|(key, cluster)| key.result(cluster, ObjectState::Paused, ""))
            .collect();
        let rollout = Rollout {
            pause_ids: pause_ids.clone(),
            reason: request.reason.clone(),
            revisions: Revisions::of(snapshot, &keys)?,
            followers: keys
                .into_iter()
                .filter(|key| snapshot.chains[key].is_follower())
                .collect(),
            waves: waves.clone(),
            timeout,
            instances,
        };
        let review = plan.review().await?;
        Ok(Proposal {
            clusters: waves
                .iter()
                .flat_map(|wave| wave.clusters.clone())
                .collect(),
            answer: RolloutPlan {
                pause_ids,
                waves,
                objects: objects.clone(),
                ..review.answer()
            },
            operation: rollout,
            objects,
            review,
        })
    }
}

/// The request's waves, or one for each cluster, with their defaults.
fn waves(
    request: &CreateRolloutRequest,
    snapshot: &Snapshot,
    records: &[PauseRecord],
) -> Result<Vec<Wave>> {
    let held_in = lifting::held_clusters(records);
    let mut waves = request.waves.clone();
    if waves.is_empty() {
        let clusters: BTreeSet<_> = lifting::instances(snapshot, records, &held_in)
            .into_iter()
            .map(|(_, cluster)| cluster)
            .collect();
        waves.extend(clusters.into_iter().map(|cluster| Wave {
            clusters: vec![cluster],
            ..Wave::default()
        }));
    }
    if waves.is_empty() {
        return Err(Error::invalid(format!(
            "{} holds no object in any cluster, so there is nothing to roll out",
            some_of(records)
        )));
    }
    let count = waves.len();
    let mut seen = BTreeSet::new();
    for (wave, number) in waves.iter_mut().zip(1..) {
        let fault = |what: String| Err(Error::invalid(format!("wave {number} {what}")));
        if wave.clusters.is_empty() {
            return fault("names no cluster".to_owned());
        }
        for cluster in &wave.clusters {
            if !seen.insert(cluster.clone()) {
                return fault(format!("names {cluster} a second time"));
            } else if !held_in.contains(cluster) {
                return fault(format!(
                    "names {cluster}, which is not paused; the pause holds {held_in}"
                ));
            }
        }
        wave.soak = wave.soak.or(request.soak);
        span("soak", wave.soak)?;
        wave.require_approval =
            Some(number < count && wave.require_approval.unwrap_or(request.require_approval));
    }
    Ok(waves)
}
