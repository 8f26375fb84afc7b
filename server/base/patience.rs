//! How a call waits to see the result of its own write.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::error::Result;
use crate::fleet;

const DEFAULT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// How long to wait, from a request's `timeout`.
pub fn requested(timeout: Option<karmada_gateway_proto::Duration>) -> Result<Duration> {
    timeout.map_or(Ok(DEFAULT), |given| fleet::deadline(Some(given)))
}

/// Looks until what it sees `is_done`, or the time is up. Returns the last sight either way.
pub async fn look_until<T, F: Future<Output = Result<T>>>(
    patience: Duration,
    look: impl Fn() -> F,
    is_done: impl Fn(&T) -> bool,
) -> Result<T> {
    let deadline = Instant::now() + patience;
    loop {
        match look().await {
            Ok(seen) if is_done(&seen) => return Ok(seen),
            Err(error) if !error.reason.is_transient() => return Err(error),
            last if Instant::now() >= deadline => return last,
            _ => sleep(POLL_INTERVAL).await,
        }
    }
}
