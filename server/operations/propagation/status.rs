//! Lists every suspension of dispatching, and what has got past the gateway's own.

use karmada_gateway_proto::v1::{Finding, ListPausesRequest, ListPausesResponse, Pause};
use model::cluster_set::ClusterSet;
use model::finding::Code;
use model::labels::check_namespace;
use model::managed_fields;
use model::object::Object;
use model::pause::ledger::Ledger;
use model::snapshot::Snapshot;
use serde_json::Value;

use super::{Propagation, scope};
use crate::auth::Caller;
use crate::base::error::Result;
use crate::base::page::Page;
use crate::engine::Reader;
use crate::engine::pauses::{PauseRecord, PauseSpec};

impl Propagation {
    pub async fn pauses(
        &self,
        caller: &Caller,
        request: ListPausesRequest,
    ) -> Result<ListPausesResponse> {
        let ListPausesRequest {
            namespace,
            clusters,
            ..
        } = &request;
        check_namespace(namespace)?;
        let page = Page::new(
            request.page_size,
            &request.page_token,
            &("pauses", namespace, clusters),
        )?;
        let backend = &self.0.backend;
        let plane = backend.fleet.control_plane(caller);
        let members = backend.cache.members(&plane, request.consistency()).await?;
        let mut reader = Reader::among(members, &backend.fleet, caller).await?;
        reader.require_sight_of(namespace).await?;
        backend.fleet.check_members(caller, clusters).await?;
        let (records, members) =
            scope::read_suspensions(&mut reader, backend, namespace, request.consistency()).await?;
        let snapshot = reader.snapshot;

        let bears_on_it = |record: &&PauseRecord| {
            let PauseSpec {
                target, coverage, ..
            } = &record.terms;
            namespace.is_empty()
                || record.is_freeze()
                || target.namespace() == namespace
                || snapshot
                    .chains
                    .iter()
                    .any(|(key, chain)| coverage.has(key, chain))
        };
        let own = records.iter().filter(bears_on_it).map(|record| Pause {
            breaches: breaches(record, &snapshot, namespace),
            ..record.show_in(namespace, &members)
        });
        let mut items: Vec<_> = own
            .chain(external(&snapshot, &records, namespace, &members))
            .collect();
        let position = |pause: &Pause| match &pause.target {
            Some(target) if pause.external => (true, target.to_string()),
            _ => (false, pause.id.clone()),
        };
        items.retain(|item| {
            clusters.is_empty() || item.clusters.iter().any(|held| clusters.contains(held))
        });
        let next_page_token = page.select(&mut items, position)?;
        Ok(ListPausesResponse {
            items,
            warnings: Vec::new(),
            next_page_token,
        })
    }
}

fn breaches(record: &PauseRecord, snapshot: &Snapshot, namespace: &str) -> Vec<Finding> {
    let PauseSpec {
        clusters: held_in,
        coverage,
        ..
    } = &record.terms;
    let mut found = Vec::new();
    for covered in coverage
        .objects
        .iter()
        .filter(|object| namespace.is_empty() || object.key.namespace == namespace)
    {
        let key = &covered.key;
        for cluster in &held_in.among(&covered.clusters) {
            let departure = covered.departure(snapshot, cluster);
            found.extend(
                departure.map(|how| Code::Breached.about(key, cluster, format!("{key} {how}"))),
            );
        }
    }
    for instance in snapshot.instances(held_in, |key, chain| {
        record.is_freeze() || coverage.has(key, chain)
    }) {
        let (key, cluster) = &instance;
        if snapshot
            .work(key, cluster)
            .is_some_and(|work| !work.is_suspended() && !work.is_being_deleted())
        {
            let message = format!(
                "{key} is not held in {cluster}: its suspension was removed, \
                 has not arrived, or its policy is newer than the pause"
            );
            found.push(Code::Breached.about(key, cluster, message));
        }
    }
    found
}

/// Each is shown where it begins: on a policy, or on a binding or Work that has more than its parent gives it.
fn external(
    snapshot: &Snapshot,
    records: &[PauseRecord],
    namespace: &str,
    members: &[String],
) -> Vec<Pause> {
    // A hold whose pause is not in this database is another gateway's, or was left behind.
    let foreign = |object: &Value| {
        let ledger = Ledger::of(object);
        let unknown = ledger
            .pauses
            .iter()
            .filter(|(id, _)| records.iter().all(|record| record.id != **id));
        unknown.fold(ledger.external.clone(), |all, (_, held_in)| {
            all.union(held_in)
        })
    };
    let mut found = Vec::new();
    for (key, policy) in &snapshot.policies {
        let governs = || {
            snapshot
                .chains
                .values()
                .any(|chain| chain.policy().as_ref() == Some(key))
        };
        if namespace.is_empty() || key.kind.namespaced || governs() {
            found.push((&**policy, foreign(policy), "/spec/suspension"));
        }
    }
    for (_, chain, binding) in snapshot.bound() {
        let bound = chain.suspended();
        let own = match snapshot.policy_of(chain) {
            Some((_, policy)) => bound.difference(&ClusterSet::suspended_by(policy)),

            None => foreign(binding),
        };
        found.push((binding, own, "/spec/suspension"));
        for (cluster, work) in chain
            .works
            .iter()
            .filter(|(cluster, work)| work.is_suspended() && !bound.contains(cluster))
        {
            found.push((
                work,
                ClusterSet::Only([cluster.clone()].into()),
                "/spec/suspendDispatching",
            ));
        }
    }
    let show = |(object, held_in, field): (&Value, ClusterSet, &str)| {
        let writers = managed_fields::owners(object, field)
            .map(|entry| entry.text("/manager"))
            .collect::<Vec<_>>();
        Pause {
            external: true,
            owner: writers.join(", "),
            target: Some(object.reference()),
            clusters: match &held_in {
                // A misspelt name holds nothing, and is worth seeing.
                ClusterSet::Only(names) => {
                    let is_shown = |name: &&String| {
                        members.contains(name) || !snapshot.clusters.contains_key(*name)
                    };
                    names.iter().filter(is_shown).cloned().collect()
                }
                ClusterSet::AllBut(_) => held_in.among(members),
            },
            all_clusters: held_in == ClusterSet::ALL,
            ..Pause::default()
        }
    };
    found
        .into_iter()
        .filter(|(_, held_in, _)| !held_in.is_empty())
        .map(show)
        .collect()
}
