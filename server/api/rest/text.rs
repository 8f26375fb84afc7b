//! Answers laid out for a terminal, in kubectl's manner.

mod description;
mod diagnosis;
mod explanation;
mod list;
mod top;
mod trace;
mod writes;

use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::ClusterStatus;
use model::text::{printable, table};

pub use self::description::description;
pub use self::diagnosis::diagnosis;
pub use self::explanation::{api_resources, explanation};
pub use self::list::{Layout, list};
pub use self::top::{top_nodes, top_pods};
pub use self::trace::trace;
pub use self::writes::writes;

/// Rows under headings that are separated by spaces.
fn headed(headings: &str, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let headings = headings.split(' ').map(str::to_owned).collect();
    table(&[headings].into_iter().chain(rows).collect::<Vec<_>>())
}

/// What follows a table: each failed cluster, each warning, and how to go on.
fn footnotes(clusters: &[ClusterStatus], warnings: &[String], next_page_token: &str) -> String {
    let failed = clusters.iter().filter(|status| !status.ok);
    let failed = failed.map(|status| {
        format!(
            "Error: {}: {}: {}",
            status.name,
            status.reason(),
            status.message()
        )
    });
    let warnings = warnings.iter().map(|warning| format!("Warning: {warning}"));
    let more = (!next_page_token.is_empty()).then(|| format!("More: pageToken={next_page_token}"));
    failed
        .chain(warnings)
        .chain(more)
        .map(|line| printable(&line) + "\n")
        .collect()
}

/// A titled block, with every line of `body` indented; nothing if there is no body.
fn section(title: &str, body: &str) -> String {
    let lines = body
        .lines()
        .map(|line| format!("  {}", printable(line)).trim_end().to_owned() + "\n");
    match body {
        "" => String::new(),
        _ => format!("{}:\n{}", printable(title), lines.collect::<String>()),
    }
}

fn age(time: Option<Timestamp>) -> String {
    match time.map(|time| Timestamp::now().seconds.saturating_sub(time.seconds).max(0)) {
        None => String::new(),
        Some(seconds @ ..120) => format!("{seconds}s"),
        Some(seconds @ ..7200) => format!("{}m", seconds / 60),
        Some(seconds @ ..172_800) => format!("{}h", seconds / 3600),
        Some(seconds) => format!("{}d", seconds / 86400),
    }
}
