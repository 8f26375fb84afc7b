//! Finds the evictions that a write would cause, by whichever route it comes.

use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::Taint;
use model::finding::FindingCode;
use model::key::key_of;
use model::kinds::{CLUSTER_PROPAGATION_POLICIES, CLUSTERS, PROPAGATION_POLICIES, TAINT_POLICIES};
use model::object::Object;
use model::resource_type::ResourceType;
use model::taints::{self, NO_EXECUTE};
use model::{CONTROL_PLANE, binding, policies};
use serde_json::Value;

use super::forecast::{Scene, eviction_delay};
use super::{Code, Failover, Preview, policy_rules};
use crate::base::error::{Error, Reason, Result, tolerating_refusal};
use crate::engine::holdings::claimant;
use crate::engine::{gate, lookup};
use crate::fleet::Api;

/// Whether a write to an object of this type can add a taint, or end a toleration.
pub fn can_evict(kind: &ResourceType) -> bool {
    [
        &CLUSTERS,
        &TAINT_POLICIES,
        &PROPAGATION_POLICIES,
        &CLUSTER_PROPAGATION_POLICIES,
    ]
    .iter()
    .any(|it| kind.is_version_of(it))
}

/// A Cluster with the taints of the policies that a change of its labels or fields brings it under.
async fn with_policy_taints(plane: &Api, before: &Value, after: &Value) -> Result<Value> {
    let is_alike = [
        "/metadata/labels",
        "/spec/provider",
        "/spec/region",
        "/spec/zones",
    ]
    .iter()
    .all(|path| before.pointer(path) == after.pointer(path));
    if is_alike {
        return Ok(after.clone());
    }
    let policies = tolerating_refusal(plane.list(&TAINT_POLICIES, "", "")).await?;
    let new = policies
        .iter()
        .filter(|it| policy_rules::targets(it, after) && !policy_rules::targets(it, before));
    Ok(policy_rules::with_taints(
        after,
        &Vec::from_iter(new.flat_map(taints::of)),
    ))
}

impl Failover {
    /// What the taints that are there would evict, once a propagation policy tolerates them less.
    async fn judge_tolerations(
        &self,
        plane: &Api,
        before: &Value,
        after: &Value,
    ) -> Result<Preview> {
        let (old, new) = (&before["spec"]["placement"], &after["spec"]["placement"]);
        let (mut preview, now) = (Preview::default(), Timestamp::now());
        if old["clusterTolerations"] == new["clusterTolerations"] {
            return Ok(preview);
        }
        let clusters = self.fleet.members(&[]).await?;
        let hostile = Vec::from_iter(clusters.iter().filter(|it| {
            let before = eviction_delay(old, it, now);
            eviction_delay(new, it, now)
                .is_some_and(|after| before.is_none_or(|before| after < before))
        }));
        if hostile.is_empty() {
            return Ok(preview);
        }
        let mut bindings = lookup::bindings(plane, after.namespace()).await?;
        for bound in &mut bindings {
            // A Lazy policy's bindings may lack its markers.
            let may_be_its = binding::applied_placement(bound).is_some()
                && policies::may_select(after, &binding::template(bound));
            let is_its = claimant(bound).map_or(may_be_its, |policy| policy == key_of(after));
            if is_its {
                bound["spec"]["placement"] = new.clone();
            }
            // What the taints do to another policy's workloads is not this write's doing.
            let applied = if is_its {
                new.to_string()
            } else {
                String::new()
            };
            bound.set_metadata("annotations", binding::APPLIED_PLACEMENT, &applied);
        }
        let scene = Scene {
            bindings: &bindings,
            clusters: &clusters,
            now,
        };
        hostile
            .iter()
            .for_each(|cluster| scene.forecast(cluster, &mut preview));
        Ok(preview)
    }

    /// Judges a write of a Cluster or a policy.
    pub async fn judge(
        &self,
        plane: &Api,
        before: Option<&Value>,
        after: &Value,
    ) -> Result<Preview> {
        let is_policy = after.group_kind() == (TAINT_POLICIES.group(), &TAINT_POLICIES.kind);
        let is_cluster = after.group_kind() == (CLUSTERS.group(), &CLUSTERS.kind);
        let is_placing = after.group_kind().0 == PROPAGATION_POLICIES.group()
            && after.kind().ends_with("PropagationPolicy");
        let after = &match before {
            Some(before) if is_placing => {
                return self.judge_tolerations(plane, before, after).await;
            }
            Some(before) if is_cluster => with_policy_taints(plane, before, after).await?,
            _ if is_policy || is_cluster => after.clone(),
            _ => return Ok(Preview::default()),
        };
        if before.is_some_and(|before| before["spec"] == after["spec"]) {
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
            return Err(gate::stop(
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
