//! Names an object in any cluster, and reads many.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use karmada_gateway_proto::v1::{ObjectRef, SkippedObject, WorkloadName};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    CLUSTER_OVERRIDE_POLICIES, CLUSTER_PROPAGATION_POLICIES, OVERRIDE_POLICIES,
    PROPAGATION_POLICIES, dependencies,
};
use crate::base::concurrent::several_at_once;
use crate::base::error::{Reason, Result};
use crate::fleet::{self, Api, ApiPath, ResourceType};
use crate::kinds::DEFINITIONS;
use crate::object::{Object, group_of};

/// The cluster proxy opens a connection for each request, so from this many a list is cheaper.
const LIST_FROM: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key {
    pub kind: ResourceType,
    pub namespace: String,
    pub name: String,
}

pub type Objects = BTreeMap<Key, Value>;

impl Key {
    pub fn new(kind: &ResourceType, namespace: &str, name: &str) -> Self {
        Self {
            kind: kind.clone(),
            namespace: kind.scoped(namespace).to_owned(),
            name: name.to_owned(),
        }
    }

    /// The template that a request names.
    pub async fn of_workload(plane: &Api, workload: &WorkloadName) -> Result<Self> {
        ApiPath::check_name(&workload.name)?;
        let namespace = fleet::namespace_or_default(&workload.namespace)?;
        let kind = plane.resolve_preferred(&workload.r#type).await?;
        Ok(Self::new(&kind, namespace, &workload.name))
    }

    /// The object that a reference names in a cluster; `None` if that does not serve its type.
    pub async fn of_reference(api: &Api, object: &ObjectRef) -> Result<Option<Self>> {
        match api.resolve_kind(&object.api_version, &object.kind).await {
            Err(error) if error.reason == Reason::TypeNotServed => Ok(None),
            kind => Ok(Some(Self::new(&kind?, &object.namespace, &object.name))),
        }
    }

    /// What `object` refers to, each with whether it may be absent.
    pub fn dependencies(object: &Value) -> impl Iterator<Item = (Self, bool)> {
        let referred = dependencies::of(object).into_iter();
        referred.map(|it| {
            (
                Self::new(&it.resource_type, object.namespace(), &it.name),
                it.optional,
            )
        })
    }

    /// The CustomResourceDefinition that its type would have.
    pub fn definition(&self) -> Self {
        Self::new(
            &DEFINITIONS,
            "",
            &format!("{}.{}", self.kind.plural, self.kind.group()),
        )
    }

    pub fn is_definition(&self) -> bool {
        self.kind == DEFINITIONS
    }

    pub fn reference(&self) -> ObjectRef {
        self.kind.reference(&self.namespace, &self.name)
    }

    pub fn skipped(&self, cluster: &str, reason: &str, message: String) -> SkippedObject {
        SkippedObject {
            object: Some(self.reference()),
            cluster: cluster.to_owned(),
            reason: reason.to_owned(),
            message,
        }
    }

    /// It names no version, nor a cluster: namesakes in different members would share one template.
    pub fn lock(&self) -> String {
        let kind = format!("{}.{}", self.kind.plural, self.kind.group());
        let name = format!("{}/{}", self.namespace, self.name);
        format!(
            "{} {}",
            kind.trim_end_matches('.'),
            name.trim_start_matches('/')
        )
    }

    /// The namespace and the name.
    pub fn place(&self) -> (&str, &str) {
        (&self.namespace, &self.name)
    }

    /// Whether this names `object`, at whatever version.
    pub fn names(&self, object: &ObjectRef) -> bool {
        (self.kind.group(), &*self.kind.kind) == (group_of(&object.api_version), &*object.kind)
            && self.place() == (&*object.namespace, &*object.name)
    }

    pub async fn find(&self, api: &Api) -> Result<Option<Value>> {
        // A pod may refer to a name that no object can have.
        if ApiPath::check_name(&self.name).is_err() {
            return Ok(None);
        }
        match api.find(&self.kind, &self.namespace, &self.name).await {
            Err(error) if error.reason == Reason::TypeNotServed => Ok(None),
            found => found,
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.reference().fmt(out)
    }
}

/// Those of the objects that exist.
pub async fn find_all(api: &Api, keys: BTreeSet<Key>) -> Result<Objects> {
    let keys = Vec::from_iter(keys);
    let (mut found, mut one_by_one) = (Objects::new(), Vec::new());
    for alike in keys.chunk_by(|a, b| (&a.kind, &a.namespace) == (&b.kind, &b.namespace)) {
        let Key {
            kind, namespace, ..
        } = &alike[0];
        let listed = match alike.len() < LIST_FROM {
            true => None,
            false => match api.list(kind, namespace, "").await {
                Err(error) if matches!(error.reason, Reason::Forbidden | Reason::TypeNotServed) => {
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
    let answers = several_at_once(one_by_one.iter().map(|key| key.find(api))).await?;
    found.extend(
        one_by_one
            .into_iter()
            .zip(answers)
            .filter_map(|(key, object)| Some((key.clone(), object?))),
    );
    Ok(found)
}

/// The propagation and override policy types for objects of this scope.
pub fn policy_types(is_namespaced: bool) -> [&'static ResourceType; 2] {
    match is_namespaced {
        true => [&PROPAGATION_POLICIES, &OVERRIDE_POLICIES],
        false => [&CLUSTER_PROPAGATION_POLICIES, &CLUSTER_OVERRIDE_POLICIES],
    }
}

/// The key of a policy of any of the four types.
pub fn key_of(policy: &Value) -> Key {
    let [propagation, overriding] = policy_types(!policy.namespace().is_empty());
    let kind = if policy.kind() == overriding.kind {
        overriding
    } else {
        propagation
    };
    Key::new(kind, policy.namespace(), policy.name())
}
