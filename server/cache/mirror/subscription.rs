//! One subscriber's queue of changes. The mirror never waits for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use tokio::sync::mpsc;

use super::Mirror;
use crate::cache::selection::Selection;
use crate::cache::{Entry, Found, Miss};

/// How far a subscriber may fall behind, in bytes of objects as JSON.
const MAX_BACKLOG: usize = 16 << 20;

pub struct Subscription {
    /// The selected objects, as they were before the first change.
    pub snapshot: Found,
    /// The objects have been as in the snapshot since this version.
    pub changed_at: u64,
    /// That of the last news, or else of the snapshot.
    pub version: u64,
    mirror: Arc<Mirror>,
    selection: Selection,
    changes: mpsc::UnboundedReceiver<(Arc<Entry>, bool, u64)>,
    backlog: Arc<AtomicUsize>,
    offered: Arc<AtomicU64>,
}

pub enum News {
    Selected(Arc<Entry>),
    /// It is gone, or is not selected. It may never have been.
    Unselected(Arc<Entry>),
    /// Changes were dropped.
    TooSlow,
    /// The mirror has lost its copy.
    Ended(Miss),
}

/// The mirror's end of a subscription.
pub struct Outlet {
    prefix: String,
    changes: mpsc::UnboundedSender<(Arc<Entry>, bool, u64)>,
    backlog: Arc<AtomicUsize>,
    offered: Arc<AtomicU64>,
}

impl Subscription {
    pub(super) fn open(
        mirror: Arc<Mirror>,
        selection: Selection,
        snapshot: Found,
        changed_at: u64,
    ) -> (Outlet, Self) {
        let ((sender, changes), backlog) =
            (mpsc::unbounded_channel(), Arc::<AtomicUsize>::default());
        let offered = Arc::<AtomicU64>::default();
        let outlet = Outlet {
            offered: offered.clone(),
            prefix: selection.prefix.clone(),
            changes: sender,
            backlog: backlog.clone(),
        };
        (
            outlet,
            Self {
                version: snapshot.version,
                snapshot,
                changed_at,
                offered,
                mirror,
                selection,
                changes,
                backlog,
            },
        )
    }

    /// A version up to which all news have been taken. It also passes the changes in other namespaces.
    pub fn reached(&self) -> u64 {
        let offered = self.offered.load(Ordering::Acquire);
        self.version
            .max(if self.changes.is_empty() { offered } else { 0 })
    }

    pub async fn next(&mut self) -> News {
        let Some((entry, is_gone, version)) = self.changes.recv().await else {
            return News::Ended(
                self.mirror
                    .check_current()
                    .await
                    .err()
                    .unwrap_or(Miss::Filling),
            );
        };
        self.version = version;
        // A backlog that has passed the limit stays there, as the mark of what was dropped.
        let shrink = |bytes: usize| (bytes <= MAX_BACKLOG).then(|| bytes - entry.size());
        match self
            .backlog
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, shrink)
        {
            Err(_) => News::TooSlow,
            Ok(_) if !is_gone && self.selection.matches(&entry) => News::Selected(entry),
            Ok(_) => News::Unselected(entry),
        }
    }
}

impl Outlet {
    /// False if the outlet is of no further use.
    pub fn offer(&self, entry: Option<&Arc<Entry>>, is_gone: bool, version: u64) -> bool {
        if let Some(entry) = entry.filter(|entry| entry.key.starts_with(&self.prefix)) {
            let backlog = self.backlog.fetch_add(entry.size(), Ordering::Relaxed) + entry.size();
            if self
                .changes
                .send((entry.clone(), is_gone, version))
                .is_err()
                || backlog > MAX_BACKLOG
            {
                return false;
            }
        }
        self.offered.store(version, Ordering::Release);
        self.is_open()
    }

    pub fn is_open(&self) -> bool {
        !self.changes.is_closed()
    }
}
