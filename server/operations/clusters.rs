//! The member clusters: showing, joining and unjoining them. See docs/clusters.md.

mod arrivals;
mod enrolment;
mod join;
mod summary;
mod unjoin;

use std::sync::Arc;

use model::finding::codes;
use tokio::sync::Mutex;

use crate::fleet::{EndpointRule, Fleet};
use crate::jobs::{JobKind, Jobs};
use crate::store::Store;

codes! {
    NotReadyYet         "NOT_READY_YET"        Warning
    Rescheduled         "RESCHEDULED"          Warning
    SecretsUnowned      "SECRETS_UNOWNED"      Warning
    WouldOverwrite      "WOULD_OVERWRITE"      Risk
    ArrivalsUnknown     "ARRIVALS_UNKNOWN"     Risk
    InsecureEndpoint    "INSECURE_ENDPOINT"    Risk
    StaleSecret         "STALE_SECRET"         Risk
    ClusterNotTidied    "CLUSTER_NOT_TIDIED"   Risk
    OnlyCopy            "ONLY_COPY"            Risk
    BreachesPause       "BREACHES_PAUSE"       Risk
    PullMember          "PULL_MEMBER"          Blocker
    ClusterUnreachable  "CLUSTER_UNREACHABLE"  Blocker
    SchedulingSuspended "SCHEDULING_SUSPENDED" Blocker
    SharedCredentials   "SHARED_CREDENTIALS"   Blocker
}

#[derive(Clone)]
pub struct Clusters {
    fleet: Fleet,
    store: Store,
    jobs: Jobs,
    endpoints: Arc<[EndpointRule]>,
    /// Karmada accepts a duplicate cluster ID, so joins take turns between that check and the write.
    joining: Arc<Mutex<()>>,
}

impl Clusters {
    pub fn new(fleet: Fleet, store: Store, jobs: Jobs, endpoints: Vec<EndpointRule>) -> Self {
        Self {
            fleet,
            store,
            jobs,
            endpoints: endpoints.into(),
            joining: Arc::default(),
        }
    }

    pub fn job_kinds(fleet: &Fleet) -> Vec<Arc<dyn JobKind>> {
        vec![Arc::new(unjoin::UnjoinJob(fleet.clone()))]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use model::finding::FindingCode;

    #[test]
    fn the_manual_lists_every_code_with_its_severity() {
        Code::assert_listed_in(include_str!("../../docs/clusters.md"));
    }
}
