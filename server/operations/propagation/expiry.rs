//! Resumes the pauses whose time is up, and clears up after those that have ended. Any replica may do either.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use karmada_gateway_proto::v1::{JobState, Problem, ResumePropagationRequest};
use model::CONTROL_PLANE;
use model::cluster_set::ClusterSet;
use model::finding::{self, Code};
use model::text::some_of;
use tokio_util::sync::CancellationToken;

use super::{Propagation, versions};
use crate::base::error::{Reason, Result};
use crate::engine::pauses::{PauseRecord, pause_lock};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// The longest wait before a pause that is overdue is judged again.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// If the resume fails, another is started this much later.
const RETRY_INTERVAL_MS: i64 = 10 * 60 * 1000;

impl Propagation {
    pub async fn expire_pauses(self, shutdown: CancellationToken) {
        let sweeping = async {
            loop {
                // The store has logged any error, and the next round tries again.
                drop(self.sweep().await);
                tokio::time::sleep(SWEEP_INTERVAL).await;
            }
        };
        shutdown
            .run_until_cancelled(async { tokio::join!(self.poll(), sweeping) })
            .await;
    }

    async fn poll(&self) {
        let mut next_tries = BTreeMap::new();
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            next_tries.retain(|_, time| *time > Instant::now());
            for (id, late_ms) in self
                .0
                .backend
                .store
                .overdue_pauses()
                .await
                .unwrap_or_default()
            {
                if next_tries.contains_key(&id) {
                    continue;
                }
                if let Err(error) = self.expire(&id, late_ms).await {
                    tracing::warn!(pause = id, %error, "cannot resume an expired pause yet");
                }
                let wait = Duration::from_millis(late_ms.unsigned_abs() / 4).min(LONGEST_WAIT);
                next_tries.insert(id, Instant::now() + wait);
            }
        }
    }

    /// It passes the gate like any resume, as the pause's owner. The job's key lets only one replica start it.
    async fn expire(&self, id: &str, late_ms: i64) -> Result<()> {
        let backend = &self.0.backend;
        let terms = backend.pause(id).await?.terms;
        let request = ResumePropagationRequest {
            pause_id: id.to_owned(),
            reason: "the pause expired".to_owned(),
            accept: terms.accept.clone(),
            request_id: format!("expiry-{id}-{}", late_ms / RETRY_INTERVAL_MS),
            ..Default::default()
        };
        let propose = async {
            let mut proposal = self.propose_resume(&terms.owner, &request).await?;
            if let Some(id) = &terms.rollout
                && backend
                    .store
                    .job(id)
                    .await?
                    .is_none_or(|job| job.state() != JobState::Succeeded)
            {
                let message =
                    format!("rollout {id} has stopped, and this would release its later waves");
                proposal.review.findings.push(Code::WaveFailed.finding(
                    CONTROL_PLANE,
                    None,
                    message,
                ));
            }
            Ok(proposal)
        };
        let problem = match self.0.submit(&terms.owner, &request, propose).await {
            Ok(outcome) => outcome.job.and_then(|job| job.error),
            Err(error)
                if error.reason.is_transient()
                    && u128::from(late_ms.unsigned_abs()) < LONGEST_WAIT.as_millis() =>
            {
                return Err(error);
            }
            Err(error) => Some(error.into_problem()),
        };
        match problem.map(|problem| why_overdue(&problem, &terms.accept)) {
            Some(why) if terms.overdue.as_ref() != Some(&why) => {
                tracing::warn!(pause = id, why, "a pause is overdue");
                backend
                    .amend_pause(id, |terms| terms.overdue = Some(why.clone()))
                    .await
            }
            _ => Ok(()),
        }
    }

    async fn sweep(&self) -> Result<()> {
        let backend = &self.0.backend;
        let locks = backend.store.locks().await?;
        let keeping = backend.store.ended_pauses_with("kept").await?;
        for record in versions::spent(&keeping) {
            if !locks.contains_key(&pause_lock(&record.id))
                && let Err(error) = backend.discard_version(record).await
            {
                tracing::warn!(pause = record.id, %error, "cannot delete the version of an ended pause yet");
            }
        }
        let unconfirmed: Vec<PauseRecord> = backend.store.ended_pauses_with("unconfirmed").await?;
        for record in unconfirmed
            .iter()
            .filter(|record| versions::has_lapsed(record))
        {
            backend
                .amend_pause(&record.id, |terms| terms.unconfirmed = ClusterSet::NONE)
                .await?;
        }
        Ok(())
    }
}

/// It names no object, because more people may list a freeze than may read what it holds.
fn why_overdue(problem: &Problem, accept: &[String]) -> String {
    let refusing = problem
        .findings
        .iter()
        .filter(|found| finding::refuses(found, accept));
    let codes: BTreeSet<_> = refusing.map(|found| found.code.as_str()).collect();
    if problem.reason == Reason::ObjectBusy.name() {
        "a rollout holds it".to_owned()
    } else if codes.contains(&Code::WaveFailed.name()) {
        "its rollout has stopped, and resuming it would release the later waves".to_owned()
    } else if codes.is_empty() {
        format!("resuming it as its owner fails with {}", problem.reason)
    } else {
        format!(
            "resuming it has risks that nobody accepted: {}",
            some_of(codes)
        )
    }
}
