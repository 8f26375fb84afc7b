//! The objects of one type in one cluster, with indexes. It does no I/O.
//!
//! The objects are in the API server's order, `namespace/name`, which is also the index by
//! namespace. An index by a label or a sort key is built when first needed, and kept current.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use karmada_gateway_proto::v1::{Column, View};

use super::Entry;
use super::budget::{Budget, Share};
use super::selection::Selection;
use crate::sort_key::SortKey;

const MAX_INDEXES: usize = 12;
/// An index's tree is about half empty.
const INDEXED_WEIGHT: usize = 2 * size_of::<(Place, Arc<Entry>)>();

/// An object's place in an order: its value, and then its key.
pub type Place = (SortKey, Arc<str>);

pub trait Sorter: Send + Sync {
    fn key(&self, cluster: &str, entry: &Entry, columns: &[Column]) -> SortKey;

    /// The same for any two sorters with the same keys; `None` if the keys are not worth keeping,
    /// or change with time.
    fn index_name(&self, columns: &[Column]) -> Option<String>;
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

pub struct Store {
    cluster: String,
    columns: Vec<Column>,
    by_key: BTreeMap<Arc<str>, Arc<Entry>>,
    indexes: Vec<Index>,
    /// How many entries have a cell that goes out of date.
    with_stale_cells: usize,
    weight: usize,
    share: Share,
    reads: AtomicU64,
}

struct Index {
    name: String,
    sorter: Arc<dyn Sorter>,
    entries: BTreeMap<Place, Arc<Entry>>,
    weight: usize,
    last_read: AtomicU64,
}

struct ByLabel(String);

impl Sorter for ByLabel {
    fn key(&self, _: &str, entry: &Entry, _: &[Column]) -> SortKey {
        entry.label(&self.0).map_or(SortKey::Missing, SortKey::text)
    }

    fn index_name(&self, _: &[Column]) -> Option<String> {
        Some(format!("label {}", self.0))
    }
}

impl Index {
    fn add(&mut self, cluster: &str, entry: &Arc<Entry>, columns: &[Column]) {
        let value = self.sorter.key(cluster, entry, columns);
        self.weight += INDEXED_WEIGHT + value.weight();
        self.entries
            .insert((value, entry.key.clone()), entry.clone());
    }

    fn remove(&mut self, cluster: &str, entry: &Entry, columns: &[Column]) {
        let place = (self.sorter.key(cluster, entry, columns), entry.key.clone());
        if self.entries.remove(&place).is_some() {
            self.weight -= INDEXED_WEIGHT + place.0.weight();
        }
    }
}

impl Store {
    pub fn new(cluster: &str, columns: Vec<Column>, budget: &Budget) -> Self {
        Self {
            cluster: cluster.to_owned(),
            columns,
            by_key: BTreeMap::new(),
            indexes: Vec::new(),
            with_stale_cells: 0,
            weight: 0,
            share: budget.empty_share(),
            reads: AtomicU64::new(0),
        }
    }

    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    pub fn has_current_cells(&self) -> bool {
        self.with_stale_cells == 0
    }

    pub fn put(&mut self, entry: Arc<Entry>) {
        self.delete(&entry.key);
        self.weight += entry.weight();
        self.with_stale_cells += usize::from(!entry.has_current_cells());
        for index in &mut self.indexes {
            index.add(&self.cluster, &entry, &self.columns);
        }
        self.by_key.insert(entry.key.clone(), entry);
    }

    pub fn delete(&mut self, key: &str) -> Option<Arc<Entry>> {
        let entry = self.by_key.remove(key)?;
        self.weight -= entry.weight();
        self.with_stale_cells -= usize::from(!entry.has_current_cells());
        for index in &mut self.indexes {
            index.remove(&self.cluster, &entry, &self.columns);
        }
        Some(entry)
    }

    /// Takes from the budget what the store holds, and `besides`. Indexes are given up before this fails.
    #[must_use]
    pub fn settle_up(&mut self, besides: usize) -> bool {
        loop {
            let indexes: usize = self.indexes.iter().map(|index| index.weight).sum();
            if self.share.resize(self.weight + indexes + besides) {
                return true;
            }
            if !self.drop_least_used_index() {
                return false;
            }
        }
    }

    fn drop_least_used_index(&mut self) -> bool {
        let last_read = |at: &usize| self.indexes[*at].last_read.load(Ordering::Relaxed);
        let least_used = (0..self.indexes.len()).min_by_key(last_read);
        least_used.map(|at| self.indexes.swap_remove(at)).is_some()
    }

    /// `None` if that takes an index which the store lacks.
    pub fn pick(&self, selection: &Selection, window: &Window) -> Option<Picked> {
        let Some(sorter) = sorter_for(selection, window) else {
            let entries = self
                .by_key
                .range::<str, _>((Excluded(start(selection, window)), Unbounded));
            return Some(in_key_order(
                entries.map(|(_, entry)| entry),
                selection,
                window,
            ));
        };
        let name = sorter.index_name(&self.columns)?;
        let index = self.indexes.iter().find(|index| index.name == name)?;
        index.last_read.store(
            self.reads.fetch_add(1, Ordering::Relaxed),
            Ordering::Relaxed,
        );
        Some(pick_from(index, selection, window))
    }

    /// Builds the index that a window takes. It is kept if it can be; `settle_up` must follow.
    pub fn index_and_pick(&mut self, selection: &Selection, window: &Window) -> Picked {
        let sorter = match (self.pick(selection, window), sorter_for(selection, window)) {
            (None, Some(sorter)) => sorter,
            (picked, _) => return picked.unwrap_or_default(),
        };
        let name = sorter.index_name(&self.columns);
        let mut index = Index {
            name: name.clone().unwrap_or_default(),
            sorter,
            entries: BTreeMap::new(),
            weight: 0,
            last_read: self.reads.fetch_add(1, Ordering::Relaxed).into(),
        };
        let entries = self.by_key.values();
        for entry in entries.filter(|entry| name.is_some() || selection.matches(entry)) {
            index.add(&self.cluster, entry, &self.columns);
        }
        let picked = pick_from(&index, selection, window);
        if name.is_some() {
            if self.indexes.len() == MAX_INDEXES {
                self.drop_least_used_index();
            }
            self.indexes.push(index);
        }
        picked
    }
}

fn sorter_for(selection: &Selection, window: &Window) -> Option<Arc<dyn Sorter>> {
    let by_label = |(key, _): (&str, _)| Arc::new(ByLabel(key.to_owned())) as _;
    window
        .order
        .clone()
        .or_else(|| selection.required_label().map(by_label))
}

/// A key just before the window's first.
fn start<'a>(selection: &'a Selection, window: &'a Window) -> &'a str {
    let after = window.after.as_ref().map_or("", |(_, key)| key);
    after.max(selection.prefix.as_str())
}

fn in_key_order<'a>(
    entries: impl Iterator<Item = &'a Arc<Entry>>,
    selection: &Selection,
    window: &Window,
) -> Picked {
    let in_namespace = entries.take_while(|entry| entry.key.starts_with(&selection.prefix));
    let selected = in_namespace.filter(|entry| selection.matches(entry));
    Picked {
        entries: selected.take(window.limit).cloned().collect(),
        ..Default::default()
    }
}

fn pick_from(index: &Index, selection: &Selection, window: &Window) -> Picked {
    if let (None, Some((_, value))) = (&window.order, selection.required_label()) {
        let from = (SortKey::text(value), start(selection, window).into());
        let following = index.entries.range((Excluded(&from), Unbounded));
        let labelled = following.take_while(|((value, _), _)| *value == from.0);
        return in_key_order(labelled.map(|(_, entry)| entry), selection, window);
    }
    let selected_after = |place: Option<&Place>| {
        let following = index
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
