//! A leg's protocol: stage, start, wait, release. Taking it back is the same protocol towards where it began.
//!
//! Its phase is recorded before the writes that it stands for, and each write may be made again.

use std::time::Duration;

use karmada_gateway_proto::v1::ObjectState;
use model::moves::progress::shrinking;
use model::moves::steering::{Schedule, Steering};
use model::moves::{Clusters, typed};
use model::placement::Placement;
use model::policy::Policy;
use model::text::some_of;

use super::copies::rejoin;
use super::itinerary::{Itinerary, Phase, Progress};
use super::leg::{LegRun, result};
use super::pins::see_off;
use super::readiness::{until_gone, until_ready};
use crate::base::concurrent::{each_at_once, map_at_once};
use crate::base::error::{Reason, Result};
use crate::engine::Worker;

impl<'a> LegRun<'a> {
    /// Takes a leg all the way. One that fails is taken back, unless its failure `ends_job`.
    pub async fn carry(
        worker: &'a Worker<'a>,
        itinerary: &'a Itinerary,
        index: usize,
        soak: Duration,
        ends_job: bool,
    ) -> Result<()> {
        let attempt = || async move {
            let run = Self::open(worker, itinerary, index).await?;
            match run.progress.failure {
                // It was given up before the step was cut off, and must not begin again unasked.
                Some(_) if run.progress.phase != Phase::Done => run.take_back().await,
                _ => Box::pin(run.finish(soak)).await,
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

    async fn finish(mut self, soak: Duration) -> Result<()> {
        self.stage().await?;
        self.start().await?;
        if self.progress.phase == Phase::Started {
            until_ready(std::slice::from_ref(&self), soak).await?;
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
        let mut remarks = until_gone(self.worker, &leg.head, &left).await?;

        // Pods that run on after their template still need what they use.
        let is_abandoned = head.is_none() && leg.preserves;
        for (key, origin) in leg
            .companions
            .iter()
            .zip(self.progress.origins.iter().skip(1))
        {
            self.until_policy_is_applied(key).await?;
            let surplus = self.settle(key, is_abandoned).await?;
            remarks.extend(see_off(self.worker, key, &surplus | &self.visited(origin)).await?);
        }
        self.worker.align_works(&leg.head).await?;
        self.until_settled(policy.as_ref(), &shrinking(&origin.clusters, &now.clusters))
            .await?;
        self.drop_starting_count().await?;
        rejoin(self.worker, policy, false).await?;

        // Where replicas are not divided, a cluster's own count may override the binding's.
        let placement = head.as_ref().and_then(|head| head.spec.placement.as_ref());
        let is_divided = placement.is_some_and(Placement::divides_replicas);
        let share = |(cluster, replicas): (&String, &i32)| match replicas {
            1.. if is_divided => format!("{cluster} ({replicas})"),
            _ => cluster.clone(),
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
            Phase::Releasing => Box::pin(self.finish(Duration::ZERO)).await,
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
        each_at_once(Vec::from_iter(self.leg.objects()), |key| {
            self.until_policy_is_applied(key)
        })
        .await?;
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
            match until_ready(std::slice::from_ref(self), Duration::ZERO).await {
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
