//! Resumes the pauses whose time is up. Any replica may, and the job's key lets only one.

use std::time::Duration;

use karmada_gateway_proto::v1::ResumePropagationRequest;
use tokio_util::sync::CancellationToken;

use super::Propagation;
use super::resume::Order;
use crate::base::error::Result;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// If the resume fails, another is started this much later.
const RETRY_INTERVAL_MS: i64 = 10 * 60 * 1000;

impl Propagation {
    pub async fn expire_pauses(self, shutdown: CancellationToken) {
        while shutdown
            .run_until_cancelled(tokio::time::sleep(POLL_INTERVAL))
            .await
            .is_some()
        {
            // The store has logged any error, and the next poll tries again.
            for (id, overdue_ms) in self
                .backend
                .store
                .overdue_pauses()
                .await
                .unwrap_or_default()
            {
                if let Err(error) = self.expire(&id, overdue_ms / RETRY_INTERVAL_MS).await {
                    tracing::warn!(pause = id, %error, "cannot resume an expired pause yet");
                }
            }
        }
    }

    async fn expire(&self, id: &str, attempt: i64) -> Result<()> {
        let terms = self.backend.record(id).await?.terms;
        let request = ResumePropagationRequest {
            pause_id: id.to_owned(),
            reason: "the pause expired".to_owned(),
            ..Default::default()
        };
        let prepare = async {
            let order = Order {
                pause_ids: vec![id.to_owned()],
                namespace: terms.target.namespace().to_owned(),
                clusters: terms.reach.clone(),
                reason: request.reason.clone(),
                patience: crate::base::patience::requested(None)?,
            };
            order.into_job(&self.backend.member_names().await?, Vec::new())
        };
        let key = format!("expiry-{id}-{attempt}");
        self.jobs
            .start(&terms.owner, &key, &request, prepare)
            .await
            .map(drop)
    }
}
