//! Applies one write to the state, and wakes the controllers that watch its type.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde_json::Value;

use super::Change;
use super::state::{NextBinding, NextChain, State};
use crate::binding::Binding;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::key::Key;
use crate::kinds::NAMESPACES;
use crate::markers::{self, claimant};
use crate::object::Object;
use crate::policy::{OverridePolicy, Policy};
use crate::work::Work;

impl<'a> State<'a> {
    pub fn apply(&mut self, change: &'a Change) -> Result<()> {
        let key = &change.key;
        let after = change.after.as_ref();
        match key.group_kind() {
            ("policy.karmada.io", "PropagationPolicy" | "ClusterPropagationPolicy") => {
                self.write_policy(key, after.cloned().map(Policy::parse).transpose()?);
            }
            ("policy.karmada.io", "OverridePolicy" | "ClusterOverridePolicy") => {
                self.write_override(key, after.cloned().map(OverridePolicy::parse).transpose()?);
            }
            ("policy.karmada.io", "ClusterTaintPolicy") => self.write_taint_policy(key, after),
            ("cluster.karmada.io", "Cluster") => {
                self.write_cluster(&key.name, after.cloned().map(Cluster::parse).transpose()?)
            }
            ("work.karmada.io", "Work") => {
                self.write_work(key, after.cloned().map(Work::parse).transpose()?)
            }
            ("work.karmada.io", _) => {
                self.write_binding(key, after.cloned().map(Binding::parse).transpose()?)
            }
            _ => match after {
                Some(template) => self.write_template(key, template, change.is_exact),
                None => self.delete_template(key),
            },
        }
        Ok(())
    }

    /// Karmada renders anew whatever the old or the new version selects.
    fn write_override(&mut self, key: &Key, after: Option<OverridePolicy>) {
        let before = self.before.overrides.get(key);
        if before.map(|policy| &policy.spec) == after.as_ref().map(|policy| &policy.spec) {
            return;
        }
        let versions: Vec<_> = before.into_iter().chain(&after).collect();
        for template in
            self.keys_where(|template| versions.iter().any(|policy| policy.may_select(template)))
        {
            self.read_chain(&template);
            let next = self.touch(&template);
            if next
                .template
                .is_some_and(|content| versions.iter().any(|policy| policy.selects(content)))
            {
                next.needs_rendering = true;
                next.deleted_override = before.filter(|_| after.is_none());
            }
        }
        match after {
            Some(policy) => self.overrides.insert(key.clone(), Cow::Owned(policy)),
            None => self.overrides.remove(key),
        };
    }

    /// The scheduler looks again at each binding whose group has the cluster, as it was or as it is.
    fn write_cluster(&mut self, name: &str, after: Option<Cluster>) {
        let snapshot = self.before;
        let before = snapshot.clusters.get(name);
        let after = after.map(|cluster| snapshot.with_scheduler(cluster));
        let labels = |cluster: &Cluster| cluster["metadata"]["labels"].clone();
        if before
            .zip(after.as_ref())
            .is_some_and(|(old, new)| old.spec == new.spec && labels(old) == labels(new))
        {
            return;
        }
        for (key, _, binding) in snapshot.bound() {
            let in_use = &binding.status.scheduler_observing_affinity_name;
            let groups = binding
                .spec
                .placement
                .as_ref()
                .map_or(&[][..], |placement| placement.groups_from(in_use));
            let is_watching = match before {
                Some(old) => groups.iter().take(1).any(|group| {
                    [old]
                        .into_iter()
                        .chain(&after)
                        .any(|cluster| group.matches(cluster))
                }),
                None => groups
                    .iter()
                    .any(|group| after.iter().any(|new| group.admits(new))),
            };
            if is_watching || (after.is_none() && binding.spec.scheduled_in(name).is_some()) {
                self.touch(key).needs_scheduling = true;
            }
        }
        let Some(cluster) = after else {
            self.clusters.remove(name);
            return self.end_works(|work| work.cluster() == name);
        };
        self.clusters.insert(name.to_owned(), Cow::Owned(cluster));
        match before {
            Some(old) => self.notice_taints(old),
            None => self
                .keys_where(|key| key.is(&NAMESPACES))
                .iter()
                .for_each(|key| self.touch(key).needs_rendering = true),
        }
    }

    fn write_binding(&mut self, key: &Key, after: Option<Binding>) {
        let is_its = |template: &Key| match &after {
            Some(binding) => template.names(&binding.template()),
            None => self
                .before
                .binding(template)
                .is_some_and(|binding| binding.key() == *key),
        };
        for template in self.keys_where(is_its) {
            let next = self.touch(&template);
            let Some(binding) = &after else {
                let placed = next
                    .binding
                    .take()
                    .map(|binding| binding.spec)
                    .unwrap_or_default();
                next.ended
                    .extend(placed.targets().map(|target| target.name.clone()));
                continue;
            };
            let is_changed = next
                .binding
                .as_ref()
                .is_none_or(|old| old.spec != binding.spec);
            next.binding = Some(NextBinding::from(binding));
            next.needs_scheduling |= is_changed && claimant(binding).is_some();
            next.needs_rendering |= is_changed;
        }
    }

    fn write_work(&mut self, key: &Key, after: Option<Work>) {
        let Some(work) = after else {
            return self.end_works(|work| (work.namespace(), work.name()) == key.place());
        };
        for template in self.keys_where(|template| !work.manifest_of(template).is_null()) {
            self.touch(&template)
                .written
                .insert(work.cluster().to_owned(), work.clone());
        }
    }

    fn end_works(&mut self, is_ended: impl Fn(&Work) -> bool) {
        let snapshot = self.before;
        for (key, chain) in &snapshot.chains {
            for (cluster, _) in chain.works.iter().filter(|(_, work)| is_ended(work)) {
                self.touch(key).ended.insert(cluster.clone());
            }
        }
    }

    /// A deletion takes along what is in a namespace, what is of a defined type, and what has no other owner.
    fn delete_template(&mut self, key: &Key) {
        if let Some(labels) = markers::works_made_for(key) {
            self.end_works(|work| {
                labels
                    .iter()
                    .all(|(label, value)| work.label(label) == value)
            });
        }
        if key.is(&NAMESPACES) {
            self.end_works(|work| work.namespace() == key.name);
        }
        let mut doomed = self.keys_where(|other| {
            (key.is(&NAMESPACES) && other.namespace == key.name)
                || (key.is_definition() && other.definition() == *key)
        });
        doomed.insert(key.clone());
        let snapshot = self.before;
        let mut gone_uids = BTreeSet::new();
        while !doomed.is_empty() {
            for key in &doomed {
                gone_uids.extend(snapshot.template(key).map(Object::uid));
                *self.touch(key) = NextChain {
                    is_deleted: true,
                    ..NextChain::default()
                };
            }
            doomed = self.keys_where(|other| {
                let is_orphan = |template: &Value| {
                    template.owners().next().is_some()
                        && template.owners().all(|uid| gone_uids.contains(uid))
                };
                snapshot.template(other).is_some_and(is_orphan)
                    && !self.chains.get(other).is_some_and(|next| next.is_deleted)
            });
        }
    }
}
