//! A type of Kubernetes object, at one version.

use std::borrow::Cow;

use karmada_gateway_proto::v1::ObjectRef;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::object::{Object, group_of};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceType {
    pub api_version: Cow<'static, str>,
    pub kind: Cow<'static, str>,
    pub plural: Cow<'static, str>,
    pub namespaced: bool,
}

impl ResourceType {
    pub const fn namespaced(
        api_version: &'static str,
        kind: &'static str,
        plural: &'static str,
    ) -> Self {
        Self::fixed(api_version, kind, plural, true)
    }

    pub const fn cluster_scoped(
        api_version: &'static str,
        kind: &'static str,
        plural: &'static str,
    ) -> Self {
        Self::fixed(api_version, kind, plural, false)
    }

    const fn fixed(
        api_version: &'static str,
        kind: &'static str,
        plural: &'static str,
        namespaced: bool,
    ) -> Self {
        use Cow::Borrowed;
        Self {
            api_version: Borrowed(api_version),
            kind: Borrowed(kind),
            plural: Borrowed(plural),
            namespaced,
        }
    }

    /// The type at each version that a CustomResourceDefinition serves; none for another object.
    pub fn defined_by(definition: &Value) -> Vec<Self> {
        let is_definition =
            definition.group_kind() == ("apiextensions.k8s.io", "CustomResourceDefinition");
        let served = definition
            .items("/spec/versions")
            .iter()
            .filter(|version| is_definition && version.flag("/served"));
        let at = |version: &Value| Self {
            api_version: format!(
                "{}/{}",
                definition.text("/spec/group"),
                version.text("/name")
            )
            .into(),
            kind: definition.text("/spec/names/kind").to_owned().into(),
            plural: definition.text("/spec/names/plural").to_owned().into(),
            namespaced: definition["spec"]["scope"] == "Namespaced",
        };
        served.map(at).collect()
    }

    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    pub fn version(&self) -> &str {
        self.api_version.rsplit('/').next().unwrap_or_default()
    }

    pub fn is_version_of(&self, other: &Self) -> bool {
        (self.group(), &self.plural) == (other.group(), &other.plural)
    }

    /// The namespace, or none if the type has none.
    pub fn scoped<'a>(&self, namespace: &'a str) -> &'a str {
        if self.namespaced { namespace } else { "" }
    }

    pub fn reference(&self, namespace: &str, name: &str) -> ObjectRef {
        ObjectRef {
            api_version: self.api_version.to_string(),
            kind: self.kind.to_string(),
            namespace: self.scoped(namespace).to_owned(),
            name: name.to_owned(),
        }
    }

    /// An object with nothing but its type and name.
    pub fn stub(&self, namespace: &str, name: &str) -> Value {
        let mut stub =
            json!({"apiVersion": self.api_version, "kind": self.kind, "metadata": {"name": name}});
        if self.namespaced {
            stub["metadata"]["namespace"] = namespace.into();
        }
        stub
    }

    /// The name that finds a cluster's preferred version of this type, such as `deployments.apps`.
    pub fn group_name(&self) -> String {
        format!("{}.{}", self.plural, self.group())
            .trim_end_matches('.')
            .to_owned()
    }

    /// The name that finds exactly this type in another cluster, such as `deployments.v1.apps`.
    pub fn full_name(&self) -> String {
        format!("{}.{}.{}", self.plural, self.version(), self.group())
    }
}
