//! Karmada's own objects, which the gateway reads as itself, and the Works that it frees as itself.
//!
//! Works hold every Secret that Karmada sends and lie outside the caller's namespace, so no caller
//! is asked for rights on them. Whoever shows what is read here must first check what the caller may see.

use std::collections::{BTreeMap, BTreeSet};

use model::binding::Binding;
use model::key::Key;
use model::kinds::{INTERPRETERS, TAINT_POLICIES, WORKS};
use model::names;
use model::resource_type::ResourceType;
use model::work::Work;
use serde_json::Value;

use crate::auth::Caller;
use crate::base::error::{Expected, Reason, Result};
use crate::fleet::{Api, Fleet, Right, Writer, own_fault, typed};

#[derive(Clone)]
pub struct KarmadaApi(Api);

impl KarmadaApi {
    /// Its requests count against the caller's share.
    pub fn new(fleet: &Fleet, caller: &Caller) -> Self {
        Self(fleet.control_plane(fleet.own_identity()).charged_to(caller))
    }

    pub async fn list<T: TryFrom<Value, Error = model::error::Error>>(
        &self,
        kind: &ResourceType,
        namespace: &str,
        labels: &str,
    ) -> Result<Vec<T>> {
        self.0
            .list_typed(kind, namespace, labels)
            .await
            .map_err(own_fault)
    }

    pub async fn count(&self, kind: &ResourceType, namespace: &str) -> Result<Option<usize>> {
        self.0.count(kind, namespace).await.map_err(own_fault)
    }

    pub async fn lookup_all<T: TryFrom<Value, Error = model::error::Error>>(
        &self,
        keys: BTreeSet<Key>,
    ) -> Result<BTreeMap<Key, T>> {
        let found = self.0.lookup_all(keys).await.map_err(own_fault)?;
        found
            .into_iter()
            .map(|(key, object)| Ok((key, typed(object)?)))
            .collect()
    }

    pub async fn lookup<T: TryFrom<Value, Error = model::error::Error>>(
        &self,
        key: &Key,
    ) -> Result<Option<T>> {
        self.0
            .lookup(key)
            .await
            .map_err(own_fault)?
            .map(typed)
            .transpose()
    }

    /// The bindings of a namespace; with none, all of them.
    pub async fn bindings(&self, namespace: &str, labels: &str) -> Result<Vec<Binding>> {
        self.0.bindings(namespace, labels).await.map_err(own_fault)
    }

    /// A template's binding. One of that name may be a namesake's from another API group.
    pub async fn binding(&self, template: &Key) -> Result<Option<Binding>> {
        let found: Option<Binding> = self.lookup(&template.binding()).await?;
        Ok(found.filter(|binding| template.names(&binding.template())))
    }

    pub async fn work(&self, template: &Key, cluster: &str) -> Result<Option<Work>> {
        let found: Option<Work> = self.lookup(&template.work(cluster)).await?;
        Ok(found.filter(|work| !work.manifest_of(template).is_null()))
    }

    pub async fn works_in(&self, cluster: &str) -> Result<Vec<Work>> {
        self.list(&WORKS, &names::execution_namespace(cluster), "")
            .await
    }

    /// For a plan whose job may have to free a Work, which it does as the gateway.
    pub async fn require_freeing_works(
        &self,
        clusters: impl IntoIterator<Item = &str>,
    ) -> Result<()> {
        let needed = |cluster| {
            ["patch", "delete"]
                .map(|verb| Right::new(verb, &WORKS, &names::execution_namespace(cluster)))
        };
        let rights: BTreeSet<_> = clusters.into_iter().flat_map(needed).collect();
        self.0
            .require(&Vec::from_iter(rights))
            .await
            .map_err(own_fault)
    }

    /// Patches a Work that is as it was seen.
    pub(super) async fn patch_work(&self, work: &Work, patch: &Value) -> Result<()> {
        let patched = Writer::for_real(self.0.clone())
            .patch_unchanged(&WORKS, work, patch)
            .await;
        unless_overtaken(patched)
    }

    /// Like `patch_work`, to delete it.
    pub(super) async fn delete_work(&self, work: &Work) -> Result<()> {
        let deleted = Writer::for_real(self.0.clone())
            .delete_unchanged(&WORKS, work)
            .await;
        unless_overtaken(deleted)
    }

    /// The interpreter customizations and webhooks.
    pub async fn interpreters(&self) -> Result<Vec<Value>> {
        let list = async |kind| {
            self.0
                .list(kind, "", "")
                .await
                .map_err(own_fault)
                .none_if(Reason::TypeNotServed)
        };
        let lists = tokio::try_join!(list(&INTERPRETERS[0]), list(&INTERPRETERS[1]))?;
        Ok(lists.0.into_iter().chain(lists.1).flatten().collect())
    }

    /// None on a Karmada before 1.14, where previews and plain writes go on.
    pub async fn taint_policies(&self) -> Result<Vec<Value>> {
        let listed = self
            .0
            .list(&TAINT_POLICIES, "", "")
            .await
            .map_err(own_fault);
        Ok(listed.none_if(Reason::TypeNotServed)?.unwrap_or_default())
    }
}

/// The outcome of a write to a Work. One that has changed or gone is left for the next look.
fn unless_overtaken<T>(written: Result<T>) -> Result<()> {
    written
        .map_err(own_fault)
        .none_if(Reason::Conflict)
        .none_if(Reason::NotFound)
        .map(drop)
}
