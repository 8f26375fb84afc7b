//! Refuses a write whose risks the caller has not accepted.

use karmada_gateway_proto::v1::{Finding, Severity};
use model::finding;

use crate::base::error::{Error, Reason, Result};

pub fn refuse_unaccepted(findings: &[Finding], accept: &[String]) -> Result<()> {
    let stops = |finding: &&Finding| match finding.severity() {
        Severity::Warning => false,
        Severity::Risk => !accept.contains(&finding.code),
        Severity::Blocker | Severity::Unspecified => true,
    };
    let mut stopping: Vec<_> = findings.iter().filter(stops).cloned().collect();
    stopping.sort_by_key(|finding| finding.severity() == Severity::Risk);
    if stopping.is_empty() {
        Ok(())
    } else {
        Err(stop(Reason::Refused, stopping))
    }
}

/// The error that carries these findings, and quotes the first.
pub fn stop(reason: Reason, findings: Vec<Finding>) -> Error {
    reason
        .because(finding::summary(&findings))
        .with_findings(findings)
}

#[cfg(test)]
mod tests {
    use model::finding::{FindingCode, codes};

    use super::*;

    codes! {
        Note    "NOTE"    Warning
        Gamble  "GAMBLE"  Risk
        Other   "OTHER"   Risk
        Wall    "WALL"    Blocker
    }

    #[test]
    fn accepting_lifts_a_risk_and_never_a_blocker() {
        let passes = |code: Code, accept: &[&str]| {
            let accept: Vec<_> = accept.iter().map(|code| (*code).to_owned()).collect();
            refuse_unaccepted(&[code.finding("member1", None, String::new())], &accept).is_ok()
        };
        assert!(passes(Code::Note, &[]));
        assert!(!passes(Code::Gamble, &["OTHER"]));
        assert!(passes(Code::Gamble, &["GAMBLE"]));
        assert!(!passes(Code::Wall, &["WALL"]));
    }
}
