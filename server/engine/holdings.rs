//! What Karmada holds of each bound template: its binding and its Works.

use std::collections::{BTreeMap, BTreeSet};

use model::key::{Key, policy_types};
use model::markers::Claimant;
use model::object::Object;
use model::{binding, work};
use serde_json::Value;

use super::lookup;
use crate::base::concurrent::several_at_once;
use crate::base::error::{Reason, Result};
use crate::fleet::Api;

pub struct Holding {
    pub binding: Value,
    /// By cluster.
    pub works: BTreeMap<String, Value>,
    /// It is read only where the binding cannot tell what is needed.
    pub template: Option<Value>,
}

pub type Holdings = BTreeMap<Key, Holding>;

impl Holding {
    pub fn clusters(&self) -> BTreeSet<String> {
        let placed = binding::clusters(&self.binding)
            .into_iter()
            .map(str::to_owned);
        placed.chain(self.works.keys().cloned()).collect()
    }

    /// It is placed only by the workloads that take it along.
    pub fn is_follower(&self) -> bool {
        self.binding["spec"]["placement"].is_null()
    }

    pub fn policy(&self) -> Option<Key> {
        claimant(self.template.as_ref().unwrap_or(&self.binding))
    }

    pub fn binding_key(&self) -> Key {
        let namespace = self.binding.namespace();
        Key::new(binding::type_for(namespace), namespace, self.binding.name())
    }

    /// What its Work for a cluster refers to.
    pub fn dependencies(&self, key: &Key, cluster: &str) -> Vec<Key> {
        let manifest = self.works.get(cluster).map_or(&Value::Null, work::manifest);
        Key::dependencies(manifest)
            .map(|(key, _)| key)
            .chain([key.definition()])
            .collect()
    }
}

/// The policy, of either scope, whose markers a template or a binding has.
pub fn claimant(claimed: &Value) -> Option<Key> {
    let policy = Claimant::of(claimed)?.reference(claimed.namespace());
    let [kind, _] = policy_types(!policy.namespace.is_empty());
    Some(Key::new(kind, &policy.namespace, &policy.name))
}

/// Finds the Works of these bindings. Those that are being deleted are left out.
pub async fn of(plane: &Api, mut bindings: Vec<Value>) -> Result<Holdings> {
    bindings.retain(|binding| !binding.is_being_deleted());
    let mut works = BTreeMap::<_, BTreeMap<_, _>>::new();
    for work in works_of(plane, &bindings).await? {
        let template = work::manifest(&work).reference();
        let by_cluster = works
            .entry((template.to_string(), template.api_version))
            .or_default();
        by_cluster.insert(work::cluster(&work).to_owned(), work);
    }
    let mut holdings = Holdings::new();
    for binding in bindings {
        let template = binding::template(&binding);
        let Some(key) = plane.key_of(&template).await? else {
            continue;
        };
        let works = works
            .remove(&(template.to_string(), template.api_version))
            .unwrap_or_default();
        holdings.insert(
            key,
            Holding {
                binding,
                works,
                template: None,
            },
        );
    }
    Ok(holdings)
}

/// One by one, for a caller who may not list the Works of all members.
async fn works_of(plane: &Api, bindings: &[Value]) -> Result<Vec<Value>> {
    match lookup::works_of(plane, bindings).await {
        Err(error) if error.reason == Reason::Forbidden => {}
        works => return works,
    }
    let placed = Vec::from_iter(bindings.iter().flat_map(|it| {
        binding::clusters(it)
            .into_iter()
            .map(|cluster| (binding::template(it), cluster))
    }));
    let works = several_at_once(
        placed
            .iter()
            .map(|(template, cluster)| lookup::work(plane, template, cluster)),
    )
    .await?;
    Ok(works.into_iter().flatten().collect())
}
