//! One subscriber's queue of changes. The mirror never waits for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::mpsc;

use super::Mirror;
use crate::cache::selection::Selection;
use crate::cache::{Entry, Found, Miss};

/// How far a subscriber may fall behind, in bytes of objects as JSON.
const MAX_BACKLOG: usize = 16 << 20;

pub struct Subscription {
    /// The selected objects, as they were before the first change.
    pub snapshot: Found,
    mirror: Arc<Mirror>,
    selection: Selection,
    changes: mpsc::UnboundedReceiver<(Arc<Entry>, bool)>,
    backlog: Arc<AtomicUsize>,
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
    changes: mpsc::UnboundedSender<(Arc<Entry>, bool)>,
    backlog: Arc<AtomicUsize>,
}

impl Subscription {
    pub(super) fn open(
        mirror: Arc<Mirror>,
        selection: Selection,
        snapshot: Found,
    ) -> (Outlet, Self) {
        let ((sender, changes), backlog) =
            (mpsc::unbounded_channel(), Arc::<AtomicUsize>::default());
        let outlet = Outlet {
            prefix: selection.prefix.clone(),
            changes: sender,
            backlog: backlog.clone(),
        };
        (
            outlet,
            Self {
                snapshot,
                mirror,
                selection,
                changes,
                backlog,
            },
        )
    }

    pub async fn next(&mut self) -> News {
        let Some((entry, is_gone)) = self.changes.recv().await else {
            return News::Ended(
                self.mirror
                    .check_current()
                    .await
                    .err()
                    .unwrap_or(Miss::Filling),
            );
        };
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
    pub fn offer(&self, entry: &Arc<Entry>, is_gone: bool) -> bool {
        if !entry.key.starts_with(&self.prefix) {
            return self.is_open();
        }
        let backlog = self.backlog.fetch_add(entry.size(), Ordering::Relaxed) + entry.size();
        self.changes.send((entry.clone(), is_gone)).is_ok() && backlog <= MAX_BACKLOG
    }

    pub fn is_open(&self) -> bool {
        !self.changes.is_closed()
    }
}
