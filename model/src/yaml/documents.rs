//! A stream of YAML or JSON documents, each with its place. Errors never quote the text.

use std::collections::HashMap;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, StrInput, Tag};

use super::scalar;
use crate::error::{Error, Result};

const MAX_DEPTH: usize = 100;
/// How much anchors and aliases may copy in all, by `Node::weight`.
const MAX_COPIED: usize = 64 << 20;
const NODE_WEIGHT: usize = 64;

/// Where something stands in a stream. Empty documents are not counted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place {
    pub document: usize,
    pub line: usize,
}

impl Place {
    pub fn fault(self, cause: impl fmt::Display) -> Error {
        Error::invalid(format!("{self}: {cause}"))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "document {}, line {}", self.document, self.line)
    }
}

pub struct Document {
    pub place: Place,
    pub value: Value,
    /// In YAML, the line of each element of the top-level `items`.
    pub item_lines: Vec<usize>,
}

pub fn documents(text: &str) -> Result<Vec<Document>> {
    // Files that were joined may each have had a byte order mark.
    let text = text
        .trim_start_matches('\u{feff}')
        .replace("\n\u{feff}", "\n");
    match text
        .trim_start()
        .starts_with(['{', '['])
        .then(|| json_documents(&text))
    {
        Some(Ok(documents)) => Ok(documents),
        // YAML in flow style begins the same way.
        Some(Err((is_surely_json, error))) => {
            yaml_documents(&text).map_err(|other| if is_surely_json { error } else { other })
        }
        None => yaml_documents(&text),
    }
}

fn json_documents(text: &str) -> Result<Vec<Document>, (bool, Error)> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let (mut documents, mut line, mut counted) = (Vec::new(), 1, 0);
    loop {
        let rest = text[stream.byte_offset()..].trim_start();
        let start = text.len() - rest.len();
        line += text[std::mem::replace(&mut counted, start)..start]
            .matches('\n')
            .count();
        let place = Place {
            document: documents.len() + 1,
            line,
        };
        match stream.next() {
            None => return Ok(documents),
            Some(Ok(mut value)) => {
                round_whole_numbers(&mut value);
                documents.push(Document {
                    place,
                    value,
                    item_lines: Vec::new(),
                });
            }
            Some(Err(error)) => {
                let is_surely_json = !documents.is_empty() && rest.starts_with('{');
                return Err((
                    is_surely_json,
                    Place {
                        line: error.line(),
                        ..place
                    }
                    .fault("this is not valid JSON"),
                ));
            }
        }
    }
}

fn round_whole_numbers(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => {
            if let Some(rounded) = number.as_f64().and_then(scalar::fraction) {
                *number = rounded;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(round_whole_numbers),
        Value::Object(fields) => fields.values_mut().for_each(round_whole_numbers),
        _ => {}
    }
}

fn yaml_documents(text: &str) -> Result<Vec<Document>> {
    let mut builder = Builder {
        parser: Parser::new_from_str(text),
        place: Place {
            document: 1,
            line: 1,
        },
        anchors: HashMap::new(),
        copied: 0,
        item_lines: Vec::new(),
    };
    let mut documents = Vec::new();
    while let Some(event) = builder.next()? {
        let place = builder.place;
        let value = builder.node(event, 0, false)?.value;
        if !value.is_null() {
            documents.push(Document {
                place,
                value,
                item_lines: std::mem::take(&mut builder.item_lines),
            });
            builder.place.document += 1;
        }
    }
    Ok(documents)
}

struct Builder<'a> {
    parser: Parser<'a, StrInput<'a>>,
    place: Place,
    anchors: HashMap<usize, Node>,
    copied: usize,
    item_lines: Vec<usize>,
}

#[derive(Clone, Default)]
struct Node {
    value: Value,
    /// Roughly its bytes in memory.
    weight: usize,
    height: usize,
}

impl Node {
    fn adopt(&mut self, child: Self) -> Value {
        self.weight += child.weight;
        self.height = self.height.max(child.height + 1);
        child.value
    }
}

impl<'a> Builder<'a> {
    /// The next event that begins a node; `None` at the end of a collection or of the stream.
    fn next(&mut self) -> Result<Option<Event<'a>>> {
        for event in self.parser.by_ref() {
            let (event, span) = event.map_err(|error| {
                Place {
                    line: error.marker().line(),
                    ..self.place
                }
                .fault(error.info())
            })?;
            self.place.line = span.start.line();
            match event {
                Event::MappingEnd { .. } | Event::SequenceEnd { .. } => break,
                event if event.is_node() => return Ok(Some(event)),
                _ => {}
            }
        }
        Ok(None)
    }

    fn node(&mut self, event: Event<'a>, depth: usize, is_items: bool) -> Result<Node> {
        self.check_depth(depth)?;
        let mut node = Node {
            weight: NODE_WEIGHT,
            ..Node::default()
        };
        match &event {
            Event::Alias { anchor_id, .. } => {
                let anchored = self.anchors.get(anchor_id).cloned();
                node = anchored
                    .ok_or_else(|| self.place.fault("an alias is inside its own anchor"))?;
                self.check_depth(depth + node.height)?;
                self.count_copy(&node)?;
                return Ok(node);
            }
            Event::Scalar {
                value, style, tag, ..
            } => {
                node.weight += value.len();
                node.value = tagged_scalar(value, *style, tag.as_deref())
                    .map_err(|why| self.place.fault(why))?;
            }
            Event::SequenceStart { .. } => {
                let mut items = Vec::new();
                while let Some(event) = self.next()? {
                    self.item_lines.extend(is_items.then_some(self.place.line));
                    items.push(node.adopt(self.node(event, depth + 1, false)?));
                }
                node.value = items.into();
            }
            _ => node.value = self.mapping(&mut node, depth)?.into(),
        }
        if let Some(anchor) = event.anchor_id() {
            self.count_copy(&node)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    /// Of a repeated key the last counts, also where a merge repeats it.
    fn mapping(&mut self, node: &mut Node, depth: usize) -> Result<Map<String, Value>> {
        let mut fields = Map::new();
        while let Some(event) = self.next()? {
            let (place, is_merge) = (
                self.place,
                matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. }))),
            );
            let key = match node.adopt(self.node(event, depth + 1, false)?) {
                Value::String(key) => key,
                key @ (Value::Bool(_) | Value::Number(_)) => key.to_string(),
                _ => {
                    return Err(
                        place.fault("a key must be a string; is this an unrendered template?")
                    );
                }
            };
            let event = self
                .next()?
                .ok_or_else(|| place.fault("a key has no value"))?;
            let value = node.adopt(self.node(event, depth + 1, depth == 0 && key == "items")?);
            if !is_merge {
                fields.insert(key, value);
                continue;
            }
            let sources = match value {
                Value::Array(sources) => sources,
                source => vec![source],
            };
            for source in sources.into_iter().rev() {
                let Value::Object(merged) = source else {
                    return Err(place.fault("<< takes a mapping or a list of mappings"));
                };
                fields.extend(merged);
            }
        }
        Ok(fields)
    }

    fn check_depth(&self, depth: usize) -> Result<()> {
        match depth > MAX_DEPTH {
            true => Err(self
                .place
                .fault(format_args!("values may nest {MAX_DEPTH} deep at most"))),
            false => Ok(()),
        }
    }

    fn count_copy(&mut self, node: &Node) -> Result<()> {
        self.copied += node.weight;
        match self.copied > MAX_COPIED {
            true => Err(self.place.fault(format_args!(
                "aliases may expand to {} MiB at most",
                MAX_COPIED >> 20
            ))),
            false => Ok(()),
        }
    }
}

fn tagged_scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, &'static str> {
    let standard = tag.map(|tag| {
        tag.suffix_in_namespace("tag:yaml.org,2002:")
            .unwrap_or_default()
    });
    match standard.as_deref() {
        None if matches!(style, ScalarStyle::Plain { .. }) => scalar::resolve(text),
        Some("bool" | "int" | "float" | "null") => Some(scalar::resolve(text)?)
            .filter(|value| !value.is_string())
            .ok_or("the value does not fit its tag"),
        Some("binary") => {
            let bytes = BASE64_STANDARD.decode(text.replace(char::is_whitespace, ""));
            Ok(
                String::from_utf8_lossy(&bytes.map_err(|_| "a !!binary value is not base64")?)
                    .into(),
            )
        }
        _ => Ok(text.into()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Value {
        let shown = |it: Document| json!([it.place.document, it.place.line, it.value]);
        documents(text).unwrap().into_iter().map(shown).collect()
    }

    #[test]
    fn empty_documents_are_passed_over_and_lines_are_kept() {
        let text = "\u{feff}# note\r\n---\r\n---\r\na: |\r\n  x\r\n  y\r\n--- # note\r\n\r\n\u{feff}b: 'yes'\r\n...\r\n";
        assert_eq!(
            read(text),
            json!([[1, 4, {"a": "x\ny\n"}], [2, 9, {"b": "yes"}]])
        );
        assert_eq!(
            read("{\"a\": 1.0}\n\n{\"b\":\t\"\\ud83d\\ude00\"}"),
            json!([[1, 1, {"a": 1}], [2, 3, {"b": "\u{1f600}"}]])
        );
        assert_eq!(
            read("{a: 1}\n---\n{\"b\": 2}"),
            json!([[1, 1, {"a": 1}], [2, 3, {"b": 2}]])
        );
    }

    #[test]
    fn keys_merges_and_tags_follow_kubernetes() {
        let text = "a: &a {x: 1, z: 1}\nb: &b {x: 2, w: 2}\nc: {z: 0, <<: [*a, *b], w: 3}\non: !!str 1\n010: !!int '2'\nd: 1\nd:\n";
        let value = &read(text)[0][2];
        assert_eq!(value["c"], json!({"x": 1, "z": 1, "w": 3}));
        assert_eq!(
            json!([value["true"], value["8"], value["d"]]),
            json!(["1", 2, null])
        );
    }

    #[test]
    fn a_fault_is_placed_and_not_quoted() {
        let bomb = (1..12).fold("a0: &a0 [hunter2]\n".to_owned(), |text, n| {
            text + &format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9))
        });
        for (text, start) in [
            ("a: 1\n---\nb: hunter2\n  c: 3\n", "document 2, line 4: "),
            (
                "a: 1\n---\n---\nb:\n  c: {{ hunter2 }}\n",
                "document 2, line 5: a key must be a string",
            ),
            ("a: *hunter\n", "document 1, line 1: "),
            ("a: &a [*a]\n", "document 1, line 1: an alias is inside"),
            (
                "{\"a\": 1}\n{\"b\":\n hunter2",
                "document 2, line 3: this is not valid JSON",
            ),
            (&bomb, "document 1, line 7: aliases may expand"),
            (
                &format!("a: {}{}", "[".repeat(200), "]".repeat(200)),
                "document 1, line 1: values may nest",
            ),
        ] {
            let detail = documents(text).err().unwrap().detail;
            assert!(
                detail.starts_with(start) && !detail.contains("hunter2"),
                "{text:.40}: {detail}"
            );
        }
    }
}
