//! Finds the policies that may bear on a template, without a look at the others.

use std::collections::BTreeSet;

use super::{Index, Mark};
use crate::key::Key;
use crate::names;
use crate::resource_type::ResourceType;

impl Index<'_> {
    /// The policies with this mark that reach a namespace: its own, and the cluster-wide ones.
    pub(super) fn reaching<'s>(
        &'s self,
        mark: &Mark,
        namespace: &'s str,
    ) -> impl Iterator<Item = &'s Key> + use<'s> {
        let own = self
            .keys(mark, namespace)
            .take_while(move |_| !namespace.is_empty());
        let cluster_wide = self.0.iter().filter(|table| !table.kind.namespaced);
        let cluster_wide = Vec::from_iter(cluster_wide.filter_map(|table| table.marked.get(mark)));
        own.chain(cluster_wide.into_iter().flatten().map(|key| &**key))
    }

    /// The policies that may select a binding's template. Labels and API groups are not looked at.
    pub(super) fn selecting<'s>(&'s self, binding: &'s Key) -> BTreeSet<&'s Key> {
        let kind = &binding.name[binding.name.rfind('-').unwrap_or_default()..];
        let marks = [&binding.name, kind, ""].map(|ending| Mark::Selects(ending.to_owned()));
        marks
            .iter()
            .flat_map(|mark| self.reaching(mark, &binding.namespace))
            .collect()
    }

    /// The policies that may select a template, and those whose names a new one for it would have to avoid.
    pub fn policies_for(&self, template: &Key) -> BTreeSet<Key> {
        let binding = template.binding();
        let selecting = self.selecting(&binding);
        let stems = selecting
            .iter()
            .map(|policy| format!("{}-own-", policy.name));
        let mut found = BTreeSet::new();
        for stem in stems.chain([names::free_policy_name(
            &template.kind.kind,
            &template.name,
            |_| true,
        )]) {
            for table in &self.0 {
                found.extend(
                    self.starting_with(&table.kind, &template.namespace, &stem)
                        .cloned(),
                );
            }
        }
        found.extend(selecting.into_iter().cloned());
        found
    }

    /// How many objects of a type a namespace has.
    pub fn size_of(&self, kind: &ResourceType, namespace: &str) -> usize {
        let table = self.0.iter().find(|table| table.kind == *kind);
        table
            .and_then(|table| table.sizes.get(namespace))
            .copied()
            .unwrap_or_default()
    }

    fn starting_with<'s>(
        &'s self,
        kind: &'s ResourceType,
        namespace: &'s str,
        stem: &'s str,
    ) -> impl Iterator<Item = &'s Key> {
        let tables = self.0.iter().filter(move |table| table.kind == *kind);
        let keys = tables.flat_map(move |table| {
            table
                .outlines
                .range::<Key, _>(&Key::new(kind, namespace, stem)..)
        });
        keys.map(|(key, _)| &**key)
            .take_while(move |key| key.namespace == namespace && key.name.starts_with(stem))
    }
}
