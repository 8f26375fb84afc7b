//! Takes along the ConfigMaps, Secrets, accounts and claims that an adopted workload newly refers to.
//!
//! A migration's policy names each dependency, because Karmada does not suspend those that `propagateDeps` finds. So a
//! new one has to be named too, and must arrive before the pods that need it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use model::dependencies::{self, CARRIED_TYPES};
use model::finding::Code;
use model::generated::is_generated;
use model::key::Key;
use model::kinds::PROPAGATION_POLICIES;
use model::markers::{CLAIMED_BY, CREATED_BY_JOB, added_by};
use model::object::Object;
use model::own_values::OwnValues;
use model::pause::{ledger::has_pause, split};
use model::policy::{Policy, claim_order, is_plain_list, with_clusters};
use model::predict::Change;
use model::snapshot::{Chain, Snapshot};
use model::text::some_of;
use model::{CONTROL_PLANE, names};
use serde_json::{Value, json};

use crate::base::concurrent::map_at_once;
use crate::base::error::{Expected, Reason, Result};
use crate::base::wait::wait;
use crate::engine::{KarmadaApi, Plan};
use crate::fleet::{Right, Writer};

const ARRIVAL_TIMEOUT: Duration = Duration::from_secs(60);
const SELECTORS: &str = "/spec/resourceSelectors";

/// The objects that are newly referred to.
#[derive(Default)]
pub struct Needs(BTreeMap<Key, Need>);

#[derive(Clone, Default)]
struct Need {
    workloads: BTreeSet<Key>,
    clusters: BTreeSet<String>,
}

/// What an object refers to, by cluster.
type References = BTreeMap<String, BTreeSet<Key>>;

impl Needs {
    pub fn of(workload: &Key, before: &References, after: References) -> Self {
        let mut needs = Self::default();
        for (cluster, keys) in after {
            let is_new = |key: &Key| {
                before
                    .get(&cluster)
                    .is_none_or(|known| !known.contains(key))
            };
            for key in keys
                .into_iter()
                .filter(|key| CARRIED_TYPES.contains(&&key.kind) && is_new(key))
            {
                let need = needs.0.entry(key).or_default();
                need.workloads.insert(workload.clone());
                need.clusters.insert(cluster.clone());
            }
        }
        needs
    }

    /// All that a stored template refers to, in each cluster by that one's own values.
    pub fn all(snapshot: &Snapshot, key: &Key) -> Self {
        let overrides = Vec::from_iter(snapshot.overrides.values());
        let values = snapshot
            .template(key)
            .and_then(|template| OwnValues::read(key, template, snapshot, &overrides).ok());
        Self::of(
            key,
            &References::new(),
            values
                .map(|values| values.dependencies())
                .unwrap_or_default(),
        )
    }

    /// For a template that is the same in all its clusters.
    pub fn between(snapshot: &Snapshot, key: &Key, before: Option<&Value>, after: &Value) -> Self {
        let clusters = snapshot
            .chains
            .get(key)
            .map(Chain::clusters)
            .unwrap_or_default();
        let [before, after] = [before.unwrap_or(&Value::Null), after].map(|template| {
            let keys: BTreeSet<_> = dependencies::of(template).into_keys().collect();
            clusters
                .iter()
                .map(|cluster| (cluster.clone(), keys.clone()))
                .collect()
        });
        Self::of(key, &before, after)
    }

    pub fn extend(&mut self, more: Self) {
        for (key, need) in more.0 {
            let known = self.0.entry(key).or_default();
            known.workloads.extend(need.workloads);
            known.clusters.extend(need.clusters);
        }
    }
}

pub struct Companions {
    all: Vec<Companion>,
    karmada: KarmadaApi,
}

struct Companion {
    key: Key,
    need: Need,
    /// Those of the clusters that Karmada can write to now.
    ready: Vec<String>,
    writes: Vec<PolicyWrite>,
}

enum PolicyWrite {
    Create(Value),
    Select(Key),
    Deselect(Key),
    /// With the id of the workload's migration, whose rollback takes the clusters out again.
    Widen(Key, String),
}

impl Companions {
    /// `changes` are the call's own. What it leaves out and a member would lack, the guards report.
    pub async fn plan(plan: &mut Plan, mut needs: Needs, changes: &[Change]) -> Result<Self> {
        let mut companions = Self {
            all: Vec::new(),
            karmada: plan.reader.karmada.clone(),
        };
        let snapshot = &plan.reader.snapshot;
        needs.0.retain(|_, need| {
            need.workloads
                .iter()
                .any(|workload| adopting_policy(snapshot, workload).is_some())
        });
        let written = |key: &Key| {
            changes
                .iter()
                .rfind(|change| change.key == *key)
                .and_then(|change| change.after.as_ref())
        };
        // An account refers to its pull Secrets in turn.
        for _ in 0..2 {
            plan.reader
                .read_whole(needs.0.keys().cloned().collect())
                .await?;
            for (key, need) in needs.0.clone() {
                let template = written(&key)
                    .or(plan.reader.snapshot.template(&key))
                    .unwrap_or(&Value::Null);
                needs.extend(Needs(
                    dependencies::of(template)
                        .into_keys()
                        .map(|key| (key, need.clone()))
                        .collect(),
                ));
            }
        }
        let instances = needs.0.iter().flat_map(|(key, need)| {
            need.clusters
                .iter()
                .map(|cluster| (key.clone(), cluster.clone()))
        });
        plan.reader.read_live(instances.collect(), false).await;

        let snapshot = &plan.reader.snapshot;
        let policies = changes
            .iter()
            .filter(|change| change.key.kind.kind.ends_with("PropagationPolicy"));
        let policies: Vec<_> = policies
            .filter_map(|change| Policy::parse(change.after.clone()?).ok())
            .collect();
        let mut names: BTreeSet<_> = snapshot
            .policies
            .keys()
            .cloned()
            .chain(policies.iter().map(Policy::key))
            .collect();
        for (key, mut need) in needs.0 {
            let placed = snapshot
                .chains
                .get(&key)
                .map(Chain::clusters)
                .unwrap_or_default();
            need.clusters.retain(|cluster| {
                !placed.contains(cluster) && snapshot.live.get(&key, cluster).is_none()
            });
            let template = written(&key).or(snapshot.template(&key));
            let is_free = |template: &&Value| {
                template.label(CLAIMED_BY).is_empty()
                    && !is_generated(template)
                    && claim_order(&policies, template).is_empty()
            };
            let Some(template) = template
                .filter(is_free)
                .filter(|_| !need.clusters.is_empty())
            else {
                continue;
            };
            let Some(writes) = place(snapshot, &key, template, &need, &policies, &mut names) else {
                continue;
            };
            let rights = ["get", "create", "patch"]
                .map(|verb| Right::new(verb, &PROPAGATION_POLICIES, &key.namespace));
            if plan
                .writer
                .require(&rights)
                .await
                .none_if(Reason::Forbidden)?
                .is_none()
            {
                continue;
            }
            let is_ready = |cluster: &&String| snapshot.is_up(cluster);
            let message = format!(
                "{key} goes to {} first, because {} now needs it there",
                some_of(&need.clusters),
                some_of(&need.workloads)
            );
            plan.findings
                .push(Code::TakenAlong.about(&key, CONTROL_PLANE, message));
            companions.all.push(Companion {
                ready: need.clusters.iter().filter(is_ready).cloned().collect(),
                key,
                need,
                writes,
            });
        }
        Ok(companions)
    }

    pub async fn record(&self, plan: &Plan) -> Result<()> {
        for companion in &self.all {
            companion.write(&plan.writer).await?;
        }
        Ok(())
    }

    /// The templates that must be written before this one.
    pub fn of<'a>(&'a self, workload: &'a Key) -> impl Iterator<Item = &'a Key> {
        self.all
            .iter()
            .filter(|companion| companion.need.workloads.contains(workload))
            .map(|companion| &companion.key)
    }

    /// Places what this workload needs, and returns once that has arrived.
    pub async fn send_ahead_of(&mut self, plane: &Writer, workload: &Key) -> Result<()> {
        let due: Vec<_> = self
            .all
            .extract_if(.., |companion| companion.need.workloads.contains(workload))
            .collect();
        for companion in &due {
            companion.write(plane).await?;
        }
        let lagging = async |(key, cluster): (&Key, &String)| {
            let work = self.karmada.work(key, cluster).await?;
            let has_arrived = work
                .as_ref()
                .is_some_and(|work| work.is_suspended() || work.has_condition("Applied", "True"));
            let why = work
                .as_ref()
                .and_then(|work| work.failure())
                .map(|why| format!(" ({why})"))
                .unwrap_or_default();
            Ok((!has_arrived).then(|| format!("{key} has not arrived in {cluster}{why}")))
        };
        let instances = || {
            due.iter().flat_map(|companion| {
                companion
                    .ready
                    .iter()
                    .map(|cluster| (&companion.key, cluster))
            })
        };
        let look = || map_at_once(instances(), &lagging);
        let seen = wait(ARRIVAL_TIMEOUT, look, |lagging| {
            lagging.iter().all(Option::is_none)
        })
        .await?
        .seen;
        match seen.into_iter().flatten().next() {
            Some(why) => Err(Reason::Stalled.because(format!(
                "{why}, so {workload} was not written; trace it, and try again"
            ))),
            None => Ok(()),
        }
    }
}

impl Companion {
    async fn write(&self, plane: &Writer) -> Result<()> {
        let selectors = |policy: &Value, is_selected: bool| {
            let mut selectors = policy.items(SELECTORS).to_vec();
            selectors.retain(|selector| {
                (selector.kind(), selector.text("/name")) != (&*self.key.kind.kind, &*self.key.name)
            });
            selectors.extend(is_selected.then(|| self.key.selector()));
            Ok(Some(json!({"spec": {"resourceSelectors": selectors}})))
        };
        for write in &self.writes {
            match write {
                PolicyWrite::Create(policy) => plane
                    .create(&PROPAGATION_POLICIES, policy)
                    .await
                    .map(drop)?,
                PolicyWrite::Select(policy) => plane
                    .amend(policy, |policy| selectors(policy, true))
                    .await
                    .map(drop)?,
                PolicyWrite::Deselect(policy) => plane
                    .amend(policy, |policy| selectors(policy, false))
                    .await
                    .map(drop)?,
                PolicyWrite::Widen(policy, job) => {
                    let widen =
                        |policy: &Value| Ok(Some(widening(policy, &self.need.clusters, job)));
                    plane.amend(policy, widen).await.map(drop)?
                }
            }
        }
        Ok(())
    }
}

fn widening(policy: &Value, clusters: &BTreeSet<String>, job: &str) -> Value {
    let mut patch = with_clusters(policy, &Vec::from_iter(clusters.iter().cloned()));
    patch["metadata"] = json!({"annotations": clusters.iter().map(|cluster| (added_by(cluster), job)).collect::<Value>()});
    patch
}

/// The migration's policy that places an object; while the object is paused alone, the one that it goes back to.
fn adopting_policy<'a>(snapshot: &'a Snapshot, key: &Key) -> Option<&'a Policy> {
    let (_, policy) = snapshot.policy_of(snapshot.chains.get(key)?)?;
    let policy =
        split::origin_of(policy).map_or(Some(policy), |origin| snapshot.policies.get(&origin))?;
    let is_ours = !policy.annotation(CREATED_BY_JOB).is_empty() && !policy.namespace().is_empty();
    (is_ours && !policy.spec.propagate_deps && is_plain_list(policy)).then_some(policy)
}

/// `None` if a policy that people wrote has the say over it, or a pause does.
fn place(
    snapshot: &Snapshot,
    key: &Key,
    template: &Value,
    need: &Need,
    written: &[Policy],
    names: &mut BTreeSet<Key>,
) -> Option<Vec<PolicyWrite>> {
    let leading = need
        .workloads
        .iter()
        .find_map(|workload| adopting_policy(snapshot, workload))?;
    let listed = |policy: &Policy| {
        BTreeSet::from_iter(
            policy.spec.placement.groups()[0]
                .cluster_names
                .iter()
                .cloned(),
        )
    };
    let job = leading.annotation(CREATED_BY_JOB);
    let mut own_policy = |source: &Policy, clusters: BTreeSet<String>| {
        let is_free =
            |name: &str| names.insert(Key::new(&PROPAGATION_POLICIES, &key.namespace, name));
        let mut policy = PROPAGATION_POLICIES.stub(
            &key.namespace,
            &names::free_policy_name(&key.kind.kind, &key.name, is_free),
        );
        policy.set_metadata(
            "annotations",
            CREATED_BY_JOB,
            source.annotation(CREATED_BY_JOB),
        );
        for cluster in &clusters {
            let mark = added_by(cluster);
            source["metadata"]["annotations"][&mark]
                .as_str()
                .iter()
                .for_each(|id| policy.set_metadata("annotations", &mark, id));
        }
        policy["spec"] = source["spec"].clone();
        policy.discard("/spec/suspension");

        policy["spec"]["resourceSelectors"] = json!([key.selector()]);
        policy["spec"]["placement"]["clusterAffinity"]["clusterNames"] = json!(clusters);
        let widened = widening(&policy, &need.clusters, job);
        json_patch::merge(&mut policy, &widened);
        PolicyWrite::Create(policy)
    };
    if claim_order(snapshot.policies.values(), template).is_empty() {
        // A policy that comes from Git would lose the selector again with the next call.
        let is_written = written.iter().any(|policy| policy.key() == leading.key());
        let joins = need.workloads.len() == 1 && listed(leading) == need.clusters && !is_written;
        return Some(vec![match joins {
            true => PolicyWrite::Select(leading.key()),
            false => own_policy(leading, BTreeSet::new()),
        }]);
    }
    let (_, claimant) = snapshot.policy_of(snapshot.chains.get(key)?)?;
    let holder = adopting_policy(snapshot, key)
        .filter(|holder| *holder == claimant && !has_pause(holder))?;
    Some(match holder.spec.resource_selectors.len() {
        1 => vec![PolicyWrite::Widen(holder.key(), job.to_owned())],
        // It leaves the app that it was migrated with, which must not follow it.
        _ => vec![
            own_policy(holder, listed(holder)),
            PolicyWrite::Deselect(holder.key()),
        ],
    })
}
