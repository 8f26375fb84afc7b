//! Reads a snapshot, part by part, and nothing twice.
//!
//! Policies, bindings and Works are read as the gateway. Templates and the members' objects are read
//! as the caller, so what they may not read stays unknown. `scope` picks what a set of changes needs.

mod policies;
mod scope;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use karmada_gateway_proto::v1::Finding;
use model::CONTROL_PLANE;
use model::binding::Binding;
use model::cluster::Cluster;
use model::cluster_set::ClusterSet;
use model::finding::Code;
use model::key::{Instance, Key};
use model::kinds::NAMESPACES;
use model::object::Object;

use model::predict::{Change, Unread};
use model::snapshot::{Chain, Seen, Snapshot};
use model::work::{MANIFESTS, Work};
use serde_json::Value;

use super::karmada::KarmadaApi;
use crate::auth::Caller;

use crate::base::error::{Reason, Result};
use crate::fleet::{self, Api, Fleet, Outcomes, Right, Target};

/// As a namespace, this stands for every one. The empty one stands for the cluster's scope.
pub const ALL_NAMESPACES: &str = "*";

pub struct Reader {
    pub snapshot: Snapshot,
    /// The control plane, as the caller.
    pub plane: Api,
    pub karmada: KarmadaApi,
    /// How long a member may take to answer.
    pub deadline: Duration,
    /// A cluster that is being joined, which the cluster proxy cannot reach yet.
    pub joining: Option<Api>,
    /// A deletion leaves what the deleted object owns.
    pub orphans_owned: bool,
    /// What the caller may not read, and the prediction therefore lacks.
    pub gaps: Vec<Finding>,
    /// The members that the caller may know. The snapshot has all.
    pub sight: ClusterSet,
    fleet: Fleet,
    policy_scopes: BTreeSet<String>,
    picking: Option<policies::Picking>,
    /// Set once bindings have been listed for which no policies were picked.
    needs_all_policies: bool,
    binding_scopes: BTreeSet<String>,
    tried_templates: BTreeSet<Key>,
    tried_live: BTreeSet<Instance>,
}

impl Reader {
    /// Begins with the Clusters.
    pub async fn open(fleet: &Fleet, caller: &Caller) -> Result<Self> {
        Self::among(fleet.members().await?, fleet, caller).await
    }

    /// Like `open`, for Clusters that have been read already.
    pub async fn among(members: Vec<Cluster>, fleet: &Fleet, caller: &Caller) -> Result<Self> {
        let (members, sight) = (
            fleet.with_scheduler(members).await?.into_iter(),
            fleet.sight(caller).await?,
        );
        let clusters = members
            .map(|cluster| (cluster.name().to_owned(), cluster))
            .collect();
        Ok(Self {
            snapshot: Snapshot {
                clusters,
                ..Snapshot::default()
            },
            plane: fleet.control_plane(caller),
            karmada: KarmadaApi::new(fleet, caller),
            deadline: fleet::deadline(None)?,
            joining: None,
            orphans_owned: false,
            gaps: Vec::new(),
            sight,
            fleet: fleet.clone(),
            policy_scopes: BTreeSet::new(),
            picking: None,
            needs_all_policies: false,
            binding_scopes: BTreeSet::new(),
            tried_templates: BTreeSet::new(),
            tried_live: BTreeSet::new(),
        })
    }

    pub fn member_names(&self) -> Vec<String> {
        self.snapshot.clusters.keys().cloned().collect()
    }

    /// The members that an answer may name: those in the caller's sight, and those that the bindings read so far name anyway.
    pub fn known_members(&self) -> Vec<String> {
        let placed: BTreeSet<_> = self
            .snapshot
            .bound()
            .flat_map(|(_, _, binding)| binding.clusters())
            .collect();
        let names = self.snapshot.clusters.keys();
        names
            .filter(|name| self.sight.contains(name) || placed.contains(name.as_str()))
            .cloned()
            .collect()
    }

    /// The one namespace in which all these changes are, and all the bindings that were listed for them.
    pub fn sole_namespace(&self, changes: &[Change]) -> Option<String> {
        let changed = changes.iter().map(|Change { key, .. }| {
            if key.is(&NAMESPACES) {
                &key.name
            } else {
                &key.namespace
            }
        });
        let namespaces: BTreeSet<_> = changed.chain(&self.binding_scopes).collect();
        namespaces
            .first()
            .filter(|first| namespaces.len() == 1 && !first.is_empty())
            .map(|first| (*first).clone())
    }

    /// For an answer that names whatever is bound in a namespace, or with none anywhere.
    pub async fn require_sight_of(&self, namespace: &str) -> Result<()> {
        let rights = Right::to_list_bindings(namespace);
        self.plane.require(&rights).await.map_err(|mut refusal| {
            if namespace.is_empty() && refusal.reason == Reason::Forbidden {
                refusal.detail += "; to work within one namespace, name it";
            }
            refusal
        })
    }

    /// A warning if a policy that names a departing object is cluster-wide, and not the caller's to tidy.
    pub async fn policy_left(&self, policy: &Key) -> Result<Option<Finding>> {
        let may = async |verb| {
            self.plane
                .allows(&Right::new(verb, &policy.kind, "").on_subresource(&policy.name, ""))
                .await
        };
        if policy.kind.namespaced || (may("patch").await? && may("delete").await?) {
            return Ok(None);
        }
        let message = format!(
            "{policy} goes on naming what leaves, since you may not edit it; it would apply to a namesake"
        );
        Ok(Some(Code::PolicyLeft.about(policy, CONTROL_PLANE, message)))
    }

    /// Lists the bindings of a namespace, or with none all of them. Their chains stay unread.
    pub async fn list_bindings(&mut self, namespace: &str, labels: &str) -> Result<()> {
        if self.has_listed(namespace) {
            return Ok(());
        }
        let is_picked_for = !labels.is_empty() && self.is_picking(namespace);
        if !is_picked_for {
            self.needs_all_policies = true;
            self.stop_picking().await?;
        }
        let mut bindings = self.karmada.bindings(namespace, labels).await?;
        // Whoever may edit a binding can point it at another namespace's template, whose Works would then be shown as theirs.
        bindings
            .retain(|binding| namespace.is_empty() || binding.template().namespace == namespace);
        self.add_bindings(bindings).await?;
        if is_picked_for {
            let bound = self.snapshot.bound().map(|(key, ..)| key.clone());
            self.pick_policies(&bound.collect()).await?;
        }
        self.binding_scopes
            .extend(labels.is_empty().then(|| namespace.to_owned()));
        Ok(())
    }

    pub async fn add_bindings(&mut self, bindings: Vec<Binding>) -> Result<()> {
        for binding in bindings {
            if let Some(key) = self
                .plane
                .key_of(&binding.template())
                .await?
                .filter(|_| !binding.is_being_deleted())
            {
                self.chain(key).binding.get_or_insert(binding);
            }
        }
        Ok(())
    }

    fn has_listed(&self, namespace: &str) -> bool {
        self.binding_scopes.contains("") || self.binding_scopes.contains(namespace)
    }

    fn chain(&mut self, key: Key) -> &mut Chain {
        self.snapshot.chains.entry(key).or_default()
    }

    /// Files Works under the objects that they write.
    pub async fn add_works(&mut self, works: Vec<Work>) -> Result<()> {
        for work in works {
            for manifest in work.items(MANIFESTS) {
                if let Some(key) = self.plane.key_of(&manifest.reference()).await? {
                    self.chain(key)
                        .works
                        .entry(work.cluster().to_owned())
                        .or_insert_with(|| work.clone());
                }
            }
        }
        Ok(())
    }

    /// The bindings and Works of these templates.
    pub async fn read_chains(&mut self, mut keys: BTreeSet<Key>) -> Result<()> {
        self.pick_policies(&keys).await?;
        keys.retain(|key| !self.chain(key.clone()).is_read);
        let unbound = keys
            .iter()
            .filter(|key| self.snapshot.binding(key).is_none() && !self.has_listed(&key.namespace));
        let bindings: BTreeMap<_, Binding> = self
            .karmada
            .lookup_all(unbound.map(Key::binding).collect())
            .await?;
        let members = self.member_names();
        let mut wanted = BTreeSet::new();
        for key in &keys {
            let own = bindings
                .get(&key.binding())
                .filter(|binding| key.names(&binding.template()) && !binding.is_being_deleted());
            let chain = self.chain(key.clone());
            chain.binding = chain.binding.take().or(own.cloned());
            let mut clusters = chain.clusters();
            let tasks = chain
                .binding
                .iter()
                .flat_map(|binding| &binding.spec.graceful_eviction_tasks);
            clusters.extend(tasks.map(|task| task.from_cluster.clone()));
            // Karmada sends a Namespace everywhere with no binding.
            clusters.extend(members.iter().filter(|_| key.is(&NAMESPACES)).cloned());
            wanted.extend(
                clusters
                    .iter()
                    .filter(|cluster| !chain.works.contains_key(*cluster))
                    .map(|cluster| key.work(cluster)),
            );
        }
        let works = self.karmada.lookup_all(wanted).await?;
        self.add_works(works.into_values().collect()).await?;
        let claimants: Vec<_> = keys
            .iter()
            .filter_map(|key| self.snapshot.chains[key].policy())
            .collect();
        self.pick_referred_policies(claimants).await?;
        keys.into_iter()
            .for_each(|key| self.chain(key).is_read = true);
        Ok(())
    }

    /// Those of these templates that the caller may read.
    pub async fn read_templates(&mut self, mut keys: BTreeSet<Key>) -> Result<()> {
        keys.retain(|key| self.tried_templates.insert(key.clone()));
        let (mut found, _) = self.plane.lookup_allowed(&mut keys).await?;
        keys.iter()
            .for_each(|key| self.set_template(key, found.remove(key).into()));
        Ok(())
    }

    /// Reads these templates afresh, and fails if the caller may not.
    pub async fn require_templates(&mut self, keys: BTreeSet<Key>) -> Result<()> {
        let mut found = self.plane.lookup_all(keys.clone()).await?;
        keys.iter()
            .for_each(|key| self.set_template(key, found.remove(key).into()));
        Ok(())
    }

    /// For a template that the operation has read itself.
    pub fn set_template(&mut self, key: &Key, template: Seen<Value>) {
        self.tried_templates.insert(key.clone());
        self.chain(key.clone()).template = template;
    }

    /// All that Karmada renders these templates from, and all that it has made of them.
    pub async fn read_whole(&mut self, keys: BTreeSet<Key>) -> Result<()> {
        self.read_policies_for(&keys).await?;
        self.read_chains(keys.clone()).await?;
        self.read_templates(keys).await
    }

    /// Reads the members' objects. A member that is not ready is asked only if it `was_named`.
    pub async fn read_live(&mut self, instances: Vec<Instance>, was_named: bool) -> Outcomes {
        let mut wanted = BTreeMap::<_, BTreeSet<_>>::new();
        for (key, cluster) in instances
            .into_iter()
            .filter(|instance| self.tried_live.insert(instance.clone()))
        {
            wanted.entry(cluster).or_default().insert(key);
        }
        let targets: Vec<_> = wanted
            .keys()
            .filter_map(|cluster| self.target(cluster, was_named))
            .collect();
        let read = |member: Api| {
            let mut keys = wanted.get(member.cluster()).cloned().unwrap_or_default();
            async move {
                match member.lookup_allowed(&mut keys).await? {
                    (_, Some(refusal)) if keys.is_empty() => Err(refusal),
                    (found, _) => Ok((member, keys, found)),
                }
            }
        };
        let mut outcomes = Outcomes::default();
        for (member, keys, found) in outcomes.ask(&targets, self.deadline, read).await {
            self.snapshot.live.add(member.cluster(), keys, found);
        }
        outcomes
    }

    pub fn target(&self, cluster: &str, was_named: bool) -> Option<Target> {
        match self.snapshot.clusters.get(cluster) {
            Some(member) => Some(self.fleet.target(self.plane.caller(), member, was_named)),
            None => self.joining.clone().map(|api| Target {
                api,
                ruled_out: None,
            }),
        }
    }

    /// Reads what a prediction has missed. False if nothing more can be learnt.
    pub async fn read_missing(&mut self, unread: Unread) -> Result<bool> {
        let progress = |reader: &Self| {
            (
                reader.tried_live.len(),
                reader.tried_templates.len(),
                reader.binding_scopes.len(),
            )
        };
        let before = progress(self);
        let has_chains = unread.chains.iter().any(|key| {
            self.snapshot
                .chains
                .get(key)
                .is_none_or(|chain| !chain.is_read)
        });
        for namespace in &unread.namespaces {
            self.list_bindings(namespace, "").await?;
        }
        self.read_whole(unread.chains).await?;
        self.read_live(unread.live.into_iter().collect(), false)
            .await;
        Ok(has_chains || progress(self) != before)
    }
}
