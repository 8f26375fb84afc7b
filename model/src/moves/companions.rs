//! Which objects go with which workloads: what those refer to, and what belongs to them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Clusters;
use crate::dependencies::{self, pod_spec};
use crate::key::Key;
use crate::names::is_built_in;
use crate::object::Object;
use crate::related::{belongs_to, can_belong};
use crate::snapshot::Snapshot;

#[derive(Default)]
pub struct Companions {
    used: BTreeMap<Key, BTreeSet<Key>>,
    users: BTreeMap<Key, BTreeSet<Key>>,
    /// The clusters in which an unmanaged workload uses an object.
    used_unmanaged: BTreeMap<Key, Clusters>,
    /// What an operator has made for a custom resource, which makes that a workload.
    operated: BTreeMap<Key, Vec<Value>>,
    /// The unmanaged objects that belong to a workload, each with its cluster.
    strays: BTreeMap<Key, Vec<(String, String)>>,
    /// The clusters in which a namespace has an unmanaged workload.
    unmanaged: BTreeMap<String, Clusters>,
}

impl Companions {
    /// Of the chains that have been read. `unmanaged` are the members' own objects, each with its cluster.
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
        let custom = read().filter(|(key, ..)| !is_built_in(key.kind.group()));
        let custom: BTreeMap<_, _> = custom
            .map(|(key, ..)| ((key.group_kind(), key.place()), key))
            .collect();
        let (mut made, mut loose) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for (cluster, object) in unmanaged {
            let mut owners = object.items("/metadata/ownerReferences").iter();
            if let Some(owner) = owners.find_map(|owner| {
                custom.get(&(
                    owner.group_kind(),
                    (object.namespace(), owner.text("/name")),
                ))
            }) {
                made.entry(*owner).or_default().push(object);
            } else if can_belong(object) {
                loose
                    .entry(object.namespace())
                    .or_default()
                    .push((cluster, object));
            } else if pod_spec(object).is_some() {
                companions
                    .unmanaged
                    .entry(object.namespace().to_owned())
                    .or_default()
                    .insert(cluster.clone());
                for used in reached(vec![object]) {
                    companions
                        .used_unmanaged
                        .entry(used)
                        .or_default()
                        .insert(cluster.clone());
                }
            }
        }

        for (key, chain, binding) in read() {
            let made = made.remove(key).unwrap_or_default();
            if !binding.spec.is_workload()
                && chain.content(key).and_then(pod_spec).is_none()
                && made.is_empty()
            {
                continue;
            }
            let used = reached([contents(key), made.clone()].concat());
            for object in &used {
                companions
                    .users
                    .entry(object.clone())
                    .or_default()
                    .insert(key.clone());
            }
            let mut owners: Vec<_> = used
                .iter()
                .chain([key])
                .filter_map(|key| contents(key).first().copied())
                .collect();
            // An Ingress belongs to a Service, which comes first in the list.
            for (cluster, object) in loose.get(key.namespace.as_str()).into_iter().flatten() {
                if owners.iter().any(|owner| belongs_to(object, owner)) {
                    companions
                        .strays
                        .entry(key.clone())
                        .or_default()
                        .push(((*cluster).clone(), object.reference().to_string()));
                    owners.push(object);
                }
            }
            companions
                .operated
                .insert(key.clone(), made.into_iter().cloned().collect());
            companions.used.insert(key.clone(), used);
        }
        companions
    }

    pub fn made_for(&self, custom: &Key) -> &[Value] {
        self.operated.get(custom).map_or(&[], Vec::as_slice)
    }

    pub fn strays(&self, workload: &Key) -> &[(String, String)] {
        self.strays.get(workload).map_or(&[], Vec::as_slice)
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
