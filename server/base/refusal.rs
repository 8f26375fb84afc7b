//! The errors that carry findings.

use karmada_gateway_proto::v1::{Finding, Severity};
use model::finding;

use super::error::{Error, Reason, Result};

/// Refuses a write unless all its risks are accepted. The error has every finding, those that refuse it first.
pub fn refuse_unaccepted(findings: &[Finding], accept: &[String]) -> Result<()> {
    let (mut refusing, others): (Vec<_>, Vec<_>) = findings
        .iter()
        .cloned()
        .partition(|found| finding::refuses(found, accept));
    if refusing.is_empty() {
        return Ok(());
    }
    refusing.sort_by_key(|found| found.severity() == Severity::Risk);
    let detail = finding::summary(&refusing);
    Err(Reason::Refused
        .because(detail)
        .with_findings([refusing, others].concat()))
}

/// The error that carries these findings, and quotes the first.
pub fn failure(reason: Reason, findings: Vec<Finding>) -> Error {
    reason
        .because(finding::summary(&findings))
        .with_findings(findings)
}

pub fn refusal(finding: Finding) -> Error {
    failure(Reason::Refused, vec![finding])
}
