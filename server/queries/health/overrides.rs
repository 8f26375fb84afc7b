//! Renders the templates that have overrides, since Karmada reports a failing one only in events, which expire.
//!
//! The index has no values, so the objects are read. The verdict is kept until one of them changes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use karmada_gateway_proto::v1::HealthItem;
use model::binding::Binding;
use model::index::{Index, Overridden};
use model::key::{Key, Objects};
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
use crate::fleet::Right;

static RENDERING: [&ResourceType; 5] = [
    &RESOURCE_BINDINGS,
    &CLUSTER_RESOURCE_BINDINGS,
    &OVERRIDE_POLICIES,
    &CLUSTER_OVERRIDE_POLICIES,
    &CLUSTERS,
];

#[derive(Clone)]
struct Verdict {
    revision: u64,
    found: Vec<HealthItem>,
    /// Only those who may get it are told what was found.
    template: Key,
}

type ByBinding = BTreeMap<Key, Verdict>;

type Due = (Overridden, Binding);

#[derive(Clone, Default)]
pub struct Verdicts(Arc<Mutex<ByBinding>>);

impl Verdicts {
    fn locked(&self) -> MutexGuard<'_, ByBinding> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What was found in a namespace and still holds, and the bindings that must be judged anew.
    fn sift(&self, index: &Index, namespace: &str) -> Result<(Vec<Verdict>, Vec<Due>)> {
        let mut all = index.overridden(namespace);
        all.sort_by(|a, b| a.binding.cmp(&b.binding));
        let mut known = self.locked();
        let is_here = |binding: &Key| namespace.is_empty() || binding.namespace == namespace;
        known.retain(|binding, _| {
            !is_here(binding) || all.binary_search_by(|it| it.binding.cmp(binding)).is_ok()
        });
        let (mut verdicts, mut due) = (Vec::new(), Vec::new());
        for it in all {
            match known
                .get(&it.binding)
                .filter(|verdict| verdict.revision == it.revision)
            {
                Some(verdict) if verdict.found.is_empty() => {}
                Some(verdict) => verdicts.push(verdict.clone()),
                None => {
                    // Whoever may edit a binding can point it at another namespace's template.
                    let binding = index
                        .binding(&it.binding)?
                        .filter(|binding| binding.template().namespace == it.binding.namespace);
                    due.extend(binding.map(|binding| (it, binding)));
                }
            }
        }
        Ok((verdicts, due))
    }
}

impl Examination<'_> {
    pub(super) async fn overrides(&self) -> Result<Part> {
        let verdicts = &self.resources.verdicts;
        let sift = |index: &Index| verdicts.sift(index, self.namespace);
        let (mut known, due) = self.ask(&RENDERING, sift).await??;
        let mut unread = BTreeSet::new();
        // Each namespace's verdicts are kept as they come, so that a call which runs out of time has done part of the next one's work.
        for neighbours in due.chunk_by(|(a, _), (b, _)| a.binding.namespace == b.binding.namespace)
        {
            let judged = self.judge(neighbours, &mut unread).await?;
            known.extend(judged.values().cloned());
            verdicts.locked().extend(judged);
        }
        let mut by_right = BTreeMap::<_, Vec<_>>::new();
        for Verdict {
            found, template, ..
        } in known.into_iter().filter(|it| !it.found.is_empty())
        {
            by_right
                .entry((template.kind, template.namespace))
                .or_default()
                .extend(found);
        }
        let mut items = Vec::new();
        for ((kind, namespace), found) in by_right {
            if self
                .plane
                .allows(&Right::new("get", &kind, &namespace))
                .await?
            {
                items.extend(found);
            } else {
                unread.insert(kind.plural.to_string());
            }
        }
        // What the gateway itself may not read is a standing limit of its metrics, and nothing to alert on.
        let warning = (!unread.is_empty() && self.plane.caller().impersonated).then(|| {
            format!(
                "overrides were not tried on templates of the types {}, which you may not read",
                some_of(unread)
            )
        });
        Ok((items, Vec::from_iter(warning)))
    }

    /// For the bindings of one namespace. Adds the types of the templates that cannot be read to `unread`.
    async fn judge(&self, due: &[Due], unread: &mut BTreeSet<String>) -> Result<ByBinding> {
        let namespace = due.first().map_or("", |(it, _)| &it.binding.namespace);
        let mut bound = Vec::new();
        for (it, binding) in due {
            let key = self.plane.key_of(&binding.template()).await?;
            bound.extend(key.map(|key| (key, binding.clone(), it.revision, it.policies.clone())));
        }
        // The gateway may read only some types of template, and the caller may read others.
        let readers = [
            self.plane.as_gateway().charged_to(self.plane.caller()),
            self.plane.clone(),
        ];
        let mut templates = Objects::new();
        let mut wanted: BTreeSet<_> = bound.iter().map(|(key, ..)| key.clone()).collect();
        for reader in readers {
            // Asked first, or each poll would be refused once for each template.
            for kind in BTreeSet::from_iter(wanted.iter().map(|key| key.kind.clone())) {
                if reader.allows(&Right::new("get", &kind, namespace)).await? {
                    let readable = wanted.extract_if(.., |key| key.kind == kind);
                    templates.extend(reader.lookup_all(readable.collect()).await?);
                }
            }
        }
        unread.extend(wanted.iter().map(|key| key.kind.plural.to_string()));
        bound.retain(|(key, ..)| !wanted.contains(key));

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
                (
                    binding.key(),
                    Verdict {
                        revision,
                        found: found.unwrap_or_default(),
                        template: key,
                    },
                )
            };
            bound.into_iter().map(judge).collect()
        })
        .await
    }
}
