//! Removes what a failed job staged, as far as that cannot touch a member.
//!
//! The namespace stays: others may have begun to use it, and deleting it would delete their work.

use std::time::{Duration, Instant};

use karmada_gateway_proto::v1::ObjectState;
use model::binding::Binding;
use model::key::Key;
use model::markers::{self, claimant};
use model::object::Object;
use model::policy::without_clusters;
use serde_json::{Value, json};

use super::job::{MigrationRun, Phase};
use super::outline::{Group, Item};
use super::{definitions, extension, manifests};
use crate::base::concurrent::{each_at_once, map_at_once};
use crate::base::error::{Expected, Reason, Result};

/// Set on a policy before its templates are deleted. The new resourceVersion makes a commit that
/// is still in flight fail, and no later one is sent.
pub const ABANDONED: &str = "gateway.karmada.io/abandoned";

/// Past this, Karmada is taken to be ignoring a template.
const BINDING_TIME: Duration = Duration::from_secs(10);
const BINDING_TIME_PER_OBJECT: Duration = Duration::from_millis(100);

impl MigrationRun<'_> {
    /// True if nothing of any group is left.
    pub async fn unstage(&self) -> Result<bool> {
        self.let_karmada_catch_up().await?;
        let mut is_clean = true;
        for are_definitions in [false, true] {
            let wave = self
                .outline
                .groups
                .iter()
                .filter(|group| group.has_definitions() == are_definitions);
            is_clean &= !map_at_once(wave, |group| self.unstage_group(group))
                .await?
                .contains(&false);
        }
        each_at_once(&self.outline.definitions, |(key, _)| {
            definitions::delete_if_unused(self.worker, key)
        })
        .await?;
        Ok(is_clean)
    }

    /// A template that is deleted while Karmada is about to bind it would get its binding and Works afterwards, unseen.
    async fn let_karmada_catch_up(&self) -> Result<()> {
        let deadline = Instant::now()
            + BINDING_TIME
            + BINDING_TIME_PER_OBJECT * self.outline.items().count().try_into().unwrap_or(0);
        let worker = self.worker;
        let is_bound = async |item: &Item| {
            Ok(worker.lookup_ours(&item.key).await?.is_none()
                || Instant::now() > deadline
                || worker.karmada.binding(&item.key).await?.is_some()
                    && worker
                        .works(&item.instances())
                        .await?
                        .iter()
                        .all(Option::is_some))
        };
        each_at_once(self.outline.items(), |item| {
            worker.wait_for(format!("Karmada to bind {}", item.key), || is_bound(item))
        })
        .await
    }

    async fn unstage_group(&self, group: &Group) -> Result<bool> {
        let is_removed = match (self.phase(group).await?, group.is_extension) {
            (Phase::Released(_), _) => {
                self.worker
                    .log(format!(
                        "{} is committed, and stays with its objects",
                        group.policy
                    ))
                    .await?;
                false
            }
            (Phase::Staged(policy), true) => self.retract(group, &policy).await?,
            (Phase::Staged(policy), false) => self.abandon(group, &policy).await?,
            (Phase::Untouched, true) => true,
            (Phase::Untouched, false) => self.remove_templates(group, false).await?,
        };
        if !is_removed {
            return Ok(false);
        }
        for key in group.items.iter().map(|item| &item.overrides) {
            // The plan asks for rights on overrides only if it has any.
            let found = self.worker.lookup_ours(key).await;
            if let Some(overrides) = found.none_if(Reason::Forbidden)?.flatten() {
                self.worker.delete(key, &overrides).await?;
            }
        }
        self.worker
            .context
            .report(group.reports(ObjectState::Untouched), Vec::new())
            .await?;
        Ok(true)
    }

    async fn abandon(&self, group: &Group, policy: &Value) -> Result<bool> {
        let patch = json!({"metadata": {"annotations": {ABANDONED: "true"}}});
        let key = &group.policy;
        self.worker
            .patch(key, policy, &patch, format!("abandoning {key}"))
            .await?;
        // Without its policy, a template that stays would fall to the next one that matches.
        if !self.remove_templates(group, true).await? {
            return Ok(false);
        }
        self.worker.delete(key, policy).await?;
        Ok(true)
    }

    async fn remove_templates(&self, group: &Group, is_held: bool) -> Result<bool> {
        Ok(!map_at_once(&group.items, |item| {
            self.remove_template(group, item, is_held)
        })
        .await?
        .contains(&false))
    }

    /// False if the template has to stay.
    async fn remove_template(&self, group: &Group, item: &Item, is_held: bool) -> Result<bool> {
        let key = &item.key;
        if let Some(template) = self.worker.lookup_ours(key).await? {
            if let Some(danger) = self
                .danger_in_deleting(group, item, &template, is_held)
                .await?
            {
                self.leave(item, &danger).await?;
                return Ok(false);
            }
            self.detach_works(item).await?;
            self.worker.delete(key, &template).await?;
        }
        let awaited = format!("Karmada to remove the Works of {key}");
        self.worker.wait_for(awaited, || self.is_gone(item)).await?;
        self.worker
            .context
            .report(item.reports(ObjectState::Untouched, ""), Vec::new())
            .await?;
        Ok(true)
    }

    async fn detach_works(&self, item: &Item) -> Result<()> {
        let worker = self.worker;
        let are_detached = || async {
            let works = worker.works(&item.instances()).await?;
            let detached = map_at_once(works.iter().flatten(), |work| {
                worker.detach_staged_work(work)
            });
            Ok(!detached.await?.contains(&false))
        };
        worker
            .wait_for(
                format!("the Works of {} to be detached", item.key),
                are_detached,
            )
            .await
    }

    async fn leave(&self, item: &Item, danger: &str) -> Result<()> {
        let message = format!("{} stays staged, because {danger}", item.key);
        self.worker
            .context
            .report(
                item.reports(ObjectState::Staged, &message),
                vec![message.clone()],
            )
            .await
    }

    async fn danger_in_deleting(
        &self,
        group: &Group,
        item: &Item,
        template: &Value,
        is_held: bool,
    ) -> Result<Option<String>> {
        let rival = claimant(template).filter(|policy| *policy != group.policy);
        let cause = if let Some(rival) = rival {
            format!("{rival} has claimed it")
        } else if !is_held {
            "the policy that held it back is gone".to_owned()
        } else if !self.worker.plane.defined_by(template).await?.is_empty() {
            return Ok(Some("the control plane has objects of its type".to_owned()));
        } else if self.is_labelled_managed(item).await? {
            format!("the object is labelled {}", markers::MANAGED)
        } else {
            return Ok(None);
        };
        Ok(Some(format!(
            "{cause}, so deleting its template could delete the member's object"
        )))
    }

    async fn is_labelled_managed(&self, item: &Item) -> Result<bool> {
        let live = self.worker.live(&item.instances()).await?;
        Ok(live
            .objects()
            .map(|(_, object)| object)
            .any(markers::is_managed))
    }

    async fn is_gone(&self, item: &Item) -> Result<bool> {
        let worker = self.worker;
        // With a template there, the binding and the Works are another's.
        if worker.plane.lookup(&item.key).await?.is_some() {
            return Ok(true);
        } else if worker.karmada.binding(&item.key).await?.is_some() {
            return Ok(false);
        }
        let works: Vec<_> = worker
            .works(&item.instances())
            .await?
            .into_iter()
            .flatten()
            .collect();
        if works.iter().any(|work| !work.is_being_deleted())
            && !self.is_labelled_managed(item).await?
        {
            each_at_once(&works, |work| worker.drop_staged_work(work)).await?;
        }
        Ok(works.is_empty())
    }

    /// Takes the new clusters out of an extended policy, and restores it only when their Works are gone.
    async fn retract(&self, group: &Group, policy: &Value) -> Result<bool> {
        let key = &group.policy;
        for item in &group.items {
            if self.is_labelled_managed(item).await? {
                self.leave(
                    item,
                    &format!(
                        "the object is labelled {}, so removing its Work would write to it",
                        markers::MANAGED
                    ),
                )
                .await?;
                return Ok(false);
            }
        }
        let doing = format!("taking {} out of {key}", group.clusters.join(", "));
        self.worker
            .patch(
                key,
                policy,
                &without_clusters(policy, &group.clusters),
                doing,
            )
            .await?;
        each_at_once(&group.items, |Item { key, .. }| {
            let awaited = format!("Karmada to remove the new Works of {key}");
            self.worker
                .wait_for(awaited, || self.is_withdrawn(group, key))
        })
        .await?;
        if let Phase::Staged(policy) = self.phase(group).await? {
            self.worker
                .patch(
                    key,
                    &policy,
                    &manifests::end_extension_patch(),
                    format!("restoring {key}"),
                )
                .await?;
        }
        Ok(true)
    }

    async fn is_withdrawn(&self, group: &Group, key: &Key) -> Result<bool> {
        // `Abort` shows that the binding is not simply still from before the extension.
        let is_settled = |binding: Binding| {
            let is_out = |cluster: &String| {
                !extension::lists_all(&binding, std::slice::from_ref(cluster))
                    && !binding.clusters().contains(cluster.as_str())
            };
            binding.spec.conflict_resolution == "Abort"
                && binding.is_observed()
                && group.clusters.iter().all(is_out)
        };
        let is_unwanted = self
            .worker
            .karmada
            .binding(key)
            .await?
            .is_none_or(is_settled);
        let mut is_done = is_unwanted;
        for cluster in &group.clusters {
            let Some(work) = self.worker.karmada.work(key, cluster).await? else {
                continue;
            };
            is_done = false;
            if work.is_being_deleted() && work.preserves() {
                self.worker.let_work_go(&work).await?;
            } else if is_unwanted {
                self.worker.drop_staged_work(&work).await?;
            }
        }
        Ok(is_done)
    }
}
