//! Reads the part of the control plane that a pause bears on. An empty namespace stands for all.

use std::collections::BTreeSet;

use karmada_gateway_proto::v1::Consistency;
use model::binding::Binding;
use model::dependencies;
use model::index::{Holds, Index, SUSPENDING};
use model::key::Key;
use model::kinds::CLUSTER_PROPAGATION_POLICIES;
use model::pause::{PauseTarget, split};
use model::snapshot::Chain;

use crate::base::error::{Expected, Reason, Result};
use crate::cache::Cache;
use crate::engine::pauses::{PauseRecord, PauseSpec};
use crate::engine::{ALL_NAMESPACES, Backend, Reader};
use crate::fleet::Right;

/// From this many bindings, reading them all takes long enough to be worth the index.
pub const MANY_OBJECTS: usize = 200;

/// Whatever is bound in a namespace.
pub async fn read_namespace(reader: &mut Reader, namespace: &str) -> Result<()> {
    reader.list_bindings(namespace, "").await?;
    let bound = reader
        .snapshot
        .bound()
        .map(|(key, ..)| key.clone())
        .collect();
    read(reader, namespace, bound).await
}

/// What is suspended in a namespace, or is meant to be. It may leave outlines, which no write may rest on.
///
/// Returns the standing pauses, and the members that an answer may name.
pub async fn read_suspensions(
    reader: &mut Reader,
    Backend { cache, store, .. }: &Backend,
    namespace: &str,
    consistency: Consistency,
) -> Result<(Vec<PauseRecord>, Vec<String>)> {
    cache
        .await_index(namespace, &reader.plane, &SUSPENDING, consistency)
        .await?;
    let records: Vec<PauseRecord> = store.standing_pauses().await?;
    let holds = holds(&records, reader);
    let pick = |index: &Index| index.suspensions(namespace, &holds);
    let Some(excerpt) = cache
        .ask_index(&reader.plane, &SUSPENDING, consistency, pick)
        .await
    else {
        read_namespace(reader, namespace).await?;
        // A pause that was set meanwhile would otherwise pass for someone else's.
        return Ok((store.standing_pauses().await?, reader.known_members()));
    };
    let excerpt = excerpt?;
    reader.add_policies(excerpt.policies);
    reader.add_bindings(excerpt.bindings).await?;
    reader.add_works(excerpt.works).await?;
    read_claims(reader).await?;
    let snapshot = &reader.snapshot;
    let claimants = snapshot.chains.values().filter_map(Chain::policy);
    let missing = claimants.filter(|policy| !snapshot.policies.contains_key(policy));
    let found = reader.karmada.lookup_all(missing.collect()).await?;
    reader.add_policies(found.into_values());
    let mut known = excerpt.used_members;
    known.extend(reader.known_members());
    Ok((records, known.into_iter().collect()))
}

fn holds<'a>(records: &'a [PauseRecord], reader: &Reader) -> Holds<'a> {
    Holds {
        coverages: records
            .iter()
            .map(|record| &record.terms.coverage)
            .collect(),
        has_freeze: records.iter().any(PauseRecord::is_freeze),
        members: reader.member_names(),
    }
}

/// At least what is suspended in a namespace or is covered by these pauses, and has this name if one is given.
pub async fn read_held(
    reader: &mut Reader,
    cache: &Cache,
    (namespace, name): (&str, &str),
    records: &[PauseRecord],
) -> Result<()> {
    reader.use_index(cache);
    let holds = holds(records, reader);
    let pick = |index: &Index| index.suspensions(namespace, &holds);
    // A small namespace is sooner listed than the whole fleet is indexed.
    let excerpt = match cache.is_indexing(&SUSPENDING) {
        true => {
            cache
                .ask_index(&reader.plane, &SUSPENDING, Consistency::Auto, pick)
                .await
        }
        false => None,
    };
    let Some(excerpt) = excerpt else {
        read_namespace(reader, namespace).await?;
        if reader.snapshot.chains.len() >= MANY_OBJECTS {
            cache.start_indexing(&reader.plane, &SUSPENDING);
        }
        return Ok(());
    };
    let mut keys = BTreeSet::new();
    for template in excerpt?.bindings.iter().map(Binding::template) {
        if name.is_empty() || template.name == name {
            keys.extend(reader.plane.key_of(&template).await?);
        }
    }
    read(reader, namespace, keys).await
}

/// What a new pause may have to hold. Only a workload with dependencies needs its neighbours, which may share them.
pub async fn read_target(
    reader: &mut Reader,
    target: &PauseTarget,
    with_neighbours: bool,
) -> Result<()> {
    if let (PauseTarget::Workload(key), false) = (target, with_neighbours) {
        read(reader, &key.namespace, [key.clone()].into()).await?;
        let works = reader.snapshot.chains[key].works.values();
        let needed = works
            .flat_map(|work| dependencies::of(work.manifest()).into_keys())
            .collect();
        reader.read_chains(needed).await?;
        if reader
            .snapshot
            .bound()
            .all(|(other, _, binding)| other == key && !binding.spec.propagate_deps)
        {
            return Ok(());
        }
    }
    read_namespace(reader, target.namespace()).await?;
    let chain = target.key().and_then(|key| reader.snapshot.chains.get(key));
    let policy = chain
        .filter(|_| with_neighbours)
        .and_then(|chain| reader.snapshot.policy_of(chain));
    let paused =
        policy.map(|(key, policy)| split::origin_of(policy).unwrap_or_else(|| key.clone()));
    read_copies(reader, paused.iter()).await.map(drop)
}

/// A cluster-wide policy may have copies in any namespace, which are paused and resumed with it. Returns their templates.
async fn read_copies(
    reader: &mut Reader,
    policies: impl Iterator<Item = &Key>,
) -> Result<BTreeSet<Key>> {
    let origins: Vec<_> = policies.filter(|policy| !policy.kind.namespaced).collect();
    // Anyone else is refused for the policy itself, and must not be told of its copies.
    let may_suspend = Right::new("patch", &CLUSTER_PROPAGATION_POLICIES, "");
    if origins.is_empty() || !reader.plane.allows(&may_suspend).await? {
        return Ok(BTreeSet::new());
    }
    reader
        .read_policies([ALL_NAMESPACES.to_owned()].into())
        .await?;
    let copies =
        reader.snapshot.policies.values().filter(|policy| {
            split::origin_of(policy).is_some_and(|origin| origins.contains(&&origin))
        });
    let selected: Vec<_> = copies
        .flat_map(|copy| &copy.spec.resource_selectors)
        .cloned()
        .collect();
    let mut templates = BTreeSet::new();
    for selector in selected {
        let kind = reader
            .plane
            .resolve_kind(&selector.api_version, &selector.kind)
            .await
            .none_if(Reason::TypeNotServed)?;
        templates.extend(kind.map(|kind| Key::new(&kind, &selector.namespace, &selector.name)));
    }
    Ok(templates)
}

/// What these pauses hold. That grows only under a policy that selects more than the pause has listed.
pub async fn read_covered(reader: &mut Reader, records: &[PauseRecord]) -> Result<()> {
    for PauseSpec {
        target, coverage, ..
    } in records.iter().map(|record| &record.terms)
    {
        let listed = coverage.objects.iter().chain(&coverage.shared);
        read(
            reader,
            target.namespace(),
            listed.map(|covered| covered.key.clone()).collect(),
        )
        .await?;
        reader
            .pick_referred_policies(coverage.policies.clone())
            .await?;
        let split_off = read_copies(reader, coverage.policies.iter()).await?;
        if !split_off.is_empty() {
            read(reader, "", split_off).await?;
        }
        let policies = coverage
            .policies
            .iter()
            .filter_map(|key| reader.snapshot.policies.get(key));

        let is_closed = matches!(target, PauseTarget::Workload(key) if key.kind.namespaced)
            && policies
                .flat_map(|policy| &policy.spec.resource_selectors)
                .all(|selector| coverage.lists(selector));
        if !is_closed {
            read_namespace(reader, target.namespace()).await?;
        }
    }
    Ok(())
}

async fn read(reader: &mut Reader, namespace: &str, keys: BTreeSet<Key>) -> Result<()> {
    match namespace {
        "" => {
            reader
                .read_policies([ALL_NAMESPACES.to_owned()].into())
                .await?
        }
        _ if keys.is_empty() => reader.read_policies([namespace.to_owned()].into()).await?,
        _ => reader.read_policies_for(&keys).await?,
    }
    reader.read_chains(keys).await?;
    read_claims(reader).await
}

/// The template's claim is the true one. A binding's lags it just after a split or a hand-back,
/// and a Lazy policy does not mark its bindings at all.
async fn read_claims(reader: &mut Reader) -> Result<()> {
    let snapshot = &reader.snapshot;
    let copies: Vec<_> = snapshot
        .policies
        .values()
        .filter(|policy| split::origin_of(policy).is_some())
        .collect();
    let unsure = snapshot.bound().filter(|(key, chain, _)| {
        (snapshot.policy_of(chain).is_none() && !chain.is_follower())
            || copies.iter().any(|copy| split::is_for(copy, key))
    });
    let unsure = unsure.map(|(key, ..)| key.clone()).collect();
    reader.read_templates(unsure).await?;
    let claimants = Vec::from_iter(reader.snapshot.chains.values().filter_map(Chain::policy));
    reader.pick_referred_policies(claimants).await
}
