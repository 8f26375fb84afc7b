//! Writes a list as it is read, in JSON, NDJSON or YAML.
//!
//! Items are written by hand, because serde would check every object's text again before copying it.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, TryStreamExt, stream};
use http::header::CONTENT_TYPE;
use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::ResourceItem;
use model::object::Object;
use model::yaml;
use serde::Serialize;
use serde_json::json;

use crate::api::format::{NDJSON, YAML};
use crate::base::cpu;
use crate::base::error::{Error, Result};
use crate::queries::{Line, Lines};

/// For all of an item but its object, in most cases.
const ITEM_BYTES: usize = 320;

/// One line for each item, and a last one with the rest of the list.
pub fn ndjson(lines: Lines) -> Response {
    let encoded = lines.map(|line| {
        let mut out = Vec::new();
        match line? {
            Line::Start(_) => {}
            Line::Items(items) => {
                out.reserve(size_of_all(&items));
                for item in &items {
                    write_item(&mut out, item)?;
                    out.push(b'\n');
                }
            }
            Line::End(list) => {
                let rest = json!({
                    "columns": list.columns,
                    "clusters": list.clusters,
                    "partial": list.partial,
                    "warnings": list.warnings,
                });
                write(&mut out, "", &rest)?;
                out.push(b'\n');
            }
        }
        Ok::<_, Error>(out)
    });
    ([(CONTENT_TYPE, NDJSON)], Body::from_stream(encoded)).into_response()
}

/// One `ResourceList`.
pub fn json(lines: Lines) -> Response {
    let mut has_items = false;
    let encoded = lines.map(move |line| {
        let mut out = Vec::new();
        match line? {
            Line::Start(columns) => {
                write(&mut out, r#"{"columns":"#, &columns)?;
                out.extend(br#","items":["#);
            }
            Line::Items(items) => {
                out.reserve(size_of_all(&items));
                for item in &items {
                    out.extend(std::mem::replace(&mut has_items, true).then_some(b','));
                    write_item(&mut out, item)?;
                }
            }
            Line::End(list) => {
                write(&mut out, r#"],"clusters":"#, &list.clusters)?;
                write(&mut out, r#","partial":"#, &list.partial)?;
                write(&mut out, r#","warnings":"#, &list.warnings)?;
                write(&mut out, r#","nextPageToken":"#, &list.next_page_token)?;
                out.extend(b"}\n");
            }
        }
        Ok::<_, Error>(out)
    });
    (
        [(CONTENT_TYPE, "application/json")],
        Body::from_stream(encoded),
    )
        .into_response()
}

/// One `ResourceList`. Each item is rendered alone, as a tree of the whole would take many times its size.
pub fn yaml(lines: Lines) -> Response {
    const ITEMS_AT_ONCE: usize = 64;
    let mut has_items = false;
    let parts = lines.map_ok(|line| match line {
        Line::Items(items) => stream::iter(items)
            .chunks(ITEMS_AT_ONCE)
            .map(Line::Items)
            .map(Ok)
            .left_stream(),
        other => stream::iter([Ok::<_, Error>(other)]).right_stream(),
    });
    let encoded = parts.try_flatten().and_then(move |line| {
        let had_items = has_items;
        has_items |= matches!(line, Line::Items(_));
        async move { cpu::run(move || yaml_part(line, had_items)).await? }
    });
    ([(CONTENT_TYPE, YAML)], Body::from_stream(encoded)).into_response()
}

fn yaml_part(line: Line, had_items: bool) -> Result<String> {
    let mut text = String::new();
    match line {
        Line::Start(_) => {}
        Line::Items(items) => {
            text += if had_items { "" } else { "items:\n" };
            for item in items {
                text += &yaml::render(&[item])?;
            }
        }
        Line::End(list) => {
            let mut rest = json!(list);
            if had_items {
                rest.discard("/items");
            }
            text += &yaml::render(&rest)?;
        }
    }
    Ok(text)
}

fn size_of_all(items: &[ResourceItem]) -> usize {
    let objects = items.iter().filter_map(|item| item.object.as_ref());
    items.len() * ITEM_BYTES + objects.map(|object| object.as_str().len()).sum::<usize>()
}

fn write(out: &mut Vec<u8>, before: &str, value: &impl Serialize) -> Result<()> {
    out.extend_from_slice(before.as_bytes());
    serde_json::to_writer(out, value).map_err(Error::internal)
}

/// The text was checked when the API server's answer was cut into items.
fn copy(out: &mut Vec<u8>, before: &str, json: &Json) {
    out.extend_from_slice(before.as_bytes());
    out.extend_from_slice(json.as_str().as_bytes());
}

fn write_item(out: &mut Vec<u8>, item: &ResourceItem) -> Result<()> {
    // Taken apart in full, so that a new field cannot be forgotten.
    let ResourceItem {
        cluster,
        namespace,
        name,
        managed,
        cells,
        object,
        stale_clusters,
        r#type,
    } = item;
    write(out, r#"{"cluster":"#, cluster)?;
    write(out, r#","namespace":"#, namespace)?;
    write(out, r#","name":"#, name)?;
    write(out, r#","managed":"#, managed)?;
    for (index, cell) in cells.iter().enumerate() {
        copy(out, if index == 0 { r#","cells":["# } else { "," }, cell);
    }
    out.extend((!cells.is_empty()).then_some(b']'));
    if let Some(object) = object {
        copy(out, r#","object":"#, object);
    }
    if !stale_clusters.is_empty() {
        write(out, r#","staleClusters":"#, stale_clusters)?;
    }
    if let Some(name) = r#type {
        write(out, r#","type":"#, name)?;
    }
    out.push(b'}');
    Ok(())
}

#[cfg(test)]
mod tests {
    use karmada_gateway_proto::v1::{ClusterStatus, Column, ResourceList};

    use super::*;

    #[tokio::test]
    async fn a_list_is_written_as_serde_would() {
        let item = ResourceItem {
            cluster: "a".into(),
            namespace: "b".into(),
            name: "\"quoted\"\n".into(),
            managed: true,
            cells: vec![Json::from_text("1"), Json::default()],
            object: Some(Json::from_text(r#"{"n":1.50}"#)),
            stale_clusters: vec!["c".into()],
            r#type: Some("deploy".into()),
        };
        for items in [vec![], vec![item, ResourceItem::default()]] {
            let list = ResourceList {
                columns: vec![Column::default()],
                items,
                clusters: vec![ClusterStatus::default()],
                partial: true,
                warnings: vec!["\\".into()],
                next_page_token: "next".into(),
            };
            let body = json(Line::all_of(list.clone())).into_body();
            let written = axum::body::to_bytes(body, usize::MAX).await.unwrap();
            assert_eq!(written, serde_json::to_string(&list).unwrap() + "\n");
            let body = yaml(Line::all_of(list.clone())).into_body();
            let written = axum::body::to_bytes(body, usize::MAX).await.unwrap();
            let read = yaml::parse::<serde_json::Value>(
                str::from_utf8(&written).unwrap(),
                model::budget::Budget::SMALL,
            );
            assert_eq!(read.unwrap(), json!(list));
        }
    }
}
