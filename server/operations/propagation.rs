//! Pauses, resumes and rollouts. docs/pausing.md says what holds, and what cannot.
//!
//! The database records each pause. Each policy or binding that carries one has a ledger of its
//! holds, from which its `spec.suspension` is derived.

mod codes;
mod cover;
mod delivery;
mod expiry;
mod guard;
mod holding;
mod layout;
mod ledger;
mod lifting;
mod overrides;
mod pause;
mod pending;
mod reach;
mod record;
mod request;
mod resume;
mod rollout;
mod scheduling;
mod side_effects;
mod split;
mod status;

use std::sync::Arc;

pub use self::guard::Pauses;
pub use self::ledger::is_carrying;
use crate::fleet::Fleet;
use crate::jobs::{JobKind, Jobs};
use crate::store::Store;

#[derive(Clone)]
pub struct Propagation {
    backend: Backend,
    jobs: Jobs,
}

/// What the calls and their jobs both work with.
#[derive(Clone)]
struct Backend {
    fleet: Fleet,
    store: Store,
}

impl Propagation {
    pub fn new(fleet: Fleet, store: Store, jobs: Jobs) -> Self {
        Self {
            backend: Backend { fleet, store },
            jobs,
        }
    }

    pub fn job_kinds(fleet: &Fleet, store: &Store) -> Vec<Arc<dyn JobKind>> {
        let backend = || Backend {
            fleet: fleet.clone(),
            store: store.clone(),
        };
        vec![
            Arc::new(pause::PauseJob(backend())),
            Arc::new(resume::ResumeJob(backend())),
            Arc::new(rollout::RolloutJob(backend())),
        ]
    }
}
