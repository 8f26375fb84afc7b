//! The record of every write, exec, attach and denial.
//!
//! A write is recorded before it is made, and is refused if it cannot be. All else is recorded
//! aside, and waits in memory while the database is down.

use std::num::NonZeroU32;
use std::time::Duration;

use governor::{DefaultKeyedRateLimiter, Quota};
use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{AuditRecord, ListAuditRecordsRequest, ListAuditRecordsResponse};
use model::resource_type::ResourceType;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::auth::Caller;
use crate::base::error::{Error, Result};
use crate::base::page::Page;
use crate::fleet::{Fleet, Right};
use crate::store::{AuditFilter, Period, Store, millis_rounded_up};
use crate::telemetry::metrics::METRICS;

/// No API server stores this type; it exists so that RBAC rules can name it.
const AUDIT: ResourceType = ResourceType::cluster_scoped("gateway.karmada.io/v1", "Audit", "audit");
const BACKLOG: usize = 10_000;
/// One caller's denials must not fill the backlog or the database. All without a token count as one.
const DENIALS_PER_SECOND: NonZeroU32 = NonZeroU32::new(10).unwrap();
const DENIALS_BURST: NonZeroU32 = NonZeroU32::new(1000).unwrap();
const MAX_FILTER_VALUES: usize = 1000;

pub const STARTED: &str = "STARTED";

pub struct Audit {
    store: Store,
    fleet: Fleet,
    backlog: mpsc::Sender<AuditRecord>,
    denials: DefaultKeyedRateLimiter<String>,
}

/// Writes what is recorded aside.
pub struct Scribe {
    store: Store,
    backlog: mpsc::Receiver<AuditRecord>,
}

impl Audit {
    pub fn new(store: Store, fleet: Fleet) -> (Self, Scribe) {
        let (sender, backlog) = mpsc::channel(BACKLOG);
        let quota = Quota::per_second(DENIALS_PER_SECOND).allow_burst(DENIALS_BURST);
        let audit = Self {
            store: store.clone(),
            fleet,
            backlog: sender,
            denials: DefaultKeyedRateLimiter::keyed(quota),
        };
        (audit, Scribe { store, backlog })
    }

    pub async fn begin(&self, record: &AuditRecord) -> Result<()> {
        self.store.put_audit(record).await.map_err(|error| {
            error.reason.because(
                "nothing was done, because the database is unavailable \
                 and this call must be recorded; try again",
            )
        })
    }

    /// Gives a record that was begun its outcome.
    pub async fn end(&self, record: AuditRecord) {
        log(&record);
        if self.store.put_audit(&record).await.is_err() {
            self.keep_for_later(record);
        }
    }

    /// Records a call that did nothing, without making it wait.
    pub fn note(&self, record: AuditRecord) {
        if self.denials.len() > BACKLOG {
            self.denials.retain_recent();
        }
        if self.denials.check_key(&record.caller).is_err() {
            METRICS.audit_records_dropped.inc();
            return;
        }
        log(&record);
        self.keep_for_later(record);
    }

    fn keep_for_later(&self, record: AuditRecord) {
        if self.backlog.try_send(record).is_err() {
            METRICS.audit_records_dropped.inc();
        }
    }

    pub async fn list(
        &self,
        caller: &Caller,
        request: ListAuditRecordsRequest,
    ) -> Result<ListAuditRecordsResponse> {
        let query = ListAuditRecordsRequest {
            page_size: 0,
            page_token: String::new(),
            ..request.clone()
        };
        let page = Page::<(i64, uuid::Uuid)>::new(request.page_size, &request.page_token, &query)?;
        let values = [
            &request.caller,
            &request.operation,
            &request.outcome,
            &request.request_id,
        ];
        let values: Vec<_> = values
            .into_iter()
            .flatten()
            .chain([&request.search])
            .collect();
        if values.len() > MAX_FILTER_VALUES
            || values.iter().any(|text| text.contains(char::is_control))
        {
            return Err(Error::invalid(format!(
                "the filters may have {MAX_FILTER_VALUES} values at most, and no control character"
            )));
        }
        self.fleet
            .control_plane(caller)
            .require(&[Right::new("list", &AUDIT, "")])
            .await?;
        let filter = AuditFilter {
            callers: request.caller,
            operations: request.operation,
            outcomes: request.outcome,
            request_ids: request.request_id,
            search: request.search,
            period: Period {
                since: request.since.map(millis_rounded_up),
                until: request.until.map(millis_rounded_up),
                before: page.after.map(|(time, id)| (time, id.to_string())),
            },
        };
        let mut items = self.store.audit(&filter, page.size + 1).await?;
        let next_page_token = page.cut(&mut items, |record| {
            (
                record.time.map(millis_rounded_up).unwrap_or_default(),
                record.id.parse().unwrap_or_default(),
            )
        })?;
        Ok(ListAuditRecordsResponse {
            items,
            next_page_token,
        })
    }
}

/// So that a log collector has the record too, whatever becomes of the database.
fn log(record: &AuditRecord) {
    let AuditRecord {
        caller,
        source,
        outcome,
        job_id,
        ..
    } = record;
    let about = record.target.as_ref().map(Json::as_str);
    tracing::info!(target: "audit", caller, source, about, outcome, job_id, "recorded");
}

impl Scribe {
    /// Once `stop` is cancelled, it writes what is left and returns.
    pub async fn run(mut self, stop: CancellationToken) {
        loop {
            let next = tokio::select! {
                biased;
                next = self.backlog.recv() => next,
                () = stop.cancelled() => None,
            };
            let Some(record) = next else { return };
            while self.store.put_audit(&record).await.is_err() {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}
