//! The steps of a move, a drain and a failback.
//!
//! A move grows all its workloads before it shrinks any, so that it can be taken back whole. The other two take a few
//! at a time all the way, and go on past one that is stuck.

use std::collections::{BTreeMap, BTreeSet};
use std::marker::PhantomData;
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::{Job, ObjectState};
use model::CONTROL_PLANE;
use model::binding::Binding;
use model::cluster::Cluster;
use model::finding::Code;
use model::key::Key;
use model::kinds::NAMESPACES;
use model::moves::{Leg, Stage};
use model::object::Object;
use serde::{Deserialize, Serialize};

use super::itinerary::{Cordon, Itinerary, Phase};
use super::leg::{self, LegRun};
use super::{copies, overrides, pins, readiness, verdict};
use crate::base::concurrent::{each_at_once, map_at_most};
use crate::base::error::{Expected, Reason, Result};
use crate::engine::{Engine, Operation, Plan, Remainder, Step, Worker};
use crate::jobs::{Flow, Probe};

pub trait Purpose: Send + Sync + 'static {
    const KIND: &'static str;
    /// Whether one workload that cannot move keeps all from moving.
    const IS_ALL_OR_NOTHING: bool = false;
}

pub struct Move;
pub struct Drain;
pub struct Failback;

impl Purpose for Move {
    const KIND: &'static str = "move";
    const IS_ALL_OR_NOTHING: bool = true;
}

impl Purpose for Drain {
    const KIND: &'static str = "drain";
}

impl Purpose for Failback {
    const KIND: &'static str = "failback";
}

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct Relocation<P> {
    pub itinerary: Itinerary,
    #[serde(skip)]
    purpose: PhantomData<P>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MoveStep {
    Wait,
    Cordon,
    Uncordon,
    Prepare,
    Stop,
    Grow,
    Confirm,
    Shrink,
    Relocate,
    Tidy,
    Verify,
}

impl Step for MoveStep {}

#[async_trait]
impl<P: Purpose> Operation for Relocation<P> {
    type Step = MoveStep;
    const KIND: &'static str = P::KIND;
    const ALLOWS_EDITS: bool = true;
    const POINT_OF_NO_RETURN: Option<MoveStep> = if P::IS_ALL_OR_NOTHING {
        Some(MoveStep::Shrink)
    } else {
        None
    };

    fn steps(&self) -> Vec<MoveStep> {
        let Itinerary {
            legs, pace, cordon, ..
        } = &self.itinerary;
        let is_whole = P::IS_ALL_OR_NOTHING;
        let steps = [
            (MoveStep::Wait, !pace.ready_for.is_zero()),
            (
                MoveStep::Cordon,
                cordon.as_ref().is_some_and(|cordon| cordon.is_set),
            ),
            (
                MoveStep::Uncordon,
                cordon.as_ref().is_some_and(|cordon| !cordon.is_set),
            ),
            (MoveStep::Prepare, true),
            (
                MoveStep::Stop,
                is_whole && legs.iter().any(|leg| leg.stops_first),
            ),
            (MoveStep::Grow, is_whole),
            (MoveStep::Confirm, self.awaits_traffic()),
            (MoveStep::Shrink, is_whole),
            (MoveStep::Relocate, !is_whole),
            (MoveStep::Tidy, true),
            (MoveStep::Verify, true),
        ];
        steps
            .into_iter()
            .filter_map(|(step, is_due)| is_due.then_some(step))
            .collect()
    }

    fn size(&self) -> usize {
        self.itinerary.legs.len()
    }

    fn locks(&self) -> BTreeSet<String> {
        let legs = self.itinerary.legs.iter();
        let keys = legs.flat_map(|leg| leg.objects().chain(&leg.carried).chain([&leg.policy]));
        keys.map(Key::lock)
            .chain(self.itinerary.cordon.iter().map(Cordon::lock))
            .collect()
    }

    async fn replan(&mut self, job: &Job, engine: &Engine, plan: Plan) -> Result<Remainder> {
        Box::pin(self.plan_again(job, engine, plan)).await
    }

    async fn run(&self, step: MoveStep, worker: &Worker<'_>) -> Result<Flow> {
        let itinerary = &self.itinerary;
        let approval = |is_due: bool, code: Code, message: &str| match is_due {
            true => {
                Flow::AwaitApproval(vec![code.finding(CONTROL_PLANE, None, message.to_owned())])
            }
            false => Flow::Next,
        };
        match step {
            MoveStep::Wait => self.wait_for_clusters(worker).await?,
            MoveStep::Cordon | MoveStep::Uncordon => {
                self.cordon(worker, step == MoveStep::Cordon).await?
            }
            MoveStep::Prepare => self.prepare(worker).await?,
            MoveStep::Stop => {
                self.begin(worker, |leg| leg.stops_first, false).await?;
                let message = "the sources have stopped; copy any data to the targets' claims, making those of a StatefulSet's templates yourself, and approve to start there";
                return Ok(approval(
                    itinerary.pace.requires_approval,
                    Code::StopsFirst,
                    message,
                ));
            }
            MoveStep::Grow => {
                let runs = self.begin(worker, |_| true, true).await?;
                readiness::until_ready(&runs, itinerary.pace.soak).await?;
                each_at_once(&runs, |run| {
                    run.report("healthy; the sources still run".to_owned())
                })
                .await?;
                let message = "the targets are healthy, and the sources still run; shift the traffic, and approve to shrink the sources";
                return Ok(approval(
                    self.awaits_traffic(),
                    Code::TrafficNotShifted,
                    message,
                ));
            }
            // An approval may have taken hours, in which a target could have gone bad.
            MoveStep::Confirm => {
                readiness::until_ready(&self.begin(worker, |_| true, true).await?, Duration::ZERO)
                    .await?
            }
            MoveStep::Shrink | MoveStep::Relocate => self.relocate(worker).await?,
            MoveStep::Tidy => self.tidy(worker).await?,
            MoveStep::Verify => return verdict::conclude(worker, itinerary).await,
        }
        Ok(Flow::Next)
    }

    async fn undo(&self, step: MoveStep, worker: &Worker<'_>) -> Result<bool> {
        let itinerary = &self.itinerary;
        match step {
            MoveStep::Wait | MoveStep::Uncordon | MoveStep::Verify => return Ok(false),
            MoveStep::Tidy => copies::finish_merging(worker, itinerary).await?,
            MoveStep::Cordon | MoveStep::Prepare => {}
            _ => self.take_back(worker, Stage::Main, false).await?,
        }
        let runs = LegRun::open_all(worker, itinerary, 0..itinerary.legs.len()).await?;
        let has_moved = runs.iter().any(|run| {
            run.leg.stage != Stage::Ahead
                && [Phase::Releasing, Phase::Done].contains(&run.progress.phase)
        });
        if step == MoveStep::Prepare {
            self.take_back(worker, Stage::Behind, false).await?;
            self.take_back(worker, Stage::Main, false).await?;
            pins::settle_carried(worker, itinerary).await?;
            self.take_back(worker, Stage::Ahead, !has_moved).await?;
            overrides::forget(worker, &itinerary.inheritances).await?;
        } else if step == MoveStep::Cordon
            && !has_moved
            && itinerary
                .cordon
                .as_ref()
                .is_some_and(|cordon| !cordon.was_set)
        {
            self.cordon(worker, false).await?;
        }
        Ok(!has_moved && step != MoveStep::Tidy)
    }
}

impl<P: Purpose> Relocation<P> {
    pub fn new(itinerary: Itinerary) -> Self {
        Self {
            itinerary,
            purpose: PhantomData,
        }
    }

    /// Whether there is an approval while both sides run.
    fn awaits_traffic(&self) -> bool {
        let mut main = self
            .itinerary
            .legs
            .iter()
            .filter(|leg| leg.stage == Stage::Main);
        self.itinerary.pace.requires_approval && main.any(|leg| !leg.stops_first)
    }

    async fn wait_for_clusters(&self, worker: &Worker<'_>) -> Result<()> {
        let Itinerary {
            legs, pace, cordon, ..
        } = &self.itinerary;
        let returning = legs
            .iter()
            .flat_map(|leg| &leg.arriving)
            .chain(cordon.iter().map(|cordon| &cordon.cluster));
        let names = Vec::from_iter(returning.cloned().collect::<BTreeSet<_>>());
        let seconds = i64::try_from(pace.ready_for.as_secs()).unwrap_or(i64::MAX);
        let look = || async {
            let members = worker
                .backend
                .fleet
                .members_for(worker.backend.fleet.own_identity(), &names)
                .await?;
            let is_settled = |member: &Cluster| {
                let since = member
                    .conditions()
                    .into_iter()
                    .find(|condition| condition.r#type == "Ready")
                    .and_then(|ready| ready.changed_at);
                member.is_ready()
                    && since
                        .is_some_and(|since| Timestamp::now().seconds - since.seconds >= seconds)
            };
            let recent = members
                .iter()
                .find(|member| !names.is_empty() && !is_settled(member));
            Ok(recent.map_or(Probe::Ready(()), |member| {
                Probe::Awaiting(format!(
                    "{} to have been ready for {seconds}s",
                    member.name()
                ))
            }))
        };
        worker
            .context
            .until(pace.ready_for + pace.timeout, look)
            .await
    }

    async fn cordon(&self, worker: &Worker<'_>, is_set: bool) -> Result<()> {
        let Some(cordon) = &self.itinerary.cordon else {
            return Ok(());
        };
        worker
            .log(format!(
                "{} {}",
                if is_set { "cordoning" } else { "uncordoning" },
                cordon.cluster
            ))
            .await?;
        cordon.write(&worker.plane, is_set).await.map(drop)
    }

    async fn prepare(&self, worker: &Worker<'_>) -> Result<()> {
        let itinerary = &self.itinerary;
        // A retry begins here, and gives each leg that was given up another chance.
        each_at_once(
            LegRun::open_all(worker, itinerary, 0..itinerary.legs.len()).await?,
            LegRun::forget_failure,
        )
        .await?;
        for (cluster, namespace) in &itinerary.new_namespaces {
            worker
                .log(format!(
                    "creating namespace {} in {cluster}",
                    namespace.name()
                ))
                .await?;
            let member = worker.plane.on(worker.member(cluster));
            member
                .create(&NAMESPACES, namespace)
                .await
                .none_if(Reason::AlreadyExists)?;
        }
        overrides::inherit(worker, &itinerary.inheritances).await?;
        let ahead = itinerary.of_stage(Stage::Ahead);
        let carry = |index| {
            LegRun::carry(
                worker,
                itinerary,
                index,
                Duration::ZERO,
                P::IS_ALL_OR_NOTHING,
            )
        };
        map_at_most(itinerary.pace.parallelism, ahead, carry)
            .await
            .map(drop)
    }

    /// Stages those of the workloads that are wanted, and with `starts` starts them.
    async fn begin<'a>(
        &'a self,
        worker: &'a Worker<'a>,
        is_wanted: fn(&Leg) -> bool,
        starts: bool,
    ) -> Result<Vec<LegRun<'a>>> {
        let itinerary = &self.itinerary;
        let mut main = itinerary.of_stage(Stage::Main);
        main.retain(|index| is_wanted(&itinerary.legs[*index]));
        // These are down until they start.
        main.sort_by_key(|index| !itinerary.legs[*index].stops_first);
        let begin = |index| async move {
            let mut run = LegRun::open(worker, itinerary, index).await?;
            run.stage().await?;
            if starts {
                run.start().await?;
            }
            Ok(run)
        };
        let mut runs = map_at_most(itinerary.pace.parallelism, main, begin).await?;
        // A retry finds those that got through the first time.
        runs.retain(|run| ![Phase::Releasing, Phase::Done].contains(&run.progress.phase));
        Ok(runs)
    }

    async fn relocate(&self, worker: &Worker<'_>) -> Result<()> {
        let itinerary = &self.itinerary;
        let mut stuck =
            LegRun::open_all(worker, itinerary, itinerary.of_stage(Stage::Ahead)).await?;
        stuck.retain(|run| run.progress.phase != Phase::Done);
        let stuck = &stuck;
        // A move has soaked all its workloads together.
        let soak = if P::IS_ALL_OR_NOTHING {
            Duration::ZERO
        } else {
            itinerary.pace.soak
        };
        let relocate = |index: usize| async move {
            match stuck
                .iter()
                .find(|support| support.leg.is_used_by(&itinerary.legs[index].head))
            {
                Some(support) => {
                    let why = format!("{} did not get there ahead of it", support.leg.head);
                    LegRun::open(worker, itinerary, index)
                        .await?
                        .give_up(why)
                        .await
                }
                None => LegRun::carry(worker, itinerary, index, soak, false).await,
            }
        };
        map_at_most(
            itinerary.pace.parallelism,
            itinerary.of_stage(Stage::Main),
            relocate,
        )
        .await
        .map(drop)
    }

    async fn tidy(&self, worker: &Worker<'_>) -> Result<()> {
        let itinerary = &self.itinerary;
        pins::settle_carried(worker, itinerary).await?;
        let behind = itinerary.of_stage(Stage::Behind);
        let workloads: Vec<_> = itinerary
            .legs
            .iter()
            .filter(|leg| leg.stage == Stage::Main && !behind.is_empty())
            .map(|leg| &leg.head)
            .collect();
        let bindings: BTreeMap<_, Binding> = worker
            .karmada
            .lookup_all(workloads.iter().map(|key| key.binding()).collect())
            .await?;
        let (workloads, bindings) = (&workloads, &bindings);
        let withdraw = |index: usize| async move {
            let leg = &itinerary.legs[index];
            let has_stayed = |user: &Key| {
                bindings.get(&user.binding()).is_none_or(|binding| {
                    binding
                        .clusters()
                        .iter()
                        .any(|cluster| leg.leaving.contains(*cluster))
                })
            };
            match workloads
                .iter()
                .find(|user| leg.is_used_by(user) && has_stayed(user))
            {
                Some(user) => {
                    let result = leg::result(
                        leg,
                        ObjectState::Skipped,
                        &format!("it stays, as {user} has not left"),
                    );
                    worker
                        .context
                        .report(vec![(index, result)], Vec::new())
                        .await
                }
                None => LegRun::carry(worker, itinerary, index, Duration::ZERO, false).await,
            }
        };
        map_at_most(itinerary.pace.parallelism, behind, withdraw).await?;
        overrides::forget(worker, &itinerary.inheritances).await?;
        overrides::forget(worker, &itinerary.former_inheritances).await?;
        copies::merge(worker, itinerary).await
    }

    /// Takes back the unfinished legs of a stage, and with `also_done` the finished ones. One that fails stops no other.
    async fn take_back(&self, worker: &Worker<'_>, stage: Stage, also_done: bool) -> Result<()> {
        let itinerary = &self.itinerary;
        let mut runs = LegRun::open_all(worker, itinerary, itinerary.of_stage(stage)).await?;
        runs.retain(|run| {
            run.progress.phase != Phase::Idle && (also_done || run.progress.phase != Phase::Done)
        });
        let outcomes = map_at_most(itinerary.pace.parallelism, runs, |run| {
            run.take_back().map(Ok)
        })
        .await?;
        outcomes.into_iter().collect()
    }
}
