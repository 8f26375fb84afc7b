//! Taints, the policies that set them, and the evictions that they cause. See docs/failover.md.

mod evictions;
mod forecast;
mod judging;
mod policies;
mod policy_rules;
mod rescue;
mod tainting;

use karmada_gateway_proto::v1::{Finding, Forecast};
use model::finding::codes;

pub use self::judging::can_evict;
use crate::fleet::Fleet;

codes! {
    PreviewLimits     "PREVIEW_LIMITS"      Warning
    NothingEvicted    "EVICTS_NOTHING"      Warning
    NoSuchTaint       "NO_SUCH_TAINT"       Warning
    EvictionsContinue "EVICTIONS_CONTINUE"  Warning
    PolicyIneffective "POLICY_INEFFECTIVE"  Warning
    PolicyDoubtful    "POLICY_DOUBTFUL"     Warning
    TaintsLeft        "TAINTS_LEFT"         Warning
    NotRescued        "NOT_RESCUED"         Warning
    Stranded          "STRANDED"            Risk
    Orphaned          "ORPHANED"            Risk
    HurtByPause       "HURT_BY_PAUSE"       Risk
    ClaimDeleted      "CLAIM_DELETED"       Risk
    ContentsDeleted   "CONTENTS_DELETED"    Risk
    TolerationAdded   "TOLERATION_ADDED"    Risk
    NoExecuteDisabled "NO_EXECUTE_DISABLED" Blocker
    CannotRescue      "CANNOT_RESCUE"       Blocker
}

#[derive(Clone)]
pub struct Failover {
    fleet: Fleet,
    allows_no_execute: bool,
}

/// What a write would evict.
#[derive(Default)]
pub struct Preview {
    pub forecasts: Vec<Forecast>,
    pub findings: Vec<Finding>,
}

impl Failover {
    pub fn new(fleet: Fleet, allows_no_execute: bool) -> Self {
        Self {
            fleet,
            allows_no_execute,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use model::finding::FindingCode;

    #[test]
    fn the_manual_lists_every_code_with_its_severity() {
        Code::assert_listed_in(include_str!("../../docs/failover.md"));
    }
}
