//! Types and their fields, as `kubectl explain` and `kubectl api-resources` print them.

use karmada_gateway_proto::v1::{Explanation, ListApiResourcesResponse, SchemaField};
use model::text::table;

use super::{footnotes, headed, section};

const WIDTH: usize = 80;

pub fn explanation(explanation: &Explanation) -> String {
    let field = explanation.field.clone().unwrap_or_default();
    let mut heading = vec![
        vec!["KIND:".to_owned(), explanation.kind.clone()],
        vec!["VERSION:".to_owned(), explanation.api_version.clone()],
    ];
    if !field.path.is_empty() {
        heading.push(vec!["FIELD:".to_owned(), signature(&field)]);
    }
    let mut fields = String::new();
    for inner in &explanation.fields {
        let indent = "  ".repeat(inner.path.len().saturating_sub(field.path.len() + 1));
        fields += &format!("{indent}{}\n", signature(inner));
        if !inner.description.is_empty() {
            fields += &(wrap(&inner.description, "  ") + "\n");
        }
    }
    table(&heading)
        + "\n"
        + &section("DESCRIPTION", &(wrap(&field.description, "") + "\n"))
        + &section("FIELDS", &fields)
        + &footnotes(&[], &explanation.warnings, "")
}

fn signature(field: &SchemaField) -> String {
    let mut text = format!(
        "{} <{}>",
        field.path.last().map_or("", String::as_str),
        field.r#type
    );
    if field.required {
        text += " -required-";
    }
    if !field.allowed_values.is_empty() {
        text += &format!(" one of {}", field.allowed_values.join(", "));
    }
    text
}

fn wrap(text: &str, indent: &str) -> String {
    let mut lines = Vec::new();
    for paragraph in text.trim().lines() {
        let mut line = String::new();
        for word in paragraph.split_whitespace() {
            if !line.is_empty() && line.len() + word.len() > WIDTH {
                lines.push(std::mem::take(&mut line));
            }
            line += &format!("{word} ");
        }
        lines.push(line);
    }
    lines
        .iter()
        .map(|line| format!("{indent}{line}\n"))
        .collect()
}

pub fn api_resources(list: &ListApiResourcesResponse) -> String {
    let rows = list.items.iter().map(|resource| {
        vec![
            resource.name.clone(),
            resource.short_names.join(","),
            resource.api_version.clone(),
            resource.namespaced.to_string(),
            resource.kind.clone(),
            resource.verbs.join(","),
        ]
    });
    headed("NAME SHORTNAMES APIVERSION NAMESPACED KIND VERBS", rows)
        + &footnotes(&[], &list.warnings, &list.next_page_token)
}
