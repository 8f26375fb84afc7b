//! The override policies that bear on held objects. One that fails leaves its Work stale.

use std::collections::BTreeSet;

use model::key::{Key, Objects};
use model::kinds::{CLUSTER_OVERRIDE_POLICIES, OVERRIDE_POLICIES};
use model::object::Object;
use model::overriders::apply_policy;
use model::policies::override_order;
use serde_json::Value;

use crate::base::error::{Result, tolerating_refusal};
use crate::fleet::{Api, Fleet};

/// What Karmada renders Works from, as far as the caller may read it.
#[derive(Default)]
pub struct Sources {
    pub templates: Objects,
    overrides: Vec<Value>,
    clusters: Vec<Value>,
}

impl Sources {
    pub async fn read(
        fleet: &Fleet,
        plane: &Api,
        namespace: &str,
        keys: BTreeSet<Key>,
    ) -> Result<Self> {
        let (templates, mut overrides, cluster_wide, clusters) = tokio::try_join!(
            plane.lookup_all(keys),
            tolerating_refusal(plane.list(&OVERRIDE_POLICIES, namespace, "")),
            tolerating_refusal(plane.list(&CLUSTER_OVERRIDE_POLICIES, "", "")),
            fleet.members(&[]),
        )?;
        overrides.extend(cluster_wide);
        Ok(Self {
            templates,
            overrides,
            clusters,
        })
    }

    /// In the order in which they run.
    pub fn overrides_of(&self, template: &Value) -> Vec<&Value> {
        override_order(&self.overrides, template)
    }

    /// Why Karmada cannot render an object for a cluster.
    pub fn failure(&self, key: &Key, cluster: &str) -> Option<String> {
        let template = self.templates.get(key)?;
        let cluster = self.clusters.iter().find(|it| it.name() == cluster)?;
        let mut rendered = template.clone();
        self.overrides_of(template).into_iter().find_map(|policy| {
            let why = apply_policy(policy, cluster, &mut rendered).err()?;
            Some(format!(
                "{} fails, so Karmada does not update the Work: {why}",
                policy.reference()
            ))
        })
    }
}
