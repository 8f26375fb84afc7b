//! Taints, the policies that set them, and the evictions that they cause. See docs/failover.md.

mod forecast;
mod policies;
mod policy_rules;
mod rescue;
mod tainting;

use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::{Finding, Forecast, Taint};
use serde_json::Value;

use self::forecast::Scene;
use crate::error::{Error, Reason, Result};
use crate::finding::{self, FindingCode, codes};
use crate::fleet::{Api, CLUSTERS, CONTROL_PLANE, Fleet, ResourceType};
use crate::karmada::taints::{self, NO_EXECUTE};
use crate::karmada::{TAINT_POLICIES, lookup};
use crate::object::Object;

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

/// Whether a write to an object of this type can add a taint.
pub fn can_taint(kind: &ResourceType) -> bool {
    kind.is_version_of(&CLUSTERS) || kind.is_version_of(&TAINT_POLICIES)
}

impl Failover {
    pub fn new(fleet: Fleet, allows_no_execute: bool) -> Self {
        Self {
            fleet,
            allows_no_execute,
        }
    }

    /// Judges a write of a Cluster or a ClusterTaintPolicy, by whichever route it comes.
    pub async fn judge(
        &self,
        plane: &Api,
        before: Option<&Value>,
        after: &Value,
    ) -> Result<Preview> {
        let is_policy = after.group_kind() == (TAINT_POLICIES.group(), &TAINT_POLICIES.kind);
        let is_cluster = after.group_kind() == (CLUSTERS.group(), &CLUSTERS.kind);
        if !(is_policy || is_cluster)
            || before.is_some_and(|before| before["spec"] == after["spec"])
        {
            return Ok(Preview::default());
        }
        if is_policy {
            policy_rules::check(after).map_err(Error::invalid)?;
        }
        // Any edit of a policy may widen it. A new value ends the tolerations of the old one.
        let old = before
            .filter(|_| is_cluster)
            .map(taints::of)
            .unwrap_or_default();
        let is_new = |taint: &Taint| {
            old.iter().all(|it| {
                !taints::is_same(it, taint)
                    || it.value != taint.value
                    || it.added_at > taint.added_at
            })
        };
        let evicting = Vec::from_iter(
            taints::of(after)
                .into_iter()
                .filter(|it| it.effect == NO_EXECUTE && is_new(it)),
        );
        let Some(first) = evicting.first() else {
            return Ok(Preview::default());
        };
        if !self.allows_no_execute {
            let message = format!(
                "{} would evict workloads, and the gateway was not started with --allow-no-execute",
                taints::name(first)
            );
            return Err(finding::stop(
                Reason::Refused,
                vec![Code::NoExecuteDisabled.finding(
                    CONTROL_PLANE,
                    Some(after.reference()),
                    message,
                )],
            ));
        }
        let (bindings, mut clusters) =
            tokio::try_join!(lookup::bindings(plane, ""), self.fleet.members(&[]))?;
        let mut tainted = vec![after.clone()];
        if is_policy {
            let targets = clusters
                .iter()
                .filter(|it| policy_rules::targets(after, it));
            tainted = targets
                .map(|it| policy_rules::with_taints(it, &evicting))
                .collect();
            // Those that it taints at once are no refuge for each other.
            for cluster in clusters
                .iter_mut()
                .filter(|it| policy_rules::adds_now(after, it))
            {
                *cluster = policy_rules::with_taints(cluster, &evicting);
            }
        }
        let scene = Scene {
            bindings: &bindings,
            clusters: &clusters,
            now: Timestamp::now(),
        };
        let mut preview = Preview::default();
        tainted
            .iter()
            .for_each(|cluster| scene.forecast(cluster, &mut preview));
        let limits = "this cannot know whether the destinations have room, whether Karmada evicts at all, its default purge mode and timeout, or what is placed later";
        preview
            .findings
            .push(Code::PreviewLimits.finding(CONTROL_PLANE, None, limits.to_owned()));
        Ok(preview)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_code_with_its_severity() {
        Code::assert_listed_in(include_str!("../docs/failover.md"));
    }
}
