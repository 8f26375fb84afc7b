//! Ends the pauses that a rollback leaves nothing to hold.

use std::collections::BTreeSet;

use model::binding::Binding;
use model::cluster_set::ClusterSet;
use model::markers::claimant;
use model::pause::PauseTarget;
use model::pause::ledger::Ledger;
use model::policy::Policy;
use serde_json::Value;

use super::job::RollbackRun;
use crate::base::error::Result;
use crate::engine::pauses::{PauseRecord, PauseSpec};
use crate::fleet::Right;

impl RollbackRun<'_> {
    pub async fn end_pauses(&self) -> Result<()> {
        let backend = self.worker.backend;
        let released: BTreeSet<_> = self.release.items.iter().map(|item| &item.key).collect();
        for mut pause in backend.store.standing_pauses::<PauseSpec>().await? {
            let mut covered = pause.terms.coverage.objects.iter();
            if !covered.any(|object| released.contains(&object.key))
                || !self.is_spent(&pause).await?
                || self.holds_beyond(&pause).await?
            {
                continue;
            }
            self.worker
                .log(format!("ending {pause}, which has nothing left to hold"))
                .await?;
            let members = backend.fleet.member_names().await?;
            let without_it = |holder: &Value| {
                let mut ledger = Ledger::of(holder);
                let held = ledger.pauses.remove(&pause.id);
                Ok(held.and_then(|_| ledger.patch(holder, &members)))
            };
            let coverage = &pause.terms.coverage;
            let bindings: Vec<_> = coverage
                .objects
                .iter()
                .filter(|object| object.policy.is_none())
                .map(|object| object.key.binding())
                .collect();
            for holder in coverage.policies.iter().chain(&bindings) {
                if self.worker.lookup(holder).await?.is_some() {
                    self.worker.plane.amend(holder, without_it).await?;
                }
            }
            pause.terms.clusters = ClusterSet::NONE;
            backend.store.end_pause(&pause.id, &pause.terms).await?;
        }
        Ok(())
    }

    /// Whether a cluster-wide policy carries it that selects more than it lists, or that is not the caller's to edit.
    async fn holds_beyond(&self, pause: &PauseRecord) -> Result<bool> {
        let coverage = &pause.terms.coverage;

        for key in coverage
            .policies
            .iter()
            .filter(|key| key.namespace != pause.terms.target.namespace())
        {
            let Some(policy) = self.worker.karmada.lookup::<Policy>(key).await? else {
                continue;
            };
            let may_edit = self
                .worker
                .plane
                .allows(&Right::new("patch", &key.kind, &key.namespace))
                .await?;
            let selectors = &policy.spec.resource_selectors;
            if !may_edit || !selectors.iter().all(|selector| coverage.lists(selector)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A freeze, and the pause of a policy that stays, also hold what comes later.
    async fn is_spent(&self, pause: &PauseRecord) -> Result<bool> {
        let PauseSpec {
            target,
            clusters,
            coverage,
            ..
        } = &pause.terms;
        match target {
            PauseTarget::Workload(_) => {}
            PauseTarget::Policy(policy) if self.worker.lookup(policy).await?.is_none() => {}
            _ => return Ok(false),
        }
        let is_held = |binding: &Binding| {
            let template = binding.template();
            let is_covered = coverage
                .objects
                .iter()
                .any(|object| object.key.names(&template))
                || claimant(binding).is_some_and(|policy| coverage.policies.contains(&policy));
            is_covered
                && binding
                    .clusters()
                    .into_iter()
                    .any(|cluster| clusters.contains(cluster))
        };
        let bindings = self.worker.karmada.bindings(target.namespace(), "").await?;
        Ok(!bindings.iter().any(is_held))
    }
}
