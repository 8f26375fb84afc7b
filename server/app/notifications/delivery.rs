//! Gives one webhook its entries, one at a time. Every replica runs this, and one has the turn.
//!
//! An entry counts as delivered only after its receiver has answered, so a crash in between repeats it.

use std::time::Duration;

use tokio::time::sleep;

use super::webhook::Webhook;
use crate::base::error::Result;
use crate::base::wait::jittered;
use crate::store::{Store, Turn};
use crate::telemetry::metrics::METRICS;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// How much longer than a request a turn lasts.
const LEASE_MARGIN: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(600);

/// The attempts that have failed in a row, on any replica.
type Failures = u32;

pub fn duty_of(webhook: &str) -> String {
    format!("webhook/{webhook}")
}

pub async fn run(webhook: Webhook, store: Store) {
    let duty = duty_of(&webhook.name);
    loop {
        // The store has logged any error, and a later turn goes on from what it has recorded.
        if let Ok(Some(turn)) = store
            .take_delivery_turn(&duty, webhook.timeout + LEASE_MARGIN)
            .await
        {
            _ = deliver(&webhook, &store, turn).await;
        }
        sleep(POLL_INTERVAL).await;
    }
}

/// Until nothing is left, an attempt fails, or another replica has taken over.
async fn deliver(webhook: &Webhook, store: &Store, mut turn: Turn<Failures>) -> Result<()> {
    while let Some(entry) = store.next_delivery(&turn, &webhook.events).await? {
        if !store
            .hold_turn(&turn, webhook.timeout + LEASE_MARGIN)
            .await?
        {
            return Ok(());
        }
        let Err(failure) = webhook.send(&entry).await else {
            METRICS.webhook_attempt(&webhook.name, "OK");
            store.mark_delivered(&turn, &entry).await?;
            turn.memory = 0;
            continue;
        };
        METRICS.webhook_attempt(&webhook.name, "FAILED");
        let pause = jittered(pause_after(turn.memory, failure.retry_after));
        tracing::warn!(
            webhook = webhook.name,
            event = entry.id,
            "cannot deliver to a webhook, and will try again in {pause:.1?}: {}",
            failure.cause
        );
        if failure.is_rejection {
            store.mark_rejected(&turn, &entry).await?;
        }
        turn.memory = turn.memory.saturating_add(1);
        return store.hold_turn(&turn, pause).await.map(drop);
    }
    store.hold_turn(&turn, Duration::ZERO).await.map(drop)
}

fn pause_after(earlier: Failures, retry_after: Option<Duration>) -> Duration {
    let doubled = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(earlier));
    doubled
        .min(LONGEST_PAUSE)
        .max(retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_a_minute_and_a_receiver_may_ask_for_more() {
        let seconds = |earlier, asked: Option<u64>| {
            pause_after(earlier, asked.map(Duration::from_secs)).as_secs()
        };
        assert_eq!(
            [0, 1, 5, 6, u32::MAX].map(|earlier| seconds(earlier, None)),
            [1, 2, 32, 60, 60]
        );
        assert_eq!(
            [0, 90, u64::MAX].map(|asked| seconds(1, Some(asked))),
            [2, 90, 600]
        );
    }
}
