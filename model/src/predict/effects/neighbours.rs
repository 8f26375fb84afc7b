//! The bound objects by namespace, so that judging one dependency does not scan the whole fleet.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use crate::dependencies::{self, CARRIED_TYPES};
use crate::key::Key;
use crate::object::Object;
use crate::predict::state::State;
use crate::snapshot::Snapshot;

#[derive(Default)]
pub struct Neighbours<'a> {
    /// By namespace, and then by the name of the binding.
    bound: BTreeMap<&'a str, BTreeMap<&'a str, &'a Key>>,
    /// What the staying workloads need, by namespace and cluster.
    needed: RefCell<BTreeMap<(String, String), BTreeSet<Key>>>,
}

impl<'a> Neighbours<'a> {
    pub fn of(snapshot: &'a Snapshot) -> Self {
        let mut neighbours = Self::default();
        for (key, _, binding) in snapshot.bound() {
            let nearby = neighbours.bound.entry(&key.namespace).or_default();
            nearby.insert(binding.name(), key);
        }
        neighbours
    }

    pub fn with_binding(&self, namespace: &str, name: &str) -> Option<&'a Key> {
        self.bound.get(namespace)?.get(name).copied()
    }

    /// Whether a workload that stays in the member needs this object, even without taking it along.
    pub fn is_needed(&self, state: &State<'_>, key: &Key, cluster: &str) -> bool {
        let namespace = &key.namespace;
        let mut needed = self.needed.borrow_mut();
        let known = needed.entry((namespace.clone(), cluster.to_owned()));
        let all = known.or_insert_with(|| {
            state
                .unread
                .borrow_mut()
                .namespaces
                .insert(namespace.clone());
            let nearby = self.bound.get(namespace.as_str()).into_iter().flatten();
            let staying = nearby.filter_map(|(_, other)| needs_of(state, other, cluster));
            staying.flatten().collect()
        });
        all.contains(key)
    }
}

/// `None` unless it is a workload that stays in the member.
fn needs_of(state: &State<'_>, key: &Key, cluster: &str) -> Option<BTreeSet<Key>> {
    if CARRIED_TYPES.contains(&&key.kind) {
        return None;
    }
    state.spec(key)?.scheduled_in(cluster)?;
    let edited = state.chains.get(key).filter(|next| next.is_edited);
    let workload = match edited.and_then(|next| next.template) {
        Some(template) => template,
        None => state.read_chain(key)?.works.get(cluster)?.manifest_of(key),
    };
    Some(dependencies::required(workload))
}
