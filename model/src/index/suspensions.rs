//! Picks the objects that bear on suspensions, so that listing them takes no look at the rest.

use std::collections::BTreeSet;

use karmada_gateway_proto::v1::ObjectRef;

use super::{Index, Mark};
use crate::binding::Binding;
use crate::error::Result;
use crate::key::Key;
use crate::kinds::{WORKS, binding_type};
use crate::markers::claimant;
use crate::names;
use crate::object::Object;
use crate::pause::Coverage;
use crate::policy::Policy;
use crate::work::{MANIFESTS, Work};

/// What the gateway's own pauses are meant to hold.
#[derive(Default)]
pub struct Holds<'a> {
    pub coverages: Vec<&'a Coverage>,
    pub has_freeze: bool,
    /// All that the control plane has.
    pub members: Vec<String>,
}

/// Some bindings, with their policies and Works, all as outlines.
pub struct Excerpt {
    pub policies: Vec<Policy>,
    pub bindings: Vec<Binding>,
    pub works: Vec<Work>,
    /// The members in which anything of the namespace is placed, in this excerpt or not.
    pub used_members: BTreeSet<String>,
}

impl Index<'_> {
    /// All that is suspended or is meant to be, in a namespace or with none anywhere. It takes the tables of `SUSPENDING`.
    pub fn suspensions(&self, namespace: &str, holds: &Holds) -> Result<Excerpt> {
        let is_here = |of: &str| namespace.is_empty() || of == namespace;
        let suspended = self.keys(&Mark::SuspendedPolicy, "");
        let covering = holds.coverages.iter().flat_map(|it| &it.policies);
        let holders: BTreeSet<_> = suspended
            .chain(covering)
            .filter(|policy| !policy.kind.namespaced || is_here(&policy.namespace))
            .collect();
        let mut policies: Vec<Policy> = self.get_all(holders.iter().copied())?;

        let mut marks = vec![Mark::SuspendedBinding];
        marks.extend(holds.has_freeze.then_some(Mark::Bound));
        marks.extend(
            holders
                .iter()
                .map(|&policy| Mark::ClaimedBy(policy.clone().into())),
        );
        // A Lazy policy may have claimed a template and left its binding unmarked.
        marks.extend(
            policies
                .iter()
                .any(Policy::is_lazy)
                .then_some(Mark::Unclaimed),
        );
        let marked = marks.iter().flat_map(|mark| self.keys(mark, namespace));
        let mut wanted: BTreeSet<_> = marked.cloned().collect();
        let covered = holds.coverages.iter().flat_map(|it| &it.objects);
        wanted.extend(covered.map(|covered| covered.key.binding()));
        for work in self.marked::<Work>(&Mark::SuspendedWork, "")? {
            let objects = work.items(MANIFESTS).iter();
            wanted.extend(objects.map(|object| binding_of(&object.reference())));
        }
        wanted.retain(|binding| is_here(&binding.namespace));

        let mut bindings: Vec<Binding> = self.get_all(&wanted)?;
        // Whoever may edit a binding can point it at another namespace's template.
        bindings.retain(|binding| is_here(&binding.template().namespace));
        let claimants = bindings.iter().filter_map(|binding| claimant(binding));
        let others: BTreeSet<_> = claimants.filter(|key| !holders.contains(key)).collect();
        policies.extend(self.get_all(&others)?);
        let works: BTreeSet<_> = bindings
            .iter()
            .flat_map(|binding| works_of(binding, &holds.members))
            .collect();
        let is_used = |name: &&String| {
            self.keys(&Mark::PlacedIn((*name).clone()), namespace)
                .next()
                .is_some()
        };
        Ok(Excerpt {
            works: self.get_all(&works)?,
            used_members: holds.members.iter().filter(is_used).cloned().collect(),
            policies,
            bindings,
        })
    }
}

fn binding_of(template: &ObjectRef) -> Key {
    let name = names::binding(&template.kind, &template.name);
    Key::new(
        binding_type(&template.namespace),
        &template.namespace,
        &name,
    )
}

fn works_of(binding: &Binding, members: &[String]) -> Vec<Key> {
    let template = binding.template();
    let name = names::work(&template.kind, &template.namespace, &template.name);
    let tasks = binding.spec.graceful_eviction_tasks.iter();
    // Karmada sends a Namespace everywhere, whatever its binding says.
    let is_everywhere = (&*template.api_version, &*template.kind) == ("v1", "Namespace");
    let clusters = binding.clusters().into_iter();
    clusters
        .chain(members.iter().filter(|_| is_everywhere).map(String::as_str))
        .chain(tasks.map(|task| task.from_cluster.as_str()))
        .map(|cluster| Key::new(&WORKS, &names::execution_namespace(cluster), &name))
        .collect()
}
