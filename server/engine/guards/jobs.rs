//! Which writes would get in the way of a job that holds their objects.

use karmada_gateway_proto::v1::{Fate, Finding};
use model::finding::Code;
use model::key::Key;
use model::predict::Prediction;

use super::Case;
use crate::base::error::Result;
use crate::store::{Holder, Taken};

/// A write to a held object is refused. One that reaches it in a member by another way is a risk.
pub fn judge(case: &Case<'_>, prediction: &Prediction) -> Result<Vec<Finding>> {
    let holder = |key: &Key| {
        let holder = case.holders.get(&key.lock());
        holder.filter(|holder| {
            !case
                .engine
                .operation(&holder.kind)
                .is_ok_and(|kind| kind.allows_edits())
        })
    };
    let mut written = case.changes.iter().map(|change| &change.key);
    if let Some((key, holder)) = written.find_map(|key| Some((key, holder(key)?))) {
        return Err(Taken {
            object: key.lock(),
            by: Some(holder.clone()),
        }
        .into());
    }
    let effects = prediction
        .effects
        .iter()
        .filter(|effect| effect.fate != Fate::Blocked);
    let findings = effects.filter_map(|effect| {
        let Holder { job, kind, .. } = holder(&effect.key)?;
        let message = format!(
            "job {job}, a {kind}, holds {}, which this {} change in {}; let that job end, or cancel it",
            effect.key,
            effect.modal(),
            effect.cluster
        );
        Some(Code::BreachesJob.about(&effect.key, &effect.cluster, message))
    });
    Ok(findings.collect())
}
