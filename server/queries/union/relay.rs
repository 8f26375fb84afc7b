//! Follows one member from a resource version, through every failure.
//!
//! A mirror keeps no history, so it serves only if it has had no change since that version. Otherwise the changes come
//! from a watch of the relay's own, as the caller, until the mirror can take over.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use karmada_gateway_proto::v1::{Column, ResourceItem};
use model::resource_type::ResourceType;
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

use super::version::PARTIAL;
use crate::base::error::{Reason, Result};
use crate::cache::{Cache, Entry, News, Subscription};
use crate::fleet::{Api, Backoff, Step};
use crate::queries::watch::Subject;

/// How often a quiet relay tells how far it has come.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

pub struct Report {
    pub mark: Arc<str>,
    /// Once the client has this report, it has every change up to this version.
    pub version: u64,
    pub change: Option<(&'static str, ResourceItem, Arc<[Column]>)>,
}

/// `None` until the member first answers or fails. `EXPIRED` says that it answers, but that there would be a gap.
pub type State = Option<Result<ResourceType>>;

pub struct Relay {
    pub cache: Cache,
    pub subject: Arc<Subject>,
    pub api: Api,
    pub mark: Arc<str>,
    /// `None` if the client has nothing of this member.
    pub version: Option<u64>,
    pub state: watch::Sender<State>,
    pub reports: mpsc::Sender<Report>,
}

impl Relay {
    pub async fn run(mut self) {
        let mut backoff = Backoff::up_to(self.cache.options().staleness / 3);
        loop {
            let Err(error) = self.follow().await else {
                continue;
            };
            self.state.send_replace(Some(Err(error.clone())));
            match error.reason {
                Reason::Expired => self.version = self.version.map(|_| PARTIAL),
                Reason::TypeNotServed => drop(self.api.catalog().await),
                _ => {}
            }
            backoff.after(&error).await;
        }
    }

    /// Returns without an error to change its source.
    async fn follow(&mut self) -> Result<()> {
        let (cache, api, subject) = (self.cache.clone(), self.api.clone(), self.subject.clone());
        let kind = api.resolve(&subject.type_name).await?;
        if self.version == Some(PARTIAL) {
            api.try_reading(&kind, subject.selectors.path(&kind)?, false)
                .await?;
            return Err(
                Reason::Expired.because("its changes since the client's version are not known")
            );
        }
        if let Ok((subscription, lapse)) = subject.subscribe(&cache, &api, &kind).await?
            && self.can_go_on_with(&subscription)
        {
            self.state.send_replace(Some(Ok(kind.clone())));
            return tokio::select! {
                biased;
                error = lapse => Err(error),
                ended = self.relay_shared(subscription) => ended,
            };
        }
        self.relay_own(kind).await
    }

    fn can_go_on_with(&self, subscription: &Subscription) -> bool {
        self.version
            .is_none_or(|version| subscription.changed_at <= version)
    }

    async fn relay_shared(&mut self, mut subscription: Subscription) -> Result<()> {
        let columns: Arc<[Column]> = subscription.snapshot.heading.columns.as_slice().into();
        let entries = std::mem::take(&mut subscription.snapshot.picked.entries);
        let mut selected: HashSet<_> = entries.iter().map(|entry| entry.key.clone()).collect();
        let is_new = self.version.is_none();
        for entry in entries.into_iter().filter(|_| is_new) {
            self.report(
                PARTIAL,
                Some(("ADDED", self.item(&entry)?, columns.clone())),
            )
            .await;
        }
        self.reach(subscription.version).await;
        loop {
            let (verb, entry) = match timeout(PROGRESS_INTERVAL, subscription.next()).await {
                Ok(News::Selected(entry)) if selected.insert(entry.key.clone()) => ("ADDED", entry),
                Ok(News::Selected(entry)) => ("MODIFIED", entry),
                Ok(News::Unselected(entry)) if selected.remove(&entry.key) => ("DELETED", entry),
                Ok(News::Unselected(_)) => {
                    self.reach(subscription.version).await;
                    continue;
                }
                Ok(News::TooSlow | News::Ended(_)) => return Ok(()),
                Err(_) => {
                    self.reach(subscription.reached()).await;
                    continue;
                }
            };
            // The mirror may be behind the one that the client's list came from.
            if Some(subscription.version) > self.version {
                self.report(
                    subscription.version,
                    Some((verb, self.item(&entry)?, columns.clone())),
                )
                .await;
            }
        }
    }

    fn item(&self, entry: &Entry) -> Result<ResourceItem> {
        Ok(entry
            .row(self.api.cluster(), self.subject.form, Timestamp::now())?
            .item)
    }

    /// The member checks the caller's rights, each time that the watch is opened again.
    async fn relay_own(&mut self, kind: ResourceType) -> Result<()> {
        let mut follower = self.subject.follower(&self.cache, &self.api, &kind)?;
        if let Some(version) = self.version {
            follower.resume_at(version);
        }
        loop {
            let page = follower.next_page().await?;
            self.state.send_replace(Some(Ok(kind.clone())));
            let Some(page) = page else { break };
            let columns: Arc<[Column]> = page.columns.into();
            for row in page.rows {
                self.report(PARTIAL, Some(("ADDED", row.item, columns.clone())))
                    .await;
            }
        }
        loop {
            self.reach(follower.version()).await;
            let (verb, row) = match follower.next_step().await? {
                Step::Add(row) => ("ADDED", row),
                Step::Put(row) => ("MODIFIED", row),
                Step::Delete(row) => ("DELETED", row),
                Step::Heard => {
                    self.reach(follower.version()).await;
                    match self.subject.shared(&self.cache, &self.api, &kind).await {
                        Some(subscription) if self.can_go_on_with(&subscription) => return Ok(()),
                        _ => continue,
                    }
                }
            };
            self.report(
                follower.version(),
                Some((verb, row.item, follower.columns().into())),
            )
            .await;
        }
    }

    async fn reach(&mut self, version: u64) {
        if Some(version) > self.version {
            self.report(version, None).await;
        }
    }

    /// The version moves only once the report is sent, so a relay may be interrupted at any point.
    async fn report(
        &mut self,
        version: u64,
        change: Option<(&'static str, ResourceItem, Arc<[Column]>)>,
    ) {
        _ = self
            .reports
            .send(Report {
                mark: self.mark.clone(),
                version,
                change,
            })
            .await;
        self.version = Some(version);
    }
}
