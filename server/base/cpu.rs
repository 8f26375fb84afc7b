//! Runs long computations on the blocking pool, so that the request threads stay free to answer.

use std::sync::LazyLock;

use tokio::sync::Semaphore;

use super::error::{Error, Result};

/// At least two, so that one long computation does not stop all others; at most four, as each takes memory.
static TURNS: LazyLock<Semaphore> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Semaphore::new(cores.clamp(2, 4))
});

/// Work that is dropped while it waits for its turn never starts. Once started, it runs to its end.
pub async fn run<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let turn = TURNS.acquire().await.map_err(Error::internal)?;
    let running = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        work()
    });
    running.await.map_err(Error::internal)
}

/// Like `run`, but short work is done at once, as it would take longer to hand it over.
pub async fn run_if<T: Send + 'static>(
    is_long: bool,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    if is_long { run(work).await } else { Ok(work()) }
}
