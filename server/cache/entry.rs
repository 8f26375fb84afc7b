//! One object in the cache: compressed, beside the little that selecting and printing need.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{Column, ResourceItem, View};
use model::resource_type::ResourceType;
use serde_json::value::RawValue;

use super::clocks::{self, Clock};
use super::packing::{Packed, Packer};
use super::selection::selectable_fields;
use crate::base::error::{Error, Reason, Result};
use crate::fleet::{Form, Row};

/// Ends each part of a list that is kept as one string. Neither JSON nor a label can hold it.
const END: char = '\0';
/// The allocator's rounding, the counts of two `Arc`s, and a place in the store's tree.
const OVERHEAD: usize = 160;

pub struct Entry {
    /// `namespace/name`.
    pub key: Arc<str>,
    pub revision: u64,
    pub created: Option<Timestamp>,
    pub is_managed: bool,
    /// As a `Row` has it.
    pub controller: Option<Box<str>>,
    /// Each as `key=value`.
    labels: Box<str>,
    /// The values of the type's `selectable_fields`.
    fields: Box<str>,
    cells: Box<str>,
    clocks: Option<Box<[Clock]>>,
    object: Packed,
    /// Where the metadata is in the unpacked object.
    metadata: Range<usize>,
}

/// An object's fields, unparsed.
type Fields<'a> = BTreeMap<Cow<'a, str>, &'a RawValue>;

fn fields_of(object: Option<&str>) -> Fields<'_> {
    object
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default()
}

fn text_of<'a>(fields: &Fields<'a>, name: &str) -> Option<&'a str> {
    fields.get(name).map(|value| value.get())
}

fn joined<T: AsRef<str>>(parts: impl IntoIterator<Item = T>) -> Box<str> {
    let mut text = String::new();
    for part in parts {
        text.push_str(part.as_ref());
        text.push(END);
    }
    text.as_str().into()
}

impl Entry {
    /// The form that a row must have been fetched in.
    pub const FORM: Form = Form {
        view: View::Table,
        keeps_objects: true,
    };

    pub fn new(
        kind: &ResourceType,
        columns: &[Column],
        row: &Row,
        packer: &mut Packer,
        now: Timestamp,
    ) -> Result<Self> {
        let text = row.item.object.as_ref().map_or("", Json::as_str);
        let object = fields_of(Some(text));
        let is_whole =
            text_of(&object, "kind").is_some_and(|found| found.trim_matches('"') == kind.kind);
        let metadata = text_of(&object, "metadata")
            .filter(|_| is_whole)
            .ok_or_else(|| Reason::Invalid.because("its tables do not come with whole objects"))?;
        let start = metadata.as_ptr().addr() - text.as_ptr().addr();
        let labels: Option<BTreeMap<String, String>> =
            text_of(&fields_of(Some(metadata)), "labels")
                .and_then(|labels| serde_json::from_str(labels).ok());
        let labels = labels
            .iter()
            .flatten()
            .map(|(key, value)| format!("{key}={value}"));
        let mut parts = BTreeMap::new();
        let fields = selectable_fields(kind).iter().map(|(field, default)| {
            let (part, name) = field.split_once('.').unwrap_or_default();
            let part = parts
                .entry(part)
                .or_insert_with(|| fields_of(text_of(&object, part)));
            let value = text_of(part, name).unwrap_or(default);
            serde_json::from_str(value).unwrap_or_else(|_| value.to_owned())
        });
        let status = || {
            serde_json::from_str(text_of(&object, "status").unwrap_or_default()).unwrap_or_default()
        };
        Ok(Self {
            key: row.key().into(),
            revision: row.revision,
            created: row.created,
            is_managed: row.item.managed,
            controller: row.controller.clone(),
            labels: joined(labels),
            fields: joined(fields),
            cells: joined(row.item.cells.iter().map(Json::as_str)),
            clocks: clocks::find(kind, columns, row, status, now),
            object: packer.pack(text)?,
            metadata: start..start + metadata.len(),
        })
    }

    pub fn namespace_and_name(&self) -> (&str, &str) {
        self.key.split_once('/').unwrap_or_default()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        let mut labels = self.labels.split_terminator(END);
        labels.find_map(|label| label.strip_prefix(key)?.strip_prefix('='))
    }

    pub(super) fn field(&self, index: usize) -> &str {
        self.fields.split(END).nth(index).unwrap_or_default()
    }

    pub(super) fn has_current_cells(&self) -> bool {
        self.clocks.is_some()
    }

    /// The row that a live read would give at this moment.
    pub fn row(&self, cluster: &str, form: Form, now: Timestamp) -> Result<Row> {
        let (namespace, name) = self.namespace_and_name();
        let object = match form.view {
            View::Table if !form.keeps_objects => None,
            View::Metadata => Some(self.metadata_alone()?),
            _ => Some(self.object.unpack()?),
        };
        let item = ResourceItem {
            cluster: cluster.to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            managed: self.is_managed,
            cells: if form.view == View::Table {
                self.cells_at(now)
            } else {
                Vec::new()
            },
            object: object.map(Json::from_text),
            ..ResourceItem::default()
        };
        Ok(Row {
            item,
            created: self.created,
            revision: self.revision,
            ..Default::default()
        })
    }

    fn cells_at(&self, now: Timestamp) -> Vec<Json> {
        let mut cells =
            Vec::with_capacity(memchr::memchr_iter(END as u8, self.cells.as_bytes()).count());
        let mut clocks = self.clocks.iter().flatten().peekable();
        for (index, text) in self.cells.split_terminator(END).enumerate() {
            cells.push(match clocks.next_if(|clock| clock.cell == index) {
                Some(clock) => Json::from_text(clock.print(now)),
                None => Json::from_text(text),
            });
        }
        cells
    }

    fn metadata_alone(&self) -> Result<String> {
        const START: &str =
            r#"{"kind":"PartialObjectMetadata","apiVersion":"meta.k8s.io/v1","metadata":"#;
        let object = self.object.unpack()?;
        let metadata = object.get(self.metadata.clone());
        let metadata = metadata.ok_or_else(|| Error::internal("a cached object is cut short"))?;
        Ok([START, metadata, "}"].concat())
    }

    /// The bytes of the object as JSON.
    pub fn size(&self) -> usize {
        self.object.unpacked_length()
    }

    /// The bytes that it takes in memory.
    pub(super) fn weight(&self) -> usize {
        let controller = self.controller.as_deref().unwrap_or_default();
        let texts = [
            &*self.key,
            &self.labels,
            &self.fields,
            &self.cells,
            controller,
        ];
        size_of::<Self>()
            + OVERHEAD
            + texts.map(str::len).iter().sum::<usize>()
            + self.clocks.as_deref().map_or(0, size_of_val)
            + self.object.weight()
    }
}
