//! Follows one cluster for one client, through every failure.
//!
//! It takes its changes from a mirror where it can, and else from a watch of its own, as the caller.
//! It remembers what the client has, so after any gap a new snapshot is sent as the difference.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;

use jiff::Timestamp;
use karmada_gateway_proto::v1::{Column, View};
use model::resource_type::ResourceType;
use tokio::sync::{mpsc, watch};

use super::subject::{Subject, is_outage};
use crate::base::error::{Error, Reason, Result};
use crate::cache::{Cache, Entry, Miss, News, Subscription, name_contains};
use crate::fleet::{Api, Backoff, Provenance, Row, Step};

#[derive(Clone)]
pub struct Sender {
    pub cluster: Arc<str>,
    pub relay: u64,
}

pub enum Report {
    /// It comes before each snapshot.
    Columns(Vec<Column>),
    Added(Row),
    Modified(Row),
    Deleted(Arc<str>),
    Resync,
    Synced(Provenance),
    Lost(Error),
}

pub struct Relay {
    cache: Cache,
    subject: Arc<Subject>,
    api: Api,
    client: Client,
}

/// What the client knows of the cluster. It changes only as a report is sent, so a relay may be
/// interrupted at any point.
struct Client {
    sender: Sender,
    reports: mpsc::Sender<(Sender, Report)>,
    revisions: HashMap<Arc<str>, u64>,
    columns: Vec<Column>,
    /// While a snapshot is being sent: the objects that it has not had so far.
    unseen: HashSet<Arc<str>>,
    lost_by: Option<Reason>,
}

impl Client {
    async fn send(&self, report: Report) {
        _ = self.reports.send((self.sender.clone(), report)).await;
    }

    async fn begin_snapshot(&mut self, columns: &[Column]) {
        // An unchanged object has other cells under other columns.
        if self.columns != columns && !self.revisions.is_empty() {
            self.resync().await;
        }
        self.send(Report::Columns(columns.to_vec())).await;
        self.columns = columns.to_vec();
        self.unseen = self.revisions.keys().cloned().collect();
    }

    async fn end_snapshot(&mut self, provenance: Provenance) {
        for key in std::mem::take(&mut self.unseen) {
            self.delete(&key).await;
        }
        self.send(Report::Synced(provenance)).await;
        self.lost_by = None;
    }

    async fn put(
        &mut self,
        key: Arc<str>,
        revision: u64,
        row: impl FnOnce() -> Result<Row>,
    ) -> Result<()> {
        self.unseen.remove(&key);
        match self.revisions.get(&key) {
            Some(known) if *known == revision => return Ok(()),
            Some(_) => self.send(Report::Modified(row()?)).await,
            None => self.send(Report::Added(row()?)).await,
        }
        self.revisions.insert(key, revision);
        Ok(())
    }

    async fn delete(&mut self, key: &str) {
        if let Some((key, _)) = self.revisions.get_key_value(key) {
            self.send(Report::Deleted(key.clone())).await;
        }
        self.revisions.remove(key);
    }

    async fn resync(&mut self) {
        self.send(Report::Resync).await;
        self.revisions.clear();
    }

    async fn lose(&mut self, error: &Error) {
        if self.lost_by != Some(error.reason) {
            self.send(Report::Lost(error.clone())).await;
            self.lost_by = Some(error.reason);
        }
    }
}

/// Ends an attempt that the next can go on from, with no word to the client.
fn start_over() -> Error {
    Reason::Expired.because("the snapshot must be read again")
}

impl Relay {
    pub fn new(
        cache: Cache,
        subject: Arc<Subject>,
        api: Api,
        sender: Sender,
        reports: mpsc::Sender<(Sender, Report)>,
    ) -> Self {
        Self {
            api: api.with_timeout(subject.deadline),
            cache,
            subject,
            client: Client {
                sender,
                reports,
                revisions: HashMap::new(),
                columns: Vec::new(),
                unseen: HashSet::new(),
                lost_by: None,
            },
        }
    }

    pub async fn run(mut self, mut ruled_out: watch::Receiver<Option<Error>>) {
        loop {
            let verdict = ruled_out.borrow_and_update().clone();
            let work = async {
                let Some(why) = verdict else {
                    return self.keep_following().await;
                };
                self.client.lose(&why).await;
                std::future::pending().await
            };
            tokio::select! {
                never = work => match never {},
                changed = ruled_out.changed() => if changed.is_err() { return },
            }
        }
    }

    async fn keep_following(&mut self) -> Infallible {
        let mut backoff = Backoff::up_to(self.cache.options().staleness / 3);
        loop {
            let Err(error) = self.follow().await;
            match error.reason {
                Reason::Expired => {}
                // The type may have moved to another version.
                Reason::TypeNotServed => {
                    self.client.lose(&error).await;
                    _ = self.api.catalog().await;
                }
                _ => self.client.lose(&error).await,
            }
            backoff.after(&error).await;
        }
    }

    async fn follow(&mut self) -> Result<Infallible> {
        let cache = self.cache.clone();
        let api = self.api.clone();
        let subject = self.subject.clone();
        let kind = api.resolve(&subject.type_name).await?;
        match subject.subscribe(&cache, &api, &kind).await? {
            Ok((subscription, lapse)) => tokio::select! {
                biased;
                error = lapse => Err(error),
                ended = self.relay_shared(subscription) => ended,
            },

            Err(miss) => self.relay_own(kind.clone(), miss.into()).await,
        }
    }

    async fn relay_shared(&mut self, mut subscription: Subscription) -> Result<Infallible> {
        let snapshot = &mut subscription.snapshot;
        let is_table = self.subject.form.view == View::Table;
        self.client
            .begin_snapshot(if is_table {
                &snapshot.heading.columns
            } else {
                &[]
            })
            .await;
        for entry in std::mem::take(&mut snapshot.picked.entries) {
            self.put_cached(&entry).await?;
        }
        self.client
            .end_snapshot(Provenance::Cache(snapshot.observed_at))
            .await;
        loop {
            match subscription.next().await {
                News::Selected(entry) => self.put_cached(&entry).await?,
                News::Unselected(entry) => self.client.delete(&entry.key).await,
                News::TooSlow => {
                    drop(subscription);
                    self.client.resync().await;
                    return Err(start_over());
                }
                News::Ended(Miss::Failed(error)) if is_outage(&error) => return Err(error),
                News::Ended(_) => return Err(start_over()),
            }
        }
    }

    async fn put_cached(&mut self, entry: &Entry) -> Result<()> {
        let row = || entry.row(self.api.cluster(), self.subject.form, Timestamp::now());
        self.client
            .put(entry.key.clone(), entry.revision, row)
            .await
    }

    /// The cluster itself checks the caller's rights, each time that the watch is opened again.
    async fn relay_own(
        &mut self,
        kind: ResourceType,
        provenance: Provenance,
    ) -> Result<Infallible> {
        let path = self.subject.selectors.path(&kind)?;
        self.api.try_reading(&kind, path, true).await?;
        let mut follower = self.subject.follower(&self.cache, &self.api, &kind)?;
        let mut is_first = true;
        while let Some(page) = follower.next_page().await? {
            if std::mem::take(&mut is_first) {
                self.client.begin_snapshot(&page.columns).await;
            }
            for row in page.rows {
                self.put_live(row).await?;
            }
        }
        self.client.end_snapshot(provenance).await;
        loop {
            match follower.next_step().await? {
                Step::Add(row) | Step::Put(row) => self.put_live(row).await?,
                Step::Delete(row) => self.client.delete(&row.key()).await,
                Step::Heard
                    if self
                        .subject
                        .shared(&self.cache, &self.api, &kind)
                        .await
                        .is_some() =>
                {
                    return Err(start_over());
                }
                Step::Heard => {}
            }
        }
    }

    async fn put_live(&mut self, row: Row) -> Result<()> {
        if !name_contains(&row.item.name, &self.subject.selectors.search) {
            return Ok(());
        }
        self.client
            .put(row.key().into(), row.revision, || Ok(row))
            .await
    }
}
