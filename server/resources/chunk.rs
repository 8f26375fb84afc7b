//! One API server's answer, cut into items. Objects and cells stay the text that it sent.

use std::borrow::Cow;

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{Column, ResourceItem, View};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::error::{Reason, Result};
use crate::fleet::media::{JSON, METADATA, METADATA_LIST, TABLE};
use crate::fleet::{Api, ApiPath, Reply, ResourceType};

#[derive(Default)]
pub struct Chunk {
    pub columns: Vec<Column>,
    pub items: Vec<ResourceItem>,
    pub warnings: Vec<String>,
    /// The API server's token for what follows; empty at the end.
    pub continuation: String,
    /// How many objects follow, if the API server counted them.
    pub remaining: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    #[serde(default)]
    metadata: ListMeta,
    column_definitions: Option<Vec<Column>>,
    #[serde(borrow)]
    rows: Option<Vec<Row<'a>>>,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListMeta {
    r#continue: String,
    remaining_item_count: Option<usize>,
}

#[derive(Deserialize)]
struct Row<'a> {
    #[serde(borrow)]
    cells: Vec<&'a RawValue>,
    #[serde(borrow)]
    object: Head<'a>,
}

/// The little that the gateway needs to know of an object.
#[derive(Deserialize)]
struct Head<'a> {
    #[serde(borrow)]
    kind: Option<Cow<'a, str>>,
    #[serde(default)]
    metadata: Meta<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Meta<'a> {
    name: String,
    namespace: String,
    creation_timestamp: Option<Cow<'a, str>>,
    labels: Option<Labels>,
}

#[derive(Deserialize)]
struct Labels {
    #[serde(rename = "karmada.io/managed")]
    managed: Option<String>,
}

impl Chunk {
    pub async fn fetch_list(
        api: &Api,
        kind: &ResourceType,
        path: ApiPath,
        view: View,
    ) -> Result<Self> {
        let reply = api.fetch(&path, accept(view, METADATA_LIST)).await?;
        Decoder {
            cluster: api.cluster(),
            is_member: api.is_member(),
            kind,
            view,
        }
        .list(&reply)
    }

    pub async fn fetch_object(
        api: &Api,
        kind: &ResourceType,
        path: ApiPath,
        view: View,
    ) -> Result<Self> {
        let reply = api.fetch(&path, accept(view, METADATA)).await?;
        Decoder {
            cluster: api.cluster(),
            is_member: api.is_member(),
            kind,
            view,
        }
        .object(&reply)
    }
}

fn accept(view: View, metadata: &'static str) -> &'static str {
    match view {
        View::Table => TABLE,
        View::Metadata => metadata,
        View::Full | View::Unspecified => JSON,
    }
}

struct Decoder<'a> {
    cluster: &'a str,
    is_member: bool,
    kind: &'a ResourceType,
    view: View,
}

impl Decoder<'_> {
    fn object(&self, reply: &Reply) -> Result<Chunk> {
        if self.view == View::Table && reply.parse::<Head>()?.kind.as_deref() == Some("Table") {
            return self.list(reply);
        }
        let items = vec![self.item_from_object(reply.parse()?)?];
        Ok(Chunk {
            columns: self.fallback_columns(),
            items,
            warnings: reply.warnings.clone(),
            ..Default::default()
        })
    }

    fn list(&self, reply: &Reply) -> Result<Chunk> {
        let envelope: Envelope = reply.parse()?;
        let mut items = Vec::new();
        for row in envelope.rows.unwrap_or_default() {
            let cells = row
                .cells
                .iter()
                .map(|cell| Json::from_text(cell.get()))
                .collect();
            items.push(ResourceItem {
                cells,
                ..self.item(row.object.metadata)
            });
        }
        for object in envelope.items.unwrap_or_default() {
            items.push(self.item_from_object(object)?);
        }
        Ok(Chunk {
            columns: envelope
                .column_definitions
                .unwrap_or_else(|| self.fallback_columns()),
            items,
            warnings: reply.warnings.clone(),
            continuation: envelope.metadata.r#continue,
            remaining: envelope.metadata.remaining_item_count,
        })
    }

    /// The columns for a server that has no table of its own.
    fn fallback_columns(&self) -> Vec<Column> {
        let columns = [("Name", "string"), ("Created At", "date")]
            .into_iter()
            .filter(|_| self.view == View::Table);
        columns
            .map(|(name, kind)| Column {
                name: name.into(),
                r#type: kind.into(),
                priority: 0,
            })
            .collect()
    }

    fn item_from_object(&self, object: &RawValue) -> Result<ResourceItem> {
        let text = object.get();
        let head: Head = serde_json::from_str(text).map_err(|_| {
            Reason::Upstream.because("the answer holds an item that is no Kubernetes object")
        })?;
        if self.view == View::Table {
            let cells = [
                json!(head.metadata.name),
                json!(head.metadata.creation_timestamp),
            ];
            return Ok(ResourceItem {
                cells: cells.iter().map(Json::from).collect(),
                ..self.item(head.metadata)
            });
        }
        // Lists of built-in types leave each item's type out, and kubectl needs it.
        let text = match text
            .strip_prefix('{')
            .filter(|_| head.kind.is_none() && !head.metadata.name.is_empty())
        {
            Some(fields) => {
                format!(
                    r#"{{"apiVersion":{},"kind":{},{fields}"#,
                    json!(self.kind.api_version),
                    json!(self.kind.kind)
                )
            }
            None => text.to_owned(),
        };
        Ok(ResourceItem {
            object: Some(Json::from_text(text)),
            ..self.item(head.metadata)
        })
    }

    fn item(&self, meta: Meta) -> ResourceItem {
        let label = meta.labels.and_then(|labels| labels.managed);
        ResourceItem {
            cluster: self.cluster.to_owned(),
            namespace: meta.namespace,
            name: meta.name,
            managed: self.is_member && label.as_deref() == Some("true"),
            ..Default::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PODS: ResourceType = ResourceType::namespaced("v1", "Pod", "pods");
    const LIST: &str = r#"{"metadata":{"continue":"next"},"items":[
        {"metadata":{"name":"a","creationTimestamp":"2026-01-01T00:00:00Z","labels":{"karmada.io/managed":"true"}},"n":1.50}]}"#;

    fn decode(view: View) -> Chunk {
        let decoder = Decoder {
            cluster: "member1",
            is_member: true,
            kind: &PODS,
            view,
        };
        decoder
            .list(&Reply {
                body: LIST.into(),
                warnings: Vec::new(),
            })
            .unwrap()
    }

    #[test]
    fn listed_objects_gain_their_type_and_keep_their_text() {
        let chunk = decode(View::Full);
        let text = chunk.items[0].object.as_ref().unwrap().as_str();
        assert!(
            text.starts_with(r#"{"apiVersion":"v1","kind":"Pod","metadata":"#),
            "{text}"
        );
        assert!(text.ends_with(r#""n":1.50}"#), "{text}");
        assert!(chunk.items[0].managed && chunk.columns.is_empty());
        assert_eq!(chunk.continuation, "next");
    }

    #[test]
    fn a_server_without_tables_still_gives_a_table() {
        let chunk = decode(View::Table);
        assert_eq!(
            chunk
                .columns
                .iter()
                .map(|column| &column.name)
                .collect::<Vec<_>>(),
            ["Name", "Created At"]
        );
        assert_eq!(
            json!(chunk.items[0].cells),
            json!(["a", "2026-01-01T00:00:00Z"])
        );
    }
}
