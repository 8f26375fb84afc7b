//! Reading jobs: who may see which, and waiting for what happens next.

use std::time::Duration;

use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::{
    GetJobRequest, Job, JobEvent, JobState, ListJobsRequest, ListJobsResponse,
    StreamJobEventsRequest,
};
use model::CONTROL_PLANE;
use model::labels::check_namespace;
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};

use super::Jobs;
use super::disclosure::{confine_log, right_on_jobs};
use crate::auth::watchdog::{self, Feed};
use crate::auth::{Caller, Session};
use crate::base::error::{Error, Reason, Result};
use crate::base::page::Page;
use crate::fleet::out_of_reach;
use crate::store::{JobFilter, Period, millis_rounded_up};

const MAX_WAIT: Duration = Duration::from_secs(600);
const MAX_FILTER_VALUES: usize = 1000;
const MAX_TROUBLED: usize = 1000;
const FAILURE_LIFETIME_MILLIS: i64 = 24 * 3600 * 1000;
/// How soon progress that another replica records is noticed.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

impl Jobs {
    pub async fn get(&self, caller: &Caller, request: GetJobRequest) -> Result<Job> {
        let wait = request
            .wait
            .unwrap_or_default()
            .to_std()
            .filter(|wait| *wait <= MAX_WAIT);
        let wait = wait.ok_or_else(|| Error::invalid("wait must be between 0s and 10m"))?;
        let job = self.load_for(caller, &request.id, "get").await?;
        let is_over = if request.require_success {
            JobState::is_final
        } else {
            is_at_rest
        };
        let job = if wait.is_zero() || is_over(job.state()) {
            job
        } else {
            match timeout(wait, self.until(&job.id, is_over)).await {
                Ok(Err(error)) if error.reason != Reason::ShuttingDown => return Err(error),
                _ => self.load(&job.id).await?,
            }
        };
        let job = self.as_shown_to(caller, job).await?;
        if request.require_success {
            require_success(&job)?;
        }
        Ok(job)
    }

    /// Waits for the end of a job whose call answers with its result.
    pub async fn outcome(&self, caller: &Caller, job: &Job) -> Result<Job> {
        let id = &job.id;
        match timeout(MAX_WAIT, self.until(id, is_at_rest)).await {
            // A repeated call may find its job retried by someone else.
            Ok(Ok(())) => self.as_shown_to(caller, self.load(id).await?).await,
            Ok(Err(error)) => Err(error.reason.because(format!(
                "the work goes on as job {id}; look there for its result"
            ))),
            Err(_) => Err(Reason::Stalled.because(format!(
                "job {id} has not ended yet; look there for its result"
            ))),
        }
    }

    pub async fn list(
        &self,
        caller: &Caller,
        request: ListJobsRequest,
    ) -> Result<ListJobsResponse> {
        let query = ListJobsRequest {
            page_size: 0,
            page_token: String::new(),
            ..request.clone()
        };
        let page = Page::<(i64, uuid::Uuid)>::new(request.page_size, &request.page_token, &query)?;
        let mut filter = self.filter(request)?;
        filter.period.before = page.after.map(|(time, id)| (time, id.to_string()));
        let warnings = self.limit_to_visible(caller, &mut filter).await?;
        self.require_sight(caller, &filter).await?;
        let mut items = self.store.jobs(&filter, page.size + 1).await?;
        self.as_listed_for(caller, &mut items).await;
        let next_page_token = page.cut(&mut items, |job| {
            (
                job.created_at.map(millis_rounded_up).unwrap_or_default(),
                job.id.parse().unwrap_or_default(),
            )
        })?;
        Ok(ListJobsResponse {
            items,
            warnings,
            next_page_token,
        })
    }

    pub async fn events(
        &self,
        session: &Session,
        request: StreamJobEventsRequest,
    ) -> Result<Feed<JobEvent>> {
        if request.last_event_id < 0 {
            return Err(Error::invalid("lastEventId must not be negative"));
        }
        let job = self.load_for(&session.caller, &request.id, "get").await?;
        let jobs = self.clone();
        let caller = session.caller.clone();
        let whose = (job.caller.clone(), job.namespace.clone());
        let still_allowed = move || {
            let jobs = jobs.clone();
            let caller = caller.clone();
            let (owner, namespace) = whose.clone();
            async move {
                jobs.require_access(&caller, &owner, &namespace, "get")
                    .await
            }
        };
        let jobs = self.clone();
        let mut after = request.last_event_id;
        let caller = session.caller.clone();
        let mut out_of_sight = self.fleet.all_out_of_sight();
        let relay = |client: mpsc::Sender<JobEvent>| async move {
            loop {
                let mut events = jobs.next_events(&job.id, after).await?;
                let Some(last) = events.last() else {
                    return Ok(());
                };
                after = last.id;
                if job.namespace.is_some() {
                    jobs.fleet
                        .renew_out_of_sight(&caller, &mut out_of_sight)
                        .await;
                    confine_log(&job, &mut events, &caller, &out_of_sight);
                }
                for event in events {
                    _ = client.send(event).await;
                }
            }
        };
        Ok(watchdog::watch(
            session,
            &self.shutdown,
            still_allowed,
            relay,
        ))
    }

    /// The newest jobs that wait for approval, are still undoing, or have failed in the last day; and what is left out.
    pub async fn troubled(
        &self,
        caller: &Caller,
        namespace: &str,
        clusters: &[String],
    ) -> Result<(Vec<Job>, Vec<String>)> {
        let mut filter = self.filter(ListJobsRequest {
            namespace: namespace.to_owned(),
            clusters: clusters.to_vec(),
            ..ListJobsRequest::default()
        })?;
        filter.troubled_since = Some(millis_rounded_up(Timestamp::now()) - FAILURE_LIFETIME_MILLIS);
        let mut warnings = Vec::new();
        // The gateway's own identity has the database, and no right on jobs.
        if caller.impersonated {
            warnings = self.limit_to_visible(caller, &mut filter).await?;
            self.require_sight(caller, &filter).await?;
        }
        if !filter.callers.is_empty() && warnings.is_empty() {
            warnings.push(
                "only your own jobs were looked at, as you may not list jobs.gateway.karmada.io"
                    .to_owned(),
            );
        }
        let mut jobs = self.store.jobs(&filter, MAX_TROUBLED).await?;
        if jobs.len() == MAX_TROUBLED {
            warnings.push(format!(
                "only the newest {MAX_TROUBLED} jobs that wait or have failed were looked at"
            ));
        }
        if caller.impersonated {
            self.as_listed_for(caller, &mut jobs).await;
        }
        Ok((jobs, warnings))
    }

    /// For each kind, how many jobs wait for approval.
    pub async fn count_waiting(&self) -> Result<Vec<(&'static str, i64)>> {
        let waiting = self.store.waiting_jobs().await?;
        let kinds = self.kinds.names().into_iter();
        Ok(kinds
            .map(|kind| (kind, waiting.get(kind).copied().unwrap_or_default()))
            .collect())
    }

    /// The caller's own job, or another's if they may use `verb` on jobs.
    pub async fn load_for(&self, caller: &Caller, id: &str, verb: &'static str) -> Result<Job> {
        let job = self.load(id).await?;
        self.require_access(caller, &job.caller, &job.namespace, verb)
            .await?;
        Ok(job)
    }

    async fn require_access(
        &self,
        caller: &Caller,
        owner: &str,
        namespace: &Option<String>,
        verb: &'static str,
    ) -> Result<()> {
        if owner == caller.user
            || self
                .fleet
                .control_plane(caller)
                .allows(&right_on_jobs(verb, namespace))
                .await?
        {
            return Ok(());
        }
        // Its namespace is not theirs to learn.
        Err(Reason::Forbidden.because(format!(
            "user {:?} may not {verb} jobs.gateway.karmada.io, cluster-wide or in this job's namespace",
            caller.user
        )).in_cluster(CONTROL_PLANE))
    }

    /// Narrows the filter to the caller's own jobs unless they may see all. Returns warnings.
    async fn limit_to_visible(
        &self,
        caller: &Caller,
        filter: &mut JobFilter,
    ) -> Result<Vec<String>> {
        let plane = self.fleet.control_plane(caller);
        let right = right_on_jobs("list", &filter.namespace);
        match &filter.callers[..] {
            [user] if *user == caller.user => {}
            [_, ..] => plane.require(&[right]).await?,
            [] => {
                let verdict = plane.allows(&right).await;
                if !matches!(verdict, Ok(true)) {
                    filter.callers = vec![caller.user.clone()];
                }
                if let Err(error) = verdict {
                    return Ok(vec![format!(
                        "only your own jobs are listed, as your rights could not be checked: {error}"
                    )]);
                }
            }
        }
        Ok(Vec::new())
    }

    /// Whether others' jobs match a member's name would tell a team that there is such a member.
    pub(super) async fn require_sight(&self, caller: &Caller, filter: &JobFilter) -> Result<()> {
        if filter.clusters.is_empty()
            || filter.namespace.is_none()
            || filter.callers == [caller.user.as_str()]
        {
            return Ok(());
        }
        let named = filter.clusters.iter().map(String::as_str).collect();
        let sight = self.fleet.sight_of(caller, named).await?;
        let hidden = filter.clusters.iter().find(|name| !sight.contains(name));
        hidden.map_or(Ok(()), |name| Err(out_of_reach(caller, name)))
    }

    pub(super) fn filter(&self, request: ListJobsRequest) -> Result<JobFilter> {
        let kinds = self.kinds.names();
        if let Some(unknown) = request
            .kind
            .iter()
            .find(|kind| !kinds.contains(&kind.as_str()))
        {
            return Err(Error::invalid(format!(
                "there is no kind of job called {unknown:?}; there is: {}",
                kinds.join(", ")
            )));
        }
        if request
            .clusters
            .iter()
            .chain(&request.caller)
            .any(|text| text.contains(char::is_control))
        {
            return Err(Error::invalid(
                "caller and clusters must not have a control character",
            ));
        }
        if request.kind.len() + request.state.len() + request.clusters.len() + request.caller.len()
            > MAX_FILTER_VALUES
        {
            return Err(Error::invalid(format!(
                "the filters may have {MAX_FILTER_VALUES} values at most"
            )));
        }
        check_namespace(&request.namespace)?;
        Ok(JobFilter {
            namespace: Some(request.namespace.clone()).filter(|name| !name.is_empty()),
            states: request.state().collect(),
            kinds: request.kind,
            callers: request.caller,
            clusters: request.clusters,
            period: Period {
                since: request.since.map(millis_rounded_up),
                until: request.until.map(millis_rounded_up),
                before: None,
            },
            troubled_since: None,
        })
    }

    async fn until(&self, id: &str, is_over: fn(JobState) -> bool) -> Result<()> {
        let mut changes = self.store.changes();
        while !self.store.job_state(id).await?.is_none_or(is_over) {
            self.pause(&mut changes).await?;
        }
        Ok(())
    }

    /// Waits for events after `after`; none once the job has ended and all are read.
    async fn next_events(&self, id: &str, after: i64) -> Result<Vec<JobEvent>> {
        let mut changes = self.store.changes();
        loop {
            // The state comes first, or the closing event could slip in between the two reads.
            let has_ended = self
                .store
                .job_state(id)
                .await?
                .is_none_or(JobState::is_final);
            let events = self.store.events(id, after).await?;
            if has_ended || !events.is_empty() {
                return Ok(events);
            }
            self.pause(&mut changes).await?;
        }
    }

    pub(super) async fn pause(&self, changes: &mut watch::Receiver<()>) -> Result<()> {
        tokio::select! {
            biased;
            () = self.shutdown.cancelled() => {
                Err(Reason::ShuttingDown.because("the job goes on; reconnect with the id of the last event"))
            }
            _ = changes.changed() => Ok(()),
            () = sleep(POLL_INTERVAL) => Ok(()),
        }
    }
}

fn is_at_rest(state: JobState) -> bool {
    state.is_final() || state == JobState::Waiting
}

/// HTTP clients retry the status of a job that goes on, and not that of one that has ended, whatever its own error was.
fn require_success(job: &Job) -> Result<()> {
    let Job {
        id, kind, error, ..
    } = job;
    let error = error.clone().unwrap_or_default();
    let ended = |how: &str| {
        let detail = format!("the {kind} job {id} {how}: {}", error.detail);
        Err(Reason::WrongJobState
            .because(detail)
            .with_findings(error.findings.clone()))
    };
    let goes_on =
        |how: &str| Err(Reason::Stalled.because(format!("the {kind} job {id} {how}; ask again")));
    match job.state() {
        JobState::Succeeded => Ok(()),
        JobState::Failed => ended(&format!("failed with {}", error.reason)),
        JobState::Cancelled => ended("was cancelled"),
        JobState::Waiting => goes_on("waits for approval"),
        _ => goes_on("has not ended yet"),
    }
}
