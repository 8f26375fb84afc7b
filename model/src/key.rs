//! Names an object in any cluster, by its API group too.

use std::collections::BTreeMap;
use std::fmt;

use karmada_gateway_proto::v1::{ObjectRef, ObjectResult, ObjectState, SkippedObject};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::kinds::{DEFINITIONS, WORKS, binding_type};
use crate::names;
use crate::object::{Object, group_of};
use crate::resource_type::ResourceType;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key {
    pub kind: ResourceType,
    pub namespace: String,
    pub name: String,
}

/// An object in a member.
pub type Instance = (Key, String);

pub type Objects = BTreeMap<Key, Value>;

impl Key {
    pub fn new(kind: &ResourceType, namespace: &str, name: &str) -> Self {
        Self {
            kind: kind.clone(),
            namespace: kind.scoped(namespace).to_owned(),
            name: name.to_owned(),
        }
    }

    pub fn of(kind: &ResourceType, object: &Value) -> Self {
        Self::new(kind, object.namespace(), object.name())
    }

    /// The API group and kind, such as `("apps", "Deployment")`.
    pub fn group_kind(&self) -> (&str, &str) {
        (self.kind.group(), &self.kind.kind)
    }

    /// Whether it is of this type, at whatever version.
    pub fn is(&self, kind: &ResourceType) -> bool {
        self.kind.is_version_of(kind)
    }

    /// The binding that Karmada makes for this template. Its name leaves the API group out.
    pub fn binding(&self) -> Self {
        let name = names::binding(&self.kind.kind, &self.name);
        Self::new(binding_type(&self.namespace), &self.namespace, &name)
    }

    /// The Work that Karmada makes for this template and a member.
    pub fn work(&self, cluster: &str) -> Self {
        let name = names::work(&self.kind.kind, &self.namespace, &self.name);
        Self::new(&WORKS, &names::execution_namespace(cluster), &name)
    }

    /// An object with nothing but this type and name.
    pub fn stub(&self) -> Value {
        self.kind.stub(&self.namespace, &self.name)
    }

    /// The CustomResourceDefinition that its type would have.
    pub fn definition(&self) -> Self {
        Self::new(
            &DEFINITIONS,
            "",
            &format!("{}.{}", self.kind.plural, self.kind.group()),
        )
    }

    /// The `resourceSelectors` entry that names it, in a policy of its own scope.
    pub fn selector(&self) -> Value {
        serde_json::json!({"apiVersion": self.kind.api_version, "kind": self.kind.kind, "name": self.name})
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

    pub fn result(&self, cluster: &str, state: ObjectState, message: &str) -> ObjectResult {
        ObjectResult {
            object: Some(self.reference()),
            cluster: cluster.to_owned(),
            state: state.into(),
            message: message.to_owned(),
        }
    }

    /// It names no version, nor a cluster: namesakes in different members would share one template.
    pub fn lock(&self) -> String {
        let name = format!("{}/{}", self.namespace, self.name);
        format!(
            "{} {}",
            self.kind.group_name(),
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
