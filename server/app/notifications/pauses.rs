//! Looks for overdue and breached pauses, and writes an alert about each to the journal.
//!
//! Replicas take turns, so that the control plane is read once for all of them. It is read as the gateway itself.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use karmada_gateway_proto::v1::{Finding, JobState, ListPausesRequest, Pause};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::message::{PAUSE_BREACHED, PAUSE_OVERDUE};
use crate::base::digest::digest;
use crate::base::error::Result;
use crate::engine::pauses::PauseRecord;
use crate::operations::propagation::{Propagation, TURN};
use crate::store::{Store, Turn};

pub const DUTY: &str = "pauses";
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const LEASE: Duration = Duration::from_secs(15);
/// A look is followed by a rest at least so many times as long, which bounds the load on a large control plane.
const REST_FACTOR: u32 = 4;
/// A pause that stands so long after its time is overdue, even if no resume has come far enough to fail.
const EXPIRY_GRACE_MS: i64 = 2 * 60 * 1000;
const MAX_BREACHES_TOLD: usize = 100;

/// By the id of each standing pause.
type Memory = BTreeMap<String, Known>;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Known {
    is_overdue: bool,
    /// The fingerprints of the breaches at the last look, each with whether it has been told.
    breaches: BTreeMap<String, bool>,
}

impl Known {
    /// The breaches to tell now: those seen for the second time in a row. One look can fall between a write and
    /// Karmada's answer to it.
    fn confirm(&mut self, seen: &[Finding]) -> Result<Vec<Finding>> {
        let before = std::mem::take(&mut self.breaches);
        let mut due = Vec::new();
        for breach in seen {
            let fingerprint = format!(
                "{:.16}",
                digest(&(&breach.object, &breach.cluster, &breach.message))?
            );
            let was_told = before.get(&fingerprint);
            if was_told == Some(&false) {
                // Differences hold objects' values, which a receiver has no right to.
                due.push(Finding {
                    differences: Vec::new(),
                    ..breach.clone()
                });
            }
            self.breaches.insert(fingerprint, was_told.is_some());
        }
        due.truncate(MAX_BREACHES_TOLD);
        Ok(due)
    }
}

pub struct PauseWatch {
    pub propagation: Propagation,
    pub interval: Duration,
    /// Only these take reads of the control plane.
    pub looks_for_breaches: bool,
}

impl PauseWatch {
    fn store(&self) -> &Store {
        &self.propagation.0.backend.store
    }

    pub async fn run(self) {
        loop {
            // The store has logged any error, and a later turn tries again.
            if let Ok(Some(turn)) = self.store().take_turn(DUTY, LEASE).await {
                _ = self.take(turn).await;
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// The memory is stored after the alerts, so that a crash in between repeats them.
    async fn take(&self, mut turn: Turn<Memory>) -> Result<()> {
        let started = Instant::now();
        let keep_turn = async {
            loop {
                sleep(LEASE / 3).await;
                if !matches!(self.store().hold_turn(&turn, LEASE).await, Ok(true)) {
                    break;
                }
            }
        };
        let memory = tokio::select! {
            memory = self.look(turn.memory.clone()) => memory?,
            () = keep_turn => return Ok(()),
        };
        turn.memory = memory;
        let rest = self.interval.max(started.elapsed() * REST_FACTOR);
        self.store().hold_turn(&turn, rest).await.map(drop)
    }

    async fn look(&self, mut memory: Memory) -> Result<Memory> {
        let store = self.store();
        let records: Vec<PauseRecord> = store.standing_pauses().await?;
        memory.retain(|id, _| records.iter().any(|record| record.id == *id));
        if records.is_empty() {
            return Ok(memory);
        }
        self.tell_overdue(&records, &mut memory).await?;
        if self.looks_for_breaches {
            self.tell_breached(&records, &mut memory).await?;
        }
        Ok(memory)
    }

    async fn tell_overdue(&self, records: &[PauseRecord], memory: &mut Memory) -> Result<()> {
        let expired: BTreeMap<_, _> = self.store().overdue_pauses().await?.into_iter().collect();
        for record in records {
            let known = memory.entry(record.id.clone()).or_default();
            let is_late = expired
                .get(&record.id)
                .is_some_and(|since| *since > EXPIRY_GRACE_MS);
            if !known.is_overdue && (is_late || record.show(&[]).overdue) {
                let members = self.propagation.0.backend.fleet.member_names().await;
                let pause = Pause {
                    overdue: true,
                    ..record.show(&members.unwrap_or_default())
                };
                self.store().journal_pause(PAUSE_OVERDUE, &pause).await?;
                known.is_overdue = true;
            }
        }
        Ok(())
    }

    /// Suspensions that are still being written, or are still on their way to the Works, are no breach.
    async fn tell_breached(&self, records: &[PauseRecord], memory: &mut Memory) -> Result<()> {
        let store = self.store();
        let listed = self.list(records).await;
        if store.locks().await?.contains_key(TURN) {
            return Ok(());
        }
        for (id, mut pause) in listed {
            let is_set = store.job_state(&id).await?.is_none_or(JobState::is_final);
            let Some(known) = memory.get_mut(&id).filter(|_| is_set) else {
                continue;
            };
            pause.breaches = known.confirm(&pause.breaches)?;
            if !pause.breaches.is_empty() {
                store.journal_pause(PAUSE_BREACHED, &pause).await?;
            }
        }
        Ok(())
    }

    /// These pauses with their breaches, by id. Those that cannot be read are left out.
    async fn list(&self, records: &[PauseRecord]) -> BTreeMap<String, Pause> {
        let mut namespaces: BTreeSet<_> = records
            .iter()
            .map(|record| record.terms.target.namespace())
            .collect();
        if namespaces.contains("") {
            namespaces = [""].into();
        }
        let mut listed = BTreeMap::new();
        for namespace in namespaces {
            match self.list_in(namespace).await {
                Ok(pauses) => {
                    // A namespace's list also has the wider pauses that bear on it, with only part of their breaches.
                    let is_whole = |pause: &Pause| {
                        namespace.is_empty()
                            || pause
                                .target
                                .as_ref()
                                .is_some_and(|target| target.namespace == namespace)
                    };
                    listed.extend(
                        pauses
                            .into_iter()
                            .filter(is_whole)
                            .map(|pause| (pause.id.clone(), pause)),
                    );
                }
                Err(error) => tracing::warn!(namespace, %error, "cannot look for breached pauses"),
            }
        }
        listed
    }

    async fn list_in(&self, namespace: &str) -> Result<Vec<Pause>> {
        let gateway = self.propagation.0.backend.fleet.own_identity();
        // Each page reads the control plane anew, so they are as large as can be.
        let mut request = ListPausesRequest {
            namespace: namespace.to_owned(),
            page_size: 10_000,
            ..ListPausesRequest::default()
        };
        let mut pauses = Vec::new();
        loop {
            let page = self.propagation.pauses(gateway, request.clone()).await?;
            pauses.extend(page.items.into_iter().filter(|pause| !pause.external));
            if page.next_page_token.is_empty() {
                return Ok(pauses);
            }
            request.page_token = page.next_page_token;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_breach_is_told_once_it_has_lasted_and_again_only_if_it_comes_back() {
        let mut known = Known::default();
        let looks: [&[&str]; 8] = [
            &["a"],
            &[],
            &["a"],
            &["a", "b"],
            &["a", "b"],
            &["b"],
            &["a", "b"],
            &["a", "b"],
        ];
        let told = looks.map(|clusters| {
            let breach = |cluster: &&str| Finding {
                cluster: (*cluster).to_owned(),
                ..Finding::default()
            };
            let seen: Vec<_> = clusters.iter().map(breach).collect();
            let due = known.confirm(&seen).unwrap();
            due.into_iter()
                .map(|breach| breach.cluster)
                .collect::<String>()
        });
        assert_eq!(told, ["", "", "", "a", "b", "", "", "a"]);
    }
}
