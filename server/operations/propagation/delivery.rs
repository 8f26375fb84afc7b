//! Observes whether Works are held, and whether members have what their Works say.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use karmada_gateway_proto::v1::{Consistency, Job, ObjectResult, ObjectState};
use model::delivery::{Delivery, may_await_retry};
use model::finding::Code;
use model::health::Health;
use model::health::checks::Checks;
use model::index::{Index, Mark};
use model::key::{Instance, Key};
use model::kinds::WORKS;
use model::markers::TEMPLATE_GENERATION;
use model::object::Object;
use model::resource_type::ResourceType;
use model::snapshot::Snapshot;
use model::text::some_of;
use model::work::Work;
use serde_json::Value;

use super::scope;
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::engine::pauses::PauseRecord;
use crate::engine::{Reader, Worker, read_members};
use crate::jobs::Jobs;

const MEMBER_DEADLINE: Duration = Duration::from_secs(10);
/// An API server refuses everyone until it has read its roles.
const STARTING_TIME: Duration = Duration::from_secs(15);
/// Karmada writes right after it says so. What still differs this much later is the member's doing.
const WRITE_TIME: Duration = Duration::from_secs(5);

/// Karmada judges an object's health when it hears of a change. An earlier verdict is on the old revision.
const VERDICT_TIME: Duration = Duration::from_secs(3);

/// Karmada is taken to have finished with the Works once none has changed for this long.
const QUIET_TIME: Duration = Duration::from_secs(2);
static WORKS_ALONE: [&ResourceType; 1] = [&WORKS];

#[derive(Clone)]
pub enum Observation {
    /// It has come to this state, in these words.
    Reached(ObjectState, String),
    /// Why it has not, so far.
    Lagging(String),
    /// Why waiting will not help.
    Stuck(String),
}

pub type Observations = Vec<(Instance, Observation)>;

impl Observation {
    pub fn is_stuck(&self) -> bool {
        matches!(self, Self::Stuck(_))
    }

    pub fn trouble(&self) -> Option<&str> {
        match self {
            Self::Reached(..) => None,
            Self::Lagging(why) | Self::Stuck(why) => Some(why),
        }
    }

    pub fn result(&self, (key, cluster): &Instance) -> ObjectResult {
        match self {
            Self::Reached(state, message) => key.result(cluster, *state, message),
            Self::Lagging(why) | Self::Stuck(why) => {
                key.result(cluster, ObjectState::Unconfirmed, why)
            }
        }
    }
}

pub fn first_trouble(observations: &Observations) -> Option<String> {
    observations
        .iter()
        .find_map(|((key, cluster), seen)| Some(format!("{key} in {cluster}: {}", seen.trouble()?)))
}

/// How many have not come to their state, and the first of them.
pub fn shortfall(observations: &Observations) -> Option<String> {
    let troubled = observations
        .iter()
        .filter(|(_, seen)| seen.trouble().is_some());
    let first = first_trouble(observations)?;
    Some(format!(
        "{} of {} are unconfirmed, such as {first}",
        troubled.count(),
        observations.len()
    ))
}

/// Marks the copies whose Work lags its template, so that the old version does not pass for the new one.
pub fn mind_stale_works(snapshot: &Snapshot, observations: &mut Observations) {
    for ((key, cluster), seen) in observations {
        if snapshot.next_manifest(key, cluster).is_some() {
            *seen = Observation::Lagging(
                "its Work does not have the template's latest edit".to_owned(),
            );
        }
    }
}

pub fn of_pause(work: Option<&Work>) -> Observation {
    let lagging = |why: &str| Observation::Lagging(why.to_owned());
    match work {
        None => lagging("it has no Work yet"),
        Some(it) if it.is_being_deleted() => {
            Observation::Stuck("it is being removed from the member".to_owned())
        }
        Some(it) if it.is_held() => Observation::Reached(ObjectState::Paused, String::new()),
        Some(it) if it.is_suspended() => lagging(
            "its Work is suspended, but the controller or agent that writes it has not said so",
        ),
        Some(_) => lagging("its Work is not suspended"),
    }
}

/// Looks at members on a job's behalf, and remembers what it has seen.
pub struct Observer<'a> {
    worker: &'a Worker<'a>,
    /// Since when each Work, at a generation, has been seen written.
    written_since: Mutex<BTreeMap<(String, i64), Instant>>,
    /// Since when each member has refused every read.
    refused_since: Mutex<BTreeMap<String, Instant>>,
}

impl<'a> Observer<'a> {
    pub fn new(worker: &'a Worker<'a>) -> Self {
        Self {
            worker,
            written_since: Mutex::default(),
            refused_since: Mutex::default(),
        }
    }

    /// The pauses as they stand now, and what they cover.
    pub async fn read(&self, pause_ids: &[String]) -> Result<(Vec<PauseRecord>, Reader)> {
        let records = self.worker.backend.pauses(pause_ids).await?;
        let mut reader = self.worker.reader().await?;
        scope::read_covered(&mut reader, &records).await?;
        Ok((records, reader))
    }

    /// Like `read`, for a wait that ends at `deadline` and leads to no write.
    ///
    /// A look at a large pause would slow Karmada down, so it is put off while the index shows Works being suspended or released.
    pub async fn glance(
        &self,
        pause_ids: &[String],
        deadline: Instant,
    ) -> Result<(Vec<PauseRecord>, Reader)> {
        let Worker {
            backend,
            plane,
            context,
            ..
        } = self.worker;
        let mut records = backend.pauses(pause_ids).await?;
        if records
            .iter()
            .any(|record| record.terms.coverage.objects.len() >= scope::MANY_OBJECTS)
        {
            let count = |index: &Index| index.count(&Mark::SuspendedWork);
            let suspended = || {
                backend
                    .cache
                    .ask_index(plane, &WORKS_ALONE, Consistency::Auto, count)
            };
            let mut before = suspended().await;
            while before.is_some() && Instant::now() < deadline {
                context.go_on()?;
                tokio::time::sleep_until(deadline.min(Instant::now() + QUIET_TIME).into()).await;
                let now = suspended().await;
                before = now.filter(|_| now != before);
            }
            records = backend.pauses(pause_ids).await?;
        }
        let mut reader = self.worker.reader().await?;
        reader.use_index(&backend.cache);
        scope::read_covered(&mut reader, &records).await?;
        Ok((records, reader))
    }

    /// Whether each member has the latest and, if there are `checks`, is healthy with it.
    pub async fn deliveries(
        &self,
        snapshot: &Snapshot,
        instances: Vec<Instance>,
        checks: Option<&Checks>,
    ) -> Observations {
        let dispatched = |key: &Key, cluster: &str| {
            snapshot
                .work(key, cluster)
                .filter(|work| work.is_dispatching())
        };
        let wanted = instances
            .iter()
            .filter(|(key, cluster)| dispatched(key, cluster).is_some() && snapshot.is_up(cluster));
        let wanted = wanted
            .map(|(key, cluster)| (key, cluster.as_str()))
            .collect();
        let (live, failures) = read_members(
            |cluster| self.worker.member(cluster).with_timeout(MEMBER_DEADLINE),
            wanted,
        )
        .await;
        let refusing = self.refusing(&failures);
        let observe = |instance: Instance| {
            let (key, cluster) = &instance;
            let observation = match (dispatched(key, cluster), failures.get(cluster)) {
                // Karmada says that it dispatches even to a cluster that is not ready.
                _ if !snapshot.is_up(cluster) => Observation::Lagging(format!(
                    "{cluster} is not ready, so Karmada does not write to it"
                )),
                (None, _) => Observation::Lagging("Karmada is not dispatching its Work".to_owned()),
                (Some(work), None) => {
                    self.delivery(snapshot, &instance, work, live.get(key, cluster), checks)
                }
                (_, Some(error)) if refusing.contains(cluster) => {
                    Observation::Stuck(format!("the member cannot be read: {error}"))
                }
                (_, Some(error)) => {
                    Observation::Lagging(format!("the member cannot be read: {error}"))
                }
            };
            (instance, observation)
        };
        instances.into_iter().map(observe).collect()
    }

    fn delivery(
        &self,
        snapshot: &Snapshot,
        instance @ (key, cluster): &Instance,
        work: &Work,
        live: Option<&Value>,
        checks: Option<&Checks>,
    ) -> Observation {
        let (differences, live) = match (Delivery::of(Some(work), live.into()), live) {
            (Delivery::Written(differences), Some(live)) => (differences, live),
            (Delivery::Failing(why), _) => {
                return Observation::Lagging(format!("Karmada cannot write it: {why}"));
            }
            (Delivery::Outdated, _) => {
                return Observation::Lagging("the member still has an earlier revision".to_owned());
            }
            _ => return Observation::Lagging("the member does not have it yet".to_owned()),
        };
        let age = self.time_since_written(work);
        let generation = work.manifest().annotation(TEMPLATE_GENERATION);
        let paths = some_of(differences.iter().map(|difference| &difference.path));
        // A member may default or mutate what it is sent. Without a generation, only additions can be told from a lag.
        let is_members_doing = || {
            (!generation.is_empty()
                || differences
                    .iter()
                    .all(|difference| difference.proposed.is_none()))
                && age > WRITE_TIME
                && snapshot
                    .clusters
                    .get(cluster)
                    .is_some_and(|member| !may_await_retry(work, member, live))
        };
        let message = if differences.is_empty() {
            "the member has the latest".to_owned()
        } else if is_members_doing() {
            format!("the member has the latest, with its own {paths}")
        } else {
            return Observation::Lagging(format!("the member still differs at {paths}"));
        };
        let Some(checks) = checks else {
            return Observation::Reached(ObjectState::Resumed, message);
        };
        match checks.judge(instance, work, live) {
            Some(Health::Progressing(why)) => Observation::Lagging(why),
            Some(Health::Failed(why)) => Observation::Stuck(why),
            _ if checks.rests_on_verdict(key) && age < VERDICT_TIME => {
                Observation::Lagging("Karmada has yet to judge the new revision".to_owned())
            }
            Some(Health::Healthy) => Observation::Reached(ObjectState::Healthy, message),
            None => Observation::Reached(
                ObjectState::Resumed,
                format!("{message}, and nothing tells its health"),
            ),
        }
    }

    /// The members whose refusal has lasted too long to be that of an API server which has just started.
    fn refusing(&self, failures: &BTreeMap<String, Error>) -> BTreeSet<String> {
        let mut since = self
            .refused_since
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let refused = failures
            .iter()
            .filter(|(_, error)| error.reason == Reason::Forbidden);
        let began = |cluster: &String| since.get(cluster).copied().unwrap_or_else(Instant::now);
        *since = refused
            .map(|(cluster, _)| (cluster.clone(), began(cluster)))
            .collect();
        let lasting = since
            .iter()
            .filter(|(_, since)| since.elapsed() > STARTING_TIME);
        lasting.map(|(cluster, _)| cluster.clone()).collect()
    }

    fn time_since_written(&self, work: &Value) -> Duration {
        let version = (
            work.uid().to_owned(),
            work["metadata"]["generation"].as_i64().unwrap_or_default(),
        );
        let since = self.written_since.lock();
        since.map_or(Duration::ZERO, |mut since| {
            since.entry(version).or_insert_with(Instant::now).elapsed()
        })
    }

    /// Looks until nothing lags or the time is up, and returns what it last saw.
    pub async fn settle<F: Future<Output = Result<Observations>>>(
        &self,
        timeout: Duration,
        look: impl Fn() -> F,
    ) -> Result<Observations> {
        let awaited = |observations: &Observations| {
            let ((key, cluster), _) = observations
                .iter()
                .find(|(_, seen)| matches!(seen, Observation::Lagging(_)))?;
            Some(format!("{key} in {cluster}"))
        };
        self.explained(self.worker.context.wait(timeout, look, awaited).await?.seen)
            .await
    }

    /// Records these as the job's objects.
    pub async fn report(&self, observations: &Observations) -> Result<()> {
        let objects = observations
            .iter()
            .map(|(instance, seen)| seen.result(instance));
        self.worker
            .context
            .report(objects.enumerate().collect(), Vec::new())
            .await
    }

    /// Records these among the job's objects, which are the sorted `instances`.
    pub async fn report_among(
        &self,
        instances: &[Instance],
        observations: &Observations,
    ) -> Result<()> {
        let objects = observations.iter().filter_map(|(instance, seen)| {
            Some((
                instances.binary_search(instance).ok()?,
                seen.result(instance),
            ))
        });
        self.worker
            .context
            .report(objects.collect(), Vec::new())
            .await
    }

    /// Records that these of the job's `instances` are on their way, since the job may be stopped before it sees them arrive.
    pub async fn report_sent(
        &self,
        instances: &[Instance],
        sent: impl Iterator<Item = &Instance>,
        what: &str,
    ) -> Result<()> {
        let unseen =
            Observation::Lagging(format!("{what} is on its way, and not yet seen healthy"));
        let observations = sent.map(|copy| (copy.clone(), unseen.clone())).collect();
        self.report_among(instances, &observations).await
    }

    /// For the undo of a job that takes nothing back: names the copies that Karmada has yet to write, or `all` if that is unknown.
    ///
    /// It does not fail, because a job that went on undoing would lock its pause against the resume that ends it.
    pub fn report_armed<'i>(
        &self,
        undelivered: Result<Vec<Instance>>,
        all: impl Iterator<Item = &'i Instance>,
    ) {
        let finding = |(key, cluster): &Instance| {
            let message =
                format!("Karmada may still write {key} to {cluster}, and no job watches that");
            Code::StillArmed.about(key, cluster, message)
        };
        let armed = undelivered.unwrap_or_else(|_| all.cloned().collect());
        self.worker
            .context
            .add_findings(armed.iter().map(finding).collect());
    }

    /// A failing override is the usual cause of a Work that does not change, and no condition shows it.
    pub async fn explained(&self, mut observations: Observations) -> Result<Observations> {
        let troubled = observations
            .iter()
            .filter(|(_, seen)| seen.trouble().is_some());
        let keys: BTreeSet<_> = troubled.map(|((key, _), _)| key.clone()).collect();
        if keys.is_empty() {
            return Ok(observations);
        }
        let mut reader = self.worker.reader().await?;
        reader.read_whole(keys).await?;
        for ((key, cluster), observation) in observations
            .iter_mut()
            .filter(|(_, seen)| seen.trouble().is_some())
        {
            if let Some(why) = reader.snapshot.override_failure(key, cluster) {
                *observation = Observation::Stuck(why);
            }
        }
        Ok(observations)
    }
}

/// Waits for the job of a pause or a resume. True if it ended with objects unconfirmed; any other
/// failure is the call's.
pub async fn outcome(jobs: &Jobs, caller: &Caller, started: Job) -> Result<(Job, bool)> {
    let mut job = jobs.outcome(caller, &started).await?;
    match job.error.take() {
        None => {
            let is_partial = job
                .objects
                .iter()
                .any(|object| object.state() == ObjectState::Unconfirmed);
            Ok((job, is_partial))
        }
        Some(problem) if problem.reason == Reason::Unverified.name() => Ok((job, true)),
        Some(problem) => {
            let mut error = Error::from(problem);
            error.detail += &format!(" (job {})", job.id);
            Err(error)
        }
    }
}
