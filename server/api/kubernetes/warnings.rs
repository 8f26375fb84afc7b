//! `Warning` headers, which kubectl and Helm print.

use std::collections::BTreeMap;

use http::header::WARNING;
use http::{HeaderMap, HeaderValue};
use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{Difference, RefusedImpact};
use model::text::{printable, some_of};

/// nginx allows all of an answer's headers 4 KiB.
const ALL_BYTES: usize = 3000;
const EACH_BYTES: usize = 700;
const VALUE_BYTES: usize = 60;

pub fn headers(texts: impl IntoIterator<Item = String>) -> HeaderMap {
    let line = |text: &str| {
        let text = shortened(&printable(text), EACH_BYTES);
        let quoted = text.replace('\\', r"\\").replace('"', "\\\"");
        HeaderValue::from_bytes(format!("299 - \"{quoted}\"").as_bytes())
    };
    let (mut headers, mut room, mut left_out) = (HeaderMap::new(), ALL_BYTES, 0);
    for value in texts.into_iter().flat_map(|text| line(&text)) {
        match room.checked_sub(value.len() + WARNING.as_str().len()) {
            Some(rest) => {
                room = rest;
                headers.append(WARNING, value);
            }
            None => left_out += 1,
        }
    }
    if let (1.., Ok(rest)) = (
        left_out,
        line(&format!(
            "and {left_out} more, which the same call on /v1 lists"
        )),
    ) {
        headers.append(WARNING, rest);
    }
    headers
}

/// A line for each effect, with the members that it is the same in.
pub fn of_impact(impact: &[RefusedImpact]) -> Vec<String> {
    let mut members = BTreeMap::<_, Vec<_>>::new();
    for entry in impact {
        members
            .entry(effect(entry))
            .or_default()
            .push(entry.cluster.as_str());
    }
    let mut lines = Vec::from_iter(
        members
            .iter()
            .map(|(effect, members)| format!("in {}, {effect}", members.join(", "))),
    );
    lines.sort();
    lines
}

fn effect(entry: &RefusedImpact) -> String {
    let object = entry.object.clone().unwrap_or_default();
    let would = if entry.certain { "would" } else { "might" };
    let mut text = format!("{object} {would} be {}", entry.fate);
    if !entry.differences.is_empty() {
        text += &format!(": {}", some_of(entry.differences.iter().map(difference)));
    }
    let remarks = [
        entry.message.as_deref(),
        entry.restarts_pods.then_some("its pods restart"),
        entry.paused.then_some("it is paused there"),
    ];
    text.extend(
        remarks
            .into_iter()
            .flatten()
            .map(|remark| format!("; {remark}")),
    );
    text
}

fn difference(
    Difference {
        path,
        live,
        proposed,
    }: &Difference,
) -> String {
    let shown = |value: &Option<Json>| {
        shortened(value.as_ref().map_or("nothing", Json::as_str), VALUE_BYTES)
    };
    match (live, proposed) {
        (None, None) => path.clone(),
        _ => format!("{path} from {} to {}", shown(live), shown(proposed)),
    }
}

fn shortened(text: &str, bytes: usize) -> String {
    let end = text.floor_char_boundary(bytes);
    text[..end].to_owned() + if end < text.len() { "..." } else { "" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_within_its_quotes_and_all_fit_a_proxy() {
        let one = headers(["a \"b\" \\ ü\r\nX: 1".to_owned()]);
        let text = str::from_utf8(one[WARNING].as_bytes()).unwrap();
        assert!(
            text.starts_with(r#"299 - "a \"b\" \\ ü"#) && !text.contains('\n'),
            "{text}"
        );
        let many = headers((0..100).map(|_| "x".repeat(1000)));
        let values = Vec::from_iter(
            many.get_all(WARNING)
                .iter()
                .map(|value| value.to_str().unwrap()),
        );
        assert!(
            values.concat().len() < 3100 && values[4].contains("and 96 more"),
            "{values:?}"
        );
    }
}
