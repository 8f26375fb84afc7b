//! One leg on its way: stage, start, wait, release. Taking it back is the same protocol towards where it began.
//!
//! Its phase is recorded before the writes that it stands for, and each write may be made again.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use karmada_gateway_proto::v1::{ObjectResult, ObjectState};
use model::binding::Binding;
use model::finding::Code;
use model::key::Key;
use model::moves::progress::shrinking;
use model::moves::steering::{Schedule, Steering};
use model::moves::{Clusters, Leg, Stage, typed};
use model::object::Object;
use model::policy::Policy;
use model::text::some_of;
use serde_json::json;

use super::itinerary::{Itinerary, Phase, Progress, note_name};
use crate::base::concurrent::map_at_once;
use crate::base::error::{Error, Reason, Result};
use crate::base::refusal::failure;
use crate::engine::Worker;
use crate::jobs::JobUpdate;

/// After this long, a leg's result says what it waits for.
const QUIET_WAIT: Duration = Duration::from_secs(3);

pub struct LegRun<'a> {
    pub worker: &'a Worker<'a>,
    pub itinerary: &'a Itinerary,
    /// While it is taken back, the reversed one.
    pub leg: Leg,
    pub progress: Progress,
    index: usize,
    opened: Instant,
    /// What its result last said that it waits for.
    awaited: Mutex<String>,
}

/// A leg's row among the job's objects.
pub fn result(leg: &Leg, state: ObjectState, message: &str) -> ObjectResult {
    let cluster = leg.leaving.first().or(leg.arriving.first());
    leg.head
        .result(cluster.map_or("", String::as_str), state, message)
}

impl<'a> LegRun<'a> {
    pub async fn open(
        worker: &'a Worker<'a>,
        itinerary: &'a Itinerary,
        index: usize,
    ) -> Result<Self> {
        let progress = worker
            .context
            .note(&note_name(index))
            .await?
            .unwrap_or_default();
        Ok(Self {
            worker,
            itinerary,
            leg: itinerary.legs[index].clone(),
            progress,
            index,
            opened: Instant::now(),
            awaited: Mutex::default(),
        })
    }

    pub fn open_all(
        worker: &'a Worker<'a>,
        itinerary: &'a Itinerary,
        legs: impl IntoIterator<Item = usize>,
    ) -> impl Future<Output = Result<Vec<Self>>> {
        map_at_once(Vec::from_iter(legs), |index| {
            Self::open(worker, itinerary, index)
        })
    }

    pub fn is_reverting(&self) -> bool {
        self.progress.phase == Phase::Reverting
    }

    /// The schedule that the head began with.
    pub fn origin(&self) -> Schedule {
        self.progress.origins.first().cloned().unwrap_or_default()
    }

    pub fn fault(&self, why: &str) -> Error {
        let head = &self.leg.head;
        let cluster = self.leg.arriving.first().map_or("", String::as_str);
        failure(
            Reason::Unverified,
            vec![Code::MoveFailed.about(
                head,
                cluster,
                format!("{head} cannot go on moving: {why}"),
            )],
        )
    }

    /// `None` once the template has been deleted, also if there is a namesake by now.
    pub async fn binding(&self, key: &Key) -> Result<Option<Binding>> {
        let is_its = |binding: &Binding| {
            !binding.is_being_deleted()
                && (*key != self.leg.head || binding.spec.resource.uid == self.leg.uid)
        };
        Ok(self.worker.karmada.binding(key).await?.filter(is_its))
    }

    async fn enter(&mut self, phase: Phase, state: ObjectState, message: String) -> Result<()> {
        self.progress.phase = phase;
        let note = Some((note_name(self.index), json!(self.progress)));
        let objects = vec![(
            self.index,
            result(&self.itinerary.legs[self.index], state, &message),
        )];
        let event = JobUpdate::event(format!("{}: {message}", self.leg.head));
        self.worker
            .context
            .record(JobUpdate {
                note,
                objects,
                ..event
            })
            .await
    }

    pub async fn report_waiting(&self, awaited: &str) -> Result<()> {
        let is_news = self.opened.elapsed() > QUIET_WAIT
            && self
                .awaited
                .lock()
                .is_ok_and(|mut last| std::mem::replace(&mut *last, awaited.to_owned()) != awaited);
        if !is_news {
            return Ok(());
        }
        self.report(format!("waiting for {awaited}")).await
    }

    pub async fn report(&self, message: String) -> Result<()> {
        let row = result(
            &self.itinerary.legs[self.index],
            ObjectState::Moving,
            &message,
        );
        self.worker
            .context
            .report(vec![(self.index, row)], Vec::new())
            .await
    }

    pub async fn forget_failure(mut self) -> Result<()> {
        match self
            .progress
            .failure
            .take()
            .filter(|_| self.progress.phase != Phase::Done)
        {
            Some(_) => {
                self.enter(
                    self.progress.phase,
                    ObjectState::Pending,
                    "it is tried again".to_owned(),
                )
                .await
            }
            None => Ok(()),
        }
    }

    /// Takes a leg all the way. One that fails is taken back, unless its failure `ends_job`.
    pub async fn carry(
        worker: &'a Worker<'a>,
        itinerary: &'a Itinerary,
        index: usize,
        ends_job: bool,
    ) -> Result<()> {
        let attempt = || async move {
            let run = Self::open(worker, itinerary, index).await?;
            match run.progress.failure {
                // It was given up before the step was cut off, and must not begin again unasked.
                Some(_) if run.progress.phase != Phase::Done => run.take_back().await,
                _ => Box::pin(run.finish()).await,
            }
        };
        match worker.context.persist(attempt).await {
            Err(error) if !ends_job && error.reason != Reason::Cancelled => {
                Self::open(worker, itinerary, index)
                    .await?
                    .give_up(error.to_string())
                    .await
            }
            outcome => outcome,
        }
    }

    async fn finish(mut self) -> Result<()> {
        // A move has soaked all its workloads together.
        let has_soaked =
            self.progress.phase == Phase::Started && self.worker.context.step == "shrink";
        self.stage().await?;
        self.start().await?;
        if self.progress.phase == Phase::Started {
            let soak = Some(self.itinerary.pace.soak)
                .filter(|_| !has_soaked && self.leg.stage == Stage::Main);
            super::readiness::until_ready(std::slice::from_ref(&self), soak.unwrap_or_default())
                .await?;
            self.enter(
                Phase::Releasing,
                ObjectState::Moving,
                "healthy; giving up the old copies".to_owned(),
            )
            .await?;
        }
        if self.progress.phase == Phase::Releasing {
            let outcome = self.release().await?;
            self.enter(Phase::Done, ObjectState::Moved, outcome).await?;
        }
        Ok(())
    }

    /// Pins the old copies, gives the policy the new placement, and sends the companions ahead.
    pub async fn stage(&mut self) -> Result<()> {
        if self.is_reverting() {
            Box::pin(self.revert()).await?;
            self.leg = self.itinerary.legs[self.index].clone();
        }
        if self.progress.phase == Phase::Idle {
            let bindings =
                map_at_once(Vec::from_iter(self.leg.objects()), |key| self.binding(key)).await?;
            let before = Some(typed(&self.leg.before));
            if bindings[0].as_ref().is_none_or(|head| {
                head.spec.placement != before
                    || !head.spec.suspension.clusters().is_empty()
                    || head.spec.is_scheduling_suspended()
            }) {
                return Err(self.fault("it has been deleted, paused or placed anew since the plan"));
            }
            let origins = bindings
                .iter()
                .map(|binding| binding.as_ref().map(Schedule::of).unwrap_or_default());
            let healthy = bindings[0].iter().flat_map(|head| {
                head.clusters()
                    .into_iter()
                    .filter(|cluster| head.is_running_in(cluster))
            });
            self.progress = Progress {
                origins: origins.collect(),
                healthy: healthy.map(str::to_owned).collect(),
                ..Progress::default()
            };
            self.enter(
                Phase::Begun,
                ObjectState::Moving,
                format!("pinning it in {}", some_of(self.origin().names())),
            )
            .await?;
        }
        if self.progress.phase == Phase::Begun {
            self.set_starting_count().await?;
            self.place(&self.leg.leaving).await?;
            if self.leg.stops_first {
                self.enter(
                    Phase::Staged,
                    ObjectState::Moving,
                    format!("stopped in {}", some_of(&self.leg.leaving)),
                )
                .await?;
            }
        }
        Ok(())
    }

    /// All but the head's own start. The scheduler is kept off meanwhile, so it never sees half of the change.
    async fn place(&self, stopping: &Clusters) -> Result<()> {
        self.pin().await?;
        self.write_policy().await?;
        for (key, origin) in self.leg.objects().zip(&self.progress.origins).skip(1) {
            self.steer(key, origin).await?;
        }
        if !self.is_reverting() {
            self.until_companions_arrive().await?;
        }
        match self.leg.stops_first {
            true => self.stop(stopping).await,
            false => Ok(()),
        }
    }

    pub async fn start(&mut self) -> Result<()> {
        if [Phase::Begun, Phase::Staged].contains(&self.progress.phase) {
            self.worker.context.go_on()?;
            self.steer(&self.leg.head, &self.origin()).await?;
            self.enter(
                Phase::Started,
                ObjectState::Moving,
                "placed anew; waiting for it to be healthy".to_owned(),
            )
            .await?;
        }
        Ok(())
    }

    /// Lets the old copies go, the head's first. Returns what came of it.
    async fn release(&self) -> Result<String> {
        let (leg, origin) = (&self.leg, self.origin());
        let planned = &self.itinerary.legs[self.index];
        let mut left =
            &(&origin.names() | &planned.arriving) | &self.settle(&leg.head, false).await?;
        let policy = self.hold(&Clusters::new()).await?;
        let head = self.binding(&leg.head).await?;
        let now = head.as_ref().map(Schedule::of).unwrap_or_default();
        left.retain(|cluster| !now.clusters.contains_key(cluster));
        let mut remarks = self.until_gone(&leg.head, &left).await?;

        // Pods that run on after their template still need what they use.
        let is_abandoned = head.is_none() && leg.preserves;
        for key in &leg.companions {
            let surplus = self.settle(key, is_abandoned).await?;
            remarks.extend(self.until_gone(key, &surplus).await?);
        }
        self.until_settled(policy.as_ref(), &shrinking(&origin.clusters, &now.clusters))
            .await?;
        self.drop_starting_count().await?;
        super::policies::rejoin(self.worker, policy, false).await?;

        let share = |(cluster, replicas): (&String, &i32)| match replicas {
            0 => cluster.clone(),
            _ => format!("{cluster} ({replicas})"),
        };
        let placed = format!(
            "it is placed in {}",
            some_of(now.clusters.iter().map(share))
        );
        remarks.insert(
            0,
            if head.is_some() {
                placed
            } else {
                "its template is gone".to_owned()
            },
        );
        Ok(remarks.join("; "))
    }

    /// Takes a leg back after a failure. If that fails too, its result says so, and the job goes on.
    pub async fn give_up(mut self, why: String) -> Result<()> {
        let (worker, itinerary, index) = (self.worker, self.itinerary, self.index);
        if self.progress.phase == Phase::Done {
            return Ok(());
        }
        self.progress.failure = Some(why.clone());
        let state = if self.progress.phase == Phase::Idle {
            ObjectState::Untouched
        } else {
            ObjectState::Moving
        };
        self.enter(self.progress.phase, state, why.clone()).await?;
        let attempt = || async move {
            Self::open(worker, itinerary, index)
                .await?
                .take_back()
                .await
        };
        match worker.context.persist(attempt).await {
            Err(error) if error.reason != Reason::Cancelled => {
                let row = result(
                    &self.leg,
                    ObjectState::Unconfirmed,
                    &format!("{why}; it is still pinned, as taking it back failed too: {error}"),
                );
                worker.context.report(vec![(index, row)], Vec::new()).await
            }
            outcome => outcome,
        }
    }

    /// A leg that has begun to give up its sources can only be finished.
    pub async fn take_back(mut self) -> Result<()> {
        match self.progress.phase {
            Phase::Idle => Ok(()),
            Phase::Releasing => Box::pin(self.finish()).await,
            _ => Box::pin(self.revert()).await,
        }
    }

    async fn revert(&mut self) -> Result<()> {
        if !self.is_reverting() && !self.leg.stops_first {
            self.until_sources_are_healthy().await?;
        }
        self.enter(
            Phase::Reverting,
            ObjectState::Moving,
            "taking it back".to_owned(),
        )
        .await?;
        let (forward, origin) = (&self.itinerary.legs[self.index], self.origin());
        self.leg = forward.reversed(&self.progress.origins);
        let policy = self.present_policy(&forward.head).await?;
        let is_placed = policy.is_some();
        // Whoever has changed the placement meanwhile has the last word.
        let is_others = |policy: &Policy| {
            policy.spec.placement != typed(&forward.before)
                && (policy.key() != forward.policy
                    || policy.spec.placement != typed(&forward.after))
        };
        if let Some(edited) = policy.filter(is_others) {
            (self.leg.after, self.leg.steering) =
                (edited["spec"]["placement"].clone(), Steering::Free);
        } else if forward.stops_first {
            self.leg.arriving = &origin.names() & &forward.leaving;
        }

        let placed = self
            .binding(&forward.head)
            .await?
            .map(|binding| Clusters::from_iter(binding.clusters().into_iter().map(str::to_owned)));
        let started = &(&placed.clone().unwrap_or_default() | &forward.arriving) - &origin.names();
        self.place(&started).await?;
        self.steer(&forward.head, &origin).await?;
        let mut remarks = Vec::from_iter(self.progress.failure.clone());
        // The scheduler ignores a binding that no policy has.
        if placed.is_some() && is_placed {
            match super::readiness::until_ready(std::slice::from_ref(self), Duration::ZERO).await {
                // Its other copy has been stopped, so there is nothing to keep for it.
                Err(error)
                    if forward.stops_first
                        && !error.reason.is_transient()
                        && error.reason != Reason::Cancelled =>
                {
                    remarks.push(error.to_string())
                }
                outcome => outcome?,
            }
        }
        remarks.push(format!("taken back: {}", self.release().await?));
        self.enter(Phase::Idle, ObjectState::Untouched, remarks.join("; "))
            .await
    }
}
