//! What `sortBy` means.

use std::cmp::{Ordering, Reverse};

use jiff::Timestamp;
use karmada_gateway_proto::v1::{Column, View};
use model::quantity::Quantity;
use model::text::plain;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::rank;
use crate::base::ago;
use crate::base::error::{Error, Result};
use crate::base::sort_key::{SortKey, Token};
use crate::cache::{Entry, Heading, Place, Sorter};
use crate::fleet::{Form, Row};

const BUILT_IN: &str = "name, namespace, cluster, age, a field such as .metadata.uid";

pub struct Order {
    by: By,
    is_descending: bool,
    now: Timestamp,
}

#[derive(Debug)]
enum By {
    Cluster,
    Namespace,
    Name,
    Age,
    Column(String),
    Field(Vec<String>),
}

/// A row's place in an order. It is whole in itself, so a page token can hold one.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    value: SortKey,
    pub cluster: String,
    key: String,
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
            now: Timestamp::now(),
        })
    }

    pub fn reads_objects(&self) -> bool {
        matches!(self.by, By::Field(_))
    }

    pub fn value(&self, row: &Row, columns: &[Column]) -> SortKey {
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
            By::Age => row
                .created
                .map(|time| vec![Token::Number(-time.as_nanosecond())]),
            By::Column(name) => {
                let cell = index_of(name, columns)
                    .and_then(|index| Some((&columns[index], item.cells.get(index)?)));
                cell.and_then(|(column, cell)| {
                    cell_tokens(column, &cell.parse().ok()?, self.now.as_second())
                })
            }
            By::Field(names) => {
                let object = item.object.as_ref().and_then(|object| object.parse().ok());
                object.and_then(|object| tokens(descend(&object, names)?))
            }
        };
        match value {
            Some(tokens) if self.is_descending => SortKey::Descending(Reverse(tokens)),
            Some(tokens) => SortKey::Ascending(tokens),
            None => SortKey::Missing,
        }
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

impl Sorter for Order {
    fn key(&self, entry: &Entry, heading: &Heading) -> SortKey {
        let form = Form {
            view: View::Table,
            keeps_objects: self.reads_objects(),
        };
        let row = entry.row(&heading.cluster, form, self.now);
        row.map_or(SortKey::Missing, |row| self.value(&row, &heading.columns))
    }

    fn index_name(&self, columns: &[Column]) -> Option<String> {
        let lasts = |column: &Column| !ago::is_column(column) && column.name != "Duration";
        let is_worth_keeping = match &self.by {
            By::Column(name) => index_of(name, columns).is_some_and(|at| lasts(&columns[at])),
            _ => true,
        };
        is_worth_keeping.then(|| format!("{:?} {}", self.by, self.is_descending))
    }
}

impl Position {
    pub fn new(value: SortKey, cluster: &str, key: &str) -> Self {
        Self {
            value,
            cluster: cluster.to_owned(),
            key: key.to_owned(),
        }
    }

    /// The same place among one cluster's objects. Equal values are ordered by cluster, and then by key.
    pub fn within(&self, cluster: &str) -> Place {
        let key = match rank(cluster).cmp(&rank(&self.cluster)) {
            Ordering::Less => char::MAX.to_string(),
            Ordering::Equal => self.key.clone(),
            Ordering::Greater => String::new(),
        };
        (self.value.clone(), key.into())
    }
}

impl Ord for Position {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_name = || (rank(&self.cluster), &self.key).cmp(&(rank(&other.cluster), &other.key));
        self.value.cmp(&other.value).then_with(by_name)
    }
}

impl PartialOrd for Position {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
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

fn cell_tokens(column: &Column, cell: &Value, now: i64) -> Option<Vec<Token>> {
    // "3 (5m ago)" would move between pages as time passes.
    let text = plain(cell);
    let text = text.split(" (").next().unwrap_or_default();
    match (text, ago::parse(text)) {
        ("" | "<none>" | "<unknown>", _) => None,
        // As a moment, or every row would pass the page token again as it aged.
        (_, Some(seconds)) if ago::is_column(column) => {
            Some(vec![Token::Number((seconds - now).into())])
        }
        (_, Some(seconds)) if column.name == "Duration" => {
            Some(vec![Token::Number(seconds.into())])
        }
        _ => tokens(&text.into()),
    }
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
