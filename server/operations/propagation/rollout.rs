//! Plans a rollout: a resume in waves.

mod job;
mod revisions;

use std::collections::BTreeSet;
use std::time::Duration;

use karmada_gateway_proto::v1::{
    CreateRolloutRequest, CreateRolloutResponse, ObjectState, RolloutPlan, Wave,
};
use model::CONTROL_PLANE;
use model::finding::FindingCode;
use model::key::Key;
use model::text::some_of;

pub use self::job::RolloutJob;
use self::job::{KIND, Order};
use self::revisions::Revisions;
use super::codes::Code;
use super::delivery::result;
use super::layout::Instance;
use super::lifting::{Lifting, Naming};
use super::overrides::Sources;
use super::reach::Reach;
use super::{Propagation, request};
use crate::auth::Caller;
use crate::base::concurrent::several_at_once;
use crate::base::error::{Error, Result};
use crate::engine::gate::refuse_unaccepted;
use crate::jobs::NewJob;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

impl Propagation {
    pub async fn roll_out(
        &self,
        caller: &Caller,
        mut request: CreateRolloutRequest,
    ) -> Result<CreateRolloutResponse> {
        let key = std::mem::take(&mut request.request_id);
        if request.dry_run {
            let (_, plan) = self.plan_rollout(caller, &request).await?;
            return Ok(CreateRolloutResponse {
                plan: Some(plan),
                job: None,
            });
        }
        let prepare = async {
            let (order, plan) = self.plan_rollout(caller, &request).await?;
            Ok(NewJob {
                kind: KIND,
                clusters: order
                    .waves
                    .iter()
                    .flat_map(|wave| wave.clusters.clone())
                    .collect(),
                input: serde_json::to_value(&order).map_err(Error::internal)?,
                objects: plan.objects,
                findings: plan.findings,
                locks: locks(&order.pause_ids),
            })
        };
        let job = self.jobs.start(caller, &key, &request, prepare).await?;
        Ok(CreateRolloutResponse {
            job: Some(job),
            plan: None,
        })
    }

    async fn plan_rollout(
        &self,
        caller: &Caller,
        request: &CreateRolloutRequest,
    ) -> Result<(Order, RolloutPlan)> {
        let (backend, fleet) = (&self.backend, &self.backend.fleet);
        request::check_reason(&request.reason)?;
        let timeout = request::span("timeout", request.timeout)?.unwrap_or(DEFAULT_TIMEOUT);
        if timeout.is_zero() {
            return Err(Error::invalid("timeout must be more than 0s"));
        }
        fleet
            .members(&Vec::from_iter(
                request.waves.iter().flat_map(|wave| wave.clusters.clone()),
            ))
            .await?;
        let target = (&request.policy, &request.workload, request.all);
        let naming = Naming {
            pause_id: &request.pause_id,
            target,
            accept: &request.accept,
        };
        let lifting = Lifting::find(backend, caller, naming, &Reach::ALL).await?;
        self.jobs.require_free(&locks(&lifting.ids())).await?;
        let waves = waves(request, &lifting)?;
        let clusters = Reach::Only(
            waves
                .iter()
                .flat_map(|wave| wave.clusters.clone())
                .collect(),
        );
        let after = lifting.rehearse(backend, caller, &clusters).await?;

        let instances = lifting.instances(&clusters);
        self.require_sight(caller, &instances).await?;
        // The dependencies that an edit has added are not held, but they belong to the revision.
        let keys = instances.iter().map(|(key, _)| key.clone()).collect();
        let sources = Sources::read(
            fleet,
            &fleet.control_plane(caller),
            lifting.namespace(),
            keys,
        )
        .await?;
        let mut findings = lifting.findings.clone();
        findings.extend(
            lifting
                .side_effects(backend, caller, &clusters, &after, Code::WaveHeld)
                .await?,
        );
        for instance @ (key, cluster) in &instances {
            let failing = || {
                Some(format!(
                    "{key} cannot reach {cluster}: {}",
                    sources.failure(key, cluster)?
                ))
            };
            findings.extend(
                lifting
                    .other_holders(instance)
                    .or_else(failing)
                    .map(|why| Code::WaveHeld.about(key, cluster, why)),
            );
        }
        for record in lifting.records.iter().filter(|it| it.expires_at.is_some()) {
            let message = format!(
                "{record} has a ttl, and when that is up all its clusters resume, even after a failed wave"
            );
            findings.push(Code::PauseExpires.finding(
                CONTROL_PLANE,
                record.terms.target.key().map(Key::reference),
                message,
            ));
        }
        let left = lifting.instances(&lifting.reach().less(&clusters));
        for cluster in BTreeSet::from_iter(left.iter().map(|(_, cluster)| cluster)) {
            findings.push(Code::StillPaused.finding(
                cluster,
                None,
                format!("{cluster} is in no wave, and stays paused"),
            ));
        }
        for cluster in waves
            .iter()
            .flat_map(|wave| &wave.clusters)
            .filter(|name| instances.iter().all(|(_, it)| it != *name))
        {
            findings.push(Code::NothingAffected.finding(
                cluster,
                None,
                format!("{cluster} has none of the objects, so its health proves nothing"),
            ));
        }
        refuse_unaccepted(&findings, &request.accept)?;

        let objects = instances
            .iter()
            .map(|it| result(it, ObjectState::Paused, ""))
            .collect();
        let plan = RolloutPlan {
            pause_ids: lifting.ids(),
            waves: waves.clone(),
            objects,
            findings,
        };
        let order = Order {
            pause_ids: lifting.ids(),
            namespace: lifting.namespace().to_owned(),
            reason: request.reason.clone(),
            revisions: Revisions::of(&sources)?,
            waves,
            timeout,
            followers: instances
                .iter()
                .map(|(key, _)| key.clone())
                .filter(|key| lifting.layout.holdings[key].is_follower())
                .collect(),
            instances,
        };
        Ok((order, plan))
    }

    /// A wave that could not be watched must not be started.
    async fn require_sight(&self, caller: &Caller, instances: &[Instance]) -> Result<()> {
        let read = async |cluster: &String| {
            let keys = instances
                .iter()
                .filter(|(_, it)| it == cluster)
                .map(|(key, _)| key.clone());
            self.backend
                .fleet
                .member(caller, cluster)
                .lookup_all(keys.collect())
                .await
        };
        let clusters = BTreeSet::from_iter(instances.iter().map(|(_, cluster)| cluster));
        several_at_once(clusters.into_iter().map(&read))
            .await
            .map(drop)
    }
}

fn locks(pause_ids: &[String]) -> BTreeSet<String> {
    pause_ids
        .iter()
        .map(|id| format!("the pause {id}"))
        .collect()
}

/// The request's waves, or one for each cluster, with their defaults.
fn waves(request: &CreateRolloutRequest, lifting: &Lifting) -> Result<Vec<Wave>> {
    let (reach, mut waves) = (lifting.reach(), request.waves.clone());
    if waves.is_empty() {
        let clusters = BTreeSet::from_iter(
            lifting
                .instances(&reach)
                .into_iter()
                .map(|(_, cluster)| cluster),
        );
        waves.extend(clusters.into_iter().map(|cluster| Wave {
            clusters: vec![cluster],
            ..Wave::default()
        }));
    }
    if waves.is_empty() {
        return Err(Error::invalid(format!(
            "{} holds no object in any cluster, so there is nothing to roll out",
            some_of(&lifting.records)
        )));
    }
    let (count, mut seen) = (waves.len(), BTreeSet::new());
    for (wave, number) in waves.iter_mut().zip(1..) {
        let fault = |what: String| Err(Error::invalid(format!("wave {number} {what}")));
        if wave.clusters.is_empty() {
            return fault("names no cluster".to_owned());
        }
        for cluster in &wave.clusters {
            if !seen.insert(cluster.clone()) {
                return fault(format!("names {cluster} a second time"));
            } else if !reach.has(cluster) {
                return fault(format!(
                    "names {cluster}, which is not paused; the pause holds {reach}"
                ));
            }
        }
        wave.soak = wave.soak.or(request.soak);
        request::span("soak", wave.soak)?;
        wave.require_approval =
            Some(number < count && wave.require_approval.unwrap_or(request.require_approval));
    }
    Ok(waves)
}
