//! Looks the index over for what is wrong. The cost follows the number of problems, and of bindings with overrides.

use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::HealthItem;
use serde_json::Value;

use super::outline::hash;
use super::{Index, Mark};
use crate::binding::Binding;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::key::Key;
use crate::kinds::WORKS;
use crate::object::Object;
use crate::trouble;
use crate::work::Work;

/// A binding whose template some override policies may select.
pub struct Overridden {
    pub binding: Key,
    pub policies: Vec<Key>,
    /// It changes with the template, its clusters and those policies.
    pub revision: u64,
}

impl Index<'_> {
    pub fn members(&self) -> Result<Vec<Cluster>> {
        self.marked(&Mark::Member, "")
    }

    pub fn binding(&self, key: &Key) -> Result<Option<Binding>> {
        Ok(self.get_all([key])?.pop())
    }

    /// The templates that want a policy and have none, in a namespace or with none anywhere. It takes tables of `TEMPLATES` alone.
    pub fn unclaimed(&self, namespace: &str) -> Result<Vec<(Key, Value)>> {
        let keys = self.keys(&Mark::Unclaimed, namespace);
        keys.filter_map(|key| {
            Some(
                self.outline(key)?
                    .json()
                    .map(|outline| (key.clone(), outline)),
            )
        })
        .collect()
    }

    /// What the bindings and Works of a namespace show, or with none all of them.
    pub fn troubles(&self, namespace: &str, now: Timestamp) -> Result<Vec<HealthItem>> {
        let is_here = |of: &str| namespace.is_empty() || of == namespace;
        let mut bindings: Vec<Binding> = self.marked(&Mark::Troubled, namespace)?;
        // Whoever may edit a binding can point it at another namespace's template.
        bindings.retain(|binding| is_here(&binding.template().namespace));
        let mut items: Vec<_> = bindings
            .iter()
            .flat_map(|binding| trouble::of_binding(binding, now))
            .collect();
        let marks = self
            .0
            .iter()
            .filter(|table| table.kind == WORKS)
            .flat_map(|table| table.marked.keys());
        for mark in marks.filter(|mark| matches!(mark, Mark::Leaving(_))) {
            let works: Vec<Work> = self.marked(mark, "")?;
            let works = works
                .iter()
                .filter(|work| is_here(work.manifest().namespace()));
            items.extend(works.filter_map(|work| trouble::of_leaving(work, now)));
        }
        Ok(items)
    }

    /// It takes the tables of the bindings, the override policies and the clusters, and no other policies'.
    pub fn overridden(&self, namespace: &str) -> Vec<Overridden> {
        let revision = |key: &Key| self.outline(key).map(|outline| outline.revision);
        let members = hash(Vec::from_iter(
            self.keys(&Mark::Member, "")
                .map(|key| (&key.name, revision(key))),
        ));
        let overridden = self.keys(&Mark::Bound, namespace).filter_map(|binding| {
            let policies = Some(self.selecting(binding)).filter(|policies| !policies.is_empty())?;
            let revisions = Vec::from_iter(policies.iter().map(|policy| revision(policy)));
            Some(Overridden {
                revision: hash((members, revision(binding), revisions)),
                binding: binding.clone(),
                policies: policies.into_iter().cloned().collect(),
            })
        });
        overridden.collect()
    }

    /// Whether a workload that runs in a member is not placed there, although it has a binding or a policy names it.
    pub fn has_dropped(&self, workload: &Key, cluster: &str) -> bool {
        let binding = workload.binding();
        match self.outline(&binding) {
            Some(bound) => !bound.marks.contains(&Mark::PlacedIn(cluster.to_owned())),
            None => {
                let mut naming = self.reaching(&Mark::Selects(binding.name), &workload.namespace);
                naming.any(|policy| policy.kind.kind.ends_with("PropagationPolicy"))
            }
        }
    }
}
