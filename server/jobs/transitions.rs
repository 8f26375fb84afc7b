//! One stream of all jobs' changes of state, read from the journal.

use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::{JobTransition, ListJobsRequest, StreamJobTransitionsRequest};
use tokio::sync::mpsc;

use super::Jobs;
use super::disclosure::{confine_change, right_on_jobs};
use crate::auth::Session;
use crate::auth::watchdog::{self, Feed};
use crate::base::error::{Error, Reason, Result};
use crate::store::{Happening, JobFilter};

impl Jobs {
    /// The changes of state of all the jobs that the caller may list.
    pub async fn transitions(
        &self,
        session: &Session,
        request: StreamJobTransitionsRequest,
    ) -> Result<Feed<JobTransition>> {
        let caller = session.caller.clone();
        let mut filter = self.filter(ListJobsRequest {
            kind: request.kind,
            state: request.state,
            caller: request.caller,
            clusters: request.clusters,
            namespace: request.namespace,
            ..ListJobsRequest::default()
        })?;
        let mut after = self
            .start_of_stream(request.last_event_id, request.since)
            .await?;
        // A list would warn that it is cut down. A stream cannot, so it fails if the rights are unknown.
        let plane = self.fleet.control_plane(&caller);
        let right = [right_on_jobs("list", &filter.namespace)];
        let own = vec![caller.user.clone()];
        if filter.callers.is_empty() && !plane.allows(&right[0]).await? {
            filter.callers.clone_from(&own);
        }
        self.require_sight(&caller, &filter).await?;
        let has_others = filter.callers != own;
        let still_allowed = move || {
            let plane = plane.clone();
            let right = right.clone();
            async move {
                if has_others {
                    plane.require(&right).await
                } else {
                    Ok(())
                }
            }
        };
        still_allowed().await?;
        let mut out_of_sight = self.fleet.all_out_of_sight();
        let mut changes = self.store.changes();
        let mut entries = self.store.journal(after).await?;
        let jobs = self.clone();
        let relay = |client: mpsc::Sender<JobTransition>| async move {
            loop {
                if entries.is_empty() {
                    jobs.pause(&mut changes).await?;
                }
                after = entries.last().map_or(after, |entry| entry.id);
                let due = entries
                    .into_iter()
                    .filter_map(|entry| match entry.happening {
                        Happening::Job(change) => passes(&change, &filter).then_some(change),
                        Happening::Pause(_) => None,
                    });
                let due = Vec::from_iter(due);
                if due.iter().any(|change| change.namespace.is_some()) {
                    jobs.fleet
                        .renew_out_of_sight(&caller, &mut out_of_sight)
                        .await;
                }
                for mut change in due {
                    if change.namespace.is_some() {
                        confine_change(&mut change, &caller, &out_of_sight);
                    }
                    _ = client.send(change).await;
                }
                entries = jobs.store.journal(after).await?;
            }
        };
        Ok(watchdog::watch(
            session,
            &self.shutdown,
            still_allowed,
            relay,
        ))
    }

    /// The id in the journal after which a stream begins.
    async fn start_of_stream(
        &self,
        last_event_id: Option<i64>,
        since: Option<Timestamp>,
    ) -> Result<i64> {
        match last_event_id {
            None => self.store.journal_position(since).await,
            Some(..0) => Err(Error::invalid("lastEventId must not be negative")),
            Some(0) => self.store.journal_position(Some(Timestamp::default())).await,
            Some(id) if id <= self.store.journal_position(None).await? => Ok(id),
            Some(id) => Err(Reason::Expired.because(format!(
                "this database has no event {id}; follow again without lastEventId, and then list the jobs"
            ))),
        }
    }
}

fn passes(change: &JobTransition, filter: &JobFilter) -> bool {
    fn admits<T: PartialEq>(wanted: &[T], value: &T) -> bool {
        wanted.is_empty() || wanted.contains(value)
    }
    admits(&filter.kinds, &change.kind)
        && admits(&filter.states, &change.state())
        && admits(&filter.callers, &change.caller)
        && (filter.namespace.is_none() || filter.namespace == change.namespace)
        && (filter.clusters.is_empty()
            || change
                .clusters
                .iter()
                .any(|cluster| filter.clusters.contains(cluster)))
}
