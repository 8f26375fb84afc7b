//! Ends a stream when its caller could no longer open it.
//!
//! Kubernetes authorizes a stream once, at its start, and would keep it open for ever.

use std::future::ready;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use karmada_gateway_proto::Timestamp;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::Session;
use crate::base::error::{Error, Reason, Result};

/// A stream that is complete unless its last item is an error.
pub type Feed<T> = BoxStream<'static, Result<T>>;

const RECHECK_INTERVAL: Duration = Duration::from_secs(10);
/// A cluster that cannot confirm the caller's rights so many times in a row counts as lost.
const MAX_FAILED_CHECKS: u32 = 3;
/// How many items the cluster may be ahead of the caller.
const BACKLOG: usize = 8;

/// The items that `work` sends, until it ends or `still_allowed` fails.
///
/// The work is a task of its own, so a caller who stops reading cannot put off its end. Dropping
/// the feed cancels it.
pub fn watch<T, Work, Check>(
    session: &Session,
    shutdown: &CancellationToken,
    still_allowed: impl Fn() -> Check + Send + 'static,
    work: impl FnOnce(mpsc::Sender<T>) -> Work,
) -> Feed<T>
where
    T: Send + 'static,
    Work: Future<Output = Result<()>> + Send + 'static,
    Check: Future<Output = Result<()>> + Send,
{
    let (sender, mut receiver) = mpsc::channel(BACKLOG);
    let work = work(sender);
    let shutdown = shutdown.clone();
    let time_left = time_left(session);
    let session = session.clone();
    let watched = async move {
        // A WebSocket outlives its response, and counts against its caller's limit meanwhile.
        let _permit = session.permit;
        tokio::select! {
            biased;
            () = shutdown.cancelled() => {
                Err(Reason::ShuttingDown.because("the gateway is stopping; reconnect"))
            }
            () = sleep(time_left) => {
                Err(Reason::Unauthenticated.because("the token has expired; reconnect with a new one"))
            }
            error = until_refused(still_allowed) => {
                if let Some(record) = session.on_denial.filter(|_| error.reason == Reason::Forbidden) {
                    record(&error.to_string(), false);
                }
                Err(error)
            }
            outcome = work => outcome,
        }
    };
    let task = AbortOnDropHandle::new(tokio::spawn(watched.in_current_span()));
    let failure = stream::once(task).filter_map(|outcome| {
        let outcome = outcome.unwrap_or_else(|panic| Err(Error::internal(panic)));
        ready(outcome.err().map(Err))
    });
    let items = stream::poll_fn(move |context| receiver.poll_recv(context));
    items.map(Ok).chain(failure).boxed()
}

fn time_left(session: &Session) -> Duration {
    let expiry = session.identity().expires_at.unwrap_or_default();
    let nanos = (expiry.unix_nanos() - Timestamp::now().unix_nanos()).max(0);
    Duration::from_nanos(nanos.try_into().unwrap_or(u64::MAX))
}

async fn until_refused<Check>(still_allowed: impl Fn() -> Check) -> Error
where
    Check: Future<Output = Result<()>>,
{
    let mut failures = 0;
    loop {
        sleep(RECHECK_INTERVAL).await;
        let check = timeout(RECHECK_INTERVAL, still_allowed());
        let silence = |_| Err(Reason::TimedOut.because("the cluster has stopped answering"));
        let Err(mut error) = check.await.unwrap_or_else(silence) else {
            failures = 0;
            continue;
        };
        failures += 1;
        if !error.reason.is_transient() || failures == MAX_FAILED_CHECKS {
            error.detail = format!("the stream's rights cannot be confirmed: {}", error.detail);
            return error;
        }
    }
}
