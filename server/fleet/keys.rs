//! Reads objects by their keys.

use std::collections::BTreeSet;

use karmada_gateway_proto::v1::{ObjectRef, WorkloadName};
use model::key::{Key, Objects};
use model::labels::namespace_or_default;
use model::object::Object;
use model::resource_type::ResourceType;
use serde_json::Value;

use super::api::Api;
use super::media::JSON;
use super::path::ApiPath;
use crate::base::concurrent::map_at_once;
use crate::base::error::{Error, Expected, Reason, Result};

/// From this many objects of one type and namespace, a list is cheaper than a request for each.
const LIST_FROM: usize = 100;
/// The cluster proxy opens a connection for each request.
const LIST_FROM_IN_MEMBER: usize = 16;

impl Api {
    /// The template that a request names.
    pub async fn workload_key(&self, workload: &WorkloadName) -> Result<Key> {
        ApiPath::check_name(&workload.name)?;
        let namespace = namespace_or_default(&workload.namespace)?;
        let kind = self.resolve_preferred(&workload.r#type).await?;
        Ok(Key::new(&kind, namespace, &workload.name))
    }

    /// The key for a reference; `None` if the cluster does not serve its type.
    pub async fn key_of(&self, object: &ObjectRef) -> Result<Option<Key>> {
        let kind = self.resolve_kind(&object.api_version, &object.kind).await;
        let key = kind.map(|kind| Key::new(&kind, &object.namespace, &object.name));
        key.none_if(Reason::TypeNotServed)
    }

    /// The object; it is an error if there is none.
    pub async fn read(&self, key: &Key) -> Result<Value> {
        self.get(&key.kind, &key.namespace, &key.name).await
    }

    /// The metadata of every object whose type a CustomResourceDefinition defines; none for another object.
    pub async fn defined_by(&self, definition: &Value) -> Result<Objects> {
        let Some(kind) = ResourceType::defined_by(definition).into_iter().next() else {
            return Ok(Objects::new());
        };
        let listed = self.list_metadata(&kind, "", "").await;
        let objects = listed.none_if(Reason::TypeNotServed)?.into_iter().flatten();
        Ok(objects
            .map(|object| (Key::of(&kind, &object), object))
            .collect())
    }

    /// The object; `None` if the cluster has no such object, or no such type.
    pub async fn lookup(&self, key: &Key) -> Result<Option<Value>> {
        // A pod may refer to a name that no object can have.
        if ApiPath::check_name(&key.name).is_err() {
            return Ok(None);
        }
        let found = self.read(key).await.none_if(Reason::NotFound);
        Ok(found.none_if(Reason::TypeNotServed)?.flatten())
    }

    /// Those of the objects that exist.
    pub async fn lookup_all(&self, mut keys: BTreeSet<Key>) -> Result<Objects> {
        let (found, refusal) = self.lookup_allowed(&mut keys).await?;
        refusal.map_or(Ok(found), Err)
    }

    /// Those of the objects that exist, and the first refusal. What the caller may not read is taken out of `keys`.
    pub async fn lookup_allowed(
        &self,
        keys: &mut BTreeSet<Key>,
    ) -> Result<(Objects, Option<Error>)> {
        let wanted: Vec<_> = keys.iter().cloned().collect();
        let list_from = if self.is_member() {
            LIST_FROM_IN_MEMBER
        } else {
            LIST_FROM
        };
        let mut found = Objects::new();
        let mut one_by_one = Vec::new();
        for alike in wanted.chunk_by(|a, b| (&a.kind, &a.namespace) == (&b.kind, &b.namespace)) {
            let Key {
                kind, namespace, ..
            } = &alike[0];
            if alike.len() < list_from {
                one_by_one.extend(alike);
                continue;
            }
            let is_wanted = |object: &Value| {
                alike
                    .binary_search_by(|key| key.name.as_str().cmp(object.name()))
                    .is_ok()
            };
            match self
                .list_where(
                    kind,
                    &ApiPath::collection(kind, namespace)?,
                    JSON,
                    is_wanted,
                )
                .await
            {
                Err(error) if matches!(error.reason, Reason::Forbidden | Reason::TypeNotServed) => {
                    one_by_one.extend(alike)
                }
                listed => found.extend(
                    listed?
                        .into_iter()
                        .map(|object| (Key::new(kind, namespace, object.name()), object)),
                ),
            }
        }
        let answers = map_at_once(one_by_one.iter(), |key| self.lookup_or_refusal(key)).await?;
        let mut first_refusal = None;
        for (key, answer) in one_by_one.into_iter().zip(answers) {
            match answer {
                Ok(object) => found.extend(object.map(|object| (key.clone(), object))),
                Err(refusal) => {
                    keys.remove(key);
                    first_refusal.get_or_insert(refusal);
                }
            }
        }
        Ok((found, first_refusal))
    }

    async fn lookup_or_refusal(&self, key: &Key) -> Result<Result<Option<Value>>> {
        match self.lookup(key).await {
            Err(error) if error.reason != Reason::Forbidden => Err(error),
            answer => Ok(answer),
        }
    }
}
