//! Cached objects in the order of a label or a sort key, and the picking of a window from any order.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use karmada_gateway_proto::v1::{Column, View};

use super::Entry;
use super::selection::Selection;
use crate::base::sort_key::SortKey;

/// For each object, without its value. An index's tree is about half empty.
pub const INDEXED_WEIGHT: usize = 2 * size_of::<(Place, Arc<Entry>)>();

/// An object's place in an order: its value, and then its key.
pub type Place = (SortKey, Arc<str>);

/// What all objects of one type in one cluster have in common.
#[derive(Default)]
pub struct Heading {
    pub cluster: String,
    pub columns: Vec<Column>,
    pub warnings: Vec<String>,
}

pub trait Sorter: Send + Sync {
    fn key(&self, entry: &Entry, heading: &Heading) -> SortKey;

    /// The same for any two sorters with the same keys; `None` if the keys are not worth keeping,
    /// or change with time.
    fn index_name(&self, columns: &[Column]) -> Option<String>;
}

pub struct ByLabel(pub String);

impl Sorter for ByLabel {
    fn key(&self, entry: &Entry, _: &Heading) -> SortKey {
        entry.label(&self.0).map_or(SortKey::Missing, SortKey::text)
    }

    fn index_name(&self, _: &[Column]) -> Option<String> {
        Some(format!("label {}", self.0))
    }
}

/// Which part of a selection is wanted.
pub struct Window {
    /// `None` for the order of the keys, in which `after`'s value does not count.
    pub order: Option<Arc<dyn Sorter>>,
    pub after: Option<Place>,
    pub limit: usize,
    pub view: View,
}

#[derive(Default)]
pub struct Picked {
    pub entries: Vec<Arc<Entry>>,
    /// In a sorted window, the value of each entry.
    pub values: Vec<SortKey>,
    /// In a sorted window, the first value of the whole selection.
    pub least: Option<SortKey>,
}

impl Window {
    /// A key just before the first, in the order of the keys.
    pub(super) fn start<'a>(&'a self, selection: &'a Selection) -> &'a str {
        let after = self.after.as_ref().map_or("", |(_, key)| key);
        after.max(selection.prefix.as_str())
    }

    /// `entries` are in the order of their keys, from `start` on.
    pub(super) fn pick<'a>(
        &self,
        entries: impl Iterator<Item = &'a Arc<Entry>>,
        selection: &Selection,
    ) -> Picked {
        let in_namespace = entries.take_while(|entry| entry.key.starts_with(&selection.prefix));
        let selected = in_namespace.filter(|entry| selection.matches(entry));
        Picked {
            entries: selected.take(self.limit).cloned().collect(),
            ..Default::default()
        }
    }
}

pub struct Index {
    sorter: Arc<dyn Sorter>,
    heading: Arc<Heading>,
    entries: BTreeMap<Place, Arc<Entry>>,
    pub weight: usize,
}

impl Index {
    pub fn of<'a>(
        entries: impl IntoIterator<Item = &'a Arc<Entry>>,
        sorter: Arc<dyn Sorter>,
        heading: Arc<Heading>,
    ) -> Self {
        let mut index = Self {
            sorter,
            heading,
            entries: BTreeMap::new(),
            weight: 0,
        };
        entries.into_iter().for_each(|entry| index.add(entry));
        index
    }

    pub fn add(&mut self, entry: &Arc<Entry>) {
        let value = self.sorter.key(entry, &self.heading);
        self.weight += INDEXED_WEIGHT + value.weight();
        self.entries
            .insert((value, entry.key.clone()), entry.clone());
    }

    pub fn remove(&mut self, entry: &Entry) {
        let place = (self.sorter.key(entry, &self.heading), entry.key.clone());
        if self.entries.remove(&place).is_some() {
            self.weight -= INDEXED_WEIGHT + place.0.weight();
        }
    }

    /// An unsorted window takes the index by its selection's required label.
    pub fn pick(&self, selection: &Selection, window: &Window) -> Picked {
        if let (None, Some((_, value))) = (&window.order, selection.required_label()) {
            let from = (SortKey::text(value), window.start(selection).into());
            let following = self.entries.range((Excluded(&from), Unbounded));
            let labelled = following.take_while(|((value, _), _)| *value == from.0);
            return window.pick(labelled.map(|(_, entry)| entry), selection);
        }
        let selected_after = |place: Option<&Place>| {
            let following = self
                .entries
                .range((place.map_or(Unbounded, Excluded), Unbounded));
            let selected = following.filter(|(_, entry)| selection.matches(entry));
            selected.map(|((value, _), entry)| (value.clone(), entry.clone()))
        };
        let (values, entries) = selected_after(window.after.as_ref())
            .take(window.limit)
            .unzip();
        Picked {
            entries,
            values,
            least: selected_after(None).next().map(|(value, _)| value),
        }
    }
}
