//! What a prediction says.

use std::collections::BTreeSet;
use std::time::Duration;

use karmada_gateway_proto::v1::{Difference, Fate, MemberImpact};

use crate::key::{Instance, Key};
use crate::markers::SYSTEM;
use crate::object::Object;
use crate::snapshot::Snapshot;

#[derive(Debug, Default)]
pub struct Prediction {
    /// One for each object that changes in each member, by object and then by cluster.
    pub effects: Vec<Effect>,
    pub masked_edits: Vec<MaskedEdit>,
    pub misdirections: Vec<Misdirection>,
    /// The Works that are suspended now and would not be, whether or not anything is pending.
    pub unsuspended: Vec<Instance>,
    /// The workloads that the scheduler would place in no cluster.
    pub unplaced: BTreeSet<Key>,
    /// The objects whose placement the scheduler cannot satisfy, and which it leaves where they are.
    pub unschedulable: BTreeSet<Key>,
    /// One for each binding in each cluster whose taints, or whose tolerations, change for the worse.
    pub evictions: Vec<Eviction>,
    /// For each cluster that a taint policy may taint later, what would then happen.
    pub scenarios: Vec<Prediction>,
    pub unread: Unread,
}

#[derive(Clone, Debug)]
pub struct Effect {
    pub key: Key,
    pub cluster: String,
    pub fate: Fate,
    pub cause: Cause,
    pub differences: Vec<Difference>,
    pub restarts_pods: bool,
    /// Its Work is suspended. That holds a write back, and does not stop a removal.
    pub is_paused: bool,
    pub is_certain: bool,
    /// The member has an object of that name that is not this template's.
    pub is_foreign: bool,
    /// The member could not be read, and Karmada would overwrite such an object.
    pub may_overwrite: bool,
    /// Why it is blocked.
    pub obstacle: Option<Obstacle>,
    /// What its pods need and the member would lack.
    pub missing: Vec<Key>,
    /// Something that it depends on could not be read in the member.
    pub is_unchecked: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// An edit of a template, a policy or a cluster.
    Edit,
    /// The deletion of its template, or of something that holds it.
    Deletion,
    ScaleDown,
    /// It is a dependency, and no workload in that cluster takes it along any more.
    Unneeded,
    Eviction,
    OverrideDeleted(Key),
    /// The cluster is a new member.
    Join,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// An override fails that did not fail before.
    OverrideFails(String),
    NoNamespace,
    NoType,
    /// The member has an unmanaged object of that name, and `conflictResolution` is `Abort`.
    NameTaken,
    /// Karmada has stopped passing on edits of the template, for this reason.
    Stale(String),
}

/// Edited fields that an override sets in a cluster.
#[derive(Debug)]
pub struct MaskedEdit {
    pub key: Key,
    pub cluster: String,
    pub paths: Vec<String>,
}

/// A step of an override that an edit has pointed at another element of a list.
#[derive(Debug)]
pub struct Misdirection {
    pub key: Key,
    pub cluster: String,
    pub policy: Key,
    pub path: String,
}

#[derive(Debug)]
pub struct Eviction {
    pub key: Key,
    pub cluster: String,
    /// How long its tolerations last; `None` if it stays.
    pub delay: Option<Duration>,
    /// The other clusters that the scheduler then gives it, less those that are down or evict it too.
    pub targets: Vec<String>,
}

/// What a prediction needed and did not find in its snapshot.
#[derive(Debug, Default, PartialEq)]
pub struct Unread {
    pub chains: BTreeSet<Key>,
    /// The namespaces all of whose bindings matter.
    pub namespaces: BTreeSet<String>,
    pub live: BTreeSet<Instance>,
}

impl Unread {
    pub fn extend(&mut self, more: Self) {
        self.chains.extend(more.chains);
        self.namespaces.extend(more.namespaces);
        self.live.extend(more.live);
    }
}

impl Prediction {
    pub fn effect(&self, key: &Key, cluster: &str) -> Option<&Effect> {
        let place = self
            .effects
            .binary_search_by(|effect| (&effect.key, effect.cluster.as_str()).cmp(&(key, cluster)));
        self.effects.get(place.ok()?)
    }

    /// Takes out the effects in a cluster that Karmada is cut off from, and returns what happens instead: its
    /// objects are let go as they are, whatever their Works say.
    pub fn take_fenced(&mut self, snapshot: &Snapshot, cluster: Option<&str>) -> Vec<Effect> {
        let is_fenced = |effect: &mut Effect| cluster == Some(&effect.cluster);
        let released = |Effect { key, cluster, .. }| {
            let is_users = snapshot.work(&key, &cluster)?.manifest().label(SYSTEM) != "true";
            is_users.then(|| Effect::new(&key, &cluster, Fate::Released, Cause::Deletion))
        };
        let fenced = self.effects.extract_if(.., is_fenced);
        fenced.filter_map(released).collect()
    }
}

impl Effect {
    pub fn new(key: &Key, cluster: &str, fate: Fate, cause: Cause) -> Self {
        Self {
            key: key.clone(),
            cluster: cluster.to_owned(),
            fate,
            cause,
            differences: Vec::new(),
            restarts_pods: false,
            is_paused: false,
            is_certain: true,
            is_foreign: false,
            may_overwrite: false,
            obstacle: None,
            missing: Vec::new(),
            is_unchecked: false,
        }
    }

    pub fn blocked_by(self, obstacle: Obstacle) -> Self {
        Self {
            fate: Fate::Blocked,
            obstacle: Some(obstacle),
            restarts_pods: false,
            ..self
        }
    }

    pub fn is_removal(&self) -> bool {
        matches!(self.fate, Fate::Deleted | Fate::Released)
    }

    /// `would`, or `may` if it is uncertain.
    pub fn modal(&self) -> &'static str {
        if self.is_certain { "would" } else { "may" }
    }

    /// Why it is blocked, as a clause.
    pub fn why_blocked(&self) -> Option<String> {
        let Self { key, cluster, .. } = self;
        Some(match self.obstacle.as_ref()? {
            Obstacle::OverrideFails(why) | Obstacle::Stale(why) => why.clone(),
            Obstacle::NoNamespace => format!("{cluster} has no namespace {}", key.namespace),
            Obstacle::NoType => format!(
                "{cluster} does not serve {} in {}",
                key.kind.kind, key.kind.api_version
            ),
            Obstacle::NameTaken => {
                format!("{cluster} has an object of that name that Karmada does not manage")
            }
        })
    }

    pub fn impact(&self) -> MemberImpact {
        MemberImpact {
            cluster: self.cluster.clone(),
            object: Some(self.key.reference()),
            fate: self.fate.into(),
            managed: !self.is_foreign,
            differences: self.differences.clone(),
            restarts_pods: self.restarts_pods,
            paused: self.is_paused,
            certain: self.is_certain,
            message: self.why_blocked(),
        }
    }
}
