//! Text for people: messages, and tables for a terminal.

use std::borrow::Cow;
use std::collections::BTreeSet;

const GAP: usize = 3;
/// A longer cell juts out of its column, or every other row would be padded to its length.
const WIDEST_COLUMN: usize = 200;

/// UTF-8, or UTF-16 with a byte order mark, as PowerShell saves files and kubectl reads them.
pub fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (!is_malformed).then_some(text)
}

/// Text from a cluster on one line, with nothing in it that a terminal would obey.
pub fn printable(text: &str) -> String {
    let mut safe = String::new();
    for character in text.chars() {
        if character.is_control() {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// The first few names of a list, for a message.
pub fn some_of(names: impl IntoIterator<Item: ToString>) -> String {
    const SHOWN: usize = 10;
    let mut names = names.into_iter();
    let shown: Vec<_> = names
        .by_ref()
        .take(SHOWN)
        .map(|name| name.to_string())
        .collect();
    match names.count() {
        _ if shown.is_empty() => "none".to_owned(),
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

/// The text with `(hidden)` in the place of each word that is one of these names.
pub fn without_names(text: &str, names: &BTreeSet<String>) -> String {
    let is_gap = |c: char| !c.is_ascii_alphanumeric() && !"-/".contains(c);
    let mut masked = String::new();
    for part in text.split_inclusive(is_gap) {
        let word = part.trim_end_matches(is_gap);
        masked += if names.contains(word) {
            "(hidden)"
        } else {
            word
        };
        masked += &part[word.len()..];
    }
    masked
}

/// Such as `1 field` or `2 fields`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A JSON value as a person reads it: a string without its quotes, and null as nothing.
pub fn plain(value: &serde_json::Value) -> String {
    match value {
        serde_json::Value::Null => String::new(),
        serde_json::Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Rows of cells as aligned columns, in kubectl's manner.
pub fn table(rows: &[Vec<String>]) -> String {
    let rows: Vec<Vec<_>> = rows
        .iter()
        .map(|row| row.iter().map(|cell| printable(cell)).collect())
        .collect();
    let columns = rows.iter().map(Vec::len).max().unwrap_or_default();
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell| cell.chars().count())
            .max()
    };
    let widths: Vec<_> = (0..columns)
        .map(|column| width(column).unwrap_or_default().min(WIDEST_COLUMN))
        .collect();
    let mut text = String::new();
    for row in &rows {
        let padded = row.iter().zip(&widths).map(|(cell, width)| {
            cell.clone() + &" ".repeat(width.saturating_sub(cell.chars().count()) + GAP)
        });
        text += padded.collect::<String>().trim_end();
        text.push('\n');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_and_escape_sequences_stay_text() {
        let rows =
            [["NAME", "NOTE"], ["zo\u{eb}", "\x1b[2J\n"]].map(|row| row.map(String::from).to_vec());
        assert_eq!(table(&rows), "NAME   NOTE\nzo\u{eb}    \\u{1b}[2J\\n\n");
    }
}
