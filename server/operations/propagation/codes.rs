//! The findings of pauses, resumes and rollouts.

use karmada_gateway_proto::v1::Finding;
use model::finding::{FindingCode, codes};
use model::key::Key;

codes! {
    RemovalNotHeld   "REMOVAL_NOT_HELD"   Warning
    NewPolicies      "NEW_POLICIES_NOT_HELD" Warning
    SharedDependency "SHARED_DEPENDENCY"  Warning
    PolicyBusy       "POLICY_BUSY"        Warning
    PausedAlone      "PAUSED_ALONE"       Warning
    NothingAffected  "NOTHING_AFFECTED"   Warning
    StillPaused      "STILL_PAUSED"       Warning
    NewClusters      "NEW_CLUSTERS_NOT_HELD" Warning
    Breached         "PAUSE_BREACHED"     Warning
    NotAPause        "NOT_A_PAUSE"        Warning
    NeighboursPaused "NEIGHBOURS_PAUSED"  Risk
    AnothersPause    "ANOTHERS_PAUSE"     Risk
    PauseExpires     "PAUSE_EXPIRES"      Risk
    BreachesPause    "BREACHES_PAUSE"     Risk
    PlacementWaiting "PLACEMENT_WAITING"  Risk
    NotBound         "NOT_BOUND"          Blocker
    WaveHeld         "WAVE_HELD"          Blocker
    WaveFailed       "WAVE_FAILED"        Blocker
    TemplateChanged  "TEMPLATE_CHANGED"   Blocker
}

impl Code {
    pub fn about(self, key: &Key, cluster: &str, message: String) -> Finding {
        self.finding(cluster, Some(key.reference()), message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_code_with_its_severity() {
        Code::assert_listed_in(concat!(
            include_str!("../../../docs/pausing.md"),
            include_str!("../../../docs/rollouts.md")
        ));
    }
}
