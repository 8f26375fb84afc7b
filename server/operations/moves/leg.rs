//! One leg as a job runs it: its progress, and the row that reports it.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use karmada_gateway_proto::v1::{ObjectResult, ObjectState};
use model::binding::Binding;
use model::finding::Code;
use model::key::Key;
use model::moves::Clusters;
use model::moves::Leg;
use model::moves::steering::Schedule;
use model::object::Object;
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
    pub index: usize,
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

    /// Where an object that began with this schedule may have had a copy. Without one, the leg has not moved it.
    pub fn visited(&self, origin: &Schedule) -> Clusters {
        match origin.names() {
            none if none.is_empty() => none,
            origin => &origin | &self.itinerary.legs[self.index].arriving,
        }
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

    /// False once the template has been deleted, also if there is a namesake by now.
    pub fn owns(&self, key: &Key, binding: &Binding) -> bool {
        !binding.is_being_deleted()
            && (*key != self.leg.head || binding.spec.resource.uid == self.leg.uid)
    }

    pub async fn binding(&self, key: &Key) -> Result<Option<Binding>> {
        Ok(self
            .worker
            .karmada
            .binding(key)
            .await?
            .filter(|binding| self.owns(key, binding)))
    }

    pub async fn enter(&mut self, phase: Phase, state: ObjectState, message: String) -> Result<()> {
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
}
