//! Hands the objects to Karmada, with one patch for each policy.

use karmada_gateway_proto::v1::ObjectState;

use super::job::{Run, several_at_once};
use super::manifests;
use super::outline::Group;
use super::prove::with_items;
use super::undo::ABANDONED;
use super::verify::Baseline;
use crate::error::{Error, Reason, Result};
use crate::jobs::Change;
use crate::karmada::PROPAGATION_POLICIES;
use crate::object::Object;

impl Run<'_> {
    pub async fn commit(&self) -> Result<()> {
        several_at_once(
            self.outline
                .groups
                .iter()
                .map(|group| self.commit_group(group))
                .collect(),
        )
        .await
        .map(drop)
    }

    async fn commit_group(&self, group: &Group) -> Result<()> {
        let name = format!(
            "PropagationPolicy {}/{}",
            self.outline.namespace, group.policy
        );
        let policy = self.on_plane(&PROPAGATION_POLICIES, &group.policy).await?;
        let Some(policy) =
            policy.filter(|policy| self.is_ours(policy) && policy.annotation(ABANDONED).is_empty())
        else {
            return Err(Reason::Refused
                .because(format!("{name} was deleted or replaced before the commit")));
        };
        if !manifests::is_staged(&policy) {
            return match self.baselines(group).await? {
                Some(_) => Ok(()),
                None => Err(Reason::Refused.because(format!(
                    "something else changed {name} before the commit; check its objects"
                ))),
            };
        }
        // Nothing locks the member, and a resumed job's proof may be hours old: prove it again now.
        let live = self.prove_all(&with_items(group)).await?;
        let baselines = several_at_once(
            live.iter()
                .map(|live| Baseline::take(&self.member, live))
                .collect(),
        )
        .await?;
        let intent = Change {
            note: Some((
                group.policy.clone(),
                serde_json::to_value(baselines).map_err(Error::internal)?,
            )),
            objects: self.outline.results(group, ObjectState::Committed, ""),
            ..Change::event(format!("lifting the suspension of {name}"))
        };
        self.context.record(intent).await?;
        self.plane
            .patch_unchanged(&PROPAGATION_POLICIES, &policy, &manifests::commit_patch())
            .await
            .map(drop)
    }

    /// What was recorded of each item just before the group's commit.
    pub async fn baselines(&self, group: &Group) -> Result<Option<Vec<Baseline>>> {
        self.context.note(&group.policy).await
    }
}
