//! What `sortBy` means.

use std::cmp::Ordering;

use karmada_gateway_proto::v1::{Column, View};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::chunk::Row;
use super::rank;
use crate::error::{Error, Result};
use crate::quantity::Quantity;
use crate::text::plain;

const BUILT_IN: &str = "name, namespace, cluster, age, a field such as .metadata.uid";

pub struct Order {
    by: By,
    is_descending: bool,
    /// In Unix seconds.
    now: i128,
}

enum By {
    Cluster,
    Namespace,
    Name,
    Age,
    Column(String),
    Field(Vec<String>),
}

/// A row's place in an order. It is whole in itself, so a page token can hold one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Position {
    /// `None` if the row lacks the value, which puts it last.
    value: Option<Vec<Token>>,
    cluster: String,
    key: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Token {
    Number(i128),
    Text(String),
}

impl Order {
    pub fn parse(text: &str, view: View) -> Result<Self> {
        let name = text.strip_prefix('-').unwrap_or(text);
        let path = name.trim_matches(['{', '}']);
        let by = match name.to_lowercase().as_str() {
            _ if text.is_empty() => By::Cluster,
            "cluster" => By::Cluster,
            "namespace" => By::Namespace,
            "name" => By::Name,
            "age" => By::Age,
            _ if path.starts_with('.') => By::Field(field_names(path)),
            column if view == View::Table => By::Column(column.to_owned()),
            _ => {
                return Err(Error::invalid(format!(
                    "cannot sort by {name:?}; sortBy takes {BUILT_IN}, or with view=table a column"
                )));
            }
        };
        if view == View::Metadata && matches!(by, By::Field(_)) && !path.starts_with(".metadata.") {
            return Err(Error::invalid(format!(
                "cannot sort by {name:?}, which the metadata view lacks"
            )));
        }
        Ok(Self {
            by,
            is_descending: name != text,
            now: jiff::Timestamp::now().as_second().into(),
        })
    }

    pub fn reads_objects(&self) -> bool {
        matches!(self.by, By::Field(_))
    }

    pub fn position(&self, row: &Row, columns: &[Column]) -> Position {
        let item = &row.item;
        let verbatim = |text: &str| Some(vec![Token::Text(text.to_owned())]);
        let value = match &self.by {
            By::Cluster => {
                let (is_member, name) = rank(&item.cluster);
                Some(vec![
                    Token::Number(is_member.into()),
                    Token::Text(name.to_owned()),
                ])
            }
            By::Namespace => verbatim(&item.namespace),
            By::Name => verbatim(&item.name),
            By::Age => (row.created.parse::<jiff::Timestamp>().ok())
                .map(|time| vec![Token::Number(-time.as_nanosecond())]),
            By::Column(name) => {
                let cell = index_of(name, columns)
                    .and_then(|index| Some((&columns[index], item.cells.get(index)?)));
                cell.and_then(|(column, cell)| cell_tokens(column, &cell.parse().ok()?, self.now))
            }
            By::Field(names) => {
                let object = item.object.as_ref().and_then(|object| object.parse().ok());
                object.and_then(|object| tokens(descend(&object, names)?))
            }
        };
        Position {
            value,
            cluster: item.cluster.clone(),
            key: row.key(),
        }
    }

    pub fn compare(&self, a: &Position, b: &Position) -> Ordering {
        let by_value = match (&a.value, &b.value) {
            (Some(a), Some(b)) if self.is_descending => b.cmp(a),
            (Some(a), Some(b)) => a.cmp(b),
            (a, b) => a.is_none().cmp(&b.is_none()),
        };
        by_value.then_with(|| (rank(&a.cluster), &a.key).cmp(&(rank(&b.cluster), &b.key)))
    }

    /// Refuses a column that no cluster has, or a field that no object has.
    pub fn check_known(&self, columns: &[Column], is_field_absent: bool) -> Result<()> {
        match &self.by {
            By::Column(name) if !columns.is_empty() && index_of(name, columns).is_none() => {
                let known: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
                Err(Error::invalid(format!(
                    "cannot sort by {name:?}; sortBy takes {BUILT_IN}, or a column: {}",
                    known.join(", ")
                )))
            }
            By::Field(names) if is_field_absent => Err(Error::invalid(format!(
                "cannot sort by .{}, which none of the objects has",
                names.join(".")
            ))),
            _ => Ok(()),
        }
    }
}

impl Position {
    pub fn has_value(&self) -> bool {
        self.value.is_some()
    }
}

fn index_of(name: &str, columns: &[Column]) -> Option<usize> {
    columns
        .iter()
        .position(|column| column.name.to_lowercase() == name)
}

/// The parts of `.spec.containers[0].name`. As in kubectl, `\.` is a dot within a name.
fn field_names(path: &str) -> Vec<String> {
    let path = path.replace("\\.", "\0").replace(']', "");
    let names = path.split(['.', '[']).skip(1);
    names.map(|name| name.replace('\0', ".")).collect()
}

fn descend<'a>(object: &'a Value, names: &[String]) -> Option<&'a Value> {
    names.iter().try_fold(object, |value, name| match value {
        Value::Array(elements) => elements.get(name.parse::<usize>().ok()?),
        _ => value.get(name),
    })
}

fn cell_tokens(column: &Column, cell: &Value, now: i128) -> Option<Vec<Token>> {
    // "3 (5m ago)" would move between pages as time passes.
    let text = plain(cell);
    let text = text.split(" (").next().unwrap_or_default();
    // Only the column tells 5m, the minutes, from 5m, the millicores.
    let is_time_ago = column.r#type == "date"
        || column.name.ends_with(" Seen")
        || column.name.starts_with("Last ");
    match (text, seconds(text)) {
        ("" | "<none>" | "<unknown>", _) => None,
        // As a moment, or every row would pass the page token again as it aged.
        (_, Some(seconds)) if is_time_ago => Some(vec![Token::Number(seconds - now)]),
        (_, Some(seconds)) if column.name == "Duration" => Some(vec![Token::Number(seconds)]),
        _ => tokens(&text.into()),
    }
}

/// A duration as API servers print it, such as `3d4h`.
fn seconds(text: &str) -> Option<i128> {
    const UNITS: [(char, i128); 5] = [
        ('y', 365 * 86400),
        ('d', 86400),
        ('h', 3600),
        ('m', 60),
        ('s', 1),
    ];
    let parts = text.split_inclusive(|c: char| !c.is_ascii_digit());
    parts
        .map(|part| {
            let (unit, length) = UNITS.iter().find(|(unit, _)| part.ends_with(*unit))?;
            Some(i128::from(part.trim_end_matches(*unit).parse::<u32>().ok()?) * length)
        })
        .sum()
}

/// A number or quantity by its size, and other text with each run of digits by its size.
fn tokens(value: &Value) -> Option<Vec<Token>> {
    let text = Some(plain(value)).filter(|_| !value.is_null())?;
    if let Some(quantity) = Quantity::parse(&text) {
        return Some(vec![Token::Number(quantity.nanos())]);
    }
    let characters: Vec<_> = text.chars().take(256).collect();
    let runs = characters.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let runs = runs.map(String::from_iter);
    Some(
        runs.map(|run| match Quantity::parse(&run) {
            Some(number) => Token::Number(number.nanos()),
            None => Token::Text(run),
        })
        .collect(),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn cells_are_ordered_by_what_they_mean() {
        let key = |name: &str, cell: &Value, now| {
            cell_tokens(
                &Column {
                    name: name.into(),
                    ..Default::default()
                },
                cell,
                now,
            )
        };
        for (name, ascending) in [
            ("Size", json!([2, 10, 10.5])),
            ("Restarts", json!(["0", "3 (5m ago)", "12 (1s ago)"])),
            ("Ready", json!(["0/2", "2/2", "10/10"])),
            ("Capacity", json!(["512Mi", "2Gi", "1Ti"])),
            ("CPU", json!(["100m", "1", "1500m", "2"])),
            ("Duration", json!(["45s", "2m30s", "10m", "3h", "2d1h"])),
            ("IP", json!(["10.0.0.9", "10.0.0.10", "10.0.1.1"])),
            ("Status", json!(["Failed", "Running"])),
        ] {
            let keys: Vec<_> = ascending
                .as_array()
                .unwrap()
                .iter()
                .map(|cell| key(name, cell, 0).unwrap())
                .collect();
            assert!(keys.is_sorted_by(|a, b| a < b), "{ascending}");
        }
        assert_eq!(key("Node", &json!("<none>"), 0), None);
        assert_eq!(
            key("Last Seen", &json!("5s"), 100),
            key("Last Seen", &json!("1m5s"), 160)
        );
    }

    #[test]
    fn a_field_is_named_as_for_kubectl() {
        let object = json!({"a": [{"b.c": 7}]});
        assert_eq!(
            descend(&object, &field_names(r".a[0].b\.c")),
            Some(&json!(7))
        );
        assert_eq!(descend(&object, &field_names(".a[1]")), None);
    }
}
