//! Resumes the pauses whose time is up. Any replica may, and the job's key lets only one.

use std::time::Duration;

use karmada_gateway_proto::v1::ResumePropagationRequest;
use tokio_util::sync::CancellationToken;

use super::Propagation;
use super::resume::Resume;
use crate::base::error::Result;
use crate::engine::new_job;
use crate::fleet;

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
                .0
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
        let terms = self.0.backend.pause(id).await?.terms;
        let request = ResumePropagationRequest {
            pause_id: id.to_owned(),
            reason: "the pause expired".to_owned(),
            ..Default::default()
        };
        let prepare = async {
            // The owner asked for this with the ttl, so the findings are recorded and refuse nothing.
            // Whatever fails the plan fails the job too, where the history shows it.
            let proposal = self.propose_resume(&terms.owner, &request).await;
            let findings = proposal
                .map(|proposal| proposal.review.findings)
                .unwrap_or_default();
            let resume = Resume {
                pause_ids: vec![id.to_owned()],
                clusters: terms.clusters.clone(),
                reason: request.reason.clone(),
                timeout: fleet::wait_timeout(None)?,
            };
            new_job(
                &resume,
                findings,
                terms
                    .clusters
                    .among(&self.0.backend.fleet.member_names().await?),
                Vec::new(),
            )
        };
        let key = format!("expiry-{id}-{attempt}");
        self.0
            .jobs
            .start(&terms.owner, &key, &request, prepare)
            .await
            .map(drop)
    }
}
