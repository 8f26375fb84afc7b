//! The objects of one type in one cluster, with their indexes. It does no I/O.
//!
//! The objects are in the API server's order, `namespace/name`, which is also the index by
//! namespace. An index by a label or a sort key is built when it is first worth it, and kept current.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Entry;
use super::budget::{Budgets, Share};
use super::index::{ByLabel, Heading, INDEXED_WEIGHT, Index, Picked, Sorter, Window};
use super::selection::Selection;

const MAX_INDEXES: usize = 12;
/// A namespace with less than this fraction of the objects is sorted without a new index of them all.
const WORTH_AN_INDEX: usize = 4;

pub struct Store {
    pub heading: Arc<Heading>,
    by_key: BTreeMap<Arc<str>, Arc<Entry>>,
    indexes: Vec<Kept>,
    /// How many entries have a cell that goes out of date.
    with_stale_cells: usize,
    weight: usize,
    for_objects: Share,
    for_indexes: Share,
    reads: AtomicU64,
}

struct Kept {
    name: String,
    index: Index,
    last_read: AtomicU64,
}

impl Store {
    pub fn new(heading: Heading, budgets: &Budgets) -> Self {
        Self {
            heading: heading.into(),
            by_key: BTreeMap::new(),
            indexes: Vec::new(),
            with_stale_cells: 0,
            weight: 0,
            for_objects: budgets.objects.empty_share(),
            for_indexes: budgets.indexes.empty_share(),
            reads: AtomicU64::new(0),
        }
    }

    pub fn has_current_cells(&self) -> bool {
        self.with_stale_cells == 0
    }

    pub fn put(&mut self, entry: Arc<Entry>) {
        self.delete(&entry.key);
        self.weight += entry.weight();
        self.with_stale_cells += usize::from(!entry.has_current_cells());
        self.indexes
            .iter_mut()
            .for_each(|kept| kept.index.add(&entry));
        self.by_key.insert(entry.key.clone(), entry);
    }

    pub fn delete(&mut self, key: &str) -> Option<Arc<Entry>> {
        let entry = self.by_key.remove(key)?;
        self.weight -= entry.weight();
        self.with_stale_cells -= usize::from(!entry.has_current_cells());
        self.indexes
            .iter_mut()
            .for_each(|kept| kept.index.remove(&entry));
        Some(entry)
    }

    /// Takes from the budget what the store holds, and `besides`. False if the objects do not fit.
    #[must_use]
    pub fn settle_up(&mut self, besides: usize) -> bool {
        self.fit_indexes();
        self.for_objects.resize(self.weight + besides)
    }

    fn fit_indexes(&mut self) {
        while self.indexes.len() > MAX_INDEXES
            || !self
                .for_indexes
                .resize(self.indexes.iter().map(|kept| kept.index.weight).sum())
        {
            let last_read = |at: &usize| self.indexes[*at].last_read.load(Ordering::Relaxed);
            let Some(least_used) = (0..self.indexes.len()).min_by_key(last_read) else {
                return;
            };
            self.indexes.swap_remove(least_used);
        }
    }

    /// `None` for a sorted window that has no index.
    pub fn pick(&self, selection: &Selection, window: &Window) -> Option<Picked> {
        let Some(kept) = self
            .index_for(selection, window)
            .and_then(|(name, _)| self.kept(&name))
        else {
            return window
                .order
                .is_none()
                .then(|| window.pick(self.after(window.start(selection)), selection));
        };
        kept.last_read.store(
            self.reads.fetch_add(1, Ordering::Relaxed),
            Ordering::Relaxed,
        );
        Some(kept.index.pick(selection, window))
    }

    pub fn selected(&self, selection: &Selection) -> Vec<Arc<Entry>> {
        self.in_namespace(selection)
            .filter(|entry| selection.matches(entry))
            .cloned()
            .collect()
    }

    /// Whether the window lacks an index that is worth building, and would probably fit.
    pub fn wants_index(&self, selection: &Selection, window: &Window) -> bool {
        let count = self.by_key.len();
        self.index_for(selection, window)
            .is_some_and(|(name, _)| self.kept(&name).is_none())
            && self.for_indexes.could_grow_by(2 * count * INDEXED_WEIGHT)
            && (window.order.is_none()
                || self
                    .in_namespace(selection)
                    .nth(count / WORTH_AN_INDEX)
                    .is_some())
    }

    pub fn add_index(&mut self, selection: &Selection, window: &Window) {
        if let Some((name, sorter)) = self
            .index_for(selection, window)
            .filter(|(name, _)| self.kept(name).is_none())
        {
            self.indexes.push(Kept {
                name,
                index: Index::of(self.by_key.values(), sorter, self.heading.clone()),
                last_read: self.reads.fetch_add(1, Ordering::Relaxed).into(),
            });
            self.fit_indexes();
        }
    }

    fn index_for(
        &self,
        selection: &Selection,
        window: &Window,
    ) -> Option<(String, Arc<dyn Sorter>)> {
        let by_label =
            || Some(Arc::new(ByLabel(selection.required_label()?.0.to_owned())) as Arc<dyn Sorter>);
        let sorter = window.order.clone().or_else(by_label)?;
        Some((sorter.index_name(&self.heading.columns)?, sorter))
    }

    fn kept(&self, name: &str) -> Option<&Kept> {
        self.indexes.iter().find(|kept| kept.name == name)
    }

    fn after(&self, key: &str) -> impl Iterator<Item = &Arc<Entry>> {
        self.by_key
            .range::<str, _>((Excluded(key), Unbounded))
            .map(|(_, entry)| entry)
    }

    fn in_namespace(&self, selection: &Selection) -> impl Iterator<Item = &Arc<Entry>> {
        self.after(&selection.prefix)
            .take_while(|entry| entry.key.starts_with(&selection.prefix))
    }
}
