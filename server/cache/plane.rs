//! The index of the control plane: one watch for each of its types, shared by all queries.
//!
//! It is filled as the gateway, so whoever shows what it holds must first check what the caller may see.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::try_join_all;
use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{Consistency, View};
use model::binding::Binding;
use model::cluster::Cluster;
use model::index::{BINDINGS, Index, Mark, TEMPLATES, Table};
use model::kinds::{CLUSTERS, WORKS};
use model::resource_type::ResourceType;
use tokio::sync::{OwnedRwLockReadGuard, RwLock, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::feed::IDLE_LIFETIME;
use super::{Cache, Miss, Shared, locked};
use crate::base::error::{Error, Reason, Result};
use crate::fleet::{Api, ApiPath, Backoff, Follower, Form, Right, Row, Step, own_fault};

/// How long a query waits for the watch to deliver what this replica has already seen.
const CATCH_UP_TIME: Duration = Duration::from_secs(5);
const FILL_TIME: Duration = Duration::from_secs(30);

pub(super) struct TableFeed {
    table: Arc<RwLock<Option<Table>>>,
    position: watch::Sender<Position>,
    last_used: Mutex<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
enum Position {
    Filling,
    /// The table has every change up to this resource version.
    At(u64),
    Down,
}

impl Cache {
    /// Starts the index if need be. With no namespace, it waits until the index is filled or has failed.
    ///
    /// A fill costs what one caller's own lists of the whole fleet would, so they all share it. One namespace is sooner listed.
    pub async fn await_index(
        &self,
        namespace: &str,
        plane: &Api,
        kinds: &[&ResourceType],
        consistency: Consistency,
    ) -> Result<()> {
        let feeds = self
            .table_feeds(plane, kinds, consistency)
            .unwrap_or_default();
        let filled = async {
            for feed in feeds.iter().filter(|_| namespace.is_empty()) {
                _ = feed
                    .position
                    .subscribe()
                    .wait_for(|now| *now != Position::Filling)
                    .await;
            }
        };
        timeout(FILL_TIME, filled).await.map_err(|_| {
            Reason::TimedOut.because(
                "the gateway is still reading the control plane's bindings and Works; ask again",
            )
        })
    }

    /// Answers from the index. `None` if that is not current, and the control plane must be asked.
    pub async fn ask_index<T>(
        &self,
        plane: &Api,
        kinds: &[&ResourceType],
        consistency: Consistency,
        question: impl FnOnce(&Index) -> T,
    ) -> Option<T> {
        let feeds = self.table_feeds(plane, kinds, consistency)?;
        let deadline = Instant::now() + CATCH_UP_TIME;
        for (kind, feed) in kinds.iter().zip(&feeds) {
            feed.catch_up(plane.newest_version(kind), deadline).await?;
        }
        let mut tables = Vec::new();
        for feed in feeds {
            let guard = feed.table.clone().read_owned().await;
            tables.push(OwnedRwLockReadGuard::try_map(guard, Option::as_ref).ok()?);
        }
        Some(question(&Index(
            tables.iter().map(|table| &**table).collect(),
        )))
    }

    /// Whether the index has been started for all these types.
    pub fn is_indexing(&self, kinds: &[&ResourceType]) -> bool {
        let feeds = locked(&self.0.table_feeds);
        kinds.iter().all(|kind| feeds.contains_key(*kind))
    }

    /// Starts the index for these types, and does not wait for it.
    pub fn start_indexing(&self, plane: &Api, kinds: &[&ResourceType]) {
        self.table_feeds(plane, kinds, Consistency::Auto);
    }

    /// Every Cluster, by name, without the types that it serves.
    pub async fn members(&self, plane: &Api, consistency: Consistency) -> Result<Vec<Cluster>> {
        let all = |index: &Index| index.members();
        Ok(self
            .ask_index_or_list("", plane, &[&CLUSTERS], consistency, all)
            .await??)
    }

    /// At least the bindings that bear a mark, in a namespace or with none anywhere. The caller must be allowed to list them.
    pub async fn bindings_with(
        &self,
        mark: &Mark,
        namespace: &str,
        plane: &Api,
        consistency: Consistency,
    ) -> Result<Vec<Binding>> {
        plane.require(&Right::to_list_bindings(namespace)).await?;
        self.await_index(namespace, plane, &BINDINGS, consistency)
            .await?;
        let marked = |index: &Index| index.marked(mark, namespace);
        match self.ask_index(plane, &BINDINGS, consistency, marked).await {
            Some(marked) => Ok(marked?),
            None => plane.bindings(namespace, "").await,
        }
    }

    /// Like `ask_index`, but it lists the types for this one question if need be. The question keeps to `namespace`, if there is one.
    pub async fn ask_index_or_list<T>(
        &self,
        namespace: &str,
        plane: &Api,
        kinds: &[&ResourceType],
        consistency: Consistency,
        mut question: impl FnMut(&Index) -> T,
    ) -> Result<T> {
        self.await_index("", plane, kinds, consistency).await?;
        if let Some(answer) = self
            .ask_index(plane, kinds, consistency, &mut question)
            .await
        {
            return Ok(answer);
        }
        let api = plane.as_gateway().charged_to(plane.caller());
        let list = async |kind: &ResourceType| {
            let mut follower =
                self.0
                    .follower(&api, kind, if *kind == WORKS { "" } else { namespace })?;
            list(&mut follower, kind, |_| Ok::<_, Error>(())).await
        };
        let tables = try_join_all(kinds.iter().copied().map(list))
            .await
            .map_err(own_fault)?;
        Ok(question(&Index(tables.iter().collect())))
    }

    fn table_feeds(
        &self,
        plane: &Api,
        kinds: &[&ResourceType],
        consistency: Consistency,
    ) -> Option<Vec<Arc<TableFeed>>> {
        let feeds = kinds.iter().map(|kind| self.table_feed(plane, kind));
        (consistency != Consistency::Live && self.0.options.memory > 0).then(|| feeds.collect())
    }

    fn table_feed(&self, plane: &Api, kind: &ResourceType) -> Arc<TableFeed> {
        let mut feeds = locked(&self.0.table_feeds);
        let feed = feeds.entry(kind.clone()).or_insert_with(|| {
            let feed = Arc::new(TableFeed {
                table: Arc::default(),
                position: watch::Sender::new(Position::Filling),
                last_used: Mutex::new(Instant::now()),
            });
            tokio::spawn(
                feed.clone()
                    .run(self.0.clone(), plane.as_gateway(), kind.clone()),
            );
            feed
        });
        *locked(&feed.last_used) = Instant::now();
        feed.clone()
    }
}

impl Shared {
    fn follower(&self, api: &Api, kind: &ResourceType, namespace: &str) -> Result<Follower> {
        let view = if TEMPLATES.contains(&kind) {
            View::Metadata
        } else {
            View::Full
        };
        let (path, form) = (ApiPath::collection(kind, namespace)?, Form::of(view));
        Ok(Follower::new(
            api.clone(),
            kind.clone(),
            path,
            form,
            self.options.staleness,
        ))
    }
}

impl TableFeed {
    async fn catch_up(&self, newest: u64, deadline: Instant) -> Option<()> {
        let mut position = self.position.subscribe();
        let is_behind = |now: &Position| matches!(now, Position::At(version) if *version < newest);
        let settled = timeout_at(deadline, position.wait_for(|now| !is_behind(now)));
        matches!(*settled.await.ok()?.ok()?, Position::At(_)).then_some(())
    }

    async fn run(self: Arc<Self>, cache: Arc<Shared>, api: Api, kind: ResourceType) {
        tokio::select! {
            () = self.keep_following(&cache, &api, &kind) => {}
            () = self.until_idle() => {}
        }
        locked(&cache.table_feeds).remove(&kind);
        self.drop_table(Position::Down).await;
    }

    async fn until_idle(&self) {
        loop {
            let end = *locked(&self.last_used) + IDLE_LIFETIME;
            if end <= Instant::now() {
                return;
            }
            sleep_until(end).await;
        }
    }

    async fn keep_following(&self, cache: &Shared, api: &Api, kind: &ResourceType) {
        let staleness = cache.options.staleness;
        let mut backoff = Backoff::up_to(staleness / 3);
        loop {
            let Err(miss) = self.follow(cache, api, kind).await;
            match miss {
                Miss::Failed(error) if error.reason == Reason::Expired => {
                    self.drop_table(Position::Filling).await;
                    backoff.after(&error).await;
                }
                Miss::Failed(error) if error.reason.is_transient() => {
                    self.drop_table(Position::Down).await;
                    backoff.after(&error).await;
                }
                // It takes an operator to mend, and each try lists the whole type.
                miss => {
                    tracing::warn!(r#type = %kind.plural, cause = ?miss, "the control plane's index is off, so queries list this type each time");
                    self.drop_table(Position::Down).await;
                    sleep(staleness * 10).await;
                }
            }
        }
    }

    async fn follow(
        &self,
        cache: &Shared,
        api: &Api,
        kind: &ResourceType,
    ) -> Result<Infallible, Miss> {
        let mut share = cache.budgets.objects.empty_share();
        let mut pay_for = |table: &Table| {
            share
                .resize(table.weight())
                .then_some(())
                .ok_or(Miss::OverBudget)
        };
        api.forget_newest_version(kind);
        let mut follower = cache.follower(api, kind, "")?;
        let table = list(&mut follower, kind, &mut pay_for).await?;
        // This opens the watch.
        follower.next_page().await?;
        *self.table.write().await = Some(table);
        loop {
            self.position.send_replace(Position::At(follower.version()));
            let step = follower.next_step().await?;
            if let Some(table) = &mut *self.table.write().await {
                match step {
                    Step::Add(row) | Step::Put(row) => put(table, row)?,
                    Step::Delete(row) => table.remove(&row.item.namespace, &row.item.name),
                    Step::Heard => {}
                }
                pay_for(table)?;
            }
        }
    }

    async fn drop_table(&self, position: Position) {
        self.position.send_replace(position);
        *self.table.write().await = None;
    }
}

/// Reads the follower's list to its end, and opens no watch.
async fn list<E: From<Error>>(
    follower: &mut Follower,
    kind: &ResourceType,
    mut after_each_page: impl FnMut(&Table) -> Result<(), E>,
) -> Result<Table, E> {
    let mut table = Table::new(kind);
    while let Some(page) = follower.next_page().await? {
        for row in page.rows {
            put(&mut table, row)?;
            tokio::task::coop::consume_budget().await;
        }
        after_each_page(&table)?;
        if page.continuation.is_empty() {
            break;
        }
    }
    Ok(table)
}

fn put(table: &mut Table, row: Row) -> Result<()> {
    let json = row.item.object.as_ref().map_or("", Json::as_str);
    table
        .put(&row.item.namespace, &row.item.name, json)
        .map_err(|error| Reason::Upstream.because(error.detail))
}
