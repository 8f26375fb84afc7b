//! Deletes old audit records and jobs. Every replica does, and none gets in another's way.

use std::time::Duration;

use crate::store::Store;

const LONGEST_INTERVAL: Duration = Duration::from_secs(3600);

pub struct Retention {
    pub audit: Duration,
    /// `None` keeps them for ever.
    pub jobs: Option<Duration>,
}

impl Retention {
    pub async fn enforce(self, store: Store) {
        let interval = LONGEST_INTERVAL
            .min(self.audit)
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
            tokio::time::sleep(interval).await;
        }
    }
}
