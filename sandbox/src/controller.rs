//! The loop behind the stand-in node and each stand-in Karmada controller.

use std::{
    collections::HashMap,
    fs::File,
    hash::{DefaultHasher, Hash, Hasher},
    io::Write,
    path::Path,
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use futures::{StreamExt, stream::FuturesUnordered};
use serde_json::Value;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use crate::{mirror::Changes, object::Object};

const CONCURRENCY: usize = 16;
const FIRST_RETRY: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// A background task that ends when dropped.
pub(crate) type Task = AbortOnDropHandle<()>;

pub(crate) trait Controller: Send + Sync + 'static {
    /// The objects in this controller's care, each with a digest of all that its outcome depends on.
    fn survey(&self) -> Vec<(Arc<Value>, u64)>;

    /// Called when an object's digest changes, and again after a failure; never twice at once.
    fn reconcile(&self, object: &Value) -> impl Future<Output = Result<()>> + Send;
}

pub(crate) fn digest(inputs: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    inputs.hash(&mut hasher);
    hasher.finish()
}

/// Runs `controller` on every change, and appends its failures to `log`.
pub(crate) fn spawn(controller: impl Controller, changes: &Changes, log: &Path) -> Result<Task> {
    let log = File::options().create(true).append(true).open(log)?;
    Ok(AbortOnDropHandle::new(tokio::spawn(run(
        controller,
        changes.clone(),
        log,
    ))))
}

#[derive(Default)]
struct Progress {
    digest: Option<u64>,
    running: bool,
    failures: u32,
    retry_at: Option<Instant>,
}

impl Progress {
    fn is_due(&self, digest: u64) -> bool {
        let retry = self.retry_at.is_some_and(|time| time <= Instant::now());
        !self.running && (retry || self.digest != Some(digest))
    }

    fn begin(&mut self, digest: u64) {
        let failures = if self.digest == Some(digest) {
            self.failures
        } else {
            0
        };
        *self = Self {
            digest: Some(digest),
            running: true,
            failures,
            retry_at: None,
        };
    }

    fn finish(&mut self, succeeded: bool) {
        self.running = false;
        if !succeeded {
            let pause = FIRST_RETRY * 2u32.pow(self.failures.min(10));
            self.retry_at = Some(Instant::now() + pause.min(LONGEST_PAUSE));
            self.failures += 1;
        }
    }
}

async fn run(controller: impl Controller, changes: Changes, mut log: File) {
    let controller = &controller;
    let mut changes = changes.subscribe();
    let mut by_uid = HashMap::<String, Progress>::new();
    let mut running = FuturesUnordered::new();
    let mut next_survey = Instant::now();
    let mut earliest_survey = next_survey;
    loop {
        tokio::select! {
            Ok(()) = changes.changed() => next_survey = earliest_survey,
            Some((object, outcome)) = running.next() => {
                record(&mut by_uid, &mut log, object, outcome);
                next_survey = earliest_survey;
            }
            () = sleep_until(next_survey) => {
                let started = Instant::now();
                for object in begin_due(controller.survey(), &mut by_uid, CONCURRENCY - running.len()) {
                    running.push(async move {
                        let outcome = controller.reconcile(&object).await;
                        (object, outcome)
                    });
                }
                // A burst of changes must not keep a core busy with surveys.
                earliest_survey = Instant::now() + (started.elapsed() * 10).max(FIRST_RETRY);
                let retries = by_uid.values().filter_map(|progress| progress.retry_at);
                next_survey = retries.fold(started + LONGEST_PAUSE, Instant::min).max(earliest_survey);
            }
        }
    }
}

/// Marks up to `room` objects as running, and forgets those that have left the survey.
fn begin_due(
    survey: Vec<(Arc<Value>, u64)>,
    by_uid: &mut HashMap<String, Progress>,
    room: usize,
) -> Vec<Arc<Value>> {
    let mut known = std::mem::take(by_uid);
    let mut due = Vec::new();
    for (object, digest) in survey {
        let mut progress = known.remove(object.uid()).unwrap_or_default();
        if due.len() < room && progress.is_due(digest) {
            progress.begin(digest);
            due.push(object.clone());
        }
        by_uid.insert(object.uid().to_owned(), progress);
    }
    by_uid.extend(known.into_iter().filter(|(_, progress)| progress.running));
    due
}

fn record(
    by_uid: &mut HashMap<String, Progress>,
    log: &mut File,
    object: Arc<Value>,
    outcome: Result<()>,
) {
    let progress = by_uid.entry(object.uid().to_owned()).or_default();
    progress.finish(outcome.is_ok());
    if let Err(error) = outcome
        && progress.failures == 1
    {
        let line = format!(
            "{} {}/{}: {error:#}\n",
            object.kind(),
            object.namespace(),
            object.name()
        );
        let _ = log.write_all(line.as_bytes());
    }
}
