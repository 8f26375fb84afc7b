//! Waiting for a condition instead of sleeping.

use std::time::Duration;

use anyhow::{Result, bail};
use tokio::time::{Instant, sleep, timeout_at};

pub const PATIENCE: Duration = Duration::from_secs(180);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// Repeats `attempt` until it yields a value. An error only means "not yet", until the deadline.
pub async fn until<T, F>(what: &str, attempt: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<Option<T>>>,
{
    within(PATIENCE, what, attempt).await
}

/// [`until`], with a deadline of the caller's choosing.
pub async fn within<T, F>(limit: Duration, what: &str, mut attempt: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<Option<T>>>,
{
    let deadline = Instant::now() + limit;
    let mut pause = FIRST_PAUSE;
    let mut last_error = String::new();
    while Instant::now() < deadline {
        match timeout_at(deadline, attempt()).await {
            Ok(Ok(Some(value))) => return Ok(value),
            Ok(Ok(None)) => last_error.clear(),
            Ok(Err(error)) => last_error = format!(": {error:#}"),
            Err(_) => break,
        }
        sleep(pause).await;
        pause = (pause * 3 / 2).min(LONGEST_PAUSE);
    }
    bail!("gave up after {limit:?} waiting for {what}{last_error}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn errors_are_retried() {
        let mut answers = vec![Ok(Some(7)), Ok(None), Err(anyhow::anyhow!("early"))];
        let found = until("seven", || std::future::ready(answers.pop().unwrap())).await;
        assert_eq!(found.unwrap(), 7);
    }

    #[tokio::test]
    async fn giving_up_names_the_goal_and_the_last_error() {
        let failed: Result<()> = within(Duration::from_millis(200), "rain", || async {
            bail!("dry")
        })
        .await;
        assert!(failed.unwrap_err().to_string().ends_with("for rain: dry"));
    }
}
