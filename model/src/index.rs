//! Karmada's propagation policies, bindings and Works, kept small and filed by what is asked of them.
//!
//! A `Table` holds one type. It keeps an `outline` of each object, which has no value of any template,
//! and files its key under each `Mark` that it bears. An `Index` is some tables read together.

mod fields;
mod outline;
mod suspensions;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

pub use self::outline::Mark;
use self::outline::Outline;
pub use self::suspensions::{Excerpt, Holds};
use crate::error::{Error, Result};
use crate::key::Key;
use crate::kinds::{
    CLUSTER_PROPAGATION_POLICIES, CLUSTER_RESOURCE_BINDINGS, PROPAGATION_POLICIES,
    RESOURCE_BINDINGS, WORKS,
};
use crate::resource_type::ResourceType;

pub static INDEXED: [&ResourceType; 5] = [
    &RESOURCE_BINDINGS,
    &CLUSTER_RESOURCE_BINDINGS,
    &WORKS,
    &PROPAGATION_POLICIES,
    &CLUSTER_PROPAGATION_POLICIES,
];
/// The types that say where things are placed, and what is on its way out.
pub static PLACING: [&ResourceType; 3] = [&RESOURCE_BINDINGS, &CLUSTER_RESOURCE_BINDINGS, &WORKS];
pub static BINDINGS: [&ResourceType; 2] = [&RESOURCE_BINDINGS, &CLUSTER_RESOURCE_BINDINGS];

#[derive(Debug, PartialEq)]
pub struct Table {
    kind: ResourceType,
    outlines: BTreeMap<Arc<Key>, Outline>,
    marked: BTreeMap<Mark, BTreeSet<Arc<Key>>>,
    weight: usize,
}

impl Table {
    /// `kind` is one of `INDEXED`.
    pub fn new(kind: &ResourceType) -> Self {
        Self {
            kind: kind.clone(),
            outlines: BTreeMap::new(),
            marked: BTreeMap::new(),
            weight: 0,
        }
    }

    /// About how many bytes it takes.
    pub fn weight(&self) -> usize {
        self.weight
    }

    /// `json` is the object as the API server sent it.
    pub fn put(&mut self, namespace: &str, name: &str, json: &str) -> Result<()> {
        let key = Arc::new(Key::new(&self.kind, namespace, name));
        let outline = Outline::of(&key, json)?;
        self.remove(namespace, name);
        for mark in &outline.marks {
            let keys = self.marked.entry(mark.clone()).or_default();
            keys.insert(key.clone());
        }
        self.weight += outline.weight(&key);
        self.outlines.insert(key, outline);
        Ok(())
    }

    pub fn remove(&mut self, namespace: &str, name: &str) {
        let key = Key::new(&self.kind, namespace, name);
        let Some(outline) = self.outlines.remove(&key) else {
            return;
        };
        self.weight -= outline.weight(&key);
        for mark in &outline.marks {
            if let Some(keys) = self.marked.get_mut(mark)
                && keys.remove(&key)
                && keys.is_empty()
            {
                self.marked.remove(mark);
            }
        }
    }
}

pub struct Index<'a>(pub Vec<&'a Table>);

impl Index<'_> {
    pub fn count(&self, mark: &Mark) -> usize {
        let sets = self.0.iter().filter_map(|table| table.marked.get(mark));
        sets.map(BTreeSet::len).sum()
    }

    /// The keys that bear a mark, in a namespace or with none anywhere.
    fn keys<'s>(
        &'s self,
        mark: &Mark,
        namespace: &'s str,
    ) -> impl Iterator<Item = &'s Key> + use<'s> {
        let from_first = |table: &&'s Table| {
            let first = Key::new(&table.kind, namespace, "");
            Some(table.marked.get(mark)?.range::<Key, _>(&first..))
        };
        let ranges = Vec::from_iter(self.0.iter().filter_map(from_first));
        ranges.into_iter().flat_map(move |keys| {
            keys.map(Arc::as_ref)
                .take_while(move |key| namespace.is_empty() || key.namespace == namespace)
        })
    }

    /// The outlines that bear a mark, in a namespace or with none anywhere.
    pub fn marked<T: TryFrom<Value, Error = Error>>(
        &self,
        mark: &Mark,
        namespace: &str,
    ) -> Result<Vec<T>> {
        self.get_all(self.keys(mark, namespace))
    }

    /// The outlines of those that exist.
    fn get_all<'k, T: TryFrom<Value, Error = Error>>(
        &self,
        keys: impl IntoIterator<Item = &'k Key>,
    ) -> Result<Vec<T>> {
        let find = |key: &Key| self.0.iter().find_map(|table| table.outlines.get(key));
        let outlines = keys.into_iter().filter_map(find);
        outlines.map(Outline::parse).collect()
    }
}
