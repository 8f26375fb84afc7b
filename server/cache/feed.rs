//! The task that fills one mirror and keeps it current, for as long as it is used.
//!
//! After any failure the copy is dropped and listed anew. A watch that resumes gives no sign of
//! having caught up, so only a list can show that the copy is current again.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::sleep;

use super::index::Heading;
use super::mirror::{Change, Held, Mirror, Moment};
use super::packing::Packer;
use super::store::Store;
use super::{Address, Entry, Miss, Shared, locked};
use crate::base::error::{Error, Reason};
use crate::fleet::{Api, ApiPath, Backoff, Chunk, Follower, Step};

/// How long the mirror of a cached type outlives its last use.
pub(super) const IDLE_LIFETIME: Duration = Duration::from_secs(15 * 60);

struct Feed<'a> {
    cache: &'a Shared,
    address: &'a Address,
    mirror: &'a Mirror,
    api: Api,
}

pub(super) async fn run(cache: Arc<Shared>, address: Address, mirror: Arc<Mirror>, api: Api) {
    let feed = Feed {
        cache: &cache,
        address: &address,
        mirror: &mirror,
        api,
    };
    tokio::select! {
        () = feed.until_the_cluster_leaves() => {}
        () = feed.until_idle() => {}
        () = mirror.stop.cancelled() => {}
    }
    locked(&cache.mirrors).retain(|_, other| !Arc::ptr_eq(other, &mirror));
    let stopped = Reason::Expired.because("its mirror has been stopped");
    mirror.set(Err(Miss::Failed(stopped))).await;
}

impl From<Error> for Miss {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Feed<'_> {
    async fn until_idle(&self) {
        let staleness = self.cache.options.staleness;
        let lifetime = match self.address.watched_in {
            Some(_) => staleness,
            None => IDLE_LIFETIME,
        };
        while self.mirror.idle_time().await < lifetime {
            sleep(staleness / 2).await;
        }
    }

    async fn until_the_cluster_leaves(&self) {
        let staleness = self.cache.options.staleness;
        let mut backoff = Backoff::up_to(staleness / 3);
        loop {
            let Err(miss) = self.follow().await;
            tracing::debug!(cluster = self.address.cluster, r#type = %self.address.kind.plural, ?miss, "a mirror lost its copy");
            let is_routine =
                matches!(&miss, Miss::Failed(error) if error.reason == Reason::Expired);
            self.mirror
                .set(Err(if is_routine {
                    Miss::Filling
                } else {
                    miss.clone()
                }))
                .await;
            match miss {
                Miss::Failed(error) if error.reason == Reason::ClusterNotFound => return,
                Miss::Failed(error) => backoff.after(&error).await,
                // Each try lists as much as the budget holds.
                _ => sleep(staleness * 10).await,
            }
        }
    }

    async fn follow(&self) -> Result<Infallible, Miss> {
        let kind = &self.address.kind;
        let mut packer = Packer::default();
        let (mut follower, store, listed) = self.fill(&mut packer).await?;
        let heading = store.heading.clone();
        self.mirror
            .set(Ok(Held::new(store, listed, follower.version())))
            .await;
        loop {
            let change = match follower.next_step().await? {
                Step::Add(row) | Step::Put(row) => Change::Put(
                    Entry::new(kind, &heading.columns, &row, &mut packer, Timestamp::now())?.into(),
                ),
                Step::Delete(row) => Change::Delete(row.key()),
                Step::Heard => Change::Nothing,
            };
            self.mirror
                .apply(change, follower.version(), packer.weight())
                .await?;
        }
    }

    async fn begin_list(&self) -> Result<(Moment, Follower, Chunk), Error> {
        let Address {
            kind, watched_in, ..
        } = self.address;
        let path = ApiPath::collection(kind, watched_in.as_deref().unwrap_or_default())?;
        let began = Moment::now();
        let silence = self.cache.options.staleness;
        let mut follower =
            Follower::new(self.api.clone(), kind.clone(), path, Entry::FORM, silence);
        let page = follower.next_page().await?.unwrap_or_default();
        Ok((began, follower, page))
    }

    async fn fill(&self, packer: &mut Packer) -> Result<(Follower, Store, Moment), Miss> {
        // The first page waits for no turn, so that hung members cannot use the turns up.
        let (mut listed, mut follower, mut page) = self.begin_list().await?;
        let mut turn = self.cache.filling.try_acquire().ok();
        if turn.is_none() && !page.continuation.is_empty() {
            turn = self.cache.filling.acquire().await.ok();
            // The rest would show the state from before the wait.
            (listed, follower, page) = self.begin_list().await?;
        }
        let heading = Heading {
            cluster: self.address.cluster.clone(),
            columns: std::mem::take(&mut page.columns),
            warnings: std::mem::take(&mut page.warnings),
        };
        let mut store = Store::new(heading, &self.cache.budgets);
        // The first page alone is too small to show what the objects have in common.
        if !page.continuation.is_empty() {
            let first = std::mem::take(&mut page.rows);
            page = follower.next_page().await?.unwrap_or_default();
            page.rows.splice(..0, first);
        }
        packer.preview(
            &page
                .rows
                .iter()
                .filter_map(|row| Some(row.item.object.as_ref()?.as_str()))
                .collect::<Vec<_>>(),
        );
        loop {
            let now = Timestamp::now();
            for row in std::mem::take(&mut page.rows) {
                store.put(
                    Entry::new(
                        &self.address.kind,
                        &store.heading.columns,
                        &row,
                        packer,
                        now,
                    )?
                    .into(),
                );
                tokio::task::coop::consume_budget().await;
            }
            if !store.settle_up(packer.weight()) {
                return Err(Miss::OverBudget);
            }
            drop(turn.take_if(|_| page.continuation.is_empty()));
            match follower.next_page().await? {
                Some(next) => page = next,
                None => return Ok((follower, store, listed)),
            }
        }
    }
}
