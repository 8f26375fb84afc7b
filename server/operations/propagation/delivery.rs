//! Observes whether Works are held, and whether members have what their Works say.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures::future::join_all;
use karmada_gateway_proto::v1::{Job, ObjectResult, ObjectState};
use model::diff::differences;
use model::health::{self, Health};
use model::key::{Key, Objects};
use model::markers::{TEMPLATE_GENERATION, is_managed};
use model::object::Object;
use model::text::some_of;
use model::work;
use serde_json::Value;

use super::Backend;
use super::layout::{Instance, Layout};
use super::overrides::Sources;
use crate::base::error::{Reason, Result, tolerating_refusal};
use crate::jobs::{Change, Context, Probe};

pub const MEMBER_DEADLINE: Duration = Duration::from_secs(10);
/// Karmada writes right after it says so. What still differs this much later is the member's doing.
const WRITE_TIME: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub enum Sighting {
    /// It has come to this state, in these words.
    Reached(ObjectState, String),
    /// Why it has not, so far.
    Lagging(String),
    /// Why waiting will not help.
    Stuck(String),
}

pub type Sightings = Vec<(Instance, Sighting)>;

pub fn result((key, cluster): &Instance, state: ObjectState, message: &str) -> ObjectResult {
    ObjectResult {
        object: Some(key.reference()),
        cluster: cluster.clone(),
        state: state.into(),
        message: message.to_owned(),
    }
}

impl Sighting {
    pub fn trouble(&self) -> Option<&str> {
        match self {
            Self::Reached(..) => None,
            Self::Lagging(why) | Self::Stuck(why) => Some(why),
        }
    }

    pub fn result(&self, instance: &Instance) -> ObjectResult {
        match self {
            Self::Reached(state, message) => result(instance, *state, message),
            Self::Lagging(why) | Self::Stuck(why) => {
                result(instance, ObjectState::Unconfirmed, why)
            }
        }
    }
}

pub fn first_trouble(sightings: &Sightings) -> Option<String> {
    sightings
        .iter()
        .find_map(|((key, cluster), it)| Some(format!("{key} in {cluster}: {}", it.trouble()?)))
}

pub fn of_pause(its_work: Option<&Value>) -> Sighting {
    let lagging = |why: &str| Sighting::Lagging(why.to_owned());
    match its_work {
        None => lagging("it has no Work yet"),
        Some(it) if it.is_being_deleted() => {
            Sighting::Stuck("it is being removed from the member".to_owned())
        }
        Some(it) if work::is_held(it) => Sighting::Reached(ObjectState::Paused, String::new()),
        Some(it) if work::is_suspended(it) => lagging(
            "its Work is suspended, but the controller or agent that writes it has not said so",
        ),
        Some(_) => lagging("its Work is not suspended"),
    }
}

/// Looks at members on a job's behalf, and remembers what it has seen.
pub struct Observer<'a> {
    backend: &'a Backend,
    context: &'a Context,
    namespace: &'a str,
    /// Since when each Work, at a generation, has been dispatched and differed from its object.
    differing_since: Mutex<BTreeMap<(String, i64), Instant>>,
}

impl<'a> Observer<'a> {
    pub fn new(backend: &'a Backend, context: &'a Context, namespace: &'a str) -> Self {
        Self {
            backend,
            context,
            namespace,
            differing_since: Mutex::default(),
        }
    }

    pub async fn layout(&self) -> Result<Layout> {
        Layout::read(
            &self.backend.fleet.control_plane(&self.context.caller),
            self.namespace,
        )
        .await
    }

    /// Whether each member has the latest and, if `needs_health`, is healthy with it.
    pub async fn deliveries(
        &self,
        layout: &Layout,
        instances: Vec<Instance>,
        needs_health: bool,
    ) -> Sightings {
        let mut wanted = BTreeMap::<&str, BTreeSet<Key>>::new();
        for instance in instances
            .iter()
            .filter(|it| layout.work(it).is_some_and(work::is_dispatching))
        {
            wanted
                .entry(&instance.1)
                .or_default()
                .insert(instance.0.clone());
        }
        let reads = Vec::from_iter(
            wanted
                .into_iter()
                .map(|(cluster, keys)| self.read_member(cluster.to_owned(), keys)),
        );
        let live = BTreeMap::from_iter(join_all(reads).await);
        let sight = |instance: Instance| {
            let sighting = match (
                layout.work(&instance).filter(|it| work::is_dispatching(it)),
                live.get(&instance.1),
            ) {
                (Some(its_work), Some(Ok(objects))) => {
                    self.delivery(its_work, objects.get(&instance.0), needs_health)
                }
                (Some(_), Some(Err(error))) if error.reason == Reason::Forbidden => {
                    Sighting::Stuck(format!("the member cannot be read: {error}"))
                }
                (Some(_), Some(Err(error))) => {
                    Sighting::Lagging(format!("the member cannot be read: {error}"))
                }
                _ => Sighting::Lagging("Karmada is not dispatching its Work".to_owned()),
            };
            (instance, sighting)
        };
        instances.into_iter().map(sight).collect()
    }

    async fn read_member(&self, cluster: String, keys: BTreeSet<Key>) -> (String, Result<Objects>) {
        let member = self.backend.fleet.member(&self.context.caller, &cluster);
        (
            cluster,
            member.with_timeout(MEMBER_DEADLINE).lookup_all(keys).await,
        )
    }

    fn delivery(&self, its_work: &Value, live: Option<&Value>, needs_health: bool) -> Sighting {
        if let Some(why) = work::failure(its_work) {
            return Sighting::Lagging(format!("Karmada cannot write it: {why}"));
        }
        let Some(live) = live.filter(|it| is_managed(it)) else {
            return Sighting::Lagging("the member does not have it yet".to_owned());
        };
        let manifest = work::manifest(its_work);
        let (generation, differences) = (
            manifest.annotation(TEMPLATE_GENERATION),
            differences(live, manifest),
        );
        let paths = some_of(differences.iter().map(|it| &it.path));
        // A member may default or mutate what it is sent. Without a generation, only additions can be told from a lag.
        let is_members_doing = || {
            (!generation.is_empty() || differences.iter().all(|it| it.proposed.is_none()))
                && self.has_differed_for_long(its_work)
        };
        let message = if live.annotation(TEMPLATE_GENERATION) != generation {
            return Sighting::Lagging("the member still has an earlier revision".to_owned());
        } else if differences.is_empty() {
            "the member has the latest".to_owned()
        } else if is_members_doing() {
            format!("the member has the latest, with its own {paths}")
        } else {
            return Sighting::Lagging(format!("the member still differs at {paths}"));
        };
        match needs_health.then(|| health::of(live)) {
            None => Sighting::Reached(ObjectState::Resumed, message),
            Some(Health::Healthy) => Sighting::Reached(ObjectState::Healthy, message),
            Some(Health::Progressing(why)) => Sighting::Lagging(why),
            Some(Health::Failed(why)) => Sighting::Stuck(why),
        }
    }

    fn has_differed_for_long(&self, its_work: &Value) -> bool {
        let version = (
            its_work.uid().to_owned(),
            its_work["metadata"]["generation"]
                .as_i64()
                .unwrap_or_default(),
        );
        self.differing_since.lock().is_ok_and(|mut since| {
            since.entry(version).or_insert_with(Instant::now).elapsed() > WRITE_TIME
        })
    }

    /// Looks until nothing lags or the time is up, records what it saw, and fails unless all was confirmed.
    pub async fn confirm<F: Future<Output = Result<Sightings>>>(
        &self,
        patience: Duration,
        look: impl Fn() -> F,
    ) -> Result<()> {
        let deadline = Instant::now() + patience;
        let looking = self.context.until(Duration::MAX, || async {
            let sightings = look().await?;
            Ok(
                match sightings
                    .iter()
                    .find(|(_, it)| matches!(it, Sighting::Lagging(_)))
                {
                    Some(((key, cluster), _)) if Instant::now() < deadline => {
                        Probe::Awaiting(format!("{key} in {cluster}"))
                    }
                    _ => Probe::Ready(sightings),
                },
            )
        });
        let sightings = self.explained(looking.await?).await?;
        let objects = sightings
            .iter()
            .map(|(instance, it)| it.result(instance))
            .enumerate()
            .collect();
        self.context
            .record(Change {
                objects,
                ..Change::default()
            })
            .await?;
        let troubled = sightings.iter().filter(|(_, it)| it.trouble().is_some());
        match first_trouble(&sightings) {
            None => Ok(()),
            Some(first) => Err(Reason::Unverified.because(format!(
                "{} of {} are unconfirmed, such as {first}",
                troubled.count(),
                sightings.len()
            ))),
        }
    }

    /// A failing override is the usual cause of a Work that does not change, and no condition shows it.
    pub async fn explained(&self, mut sightings: Sightings) -> Result<Sightings> {
        let troubled = sightings.iter().filter(|(_, it)| it.trouble().is_some());
        let keys = BTreeSet::from_iter(troubled.map(|((key, _), _)| key.clone()));
        if keys.is_empty() {
            return Ok(sightings);
        }
        let (fleet, plane) = (
            &self.backend.fleet,
            self.backend.fleet.control_plane(&self.context.caller),
        );
        let sources =
            tolerating_refusal(Sources::read(fleet, &plane, self.namespace, keys)).await?;
        for ((key, cluster), sighting) in sightings
            .iter_mut()
            .filter(|(_, it)| it.trouble().is_some())
        {
            if let Some(why) = sources.failure(key, cluster) {
                *sighting = Sighting::Stuck(why);
            }
        }
        Ok(sightings)
    }
}

/// Whether the job of a pause or a resume ended with objects unconfirmed. Any other failure is the call's.
pub fn is_partial(job: &Job) -> Result<bool> {
    match &job.error {
        None => Ok(false),
        Some(problem) if problem.reason == Reason::Unverified.name() => Ok(true),
        Some(problem) => {
            let mut error = crate::base::error::Error::from(problem.clone());
            error.detail += &format!(" (job {})", job.id);
            Err(error)
        }
    }
}
