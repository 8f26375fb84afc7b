//! The one way to wait for a cluster: look, and look again.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::error::Result;
use crate::base::error::Error;

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub struct Waited<T> {
    /// What the last look saw.
    pub seen: T,
    /// False if the time ran out first.
    pub is_done: bool,
}

/// Looks until what it sees `is_done`, or the time is up. A transient error counts as a look that saw nothing.
pub async fn wait<T, F: Future<Output = Result<T>>>(
    timeout: Duration,
    look: impl Fn() -> F,
    is_done: impl Fn(&T) -> bool,
) -> Result<Waited<T>> {
    let started = Instant::now();
    loop {
        match look().await {
            Ok(seen) if is_done(&seen) => {
                return Ok(Waited {
                    seen,
                    is_done: true,
                });
            }
            Err(error) if !error.reason.is_transient() => return Err(error),
            last if started.elapsed() >= timeout => {
                return last.map(|seen| Waited {
                    seen,
                    is_done: false,
                });
            }
            _ => {}
        }
        sleep((started.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
    }
}

/// A pause before a retry, longer by up to a quarter, so that those who failed together do not come back together.
pub fn jittered(pause: Duration) -> Duration {
    pause.saturating_add(pause.mul_f64(fastrand::f64() / 4.0))
}

/// A time that is not negative, and a year at most.
pub fn span(
    field: &str,
    given: Option<karmada_gateway_proto::Duration>,
) -> Result<Option<Duration>> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    let checked = |given: karmada_gateway_proto::Duration| {
        let span = given.to_std().filter(|span| *span <= YEAR);
        span.ok_or_else(|| Error::invalid(format!("{field} must be between 0s and 8760h")))
    };
    given.map(checked).transpose()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn jitter_spreads_pauses_and_never_shortens_one() {
        fastrand::seed(1);
        let pauses =
            BTreeSet::from_iter((0..100).map(|_| jittered(Duration::from_secs(4)).as_millis()));
        assert!(
            pauses.len() > 50 && pauses.iter().all(|pause| (4000..=5000).contains(pause)),
            "{pauses:?}"
        );
    }
}
