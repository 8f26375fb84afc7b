//! Writes objects as an API server would: alone, in a list, in a table, or as a watch's events.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use http::HeaderValue;
use http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use karmada_gateway_proto::v1::{Column, ResourceItem, View};
use model::resource_type::ResourceType;
use serde_json::{Value, json};

use super::{status, warnings};
use crate::api::rest::reply::UNBUFFERED;
use crate::auth::watchdog::Feed;
use crate::base::error::{Error, Reason, Result};
use crate::fleet::media::JSON;
use crate::fleet::{Chunk, Relayed};
use crate::queries::Line;
use crate::queries::union::{Address, Event, UnionList};

const META: &str = "meta.k8s.io/v1";

pub fn relayed(answer: Relayed) -> Response {
    // Without nosniff, a browser might take what a cluster sends for a page.
    (
        [(X_CONTENT_TYPE_OPTIONS, "nosniff")],
        answer.map(Body::from_stream),
    )
        .into_response()
}

/// Keeps the compressor and proxies from holding a stream back.
pub fn followed(mut response: Response) -> Response {
    response
        .headers_mut()
        .insert(UNBUFFERED.0, HeaderValue::from_static(UNBUFFERED.1));
    response
}

pub fn one(chunk: Chunk, address: &Address, view: View) -> Result<Response> {
    let row = chunk
        .rows
        .first()
        .ok_or_else(|| Reason::Upstream.because("the answer holds no object"))?;
    let mut out = Vec::new();
    Printer::new(address, view, &chunk.columns).alone(&mut out, &row.item, None)?;
    Ok((
        [(CONTENT_TYPE, JSON)],
        warnings::headers(chunk.warnings),
        out,
    )
        .into_response())
}

/// The list's metadata comes last, as its `continue` is known only then. A failure on the way breaks the transfer.
pub fn list(list: UnionList, address: Address, view: View) -> Response {
    let UnionList {
        kind,
        version,
        warnings,
        lines,
    } = list;
    let (mut columns, mut has_items) = (Vec::new(), false);
    let parts = lines.map(move |line| {
        let mut out = Vec::new();
        match line? {
            Line::Start(all) => {
                columns = all;
                Printer::new(&address, view, &columns).begin_list(&mut out, &kind);
            }
            Line::Items(items) => {
                let printer = Printer::new(&address, view, &columns);
                for item in &items {
                    out.extend(std::mem::replace(&mut has_items, true).then_some(b','));
                    printer.item(&mut out, item, None)?;
                }
            }
            Line::End(end) => end_list(
                &mut out,
                json!({"resourceVersion": version, "continue": end.next_page_token}),
            ),
        }
        Ok::<_, Error>(out)
    });
    (
        [(CONTENT_TYPE, JSON)],
        warnings::headers(warnings),
        Body::from_stream(parts),
    )
        .into_response()
}

pub fn events(events: Feed<Event>, address: Address, view: View) -> Response {
    let lines = events.map(move |event| {
        let written = event.and_then(|event| event_line(event, &address, view));
        Ok::<_, Error>(match written {
            Ok(line) => line,
            // The client then goes on from where it is, at another replica or with a new token. After an error, it would list again.
            Err(error)
                if matches!(error.reason, Reason::ShuttingDown | Reason::Unauthenticated) =>
            {
                Vec::new()
            }
            Err(error) => format!(
                "{}\n",
                json!({"type": "ERROR", "object": status::of(&error)})
            )
            .into_bytes(),
        })
    });
    ([(CONTENT_TYPE, JSON)], Body::from_stream(lines)).into_response()
}

fn event_line(event: Event, address: &Address, view: View) -> Result<Vec<u8>> {
    match event {
        Event::Change {
            verb,
            item,
            columns,
            version,
        } => {
            let mut out = format!(r#"{{"type":"{verb}","object":"#).into_bytes();
            Printer::new(address, view, &columns).alone(&mut out, &item, version.as_deref())?;
            out.extend(b"}\n");
            Ok(out)
        }
        Event::Bookmark(kind, version) => {
            let (api_version, kind) = type_in(view, &kind);
            let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"resourceVersion": version}});
            Ok(format!("{}\n", json!({"type": "BOOKMARK", "object": object})).into_bytes())
        }
    }
}

fn type_in(view: View, kind: &ResourceType) -> (&str, &str) {
    match view {
        View::Table => (META, "Table"),
        View::Metadata => (META, "PartialObjectMetadata"),
        _ => (&kind.api_version, &kind.kind),
    }
}

fn end_list(out: &mut Vec<u8>, metadata: Value) {
    out.extend(format!(r#"],"metadata":{metadata}}}"#).bytes());
}

struct Printer<'a> {
    address: &'a Address,
    view: View,
    columns: &'a [Column],
    name_column: Option<usize>,
}

impl<'a> Printer<'a> {
    fn new(address: &'a Address, view: View, columns: &'a [Column]) -> Self {
        let name_column = columns
            .iter()
            .position(|column| column.name.eq_ignore_ascii_case("name"));
        Self {
            address,
            view,
            columns,
            name_column,
        }
    }

    fn begin_list(&self, out: &mut Vec<u8>, kind: &ResourceType) {
        if self.view == View::Table {
            return self.begin_table(out);
        }
        let (api_version, kind) = type_in(self.view, kind);
        out.extend(
            format!(
                r#"{{"apiVersion":{},"kind":{},"items":["#,
                json!(api_version),
                json!(format!("{kind}List"))
            )
            .bytes(),
        );
    }

    /// The cluster is the second column, so that the name stays first for scripts.
    fn begin_table(&self, out: &mut Vec<u8>) {
        let defined = |(index, column): (usize, &Column)| {
            let format = if Some(index) == self.name_column {
                "name"
            } else {
                ""
            };
            json!({"name": column.name, "type": column.r#type, "priority": column.priority, "format": format})
        };
        let mut columns = Vec::from_iter(self.columns.iter().enumerate().map(defined));
        if self.address.is_qualified && !columns.is_empty() {
            columns.insert(
                1,
                json!({"name": "Cluster", "type": "string", "priority": 0, "format": ""}),
            );
        }
        out.extend(
            format!(
                r#"{{"apiVersion":"{META}","kind":"Table","columnDefinitions":{},"rows":["#,
                json!(columns)
            )
            .bytes(),
        );
    }

    fn alone(&self, out: &mut Vec<u8>, item: &ResourceItem, version: Option<&str>) -> Result<()> {
        if self.view != View::Table {
            return self.item(out, item, version);
        }
        self.begin_table(out);
        self.item(out, item, version)?;
        end_list(out, json!({"resourceVersion": version.unwrap_or_default()}));
        Ok(())
    }

    fn item(&self, out: &mut Vec<u8>, item: &ResourceItem, version: Option<&str>) -> Result<()> {
        if self.view != View::Table {
            return self.address.write_object(out, item, version);
        }
        let text = |out: &mut Vec<u8>, text: &str| {
            serde_json::to_writer(out, text).map_err(Error::internal)
        };
        out.extend(br#"{"cells":["#);
        for (index, cell) in item.cells.iter().enumerate() {
            out.extend((index > 0).then_some(b','));
            match Some(index) == self.name_column && self.address.is_qualified {
                true => text(out, &self.address.shown_name(&item.name, &item.cluster))?,
                false => out.extend_from_slice(cell.as_str().as_bytes()),
            }
            if index == 0 && self.address.is_qualified {
                out.push(b',');
                text(out, &item.cluster)?;
            }
        }
        out.extend(br#"],"object":"#);
        self.address.write_row_object(out, item, version)?;
        out.push(b'}');
        Ok(())
    }
}
