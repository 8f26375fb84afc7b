//! One API server's answer, cut into items. Objects and cells stay the text that it sent.

use std::borrow::Cow;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{Column, ResourceItem, View};
use model::resource_type::ResourceType;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use serde_json::value::RawValue;

use super::media::{JSON, METADATA, METADATA_LIST, TABLE};
use super::{Api, ApiPath, Reply};
use crate::base::error::{Error, Reason, Result};

/// A larger answer is cut up on a thread of its own, so that many clusters' take all the cores.
const LARGE_BYTES: usize = 512 << 10;

/// What is asked for of each object.
#[derive(Clone, Copy)]
pub struct Form {
    pub view: View,
    /// Each row of a table also has its whole object.
    pub keeps_objects: bool,
}

impl Form {
    pub fn of(view: View) -> Self {
        Self {
            view,
            keeps_objects: false,
        }
    }

    pub(super) fn ask(self, path: ApiPath) -> ApiPath {
        path.query(
            "includeObject",
            if self.keeps_objects { "Object" } else { "" },
        )
    }

    /// The media type of one object, or of a watch.
    pub(super) fn of_one(self) -> &'static str {
        match self.view {
            View::Table => TABLE,
            View::Metadata => METADATA,
            View::Full | View::Unspecified => JSON,
        }
    }

    fn of_list(self) -> &'static str {
        match self.view {
            View::Metadata => METADATA_LIST,
            _ => self.of_one(),
        }
    }
}

#[derive(Default)]
pub struct Chunk {
    pub columns: Vec<Column>,
    pub kind: Option<ResourceType>,
    pub rows: Vec<Row>,
    pub warnings: Vec<String>,
    /// The API server's token for what follows; empty at the end.
    pub continuation: String,
    /// How many objects follow, if the API server counted them.
    pub remaining: Option<usize>,
    /// The resource version from which a watch goes on.
    pub version: String,
}

#[derive(Default)]
pub struct Row {
    pub item: ResourceItem,
    pub created: Option<jiff::Timestamp>,
    /// Differs between any two states of an object, and between namesakes.
    pub revision: u64,
    pub is_claimed_template: bool,
    /// What controls it, as `apiVersion kind name`.
    pub controller: Option<Box<str>>,
}

impl Row {
    /// What an API server orders by.
    pub fn key(&self) -> String {
        format!("{}/{}", self.item.namespace, self.item.name)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a, Object> {
    #[serde(default)]
    metadata: ListMeta,
    column_definitions: Option<Vec<Column>>,
    #[serde(borrow)]
    rows: Option<Vec<TableRow<'a, Object>>>,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListMeta {
    r#continue: String,
    remaining_item_count: Option<usize>,
    resource_version: String,
}

#[derive(Deserialize)]
struct TableRow<'a, Object> {
    #[serde(borrow)]
    cells: Vec<&'a RawValue>,
    object: Object,
}

/// The little that the gateway needs to know of an object.
#[derive(Deserialize)]
struct Head<'a> {
    #[serde(borrow)]
    kind: Option<Cow<'a, str>>,
    #[serde(default, borrow)]
    metadata: Meta<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Meta<'a> {
    #[serde(borrow)]
    uid: Cow<'a, str>,
    #[serde(borrow)]
    resource_version: Cow<'a, str>,
    name: String,
    namespace: String,
    creation_timestamp: Option<String>,
    labels: Option<Labels>,
    #[serde(borrow)]
    owner_references: Option<Vec<Owner<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Owner<'a> {
    #[serde(borrow)]
    api_version: Cow<'a, str>,
    #[serde(borrow)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    name: Cow<'a, str>,
    controller: Option<bool>,
}

#[derive(Default, Deserialize)]
struct Labels {
    #[serde(rename = "karmada.io/managed")]
    managed: Option<String>,
    #[serde(rename = "propagationpolicy.karmada.io/permanent-id")]
    policy: Option<IgnoredAny>,
    #[serde(rename = "clusterpropagationpolicy.karmada.io/permanent-id")]
    cluster_policy: Option<IgnoredAny>,
}

impl Chunk {
    pub async fn fetch_list(
        api: &Api,
        kind: &ResourceType,
        path: ApiPath,
        form: Form,
    ) -> Result<Self> {
        let reply = api.fetch(&form.ask(path), form.of_list()).await?;
        if reply.body.len() < LARGE_BYTES {
            return Decoder::new(api, kind, form).list(&reply);
        }
        let api = api.clone();
        let kind = kind.clone();
        let decoding =
            tokio::task::spawn_blocking(move || Decoder::new(&api, &kind, form).list(&reply));
        decoding.await.map_err(Error::internal)?
    }

    pub async fn fetch_object(
        api: &Api,
        kind: &ResourceType,
        path: ApiPath,
        form: Form,
    ) -> Result<Self> {
        let reply = api.fetch(&form.ask(path), form.of_one()).await?;
        Self::of_object(api, kind, form, &reply)
    }

    /// The object of a watch's event is of the same form. Only a watch's first has columns.
    pub(super) fn of_object(
        api: &Api,
        kind: &ResourceType,
        form: Form,
        reply: &Reply,
    ) -> Result<Self> {
        Decoder::new(api, kind, form).object(reply)
    }
}

struct Decoder<'a> {
    cluster: &'a str,
    is_member: bool,
    kind: &'a ResourceType,
    view: View,
    keeps_objects: bool,
}

impl<'a> Decoder<'a> {
    fn new(api: &'a Api, kind: &'a ResourceType, form: Form) -> Self {
        Self {
            cluster: api.cluster(),
            is_member: api.is_member(),
            kind,
            view: form.view,
            keeps_objects: form.keeps_objects,
        }
    }

    fn object(&self, reply: &Reply) -> Result<Chunk> {
        let head: Head = reply.parse()?;
        if self.view == View::Table && head.kind.as_deref() == Some("Table") {
            return self.list(reply);
        }
        Ok(Chunk {
            columns: self.fallback_columns(),
            kind: Some(self.kind.clone()),
            rows: vec![self.row_with_text(reply.parse()?, None)?],
            warnings: reply.warnings.clone(),
            version: head.metadata.resource_version.into_owned(),
            ..Default::default()
        })
    }

    fn list(&self, reply: &Reply) -> Result<Chunk> {
        if self.keeps_objects {
            return self.chunk(reply, |object, cells| {
                self.row_with_text(object, Some(cells))
            });
        }
        // Most of a table is its objects' metadata, which this way is read only once.
        self.chunk(reply, |head, cells| Ok(self.row(head, "", Some(cells))))
    }

    fn chunk<'r, Object: Deserialize<'r>>(
        &self,
        reply: &'r Reply,
        printed_row: impl Fn(Object, Vec<&RawValue>) -> Result<Row>,
    ) -> Result<Chunk> {
        let envelope: Envelope<Object> = reply.parse()?;
        let columns = match envelope.rows {
            Some(_) => envelope.column_definitions.unwrap_or_default(),
            None => envelope
                .column_definitions
                .unwrap_or_else(|| self.fallback_columns()),
        };
        let printed = envelope
            .rows
            .into_iter()
            .flatten()
            .map(|row| printed_row(row.object, row.cells));
        let whole = envelope
            .items
            .into_iter()
            .flatten()
            .map(|object| self.row_with_text(object, None));
        Ok(Chunk {
            columns,
            kind: Some(self.kind.clone()),
            rows: printed.chain(whole).collect::<Result<_>>()?,
            warnings: reply.warnings.clone(),
            continuation: envelope.metadata.r#continue,
            remaining: envelope.metadata.remaining_item_count,
            version: envelope.metadata.resource_version,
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

    fn row_with_text(&self, object: &RawValue, cells: Option<Vec<&RawValue>>) -> Result<Row> {
        let head = serde_json::from_str(object.get()).map_err(|_| {
            Reason::Upstream.because("the answer holds an item that is no Kubernetes object")
        })?;
        Ok(self.row(head, object.get(), cells))
    }

    fn row(&self, Head { kind, metadata }: Head, text: &str, cells: Option<Vec<&RawValue>>) -> Row {
        let cells = match cells {
            Some(cells) => cells
                .iter()
                .map(|cell| Json::from_text(cell.get()))
                .collect(),
            None if self.view == View::Table => {
                let cells = [json!(metadata.name), json!(metadata.creation_timestamp)];
                cells.iter().map(Json::from).collect()
            }
            None => Vec::new(),
        };
        let lacks_type = kind.is_none() && !metadata.name.is_empty();
        let labels = metadata.labels.unwrap_or_default();
        let item = ResourceItem {
            cluster: self.cluster.to_owned(),
            namespace: metadata.namespace,
            name: metadata.name,
            managed: self.is_member && labels.managed.as_deref() == Some("true"),
            cells,
            object: (self.view != View::Table || self.keeps_objects)
                .then(|| self.typed(text, lacks_type)),
            ..ResourceItem::default()
        };
        let mut owners = metadata.owner_references.into_iter().flatten();
        let controller = owners.find(|owner| owner.controller == Some(true));
        Row {
            item,
            controller: controller.map(|it| [it.api_version, it.kind, it.name].join(" ").into()),
            created: metadata
                .creation_timestamp
                .and_then(|time| time.parse().ok()),
            revision: BuildHasherDefault::<DefaultHasher>::new()
                .hash_one((metadata.uid, metadata.resource_version)),
            is_claimed_template: !self.is_member
                && labels.policy.or(labels.cluster_policy).is_some(),
        }
    }

    /// Lists of built-in types leave each item's type out, and kubectl needs it.
    fn typed(&self, text: &str, lacks_type: bool) -> Json {
        Json::from_text(match text.strip_prefix('{').filter(|_| lacks_type) {
            Some(fields) => format!(
                r#"{{"apiVersion":{},"kind":{},{fields}"#,
                json!(self.kind.api_version),
                json!(self.kind.kind)
            ),
            None => text.to_owned(),
        })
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
            keeps_objects: false,
            view,
        };
        decoder
            .list(&Reply {
                body: LIST.into(),
                ..Default::default()
            })
            .unwrap()
    }

    #[test]
    fn listed_objects_gain_their_type_and_keep_their_text() {
        let chunk = decode(View::Full);
        let text = chunk.rows[0].item.object.as_ref().unwrap().as_str();
        assert!(
            text.starts_with(r#"{"apiVersion":"v1","kind":"Pod","metadata":"#),
            "{text}"
        );
        assert!(text.ends_with(r#""n":1.50}"#), "{text}");
        assert!(chunk.rows[0].item.managed && chunk.columns.is_empty());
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
            json!(chunk.rows[0].item.cells),
            json!(["a", "2026-01-01T00:00:00Z"])
        );
    }
}
