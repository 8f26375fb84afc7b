//! What lifting pauses would do, or fail to do, beyond shipping their own objects.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use karmada_gateway_proto::v1::Finding;
use model::diff::differences;
use model::{CONTROL_PLANE, work};

use super::Backend;
use super::codes::Code;
use super::delivery::MEMBER_DEADLINE;
use super::layout::Instance;
use super::lifting::Lifting;
use super::reach::Reach;
use super::record::Record;
use crate::auth::Caller;
use crate::base::error::Result;

impl Lifting {
    /// `after` are the pauses as they would stand. `held_back` is the code for a change that would not arrive.
    pub async fn side_effects(
        &self,
        backend: &Backend,
        caller: &Caller,
        clusters: &Reach,
        after: &[Record],
        held_back: Code,
    ) -> Result<Vec<Finding>> {
        // Each holds only if its object would change.
        let mut suspected = Vec::new();
        let released = BTreeSet::from_iter(self.instances(clusters));
        let mut others: Vec<Record> = backend.store.standing_pauses().await?;
        others.retain(|other| self.records.iter().all(|it| it.id != other.id));
        for other in &others {
            for instance @ (key, cluster) in &shared_by(other, clusters) {
                if released.contains(instance) && self.other_holders(instance).is_none() {
                    let message = format!(
                        "the changes of {key} would reach {cluster}, where {other} needs it too"
                    );
                    suspected.push((
                        instance.clone(),
                        Code::BreachesPause.about(key, cluster, message),
                    ));
                }
            }
        }
        let needed =
            BTreeSet::from_iter(self.records.iter().flat_map(|it| shared_by(it, clusters)));
        for instance in needed.iter().filter(|it| !released.contains(it)) {
            if let Some(why) = self.other_holders(instance) {
                suspected.push((
                    instance.clone(),
                    held_back.about(&instance.0, &instance.1, why),
                ));
            }
        }
        let mut found = self.where_changing(backend, caller, suspected).await;
        if after.iter().all(|it| it.terms.reach.is_empty()) {
            found.extend(self.waiting_placements());
        }
        Ok(found)
    }

    /// A split object is handed back with its last pause.
    fn waiting_placements(&self) -> impl Iterator<Item = Finding> {
        self.layout.holdings.iter().filter_map(|(key, holding)| {
            let origin = self.layout.diverged_origin(holding)?;
            let pauses = self.layout.ledger_of(holding).pauses;
            let is_ours = |id: &String| self.records.iter().any(|it| it.id == *id);
            let message = format!(
                "{origin} has changed or gone since {key} was paused, so it is placed anew, which may remove it from a member"
            );
            pauses.keys().any(is_ours).then(|| Code::PlacementWaiting.about(key, CONTROL_PLANE, message))
        })
    }

    /// The findings whose object differs from its Work, or cannot be read.
    async fn where_changing(
        &self,
        backend: &Backend,
        caller: &Caller,
        suspected: Vec<(Instance, Finding)>,
    ) -> Vec<Finding> {
        let mut keys = BTreeMap::<_, BTreeSet<_>>::new();
        for ((key, cluster), _) in &suspected {
            keys.entry(cluster.clone()).or_default().insert(key.clone());
        }
        let reads = keys.into_iter().map(|(cluster, keys)| async move {
            let member = backend
                .fleet
                .member(caller, &cluster)
                .with_timeout(MEMBER_DEADLINE);
            (cluster, member.lookup_all(keys).await.unwrap_or_default())
        });
        let live = BTreeMap::from_iter(join_all(reads).await);
        let may_change = |instance @ (key, cluster): &Instance| {
            let both = self
                .layout
                .work(instance)
                .zip(live.get(cluster).and_then(|it| it.get(key)));
            both.is_none_or(|(its_work, live)| {
                !differences(live, work::manifest(its_work)).is_empty()
            })
        };
        let changing = suspected
            .into_iter()
            .filter(|(instance, _)| may_change(instance));
        changing.map(|(_, finding)| finding).collect()
    }
}

/// The dependencies that a pause needs in `clusters`, and had to leave free.
fn shared_by(record: &Record, clusters: &Reach) -> Vec<Instance> {
    let reach = record.terms.reach.and(clusters);
    let each = record.terms.coverage.shared.iter().flat_map(|it| {
        reach
            .among(&it.clusters)
            .into_iter()
            .map(|cluster| (it.key.clone(), cluster))
    });
    each.collect()
}
