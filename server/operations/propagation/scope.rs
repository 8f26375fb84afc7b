//! Reads the part of the control plane that a pause bears on. An empty namespace stands for all.

use std::collections::BTreeSet;

use model::dependencies;
use model::key::Key;
use model::pause::{PauseTarget, split};
use model::policy::ResourceSelector;

use crate::base::error::Result;
use crate::engine::pauses::{PauseRecord, PauseSpec};
use crate::engine::{ALL_NAMESPACES, Reader};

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
    read_namespace(reader, target.namespace()).await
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
        let policies = coverage
            .policies
            .iter()
            .filter_map(|key| reader.snapshot.policies.get(key));
        let is_listed = |selector: &ResourceSelector| {
            !selector.name.is_empty()
                && coverage
                    .objects
                    .iter()
                    .any(|covered| selector.may_select(&covered.key))
        };
        let is_closed = matches!(target, PauseTarget::Workload(key) if key.kind.namespaced)
            && policies
                .flat_map(|policy| &policy.spec.resource_selectors)
                .all(is_listed);
        if !is_closed {
            read_namespace(reader, target.namespace()).await?;
        }
    }
    Ok(())
}

async fn read(reader: &mut Reader, namespace: &str, keys: BTreeSet<Key>) -> Result<()> {
    let scope = if namespace.is_empty() {
        ALL_NAMESPACES
    } else {
        namespace
    };
    reader.read_policies([scope.to_owned()].into()).await?;
    reader.read_chains(keys).await?;
    // The template's claim is the true one. A binding's lags it just after a split or a hand-back,
    // and a Lazy policy does not mark its bindings at all.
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
    reader.read_templates(unsure).await
}
