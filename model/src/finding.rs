//! Findings: what a write may harm, under the names by which a caller accepts that.

mod catalogue;
#[cfg(test)]
mod page;

use karmada_gateway_proto::v1::{Finding, ObjectRef, Severity};

pub use self::catalogue::Code;
use crate::error::{Error, Result};
use crate::key::Key;

/// The finding's code and severity alone, for someone who may not learn what it concerns.
pub fn withheld(finding: &Finding, why: &str) -> Finding {
    Finding {
        code: finding.code.clone(),
        severity: finding.severity,
        message: why.to_owned(),
        ..Finding::default()
    }
}

impl Code {
    pub fn finding(self, cluster: &str, object: Option<ObjectRef>, message: String) -> Finding {
        Finding {
            code: self.name().to_owned(),
            severity: self.severity().into(),
            object,
            cluster: cluster.to_owned(),
            message,
            differences: Vec::new(),
        }
    }

    pub fn about(self, key: &Key, cluster: &str, message: String) -> Finding {
        self.finding(cluster, Some(key.reference()), message)
    }

    pub fn is_among(self, accept: &[String]) -> bool {
        accept.iter().any(|code| code == self.name())
    }
}

/// Refuses a misspelt code, which would leave the caller wondering why a refusal stands.
pub fn check_accept(accept: &[String]) -> Result<()> {
    let is_known = |given: &&String| Code::ALL.iter().any(|code| code.name() == *given);
    let Some(unknown) = accept.iter().find(|given| !is_known(given)) else {
        return Ok(());
    };
    let risks = Code::ALL
        .iter()
        .filter(|code| code.severity() == Severity::Risk);
    let mut risks: Vec<_> = risks.map(|code| code.name()).collect();
    risks.sort_unstable();
    Err(Error::invalid(format!(
        "accept has the unknown code {unknown:?}; the risks are {}",
        risks.join(", ")
    )))
}

/// Whether a finding refuses a write that accepts these codes.
pub fn refuses(finding: &Finding, accept: &[String]) -> bool {
    match finding.severity() {
        Severity::Warning => false,
        Severity::Risk => !accept.contains(&finding.code),
        Severity::Blocker | Severity::Unspecified => true,
    }
}

/// The first of these findings, and how many follow.
pub fn summary(findings: &[Finding]) -> String {
    let mut detail = String::new();
    if let Some(first) = findings.first() {
        detail = format!("{}: {}", first.code, first.message);
        if first.severity() == Severity::Risk {
            detail += &format!("; to go ahead, add {:?} to accept", first.code);
        }
    }
    if findings.len() > 1 {
        detail += &format!(" (and {} more in findings)", findings.len() - 1);
    }
    detail
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accepting_lifts_a_risk_and_never_a_blocker() {
        let passes = |code: Code, accepted: &str| {
            !refuses(
                &code.finding("member1", None, String::new()),
                &[accepted.to_owned()],
            )
        };
        assert!(passes(Code::NotDelivered, ""));
        assert!(!passes(Code::CopyDeleted, "ORPHANED"));
        assert!(passes(Code::CopyDeleted, "COPY_DELETED"));
        assert!(!passes(Code::PullMember, "PULL_MEMBER"));
    }
}
