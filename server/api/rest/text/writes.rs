use karmada_gateway_proto::v1::WriteResponse;
use model::text::printable;

use super::{footnotes, headed};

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
        let rows = response.impact.iter().map(|it| {
            vec![
                it.cluster.clone(),
                it.object.clone().unwrap_or_default().to_string(),
                word(&it.fate()),
                if it.managed { "Y" } else { "N" }.to_owned(),
            ]
        });
        text += &format!("\n{}", headed("CLUSTER OBJECT FATE MANAGED", rows));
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
