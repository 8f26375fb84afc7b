//! Pauses, resumes and rollouts. docs/pausing.md says what holds, and what cannot.
//!
//! The database records each pause. Each policy or binding that it suspends has a ledger of its
//! pauses, from which its `spec.suspension` is derived.
//!
//! `pause`, `resume` and `rollout` are the operations. `suspensions` decides what a pause must suspend,
//! `lifting` finds the pauses that a request means, `suspender` makes the writes of both, and
//! `delivery` watches the members afterwards. `scope` reads what each of them needs. `versions` keeps what was
//! paused, for a rollout to return to.

mod delivery;
mod expiry;
mod lifting;
mod pause;
mod pending;
mod request;
mod resume;
mod rollout;
mod scheduling;
mod scope;
mod status;
mod suspender;
mod suspensions;
mod versions;

use std::sync::Arc;

pub use self::suspender::TURN;

use crate::engine::OperationKind;
use crate::engine::{Backend, Engine, job_kind};

#[derive(Clone)]
pub struct Propagation(pub Engine);

impl Propagation {
    pub fn job_kinds(backend: &Backend) -> Vec<Arc<dyn OperationKind>> {
        vec![
            job_kind::<pause::Pause>(backend),
            job_kind::<resume::Resume>(backend),
            job_kind::<rollout::Rollout>(backend),
            job_kind::<rollout::Revert>(backend),
        ]
    }
}
