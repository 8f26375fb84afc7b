//! The one path of every write.
//!
//! ```text
//! request -> plan -> snapshot -> predict -> guards -> gate -> write, or job
//! ```
//!
//! An operation opens a `Plan`, and tries its writes on the plan's dry-run `Writer`, which records
//! them as changes. `Plan::review` has the `Reader` read what those touch, predicts their effects,
//! and runs every one of the `guards`. `Review::approve` is the gate, and the only source of a
//! `Writer` that stores. Work that outlasts a call is an `Operation`: `Engine::submit` puts it
//! through the same gate and starts its job, whose steps get a `Worker`. A retry or an
//! approval takes what is left of the job through it again, in `replan`.

mod guards;
mod karmada;
mod operation;
pub mod pauses;
mod plan;
pub mod preserving;
mod reader;
mod replan;
mod request;
mod restart;
mod review;
mod rewriting;
pub mod settling;
mod worker;

use std::sync::Arc;

pub use self::karmada::KarmadaApi;
pub use self::operation::{Operation, OperationKind, Outcome, Proposal, Step, job_kind};
pub use self::plan::Plan;
pub use self::reader::{ALL_NAMESPACES, Reader};
pub use self::replan::Remainder;
pub use self::request::{GateOptions, WriteRequest};
pub use self::review::{Review, spelt_out};
pub use self::rewriting::{Rewriting, is_overtaken, require_own_secrets, unreadable_overrides};
pub use self::worker::{Worker, read_live, read_members};
use crate::cache::Cache;
use crate::fleet::Fleet;
use crate::jobs::Jobs;
use crate::store::Store;

#[derive(Clone)]
pub struct Engine {
    pub backend: Backend,
    pub jobs: Jobs,
    /// Whether the gateway may set NoExecute taints.
    pub allows_no_execute: bool,
    /// The kinds of job that always need the approval of someone other than their starter.
    pub other_approver_for: Arc<[String]>,
    pub operations: Arc<[Arc<dyn OperationKind>]>,
}

/// What calls and jobs both work with.
#[derive(Clone)]
pub struct Backend {
    pub fleet: Fleet,
    pub cache: Cache,
    pub store: Store,
}
