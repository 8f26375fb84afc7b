//! The control plane's clusters, policies, bindings, Works and templates, kept small and filed by what is asked of them.
//!
//! A `Table` holds one type. It keeps an `outline` of each object, which has no value of any template,
//! and files its key under each `Mark` that it bears. An `Index` is some tables read together.

mod fields;
mod outline;
mod selection;
mod suspensions;
#[cfg(test)]
mod tests;
mod troubles;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

pub use self::outline::Mark;
use self::outline::Outline;
pub use self::suspensions::{Excerpt, Holds};
pub use self::troubles::Overridden;
use crate::error::{Error, Result};
use crate::key::Key;
use crate::kinds::{
    CLUSTER_OVERRIDE_POLICIES, CLUSTER_PROPAGATION_POLICIES, CLUSTER_RESOURCE_BINDINGS, CLUSTERS,
    CONFIG_MAPS, CRON_JOBS, DAEMON_SETS, DEPLOYMENTS, INGRESSES, JOBS, OVERRIDE_POLICIES,
    PROPAGATION_POLICIES, RESOURCE_BINDINGS, SERVICES, STATEFUL_SETS, WORKS,
};
use crate::resource_type::ResourceType;

/// Karmada's own types.
pub static INDEXED: [&ResourceType; 8] = [
    &RESOURCE_BINDINGS,
    &CLUSTER_RESOURCE_BINDINGS,
    &WORKS,
    &PROPAGATION_POLICIES,
    &CLUSTER_PROPAGATION_POLICIES,
    &OVERRIDE_POLICIES,
    &CLUSTER_OVERRIDE_POLICIES,
    &CLUSTERS,
];
/// The types of template that are looked over for one that nothing claims. Their metadata is enough.
pub static TEMPLATES: [&ResourceType; 8] = [
    &DEPLOYMENTS,
    &STATEFUL_SETS,
    &DAEMON_SETS,
    &CRON_JOBS,
    &JOBS,
    &SERVICES,
    &INGRESSES,
    &CONFIG_MAPS,
];
/// The types that can be suspended.
pub static SUSPENDING: [&ResourceType; 5] = [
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
    /// How many objects each namespace has.
    sizes: BTreeMap<String, usize>,
    weight: usize,
}

impl Table {
    /// `kind` is one of `INDEXED` or `TEMPLATES`.
    pub fn new(kind: &ResourceType) -> Self {
        Self {
            kind: kind.clone(),
            outlines: BTreeMap::new(),
            marked: BTreeMap::new(),
            sizes: BTreeMap::new(),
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
        *self.sizes.entry(key.namespace.clone()).or_default() += 1;
        self.outlines.insert(key, outline);
        Ok(())
    }

    pub fn remove(&mut self, namespace: &str, name: &str) {
        let key = Key::new(&self.kind, namespace, name);
        let Some(outline) = self.outlines.remove(&key) else {
            return;
        };
        self.weight -= outline.weight(&key);
        match self.sizes.get_mut(&key.namespace) {
            Some(size) if *size > 1 => *size -= 1,
            _ => drop(self.sizes.remove(&key.namespace)),
        }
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

    /// How many keys bear a mark, in a namespace or with none anywhere.
    pub fn count_in(&self, mark: &Mark, namespace: &str) -> usize {
        match namespace {
            "" => self.count(mark),
            _ => self.keys(mark, namespace).count(),
        }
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

    fn outline(&self, key: &Key) -> Option<&Outline> {
        let table = self.0.iter().find(|table| table.kind == key.kind)?;
        table.outlines.get(key)
    }

    /// The outlines of those that exist.
    fn get_all<'k, T: TryFrom<Value, Error = Error>>(
        &self,
        keys: impl IntoIterator<Item = &'k Key>,
    ) -> Result<Vec<T>> {
        let outlines = keys.into_iter().filter_map(|key| self.outline(key));
        outlines.map(Outline::parse).collect()
    }
}
