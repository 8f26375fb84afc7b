//! Deletes old audit records, events and jobs. Every replica does, and none gets in another's way.

use std::time::Duration;

use crate::store::Store;
use crate::telemetry::metrics::METRICS;

const LONGEST_INTERVAL: Duration = Duration::from_secs(3600);

pub struct Retention {
    pub audit: Duration,
    pub events: Duration,
    /// `None` keeps them for ever.
    pub jobs: Option<Duration>,
}

impl Retention {
    pub async fn enforce(self, store: Store) {
        let interval = LONGEST_INTERVAL
            .min(self.audit)
            .min(self.events)
            .min(self.jobs.unwrap_or(Duration::MAX));
        loop {
            // The store has logged any error, and the next round tries again.
            let records = store.prune_audit(self.audit).await.unwrap_or_default();
            let jobs = match self.jobs {
                Some(retention) => store.prune_jobs(retention).await.unwrap_or_default(),
                None => 0,
            };
            if records + jobs > 0 {
                tracing::info!(
                    records,
                    jobs,
                    "deleted audit records and jobs past their retention"
                );
            }
            let dropped = store.prune_journal(self.events).await.unwrap_or_default();
            if dropped > 0 {
                METRICS.webhook_events_dropped.inc_by(dropped);
                tracing::warn!(
                    dropped,
                    "deleted events past their retention that webhooks had not taken"
                );
            }
            tokio::time::sleep(interval).await;
        }
    }
}
