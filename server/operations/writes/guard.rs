//! What every write is checked for, beyond what the control plane checks itself.

use karmada_gateway_proto::v1::Finding;
use model::finding::{self, FindingCode, codes};
use model::resource_type::ResourceType;
use serde_json::Value;

use super::is_unchanged;
use crate::base::error::Result;
use crate::engine::gate::refuse_unaccepted;
use crate::engine::impact;
use crate::fleet::Api;
use crate::operations::failover::{self, Failover};
use crate::operations::propagation::Pauses;
use crate::queries::Resources;

codes! {
    PolicyInUse      "POLICY_DELETED"    Warning
    PartOfKarmada    "PART_OF_KARMADA"   Risk
    OrphanMayGo      "ORPHAN_MAY_GO"     Risk
    BreachesPause    "BREACHES_PAUSE"    Risk
}

pub struct Guard {
    pub pauses: Pauses,
    failover: Failover,
    accept: Vec<String>,
}

impl Resources {
    pub(super) async fn guard(&self, accept: &[String]) -> Result<Guard> {
        finding::check_accept(
            accept,
            &[
                Code::catalog(),
                impact::Code::catalog(),
                failover::Code::catalog(),
            ],
        )?;
        Ok(Guard {
            pauses: Pauses::standing(&self.store).await?,
            failover: self.failover.clone(),
            accept: accept.to_vec(),
        })
    }
}

impl Guard {
    /// Whether a write must be rehearsed, so that its result can be judged.
    pub fn is_watching(&self, kind: &ResourceType) -> bool {
        !self.pauses.is_empty() || failover::can_evict(kind)
    }

    /// The risks that were accepted; an error for any other.
    pub async fn judge(
        &self,
        plane: &Api,
        before: Option<&Value>,
        after: &Value,
    ) -> Result<Vec<Finding>> {
        if before.is_some_and(|before| is_unchanged(before, after)) {
            return Ok(Vec::new());
        }
        let mut after = after.clone();
        if let Some(before) = before.filter(|_| after["kind"] == "Scale") {
            let replicas = after["spec"].get("replicas").cloned().unwrap_or(0.into());
            after = before.clone();
            after["spec"]["replicas"] = replicas;
        }
        let breaches = self.pauses.against_edit(plane, before, &after).await?;
        let mut findings = Vec::from_iter(
            breaches
                .into_iter()
                .map(|it| it.finding(Code::BreachesPause)),
        );
        findings.extend(self.failover.judge(plane, before, &after).await?.findings);
        refuse_unaccepted(&findings, &self.accept)?;
        Ok(findings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_code_with_its_severity() {
        Code::assert_listed_in(include_str!("../../../docs/writing.md"));
        impact::Code::assert_listed_in(include_str!("../../../docs/writing.md"));
    }
}
