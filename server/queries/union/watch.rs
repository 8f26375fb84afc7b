//! One Kubernetes watch of the members. It outlasts any member's failure, and goes on there where it left off.
//!
//! A client answers `EXPIRED` with a new list, and takes whatever that lacks for deleted. So an expiry is
//! held back while another member is down.

use std::collections::BTreeMap;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use karmada_gateway_proto::v1::{Column, OperationScope, ResourceItem};
use model::labels::check_namespace;
use model::resource_type::ResourceType;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::relay::{Relay, Report, State};
use super::version::{PARTIAL, Versions, expired, mark};
use super::{Address, hidden, hides_objects, named, warnings_of};
use crate::auth::watchdog::{self, Feed};
use crate::auth::{Caller, OnDenial, Session};
use crate::base::error::{Error, Reason, Result};
use crate::fleet::{self, Form, Outcomes, Target};
use crate::queries::Resources;
use crate::queries::watch::{REPORTS, Subject};

/// How often the members' states are looked at, and a bookmark is sent if there is a new one.
const TICK: Duration = Duration::from_secs(1);

pub struct Resumption {
    /// Empty or `0` to begin with every object.
    pub version: String,
    pub seconds: Option<u32>,
    pub has_bookmarks: bool,
}

pub enum Event {
    Change {
        verb: &'static str,
        item: ResourceItem,
        columns: Arc<[Column]>,
        /// A client goes on from its last object's version, so this takes that one's place.
        version: Option<String>,
    },
    Bookmark(ResourceType, String),
}

struct Watch {
    resources: Resources,
    caller: Caller,
    on_denial: Option<OnDenial>,
    address: Address,
    subject: Arc<Subject>,
    resumption: Resumption,
    /// By their marks.
    members: BTreeMap<String, Followed>,
    versions: Versions,
    /// Whether the client has been told `versions`.
    is_told: bool,
    reports: mpsc::Sender<Report>,
}

struct Followed {
    name: String,
    /// Why a list would not ask it.
    ruled_out: Option<Error>,
    state: watch::Receiver<State>,
    /// Since when it has refused the caller, or has lacked the type.
    closed_since: Option<Instant>,
    _task: AbortOnDropHandle<()>,
}

impl Followed {
    fn failure(&self) -> Option<Error> {
        let own = || self.state.borrow().clone()?.err();
        self.ruled_out
            .clone()
            .or_else(own)
            .map(|failure| failure.in_cluster(&self.name))
    }
}

impl Resources {
    /// Also returns warnings, once each member has answered or failed.
    pub async fn watch_union(
        &self,
        session: &Session,
        address: Address,
        form: Form,
        resumption: Resumption,
    ) -> Result<(Feed<Event>, Vec<String>)> {
        check_namespace(&address.selectors.namespace)?;
        let mut scope = self.members_in(&session.caller, &address.clusters).await?;
        let versions = match Versions::parse(&resumption.version, &scope.targets) {
            Ok(versions) => versions,
            // Not every client takes this for an expiry unless it comes as an event.
            Err(error) => return Ok((futures::stream::iter([Err(error)]).boxed(), Vec::new())),
        };
        let (reports, incoming) = mpsc::channel(REPORTS);
        let mut watch = Watch {
            resources: self.clone(),
            caller: session.caller.clone(),
            on_denial: session.on_denial.clone(),
            subject: Arc::new(Subject {
                type_name: address.type_name.clone(),
                selectors: address.selectors.clone(),
                form,
                deadline: fleet::deadline(None)?,
            }),
            address,
            resumption,
            members: BTreeMap::new(),
            versions,
            is_told: true,
            reports,
        };
        watch.follow(scope.targets)?;
        // A refusal is recorded as the watch takes stock.
        let mut outcomes = Outcomes::unaudited();
        for member in watch.members.values_mut() {
            if member.ruled_out.is_none() {
                _ = member.state.wait_for(Option::is_some).await;
            }
            member
                .failure()
                .filter(|error| error.reason != Reason::Expired)
                .into_iter()
                .for_each(|error| outcomes.fail(&member.name, error));
        }
        if outcomes.failures().len() == watch.members.len() {
            outcomes.require_an_answer()?;
        }
        scope.warnings.extend(warnings_of(outcomes.failures()));
        // Each relay checks the caller's rights in its own cluster.
        let events = watchdog::watch(
            session,
            &self.shutdown,
            || ready(Ok(())),
            |client| watch.run(incoming, client),
        );
        Ok((events, scope.warnings))
    }
}

impl Watch {
    async fn run(
        mut self,
        mut reports: mpsc::Receiver<Report>,
        client: mpsc::Sender<Event>,
    ) -> Result<()> {
        let (mut rosters, _polling) = self.resources.poll_members(
            &self.caller,
            OperationScope::Members,
            &named(&self.address.clusters),
        );
        let seconds = self.resumption.seconds.unwrap_or(u32::MAX);
        let mut end = std::pin::pin!(sleep(Duration::from_secs(seconds.into())));
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let event = tokio::select! {
                Some(report) = reports.recv() => self.event(report),
                Some(targets) = rosters.recv() => self.follow(targets).map(|()| None)?,
                _ = ticks.tick() => self.take_stock().map(|()| self.bookmark())?,
                () = &mut end => return Ok(()),
            };
            if let Some(event) = event {
                _ = client.send(event).await;
            }
        }
    }

    fn follow(&mut self, targets: Vec<Target>) -> Result<()> {
        let mut former = std::mem::take(&mut self.members);
        let is_wanted = |target: &Target| {
            self.address.clusters.contains(target.api.cluster()) && hidden(target).is_none()
        };
        for Target { api, ruled_out } in targets.into_iter().filter(is_wanted) {
            let mark = mark(&api)?;
            let followed = former.remove(&mark).unwrap_or_else(|| {
                let (state, seen) = watch::channel(None);
                let name = api.cluster().to_owned();
                let relay = Relay {
                    cache: self.resources.cache.clone(),
                    subject: self.subject.clone(),
                    api: api.with_timeout(self.subject.deadline),
                    mark: mark.as_str().into(),
                    version: self.versions.0.get(&mark).copied(),
                    state,
                    reports: self.reports.clone(),
                };
                Followed {
                    name,
                    ruled_out: None,
                    closed_since: None,
                    state: seen,
                    _task: AbortOnDropHandle::new(tokio::spawn(relay.run())),
                }
            });
            self.members.insert(
                mark,
                Followed {
                    ruled_out,
                    ..followed
                },
            );
        }
        Ok(())
    }

    fn event(
        &mut self,
        Report {
            mark,
            version,
            change,
        }: Report,
    ) -> Option<Event> {
        self.members.get(&*mark)?;
        self.versions.0.insert(mark.to_string(), version);
        self.is_told = change.is_some();
        let (verb, item, columns) = change?;
        let is_shown = self.address.is_qualified || version != PARTIAL;
        Some(Event::Change {
            verb,
            item,
            columns,
            version: is_shown.then(|| self.versions.text(&self.address)),
        })
    }

    fn bookmark(&mut self) -> Option<Event> {
        if self.is_told || !self.resumption.has_bookmarks {
            return None;
        }
        let kind = self
            .members
            .values()
            .find_map(|member| member.state.borrow().clone()?.ok())?;
        self.is_told = true;
        Some(Event::Bookmark(kind, self.versions.text(&self.address)))
    }

    /// Ends a watch that every member refuses, or that cannot go on without a gap.
    fn take_stock(&mut self) -> Result<()> {
        // An API server that has just started refuses callers, and lacks custom types, for a moment.
        let patience = self.resources.cache.options().staleness;
        let mut refusals = Vec::new();
        for member in self.members.values_mut() {
            let closure = member
                .failure()
                .filter(|it| matches!(it.reason, Reason::Forbidden | Reason::TypeNotServed));
            let is_new = member.closed_since.is_none();
            member.closed_since = closure
                .as_ref()
                .map(|_| member.closed_since.unwrap_or_else(Instant::now));
            if let Some(refusal) = closure.filter(|it| it.reason == Reason::Forbidden) {
                self.on_denial
                    .iter()
                    .filter(|_| is_new)
                    .for_each(|record| record(&refusal.to_string(), true));
                refusals.extend(
                    member
                        .closed_since
                        .filter(|since| since.elapsed() >= patience)
                        .map(|_| refusal),
                );
            }
        }
        if let Some(refusal) = refusals
            .first()
            .filter(|_| refusals.len() == self.members.len())
        {
            return Err(refusal.clone());
        }
        let mut gap = None;
        for member in self.versions.0.keys().map(|mark| self.members.get(mark)) {
            match member.map(|member| (member.failure(), member.closed_since)) {
                None => gap = Some("a member has left".to_owned()),
                Some((None, _)) => {}
                Some((Some(failure), since))
                    if hides_objects(&failure)
                        || since.is_some_and(|since| since.elapsed() < patience) =>
                {
                    return Ok(());
                }
                Some((Some(failure), _)) => gap = Some(failure.to_string()),
            }
        }
        gap.map_or(Ok(()), |why| Err(expired(&why)))
    }
}
