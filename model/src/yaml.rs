//! YAML and JSON, read and written so that they mean what they mean to kubectl. Errors never quote the text.

use std::fmt;

use serde::Serialize;
use serde::de::{DeserializeOwned, DeserializeSeed};
use serde_json::Value;
use serde_json::value::RawValue;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{DuplicateKeyPolicy, Options, Spanned};

use crate::budget::Budget;
use crate::error::{Error, Result};

const MAX_DEPTH: usize = 100;
const NO_BREAK_SPACE: char = '\u{a0}';

/// Where something stands in a stream. Empty documents are not counted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place {
    pub document: usize,
    pub line: usize,
}

pub struct Document {
    pub place: Place,
    pub value: Value,
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "document {}, line {}", self.document, self.line)
    }
}

impl Place {
    pub fn fault(self, cause: impl fmt::Display) -> Error {
        Error::invalid(cause.to_string()).at(self)
    }

    /// Like `fault`, but blames a no-break space in the same document, if one stands where YAML needs a space.
    /// Text that is pasted from a web page has them, and the parser trips only lines later.
    pub fn fault_in(self, text: &str, cause: impl fmt::Display) -> Error {
        let lines: Vec<_> = text.lines().collect();
        let here = self.line.saturating_sub(1).min(lines.len());
        let is_inside = |index: &usize| {
            lines
                .get(*index)
                .is_some_and(|line| !line.starts_with("---"))
        };
        let nearest_first = (0..=here)
            .rev()
            .take_while(is_inside)
            .chain((here + 1..).take_while(is_inside));
        let mut suspects =
            nearest_first.filter_map(|index| Some((index + 1, misplaced_space(lines[index])?)));
        match suspects.next() {
            Some((line, place)) => Self { line, ..self }.fault(format_args!(
                "there is a no-break space (U+00A0) {place}; type a plain space there"
            )),
            None => self.fault(cause),
        }
    }
}

fn misplaced_space(line: &str) -> Option<String> {
    let (before, _) = line.split_once(NO_BREAK_SPACE)?;
    let word = before.trim_start_matches([' ', '-']);
    let is_key = word.strip_suffix(':').is_some_and(|key| {
        key.chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
    });
    match word {
        "" => Some("in the indentation".to_owned()),
        key => is_key.then(|| format!("after {key:?}")),
    }
}

/// Reads one document into a type. A repeated key is an error.
pub fn parse<T: DeserializeOwned>(text: &str, budget: Budget) -> Result<T> {
    serde_saphyr::from_str_with_options(text, options(budget)).map_err(|error| match error {
        error if is_over_budget(&error) => budget.exceeded(),
        serde_saphyr::Error::MultipleDocuments { .. } => Error::invalid("it must be one document"),
        error => Error::invalid(error.to_string()),
    })
}

/// YAML documents, or JSON values one after another. Of a repeated key, the last counts.
pub fn documents(text: &str, budget: Budget) -> Result<Vec<Document>> {
    // Files that were joined may each have had a byte order mark.
    let joined = text
        .contains("\n\u{feff}")
        .then(|| text.replace("\n\u{feff}", "\n"));
    let text = joined.as_deref().unwrap_or(text);
    let text = text.trim_start_matches('\u{feff}');
    let mut documents = if is_json(text) {
        json_documents(text, budget)?
    } else {
        yaml_documents(text, budget)?
    };
    for Document { place, value } in &mut documents {
        if !tidy(value) {
            return Err(place.fault_in(text, "a key begins with a no-break space (U+00A0)"));
        }
    }
    Ok(documents)
}

/// Whether the text begins with a whole JSON object or list that no YAML follows.
pub fn is_json(text: &str) -> bool {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let opens = |text: &str| text.trim_start().starts_with(['{', '[']);
    opens(text) && values.next().is_some_and(|first| first.is_ok()) && {
        let rest = &text[values.byte_offset()..];
        rest.trim().is_empty() || opens(rest)
    }
}

/// The size of one JSON value, which is measured before any of it is built.
pub fn measure_json(text: &str) -> Budget {
    let mut size = Budget::default();
    _ = (&mut size).deserialize(&mut serde_json::Deserializer::from_str(text));
    size
}

fn json_documents(text: &str, budget: Budget) -> Result<Vec<Document>> {
    let mut documents = Vec::new();
    let mut used = Budget::default();
    let mut place = Place {
        document: 1,
        line: 1,
    };
    let mut counted = 0;
    for raw in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let invalid = move |error: serde_json::Error| {
            let line = error.line().max(place.line);
            // The message of a syntax error never quotes the text.
            Place { line, ..place }.fault(format_args!("this is not valid JSON: {error}"))
        };
        let raw = raw.map_err(invalid)?.get();
        let start = raw.as_ptr().addr() - text.as_ptr().addr();
        place.line += text[counted..start].matches('\n').count();
        counted = start;
        used.add(measure_json(raw));
        budget.check(used)?;
        documents.push(Document {
            place,
            value: serde_json::from_str(raw).map_err(invalid)?,
        });
        place.document += 1;
    }
    Ok(documents)
}

fn yaml_documents(text: &str, budget: Budget) -> Result<Vec<Document>> {
    let mut options = options(budget);
    options.duplicate_keys = DuplicateKeyPolicy::LastWins;
    let mut documents = Vec::new();
    let mut used = Budget::default();
    for read in serde_saphyr::read_with_options::<_, Spanned<Value>>(&mut text.as_bytes(), options)
    {
        let place = |line: u64| Place {
            document: documents.len() + 1,
            line: line.try_into().unwrap_or(usize::MAX),
        };
        let read = read.map_err(|error| {
            let mut place = place(error.location().map_or(1, |location| location.line()));
            // The reader yields a document as soon as it seems whole, and only then trips over the rest of it.
            if let Some(Document { place: last, .. }) = documents.last() {
                let mut since = text.lines().take(place.line).skip(last.line);
                if !since.any(|line| line.starts_with("---") || line.starts_with("...")) {
                    place.document = last.document;
                }
            }
            if is_over_budget(&error) {
                return budget.exceeded().at(place);
            }
            let is_template = text
                .lines()
                .nth(place.line.saturating_sub(1))
                .is_some_and(|line| line.contains("{{"));
            let hint = if is_template {
                "; is this an unrendered template?"
            } else {
                ""
            };
            place.fault_in(text, format_args!("{error}{hint}"))
        })?;
        used.add(Budget::of(&read.value));
        budget.check(used)?;
        documents.push(Document {
            place: place(read.referenced.line()),
            value: read.value,
        });
    }
    Ok(documents)
}

fn options(budget: Budget) -> Options {
    // A snippet would quote input that may hold a Secret.
    let mut options = serde_saphyr::options! { legacy_octal_numbers: true, with_snippet: false, emit_comments: false };
    let events = 2 * budget.values;
    options.alias_limits.max_total_replayed_events = events;
    options.budget = serde_saphyr::budget! {
        max_nodes: budget.values,
        max_total_scalar_bytes: budget.bytes,
        max_events: events,
        max_recorded_anchor_events: events,
        max_recorded_anchor_bytes: budget.bytes,
        max_aliases: budget.values,
        max_anchors: budget.values,
        max_merge_keys: budget.values,
        max_documents: budget.values,
        max_depth: MAX_DEPTH,
        enforce_alias_anchor_ratio: false,
    };
    options
}

fn is_over_budget(error: &serde_saphyr::Error) -> bool {
    let is_too_deep = |breach: &BudgetBreach| matches!(breach, BudgetBreach::Depth { .. });
    error
        .budget_breach()
        .is_some_and(|breach| !is_too_deep(breach))
        || matches!(
            error.original_error(),
            serde_saphyr::Error::AliasReplayLimitExceeded { .. }
        )
}

/// Writes `1.0` as `1`, as kubectl does. False if a key begins with a no-break space, which was meant as indentation.
fn tidy(value: &mut Value) -> bool {
    const LARGEST_EXACT: f64 = 9e15;
    match value {
        Value::Array(elements) => return elements.iter_mut().all(tidy),
        Value::Object(fields) => {
            return fields
                .iter_mut()
                .all(|(key, field)| !key.starts_with(NO_BREAK_SPACE) && tidy(field));
        }
        _ => {}
    }
    if let Some(whole) = value
        .as_f64()
        .filter(|number| value.is_f64() && number.fract() == 0.0 && number.abs() < LARGEST_EXACT)
    {
        *value = (whole as i64).into();
    }
    true
}

pub fn render(value: &impl Serialize) -> Result<String> {
    // Through JSON text, which is the only form that raw objects can be serialized to.
    let json = serde_json::to_vec(value).map_err(|error| Error::invalid(error.to_string()))?;
    let tree: Value =
        serde_json::from_slice(&json).map_err(|error| Error::invalid(error.to_string()))?;
    serde_saphyr::to_string(&tree).map_err(|error| Error::invalid(error.to_string()))
}

/// Documents that are ready for kubectl, below some remarks as comments.
pub fn stream(remarks: &[String], documents: &[impl Serialize]) -> Result<String> {
    let mut text = String::new();
    for remark in remarks {
        // Whatever ends a line in YAML would also end the comment.
        text += &format!(
            "# {}\n",
            remark.replace(
                |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'),
                " "
            )
        );
    }
    for document in documents {
        text += &format!("---\n{}", render(document)?);
    }
    Ok(text)
}

#[cfg(test)]
mod tests;
