//! The cells that change as time passes, such as an age.
//!
//! The API server prints each row once, when it changes. For such a cell, the cache finds the moment
//! that it counts from, checks that against what was printed, and prints it anew for each answer.

use jiff::Timestamp;
use karmada_gateway_proto::v1::Column;
use model::object::Object;
use model::resource_type::ResourceType;
use serde_json::Value;

use crate::base::ago;
use crate::fleet::Row;

/// For the time on the way, and for clocks that differ.
const TOLERANCE_SECONDS: i64 = 90;

pub struct Clock {
    pub cell: usize,
    since: Timestamp,
    /// For a cell such as `3 (5m ago)`, the number.
    count: Option<u32>,
}

impl Clock {
    /// The cell, as JSON.
    pub fn print(&self, now: Timestamp) -> String {
        let mut cell = match self.count {
            Some(count) => format!("\"{count} ("),
            None => String::from('"'),
        };
        ago::print(now.duration_since(self.since).as_secs(), &mut cell);
        cell + if self.count.is_some() {
            " ago)\""
        } else {
            "\""
        }
    }
}

/// The row's clocks; `None` if it has a time that cannot be kept current.
pub fn find(
    kind: &ResourceType,
    columns: &[Column],
    row: &Row,
    status: impl Fn() -> Value,
    now: Timestamp,
) -> Option<Box<[Clock]>> {
    let mut clocks = Vec::new();
    for (cell, (column, text)) in columns.iter().zip(&row.item.cells).enumerate() {
        let is_time =
            ago::is_column(column) || ["Restarts", "Duration"].contains(&column.name.as_str());
        // Parsed, because API servers escape the brackets of `<invalid>`, a time in the future.
        let Some(text) = is_time.then(|| text.parse::<String>().ok()).flatten() else {
            continue;
        };
        let restarts = text
            .strip_suffix(" ago)")
            .and_then(|text| text.split_once(" ("));
        let (count, span) = restarts.map_or((None, text.as_str()), |(count, span)| {
            (count.parse().ok(), span)
        });
        if ago::parse(span).is_none() && span != "<invalid>" {
            continue;
        }
        let moments = match (kind.group(), &*kind.kind, column.name.as_str()) {
            (_, _, "Age") => Vec::from_iter(row.created),
            ("", "Pod", "Restarts") => last_restarts(&status()),
            ("batch", "CronJob", "Last Schedule") => {
                Vec::from_iter(time(&status(), "/lastScheduleTime"))
            }
            ("batch", "Job", "Duration") => match status() {
                done if done["completionTime"].is_string() => continue,
                running => Vec::from_iter(time(&running, "/startTime")),
            },
            // A custom resource's own text.
            (_, _, "Restarts" | "Duration") if column.r#type != "date" => continue,
            _ => return None,
        };
        let since = moments
            .into_iter()
            .find(|since| agrees(span, *since, now))?;
        clocks.push(Clock { cell, since, count });
    }
    Some(clocks.into())
}

fn time(object: &Value, pointer: &str) -> Option<Timestamp> {
    object.text(pointer).parse().ok()
}

/// The moments that a pod's restarts may count from, the likeliest first. Ordinary init containers
/// count only until the pod is initialized, and sidecars throughout.
fn last_restarts(status: &Value) -> Vec<Timestamp> {
    let restarted = |container: &Value| time(container, "/lastState/terminated/finishedAt");
    let init = status.items("/initContainerStatuses").iter();
    let is_done = |container: &&Value| container["state"]["terminated"]["exitCode"] == 0;
    let lasting = init.clone().filter(|container| !is_done(container));
    let lasting = lasting.chain(status.items("/containerStatuses"));
    let mut moments = [
        lasting.filter_map(restarted).max(),
        init.filter_map(restarted).max(),
    ];
    let mut conditions = status.items("/conditions").iter();
    if !conditions
        .any(|condition| condition["type"] == "Initialized" && condition["status"] == "True")
    {
        moments.reverse();
    }
    moments.into_iter().flatten().collect()
}

/// Whether the server could have printed `span` for that moment, about now.
fn agrees(span: &str, since: Timestamp, now: Timestamp) -> bool {
    let as_printed = |seconds| {
        let mut text = String::new();
        ago::print(seconds, &mut text);
        ago::parse(&text)
    };
    let age = now.duration_since(since).as_secs();
    (as_printed(age - TOLERANCE_SECONDS)..=as_printed(age + TOLERANCE_SECONDS))
        .contains(&ago::parse(span))
}
