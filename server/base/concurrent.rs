//! Bounded concurrency for calls to a cluster.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::{StreamExt, stream};

use super::error::Result;

const CONCURRENCY: usize = 8;

/// Runs a few of these at a time, and returns their results in order.
///
/// After an error it starts no more, but lets the others end: a write that was dropped on its way
/// could land after the undo has looked for it.
pub fn several_at_once<T, F, I>(work: I) -> impl Future<Output = Result<Vec<T>>> + use<T, F, I>
where
    F: Future<Output = Result<T>>,
    I: IntoIterator<Item = F>,
{
    let work: Vec<_> = work.into_iter().collect();
    async move {
        let has_failed = &AtomicBool::new(false);
        let mut attempts = Vec::new();
        for (index, task) in work.into_iter().enumerate() {
            attempts.push(async move {
                if has_failed.load(Ordering::Relaxed) {
                    return None;
                }
                let outcome = task.await;
                has_failed.fetch_or(outcome.is_err(), Ordering::Relaxed);
                Some(outcome.map(|value| (index, value)))
            });
        }
        let outcomes: Vec<_> = stream::iter(attempts)
            .buffer_unordered(CONCURRENCY)
            .collect()
            .await;
        let done: BTreeMap<_, _> = outcomes.into_iter().flatten().collect::<Result<_>>()?;
        Ok(done.into_values().collect())
    }
}
