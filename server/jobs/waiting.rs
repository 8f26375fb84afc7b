//! How a step waits for the clusters.

use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures::FutureExt;

use super::Context;
use crate::base::error::{Error, Reason, Result};
use crate::base::wait::jittered;
use crate::base::wait::{Waited, wait};

/// After this long, the log says what the job is waiting for.
const QUIET_WAIT: Duration = Duration::from_secs(10);

/// What a look at the clusters found.
pub enum Probe<T> {
    Ready(T),
    /// What Karmada has yet to do.
    Awaiting(String),
}

impl Probe<()> {
    pub fn ready_if(is_ready: bool, awaited: impl FnOnce() -> String) -> Self {
        if is_ready {
            Self::Ready(())
        } else {
            Self::Awaiting(awaited())
        }
    }
}

/// How long a step waits for its turn. The holder may have died, and must first be resumed.
const TURN_TIMEOUT: Duration = Duration::from_secs(300);

/// The pauses before each new attempt after a transient error: about two minutes in all.
const RETRY_PAUSES_MS: [u64; 10] = [
    100, 400, 1_000, 2_000, 4_000, 8_000, 15_000, 30_000, 30_000, 30_000,
];

/// An API server that has just started refuses everyone until it has read its roles.
const REFUSAL_PAUSES_MS: [u64; 5] = [500, 1_000, 2_000, 4_000, 8_000];

impl Context {
    /// Repeats an attempt while it fails for a transient reason. Every step runs under this.
    pub async fn persist<T, F: Future<Output = Result<T>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<T> {
        let mut retries = RETRY_PAUSES_MS.iter();
        let mut refusals = REFUSAL_PAUSES_MS.iter();
        loop {
            let error = match AssertUnwindSafe(attempt()).catch_unwind().await {
                Ok(Ok(value)) => return Ok(value),
                Ok(Err(error)) => error,
                Err(_) => Error::internal("a job step panicked"),
            };
            let pause = match error.reason {
                Reason::Forbidden => refusals.next(),
                reason if reason.is_transient() => retries.next(),
                _ => None,
            };
            let Some(pause) = pause.copied().map(Duration::from_millis) else {
                return Err(error);
            };
            self.repeat();
            let pause = jittered(pause.max(error.retry_after().unwrap_or_default()));
            // If the database is what failed, this event is lost, and the job must not be.
            drop(
                self.log(format!("trying again in {pause:.1?}: {error}"))
                    .await,
            );
            tokio::time::sleep(pause).await;
        }
    }
    /// Does `work` while no other job, on any replica, has the lock of this name.
    pub async fn exclusively<T>(
        &self,
        name: &str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.until(TURN_TIMEOUT, || async {
            let is_ours = self.store.try_lock(&self.lease, name).await?;
            Ok(Probe::ready_if(is_ours, || {
                format!("another job to finish with the {name}")
            }))
        })
        .await?;
        let outcome = work.await;
        self.store.unlock(&self.lease, name).await?;
        outcome
    }
    /// Waits until `awaited` names nothing more, or the time is up. A long wait is logged, and a cancellation ends it.
    pub async fn wait<T, F: Future<Output = Result<T>>>(
        &self,
        timeout: Duration,
        look: impl Fn() -> F,
        awaited: impl Fn(&T) -> Option<String>,
    ) -> Result<Waited<T>> {
        let started = Instant::now();
        let was_logged = AtomicBool::new(false);
        let attend = || async {
            let seen = look().await?;
            if let Some(what) = awaited(&seen) {
                self.go_on()?;
                if started.elapsed() > QUIET_WAIT && !was_logged.swap(true, Ordering::Relaxed) {
                    self.log(format!("waiting for {what}")).await?;
                }
            }
            Ok(seen)
        };
        // Any error ends the wait, because `persist` repeats the whole step.
        let is_over = |seen: &Result<T>| !seen.as_ref().is_ok_and(|seen| awaited(seen).is_some());
        let Waited { seen, is_done } = wait(timeout, || attend().map(Ok), is_over).await?;
        Ok(Waited {
            seen: seen?,
            is_done,
        })
    }

    /// Waits until Karmada has done its part, and fails as `STALLED` if the time runs out.
    pub async fn until<T, F: Future<Output = Result<Probe<T>>>>(
        &self,
        timeout: Duration,
        probe: impl Fn() -> F,
    ) -> Result<T> {
        let awaited = |probe: &Probe<T>| match probe {
            Probe::Ready(_) => None,
            Probe::Awaiting(what) => Some(what.clone()),
        };
        match self.wait(timeout, probe, awaited).await?.seen {
            Probe::Ready(value) => Ok(value),
            Probe::Awaiting(what) => {
                Err(Reason::Stalled.because(format!("waited {}s for {what}", timeout.as_secs())))
            }
        }
    }
}
