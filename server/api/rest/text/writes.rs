//! A line for each object that was written, as kubectl prints it, and then what that does to the members.

use karmada_gateway_proto::v1::WriteResponse;
use model::text::printable;

use super::{footnotes, general};

pub fn writes(response: &WriteResponse) -> String {
    let word = |value: &dyn std::fmt::Debug| format!("{value:?}").to_lowercase();
    let mut text = String::new();
    for result in &response.results {
        let mut line = format!(
            "{} {}",
            result.target.clone().unwrap_or_default(),
            word(&result.outcome())
        );
        line += if response.dry_run { " (dry run)" } else { "" };
        line.extend(result.message.iter().map(|message| format!("; {message}")));
        text += &(printable(&line) + "\n");
    }
    if !response.impact.is_empty() {
        text += &format!("\n{}", general::only(response, &["impact", "planId"]));
    }
    let findings = response
        .findings
        .iter()
        .map(|finding| format!("{}: {}", finding.code, finding.message));
    text + &footnotes(
        &[],
        &findings
            .chain(response.warnings.iter().cloned())
            .collect::<Vec<_>>(),
        "",
    )
}
