//! The layout of any message that has none of its own. It is made from the message's JSON.
//!
//! A field is a line `name: value`, and is left out if it is empty. A list of objects is a table, and what does not
//! fit in a cell is indented below its row. A Kubernetes object, or a reference to one, is `Kind namespace/name`.

use std::fmt;

use karmada_gateway_proto::v1::{ObjectRef, Problem};
use model::object::Object;
use model::text::{plain, printable, table};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{indented, section};

/// Fields that hold sentences. They are the last column, so that the others stay in view.
const PROSE: [&str; 2] = ["message", "detail"];
/// Anything deeper is shown as JSON.
const MAX_DEPTH: usize = 8;

pub fn message(message: &impl Serialize) -> String {
    match block(&fields_of(message)) {
        text if text.is_empty() => "Nothing found\n".to_owned(),
        text => text,
    }
}

/// Like `message`, for some of its fields.
pub fn only(message: &impl Serialize, names: &[&str]) -> String {
    let mut fields = fields_of(message);
    fields.retain(|(name, _)| names.contains(&name.as_str()));
    block(&fields)
}

pub fn problem(problem: &Problem) -> String {
    let mut fields = fields_of(problem);
    fields.retain(|(name, _)| {
        !["type", "title", "status", "reason", "detail"].contains(&name.as_str())
    });
    // A refusal's plan repeats its findings and its impact.
    let shown: Vec<_> = fields.iter().map(|(name, _)| name.clone()).collect();
    if let Some((_, Node::Object(plan))) = fields.iter_mut().find(|(name, _)| name == "plan") {
        plan.retain(|(name, _)| name != "dryRun" && !shown.contains(name));
    }
    format!(
        "Error: {}: {}\n{}",
        problem.reason,
        printable(&problem.detail),
        block(&fields)
    )
}

/// An object's fields that are not empty, in their order.
type Fields = Vec<(String, Node)>;

enum Node {
    /// What fits in a cell.
    Text(String),
    Object(Fields),
    List(Vec<Node>),
}

fn fields_of(message: &impl Serialize) -> Fields {
    let json = serde_json::value::to_raw_value(message).unwrap_or_default();
    match Node::of(&json, 0) {
        Some(Node::Object(fields)) => fields,
        _ => Vec::new(),
    }
}

impl Node {
    /// `None` if it is empty.
    fn of(json: &RawValue, depth: usize) -> Option<Self> {
        let text = json.get();
        match text.as_bytes().first()? {
            b'[' | b'{' if depth > MAX_DEPTH => Some(Self::Text(text.to_owned())),
            b'[' => Self::of_list(serde_json::from_str(text).ok()?, depth),
            b'{' => Self::of_object(serde_json::from_str(text).ok()?, depth),
            _ => Some(plain(&serde_json::from_str(text).ok()?))
                .filter(|text| !text.is_empty())
                .map(Self::Text),
        }
    }

    fn of_list(elements: Vec<&RawValue>, depth: usize) -> Option<Self> {
        let nodes: Vec<_> = elements
            .iter()
            .filter_map(|element| Self::of(element, depth + 1))
            .collect();
        // Words share a line; anything with a space in it gets its own.
        let words: Option<Vec<_>> = nodes
            .iter()
            .map(|node| node.text().filter(|text| !text.contains(' ')))
            .collect();
        match words {
            Some(words) if words.is_empty() => None,
            Some(words) => Some(Self::Text(words.join(","))),
            None => Some(Self::List(nodes)),
        }
    }

    fn of_object(entries: Entries, depth: usize) -> Option<Self> {
        if let Some(text) = entries
            .as_reference()
            .or_else(|| entries.as_difference())
            .filter(|_| depth > 0)
        {
            return Some(Self::Text(text));
        }
        let fields = entries
            .0
            .into_iter()
            .filter_map(|(name, value)| Some((name, Self::of(value, depth + 1)?)));
        let fields: Fields = fields.collect();
        (!fields.is_empty()).then_some(Self::Object(fields))
    }

    fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }
}

fn block<'a>(fields: impl IntoIterator<Item = &'a (String, Node)>) -> String {
    let each = fields.into_iter().map(|(name, node)| match node {
        Node::Text(text) => printable(&format!("{name}: {text}")) + "\n",
        Node::Object(fields) => section(name, &block(fields)),
        Node::List(nodes) => section(name, &list(nodes)),
    });
    each.collect()
}

fn list(nodes: &[Node]) -> String {
    let mut lines = String::new();
    let mut rows = Vec::new();
    for node in nodes {
        match node {
            Node::Text(text) => lines += &(printable(text) + "\n"),
            Node::Object(fields) => rows.push(fields),
            Node::List(nodes) => lines += &list(nodes),
        }
    }
    lines + &tabulated(&rows)
}

fn tabulated(rows: &[&Fields]) -> String {
    const MAX_COLUMNS: usize = 16;
    let mut columns: Vec<&str> = Vec::new();
    for row in rows {
        // A column that earlier rows lack goes after its neighbour in this one.
        let mut place = 0;
        for (name, _) in row.iter().filter(|(_, node)| node.text().is_some()) {
            match columns.iter().position(|column| column == name) {
                Some(found) => place = found + 1,
                None if columns.len() < MAX_COLUMNS => {
                    columns.insert(place, name);
                    place += 1;
                }
                None => {}
            }
        }
    }
    columns.sort_by_key(|column| PROSE.contains(column));
    // No row need have both, and then nothing else tells their order.
    if let [Some(before), Some(after)] =
        ["before", "after"].map(|name| columns.iter().position(|column| *column == name))
        && after < before
    {
        columns.swap(before, after);
    }
    let mut cells = vec![columns.iter().map(|column| heading(column)).collect()];
    for row in rows {
        let cell = |column: &&str| row.iter().find(|(name, _)| name == column)?.1.text();
        cells.push(
            columns
                .iter()
                .map(|column| cell(column).unwrap_or("-").to_owned())
                .collect(),
        );
    }
    let below = rows.iter().map(|row| {
        let rest = row
            .iter()
            .filter(|(name, node)| node.text().is_none() || !columns.contains(&name.as_str()));
        indented(&block(rest))
    });
    let table = table(&cells);
    let lines = table
        .split_inclusive('\n')
        .zip([String::new()].into_iter().chain(below));
    lines
        .map(|(line, below)| line.trim_start_matches('\n').to_owned() + &below)
        .collect()
}

/// Such as `RESTARTS-PODS` for `restartsPods`.
fn heading(name: &str) -> String {
    let mut heading = String::new();
    for character in name.chars() {
        heading.extend(character.is_ascii_uppercase().then_some('-'));
        heading.push(character.to_ascii_uppercase());
    }
    heading
}

/// A JSON object in the order of its text, which `serde_json::Map` does not keep.
struct Entries<'a>(Vec<(String, &'a RawValue)>);

impl Entries<'_> {
    fn get(&self, name: &str) -> Option<&str> {
        self.0
            .iter()
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.get())
    }

    fn has_only(&self, names: &[&str]) -> bool {
        self.0.iter().all(|(key, _)| names.contains(&key.as_str()))
    }

    fn as_reference(&self) -> Option<String> {
        let value = |name| serde_json::from_str::<Value>(self.get(name)?).ok();
        let kind = value("kind")?;
        let metadata = if self.has_only(&["apiVersion", "kind", "namespace", "name"]) {
            serde_json::json!({"namespace": value("namespace"), "name": value("name")})
        } else {
            value("metadata")?
        };
        let reference = ObjectRef {
            kind: plain(&kind),
            namespace: metadata.text("/namespace").to_owned(),
            name: metadata.text("/name").to_owned(),
            ..Default::default()
        };
        Some(reference.to_string())
    }

    fn as_difference(&self) -> Option<String> {
        let path: String = serde_json::from_str(self.get("path")?).ok()?;
        let [live, proposed] = ["live", "proposed"].map(|side| self.get(side).unwrap_or("(none)"));
        self.has_only(&["path", "live", "proposed"])
            .then(|| format!("{path}: {live} -> {proposed}"))
    }
}

impl<'de> Deserialize<'de> for Entries<'de> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Entries<'de> {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some(entry) = entries.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use karmada_gateway_proto::Json;

    use super::*;

    #[test]
    fn a_plan_is_fields_and_tables_with_differences_below_their_rows() {
        let plan = Json::from_text(
            r#"{"planId": "4f", "warnings": [], "clusters": ["a", "b"], "job": {"id": "\u001b[2J"}, "impact": [
                {"cluster": "a", "object": {"apiVersion": "v1", "kind": "Pod", "namespace": "shop", "name": "web"},
                 "message": "", "differences": [{"path": "/image", "live": "x:1", "proposed": "x:2"}],
                 "restartsPods": true},
                {"cluster": "b", "object": {"kind": "Namespace", "name": "shop"},
                 "message": "it is paused", "differences": [], "restartsPods": false}]}"#,
        );
        let expected = r#"planId: 4f
clusters: a,b
job:
  id: \u{1b}[2J
impact:
  CLUSTER   OBJECT           RESTARTS-PODS   MESSAGE
  a         Pod shop/web     true            -
    differences:
      /image: "x:1" -> "x:2"
  b         Namespace shop   false           it is paused
"#;
        assert_eq!(message(&plan), expected);
    }
}
