//! A Cluster: Karmada's record of one member.

use karmada_gateway_proto::v1::Taint;
use serde::Deserialize;

use crate::key::Key;
use crate::kinds::SECRETS;
use crate::object::Object;
use crate::release::SchedulerRelease;
use crate::resource_type::ResourceType;
use crate::taints;
use crate::typed::Typed;

pub type Cluster = Typed<ClusterSpec, ClusterStatus>;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterSpec {
    pub id: String,
    pub sync_mode: String,
    pub api_endpoint: String,
    pub provider: String,
    pub region: String,
    pub zones: Vec<String>,
    /// That of its control plane.
    #[serde(skip)]
    pub scheduler: SchedulerRelease,
    #[serde(deserialize_with = "taints::deserialize")]
    pub taints: Vec<Taint>,
    pub secret_ref: Option<SecretRef>,
    pub impersonator_secret_ref: Option<SecretRef>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SecretRef {
    namespace: String,
    name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterStatus {
    api_enablements: Vec<ApiVersion>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ApiVersion {
    group_version: String,
    resources: Vec<ApiResource>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ApiResource {
    kind: String,
}

impl Cluster {
    /// Karmada writes only to a ready cluster. One that it has yet to reach is not ready.
    pub fn is_ready(&self) -> bool {
        self.has_condition("Ready", "True")
    }

    /// Why Karmada holds it to be down; `None` also while it has no opinion yet.
    pub fn unreadiness(&self) -> Option<&str> {
        let ready = self.condition("Ready").filter(|_| !self.is_ready())?;
        Some(ready.text("/message"))
    }

    /// Whether Karmada last saw it serve a type. Until Karmada has looked, every type counts.
    pub fn serves(&self, kind: &ResourceType) -> bool {
        let versions = &self.status.api_enablements;
        let matching = versions
            .iter()
            .filter(|version| version.group_version == kind.api_version);
        let mut resources = matching.flat_map(|version| &version.resources);
        versions.is_empty() || resources.any(|resource| resource.kind == kind.kind)
    }

    /// Whether an update that leaves a Service's node ports out keeps them, as it does from Kubernetes 1.22.
    pub fn keeps_node_ports(&self) -> bool {
        let minor = self.text("/status/kubernetesVersion").split('.').nth(1);
        minor
            .and_then(|minor| minor.parse().ok())
            .is_some_and(|minor: u32| minor >= 22)
    }

    /// Its values for a field selector or a spread constraint.
    pub fn field(&self, name: &str) -> Vec<&str> {
        let mut values = match name {
            "provider" => vec![self.spec.provider.as_str()],
            "region" => vec![self.spec.region.as_str()],
            "zone" => self.spec.zones.iter().map(String::as_str).collect(),
            _ => vec![self.name()],
        };
        values.retain(|value| !value.is_empty());
        values
    }

    /// The control plane's Secrets for it, first the one that Karmada's controllers use.
    pub fn secrets(&self) -> Vec<Key> {
        let references = self
            .spec
            .secret_ref
            .iter()
            .chain(&self.spec.impersonator_secret_ref);
        references
            .map(|secret| Key::new(&SECRETS, &secret.namespace, &secret.name))
            .collect()
    }
}
