//! Which objects a rollback releases, and where: those asked for, less what others still need, and
//! what Karmada itself will let go with them.

use std::collections::{BTreeMap, BTreeSet};

use karmada_gateway_proto::v1::SkippedObject;
use model::CONTROL_PLANE;
use model::binding::Requirer;
use model::dependencies::CARRIED_TYPES;
use model::key::Key;
use model::markers::{CREATED_BY_JOB, added_by};
use model::object::Object;
use model::snapshot::{Chain, Snapshot};
use model::work::Work;
use serde::{Deserialize, Serialize};

use crate::operations::migration::disarm::is_disarmed;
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
        let groups = || asked.job.iter().flat_map(|(_, outline)| &outline.groups);
        let items = groups().flat_map(|group| {
            group
                .items
                .iter()
                .map(move |item| (&item.key, (group, Some(item))))
        });
        let mut migrated: BTreeMap<_, _> = items.collect();
        let mut seen = asked.named.clone();
        // What a later edit has taken along is under the workload's policy, or its own has a cluster in the job's name.
        let led = groups().filter(|group| {
            group
                .items
                .first()
                .is_some_and(|leader| asked.named.contains(&leader.key))
        });
        let led: BTreeMap<_, _> = led.map(|group| (&group.policy, group)).collect();
        for (key, chain) in &snapshot.chains {
            let policy = snapshot
                .policy_of(chain)
                .filter(|(_, policy)| !policy.annotation(CREATED_BY_JOB).is_empty());
            if let Some(group) = policy
                .and_then(|(name, _)| led.get(name))
                .filter(|_| !migrated.contains_key(key) && CARRIED_TYPES.contains(&&key.kind))
            {
                migrated.insert(key, (group, None));
                seen.insert(key.clone());
            }
        }
        let was_added = |key: &Key, cluster: &str| {
            let policy = snapshot
                .chains
                .get(key)
                .and_then(|chain| snapshot.policy_of(chain));
            policy
                .zip(asked.job.as_ref())
                .is_some_and(|((_, policy), (id, _))| policy.annotation(&added_by(cluster)) == id)
        };
        let mut queue = Vec::from_iter(seen.iter().cloned());
        while let Some(key) = queue.pop() {
            let (group, item) = migrated.get(&key).copied().unzip();
            let item = item.flatten();
            let is_wanted = |cluster: &String| {
                (asked.clusters.is_empty() || asked.clusters.contains(cluster))
                    && (asked.job.is_none()
                        || group.is_some_and(|group| group.clusters.contains(cluster))
                        || was_added(&key, cluster))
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
                selection.skip(&key, "NOT_MANAGED", "Karmada does not place it there; if it has moved, let it go with POST /v1/migrations/release");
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
            // The Works look the same if Karmada never got to a commit, which the failed job has then held back.
            let was_committed = |id: &str| {
                snapshot
                    .policy_of(chain)
                    .is_some_and(|(_, policy)| is_disarmed(policy, id))
            };
            if asked.job.as_ref().is_some_and(|(id, _)| !was_committed(id))
                && works().all(|work| work.is_suspended() && work.condition("Applied").is_none())
            {
                selection.skip(&key, "NOT_MANAGED", "it was staged and never committed");
                continue;
            }
            let came_along = |needed: &Key| match asked.job {
                Some(_) => {
                    migrated.contains_key(needed)
                        || clusters.iter().any(|cluster| was_added(needed, cluster))
                }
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
