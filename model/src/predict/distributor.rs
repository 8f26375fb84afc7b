//! Karmada's dependencies distributor: under `propagateDeps`, what a workload refers to follows it.

use std::collections::{BTreeMap, BTreeSet};

use super::state::State;
use crate::binding::{Binding, BindingSpec, Requirer};
use crate::dependencies;
use crate::key::Key;
use crate::object::Object;

impl State<'_> {
    pub fn distribute(&mut self) {
        let snapshot = self.before;
        let is_new = |key: &Key| {
            self.chains.get(key).is_some_and(|next| next.is_edited)
                && snapshot.template(key).is_none()
        };
        let created = self.keys_where(is_new);
        let awaits_one = |binding: &Binding| {
            !created.is_empty() && !binding.dependencies().is_disjoint(&created)
        };
        let awaiting: BTreeSet<_> = snapshot
            .bound()
            .filter(|(_, _, binding)| awaits_one(binding))
            .map(|(key, ..)| key.clone())
            .collect();
        let is_rebound = |key: &Key| {
            self.chains
                .get(key)
                .is_some_and(|next| next.needs_rendering || next.binding.is_none())
        };
        let mut followers = BTreeMap::<_, BTreeSet<_>>::new();
        for (key, _, binding) in snapshot.bound() {
            // A pin makes no binding its own follower.
            for requirer in binding
                .spec
                .required_by
                .iter()
                .filter(|requirer| requirer.name != binding.name())
            {
                let leader = (key.namespace.clone(), requirer.name.clone());
                followers.entry(leader).or_default().insert(key.clone());
            }
        }
        for leader in self
            .keys_where(|key| key.kind.namespaced && (is_rebound(key) || awaiting.contains(key)))
        {
            let own = followers.get(&(leader.namespace.clone(), leader.binding().name));
            self.lead(
                &leader,
                own.cloned().unwrap_or_default(),
                awaiting.contains(&leader),
            );
        }
    }

    /// Brings the bindings of a workload's dependencies in line with its own.
    fn lead(&mut self, leader: &Key, mut followers: BTreeSet<Key>, has_new_template: bool) {
        let snapshot = self.before;
        let stored = snapshot
            .binding(leader)
            .filter(|binding| binding.spec.propagate_deps);
        let next = self.touch(leader);
        let spec = next
            .binding
            .as_ref()
            .map(|binding| binding.spec.clone())
            .filter(|spec| spec.propagate_deps);
        if stored.is_none() && spec.is_none() {
            return;
        }
        let is_doubtful = next.is_doubtful;
        let name = leader.binding().name;
        let known = next.template.and_then(dependencies::carried);
        let recorded = stored.map(Binding::dependencies).unwrap_or_default();
        let settings = |spec: &BindingSpec| {
            (
                spec.clusters.clone(),
                spec.conflict_resolution.clone(),
                spec.preserve_resources_on_deletion,
            )
        };
        let is_settled =
            stored.map(|binding| settings(&binding.spec)) == spec.as_ref().map(settings);
        if is_settled && !has_new_template && known.as_ref().is_none_or(|known| *known == recorded)
        {
            return;
        }
        followers.extend(recorded);
        let needed = known.unwrap_or_else(|| followers.clone());
        for key in followers.union(&needed) {
            let leading = spec.as_ref().filter(|_| needed.contains(key));
            self.follow(key, &name, leading, is_doubtful);
        }
    }

    /// Sets or removes one workload's entry in a dependency's `requiredBy`.
    fn follow(
        &mut self,
        key: &Key,
        leader: &str,
        leading: Option<&BindingSpec>,
        is_doubtful: bool,
    ) {
        self.read_chain(key);
        let next = self.touch(key);
        // Karmada passes over a dependency that has no template.
        if next.binding.is_none() && (next.template.is_none() || leading.is_none()) {
            return;
        }
        let spec = &mut next.binding.get_or_insert_default().spec;
        let old = spec.clone();
        let place = spec
            .required_by
            .iter()
            .position(|requirer| requirer.name == leader);
        let entry = leading.map(|leading| Requirer {
            name: leader.to_owned(),
            clusters: leading.clusters.clone(),
        });
        let end = spec.required_by.len();
        spec.required_by
            .splice(place.map_or(end..end, |place| place..place + 1), entry);
        if let Some(leading) = leading.filter(|_| spec.placement.is_none()) {
            // Of several workloads, one that overwrites or preserves wins.
            let is_alone = spec.required_by.len() == 1;
            if is_alone || leading.conflict_resolution == "Overwrite" {
                spec.conflict_resolution
                    .clone_from(&leading.conflict_resolution);
            }
            spec.preserve_resources_on_deletion = leading.preserve_resources_on_deletion
                || !is_alone && old.preserve_resources_on_deletion;
        }
        if old != *spec {
            next.needs_rendering = true;
            next.is_doubtful |= is_doubtful;
        }
    }
}
