//! Checks the fields that the requests of this capability share.

use std::time::Duration;

use karmada_gateway_proto::v1::{PolicyName, WorkloadName};
use model::key::{Key, policy_types};
use model::labels::check_namespace;

use super::record::Target;
use crate::base::error::{Error, Result};
use crate::fleet::{Api, ApiPath};

const MAX_REASON_BYTES: usize = 1000;

/// The target that exactly one of these fields names. `choices` lists the fields, for the error.
pub async fn target(
    plane: &Api,
    (policy, workload, all): (&Option<PolicyName>, &Option<WorkloadName>, bool),
    choices: &str,
) -> Result<Target> {
    match (policy, workload, all) {
        (Some(PolicyName { namespace, name }), None, false) => {
            check_namespace(namespace)?;
            ApiPath::check_name(name)?;
            let [kind, _] = policy_types(!namespace.is_empty());
            Ok(Target::Policy(Key::new(kind, namespace, name)))
        }
        (None, Some(workload), false) => Ok(Target::Workload(plane.workload_key(workload).await?)),
        (None, None, true) => Ok(Target::Everything),
        _ => Err(Error::invalid(format!("give exactly one of {choices}"))),
    }
}

pub fn check_reason(reason: &str) -> Result<()> {
    match reason.len() > MAX_REASON_BYTES || reason.contains('\0') {
        true => Err(Error::invalid(format!(
            "reason may have {MAX_REASON_BYTES} bytes at most, and no NUL"
        ))),
        false => Ok(()),
    }
}

/// A time that is not negative, and a year at most.
pub fn span(
    field: &str,
    given: Option<karmada_gateway_proto::Duration>,
) -> Result<Option<Duration>> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    let checked = |given: karmada_gateway_proto::Duration| {
        let span = given.to_std().filter(|span| *span <= YEAR);
        span.ok_or_else(|| Error::invalid(format!("{field} must be between 0s and 8760h")))
    };
    given.map(checked).transpose()
}
