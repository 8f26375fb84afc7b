//! Names an object in any cluster, and reads many.

use std::collections::BTreeMap;
use std::fmt;

use karmada_gateway_proto::v1::{ObjectRef, SkippedObject};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::dependencies;
use crate::kinds::{
    CLUSTER_OVERRIDE_POLICIES, CLUSTER_PROPAGATION_POLICIES, DEFINITIONS, OVERRIDE_POLICIES,
    PROPAGATION_POLICIES,
};
use crate::object::{Object, group_of};
use crate::resource_type::ResourceType;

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
}

impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.reference().fmt(out)
    }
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
