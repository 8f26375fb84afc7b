//! The control plane as it would be, beside the snapshot of how it is.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::Taint;
use serde_json::Value;

use super::outcome::{Eviction, Unread};
use crate::binding::{Binding, BindingSpec};
use crate::cluster::Cluster;
use crate::key::Key;
use crate::markers::claimant;
use crate::placement::Placement;
use crate::policy::{OverridePolicy, Policy};
use crate::snapshot::{Chain, Seen, Snapshot};
use crate::work::Work;

pub struct State<'a> {
    pub before: &'a Snapshot,
    pub now: Timestamp,
    pub clusters: BTreeMap<String, Cow<'a, Cluster>>,
    pub policies: BTreeMap<Key, Cow<'a, Policy>>,
    pub overrides: BTreeMap<Key, Cow<'a, OverridePolicy>>,
    /// The chains that the changes have touched.
    pub chains: BTreeMap<Key, NextChain<'a>>,
    /// The clusters that have gained a NoExecute taint.
    pub tainted: BTreeSet<String>,
    /// The NoExecute taints that a taint policy may set later, by cluster.
    pub possible_taints: BTreeMap<String, Vec<Taint>>,
    pub evictions: Vec<Eviction>,
    pub unread: RefCell<Unread>,
}

/// A chain as it would be, with the work that Karmada's controllers have yet to do on it.
#[derive(Default)]
pub struct NextChain<'a> {
    /// `None` if it is deleted, or nothing is known of it.
    pub template: Option<&'a Value>,
    pub claim: Option<Key>,
    pub binding: Option<NextBinding>,
    /// A user has created or edited the template.
    pub is_edited: bool,
    /// The template is written, if only its markers.
    pub is_written: bool,
    pub is_deleted: bool,
    /// The template is only approximated, so its Works are no measure of what changes.
    pub is_approximate: bool,
    /// What happens to it depends on a race, a feature gate, an interpreter or another scheduler.
    pub is_doubtful: bool,
    pub needs_scheduling: bool,
    /// Karmada renders its Works again.
    pub needs_rendering: bool,
    /// Why the detector passed it over.
    pub stale: Option<String>,
    /// The scheduler has run and could not satisfy its placement.
    pub is_unschedulable: bool,
    /// The clusters that its placement admits and that lack its type.
    pub unserved: Vec<String>,
    pub deleted_override: Option<&'a OverridePolicy>,
    /// The Works that are written directly, by cluster.
    pub written: BTreeMap<String, Work>,
    /// The clusters whose Work is deleted directly.
    pub ended: BTreeSet<String>,
    pub evicted: BTreeSet<String>,
}

#[derive(Clone, Default)]
pub struct NextBinding {
    pub spec: BindingSpec,
    /// The policy whose markers it has.
    pub claim: Option<Key>,
    /// The name of the group of clusters that is in use.
    pub group: String,
    /// The placement that it was last scheduled with.
    pub applied: Option<Placement>,
}

impl From<&Binding> for NextBinding {
    fn from(binding: &Binding) -> Self {
        Self {
            spec: binding.spec.clone(),
            claim: claimant(binding),
            group: binding.status.scheduler_observing_affinity_name.clone(),
            applied: binding.applied_placement(),
        }
    }
}

impl<'a> State<'a> {
    pub fn new(before: &'a Snapshot, now: Timestamp) -> Self {
        Self {
            before,
            now,
            clusters: borrowed(&before.clusters),
            policies: borrowed(&before.policies),
            overrides: borrowed(&before.overrides),
            chains: BTreeMap::new(),
            tainted: BTreeSet::new(),
            possible_taints: BTreeMap::new(),
            evictions: Vec::new(),
            unread: RefCell::default(),
        }
    }

    pub fn touch(&mut self, key: &Key) -> &mut NextChain<'a> {
        let chain = self.before.chains.get(key);
        self.chains.entry(key.clone()).or_insert_with(|| NextChain {
            template: chain.and_then(|chain| chain.content(key)),
            claim: chain.and_then(Chain::policy),
            binding: chain
                .and_then(|chain| chain.binding.as_ref())
                .map(NextBinding::from),
            is_approximate: chain.is_some_and(|chain| chain.template.is_unknown()),
            ..NextChain::default()
        })
    }

    /// The keys of all known chains that pass a test.
    pub fn keys_where(&self, is_wanted: impl Fn(&Key) -> bool) -> BTreeSet<Key> {
        let keys = self.before.chains.keys().chain(self.chains.keys());
        keys.filter(|key| is_wanted(key)).cloned().collect()
    }

    /// A binding's spec as it would be so far.
    pub fn spec(&self, key: &Key) -> Option<&BindingSpec> {
        match self.chains.get(key) {
            Some(next) => next.binding.as_ref().map(|binding| &binding.spec),
            None => self.before.binding(key).map(|binding| &binding.spec),
        }
    }

    /// The snapshot's chain, if that has been read. Unless its template has too, it is noted as unread.
    pub fn read_chain(&self, key: &Key) -> Option<&'a Chain> {
        let chain = self.before.chains.get(key).filter(|chain| chain.is_read);
        if chain.is_none_or(|chain| chain.template.is_unknown()) {
            self.unread.borrow_mut().chains.insert(key.clone());
        }
        chain
    }

    /// A member's object. An unknown one is noted as unread.
    pub fn read_live(&self, key: &Key, cluster: &str) -> Seen<&'a Value> {
        let live = self.before.live.seen(key, cluster);
        if live.is_unknown() {
            self.unread
                .borrow_mut()
                .live
                .insert((key.clone(), cluster.to_owned()));
        }
        live
    }

    pub fn is_joining(&self, cluster: &str) -> bool {
        !self.before.clusters.contains_key(cluster)
    }
}

fn borrowed<K: Clone + Ord, V: Clone>(map: &BTreeMap<K, V>) -> BTreeMap<K, Cow<'_, V>> {
    map.iter()
        .map(|(key, value)| (key.clone(), Cow::Borrowed(value)))
        .collect()
}
