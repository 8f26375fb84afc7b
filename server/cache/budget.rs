//! The memory that all mirrors share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// How many bytes are left.
#[derive(Clone)]
pub struct Budget(Arc<AtomicUsize>);

/// Bytes of a budget, which return to it when this is dropped.
pub struct Share {
    budget: Budget,
    bytes: usize,
}

impl Budget {
    pub fn of(bytes: usize) -> Self {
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
    /// False, with nothing changed, if the budget lacks the difference.
    #[must_use]
    pub fn resize(&mut self, bytes: usize) -> bool {
        let taken = |left: usize| (left + self.bytes).checked_sub(bytes);
        let left = &self.budget.0;
        let fits = left
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, taken)
            .is_ok();
        if fits {
            self.bytes = bytes;
        }
        fits
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.budget.0.fetch_add(self.bytes, Ordering::Relaxed);
    }
}
