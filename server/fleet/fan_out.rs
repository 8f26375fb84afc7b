//! Asks many clusters at once, and accounts for each.

use std::time::Duration;

use futures::TryFutureExt;
use futures::future::join_all;
use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::{ClusterStatus, Source};

use super::{Api, Target, failure};
use crate::base::audit_notes;
use crate::base::error::{Error, Reason, Result};

const DEFAULT_DEADLINE: Duration = Duration::from_secs(15);
const MAX_DEADLINE: Duration = Duration::from_secs(300);

/// The time that each cluster gets, from a request's `timeout`.
pub fn deadline(timeout: Option<karmada_gateway_proto::Duration>) -> Result<Duration> {
    let Some(timeout) = timeout else {
        return Ok(DEFAULT_DEADLINE);
    };
    let timeout = timeout
        .to_std()
        .filter(|timeout| !timeout.is_zero() && *timeout <= MAX_DEADLINE);
    timeout.ok_or_else(|| Error::invalid("timeout must be more than 0s and at most 5m"))
}

/// Where a cluster's part of an answer came from.
#[derive(Clone, Default)]
pub enum Provenance {
    #[default]
    Live,
    /// Live, though the cache might have been expected to answer, and why.
    Bypassed(String),
    /// From memory, and last known to be true at this time.
    Cache(Timestamp),
}

impl Provenance {
    /// That of an answer made of two parts. It is from memory, and as old as the older, if either is.
    pub fn with(self, other: Self) -> Self {
        match (self, other) {
            (Self::Cache(one), Self::Cache(other)) => Self::Cache(one.min(other)),
            (cached @ Self::Cache(_), _) | (_, cached @ Self::Cache(_)) => cached,
            (Self::Live, other) | (other, _) => other,
        }
    }

    pub fn status(&self, cluster: &str) -> ClusterStatus {
        let (source, time, live_because) = match self {
            Self::Live => (Source::Live, Timestamp::now(), None),
            Self::Bypassed(why) => (Source::Live, Timestamp::now(), Some(why.clone())),
            Self::Cache(time) => (Source::Cache, *time, None),
        };
        ClusterStatus {
            name: cluster.to_owned(),
            ok: true,
            source: source.into(),
            observed_at: Some(time),
            live_because,
            ..Default::default()
        }
    }
}

pub fn failed_status(cluster: &str, error: &Error) -> ClusterStatus {
    ClusterStatus {
        name: cluster.to_owned(),
        reason: Some(error.reason.name().to_owned()),
        message: Some(error.detail.clone()),
        ..Default::default()
    }
}

/// How each cluster that was asked has answered.
#[derive(Default)]
pub struct Outcomes {
    statuses: Vec<ClusterStatus>,
    /// A refusal is not noted for the audit log.
    is_quiet: bool,
    failures: Vec<Error>,
}

impl Outcomes {
    /// For a read that also asks members which may be nothing to the caller.
    pub fn unaudited() -> Self {
        Self {
            is_quiet: true,
            ..Self::default()
        }
    }

    /// Runs `read` on every target at once, and returns the answers in the targets' order.
    pub async fn ask<T, F>(
        &mut self,
        targets: &[Target],
        deadline: Duration,
        read: impl Fn(Api) -> F,
    ) -> Vec<T>
    where
        F: Future<Output = Result<T>>,
    {
        let live = |api| read(api).map_ok(|answer| (answer, Provenance::Live));
        self.ask_anywhere(targets, deadline, live).await
    }

    /// Like `ask`, for a read that may be answered from memory.
    pub async fn ask_anywhere<T, F>(
        &mut self,
        targets: &[Target],
        deadline: Duration,
        read: impl Fn(Api) -> F,
    ) -> Vec<T>
    where
        F: Future<Output = Result<(T, Provenance)>>,
    {
        let mut attempts = Vec::new();
        for target in targets {
            let reading = Box::pin(read(target.api.clone().with_timeout(deadline)));
            attempts.push(async move {
                if let Some(why) = &target.ruled_out {
                    return Err(why.clone());
                }
                let (answer, provenance) = attempt(&target.api, deadline, reading).await?;
                Ok((answer, provenance.status(target.api.cluster())))
            });
        }
        let mut answers = Vec::new();
        for (target, outcome) in targets.iter().zip(join_all(attempts).await) {
            match outcome {
                Ok((answer, status)) => {
                    answers.push(answer);
                    self.statuses.push(status);
                }
                Err(error) => self.fail(target.api.cluster(), error),
            }
        }
        answers
    }

    /// Records that a cluster has failed, at once or further into its answer.
    pub fn fail(&mut self, cluster: &str, error: Error) {
        let error = error.in_cluster(cluster);
        if !self.is_quiet {
            note_refusal(&error);
        }
        let failed = failed_status(cluster, &error);
        match self
            .statuses
            .iter_mut()
            .rfind(|status| status.name == cluster)
        {
            Some(status) => *status = failed,
            None => self.statuses.push(failed),
        }
        self.failures.push(error);
    }

    pub fn has_answered(&self, cluster: &str) -> bool {
        self.statuses
            .iter()
            .any(|status| status.ok && status.name == cluster)
    }

    pub fn is_partial(&self) -> bool {
        !self.failures.is_empty()
    }

    pub fn failures(&self) -> &[Error] {
        &self.failures
    }

    /// Fails if clusters were asked and none answered, with their reason if they share one.
    pub fn require_an_answer(&self) -> Result<()> {
        let Some(first) = self
            .failures
            .first()
            .filter(|_| self.failures.len() == self.statuses.len())
        else {
            return Ok(());
        };
        let mut error = first.clone();
        if self
            .failures
            .iter()
            .any(|failure| failure.reason != first.reason)
        {
            let each: Vec<_> = self.failures.iter().take(5).map(Error::to_string).collect();
            error = Reason::NoneAnswered.because(each.join("; "));
        }
        Err(error.with_clusters(self.statuses.clone()))
    }

    pub fn into_statuses(self) -> Vec<ClusterStatus> {
        self.statuses
    }
}

/// Has the call's audit record name the cluster, if its failure is a refusal.
pub fn note_refusal(failure: &Error) {
    if failure.reason == Reason::Forbidden {
        audit_notes::note(|notes| notes.refused_by.extend(failure.cluster.clone()));
    }
}

async fn attempt<T>(
    api: &Api,
    deadline: Duration,
    reading: impl Future<Output = Result<T>>,
) -> Result<T> {
    let answer = failure::within(deadline, async {
        api.check_not_silent(deadline).await?;
        reading.await
    });
    answer.await.inspect_err(|error| {
        if error.reason == Reason::TimedOut {
            api.note_missed(deadline);
        }
    })
}

/// How long a call waits to see the result of its own write, from a request's `timeout`.
pub fn wait_timeout(timeout: Option<karmada_gateway_proto::Duration>) -> Result<Duration> {
    const DEFAULT: Duration = Duration::from_secs(60);
    timeout.map_or(Ok(DEFAULT), |given| deadline(Some(given)))
}
