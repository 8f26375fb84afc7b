//! One store, shared between the task that feeds it and those who read it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::{Column, View};
use tokio::sync::{Notify, RwLock};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::selection::Selection;
use super::store::{Picked, Store, Window};
use super::subscription::{Outlet, Subscription};
use super::{Entry, Miss, locked};
use crate::error::{Error, Reason};

pub struct Mirror {
    pub origin: Arc<str>,
    pub stop: CancellationToken,
    staleness: Duration,
    state: Arc<RwLock<Result<Held, Miss>>>,
    state_changed: Notify,
    last_used: Mutex<Instant>,
}

/// What the API server sends with every list of the type.
pub struct Heading {
    pub columns: Vec<Column>,
    pub warnings: Vec<String>,
}

pub struct Found {
    pub heading: Arc<Heading>,
    pub picked: Picked,
    pub observed_at: Timestamp,
}

/// A whole copy, which a watch is keeping current.
pub struct Held {
    store: Store,
    heading: Arc<Heading>,
    /// The bytes that belong to the copy, but not to its store.
    besides: usize,
    heard: (Instant, Timestamp),
    outlets: Vec<Outlet>,
}

pub enum Change {
    Put(Arc<Entry>),
    Delete(String),
    Nothing,
}

impl Held {
    pub fn new(store: Store, warnings: Vec<String>, besides: usize) -> Self {
        let columns = store.columns().to_vec();
        Self {
            store,
            heading: Arc::new(Heading { columns, warnings }),
            besides,
            heard: (Instant::now(), Timestamp::now()),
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
            heading: self.heading.clone(),
            picked,
            observed_at: self.heard.1,
        }
    }

    fn index_and_pick(&mut self, selection: &Selection, window: &Window) -> Found {
        let picked = self.store.index_and_pick(selection, window);
        // Without its indexes, the store fits in what it has already.
        _ = self.store.settle_up(self.besides);
        self.found(picked)
    }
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
        *locked(&self.last_used) = Instant::now();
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

    pub async fn apply(&self, change: Change, besides: usize) -> Result<(), Miss> {
        let mut state = self.state.write().await;
        let held = state.as_mut().map_err(|miss| miss.clone())?;
        held.heard = (Instant::now(), Timestamp::now());
        held.besides = besides;
        let (entry, is_gone) = match change {
            Change::Put(entry) => {
                held.store.put(entry.clone());
                (Some(entry), false)
            }
            Change::Delete(key) => (held.store.delete(&key), true),
            Change::Nothing => (None, false),
        };
        held.outlets.retain(|outlet| match &entry {
            Some(entry) => outlet.offer(entry, is_gone),
            None => outlet.is_open(),
        });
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

    pub async fn read(&self, selection: Selection, window: Window) -> Result<Found, Miss> {
        {
            let state = self.state.read().await;
            let held = state.as_ref().map_err(Miss::clone)?;
            held.check(self.staleness, window.view)?;
            if let Some(picked) = held.store.pick(&selection, &window) {
                return Ok(held.found(picked));
            }
        }
        self.with_index(selection, window, |_, _, found| found)
            .await
    }

    /// Building an index reads every object, so it is kept off the threads that serve calls.
    async fn with_index<T: Send + 'static>(
        &self,
        selection: Selection,
        window: Window,
        then: impl FnOnce(&mut Held, Selection, Found) -> T + Send + 'static,
    ) -> Result<T, Miss> {
        let (mut state, staleness) = (self.state.clone().write_owned().await, self.staleness);
        let building = tokio::task::spawn_blocking(move || {
            let held = state.as_mut().map_err(|miss| miss.clone())?;
            held.check(staleness, window.view)?;
            let found = held.index_and_pick(&selection, &window);
            Ok(then(held, selection, found))
        });
        building
            .await
            .map_err(|panic| Miss::Failed(Error::internal(panic)))?
    }

    pub async fn subscribe(
        self: &Arc<Self>,
        selection: Selection,
        view: View,
    ) -> Result<Subscription, Miss> {
        loop {
            let changed = self.state_changed.notified();
            let all = Window {
                order: None,
                after: None,
                limit: usize::MAX,
                view,
            };
            let mirror = self.clone();
            let attempt = self.with_index(selection.clone(), all, |held, selection, snapshot| {
                let (outlet, subscription) = Subscription::open(mirror, selection, snapshot);
                held.outlets.push(outlet);
                subscription
            });
            match attempt.await {
                Err(Miss::Filling) => changed.await,
                outcome => return outcome,
            }
        }
    }
}
