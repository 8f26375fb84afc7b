//! Which objects a rollback releases, and where: those asked for, less what others still need, and
//! what Karmada itself will let go with them.

use std::collections::{BTreeMap, BTreeSet};

use karmada_gateway_proto::v1::SkippedObject;
use model::CONTROL_PLANE;
use model::binding::Requirer;
use model::key::Key;
use model::markers::CREATED_BY_JOB;
use model::object::Object;
use model::snapshot::{Chain, Snapshot};
use model::work::Work;
use serde::{Deserialize, Serialize};

use crate::operations::migration::outline::{Instance, Outline};

/// What a request asks to have released.
#[derive(Default)]
pub struct ReleaseRequest {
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
    pub fn make(asked: &ReleaseRequest, snapshot: &Snapshot, in_use: &BTreeSet<Key>) -> Self {
        let mut selection = Self::asked_for(asked, snapshot);
        for key in in_use {
            selection.keep(key, "other templates are of its type".to_owned());
        }
        selection.keep_needed(snapshot);
        selection.add_followers(snapshot);
        selection
    }

    /// The named objects, and the dependencies that came under Karmada with them.
    pub fn asked_for(asked: &ReleaseRequest, snapshot: &Snapshot) -> Self {
        let mut selection = Self::default();
        let migrated: BTreeMap<_, _> = asked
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
        let mut queue = asked.named.iter().cloned().collect::<Vec<_>>();
        let mut seen = asked.named.clone();
        while let Some(key) = queue.pop() {
            let (group, item) = migrated.get(&key).copied().unzip();
            let is_wanted = |cluster: &String| {
                (asked.clusters.is_empty() || asked.clusters.contains(cluster))
                    && group.is_none_or(|group| group.clusters.contains(cluster))
            };
            let chain = snapshot.chains.get(&key);
            let clusters: BTreeSet<_> = chain
                .into_iter()
                .flat_map(Chain::clusters)
                .filter(is_wanted)
                .collect();
            let maker = asked
                .job
                .as_ref()
                .map(|(id, _)| id.as_str())
                .filter(|_| group.is_some_and(|group| !group.is_extension));
            // Karmada lets go of a workload that is scaled to none. Left behind, its template would take it again.
            let is_leftover = chain
                .and_then(|chain| Some(chain.template.present()?.annotation(CREATED_BY_JOB)))
                .filter(|made_by| !made_by.is_empty())
                .is_some_and(|made_by| asked.job.is_none() || maker == Some(made_by));
            if is_leftover && asked.clusters.is_empty() {
                selection.skip(
                    &key,
                    "NOT_MANAGED",
                    "Karmada places it nowhere, so only its template is deleted",
                );
                selection.released.insert(key, clusters);
                continue;
            }
            let Some(chain) = chain.filter(|_| !clusters.is_empty()) else {
                selection.skip(&key, "NOT_MANAGED", "Karmada does not place it there");
                continue;
            };
            let works = || {
                clusters
                    .iter()
                    .filter_map(|cluster| chain.works.get(cluster))
            };
            let is_replaced = item
                .and_then(|item| item.extended_uid.as_deref())
                .is_some_and(|uid| {
                    chain
                        .binding
                        .iter()
                        .any(|binding| binding.spec.resource.uid != uid)
                });
            if is_replaced
                || maker.is_some_and(|id| {
                    works().any(|work| {
                        work.manifest().annotation(CREATED_BY_JOB) != id && is_gateways(work)
                    })
                })
            {
                selection.skip(&key, "NOT_MANAGED", "another job has migrated it since");
                continue;
            }
            if asked.job.is_some()
                && works().all(|work| work.is_suspended() && work.condition("Applied").is_none())
            {
                selection.skip(&key, "NOT_MANAGED", "it was staged and never committed");
                continue;
            }
            let came_along = |needed: &Key| match asked.job {
                Some(_) => migrated.contains_key(needed),
                None => snapshot
                    .chains
                    .get(needed)
                    .is_some_and(|other| other.is_follower() || other.policy() == chain.policy()),
            };
            let needed = clusters
                .iter()
                .flat_map(|cluster| chain.dependencies(&key, cluster));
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
    fn keep_needed(&mut self, snapshot: &Snapshot) {
        let mut uses = Vec::new();
        for (user, chain) in &snapshot.chains {
            for cluster in chain.works.keys() {
                let needed = chain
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
    fn add_followers(&mut self, snapshot: &Snapshot) {
        let by_binding: BTreeMap<_, _> = snapshot
            .bound()
            .map(|(key, _, binding)| (binding.name(), key))
            .collect();
        for (key, chain, binding) in snapshot
            .bound()
            .filter(|(_, _, binding)| !binding.spec.required_by.is_empty())
        {
            let is_still_placed = |cluster: &String| {
                let keeps_it = |requirer: &Requirer| {
                    requirer
                        .clusters
                        .iter()
                        .any(|target| target.name == *cluster)
                        && by_binding
                            .get(requirer.name.as_str())
                            .is_none_or(|leader| !self.releases(leader, cluster))
                };
                (binding.spec.scheduled_in(cluster).is_some() && !self.releases(key, cluster))
                    || binding.spec.required_by.iter().any(keeps_it)
            };
            let lost: BTreeSet<_> = chain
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
fn is_gateways(work: &Work) -> bool {
    !work.manifest().annotation(CREATED_BY_JOB).is_empty()
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Released {
    pub key: Key,
    pub template_uid: String,
    pub instances: Vec<Instance>,
    /// It leaves all its clusters, so its template is deleted.
    pub is_whole: bool,
    /// The clusters that keep rejecting Karmada's first write.
    pub rejected_in: Vec<String>,
}

impl Released {
    pub fn instances(&self) -> Vec<(&Key, &Instance)> {
        let instances = self.instances.iter();
        instances.map(|instance| (&self.key, instance)).collect()
    }
}
