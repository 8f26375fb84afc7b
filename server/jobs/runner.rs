//! Claims jobs, and holds their leases while they run.

use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::execution::execute;
use super::kind::Signals;
use super::{Context, Kinds};
use crate::store::{Claim, Lease, Store};
use crate::telemetry::metrics::METRICS;

/// For each kind, so that rollouts which soak for hours cannot keep a pause waiting.
const CONCURRENT_JOBS: usize = 16;
/// How soon an expired lease, or a job that another replica recorded and left, is noticed.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Runner {
    store: Store,
    kinds: Kinds,
    lease_time: Duration,
    shutdown: CancellationToken,
}

impl Runner {
    pub fn new(
        store: Store,
        kinds: Kinds,
        lease_time: Duration,
        shutdown: CancellationToken,
    ) -> Self {
        Self {
            store,
            kinds,
            lease_time,
            shutdown,
        }
    }

    /// Runs jobs until shutdown, then hands back those it holds.
    pub async fn run(self) {
        let mut running = JoinSet::new();
        let mut submissions = self.store.submissions();
        let mut kinds_running = HashMap::new();
        while !self.shutdown.is_cancelled() {
            let mut kinds = self.kinds.names();
            kinds.retain(|kind| {
                kinds_running
                    .values()
                    .filter(|running| running == kind)
                    .count()
                    < CONCURRENT_JOBS
            });
            METRICS.jobs_running.set(running.len() as i64);
            let asked = Instant::now();
            // The store has logged any error, and the next poll tries again.
            if !kinds.is_empty()
                && let Ok(Some(claim)) = self.store.claim(&kinds, self.lease_time).await
            {
                let kind = claim.kind.clone();
                let span = tracing::info_span!("job", job = claim.lease.job_id, kind);
                kinds_running.insert(
                    running
                        .spawn(self.clone().work(claim, asked).instrument(span))
                        .id(),
                    kind,
                );
                continue;
            }
            tokio::select! {
                _ = submissions.changed() => {}
                Some(ended) = running.join_next_with_id() => {
                    kinds_running.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
                }
                () = sleep(POLL_INTERVAL) => {}
                () = self.shutdown.cancelled() => {}
            }
        }
        while running.join_next().await.is_some() {}
    }

    async fn work(self, claim: Claim, claimed: Instant) {
        let Claim {
            lease,
            kind,
            state,
            caller,
            input,
            progress,
            findings,
        } = claim;
        let Ok(kind) = self.kinds.get(&kind) else {
            return;
        };
        let signals = Arc::<Signals>::default();
        let approved = progress
            .approval
            .iter()
            .filter(|approval| approval.approved_by.is_some());
        let context = Context {
            caller,
            step: String::new(),
            input,
            store: self.store.clone(),
            lease: lease.clone(),
            signals: signals.clone(),
            approved: approved
                .flat_map(|approval| approval.findings.clone())
                .chain(findings)
                .collect(),
            is_undoing: false,
            findings: Mutex::default(),
        };
        let expiry = watch::Sender::new(claimed + self.lease_time);
        // By the clock, at every step: a process that was frozen wakes with its timers still to fire.
        let has_run_out = poll_fn(|_| {
            if Instant::now() >= *expiry.borrow() {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        });
        let kept = async {
            tokio::select! {
                biased;
                () = has_run_out => {}
                () = self.keep(&lease, &signals, &expiry) => {}
            }
        };
        let free_in = tokio::select! {
            biased;
            () = self.shutdown.cancelled() => Some(Duration::ZERO),
            _ = signals.lease_lost.run_until_cancelled(kept) => {
                tracing::warn!("lost the lease; the job will resume with its next holder");
                None
            }
            result = execute(kind.as_ref(), context, state, progress) => result.unwrap_or_else(|error| {
                tracing::warn!(%error, "cannot record progress; the job will resume");
                None
            }),
        };
        if let Some(pause) = free_in {
            drop(self.store.renew(&lease, pause).await);
        }
    }

    /// Renews the lease, and returns once it is lost or may have run out.
    async fn keep(&self, lease: &Lease, signals: &Signals, expires: &watch::Sender<Instant>) {
        loop {
            sleep(self.lease_time / 4).await;
            let asked = Instant::now();
            let expiry = *expires.borrow();
            match timeout_at(expiry, self.store.renew(lease, self.lease_time)).await {
                Ok(Ok(held @ Some(_))) => {
                    signals.hear(held);
                    expires.send_replace(asked + self.lease_time);
                }
                Ok(Err(_)) if Instant::now() < expiry => {}
                _ => return,
            }
        }
    }
}
