//! Asks many clusters at once, and accounts for each.

use std::time::Duration;

use futures::future::join_all;
use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::{ClusterStatus, Source};

use super::{Api, Target, failure};
use crate::error::{Error, Reason, Result};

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

/// How each cluster that was asked has answered.
#[derive(Default)]
pub struct Outcomes {
    statuses: Vec<ClusterStatus>,
    failures: Vec<Error>,
}

impl Outcomes {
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
        let mut attempts = Vec::new();
        for target in targets {
            let reading = read(target.api.clone().with_timeout(deadline));
            attempts.push(async move {
                let answer = match &target.ruled_out {
                    Some(why) => Err(why.clone()),
                    None => attempt(&target.api, deadline, reading).await,
                };
                (target.api.cluster(), answer, Timestamp::now())
            });
        }
        let answers = join_all(attempts).await.into_iter();
        answers
            .filter_map(|(cluster, answer, time)| self.record(cluster, answer, time))
            .collect()
    }

    fn record<T>(&mut self, cluster: &str, answer: Result<T>, time: Timestamp) -> Option<T> {
        self.statuses.push(ClusterStatus {
            name: cluster.to_owned(),
            ok: true,
            source: Source::Live.into(),
            observed_at: Some(time),
            ..Default::default()
        });
        answer.map_err(|error| self.fail(cluster, error)).ok()
    }

    /// Records that a cluster that was asked has failed, at once or further into its answer.
    pub fn fail(&mut self, cluster: &str, error: Error) {
        if let Some(status) = self
            .statuses
            .iter_mut()
            .rfind(|status| status.name == cluster)
        {
            *status = ClusterStatus {
                name: cluster.to_owned(),
                reason: Some(error.reason.name().to_owned()),
                message: Some(error.detail.clone()),
                ..Default::default()
            };
        }
        self.failures.push(error.in_cluster(cluster));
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
