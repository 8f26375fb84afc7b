//! Checks the fields that the requests of this capability share.

use karmada_gateway_proto::v1::{PolicyName, WorkloadName};
use model::key::Key;
use model::kinds::policy_types;
use model::labels::check_namespace;
use model::pause::PauseTarget;

use crate::base::error::{Error, Result};
use crate::fleet::{Api, ApiPath};

const MAX_REASON_BYTES: usize = 1000;

/// The target that exactly one of these fields names. `choices` lists the fields, for the error.
pub async fn target(
    plane: &Api,
    (policy, workload, all): (&Option<PolicyName>, &Option<WorkloadName>, bool),
    choices: &str,
) -> Result<PauseTarget> {
    match (policy, workload, all) {
        (Some(PolicyName { namespace, name }), None, false) => {
            check_namespace(namespace)?;
            ApiPath::check_name(name)?;
            let [kind, _] = policy_types(!namespace.is_empty());
            Ok(PauseTarget::Policy(Key::new(kind, namespace, name)))
        }
        (None, Some(workload), false) => {
            Ok(PauseTarget::Workload(plane.workload_key(workload).await?))
        }
        (None, None, true) => Ok(PauseTarget::Everything),
        _ => Err(Error::invalid(format!("give exactly one of {choices}"))),
    }
}

pub fn check_reason(reason: &str) -> Result<()> {
    if reason.len() > MAX_REASON_BYTES || reason.contains('\0') {
        Err(Error::invalid(format!(
            "reason may have {MAX_REASON_BYTES} bytes at most, and no NUL"
        )))
    } else {
        Ok(())
    }
}

/// A reason as a job's log has it.
pub fn logged(reason: &str) -> &str {
    if reason.is_empty() {
        "no reason given"
    } else {
        reason
    }
}
