//! What the control plane and the members hold at one moment, as far as it has been read.
//!
//! A template leads to a binding, that to one Work for each member, and each Work to a live object.
//! The first three are the template's `Chain`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::binding::Binding;
use crate::cluster::Cluster;
use crate::cluster_set::ClusterSet;
use crate::dependencies;
use crate::key::{Instance, Key, Objects};
use crate::markers::claimant;
use crate::overriders::render;
use crate::policy::{OverridePolicy, Policy, override_order};
use crate::work::Work;

#[derive(Clone, Default)]
pub struct Snapshot {
    pub clusters: BTreeMap<String, Cluster>,
    pub policies: BTreeMap<Key, Policy>,
    pub overrides: BTreeMap<Key, OverridePolicy>,
    pub taint_policies: Vec<Value>,
    /// By template.
    pub chains: BTreeMap<Key, Chain>,
    pub live: Live,
}

/// An object that was looked for. What could not be read is unknown, never absent.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Seen<T> {
    Present(T),
    Absent,
    #[default]
    Unknown,
}

#[derive(Clone, Default)]
pub struct Chain {
    pub template: Seen<Value>,
    pub binding: Option<Binding>,
    /// By cluster.
    pub works: BTreeMap<String, Work>,
    /// Its binding and Works have been looked for. Until then it may have only what a list gave.
    pub is_read: bool,
}

/// The members' objects, by cluster. One that was looked for and is absent is `None`.
#[derive(Clone, Default)]
pub struct Live(BTreeMap<String, BTreeMap<Key, Option<Value>>>);

impl<T> Seen<T> {
    pub fn present(&self) -> Option<&T> {
        match self {
            Self::Present(object) => Some(object),
            _ => None,
        }
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown)
    }
}

impl<T> From<Option<T>> for Seen<T> {
    fn from(found: Option<T>) -> Self {
        found.map_or(Self::Absent, Self::Present)
    }
}

impl Live {
    /// Records that `wanted` were looked for in a member, and these `found`.
    pub fn add(&mut self, cluster: &str, wanted: BTreeSet<Key>, found: Objects) {
        let objects = self.0.entry(cluster.to_owned()).or_default();
        objects.extend(wanted.into_iter().map(|key| (key, None)));
        objects.extend(found.into_iter().map(|(key, object)| (key, Some(object))));
    }

    pub fn seen(&self, key: &Key, cluster: &str) -> Seen<&Value> {
        let entry = self.0.get(cluster).and_then(|objects| objects.get(key));
        entry.map_or(Seen::Unknown, |found| found.as_ref().into())
    }

    pub fn get(&self, key: &Key, cluster: &str) -> Option<&Value> {
        self.0.get(cluster)?.get(key)?.as_ref()
    }

    /// Each object that is there, with its cluster.
    pub fn objects(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().flat_map(|(cluster, objects)| {
            objects
                .values()
                .flatten()
                .map(move |object| (cluster.as_str(), object))
        })
    }
}

impl Chain {
    /// Wherever the object is placed, or still has a Work.
    pub fn clusters(&self) -> BTreeSet<String> {
        let placed = self.binding.iter().flat_map(Binding::clusters);
        placed
            .map(str::to_owned)
            .chain(self.works.keys().cloned())
            .collect()
    }

    /// Whether it is placed only by the workloads that take it along.
    pub fn is_follower(&self) -> bool {
        self.binding
            .as_ref()
            .is_some_and(|binding| binding.spec.placement.is_none())
    }

    /// The policy that has claimed it. A binding's markers lag the template's, and a Lazy policy sets none there.
    pub fn policy(&self) -> Option<Key> {
        claimant(self.template.present().or(self.binding.as_deref())?)
    }

    /// Where its binding suspends dispatching.
    pub fn suspended(&self) -> ClusterSet {
        let binding = self.binding.as_ref();
        binding.map_or(ClusterSet::NONE, |binding| {
            binding.spec.suspension.clusters()
        })
    }

    /// The template. Where that is unknown, a Work's manifest stands in, although overrides have changed it.
    pub fn content(&self, key: &Key) -> Option<&Value> {
        match &self.template {
            Seen::Unknown => self.works.values().next().map(|work| work.manifest_of(key)),
            template => template.present(),
        }
    }

    /// What its Work for a cluster refers to, with the definition of its type.
    pub fn dependencies(&self, key: &Key, cluster: &str) -> Vec<Key> {
        let manifest = self.works.get(cluster).map_or(&Value::Null, Work::manifest);
        dependencies::of(manifest)
            .into_keys()
            .chain([key.definition()])
            .collect()
    }
}

impl Snapshot {
    /// Gives a cluster that was read apart, or is changed, the scheduler of these.
    pub fn with_scheduler(&self, mut cluster: Cluster) -> Cluster {
        let other = self.clusters.values().next();
        cluster.spec.scheduler = other.map(|other| other.spec.scheduler).unwrap_or_default();
        cluster
    }

    /// A cluster that Karmada does not have is neither up nor down.
    pub fn is_up(&self, cluster: &str) -> bool {
        self.clusters.get(cluster).is_some_and(Cluster::is_ready)
    }

    pub fn is_down(&self, cluster: &str) -> bool {
        self.clusters.contains_key(cluster) && !self.is_up(cluster)
    }

    /// The propagation policies, and then the override policies.
    pub fn all_policies(&self) -> impl Iterator<Item = (&Key, &Value)> {
        let policies = self.policies.iter().map(|(key, policy)| (key, &**policy));
        policies.chain(self.overrides.iter().map(|(key, policy)| (key, &**policy)))
    }

    /// The chains that have a binding.
    pub fn bound(&self) -> impl Iterator<Item = (&Key, &Chain, &Binding)> {
        let chains = self.chains.iter();
        chains.filter_map(|(key, chain)| Some((key, chain, chain.binding.as_ref()?)))
    }

    pub fn binding(&self, key: &Key) -> Option<&Binding> {
        self.chains.get(key)?.binding.as_ref()
    }

    pub fn template(&self, key: &Key) -> Option<&Value> {
        self.chains.get(key)?.template.present()
    }

    pub fn work(&self, key: &Key, cluster: &str) -> Option<&Work> {
        self.chains.get(key)?.works.get(cluster)
    }

    pub fn policy_of(&self, chain: &Chain) -> Option<(&Key, &Policy)> {
        self.policies.get_key_value(&chain.policy()?)
    }

    /// The override policies that select a template, in the order in which they run.
    pub fn overrides_of(&self, template: &Value) -> Vec<&OverridePolicy> {
        override_order(self.overrides.values(), template)
    }

    /// Why Karmada cannot render a template for a cluster. It reports that only in events, which expire.
    pub fn override_failure(&self, key: &Key, cluster: &str) -> Option<String> {
        let template = self.template(key)?;
        render(
            template.clone(),
            &self.overrides_of(template),
            self.clusters.get(cluster)?,
        )
        .err()
    }

    /// The bound objects that `is_wanted` picks, in those of their clusters that are in the set.
    pub fn instances(
        &self,
        clusters: &ClusterSet,
        is_wanted: impl Fn(&Key, &Chain) -> bool,
    ) -> Vec<Instance> {
        let mut instances = Vec::new();
        for (key, chain, _) in self.bound().filter(|(key, chain, _)| is_wanted(key, chain)) {
            let placed = clusters.among(&chain.clusters());
            instances.extend(placed.into_iter().map(|cluster| (key.clone(), cluster)));
        }
        instances
    }
}
