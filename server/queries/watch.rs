//! One stream of changes for the whole fleet.
//!
//! Each cluster has a relay of its own. This merges their reports, and starts and stops them as
//! members come and go.

mod relay;
mod subject;

use std::collections::BTreeMap;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::{
    ClusterStatus, Column, OperationScope, ResourceItem, View, WatchEvent, WatchEventType,
    WatchResourcesRequest,
};
use model::labels::check_namespace;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use self::relay::{Relay, Report, Sender};
pub use self::subject::Subject;
use super::table::{Columns, Layout};
use super::{Resources, view_or};
use crate::auth::watchdog::{self, Feed};
use crate::auth::{Caller, OnDenial, Session};
use crate::base::error::{Error, Reason, Result};
use crate::cache::Selectors;
use crate::fleet::{self, Form, Outcomes, Row, Target, failed_status};

/// How often to look for members that have joined, left or changed their readiness.
const ROSTER_INTERVAL: Duration = Duration::from_secs(2);
/// How many reports the relays may be ahead of the client.
pub const REPORTS: usize = 16;

struct Watch {
    resources: Resources,
    caller: Caller,
    on_denial: Option<OnDenial>,
    request: WatchResourcesRequest,
    subject: Arc<Subject>,
    clusters: BTreeMap<String, Followed>,
    columns: Columns,
    /// `None` once `ready` has been sent with them.
    warnings: Option<Vec<String>>,
    /// Events wait here until some cluster answers, so that a watch which fails everywhere fails to start.
    held_back: Option<Vec<WatchEvent>>,
    reports: mpsc::Sender<(Sender, Report)>,
    relays_started: u64,
    client: mpsc::Sender<WatchEvent>,
}

struct Followed {
    /// Tells its reports from those of an earlier relay for the same name.
    relay: u64,
    origin: Arc<str>,
    /// Why the cluster is not worth asking.
    ruled_out: tokio::sync::watch::Sender<Option<Error>>,
    /// `None` until it is first synced or lost.
    state: Option<Result<()>>,
    columns: Vec<Column>,
    layout: Layout,
    _task: AbortOnDropHandle<()>,
}

impl Resources {
    pub async fn watch(
        &self,
        session: &Session,
        request: WatchResourcesRequest,
    ) -> Result<Feed<WatchEvent>> {
        check_namespace(&request.namespace)?;
        let subject = Arc::new(Subject {
            type_name: request.r#type.clone(),
            selectors: Selectors {
                namespace: request.namespace.clone(),
                labels: request.label_selector.clone(),
                fields: request.field_selector.clone(),
                search: request.search.to_lowercase(),
            },
            form: Form::of(view_or(request.view(), View::Table)),
            deadline: fleet::deadline(request.timeout)?,
        });
        let caller = &session.caller;
        let named = &request.clusters;
        let scope = self
            .fleet
            .scope(caller, request.operation_scope(), named, subject.deadline)
            .await?;
        let (reports, incoming) = mpsc::channel(REPORTS);
        let work = |client| {
            let watch = Watch {
                resources: self.clone(),
                caller: caller.clone(),
                on_denial: session.on_denial.clone(),
                request,
                subject,
                clusters: BTreeMap::new(),
                columns: Columns::default(),
                warnings: Some(scope.warnings),
                held_back: Some(Vec::new()),
                reports,
                relays_started: 0,
                client,
            };
            watch.run(scope.targets, incoming)
        };
        // Each relay checks the caller's rights in its own cluster.
        let mut events = watchdog::watch(session, &self.shutdown, || ready(Ok(())), work);
        let first = events.next().await.transpose()?;
        Ok(stream::iter(first.map(Ok)).chain(events).boxed())
    }

    /// A task of its own, because others wait for its request and a slow client stops this one.
    pub(super) fn poll_members(
        &self,
        caller: &Caller,
        scope: OperationScope,
        named: &[String],
    ) -> (mpsc::Receiver<Vec<Target>>, AbortOnDropHandle<()>) {
        let (fleet, caller, named) = (self.fleet.clone(), caller.clone(), named.to_vec());
        let (sender, rosters) = mpsc::channel(1);
        let polling = tokio::spawn(async move {
            loop {
                sleep(ROSTER_INTERVAL).await;
                // While Karmada cannot list them, the members stay as they were.
                if let Ok(targets) = fleet.still_in_scope(&caller, scope, &named).await {
                    _ = sender.send(targets).await;
                }
            }
        });
        (rosters, AbortOnDropHandle::new(polling))
    }
}

fn event(r#type: WatchEventType) -> WatchEvent {
    WatchEvent {
        r#type: r#type.into(),
        ..Default::default()
    }
}

fn of_cluster(r#type: WatchEventType, status: ClusterStatus) -> WatchEvent {
    WatchEvent {
        cluster: Some(status),
        ..event(r#type)
    }
}

fn named(name: &str) -> ClusterStatus {
    ClusterStatus {
        name: name.to_owned(),
        ..Default::default()
    }
}

impl Watch {
    async fn run(
        mut self,
        targets: Vec<Target>,
        mut reports: mpsc::Receiver<(Sender, Report)>,
    ) -> Result<()> {
        self.follow(targets).await?;
        let (mut rosters, _polling) = self.resources.poll_members(
            &self.caller,
            self.request.operation_scope(),
            &self.request.clusters,
        );
        loop {
            tokio::select! {
                Some((sender, report)) = reports.recv() => self.pass_on(sender, report).await?,
                Some(targets) = rosters.recv() => self.follow(targets).await?,
                else => return Ok(()),
            }
        }
    }

    async fn follow(&mut self, targets: Vec<Target>) -> Result<()> {
        let is_gone = |name: &String, followed: &mut Followed| {
            let is_it = |target: &Target| {
                target.api.cluster() == name && *target.api.origin() == followed.origin
            };
            !targets.iter().any(is_it)
        };
        for (name, _) in self.clusters.extract_if(.., is_gone).collect::<Vec<_>>() {
            self.send(of_cluster(WatchEventType::Left, named(&name)))
                .await?;
        }
        for Target { api, ruled_out } in targets {
            if let Some(followed) = self.clusters.get(api.cluster()) {
                followed.ruled_out.send_if_modified(|known| {
                    std::mem::replace(known, ruled_out).is_some() != known.is_some()
                });
                continue;
            }
            self.send(of_cluster(WatchEventType::Joined, named(api.cluster())))
                .await?;
            self.relays_started += 1;
            let name = api.cluster().to_owned();
            let origin = api.origin().clone();
            let sender = Sender {
                cluster: name.as_str().into(),
                relay: self.relays_started,
            };
            let relay = Relay::new(
                self.resources.cache.clone(),
                self.subject.clone(),
                api,
                sender,
                self.reports.clone(),
            );
            let (ruled_out, verdict) = tokio::sync::watch::channel(ruled_out);
            let followed = Followed {
                relay: self.relays_started,
                origin,
                ruled_out,
                state: None,
                columns: Vec::new(),
                layout: self.columns.layout(&[]),
                _task: AbortOnDropHandle::new(tokio::spawn(relay.run(verdict))),
            };
            self.clusters.insert(name, followed);
        }
        self.take_stock().await
    }

    async fn pass_on(&mut self, Sender { cluster, relay }: Sender, report: Report) -> Result<()> {
        let Some(followed) = self
            .clusters
            .get_mut(&*cluster)
            .filter(|followed| followed.relay == relay)
        else {
            return Ok(());
        };
        let about = |r#type, row: Row| WatchEvent {
            created_at: row
                .created
                .map(|time| Timestamp::from_unix_millis(time.as_millisecond())),
            item: Some(followed.layout.arrange(row.item)),
            ..event(r#type)
        };
        let event = match report {
            Report::Columns(columns) => {
                followed.columns = columns;
                return self.lay_out().await;
            }
            Report::Added(row) => about(WatchEventType::Added, row),
            Report::Modified(row) => about(WatchEventType::Modified, row),
            Report::Deleted(key) => {
                let (namespace, name) = key.split_once('/').unwrap_or_default();
                let item = ResourceItem {
                    cluster: cluster.to_string(),
                    namespace: namespace.to_owned(),
                    name: name.to_owned(),
                    ..Default::default()
                };
                WatchEvent {
                    item: Some(item),
                    ..event(WatchEventType::Deleted)
                }
            }
            Report::Resync => of_cluster(WatchEventType::Resync, named(&cluster)),
            Report::Synced(provenance) => {
                followed.state = Some(Ok(()));
                of_cluster(WatchEventType::Synced, provenance.status(&cluster))
            }
            Report::Lost(error) => {
                let status = failed_status(&cluster, &error);
                followed.state = Some(Err(error));
                of_cluster(WatchEventType::Lost, status)
            }
        };
        let is_of_a_cluster = event.cluster.is_some();
        self.send(event).await?;
        if is_of_a_cluster {
            self.take_stock().await
        } else {
            Ok(())
        }
    }

    /// Follows a cluster's report of its columns, which is the first sign that it answers.
    async fn lay_out(&mut self) -> Result<()> {
        self.release().await?;
        let width = self.columns.as_slice().len();
        // Twice, so that every layout has the final width.
        for _ in 0..2 {
            for followed in self.clusters.values_mut() {
                followed.layout = self.columns.layout(&followed.columns);
            }
        }
        if self.columns.as_slice().len() == width {
            return Ok(());
        }
        let columns = self.columns.clone().into();
        self.send(WatchEvent {
            columns,
            ..event(WatchEventType::Columns)
        })
        .await
    }

    /// Ends a watch that no cluster will serve, and announces the end of the first snapshot.
    async fn take_stock(&mut self) -> Result<()> {
        let states = self
            .clusters
            .iter()
            .map(|(name, followed)| Some((name, followed.state.as_ref()?)));
        let Some(states) = states.collect::<Option<Vec<_>>>() else {
            return Ok(());
        };
        let is_hopeless =
            |error: &Error| self.held_back.is_some() || error.reason == Reason::Forbidden;
        if states
            .iter()
            .all(|(_, state)| state.as_ref().is_err_and(is_hopeless))
        {
            let mut outcomes = Outcomes::default();
            for (name, state) in states {
                state
                    .clone()
                    .unwrap_or_else(|error| outcomes.fail(name, error));
            }
            outcomes.require_an_answer()?;
        }
        self.release().await?;
        match self.warnings.take() {
            Some(warnings) => {
                self.send(WatchEvent {
                    warnings,
                    ..event(WatchEventType::Ready)
                })
                .await
            }
            None => Ok(()),
        }
    }

    async fn release(&mut self) -> Result<()> {
        for event in self.held_back.take().unwrap_or_default() {
            self.send(event).await?;
        }
        Ok(())
    }

    async fn send(&mut self, event: WatchEvent) -> Result<()> {
        if let Some(held_back) = &mut self.held_back {
            held_back.push(event);
            return Ok(());
        }
        let refusal = event
            .cluster
            .as_ref()
            .filter(|status| status.reason() == Reason::Forbidden.name());
        if let Some((record, refusal)) = self.on_denial.as_ref().zip(refusal) {
            record(&format!("{}: {}", refusal.name, refusal.message()), true);
        }
        self.client
            .send(event)
            .await
            .map_err(|_| Reason::Cancelled.because("the client has gone"))
    }
}
