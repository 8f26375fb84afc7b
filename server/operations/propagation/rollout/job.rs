//! A rollout as a job: one step for each wave.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use karmada_gateway_proto::v1::Wave;
use model::finding::{Catalog, FindingCode};
use model::key::Key;
use model::object::Object;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::revisions::Revisions;
use crate::base::error::{Reason, Result};
use crate::engine::gate;
use crate::jobs::{Change, Context, Flow, JobKind, Probe};
use crate::operations::propagation::Backend;
use crate::operations::propagation::codes::Code;
use crate::operations::propagation::delivery::{Observer, Sighting, Sightings, first_trouble};
use crate::operations::propagation::layout::Instance;
use crate::operations::propagation::lifting::Lifting;
use crate::operations::propagation::overrides::Sources;
use crate::operations::propagation::reach::Reach;

pub const KIND: &str = "rollout";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    pub pause_ids: Vec<String>,
    pub namespace: String,
    pub reason: String,
    pub waves: Vec<Wave>,
    pub timeout: Duration,
    /// In the order of the job's objects.
    pub instances: Vec<Instance>,
    /// The carried dependencies, which rightly go if the new revision no longer refers to them.
    pub followers: BTreeSet<Key>,
    pub revisions: Revisions,
}

pub struct RolloutJob(pub Backend);

fn step_name(index: usize) -> String {
    format!("wave-{}", index + 1)
}

#[async_trait]
impl JobKind for RolloutJob {
    fn name(&self) -> &'static str {
        KIND
    }

    fn steps(&self, input: &Value) -> Vec<String> {
        (0..input.items("/waves").len()).map(step_name).collect()
    }

    /// Stopping takes nothing back, so it is always possible.
    fn point_of_no_return(&self) -> Option<&'static str> {
        None
    }

    fn codes(&self) -> Catalog {
        Code::catalog()
    }

    async fn run(&self, context: &Context) -> Result<Flow> {
        let order: Order = context.input()?;
        let index = (0..order.waves.len()).find(|index| step_name(*index) == context.step);
        let index = index.ok_or_else(|| context.unknown_step())?;
        let wave = &order.waves[index];
        let reach =
            |waves: &[Wave]| Reach::Only(waves.iter().flat_map(|it| it.clusters.clone()).collect());
        let run = Run {
            backend: &self.0,
            context,
            observer: Observer::new(&self.0, context, &order.namespace),
            order: &order,
        };

        // An approval may have taken hours, in which the earlier waves could have gone bad.
        run.until_healthy(&reach(&order.waves[..index]), Duration::ZERO)
            .await?;
        let clusters = Reach::requested(&wave.clusters);
        let why = if order.reason.is_empty() {
            "no reason given"
        } else {
            &order.reason
        };
        for record in self.0.records(&order.pause_ids).await? {
            context
                .log(format!(
                    "{} lifts {record} in {clusters}: {why}",
                    context.caller.user
                ))
                .await?;
            self.0.lift(context, &record.id, &clusters).await?;
        }
        let soak = wave.soak.and_then(|soak| soak.to_std()).unwrap_or_default();
        run.until_healthy(&reach(&order.waves[..=index]), soak)
            .await?;
        context
            .log(format!("the objects are healthy in {clusters}"))
            .await?;
        Ok(if wave.require_approval() {
            Flow::AwaitApproval(Vec::new())
        } else {
            Flow::Next
        })
    }
}

struct Run<'a> {
    backend: &'a Backend,
    context: &'a Context,
    observer: Observer<'a>,
    order: &'a Order,
}

impl Run<'_> {
    /// Only health that was seen counts, so the soak starts again after a break or a restart.
    async fn until_healthy(&self, clusters: &Reach, soak: Duration) -> Result<()> {
        let last_chance = Instant::now() + self.order.timeout + soak;
        loop {
            let deadline = last_chance.min(Instant::now() + self.order.timeout);
            let sightings = self
                .context
                .until(Duration::MAX, || self.settled(clusters, deadline))
                .await?;
            self.conclude(self.observer.explained(sightings).await?)
                .await?;
            let healthy_since = Instant::now();
            let soaking = self.context.until(Duration::MAX, || async {
                if healthy_since.elapsed() >= soak {
                    return Ok(Probe::Ready(None));
                }
                let sightings = self.look(clusters).await?;
                Ok(match first_trouble(&sightings) {
                    Some(trouble) => Probe::Ready(Some((trouble, sightings))),
                    None => Probe::Awaiting(format!("a soak of {}s", soak.as_secs())),
                })
            });
            match soaking.await? {
                None => return Ok(()),
                // Without this, a workload that keeps flapping would be watched for ever.
                Some((_, sightings)) if Instant::now() > last_chance => {
                    return self.conclude(sightings).await;
                }
                Some((trouble, _)) => {
                    self.context
                        .log(format!("the soak starts again, because of {trouble}"))
                        .await?
                }
            }
        }
    }

    /// What was seen, once all is healthy, something has failed, or the time is up.
    async fn settled(&self, clusters: &Reach, deadline: Instant) -> Result<Probe<Sightings>> {
        let sightings = self.look(clusters).await?;
        let is_stuck = sightings
            .iter()
            .any(|(_, it)| matches!(it, Sighting::Stuck(_)));
        Ok(match first_trouble(&sightings) {
            Some(trouble) if !is_stuck && Instant::now() < deadline => Probe::Awaiting(trouble),
            _ => Probe::Ready(sightings),
        })
    }

    /// The templates are read last, so that what was seen healthy is known to be the planned revision.
    async fn look(&self, clusters: &Reach) -> Result<Sightings> {
        let (records, layout) = (
            self.backend.records(&self.order.pause_ids).await?,
            self.observer.layout().await?,
        );
        let lifting = Lifting {
            records,
            layout,
            findings: Vec::new(),
        };
        let present = lifting.instances(clusters);
        let gone = self.order.instances.iter().filter(|it| {
            clusters.has(&it.1)
                && !self.order.followers.contains(&it.0)
                && present.binary_search(it).is_err()
        });
        let gone = Vec::from_iter(gone.map(|it| {
            (
                it.clone(),
                Sighting::Stuck("it has left the cluster".to_owned()),
            )
        }));
        let mut sightings = self
            .observer
            .deliveries(&lifting.layout, present, true)
            .await;
        sightings.extend(gone);
        let fleet = &self.backend.fleet;
        let plane = fleet.control_plane(&self.context.caller);
        let sources = Sources::read(
            fleet,
            &plane,
            &self.order.namespace,
            self.order.revisions.keys(),
        )
        .await?;
        match self.order.revisions.changes(&sources)? {
            changes if changes.is_empty() => Ok(sightings),
            changes => Err(gate::stop(Reason::Refused, changes)),
        }
    }

    async fn conclude(&self, sightings: Sightings) -> Result<()> {
        let place = |instance: &Instance| self.order.instances.binary_search(instance).ok();
        let objects = sightings
            .iter()
            .filter_map(|(instance, it)| Some((place(instance)?, it.result(instance))))
            .collect();
        self.context
            .record(Change {
                objects,
                ..Change::default()
            })
            .await?;
        let failures = Vec::from_iter(sightings.iter().filter_map(|((key, cluster), it)| {
            let message = format!(
                "{key} is not healthy in {cluster} ({}); the later waves stay paused",
                it.trouble()?
            );
            Some(Code::WaveFailed.about(key, cluster, message))
        }));
        match failures.is_empty() {
            true => Ok(()),
            false => Err(gate::stop(Reason::Unverified, failures)),
        }
    }
}
