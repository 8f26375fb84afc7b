//! The checks as a table, and then the manifests that would fix them.

use karmada_gateway_proto::v1::{Check, CheckState, Diagnosis};
use model::text::{printable, table};

pub fn diagnosis(diagnosis: &Diagnosis) -> String {
    let row = |check: &Check| {
        let state = match check.state() {
            CheckState::Ok => "ok",
            CheckState::Warning => "warning",
            _ => "FAILED",
        };
        [state, &check.name, &check.cluster, &check.message]
            .map(str::to_owned)
            .into()
    };
    let headings = ["STATE", "CHECK", "CLUSTER", "FINDING"]
        .map(str::to_owned)
        .into();
    let mut text = table(
        &[headings]
            .into_iter()
            .chain(diagnosis.checks.iter().map(row))
            .collect::<Vec<_>>(),
    );
    for fix in &diagnosis.fixes {
        text += &format!("\n# Apply in {}:\n{}", printable(&fix.cluster), fix.yaml);
    }
    text
}
