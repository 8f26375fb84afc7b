//! Bounds the memory that parsed input takes in the whole process.
//!
//! A text's size does not tell what it will become, so a parse reserves a whole `Budget::REQUEST` from a pool, and
//! then gives back what it did not use. Input within `Budget::SMALL` needs no reservation.
//!
//! Request messages have one pool, and the manifests within them another, because a call holds its message while it
//! waits to parse its manifests. For the same reason, a call must drop one `Lease` before it calls `parse` again.

use std::time::Duration;

use model::budget::{self, Budget};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::cpu;
use super::error::{Error, Reason, Result};

/// One parse can go on while earlier results hold half a budget.
const POOL: usize = Budget::REQUEST.values * 3 / 2;
const LONGEST_WAIT: Duration = Duration::from_secs(30);

static MANIFESTS: Semaphore = Semaphore::const_new(POOL);
static MESSAGES: Semaphore = Semaphore::const_new(POOL);

pub type Read<T> = fn(&str, Budget) -> model::error::Result<T>;

/// The memory of a parsed value. Keep it for as long as the value.
#[derive(Default)]
#[must_use]
pub struct Lease(Option<SemaphorePermit<'static>>);

impl Lease {
    async fn take(pool: &'static Semaphore, weight: usize) -> Result<Self> {
        let permit = in_time(pool.acquire_many(weight as u32)).await?;
        Ok(Self(Some(permit.map_err(Error::internal)?)))
    }

    fn shrink_to(&mut self, weight: usize) {
        if let Some(permit) = &mut self.0 {
            drop(permit.split(permit.num_permits().saturating_sub(weight)));
        }
    }
}

/// Waits for memory that other calls hold, but not for ever.
pub async fn in_time<T>(waiting: impl Future<Output = T>) -> Result<T> {
    let outcome = tokio::time::timeout(LONGEST_WAIT, waiting).await;
    outcome.map_err(|_| {
        Reason::Throttled.because("the gateway is busy with other large requests; try again")
    })
}

/// Parses manifests or a patch. `read` must count what it builds with `Budget::check`, as `model`'s readers do.
pub async fn parse<T: Send + 'static>(text: String, read: Read<T>) -> Result<(T, Lease)> {
    parse_in(&MANIFESTS, text, read).await
}

/// Like `parse`, for a request message.
pub async fn parse_message<T: Send + 'static>(text: String, read: Read<T>) -> Result<(T, Lease)> {
    parse_in(&MESSAGES, text, read).await
}

/// Makes room for a request message whose size is known before it is decoded.
pub async fn admit_message(size: Budget) -> Result<Lease> {
    Budget::REQUEST.check(size)?;
    // With no aliases, its text is no longer than the body, which has its own bound.
    if size.values <= Budget::SMALL.values {
        return Ok(Lease::default());
    }
    Lease::take(&MESSAGES, size.values).await
}

/// Runs work that may use a whole budget, however small its input is.
pub async fn with_whole_budget<T: Send + 'static>(
    work: impl FnOnce(Budget) -> T + Send + 'static,
) -> Result<T> {
    let lease = Lease::take(&MANIFESTS, Budget::REQUEST.values).await?;
    cpu::run(move || {
        let _lease = lease;
        work(Budget::REQUEST)
    })
    .await
}

async fn parse_in<T: Send + 'static>(
    pool: &'static Semaphore,
    text: String,
    read: Read<T>,
) -> Result<(T, Lease)> {
    if text.len() <= Budget::SMALL.bytes {
        match read(&text, Budget::SMALL) {
            Err(error) if error.is_too_large => {}
            outcome => return Ok((outcome?, Lease::default())),
        }
    }
    let mut lease = Lease::take(pool, Budget::REQUEST.values).await?;
    // The lease goes with the work, which outlasts this future if the client hangs up.
    cpu::run(move || {
        let (outcome, used) = budget::measured(|| read(&text, Budget::REQUEST));
        lease.shrink_to(used.weight());
        Ok((outcome?, lease))
    })
    .await?
}

#[cfg(test)]
mod tests {
    use model::yaml;

    use super::*;

    #[tokio::test]
    async fn a_parse_holds_what_it_used_until_its_lease_is_dropped() {
        static OWN: Semaphore = Semaphore::const_new(POOL);
        let list = |length: usize| parse_in(&OWN, "- a\n".repeat(length), yaml::documents);
        let _small = list(10).await.unwrap();
        assert_eq!(OWN.available_permits(), POOL);
        let large = list(5000).await.unwrap();
        assert_eq!(OWN.available_permits(), POOL - 5001);
        drop(large);
        let refusal = list(Budget::REQUEST.values).await.err().unwrap();
        assert_eq!(
            (refusal.reason, OWN.available_permits()),
            (Reason::TooLarge, POOL)
        );
    }
}
