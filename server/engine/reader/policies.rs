//! Reads the policies of a snapshot.
//!
//! What guards an edit lists all of a namespace's. A query, a preview, a wait or a pause may `use_index` instead: where a namespace
//! has many, the index then says which can bear on each template, and those alone are read.

use std::collections::BTreeSet;

use karmada_gateway_proto::v1::Consistency;
use model::index::Index;
use model::key::Key;
use model::kinds::{OVERRIDE_POLICIES, PROPAGATION_POLICIES, policy_types};
use model::object::Object;
use model::policy::{OverridePolicy, Policy};
use model::resource_type::ResourceType;

use super::{ALL_NAMESPACES, Reader};
use crate::base::concurrent::map_at_once;
use crate::base::error::Result;
use crate::cache::Cache;

/// From this many namespaces, one list of all is cheaper than a list for each.
const LIST_ALL_FROM: usize = 8;
/// From this many policies in a namespace, picking is cheaper than a list.
const CROWD: usize = 50;
/// It is not for more templates than this.
const MOST_PICKED_FOR: usize = 25;
static NAMESPACED: [&ResourceType; 2] = [&PROPAGATION_POLICIES, &OVERRIDE_POLICIES];

pub(super) struct Picking {
    cache: Cache,
    /// Those of which the snapshot has only the policies for `keys`.
    namespaces: BTreeSet<String>,
    keys: BTreeSet<Key>,
}

impl Reader {
    /// Only for a snapshot on which no write will rest, or only one that no other policy can bear on.
    pub fn use_index(&mut self, cache: &Cache) {
        self.picking.get_or_insert_with(|| Picking {
            cache: cache.clone(),
            namespaces: BTreeSet::new(),
            keys: BTreeSet::new(),
        });
    }

    /// At least the policies that bear on these templates, and these policies themselves.
    pub async fn read_policies_for(&mut self, keys: &BTreeSet<Key>) -> Result<()> {
        let mut namespaces: BTreeSet<_> = keys.iter().map(|key| key.namespace.clone()).collect();
        for namespace in namespaces.clone() {
            if self.begin_picking(&namespace).await? {
                namespaces.remove(&namespace);
            }
        }
        self.read_policies(namespaces).await?;
        self.pick_policies(keys).await
    }

    /// The propagation and override policies that bear on these namespaces, the cluster-wide ones included.
    pub async fn read_policies(&mut self, mut namespaces: BTreeSet<String>) -> Result<()> {
        if namespaces.len() >= LIST_ALL_FROM {
            namespaces = [ALL_NAMESPACES.to_owned()].into();
        }
        namespaces.retain(|_| !self.policy_scopes.contains(ALL_NAMESPACES));
        namespaces.insert(String::new());
        let due: Vec<_> = namespaces
            .difference(&self.policy_scopes)
            .cloned()
            .collect();
        for (policies, overrides) in
            map_at_once(due.iter(), |scope| self.policies_in(scope)).await?
        {
            if let Some(picking) = self
                .picking
                .as_ref()
                .filter(|_| policies.len() + overrides.len() >= CROWD)
            {
                picking.cache.start_indexing(&self.plane, &NAMESPACED);
            }
            self.add_policies(policies);
            self.snapshot
                .overrides
                .extend(overrides.into_iter().map(|policy| (policy.key(), policy)));
        }
        self.policy_scopes.extend(due);
        Ok(())
    }

    pub fn add_policies(&mut self, policies: impl IntoIterator<Item = Policy>) {
        let standing = policies
            .into_iter()
            .filter(|policy| !policy.is_being_deleted());
        self.snapshot
            .policies
            .extend(standing.map(|policy| (policy.key(), policy)));
    }

    async fn policies_in(&self, scope: &str) -> Result<(Vec<Policy>, Vec<OverridePolicy>)> {
        let [policies, overrides] = policy_types(!scope.is_empty());
        let namespace = scope.trim_start_matches(ALL_NAMESPACES);
        tokio::try_join!(
            self.karmada.list(policies, namespace, ""),
            self.karmada.list(overrides, namespace, "")
        )
    }

    /// Whether a namespace is crowded, and the index has as many policies there as the control plane.
    async fn begin_picking(&mut self, namespace: &str) -> Result<bool> {
        let is_read = [namespace, ALL_NAMESPACES]
            .iter()
            .any(|scope| self.policy_scopes.contains(*scope));
        let needs_all = is_read || self.needs_all_policies;
        let Some(picking) = self
            .picking
            .as_mut()
            .filter(|_| !needs_all && !namespace.is_empty())
        else {
            return Ok(false);
        };
        if picking.namespaces.contains(namespace) || !picking.cache.is_indexing(&NAMESPACED) {
            return Ok(picking.namespaces.contains(namespace));
        }
        let sizes = |index: &Index| NAMESPACED.map(|kind| index.size_of(kind, namespace));
        let indexed = || {
            picking
                .cache
                .ask_index(&self.plane, &NAMESPACED, Consistency::Auto, sizes)
        };
        if indexed()
            .await
            .is_none_or(|[policies, overrides]| policies + overrides < CROWD)
        {
            return Ok(false);
        }
        let count = |kind| self.karmada.count(kind, namespace);
        let counted = tokio::try_join!(count(NAMESPACED[0]), count(NAMESPACED[1]))?;
        let is_current = indexed()
            .await
            .is_some_and(|sizes| sizes.map(Some) == <[_; 2]>::from(counted));
        picking
            .namespaces
            .extend(is_current.then(|| namespace.to_owned()));
        Ok(is_current)
    }

    pub(super) fn is_picking(&self, namespace: &str) -> bool {
        self.picking
            .as_ref()
            .is_some_and(|picking| picking.namespaces.contains(namespace))
    }

    /// Adds the policies for those of these keys whose namespace has not been read whole.
    pub(super) async fn pick_policies(&mut self, keys: &BTreeSet<Key>) -> Result<()> {
        let Some(picking) = &mut self.picking else {
            return Ok(());
        };
        let mut due = keys.clone();
        due.retain(|key| {
            picking.namespaces.contains(&key.namespace) && picking.keys.insert(key.clone())
        });
        if due.is_empty() {
            return Ok(());
        }
        let pick = |index: &Index| {
            let for_one = |key: &Key| match NAMESPACED.contains(&&key.kind) {
                true => [key.clone()].into(),
                false => index.policies_for(key),
            };
            due.iter().flat_map(for_one).collect()
        };
        let picked = match picking.keys.len() {
            ..=MOST_PICKED_FOR => {
                picking
                    .cache
                    .ask_index(&self.plane, &NAMESPACED, Consistency::Auto, pick)
                    .await
            }
            _ => None,
        };
        match picked {
            Some(policies) => self.lookup_policies(policies).await,
            None => self.stop_picking().await,
        }
    }

    /// Adds these claimants, which may no longer select what they have claimed, and the overrides that policies wait for.
    pub async fn pick_referred_policies(
        &mut self,
        claimants: impl IntoIterator<Item = Key>,
    ) -> Result<()> {
        let Some(picking) = self.picking.as_ref().filter(|it| !it.namespaces.is_empty()) else {
            return Ok(());
        };

        let awaited = self.snapshot.policies.values().flat_map(|policy| {
            let names = policy.spec.dependent_overrides.iter();
            names.map(|name| Key::new(&OVERRIDE_POLICIES, policy.namespace(), name))
        });
        let mut referred: BTreeSet<_> = claimants.into_iter().chain(awaited).collect();
        referred.retain(|key| picking.namespaces.contains(&key.namespace));
        self.lookup_policies(referred).await
    }

    /// Reads the rest of each namespace's policies.
    pub async fn stop_picking(&mut self) -> Result<()> {
        match self
            .picking
            .as_mut()
            .map(|picking| std::mem::take(&mut picking.namespaces))
        {
            Some(namespaces) if !namespaces.is_empty() => self.read_policies(namespaces).await,
            _ => Ok(()),
        }
    }

    async fn lookup_policies(&mut self, mut keys: BTreeSet<Key>) -> Result<()> {
        keys.retain(|key| {
            !self.snapshot.policies.contains_key(key) && !self.snapshot.overrides.contains_key(key)
        });
        let (policies, overrides) = keys
            .into_iter()
            .partition(|key| key.kind == PROPAGATION_POLICIES);
        let (policies, overrides) = tokio::try_join!(
            self.karmada.lookup_all(policies),
            self.karmada.lookup_all(overrides)
        )?;
        self.add_policies(policies.into_values());
        self.snapshot.overrides.extend(overrides);
        Ok(())
    }
}
