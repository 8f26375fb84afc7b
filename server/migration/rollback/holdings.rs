//! What Karmada holds in a namespace: each bound template's binding and Works.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::concurrent::several_at_once;
use crate::error::{Reason, Result};
use crate::fleet::Api;
use crate::karmada::key::{Key, policy_types};
use crate::karmada::markers::{CREATED_BY_JOB, Claimant};
use crate::karmada::{RESOURCE_BINDINGS, binding, lookup, work};
use crate::object::Object;

pub struct Holding {
    pub binding: Value,
    /// By cluster.
    pub works: BTreeMap<String, Value>,
    /// If it is placed nowhere, the job that made its template.
    pub maker_if_unplaced: Option<String>,
}

pub type Holdings = BTreeMap<Key, Holding>;

impl Holding {
    pub fn clusters(&self) -> BTreeSet<String> {
        binding::clusters(&self.binding)
            .into_iter()
            .map(str::to_owned)
            .chain(self.works.keys().cloned())
            .collect()
    }

    /// It is placed only by the workloads that take it along.
    pub fn is_follower(&self) -> bool {
        self.binding["spec"]["placement"].is_null()
    }

    pub fn policy(&self) -> Option<Key> {
        let policy = Claimant::of(&self.binding)?.reference(self.binding.namespace());
        let [kind, _] = policy_types(!policy.namespace.is_empty());
        Some(Key::new(kind, &policy.namespace, &policy.name))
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

/// All of the namespace, because any of it may need what is released, and the cluster-scoped `keys`.
pub async fn read(plane: &Api, namespace: &str, keys: Vec<&Key>) -> Result<Holdings> {
    let mut bindings = match keys.iter().any(|key| key.kind.namespaced) {
        true => plane.list(&RESOURCE_BINDINGS, namespace, "").await?,
        false => Vec::new(),
    };
    let unscoped = Vec::from_iter(
        keys.iter()
            .filter(|key| !key.kind.namespaced)
            .map(|key| key.reference()),
    );
    bindings.extend(
        several_at_once(
            unscoped
                .iter()
                .map(|template| lookup::binding(plane, template)),
        )
        .await?
        .into_iter()
        .flatten(),
    );
    bindings.retain(|binding| !binding.is_being_deleted());

    let mut works = BTreeMap::<_, BTreeMap<_, _>>::new();
    for work in works_of(plane, &bindings).await? {
        works
            .entry(work::manifest(&work).reference().to_string())
            .or_default()
            .insert(work::cluster(&work).to_owned(), work);
    }
    let mut holdings = Holdings::new();
    for binding in bindings {
        let template = binding::template(&binding);
        let kind = match plane
            .resolve_kind(&template.api_version, &template.kind)
            .await
        {
            Err(error) if error.reason == Reason::TypeNotServed => continue,
            kind => kind?,
        };
        let works = works.remove(&template.to_string()).unwrap_or_default();
        let key = Key::new(&kind, &template.namespace, &template.name);
        let mut holding = Holding {
            binding,
            works,
            maker_if_unplaced: None,
        };
        if holding.clusters().is_empty() && keys.contains(&&key) {
            let template = key.find(plane).await?.unwrap_or_default();
            let maker = template.annotation(CREATED_BY_JOB);
            holding.maker_if_unplaced = (!maker.is_empty()).then(|| maker.to_owned());
        }
        holdings.insert(key, holding);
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
