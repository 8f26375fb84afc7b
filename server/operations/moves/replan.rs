//! Plans what is left of a move, a drain or a failback that is retried or approved.

use std::collections::{BTreeSet, HashSet};

use karmada_gateway_proto::v1::{Finding, Job};
use model::CONTROL_PLANE;
use model::finding::Code;
use model::key::Key;
use model::moves::{Leg, Stage};

use super::Moves;
use super::itinerary::{Itinerary, Phase, Progress, note_name};
use super::job::{Drain, Move, Purpose, Relocation};
use super::proposal::{Asked, propose, require_rights};
use crate::base::concurrent::map_at_once;
use crate::base::error::Result;
use crate::engine::{Engine, Plan, Remainder};
use crate::jobs::Jobs;

impl<P: Purpose> Relocation<P> {
    /// A job with no leg under way or done takes a new plan. Any other keeps its legs, which its rollback needs.
    pub async fn plan_again(
        &mut self,
        job: &Job,
        engine: &Engine,
        mut plan: Plan,
    ) -> Result<Remainder> {
        let Itinerary {
            legs, inheritances, ..
        } = &self.itinerary;
        let phase = |index| async move {
            let progress: Option<Progress> = engine.jobs.note(job, &note_name(index)).await?;
            Ok(progress.unwrap_or_default().phase)
        };
        let phases = map_at_once(0..legs.len(), phase).await?;
        let moves = Moves(engine.clone());
        if phases.iter().all(|phase| *phase == Phase::Idle) {
            let asked = moves.asked_by(job, &mut plan).await?;
            return Ok(propose::<P>(engine, plan, asked).await?.replacing(self));
        }

        plan.reader
            .read_policies(legs.iter().map(|leg| leg.head.namespace.clone()).collect())
            .await?;
        require_rights(engine, &plan, legs, inheritances).await?;
        let of_phase = |is_meant: fn(Phase) -> bool| {
            legs.iter()
                .zip(&phases)
                .filter(move |(_, phase)| is_meant(**phase))
                .map(|(leg, _)| leg)
        };
        let waiting: Vec<_> = of_phase(|phase| phase == Phase::Idle)
            .filter(|leg| leg.stage == Stage::Main)
            .collect();
        let is_under_way = |phase| ![Phase::Idle, Phase::Done].contains(&phase);
        let mut review = if waiting.is_empty() {
            plan.review().await?
        } else {
            let mut asked = moves.asked_by(job, &mut plan).await?;
            let keys: BTreeSet<_> = waiting.iter().flat_map(|leg| leg.objects()).collect();
            asked.selected.retain(|key| keys.contains(key));
            let mut fresh = propose::<P>(engine, plan, asked).await?;
            let blocked = waiting
                .iter()
                .filter_map(|leg| outdated(leg, &fresh.operation.itinerary.legs));
            fresh.review.findings.extend(blocked);
            fresh.review
        };

        // Its pins hide from a prediction where a leg that is under way ends, and nothing else may place it meanwhile.
        let objects = of_phase(is_under_way).flat_map(|leg| leg.objects().chain(&leg.carried));
        let moving: HashSet<_> = objects.map(Key::reference).collect();
        let planned = engine
            .backend
            .store
            .planned(&job.id)
            .await?
            .unwrap_or_default();
        let mut rest = planned.impact;
        rest.retain(|effect| {
            effect
                .object
                .as_ref()
                .is_some_and(|object| moving.contains(object))
        });
        review.impact.extend(rest);
        Ok(review.into())
    }
}

impl Moves {
    /// What a job's request asks for today.
    async fn asked_by(&self, job: &Job, plan: &mut Plan) -> Result<Asked> {
        match (job.kind.as_str(), &job.rolls_back) {
            (Move::KIND, _) => self.asked_of_move(plan, &Jobs::request(job)?).await,
            (Drain::KIND, _) => self.asked_of_drain(plan, &Jobs::request(job)?).await,
            (_, None) => self.asked_of_failback(plan, &Jobs::request(job)?).await,
            (_, Some(id)) => {
                let former = self
                    .0
                    .jobs
                    .load_for(plan.writer.caller(), id, "get")
                    .await?;
                self.asked_of_rollback(plan, &former, &Jobs::request(job)?)
                    .await
            }
        }
    }
}

/// The review is of the new legs, so it vouches for a stored one only if that goes the same way.
fn outdated(stored: &Leg, fresh: &[Leg]) -> Option<Finding> {
    let is_same = |leg: &Leg| {
        (
            &leg.head,
            &leg.uid,
            &leg.after,
            &leg.arriving,
            &leg.companions,
        ) == (
            &stored.head,
            &stored.uid,
            &stored.after,
            &stored.arriving,
            &stored.companions,
        )
    };
    let message = format!(
        "{} would not move today as this job has planned; start a new job for what is left",
        stored.head
    );
    (!fresh.iter().any(is_same))
        .then(|| Code::CannotMove.about(&stored.head, CONTROL_PLANE, message))
}
