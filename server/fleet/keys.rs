//! Reads objects by their keys.

use std::collections::BTreeSet;

use karmada_gateway_proto::v1::{ObjectRef, WorkloadName};
use model::key::{Key, Objects};
use model::labels::namespace_or_default;
use model::object::Object;
use serde_json::Value;

use super::api::Api;
use super::path::ApiPath;
use crate::base::concurrent::several_at_once;
use crate::base::error::{Reason, Result};

/// The cluster proxy opens a connection for each request, so from this many a list is cheaper.
const LIST_FROM: usize = 16;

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
        match self.resolve_kind(&object.api_version, &object.kind).await {
            Err(error) if error.reason == Reason::TypeNotServed => Ok(None),
            kind => Ok(Some(Key::new(&kind?, &object.namespace, &object.name))),
        }
    }

    /// The object; `None` if the cluster has no such object, or no such type.
    pub async fn lookup(&self, key: &Key) -> Result<Option<Value>> {
        // A pod may refer to a name that no object can have.
        if ApiPath::check_name(&key.name).is_err() {
            return Ok(None);
        }
        match self.find(&key.kind, &key.namespace, &key.name).await {
            Err(error) if error.reason == Reason::TypeNotServed => Ok(None),
            found => found,
        }
    }

    /// Those of the objects that exist.
    pub async fn lookup_all(&self, keys: BTreeSet<Key>) -> Result<Objects> {
        let keys = Vec::from_iter(keys);
        let (mut found, mut one_by_one) = (Objects::new(), Vec::new());
        for alike in keys.chunk_by(|a, b| (&a.kind, &a.namespace) == (&b.kind, &b.namespace)) {
            let Key {
                kind, namespace, ..
            } = &alike[0];
            let listed = match alike.len() < LIST_FROM {
                true => None,
                false => match self.list(kind, namespace, "").await {
                    Err(error)
                        if matches!(error.reason, Reason::Forbidden | Reason::TypeNotServed) =>
                    {
                        None
                    }
                    listed => Some(listed?),
                },
            };
            let Some(listed) = listed else {
                one_by_one.extend(alike);
                continue;
            };
            let keyed = listed
                .into_iter()
                .map(|object| (Key::new(kind, namespace, object.name()), object));
            found.extend(keyed.filter(|(key, _)| alike.binary_search(key).is_ok()));
        }
        let answers = several_at_once(one_by_one.iter().map(|key| self.lookup(key))).await?;
        found.extend(
            one_by_one
                .into_iter()
                .zip(answers)
                .filter_map(|(key, object)| Some((key.clone(), object?))),
        );
        Ok(found)
    }
}
