//! Finds the workloads that Karmada has let go of in a member, although nobody asked the gateway for that.

use std::collections::BTreeSet;

use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::{ObjectState, View};
use model::index::{Index, Mark};
use model::key::Key;
use model::kinds::{
    CLUSTER_PROPAGATION_POLICIES, PROPAGATION_POLICIES, RESOURCE_BINDINGS, WORKLOADS,
};
use model::managed_fields;
use model::markers::{CONFLICT_RESOLUTION, MANAGED};
use model::object::{Object, pointer_part};
use model::resource_type::ResourceType;
use model::trouble;
use serde::Deserialize;
use serde_json::Value;

use super::{Examination, Part};
use crate::base::error::{Error, Expected, Reason, Result};
use crate::cache::{Listed, Selectors};
use crate::fleet::{Api, Outcomes, note_refusal, within_since};
use crate::store::{Store, millis_rounded_up};

static CLAIMING: [&ResourceType; 3] = [
    &RESOURCE_BINDINGS,
    &PROPAGATION_POLICIES,
    &CLUSTER_PROPAGATION_POLICIES,
];
/// How far a member's clock may be ahead of the database's.
const SKEW_MILLIS: i64 = 60_000;

impl Examination<'_> {
    pub(super) async fn strays(&self, store: &Store) -> Result<Part> {
        let (fleet, caller) = (&self.resources.fleet, self.plane.caller());
        let asked = self
            .members
            .iter()
            .filter(|it| self.clusters.contains(it.name()) && self.sight.contains(it.name()));
        let targets = Vec::from_iter(asked.map(|member| fleet.target(caller, member, false)));
        let mut outcomes = Outcomes::unaudited();
        // A hung member must leave time to judge what the others have.
        let unmanaged = outcomes
            .ask(&targets, self.deadline * 9 / 10, |member| {
                self.unmanaged(member)
            })
            .await;
        let dropped = |index: &Index| {
            let all = unmanaged.iter().flatten();
            // A team's copies are in the members that it can read or that they are placed in, so the others are no gap to it.
            let matters = |name: &&str| {
                self.namespace.is_empty()
                    || unmanaged.is_empty()
                    || index.count_in(&Mark::PlacedIn((*name).to_owned()), self.namespace) > 0
            };
            let names = self.members.iter().map(|member| member.name());
            (
                Vec::from_iter(all.filter(|(key, cluster, _)| index.has_dropped(key, cluster))),
                BTreeSet::from_iter(
                    names
                        .filter(|name| self.clusters.contains(name))
                        .filter(matters),
                ),
            )
        };
        let (dropped, relevant) =
            within_since(self.started, self.deadline, self.ask(&CLAIMING, dropped)).await?;
        let mut items = Vec::new();
        for (key, cluster, listed) in dropped {
            let live = listed.parse()?;
            let since = last_written(&live);
            if trouble::is_let_go(&live) && !was_rolled_back(store, key, cluster, since).await? {
                items.push(trouble::left_unmanaged(key, cluster, since));
            }
        }
        let is_relevant =
            |error: &&Error| relevant.contains(error.cluster.as_deref().unwrap_or_default());
        // What the gateway itself may not read is a standing limit of its metrics, and nothing to alert on.
        let is_gap = |error: &&Error| caller.impersonated || error.reason != Reason::Forbidden;
        let failures = outcomes
            .failures()
            .iter()
            .filter(is_relevant)
            .filter(is_gap);
        failures.clone().for_each(note_refusal);
        let warnings =
            failures.map(|error| format!("a member's workloads could not be read: {error}"));
        let has_unasked =
            caller.impersonated && relevant.iter().any(|name| !self.sight.contains(name));
        let unasked = has_unasked.then(|| {
            "the workloads in the members that you may not reach were not looked at".to_owned()
        });
        Ok((items, warnings.chain(unasked).collect()))
    }

    async fn unmanaged(&self, member: Api) -> Result<Vec<(Key, String, Listed)>> {
        let selectors = &Selectors {
            namespace: self.namespace.to_owned(),
            labels: format!("{MANAGED}!=true"),
            ..Selectors::default()
        };
        let member = &member;
        let of_type = async |kind: &ResourceType| {
            let scan = async |served: ResourceType| {
                let form = (View::Metadata, self.consistency);
                self.resources
                    .cache
                    .scan((member, &served), selectors, form, |_| true)
                    .await
            };
            let scanned = member
                .with_type(&kind.full_name(), scan)
                .await
                .none_if(Reason::TypeNotServed)?;
            let found = scanned
                .into_iter()
                .flat_map(|(found, _)| found)
                .map(|listed| {
                    let (namespace, name) = listed.place();
                    (
                        Key::new(kind, namespace, name),
                        member.cluster().to_owned(),
                        listed,
                    )
                });
            Ok::<_, Error>(Vec::from_iter(found))
        };
        Ok(futures::future::try_join_all(WORKLOADS.map(of_type))
            .await?
            .into_iter()
            .flatten()
            .collect())
    }
}

/// When Karmada last wrote an object, which for one that it has let go is when it did that.
fn last_written(live: &Value) -> Option<Timestamp> {
    let marker = format!(
        "/metadata/annotations/{}",
        pointer_part(CONFLICT_RESOLUTION)
    );
    let entry = managed_fields::owners(live, &marker).next()?;
    Deserialize::deserialize(&entry["time"]).ok()
}

async fn was_rolled_back(
    store: &Store,
    key: &Key,
    cluster: &str,
    since: Option<Timestamp>,
) -> Result<bool> {
    let since = since.map_or(0, |time| millis_rounded_up(time) - SKEW_MILLIS);
    let results = store.rolled_back(cluster, &key.name, since).await?;
    Ok(results.iter().any(|result| {
        matches!(
            result.state(),
            ObjectState::Releasing | ObjectState::Released
        ) && result.cluster == cluster
            && result
                .object
                .as_ref()
                .is_some_and(|object| key.names(object))
    }))
}
