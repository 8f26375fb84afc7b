//! Answers laid out for a terminal, in kubectl's manner. Some have a layout of their own; `general` has the rest.

mod description;
mod diagnosis;
mod explanation;
pub mod general;
mod list;
mod overview;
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
pub use self::overview::{health, inventory};
pub use self::top::{top_nodes, top_pods};
pub use self::trace::trace;
pub use self::writes::writes;
use crate::base::ago;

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
    match body {
        "" => String::new(),
        _ => format!("{}:\n{}", printable(title), indented(body)),
    }
}

fn indented(text: &str) -> String {
    text.lines()
        .map(|line| format!("  {}", printable(line)).trim_end().to_owned() + "\n")
        .collect()
}

fn age(time: Option<Timestamp>) -> String {
    let mut text = String::new();
    if let Some(time) = time {
        ago::print(
            Timestamp::now().seconds.saturating_sub(time.seconds).max(0),
            &mut text,
        );
    }
    text
}
