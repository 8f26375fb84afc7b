//! Which objects a rollback releases, and where: those asked for, less what others still need, and
//! what Karmada itself will let go with them.

use std::collections::{BTreeMap, BTreeSet};

use karmada_gateway_proto::v1::SkippedObject;
use model::key::Key;
use model::markers::CREATED_BY_JOB;
use model::object::Object;
use model::{CONTROL_PLANE, work};
use serde_json::Value;

use crate::engine::holdings::{Holding, Holdings};
use crate::operations::migration::outline::Outline;

/// What a request asks to have released.
#[derive(Default)]
pub struct Wishes {
    pub namespace: String,
    /// Empty for all.
    pub clusters: Vec<String>,
    pub named: BTreeSet<Key>,
    /// The migration that is rolled back, and its id. Nothing outside it is asked for.
    pub job: Option<(String, Outline)>,
}

#[derive(Default)]
pub struct Selection {
    pub released: BTreeMap<Key, BTreeSet<String>>,
    pub skipped: Vec<SkippedObject>,
}

impl Selection {
    /// `in_use` are the definitions of which other templates exist.
    pub fn make(wishes: &Wishes, holdings: &Holdings, in_use: &BTreeSet<Key>) -> Self {
        let mut selection = Self::asked_for(wishes, holdings);
        for key in in_use {
            selection.keep(key, "other templates are of its type".to_owned());
        }
        selection.keep_needed(holdings);
        selection.add_followers(holdings);
        selection
    }

    /// The named objects, and the dependencies that came under Karmada with them.
    pub fn asked_for(wishes: &Wishes, holdings: &Holdings) -> Self {
        let mut selection = Self::default();
        let migrated: BTreeMap<_, _> = wishes
            .job
            .iter()
            .flat_map(|(_, outline)| &outline.groups)
            .flat_map(|group| {
                group
                    .items
                    .iter()
                    .map(move |item| (&item.key, (group, item)))
            })
            .collect();
        let (mut queue, mut seen) = (
            Vec::from_iter(wishes.named.iter().cloned()),
            wishes.named.clone(),
        );
        while let Some(key) = queue.pop() {
            let (group, item) = migrated.get(&key).copied().unzip();
            let is_wanted = |cluster: &String| {
                (wishes.clusters.is_empty() || wishes.clusters.contains(cluster))
                    && group.is_none_or(|group| group.clusters.contains(cluster))
            };
            let holding = holdings.get(&key);
            let clusters: BTreeSet<_> = holding
                .into_iter()
                .flat_map(Holding::clusters)
                .filter(is_wanted)
                .collect();
            let maker = wishes
                .job
                .as_ref()
                .map(|(id, _)| id.as_str())
                .filter(|_| group.is_some_and(|group| !group.is_extension));
            // Karmada lets go of a workload that is scaled to none. Left behind, its template would take it again.
            let is_leftover = holding
                .and_then(|it| Some(it.template.as_ref()?.annotation(CREATED_BY_JOB)))
                .filter(|made_by| !made_by.is_empty())
                .is_some_and(|made_by| wishes.job.is_none() || maker == Some(made_by));
            if is_leftover && wishes.clusters.is_empty() {
                selection.skip(
                    &key,
                    "NOT_MANAGED",
                    "Karmada places it nowhere, so only its template is deleted",
                );
                selection.released.insert(key, clusters);
                continue;
            }
            let Some(holding) = holding.filter(|_| !clusters.is_empty()) else {
                selection.skip(&key, "NOT_MANAGED", "Karmada does not place it there");
                continue;
            };
            let works = || {
                clusters
                    .iter()
                    .filter_map(|cluster| holding.works.get(cluster))
            };
            let is_replaced = item
                .and_then(|item| item.extended_uid.as_deref())
                .is_some_and(|uid| holding.binding["spec"]["resource"]["uid"] != uid);
            if is_replaced
                || maker.is_some_and(|id| {
                    works().any(|work| {
                        work::manifest(work).annotation(CREATED_BY_JOB) != id && is_gateways(work)
                    })
                })
            {
                selection.skip(&key, "NOT_MANAGED", "another job has migrated it since");
                continue;
            }
            if wishes.job.is_some()
                && works()
                    .all(|work| work::is_suspended(work) && work.condition("Applied").is_none())
            {
                selection.skip(&key, "NOT_MANAGED", "it was staged and never committed");
                continue;
            }
            let came_along = |needed: &Key| match wishes.job {
                Some(_) => migrated.contains_key(needed),
                None => holdings
                    .get(needed)
                    .is_some_and(|it| it.is_follower() || it.policy() == holding.policy()),
            };
            let needed = clusters
                .iter()
                .flat_map(|cluster| holding.dependencies(&key, cluster));
            queue.extend(needed.filter(|needed| came_along(needed) && seen.insert(needed.clone())));
            selection.released.insert(key, clusters);
        }
        selection
    }

    fn releases(&self, key: &Key, cluster: &str) -> bool {
        self.released
            .get(key)
            .is_some_and(|clusters| clusters.contains(cluster))
    }

    /// What is kept may itself need more, such as a ServiceAccount its pull Secret.
    fn keep_needed(&mut self, holdings: &Holdings) {
        let mut uses = Vec::new();
        for (user, holding) in holdings {
            for cluster in holding.works.keys() {
                let needed = holding
                    .dependencies(user, cluster)
                    .into_iter()
                    .filter(|key| self.releases(key, cluster));
                uses.extend(needed.map(|key| (key, cluster, user)));
            }
        }
        while let Some((key, _, user)) = uses.iter().find(|(key, cluster, user)| {
            self.releases(key, cluster) && !self.releases(user, cluster)
        }) {
            self.keep(key, format!("{user} still needs it"));
        }
    }

    /// A dependency that `propagateDeps` carries leaves a cluster with the last workload that needs it there.
    fn add_followers(&mut self, holdings: &Holdings) {
        let by_binding: BTreeMap<_, _> = holdings
            .iter()
            .map(|(key, holding)| (holding.binding.name(), key))
            .collect();
        for (key, holding) in holdings {
            let is_still_placed = |cluster: &String| {
                let lists = |clusters: &[Value]| clusters.iter().any(|it| it["name"] == *cluster);
                let stays = |parent: &Value| {
                    by_binding
                        .get(parent.text("/name"))
                        .is_none_or(|parent| !self.releases(parent, cluster))
                };
                (lists(holding.binding.items("/spec/clusters")) && !self.releases(key, cluster))
                    || holding
                        .binding
                        .items("/spec/requiredBy")
                        .iter()
                        .any(|parent| lists(parent.items("/clusters")) && stays(parent))
            };
            if holding.binding.items("/spec/requiredBy").is_empty() {
                continue;
            }
            let lost: BTreeSet<_> = holding
                .clusters()
                .into_iter()
                .filter(|cluster| !is_still_placed(cluster))
                .collect();
            if lost.is_empty() {
                self.keep(
                    key,
                    "a workload that takes it along still needs it".to_owned(),
                );
            } else {
                self.skipped
                    .retain(|skipped| skipped.object != Some(key.reference()));
                self.released.insert(key.clone(), lost);
            }
        }
    }

    fn keep(&mut self, key: &Key, why: String) {
        let clusters = self.released.remove(key).into_iter().flatten();
        self.skipped
            .extend(clusters.map(|cluster| key.skipped(&cluster, "STILL_NEEDED", why.clone())));
    }

    fn skip(&mut self, key: &Key, reason: &str, why: &str) {
        self.skipped
            .push(key.skipped(CONTROL_PLANE, reason, why.to_owned()));
    }
}

/// A template that was replaced by hand has lost the annotation, and is still the job's object.
fn is_gateways(work: &Value) -> bool {
    !work::manifest(work).annotation(CREATED_BY_JOB).is_empty()
}
