//! Which objects go with which workloads: what those refer to, and what belongs to them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Clusters;
use crate::dependencies::{self, pod_spec};
use crate::key::Key;
use crate::object::Object;
use crate::related::{belongs_to, can_belong};
use crate::snapshot::Snapshot;

#[derive(Default)]
pub struct Companions {
    used: BTreeMap<Key, BTreeSet<Key>>,
    users: BTreeMap<Key, BTreeSet<Key>>,
    /// The clusters in which an unmanaged workload uses an object.
    used_unmanaged: BTreeMap<Key, Clusters>,
    /// The clusters in which a namespace has an unmanaged workload.
    unmanaged: BTreeMap<String, Clusters>,
}

impl Companions {
    /// Of the chains that have been read. `unmanaged` are the members' own workloads, each with its cluster.
    pub fn of<'a>(snapshot: &'a Snapshot, unmanaged: &'a [(String, Value)]) -> Self {
        let mut attachable = BTreeMap::<_, Vec<_>>::new();
        let read = || snapshot.bound().filter(|(_, chain, _)| chain.is_read);
        for (key, chain, _) in read() {
            if let Some(content) = chain.content(key).filter(|content| can_belong(content)) {
                attachable
                    .entry(key.namespace.as_str())
                    .or_default()
                    .push((key, content));
            }
        }
        let contents = |key: &Key| {
            let chain = snapshot.chains.get(key).into_iter();
            Vec::from_iter(chain.flat_map(|chain| {
                chain
                    .template
                    .present()
                    .into_iter()
                    .chain(chain.works.values().map(|work| work.manifest()))
            }))
        };
        let reached = |mut pending: Vec<&'a Value>| {
            let mut found = BTreeSet::new();
            while let Some(object) = pending.pop() {
                let nearby = BTreeSet::from([object.namespace(), ""])
                    .into_iter()
                    .filter_map(|scope| attachable.get(scope))
                    .flatten();
                let belonging = nearby
                    .filter(|(_, other)| belongs_to(other, object))
                    .map(|(key, _)| (*key).clone());
                for key in dependencies::of(object).into_keys().chain(belonging) {
                    if snapshot.binding(&key).is_some() && found.insert(key.clone()) {
                        pending.extend(contents(&key));
                    }
                }
            }
            found
        };

        let mut companions = Self::default();
        for (key, chain, binding) in read() {
            if binding.spec.is_workload() || chain.content(key).and_then(pod_spec).is_some() {
                let used = reached(contents(key));
                for object in &used {
                    companions
                        .users
                        .entry(object.clone())
                        .or_default()
                        .insert(key.clone());
                }
                companions.used.insert(key.clone(), used);
            }
        }
        for (cluster, workload) in unmanaged {
            companions
                .unmanaged
                .entry(workload.namespace().to_owned())
                .or_default()
                .insert(cluster.clone());
            for object in reached(vec![workload]) {
                companions
                    .used_unmanaged
                    .entry(object)
                    .or_default()
                    .insert(cluster.clone());
            }
        }
        companions
    }

    pub fn is_workload(&self, key: &Key) -> bool {
        self.used.contains_key(key)
    }

    pub fn of_workload(&self, workload: &Key) -> impl Iterator<Item = &Key> {
        self.used.get(workload).into_iter().flatten()
    }

    pub fn users(&self, object: &Key) -> impl Iterator<Item = &Key> {
        self.users.get(object).into_iter().flatten()
    }

    /// The clusters in which an unmanaged workload uses the object.
    pub fn unmanaged_use(&self, object: &Key) -> impl Iterator<Item = &String> {
        self.used_unmanaged.get(object).into_iter().flatten()
    }

    pub fn unmanaged_in(&self, namespace: &str) -> impl Iterator<Item = &String> {
        self.unmanaged.get(namespace).into_iter().flatten()
    }
}
