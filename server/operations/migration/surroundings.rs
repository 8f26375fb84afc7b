//! What the control plane holds that bears on the objects of one namespace, or of none.

use std::collections::BTreeMap;

use model::key::Key;
use model::kinds::{
    CLUSTER_OVERRIDE_POLICIES, CLUSTER_PROPAGATION_POLICIES, NAMESPACES, OVERRIDE_POLICIES,
    PROPAGATION_POLICIES,
};
use model::object::Object;
use serde_json::Value;

use crate::base::error::{Reason, Result};
use crate::fleet::Api;

#[derive(Default)]
pub struct Surroundings {
    /// The members' Cluster objects, by name.
    pub clusters: BTreeMap<String, Value>,
    pub namespace: Option<Value>,
    /// Any PropagationPolicy beats any cluster-wide one, so those are read for cluster-scoped objects only.
    pub policies: Vec<Value>,
    pub overrides: Vec<Value>,
    /// The caller may not list the ClusterOverridePolicies.
    pub lacks_cluster_overrides: bool,
}

impl Surroundings {
    pub async fn read(plane: &Api, clusters: Vec<Value>, keys: &[&Key]) -> Result<Self> {
        let clusters = clusters
            .into_iter()
            .map(|cluster| (cluster.name().to_owned(), cluster));
        let mut around = Self {
            clusters: clusters.collect(),
            ..Self::default()
        };
        let has_cluster_scoped = keys.iter().any(|key| !key.kind.namespaced);
        if let Some(Key { namespace, .. }) = keys.iter().find(|key| key.kind.namespaced) {
            (around.namespace, around.policies, around.overrides) = tokio::try_join!(
                plane.find(&NAMESPACES, "", namespace),
                plane.list(&PROPAGATION_POLICIES, namespace, ""),
                plane.list(&OVERRIDE_POLICIES, namespace, ""),
            )?;
        }
        if has_cluster_scoped {
            around
                .policies
                .extend(plane.list(&CLUSTER_PROPAGATION_POLICIES, "", "").await?);
        }
        match plane.list(&CLUSTER_OVERRIDE_POLICIES, "", "").await {
            Err(error) if error.reason == Reason::Forbidden && !has_cluster_scoped => {
                around.lacks_cluster_overrides = true
            }
            overrides => around.overrides.extend(overrides?),
        }
        Ok(around)
    }

    pub fn policy(&self, key: &Key) -> Option<&Value> {
        self.policies
            .iter()
            .find(|policy| (policy.namespace(), policy.name()) == (&key.namespace, &key.name))
    }
}
