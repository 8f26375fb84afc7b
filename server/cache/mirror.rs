//! One store, shared between the task that feeds it and those who read it.
//!
//! A watch follows its changes through a `subscription`.

pub mod subscription;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::View;
use tokio::sync::{Notify, RwLock};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use self::subscription::{Outlet, Subscription};
use super::index::{Heading, Index, Picked, Window};
use super::selection::Selection;
use super::store::Store;
use super::{Entry, Miss, locked};
use crate::base::error::{Error, Reason};

pub struct Mirror {
    pub origin: Arc<str>,
    pub stop: CancellationToken,
    staleness: Duration,
    state: Arc<RwLock<Result<Held, Miss>>>,
    state_changed: Notify,
    last_used: Mutex<Instant>,
}

pub struct Found {
    pub heading: Arc<Heading>,
    pub picked: Picked,
    pub observed_at: Timestamp,
    /// The member's resource version that this is the state at.
    pub version: u64,
}

/// A whole copy, which a watch is keeping current.
pub struct Held {
    store: Store,
    heard: Moment,
    version: u64,
    /// The version of its last change, or else of its list.
    changed_at: u64,
    outlets: Vec<Outlet>,
}

/// By both clocks.
pub struct Moment(Instant, Timestamp);

impl Moment {
    pub fn now() -> Self {
        Self(Instant::now(), Timestamp::now())
    }
}

pub enum Change {
    Put(Arc<Entry>),
    Delete(String),
    Nothing,
}

impl Held {
    /// `listed` is when the list began, as that is the state which all its pages show.
    pub fn new(store: Store, listed: Moment, version: u64) -> Self {
        Self {
            store,
            heard: listed,
            version,
            changed_at: version,
            outlets: Vec::new(),
        }
    }

    fn check(&self, staleness: Duration, view: View) -> Result<(), Miss> {
        // The feed gives up at the same moment, but it may not have run yet.
        if self.heard.0.elapsed() >= staleness {
            return Err(Miss::Failed(
                Reason::TimedOut.because("its watch is silent"),
            ));
        }
        (view != View::Table || self.store.has_current_cells())
            .then_some(())
            .ok_or(Miss::Clock)
    }

    fn found(&self, picked: Picked) -> Found {
        Found {
            heading: self.store.heading.clone(),
            picked,
            observed_at: self.heard.1,
            version: self.version,
        }
    }

    fn all_of(&self, selection: &Selection) -> Found {
        self.found(Picked {
            entries: self.store.selected(selection),
            ..Default::default()
        })
    }
}

/// Sorting may unpack and parse each object, so it is kept off the threads that serve calls.
async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Miss> {
    spawn_blocking(work)
        .await
        .map_err(|panic| Miss::Failed(Error::internal(panic)))
}

impl Mirror {
    pub fn new(origin: Arc<str>, staleness: Duration) -> Self {
        Self {
            origin,
            stop: CancellationToken::new(),
            staleness,
            state: Arc::new(RwLock::new(Err(Miss::Filling))),
            state_changed: Notify::new(),
            last_used: Mutex::new(Instant::now()),
        }
    }

    pub fn note_used(&self) {
        self.keep_for(Duration::ZERO);
    }

    /// Counts it as in use for this much longer.
    pub fn keep_for(&self, time: Duration) {
        let mut last_used = locked(&self.last_used);
        *last_used = (Instant::now() + time).max(*last_used);
    }

    /// How long it has had neither a read nor a subscriber.
    pub async fn idle_time(&self) -> Duration {
        if let Ok(held) = &*self.state.read().await
            && held.outlets.iter().any(Outlet::is_open)
        {
            self.note_used();
        }
        locked(&self.last_used).elapsed()
    }

    /// Dropping a copy frees its memory, and ends its subscriptions.
    pub async fn set(&self, state: Result<Held, Miss>) {
        let former = std::mem::replace(&mut *self.state.write().await, state);
        self.state_changed.notify_waiters();
        drop(former);
    }

    /// `besides` is the bytes that belong to the copy, but not to its store.
    pub async fn apply(&self, change: Change, version: u64, besides: usize) -> Result<(), Miss> {
        let mut state = self.state.write().await;
        let held = state.as_mut().map_err(|miss| miss.clone())?;
        held.heard = Moment::now();
        held.version = held.version.max(version);
        let (entry, is_gone) = match change {
            Change::Put(entry) => {
                held.store.put(entry.clone());
                (Some(entry), false)
            }
            Change::Delete(key) => (held.store.delete(&key), true),
            Change::Nothing => (None, false),
        };
        if entry.is_some() {
            held.changed_at = held.version;
        }
        held.outlets
            .retain(|outlet| outlet.offer(entry.as_ref(), is_gone, held.version));
        held.store
            .settle_up(besides)
            .then_some(())
            .ok_or(Miss::OverBudget)
    }

    pub async fn check_current(&self) -> Result<(), Miss> {
        let state = self.state.read().await;
        state
            .as_ref()
            .map_err(Miss::clone)?
            .check(self.staleness, View::Full)
    }

    pub async fn read(&self, mut selection: Selection, mut window: Window) -> Result<Found, Miss> {
        let mut state = self.state.read().await;
        if state
            .as_ref()
            .is_ok_and(|held| held.store.wants_index(&selection, &window))
        {
            drop(state);
            let mut locked = self.state.clone().write_owned().await;
            (selection, window) = aside(move || {
                locked
                    .iter_mut()
                    .for_each(|held| held.store.add_index(&selection, &window));
                (selection, window)
            })
            .await?;
            state = self.state.read().await;
        }
        let held = state.as_ref().map_err(Miss::clone)?;
        held.check(self.staleness, window.view)?;
        let (sorter, mut found) = match (held.store.pick(&selection, &window), window.order.clone())
        {
            (None, Some(sorter)) => (sorter, held.all_of(&selection)),
            (picked, _) => return Ok(held.found(picked.unwrap_or_default())),
        };
        drop(state);
        aside(move || {
            found.picked = Index::of(&found.picked.entries, sorter, found.heading.clone())
                .pick(&selection, &window);
            found
        })
        .await
    }

    /// Waits for a fill that ends before `deadline`.
    pub async fn subscribe(
        self: &Arc<Self>,
        selection: Selection,
        view: View,
        deadline: Instant,
    ) -> Result<Subscription, Miss> {
        loop {
            let changed = self.state_changed.notified();
            match &mut *self.state.write().await {
                Err(Miss::Filling) => {}
                Err(miss) => return Err(miss.clone()),
                Ok(held) => {
                    held.check(self.staleness, view)?;
                    let snapshot = held.all_of(&selection);
                    let (outlet, subscription) =
                        Subscription::open(self.clone(), selection, snapshot, held.changed_at);
                    held.outlets.push(outlet);
                    return Ok(subscription);
                }
            }
            timeout_at(deadline, changed)
                .await
                .map_err(|_| Miss::Filling)?;
        }
    }
}
