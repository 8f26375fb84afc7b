//! Renders the templates that have overrides, since Karmada reports a failing one only in events, which expire.
//!
//! The index has no values, so the objects are read. The verdict is kept until one of them changes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use karmada_gateway_proto::v1::HealthItem;
use model::binding::Binding;
use model::index::{BINDINGS, Index, Overridden};
use model::key::Key;
use model::kinds::{
    CLUSTER_OVERRIDE_POLICIES, CLUSTER_RESOURCE_BINDINGS, CLUSTERS, OVERRIDE_POLICIES,
    RESOURCE_BINDINGS,
};
use model::object::Object;
use model::policy::OverridePolicy;
use model::resource_type::ResourceType;
use model::text::some_of;
use model::trouble;

use super::{Examination, Part};
use crate::base::cpu;
use crate::base::error::Result;
use crate::engine::KarmadaApi;

static RENDERING: [&ResourceType; 5] = [
    &RESOURCE_BINDINGS,
    &CLUSTER_RESOURCE_BINDINGS,
    &OVERRIDE_POLICIES,
    &CLUSTER_OVERRIDE_POLICIES,
    &CLUSTERS,
];

/// By binding: the revision that was judged, and what was found.
type ByBinding = BTreeMap<Key, (u64, Vec<HealthItem>)>;

#[derive(Clone, Default)]
pub struct Verdicts(Arc<Mutex<ByBinding>>);

impl Verdicts {
    fn locked(&self) -> MutexGuard<'_, ByBinding> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Examination<'_> {
    pub(super) async fn overrides(&self) -> Result<Part> {
        let verdicts = &self.resources.verdicts;
        let mut due = self
            .ask(&RENDERING, |index| index.overridden(self.namespace))
            .await?;
        due.sort_by(|a, b| a.binding.cmp(&b.binding));
        let mut items = Vec::new();
        {
            let mut known = verdicts.locked();
            let is_here =
                |binding: &Key| self.namespace.is_empty() || binding.namespace == self.namespace;
            known.retain(|binding, _| {
                !is_here(binding) || due.binary_search_by(|it| it.binding.cmp(binding)).is_ok()
            });
            due.retain(|it| {
                let verdict = known
                    .get(&it.binding)
                    .filter(|(revision, _)| *revision == it.revision);
                items.extend(verdict.iter().flat_map(|(_, found)| found).cloned());
                verdict.is_none()
            });
        }
        // Each namespace's verdicts are kept as they come, so that a call which runs out of time has done part of the next one's work.
        let mut unread = BTreeSet::new();
        for neighbours in due.chunk_by(|a, b| a.binding.namespace == b.binding.namespace) {
            let judged = self.judge(neighbours, &mut unread).await?;
            items.extend(judged.values().flat_map(|(_, found)| found).cloned());
            verdicts.locked().extend(judged);
        }
        let warning = (!unread.is_empty()).then(|| {
            format!(
                "overrides were not tried on templates of the types {}, which you may not read",
                some_of(unread)
            )
        });
        Ok((items, Vec::from_iter(warning)))
    }

    /// Adds the types of the templates that cannot be read to `unread`.
    async fn judge(&self, due: &[Overridden], unread: &mut BTreeSet<String>) -> Result<ByBinding> {
        let bindings = |index: &Index| {
            due.iter()
                .map(|it| index.binding(&it.binding))
                .collect::<Result<Vec<_>, _>>()
        };
        let mut bound = Vec::<(Key, Binding, u64, Vec<Key>)>::new();
        for (it, binding) in due.iter().zip(self.ask(&BINDINGS, bindings).await??) {
            // Whoever may edit a binding can point it at another namespace's template.
            if let Some(binding) =
                binding.filter(|binding| binding.template().namespace == it.binding.namespace)
                && let Some(key) = self.plane.key_of(&binding.template()).await?
            {
                bound.push((key, binding, it.revision, it.policies.clone()));
            }
        }
        // The gateway may read only some types of template, and the caller may read others.
        let wanted: BTreeSet<_> = bound.iter().map(|(key, ..)| key.clone()).collect();
        let mut read = wanted.clone();
        let (mut templates, _) = self
            .plane
            .as_gateway()
            .charged_to(self.plane.caller())
            .lookup_allowed(&mut read)
            .await?;
        let mut rest = &wanted - &read;
        templates.extend(self.plane.lookup_allowed(&mut rest).await?.0);
        read.extend(rest);
        unread.extend(
            wanted
                .difference(&read)
                .map(|key| key.kind.plural.to_string()),
        );
        bound.retain(|(key, ..)| read.contains(key));

        let karmada = KarmadaApi::new(&self.resources.fleet, self.plane.caller());
        let policies = bound
            .iter()
            .flat_map(|(.., policies)| policies)
            .cloned()
            .collect();
        let policies: BTreeMap<Key, OverridePolicy> = karmada.lookup_all(policies).await?;
        let members = self
            .resources
            .fleet
            .with_scheduler(self.members.clone())
            .await?;
        cpu::run(move || {
            let judge = |(key, binding, revision, selecting): (Key, Binding, u64, Vec<Key>)| {
                let selecting =
                    Vec::from_iter(selecting.iter().filter_map(|policy| policies.get(policy)));
                let placed = binding.clusters();
                let clusters = Vec::from_iter(
                    members
                        .iter()
                        .filter(|member| placed.contains(member.name())),
                );
                let found = templates
                    .get(&key)
                    .map(|template| trouble::of_overrides(template, &selecting, &clusters));
                (binding.key(), (revision, found.unwrap_or_default()))
            };
            bound.into_iter().map(judge).collect()
        })
        .await
    }
}
