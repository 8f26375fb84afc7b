//! Remembers which members have stopped answering, so that each read need not wait for them anew.
//!
//! A missed deadline may be the request's own fault, so it only starts a probe. Reads skip the
//! member while that probe goes unanswered, and no longer.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::media::METADATA;
use super::{Api, ApiPath};
use crate::base::error::{Reason, Result};

/// How long reads wait for a new probe before they take the member for hung.
const GRACE: Duration = Duration::from_secs(2);
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
/// Probing stops when no read has asked for the member in this time.
const INTEREST: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Silences(Mutex<HashMap<String, Silence>>);

#[derive(Clone)]
struct Silence {
    since: Instant,
    last_wanted: Instant,
    /// The longest deadline that the member has missed.
    missed: Duration,
    ended: CancellationToken,
}

impl Api {
    fn silences(&self) -> MutexGuard<'_, HashMap<String, Silence>> {
        let by_member = &self.fleet.0.silences.0;
        by_member.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Fails if the member is silent, unless this read will wait longer than those that it failed.
    pub(super) async fn check_not_silent(&self, deadline: Duration) -> Result<()> {
        let silence = self.silences().get_mut(self.cluster()).map(|silence| {
            silence.last_wanted = Instant::now();
            silence.clone()
        });
        let Some(silence) = silence.filter(|silence| deadline <= silence.missed) else {
            return Ok(());
        };
        let end = timeout_at(silence.since + GRACE, silence.ended.cancelled());
        end.await.map_err(|_| {
            Reason::TimedOut.because(format!(
                "no answer within {:?} to an earlier call, nor to any probe in the {}s since; \
                 it is asked again as soon as it answers one, or with a longer timeout",
                silence.missed,
                silence.since.elapsed().as_secs()
            ))
        })
    }

    pub(super) fn note_missed(&self, deadline: Duration) {
        if !self.is_member() {
            return;
        }
        let mut silences = self.silences();
        let silence = silences
            .entry(self.cluster().to_owned())
            .or_insert_with(|| {
                tokio::spawn(self.clone().with_timeout(PROBE_TIMEOUT).probe());
                Silence {
                    since: Instant::now(),
                    last_wanted: Instant::now(),
                    missed: deadline,
                    ended: CancellationToken::new(),
                }
            });
        silence.missed = silence.missed.max(deadline);
    }

    /// Any quick answer ends the silence, even a refusal: reads then get that at no cost.
    async fn probe(mut self) {
        // In its caller's queue, it would take that caller's backlog for the member's silence.
        self.charged_user = None;
        // Unlike /version, this needs the member's storage.
        let path = ApiPath::fixed("/api/v1/namespaces/default");
        loop {
            let asked = Instant::now();
            let answer = self.fetch(&path, METADATA).await;
            let is_wanted = |silence: &Silence| silence.last_wanted.elapsed() < INTEREST;
            let is_silent = answer.is_err() && asked.elapsed() >= GRACE;
            if !is_silent || !self.silences().get(self.cluster()).is_some_and(is_wanted) {
                break;
            }
        }
        if let Some(silence) = self.silences().remove(self.cluster()) {
            silence.ended.cancel();
        }
    }
}
