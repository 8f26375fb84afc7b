//! Bounded concurrency for calls to a cluster.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::{StreamExt, TryFutureExt, stream};

use super::error::Result;

const CONCURRENCY: usize = 8;

/// Does `task` for a few of the items at a time, and returns the results in their order.
///
/// After an error it starts no more, but lets the others end: a write that was dropped on its way
/// could land after the undo has looked for it.
pub fn map_at_once<T, F, I, M>(
    items: I,
    task: M,
) -> impl Future<Output = Result<Vec<T>>> + use<T, F, I, M>
where
    F: Future<Output = Result<T>>,
    I: IntoIterator,
    M: FnMut(I::Item) -> F,
{
    map_at_most(CONCURRENCY, items, task)
}

/// Like `map_at_once`, for `limit` items at a time.
pub fn map_at_most<T, F, I, M>(
    limit: usize,
    items: I,
    task: M,
) -> impl Future<Output = Result<Vec<T>>> + use<T, F, I, M>
where
    F: Future<Output = Result<T>>,
    I: IntoIterator,
    M: FnMut(I::Item) -> F,
{
    let work: Vec<_> = items.into_iter().map(task).collect();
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
            .buffer_unordered(limit)
            .collect()
            .await;
        let done: BTreeMap<_, _> = outcomes.into_iter().flatten().collect::<Result<_>>()?;
        Ok(done.into_values().collect())
    }
}

/// Like `map_at_once`, for a task whose result is not needed.
pub fn each_at_once<T, F, I, M>(
    items: I,
    task: M,
) -> impl Future<Output = Result<()>> + use<T, F, I, M>
where
    F: Future<Output = Result<T>>,
    I: IntoIterator,
    M: FnMut(I::Item) -> F,
{
    map_at_once(items, task).map_ok(drop)
}
