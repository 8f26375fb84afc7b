//! The memory that all mirrors share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::telemetry::metrics::METRICS;

/// Apart, so that no caller's sorting can push objects out.
pub struct Budgets {
    pub objects: Budget,
    pub indexes: Budget,
}

impl Budgets {
    pub fn of(bytes: usize) -> Self {
        Self {
            objects: Budget::of(bytes - bytes / 4),
            indexes: Budget::of(bytes / 4),
        }
    }
}

/// How many bytes are left.
#[derive(Clone)]
pub struct Budget(Arc<AtomicUsize>);

/// Bytes of a budget, which return to it when this is dropped.
pub struct Share {
    budget: Budget,
    bytes: usize,
}

impl Budget {
    fn of(bytes: usize) -> Self {
        Self(Arc::new(bytes.into()))
    }

    pub fn empty_share(&self) -> Share {
        Share {
            budget: self.clone(),
            bytes: 0,
        }
    }
}

impl Share {
    pub fn could_grow_by(&self, bytes: usize) -> bool {
        self.budget.0.load(Ordering::Relaxed) >= bytes
    }
    /// False, with nothing changed, if the budget lacks the difference.
    #[must_use]
    pub fn resize(&mut self, bytes: usize) -> bool {
        let taken = |left: usize| (left + self.bytes).checked_sub(bytes);
        let left = &self.budget.0;
        let fits = left
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, taken)
            .is_ok();
        if fits {
            METRICS.cache_bytes.inc_by(bytes as i64 - self.bytes as i64);
            self.bytes = bytes;
        }
        fits
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.budget.0.fetch_add(self.bytes, Ordering::Relaxed);
        METRICS.cache_bytes.dec_by(self.bytes as i64);
    }
}
