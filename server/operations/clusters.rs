//! Joins and unjoins member clusters. See docs/clusters.md.
//!
//! `join` is one call, which makes the accounts and Secrets of `enrolment`. `unjoin` plans a job.

mod enrolment;
mod join;
mod unjoin;

use std::sync::Arc;

use tokio::sync::Mutex;

use crate::engine::OperationKind;
use crate::engine::{Backend, Engine, job_kind};
use crate::fleet::EndpointRule;

#[derive(Clone)]
pub struct Clusters {
    engine: Engine,
    endpoints: Arc<[EndpointRule]>,
    /// Karmada accepts a duplicate cluster ID, so joins take turns between that check and the write.
    joining: Arc<Mutex<()>>,
}

impl Clusters {
    pub fn new(engine: Engine, endpoints: Vec<EndpointRule>) -> Self {
        Self {
            engine,
            endpoints: endpoints.into(),
            joining: Arc::default(),
        }
    }

    pub fn job_kinds(backend: &Backend) -> Vec<Arc<dyn OperationKind>> {
        vec![job_kind::<unjoin::Unjoin>(backend)]
    }
}
