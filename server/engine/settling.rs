//! The wait before a policy is changed back.
//!
//! Karmada compares a policy with a cached binding, and after a conflict writes the version that it read first. So if a
//! policy goes back and forth quickly, a binding can get the middle value last, and keep it for good.

use std::time::Duration;

use crate::base::error::Result;
use crate::base::wait::wait;

/// Karmada needs under a second. A binding that differs for longer was edited by hand, or Karmada is down.
const SETTLING_TIME: Duration = Duration::from_secs(10);

/// Gives Karmada a moment to finish with the last change. A write that must not fail for that goes ahead after it.
pub async fn let_settle<F: Future<Output = Result<bool>>>(
    is_settled: impl Fn() -> F,
) -> Result<()> {
    wait(SETTLING_TIME, is_settled, |is| *is).await.map(drop)
}
