//! Lists every suspension of dispatching, and what has got past the gateway's own.

use karmada_gateway_proto::v1::{Finding, ListPausesRequest, ListPausesResponse, Pause};
use model::labels::check_namespace;
use model::object::Object;
use model::{managed_fields, work};
use serde_json::Value;

use super::Propagation;
use super::codes::Code;
use super::layout::Layout;
use super::ledger::Ledger;
use super::reach::Reach;
use super::record::{Record, Terms};
use crate::auth::Caller;
use crate::base::error::Result;
use crate::base::page::Page;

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
        let page = Page::<(bool, String)>::new(
            request.page_size,
            &request.page_token,
            &("pauses", namespace, clusters),
        )?;
        let layout = Layout::read(&self.backend.fleet.control_plane(caller), namespace).await?;
        self.backend.fleet.members(clusters).await?;
        let members = self.backend.member_names().await?;
        let records: Vec<Record> = self.backend.store.standing_pauses().await?;

        let bears_on_it = |record: &&Record| {
            let Terms {
                target, coverage, ..
            } = &record.terms;
            namespace.is_empty()
                || record.is_freeze()
                || target.namespace() == namespace
                || layout
                    .holdings
                    .iter()
                    .any(|(key, holding)| coverage.has(key, holding))
        };
        let own = records.iter().filter(bears_on_it).map(|record| Pause {
            breaches: breaches(record, &layout, namespace),
            ..record.show(&members)
        });
        let mut items = Vec::from_iter(own.chain(external(&layout, &records, namespace, &members)));
        let position = |it: &Pause| match &it.target {
            Some(target) if it.external => (true, target.to_string()),
            _ => (false, it.id.clone()),
        };
        items.retain(|it| {
            clusters.is_empty() || it.clusters.iter().any(|held| clusters.contains(held))
        });
        items.retain(|it| Some(position(it)) > page.after);
        items.sort_by_cached_key(position);
        let next_page_token = page.cut(&mut items, position)?;
        let warnings = Vec::from_iter(layout.refusal.map(|error| {
            format!("suspensions on ClusterPropagationPolicies are not listed: {error}")
        }));
        Ok(ListPausesResponse {
            items,
            warnings,
            next_page_token,
        })
    }
}

fn breaches(record: &Record, layout: &Layout, namespace: &str) -> Vec<Finding> {
    let Terms {
        reach, coverage, ..
    } = &record.terms;
    let mut found = Vec::new();
    for covered in coverage
        .objects
        .iter()
        .filter(|it| namespace.is_empty() || it.key.namespace == namespace)
    {
        let (key, placed) = (
            &covered.key,
            layout
                .holdings
                .get(&covered.key)
                .map(|it| it.clusters())
                .unwrap_or_default(),
        );
        for cluster in reach
            .among(&covered.clusters)
            .iter()
            .filter(|it| !placed.contains(*it))
        {
            let message = format!(
                "{key} has left {cluster}: it was deleted, placed elsewhere, scaled out of it or evicted"
            );
            found.push(Code::Breached.about(key, cluster, message));
        }
    }
    for instance in layout.instances(reach, |key, holding| {
        record.is_freeze() || coverage.has(key, holding)
    }) {
        let (key, cluster) = &instance;
        if layout
            .work(&instance)
            .is_some_and(|it| !work::is_suspended(it))
        {
            let message = format!(
                "{key} is not held in {cluster}: its suspension was removed, has not arrived, or its policy is newer than the pause"
            );
            found.push(Code::Breached.about(key, cluster, message));
        }
    }
    found
}

/// Each is shown where it begins: on a policy, or on a binding or Work that has more than its parent gives it.
fn external(
    layout: &Layout,
    records: &[Record],
    namespace: &str,
    members: &[String],
) -> Vec<Pause> {
    // A hold whose pause is not in this database is another gateway's, or was left behind.
    let foreign = |carrier: &Value| {
        let ledger = Ledger::of(carrier);
        let unknown = ledger
            .pauses
            .iter()
            .filter(|(id, _)| records.iter().all(|it| it.id != **id));
        unknown.fold(ledger.external.clone(), |all, (_, reach)| all.or(reach))
    };
    let mut found = Vec::new();
    for (key, policy) in &layout.policies {
        let governs = || {
            layout
                .holdings
                .values()
                .any(|it| it.policy().as_ref() == Some(key))
        };
        if namespace.is_empty() || key.kind.namespaced || governs() {
            found.push((policy, foreign(policy), "/spec/suspension"));
        }
    }
    for holding in layout.holdings.values() {
        let bound = Reach::suspended_by(&holding.binding);
        let own = match layout.policy_of(holding) {
            Some((_, policy)) => bound.less(&Reach::suspended_by(policy)),
            // Its policy is one that the caller may not see.
            None if holding.policy().is_some() && layout.refusal.is_some() => Reach::NONE,
            None => foreign(&holding.binding),
        };
        found.push((&holding.binding, own, "/spec/suspension"));
        for (cluster, its_work) in holding
            .works
            .iter()
            .filter(|(cluster, it)| work::is_suspended(it) && !bound.has(cluster))
        {
            found.push((
                its_work,
                Reach::Only([cluster.clone()].into()),
                "/spec/suspendDispatching",
            ));
        }
    }
    let show = |(carrier, reach, field): (&Value, Reach, &str)| {
        let writers =
            Vec::from_iter(managed_fields::owners(carrier, field).map(|it| it.text("/manager")));
        Pause {
            external: true,
            owner: writers.join(", "),
            target: Some(carrier.reference()),
            clusters: match &reach {
                // A misspelt name holds nothing, and is worth seeing.
                Reach::Only(names) => names.iter().cloned().collect(),
                Reach::AllBut(_) => reach.among(members),
            },
            all_clusters: reach == Reach::ALL,
            ..Pause::default()
        }
    };
    found
        .into_iter()
        .filter(|(_, reach, _)| !reach.is_empty())
        .map(show)
        .collect()
}
